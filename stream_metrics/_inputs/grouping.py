"""Long unweighted batches shrunk to their distinct rows, before any rule or wrapper looks at them.

A grouped batch has lost its row numbers, so callers count the original again if it is refused.
"""

import math
import sys
from typing import Any

import numpy as np

from .._kernels.coded import Coded
from .batch import Batch

WORTH_GROUPING = 10_000
_BLOCK = 32_768  # Rows whose temporaries stay in the processor's cache.


def grouped_by_polars(y_true: Any, y_pred: Any) -> tuple[Any, Any, Any] | None:
    """Two Polars text columns as distinct pairs and their repeats, which is quicker than coding each."""
    polars = sys.modules.get("polars")
    if not polars or not all(
        isinstance(c, polars.Series) and c.dtype == polars.String for c in (y_true, y_pred)
    ):
        return None
    if not WORTH_GROUPING <= len(y_true) == len(y_pred):
        return None
    pairs = polars.DataFrame({"true": y_true, "pred": y_pred}).group_by("true", "pred").len()
    return pairs["true"], pairs["pred"], pairs["len"].to_numpy()


def grouped(batch: Batch, grain: int) -> Batch | None:
    """The distinct rows with their repeats, if they are few. Times count as equal within a `grain`."""
    if batch.w is not None or len(batch) < WORTH_GROUPING:
        return None
    labels = [batch.y_true, batch.y_pred, *batch.by.values()]
    columns = [(column.codes, 1) for column in labels] + ([] if batch.at is None else [(batch.at, grain)])
    extents = [(int(values.min()), int(values.max())) for values, _ in columns]
    lows = [low // unit for (low, _), (_, unit) in zip(extents, columns, strict=True)]
    sizes = [top // unit - low + 1 for (_, top), (_, unit), low in zip(extents, columns, lows, strict=True)]
    if math.prod(sizes) > len(batch):
        return None
    keys = np.zeros(len(batch), np.int64)
    for start in range(0, len(batch), _BLOCK):
        rows = slice(start, start + _BLOCK)
        for (values, unit), low, size in zip(columns, lows, sizes, strict=True):
            keys[rows] *= size
            keys[rows] += values[rows] if unit == 1 else values[rows] // unit
            if low:
                keys[rows] -= low
    repeats = np.bincount(keys)
    seen = np.flatnonzero(repeats)
    codes = [digits + low for digits, low in zip(np.unravel_index(seen, sizes), lows, strict=True)]
    y_true, y_pred, *by = (Coded(c, column.values) for c, column in zip(codes, labels, strict=False))
    # The end of each grain, but no later than the newest row, which is checked against the clock.
    at = None if batch.at is None else np.minimum((codes[-1] + 1) * grain - 1, extents[-1][1])
    return Batch(y_true, y_pred, repeats=repeats[seen], at=at, by=dict(zip(batch.by, by, strict=True)))
