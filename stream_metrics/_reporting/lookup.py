"""One number of a report by name, for a gate."""

import math
import re

from .._formulas.metric import split_name
from .._state.about import DIFFERENCE
from .change import Change
from .reading import warnings_as
from .summary import Summary


def number_in(report: Summary | Change, given: str) -> float:
    """``rows``, a metric, or an end of its 95% interval, as ``recall_low``. NaN if it is undefined.

    A name that these rows cannot give, however many they are, raises a ValueError.
    """
    owner, dot, name = given.rpartition(".")
    metric, _, end = (name := name.lower()).rpartition("_")
    if end not in ("low", "high"):
        metric, end = name, "value"
    place = ("value", "low", "high").index(end)
    try:
        if isinstance(report, Summary):
            return _of_summary(report, owner + dot + metric, place)
        if owner == DIFFERENCE:
            return report.contrast[metric][place]
        if owner not in ("before", "after"):
            sides = ", ".join(f"{side}.{name}" for side in (DIFFERENCE, "before", "after"))
            raise ValueError(f"{given} does not say which side it means; give one of {sides}.")
        return _of_summary(getattr(report, owner), metric, place)
    except TypeError:
        raise ValueError(f"{metric} needs an argument of its own; name another metric.") from None


def rows_lacking(report: Summary | Change, given: str) -> int:
    """The rows that count in the report but not in this number, as those without a score."""
    name = re.sub("_(low|high)$", "", given.rpartition(".")[2].lower())
    sides = [report] if isinstance(report, Summary) else [report.before, report.after]
    return sum(max(side.rows - side.whole.rows_in(name), 0) for side in sides)


def _of_positive_class(summary: Summary) -> dict[str, float]:
    """Where each class has scores, a plain name means the positive class's, as recall does."""
    return {} if summary.whole.positive is None else summary.class_scores.get(summary.whole.positive, {})


def _of_summary(summary: Summary, name: str, place: int) -> float:
    if name in ("rows", "skipped") and not place:
        return float(getattr(summary, name))
    with warnings_as([]):
        if name == "cost" and "cost" in summary.metrics:
            return math.nan if place else summary.metrics["cost"]
        main, averaged = split_name(name)
        if not averaged and main in (own := _of_positive_class(summary)):
            return math.nan if place else own[main]
        return summary.whole.with_ends(name)[place] if place else summary.whole.value(name)
