"""The error for one bad row of a batch, and how values are quoted in messages."""

import reprlib
from collections.abc import Collection
from itertools import islice

import numpy as np

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 80


class BadRow(ValueError):
    """A refused row. `row` is its position in the batch, counted from 0."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(row, reason)
        self.row, self.reason = row, reason

    def __str__(self) -> str:
        return f"Row {self.row}: {self.reason}"


class BadRowType(BadRow, TypeError):
    """A row refused for the type of a value."""


def at_row(row: int | np.integer, error: Exception) -> BadRow:
    """The error that a rule raised for a single value, placed in its batch."""
    return (BadRowType if isinstance(error, TypeError) else BadRow)(int(row), str(error))


def quoted(value: object) -> str:
    return _SHORT.repr(value.item() if isinstance(value, np.number | np.str_) else value)


def listed(values: Collection[object], most: int = 10) -> str:
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(quoted, islice(values, most))) + rest
