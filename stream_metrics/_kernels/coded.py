"""A column of labels held as integers, so that rules run once a distinct value and not once a row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .backend import factorize

Rows = NDArray[Any] | slice


@dataclass(frozen=True, slots=True)
class Coded:
    """Row i holds ``values[codes[i]]``. Without `values`, the codes are themselves the labels."""

    codes: NDArray[Any]
    values: Sequence[Any] | None = None

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Rows) -> "Coded":
        return Coded(self.codes[rows], self.values)

    def tolist(self) -> list[Any]:
        codes: list[int] = self.codes.astype(np.int64, copy=False).tolist()
        return codes if self.values is None else [self.values[code] for code in codes]

    def distinct(self) -> tuple[NDArray[np.int32], list[Any]]:
        """Codes into a list of just the values that occur, in order of first appearance."""
        codes, used = factorize(np.ascontiguousarray(self.codes, np.int64))
        if self.values is None:
            return codes, used.tolist()
        values = [self.values[code] for code in used.tolist()]
        places = {value: place for place, value in enumerate(dict.fromkeys(values))}
        if len(places) < len(values):  # Two spellings of one label, such as None and NaN.
            codes = np.array([places[value] for value in values], np.int32)[codes]
        return codes, list(places)

    def equals(self, label: object) -> Any:
        """A mask of the rows that hold this label; None finds the missing ones."""
        if self.values is not None:
            return np.array([value == label for value in self.values], bool)[self.codes]
        if isinstance(label, int) and -(2**63) <= label < 2**63:
            return np.equal(self.codes, label)
        return np.zeros(len(self), bool)

    @property
    def may_be_missing(self) -> bool:
        return self.values is not None and None in self.values
