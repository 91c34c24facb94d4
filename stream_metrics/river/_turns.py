"""Metrics that share an accumulator are each given a row in turn, as River's `+` does, and it counts once."""

from collections.abc import Callable
from contextlib import suppress
from threading import local
from typing import Any
from weakref import WeakValueDictionary, finalize

import numpy as np

Call = tuple[object, ...]  # a method's name and its arguments


class Turns(local):
    """The last call that was counted in this thread, and the metrics that it has been given to."""

    call: Call = ()
    given: frozenset[int] = frozenset()

    def take(self, metric: object, call: Call, count: Callable[[], None]) -> None:
        if id(metric) in self.given or len(call) != len(self.call) or not all(map(_same, call, self.call)):
            self.call = ()
            count()
            self.call, self.given = call, frozenset()
        self.given |= {id(metric)}


# Both by the identity of the accumulator, which compares by its counts and so cannot be a key.
SHARED: dict[int, Turns] = {}
_FED = WeakValueDictionary[int, object]()


def join(accumulator: object) -> None:
    """One more metric feeds it. The turn starts afresh, since this one was given no earlier row."""
    if (key := id(accumulator)) in _FED:
        if key not in SHARED:
            finalize(accumulator, SHARED.pop, key)
        SHARED[key] = Turns()
    _FED[key] = accumulator


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    with suppress(TypeError):  # pandas' NA cannot be compared.
        if one is other or np.array_equal(one, other):
            return True
    # A missing value does not equal itself, but is spelt alike.
    return repr(np.asarray(one, object).tolist()) == repr(np.asarray(other, object).tolist())
