"""The report for programs: JSON, CSV and `table`."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from datetime import datetime
from typing import Any, TextIO

from .._errors import listed, warn
from .._formulas.metric import Counts
from .._inputs.labels import positive_label
from .._kernels.fixed_point import from_units
from .._state.about import DIFFERENCE, catalogue
from .._state.accumulator import Accumulator
from .change import Change, last_moves, of_models
from .reading import warnings_as
from .summary import Record, Summary
from .unlabelled import Outputs

# Intervals with a formula: simulated ones would take minutes over thousands of groups.
_GROUP_INTERVALS = ("accuracy", "precision", "recall", "specificity", "npv", "f1", "roc_auc", "exact_match")


def table(
    accumulator: Accumulator,
    metrics: str | Iterable[str] | None = None,
    *,
    pos_label: Any = None,
    intervals: bool = False,
) -> list[dict[str, Any]]:
    """One dict for each slice and step, ready for a data frame: its keys, `start`, `rows` and the metrics.

    Args:
        accumulator: Any accumulator. One without slices or steps gives a single dict.
        metrics: Names, as `get` takes them. By default, all that a report lists. ``tp``, ``fp``,
            ``fn`` and ``tn`` give the positive class's counts.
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
    asked = summary.names if metrics is None else [metrics] if isinstance(metrics, str) else list(metrics)
    whole, rows = summary.whole, []
    names = [
        spelt for name in asked if name not in Counts._fields for spelt in _for_each_model(summary, name)
    ]
    cells = [name for name in asked if name in Counts._fields]
    if cells and not whole.against_rest:
        raise ValueError(
            f"{listed(cells)} need one model's true and predicted labels, which these counts lack."
        )
    positive = positive_label(None, summary.labels) if cells and whole.positive is None else whole.positive
    whole.values(names)  # What the whole cannot give is refused, even if a slice could guess.
    with warnings_as([]):
        for by, start, reading in summary.groups():
            row: Record = {"start": start} if summary.timed else {}
            row["rows"] = reading.leaf.n
            if cells and reading.against_rest and positive is not None:
                counts = reading.against_rest(positive)
                row |= {cell: from_units(getattr(counts, cell)) for cell in cells}
            row |= reading.values(names)
            found = reading.intervals(names) if intervals else {}
            for name in names if intervals else ():
                row[f"{name}_low"], row[f"{name}_high"] = found.get(name, (math.nan, math.nan))
            rows.append({f"by_{name}" if name in row else name: key for name, key in by.items()} | row)
    return rows


def _for_each_model(summary: Summary, name: str) -> list[str]:
    models = summary.whole.models or {}
    is_of_one = models and "." not in name and not summary.whole.offers(name)
    return [f"{owner}.{name}" for owner in (*models, DIFFERENCE)] if is_of_one else [name]


def document(summary: Summary) -> Record:
    """Everything, under the JSON report's keys."""
    context, per_class = summary.context, catalogue(per_class=True)
    classes = {
        label: counts._asdict() | summary.class_metrics(label, per_class)
        for label, counts in summary.counts.items()
    }
    for label, values in summary.class_scores.items():
        classes[label] = classes.get(label, {}) | values
    report = {
        "rows": summary.rows,
        "skipped": summary.skipped,
        "expired": summary.expired,
        "weighted": summary.weighted,
        "labels": summary.labels,
        "pos_label": summary.whole.positive,
        "metrics": summary.metrics,
        "intervals": summary.intervals(list(summary.metrics)),
        "baseline": summary.baseline,
        "classes": [{"label": label, **values} for label, values in classes.items()],
        "cells": [
            {"true": true, "pred": pred, "count": count} for (true, pred), count in summary.cells.items()
        ],
    }
    alarms = {name: {"fired": a.fired, "fired_in": a.fired_in} for name, a in context.alarms.items()}
    told = {
        "sources": context.sources,
        "columns": context.columns,
        "coverage": context.coverage,
        "alarms": alarms,
    }
    report |= {key: value for key, value in told.items() if value}
    if summary.answered is not None:
        report["answered"] = summary.answered
    if summary.costs:
        report |= {"costs": summary.costs, "cheapest_threshold": summary.cheapest}
    if contrast := of_models(summary):
        paired = {"differences": contrast.records(), "mcnemar": summary.whole.value("mcnemar")}
        report["comparison"] = {"models": contrast.names, **paired}
    outputs = Outputs(summary)
    report |= _unlabelled(outputs)
    if summary.slice_names or summary.timed:
        with warnings_as([]):
            report["groups"] = list(_groups(summary))
    if (moves := last_moves(summary)) is not None:
        report["changed"] = [move._asdict() | {"difference": move.difference._asdict()} for move in moves]
    return report | {"notes": summary.caveats() + ([outputs.caveat] if outputs.estimates else [])}


def _unlabelled(outputs: Outputs) -> Record:
    report: Record = {}
    if volume := outputs.summary.whole.volume:
        report["predicted"] = [{"label": label, "count": count} for label, count in volume().items()]
    if outputs.drift:
        report["drift"] = asdict(outputs.drift)
    if outputs.context.assume:
        report["assume"] = outputs.context.assume
        report["estimates"] = {
            name: {"value": found.value, "low": found.low, "high": found.high}
            for name, found in outputs.estimates.items()
        }
    return report


def _groups(summary: Summary) -> Iterator[Record]:
    with_intervals = [name for name in summary.names if name.rpartition(".")[2] in _GROUP_INTERVALS]
    for by, start, reading in summary.groups():
        yield {
            "by": by,
            "start": start and _iso(start),
            "rows": reading.leaf.n,
            "skipped": reading.leaf.skipped,
            "metrics": reading.values(summary.names),
            "intervals": reading.intervals(with_intervals),
        }


def document_of_change(change: Change) -> Record:
    contrast, report = change.contrast, {}
    with warnings_as([]):
        for side, summary in (("before", change.before), ("after", change.after)):
            report[side] = {"rows": summary.rows, "metrics": summary.whole.values(contrast.metrics)}
    return {
        "sources": change.context.sources,
        "metric": change.metric,
        "pos_label": change.after.whole.positive,
        **report,
        "differences": contrast.records(),
        "slices": change.slices,
        "notes": change.caveats(),
    }


def write_json(summary: Summary | Change, file: TextIO) -> None:
    """A line for each key, and for each class, cell and group, so that it reads and greps well."""
    encode = json.JSONEncoder(allow_nan=False).encode
    fields = []
    report = document_of_change(summary) if isinstance(summary, Change) else document(summary)
    for key, value in _finite(report).items():
        is_long = value and key in ("classes", "cells", "groups", "slices")
        text = "[\n  " + ",\n  ".join(map(encode, value)) + "]" if is_long else encode(value)
        fields.append(f'"{key}": {text}')
    file.write("{" + ",\n ".join(fields) + "}\n")


def _iso(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")


def _finite(value: Any) -> Any:
    if type(value) is float:
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _finite(inner) for key, inner in value.items()}
    return list(map(_finite, value)) if isinstance(value, list | tuple) else value
