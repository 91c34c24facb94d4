"""The report as CSV: one table, with one value a row."""

import csv
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

from .change import Change
from .records import document, document_of_change
from .safe import for_spreadsheet
from .summary import Record, Summary


def write_csv(summary: Summary | Change, file: TextIO) -> None:
    """Slice names get a prefix, so that none can be taken for another column."""
    rows = _of_change(summary) if isinstance(summary, Change) else _of_summary(summary)
    csv.writer(file, lineterminator="\n").writerows(map(for_spreadsheet, row) for row in rows)


def _of_summary(summary: Summary) -> Iterator[Sequence[Any]]:
    report = document(summary)
    positive, estimates = report["pos_label"], report.get("estimates", {})
    places = [f"by_{name}" for name in summary.slice_names] + ["start"] * summary.timed
    note = ["note"] * bool(estimates)
    yield ["scope", *places, "label", "rows", "metric", "value", "low", "high", *note]

    def rows(scope: str, label: Any, values: Record, part: Record | None = None) -> Iterator[Sequence[Any]]:
        part = part or {}
        place = [part.get("by", {}).get(name) for name in summary.slice_names]
        front = [scope, *place, *[part.get("start")] * summary.timed, label, part.get("rows", summary.rows)]
        for name, value in values.items():
            ends = part.get("intervals", {}).get(name, ("", ""))
            yield [*front, name, value, *ends, *[part.get("note")] * len(note)]

    beside = {key: report[key] for key in ("skipped", "answered") if key in report}
    yield from rows("overall", positive, report["metrics"] | beside, report)
    yield from rows("coverage", None, report.get("coverage", {}))
    if summary.baseline:
        yield from rows("baseline", summary.baseline["label"], {"accuracy": summary.baseline["accuracy"]})
    yield from rows("cheapest_threshold", positive, summary.cheapest or {})
    if "comparison" in report:
        yield from rows("comparison", None, {"mcnemar": report["comparison"]["mcnemar"]})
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
