"""Rows of probabilities, one for each declared class, out of dicts, lists, arrays and data frames."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from .._errors import listed, quoted
from .._kernels.bins_twin import SLACK
from .._kernels.fixed_point import Floats
from .columns import each_row, number_or_nan
from .containers import column_names, to_array
from .labels import Label, check_declared, required_label, unwrapped
from .names import labels_of
from .readers import Reader
from .scores import as_score, check_scores

Places = Mapping[Label, int]

_BLOCK = 512


def probabilities_reader(places: Places) -> Reader:
    return Reader(
        lambda row, _: as_probabilities(row, places),
        lambda rows, _: read_probabilities(rows, places),
        check=lambda matrix: check_scores(matrix, "a probability"),
        parts=tuple(places),
    )


def as_probabilities(row: Any, places: Places, rule: Callable[[Any, str], float] = as_score) -> list[float]:
    """One row in the order of the labels. A dict may leave out the classes that have no chance."""
    if hasattr(row, "iloc") and row.shape == (len(places),):
        row = dict(zip(labels_of(row.index, places, "probabilities"), row, strict=True))
    if isinstance(row, Mapping) and row:
        named = {required_label(label, "a key of probabilities"): value for label, value in row.items()}
        for label in named:
            check_declared(label, places)
        row = [named.get(label, 0.0) for label in places]
        if len(named) < len(places) and any(rule(v, "a probability") < -SLACK for v in named.values()):
            absent = listed([label for label in places if label not in named])
            raise ValueError(
                f"The row has a negative score and none for {absent}, which would count as 0 and outrank it; "
                "give every label a score, or turn logits and log-probabilities into probabilities."
            )
    if isinstance(row, str | bytes | set | frozenset) or not isinstance(row, Iterable):
        raise TypeError(f"probabilities is {quoted(row)}; give a dict by label, or a row in labels order.")
    if hasattr(row, "shape"):
        row = to_array(row, "probabilities").reshape(-1).tolist()
    values = [rule(value, "a probability") for value in row]
    if len(values) != len(places):
        raise ValueError(
            f"probabilities has {len(values):,} values, but there are {len(places):,} labels "
            f"({listed(places)}); give one for each, in that order."
        )
    return values


def read_probabilities(rows: Any, places: Places) -> Floats:
    """A batch as a 2-D copy, with NaN for what is missing. A data frame's columns may go by their names."""

    def read_row(row: object) -> list[float]:
        is_missing = unwrapped(row) is None or (isinstance(row, float) and row != row)
        return [np.nan] * len(places) if is_missing else as_probabilities(row, places, number_or_nan)

    if hasattr(getattr(rows, "dtype", None), "to_schema"):  # A Polars column of dicts.
        rows = rows.to_list()
    if isinstance(rows, list | tuple):
        array = np.fromiter(rows, object, len(rows))
    else:
        array = to_array(rows, "probabilities")
    if array.ndim not in (1, 2):
        raise ValueError(f"probabilities has shape {array.shape}; give a row for each label of y_true.")
    if array.dtype.kind not in "biuf" or array.shape[1:] != (len(places),):
        array = np.array(each_row(array, read_row)).reshape(-1, len(places))
    order = [places[label] for label in labels_of(column_names(rows), places, "probabilities")]
    # Each class's column comes to lie in one piece. Blocks of rows keep the turning within the cache.
    turned = np.empty(array.shape[::-1])
    for start in range(0, len(array), _BLOCK):
        turned[order, start : start + _BLOCK] = array[start : start + _BLOCK].T
    turned += 0.0
    return turned.T
