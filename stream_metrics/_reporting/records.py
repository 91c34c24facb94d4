"""The report for programs: JSON, CSV and `table`."""

import csv
import json
import math
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, TextIO

from .._counters.evaluation import Evaluation
from .._errors import warn
from .._state.accumulator import Accumulator
from .reading import catalogue, warnings_as
from .safe import for_spreadsheet
from .summary import Record, Summary

# Intervals with a formula: simulated ones would take minutes over thousands of groups.
_GROUP_INTERVALS = ("accuracy", "precision", "recall", "specificity", "npv", "f1", "roc_auc", "exact_match")


def table(
    accumulator: Accumulator | Evaluation,
    metrics: str | Iterable[str] | None = None,
    *,
    pos_label: Any = None,
    intervals: bool = False,
) -> list[dict[str, Any]]:
    """One dict for each slice and step, ready for a data frame: its keys, `start`, `rows` and the metrics.

    Args:
        accumulator: Any accumulator. One without slices or steps gives a single dict.
        metrics: Names, as `get` takes them. By default, all that a report lists.
        pos_label: The positive class, in place of the accumulator's.
        intervals: Add the ends of each 95% interval, as ``recall_low`` and ``recall_high``.

    >>> from stream_metrics import ConfusionMatrix, Sliced
    >>> sliced = Sliced(ConfusionMatrix(), by="country")
    >>> sliced.update_many([1, 1, 1], [1, 0, 1], by=["FR", "FR", "DE"])
    >>> table(sliced, ["recall"])
    [{'country': 'DE', 'rows': 1, 'recall': 1.0}, {'country': 'FR', 'rows': 2, 'recall': 0.5}]
    """
    summary = Summary(accumulator, pos_label, strict=False)
    for note in summary.notes:
        warn(note)
    names = (
        summary.whole.names() if metrics is None else [metrics] if isinstance(metrics, str) else list(metrics)
    )
    rows = []
    summary.whole.values(names)  # What the whole cannot give is refused, even if a slice could guess.
    with warnings_as([]):
        for by, start, reading in summary.groups():
            row: Record = {"start": start} if summary.timed else {}
            row |= {"rows": reading.leaf.n, **reading.values(names)}
            found = reading.intervals(names) if intervals else {}
            for name in names if intervals else ():
                row[f"{name}_low"], row[f"{name}_high"] = found.get(name, (math.nan, math.nan))
            rows.append({f"by_{name}" if name in row else name: key for name, key in by.items()} | row)
    return rows


def document(summary: Summary) -> Record:
    """Everything, under the JSON report's keys."""
    whole, per_class = summary.whole, catalogue(per_class=True)
    report = {
        "rows": summary.rows,
        "skipped": summary.skipped,
        "expired": summary.expired,
        "weighted": summary.weighted,
        "labels": summary.labels,
        "pos_label": whole.positive,
        "metrics": summary.metrics,
        "intervals": summary.intervals(list(summary.metrics)),
        "baseline": summary.baseline,
        "classes": [
            {"label": label, **counts._asdict(), **summary.class_metrics(label, per_class)}
            for label, counts in summary.counts.items()
        ]
        or [{"label": label, **values} for label, values in summary.class_scores.items()],
        "cells": [
            {"true": true, "pred": pred, "count": count} for (true, pred), count in summary.cells.items()
        ],
    }
    context = summary.context
    told = {"sources": context.sources, "columns": context.columns, "coverage": context.coverage}
    report |= {key: value for key, value in told.items() if value}
    if summary.costs:
        report |= {"costs": summary.costs, "cheapest_threshold": summary.cheapest}
    if summary.slice_names or summary.timed:
        with warnings_as([]):
            report["groups"] = list(_groups(summary))
    return report | {"notes": summary.caveats()}


def _groups(summary: Summary) -> Iterator[Record]:
    names = summary.whole.names()
    for by, start, reading in summary.groups():
        yield {
            "by": by,
            "start": start and _iso(start),
            "rows": reading.leaf.n,
            "skipped": reading.leaf.skipped,
            "metrics": reading.values(names),
            "intervals": reading.intervals(name for name in _GROUP_INTERVALS if name in names),
        }


def write_json(summary: Summary, file: TextIO) -> None:
    """A line for each key, and for each class, cell and group, so that it reads and greps well."""
    encode = json.JSONEncoder(allow_nan=False).encode
    fields = []
    for key, value in _finite(document(summary)).items():
        is_long = value and key in ("classes", "cells", "groups")
        text = "[\n  " + ",\n  ".join(map(encode, value)) + "]" if is_long else encode(value)
        fields.append(f'"{key}": {text}')
    file.write("{" + ",\n ".join(fields) + "}\n")


def write_csv(summary: Summary, file: TextIO) -> None:
    """One value a row. Slice names get a prefix, so that none can be taken for another column."""
    report, writer = document(summary), csv.writer(file, lineterminator="\n")
    places = [f"by_{name}" for name in summary.slice_names] + ["start"] * summary.timed
    writer.writerow(
        map(for_spreadsheet, ["scope", *places, "label", "rows", "metric", "value", "low", "high"])
    )

    def write(scope: str, part: Record, label: Any, values: Record) -> None:
        place = [part.get("by", {}).get(name) for name in summary.slice_names] + [
            part.get("start")
        ] * summary.timed
        front = [for_spreadsheet(cell) for cell in (scope, *place, label, part["rows"])]
        found = part.get("intervals", {})
        writer.writerows(
            [*front, name, for_spreadsheet(value), *found.get(name, ("", ""))]
            for name, value in values.items()
        )

    positive, everything = report["pos_label"], {"rows": summary.rows}
    write("overall", report, positive, report["metrics"] | {"skipped": summary.skipped})
    if summary.baseline:
        write("baseline", everything, summary.baseline["label"], {"accuracy": summary.baseline["accuracy"]})
    if summary.cheapest:
        write("cheapest_threshold", everything, positive, summary.cheapest)
    for values in report["classes"]:
        write("class", everything, values.pop("label"), values)
    for group in report.get("groups", ()):
        write("group", group, positive, group["metrics"])


def _iso(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")


def _finite(value: Any) -> Any:
    if type(value) is float:
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _finite(inner) for key, inner in value.items()}
    return list(map(_finite, value)) if isinstance(value, list | tuple) else value
