"""One number of a report by name, for a gate."""

import math
from typing import NamedTuple

from .._counters.measures import is_class_average
from .._formulas.metric import split_name
from .._state.about import DIFFERENCE
from .change import Change
from .quiet import warnings_as
from .summary import Summary

_ENDS = ("value", "low", "high")


class Found(NamedTuple):
    # The least and the most that it can be, where the labels allow two readings. NaN if it is undefined.
    values: tuple[float, ...]
    unscored: int = 0  # The rows that count in the report, but not in this number.
    lacks_a_class: bool = False  # It is an average of classes, one of which has no true row.


def sides_of(report: Summary | Change) -> dict[str, Summary]:
    return {"": report} if isinstance(report, Summary) else {"before": report.before, "after": report.after}


def look_up(report: Summary | Change, given: str) -> Found:
    """``rows``, a metric, or an end of its 95% interval, as ``recall_low``.

    A name that these rows cannot give, however many they are, raises a ValueError.
    """
    owner, dot, name = given.rpartition(".")
    metric, _, end = (name := name.lower()).rpartition("_")
    if end not in _ENDS[1:]:
        metric, end = name, "value"
    place, sides = _ENDS.index(end), sides_of(report)
    try:
        if isinstance(report, Summary):
            values = _of_summary(report, owner + dot + metric, place)
        elif owner == DIFFERENCE:
            values = (report.contrast[metric][place],)
        elif owner in sides:
            values, sides = _of_summary(sides[owner], metric, place), {owner: sides[owner]}
        else:
            choices = ", ".join(f"{side}.{name}" for side in (DIFFERENCE, *sides))
            raise ValueError(f"{given} does not say which side it means; give one of {choices}.")
    except TypeError:
        raise ValueError(f"{metric} needs an argument of its own; name another metric.") from None
    unscored = sum(max(side.rows - side.whole.holder(metric).rows, 0) for side in sides.values())
    return Found(values, unscored, any(_lacks_a_class(side, metric) for side in sides.values()))


def _lacks_a_class(summary: Summary, metric: str) -> bool:
    """Another class may be known by its name alone, or from the rows that were not chosen."""
    knows_more = bool(summary.context.view) or summary.whole.positive not in (None, *summary.labels)
    is_of_one = len(summary.labels) == 1 and is_class_average(metric)
    return (is_of_one and knows_more) or summary.whole.lacks_a_class(metric)


def _of_summary(summary: Summary, name: str, place: int) -> tuple[float, ...]:
    if name in ("rows", "skipped") and not place:
        return (float(getattr(summary, name)),)
    with warnings_as([]):
        main, averaged = split_name(name)
        # Where each class has scores, a plain name means the positive class's, as recall does.
        own = {} if summary.whole.positive is None else summary.class_scores.get(summary.whole.positive, {})
        is_cost = name == "cost" and "cost" in summary.metrics
        if not averaged and main in own:
            return (math.nan if place else own[main],)
        if place:
            return (math.nan if is_cost else summary.whole.with_ends(name)[place],)
        if both := summary.both(name):
            return float(both.least), float(both.most)
        return (summary.metrics[name] if is_cost else summary.whole.value(name),)
