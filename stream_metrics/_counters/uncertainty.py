"""Which interval a metric gets, and the counts that it is made from."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._errors import quoted
from .._formulas import overall, per_class
from .._formulas.averages import averaged_arrays, pooled
from .._formulas.intervals import FOR_PROPORTIONS, UNDEFINED, Interval, around, tail_of
from .._formulas.metric import Amount, Counts, Metric, Ratio
from .._formulas.posterior import Array, Matrices, Statistic, posterior
from .._inputs.labels import Label
from .._kernels.fixed_point import ONE
from .._kernels.table import Table

# The rows and columns of tp, fp, fn and tn in a square; they are sorted, as the cells of draws are.
_TWO_BY_TWO = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])
# These cover only the classes that occur in the truth.
_OF_RECALLS = overall.balanced_accuracy, overall.geometric_mean
# Pooled over any classes, these still count a row at most once.
_ONE_TRIAL_A_ROW = per_class.precision, per_class.recall, per_class.fdr, per_class.fnr
# From this many rows for each class, one that was never true, or never predicted, is taken to stay so.
SETTLED_ROWS = 100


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
        def cost(*cells: Amount) -> Ratio:
            return overall.cost(Counts(*cells), prices)

        bounds = min(prices), max(prices)
        return self.of_class(Metric(cost, "cost", "", "", True, bounds=bounds, needs="prices"), counts)

    def of_micro(
        self,
        metric: Metric,
        counts: list[Counts],
        value: float,
        table: Table | None = None,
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

        def statistic(drawn: Matrices) -> Array:
            return np.asarray(metric.values(*(count[chosen].sum(axis=0) for count in drawn.against_rest())))

        return self._drawn(statistic, seen, np.intersect1d(chosen, _occurring(seen)), metric, value)

    def of_average(
        self,
        metric: Metric,
        table: Table,
        value: float,
        average: str,
        zero_division: float | None,
        classes: Sequence[Label] | None = None,
    ) -> Interval:
        """The macro or weighted average over `classes`, by default all the table's. They may be unseen."""
        seen, chosen = _matrices(table, classes)
        if not len(seen.true) or not len(chosen):
            return self._drawn(np.asarray, seen, chosen, metric, math.nan)
        counts = Counts(*(count[chosen] for count in seen.against_rest()))
        undefined = np.isnan(metric.values(*counts))
        settled = seen.amounts.sum() >= SETTLED_ROWS * len(np.intersect1d(chosen, _occurring(seen)))
        dropped = undefined & (zero_division is not None and math.isnan(zero_division))
        # A class keeps its 0/0 in every draw if it keeps its empty counts.
        kept = [(count > 0) | ~(dropped | (undefined & settled)) for count in counts]
        if not (counts.tp + counts.fn)[~dropped].any():
            average = "macro"  # as in the value, where no class has any weight

        def statistic(drawn: Matrices) -> Array:
            counts = Counts(*(c[chosen] * keep for c, keep in zip(drawn.against_rest(), kept, strict=True)))
            return np.asarray(averaged_arrays(metric, counts, average, zero_division))

        present = np.intersect1d(chosen, seen.true if settled else _occurring(seen))
        ends = self._drawn(statistic, seen, present, metric, value)
        return around(value, *metric.bounds, metric.bounds) if undefined.all() else ends

    def of_whole(
        self,
        metric: Metric,
        table: Table,
        value: float,
        power: int | None,
        classes: Sequence[Label] | None = None,
    ) -> Interval:
        """`power` makes it weighted kappa. `classes` leaves out a predicted label that is no class."""
        seen, chosen = _matrices(table, classes)
        if metric in _OF_RECALLS:
            chosen = np.intersect1d(chosen, seen.true)
        statistic = partial(_whole_values, metric, power, chosen)
        return self._drawn(statistic, seen, np.intersect1d(chosen, _occurring(seen)), metric, value)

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


def _matrices(table: Table, classes: Sequence[Label] | None) -> tuple[Matrices, Array]:
    """The table's one matrix, and the places in it of these classes."""
    labels = dict.fromkeys([*table.labels, *(classes or ())])
    wanted = labels if classes is None else set(classes)
    chosen = np.flatnonzero([label in wanted for label in labels])
    return Matrices(len(labels), table.true, table.pred, table.rows[:, None]), chosen


def _occurring(seen: Matrices) -> Array:
    return np.union1d(seen.true, seen.pred)


def _whole_values(metric: Metric, power: int | None, chosen: Array, drawn: Matrices) -> Array:
    if power:
        by_distance = dict(enumerate(drawn.summed(abs(drawn.true - drawn.pred), drawn.true != drawn.pred)))
        metric = overall.kappa_by_distance(by_distance, power)
    return np.asarray(metric.values(list(map(Counts, *(count[chosen] for count in drawn.against_rest())))))
