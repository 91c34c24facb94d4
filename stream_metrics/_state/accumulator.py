"""What every accumulator offers its users, and the wrappers that hold it."""

from abc import abstractmethod
from collections.abc import Iterator
from datetime import datetime, tzinfo
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._errors import quoted
from .._inputs.batch import Batch, Row, Values, check_lengths
from .._inputs.columns import read_numbers
from .._inputs.keys import read_key_columns, read_keys
from .._inputs.labels import Label
from .._inputs.readers import ABSENT
from .._inputs.times import LONGEST, as_time, now, read_times
from .._inputs.weights import as_weight, check_weights
from .._kernels.backend import Routes, routed
from .commit import Steps, commit
from .mergeable import Checks, Mergeable

if TYPE_CHECKING:
    from .leaf import Leaf

# Where a leaf lies: its key under each slice name, and the start of its step if it has one.
Place = tuple[dict[str, Label | None], datetime | None]
Given = tuple[Any, Any, Any, int | None, Any]  # y_true, y_pred and score as they came, the time read, and by


class Accumulator(Mergeable):
    """Counts that can be read at any moment, merged and saved. Every kind has these members."""

    # What a row must bring besides its columns: a key for each of these names, and a time.
    _slice_names: tuple[str, ...] = ()
    _timed = False
    # Within how long times count as equal, how far they may be ahead of the clock, and where naive ones are.
    _grain = 0
    _max_future = LONGEST
    _zone: tzinfo | None = None

    @property
    @abstractmethod
    def n(self) -> int:
        """The rows counted."""

    @property
    @abstractmethod
    def skipped(self) -> int:
        """The rows left out for a missing or an ignored label."""

    @routed
    def update(
        self,
        y_true: Any = ABSENT,
        y_pred: Any = ABSENT,
        w: float = 1.0,
        *,
        score: Any = ABSENT,
        at: Any = None,
        by: Any = ABSENT,
    ) -> None:
        """Count one prediction, with weight `w`. Wrappers need its time `at` (by default now) or key `by`."""
        self._change(y_true, y_pred, w, 1, score, at, by)

    def revert(
        self,
        y_true: Any = ABSENT,
        y_pred: Any = ABSENT,
        w: float = 1.0,
        *,
        score: Any = ABSENT,
        at: Any = None,
        by: Any = ABSENT,
    ) -> None:
        """Undo the `update` that had these arguments. Rows that it pushed out do not come back."""
        if not self._routes.count(y_true, y_pred, score, w, at, by, -1):
            self._change(y_true, y_pred, w, -1, score, at, by)

    def update_many(
        self,
        y_true: Any = ABSENT,
        y_pred: Any = ABSENT,
        w: Any = None,
        *,
        score: Any = ABSENT,
        at: Any = None,
        by: Any = None,
    ) -> None:
        """Count a batch, whole or not at all. Rows pair by position; `w` holds a weight for each.

        `at` and `by` hold a value for each row, or one for them all. With several slice names, `by` is a
        data frame, a dict of columns or a list of tuples.
        """
        y_pred, score = (ABSENT if column is None else column for column in (y_pred, score))
        self._add_batch(self._batch(self._named(y_true, y_pred, score), w, at, by))

    @property
    @abstractmethod
    def _leaf(self) -> "Leaf":
        """The innermost template, or this accumulator itself if it wraps none."""

    @abstractmethod
    def _plan_row(self, row: Row, sign: int, checks: Checks) -> Steps:
        """Add a row (sign 1) or take it back (-1)."""

    @abstractmethod
    def _plan_batch(self, batch: Batch, checks: Checks) -> Steps:
        """Add one or more rows."""

    @abstractmethod
    def _leaves(self, *, slices: bool = True, steps: bool = True) -> Iterator[tuple[Place, "Leaf"]]:
        """The rows of each slice and step, in order; leave either out to pool over it. Use a copy."""

    @abstractmethod
    def _pooled(self) -> "Leaf":
        """A copy with every layer removed."""

    @abstractmethod
    def _any_label(self) -> Label | None:
        """One of the labels counted, by which to tell text from numbers."""

    def _learn(self, row: Row, given: Given) -> None:
        """Tell the routes where this row went, which was just counted."""

    def _clear(self) -> None:
        super()._clear()
        self._routes = self._new_routes()

    def _new_routes(self) -> Routes:
        score_second, read_time = "y_pred" not in self._leaf._inputs, partial(as_time, zone=self._zone)
        return Routes(self._lock, ABSENT, score_second, self._grain, self._max_future, read_time)

    def _named(self, y_true: Any, y_pred: Any, score: Any = ABSENT) -> dict[str, Any]:
        """The arguments by the names of their columns. Without a y_pred, the score may come second."""
        leaf, named = self._leaf, {}
        if score is ABSENT and "y_pred" not in leaf._inputs:
            y_pred, score = score, y_pred
        for name, value in (("y_true", y_true), ("y_pred", y_pred), ("score", score)):
            reader = leaf._inputs.get(name)
            if value is not ABSENT and reader is None:
                raise TypeError(f"{name} is given, but the {leaf._kind} takes {' and '.join(leaf._inputs)}.")
            if value is not ABSENT:
                named[name] = value
            elif reader is not None and not reader.optional:
                raise TypeError(f"The {leaf._kind} needs each row's {name}; give it as {name}=.")
        if not named:
            raise TypeError(f"The {leaf._kind} needs {' or '.join(leaf._inputs)}; give one, or both.")
        return named

    def _row(self, given: Values, w: Any = 1.0, at: Any = None, by: Any = ABSENT) -> Row:
        self._check_given(at is not None, by is not ABSENT)
        time = None if not self._timed else now() if at is None else as_time(at, zone=self._zone)
        keys = read_keys(by, self._slice_names) if self._slice_names else {}
        return Row(self._leaf._read_values(given), as_weight(w), time, keys)

    def _batch(self, given: Values, w: Any = None, at: Any = None, by: Any = None) -> Batch:
        self._check_given(at is not None, by is not None)
        inputs = self._leaf._inputs
        batch = Batch({name: inputs[name].many(column, name) for name, column in given.items()})
        if w is not None:
            batch.w = read_numbers(w, "the weight")
            batch.has_zero_weights = check_weights(batch.w)
        size = len(batch)
        if self._timed:
            batch.at = read_times(at, size, self._zone)
        if self._slice_names:
            batch.by = read_key_columns(by, self._slice_names, size)
        check_lengths(
            {**batch.columns, "w": batch.w, "at": batch.at} | {f"by {n!r}": c for n, c in batch.by.items()}
        )
        return batch

    def _check_given(self, at: bool, by: bool) -> None:
        if at and not self._timed:
            raise TypeError("at is given, but nothing here keeps time; drop it, or add a TimeWindow.")
        if by and not self._slice_names:
            raise TypeError("by is given, but nothing here is sliced; drop it, or add a Sliced.")
        if self._slice_names and not by:
            names = ", ".join(map(quoted, self._slice_names))
            raise TypeError(f"The rows are sliced by {names}; give their keys as by=.")

    def _change(
        self,
        y_true: Any,
        y_pred: Any,
        w: Any,
        sign: int,
        score: Any = ABSENT,
        at: Any = None,
        by: Any = ABSENT,
    ) -> None:
        row = self._row(self._named(y_true, y_pred, score), w, at, by)
        with self._lock:
            commit(self._plan_row(row, sign, "all"))
            if sign > 0 and self._leaf._is_routable:
                self._learn(row, (y_true, y_pred, score, row.at, by))

    def _add_row(self, row: Row, capped: bool = True) -> None:
        """Unless `capped`, neither max_slices nor the clock is asked."""
        self._count_row(row, 1, "all" if capped else "labels")

    def _remove_row(self, row: Row) -> None:
        self._count_row(row, -1, "labels")

    def _count_row(self, row: Row, sign: int, checks: Checks) -> None:
        get, by = row.values.get, tuple(map(row.by.__getitem__, self._slice_names)) or ABSENT
        y_true, y_pred, score = get("y_true", ABSENT), get("y_pred", ABSENT), get("score", ABSENT)
        if self._timed or not self._routes.count(y_true, y_pred, score, row.w, None, by, sign):
            with self._lock:
                commit(self._plan_row(row, sign, checks))
                if sign > 0 and self._leaf._is_routable and not self._timed:
                    self._learn(row, (y_true, y_pred, score, None, by))

    def _add_batch(self, batch: Batch, capped: bool = True) -> None:
        if len(batch):
            with self._lock:
                commit(self._plan_batch(batch, "all" if capped else "labels"))

    @property
    def _takes_repeats(self) -> bool:
        """Whether equal rows may come as one with its repeats."""
        return self._settled() is self and all(reader.repeats for reader in self._leaf._inputs.values())

    def _add_repeated(self, y_true: Any, y_pred: Any, repeats: Any, at: Any = None, by: Any = None) -> None:
        """Count unweighted rows that each occur `repeats` times. See `_takes_repeats`."""
        batch = self._batch(self._named(y_true, y_pred), None, at, by)
        batch.repeats = np.array(repeats, np.int64)
        check_lengths({**batch.columns, "repeats": batch.repeats})
        self._add_batch(batch)

    @property
    def _expired(self) -> int:
        """The rows that lie outside any window here."""
        return 0

    @property
    def _rows(self) -> int:
        """Every row taken, whether or not it is counted."""
        return self.n + self.skipped + self._expired

    @property
    def _reverts_exactly(self) -> bool:
        """Whether taking a row back would leave just what counting without it gives."""
        return True

    def _advance(self, micros: int) -> None:
        """Move every window inside on to this time."""

    def _settled(self) -> Any:
        """This accumulator with each Rolling inside replaced by its total, so that it can be pooled."""
        return self

    def _members(self) -> list["Accumulator"]:
        """This accumulator or, if it only holds several that are each wrapped in their own way, those."""
        return [self]

    def _as_template(self) -> Self:
        """An empty one for a wrapper or a monitor to fill, row by row."""
        return self.empty()


def in_order(keys: tuple[Any, ...]) -> list[tuple[bool, bool, Any]]:
    """The order of slices and steps: numbers, then text, then None."""
    return [(key is None, isinstance(key, str), key) for key in keys]
