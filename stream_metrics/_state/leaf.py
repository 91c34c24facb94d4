"""What the accumulators that do the counting share: missing labels, weights of 0, and metrics by name."""

from abc import abstractmethod
from collections.abc import Iterator
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from .._errors import Refusal, listed, quoted
from .._formulas.metric import split_name
from .._inputs.batch import Batch, Row
from .._inputs.columns import read_numbers
from .._inputs.weights import as_weight, check_weights
from .accumulator import Accumulator
from .saved import Missing, State, check_missing_policy, whole

if TYPE_CHECKING:
    from .accumulator import Place


class Leaf(Accumulator):
    """A subclass reads and counts rows that have their labels and a weight above 0; the rest stop here."""

    _metric_names: ClassVar[tuple[str, ...]]

    def __init__(self, missing: Missing) -> None:
        check_missing_policy(missing)
        self._missing = missing
        self._clear()

    @abstractmethod
    def _read_row(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        """Both values, checked, in one spelling that JSON can hold and this reads back; None if missing."""

    @abstractmethod
    def _read_columns(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        """Both columns, checked. One that can have gaps has `may_be_missing` and `equals`, like Coded."""

    @abstractmethod
    def _count_row(self, y_true: Any, y_pred: Any, weight: float, sign: int) -> None:
        """Add a row (sign 1) or take it back (-1), or raise and change nothing."""

    @abstractmethod
    def _count_batch(self, batch: Batch) -> None:
        """Add one or more rows, or raise and change nothing."""

    @property
    @abstractmethod
    def _weighed_rows(self) -> int:
        """The rows that `_count_row` and `_count_batch` took."""

    def _clear(self) -> None:
        super()._clear()
        self._skipped = self._weightless = 0

    @property
    def n(self) -> int:
        """The rows counted."""
        with self._lock:
            return self._weighed_rows + self._weightless

    @property
    def skipped(self) -> int:
        """The rows left out for a missing label."""
        return self._skipped

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Count one prediction, with weight `w`."""
        self._change(y_true, y_pred, w, 1)

    def revert(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Undo the `update` that had these arguments."""
        self._change(y_true, y_pred, w, -1)

    def update_many(self, y_true: Any, y_pred: Any, w: Any = None) -> None:
        """Count a batch, whole or not at all. Rows pair by position; `w` holds a weight for each."""
        self._update_many(y_true, y_pred, w)

    def get(self, name: str, **options: Any) -> Any:
        """A metric by any of its names. ``"macro_f1"`` is short for ``"f1", average="macro"``."""
        main_name, implied = split_name(name)
        if main_name not in self._metric_names:
            near = get_close_matches(name.lower(), self._metric_names) or self._metric_names
            raise ValueError(f"A {self._kind} has no metric {quoted(name)}; try {listed(near, 40)}.")
        return getattr(self, main_name)(**implied, **options)

    def _change(self, y_true: Any, y_pred: Any, w: Any, sign: int) -> None:
        true, pred = self._read_row(y_true, y_pred)
        weight = as_weight(w)
        with self._lock:
            if true is None or pred is None:
                if self._missing == "raise":
                    raise _missing_error("y_true" if true is None else "y_pred")
                check_revertible(self._skipped + sign >= 0, y_true, y_pred, w)
                self._skipped += sign
            elif weight == 0:
                check_revertible(self._weightless + sign >= 0, y_true, y_pred, w)
                self._weightless += sign
            else:
                self._count_row(true, pred, weight, sign)

    def _update_many(self, y_true: Any, y_pred: Any, w: Any) -> None:
        self._add_batch(self._batch(y_true, y_pred, w))

    def _add_row(self, row: Row) -> None:
        self.update(row.y_true, row.y_pred, row.w)

    def _remove_row(self, row: Row) -> None:
        self.revert(row.y_true, row.y_pred, row.w)

    def _batch(self, y_true: Any, y_pred: Any, w: Any, at: Any = None, by: Any = None) -> Batch:
        batch = Batch(*self._read_columns(y_true, y_pred))
        if w is not None:
            batch.w = read_numbers(w, "the weight")
            batch.has_zero_weights = check_weights(batch.w)
        batch.check_lengths()
        return batch

    def _add_batch(self, batch: Batch) -> None:
        skipped = weightless = 0
        for name in ("y_true", "y_pred"):
            column = getattr(batch, name)
            if getattr(column, "may_be_missing", False) and (gaps := column.equals(None)).any():
                if self._missing == "raise":
                    raise batch.refusal(gaps.argmax(), _missing_error(name))
                skipped, batch = skipped + batch.count(gaps), batch[np.flatnonzero(~gaps)]
        if batch.w is not None and batch.has_zero_weights:
            weightless, batch = batch.count(batch.w == 0), batch[np.flatnonzero(batch.w != 0)]
        with self._lock:
            if len(batch):
                self._count_batch(batch)
            self._skipped += skipped
            self._weightless += weightless

    def _absorb(self, other: Self) -> None:
        self._skipped += other._skipped
        self._weightless += other._weightless

    @property
    def _leaf(self) -> "Leaf":
        return self

    def _leaves(self) -> Iterator[tuple["Place", "Leaf"]]:
        yield ({}, None), self

    def _counts(self) -> State:
        """A subclass adds its own fields, under the lock."""
        return {"n": self.n, "skipped": self._skipped}

    def _restore(self, counts: State) -> None:
        """A subclass restores its own fields first."""
        self._skipped = whole(counts["skipped"])
        self._weightless = whole(counts["n"], self._weighed_rows) - self._weighed_rows

    @classmethod
    def _from_settings(cls, settings: State, missing: Missing) -> Self:
        return cls(**settings, missing=missing)


def _missing_error(name: str) -> ValueError:
    remedy = 'drop the row, or pass missing="skip" to the accumulator'
    return Refusal(f"{name} is missing (None, NaN or null)", remedy, "missing")


def check_revertible(counted: bool, y_true: object, y_pred: object, w: object) -> None:
    if not counted:
        raise ValueError(
            f"Cannot revert ({quoted(y_true)}, {quoted(y_pred)}, w={quoted(w)}): no such row is counted, "
            "so a count would go below zero. Revert a row once, with the arguments that its update had."
        )


def can_lose(rows: int, units: int, lost_units: int) -> bool:
    """Whether a cell can give up one row of this weight: its rows and its weight must run out together."""
    return units == lost_units if rows == 1 else units > lost_units
