"""Weights in fixed point. Floats do not add associatively; whole numbers of a tiny unit do."""

from typing import Any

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


def to_limbs(units: Any) -> NDArray[np.uint64]:
    """Python integers as rows of a low and a high 64-bit half, which is how the loops hold them."""
    whole = np.array(units, dtype=object)
    return np.stack([whole % ONE, whole // ONE], axis=-1).astype(np.uint64)


def from_limbs(limbs: NDArray[np.uint64]) -> list[int]:
    return [high << 64 | low for low, high in limbs.tolist()]


def to_pieces(limbs: NDArray[np.uint64]) -> NDArray[np.uint32]:
    """Rows of four 32-bit pieces, lowest first. Their sums fit 64 bits, so carries can wait until the end."""
    return np.ascontiguousarray(limbs, "<u8").view("<u4")


def sum_limbs(limbs: NDArray[np.uint64]) -> int:
    sums = to_pieces(limbs).sum(axis=0, dtype=np.uint64).tolist()
    return sum(int(piece) << 32 * place for place, piece in enumerate(sums))


def weights_to_limbs(weights: Floats) -> NDArray[np.uint64]:
    """`to_units` for a column."""
    fraction, whole = np.modf(weights)
    return np.stack([fraction * float(ONE), whole], axis=-1).astype(np.uint64)
