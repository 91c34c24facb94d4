"""Charts as plain data, and those of scores. The page draws them as SVG, and `plot` with Matplotlib."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._errors import listed, quoted
from .._formulas import overall
from .._formulas.metric import METRICS, Counts, split_name
from .._state.about import DIFFERENCE, about, catalogue, short_title
from .._state.readings import Curves, Ends
from .safe import number
from .summary import Summary

Array = NDArray[Any]
# Okabe and Ito's, which colour-blind readers can tell apart, without the yellow that is faint on white.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GREY = "#7b8794"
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
    provisional: datetime | None = None  # From where on the labels are still coming.

    @property
    def is_timed(self) -> bool:
        return bool(self.zone)


def of_scores(summary: Summary) -> list[Chart]:
    """The charts that this state's scores can fill."""
    whole = summary.whole
    if not whole.curves or math.isnan(whole.value("roc_auc")):
        return []
    found = [roc(summary), precision_recall(summary)]
    if best := summary.best.get("informedness"):
        found[0].lines.append(_best("Youden's J", best["threshold"], 1 - best["specificity"], best["recall"]))
    if best := summary.best.get("f1"):
        found[1].lines.append(_best("F1", best["threshold"], best["recall"], best["precision"]))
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
    cuts, counts = _sweep(summary)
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
    return Chart(title, "Threshold", "Value", lines, _score_range(summary), value_range(names, lines))


def cost(summary: Summary) -> Chart:
    assert summary.costs and summary.cheapest
    cuts, counts = _sweep(summary)
    values = np.true_divide(*overall.cost(counts, Counts(tp=0, tn=0, **summary.costs)))
    lines = [Line("False alarm {fp:g}, miss {fn:g}".format(**summary.costs), *_steps(cuts, values))]
    if math.isfinite(best := summary.cheapest["threshold"]):
        lines.append(_point(f"Cheapest, near {best:.3g}", best, summary.cheapest["cost"]))
    y_range = (0.0, float(values.max()) * 1.05 or 1.0)
    return Chart(
        "Cost by threshold", "Threshold", "Mean cost of a row", lines, _score_range(summary), y_range
    )


def _curves(summary: Summary) -> Curves:
    assert summary.whole.curves
    return summary.whole.curves


def _sweep(summary: Summary) -> tuple[Array, Counts]:
    assert summary.whole.sweep
    return summary.whole.sweep()


def _has_probabilities(summary: Summary) -> bool:
    return "ece" in summary.names


def _guide(name: str, left: float, right: float) -> Line:
    return Line(name, np.array(_UNIT), np.array([left, right]), GREY, "guide")


def _point(name: str, x: float, y: float) -> Line:
    return Line(name, np.array([x]), np.array([y]), COLOURS[1], "point", has_dots=True)


def _best(metric: str, threshold: float, x: float, y: float) -> Line:
    return replace(_point(f"Best {metric}, threshold near {threshold:.3g}", x, y), colour=COLOURS[2])


def _as_predicted(summary: Summary, x: str, y: str) -> list[Line]:
    whole = summary.whole
    return [] if not whole.cells else [_point("As predicted", whole.value(x), whole.value(y))]


def _steps(cuts: Array, values: Array) -> tuple[Array, Array]:
    """A sweep without its infinite start. Each value holds from its threshold down to the next."""
    finite = np.where(np.isinf(values), np.nan, values)
    return np.repeat(cuts[1:], 2)[1:], np.repeat(finite[1:], 2)[:-1]


def _score_range(summary: Summary) -> Ends | None:
    return _UNIT if _has_probabilities(summary) else None


def value_range(names: Sequence[str], lines: Sequence[Line]) -> Ends | None:
    """0 to 1, unless a metric has no upper bound or dips below 0. A difference lies evenly around 0."""
    if any(name.startswith(f"{DIFFERENCE}.") for name in names):
        drawn = np.concatenate([y for line in lines for y in (line.y, *(line.band or ()))])
        reach = float(abs(drawn[np.isfinite(drawn)]).max(initial=0)) * 1.05 or 1.0
        return -reach, reach
    if any(about(name).bounds[1] > 1 for name in names):
        return None
    return (-1.0, 1.0) if any((line.y < 0).any() for line in lines) else _UNIT
