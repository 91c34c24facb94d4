"""The checks on what a Monitor is given. They run at the call, on half a row, and never touch the store.

Values become JSON here, so that no row in the queue is one that cannot be written.
"""

import json
import math
from collections.abc import Iterable, Sized
from contextlib import suppress
from itertools import repeat
from typing import Any

import numpy as np

from .._errors import at_row
from .._inputs.batch import Values, check_lengths
from .._inputs.columns import each_row, read_numbers
from .._inputs.containers import is_single
from .._inputs.keys import read_key_columns, read_keys
from .._inputs.readers import ABSENT
from .._inputs.times import as_time, check_not_future, now, read_times
from .._inputs.weights import as_weight, check_weights
from .._kernels.coded import combined
from .._state.seam import seam
from .ids import as_id, read_ids
from .shape import Shape

_REMEMBERED = 16_384  # labels and places that need no second check
_PLAIN = (int, str, bool)  # types whose equal values are the same label
_LONGEST = 100_000  # characters of a label's or a key's JSON, so that a statement stays within every limit


# A prediction is (id, at, keys, prediction, worth), and a label (id, label, weight).
Recorded = tuple[Any, ...]
Call = Recorded | list[Recorded]


class Intake:
    def __init__(self, shape: Shape, places: Iterable[tuple[int, str]] = ()) -> None:
        self._shape, self._template, self._readers = shape, seam(shape.template), shape.description.columns
        self._grain, self._zone = shape.description.grain, shape.description.zone
        # What is known to pass, with its JSON: labels by their column, and slice keys.
        self._labels: dict[str, dict[object, str]] = {name: {} for name in self._readers}
        self._keys: dict[object, str] = {}
        # It counts nothing, and holds just the slices and steps seen, by which to apply max_slices.
        self._slices = seam(shape.template.empty())
        self._placed: set[tuple[int, str]] = set()
        self._place(places, capped=False)

    def prediction(self, id: Any, y_pred: Any, score: Any, at: Any, by: Any, w: Any) -> Call:
        id, columns = as_id(id), self._shape.columns
        if len(columns) == 1 and score is ABSENT and y_pred is not ABSENT:
            prediction = self.one(columns[0], y_pred)
        elif len(columns) == 2 and _is_finite(score) and (label := self._known("y_pred", y_pred)):
            prediction = f"[{label}, {self.one('score', score)}]"
        else:
            prediction = self._checked(self._named(y_pred, score))
        if at is None:
            at = now()
        else:
            check_not_future(at := self.time(at), self._shape.max_future)
        keys = (self._keys.get(by) if type(by) in _PLAIN or by is ABSENT else None) or self._read_keys(by)
        if self._shape.names and (at - at % self._grain if self._grain else 0, keys) not in self._placed:
            self._place([(at, keys)])
        return id, at, keys, prediction, _weight(w)

    def label(self, id: Any, y_true: Any, w: Any) -> Call:
        return as_id(id), self.one("y_true", y_true), _weight(w)

    def predictions(self, ids: Any, y_pred: Any, score: Any, at: Any, by: Any, w: Any) -> Call:
        self._shape.description.check_given(at=False, by=by is not None)
        ids, names = read_ids(ids), self._shape.names
        values, worths = self._checked_columns(ids, self._named(y_pred, score)), _weights(ids, w)
        times = read_times(at, len(ids), self._zone)
        columns = read_key_columns(by, names, len(ids)) if names else {}
        check_lengths({"ids": ids, "at": times} | {f"by {name!r}": keys for name, keys in columns.items()})
        try:
            check_not_future(int(times.max(initial=0)), self._shape.max_future)
        except ValueError as error:
            raise at_row(times.argmax(), error) from None
        at, keys = times.tolist(), ["[]"] * len(ids)
        if names and ids:
            codes, distinct = combined(list(columns.values()))
            keys = list(map([_label_as_json(key, "by") for key in distinct].__getitem__, codes.tolist()))
            self._place(zip(at, keys, strict=True))
        return list(zip(ids, at, keys, values, worths, strict=False))

    def labels(self, ids: Any, y_true: Any, w: Any) -> Call:
        ids = read_ids(ids)
        labels = self._checked_columns(ids, {"y_true": y_true})
        return list(zip(ids, labels, _weights(ids, w), strict=False))

    def one(self, name: str, given: Any) -> str:
        """The JSON of one column's value."""
        if (reader := self._readers[name]).labels is None:
            return _as_json(reader.one(given, name))
        return self._known(name, given) or self._checked({name: given})

    def time(self, given: Any, name: str = "at") -> int:
        return as_time(given, name, self._zone)

    def _named(self, y_pred: Any, score: Any) -> Values:
        named = self._template.named(None, y_pred, score)
        del named["y_true"]
        if len(named) < len(self._shape.columns):
            raise TypeError(f"A monitor needs each row's {' and '.join(self._shape.columns)}; give them all.")
        return {name: named[name] for name in self._shape.columns}

    def _known(self, name: str, given: Any) -> str | None:
        return self._labels[name].get(given) if type(given) in _PLAIN else None

    def _read_keys(self, by: Any) -> str:
        names = self._shape.names
        self._shape.description.check_given(at=False, by=by is not ABSENT and (by is not None or bool(names)))
        keys = _label_as_json(tuple(read_keys(by, names).values()) if names else (), "by")
        if (type(by) in _PLAIN or by is ABSENT) and len(self._keys) < _REMEMBERED:
            self._keys[by] = keys
        return keys

    def _checked(self, given: Values) -> str:
        """One value, or the list of several. Whether labels go with those of other rows is settled later."""
        values, texts = self._template.read_values(given), []
        for name, value in values.items():
            texts.append(_label_as_json(value, name) if self._readers[name].labels else _as_json(value))
            # A row that will be skipped has had no check of its labels.
            if (
                type(value) in _PLAIN
                and None not in values.values()
                and len(self._labels[name]) < _REMEMBERED
            ):
                self._labels[name][value] = texts[-1]
        return f"[{', '.join(texts)}]" if len(texts) > 1 else texts[0]

    def _checked_columns(self, ids: Sized, given: Values) -> list[str]:
        columns = {name: self._readers[name].many(column, name) for name, column in given.items()}
        check_lengths({"ids": ids, **columns})
        try:
            texts = [self._column_as_json(name, column) for name, column in columns.items()]
        except ValueError:  # Find the row, unless it is one that is skipped and so needs no score.
            rows = list(zip(*(column.tolist() for column in columns.values()), strict=True))
            return each_row(rows, lambda row: self._checked(dict(zip(columns, row, strict=True))))
        return [f"[{', '.join(row)}]" for row in zip(*texts, strict=True)] if len(texts) > 1 else texts[0]

    def _column_as_json(self, name: str, column: Any) -> list[str]:
        if check := self._readers[name].check:
            check(column)
        if self._readers[name].labels is None:
            return list(map(_as_json, column.tolist()))
        return [self._known(name, label) or self._checked({name: label}) for label in column.tolist()]

    def _place(self, rows: Iterable[tuple[int, str]], capped: bool = True) -> None:
        """Take in these times and keys, or refuse them all if they make too many slices."""
        grain = self._grain
        if new := {(at - at % grain if grain else 0, keys) for at, keys in rows} - self._placed:
            self._slices.reserve([(at, json.loads(keys)) for at, keys in new], capped)
            if len(self._placed) > _REMEMBERED:
                self._placed = set()
            self._placed |= new


def rows_of(call: Call) -> list[Recorded]:
    return call if isinstance(call, list) else [call]


def _weight(given: Any) -> str | None:
    """None stands for 1."""
    return None if given is None or (weight := as_weight(given)) == 1 else repr(weight)


def _weights(ids: Sized, given: Any) -> Iterable[str | None]:
    if is_single(given):
        return repeat(_weight(given))
    check_weights(weights := read_numbers(given, "the weight"))
    check_lengths({"ids": ids, "w": weights})
    return [None if weight == 1 else repr(weight) for weight in weights.tolist()]


def _is_finite(value: object) -> bool:
    return isinstance(value, float | np.floating) and math.isfinite(value)


def _as_json(value: object) -> str:
    """What json.dumps gives, but several times as fast for a score."""
    return repr(value) if type(value) is float and math.isfinite(value) else json.dumps(value)


def _label_as_json(value: object, name: str) -> str:
    with suppress(ValueError):  # Python writes no integer of over 4,300 digits.
        if len(text := json.dumps(value)) <= _LONGEST:
            return text
    raise ValueError(f"{name} is too long to store; keep it within {_LONGEST:,} characters or 4,300 digits.")
