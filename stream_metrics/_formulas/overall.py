"""Metrics of the whole matrix. Each takes every class's counts and returns a numerator and a denominator."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import starmap
from math import prod
from operator import add

from . import per_class
from .metric import Amount, Counts, Metric, Ratio, metric


@metric("Accuracy", per_class=False)
def accuracy(classes: Sequence[Counts]) -> Ratio:
    """The share of all rows that were predicted rightly."""
    return sum(c.tp for c in classes), _total(classes)


@metric("Balanced accuracy (mean recall)", per_class=False)
def balanced_accuracy(classes: Sequence[Counts]) -> Ratio:
    """The mean of the classes' recalls, so that a rare class counts as much as a common one."""
    recalls = _recalls(classes)
    # From left to right, which `sum` no longer does for floats from Python 3.12 on.
    return reduce(add, recalls, 0), len(recalls)


@metric("Matthews correlation (MCC, phi)", "phi", per_class=False, bounds=(-1.0, 1.0), squared=True)
def mcc(classes: Sequence[Counts]) -> Ratio:
    """The correlation of predictions with the truth; guessing scores 0 however rare a class is."""
    covariance = _beyond_chance(classes)
    true_spread = sum([(tp + fn) * (fp + tn) for tp, fp, fn, tn in classes])
    predicted_spread = sum([(tp + fp) * (fn + tn) for tp, fp, fn, tn in classes])
    return covariance * abs(covariance), true_spread * predicted_spread


@metric("Cohen's kappa", per_class=False, bounds=(-1.0, 1.0))
def kappa(classes: Sequence[Counts]) -> Ratio:
    """Agreement with the truth beyond what chance would give; guessing scores 0."""
    return _beyond_chance(classes), sum([(tp + fn) * (fn + tn) for tp, _, fn, tn in classes])


@metric("Geometric mean (G-mean)", per_class=False)
def geometric_mean(classes: Sequence[Counts]) -> Ratio:
    """The geometric mean of the classes' recalls; one class never found makes it 0."""
    recalls = _recalls(classes)
    # Roots before the product, which would underflow over thousands of classes.
    return (prod(recall ** (1 / len(recalls)) for recall in recalls), 1) if recalls else (0, 0)


def weighted_kappa(classes: Sequence[Counts], by_distance: Mapping[int, Amount], power: int) -> Ratio:
    """Kappa where an error costs its distance in class order, to the power 1 or 2.

    `by_distance` holds the weight of the rows predicted so many classes away from their truth.
    """
    total = _total(classes)
    observed = sum(distance**power * weight for distance, weight in by_distance.items())
    # Running sums give the cost expected by chance without visiting every pair of classes.
    expected = true_below = predicted_below = true_moment = predicted_moment = 0
    for place, c in enumerate(classes):
        true, predicted = c.tp + c.fn, c.tp + c.fp
        true_below, predicted_below = true_below + true, predicted_below + predicted
        true_moment, predicted_moment = true_moment + place * true, predicted_moment + place * predicted
        if power == 1:
            expected += true_below * (total - predicted_below) + predicted_below * (total - true_below)
        else:
            expected += place * place * (true + predicted) * total
    if power == 2:
        expected -= 2 * true_moment * predicted_moment
    return expected - observed * total, expected


def kappa_by_distance(by_distance: Mapping[int, Amount], power: int) -> Metric:
    return replace(kappa, formula=weighted_kappa).given(by_distance=by_distance, power=power)


def cost(counts: Counts, prices: Counts) -> Ratio:
    """The mean cost of a row, given the price of each of the four outcomes."""
    return sum(count * price for count, price in zip(counts, prices, strict=True)), sum(counts)


def _total(classes: Sequence[Counts]) -> Amount:
    return sum(classes[0]) if classes else 0


def _beyond_chance(classes: Sequence[Counts]) -> Amount:
    return sum([tp * tn - fp * fn for tp, fp, fn, tn in classes])


def _recalls(classes: Sequence[Counts]) -> list[Amount]:
    """The recall of each class that occurs in the truth; the others have none."""
    ratios = starmap(per_class.recall.formula, classes)
    return [found / rows for found, rows in ratios if (rows if isinstance(rows, int) else rows.any())]
