"""Metrics of a ranking. Each takes the weight of either class in each bin, highest score first.

The weights are whole numbers in any unit, held so that their products are exact.
"""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import per_class
from .metric import Counts

Floats = NDArray[np.float64]
Wholes = NDArray[Any]


class RocCurve(NamedTuple):
    """A point for each threshold, from infinity, which flags nothing, down."""

    fpr: Floats
    tpr: Floats
    thresholds: Floats


class PrCurve(NamedTuple):
    """A point for each threshold that flags something, from the highest down."""

    precision: Floats
    recall: Floats
    thresholds: Floats


class CalibrationCurve(NamedTuple):
    """For each range of probability with rows: the share that is positive, the mean score, the weight."""

    observed: Floats
    predicted: Floats
    weight: Floats


def sweep(negative: Wholes, positive: Wholes) -> Counts:
    """The counts when no bin is flagged, then one, and so on to all."""
    fp, tp = sums = np.zeros((2, len(negative) + 1), np.result_type(negative, positive, np.int64))
    sums[:, 1:] = negative, positive
    sums.cumsum(axis=1, out=sums)
    return Counts(tp, fp, tp[-1] - tp, fp[-1] - fp)


def ordered_pairs(negative: Wholes, positive: Wholes, tie_halves: int = 1) -> tuple[int, int]:
    """The half pairs in which the positive ranks higher, and all pairs. A tie counts so many halves."""
    halves = (negative * (2 * positive.cumsum() - (2 - tie_halves) * positive)).sum()
    return int(halves), int(negative.sum()) * int(positive.sum())


def auc_of(halves: int, pairs: int) -> float:
    return halves / (2 * pairs) if pairs else math.nan


def roc_auc(negative: Wholes, positive: Wholes, tie_halves: int = 1) -> float:
    """The chance that a positive outranks a negative."""
    return auc_of(*ordered_pairs(negative, positive, tie_halves))


def partial_auc(negative: Wholes, positive: Wholes, max_fpr: float) -> float:
    """The area up to a false positive rate, scaled as McClish proposed, so that guessing still scores 0.5."""
    tp, fp, *_ = sweep(negative, positive)
    if not (pairs := int(tp[-1]) * int(fp[-1])):
        return math.nan
    limit = Fraction(max_fpr) * int(fp[-1])
    whole = int(np.searchsorted(fp, math.floor(limit), "right")) - 1  # the bins that lie within the limit
    area = Fraction(ordered_pairs(negative[:whole], positive[:whole])[0], 2)
    if left := limit - int(fp[whole]):
        area += left * (int(tp[whole]) + left * int(positive[whole]) / (2 * int(negative[whole])))
    least, most = Fraction(max_fpr) ** 2 / 2, Fraction(max_fpr)
    return float((1 + (area / pairs - least) / (most - least)) / 2)


def average_precision(negative: Wholes, positive: Wholes) -> float:
    """The mean, over the positives, of the precision at each one's score."""
    precision = per_class.precision.values(*(side[1:].astype(float) for side in sweep(negative, positive)))
    weight = positive.astype(float)
    return math.fsum((precision * weight).tolist()) / math.fsum(weight.tolist()) if weight.any() else math.nan


def ks(negative: Wholes, positive: Wholes) -> float:
    """The greatest distance between the two classes' distributions of scores."""
    gaps, pairs = per_class.informedness.formula(*sweep(negative, positive))
    return int(abs(gaps).max()) / int(pairs[0]) if pairs[0] else math.nan
