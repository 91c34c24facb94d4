"""Cells as columns: how they enter and leave either back end."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .fixed_point import ONE, from_limbs, sum_limbs

Codes = NDArray[np.int32]
Limbs = NDArray[np.uint64]


class Table(NamedTuple):
    """Cell i has the key ``firsts[first[i]], rests[rest[i]]``. Keys and cells may repeat."""

    firsts: list[Any]
    first: Codes
    rests: list[Any]
    rest: Codes
    rows: NDArray[np.int64]
    # The limbs of each cell's weight, or None where every cell weighs as much as its rows.
    weight: Limbs | None

    @classmethod
    def of_keys(cls, keys: list[tuple[Any, Any]]) -> "Table":
        """One unweighted row in each of these cells."""
        codes, rows = np.arange(len(keys), dtype=np.int32), np.ones(len(keys), np.int64)
        return cls([key[0] for key in keys], codes, [key[1] for key in keys], codes, rows, None)

    def units(self) -> list[int]:
        return [rows * ONE for rows in self.rows.tolist()] if self.weight is None else from_limbs(self.weight)

    def totals(self) -> tuple[int, int]:
        """The rows, and the units of weight, of all the cells."""
        # A call of NumPy costs as much as adding a few hundred numbers in Python.
        rows = sum(self.rows.tolist()) if len(self.rows) < 400 else int(self.rows.sum())
        return rows, rows * ONE if self.weight is None else sum_limbs(self.weight)

    def cells(self) -> Iterator[tuple[Any, Any, int, int]]:
        """Both parts of the key, the rows and the units of weight of each cell."""
        first = map(self.firsts.__getitem__, self.first.tolist())
        rest = map(self.rests.__getitem__, self.rest.tolist())
        return zip(first, rest, self.rows.tolist(), self.units(), strict=True)

    def square(self, labels: list[Any]) -> "Square":
        """The same cells as a matrix over these labels."""
        place = {label: place for place, label in enumerate(labels)}
        true, pred = (
            np.array([place[label] for label in keys], np.int32)[codes]
            for keys, codes in ((self.firsts, self.first), (self.rests, self.rest))
        )
        order = np.argsort(true.astype(np.int64) * len(labels) + pred)
        weight = None if self.weight is None else self.weight[order]
        return Square(labels, true[order], pred[order], self.rows[order], weight)


class Square(NamedTuple):
    """A confusion matrix, row by row: cell i joins ``labels[true[i]]`` with ``labels[pred[i]]``."""

    labels: list[Any]
    true: Codes
    pred: Codes
    rows: NDArray[np.int64]
    weight: Limbs | None

    def table(self) -> Table:
        return Table(self.labels, self.true, self.labels, self.pred, self.rows, self.weight)
