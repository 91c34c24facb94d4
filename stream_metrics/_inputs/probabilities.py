"""Rows of probabilities, one for each declared class, out of dicts, lists, arrays and data frames."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._errors import listed, quoted
from .._kernels.fixed_point import Floats
from .columns import each_row
from .containers import to_array
from .labels import Label, check_declared, required_label
from .names import column_names, labels_of
from .scores import as_score, checked_scores

Places = Mapping[Label, int]


def as_probabilities(row: Any, places: Places) -> list[float]:
    """One row in the order of the labels. A dict may leave out the classes that have no chance."""
    if hasattr(row, "iloc") and row.shape == (len(places),):
        row = dict(zip(labels_of(row.index, places, "probabilities"), row, strict=True))
    if isinstance(row, Mapping) and row:
        named = {required_label(label, "a key of probabilities"): value for label, value in row.items()}
        for label in named:
            check_declared(label, places)
        row = [named.get(label, 0.0) for label in places]
    if isinstance(row, str | bytes | set | frozenset) or not isinstance(row, Iterable):
        raise TypeError(f"probabilities is {quoted(row)}; give a dict by label, or a row in labels order.")
    if hasattr(row, "shape"):
        row = to_array(row, "probabilities").reshape(-1).tolist()
    values = [as_score(value, "a probability") for value in row]
    if len(values) != len(places):
        raise ValueError(
            f"probabilities has {len(values):,} values, but there are {len(places):,} labels "
            f"({listed(places)}); give one for each, in that order."
        )
    return values


def read_probabilities(rows: Any, places: Places) -> Floats:
    """A batch as a 2-D array. A data frame whose columns are named for the labels is read by name."""
    if hasattr(getattr(rows, "dtype", None), "to_schema"):  # A Polars column of dicts.
        rows = rows.to_list()
    if isinstance(rows, list | tuple):
        array = np.fromiter(rows, object, len(rows))
    else:
        array = to_array(rows, "probabilities")
    if array.ndim not in (1, 2):
        raise ValueError(f"probabilities has shape {array.shape}; give a row for each label of y_true.")
    if array.dtype.kind in "biuf" and array.shape[1:] == (len(places),):
        matrix = checked_scores(np.ascontiguousarray(array, np.float64), "a probability")
    else:
        matrix = np.array(each_row(array, lambda row: as_probabilities(row, places))).reshape(-1, len(places))
    order = [places[label] for label in labels_of(column_names(rows), places, "probabilities")]
    return matrix if order == sorted(order) else matrix[:, np.argsort(order)]
