"""A metric with its options settled, as a function of many matrices at once."""

import math
from dataclasses import dataclass

import numpy as np

from . import overall
from .averages import averaged_arrays
from .metric import Amount, Counts, Metric, Ratio
from .posterior import AMOUNTS_AT_ONCE, Array, Matrices

# From this many rows for each class, one that was never true, or never predicted, is taken to stay so.
SETTLED_ROWS = 100
STEP = 1e-4  # for derivatives, as a share of the amount that is varied


@dataclass(frozen=True)
class Measure:
    """It reads a matrix through its totals, which are sums of cells, and so add up as matrices do."""

    metric: Metric
    chosen: Array  # the classes that it covers
    # For a per-class metric. One class against the rest is the micro average of that class alone.
    average: str = "micro"
    zero_division: float | None = None
    power: int | None = None  # makes it weighted kappa

    def __call__(self, matrices: Matrices) -> Array:
        return self.values(self.totals(matrices))

    def totals(self, matrices: Matrices) -> Array:
        """A column for each matrix: the chosen classes' tp, then fp, fn and tn, then the errors' cost."""
        counts = [count[self.chosen] for count in matrices.against_rest()]
        return np.vstack([*counts, (self._prices(matrices) * matrices.amounts).sum(axis=0)])

    def counts(self, totals: Array) -> Counts:
        return Counts(*np.split(totals[:-1], 4))

    def values(self, totals: Array) -> Array:
        counts, metric = self.counts(totals), self.metric
        if not metric.per_class:
            if self.power:
                metric = overall.kappa_by_distance({1: totals[-1]}, self.power)
            return np.asarray(metric.values(list(map(Counts, *counts))))
        if self.average == "micro":
            return np.asarray(metric.values(*(count.sum(axis=0) for count in counts)))
        values = averaged_arrays(metric, counts, self.average, self.zero_division)
        if np.isnan(values).any():  # Where no class has any weight, they count alike.
            values = np.where(
                np.isnan(values), averaged_arrays(metric, counts, "macro", self.zero_division), values
            )
        return np.asarray(values)

    def settled(self, seen: Matrices) -> Array:
        """Whether each matrix has enough rows for an empty row or column of it to be meant."""
        classes = np.intersect1d(self.chosen, seen.occurring())
        return np.asarray(seen.amounts.sum(axis=0) >= SETTLED_ROWS * len(classes))

    def kept(self, seen: Matrices) -> Array:
        """A factor on totals that keeps a class's 0/0 as it is here, whatever a prior adds."""
        totals = self.totals(seen)
        if not self.metric.per_class or self.average == "micro":
            return np.ones_like(totals)
        dropped = self.zero_division is not None and math.isnan(self.zero_division)
        held = np.isnan(self.metric.values(*self.counts(totals))) & (dropped | self.settled(seen))
        return np.asarray((totals > 0) | ~np.vstack([held] * 4 + [held[:1]]))

    def slopes(self, matrices: Matrices, totals: Array) -> Array:
        """How much one more row in each cell would move the value that has these totals."""
        size, width = totals.shape
        by_total, at_once = np.zeros_like(totals), max(1, AMOUNTS_AT_ONCE // 8 // totals.size)
        for start in range(0, size, at_once):
            varied = np.arange(start, min(size, start + at_once))
            moved = np.tile(totals[:, None, None], (1, 2, len(varied), 1))
            moved[varied, :, varied - start] *= [[1 + STEP], [1 - STEP]]
            up, down = self.values(moved.reshape(size, -1)).reshape(2, -1, width)
            with np.errstate(invalid="ignore"):
                by_total[varied] = np.where(totals[varied], (up - down) / (2 * STEP * totals[varied]), 0)
        tp, fp, fn, tn = by_class = np.zeros((4, matrices.classes, width))
        by_class[:, self.chosen] = self.counts(by_total)
        # A row is a true negative for every class but its own two.
        true, pred = matrices.true, matrices.pred
        own = np.where((true == pred)[:, None], (tp - tn)[true], (fn - tn)[true] + (fp - tn)[pred])
        return np.asarray(own + tn.sum(axis=0) + self._prices(matrices) * by_total[-1])

    def _prices(self, matrices: Matrices) -> Array:
        distance = abs(matrices.true - matrices.pred)[:, None].astype(float)
        return distance**self.power if self.power else np.zeros_like(distance)


def whole_measure(metric: Metric, chosen: Array, true: Array, power: int | None) -> Measure:
    """For a metric of the whole matrix. A mean of recalls covers only the classes among `true`."""
    of_recalls = metric in (overall.balanced_accuracy, overall.geometric_mean)
    return Measure(metric, np.intersect1d(chosen, true) if of_recalls else chosen, power=power)


def cost_metric(prices: Counts) -> Metric:
    def cost(*cells: Amount) -> Ratio:
        return overall.cost(Counts(*cells), prices)

    bounds = min(prices), max(prices)
    return Metric(cost, "cost", "", "", True, bounds=bounds, bigger_is_better=False, needs="prices")
