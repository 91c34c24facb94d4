"""A batch of label pairs reduced to its cells."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels.backend import tally
from .._kernels.coded import Coded
from .._kernels.fixed_point import weights_to_limbs
from .._kernels.table import Table
from .batch import Batch

# The tally is a square of counters, of up to 40 bytes each.
WIDEST_TALLY = 2048
FEW_ROWS = 16  # So few that looking for equal ones costs more than it saves.


def count_pairs(batch: Batch) -> Table:
    true, pred = batch.y_true, batch.y_pred
    if len(batch) <= FEW_ROWS:
        places = np.arange(2 * len(batch), dtype=np.int32)
        return Table(
            true.tolist() + pred.tolist(), places[: len(batch)], places[len(batch) :], *_amounts(batch)
        )
    table = _tallied(true, pred, batch)
    if table is None:
        # Negative or large codes may yet be few.
        true, pred = Coded(*true.distinct()), Coded(*pred.distinct())
        table = _tallied(true, pred, batch)
    return _table(true, pred, *_amounts(batch)) if table is None else table


def _amounts(batch: Batch) -> tuple[NDArray[np.int64], NDArray[np.uint64] | None]:
    """The rows and weights of a table that has a cell for each row."""
    rows = np.ones(len(batch), np.int64) if batch.repeats is None else batch.repeats
    return rows, None if batch.w is None else weights_to_limbs(batch.w)


def _tallied(true: Coded, pred: Coded, batch: Batch) -> Table | None:
    if batch.repeats is not None:
        return None
    # A square much larger than the batch costs more than it saves.
    widest = min(WIDEST_TALLY, 16 + int(2 * len(batch) ** 0.5))
    cells = tally(*_alike(true.codes, pred.codes), batch.w, widest)
    if cells is None:
        return None
    true_codes, pred_codes, rows, weight = cells
    return _table(_like(true_codes, true), _like(pred_codes, pred), rows, weight)


def _table(true: Coded, pred: Coded, rows: NDArray[np.int64], weight: NDArray[np.uint64] | None) -> Table:
    (true_codes, true_labels), (pred_codes, pred_labels) = true.distinct(), pred.distinct()
    pred_codes += len(true_labels)
    return Table(true_labels + pred_labels, true_codes, pred_codes, rows, weight)


def _alike(true: NDArray[Any], pred: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Both columns in one of the three types that the tally is compiled for."""
    common = np.promote_types(true.dtype, pred.dtype)
    kind = np.uint8 if common.char in "?B" else np.int32 if common.char in "bhHi" else np.int64
    return np.ascontiguousarray(_bytes(true), kind), np.ascontiguousarray(_bytes(pred), kind)


def _bytes(codes: NDArray[Any]) -> NDArray[Any]:
    return codes.view(np.uint8) if codes.dtype == bool else codes


def _like(codes: NDArray[np.int64], column: Coded) -> Coded:
    # Any byte but 0 is True to NumPy.
    return Coded(codes != 0 if column.codes.dtype == bool else codes, column.values)
