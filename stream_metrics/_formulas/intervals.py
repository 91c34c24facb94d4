"""Confidence intervals for a proportion, and what every interval shares."""

import math
from collections.abc import Callable
from numbers import Real
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from .metric import Amount


class Interval(NamedTuple):
    """The ends of a confidence interval; both are NaN where the metric is undefined."""

    low: float
    high: float


class Difference(NamedTuple):
    """The second value minus the first, and the ends of a confidence interval for that."""

    value: float
    low: float
    high: float


UNDEFINED = Interval(math.nan, math.nan)


def tail_of(level: object) -> float:
    """The chance that an interval at this level leaves on each side."""
    if not isinstance(level, Real):
        raise TypeError(f"level is {level!r}; give a number, such as 0.95 for 95%.")
    if not 0 < float(level) < 1:
        raise ValueError(f"level is {level!r}; give a share between 0 and 1, such as 0.95 for 95%.")
    return (1 - float(level)) / 2


def risk_of(false_alarm: object) -> float:
    if not isinstance(false_alarm, Real):
        raise TypeError(f"false_alarm is {false_alarm!r}; give a number, such as 0.05.")
    if not 0 < (risk := float(false_alarm)) < 1:
        raise ValueError(f"false_alarm is {risk}; give a chance between 0 and 1, such as 0.05.")
    return risk


def normal_reach(tail: float) -> float:
    """The standard deviations past which a normal distribution has this tail: 1.96 for 0.025."""
    return -NormalDist().inv_cdf(tail)


def around(value: float, low: float, high: float, bounds: tuple[float, float]) -> Interval:
    """These ends, cut to the metric's range and stretched to hold its value."""
    if math.isnan(value):
        return UNDEFINED
    return Interval(min(value, max(bounds[0], float(low))), max(value, min(bounds[1], float(high))))


def furthest(fits: Callable[[float], bool], near: float, far: float) -> float:
    """Where values stop fitting on the way from `near`, which fits, to `far`. It errs outward."""
    for _ in range(80):
        middle = (near + far) / 2
        near, far = (middle, far) if fits(middle) else (near, middle)
    return far


def square_and_add(
    first: float, first_ends: Interval, second: float, second_ends: Interval, correlation: float = 0.0
) -> Difference:
    """Newcombe's interval for a difference: the reaches of two intervals add as standard errors do."""

    def reach(one: float, other: float) -> float:
        return math.sqrt(abs(one * one + other * other - 2 * correlation * one * other))

    low, high = second_ends.low - first_ends.high, second_ends.high - first_ends.low
    if math.isfinite(value := second - first):
        if math.isfinite(low):
            low = value - reach(second - second_ends.low, first_ends.high - first)
        if math.isfinite(high):
            high = value + reach(second_ends.high - second, first - first_ends.low)
    return Difference(value, low, high)


def wilson(hits: Amount, misses: Amount, tail: float) -> tuple[Amount, Amount]:
    """Wilson's score interval, for numbers or arrays of them."""
    hits, misses = np.asarray(hits, float), np.asarray(misses, float)
    trials, z = hits + misses, normal_reach(tail)
    with np.errstate(invalid="ignore"):
        middle, reach = hits + z * z / 2, z * np.sqrt(hits * misses / trials + z * z / 4)
    low, high = ((middle + side * reach) / (trials + z * z) for side in (-1, 1))
    return np.where(hits > 0, low, 0.0), np.where(misses > 0, high, 1.0)


def exact(hits: Amount, misses: Amount, tail: float) -> tuple[Amount, Amount]:
    """Clopper and Pearson's interval, which never covers less often than it says."""
    from scipy.special import betainccinv, betaincinv

    hits, misses = np.asarray(hits, float), np.asarray(misses, float)
    low, high = betaincinv(hits, misses + 1, tail), betainccinv(hits + 1, misses, tail)
    return np.where(hits > 0, low, 0.0), np.where(misses > 0, high, 1.0)


FOR_PROPORTIONS = {"wilson": wilson, "exact": exact}
