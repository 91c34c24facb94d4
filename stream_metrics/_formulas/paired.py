"""Two models on the same rows: how far apart their metrics are, and how sure that is."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from . import overall, per_class
from .intervals import Difference, Interval, around, normal_reach, square_and_add
from .measure import Measure
from .metric import Amount
from .posterior import Array, Matrices

# How many disagreements the evidence is tuned for. It stays valid at any number, and only comes later.
MIXING_SCALE = 100
HELD_BACK = 0.2  # of the risk of a false winner, for the error of the delta method
_POOL_TO_ACCURACY = per_class.precision, per_class.recall, per_class.f1
# Places in `Counts` of rows that both models share: the positives, the negatives, and all.
_SAME_ROWS = {0, 2}, {1, 3}, {0, 1, 2, 3}


class Pairs(NamedTuple):
    """Trials that share their cells: in trial j, ``amounts[i, j]`` rows had the truth and predictions i."""

    classes: int
    true: Array
    first: Array
    second: Array
    amounts: Array

    def matrices(self) -> list[Matrices]:
        return [Matrices(self.classes, self.true, pred, self.amounts) for pred in (self.first, self.second)]

    def rows(self, cells: Array) -> Array:
        return np.asarray(self.amounts[cells].sum(axis=0))


class Disagreements(NamedTuple):
    """Of the rows of a proportion: those that only the second model hit, only the first, and all."""

    gained: Amount
    lost: Amount
    rows: Amount


def difference(measures: list[Measure], pairs: Pairs, values: list[float], tail: float) -> Difference:
    """The second model's value minus the first's, with its interval, for one trial."""
    value, (least, most) = values[1] - values[0], measures[0].metric.bounds
    bounds = least - most, most - least
    if not all(map(math.isfinite, values)):
        ends: tuple[float, float] = bounds
    elif counts := _disagreements(measures[0], pairs):
        ends = tango(Disagreements(*(float(count[0]) for count in counts)), tail)
    else:
        ends = _delta_interval(_linearised(measures, pairs), math.isinf(most), normal_reach(tail))
    return Difference(value, *around(value, *ends, bounds))


def evidence(measures: list[Measure], pairs: Pairs) -> tuple[Array, Array]:
    """For each trial, the second model's lead, and the log of the odds against there being none.

    Between equal models the odds are a martingale, so they ever reach 1 / a with a chance of at most a
    (Ville's inequality). That is exact for a proportion, and holds in the limit for the delta method.
    """
    if counts := _disagreements(measures[0], pairs):
        return counts.gained - counts.lost, coin_evidence(counts.gained, counts.lost)
    linear = _linearised(measures, pairs)
    with np.errstate(invalid="ignore", divide="ignore"):
        lead, scale = linear.second - linear.first, linear.disagreements / MIXING_SCALE
        squared = lead * lead / linear.variance
    # Robbins's mixture of normal alternatives.
    return lead, (squared * scale / (1 + scale) - np.log1p(scale)) / 2 + math.log(1 - HELD_BACK)


def coin_evidence(gained: Amount, lost: Amount) -> Array:
    """The log of the odds for a coin with a bias drawn from a beta distribution, against a fair one."""
    from scipy.special import betaln

    half = MIXING_SCALE / 2
    return np.asarray(betaln(half + gained, half + lost) - betaln(half, half) + (gained + lost) * math.log(2))


def mcnemar(pairs: Pairs) -> float:
    """The exact two-sided p of one trial: of the rows where one model alone is right, is it each as often?"""
    from scipy.special import betainc

    fewer, more = sorted(float(count[0]) for count in _right_alone(pairs)[:2])
    return min(1.0, 2 * float(betainc(more, fewer + 1, 0.5))) if more > fewer else 1.0


def tango(counts: Disagreements, tail: float) -> Interval:
    """Tango's score interval for the difference of two proportions on the same rows."""
    (gained, lost, rows), reach = counts, normal_reach(tail)

    def fits(gap: float) -> bool:
        # The likeliest share of lost rows, if the difference were `gap`, solves a quadratic.
        middle = (2 * rows - gained + lost) * gap - gained - lost
        share = (math.sqrt(max(0, middle**2 + 8 * rows * lost * gap * (1 - gap))) - middle) / (4 * rows)
        return bool((gained - lost - rows * gap) ** 2 <= reach**2 * rows * (2 * share + gap * (1 - gap)))

    def end(far: float) -> float:
        near = (gained - lost) / rows
        for _ in range(80):
            gap = (near + far) / 2
            near, far = (gap, far) if fits(gap) else (near, gap)
        return far

    return Interval(end(-1.0), end(1.0)) if rows else Interval(-1.0, 1.0)


def _right_alone(pairs: Pairs) -> Disagreements:
    return _counted(pairs, pairs.first == pairs.true, pairs.second == pairs.true, pairs.true >= 0)


def _counted(pairs: Pairs, first_hit: Array, second_hit: Array, among: Array) -> Disagreements:
    return Disagreements(*map(pairs.rows, (second_hit & ~first_hit, first_hit & ~second_hit, among)))


def _disagreements(measure: Measure, pairs: Pairs) -> Disagreements | None:
    """None unless the metric is a proportion of rows that are the same for both models."""
    metric, pooled = measure.metric, measure.average == "micro"
    if metric == overall.accuracy:
        return _right_alone(pairs)
    if pooled and metric in _POOL_TO_ACCURACY and np.isin(np.r_[pairs[1:4]], measure.chosen).all():
        return _right_alone(pairs)
    share = metric.binomial
    if not (pooled and len(measure.chosen) == 1 and share and {*share.hits, *share.misses} in _SAME_ROWS):
        return None
    true, first, second = (labels != measure.chosen[0] for labels in pairs[1:4])
    cells = true + 2 * first, true + 2 * second  # places in `Counts`
    first_hit, second_hit = np.isin(cells, share.hits)
    return _counted(pairs, first_hit, second_hit, np.isin(cells[0], share.hits + share.misses))


class _Linear(NamedTuple):
    """Both values with the prior's rows; the variance of each, and of their difference."""

    first: Array
    second: Array
    first_variance: Array
    second_variance: Array
    variance: Array
    disagreements: Array


def _linearised(measures: list[Measure], pairs: Pairs) -> _Linear:
    """The delta method. Metrics ignore a matrix's scale, so a variance is a plain sum over the rows."""
    chosen = np.union1d(measures[0].chosen, measures[1].chosen)
    if measures[0].metric.per_class and len(chosen) == 1:  # The rest are as one class.
        true, first, second = ((labels != chosen).astype(int) for labels in pairs[1:4])
        pairs = Pairs(2, true, first, second, pairs.amounts)
        measures = [replace(each, chosen=np.array([0])) for each in measures]
    padded, values, slopes = _with_prior(pairs, measures[0].chosen), [], []
    for measure, seen, matrices in zip(measures, pairs.matrices(), padded.matrices(), strict=True):
        totals = measure.totals(matrices) * measure.kept(seen)
        values.append(measure.values(totals))
        slopes.append(measure.slopes(matrices, totals))
    apart = slopes[1] - slopes[0]
    one, other, between, fourth = ((padded.amounts * s * s).sum(axis=0) for s in (*slopes, apart, apart**2))
    # Where a few rows of a rare class decide, the many other disagreements are no reason to be sure.
    with np.errstate(invalid="ignore"):
        effective = np.minimum(between * between / fourth, pairs.rows(pairs.first != pairs.second))
    return _Linear(values[0], values[1], one, other, between, effective)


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


def _delta_interval(linear: _Linear, is_ratio: bool, reach: float) -> Interval:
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
