"""One accumulator for each step of event time."""

import math
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._inputs.batch import Batch, Row
from .._inputs.times import (
    LONGEST,
    Duration,
    as_duration,
    as_time,
    check_not_future,
    duration_text,
    now,
    to_datetime,
)
from .._kernels.coded import Coded
from .._state.leaf import Leaf, check_revertible
from .._state.saved import State, whole
from .keyed import Keyed
from .wrapper import A

if TYPE_CHECKING:
    from .._state.accumulator import Place

MOST_STEPS = 1_000_000


class TimeWindow(Keyed[int, A], kind="TimeWindow"):
    """The newest `span` of event time, in steps aligned to the Unix epoch, so that workers merge.

    Args:
        template: The accumulator whose settings each step has.
        span: How much to keep, counted back from the newest event or `advance`; None keeps all.
        step: The length of a step. Durations are text such as "15m", or a timedelta.
        max_future: A time further ahead of the clock is refused, or one bad stamp would empty the window.

    >>> from stream_metrics import ConfusionMatrix
    >>> window = TimeWindow(ConfusionMatrix(), span="2h", step="1h")
    >>> for hour, y_pred in [(9, 0), (10, 1), (11, 1)]:
    ...     window.update(1, y_pred, at=datetime(2025, 3, 1, hour))
    >>> window.total().recall(), window.expired
    (1.0, 1)
    """

    def __init__(
        self, template: A, *, span: Duration | None, step: Duration, max_future: Duration = "1d"
    ) -> None:
        super().__init__(template)
        self._timed = True
        self._step, self._max_future = as_duration(step, "step"), as_duration(max_future, "max_future")
        self._grain = math.gcd(self._grain, self._step)
        self._steps = None
        if span is not None:
            self._steps, rest = divmod(as_duration(span, "span"), self._step)
            if rest:
                raise ValueError(f"span ({span}) is no multiple of step ({step}); change one so that it is.")
            _check_steps(self._steps)
        self._clear()

    @property
    def expired(self) -> int:
        """The rows outside the window, skipped ones too, whether they aged out or came late."""
        return self._expired

    def buckets(self) -> dict[datetime, A]:
        """A copy of each step that has rows, by its start in UTC, oldest first."""
        with self._lock:
            return {self._start(step): self._parts[step].copy() for step in self._sorted_keys()}

    def advance(self, time: Any = None) -> None:
        """Move the window on to `time`, by default now. Reading alone never does."""
        micros = now() if time is None else as_time(time, "time")
        check_not_future(micros, self._max_future)
        with self._lock:
            self._advance(micros)

    def __repr__(self) -> str:
        span, step = (self._settings()[name] for name in ("span", "step"))
        return f"TimeWindow({self._template._kind}, span={span!r}, step={step!r}, n={self.n:,})"

    def _clear(self) -> None:
        super()._clear()
        self._expired = 0
        # Steps, numbered from the epoch: the window's newest, and the earliest that a revert may take it to.
        self._newest: int | None = None
        self._pinned: int | None = None

    @property
    def _rows(self) -> int:
        return super()._rows + self._expired

    @property
    def _is_empty(self) -> bool:
        return not (self._parts or self._expired)

    def _lenient(self) -> Self:
        lenient = super()._lenient()
        lenient._max_future = LONGEST
        return lenient

    def _expire(self, step: int, rows: int) -> None:
        """Rows that are gone must stay outside, so time may not go back past them."""
        self._expired += rows
        self._pinned = _later(self._pinned, step + (self._steps or 0))

    def _start(self, step: int) -> datetime:
        return to_datetime(step * self._step)

    def _is_outside(self, step: Any, newest: int | None) -> Any:
        return self._steps is not None and newest is not None and step <= newest - self._steps

    def _move_to(self, newest: int | None) -> None:
        before = self._newest
        if self._steps is None or newest is None or (before is not None and newest <= before):
            return
        self._newest = newest
        short_move = before is not None and newest - before < len(self._parts)
        leaving = range((before or 0) - self._steps, newest - self._steps + 1) if short_move else self._parts
        for step in [step for step in leaving if step in self._parts and self._is_outside(step, newest)]:
            self._expire(step, self._parts.pop(step)._rows)

    def _advance(self, micros: int) -> None:
        self._pinned = _later(self._pinned, micros // self._step)
        self._move_to(self._pinned)
        if self._template._timed:
            super()._advance(micros)

    def _add_row(self, row: Row) -> None:
        assert row.at is not None
        check_not_future(row.at, self._max_future)
        step = row.at // self._step
        if self._is_outside(step, self._newest):
            self._leaf.empty()._add_row(row)  # A bad row is refused whenever it comes.
            self._expire(step, 1)
        else:
            self._add_row_to(step, row)
            self._move_to(step)

    def _remove_row(self, row: Row) -> None:
        assert row.at is not None
        step = row.at // self._step
        if self._is_outside(step, self._newest):
            self._leaf.empty()._add_row(row)
            check_revertible(self._expired > 0, row.y_true, row.y_pred, row.w)
            self._expired -= 1
        else:
            self._remove_row_from(step, row)
        # Time goes back with the row that moved it.
        if self._steps is not None and step == self._newest and step not in self._parts:
            self._newest = _later(self._pinned, max(self._parts, default=None))

    def _add_batch(self, batch: Batch) -> None:
        assert batch.at is not None
        if not len(batch):
            return
        last = int(batch.at.argmax())
        try:
            check_not_future(int(batch.at[last]), self._max_future)
        except ValueError as error:
            raise batch.refusal(last, error) from None
        steps, expired = batch.at // self._step, None
        newest = _later(self._newest, int(steps[last]))
        if np.any(outside := self._is_outside(steps, newest)):
            self._leaf.empty()._add_batch(batch[outside])
            expired = int(steps[outside].max()), batch.count(outside)
            batch, steps = batch[~outside], steps[~outside]
        codes, keys = Coded(steps).distinct()
        self._add_batch_to(keys, codes, batch)
        if expired:
            self._expire(*expired)
        self._move_to(newest)

    def _check_new_keys(self, keys: Collection[int]) -> None:
        if keys and self._steps is None:
            _check_steps(len(self._parts) + len(keys))

    def _absorb(self, other: Self) -> None:
        self._move_to(other._newest)
        self._pinned = _later(self._pinned, other._pinned)
        self._expired += other._expired
        for step, part in other._parts.items():
            if self._is_outside(step, self._newest):
                self._expire(step, part._rows)
            else:
                self._part(step)._absorb(part)

    def _sorted_keys(self) -> list[int]:
        return sorted(self._parts)

    def _leaves(self) -> Iterator[tuple["Place", Leaf]]:
        for step in self._sorted_keys():
            for (by, start), leaf in self._parts[step]._leaves():
                yield (by, start or self._start(step)), leaf

    def _settings(self) -> State:
        span = None if self._steps is None else duration_text(self._steps * self._step)
        durations = {"step": duration_text(self._step), "max_future": duration_text(self._max_future)}
        return super()._settings() | {"span": span, **durations}

    def _counts(self) -> State:
        with self._lock:
            return super()._counts() | {"newest": self._newest, "expired": self._expired}

    def _restore(self, counts: State) -> None:
        super()._restore(counts)
        if self._steps is None:
            return
        newest = None if counts["newest"] is None else self._read_saved_key(counts["newest"])
        self._expired = whole(counts["expired"])
        self._pinned = newest if self._expired or newest not in self._parts else None
        # Steps that lie outside leave here, and the state then fails to agree with itself.
        self._move_to(_later(newest, max(self._parts, default=None)))

    def _read_saved_key(self, key: Any) -> int:
        self._start(whole(key, least=-(2**63)))
        return int(key)


def _later(step: int | None, other: int | None) -> int | None:
    return other if step is None or (other is not None and other > step) else step


def _check_steps(steps: int) -> None:
    if steps > MOST_STEPS:
        raise ValueError(f"A window holds {MOST_STEPS:,} steps at most, not {steps:,}; take a longer step.")
