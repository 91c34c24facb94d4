"""The cells of a table as arrays, each in one of many parts of the rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._inputs.tables import keys_of
from .._kernels.coded import Coded, combined
from .._kernels.fixed_point import Floats
from .._kernels.table import Table

Places = NDArray[np.intp]


@dataclass(frozen=True)
class PartCells:
    """Cell i lies in the part ``part[i]``. The same labels may come several times in one part."""

    parts: int
    part: Places
    labels: tuple[Coded, ...]  # one for each of the table's columns
    rows: NDArray[np.int64]
    weight: Floats
    squares: Floats  # the sum of the rows' squared weights
    weighted: bool

    @classmethod
    def of(cls, table: Table, width: int, parts: int, part: Places) -> Self:
        """From a table whose keys are a path and `width` labels."""
        labels, amounts = keys_of(table, width + 1)[1:], (table.weights(), table.squared_weights())
        cells = cls(parts, part, tuple(labels), table.rows, *amounts, table.weight is not None)
        # Floats are added in an order that the counts alone decide, so that equal states give equal bits.
        return cells.where(np.lexsort(amounts)) if cells.weighted else cells

    def regrouped(self, parts: int, moves: Places) -> Self:
        """With each part's cells moved to the part that `moves` gives for it, or dropped for -1."""
        moved = replace(self, parts=parts, part=moves[self.part])
        return moved if (kept := moved.part >= 0).all() else moved.where(kept)

    def where(self, cells: NDArray[Any] | slice) -> Self:
        return replace(
            self,
            part=self.part[cells],
            labels=tuple(column[cells] for column in self.labels),
            rows=self.rows[cells],
            weight=self.weight[cells],
            squares=self.squares[cells],
        )

    def with_columns(self, *columns: int) -> Self:
        return replace(self, labels=tuple(self.labels[column] for column in columns))

    def joined(self, start: int = 0) -> Self:
        """With the columns from `start` on as one, whose labels are tuples."""
        return replace(self, labels=(*self.labels[:start], Coded(*combined(self.labels[start:]))))

    def numbered(self, column: int, numbering: Mapping[Any, int], otherwise: int = -1) -> Places:
        """The number of each cell's label in one column."""
        labels = self.labels[column]
        numbers = np.array([numbering.get(label, otherwise) for label in labels.values or ()], np.intp)
        return np.asarray(numbers[labels.codes])

    def weight_by(self, labels: Sequence[Any]) -> Floats:
        """A line for each of these labels of the first column, and a column for each part."""
        line = self.numbered(0, {label: place for place, label in enumerate(labels)}, len(labels))
        return self.grid(line, len(labels) + 1, self.weight)[:-1]

    def total_rows(self) -> NDArray[np.int64]:
        totals = np.zeros(self.parts, np.int64)
        np.add.at(totals, self.part, self.rows)
        return totals

    def total_weight(self, cells: NDArray[np.bool_] | None = None) -> Floats:
        """Of each part, or of those of its cells that are in this mask."""
        weight = self.weight if cells is None else self.weight * cells
        return np.bincount(self.part, weight, self.parts).astype(float)

    def grid(self, line: Places, lines: int, amounts: NDArray[Any]) -> Floats:
        """The amounts added up: each cell's in the line given for it, and in the column of its part."""
        sums = np.bincount(line * self.parts + self.part, amounts, lines * self.parts)
        return sums.astype(float).reshape(lines, self.parts)

    def lots(self, most: int) -> Iterator[Self]:
        """The parts in order, at most so many at a time."""
        if self.parts <= most:
            yield self
            return
        ordered = self.where(np.argsort(self.part, kind="stable"))
        for start in range(0, self.parts, most):
            lot = ordered.where(slice(*ordered.part.searchsorted([start, start + most])))
            yield replace(lot, parts=min(most, self.parts - start), part=lot.part - start)


def distinct(numbers: Places, bound: int) -> tuple[Places, Places]:
    """Those of the numbers below `bound` that occur, in order, and each one's place among them."""
    if bound > 4 * len(numbers):
        return np.unique(numbers, return_inverse=True)
    occurs = np.bincount(numbers, minlength=bound) > 0
    return np.flatnonzero(occurs), (occurs.cumsum() - 1)[numbers]
