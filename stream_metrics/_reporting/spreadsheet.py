"""The report as CSV: one table, with one value a row."""

import csv
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

from .change import Change
from .json_report import document, document_of_change, iso
from .safe import for_spreadsheet
from .summary import Fields, Summary


def write_csv(summary: Summary | Change, file: TextIO) -> None:
    """Slice names get a prefix, so that none can be taken for another column."""
    rows = _of_change(summary) if isinstance(summary, Change) else _of_summary(summary)
    csv.writer(file, lineterminator="\n").writerows(map(for_spreadsheet, row) for row in rows)


def _of_summary(summary: Summary) -> Iterator[Sequence[Any]]:
    report = document(summary)
    positive, estimates = report["pos_label"], report.get("estimates", {})
    columns = ["scope", *(f"by_{name}" for name in summary.slice_names)]
    columns += ["start"] if summary.timed else []
    columns += ["label", "rows", "metric", "value", "low", "high"]
    columns += ["note"] if estimates else []
    yield columns

    def rows(scope: str, label: Any, values: Fields, part: Fields | None = None) -> Iterator[Sequence[Any]]:
        part = part or {}
        row = {f"by_{name}": key for name, key in part.get("by", {}).items()}
        row |= {
            "scope": scope,
            "label": label,
            "rows": part.get("rows", summary.rows),
            "note": part.get("note"),
        }
        if start := part.get("start"):
            row["start"] = iso(start)
        for name, value in values.items():
            low, high = part.get("intervals", {}).get(name, (None, None))
            row.update(metric=name, value=value, low=low, high=high)
            yield list(map(row.get, columns))

    beside = {"skipped": summary.skipped} | (summary.answered._asdict() if summary.answered else {})
    yield from rows("overall", positive, report["metrics"] | beside, report)
    yield from rows("coverage", None, report.get("coverage", {}))
    if summary.baseline:
        yield from rows("baseline", summary.baseline["label"], {"accuracy": summary.baseline["accuracy"]})
    yield from rows("cheapest_threshold", positive, summary.cheapest or {})
    for reading in ("labelled", "reweighted"):
        yield from rows(
            reading, positive, {name: both[reading] for name, both in report.get("readings", {}).items()}
        )
    if test := summary.whole.paired_test:
        yield from rows("comparison", None, {test: report["comparison"][test]})
    for predicted in report.get("predicted", ()):
        yield from rows("predicted", predicted["label"], {"count": predicted["count"]})
    yield from rows("drift", None, report.get("drift", {}))
    for name, found in estimates.items():
        part = {"intervals": {name: (found["low"], found["high"])}, "note": report["notes"][-1]}
        yield from rows("estimate", positive, {name: found["value"]}, part)
    for values in report["classes"]:
        yield from rows("class", values.pop("label"), values)
    for group in report.get("groups", ()):
        yield from rows("group", positive, group["metrics"], group)


def _of_change(change: Change) -> Iterator[Sequence[Any]]:
    report, names = document_of_change(change), change.before.slice_names
    sides = report["before"], report["after"]
    columns = "metric", "rows_before", "rows_after", "before", "after", "difference", "low", "high"
    yield ["scope", *(f"by_{name}" for name in names), *columns, "rate", "mix"]
    for name, found in report["differences"].items():
        values = [side["rows"] for side in sides] + [side["metrics"][name] for side in sides]
        yield ["overall", *[""] * len(names), name, *values, *found.values(), "", ""]
    for part in report["slices"]:
        keys, values = list(part.values())[: len(names)], [part[column] for column in columns[1:5]]
        moved = part["after"] - part["before"]
        yield ["slice", *keys, change.metric, *values, moved, "", "", part["rate"], part["mix"]]
