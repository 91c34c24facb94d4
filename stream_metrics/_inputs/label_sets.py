"""The rule for a row's set of labels, and columns of such sets."""

from collections.abc import Collection, Iterable, Mapping, Set
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import BadRow, at_row, quoted
from .._kernels.coded import Coded, Rows
from .columns import each_row, read_labels
from .containers import column_names, to_array
from .labels import NO_ANSWER, Label, as_label, check_same_kind, unwrapped
from .names import labels_of
from .readers import Reader

Declared = Collection[Label] | None
_PLAIN = set[type](), {int}, {str}  # the types in a set whose labels have their one spelling
_AMBIGUOUS = "may be indicators or labels; give sets, or declare labels=[...] and give a 2-D indicator array."


class _Read(list[Label]):
    """Labels that have been read, so that reading them again cannot take them for indicators."""


@dataclass(frozen=True, slots=True)
class LabelSets:
    """Row i holds ``sizes[i]`` distinct `labels` from ``starts[i]`` on, unless it is `missing`."""

    labels: Coded
    starts: NDArray[np.int64]
    sizes: NDArray[np.int64]
    missing: NDArray[np.bool_]
    may_be_missing = True

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: Rows) -> "LabelSets":
        return LabelSets(self.labels, self.starts[rows], self.sizes[rows], self.missing[rows])

    def entries(self) -> tuple[NDArray[np.int64], Coded]:
        """The row and the label of each member of each set."""
        rows = np.repeat(np.arange(len(self)), self.sizes)
        shifts = self.starts - (self.sizes.cumsum() - self.sizes)
        return rows, self.labels[np.arange(len(rows)) + shifts[rows]]

    def equals(self, label: object) -> NDArray[np.bool_]:
        """A mask of the rows that hold this label; None finds the missing ones."""
        if label is None:
            return self.missing
        rows, labels = self.entries()
        return np.bincount(rows[labels.equals(label)], minlength=len(self)) > 0

    def tolist(self) -> list[list[Label] | None]:
        rows = zip(self.starts.tolist(), self.sizes.tolist(), self.missing.tolist(), strict=True)
        return [
            None if gap else _Read(sorted(self.labels[at : at + size].tolist())) for at, size, gap in rows
        ]


def label_sets_reader(declared: Declared) -> Reader:
    return Reader(partial(as_label_set, declared=declared), partial(read_label_sets, declared=declared), iter)


def as_label_set(row: object, name: str, declared: Declared) -> list[Label] | None:
    """A row's distinct labels in order, or None if the row or one of its labels is missing."""
    if type(row) is set and {*map(type, row)} in _PLAIN:
        return _Read(sorted(row))
    if isinstance(row, str) and row == NO_ANSWER:
        return _Read([NO_ANSWER])
    members = row if isinstance(row, list | tuple | Set) else _members(row, name)
    if members is None:
        return None
    labels: set[Any] = {as_label(member, name) for member in members}
    if None in labels:
        return None
    if labels <= {-1, 0, 1} and not isinstance(members, Set | _Read):
        # A list is indicators only where it cannot be a list of labels.
        if declared and len(members) == len(declared) and -1 not in labels and not _within_0_1(declared):
            columns = labels_of(getattr(row, "keys", tuple)(), declared, name)
            return sorted(label for label, mark in zip(columns, members, strict=True) if as_label(mark))
        one_each = hasattr(row, "shape") and len(members) == len(declared or ()) > 1
        if one_each or len(labels) < len(members) or any(isinstance(m, bool | np.bool_) for m in members):
            raise ValueError(f"{name} is {quoted(members)}, which {_AMBIGUOUS}")
    try:
        return _Read(sorted(labels))
    except TypeError:
        check_same_kind(*{type(label): label for label in labels}.values())
        raise


def read_label_sets(column: object, name: str, declared: Declared) -> LabelSets:
    if hasattr(column, "tocsr") or len(getattr(column, "shape", ())) > 1:
        return _from_indicators(column, name, declared)
    if isinstance(column, str | bytes | Mapping | Set) or not isinstance(column, Iterable):
        raise TypeError(f"{name} is {quoted(column)}; give a list of sets, or use update for one row.")
    rows: Any = _as_list(column)
    sets = each_row(rows, lambda row: as_label_set(row, name, declared))
    both = len(sets) > 1 and all(labels == [0, 1] for labels in sets)
    if both and (not declared or _within_0_1(declared)) and not isinstance(rows[0], Set):
        raise ValueError(f"Each row of {name} is a 0 and a 1, which {_AMBIGUOUS}")
    sizes = np.array([len(labels or ()) for labels in sets], np.int64)
    members = read_labels(chain.from_iterable(filter(None, sets)), name)
    return LabelSets(members, sizes.cumsum() - sizes, sizes, np.array([row is None for row in sets], bool))


def _within_0_1(labels: Collection[Label]) -> bool:
    return all(label in (0, 1) for label in labels)


def _as_list(values: Any) -> list[Any]:
    convert = next((name for name in ("to_pylist", "to_list", "tolist") if hasattr(values, name)), None)
    return list(getattr(values, convert)() if convert else values)


def _members(row: object, name: str) -> list[Any] | None:
    if hasattr(row, "as_py"):
        row = row.as_py()
    one_axis = len(getattr(row, "shape", (0,))) == 1
    if one_axis and isinstance(row, Iterable) and not isinstance(row, str | bytes | Mapping):
        return _as_list(row)
    if (value := unwrapped(row)) is None or (isinstance(value, float) and value != value):
        return None
    raise TypeError(f"{name} is {quoted(row)}; give the set or list of the row's labels, even if it has one.")


def _from_indicators(matrix: Any, name: str, declared: Declared) -> LabelSets:
    shape = tuple(matrix.shape)
    if not declared or shape[1:] != (len(declared),):
        raise ValueError(
            f"{name} has shape {shape}, but indicators need a column for each declared label "
            f"({len(declared or ())} here); pass labels=[...] in the columns' order, or give a list of sets."
        )
    labels = labels_of(column_names(matrix), declared, name)
    if hasattr(matrix, "tocsr"):
        entries = matrix.tocsr(copy=True)
        entries.sum_duplicates()
        rows, columns, values = entries.tocoo().row, entries.indices, entries.data
    else:
        array = to_array(matrix, name)
        rows, columns = np.nonzero(array if array.dtype.kind in "biuf" else np.ones(shape, bool))
        values = array[rows, columns]
    remedy = "indicators are 0 or 1. Apply a threshold to scores, and give rows of labels as sets."
    try:
        marks = read_labels(values, name)
        present, gaps = marks.equals(1), marks.equals(None)
        if (wrong := ~(present | gaps | marks.equals(0))).any():
            raise BadRow(wrong.argmax(), remedy)
    except BadRow as error:
        raise at_row(
            rows[error.row], ValueError(f"{name} has {quoted(values[error.row])}; {remedy}")
        ) from None
    sizes, missing = (np.bincount(rows[mask], minlength=shape[0]) for mask in (present, gaps))
    return LabelSets(Coded(columns[present], labels), sizes.cumsum() - sizes, sizes, missing > 0)
