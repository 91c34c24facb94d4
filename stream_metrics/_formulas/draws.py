"""Matrices drawn around one that was seen, in lots that fit in memory."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .matrices import AMOUNTS_AT_ONCE, Array, Matrices, over

MOST_DRAWS, FEWEST_DRAWS, FOLDS = 4000, 128, 128
AMOUNTS_TO_DRAW = 1_000_000  # Many cells get fewer draws: their metrics are all but normal.
TRACE = 1e-9  # What stays of an emptied cell, so that its class does not vanish from an average.


def seeded() -> "np.random.Generator":
    return np.random.default_rng(0)  # One seed, so that equal counts give equal intervals.


def in_mean_weights(seen: Matrices) -> Matrices:
    """With weights whose mean is 1, so that their scale matters to nothing."""
    if not seen.weighted[0]:
        return seen.holding(seen.amounts)
    mean = math.fsum(seen.amounts[:, 0].tolist()) / seen.row_counts.sum()
    return replace(seen, amounts=seen.amounts / mean, squares=seen.square_sums / mean / mean)


def plausible(seen: Matrices, prior: Array, generator: "np.random.Generator") -> Iterator[Matrices]:
    """Metrics ignore a matrix's scale, so independent gamma amounts serve as a Dirichlet draw.

    A weighted cell is a gamma amount with the mean and the variance of its sum of weights. The prior's rows
    have a weight too, so a cell that gets half a row gets a whole one in half of the draws.
    """
    cells = len(seen.true)
    for width in _widths(seen, min(MOST_DRAWS, max(FEWEST_DRAWS, AMOUNTS_TO_DRAW // cells))):
        if seen.squares is None:
            amounts = generator.standard_gamma(seen.amounts + prior, (cells, width))
        else:
            added = _unseen_weights(seen) * (generator.random((cells, width)) < prior)
            weight = seen.amounts + added
            scale = over(seen.squares + added * added, weight)
            amounts = generator.standard_gamma(over(weight, scale)) * scale
        yield seen.holding(np.maximum(amounts, TRACE, out=amounts))


def typical_weights(seen: Matrices, classes: Array) -> Array:
    """Q / W of each class, given each cell's."""
    return over(seen.holding(seen.square_sums).summed(classes), seen.summed(classes))


def _unseen_weights(seen: Matrices) -> Array:
    """What a row would weigh that each cell has missed by chance: as much as those most like it."""
    of_true, of_pred = (typical_weights(seen, side)[side] for side in (seen.true, seen.pred))
    own = over(seen.square_sums, seen.amounts)
    if not np.allclose(own * seen.row_counts, seen.amounts, rtol=1e-6, atol=0):  # Weights vary within a cell.
        own = np.maximum(own, of_pred)
    nearest = np.maximum(of_true, of_pred)
    return np.where(seen.amounts > 0, own, np.where(nearest > 0, nearest, own.max()))


def without_each_fold(seen: Matrices, generator: "np.random.Generator") -> Iterator[Matrices]:
    """The rows dealt into folds, and the matrix without each. Uneven weights count as fewer, even ones."""
    trials = seen.amounts if seen.squares is None else over(seen.amounts**2, seen.squares)
    undealt, folds_left = np.maximum(np.rint(trials[:, 0]), 1).astype(np.int64), FOLDS
    each = seen.amounts / undealt[:, None]
    for width in _widths(seen, FOLDS):
        dealt = generator.binomial(undealt, width / folds_left)
        undealt, folds_left = undealt - dealt, folds_left - width
        kept = seen.amounts - each * generator.multinomial(dealt, np.full(width, 1 / width))
        yield seen.holding(np.maximum(kept, TRACE))


def _widths(matrices: Matrices, count: int) -> Iterator[int]:
    """`count` matrices in lots that fit in memory."""
    most = max(1, AMOUNTS_AT_ONCE // (len(matrices.true) + matrices.classes))
    return (min(most, count - done) for done in range(0, count, most))
