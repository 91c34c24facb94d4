"""A change in a metric, split among slices by the path integral of Aumann and Shapley."""

import math

import numpy as np

from .matrices import Array
from .measure import STEP, Measure

# Tanh-sinh quadrature crowds its nodes at the ends of the path, where a count may leave zero.
_NODES, _SPACING = np.linspace(-2.5, 2.5, 41, retstep=True)
_JUMP = 1e-6  # more than the quadrature leaves unexplained


def attributed(measure: Measure, before: Array, after: Array, change: float) -> Array:
    """Two rows, rate and mix, with a column for each slice. They add up to `change`.

    `before` and `after` have a column for each slice: the measure's totals, then its whole weight.
    Each slice's share of the weight, and its totals per unit of weight, move evenly from one to the other,
    and each is credited with what its own moving does to the metric on the way.
    """
    weights = np.array([before[-1], after[-1]])
    if not math.isfinite(change) or not weights.any(axis=1).all():
        return np.full(weights.shape, math.nan)
    shares = weights / weights.sum(axis=1, keepdims=True)
    old, new = (side[:-1] / np.where(side[-1], side[-1], 1) for side in (before, after))
    old, new = np.where(weights[0], old, new), np.where(weights[1], new, old)
    parts = np.zeros_like(weights)
    for node in _NODES:
        gone, left = (1 / (1 + math.exp(side * math.pi * math.sinh(node))) for side in (-1, 1))
        share, totals = left * shares[0] + gone * shares[1], left * old + gone * new
        here = (share * totals).sum(axis=1, keepdims=True)
        for part, direction in zip(
            parts, (share * (new - old), (shares[1] - shares[0]) * totals), strict=True
        ):
            step = STEP * gone * left * direction
            rise = measure.values(here + step) - measure.values(here - step)
            part += rise / (2 * STEP) * math.pi * math.cosh(node) * _SPACING
    parts = np.nan_to_num(parts)  # A value that only zero_division defines has no path.
    rest, blame = change - math.fsum(parts.ravel().tolist()), abs(parts)
    if abs(rest) > _JUMP and (arrivals := _arrivals(measure, before, after)).any():
        on_both_sides = weights.all(axis=0)
        blame = np.array([arrivals * on_both_sides, arrivals * ~on_both_sides])
    return np.asarray(parts + rest * blame / (blame.sum() or 1))


def _arrivals(measure: Measure, before: Array, after: Array) -> Array:
    """Each slice's weight in classes that are true, or predicted, on one side only, where averages jump."""
    old, new = (np.vstack([c.tp + c.fn, c.tp + c.fp]) for c in map(measure.counts, (before[:-1], after[:-1])))
    return np.asarray((old + new)[old.any(axis=1) != new.any(axis=1)].sum(axis=0))
