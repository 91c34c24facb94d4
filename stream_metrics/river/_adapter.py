"""What every metric here shares: River's protocol on the outside, an accumulator on the inside."""

from collections.abc import Callable, Collection
from copy import deepcopy
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from river.metrics.base import ClassificationMetric

from .._errors import listed, quoted
from .._inputs.readers import ABSENT
from .._state.seam import describe, seam
from ._turns import SHARED, join

# Both columns as the accumulator takes them, and a mask of the rows without a prediction (None for none).
Columns = tuple[Any, Any, NDArray[np.bool_] | None]


def is_absent(y_pred: Any) -> bool:
    """River's models predict None or {} until they have learnt something."""
    return y_pred is None or (isinstance(y_pred, dict) and not y_pred)


def absent_rows(predictions: Collection[Any]) -> NDArray[np.bool_]:
    return np.fromiter(map(is_absent, predictions), bool, len(predictions))


def defined(value: float) -> float:
    """0.0 for NaN, which River's model selection would never find beaten."""
    return value if value == value else 0.0


class Adapter(ClassificationMetric):
    """An instance holds its constructor's arguments, `accumulator`, and shortcuts that follow from those."""

    accumulator: Any
    # A row without a prediction is a miss in a metric of labels. It has no score, so the others pass it over.
    _counts_absent = False

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0, **place: Any) -> None:
        """Count one prediction. A wrapped accumulator also takes `at` and `by`."""
        self._in_turn(self._change, "update", y_true, y_pred, w, **place)

    def revert(self, y_true: Any, y_pred: Any, w: float = 1.0, **place: Any) -> None:
        """Undo the `update` that had these arguments."""
        self._in_turn(self._change, "revert", y_true, y_pred, w, **place)

    def update_many(self, y_true: Any, y_pred: Any, w: Any = None, **place: Any) -> None:
        """Count a batch, whole or not at all, as `update` would count its rows."""
        if (stray := place.keys() & {"at", "by"}) and not describe(self.accumulator).axes:
            raise TypeError(f"{listed(stray)} is given, but nothing here is sliced or keeps time; drop it.")
        self._in_turn(self._add_many, y_true, y_pred, w, **place)

    def merge(self, other: Self) -> Self:
        """Add the counts of `other`, which is left as it was, to this metric, and return this metric."""
        if not isinstance(other, Adapter):
            raise TypeError(f"Cannot merge {quoted(type(other))}; give a metric from stream_metrics.river.")
        if type(other) is not type(self) or other._arguments() != self._arguments():
            raise ValueError(
                f"Cannot merge {other._call()} into {self._call()}; give every shard a clone() of one metric."
            )
        self.accumulator.merge(other.accumulator)
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "accumulator":
            join(value)
        if name in ("accumulator", "beta"):  # River's metrics may be retuned in place.
            self._find_shortcuts()

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("_quick", "_route", "_positive")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.accumulator = state["accumulator"]

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        twin, params = super().clone(new_params), self._get_params()
        if include_attributes:  # River would copy the shortcuts too.
            twin.__setstate__(
                {name: deepcopy(v) for name, v in self.__getstate__().items() if name not in params}
            )
        return twin

    def _find_shortcuts(self) -> None:
        """Put them on the instance, where Python finds them soonest."""

    def _in_turn(self, change: Callable[..., None], *row: Any, **place: Any) -> None:
        if turns := SHARED.get(id(self.accumulator)):
            turns.take(self, (*row, *place, *place.values()), partial(change, *row, **place))
        else:
            change(*row, **place)

    def _change(self, method: str, y_true: Any, y_pred: Any, w: float, **place: Any) -> None:
        if self._counts_absent or not is_absent(y_pred):
            getattr(self.accumulator, method)(*self._row(y_true, y_pred), w, **place)

    def _add_many(self, y_true: Any, y_pred: Any, w: Any, **place: Any) -> None:
        y_true, y_pred, absent = self._columns(y_true, y_pred)
        if self._counts_absent or absent is None or not absent.any():
            self.accumulator.update_many(y_true, y_pred, w, **place)
        else:
            counts = seam(self.accumulator)
            batch = counts.read_batch(counts.named(y_true, y_pred, ABSENT), w, **place)
            counts.add_batch(batch[np.flatnonzero(~absent)])

    def _row(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        """River's row as the accumulator takes it."""
        return y_true, y_pred

    def _columns(self, y_true: Any, y_pred: Any) -> Columns:
        raise NotImplementedError

    def _arguments(self) -> dict[str, Any]:
        return {name: value for name, value in self._get_params().items() if value is not None}

    def _call(self) -> str:
        arguments = ", ".join(f"{name}={quoted(value)}" for name, value in self._arguments().items())
        return f"{type(self).__name__}({arguments})"
