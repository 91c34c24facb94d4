"""The report for programs, as JSON."""

import json
import math
from dataclasses import asdict
from datetime import datetime
from typing import Any, TextIO

from .._formulas.intervals import Difference
from .._state.about import DIFFERENCE, catalogue
from .change import Change, Contrast, of_models
from .predictions import Outputs
from .quiet import warnings_as
from .summary import Fields, Summary

# Intervals with a formula: simulated ones would take minutes over thousands of groups.
_GROUP_INTERVALS = ("accuracy", "precision", "recall", "specificity", "npv", "f1", "roc_auc", "exact_match")


def document(summary: Summary) -> Fields:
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
    if summary.withheld:
        report["readings"] = {
            name: {"labelled": one, "reweighted": other} for name, (one, other) in summary.withheld.items()
        }
    told = {"sources": context.sources, "columns": context.columns, "coverage": context.coverage}
    report |= {key: value for key, value in told.items() if value} | _of_monitor(summary)
    if summary.answered:
        report |= summary.answered._asdict()
    if summary.best:
        report["best_thresholds"] = summary.best
    if summary.costs:
        report |= {"costs": summary.costs, "cheapest_threshold": summary.cheapest}
    if contrast := of_models(summary):
        report["comparison"] = _comparison(summary, contrast)
    outputs = Outputs(summary)
    report |= _unlabelled(outputs)
    if summary.slice_names or summary.timed:
        report["groups"] = _groups(summary)
    if summary.search.metrics:
        report["changed"] = [fall._asdict() for fall in summary.search.falls]
    notes = [summary.scope.uneven, *summary.caveats(), outputs.caveat if outputs.estimates else ""]
    return report | {"notes": list(filter(None, notes))}


def _of_monitor(summary: Summary) -> Fields:
    verdict, scope = summary.context.verdict, summary.scope
    report: Fields = {"status": verdict.status, "doubts": verdict.doubts}
    if verdict.standings:
        alarms = {
            name: {"fired": each.fired, "fired_in": each.fired_in} for name, each in verdict.standings.items()
        }
        report |= {"alarms": alarms, "events": verdict.events}
    if scope.provisional:
        report["provisional"] = {"since": scope.provisional, "in_metrics": scope.all_young}
    return report


def _comparison(summary: Summary, contrast: Contrast) -> Fields:
    report: Fields = {"models": contrast.names, "differences": contrast.records()}
    with warnings_as([]):
        if test := summary.whole.paired_test:
            report[test] = summary.whole.value(test)
        if summary.slice_names:
            parts, name = summary.slices(), contrast.main[0]
            names = [f"{owner}.{name}" for owner in contrast.names]
            sides = zip(*(values.tolist() for values in parts.metrics(names).values()), strict=True)
            found = zip(
                parts.rows.tolist(), sides, parts.with_ends(f"{DIFFERENCE}.{name}").T.tolist(), strict=True
            )
            report["slices"] = [
                {"by": parts.by(place), "rows": rows, "metric": name, "values": values}
                | {"difference": Difference(*difference)._asdict()}
                for place, (rows, values, difference) in enumerate(found)
            ]
    return report


def _unlabelled(outputs: Outputs) -> Fields:
    report: Fields = {}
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


def _groups(summary: Summary) -> list[Fields]:
    parts = summary.groups
    with_intervals = [name for name in summary.names if name.rpartition(".")[2] in _GROUP_INTERVALS]
    with warnings_as([]):
        values = {name: column.tolist() for name, column in parts.metrics(summary.names).items()}
        ends = {name: column.T.tolist() for name, column in parts.intervals(with_intervals).items()}
    return [
        {
            "by": parts.by(place),
            "start": start,
            "rows": rows,
            "skipped": skipped,
            "metrics": {name: column[place] for name, column in values.items()},
            "intervals": {name: own[place] for name, own in ends.items() if not math.isnan(sum(own[place]))},
        }
        for place, (start, rows, skipped) in enumerate(
            zip(parts.starts, parts.rows.tolist(), parts.skipped.tolist(), strict=True)
        )
    ]


def document_of_change(change: Change) -> Fields:
    contrast, report = change.contrast, {}
    for place, (side, summary) in enumerate((("before", change.before), ("after", change.after))):
        report[side] = {
            "rows": summary.rows,
            "metrics": {n: contrast.values(n)[place] for n in contrast.metrics},
        }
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
    for key, value in _plain(report).items():
        is_long = value and key in ("classes", "cells", "groups", "slices", "changed", "events")
        text = "[\n  " + ",\n  ".join(map(encode, value)) + "]" if is_long else encode(value)
        fields.append(f'"{key}": {text}')
    file.write("{" + ",\n ".join(fields) + "}\n")


def iso(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    if type(value) is float:
        return value if math.isfinite(value) else None
    if isinstance(value, datetime):
        return iso(value)
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
