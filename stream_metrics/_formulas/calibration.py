"""What the labels of scored rows probably are, going by a labelled reference.

Arrays have a row for each block of scores, lowest first, and a column for each plausible world.
"""

import numpy as np

from . import curves
from .matrices import Array

EVEN_BLOCKS = 20


def isotonic_blocks(negative: Array, positive: Array) -> Array:
    """The bins that begin a new block of an isotonic fit: the rate of positives rises at each."""
    from scipy.optimize import isotonic_regression

    rows = negative + positive
    return np.asarray(isotonic_regression(positive / rows, weights=rows).blocks[1:-1])


def even_blocks(negative: Array, positive: Array) -> Array:
    """The same for blocks of equal size. A fit's would part the classes too well, and bias a prevalence."""
    below = (negative / negative.sum() + positive / positive.sum()).cumsum() / 2
    firsts = np.unique(below.searchsorted(np.arange(1, EVEN_BLOCKS) / EVEN_BLOCKS) + 1)
    return np.asarray(firsts[firsts < len(below)])


def block_starts(scores: Array, firsts: Array, threshold: float | None) -> Array:
    """The scores at which these blocks begin, with a cut at the threshold.

    Without the cut, a block would pass its flagged rows' rate to its others, and so blur every metric.
    """
    if threshold is None or not 0 < (cut := int(scores.searchsorted(threshold))) < len(scores):
        threshold, cut = None, 0
    firsts = firsts[firsts != cut]
    starts = np.maximum(scores[firsts - 1] / 2 + scores[firsts] / 2, np.nextafter(scores[firsts - 1], np.inf))
    return np.sort(np.append(starts, [] if threshold is None else threshold))


def in_blocks(starts: Array, scores: Array, amounts: Array) -> Array:
    """Each row of `amounts`, summed by block into one column."""
    blocks = np.searchsorted(starts, scores, "right")
    return np.array([np.bincount(blocks, side, len(starts) + 1) for side in amounts])[..., None]


def redrawn(counts: Array, draws: int, generator: "np.random.Generator") -> Array:
    """Other counts that the same population might have given. An empty cell may hold half a row."""
    return generator.standard_gamma(np.where(counts, counts, 0.5), (*counts.shape[:-1], draws))


def same_meaning(reference: Array, served: Array) -> Array:
    """Each block's rate of positives, if a score means what it did."""
    return np.asarray(reference[1] / reference.sum(axis=0))


def same_classes(reference: Array, served: Array) -> Array:
    """Each block's rate of positives, if each class scores as it did and only the prevalence has moved.

    The prevalence is the likeliest one, which the EM algorithm converges to. Bisection gets there sooner.
    """
    negative, positive = reference / reference.sum(axis=1, keepdims=True)
    low, high = np.zeros(served.shape[1]), np.ones(served.shape[1])
    for _ in range(40):
        prevalence = (low + high) / 2
        rates = prevalence * positive / (prevalence * positive + (1 - prevalence) * negative)
        rising = (served * rates).sum(axis=0) > prevalence * served.sum(axis=0)
        low, high = np.where(rising, prevalence, low), np.where(rising, high, prevalence)
    return np.asarray(rates)


def aucs(negative: Array, positive: Array) -> Array:
    """The AUC in each column. Its formula takes whole numbers, so each class is scaled to fine ones."""
    sides = (
        np.rint(side[::-1] / np.where(side.any(axis=0), side.sum(axis=0), 1) * 2**30)
        for side in (negative, positive)
    )
    return np.array(list(map(curves.roc_auc, *(side.T.astype(np.int64) for side in sides))))
