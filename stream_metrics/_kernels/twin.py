"""The readable reference for the Cython files, and their stand-in where there is no compiler.

Neither side holds a rule or a message: callers check first, under the guard.
"""

from collections.abc import Iterator
from threading import RLock as Guard
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._formulas.metric import Counts
from .fixed_point import ONE, Floats, to_limbs, to_pieces, weights_to_limbs
from .table import Table

Label = Any

__all__ = ["Cells", "Guard", "Shortcuts", "factorize", "partition", "tally"]


class Cells:
    """The rows and weight of each (true, predicted) pair seen, with running totals for each class."""

    def __init__(self, guard: object) -> None:
        self._cells: dict[tuple[Label, Label], tuple[int, int]] = {}
        # Each class's weight on the diagonal, in the truth and in the predictions.
        self._margins: dict[Label, list[int]] = {}
        self.rows = self.units = 0

    def __iter__(self) -> Iterator[Label]:
        """The labels that have weight."""
        return iter(self._margins)

    def cell(self, true: Label, pred: Label) -> tuple[int, int]:
        return self._cells.get((true, pred), (0, 0))

    def against_rest(self, label: Label) -> Counts:
        tp, actual, predicted = self._margins.get(label, (0, 0, 0))
        return Counts(tp, predicted - tp, actual - tp, self.units - actual - predicted + tp)

    def add(self, true: Label, pred: Label, rows: int, units: int) -> None:
        """Negative amounts take rows away, and with the last of them the cell and the class."""
        had_rows, had_units = self._cells.pop((true, pred), (0, 0))
        if had_rows + rows:
            self._cells[true, pred] = had_rows + rows, had_units + units
        self.rows += rows
        self.units += units
        self._margins.setdefault(true, [0, 0, 0])[1] += units
        self._margins.setdefault(pred, [0, 0, 0])[2] += units
        if true == pred:
            self._margins[true][0] += units
        for label in {true, pred}:
            if not any(self._margins[label]):
                del self._margins[label]

    def add_table(self, table: Table) -> None:
        for cell in table.cells():
            self.add(*cell)

    def table(self) -> Table:
        place = {label: place for place, label in enumerate(self)}
        true, pred = (np.array([place[pair[side]] for pair in self._cells], np.int32) for side in (0, 1))
        amounts = self._cells.values()
        weighted = any(units != rows * ONE for rows, units in amounts)
        weight = to_limbs([units for _, units in amounts]) if weighted else None
        return Table(list(self), true, pred, np.array([rows for rows, _ in amounts], np.int64), weight)


class Shortcuts:
    """Compiled, this base class serves the commonest calls by itself. The twin takes the general path."""

    _cells: Cells
    _positive: Label | None
    _declared_classes: int


def tally(
    true: NDArray[Any], pred: NDArray[Any], weights: Floats | None, widest: int
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64], NDArray[np.uint64] | None] | None:
    """The distinct pairs of codes with their rows and weight, or None if a code is outside [0, widest)."""
    side = int(max(true.max(), pred.max())) + 1
    if side > widest or min(true.min(), pred.min()) < 0:
        return None
    keys = true.astype(np.int64) * side + pred
    rows = np.bincount(keys)
    seen = np.flatnonzero(rows)
    weight = None
    if weights is not None:
        pieces = to_pieces(weights_to_limbs(weights))
        units = np.zeros(len(seen), object)
        for place in range(4):
            sums = np.zeros(len(rows), np.uint64)
            np.add.at(sums, keys, pieces[:, place].astype(np.uint64))
            units += sums[seen].astype(object) << 32 * place
        weight = to_limbs(units)
    return seen // side, seen % side, rows[seen], weight


def factorize(values: NDArray[np.int64]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Each value's place among the distinct values, and those in order of first appearance."""
    distinct, first_rows, places = np.unique(values, return_index=True, return_inverse=True)
    order = np.argsort(first_rows)
    return np.argsort(order).astype(np.int32)[places], distinct[order]


def partition(codes: NDArray[np.int32], groups: int) -> tuple[NDArray[np.int64], list[int]]:
    """The rows in stable order of their code, and where each code's run ends."""
    return np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes, minlength=groups)).tolist()
