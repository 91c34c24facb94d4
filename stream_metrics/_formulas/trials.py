"""Weighted rows and ranked scores as so many independent trials, with the same mean and variance.

Arrays have a line for each slice and a column for each step.
"""

import numpy as np

from .delong import ADDED_ROWS
from .matrices import Array, over


def of_weights(hits: Array, misses: Array, hit_squares: Array, miss_squares: Array) -> tuple[Array, Array]:
    """Sums of weights as hits and misses. Where the weights do not depend on the outcome, W²/Q in all.

    Each side's typical weight counts by how far that side lies from the mean, so a few heavy misses among
    many light hits are as few trials as they should be.
    """
    hit, miss = hits.sum(axis=1), misses.sum(axis=1)
    share = over(hit, hit + miss)
    trial = (1 - share) * over(hit_squares.sum(axis=1), hit) + share * over(miss_squares.sum(axis=1), miss)
    return over(hits, trial[:, None]), over(misses, trial[:, None])


def of_ranks(shape: tuple[int, int], place: Array, rows: Array) -> tuple[Array, Array]:
    """The pairs in the right and the wrong order, as hits and misses with DeLong's variance.

    `rows` has the negatives and the positives of each bin, and `place` its slice and step as one number.
    The bins are in the order of their places, and then of their scores from the lowest.
    """

    def summed(amounts: Array) -> Array:
        return np.bincount(place, amounts, shape[0] * shape[1]).reshape(shape)

    sizes, of_slice = [summed(side) for side in rows], place // shape[1]
    # For each bin, the share of each class's rows of its own place that lie below it.
    below = [
        over(side.cumsum() - side / 2 - (size.cumsum() - size.ravel())[place], size.ravel()[place])
        for side, size in zip(rows, sizes, strict=True)
    ]
    pairs, placements = sizes[0] * sizes[1], (1 - below[1], below[0])
    auc = np.minimum(over(summed(rows[1] * placements[1]), sizes[1]), 1)
    mean = over((auc * pairs).sum(axis=1), pairs.sum(axis=1))
    effect = np.ones(shape)  # how many times the variance of independent pairs
    for side, placement, others in zip(
        rows * (pairs.ravel()[place] > 0), placements, sizes[::-1], strict=True
    ):
        spread = over(summed(side * (placement - mean[of_slice]) ** 2).sum(axis=1), mean * (1 - mean))
        likeness = (spread + ADDED_ROWS / 2) / (summed(side).sum(axis=1) + ADDED_ROWS)
        effect += np.maximum(others - 1, 0) * likeness[:, None]
    return pairs / effect * auc, pairs / effect * (1 - auc)
