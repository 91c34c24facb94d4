"""Weights in fixed point. Floats do not add associatively; whole numbers of a tiny unit do."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

ONE = 1 << 64  # the units in a weight of 1
LIMIT = 1 << 63  # on the rows of one accumulator, and on their total weight


def to_units(weight: float) -> int:
    return int(weight * ONE)


def from_units(units: int) -> int | float:
    """A whole weight comes back as an exact int."""
    return units / ONE if units % ONE else units // ONE


def exact_sum(counts: NDArray[np.int64]) -> int:
    """Of numbers from 0 up, whose sum may not fit 64 bits."""
    return int(counts.sum()) if int(counts.max(initial=0)) * len(counts) < LIMIT else sum(counts.tolist())


def to_square(weight: float) -> int:
    """The weight's square in units of 1 / ONE**2. As a float32, it keeps a batch's sums short."""
    return int(squared(np.array([weight]))[0] * ONE**2)


def squared(weights: Floats) -> Floats:
    return (weights * weights).astype(np.float32).astype(np.float64)


def implied_square(rows: int, units: int) -> int:
    """For a cell whose squares were not kept: those of unweighted rows, or else 0, which means unknown."""
    return units * ONE if units == rows * ONE else 0


def to_limbs(units: object, limbs: int = 2) -> NDArray[np.uint64]:
    """Python integers as rows of 64-bit limbs, the lowest first, which is how the loops hold them."""
    whole = np.array(units, dtype=object)
    return np.stack([whole // ONE**place % ONE for place in range(limbs)], axis=-1).astype(np.uint64)


def from_limbs(limbs: NDArray[np.uint64]) -> list[int]:
    if limbs.shape[1] > 2:
        halves = zip(from_limbs(limbs[:, :2]), from_limbs(limbs[:, 2:]), strict=True)
        return [high << 128 | low for low, high in halves]
    return [high << 64 | low for low, high in limbs.tolist()]


def sum_limbs(limbs: NDArray[np.uint64]) -> int:
    # The sums of 32-bit pieces fit 64 bits, so carries can wait until the end.
    sums = np.einsum("ij->j", limbs.astype("<u8", copy=False).view("<u4"), dtype=np.uint64).tolist()
    return sum(int(piece) << 32 * place for place, piece in enumerate(sums))
