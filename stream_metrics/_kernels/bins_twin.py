"""The readable reference for bins.pyx, and its stand-in where there is no compiler.

A bin is named by its lower edge. At level 0 each score is its own bin, and each level joins neighbours.
"""

from bisect import bisect_left
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .fixed_point import ONE, Floats, to_limbs, to_units
from .table import Limbs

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

_BLOCK = 50_000
_TO_UNITS = np.frompyfunc(to_units, 1, 1)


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
    """The rows and weight of each class in each of `most` bins or fewer, and the sums that bins cannot give.

    The level is the lowest at which the scores seen fit, so it cannot depend on their order.
    """

    _bins: dict[float, list[int]]
    # Exact bins need no sums. Once asked for, these follow every row, so that reading after each is cheap.
    _sums: list[int]

    def __init__(self, most: int) -> None:
        self.most = most
        self.clear()

    def __len__(self) -> int:
        return len(self._bins)

    def first_sums(self, size: int) -> list[int]:
        self._keep_sums()
        return self._sums[:size]

    def range_sums(self, ranges: int) -> list[int]:
        """The three sums of each of so many even runs of the calibration's cells."""
        cells = np.array(self.first_sums(SUMS)[CELLS:], object)
        return list(cells.reshape(ranges, -1, 3).sum(axis=1).ravel())

    def units_with(self, other: "Bins") -> int:
        return self.units + other.units

    def copy(self) -> "Bins":
        (other := Bins(self.most)).absorb(self)
        return other

    def sum_limbs(self) -> Limbs | None:
        """Above level 0, each sum as three limbs, the lowest first."""
        return sums_to_limbs(self._sums) if self.level else None

    def quick_mean(self, start: int, stop: int, labels: object = None) -> float | None:
        """Compiled, these sums over the rows, if those are unweighted probabilities. Otherwise None.

        With the Cells of their `labels`, it is also None until those have their positive one.
        """
        return None

    def follow_order(self, edges: Floats, rows: NDArray[np.int64], halves: int) -> None:
        """Compiled bins go on from these sorted bins to keep `ordered_pairs` up to date, row by row."""

    def ordered_pairs(self) -> tuple[int, int] | None:
        """The half pairs in which the positive ranks higher and all the pairs, if they are being followed."""
        return None

    def edge(self, score: float) -> float:
        return float(lower_edges(np.array([score]), self.level)[0]) if self.level else score

    def cell(self, score: float, positive: bool) -> tuple[int, int]:
        """The rows and units of weight of one class in this score's bin."""
        amounts = self._bins.get(self.edge(score), [0] * 4)
        return amounts[positive], amounts[2 + positive]

    def sums_cover(self, score: float, positive: bool, units: int) -> bool:
        """Whether such a row could be taken away and leave no sum below zero."""
        return not self.level or min(self._summed(*_one_row(score, positive, -1, -units))) >= 0

    def add(self, score: float, positive: bool, weight: float, sign: int) -> None:
        """Add a row (sign 1) or take it away (-1)."""
        self._bump(self.edge(score), positive, sign, sign * to_units(weight))
        if self._sums:
            self._sums = self._summed(*_one_row(score, positive, sign, sign * to_units(weight)))
        self._fit() if self.rows else self.clear()

    def add_rows(
        self,
        scores: Floats,
        positive: NDArray[np.uint8],
        weights: Floats | None,
        repeats: NDArray[np.int64] | None,
    ) -> None:
        # In blocks, so that the level is near its last before most rows come.
        for start in range(0, len(scores), _BLOCK):
            block = slice(start, start + _BLOCK)
            rows = np.ones(len(scores[block]), np.int64) if repeats is None else repeats[block]
            units = rows.astype(object) * (ONE if weights is None else _TO_UNITS(weights[block]))
            self._add_scores(scores[block], positive[block] != 0, rows, units)

    def absorb(self, other: "Bins") -> None:
        if not other.level:
            return self._add_scores(*other._cells())
        if other.level > self.level:
            self._coarsen(other.level)
        self._add_cells(*other._cells())
        self._sums = [ours + theirs for ours, theirs in zip(self._sums, other._sums, strict=True)]
        self._fit()

    def coarsen(self, level: int) -> None:
        """Join the bins at a higher level than they need, so that they line up with others."""
        if self.rows and level > self.level:
            self._coarsen(level)

    def table(self) -> tuple[Floats, NDArray[np.int64], Limbs | None]:
        """The edges in any order; each one's rows by class; and their weights' limbs, unless all weigh 1."""
        amounts = np.array(list(self._bins.values()), object).reshape(-1, 4)
        rows, units = amounts[:, :2], amounts[:, 2:]
        weight = to_limbs(units) if (units != rows * ONE).any() else None
        return np.array(list(self._bins), float), rows.astype(np.int64), weight

    def absorb_table(
        self, level: int, edges: Floats, rows: NDArray[Any], weight: Limbs | None, sums: Limbs | None
    ) -> None:
        """Absorb the bins that `table` and `sum_limbs` described. The rows may be narrower integers."""
        other, rows = Bins(self.most), rows.astype(object)
        units = rows * ONE if weight is None else _joined(weight)
        other._bins = dict(zip(edges.tolist(), np.hstack([rows, units]).tolist(), strict=True))
        other.level, other._sums = level, [] if sums is None else _joined(sums.reshape(SUMS, 3)).tolist()
        self.absorb(other)

    def clear(self) -> None:
        self.level = self.rows = self.units = 0
        self._bins, self._sums = {}, []

    def _keep_sums(self) -> None:
        if not self._sums:
            self._sums = self._summed(*self._cells())

    def _cells(self) -> tuple[Floats, Any, Any, Any]:
        """The edge, class, rows and units of each class in each bin."""
        amounts = np.array(list(self._bins.values()), object).reshape(-1, 4)
        scores, positive = np.repeat(list(self._bins), 2), np.tile([False, True], len(self))
        return scores, positive, amounts[:, :2].astype(np.int64).ravel(), amounts[:, 2:].ravel()

    def _add_scores(self, scores: Floats, positive: object, rows: object, units: object) -> None:
        self._add_cells(scores, positive, rows, units)
        if self._sums:
            self._sums = self._summed(scores, positive, rows, units)
        self._fit()

    def _fit(self) -> None:
        if len(self) > self.most:
            edges = np.array(list(self._bins))

            def fits(level: int) -> bool:
                return len(np.unique(lower_edges(edges, level))) <= self.most

            self._coarsen(bisect_left(range(LAST_LEVEL), True, self.level + 1, key=fits))

    def _coarsen(self, level: int) -> None:
        self._keep_sums()
        cells, sums = self._cells(), self._sums
        self.clear()
        self.level, self._sums = level, sums
        self._add_cells(*cells)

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

    def _summed(self, scores: Floats, positive: Any, rows: Any, units: Any) -> list[int]:
        """The sums with these rows added."""
        chance = np.clip(scores, 0, 1)
        cell = CELLS + 3 * np.searchsorted(np.arange(1, GRID) / GRID, chance)
        sums = np.array(self._sums or [0] * SUMS, object)
        sums[OUTSIDE] += int(rows[(scores < -SLACK) | (scores > 1 + SLACK)].sum())
        np.add.at(sums, cell + positive, units)
        for places, values in (
            (LOSS + positive, _surprise(np.where(positive, chance, 1 - chance))),
            (np.full(len(rows), SQUARES), (chance - positive) * (chance - positive)),
            (cell + 2, chance),
        ):
            np.add.at(sums, places, units * (values * float(SCALE)).astype(np.int64))
        return list(sums.tolist())


def _totals(places: NDArray[Any], amounts: NDArray[Any], size: int) -> NDArray[Any]:
    totals = np.zeros(size, amounts.dtype)
    np.add.at(totals, places, amounts)
    return totals


def _one_row(score: float, positive: bool, rows: int, units: int) -> tuple[Floats, Any, Any, Any]:
    return np.array([score]), np.array([positive]), np.array([rows]), np.array([units], object)


def _joined(limbs: Limbs) -> Any:
    return sum(limbs[..., place].astype(object) << 64 * place for place in range(limbs.shape[-1]))


def sums_to_limbs(sums: list[int]) -> Limbs:
    return np.frombuffer(b"".join(total.to_bytes(24, "little") for total in sums), "<u8")
