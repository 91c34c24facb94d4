"""An interval for any function of a confusion matrix, from plausible matrices drawn around its counts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .intervals import Interval, around
from .metric import Counts

Array = NDArray[Any]


class Matrices(NamedTuple):
    """Matrices that share their cells: in matrix j, cell i holds ``amounts[i, j]``."""

    classes: int
    true: Array
    pred: Array
    amounts: Array

    def summed(self, groups: Array) -> Array:
        """The amounts by each cell's group, a number below `classes`."""
        width = self.amounts.shape[1]
        places = groups[:, None].astype(np.intp) * width + np.arange(width)
        return np.bincount(places.ravel(), self.amounts.ravel(), self.classes * width).reshape(-1, width)

    def against_rest(self) -> Counts:
        """Each count as an array of classes by matrices."""
        right = (self.true == self.pred)[:, None]
        errors = self._replace(amounts=self.amounts * ~right)
        tp = self._replace(amounts=self.amounts * right).summed(self.true)
        fp, fn = errors.summed(self.pred), errors.summed(self.true)
        return Counts(tp, fp, fn, np.maximum(self.amounts.sum(axis=0) - tp - fp - fn, 0))


Statistic = Callable[[Matrices], Array]


def posterior(
    statistic: Statistic, seen: Matrices, value: float, bounds: tuple[float, float], tail: float
) -> Interval:
    k = max(2, seen.classes)
    each = np.arange(k)
    true, pred = np.r_[seen.true, each, each], np.r_[seen.pred, each, (each + 1) % k]
    shapes = np.r_[seen.amounts[:, 0], np.full(2 * k, 1 / k)][:, None]
    draws = max(200, min(4000, 2_000_000 // len(true)))
    amounts = np.random.default_rng(0).standard_gamma(shapes, (len(true), draws))
    low, high = np.nanquantile(statistic(Matrices(k, true, pred, amounts)), [tail, 1 - tail])
    return around(value, low, high, bounds)
