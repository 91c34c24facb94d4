"""The intervals of any metrics of any number of matrices: in closed form where there is one, else drawn."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import overall, per_class, posterior
from .intervals import FOR_PROPORTIONS, Interval
from .matrices import Array, Matrices
from .measure import Measure
from .metric import Amount, Counts, Metric

# Pooled over any classes, these still count a row at most once.
_ONE_TRIAL_A_ROW = per_class.precision, per_class.recall, per_class.fdr, per_class.fnr


class Proportion(NamedTuple):
    """A measure that only rises, or only falls, with a share of hits, in the matrices where it `applies`."""

    hits: Array
    misses: Array
    to_value: Callable[[Array], Amount]
    applies: Array


def intervals(
    measures: Sequence[Measure],
    matrices: Matrices,
    values: ArrayLike,
    tail: float = 0.025,
    method: str | None = None,
) -> Array:
    """For each measure, the low and the high end for each matrix, around the values that it has there.

    The ends are NaN where the value is, or the squares. `method` is the one for proportions. A matrix gets
    the same bits whichever other measures and matrices are asked for with it.
    """
    centres = np.array(values, float).reshape(len(measures), matrices.amounts.shape[1])
    ends = np.full((len(measures), 2, centres.shape[1]), math.nan)
    defined = ~np.isnan(centres) & (matrices.square_sums.sum(axis=0) > 0)
    left = defined.copy()
    sharing: dict[Hashable, list[int]] = defaultdict(list)
    for place, measure in enumerate(measures):
        if share := as_proportion(measure, matrices):
            closed = left[place] & share.applies
            shares = FOR_PROPORTIONS[method or "wilson"](share.hits, share.misses, tail)
            one, other = map(share.to_value, shares)
            ends[place] = np.where(closed, [np.minimum(one, other), np.maximum(one, other)], math.nan)
            left[place] &= ~closed
        if left[place].any():
            sharing[_reading(measure)].append(place)
    for places in sharing.values():
        drawn = _drawn([measures[place] for place in places], matrices, centres[places], left[places], tail)
        ends[places] = np.where(left[places, None], drawn, ends[places])
    least, most = np.array([measure.metric.bounds for measure in measures]).reshape(-1, 2, 1).swapaxes(0, 1)
    # An end between infinite draws is NaN, and goes to the bound.
    ends[:, 0] = np.minimum(centres, np.fmax(least, ends[:, 0]))
    ends[:, 1] = np.maximum(centres, np.fmin(most, ends[:, 1]))
    return np.where(defined[:, None], ends, math.nan)


def as_proportion(measure: Measure, matrices: Matrices) -> Proportion | None:
    """None if the measure follows from a proportion in no matrix at all."""
    metric, plain = measure.metric, ~matrices.weighted
    if measure.is_of_one_class or (measure.average == "micro" and metric in _ONE_TRIAL_A_ROW):
        if not (binomial := metric.binomial):
            return None
        hits, misses = binomial.split(Counts(*(count.sum(axis=0) for count in measure.counts_in(matrices))))
        return Proportion(hits, misses, binomial.to_value, plain)
    if metric != overall.accuracy and measure.average != "micro":
        return None
    right = matrices.true == matrices.pred
    hits, misses = (matrices.amounts[cells].sum(axis=0) for cells in (right, ~right))
    if metric == overall.accuracy:
        return Proportion(hits, misses, np.asarray, plain)
    outside = ~(np.isin(matrices.true, measure.chosen) & np.isin(matrices.pred, measure.chosen))
    covered = measure.covered(matrices)
    classes = len(measure.chosen) if covered is None else covered.sum(axis=0)
    to_value = partial(_pooled_at_accuracy, metric, np.maximum(classes - 2, 0))
    return Proportion(hits, misses, to_value, plain & ~matrices.amounts[outside].any(axis=0))


def _pooled_at_accuracy(metric: Metric, other_classes: Amount, accuracy: Array) -> Amount:
    """With one label a row, the pooled counts follow from accuracy: an error is one fp and one fn."""
    return metric.values(accuracy, 1 - accuracy, 1 - accuracy, other_classes + accuracy)


def _reading(measure: Measure) -> Hashable:
    """Measures that read the same matrix can share their draws: all of it, or one class against the rest."""
    if not measure.is_of_one_class:
        return None
    return measure.classes, measure.no_answer is None or measure.metric.unanswered


def _drawn(measures: list[Measure], matrices: Matrices, values: Array, wanted: Array, tail: float) -> Array:
    of_one_class = measures[0].is_of_one_class
    if of_one_class:
        matrices = measures[0].two_by_two(matrices)
    ends = np.full((len(measures), 2, wanted.shape[1]), math.nan)
    known: dict[bytes, list[Interval]] = {}  # Small slices are often alike.
    for column in np.flatnonzero(wanted.any(axis=0)).tolist():
        seen, places = matrices.columns(slice(column, column + 1)), np.flatnonzero(wanted[:, column])
        held = np.flatnonzero(seen.amounts)
        key = b"".join(each.tobytes() for each in (wanted[:, column], held, *seen.cells(held).sides))
        if key not in known:
            asked = [measures[place] for place in places.tolist()]
            known[key] = (
                posterior.of_two_by_two([measure.metric for measure in asked], seen, tail)
                if of_one_class
                else posterior.of_matrix(asked, values[places, column].tolist(), seen, tail)
            )
        ends[places, :, column] = known[key]
    return ends
