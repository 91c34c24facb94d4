"""The readable reference for bins.pyx, and its stand-in where there is no compiler.

A bin is named by its lower edge. At level 0 each score is its own bin, and each level joins neighbours.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .fixed_point import ONE, Floats, to_limbs, to_units

LAST_LEVEL = 64  # one bin for all
TINY, TINY_EXTRA = 2.0**-40, 6  # Magnitudes this small lose more bits, or a long tail would take every bin.
LARGEST = float(np.finfo(float).max)

SLACK = 1e-4  # how far outside [0, 1] a probability may stray
GRID = 300  # the even cells of [0, 1] that calibration is summed in
SCALE = 1 << 57  # the units in a loss or a probability of 1; the greatest loss, 36.04, fits 63 bits
# The places in `Bins.sums`: the rows that are no probabilities; the log loss of the negatives, then of the
# positives; the squared error; and for each cell its negative weight, positive weight and probability.
OUTSIDE, LOSS, SQUARES, CELLS = 0, 1, 3, 4
SUMS = CELLS + 3 * GRID


def lower_edges(scores: Floats, level: int) -> Floats:
    """Each score rounded down by dropping `level` bits; from 0.5 to 1, bits of its distance from 1."""
    if level in (0, LAST_LEVEL):
        return np.full_like(scores, -LARGEST) if level else scores
    near_one, tiny = (scores >= 0.5) & (scores < 1), (scores >= -TINY) & (scores < TINY)
    upward = near_one | (scores < 0)
    mask = np.where(tiny, np.uint64(2 ** min(level + TINY_EXTRA, 63) - 1), np.uint64(2**level - 1))
    bits = (np.where(near_one, 1 - scores, abs(scores)).view(np.uint64) + mask * upward) & ~mask
    # No bin reaches across a point where the rule changes.
    limit = np.where(tiny, TINY * upward, np.where(scores < 0, LARGEST, np.where(scores < 1, TINY, 1.0)))
    limit_bits = np.where(near_one, 0.5, limit).view(np.uint64)
    size = np.where(upward, np.minimum(bits, limit_bits), np.maximum(bits, limit_bits)).view(float)
    edges: Floats = np.where(near_one, 1 - size, np.copysign(size, scores))
    return edges


def _surprise(chance: Floats) -> Floats:
    """-log(chance) from basic IEEE operations, since libraries' logarithms differ in the last bit."""
    fraction, exponent = np.frexp(np.clip(chance, 2.0**-52, 1 - 2.0**-52))
    low = fraction < 0.7071067811865476
    fraction, exponent = fraction * (1 + low), exponent - low
    ratio = (fraction - 1) / (fraction + 1)
    square, series = ratio * ratio, np.zeros_like(ratio)
    for odd in range(17, 0, -4):  # The series of 2 atanh(ratio) / ratio, two terms at a time.
        series = series * (square * square) + (2 / odd + 2 / (odd + 2) * square)
    surprise: Floats = -(exponent * 0.6931471805599453 + ratio * series)
    return surprise


class Bins:
    """The rows and weight of each class in each bin. Above level 0, also the sums that bins cannot give."""

    def __init__(self, level: int) -> None:
        self.level, self.rows, self.units = level, 0, 0
        self._bins: dict[float, list[int]] = {}
        self.sums = [0] * SUMS if level else []

    def __len__(self) -> int:
        return len(self._bins)

    def first_sums(self, size: int) -> list[int]:
        return self.sums[:size]

    def edge(self, score: float) -> float:
        return float(lower_edges(np.array([score]), self.level)[0]) if self.level else score

    def cell(self, score: float, positive: bool) -> tuple[int, int]:
        """The rows and units of weight of one class in this score's bin."""
        amounts = self._bins.get(self.edge(score), [0] * 4)
        return amounts[positive], amounts[2 + positive]

    def add(self, score: float, positive: bool, rows: int, units: int) -> bool:
        """Negative amounts take rows away. The result is False if that left a sum below zero."""
        self._bump(self.edge(score), positive, rows, units)
        if self.level:
            self._sum(np.array([score]), np.array([positive]), np.array([rows]), np.array([units], object))
        return not self.level or min(self.sums) >= 0

    def add_rows(self, scores: Floats, positive: NDArray[np.bool_], weights: Floats | None) -> None:
        rows = np.ones(len(scores), np.int64)
        units = np.full(len(rows), ONE) if weights is None else np.frompyfunc(to_units, 1, 1)(weights)
        self._add_cells(scores, positive, rows, units)
        if self.level:
            self._sum(scores, positive, rows, units)

    def absorb(self, other: "Bins") -> None:
        """Add the counts of bins of this level or a finer one."""
        amounts = np.array(list(other._bins.values()), object).reshape(-1, 4)
        scores, positive = np.repeat(list(other._bins), 2), np.tile([False, True], len(other))
        cells = scores, positive, amounts[:, :2].astype(np.int64).ravel(), amounts[:, 2:].ravel()
        self._add_cells(*cells)
        if other.level:
            self.sums = [ours + theirs for ours, theirs in zip(self.sums, other.sums, strict=True)]
        elif self.level:
            self._sum(*cells)

    def table(self) -> tuple[Floats, NDArray[np.int64], NDArray[np.uint64] | None]:
        """The edges in any order; each one's rows by class; and their weights' limbs, unless all weigh 1."""
        amounts = np.array(list(self._bins.values()), object).reshape(-1, 4)
        rows, units = amounts[:, :2], amounts[:, 2:]
        weight = to_limbs(units) if (units != rows * ONE).any() else None
        return np.array(list(self._bins), float), rows.astype(np.int64), weight

    def _bump(self, edge: float, positive: bool, rows: int, units: int) -> None:
        amounts = self._bins.setdefault(edge, [0] * 4)
        amounts[positive] += rows
        amounts[2 + positive] += units
        self.rows, self.units = self.rows + rows, self.units + units
        if not any(amounts):
            del self._bins[edge]

    def _add_cells(self, scores: Floats, positive: Any, rows: Any, units: Any) -> None:
        edges, places = np.unique(lower_edges(scores, self.level), return_inverse=True)
        rows, units = (_totals(2 * places + positive, amount, 2 * len(edges)) for amount in (rows, units))
        for cell in np.flatnonzero(rows).tolist():
            self._bump(float(edges[cell // 2]), cell % 2 == 1, int(rows[cell]), units[cell])

    def _sum(self, scores: Floats, positive: Any, rows: Any, units: Any) -> None:
        chance = np.clip(scores, 0, 1)
        cell = CELLS + 3 * np.searchsorted(np.arange(1, GRID) / GRID, chance)
        sums = np.array(self.sums, object)
        sums[OUTSIDE] += int(rows[(scores < -SLACK) | (scores > 1 + SLACK)].sum())
        np.add.at(sums, cell + positive, units)
        for places, values in (
            (LOSS + positive, _surprise(np.where(positive, chance, 1 - chance))),
            (np.full(len(rows), SQUARES), (chance - positive) * (chance - positive)),
            (cell + 2, chance),
        ):
            np.add.at(sums, places, units * (values * float(SCALE)).astype(np.int64))
        self.sums = sums.tolist()


def _totals(places: NDArray[Any], amounts: NDArray[Any], size: int) -> NDArray[Any]:
    totals = np.zeros(size, amounts.dtype)
    np.add.at(totals, places, amounts)
    return totals
