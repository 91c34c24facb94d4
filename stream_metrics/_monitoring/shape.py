"""What a monitor needs to know of its template, and which other templates may take its place."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from .._counters.predictions import Predictions
from .._groups.sliced import Sliced
from .._groups.window import TimeWindow
from .._inputs.readers import LABEL, SCORE
from .._inputs.times import as_duration
from .._state.accumulator import Accumulator
from .._state.mergeable import _difference
from .._state.saved import State
from .ledger import EARLIEST, Ledger

_A_DAY = as_duration("1d", "max_future")
_LEAP = 2 * _A_DAY


class Shape:
    """A prediction is the value of the template's one column besides y_true, or the list of several."""

    def __init__(self, template: Accumulator) -> None:
        self.template, leaf = template, template._leaf
        self.columns = [name for name in leaf._inputs if name != "y_true"]
        self.max_future = template._max_future if template._timed else _A_DAY
        # Those of the columns that a Predictions can count, and the template's wrappers around one.
        self.served = [name for name in self.columns if leaf._inputs[name] in (LABEL, SCORE)]
        served = Predictions(pos_label=getattr(leaf, "_pos_label", None), missing=template._missing)
        self.predictions = _around(template, served) if self.served else None
        windows = (layer for layer in _layers(template) if isinstance(layer, TimeWindow))
        self._window: Any = next((window for window in windows if window._span is not None), None)
        self.slides = self._window is not None
        # A clock that is believed at once must not be able to empty a window.
        length = None if self._window is None else self._window._length
        self.leap = _LEAP if length is None else min(_LEAP, length // 2)
        self._outer_names = len(template._slice_names) - len((self._window or template)._slice_names)
        self.oldest_kept = lru_cache(1024)(lambda newest: int(self._window._oldest_kept(newest)))

    def values(self, prediction: Any) -> dict[str, Any]:
        """By the names of the columns."""
        return dict(zip(self.columns, prediction if self.columns[1:] else [prediction], strict=True))

    def latest(self, now: int, ledger: Ledger) -> int:
        """A row with a later time came from a clock that ran ahead, and must not move a window there."""
        return ledger.latest(now, self.max_future) if self.template._timed else -EARLIEST

    def is_far_ahead(self, newest: int, now: int) -> bool:
        """Whether counts that end at this time would hold a window in the future."""
        return self.template._timed and newest > now + max(self.max_future, self.leap)

    def window_of(self, keys: str) -> str:
        """Slices around a window have one each, which moves with their own rows."""
        return json.dumps(json.loads(keys)[: self._outer_names]) if self._outer_names else ""


def is_wider(given: Accumulator, stored: Accumulator, shown: str) -> bool:
    """Whether it has a longer span or a higher max_slices. Any other difference is refused."""
    widened = layer = stored.to_dict()
    for old, new in zip(_layers(stored), _layers(given), strict=False):
        settings: State = layer["settings"]
        if isinstance(old, Sliced) and isinstance(new, Sliced):
            settings["max_slices"] = max(old._max_slices, new._max_slices)
        if isinstance(old, TimeWindow) and isinstance(new, TimeWindow):
            is_longer = new._span is None or (old._span is not None and new._span > old._span)
            settings["span"] = (new if is_longer else old)._settings()["span"]
        layer = settings.get("template", {})
    if difference := _difference(widened, given.to_dict()):
        raise ValueError(
            f"{shown} was made with another template, and one cannot merge {difference}; give the same "
            "template, or start a new monitor. Only span and max_slices may change, by growing."
        )
    return widened != stored.to_dict()


def _layers(accumulator: Any) -> Iterator[Any]:
    """The accumulator and each template within it, outermost first."""
    while accumulator is not None:
        yield accumulator
        accumulator = getattr(accumulator, "_template", None)


def _around(template: Accumulator, leaf: Accumulator) -> Accumulator:
    for wrapper in reversed([*_layers(template)][:-1]):
        leaf = wrapper._around(leaf)
    return leaf
