"""Two models on the same rows: how far apart their metrics are, and how sure that is."""

import math
from typing import NamedTuple

import numpy as np

from . import overall, per_class
from .delta import delta_interval, linearised
from .intervals import Difference, Interval, around, furthest, normal_reach
from .matrices import Array, Pairs
from .measure import Measure
from .metric import Amount

# How many disagreements the evidence is tuned for. It stays valid at any number, and only comes later.
MIXING_SCALE = 100
HELD_BACK = 0.2  # of the risk of a false winner, for the error of the delta method
_POOL_TO_ACCURACY = per_class.precision, per_class.recall, per_class.f1
# Places in `Counts` of rows that both models share: the positives, the negatives, and all.
_SAME_ROWS = {0, 2}, {1, 3}, {0, 1, 2, 3}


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
        ends = delta_interval(linearised(measures, pairs), math.isinf(most), normal_reach(tail))
    return Difference(value, *around(value, *ends, bounds))


def evidence(measures: list[Measure], pairs: Pairs) -> tuple[Array, Array]:
    """For each trial, the second model's lead, and the log of the odds against there being none.

    Between equal models the odds are a martingale, so they ever reach 1 / a with a chance of at most a
    (Ville's inequality). That is exact for a proportion, and holds in the limit for the delta method.
    """
    if counts := _disagreements(measures[0], pairs):
        return counts.gained - counts.lost, coin_evidence(counts.gained, counts.lost)
    linear = linearised(measures, pairs)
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

    return Interval(*(furthest(fits, (gained - lost) / rows, far) if rows else far for far in (-1.0, 1.0)))


def _right_alone(pairs: Pairs) -> Disagreements:
    return _counted(pairs, pairs.first == pairs.true, pairs.second == pairs.true, pairs.true >= 0)


def _counted(pairs: Pairs, first_hit: Array, second_hit: Array, among: Array) -> Disagreements:
    return Disagreements(*map(pairs.rows, (second_hit & ~first_hit, first_hit & ~second_hit, among)))


def _disagreements(measure: Measure, pairs: Pairs) -> Disagreements | None:
    """None unless the metric is a proportion of rows that are the same for both models."""
    metric, pooled = measure.metric, measure.average in ("micro", "binary")
    if metric == overall.accuracy:
        return _right_alone(pairs)
    if (
        measure.average == "micro"
        and metric in _POOL_TO_ACCURACY
        and np.isin(np.r_[pairs[1:4]], measure.chosen).all()
    ):
        return _right_alone(pairs)
    share = metric.binomial
    if not (pooled and len(measure.chosen) == 1 and share and {*share.hits, *share.misses} in _SAME_ROWS):
        return None
    # Each cell's place in `Counts` for each model.
    predicted, positive = np.array([pairs.first, pairs.second]), measure.chosen[0]
    cells = (pairs.true != positive) + 2 * (predicted != positive)
    cells[(cells == 3) & (predicted == measure.no_answer)] = 1 if measure.unanswered_negative.fp else 3
    first_hit, second_hit = np.isin(cells, share.hits)
    return _counted(pairs, first_hit, second_hit, np.isin(cells[0], share.hits + share.misses))
