"""Times and durations, held as whole microseconds since the Unix epoch."""

import re
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import Refusal, at_row, quoted
from .._kernels.coded import Coded
from .columns import each_row
from .containers import has_zone, is_single, to_column
from .labels import unwrapped

Duration = str | timedelta

SECOND = 1_000_000
DAY = 86_400 * SECOND
QUARTER = 900 * SECOND  # Since 1979, the clocks of every zone have differed from UTC by whole quarter hours.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
TICK = timedelta(microseconds=1)
_UNITS = {"w": 604_800 * SECOND, "d": 86_400 * SECOND, "h": 3600 * SECOND, "m": 60 * SECOND, "s": SECOND}
_UNITS |= {"ms": 1000, "us": 1, "min": _UNITS["m"], "D": _UNITS["d"], "H": _UNITS["h"]}
_PART = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,20})?) *([a-zA-Z]+) *")
LONGEST = 36_525 * _UNITS["d"]
# Epoch seconds of the years 200 and 9000, which leave any step's start within what a datetime holds.
_EARLIEST, _LATEST = -55_855_785_600, 221_845_392_000


def now() -> int:
    return time.time_ns() // 1000


def to_datetime(micros: int) -> datetime:
    return _EPOCH + micros * TICK


def to_micros(moment: datetime) -> int:
    return (moment - _EPOCH) // TICK


def as_time(value: object, name: str = "at", zone: tzinfo | None = None) -> int:
    """A datetime, date, datetime64, ISO 8601 text or epoch seconds. A naive time is in `zone` or UTC."""
    moment = value if type(value) is float or type(value) is datetime else unwrapped(value)
    if moment is None or moment != moment:
        raise ValueError(f"{name} is missing ({quoted(value)}); give every row a time, or drop the row.")
    if isinstance(moment, str):
        moment = _from_iso(moment, name)
    if isinstance(moment, date):
        if not isinstance(moment, datetime):
            moment = datetime(moment.year, moment.month, moment.day)
        micros = to_micros(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
        _check_year(micros // SECOND, value, name)
        return micros if moment.tzinfo else micros - _offset(micros, zone, moment.fold)
    if isinstance(moment, np.datetime64):
        _check_year(moment.astype("datetime64[s]").astype(np.int64), value, name)
        micros = int(moment.astype("datetime64[us]").astype(np.int64))
        return micros - _offset(micros, zone)
    if isinstance(moment, bool | np.timedelta64) or not isinstance(moment, Real | Decimal):
        raise TypeError(f"{name} is {quoted(value)}; give a datetime, a NumPy datetime64 or epoch seconds.")
    _check_year(moment, value, name)
    return round(float(moment) * SECOND)


def _from_iso(text: str, name: str) -> datetime:
    with suppress(ValueError):
        if not text.isdigit():  # Epoch milliseconds can look like a date and a time run together.
            return datetime.fromisoformat(text.strip())
    raise ValueError(
        f'{name} is {quoted(text)}; write it as in "2025-03-01T09:30:00Z", or give a datetime or a number.'
    )


def _offset(wall: int, zone: tzinfo | None, fold: int = 0) -> int:
    """How far a zone's clocks are ahead of UTC when they read this. Of two such times, the first counts."""
    if zone is None:
        return 0
    return (
        to_datetime(wall - wall % QUARTER).replace(tzinfo=zone, fold=fold).utcoffset() or timedelta()
    ) // TICK


def _check_year(seconds: Any, value: object, name: str) -> None:
    if not _EARLIEST <= seconds < _LATEST:
        raise ValueError(
            f"{name} is {quoted(value)}, far in the past or the future. A number is read as epoch seconds: "
            "divide milliseconds by 1,000, and likewise finer units."
        )


def read_times(column: object, size: int, zone: tzinfo | None = None, name: str = "at") -> NDArray[np.int64]:
    """A time for each row. One time stands for all `size` rows, and None for now."""
    if is_single(column):
        return np.full(size, now() if column is None else as_time(column, name, zone))
    array, zone = to_column(column, name), None if zone is None or has_zone(column) else zone
    if array.dtype.kind not in "Miuf" or not len(array):
        return np.array(each_row(array, lambda value: as_time(value, name, zone)), np.int64)
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    # The extremes are the only rows that can break the rule; NaN and NaT count as extremes.
    ordered = array.view(np.int64) if array.dtype.kind == "M" else array
    for row in (ordered.argmin(), ordered.argmax()):
        try:
            as_time(array[row], name)
        except ValueError as error:
            raise at_row(row, error) from None
    if array.dtype.kind != "M":
        return np.rint(array.astype(np.float64, copy=False) * SECOND).astype(np.int64)
    # NumPy's own change of unit divides for each row, which is many times slower.
    factor = {"s": SECOND, "ms": 1000, "us": 1}.get(array.dtype.name[11:-1])
    micros = ordered * factor if factor else array.astype("datetime64[us]").view(np.int64)
    if zone is not None:
        codes, quarters = Coded(micros // QUARTER).distinct()
        micros -= np.array([_offset(quarter * QUARTER, zone) for quarter in quarters], np.int64)[codes]
    return micros


def check_not_future(micros: int, allowance: int) -> None:
    if micros > now() + allowance:
        raise Refusal(
            f"The time {to_datetime(micros):%Y-%m-%d %H:%M:%S} UTC is more than {duration_text(allowance)} "
            "in the future",
            "check the clock, the time zone and the unit (numbers are epoch seconds), or raise max_future",
            "max_future",
        )


def as_duration(value: Duration, name: str, units: str = "ms, s, m, h, d or w") -> int:
    """A timedelta, or text such as ``15m``, ``1.5h`` or ``1h30m``."""
    if not isinstance(value, timedelta | str):
        raise TypeError(f'{name} is {quoted(value)}; give text such as "15m", or a timedelta.')
    micros = value // TICK if isinstance(value, timedelta) else _micros_in(value)
    if micros is None:
        raise ValueError(f'{name} is {quoted(value)}; write a number and {units}, as in "15m".')
    if micros.denominator != 1 or not 0 < micros <= LONGEST:
        raise ValueError(f"{name} is {quoted(value)}; give whole microseconds, above 0 and up to 100 years.")
    return int(micros)


@lru_cache
def _micros_in(text: str) -> Fraction | None:
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text.strip()) or any(unit not in _UNITS for _, unit in parts):
        return None
    return sum((Fraction(amount) * _UNITS[unit] for amount, unit in parts), Fraction())


def duration_text(micros: int) -> str:
    unit = next(unit for unit in ("d", "h", "m", "s", "ms", "us") if micros % _UNITS[unit] == 0)
    return f"{micros // _UNITS[unit]}{unit}"
