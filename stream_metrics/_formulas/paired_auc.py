"""DeLong's variance for the difference between two AUCs on the same rows.

It is each model's own variance, less twice their covariance. Only the covariance needs the scores in pairs,
and it comes from a grid: a histogram of numbers whose bits are the two scores' leading bits in turn, so that
dropping bits coarsens both scores.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .curves import Floats, Wholes
from .delong import ADDED_ROWS, placements

Bits = NDArray[Any]  # of np.uint64

_TWO = np.float64(2).view(np.uint64)  # From 2 up, a histogram drops a number's bits plainly.
_SIZE_BITS = 28  # of a score's magnitude, after two for its region: about six digits
_STEEPEST = 40  # A bin of distinct scores seldom has more than so many times the rows of the next.
_STRIDES = 16, 8, 4, 2, 1
# Runs of 32, 16, ... 1 bits with gaps as long between them.
_RUNS = [np.uint64((2**64 - 1) // (2**stride + 1)) for stride in (32, *_STRIDES)]


class Ranked(NamedTuple):
    """One model's rows in each bin, highest score first."""

    rows: Wholes  # a column for each class
    is_coarse: bool


def grid_score(first: Any, second: Any) -> Any:
    """The one number that stands for two scores, or for two columns of them."""
    return (_TWO | _spread(_key(first)) << 1 | _spread(_key(second))).view(float)


def difference_variance(models: Sequence[Ranked], cells: Floats, rows: Wholes) -> float:
    """`cells` are the grid's edges, and `rows` has a column for each class. A class needs two rows."""
    if rows.sum(axis=0).min() < 2:
        return math.nan
    bits = cells.view(np.uint64) ^ _TWO
    variance = math.fsum(_binning_error(model) ** 2 for model in models)
    for side, in_cells in enumerate(rows.T.astype(float)):
        size = float(in_cells.sum())
        (own, first), (other, second) = (
            _deviations(model, side, _gathered(bits >> shift), in_cells)
            for model, shift in zip(models, (1, 0), strict=True)
        )
        squares = own + other - 2 * math.fsum((in_cells * first * second).tolist())
        variance += max(squares, 0) / (size - 1) / size
    return variance


def least_variance(auc: float, smaller: int) -> float:
    """A few rows may show no disagreement by chance. This is that of the rows which `auc_interval` adds."""
    auc = (auc * smaller + 1) / (smaller + 2)
    return ADDED_ROWS * auc * (1 - auc) / 2 / smaller**2


def difference_reach(variance: float, auc: float, smaller: int, tail: float) -> float:
    """Half an interval's width, by Student's t for the `smaller` class's rows."""
    from scipy.special import stdtrit

    if math.isnan(variance):
        return math.inf
    return -float(stdtrit(smaller - 1, tail)) * math.sqrt(max(variance, least_variance(auc, smaller)))


def _deviations(model: Ranked, side: int, keys: Bits, in_cells: Floats) -> tuple[float, Floats]:
    """How far one class's placements lie from their mean: the sum of squares, and the mean in each cell.

    A row's placement is the share of the other class that outscores it. The grid may be far coarser than the
    model's own bins, so its lines take their placements from those bins, by rank.
    """
    rows, others = (model.rows[:, place].astype(float) for place in (side, 1 - side))
    placement = placements(others)
    deviation = placement - math.fsum((rows * placement).tolist()) / rows.sum()
    _, lines = np.unique(~keys, return_inverse=True)
    in_lines = np.bincount(lines, in_cells)
    ranks, sums, line_ranks = (np.r_[0, np.cumsum(each)] for each in (rows, rows * deviation, in_lines))
    means = np.diff(np.interp(line_ranks, ranks, sums)) / np.maximum(in_lines, 1)
    return math.fsum((rows * deviation**2).tolist()), means[lines]


def _binning_error(model: Ranked) -> float:
    """The most that its bins are likely to have moved the AUC: half the share of the pairs that they tie.

    Without it, enough rows would tell a model from itself in percent, whose sure rows share one bin. A bin
    that towers over its neighbours holds mostly real ties, as at a floor, and those are no error.
    """
    if not model.is_coarse:
        return 0.0
    rows = model.rows.astype(float)
    sizes = np.pad(rows.sum(axis=1), 1)
    mixed = np.minimum(_STEEPEST * np.maximum(sizes[:-2], sizes[2:]) / sizes[1:-1], 1)
    return math.fsum((rows.prod(axis=1) * mixed**2).tolist()) / float(rows.sum(axis=0).prod()) / 2


def _key(score: Any) -> Any:
    """30 bits that rise with the score. As in a histogram, they are finest near 0 and near 1."""
    region = np.digitize(score, (0, 0.5, 1)).astype(np.uint64)
    size = np.clip(np.where(region == 2, 1 - score, abs(score)), 1e-37, 1e38).astype(np.float32)
    bits = size.view(np.uint32).astype(np.uint64) >> 31 - _SIZE_BITS
    return region << _SIZE_BITS | bits ^ (~region & 1) * (2**_SIZE_BITS - 1)


def _spread(bits: Any) -> Any:
    """With a 0 put before each bit."""
    for stride, runs in zip(_STRIDES, _RUNS[1:], strict=True):
        bits = (bits | bits << stride) & runs
    return bits


def _gathered(bits: Bits) -> Bits:
    """Every other bit, which undoes `_spread`."""
    bits = bits & _RUNS[-1]
    for stride, runs in zip(_STRIDES[::-1], _RUNS[-2::-1], strict=True):
        bits = (bits | bits >> stride) & runs
    return bits
