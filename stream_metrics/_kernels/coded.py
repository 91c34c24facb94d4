"""A column of labels held as integers, so that rules run once a distinct value and not once a row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .backend import decoded_rows, distinct_rows
from .table import Codes

Rows = NDArray[Any] | slice


@dataclass(slots=True, eq=False)
class Coded:
    """Row i holds ``values[codes[i]]``. Without `values`, the codes are themselves the labels."""

    codes: NDArray[Any]
    values: Sequence[Any] | None = None

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Rows) -> "Coded":
        return Coded(self.codes[rows], self.values)

    def tolist(self) -> list[Any]:
        return self.decoded(self.codes.astype(np.int64, copy=False).tolist())

    def decoded(self, codes: list[int]) -> list[Any]:
        return codes if self.values is None else list(map(self.values.__getitem__, codes))

    def distinct(self) -> tuple[Codes, list[Any]]:
        """Codes into a list of just the values that occur, in order of first appearance."""
        codes, used = distinct_rows([self.codes])
        values = self.decoded(used[:, 0].tolist())
        return (codes, values) if self.values is None else _without_repeats(codes, values)

    def equals(self, label: object) -> Any:
        """A mask of the rows that hold this label; None finds the missing ones."""
        if self.values is not None:
            return np.array([value == label for value in self.values], bool)[self.codes]
        if isinstance(label, int) and -(2**63) <= label < 2**63:
            return np.equal(self.codes, bool(label) if label in (0, 1) else label)
        return np.zeros(len(self), bool)

    def __eq__(self, other: object) -> Any:
        """A mask, so that one expression serves a row's labels and a batch's columns of them."""
        if not isinstance(other, Coded):
            return self.equals(other)
        codes, pairs = combined([self, other])
        return np.array([ours == theirs for ours, theirs in pairs], bool)[codes]

    def __ne__(self, other: object) -> Any:
        return ~(self == other)

    @property
    def may_be_missing(self) -> bool:
        return self.values is not None and None in self.values


def numbered(columns: Sequence[Coded]) -> tuple[Codes, NDArray[np.int64]]:
    """Each row's place among the distinct rows, and the codes of those in order of first appearance."""
    return distinct_rows([column.codes for column in columns])


def combined(columns: Sequence[Coded]) -> tuple[Codes, list[tuple[Any, ...]]]:
    """`Coded.distinct` for several columns, whose values come as tuples."""
    codes, used = distinct_rows([column.codes for column in columns])
    keys = decoded_rows(used, values := [column.values for column in columns])
    return (codes, keys) if values.count(None) == len(values) else _without_repeats(codes, keys)


def _without_repeats(codes: Codes, values: list[Any]) -> tuple[Codes, list[Any]]:
    if len(set(values)) == len(values):
        return codes, values
    # Two spellings of one label, such as None and NaN.
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    return np.array([places[value] for value in values], np.int32)[codes], list(places)
