"""The checks on what a Monitor is given. They run at the call, on half a row, and never touch the store."""

import json
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._errors import at_row, quoted
from .._inputs.batch import Row, Values, check_lengths
from .._inputs.columns import each_row
from .._inputs.containers import is_single, to_column
from .._inputs.keys import read_key_columns, read_keys
from .._inputs.readers import ABSENT
from .._inputs.times import as_time, check_not_future, now, read_times
from .._kernels.coded import Coded
from .._state.commit import commit
from .evidence import Key
from .ids import as_id, read_ids
from .shape import Shape

_REMEMBERED = 16_384  # labels and places that need no second check
_PLAIN = (int, str, bool)  # types whose equal values are the same label


class Call(NamedTuple):
    """The checked rows of one call: (id, at, keys, prediction), or else (id, label)."""

    predicts: bool
    rows: list[tuple[Any, ...]]

    def encoded(self) -> list[Any]:
        """With the values as JSON. The writer's thread does this, so that no request pays for it."""
        if self.predicts:
            return [(id, at, _keys_as_json(keys), _as_json(value)) for id, at, keys, value in self.rows]
        return [(id, _as_json(label)) for id, label in self.rows]


class Intake:
    def __init__(self, shape: Shape, places: Iterable[tuple[int, str]]) -> None:
        self._shape, self._template, self._leaf = shape, shape.template, shape.template._leaf
        self._names, self._grain = shape.template._slice_names, shape.template._grain
        # What is known to pass, with its one spelling: labels by their column, and slice keys.
        self._labels: dict[str, dict[Any, Any]] = {name: {} for name in self._leaf._inputs}
        self._keys: dict[Any, Key] = {}
        # It counts nothing, and holds just the slices and steps seen, by which to apply max_slices.
        self._slices: Any = shape.template.empty()
        self._placed: set[tuple[int, Key]] = set()
        self._place([(at, tuple(json.loads(keys))) for at, keys in places], capped=False)

    def prediction(self, id: Any, y_pred: Any, score: Any, at: Any, by: Any) -> Call:
        id, columns = as_id(id), self._shape.columns
        if len(columns) == 1 and score is ABSENT and y_pred is not ABSENT:
            prediction = self._one(columns[0], y_pred)
        elif (
            len(columns) == 2 and score is not ABSENT and (label := self._known("y_pred", y_pred)) is not None
        ):
            prediction = label, self._one("score", score)
        else:
            values = self._checked(self._named(y_pred, score))
            prediction = values if columns[1:] else values[0]
        if at is None:
            at = now()
        else:
            at = as_time(_from_iso(at), zone=self._template._zone)
            check_not_future(at, self._shape.max_future)
        keys = self._keys.get(by) if type(by) in _PLAIN or by is ABSENT else None
        if keys is None:
            keys = self._read_keys(by)
        if keys and (at - at % self._grain if self._grain else 0, keys) not in self._placed:
            self._place([(at, keys)])
        return Call(True, [(id, at, keys, prediction)])

    def label(self, id: Any, y_true: Any) -> Call:
        return Call(False, [(as_id(id), self._one("y_true", y_true))])

    def predictions(self, ids: Any, y_pred: Any, score: Any, at: Any, by: Any) -> Call:
        self._template._check_given(False, by is not None)
        ids = read_ids(ids)
        values = self._checked_columns(ids, self._named(y_pred, score))
        times = read_times(_column_from_iso(at), len(ids), self._template._zone)
        names = self._names
        columns = read_key_columns(by, names, len(ids)) if names else {}
        check_lengths({"ids": ids, "at": times} | {f"by {name!r}": keys for name, keys in columns.items()})
        try:
            check_not_future(int(times.max(initial=0)), self._shape.max_future)
        except ValueError as error:
            raise at_row(times.argmax(), error) from None
        at, keys = times.tolist(), [()] * len(ids)
        if names:
            keys = list(zip(*(column.tolist() for column in columns.values()), strict=True))
            self._place(zip(at, keys, strict=True))
        return Call(True, list(zip(ids, at, keys, values, strict=True)))

    def labels(self, ids: Any, y_true: Any) -> Call:
        ids = read_ids(ids)
        return Call(False, list(zip(ids, self._checked_columns(ids, {"y_true": y_true}), strict=True)))

    def _named(self, y_pred: Any, score: Any) -> Values:
        named = self._template._named(None, y_pred, score)
        del named["y_true"]
        if len(named) < len(self._shape.columns):
            raise TypeError(f"A monitor needs each row's {' and '.join(self._shape.columns)}; give them all.")
        return named if len(named) == 1 else {name: named[name] for name in self._shape.columns}

    def _known(self, name: str, given: Any) -> Any:
        return self._labels[name].get(given) if type(given) in _PLAIN else None

    def _one(self, name: str, given: Any) -> Any:
        if (reader := self._leaf._inputs[name]).labels is None:
            return reader.one(given, name)
        known = self._known(name, given)
        return self._checked({name: given})[0] if known is None else known

    def _read_keys(self, by: Any) -> Key:
        self._template._check_given(False, by is not ABSENT and (by is not None or bool(self._names)))
        keys = tuple(read_keys(by, self._names).values()) if self._names else ()
        if (type(by) in _PLAIN or by is ABSENT) and len(self._keys) < _REMEMBERED:
            self._keys[by] = keys
        return keys

    def _checked(self, given: Values) -> tuple[Any, ...]:
        """Each value in its one spelling. Whether labels go with those of other rows is settled later."""
        values = self._leaf._read_values(given)
        if not self._leaf._is_skipped(values):
            for name, value in values.items():
                self._check_labels(name, value)
        return tuple(values.values())

    def _checked_columns(self, ids: Sequence[Any], given: Values) -> list[Any]:
        readers = self._leaf._inputs
        columns = {name: readers[name].many(column, name) for name, column in given.items()}
        check_lengths({"ids": ids, **columns})
        lists = {name: column.tolist() for name, column in columns.items()}
        rows: list[Any] = list(zip(*lists.values(), strict=True))
        try:
            for name, values in lists.items():
                if check := readers[name].check:
                    check(columns[name])
                if readers[name].labels:
                    for value in set(values) if isinstance(columns[name], Coded) else values:
                        if not self._leaf._is_skipped({name: value}):
                            self._check_labels(name, value)
        except ValueError:  # Find the row, unless it is one that is skipped and so needs no score.
            rows = each_row(rows, lambda row: self._checked(dict(zip(lists, row, strict=True))))
        return rows if len(lists) > 1 else [value for (value,) in rows]

    def _check_labels(self, name: str, value: Any) -> None:
        if self._leaf._inputs[name].labels and self._known(name, value) is None:
            self._leaf._check_labels(self._leaf._labels_of({name: value}), {})
            if type(value) in _PLAIN and len(self._labels[name]) < _REMEMBERED:
                self._labels[name][value] = value

    def _place(self, rows: Iterable[tuple[int, Key]], capped: bool = True) -> None:
        """Take in these times and keys, or refuse them all if they make too many slices."""
        grain, slices = self._grain, self._slices
        if new := {(at - at % grain if grain else 0, keys) for at, keys in rows} - self._placed:
            by = ((at, dict(zip(slices._slice_names, keys, strict=True))) for at, keys in new)
            paths = {slices._path(Row({}, 1.0, at, keys)) for at, keys in by}
            with slices._lock:
                commit(slices._plan_growth(paths, (), lambda _: 0, "all" if capped else "none", list))
            if len(self._placed) > _REMEMBERED:
                self._placed = set()
            self._placed |= new


def _from_iso(at: Any) -> Any:
    if not isinstance(at, str):
        return at
    with suppress(ValueError):
        if not at.isdigit():  # Epoch milliseconds can look like a date and a time run together.
            return datetime.fromisoformat(at.strip())
    raise ValueError(
        f'at is {quoted(at)}; write it as in "2025-03-01T09:30:00Z", or give a datetime or a number.'
    )


def _column_from_iso(at: Any) -> Any:
    if is_single(at):
        return _from_iso(at)
    # Only text is converted here, since a column of times may know its zone.
    column = to_column(at := at if hasattr(at, "__len__") else list(at), "at")
    is_text = column.dtype.kind in "OUT" and any(isinstance(value, str) for value in column)
    return np.array(each_row(column.astype(object), _from_iso), object) if is_text else at


_keys_as_json = lru_cache(_REMEMBERED)(json.dumps)


def _as_json(value: Any) -> str:
    """What json.dumps gives, but several times as fast for the usual values."""
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return repr(value)
    return f"[{', '.join(map(_as_json, value))}]" if type(value) is tuple else json.dumps(value)
