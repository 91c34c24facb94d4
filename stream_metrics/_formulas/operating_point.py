"""The sensitivity that a ranking reaches at a given specificity. Mirrored, it is the reverse."""

import math

import numpy as np

from .curves import Wholes, sweep
from .draws import seeded

DRAWS_IN_A_TAIL, FEWEST_DRAWS, MOST_DRAWS = 100, 4000, 1_000_000


def sensitivity_at(negative: Wholes, positive: Wholes, specificity: float, interpolate: bool) -> float:
    """At the lowest threshold that keeps this specificity, or on the line from there to the next."""
    tp, _, _, tn = sweep(negative, positive)
    if not (tp[-1] and tn[0]):
        return math.nan
    kept, found = tn / tn[0], tp / tp[-1]  # Rounded once, so that a share at the very limit meets it.
    last = np.count_nonzero(kept >= specificity) - 1
    if interpolate and last + 1 < len(kept):
        way = (kept[last] - specificity) / (kept[last] - kept[last + 1])
        return float(found[last] + way * (found[last + 1] - found[last]))
    return float(found[last])


def sensitivity_ends(
    negative: Wholes, positive: Wholes, specificity: float, tail: float
) -> tuple[float, float]:
    """An interval that allows for the threshold's being estimated too.

    A binomial number of the negatives lie above the population's threshold. It is therefore between two
    neighbouring negatives, and the positives above it get Jeffreys' posterior.
    """
    generator = seeded()
    draws = int(min(max(DRAWS_IN_A_TAIL / tail, FEWEST_DRAWS), MOST_DRAWS))
    tp, fp = (side.astype(np.int64) for side in sweep(negative, positive)[:2])
    above = generator.binomial(fp[-1], 1 - specificity, draws)

    def end(positives_first: bool, share: float) -> float:
        """The order inside a bin is not known, so each end takes the one that moves it outward."""
        before = np.r_[0, tp[1:] if positives_first else tp[:-1], tp[-1]]  # by the place of a negative's bin
        least, most = (before[np.searchsorted(fp, rank)] for rank in (above, above + 1))
        found = generator.integers(least, most, endpoint=True)
        return float(np.quantile(generator.beta(found + 0.5, tp[-1] - found + 0.5), share))

    return end(False, tail), end(True, 1 - tail)
