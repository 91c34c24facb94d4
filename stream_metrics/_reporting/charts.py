"""What each chart shows, as plain data: the page draws it as SVG, and `plot` with Matplotlib."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._errors import listed, quoted
from .._formulas import overall
from .._formulas.metric import METRICS, Counts, split_name
from .._inputs.times import SECOND, to_micros
from .._state.about import DIFFERENCE, about, catalogue, short_title
from .._state.readings import Curves, Ends
from .reading import warnings_as
from .safe import number, printable, shown
from .series import window_of
from .summary import Group, Summary
from .unlabelled import Outputs

Array = NDArray[Any]
# Okabe and Ito's, which colour-blind readers can tell apart, without the yellow that is faint on white.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_UNIT = (0.0, 1.0)


@dataclass
class Line:
    name: str
    x: Array
    y: Array
    colour: str = COLOURS[0]
    style: Literal["line", "guide", "point"] = "line"
    has_dots: bool = False
    band: tuple[Array, Array] | None = None


@dataclass
class Chart:
    title: str
    x_label: str
    y_label: str
    lines: list[Line]
    # None leaves a range to the data.
    x_range: Ends | None = _UNIT
    y_range: Ends | None = _UNIT
    zone: str = ""  # That of the times across, if they are times.

    @property
    def is_timed(self) -> bool:
        return bool(self.zone)


def of_scores(summary: Summary) -> list[Chart]:
    """The charts that this state's scores can fill."""
    whole = summary.whole
    if not whole.curves or math.isnan(whole.value("roc_auc")):
        return []
    found = [roc(summary), precision_recall(summary)]
    found += [calibration(summary)] if _has_probabilities(summary) else []
    found += [
        thresholds(summary, ["recall", "precision", "f1"]),
        thresholds(summary, ["recall", "specificity"]),
    ]
    return found + ([cost(summary)] if summary.cheapest else [])


def roc(summary: Summary) -> Chart:
    fpr, tpr, *_ = _curves(summary).roc_curve()
    lines = [Line(f"AUC {number(summary.whole.value('roc_auc'))}", fpr, tpr), _guide("Guessing", 0, 1)]
    lines += _as_predicted(summary, "fpr", "recall")
    return Chart("ROC curve", "False positive rate (1 - specificity)", about("recall").title, lines)


def precision_recall(summary: Summary) -> Chart:
    precision, recall, _ = _curves(summary).pr_curve()
    # Steps, whose area is the average precision: straight lines between the points would flatter it.
    x, y = np.r_[0, np.repeat(recall, 2)][:-1], np.repeat(precision, 2)
    name = f"Average precision {number(summary.whole.value('average_precision'))}"
    lines = [Line(name, x, y), _guide("Guessing", precision[-1], precision[-1])]
    lines += _as_predicted(summary, "recall", "precision")
    return Chart("Precision-recall curve", about("recall").title, about("precision").title, lines)


def calibration(summary: Summary) -> Chart:
    curve = _curves(summary).calibration_curve()
    name = f"Calibration error {number(summary.whole.value('ece'))}"
    lines = [Line(name, curve.predicted, curve.observed, has_dots=True), _guide("Perfect", 0, 1)]
    return Chart("Calibration", "Predicted probability", "Share that were positive", lines)


def thresholds(summary: Summary, names: Iterable[str]) -> Chart:
    cuts, counts = _curves(summary)._sweep()
    classes = [counts, Counts(*counts[::-1])]
    known, names = catalogue(per_class=True) + catalogue(per_class=False), list(names)
    lines = []
    for place, name in enumerate(names):
        main, options = split_name(name)
        if main not in known or options:
            raise ValueError(
                f"{quoted(name)} cannot be drawn against the threshold; try {listed(known, 40)}."
            )
        metric = METRICS[main]
        values = metric.values(*counts) if metric.per_class else metric.values(classes)
        lines.append(Line(metric.title, *_steps(cuts, values), COLOURS[place % len(COLOURS)]))
    title = f"{' and '.join(map(short_title, names)) if len(names) <= 2 else 'Metrics'} by threshold"
    return Chart(title, "Threshold", "Value", lines, _score_range(summary), _range(names, lines))


def cost(summary: Summary) -> Chart:
    assert summary.costs and summary.cheapest
    cuts, counts = _curves(summary)._sweep()
    values = np.true_divide(*overall.cost(counts, Counts(tp=0, tn=0, **summary.costs)))
    lines = [Line("False alarm {fp:g}, miss {fn:g}".format(**summary.costs), *_steps(cuts, values))]
    if math.isfinite(best := summary.cheapest["threshold"]):
        lines.append(_point(f"Cheapest, near {best:.3g}", best, summary.cheapest["cost"]))
    y_range = (0.0, float(values.max()) * 1.05 or 1.0)
    return Chart(
        "Cost by threshold", "Threshold", "Mean cost of a row", lines, _score_range(summary), y_range
    )


