"""What Dask and Spark share: which column goes where, checked on the driver, and counting a partition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np

from ._errors import BadRow, listed, quoted
from ._inputs.containers import to_array
from ._inputs.labels import unwrapped
from ._inputs.names import labels_within
from ._inputs.readers import ABSENT, Reader
from ._kernels.table import Limbs
from ._state.accumulator import Accumulator
from ._state.seam import describe, seam

By = str | Sequence[str] | Mapping[str, str] | None
# Where one of a row's values lies: in a column, in one for each class, or in one for each model.
Source = str | Sequence[str] | Mapping[str, str]


@dataclass(frozen=True)
class Job:
    """An empty template and the names of its columns: all that a task needs. Tasks never change it."""

    template: Accumulator
    sources: dict[str, Source]
    w: str | None
    by: dict[str, str]
    at: str | None
    count: str | None

    @property
    def keys(self) -> list[str]:
        """The columns whose values make rows alike or not: all but those of weight, time and count."""
        return [*(name for source in self.sources.values() for name in _names(source)), *self.by.values()]

    @property
    def columns(self) -> list[str]:
        """The columns to read, each once."""
        return list(
            dict.fromkeys(self.keys + [name for name in (self.w, self.at, self.count) if name is not None])
        )

    def counted(self, table: Any, repeats: Any = None, sums: Limbs | None = None) -> Accumulator:
        """A new accumulator with the rows of a pandas frame or an Arrow table; see Batch for the rest."""
        counted = self.template.empty()
        if not len(table):  # An empty partition's columns may have any type.
            return counted
        w, at, by, count = (
            _taken(table, source) for source in (self.w, self.at, self.by or None, self.count)
        )
        columns, counts = (
            {role: _taken(table, source) for role, source in self.sources.items()},
            seam(counted),
        )
        try:
            batch = counts.read_batch(columns, w, at=at, by=by, count=count if repeats is None else repeats)
            batch.sums = sums
            counts.add_batch(batch)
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
    template: Accumulator,
    y_true: str | None = None,
    y_pred: Source | None = None,
    score: Source | None = None,
    w: str | None = None,
    by: By = None,
    at: str | None = None,
    cluster: str | None = None,
    count: str | None = None,
) -> Job:
    """Refuse, before any task starts, whatever the template shows to be wrong."""
    if not isinstance(template, Accumulator):
        raise TypeError(f"template is {quoted(template)}; give one accumulator, such as ConfusionMatrix().")
    template, described = template.empty(), describe(template)
    template.merge(template)  # Refuses a Rolling.
    if described.timed and at is None:
        raise TypeError("A TimeWindow needs each row's own time, as tasks run at any time; name it with at=.")
    # Without by, the columns have the slices' own names.
    described.check_given(at=at is not None, by=by is not None or bool(described.slice_names))
    named = seam(template).named(*(ABSENT if s is None else s for s in (y_true, y_pred, score, cluster)))
    sources = {role: _checked(role, source, described.columns[role]) for role, source in named.items()}
    return Job(template, sources, w, _slice_columns(described.slice_names, by), at, count)


def check_columns(job: Job, available: list[str]) -> None:
    for role, source in {**job.sources, "by": job.by, "w": job.w, "at": job.at, "count": job.count}.items():
        for name in () if source is None else _names(source):
            _check_column(role, name, available)


def _names(source: Source) -> list[Any]:
    if isinstance(source, Mapping):
        return list(source.values())
    return list(source) if isinstance(source, list | tuple) else [source]


def _taken(table: Any, source: Source | None) -> Any:
    if isinstance(source, Mapping):
        return {key: table[name] for key, name in source.items()}
    if isinstance(source, list):
        return np.column_stack([to_array(table[name], name) for name in source])
    return None if source is None else table[source]


def _checked(role: str, source: Any, reader: Reader) -> Source:
    """Columns for each class come in the order of the labels. Those named for the labels go by name."""
    if isinstance(source, Mapping) and not reader.parts:
        reader.many({key: [] for key in source}, role)  # Refuses keys that it does not know.
        return dict(source)
    if not isinstance(source, list | tuple | Mapping):
        return source  # type: ignore[no-any-return]
    if not reader.parts:
        raise TypeError(f"{role} is {quoted(source)}, but takes the name of one column, or a dict by model.")
    labels = labels_within(source, reader.parts)
    if not len(source) == len(set(source)) == len(reader.parts) or (
        isinstance(source, Mapping) and not labels
    ):
        raise ValueError(f"{role} is {quoted(source)}; name a column for each of {listed(reader.parts)}.")
    by_label = dict(zip(labels or reader.parts, _names(source), strict=True))
    return [by_label[label] for label in reader.parts]


def _slice_columns(names: tuple[str, ...], by: Any) -> dict[str, str]:
    """The column for each slice name."""
    if by is None:
        return {name: name for name in names}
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
