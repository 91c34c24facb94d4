"""Cells as columns: how they enter and leave either back end."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .fixed_point import ONE, Floats, exact_sum, from_limbs, implied_square, sum_limbs

Codes = NDArray[np.int32]
Limbs = NDArray[np.uint64]

# The prediction of a row that has none. It is no class, and may stand among numbers. Its brackets keep it
# apart from users' labels, among which "(no answer)" can be a class.
NO_ANSWER = "\u27e8no answer\u27e9"


class Table(NamedTuple):
    """Cell i has the key ``firsts[first[i]], rests[rest[i]]``. Keys and cells may repeat."""

    firsts: list[Any]
    first: Codes
    rests: list[Any]
    rest: Codes
    rows: NDArray[np.int64]
    # Two limbs of each cell's weight and, if they were kept, four of the sum of its rows' squared weights.
    # None where the rows are unweighted.
    weight: Limbs | None

    @classmethod
    def of_keys(cls, keys: list[tuple[Any, Any]]) -> "Table":
        """One unweighted row in each of these cells."""
        codes, rows = np.arange(len(keys), dtype=np.int32), np.ones(len(keys), np.int64)
        return cls([key[0] for key in keys], codes, [key[1] for key in keys], codes, rows, None)

    def units(self) -> list[int]:
        if self.weight is None:
            return [rows * ONE for rows in self.rows.tolist()]
        return from_limbs(self.weight[:, :2])

    def squares(self) -> list[int]:
        """Each cell's sum of squared weights, as `to_square` counts them; 0 if it is unknown."""
        if self.weight is None or self.weight.shape[1] == 2:
            return list(map(implied_square, self.rows.tolist(), self.units()))
        return from_limbs(self.weight[:, 2:])

    def weights(self) -> Floats:
        return self.rows.astype(float) if self.weight is None else _to_floats(self.weight[:, :2])

    def squared_weights(self) -> Floats:
        """Each cell's sum of squared weights, to seven digits. It is NaN where that was not kept."""
        weights = self.weights()
        if self.weight is None or self.weight.shape[1] == 2:
            return np.where(weights == self.rows, weights, np.nan)
        squares = _to_floats(self.weight[:, 2:])
        # The sum is also lost once a row was reverted with another weight than it came with.
        is_possible = (weights**2 / self.rows <= squares * 1.000001) & (squares <= weights**2 * 1.000001)
        return np.where(is_possible, squares, np.nan)

    def totals(self) -> tuple[int, int]:
        """The rows, and the units of weight, of all the cells."""
        # A call of NumPy costs as much as adding a few hundred numbers in Python.
        rows = sum(self.rows.tolist()) if len(self.rows) < 400 else exact_sum(self.rows)
        return rows, rows * ONE if self.weight is None else sum_limbs(self.weight[:, :2])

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

    def weights(self) -> Floats:
        return self.table().weights()

    def squared_weights(self) -> Floats:
        return self.table().squared_weights()


def _to_floats(limbs: Limbs) -> Floats:
    """The lower half of the limbs are the fraction."""
    half = limbs.shape[1] // 2
    floats: Floats = sum(limbs[:, place] * float(ONE) ** (place - half) for place in range(2 * half))  # type: ignore[assignment]
    return floats
