"""Many confusion matrices as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .metric import Counts

Array = NDArray[Any]

AMOUNTS_AT_ONCE = 6_000_000  # bounds the memory of work on many matrices


@dataclass(frozen=True, eq=False)
class Matrices:
    """Matrices that share their cells: in matrix j, cell i holds ``amounts[i, j]``.

    `true` and `pred` give each cell's labels as numbers below `classes`. An amount is a number of rows, which
    may be a fraction. For weighted rows it is the sum of their weights, and then `rows` counts them and
    `squares` has the sum of their squared weights, or NaN where that is not known.
    """

    classes: int
    true: Array
    pred: Array
    amounts: Array
    rows: Array | None = None
    squares: Array | None = None

    @classmethod
    def two_by_two(cls, counts: Counts, rows: Counts | None = None, squares: Counts | None = None) -> Self:
        """A matrix for each element of the counts. Its cells are in their order, and class 0 is positive."""
        stacked = [each and np.array(each, float).reshape(4, -1) for each in (rows, squares)]
        amounts = np.array(counts, float).reshape(4, -1)
        return cls(2, np.array([0, 1, 0, 1]), np.array([0, 0, 1, 1]), amounts, *stacked)

    def holding(self, amounts: Array) -> "Matrices":
        """The same cells with these amounts, unweighted."""
        is_same = amounts is self.amounts and self.rows is None  # so that its sums are worked out once
        return self if is_same else Matrices(self.classes, self.true, self.pred, amounts)

    def columns(self, chosen: Array | slice) -> "Matrices":
        """Some of the matrices."""
        return Matrices(self.classes, self.true, self.pred, *(side[:, chosen] for side in self.sides))

    def cells(self, chosen: Array) -> "Matrices":
        """Some of the cells."""
        sides = (side[chosen] for side in self.sides)
        return Matrices(self.classes, self.true[chosen], self.pred[chosen], *sides)

    def renumbered(self, order: Sequence[int]) -> "Matrices":
        """With the classes numbered by their place in `order`, which must have those of every cell."""
        numbers = np.argsort(order)
        true, pred = (numbers[np.searchsorted(order, old, sorter=numbers)] for old in (self.true, self.pred))
        return Matrices(len(order), true, pred, *self.sides)

    @property
    def sides(self) -> list[Array]:
        """The amounts and, if the rows are weighted, the rows and the squares."""
        return [side for side in (self.amounts, self.rows, self.squares) if side is not None]

    @property
    def row_counts(self) -> Array:
        return self.amounts if self.rows is None else self.rows

    @property
    def square_sums(self) -> Array:
        return self.amounts if self.squares is None else self.squares

    @cached_property
    def weighted(self) -> Array:
        """Whether each matrix has a row whose weight is not 1."""
        if self.rows is None:
            return np.zeros(self.amounts.shape[1], bool)
        return np.asarray(((self.amounts != self.rows) | (self.square_sums != self.rows)).any(axis=0))

    @property
    def true_classes(self) -> Array:
        """How many classes occur in each matrix's truth."""
        return np.asarray(np.count_nonzero(self.summed(self.true), axis=0))

    def summed(self, groups: Array, cells: Array | slice = slice(None)) -> Array:
        """The amounts of these cells, by each cell's group: a number below `classes`."""
        groups, amounts = groups[cells], self.amounts[cells]
        sums = np.zeros((self.classes, width := amounts.shape[1]))
        if len(groups) < width:  # Both ways add in the cells' order, and so give the same bits.
            for group, amount in zip(groups.tolist(), amounts, strict=True):
                sums[group] += amount
            return sums
        places = groups[:, None].astype(np.intp) * width + np.arange(width)
        return np.bincount(places.ravel(), amounts.ravel(), sums.size).reshape(sums.shape).astype(float)

    @cached_property
    def against_rest(self) -> Counts:
        """Each count as an array of classes by matrices."""
        wrong = self.true != self.pred
        tp = self.summed(self.true, ~wrong)
        fp, fn = self.summed(self.pred, wrong), self.summed(self.true, wrong)
        # Subtracting a class that dwarfs the rest from the total would round them away.
        rows, others = tp + fn, np.zeros_like(tp)
        others[1:] = _running_sums(rows[:-1])
        others[:-1] += _running_sums(rows[:0:-1])[::-1]
        return Counts(tp, fp, fn, without_rounding(others - fp, others))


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


def without_rounding(rest: Array, whole: Array) -> Array:
    """What a subtraction left of the whole, or 0 if that is only rounding, which would hide a 0/0."""
    return np.where(rest > 1e-14 * whole, rest, 0.0)


def over(above: Array, below: Array) -> Array:
    """The quotient, for amounts that are 0 wherever those below are."""
    return np.asarray(above / np.where(below > 0, below, 1))


def _running_sums(rows: Array) -> Array:
    if len(rows) >= rows.shape[1]:
        return rows.cumsum(axis=0)
    sums = rows.copy()  # NumPy's cumsum is slow down a few long rows.
    for place in range(1, len(sums)):
        sums[place] += sums[place - 1]
    return sums
