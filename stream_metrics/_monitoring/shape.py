"""What a monitor needs to know of its template, and how it counts rows that it has already accepted."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .._counters.multilabel import MultilabelConfusion
from .._groups.window import TimeWindow
from .._inputs.batch import Row
from .._inputs.times import as_duration
from .._state.accumulator import Accumulator
from .._state.mergeable import _difference
from .._state.saved import State, from_dict
from .ledger import EARLIEST

_A_DAY = as_duration("1d", "max_future")


class Shape:
    """A logged row is its time, its keys, its prediction and, once it is joined, its label."""

    def __init__(self, template: Accumulator) -> None:
        self.template = template
        self.predictions: Any = None
        windows = [layer for layer in layers(template) if isinstance(layer, TimeWindow)]
        self.max_future = min((window._max_future for window in windows), default=_A_DAY)
        self._window = next((window for window in windows if window._steps is not None), None)
        self.slides = self._window is not None
        self._outer_names = len(template._slice_names) - len((self._window or template)._slice_names)
        self.oldest_kept = lru_cache(1024)(self._oldest_kept)

    def latest(self, now: int) -> int:
        """A row with a later time came from a clock that ran ahead, and must not move a window there."""
        return now + self.max_future if self.template._timed else -EARLIEST

    def window_of(self, keys: str) -> str:
        """Slices around a window have one each, which moves with their own rows."""
        return json.dumps(json.loads(keys)[: self._outer_names]) if self._outer_names else ""

    def _oldest_kept(self, newest: int) -> int:
        w: Any = self._window
        return int((newest // w._step - w._steps + 1) * w._step)

    def around(self, leaf: Accumulator) -> Any:
        """The template's wrappers around another leaf."""
        return from_dict(_with_leaf(self.template.to_dict(), leaf.to_dict()), self.template._missing)

    def predicted_label(self, prediction: str) -> Any:
        return json.loads(prediction)

    def lenient(self, template: Accumulator) -> Any:
        return from_dict(template.to_dict(), "skip")

    def packed(self, counts: Accumulator) -> bytes:
        return json.dumps(counts._counts()).encode()

    def add_packed(self, counts: Accumulator, data: bytes) -> None:
        counts._restore(json.loads(data))

    def add_counts(self, total: Accumulator, counts: Accumulator) -> None:
        total._pooled()._check_absorb(counts._pooled())
        total._absorb(counts)

    def add_rows(self, counts: Accumulator, rows: Sequence[Sequence[Any]]) -> None:
        at, keys, y_pred, y_true = zip(*rows, strict=True)
        sides = [list(y_true), list(y_pred)]
        if isinstance(counts._leaf, MultilabelConfusion):
            sides = [[None if labels is None else set(labels) for labels in side] for side in sides]
        fresh: Any = counts._lenient()
        times = np.array(at, "datetime64[us]") if counts._timed else None
        by = {name: [key[place] for key in keys] for place, name in enumerate(counts._slice_names)}
        fresh._add_batch(fresh._batch(*sides, None, times, by or None))
        counts._absorb(fresh)

    def try_row(self, counts: Accumulator, row: Sequence[Any]) -> bool:
        try:
            self.add_rows(counts, [row])
        except ValueError:
            return False
        return True

    def remove_row(self, counts: Accumulator, row: Sequence[Any]) -> None:
        at, keys, y_pred, y_true = row
        counts._remove_row(Row(y_true, y_pred, 1.0, at, dict(zip(counts._slice_names, keys, strict=True))))


def layers(accumulator: Any) -> Iterator[Accumulator]:
    """The accumulator and each template within it, outermost first."""
    while accumulator is not None:
        yield accumulator
        accumulator = getattr(accumulator, "_template", None)


def is_wider(given: Accumulator, stored: Accumulator, shown: str) -> bool:
    """Whether it has a longer span or a higher max_slices. Any other difference is refused."""
    widened = _widened(stored.to_dict(), given.to_dict())
    if difference := _difference(widened, given.to_dict()):
        raise ValueError(
            f"{shown} was made with another template, and one cannot merge {difference}; "
            "give the same template, or start a new monitor. Only span and max_slices may change, by growing."
        )
    return widened != stored.to_dict()


def _widened(stored: State, given: State) -> State:
    old, new = dict(stored["settings"]), given["settings"]
    if stored["kind"] == given["kind"] and "template" in old:
        old["template"] = _widened(old["template"], new["template"])
        for name, size in (("max_slices", int), ("span", _length)):
            if name in old:
                old[name] = max(old[name], new[name], key=size)
    return stored | {"settings": old}


def _length(span: str | None) -> float:
    return float("inf") if span is None else as_duration(span, "span")


def _with_leaf(empty: State, leaf: State) -> State:
    if "template" not in empty["settings"]:
        return leaf
    return empty | {
        "settings": empty["settings"] | {"template": _with_leaf(empty["settings"]["template"], leaf)}
    }
