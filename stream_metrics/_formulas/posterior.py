"""An interval for any function of a confusion matrix, from plausible matrices drawn around its counts."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .intervals import Interval, around, normal_reach
from .metric import Counts, Metric

Array = NDArray[Any]

MOST_DRAWS, FEWEST_DRAWS, FOLDS = 4000, 128, 128
AMOUNTS_TO_DRAW = 1_000_000  # Many cells get fewer draws: their metrics are all but normal.
AMOUNTS_AT_ONCE = 6_000_000
TRACE = 1e-9  # What stays of an emptied cell, so that its class does not vanish from an average.


class Matrices(NamedTuple):
    """Matrices that share their cells: in matrix j, cell i holds ``amounts[i, j]``."""

    classes: int
    true: Array
    pred: Array
    amounts: Array

    def summed(self, groups: Array, cells: Array) -> Array:
        """The amounts of the cells in this mask, by each cell's group: a number below `classes`."""
        width = self.amounts.shape[1]
        places = groups[cells, None].astype(np.intp) * width + np.arange(width)
        sums = np.bincount(places.ravel(), self.amounts[cells].ravel(), self.classes * width)
        return sums.reshape(-1, width)

    def occurring(self) -> Array:
        """The classes that some cell has."""
        return np.union1d(self.true, self.pred)

    def against_rest(self) -> Counts:
        """Each count as an array of classes by matrices."""
        wrong = self.true != self.pred
        tp, fp, fn = (
            self.summed(self.true, ~wrong),
            self.summed(self.pred, wrong),
            self.summed(self.true, wrong),
        )
        rows = tp + fn
        others = rows.sum(axis=0) - rows
        # Subtracting a class that dwarfs the rest would round them away.
        largest = rows[:, 0].argmax()
        others[largest] = np.delete(rows, largest, axis=0).sum(axis=0)
        return Counts(tp, fp, fn, np.maximum(others - fp, 0))


Statistic = Callable[[Matrices], Array]


def posterior(
    statistic: Statistic, seen: Matrices, present: Array, metric: Metric, value: float, tail: float
) -> Interval:
    """Quantiles of the statistic under a Dirichlet posterior. `seen` is one matrix of whole counts.

    With two classes that is Jeffreys' interval. With more, each class's few rows make the posterior too
    narrow and bias an average by more than its spread, so the jackknife sets the centre and the least width.
    The prior is shared among the classes in `present`.
    """
    if len(present) > 2 and math.isinf(value):  # One class's empty cell hides all the others.
        return Interval(*metric.bounds)
    while len(present) < 2:  # One class alone can show no error, so it gets a partner that is not read.
        present, seen = np.append(present, seen.classes), seen._replace(classes=seen.classes + 1)
    generator = np.random.default_rng(0)  # One seed, so that equal counts give equal intervals.
    draws = _draws(statistic, _with_prior(seen, present, metric, value), generator)
    # Too few draws lie in a far tail to place it, so a nearer quantile is stretched out to it.
    near = max(tail, 10 / len(draws))
    places = np.array([near, 0.05, 0.5, 0.95, 1 - near]) * len(draws)
    low, lower, median, upper, high = np.sort(draws)[places.astype(int)].tolist()
    centre, scale = median, normal_reach(tail) / normal_reach(near) if near > tail else 1.0
    if len(present) > 2 and metric.bounds[0] < value < metric.bounds[1] and upper > lower:
        bias, deviation = _jackknife(statistic, seen, value, generator)
        trust = 1 - 2 / len(present)
        centre += trust * (value - bias - median)
        scale *= 1 + trust * max(0, 2 * normal_reach(0.05) * deviation / (upper - lower) - 1)
    return around(value, centre + scale * (low - median), centre + scale * (high - median), metric.bounds)


def _with_prior(seen: Matrices, present: Array, metric: Metric, value: float) -> Matrices:
    """One more hit and one more miss in all, shared among the classes, so that many cannot swamp the data."""
    share = 1 / len(present)
    # One empty cell pins a geometric mean to 0; each class then needs a hit of its own to show its reach.
    hit = 1 - share if value == metric.bounds[not metric.bigger_is_better] else share
    true, pred = (
        np.concatenate([seen.true, present, present]),
        np.r_[seen.pred, present, np.roll(present, -1)],
    )
    cells, places = np.unique(true.astype(np.int64) * seen.classes + pred, return_inverse=True)
    amounts = np.bincount(places, np.append(seen.amounts, np.repeat([hit, share], len(present))))
    return Matrices(seen.classes, cells // seen.classes, cells % seen.classes, amounts[:, None])


def _draws(statistic: Statistic, shapes: Matrices, generator: "np.random.Generator") -> Array:
    """Metrics ignore a matrix's scale, so independent gamma amounts serve as a Dirichlet draw."""
    cells, values = len(shapes.true), []
    for width in _widths(shapes, min(MOST_DRAWS, max(FEWEST_DRAWS, AMOUNTS_TO_DRAW // cells))):
        amounts = generator.standard_gamma(shapes.amounts, (cells, width))
        values.append(statistic(shapes._replace(amounts=np.maximum(amounts, TRACE, out=amounts))))
    return np.concatenate(values)


def _jackknife(
    statistic: Statistic, seen: Matrices, value: float, generator: "np.random.Generator"
) -> tuple[float, float]:
    """The statistic's bias and standard deviation, from dealing the rows into folds and leaving out each."""
    undealt, folds_left, values = seen.amounts[:, 0], FOLDS, []
    for width in _widths(seen, FOLDS):
        dealt = generator.binomial(undealt, width / folds_left)
        undealt, folds_left = undealt - dealt, folds_left - width
        kept = seen.amounts - generator.multinomial(dealt, np.full(width, 1 / width))
        values.append(statistic(seen._replace(amounts=np.maximum(kept, TRACE))))
    changes = np.concatenate(values) - value
    return float((FOLDS - 1) * changes.mean()), math.sqrt((FOLDS - 1) * changes.var())


def _widths(matrices: Matrices, count: int) -> Iterator[int]:
    """`count` matrices in lots that fit in memory."""
    most = max(1, AMOUNTS_AT_ONCE // (len(matrices.true) + matrices.classes))
    return (min(most, count - done) for done in range(0, count, most))
