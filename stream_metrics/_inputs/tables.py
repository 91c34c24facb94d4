"""Columns of labels reduced to their cells: each distinct row once, with how often it came and its weight."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels.backend import sum_by, tally
from .._kernels.coded import Coded, combined, numbered
from .._kernels.fixed_point import Floats
from .._kernels.table import Codes, Limbs, Table

Wholes = NDArray[np.int64]

_WIDEST_TALLY = 2048  # The tally is a square of counters, of up to 88 bytes each.
_WORTH_POLARS = 10_000


def tabulated(
    columns: Sequence[Coded], weights: Floats | None, repeats: Wholes | None, paths: Coded | None = None
) -> Table:
    """With `paths`, each key starts with its row's path."""
    if paths is not None:
        distinct, rows, weight = _summed([paths, *columns], weights, repeats)
        rest, rests = _joined(_columns(distinct[:, 1:], columns), len(rows))
        return Table(list(paths.values or ()), distinct[:, 0].astype(np.int32), rests, rest, rows, weight)
    if len(columns) <= 2 and repeats is None:
        # A square much larger than the batch costs more than it saves.
        widest = min(_WIDEST_TALLY, 16 + int(2 * len(columns[0]) ** 0.5))
        if cells := tally(*_alike(columns[0].codes, columns[-1].codes), weights, widest):
            return table_of(list(map(_like, cells[:2], columns)), *cells[2:])
    distinct, rows, weight = _summed(columns, weights, repeats)
    return table_of(_columns(distinct, columns), rows, weight)


def table_of(keys: Sequence[Coded], rows: Wholes, weight: Limbs | None) -> Table:
    """A key's first part is its first column. The rest is the second, or else a tuple of the others."""
    (first, firsts), (rest, rests) = _joined(keys[:1], len(rows)), _joined(keys[1:], len(rows))
    return Table(firsts, first, rests, rest, rows, weight)


def keys_of(table: Table, width: int) -> list[Coded]:
    """The columns that `table_of` was given."""
    if width <= 2:
        return [Coded(table.first, table.firsts), Coded(table.rest, table.rests)][:width]
    rests = ([rest[place] for rest in table.rests] for place in range(width - 1))
    return [Coded(table.first, table.firsts), *(Coded(table.rest, values) for values in rests)]


def without_paths(table: Table, width: int) -> Table:
    """A table whose keys start with a path, as one whose keys are just their `width` labels."""
    firsts, rests = zip(*map(split_key, zip(table.rests) if width == 1 else table.rests), strict=True)
    return Table(list(firsts), table.rest, list(rests), table.rest, table.rows, table.weight)


def split_key(key: tuple[Any, ...]) -> tuple[Any, Any]:
    """`table_of` for one cell."""
    return (key[0], key[1] if len(key) == 2 else key[1:]) if key else ((), ())


def grouped_by_polars(y_true: Any, y_pred: Any) -> tuple[Any, Any, Any] | None:
    """Two Polars text columns as distinct pairs and their repeats, which is quicker than coding each."""
    polars = sys.modules.get("polars")
    if not polars or not all(
        isinstance(c, polars.Series) and c.dtype == polars.String for c in (y_true, y_pred)
    ):
        return None
    if not _WORTH_POLARS <= len(y_true) == len(y_pred):
        return None
    pairs = polars.DataFrame({"true": y_true, "pred": y_pred}).group_by("true", "pred").len()
    return pairs["true"], pairs["pred"], pairs["len"].to_numpy()


def _summed(
    columns: Sequence[Coded], weights: Floats | None, repeats: Wholes | None
) -> tuple[Wholes, Wholes, Limbs | None]:
    """The codes, rows and weight of each cell that has rows with weight."""
    codes, distinct = numbered(columns)
    rows, weight = sum_by(codes, len(distinct), weights, repeats)
    if weight is None or (held := rows > 0).all():
        return distinct, rows, weight
    return distinct[held], rows[held], weight[held]


def _columns(distinct: Wholes, like: Sequence[Coded]) -> list[Coded]:
    return [Coded(distinct[:, place], column.values) for place, column in enumerate(like)]


def _joined(columns: Sequence[Coded], size: int) -> tuple[Codes, list[Any]]:
    if not columns:
        return np.zeros(size, np.int32), [()]
    return columns[0].distinct() if len(columns) == 1 else combined(columns)


def _alike(true: NDArray[Any], pred: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Both columns in one of the three types that the tally is compiled for."""
    common = np.promote_types(true.dtype, pred.dtype)
    kind = np.uint8 if common.char in "?B" else np.int32 if common.char in "bhHi" else np.int64
    return np.ascontiguousarray(_bytes(true), kind), np.ascontiguousarray(_bytes(pred), kind)


def _bytes(codes: NDArray[Any]) -> NDArray[Any]:
    return codes.view(np.uint8) if codes.dtype == bool else codes


def _like(codes: Wholes, column: Coded) -> Coded:
    # Any byte but 0 is True to NumPy.
    return Coded(codes != 0 if column.codes.dtype == bool else codes, column.values)