def over_time(summary: Summary, name: str, series: Mapping[str, Sequence[Group]]) -> Chart:
    lines = []
    with warnings_as([]):
        for colour, (key, steps) in zip(COLOURS, series.items(), strict=False):
            value, low, high = np.array([step.reading.with_ends(name) for step in steps]).reshape(-1, 3).T
            starts = np.array([step.start for step in steps])
            lines.append(Line(key, starts, value, colour, has_dots=len(steps) <= 60, band=(low, high)))
    title = printable(about(name).title)
    if "" not in series:
        title += f" by {', '.join(map(shown, summary.slice_names))}"
        title += f", the worst {len(lines)} of {len(series):,}" if len(series) > len(lines) else ""
    has_band = any(line.band and not np.isnan(line.band[0]).all() for line in lines)
    y_label = shown(short_title(name)) + ", with 95% interval" * has_band
    return Chart(
        title,
        f"Start of step ({summary.zone})",
        y_label,
        lines,
        None,
        _range([name], lines),
        zone=summary.zone,
    )


def steps_by_slice(summary: Summary, ranked: Sequence[Group]) -> dict[str, list[Group]]:
    steps: dict[tuple[Any, ...], list[Group]] = {tuple(group.by.values()): [] for group in ranked}
    for group in summary.groups():
        steps[tuple(group.by.values())].append(group)
    return {group.name: steps[tuple(group.by.values())] for group in ranked}


def of_outputs(outputs: Outputs) -> list[Chart]:
    """Volume, selection rate and drift in each step."""
    summary = outputs.summary
    if not summary.whole.volume or len(steps := summary.steps) < 2:
        return []

    def chart(title: str, y_label: str, values: dict[Any, float], least: float) -> Chart:
        line = Line("", np.array([*values]), np.array([*values.values()]), has_dots=len(values) <= 60)
        y_range = 0.0, max([least, *filter(math.isfinite, values.values())]) * 1.05
        return Chart(title, f"Start of step ({summary.zone})", y_label, [line], None, y_range, summary.zone)

    past = "the steps before" if outputs.context.reference is None else "the reference"
    drifts = {step.start: found.psi for step, found in zip(steps, outputs.drift_by_step, strict=True)}
    return [
        chart("Volume", "Predictions", _volumes(summary), 1),
        *(over_time(summary, name, {"": steps}) for name in summary.headline),
        chart(f"Drift from {past}", "PSI", drifts, 0.1),
    ]


def _volumes(summary: Summary) -> dict[Any, float]:
    """With a 0 at each end of a run of empty steps, so that the line does not bridge an outage."""
    rows = {step.start: step.reading.leaf.n for step in summary.steps if step.start}
    window, zone = window_of(summary.state), summary.state._zone or UTC
    assert window is not None
    for before, after in pairwise(list(rows)):
        for start, later in ((before, 1), (after, -1)):
            moment = datetime.fromtimestamp(window._step_start(to_micros(start), later) / SECOND, zone)
            rows.setdefault(moment.astimezone(timezone(moment.utcoffset() or timedelta())), 0)
    return dict(sorted(rows.items()))


def _curves(summary: Summary) -> Curves:
    assert summary.whole.curves
    return summary.whole.curves


def _has_probabilities(summary: Summary) -> bool:
    return "ece" in summary.names


def _guide(name: str, left: float, right: float) -> Line:
    return Line(name, np.array(_UNIT), np.array([left, right]), "#7b8794", "guide")


def _point(name: str, x: float, y: float) -> Line:
    return Line(name, np.array([x]), np.array([y]), COLOURS[1], "point", has_dots=True)


def _as_predicted(summary: Summary, x: str, y: str) -> list[Line]:
    whole = summary.whole
    return [] if not whole.cells else [_point("As predicted", whole.value(x), whole.value(y))]


def _steps(cuts: Array, values: Array) -> tuple[Array, Array]:
    """A sweep without its infinite start. Each value holds from its threshold down to the next."""
    finite = np.where(np.isinf(values), np.nan, values)
    return np.repeat(cuts[1:], 2)[1:], np.repeat(finite[1:], 2)[:-1]


def _score_range(summary: Summary) -> Ends | None:
    return _UNIT if _has_probabilities(summary) else None


def _range(names: Sequence[str], lines: Sequence[Line]) -> Ends | None:
    """0 to 1, unless a metric has no upper bound or dips below 0. A difference lies evenly around 0."""
    if any(name.startswith(f"{DIFFERENCE}.") for name in names):
        drawn = np.concatenate([y for line in lines for y in (line.y, *(line.band or ()))])
        reach = float(abs(drawn[np.isfinite(drawn)]).max(initial=0)) * 1.05 or 1.0
        return -reach, reach
    if any(about(name).bounds[1] > 1 for name in names):
        return None
    return (-1.0, 1.0) if any((line.y < 0).any() for line in lines) else _UNIT
