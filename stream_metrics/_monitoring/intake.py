"""The checks on what a Monitor is given. They run at the call, so that no row can fail a later write."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np

from .._counters.class_metrics import ClassMetrics
from .._counters.matrix import ConfusionMatrix
from .._errors import at_row, quoted
from .._groups.window import TimeWindow
from .._groups.wrapper import _NOT_GIVEN
from .._inputs.batch import Batch
from .._inputs.columns import each_row
from .._inputs.containers import to_column
from .._inputs.labels import unwrapped
from .._inputs.times import as_time, check_not_future
from .._kernels.coded import Coded
from .._state.accumulator import Accumulator
from .._state.leaf import Leaf
from .._state.saved import State, from_dict
from .recount import add_accepted, layers
from .store import Call, Store

_LONGEST_ID = 1024
# Enough for every rule on which labels go together: one tells text from numbers, and three are not binary.
_SHARED_LABELS = 3
_RECENT_IDS = 100_000


class Intake:
    """Half a row is checked by counting it in a scratch accumulator, with a stand-in for its other half."""

    def __init__(self, template: Accumulator, store: Store) -> None:
        self._template, self._store = template, store
        self._predicts_labels = isinstance(template._leaf, ClassMetrics)
        self._known: list[str] = []
        self._scratch = template._leaf.empty()
        # The template's wrappers around a plain matrix: they read times and keys, and count the slices.
        self._shell: Accumulator = from_dict(_around_a_matrix(template.to_dict()))
        self._reader: Any = self._shell if template._timed else TimeWindow(self._shell, span=None, step="1d")
        self._max_future = min(w._max_future for w in layers(self._reader) if isinstance(w, TimeWindow))
        self._seeded = False

    def prediction(self, id: Any, y_pred: Any, at: Any, by: Any) -> Call:
        id, sliced = _as_id(id), bool(self._shell._slice_names)
        row = self._reader._row(0, 0, 1.0, at, _NOT_GIVEN if by is None and not sliced else by)
        check_not_future(row.at, self._max_future)
        y_pred = self._scratch._read_row(None, y_pred)[1]
        y_true, text = y_pred if self._predicts_labels else _stand_ins(self._scratch)[0], json.dumps(y_pred)
        with self._trying([text] if self._predicts_labels else []):
            self._scratch.update(y_true, y_pred)
            if sliced:
                self._slices()._add_row(row)
        return Call(True, [(id, row.at, json.dumps(list(row.by.values())), text)])

    def label(self, id: Any, y_true: Any) -> Call:
        id, y_true = _as_id(id), self._scratch._read_row(y_true, self._partner(None))[0]
        text = json.dumps(y_true)
        with self._trying([text]):
            self._scratch.update(y_true, self._partner(y_true))
        return Call(False, [(id, text)])

    def predictions(self, ids: Any, y_pred: Any, at: Any, by: Any) -> Call:
        ids = _read_ids(ids)
        zeros = np.zeros(len(ids), np.int8)
        stand_ins = [] if self._predicts_labels else [_stand_ins(self._scratch)[0]] * len(ids)
        y_true, y_pred = self._scratch._read_columns(stand_ins, y_pred)
        _check_length(ids, y_pred, "y_pred")
        places = self._reader._batch(zeros, zeros, None, at, by)
        try:
            check_not_future(int(places.at.max(initial=0)), self._max_future)
        except ValueError as error:
            raise at_row(places.at.argmax(), error) from None
        texts = _encoded(y_pred)
        with self._trying(texts if self._predicts_labels else []):
            self._scratch._add_batch(Batch(y_pred if self._predicts_labels else y_true, y_pred))
            if places.by:
                self._slices()._add_batch(places)
        columns = [_encoded(column) for column in places.by.values()]
        keys = [f"[{', '.join(key)}]" for key in zip(*columns, strict=True)] if columns else ["[]"] * len(ids)
        return Call(True, list(zip(ids, places.at.tolist(), keys, texts, strict=True)))

    def labels(self, ids: Any, y_true: Any) -> Call:
        ids = _read_ids(ids)
        stand_ins = [] if self._predicts_labels else [_stand_ins(self._scratch)[1]] * len(ids)
        y_true, y_pred = self._scratch._read_columns(y_true, stand_ins)
        _check_length(ids, y_true, "y_true")
        texts = _encoded(y_true)
        with self._trying(texts):
            self._scratch._add_batch(Batch(y_true, y_true if self._predicts_labels else y_pred))
        return Call(False, list(zip(ids, texts, strict=True)))

    def _partner(self, y_true: Any) -> Any:
        return y_true if self._predicts_labels else _stand_ins(self._scratch)[1]

    @contextmanager
    def _trying(self, labels: list[str]) -> Iterator[None]:
        """If the checks inside pass, agree on the first few labels with the other processes."""
        try:
            yield
            if len(self._known) < _SHARED_LABELS and (new := set(labels) - {*self._known, "null"}):
                with self._store.shared_labels() as shared:
                    self._known = shared[:]
                    self._scratch._check_absorb(self._having(shared))
                    shared += sorted(new - {*shared})[: _SHARED_LABELS - len(shared)]
                self._known = shared
                self._scratch._absorb(self._having(shared))
        except BaseException:
            self._scratch = self._having(self._known)
            raise

    def _having(self, labels: list[str]) -> Leaf:
        leaf = self._scratch.empty()
        for label in map(json.loads, labels):
            leaf.update(label, self._partner(label))
        return leaf

    def _slices(self) -> Accumulator:
        """The slices that count towards max_slices: the file's when first asked, and this process's since."""
        if not self._seeded:
            places = [(at, json.loads(keys)) for at, keys in self._store.waiting_places(_RECENT_IDS)]
            for (by, start), _ in self._store.snapshot()._leaves():
                places.append((as_time(start or 0), [by[name] for name in self._shell._slice_names]))
            if places:
                add_accepted(self._shell, [0] * len(places), [0] * len(places), *zip(*places, strict=True))
            self._seeded = True
        return self._shell


def _around_a_matrix(empty: State) -> State:
    if "template" not in empty["settings"]:
        return ConfusionMatrix().to_dict()
    return empty | {
        "settings": empty["settings"] | {"template": _around_a_matrix(empty["settings"]["template"])}
    }


def _stand_ins(scores: Leaf) -> tuple[Any, Any]:
    """A true label and a score that an accumulator of scores takes, whatever else it holds."""
    settings = scores._settings()
    if labels := settings.get("labels"):
        return labels[0], [1 / len(labels)] * len(labels)
    return 1 if settings["pos_label"] is None else settings["pos_label"], 0.5


def _as_id(given: Any) -> str | int | bytes:
    if type(given) is str and given.isascii() and len(given) <= _LONGEST_ID:
        return given
    id = given if type(given) is int else unwrapped(given)
    if isinstance(id, str):
        if len(id) > _LONGEST_ID or id.encode(errors="replace").decode() != id:
            raise ValueError(
                f"The id is {quoted(given)}; give valid text of up to {_LONGEST_ID:,} characters."
            )
        return str(id)
    if isinstance(id, bool) or not isinstance(id, Integral):
        error = ValueError if id is None or (isinstance(id, float) and id != id) else TypeError
        raise error(f"The id is {quoted(given)}; give every row a str or an int, such as str(uuid).")
    # SQLite's integers have 64 bits; a blob can be mistaken for neither them nor text.
    return int(id) if -(2**63) <= int(id) < 2**63 else f"{int(id):x}".encode()


def _read_ids(ids: Any) -> list[Any]:
    column = to_column(ids, "ids")
    if column.dtype.kind == "i":
        return list(column.tolist())
    return each_row(column.astype(object) if column.dtype.kind in "uU" else column, _as_id)


def _check_length(ids: list[Any], column: Any, name: str) -> None:
    if len(ids) != len(column):
        raise ValueError(
            f"ids has {len(ids):,} rows but {name} has {len(column):,}; give columns of one length."
        )


def _encoded(column: Any) -> list[str]:
    """Each row as JSON."""
    if isinstance(column, Coded):
        codes, values = column.distinct()
        return Coded(codes, [json.dumps(value) for value in values]).tolist()
    return list(map(json.dumps, column.tolist()))
