"""Times and durations, held as whole microseconds since the Unix epoch."""

import re
import time
from datetime import UTC, date, datetime, timedelta
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import Refusal, at_row, quoted
from .columns import each_row
from .containers import to_column
from .labels import unwrapped

Duration = str | timedelta

SECOND = 1_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)
_UNITS = {"w": 604_800 * SECOND, "d": 86_400 * SECOND, "h": 3600 * SECOND, "m": 60 * SECOND, "s": SECOND}
_UNITS |= {"ms": 1000, "us": 1, "min": _UNITS["m"], "D": _UNITS["d"], "H": _UNITS["h"]}
_PART = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,20})?) *([a-zA-Z]+) *")
LONGEST = 36_525 * _UNITS["d"]
# Epoch seconds of the years 200 and 9000, which leave any step's start within what a datetime holds.
_EARLIEST, _LATEST = -55_855_785_600, 221_845_392_000


def now() -> int:
    return time.time_ns() // 1000


def to_datetime(micros: int) -> datetime:
    return _EPOCH + micros * _TICK


def as_time(value: Any, name: str = "at") -> int:
    """A datetime (naive means UTC), a date, a NumPy datetime64 or epoch seconds."""
    moment = value if type(value) is float or type(value) is datetime else unwrapped(value)
    if moment is None or moment != moment:
        raise ValueError(f"{name} is missing ({quoted(value)}); give every row a time, or drop the row.")
    if isinstance(moment, date):
        if not isinstance(moment, datetime):
            moment = datetime(moment.year, moment.month, moment.day)
        micros = ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _TICK
        _check_year(micros // SECOND, value, name)
        return micros
    if isinstance(moment, np.datetime64):
        _check_year(moment.astype("datetime64[s]").astype(np.int64), value, name)
        return int(moment.astype("datetime64[us]").astype(np.int64))
    if isinstance(moment, bool | np.timedelta64) or not isinstance(moment, Real):
        raise TypeError(f"{name} is {quoted(value)}; give a datetime, a NumPy datetime64 or epoch seconds.")
    _check_year(moment, value, name)
    return round(float(moment) * SECOND)


def _check_year(seconds: Any, value: object, name: str) -> None:
    if not _EARLIEST <= seconds < _LATEST:
        raise ValueError(
            f"{name} is {quoted(value)}, far in the past or the future. A number is read as epoch seconds: "
            "divide milliseconds by 1,000, and likewise finer units."
        )


def read_times(column: Any, name: str = "at") -> NDArray[np.int64]:
    array = to_column(column, name)
    if array.dtype.kind not in "Miuf" or not len(array):
        return np.array(each_row(array, lambda value: as_time(value, name)), np.int64)
    # The extremes are the only rows that can break the rule; NaN and NaT count as extremes.
    ordered = array.view(np.int64) if array.dtype.kind == "M" else array
    for row in (ordered.argmin(), ordered.argmax()):
        try:
            as_time(array[row], name)
        except ValueError as error:
            raise at_row(row, error) from None
    if array.dtype.kind == "M":
        return array.astype("datetime64[us]", copy=False).view(np.int64)
    return np.rint(array.astype(np.float64, copy=False) * SECOND).astype(np.int64)


def check_not_future(micros: int, allowance: int) -> None:
    if micros > now() + allowance:
        raise Refusal(
            f"The time {to_datetime(micros):%Y-%m-%d %H:%M:%S} UTC is more than {duration_text(allowance)} "
            "in the future",
            "check the clock, the time zone and the unit (numbers are epoch seconds), or raise max_future",
            "max_future",
        )


def as_duration(value: Duration, name: str) -> int:
    """A timedelta, or text such as ``15m``, ``1.5h`` or ``1h30m``."""
    if isinstance(value, timedelta):
        micros = Fraction(value // _TICK)
    elif isinstance(value, str):
        parts = _PART.findall(value)
        if not parts or _PART.sub("", value.strip()) or any(unit not in _UNITS for _, unit in parts):
            raise ValueError(
                f'{name} is {quoted(value)}; write a number and ms, s, m, h, d or w, as in "15m".'
            )
        micros = sum((Fraction(amount) * _UNITS[unit] for amount, unit in parts), Fraction())
    else:
        raise TypeError(f'{name} is {quoted(value)}; give text such as "15m", or a timedelta.')
    if micros.denominator != 1 or not 0 < micros <= LONGEST:
        raise ValueError(f"{name} is {quoted(value)}; give whole microseconds, above 0 and up to 100 years.")
    return int(micros)


def duration_text(micros: int) -> str:
    unit = next(unit for unit in ("d", "h", "m", "s", "ms", "us") if micros % _UNITS[unit] == 0)
    return f"{micros // _UNITS[unit]}{unit}"
