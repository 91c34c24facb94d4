"""Which slices a change in a metric came from."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._counters.matrix import ConfusionMatrix
from .._counters.measures import measure_of, one_number
from .._formulas.attribution import attributed
from .._formulas.measure import Measure
from .._formulas.posterior import Array, Matrices
from .._inputs.labels import Label
from .._kernels.fixed_point import ONE
from .._state.accumulator import Accumulator, in_order
from .states import Key, Record, Slices, check_comparable


def explain(before: Accumulator, after: Accumulator, metric: str, **options: Any) -> list[Record]:
    """The change in a metric of a confusion matrix, split among the slices, the most harmful first.

    A slice gets a dict of its key, ``before``, ``after``, ``rows_before``, ``rows_after``, ``rate`` (the
    part that came from its doing better or worse) and ``mix`` (from its share of the rows moving).
    All the parts add up to the whole change. They describe these rows, and are no test.
    """
    old = Slices(before, metric)
    new = Slices(after, metric, old.names)
    first, second = old.total, new.total
    if not (isinstance(first, ConfusionMatrix) and isinstance(second, ConfusionMatrix)):
        raise ValueError(
            f"explain splits the metrics of a ConfusionMatrix, not {metric} of a {first._kind}; "
            "compare its slices one by one with difference."
        )
    check_comparable(first, second, options)
    if first._unanswered != second._unanswered:
        raise ValueError(
            "The two states have different labels for no answer; count both with one unanswered."
        )
    start, end = (one_number(total.get(metric, **options)) for total in (first, second))
    # The classes of both, whatever each declares.
    both = ConfusionMatrix(
        _shared_order(first, second), pos_label=first._pos_label, unanswered=first._unanswered
    )
    for total in (first, second):
        for true, pred, rows, units in total._each_cell():
            both._add_cell(true, pred, rows, units)
    places = {label: place for place, label in enumerate(both.labels)}
    measure = measure_of(both, places, metric, options)
    keys = sorted(old.parts | new.parts, key=in_order)
    old_totals, new_totals = (_totals(measure, places, slices, keys) for slices in (old, new))
    rates, mixes = attributed(measure, old_totals, new_totals, end - start)
    records = []
    for key, rate, mix in zip(keys, rates.tolist(), mixes.tolist(), strict=True):
        parts = {"before": old.parts.get(key), "after": new.parts.get(key)}
        fields = {side: math.nan if p is None else p.get(metric, **options) for side, p in parts.items()}
        fields |= {f"rows_{side}": 0 if p is None else p.n for side, p in parts.items()}
        records.append(old.record(key, fields | {"rate": rate, "mix": mix}))
    sign = 1 if measure.metric.bigger_is_better else -1
    return sorted(records, key=lambda record: sign * (record["rate"] + record["mix"]))


def _shared_order(first: ConfusionMatrix, second: ConfusionMatrix) -> Iterable[Label] | None:
    return dict.fromkeys(first.labels + second.labels) if first._declared or second._declared else None


def _totals(measure: Measure, places: dict[Label, int], slices: Slices, keys: list[Key]) -> Array:
    """A column for each key: the measure's totals, then the slice's whole weight."""
    columns = np.zeros((4 * len(measure.chosen) + 2, len(keys)))
    for column, key in enumerate(keys):
        part = slices.parts.get(key)
        if isinstance(part, ConfusionMatrix) and part.total_weight:
            table = part._table()
            codes = np.array([places.setdefault(label, len(places)) for label in table.labels])
            weights = np.array([[units / ONE] for units in table.table().units()])
            totals = measure.totals(Matrices(len(places), codes[table.true], codes[table.pred], weights))
            columns[:, column] = np.append(totals, part.total_weight)
    return columns
