"""Intervals for rows that come in clusters, from a metric's values with each bucket of clusters left out."""

import math
from typing import NamedTuple

import numpy as np

from .curves import Floats
from .intervals import Interval, around, normal_reach

Bounds = tuple[float, float]

FADING = 1.5  # in buckets; see `least_effect`


class Jackknife(NamedTuple):
    """What the buckets show of one metric.

    Attributes:
        value: The metric of all the rows.
        without: Its value without each bucket.
        sizes: Each bucket's part of the rows that the metric rests on.
    """

    value: float
    without: Floats
    sizes: Floats

    @property
    def error(self) -> float:
        """The standard error. It is infinite if the metric cannot do without some bucket."""
        if not np.isfinite(self.without).all():
            return math.inf
        return math.sqrt((len(self.without) - 1) * float((self.without - self.without[0]).var()))

    @property
    def freedom(self) -> float:
        """Degrees of freedom: one less than the number of equal buckets that would be as uneven as these."""
        return float(self.sizes.sum() ** 2 / (self.sizes**2).sum()) - 1 if self.sizes.any() else 0.0

    @property
    def alike(self) -> float:
        """The design effect if all the rows of a cluster were alike. Large clusters make buckets uneven."""
        return max(1.0, len(self.sizes) * float(self.sizes.var(ddof=1) / self.sizes.sum()))

    @property
    def least_effect(self) -> float:
        """The least design effect to reckon with. It falls from `alike` to 1 as more buckets move the metric.

        Where errors are rare, a sample often lacks the few clusters that are wrong throughout.
        """
        squares = (self.without - np.median(self.without)) ** 2 if math.isfinite(self.error) else np.zeros(1)
        moving = float(squares.sum() ** 2 / (squares**2).sum()) if squares.any() else 0
        return 1 + (self.alike - 1) * math.exp(-moving / FADING)

    def reach(self, tail: float) -> float:
        """Student's t, which is infinite where fewer than two buckets count."""
        from scipy.special import stdtrit

        return -float(stdtrit(self.freedom, tail)) if self.freedom >= 0.5 else math.inf

    def p_value(self) -> float:
        """Two-sided, for a true value of 0."""
        from scipy.special import stdtr

        if not (self.error and self.freedom >= 0.5):
            return 1.0
        return 2 * float(stdtr(self.freedom, -abs(self.value) / self.error))

    def interval(
        self, independent: Interval | None, bounds: Bounds, tail: float, bias: float = 0
    ) -> Interval:
        """For a proportion, Wilson's interval of the counts shrunk by the design effect and by (z / t)².

        That is Korn and Graubard's effective sample size. On the log-odds scale it needs no counts, so it
        serves any metric, by its odds within its bounds. Noise may have raised the value by `bias` errors.
        """
        (least, most), value, t = bounds, self.value, self.reach(tail)
        if math.isinf(least) or min(independent or (value,)) < least:  # A cost may have negative prices.
            return self.difference(independent, (-math.inf, math.inf), tail)
        if math.isinf(t) or math.isnan(value):
            return around(value, *bounds, bounds)
        own, widening = _log_odds(value, bounds), t / normal_reach(tail) * math.sqrt(self.least_effect)
        ends = [_log_odds(end, bounds) for end in independent or (value, value)]
        if math.isinf(own):  # With no error seen, the clusters may be wholly alike.
            side = -math.copysign(1, own)
            from_rows = side * ends[side > 0] + 2 * math.log(widening)
            from_clusters = math.log(t * t * self.alike / self.sizes.sum())
            far = _value(side * max(from_rows, from_clusters), bounds)
            return around(value, min(far, value), max(far, value), bounds)
        error = self.error * (1 / (value - least) + 1 / (most - value))
        below, above = (
            2 * math.asinh(max(t * error / 2, widening * math.sinh(abs(end - own) / 2))) for end in ends
        )
        low, high = _value(own - below, bounds), _value(own + above, bounds)
        return around(value, min(low, value - (t + bias) * self.error) if bias else low, high, bounds)

    def difference(self, independent: Interval | None, bounds: Bounds, tail: float) -> Interval:
        """Student's interval, and no narrower than that of independent rows."""
        value, t = self.value, self.reach(tail)
        if math.isinf(t) or math.isinf(self.error) or not (self.error or independent):
            return around(value, *bounds, bounds)
        widening = t / normal_reach(tail) * (math.sqrt(self.least_effect) if self.error else self.alike)
        ends = independent or (value, value)
        below, above = (max(t * self.error, widening * abs(end - value)) for end in ends)
        return around(value, value - below, value + above, bounds)


def _log_odds(value: float, bounds: Bounds) -> float:
    """Of a value's place within its bounds; with no upper bound, the log of its distance from the lower."""
    least, most = bounds
    if not least < value < most:
        return math.inf if value >= most else -math.inf
    return math.log(value - least) - (math.log(most - value) if most < math.inf else 0)


def _value(log_odds: float, bounds: Bounds) -> float:
    least, most = bounds
    with np.errstate(over="ignore"):
        return least + float(
            (most - least) / (1 + np.exp(-log_odds)) if most < math.inf else np.exp(log_odds)
        )
