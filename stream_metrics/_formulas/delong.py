"""How far the AUC of a sample may lie from its population's."""

import math

import numpy as np

from .curves import Wholes, roc_auc
from .intervals import normal_reach


def auc_interval(negative: Wholes, positive: Wholes, tail: float) -> tuple[float, float]:
    """DeLong's variance on the logit scale, from each class's rows in each bin, highest score first."""
    from scipy.special import expit, logit, stdtrit

    auc, sizes = roc_auc(negative, positive), (int(negative.sum()), int(positive.sum()))
    if min(sizes) < 2:
        return _from_sizes(auc, sizes, tail)
    parts = _variance(negative, positive, auc), _variance(positive[::-1], negative[::-1], auc)
    if not sum(parts) or auc in (0, 1):
        return _from_sizes(auc, sizes, tail)
    # Student's t with Welch's degrees of freedom, since a small class gives a rough variance.
    freedom = sum(parts) ** 2 / sum(part**2 / (size - 1) for part, size in zip(parts, sizes, strict=True))
    reach = -stdtrit(freedom, tail) * math.sqrt(sum(parts)) / (auc * (1 - auc))
    return float(expit(logit(auc) - reach)), float(expit(logit(auc) + reach))


def _variance(rows: Wholes, others: Wholes, auc: float) -> float:
    """One class's part: how much its rows differ in the share of the other class that comes before them."""
    rows, others = rows.astype(float), others.astype(float)
    placement = (np.cumsum(others) - others / 2) / others.sum()
    return math.fsum((rows * (placement - auc) ** 2).tolist()) / float(rows.sum() * (rows.sum() - 1))


def _from_sizes(auc: float, sizes: tuple[int, int], tail: float) -> tuple[float, float]:
    """Where the sample shows no spread: every AUC that is near enough by Hanley and McNeil's variance.

    Both classes are given the mean size inside the bracket, which makes it symmetric, as Newcombe proposed.
    """
    factor, others = normal_reach(tail) ** 2 / math.prod(sizes), sum(sizes) / 2 - 1

    def end(far: float) -> float:
        near = auc
        for _ in range(60):
            a = (near + far) / 2
            spread = a * (1 - a) * (1 + others * ((1 - a) / (2 - a) + a / (1 + a)))
            near, far = (a, far) if (auc - a) ** 2 <= factor * spread else (near, a)
        return far

    return end(0.0), end(1.0)
