"""The small record that every write reads and rewrites: a monitor's tallies and its sense of time."""

from dataclasses import dataclass, field
from typing import TypedDict

from .._inputs.times import SECOND

EARLIEST = -(2**63) + 1
TALLIES = ("labelled", "pending", "timed_out", "unmatched", "too_old", "too_late", "conflicting")

_LEAP = 2 * 86_400 * SECOND
_PROBATION = 3600 * SECOND
_IN_FLIGHT = 60 * SECOND  # how much older than the clock a row stamped "now" may be when it is written


class Packing(TypedDict):
    """When a series was last packed, and what has been logged since."""

    token: str
    bytes: int
    newest: int
    rows_since: int


@dataclass
class Ledger:
    version: int
    clock: int
    """The latest time believed. Nothing is dropped or packed away on the word of a later one."""
    leapt_to: int | None = None
    horizon: int = EARLIEST
    """Ids before this time have been dropped. While the clock is right it never goes back."""
    era: int = 1
    serial: int = 0
    mature_after: int | None = None
    tallies: dict[str, int] = field(default_factory=lambda: dict.fromkeys(TALLIES, 0))
    fronts: dict[str, int] = field(default_factory=dict)
    """For each window, by the slice keys outside it, the time of its newest joined row."""
    series: dict[str, Packing] = field(default_factory=dict)

    def read_clock(self, now: int) -> None:
        """Believe a clock that has leapt days ahead once it has stayed there, with no writer differing."""
        if now <= self.clock + _LEAP or (self.leapt_to is not None and now > self.leapt_to + _PROBATION):
            self.clock, self.leapt_to = now, None
        elif self.leapt_to is None or now < self.leapt_to:
            self.leapt_to = now
        if self.horizon > now:  # Only a clock that was ahead can have put it there.
            self.horizon = now - _IN_FLIGHT
