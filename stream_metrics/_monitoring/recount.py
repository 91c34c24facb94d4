"""Counting rows that a Monitor has already accepted, and so must never refuse."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._counters.multilabel import MultilabelConfusion
from .._inputs.batch import Row
from .._state.accumulator import Accumulator
from .._state.saved import State, from_dict

_ROWS_AT_ONCE = 100_000


def recounted(template: Accumulator, state: State, changes: Sequence[tuple[Any, ...]]) -> Any:
    """A saved state after these changes: (at, keys, y_pred, y_true, the y_true that it replaces or None)."""
    counts = from_dict(state, "skip")
    for start in range(0, len(changes), _ROWS_AT_ONCE):
        at, keys, y_pred, y_true, _ = zip(*changes[start : start + _ROWS_AT_ONCE], strict=True)
        sides = [_decoded(y_true), _decoded(y_pred)]
        if isinstance(template._leaf, MultilabelConfusion):  # As lists, 0 and 1 might be indicators.
            sides = [[None if labels is None else set(labels) for labels in side] for side in sides]
        add_accepted(counts, sides[0], sides[1], at, _decoded(keys))
    # A correction is in before the row that it replaces is out, so no step or bin is ever left empty.
    for at, keys, y_pred, _, replaced in changes:
        if replaced is not None:
            by = dict(zip(template._slice_names, json.loads(keys), strict=True))
            counts._remove_row(Row(json.loads(replaced), json.loads(y_pred), 1.0, at, by))
    result = template.empty()  # It has the caller's policy for missing labels.
    result._absorb(counts)
    return result


def add_accepted(counts: Accumulator, y_true: Any, y_pred: Any, at: Any, keys: Sequence[Any]) -> None:
    """Like `update_many`, whatever slices other processes added and wherever the clock now stands."""
    fresh = counts._lenient()
    times = np.array(at, "datetime64[us]") if counts._timed else None
    by = {name: [key[place] for key in keys] for place, name in enumerate(counts._slice_names)}
    fresh._add_batch(fresh._batch(y_true, y_pred, None, times, by or None))
    counts._absorb(fresh)


def layers(accumulator: Any) -> Iterator[Accumulator]:
    """The accumulator and each template within it, outermost first."""
    while accumulator is not None:
        yield accumulator
        accumulator = getattr(accumulator, "_template", None)


def _decoded(texts: Sequence[str]) -> Any:
    return json.loads(f"[{','.join(texts)}]")
