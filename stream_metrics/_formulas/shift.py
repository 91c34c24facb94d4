"""How far two samples lie apart. Each formula takes a row for each sample, with its amount in each bin."""

import math

import numpy as np

from .matrices import Array

DECILES = np.arange(1, 10) / 10
LEAST_EXPECTED = 5  # rows in a cell, for the chi-squared distribution to fit


def ks_test(amounts: Array) -> tuple[float, float]:
    """The Kolmogorov-Smirnov statistic of ordered bins, and its p. Ties only make that larger."""
    from scipy.special import kolmogorov

    below = amounts.cumsum(axis=1)
    sizes = below[:, -1]
    gap = float(abs(below[0] / sizes[0] - below[1] / sizes[1]).max())
    return gap, float(kolmogorov(gap * math.sqrt(sizes.prod() / sizes.sum())))


def chi_squared_p(amounts: Array) -> float:
    """Pearson's test, with rare classes joined, and with Yates's correction where two are left."""
    from scipy.special import chdtrc

    sizes, totals = amounts.sum(axis=1, keepdims=True), amounts.sum(axis=0)
    order, enough = np.argsort(totals, kind="stable"), LEAST_EXPECTED * sizes.sum() / sizes.min()
    starts, held = [0], 0.0
    for place, total in enumerate(totals[order[:-1]].tolist(), 1):
        held += total
        if held >= enough:
            starts, held = [*starts, place], 0.0
    if len(starts) < 2:
        starts = sorted({0, len(order) - 1})  # the commonest class against the rest
    if len(starts) < 2:
        return 1.0
    joined = np.add.reduceat(amounts[:, order], starts, axis=1)
    expected = sizes * joined.sum(axis=0) / sizes.sum()
    gaps = np.maximum(abs(joined - expected) - 0.5 * (len(starts) == 2), 0)
    return float(chdtrc(len(starts) - 1, (gaps * gaps / expected).sum()))


def in_deciles(amounts: Array) -> Array:
    """Ordered bins joined into tenths of both samples together, or into fewer where one bin holds more."""
    below = amounts.sum(axis=0).cumsum()
    last = np.searchsorted(below, DECILES * below[-1])
    # A bin that holds more than a tenth stands alone, or a score with two values might make one band.
    starts = np.r_[0, last + 1, np.flatnonzero(amounts.sum(axis=0) > below[-1] / 10)]
    return np.add.reduceat(amounts, np.unique(starts[starts < len(below)]), axis=1)


def psi(amounts: Array) -> float:
    """The population stability index. An empty bin gets half a row, since the index would be infinite."""
    old, new = np.where(amounts, amounts, 0.5) / amounts.sum(axis=1, keepdims=True)
    return math.fsum(((new - old) * np.log(new / old)).tolist())
