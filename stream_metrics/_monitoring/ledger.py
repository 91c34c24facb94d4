"""The small record that every write reads and rewrites: a monitor's tallies and its sense of time."""

from dataclasses import dataclass, field
from typing import TypedDict

from .._alarms.blocks import EARLIEST, HOUR
from .._inputs.times import DAY, SECOND

TALLIES = ("labelled", "pending", "timed_out", "unmatched", "too_old", "too_late", "conflicting")

_PROBATION = HOUR
_IN_FLIGHT = 60 * SECOND  # how much older than the clock a row stamped "now" may be when it is written
_MARKS = 24


class Packing(TypedDict):
    """When a series was last packed, and what has been logged since."""

    bytes: int
    newest: int
    rows_since: int


@dataclass
class Ledger:
    version: int
    clock: int
    """The latest time believed. Nothing is dropped or packed away on the word of a later one."""
    leapt_to: int | None = None
    leapt_from: int | None = None
    """The clock before the last leap that was believed."""
    highest: int = EARLIEST
    """The latest time that any writer's clock has shown, believed or not."""
    fell_from: list[int] | None = None
    """The clock and the horizon before the clock went back past that horizon."""
    horizon: int = EARLIEST
    """Ids before this time count as dropped. While the clock is right it never goes back."""
    marks: list[list[int]] = field(default_factory=list)
    """The clock and the newest prediction's time, now and then since the horizon last moved."""
    max_wait: int | None = None
    era: int = 1
    serial: int = 0
    mature_after: int | None = None
    tallies: dict[str, int] = field(default_factory=lambda: dict.fromkeys(TALLIES, 0))
    series: dict[str, Packing] = field(default_factory=dict)

    def read_clock(self, now: int, leap: int) -> None:
        """Believe a clock more than `leap` ahead once it has stayed there, with no writer differing."""
        self.highest = max(self.highest, now)
        if self.fell_from is not None and now >= self.fell_from[0] - _IN_FLIGHT:
            # It was behind, not ahead, so replays of the ids that were dropped must stay out.
            self.clock, self.horizon = self.fell_from[0], max(self.horizon, self.fell_from[1])
            self.fell_from = None
        if self.horizon > now:  # The clock was ahead, or is behind; either way, counting must go on.
            # Only a migrated horizon can lie beyond the clock.
            was_ahead = self.horizon > self.clock or (self.leapt_from is not None and now >= self.leapt_from)
            if self.fell_from is None and not was_ahead:
                self.fell_from = [self.clock, self.horizon]
            self.horizon = now - _IN_FLIGHT
        if now <= self.clock + leap:
            self.clock, self.leapt_to = now, None
        elif self.leapt_to is not None and now > self.leapt_to + _PROBATION:
            self.clock, self.leapt_from, self.leapt_to = now, self.clock, None
        elif self.leapt_to is None or now < self.leapt_to:
            self.leapt_to = now

    def move_horizon(self) -> None:
        """To where it had reached a day ago, so that labels may follow a history of predictions."""
        if self.max_wait is not None:
            then = self.clock - min(DAY, self.max_wait)
            reached = [newest - self.max_wait for clock, newest in self.marks if clock <= then]
            self.horizon = max([self.horizon, *reached])
            self.marks = [mark for mark in self.marks if then < mark[0] <= self.clock + _IN_FLIGHT]

    def mark(self, newest: int) -> None:
        if self.max_wait is not None:
            grain = min(DAY, self.max_wait) // _MARKS + 1
            others = [mark for mark in self.marks if mark[0] // grain != self.clock // grain]
            self.marks = [*others, [self.clock, newest]]

    def time_out(self, predictions: int) -> None:
        self.tallies["pending"] -= predictions
        self.tallies["timed_out"] += predictions

    def packing(self, series: str) -> Packing:
        return self.series.setdefault(series, Packing(bytes=0, newest=EARLIEST, rows_since=0))

    def latest(self, now: int, max_future: int) -> int:
        """The latest time that may move a window. Once a clock has shown a later one, rows must wait."""
        return now + (max_future if self.highest <= now + _IN_FLIGHT else min(max_future, _IN_FLIGHT))
