"""What every wrapper shares: a template, and rows that bring a time and slice keys."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Generic, Self, TypeVar

import numpy as np

from .._errors import BadRow, listed, quoted
from .._inputs.batch import Batch, Row
from .._inputs.columns import read_labels
from .._inputs.grouping import grouped
from .._inputs.labels import Label, as_label
from .._inputs.times import as_time, now, read_times
from .._inputs.weights import as_weight
from .._kernels.coded import Coded
from .._state.accumulator import Accumulator
from .._state.leaf import Leaf
from .._state.saved import Missing, State, from_dict

A = TypeVar("A", bound=Accumulator)

DEEPEST = 8
_NOT_GIVEN: Any = object()  # None is a slice key: the missing one.


class Wrapper(Accumulator, Generic[A]):
    def __init__(self, template: A) -> None:
        if not isinstance(template, Accumulator):
            raise TypeError(
                f"template is {quoted(template)}; give an accumulator, such as ConfusionMatrix()."
            )
        self._depth: int = getattr(template, "_depth", 0) + 1
        if self._depth > DEEPEST:
            raise ValueError(f"Wrappers nest {DEEPEST} deep at most; give one Sliced several names in by.")
        self._template = template.empty()
        self._takes_repeats, self._grain = template._takes_repeats, template._grain
        self._missing, self._slice_names, self._timed = (
            template._missing,
            template._slice_names,
            template._timed,
        )

    def update(
        self, y_true: Any, y_pred: Any, w: float = 1.0, *, at: Any = None, by: Any = _NOT_GIVEN
    ) -> None:
        """Count one prediction, with its time `at` (by default now) and its slice's key `by`."""
        row = self._row(y_true, y_pred, w, at, by)
        with self._lock:
            self._add_row(row)

    def revert(
        self, y_true: Any, y_pred: Any, w: float = 1.0, *, at: Any = None, by: Any = _NOT_GIVEN
    ) -> None:
        """Undo the `update` that had these arguments. Rows that it pushed out do not come back."""
        row = self._row(y_true, y_pred, w, at, by)
        with self._lock:
            self._remove_row(row)

    def update_many(self, y_true: Any, y_pred: Any, w: Any = None, *, at: Any = None, by: Any = None) -> None:
        """Count a batch, whole or not at all. `at` and `by` hold a value for each row, or one for them all.

        With several slice names, `by` is a data frame or a dict of columns.
        """
        batch = self._batch(y_true, y_pred, w, at, by)
        shrunk = grouped(batch, self._grain) if self._takes_repeats else None
        with self._lock:
            if shrunk is not None:
                with suppress(BadRow):
                    return self._add_batch(shrunk)
            self._add_batch(batch)

    def _row(self, y_true: Any, y_pred: Any, w: Any, at: Any, by: Any) -> Row:
        self._check_given(at is not None, by is not _NOT_GIVEN)
        time = None if not self._timed else now() if at is None else as_time(at)
        return Row(y_true, y_pred, as_weight(w), time, self._read_keys(by) if self._slice_names else {})

    def _read_keys(self, by: Any) -> dict[str, Label | None]:
        names = self._slice_names
        if isinstance(by, tuple | list) and len(by) == len(names):
            by = dict(zip(names, by, strict=True))
        return {name: as_label(key, f"the key {name!r}") for name, key in self._by_name(by).items()}

    def _batch(self, y_true: Any, y_pred: Any, w: Any, at: Any = None, by: Any = None) -> Batch:
        self._check_given(at is not None, by is not None)
        batch = self._leaf._batch(y_true, y_pred, w)
        if self._timed and _is_single(at):
            batch.at = np.full(len(batch), now() if at is None else as_time(at))
        elif self._timed:
            batch.at = read_times(at)
        for name, keys in self._by_name(by).items() if self._slice_names else ():
            column = Coded(np.zeros(len(batch), np.uint8), [keys]) if _is_single(keys) else keys
            batch.by[name] = read_labels(column, f"the key {name!r}")
        batch.check_lengths()
        return batch

    def _check_given(self, at: bool, by: bool) -> None:
        if at and not self._timed:
            raise TypeError("at is given, but nothing here keeps time; drop it, or add a TimeWindow.")
        if by and not self._slice_names:
            raise TypeError("by is given, but nothing here is sliced; drop it, or add a Sliced.")
        if self._slice_names and not by:
            raise TypeError(f"The rows are sliced by {listed(self._slice_names)}; give their keys as by=.")

    def _by_name(self, by: Any) -> dict[str, Any]:
        names = self._slice_names
        columns = by if isinstance(by, Mapping) else getattr(by, "column_names", getattr(by, "columns", None))
        if columns is None and len(names) == 1:
            return {names[0]: by}
        if columns is None or any(name not in columns for name in names):
            given = quoted(by) if columns is None else listed(list(columns))
            raise ValueError(f"by has {given}, but needs a dict or a data frame with {listed(names)}.")
        return {name: by[name] for name in names}

    @property
    def _leaf(self) -> Leaf:
        return self._template._leaf

    def _check_mergeable(self) -> None:
        self._template._check_mergeable()

    def _settings(self) -> State:
        return {"template": self._template.to_dict()}

    @classmethod
    def _from_settings(cls, settings: State, missing: Missing) -> Self:
        return cls(**settings | {"template": from_dict(settings["template"], missing)})


def _is_single(value: Any) -> bool:
    return isinstance(value, str) or not (hasattr(value, "__len__") or hasattr(value, "__iter__"))
