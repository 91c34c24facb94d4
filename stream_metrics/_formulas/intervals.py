"""Confidence intervals for a proportion, and what every interval shares."""

import math
from numbers import Real
from statistics import NormalDist
from typing import NamedTuple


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


def normal_reach(tail: float) -> float:
    """The standard deviations past which a normal distribution has this tail: 1.96 for 0.025."""
    return -NormalDist().inv_cdf(tail)


def around(value: float, low: float, high: float, bounds: tuple[float, float]) -> Interval:
    """These ends, cut to the metric's range and stretched to hold its value."""
    if math.isnan(value):
        return UNDEFINED
    return Interval(min(value, max(bounds[0], float(low))), max(value, min(bounds[1], float(high))))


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


def wilson(hits: int, misses: int, tail: float) -> Interval:
    """Wilson's score interval."""
    trials, z = hits + misses, normal_reach(tail)
    middle, reach = hits + z * z / 2, z * math.sqrt(hits * misses / trials + z * z / 4)
    low, high = ((middle + side * reach) / (trials + z * z) for side in (-1, 1))
    return Interval(low if hits else 0.0, high if misses else 1.0)


def exact(hits: int, misses: int, tail: float) -> Interval:
    """Clopper and Pearson's interval, which never covers less often than it says."""
    from scipy.special import betainccinv, betaincinv

    low = float(betaincinv(float(hits), misses + 1.0, tail)) if hits else 0.0
    return Interval(low, float(betainccinv(hits + 1.0, float(misses), tail)) if misses else 1.0)


FOR_PROPORTIONS = {"wilson": wilson, "exact": exact}
