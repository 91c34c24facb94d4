"""How time is cut into numbered steps: evenly from the Unix epoch, or by the calendar of a time zone."""

import math
import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from .._errors import Refusal, quoted
from .._inputs.times import DAY, QUARTER, TICK, Duration, as_duration, duration_text, to_datetime
from .._kernels.coded import Coded

_HOUR, _WEEK = DAY // 24, 7 * DAY
_MONTHS = re.compile(r" *([0-9]{1,4}) *mo *")
_MOST_MONTHS = 1200
_WALL_EPOCH = datetime(1970, 1, 1)


class EvenSteps:
    """Steps of one length. `grain` is a length within which all times are in one step."""

    def __init__(self, length: int, zone: tzinfo | None = None) -> None:
        self.length, self.zone = length, zone
        # Hours in Delhi start at half past those of UTC.
        self._shift = (datetime(2025, 1, 1, tzinfo=zone).utcoffset() or timedelta()) // TICK
        self.grain = length if zone is None else math.gcd(length, QUARTER)

    def number(self, micros: int) -> int:
        return (micros + self._shift % self.length) // self.length

    def numbers(self, micros: NDArray[np.int64]) -> Coded:
        shift = self._shift % self.length
        return Coded((micros + shift if shift else micros) // self.length)

    def start(self, number: int) -> datetime:
        return self._local(to_datetime(number * self.length - self._shift % self.length))

    def count_in(self, span: Duration) -> int | None:
        """How many steps make up this span; None if no whole number does."""
        if _months_in(span):
            return None
        count, rest = divmod(as_duration(span, "span"), self.length)
        return None if rest else count

    def text(self, count: int) -> str:
        return duration_text(count * self.length)

    def _local(self, moment: datetime) -> datetime:
        """With a fixed offset, since two times in one zone are equal if their clocks read alike."""
        offset = moment.astimezone(UTC).astimezone(self.zone or UTC).utcoffset()
        return moment.astimezone(timezone(offset or timedelta()))


class WallSteps(EvenSteps):
    """Steps by what a zone's clocks read, so that a day may have 23 or 25 hours. Weeks start on Monday."""

    def __init__(self, length: int, zone: tzinfo | None) -> None:
        self.length, self.zone, self.grain = length, zone, math.gcd(length, QUARTER)
        self._shift = 0 if length % _WEEK else 3 * DAY

    def number(self, micros: int) -> int:
        wall = to_datetime(micros - micros % self.grain).astimezone(self.zone or UTC)
        return self._number_of(wall.replace(tzinfo=None))

    def numbers(self, micros: NDArray[np.int64]) -> Coded:
        codes, grains = Coded(micros // self.grain).distinct()
        return Coded(np.array([self.number(grain * self.grain) for grain in grains], np.int64)[codes])

    def start(self, number: int) -> datetime:
        return self._local(self._wall_start(number).replace(tzinfo=self.zone or UTC))

    def _number_of(self, wall: datetime) -> int:
        return ((wall - _WALL_EPOCH) // TICK + self._shift) // self.length

    def _wall_start(self, number: int) -> datetime:
        return _WALL_EPOCH + (number * self.length - self._shift) * TICK


class MonthSteps(WallSteps):
    """Steps of `length` months, counted from January 1970."""

    def __init__(self, length: int, zone: tzinfo | None) -> None:
        self.length, self.zone, self.grain = length, zone, DAY if zone is None else QUARTER

    def count_in(self, span: Duration) -> int | None:
        if not _months_in(span):
            raise ValueError(f'span ({span}) is no multiple of a step in months; write it as in "12mo".')
        count, rest = divmod(_months_in(span), self.length)
        return None if rest or not count else count

    def text(self, count: int) -> str:
        return f"{count * self.length}mo"

    def _number_of(self, wall: datetime) -> int:
        return (12 * (wall.year - 1970) + wall.month - 1) // self.length

    def _wall_start(self, number: int) -> datetime:
        years, month = divmod(number * self.length, 12)
        return datetime(1970 + years, month + 1, 1)


def steps_of(step: Duration, zone: tzinfo | None, name: str = "step") -> EvenSteps:
    if months := _months_in(step):
        return MonthSteps(months, zone)
    length = as_duration(step, name, "ms, s, m, h, d, w or mo")
    return EvenSteps(length, zone) if zone is None or length <= _HOUR else WallSteps(length, zone)


def as_zone(tz: Any) -> ZoneInfo | None:
    """By its name, which is what a state can keep."""
    if tz is None:
        return None
    try:
        return ZoneInfo("UTC" if tz is UTC else getattr(tz, "key", tz))
    except (LookupError, OSError, TypeError, ValueError):
        remedy = 'give the name of one, such as "Europe/Paris" or "UTC"'
        raise Refusal(f"{quoted(tz)} is no time zone known here", remedy, "tz") from None


def _months_in(duration: Duration) -> int:
    found = _MONTHS.fullmatch(duration) if isinstance(duration, str) else None
    if found and not 0 < int(found[1]) <= _MOST_MONTHS:
        raise ValueError(f"{quoted(duration)} is out of range; give from 1 to {_MOST_MONTHS:,} months.")
    return int(found[1]) if found else 0
