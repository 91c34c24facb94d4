"""Errors and warnings with fields, and how values are quoted in their messages."""

import reprlib
import sys
import warnings
from collections.abc import Callable, Collection
from itertools import islice
from typing import Any

import numpy as np

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 80


class Advised(Exception):
    """A cause and its remedy, kept apart.

    `argument` names the argument that the remedy speaks of, so that a caller who offers that choice under
    another name, as the command does, can put a remedy of its own after the cause.
    """

    def __init__(self, cause: str, remedy: str, argument: str) -> None:
        super().__init__(f"{cause}; {remedy}.")
        self.cause, self.remedy, self.argument = cause, remedy, argument


class Refusal(Advised, ValueError):
    """A value or a setting that cannot be taken."""

    def __reduce__(self) -> tuple[Any, ...]:
        return ValueError, self.args  # This class is private, so no pickle may name it.


class BadOption(Refusal, TypeError):
    """An option that a metric does not take, or one that it needs and was not given."""


class Doubt(Advised, UserWarning):
    """Something that can be counted, but looks like a slip."""


class BadRow(ValueError):
    """A refused row of a batch. `row` is its position, counted from 0, and `reason` says what is wrong."""

    # What the rule raised for the single value, with its fields.
    error: Exception | None = None

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(row, reason)
        self.row, self.reason = row, reason

    def __str__(self) -> str:
        return f"Row {self.row}: {self.reason}"


class BadRowType(BadRow, TypeError):
    """A row refused for the type of a value."""


def at_row(row: int | np.integer, error: Exception) -> BadRow:
    """The error that a rule raised for a single value, placed in its batch."""
    placed = (BadRowType if isinstance(error, TypeError) else BadRow)(int(row), str(error))
    placed.error = error
    return placed


def warn(message: str | Doubt) -> None:
    """Warn at the caller's line, however deep in the library the cause was found."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("stream_metrics."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def quoted(value: object) -> str:
    return _SHORT.repr(value.item() if isinstance(value, np.number | np.str_) else value)


def listed(values: Collection[object], most: int = 10, spell: Callable[[Any], str] = quoted) -> str:
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(spell, islice(values, most))) + rest
