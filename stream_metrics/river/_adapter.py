"""What every metric here shares: River's protocol on the outside, an accumulator on the inside."""

from collections.abc import Collection
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from river.metrics.base import ClassificationMetric

from .._errors import listed, quoted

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
    """An instance holds its constructor's arguments and `accumulator`, no more: that is what pickles keep."""

    accumulator: Any

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0, **place: Any) -> None:
        """Count one prediction, unless it is None or {}. A wrapped accumulator also takes `at` and `by`."""
        if not is_absent(y_pred):
            self.accumulator.update(*self._row(y_true, y_pred), w, **place)

    def revert(self, y_true: Any, y_pred: Any, w: float = 1.0, **place: Any) -> None:
        """Undo the `update` that had these arguments."""
        if not is_absent(y_pred):
            self.accumulator.revert(*self._row(y_true, y_pred), w, **place)

    def update_many(self, y_true: Any, y_pred: Any, w: Any = None, **place: Any) -> None:
        """Count a batch, whole or not at all, as `update` would count its rows."""
        if place and self.accumulator._leaf is self.accumulator:
            raise TypeError(f"{listed(place)} is given, but nothing here is sliced or keeps time; drop it.")
        y_true, y_pred, absent = self._columns(y_true, y_pred)
        if absent is None or not absent.any():
            self.accumulator.update_many(y_true, y_pred, w, **place)
            return
        batch = self.accumulator._batch(self.accumulator._named(y_true, y_pred), w, **place)
        self.accumulator._add_batch(batch[np.flatnonzero(~absent)])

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
