"""The checks on what a Monitor is given. They run at the call, and never touch the store."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._counters.class_metrics import ClassMetrics
from .._counters.matrix import ConfusionMatrix
from .._errors import at_row
from .._groups.window import TimeWindow
from .._inputs.batch import Batch
from .._inputs.readers import ABSENT
from .._inputs.times import check_not_future
from .ids import as_id, read_ids
from .shape import Shape


class Call(NamedTuple):
    """The checked rows of one call: (id, at, keys, prediction), or else (id, label)."""

    predicts: bool
    rows: list[tuple[Any, ...]]

    def encoded(self) -> list[Any]:
        """With the values as JSON. The writer's thread does this, so that no request pays for it."""
        if self.predicts:
            return [(id, at, _keys_as_json(keys), _as_json(value)) for id, at, keys, value in self.rows]
        return [(id, _as_json(label)) for id, label in self.rows]


_keys_as_json = lru_cache(16_384)(json.dumps)


def _as_json(value: Any) -> str:
    return repr(value) if type(value) is int or type(value) is float else json.dumps(value)


class Intake:
    def __init__(self, shape: Shape, places: list[Any]) -> None:
        self._shape, self._leaf = shape, shape.template._leaf
        self._predicts_labels = isinstance(self._leaf, ClassMetrics)
        self._shell = shape.around(ConfusionMatrix())
        self._reader: Any = (
            self._shell if shape.template._timed else TimeWindow(self._shell, span=None, step="1d")
        )
        if places:
            shape.add_rows(self._shell, [(at, json.loads(keys), 0, 0) for at, keys in places])

    def prediction(self, id: Any, y_pred: Any, score: Any, at: Any, by: Any) -> Call:
        id, sliced = as_id(id), bool(self._shell._slice_names)
        row = self._reader._row(0, 0, 1.0, at, ABSENT if by is None and not sliced else by)
        check_not_future(row.at, self._shape.max_future)
        y_pred = self._leaf._read_row(None, y_pred)[1]
        self._leaf.empty().update(y_pred if self._predicts_labels else self._stand_ins()[0], y_pred)
        if sliced:
            self._shell._add_row(row)
        return Call(True, [(id, row.at, tuple(row.by.values()), y_pred)])

    def label(self, id: Any, y_true: Any) -> Call:
        partner = None if self._predicts_labels else self._stand_ins()[1]
        id, y_true = as_id(id), self._leaf._read_row(y_true, partner)[0]
        self._leaf.empty().update(y_true, y_true if self._predicts_labels else partner)
        return Call(False, [(id, y_true)])

    def predictions(self, ids: Any, y_pred: Any, score: Any, at: Any, by: Any) -> Call:
        ids = read_ids(ids)
        zeros = np.zeros(len(ids), np.int8)
        stand_ins = [] if self._predicts_labels else [self._stand_ins()[0]] * len(ids)
        y_true, y_pred = self._leaf._read_columns(stand_ins, y_pred)
        _check_length(ids, y_pred, "y_pred")
        places = self._reader._batch(zeros, zeros, None, at, by)
        try:
            check_not_future(int(places.at.max(initial=0)), self._shape.max_future)
        except ValueError as error:
            raise at_row(places.at.argmax(), error) from None
        self._leaf.empty()._add_batch(Batch(y_pred if self._predicts_labels else y_true, y_pred))
        if places.by:
            self._shell._add_batch(places)
        keys = (
            zip(*(column.tolist() for column in places.by.values()), strict=True)
            if places.by
            else [()] * len(ids)
        )
        return Call(True, list(zip(ids, places.at.tolist(), keys, y_pred.tolist(), strict=True)))

    def labels(self, ids: Any, y_true: Any) -> Call:
        ids = read_ids(ids)
        stand_ins = [] if self._predicts_labels else [self._stand_ins()[1]] * len(ids)
        y_true, y_pred = self._leaf._read_columns(y_true, stand_ins)
        _check_length(ids, y_true, "y_true")
        self._leaf.empty()._add_batch(Batch(y_true, y_true if self._predicts_labels else y_pred))
        return Call(False, list(zip(ids, y_true.tolist(), strict=True)))

    def _stand_ins(self) -> tuple[Any, Any]:
        settings = self._leaf._settings()
        if labels := settings.get("labels"):
            return labels[0], [1 / len(labels)] * len(labels)
        return 1 if settings["pos_label"] is None else settings["pos_label"], 0.5


def _check_length(ids: list[Any], column: Any, name: str) -> None:
    if len(ids) != len(column):
        raise ValueError(
            f"ids has {len(ids):,} rows but {name} has {len(column):,}; give columns of one length."
        )
