"""The cells of a confusion matrix as columns: how they enter and leave either back end."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .fixed_point import ONE, from_limbs, sum_limbs


class Table(NamedTuple):
    """Cell i joins ``labels[true[i]]`` with ``labels[pred[i]]``. Labels and cells may repeat."""

    labels: list[Any]
    true: NDArray[np.int32]
    pred: NDArray[np.int32]
    rows: NDArray[np.int64]
    # The limbs of each cell's weight, or None where every cell weighs as much as its rows.
    weight: NDArray[np.uint64] | None

    def units(self) -> list[int]:
        return [rows * ONE for rows in self.rows.tolist()] if self.weight is None else from_limbs(self.weight)

    def totals(self) -> tuple[int, int]:
        """The rows, and the units of weight, of all the cells."""
        rows = int(self.rows.sum())
        return rows, rows * ONE if self.weight is None else sum_limbs(self.weight)

    def cells(self) -> Iterator[tuple[Any, Any, int, int]]:
        """The true label, predicted label, rows and units of weight of each cell."""
        true, pred = ([self.labels[code] for code in codes.tolist()] for codes in (self.true, self.pred))
        return zip(true, pred, self.rows.tolist(), self.units(), strict=True)

    def ordered(self, labels: list[Any]) -> "Table":
        """The same cells over these labels, row by row."""
        place = {label: place for place, label in enumerate(labels)}
        places = np.array([place[label] for label in self.labels], np.int32)
        true, pred = places[self.true], places[self.pred]
        order = np.argsort(true.astype(np.int64) * len(labels) + pred)
        weight = None if self.weight is None else self.weight[order]
        return Table(labels, true[order], pred[order], self.rows[order], weight)
