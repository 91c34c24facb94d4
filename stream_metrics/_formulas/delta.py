"""The delta method for the difference in any metric between two models on the same rows."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .intervals import Interval, square_and_add
from .matrices import AMOUNTS_AT_ONCE, Array, Matrices, Pairs
from .measure import STEP, Measure


class Linear(NamedTuple):
    """Both values with the prior's rows; the variance of each, and of their difference."""

    first: Array
    second: Array
    first_variance: Array
    second_variance: Array
    variance: Array
    disagreements: Array


def linearised(measures: list[Measure], pairs: Pairs) -> Linear:
    """The delta method. Metrics ignore a matrix's scale, so a variance is a plain sum over the rows."""
    chosen = np.union1d(measures[0].chosen, measures[1].chosen)
    if measures[0].metric.per_class and len(chosen) == 1:  # The rest are as one class.
        no_answer = measures[0].no_answer
        true, first, second = (np.where(each == no_answer, 2, each != chosen) for each in pairs[1:4])
        pairs = Pairs(3, true, first, second, pairs.amounts)
        measures = [replace(each, chosen=np.array([0]), no_answer=2) for each in measures]
    padded, values, slopes = _with_prior(pairs, measures[0].chosen), [], []
    for measure, seen, matrices in zip(measures, pairs.matrices(), padded.matrices(), strict=True):
        totals, kept = measure.totals(matrices), measure.kept(seen)
        totals = totals if kept is None else totals * kept
        values.append(measure.values(totals))
        slopes.append(_slopes(measure, matrices, totals))
    apart = slopes[1] - slopes[0]
    one, other, between, fourth = ((padded.amounts * s * s).sum(axis=0) for s in (*slopes, apart, apart**2))
    # Where a few rows of a rare class decide, the many other disagreements are no reason to be sure.
    with np.errstate(invalid="ignore"):
        effective = np.minimum(between * between / fourth, pairs.rows(pairs.first != pairs.second))
    return Linear(values[0], values[1], one, other, between, effective)


def _slopes(measure: Measure, matrices: Matrices, totals: Array) -> Array:
    """How much one more row in each cell would move the value that has these totals."""
    size, width = totals.shape
    by_total, at_once = np.zeros_like(totals), max(1, AMOUNTS_AT_ONCE // 8 // totals.size)
    for start in range(0, size, at_once):
        varied = np.arange(start, min(size, start + at_once))
        moved = np.tile(totals[:, None, None], (1, 2, len(varied), 1))
        moved[varied, :, varied - start] *= [[1 + STEP], [1 - STEP]]
        up, down = measure.values(moved.reshape(size, -1)).reshape(2, -1, width)
        with np.errstate(invalid="ignore"):
            by_total[varied] = np.where(totals[varied], (up - down) / (2 * STEP * totals[varied]), 0)
    tp, fp, fn, tn = by_class = np.zeros((4, matrices.classes, width))
    by_class[:, measure.chosen] = measure.counts(by_total)
    # A row is a true negative for every class but its own two.
    true, pred = matrices.true, matrices.pred
    own = np.where((true == pred)[:, None], (tp - tn)[true], (fn - tn)[true] + (fp - tn)[pred])
    instead = np.tensordot(measure.unanswered_negative, by_class, 1) - tn
    own += (pred == measure.no_answer)[:, None] * (instead.sum(axis=0) - instead[true])
    return np.asarray(own + tn.sum(axis=0) + measure.prices(matrices) * by_total[-1])


def _with_prior(pairs: Pairs, chosen: Array) -> Pairs:
    """Four rows shared among the true classes, each model right in half: for two, half a row in each cell.

    Without them, cells that are empty by chance would make a difference look certain.
    """
    true = np.intersect1d(chosen, pairs.true)
    true = np.append(true, pairs.classes + np.arange(2 - len(true)))  # One class alone can show no error.
    wrong = np.roll(true, 1)
    added = np.tile(true, 4), np.r_[true, true, wrong, wrong], np.r_[true, wrong, true, wrong]
    amounts = np.vstack([pairs.amounts, np.full((4 * len(true), pairs.amounts.shape[1]), 1 / len(true))])
    truth, first, second = map(np.append, pairs[1:4], added)
    return Pairs(pairs.classes + 2, truth, first, second, amounts)


def delta_interval(linear: Linear, is_ratio: bool, reach: float) -> Interval:
    first, second, first_variance, second_variance, variance, _ = (float(each[0]) for each in linear)
    if not (is_ratio and first_variance and second_variance and first and second):
        return Interval(*(second - first + side * reach * math.sqrt(variance) for side in (-1, 1)))
    # A ratio is skewed, so each gets its ends on the log scale.
    ends = [
        Interval(*(value * math.exp(side * reach * math.sqrt(spread) / value) for side in (-1, 1)))
        for value, spread in ((first, first_variance), (second, second_variance))
    ]
    correlation = (first_variance + second_variance - variance) / math.sqrt(
        4 * first_variance * second_variance
    )
    return Interval(*square_and_add(first, ends[0], second, ends[1], correlation)[1:])
