"""A metric with its options settled, as a function of many matrices at once."""

import math
from collections.abc import Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from . import overall
from .averages import OF_CLASSES, averaged_arrays, is_of_classes
from .matrices import Array, Matrices, without_rounding
from .metric import Counts, Metric, unanswered_negatives

# From this many rows for each class, one that was never true, or never predicted, is taken to stay so.
SETTLED_ROWS = 100
STEP = 1e-4  # for derivatives, as a share of the amount that is varied
NAMELESS = 2**31  # From here on, the numbers of classes that have no label.


@dataclass(frozen=True, eq=False)
class Measure:
    """Classes are given by their numbers in the matrices."""

    metric: Metric
    chosen: Array  # the classes that it may cover
    average: str = "binary"  # of a per-class metric; "binary" is one class against the rest
    zero_division: float | None = None
    power: int | None = None  # makes it weighted kappa
    # Whether it covers a chosen class even in a matrix that has no row of it.
    covers_unseen: bool = True
    no_answer: int | None = None  # the predicted label that is none
    # How many classes the truth has, which says what an unanswered negative is. With 0, each matrix has its
    # own number; matrices that are drawn from one, or add up to one, must be given that one's.
    true_classes: int = 0
    # The classes that are known to exist, rows or no rows, and those that imply a second one, as 0 and 1 do.
    known: frozenset[int] = field(default_factory=frozenset)
    paired: frozenset[int] = field(default_factory=frozenset)

    @classmethod
    def of_positive(cls, metric: Metric) -> Self:
        """A per-class metric of `Matrices.two_by_two`."""
        return cls(metric, np.array([0]))

    @cached_property
    def classes(self) -> frozenset[int]:
        return frozenset(self.chosen.tolist())

    @property
    def is_of_one_class(self) -> bool:
        return self.metric.per_class and self.average == "binary"

    @property
    def is_class_average(self) -> bool:
        return is_of_classes(self.metric, self.average)

    def __call__(self, matrices: Matrices) -> Array:
        """The value of each matrix."""
        cost = self._cost(matrices) if self.power else None
        return self._value(self.counts_in(matrices), cost, self.covered(matrices))

    def covered(self, matrices: Matrices) -> Array | None:
        """Which of the chosen classes each matrix's average covers; None for all."""
        if self.covers_unseen:
            return None
        tp, fp, fn, _ = self._with_room(matrices).against_rest
        return np.asarray((tp + fp + fn)[self.chosen] > 0)

    def over(self, seen: Matrices) -> "Measure":
        """Held to the classes of this one matrix: those that it covers there, and those that are true."""
        covered = self.covered(seen)
        chosen = self.chosen if covered is None else self.chosen[covered[:, 0]]
        return replace(self, chosen=chosen, covers_unseen=True, true_classes=int(seen.true_classes[0]))

    def counts_in(self, matrices: Matrices) -> Counts:
        """The counts as the metric reads them, each an array of the chosen classes by matrices."""
        matrices = self._with_room(matrices)
        counts = matrices.against_rest
        if self.chosen.tolist() != list(range(matrices.classes)):
            counts = Counts(*(count[self.chosen] for count in counts))
        if self.no_answer is None or not self.metric.per_class:
            return counts
        own = matrices.summed(matrices.true, matrices.pred == self.no_answer)
        true_classes = self.true_classes or matrices.true_classes
        unanswered = unanswered_negatives(own[self.chosen], own.sum(axis=0), true_classes)
        viewed = self.metric.view(counts, unanswered)
        return viewed._replace(tn=without_rounding(viewed.tn, counts.tn + counts.fp))

    def two_by_two(self, matrices: Matrices) -> Matrices:
        """Each chosen class of each matrix against the rest, as the metric reads it."""
        return Matrices.two_by_two(*(self.counts_in(matrices.holding(side)) for side in matrices.sides))

    def lacking(self, true: Set[int], predicted: Set[int]) -> frozenset[int]:
        """The other classes that an average knows of, where the truth has only one."""
        if not (self.is_class_average and len(true) == 1 and true <= self.classes):
            return frozenset()
        others = (self.classes & self.known.union(predicted)) - true - {self.no_answer}
        return others or frozenset([NAMELESS] if true <= self.paired else [])

    def totals(self, matrices: Matrices) -> Array:
        """A column for each matrix: the chosen classes' tp, then fp, fn and tn, then the errors' cost.

        These are sums of cells, and so add up as matrices do.
        """
        return np.vstack([*self.counts_in(matrices), self._cost(matrices)])

    def counts(self, totals: Array) -> Counts:
        return Counts(*totals[:-1].reshape(4, -1, totals.shape[1]))

    def values(self, totals: Array) -> Array:
        """The value of each column of totals, over all the chosen classes."""
        return self._value(self.counts(totals), totals[-1], None)

    def settled(self, seen: Matrices) -> Array:
        """Whether each matrix has enough rows for an empty row or column of it to be meant."""
        classes = self.classes & {*seen.true.tolist(), *seen.pred.tolist()}
        return np.asarray(seen.row_counts.sum(axis=0) >= SETTLED_ROWS * len(classes))

    def kept(self, seen: Matrices) -> Array | None:
        """A factor on totals that keeps a class's 0/0 as it is here, whatever a prior adds; None if all 1."""
        if self.average not in OF_CLASSES:
            return None
        held = np.isnan(self.metric.values(*self.counts_in(seen)))
        if held.any() and not (self.zero_division is not None and math.isnan(self.zero_division)):
            held &= self.settled(seen)
        return (self.totals(seen) > 0) | ~np.vstack([held] * 4 + [held[:1]]) if held.any() else None

    @property
    def unanswered_negative(self) -> Counts:
        """What one negative row without an answer adds to a class's counts."""
        plain = Counts(tp=0, fp=0, fn=0, tn=1)
        if not self.metric.per_class:
            return plain
        return self.metric.view(plain, unanswered_negatives(0, 1, self.true_classes))

    def prices(self, matrices: Matrices) -> Array:
        """What a row in each cell adds to the errors' cost."""
        distance = abs(matrices.true - matrices.pred)[:, None].astype(float)
        return distance**self.power if self.power else np.zeros_like(distance)

    def _with_room(self, matrices: Matrices) -> Matrices:
        """A class without rows may have been numbered after the matrices were made."""
        needed = max(self.classes, default=-1) + 1
        return matrices if needed <= matrices.classes else replace(matrices, classes=needed)

    def _value(self, counts: Counts, cost: Array | None, covered: Array | None) -> Array:
        metric = overall.kappa_by_distance({1: cost}, self.power) if self.power else self.metric
        if not len(self.chosen):
            return np.full(counts.tp.shape[1], math.nan)
        if not metric.per_class:
            return np.asarray(metric.values(list(map(Counts, *counts))))
        if self.average == "binary":
            return np.asarray(metric.values(*(count[0] for count in counts)))
        return averaged_arrays(metric, counts, self.average, self.zero_division, covered)

    def _cost(self, matrices: Matrices) -> Array:
        return np.asarray((self.prices(matrices) * matrices.amounts).sum(axis=0))
