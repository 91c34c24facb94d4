"""The readable reference for scans.pyx, and its stand-in where there is no compiler."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .fixed_point import ONE, Floats, squared, to_limbs
from .table import Codes, Limbs

Wholes = NDArray[np.int64]


def tally(
    true: NDArray[Any], pred: NDArray[Any], weights: Floats | None, widest: int
) -> tuple[Wholes, Wholes, Wholes, Limbs | None] | None:
    """The distinct pairs of codes with their rows and weight, or None if a code is outside [0, widest).

    Here and in `sum_by`, a row without weight is left out.
    """
    side = int(max(true.max(), pred.max())) + 1
    if side > widest or min(true.min(), pred.min()) < 0:
        return None
    keys = true.astype(np.int64) * side + pred
    if weights is not None:
        keys, weights = keys[weights != 0], weights[weights != 0]
    rows = np.bincount(keys)
    seen = np.flatnonzero(rows)
    weight = None if weights is None else sum_by(np.searchsorted(seen, keys), len(seen), weights, None)[1]
    return seen // side, seen % side, rows[seen], weight


def distinct_rows(columns: list[NDArray[Any]]) -> tuple[Codes, Wholes]:
    """Each row's place among the distinct rows, and those in order of first appearance."""
    columns = [column.astype(np.int64, copy=False) for column in columns]
    keys = columns[0]
    for column in columns[1:]:
        left, right = (np.unique(side, return_inverse=True)[1] for side in (keys, column))
        keys = left * len(column) + right
    _, first_rows, places = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(first_rows)
    rows = np.stack([column[first_rows[order]] for column in columns], axis=1)
    return np.argsort(order).astype(np.int32)[places], rows


def decoded_rows(rows: Wholes, values: list[Any]) -> list[tuple[Any, ...]]:
    """Rows of codes as tuples of each column's values, or of the codes where a column has none."""
    columns = zip(rows.T.tolist(), values, strict=True)
    return list(zip(*(codes if v is None else [v[c] for c in codes] for codes, v in columns), strict=True))


def sum_by(
    codes: NDArray[Any], groups: int, weights: Floats | None, repeats: Wholes | None
) -> tuple[Wholes, Limbs | None]:
    """The rows with each code, and the limbs of their weight and its squares, as a Table has them."""
    rows, times = np.zeros(groups, np.int64), 1 if repeats is None else repeats
    np.add.at(rows, codes, times if weights is None else times * (weights != 0))
    if weights is None:
        return rows, None

    def summed(units: Floats, limbs: int) -> Limbs:
        """In pieces of 32 bits, from the highest down, whose sums fit 64."""
        totals = np.zeros(groups, object)
        for shift in reversed(range(0, int(units.max(initial=0)).bit_length(), 32)):
            pieces = np.floor(units / 2.0**shift)
            units, whole = units - pieces * 2.0**shift, pieces.astype(np.uint64)
            sums = np.zeros(groups, np.uint64 if repeats is None else object)
            np.add.at(
                sums, codes, whole if repeats is None else whole.astype(object) * repeats.astype(object)
            )
            totals += sums.astype(object) << shift
        return to_limbs(totals, limbs)

    return rows, np.hstack([summed(weights * float(ONE), 2), summed(squared(weights) * float(ONE**2), 4)])


def weight_range(weights: Floats) -> tuple[float, float, int]:
    """The least weight above 0, the greatest, and how many are 0. NaN and negatives count as greatest."""
    bits = weights[weights != 0].view(np.uint64)
    least, most = bits.min(initial=np.float64(np.inf).view(np.uint64)), bits.max(initial=0)
    return float(least.view(np.float64)), float(most.view(np.float64)), len(weights) - len(bits)


def partition(codes: Codes, groups: int) -> tuple[Wholes, list[int]]:
    """The rows in stable order of their code, and where each code's run ends."""
    return np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes, minlength=groups)).tolist()
