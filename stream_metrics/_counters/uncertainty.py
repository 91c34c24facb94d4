"""Which interval a metric gets, and the counts that it is made from."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._errors import quoted
from .._formulas import overall
from .._formulas.averages import averaged_arrays
from .._formulas.intervals import FOR_PROPORTIONS, UNDEFINED, Interval, around, tail_of
from .._formulas.metric import Amount, Counts, Metric, Ratio
from .._formulas.posterior import Array, Matrices, Statistic, posterior
from .._kernels.fixed_point import ONE
from .._kernels.table import Table

# The rows and columns of tp, fp, fn and tn in a square; they are sorted, as the cells of draws are.
_TWO_BY_TWO = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])


@dataclass(frozen=True)
class Request:
    """One call of `interval`. Counts come in units of weight, and `value` is the metric itself."""

    name: str
    tail: float
    method: str | None

    @classmethod
    def checked(cls, name: str, level: float, method: str | None, weighted: bool) -> "Request":
        if method not in (None, *FOR_PROPORTIONS, "posterior"):
            raise ValueError(f'method is {quoted(method)}; give "wilson", "exact", "posterior" or None.')
        if weighted:
            raise ValueError(
                "These rows are weighted, and an interval takes each row as one independent trial, which a "
                "weight is not. Count the rows without weights; if the weights are numbers of repeats, "
                "give them to from_counts or from_matrix."
            )
        return cls(name, tail_of(level), method)

    def of_share(self, value: float, hits: int, misses: int, to_value: Callable[[float], float]) -> Interval:
        """For a metric that only rises, or only falls, with a share of hits."""
        if self.method == "posterior":
            raise ValueError(f'{self.name} follows from a proportion; give method="wilson" or "exact".')
        if not hits + misses:
            return UNDEFINED
        shares = FOR_PROPORTIONS[self.method or "wilson"](hits // ONE, misses // ONE, self.tail)
        low, high = sorted(map(to_value, shares))
        return around(value, low, high, (-math.inf, math.inf))

    def of_class(self, metric: Metric, counts: Counts) -> Interval:
        value = metric.value(*counts)
        if binomial := metric.binomial:
            return self.of_share(value, *binomial.split(counts), binomial.to_value)
        seen = Matrices(2, *_TWO_BY_TWO, np.array([[count // ONE] for count in counts]))
        return self._drawn(lambda drawn: metric.values(*drawn.amounts), seen, metric, value)

    def of_cost(self, counts: Counts, prices: Counts) -> Interval:
        def cost(*cells: Amount) -> Ratio:
            return overall.cost(Counts(*cells), prices)

        bounds = min(prices), max(prices)
        return self.of_class(Metric(cost, "cost", "", "", True, bounds=bounds, needs="prices"), counts)

    def of_micro(self, metric: Metric, classes: list[Counts], value: float) -> Interval:
        """With one label a row, the pooled counts follow from accuracy: an error is one fp and one fn."""
        hits, rows = overall.accuracy.formula(classes)
        others = max(len(classes) - 2, 0)
        return self.of_share(value, hits, rows - hits, lambda a: metric.value(a, 1 - a, 1 - a, others + a))

    def of_average(
        self, metric: Metric, table: Table, value: float, average: str, zero_division: float | None
    ) -> Interval:
        def statistic(drawn: Matrices) -> Array:
            return np.asarray(averaged_arrays(metric, drawn.against_rest(), average, zero_division))

        return self._drawn(statistic, _matrices(table), metric, value)

    def of_whole(self, metric: Metric, table: Table, value: float, power: int | None) -> Interval:
        """`power` makes it weighted kappa."""
        return self._drawn(partial(_whole_values, metric, power), _matrices(table), metric, value)

    def _drawn(self, statistic: Statistic, seen: Matrices, metric: Metric, value: float) -> Interval:
        if self.method in FOR_PROPORTIONS:
            raise ValueError(
                f"method={self.method!r} is for proportions, and this {self.name} is not one; leave it out."
            )
        if math.isnan(value) or not seen.amounts.any():
            return UNDEFINED
        return posterior(statistic, seen, metric, value, self.tail)


def _matrices(table: Table) -> Matrices:
    return Matrices(len(table.labels), table.true, table.pred, table.rows[:, None])


def _whole_values(metric: Metric, power: int | None, drawn: Matrices) -> Array:
    if power:
        by_distance = dict(enumerate(drawn.summed(abs(drawn.true - drawn.pred), drawn.true != drawn.pred)))
        metric = overall.kappa_by_distance(by_distance, power)
    return np.asarray(metric.values(list(map(Counts, *drawn.against_rest()))))
