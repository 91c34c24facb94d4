"""How far the AUC of a sample may lie from its population's."""

import math

import numpy as np

from .curves import Floats, Wholes, roc_auc
from .intervals import furthest, normal_reach

# A small class often lacks its rare badly ranked rows, and so looks surer than it is. Its variance is
# therefore taken as if it had this many more rows, with half the greatest spread that the AUC allows.
ADDED_ROWS = 4


def auc_interval(negative: Wholes, positive: Wholes, tail: float) -> tuple[float, float]:
    """DeLong's variance on the logit scale, from each class's rows in each bin, highest score first."""
    auc, sizes = roc_auc(negative, positive), (int(negative.sum()), int(positive.sum()))
    if min(sizes) < 2 or auc in (0, 1):
        return _from_sizes(auc, sizes, tail)
    variance = _variance(negative, positive, auc) + _variance(positive[::-1], negative[::-1], auc)
    reach = normal_reach(tail) * math.sqrt(variance) / (auc * (1 - auc))
    factor = math.exp(-reach)  # on the odds
    return auc * factor / (auc * factor + 1 - auc), auc / (auc + (1 - auc) * factor)


def placements(others: Floats) -> Floats:
    """For each bin, the share of the other class that comes before its rows. Ties count half."""
    return np.asarray((np.cumsum(others) - others / 2) / others.sum())


def _variance(rows: Wholes, others: Wholes, auc: float) -> float:
    """One class's part: how much its rows differ in the share of the other class that comes before them."""
    rows, others = rows.astype(float), others.astype(float)
    placement, size = placements(others), float(rows.sum())
    squares = math.fsum((rows * (placement - auc) ** 2).tolist())
    return (squares + ADDED_ROWS * auc * (1 - auc) / 2) / (size - 1 + ADDED_ROWS) / size


def _from_sizes(auc: float, sizes: tuple[int, int], tail: float) -> tuple[float, float]:
    """Where the sample shows no spread: every AUC that is near enough by Hanley and McNeil's variance.

    Both classes are given the mean size inside the bracket, which makes it symmetric, as Newcombe proposed.
    """
    factor, others = normal_reach(tail) ** 2 / math.prod(sizes), sum(sizes) / 2 - 1

    def fits(a: float) -> bool:
        spread = a * (1 - a) * (1 + others * ((1 - a) / (2 - a) + a / (1 + a)))
        return (auc - a) ** 2 <= factor * spread

    return furthest(fits, auc, 0.0), furthest(fits, auc, 1.0)
