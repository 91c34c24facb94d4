"""Which interval a metric gets, and the counts that it is made from."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .._errors import quoted
from .._formulas import overall, per_class
from .._formulas.averages import pooled
from .._formulas.intervals import FOR_PROPORTIONS, UNDEFINED, Interval, around, tail_of
from .._formulas.measure import Measure, cost_metric, whole_measure
from .._formulas.metric import Counts, Metric
from .._formulas.posterior import Array, Matrices, Statistic, posterior
from .._inputs.labels import Label
from .._kernels.fixed_point import ONE
from .._kernels.table import Square

# The rows and columns of tp, fp, fn and tn in a square; they are sorted, as the cells of draws are.
_TWO_BY_TWO = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])
# Pooled over any classes, these still count a row at most once.
_ONE_TRIAL_A_ROW = per_class.precision, per_class.recall, per_class.fdr, per_class.fnr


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
        return self._drawn(lambda drawn: metric.values(*drawn.amounts), seen, np.arange(2), metric, value)

    def of_cost(self, counts: Counts, prices: Counts) -> Interval:
        return self.of_class(cost_metric(prices), counts)

    def of_micro(
        self,
        metric: Metric,
        counts: list[Counts],
        value: float,
        table: Square | None = None,
        classes: Sequence[Label] | None = None,
    ) -> Interval:
        """`counts` are those of the pooled classes. Where these may not be all, give them and the table."""
        total = pooled(counts)
        hits, rows = overall.accuracy.formula(counts)
        if table is None or total.fp == total.fn == rows - hits:
            # With one label a row, the pooled counts follow from accuracy: an error is one fp and one fn.
            others = max(len(counts) - 2, 0)
            return self.of_share(
                value, hits, rows - hits, lambda a: metric.value(a, 1 - a, 1 - a, others + a)
            )
        if metric in _ONE_TRIAL_A_ROW:
            return self.of_class(metric, total)
        seen, chosen = _matrices(table, classes)
        return self._drawn(
            Measure(metric, chosen), seen, np.intersect1d(chosen, seen.occurring()), metric, value
        )

    def of_average(
        self,
        metric: Metric,
        table: Square,
        value: float,
        average: str,
        zero_division: float | None,
        classes: Sequence[Label] | None = None,
    ) -> Interval:
        """The macro or weighted average over `classes`, by default all the table's. They may be unseen."""
        seen, chosen = _matrices(table, classes)
        measure = Measure(metric, chosen, average, zero_division)
        if not len(seen.true) or not len(chosen):
            return self._drawn(measure, seen, chosen, metric, math.nan)
        kept = measure.kept(seen)
        present = np.intersect1d(chosen, seen.true if measure.settled(seen)[0] else seen.occurring())
        ends = self._drawn(
            lambda drawn: measure.values(measure.totals(drawn) * kept), seen, present, metric, value
        )
        unknown = np.isnan(metric.values(*measure.counts(measure.totals(seen)))).all()
        return around(value, *metric.bounds, metric.bounds) if unknown else ends

    def of_whole(
        self,
        metric: Metric,
        table: Square,
        value: float,
        power: int | None,
        classes: Sequence[Label] | None = None,
    ) -> Interval:
        """`power` makes it weighted kappa. `classes` leaves out a predicted label that is no class."""
        seen, chosen = _matrices(table, classes)
        measure = whole_measure(metric, chosen, seen.true, power)
        return self._drawn(measure, seen, np.intersect1d(measure.chosen, seen.occurring()), metric, value)

    def _drawn(
        self, statistic: Statistic, seen: Matrices, present: Array, metric: Metric, value: float
    ) -> Interval:
        if self.method in FOR_PROPORTIONS:
            raise ValueError(
                f"method={self.method!r} is for proportions, and this {self.name} is not one; leave it out."
            )
        if math.isnan(value) or not seen.amounts.any():
            return UNDEFINED
        return posterior(statistic, seen, present, metric, value, self.tail)


def _matrices(table: Square, classes: Sequence[Label] | None) -> tuple[Matrices, Array]:
    """The table's one matrix, and the places in it of these classes."""
    labels = dict.fromkeys([*table.labels, *(classes or ())])
    wanted = labels if classes is None else set(classes)
    chosen = np.flatnonzero([label in wanted for label in labels])
    return Matrices(len(labels), table.true, table.pred, table.rows[:, None]), chosen
