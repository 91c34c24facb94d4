"""Rows of true and predicted sets reduced to each label's true positives, false positives and misses."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._inputs.batch import Batch
from .._inputs.labels import Label
from .._kernels.fixed_point import ONE, Floats, to_pieces, weights_to_limbs

TP, FP, FN = range(3)  # as in Counts
Tally = tuple[int, int]  # rows, and units of weight


class Outcomes(NamedTuple):
    """The tallies of the rows that are wrong somewhere and of those wholly right, and of labels' outcomes."""

    matches: list[Tally]
    cells: list[tuple[Label, int, Tally]]


def row_outcomes(y_true: Iterable[Label], y_pred: Iterable[Label], tally: Tally) -> Outcomes:
    true, pred = set(y_true), set(y_pred)
    kinds = (TP, true & pred), (FP, pred - true), (FN, true - pred)
    cells = [(label, outcome, tally) for outcome, labels in kinds for label in labels]
    return Outcomes([(0, 0), tally] if true == pred else [tally, (0, 0)], cells)


def batch_outcomes(batch: Batch) -> Outcomes:
    places: dict[Label, int] = {}
    keys = []
    for column in (batch.y_true, batch.y_pred):
        rows, members = column.entries()
        codes, labels = members.distinct()
        shared = np.array([places.setdefault(label, len(places)) for label in labels], np.int64)
        keys.append(shared[codes] * len(batch) + rows)
    true, pred = keys
    found, invented = np.isin(true, pred, assume_unique=True), ~np.isin(pred, true, assume_unique=True)
    outcomes = np.append(np.where(found, TP, FN), np.full(invented.sum(), FP))
    codes, rows = np.divmod(np.append(true, pred[invented]), len(batch))
    right = np.bincount(rows[outcomes != TP], minlength=len(batch)) == 0
    labels, weights = list(places), None if batch.w is None else batch.w[rows]
    tallies = enumerate(_tallies(codes * 3 + outcomes, 3 * len(labels), weights))
    cells = [(labels[cell // 3], cell % 3, tally) for cell, tally in tallies if tally[0]]
    return Outcomes(_tallies(right.astype(np.int64), 2, batch.w), cells)


def _tallies(groups: NDArray[np.int64], count: int, weights: Floats | None) -> list[Tally]:
    rows = np.bincount(groups, minlength=count).astype(object)
    if weights is None:
        return list(zip(rows, rows * ONE, strict=True))
    sums = np.zeros((4, count), np.uint64)
    for total, piece in zip(sums, to_pieces(weights_to_limbs(weights)).T, strict=True):
        np.add.at(total, groups, piece.astype(np.uint64))
    units = sum(total.astype(object) << 32 * place for place, total in enumerate(sums))
    return list(zip(rows, np.asarray(units), strict=True))
