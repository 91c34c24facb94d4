"""What Dask and Spark share: which column goes where, checked on the driver, and counting a partition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np

from ._counters.multiclass import MulticlassScores
from ._errors import BadRow, listed, quoted
from ._inputs.containers import to_array
from ._inputs.labels import unwrapped
from ._state.accumulator import Accumulator

By = str | Sequence[str] | Mapping[str, str] | None


@dataclass(frozen=True)
class Job:
    """An empty template and the names of its columns: all that a task needs. Tasks never change it."""

    template: Accumulator
    y_true: str
    y_pred: list[str]  # One column, or one for each class.
    w: str | None
    by: dict[str, str]
    at: str | None

    @property
    def columns(self) -> list[str]:
        """The columns to read, each once."""
        optional = [name for name in (self.w, self.at) if name is not None]
        return list(dict.fromkeys([self.y_true, *self.y_pred, *self.by.values(), *optional]))

    def count(self, table: Any, repeats: Any = None) -> Accumulator:
        """A new accumulator with the rows of a pandas frame or an Arrow table, each `repeats` times."""
        counted = self.template.empty()
        if not len(table):  # An empty partition's columns may have any type.
            return counted
        if len(self.y_pred) > 1:
            y_pred = np.column_stack([to_array(table[name], name) for name in self.y_pred])
        else:
            y_pred = table[self.y_pred[0]]
        context = {} if self.at is None else {"at": table[self.at]}
        if self.by:
            context["by"] = {name: table[column] for name, column in self.by.items()}
        try:
            if repeats is None:
                weights = None if self.w is None else table[self.w]
                counted.update_many(table[self.y_true], y_pred, weights, **context)
            else:
                counted._add_repeated(table[self.y_true], y_pred, repeats, **context)
        except BadRow as error:
            raise self._refusal(table, error) from None
        return counted

    def _refusal(self, table: Any, error: BadRow) -> Exception:
        """Engines cut and join partitions as they like, so only its values let a user find the row."""
        row = table.take([error.row])
        values = ", ".join(f"{name}={quoted(unwrapped(next(iter(row[name]))))}" for name in self.columns)
        kind = TypeError if isinstance(error, TypeError) else ValueError
        return kind(f"In a row with {values}: {error.reason}")


def plan(
    available: list[str],
    template: Accumulator,
    y_true: str,
    y_pred: str | Sequence[str],
    w: str | None,
    by: By,
    at: str | None,
) -> Job:
    """Refuse, before any task starts, whatever the template and the frame's column names show to be wrong."""
    if not isinstance(template, Accumulator):
        raise TypeError(f"template is {quoted(template)}; give one accumulator, such as ConfusionMatrix().")
    template._check_mergeable()
    if template._timed and at is None:
        raise TypeError("A TimeWindow needs each row's own time, as tasks run at any time; name it with at=.")
    if at is not None and not template._timed:
        raise TypeError("at is given, but nothing here keeps time; drop it, or add a TimeWindow.")
    predicted = _predicted_columns(y_pred, template)
    keys = _slice_columns(template._slice_names, by)
    roles = {"y_true": [y_true], "y_pred": predicted, "by": list(keys.values())}
    roles |= {role: [name] for role, name in (("w", w), ("at", at)) if name is not None}
    for role, names in roles.items():
        for name in names:
            _check_column(role, name, available)
    return Job(template.empty(), y_true, predicted, w, keys, at)


def _predicted_columns(columns: Any, template: Accumulator) -> list[str]:
    """One column, or one for each class in the order of the labels. Those named for the labels go by name."""
    if not isinstance(columns, list | tuple):
        return [columns]
    leaf = template._leaf
    if not isinstance(leaf, MulticlassScores):
        raise TypeError(f"y_pred is {quoted(columns)}, but a {leaf._kind} takes the name of one column.")
    named = {str(column): column for column in columns}
    if not len(columns) == len(named) == len(leaf.labels):
        raise ValueError(f"y_pred is {quoted(columns)}; name a column for each of {listed(leaf.labels)}.")
    labels = list(map(str, leaf.labels))
    return [named[label] for label in labels] if set(named) == set(labels) else list(columns)


def _slice_columns(names: tuple[str, ...], by: Any) -> dict[str, str]:
    """The column for each slice name."""
    if by is None:
        return {name: name for name in names}
    if not names:
        raise TypeError("by is given, but nothing here is sliced; drop it, or add a Sliced.")
    if not isinstance(by, Mapping):
        columns = list(by) if isinstance(by, list | tuple) else [by]
        # Several columns are never paired by position, which would swap two slices without a word.
        if len(names) == len(columns) == 1:
            return {names[0]: columns[0]}
        if all(isinstance(column, str) for column in columns):
            by = {column: column for column in columns}
    if not isinstance(by, Mapping) or set(by) != set(names):
        raise ValueError(
            f"The template is sliced by {listed(names)}, but by has {listed(by)}; "
            "give those names, or a dict from each of them to its column."
        )
    return dict(by)


def _check_column(role: str, name: object, available: list[str]) -> None:
    if not isinstance(name, str | int):
        raise TypeError(f"{role} is a {type(name).__name__}; give the name of a column of the frame.")
    if name not in available:
        near = get_close_matches(str(name), map(str, available), 1)
        remedy = f"did you mean {near[0]!r}?" if near else f"it has {listed(available, 40)}."
        raise ValueError(f"{role} is {quoted(name)}, but the frame has no such column; {remedy}")
    if available.count(name) > 1:
        raise ValueError(f"{role} is {quoted(name)}, but the frame has several such columns; rename one.")
