"""A table of counts, such as a crosstab or a pivot, as the cells of a confusion matrix."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import listed, quoted, warn
from .containers import column_names, columns_of, to_array
from .labels import NO_ANSWER, Label, check_declared, required_label, unwrapped
from .names import are_default, labels_of, labels_within, whole_number

_TOTALS = ("all", "sum", "total")


class Crosstab:
    """The truth is in rows, which are named by a pandas index or by a first column."""

    def __init__(self, matrix: object) -> None:
        axes = getattr(matrix, "axes", [])
        numbered = [type(axis).__name__ == "RangeIndex" for axis in axes]
        self._rows, self._columns = list(axes[0] if axes else ()), column_names(matrix)
        self._has_index = bool(axes) and not (numbered[0] and axes[0].name is None)
        self._names_columns = not are_default(self._columns) or (bool(axes) and axes[-1].name is not None)
        self._is_pivot = not self._has_index and _starts_with_names(matrix)
        if self._is_pivot:
            self._read_pivot(matrix)
        else:
            self._counts = to_array(matrix, "matrix")
        if self._has_margins():
            self._counts = self._counts[:-1, :-1]
            del self._rows[-1], self._columns[-1]
        # pandas names the axes of a crosstab, and does not number them as it does a plain frame's.
        is_crosstab = bool(axes) and not any(numbered) and all(axis.name is not None for axis in axes)
        self._is_ragged = (is_crosstab or self._is_pivot) and _lack_classes(self._rows, self._columns)

    def labels(self) -> Iterable[Any]:
        """The classes, where none were given."""
        if self._is_ragged:
            return _in_order(dict.fromkeys(c for c in self._rows + self._columns if c != NO_ANSWER))
        if self._is_pivot:
            if not labels_within(self._columns, self._rows):
                raise ValueError(
                    f"matrix has the columns {listed(self._columns)} and the rows {listed(self._rows)}; name "
                    "both by their classes. Pairs of labels with their counts go to update_many(count=)."
                )
            return _in_order(self._rows)
        if self._names_columns and not self._has_index:
            raise ValueError(
                f"matrix names its columns ({listed(self._columns)}) but not its rows, whose order may "
                "differ; keep the column of true labels in front, or give labels=[...] in the rows' order."
            )
        return self._rows or range(len(self._counts))

    def cells(self, labels: list[Label]) -> Iterable[tuple[Label, Label, Any]]:
        counts, axes = self._counts, (self._rows, self._columns)
        if self._is_ragged:
            true, pred = ([required_label(name, "a name in matrix") for name in axis] for axis in axes)
            for label in {*true, *pred} - {NO_ANSWER}:
                check_declared(label, labels)
        elif counts.shape != (len(labels), len(labels)):
            raise ValueError(
                f"matrix has shape {counts.shape}; give a row and a column for each of the labels."
            )
        else:
            true, pred = (labels_of(axis, labels, "matrix") for axis in axes)
            if len({*self._rows} & {*self._columns}) == len(labels):  # even if `labels` rename the rows
                pred = list(map(dict(zip(self._rows, true, strict=True)).__getitem__, self._columns))
        return ((true[t], pred[p], counts[t, p]) for t, p in np.argwhere(counts != 0))

    def _read_pivot(self, frame: object) -> None:
        """Its columns' names are text whatever the labels are, and a pair that never came has a null."""
        names, *columns = (to_array(column, "matrix").tolist() for column in columns_of(frame))
        self._rows = [required_label(name, "a name in matrix") for name in names]
        self._columns = [_class_named(name, self._rows) for name in self._columns[1:]]
        self._counts = np.array([[0 if _is_null(n) else n for n in column] for column in columns], object).T

    def _has_margins(self) -> bool:
        if min(len(self._rows), len(self._columns)) < 2 or not isinstance(name := self._rows[-1], str):
            return False
        if name != self._columns[-1] or not (_ends_in_sums(self._counts) and _ends_in_sums(self._counts.T)):
            return False
        is_named = name.casefold() in _TOTALS
        if not is_named and len(self._rows) > 2:
            warn(
                f"The row and the column {quoted(name)} are the sums of the rest; if totals, leave them out."
            )
        return is_named


def _starts_with_names(frame: object) -> bool:
    """Whether the first column holds text, or numbers that the other columns are named after."""
    if len(names := column_names(frame)) < 2:
        return False
    values = [unwrapped(value) for value in to_array(columns_of(frame)[0], "matrix").tolist()]
    if any(isinstance(value, str) for value in values):
        return True
    if whole_number(str(names[0])) is not None:
        return False
    numbers = [int(value) for value in values if not _is_null(value) and value % 1 == 0]
    named = {whole_number(str(name)) for name in names[1:]} - {None}
    return bool(named or labels_within(names[1:], numbers)) and len(set(numbers)) == len(numbers)


def _lack_classes(rows: list[Any], columns: list[Any]) -> bool:
    """A class that was never predicted has no column, and one that was never true has no row."""
    true, pred = set(rows), set(columns)
    are_classes = bool(true & pred) or len(true) == 1 or all(type(name) is int for name in true | pred)
    unpaired = {str(name).casefold() for name in true ^ pred}
    return are_classes and bool(unpaired) and unpaired.isdisjoint(_TOTALS)


def _in_order(names: Collection[Any]) -> Iterable[Any]:
    """Numbers have an order of their own, whichever came first."""
    return sorted(names) if all(type(name) is int for name in names) else names


def _class_named(name: object, rows: list[Label]) -> Any:
    if name == "null" and name not in rows:
        return NO_ANSWER
    number = whole_number(str(name)) if all(type(label) is int for label in rows) else None
    return name if number is None else number


def _is_null(value: object) -> bool:
    return unwrapped(value) is None or bool(value != value)


def _ends_in_sums(counts: NDArray[Any]) -> bool:
    try:
        numbers = counts.astype(float)
    except (TypeError, ValueError):
        return False
    return np.allclose(numbers[:-1].sum(0), numbers[-1], rtol=1e-9, atol=0)
