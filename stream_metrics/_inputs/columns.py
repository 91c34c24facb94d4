"""The rules for single values, applied to whole columns."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._errors import at_row
from .._kernels.coded import Coded
from .._kernels.fixed_point import Floats, exact_sum
from .containers import to_coded, to_column
from .labels import Label, as_label, unwrapped
from .weights import as_count, as_number, check_room

T = TypeVar("T")


def read_labels(column: object, name: str, rule: Callable[[Any, str], Label | None] = as_label) -> Coded:
    """A column whose values are labels in their one spelling, or None where they are missing."""
    if type(column) is np.ndarray and column.ndim == 1 and column.dtype.kind in "bi":
        return Coded(column)
    coded = to_coded(column, name)
    if coded.values is None:
        return coded
    labels = []
    for code, value in enumerate(coded.values):
        try:
            labels.append(rule(value, name))
        except (TypeError, ValueError) as error:
            if (rows := coded.codes == code).any():
                raise at_row(rows.argmax(), error) from None
            labels.append(None)  # A category that no row uses.
    return Coded(coded.codes, labels)


def read_numbers(column: object, name: str, gaps: bool = False) -> Floats:
    """With `gaps`, a missing value is NaN and is not refused yet."""
    array = to_column(column, name)
    if array.dtype.kind in "biuf":
        return np.ascontiguousarray(array, np.float64)
    if set(map(type, array)) <= {int, float}:
        with suppress(OverflowError):
            return array.astype(np.float64)
    rule = number_or_nan if gaps else as_number
    return np.array(each_row(array, lambda value: rule(value, name)), np.float64)


def number_or_nan(value: object, name: str) -> float:
    return np.nan if unwrapped(value) is None else as_number(value, name)


def read_counts(column: object) -> NDArray[np.int64]:
    """How many like rows each row stands for."""
    array = to_column(column, "count")
    if array.dtype.kind in "iuf" and ((array >= 0) & (array < 2.0**62) & (array == np.floor(array))).all():
        counts = array.astype(np.int64)
    else:
        counts = np.array(each_row(array, as_count), np.int64)
    check_room(exact_sum(counts), 0)
    return counts


def each_row(column: Iterable[object], rule: Callable[[Any], T]) -> list[T]:
    """Apply a rule row by row, for columns that have no quicker way."""
    results: list[T] = []
    try:
        for value in column:
            results.append(rule(value))
    except (TypeError, ValueError) as error:
        raise at_row(len(results), error) from None
    return results
