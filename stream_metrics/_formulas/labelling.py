"""Labels for some rows only: whether they are a fair sample, and the two readings where they may not be.

`served`, `labelled` and `squares` have a line for each predicted class and a column for each slice. They hold
all the rows predicted so, the sum of their labels' weights, and the sum of those weights' squares.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .matrices import Array, Matrices, over
from .measure import Measure
from .shift import LEAST_EXPECTED

RISK = 0.001  # of taking a fair sample for an unfair one
LEAST_GAP = 0.04  # between two labelled shares that matters, as a share of the larger
AGREEMENT = 0.01  # Two readings that lie this close are one.


class TwoReadings(NamedTuple):
    """What the labelled rows prove of some metrics."""

    labelled: Array
    reweighted: Array  # NaN where it depends on a predicted class without any label
    value: Array  # NaN where it is withheld
    # The least and the most that the value is by either reading, and the union of their intervals.
    least: Array
    most: Array
    low: Array
    high: Array


def shares_differ(served: Array, labelled: Array, squares: Array | None = None, risk: float = RISK) -> Array:
    """For each slice, whether the labelled share differs between the predicted classes, surely and by enough.

    A class's labels are taken as a binomial draw with the variance of their weights. The test is by the
    likelihood ratio, which unlike Pearson's holds where one class expects few labels and gets many.
    """
    sides = np.array([served, labelled, labelled if squares is None else squares], float)
    shares = over(sides[1], sides[0])
    differ = _are_apart(shares, sides[0] > 0)
    if differ.any():
        differ[differ] = _surely_differ(_with_few_pooled(sides[:, :, differ]), risk)
    return differ


def slices_differ(served: Array, labelled: Array, squares: Array, risk: float) -> Array:
    """As `shares_differ`, but for the classes that a thin audit may well have missed in a small slice."""
    rates = over(labelled.sum(axis=1) ** 2, squares.sum(axis=1) * served.sum(axis=1))
    by_chance = (labelled == 0) & (served * rates[:, None] < -math.log(risk))
    return shares_differ(served * ~by_chance, labelled, squares, risk)


def scales(served: Array, labelled: Array) -> Array:
    """The factor that takes each predicted class's labelled rows up to all its rows; 0 if it has none."""
    return np.where(labelled > 0, over(served, labelled), 0)


def guesses(
    measures: Sequence[Measure],
    matrices: Matrices,
    served: Array,
    labelled: Array,
    strata: Array | None = None,
    predicted: Array | None = None,
) -> Iterator[Matrices]:
    """The matrices with each predicted class scaled up to all its rows, as Begg and Greenes do for a test.

    There are several where a class has no label: with its rows all right, and all of one true class.
    Where the lines are not the predicted classes themselves, but say pairs of two models' predictions,
    `strata` has each cell's line, and `predicted` each line's class.
    """
    predicted = np.arange(len(served)) if predicted is None else predicted
    scale = scales(served, labelled)[matrices.pred if strata is None else strata]
    sides = [matrices.amounts * scale, matrices.row_counts, matrices.square_sums * scale * scale]
    rows = served * (labelled <= 0)
    if not len(blind := np.flatnonzero(rows.any(axis=1))):
        yield Matrices(matrices.classes, matrices.true, matrices.pred, *sides)
        return
    size, no_answer = max(matrices.classes, predicted.max() + 1), {each.no_answer for each in measures}
    classes = [c for c in range(size) if c not in no_answer]
    truths = sorted({*classes[:2], *(c for each in measures if each.is_of_one_class for c in each.classes)})
    worth = over(matrices.amounts.sum(axis=0), labelled.sum(axis=0))  # of a row, on average
    sides = [np.vstack([side, rows[blind] * worth**n]) for side, n in zip(sides, (1, 0, 2), strict=True)]
    right = np.where(np.isin(predicted[blind], classes), predicted[blind], truths[0])
    for true in (right, *(np.full(len(blind), truth) for truth in truths)):
        cells = np.append(matrices.true, true), np.append(matrices.pred, predicted[blind])
        yield Matrices(max(size, truths[-1] + 1), *cells, *sides)


def reconciled(plain: Array, guessed: Array) -> TwoReadings:
    """From the labelled rows' values, low ends and high ends, and from the same three for each guess.

    A value that is NaN in every guess cannot be reweighted: it is withheld, and has no bounds.
    """
    (value, low, high), (values, lows, highs) = plain, np.swapaxes(guessed, 0, 1)
    return TwoReadings(
        value,
        np.where(_agree(values, values[0]), values[0], math.nan),
        np.where(_agree(values, value), value, math.nan),
        np.minimum(value, np.fmin.reduce(values)),
        np.maximum(value, np.fmax.reduce(values)),
        np.minimum(low, np.fmin.reduce(lows)),
        np.maximum(high, np.fmax.reduce(highs)),
    )


def widened(guessed: Array, factors: Array, bounds: Array) -> Array:
    """With each metric's interval so many times as wide, within its bounds."""
    values = guessed[:, :1]
    with np.errstate(invalid="ignore"):  # A ratio may be infinite.
        ends = np.where(np.isfinite(values), values + factors * (guessed[:, 1:] - values), guessed[:, 1:])
    return np.concatenate([values, ends.clip(bounds[:, :1], bounds[:, 1:])], axis=1)


def _agree(readings: Array, value: Array) -> Array:
    return np.asarray(np.isclose(readings, value, rtol=0, atol=AGREEMENT).all(axis=0))


def _are_apart(shares: Array, among: Array) -> Array:
    least, most = (
        shares.min(axis=0, where=among, initial=math.inf),
        shares.max(axis=0, where=among, initial=0),
    )
    return np.asarray(most - least > LEAST_GAP * most)


def _label_weights(labelled: Array, squares: Array) -> Array:
    """How many rows a label of each class stands for. A class with none is given the largest."""
    weights = over(squares, labelled)
    return np.where(weights > 0, weights, weights.max(axis=0))


def _with_few_pooled(sides: Array) -> Array:
    """With one more class, which takes those that expect too few labelled or unlabelled rows."""
    served, labelled, squares = sides
    expected = served * labelled.sum(axis=0) / served.sum(axis=0) / _label_weights(labelled, squares)
    few = np.minimum(expected, served - expected) < LEAST_EXPECTED
    return np.concatenate([sides * ~few, (sides * few).sum(axis=1, keepdims=True)], axis=1)


def _surely_differ(sides: Array, risk: float) -> Array:
    from scipy.special import chdtrc, rel_entr

    served, labelled, squares = sides
    weights, present = _label_weights(labelled, squares), served > 0
    labels = np.minimum(labelled / weights, served)
    # The likeliest common share. A class's rows are then labelled with the chance share / weight.
    below, above = np.zeros(served.shape[1]), weights.min(axis=0, where=present, initial=math.inf)
    for _ in range(40):
        share = (below + above) / 2
        is_low = labels.sum(axis=0) > share * over(served - labels, weights - share).sum(axis=0)
        below, above = np.where(is_low, share, below), np.where(is_low, above, share)
    expected = served * share / weights
    labels -= np.clip(labels - expected, -0.5, 0.5)  # for continuity
    deviance = 2 * (rel_entr(labels, expected) + rel_entr(served - labels, served - expected)) * present
    # Among many classes, some small ones lie far out by chance. They say nothing of the gap's size.
    telling = (deviance > 4) | (served >= np.sort(served, axis=0)[-2]) & present
    is_sure = chdtrc(np.maximum(present.sum(axis=0) - 1, 1), deviance.sum(axis=0)) < risk
    return np.asarray(is_sure & _are_apart(over(labelled, served), telling))
