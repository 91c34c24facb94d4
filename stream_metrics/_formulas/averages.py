"""One number from a per-class metric, as scikit-learn averages it."""

import math
from collections.abc import Sequence
from numbers import Real

import numpy as np

from .matrices import Array
from .metric import Counts, Metric
from .overall import OF_RECALLS

AVERAGES = ("macro", "micro", "weighted")
OF_CLASSES = ("macro", "weighted")  # A micro average is one of rows.


def is_of_classes(metric: Metric | None, average: object) -> bool:
    """Whether it is a mean of the classes' own values, and so depends on which classes there are."""
    return metric in OF_RECALLS or average in OF_CLASSES


def undefined_value(zero_division: object) -> float:
    """What 0/0 reads as."""
    if zero_division is None:
        return math.nan
    if not isinstance(zero_division, Real):
        raise ValueError(f"zero_division is {zero_division!r}; give 0, 1, nan, or leave it out.")
    return float(zero_division)


def pooled(classes: Sequence[Counts]) -> Counts:
    return Counts(*(sum(c[cell] for c in classes) for cell in range(4)))


def averaged(metric: Metric, classes: Sequence[Counts], average: str, zero_division: float | None) -> float:
    undefined = undefined_value(zero_division)
    if average == "micro":
        return metric.value(*pooled(classes), undefined=undefined)
    if not any(map(any, classes)):
        return undefined
    inside = 0.0 if zero_division is None else undefined
    scored = [(metric.value(*c, undefined=inside), c.tp + c.fn) for c in classes]
    scored = [(value, support) for value, support in scored if not math.isnan(value)]
    # Exact sums, so that the order of the classes cannot change a bit.
    if average == "weighted" and (total := sum(support for _, support in scored)):
        return math.fsum(value * support for value, support in scored if support) / float(total)
    return math.fsum(value for value, _ in scored) / len(scored) if scored else math.nan


def averaged_arrays(
    metric: Metric, counts: Counts, average: str, zero_division: float | None, covered: Array | None = None
) -> Array:
    """The average of many matrices. Each count, and `covered`, is an array of classes by matrices."""
    if average == "micro":
        pools = (count.sum(axis=0, where=True if covered is None else covered) for count in counts)
        return np.asarray(metric.values(*pools))
    values = metric.values(*counts)
    weights = counts.tp + counts.fn if average == "weighted" else np.ones((len(values), 1))
    if covered is not None or not np.isfinite(values).all() or not weights.all():
        values[np.isnan(values)] = 0.0 if zero_division is None else zero_division
        counted = ~np.isnan(values) & np.any(counts, axis=(0, 1)) & (True if covered is None else covered)
        weights = weights * counted
        weights = np.where(weights.any(axis=0), weights, counted)  # Classes without any weight count alike.
        values = np.where(weights > 0, values, 0)
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray((values * weights).sum(axis=0) / weights.sum(axis=0))
