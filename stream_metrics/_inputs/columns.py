"""The rules for single values, applied to whole columns."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from .._errors import at_row
from .._kernels.coded import Coded
from .._kernels.fixed_point import Floats
from .containers import to_coded, to_column
from .labels import Label, as_label, unwrapped
from .weights import as_number

T = TypeVar("T")


def read_labels(column: Any, name: str, rule: Callable[[Any, str], Label | None] = as_label) -> Coded:
    """A column whose values are labels in their one spelling, or None where they are missing."""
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


def read_numbers(column: Any, name: str, gaps: bool = False) -> Floats:
    """With `gaps`, a missing value is NaN and is not refused yet."""
    array = to_column(column, name)
    if array.dtype.kind in "biuf":
        return np.ascontiguousarray(array, np.float64)
    if set(map(type, array)) <= {int, float}:
        with suppress(OverflowError):
            return array.astype(np.float64)
    rule = number_or_nan if gaps else as_number
    return np.array(each_row(array, lambda value: rule(value, name)), np.float64)


def number_or_nan(value: Any, name: str) -> float:
    return np.nan if unwrapped(value) is None else as_number(value, name)


def each_row(column: Iterable[Any], rule: Callable[[Any], T]) -> list[T]:
    """Apply a rule row by row, for columns that have no quicker way."""
    results: list[T] = []
    try:
        for value in column:
            results.append(rule(value))
    except (TypeError, ValueError) as error:
        raise at_row(len(results), error) from None
    return results
