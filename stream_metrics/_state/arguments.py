"""A caller's arguments, checked and turned into a Row or a Batch."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._inputs.batch import Batch, Row, Values, check_lengths
from .._inputs.columns import read_counts, read_numbers
from .._inputs.containers import is_single
from .._inputs.keys import read_key_columns, read_keys
from .._inputs.readers import ABSENT, Reader
from .._inputs.times import as_time, now, read_times
from .._inputs.weights import as_weight, check_weights
from .description import Grouping

Inputs = Mapping[str, Reader]


def named(
    kind: str, inputs: Inputs, y_true: object, y_pred: object, score: object, cluster: object
) -> dict[str, Any]:
    """Those that are given, by their columns. Without a y_pred, the score may come second."""
    if score is ABSENT and "y_pred" not in inputs:
        y_pred, score = score, y_pred
    given = {}
    for name, value in (("y_true", y_true), ("y_pred", y_pred), ("score", score), ("cluster", cluster)):
        if value is ABSENT:
            if name in inputs and not inputs[name].optional:
                raise TypeError(f"The {kind} needs each row's {name}; give it as {name}=.")
        elif name in inputs:
            given[name] = value
        else:
            remedy = "; drop it, or count in a Clustered" * (name == "cluster")
            raise TypeError(f"{name} is given, but the {kind} takes {' and '.join(inputs)}{remedy}.")
    if not given:
        raise TypeError(f"The {kind} needs {' or '.join(inputs)}; give one, or both.")
    return given


def read_row(grouping: Grouping, values: Values, w: object, at: object, by: object) -> Row:
    """The values are read already."""
    grouping.check_given(at=at is not None, by=by is not ABSENT)
    time = None if not grouping.timed else now() if at is None else as_time(at, zone=grouping.zone)
    keys = read_keys(by, grouping.slice_names) if grouping.slice_names else {}
    return Row(values, as_weight(w), time, keys)


def read_batch(
    grouping: Grouping, inputs: Inputs, given: Values, w: object, at: object, by: object, count: object
) -> Batch:
    if count is not None and grouping.keeps_rows:
        raise TypeError("A Rolling keeps rows in their order, which counts have lost; give the rows.")
    grouping.check_given(at=at is not None, by=by is not None)
    if is_one_cluster := "cluster" in given and is_single(given["cluster"]):
        given = {**given, "cluster": [given["cluster"]]}
    batch = Batch(columns := {name: inputs[name].many(column, name) for name, column in given.items()})
    size = len(batch)
    if is_one_cluster:
        columns["cluster"] = columns["cluster"][np.zeros(size, np.int64)]
    if w is not None:
        batch.w = read_numbers(w, "the weight")
        batch.has_zero_weights = check_weights(batch.w)
    if count is not None:
        batch.repeats = read_counts(count)
    if grouping.timed:
        batch.at = read_times(at, size, grouping.zone)
    if grouping.slice_names:
        batch.by = read_key_columns(by, grouping.slice_names, size)
    keys = {f"by {name!r}": column for name, column in batch.by.items()}
    check_lengths({**columns, "w": batch.w, "at": batch.at, "count": batch.repeats, **keys})
    return batch if batch.repeats is None or batch.repeats.all() else batch[np.flatnonzero(batch.repeats)]
