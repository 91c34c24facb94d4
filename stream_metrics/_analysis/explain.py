"""Which slices a change in a metric came from."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._counters.class_readings import MatrixReadings, Numbering, matrices_of
from .._counters.matrix import ConfusionMatrix
from .._counters.measures import one_number
from .._formulas.attribution import attributed
from .._formulas.matrices import Array
from .._formulas.measure import Measure
from .._inputs.labels import NO_ANSWER
from .._state.accumulator import Accumulator, in_order
from .._state.census import Census, Key, Parts
from .._state.readings import Readings
from .._state.seam import describe
from .comparable import Record, check_comparable, check_sliced, keyed
from .difference import over_shared


def explain(before: Accumulator, after: Accumulator, metric: str, **options: Any) -> list[Record]:
    """The change in a metric of a confusion matrix, split among the slices, the most harmful first.

    A slice gets a dict of its key, ``before``, ``after``, ``rows_before``, ``rows_after``, ``rate`` (the
    part that came from its doing better or worse) and ``mix`` (from its share of the rows moving).
    All the parts add up to the whole change, as `difference` gives it. They describe these rows, and are
    no test.
    """
    return explained(Census(before), Census(after), metric, options)


def explained(before: Census, after: Census, metric: str, options: dict[str, Any]) -> list[Record]:
    check_sliced(before)
    check_sliced(after, like=before)
    first, second = (_matrix_of(census.whole, metric) for census in (before, after))
    check_comparable(first.leaf, second.leaf, options)
    shared = over_shared(first.leaf, second.leaf, metric, options)
    options = shared if (is_comparable := shared.get("labels") != []) else options
    start, end = (one_number(side.leaf.get(metric, **options)) for side in (first, second))
    both = _with_classes_of(first, second)
    numbering = both.numbering()
    # The slices' counts must add up to the whole's, so all are read by its classes.
    true_classes = len({true for true, _ in both.cells()})
    measure = replace(both.measure(metric, numbering, options), true_classes=true_classes)
    names = before.slice_names
    sides = [census.split(names, steps=False) for census in (before, after)]
    keys = sorted({*sides[0].keys, *sides[1].keys}, key=in_order)
    old, new = (_by_keys(parts, keys) for parts in sides)
    totals = _totals(measure, numbering, first, old), _totals(measure, numbering, second, new)
    rates, mixes = (
        attributed(measure, *totals, end - start) if is_comparable else np.full((2, len(keys)), math.nan)
    )
    columns = {
        side: np.where(parts.rows, matrix.values_in(parts, [metric], **options)[0], math.nan)
        for side, matrix, parts in (("before", first, old), ("after", second, new))
    }
    columns |= {"rows_before": old.rows, "rows_after": new.rows, "rate": rates, "mix": mixes}
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    records = [
        keyed(names, key, dict(zip(columns, row, strict=True))) for key, row in zip(keys, rows, strict=True)
    ]
    sign = 1 if measure.metric.bigger_is_better else -1
    return sorted(records, key=lambda record: sign * (record["rate"] + record["mix"]))


def _matrix_of(whole: Readings, metric: str) -> MatrixReadings:
    if isinstance(matrix := whole.core, MatrixReadings) and whole.holder(metric).cells:
        return matrix
    raise ValueError(
        f"explain splits the metrics of a ConfusionMatrix, not {metric} of a "
        f"{describe(whole.holder(metric).leaf).kind}; compare its slices one by one with difference."
    )


def _with_classes_of(first: MatrixReadings, second: MatrixReadings) -> MatrixReadings:
    """A matrix that has every cell of both, whatever each declares."""
    order = dict.fromkeys(first.labels + second.labels) if first.is_declared or second.is_declared else None
    both = ConfusionMatrix(order, pos_label=describe(first.leaf).pos_label)
    for true, pred in first.cells() | second.cells():
        both.update(true, NO_ANSWER if pred is None else pred)
    return MatrixReadings(both)


def _by_keys(parts: Parts, keys: list[Key]) -> Parts:
    places = {key: place for place, key in enumerate(keys)}
    columns = {name: [key[place] for key in keys] for place, name in enumerate(parts.names)}
    return parts.moved([places[key] for key in parts.keys], columns, [None] * len(keys))


def _totals(measure: Measure, numbering: Numbering, matrix: MatrixReadings, parts: Parts) -> Array:
    """A column for each slice: the measure's totals, then the slice's whole weight."""
    cells = matrix.outcomes_in(parts)
    return np.vstack(
        [np.hstack(list(map(measure.totals, matrices_of(cells, numbering)))), cells.total_weight()]
    )
