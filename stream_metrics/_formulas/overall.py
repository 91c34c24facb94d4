"""Metrics of the whole matrix. Each takes every class's counts and returns a numerator and a denominator."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import starmap
from math import prod
from operator import add

import numpy as np

from . import per_class
from .metric import METRICS, Amount, Counts, Metric, Ratio, metric


@metric("Accuracy", per_class=False)
def accuracy(classes: Sequence[Counts]) -> Ratio:
    """The share of all rows that were predicted rightly."""
    return sum(c.tp for c in classes), _total(classes)


@metric("Balanced accuracy (mean recall)", per_class=False)
def balanced_accuracy(classes: Sequence[Counts]) -> Ratio:
    """The mean of the classes' recalls, so that a rare class counts as much as a common one."""
    recalls, count = _recalls(classes, 0)
    # From left to right, which `sum` no longer does for floats from Python 3.12 on.
    return reduce(add, recalls, 0), count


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
    recalls, count = _recalls(classes, 1)
    defined = 1 * (count > 0)
    # Roots before the product, which would underflow over thousands of classes.
    return prod(recall ** (1 / count) for recall in recalls) * defined, defined


OF_RECALLS = balanced_accuracy, geometric_mean
# The metrics that follow from one proportion of the rows. Accuracy is the recall of all the classes pooled.
PROPORTIONS = {"accuracy": per_class.recall} | {name: each for name, each in METRICS.items() if each.binomial}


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


def cost_metric(prices: Counts) -> Metric:
    """The cost as a per-class metric. A negative row without an answer costs as much as a false positive."""

    def formula(*cells: Amount) -> Ratio:
        return cost(Counts(*cells), prices)

    entry = Metric(formula, "cost", "", "", per_class=True, needs="prices", unanswered="fp")
    return replace(entry, bounds=(min(prices), max(prices)), bigger_is_better=False)


def _total(classes: Sequence[Counts]) -> Amount:
    return sum(classes[0]) if classes else 0


def _beyond_chance(classes: Sequence[Counts]) -> Amount:
    return sum([tp * tn - fp * fn for tp, fp, fn, tn in classes])


def _recalls(classes: Sequence[Counts], neutral: int) -> tuple[list[Amount], Amount]:
    """The recalls of the classes that occur in the truth, and how many those are.

    Among many matrices, one that lacks a class has `neutral` in its place.
    """
    ratios = list(starmap(per_class.recall.formula, classes))
    if ratios and isinstance(ratios[0][1], np.ndarray):
        found, rows = np.swapaxes(ratios, 0, 1)
        if rows.all():
            return list(found / rows), len(rows)
        return list(np.where(rows > 0, found / rows, neutral)), (rows > 0).sum(axis=0)
    recalls = [found / rows for found, rows in ratios if rows]
    return recalls, len(recalls)
