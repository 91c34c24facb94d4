"""What the text of a time means."""

import math
import re

from .._errors import quoted
from .._inputs.times import QUARTER, SECOND
from .settings import Settings
from .source import literal

_DAY = r"\d{4}[-/]\d\d?[-/]\d\d?"
_UTC = _DAY + r"([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|\+00|\+00:00)?)?"
_CLOCK = r"[T ]\d\d?:\d\d(:\d\d([.,]\d+)?)?"
_LOCAL = f"{_DAY}({_CLOCK})?"
_ISO = rf"{_DAY}({_CLOCK} ?(Z|UTC|[+-]\d\d(:?\d\d)?)?)?"
_EPOCH_MICROS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
# Epoch microseconds. A year of two digits lies before, and milliseconds read as seconds beyond, from 1973 on.
_EARLIEST, _LATEST = -3 * 10**16, 10**17
_EXCEL_1970, _EXCEL_2100 = 25_569, 73_051  # Excel counts days. As seconds, these would be in one day of 1970.
FUTURE = "is over a day in the future. Check the clock, the --tz and the --time-format."
# DuckDB gives each of these a zone that is often not the one meant: BST is Bangladesh, and AST Alaska.
_UNCLEAR = "ACT AET AGT ART AST BET BST CNT CST CTT ECT IET IST MIT NET NST PLT PNT PRT SST VST"
_UNCLEAR_ZONE = f"(?i)(?:^|[^a-z])({'|'.join(_UNCLEAR.split())})(?:$|[^a-z])"


def time_sql(settings: Settings) -> str:
    """The time in a cell as epoch microseconds, or NULL."""
    text, form = "trim(moment)", settings.time_format
    if form == "excel":
        days = f"try_cast(replace({text}, ',', '.') AS DOUBLE) - {_EXCEL_1970}"
        return f"try_cast(round(({days}) * 86400) * 1e6 AS BIGINT)"
    if form is not None and form not in _EPOCH_MICROS:
        moment = f"epoch_us(try_strptime({text}, {literal(form)}))"
        return f"if(regexp_matches(moment, '{_UNCLEAR_ZONE}'), NULL, {moment})" if "%Z" in form else moment
    epoch = f"try_cast(try_cast({text} AS DOUBLE) * {_EPOCH_MICROS[form or 's']} AS BIGINT)"
    if form is not None:
        return epoch
    # TIMESTAMP is the quicker, but drops an offset. Unchecked, both would read 01/02/24 as the year 1.
    tidied = rf"regexp_replace(replace({text}, ',', '.'), ' ([+-])', '\1')"
    iso = f"coalesce(try_cast({text} AS TIMESTAMPTZ), try_cast({tidied} AS TIMESTAMPTZ))"
    packed_date = rf"regexp_full_match({text}, '(19|20)\d\d[01]\d[0-3]\d')"
    return (
        f"CASE WHEN regexp_full_match(moment, '{_UTC}') THEN epoch_us(try_cast(moment AS TIMESTAMP)) "
        f"WHEN regexp_full_match({text}, '{_ISO}') THEN epoch_us({iso}) "
        f"WHEN NOT {packed_date} THEN {epoch} END"
    )


def readable_sql(settings: Settings) -> str:
    """Whether `moment_value` can be the time that was meant."""
    days = f"moment_value NOT BETWEEN {_EXCEL_1970 * SECOND} AND {_EXCEL_2100 * SECOND}"
    is_meant = "true" if settings.time_format else f"({days} OR contains(moment, '-'))"
    return f"moment_value BETWEEN {_EARLIEST} AND {_LATEST} AND {is_meant}"


def is_local_sql(settings: Settings) -> str:
    """Whether the cell is a reading of the clocks in --tz, which `time_sql` took for UTC."""
    form = settings.time_format
    if settings.tz is None or form in _EPOCH_MICROS:
        return "false"
    if form is not None:
        return str(not re.search("%[zZ]", form))
    return f"coalesce(regexp_full_match(trim(moment), '{_LOCAL}'), false)"


def grain_sql(micros: str, settings: Settings) -> str:
    """The start of a stretch of time that lies within one step, so that its rows can be counted together."""
    grain = settings.steps.grain
    if settings.tz:  # The times may be local, and so off by the zone's offset.
        grain = math.gcd(grain, QUARTER)
    return f"{micros} - ({micros} % {grain} + {grain}) % {grain}"


def why_no_time(text: str, settings: Settings) -> str:
    if form := settings.time_format:
        if "%Z" in form and (zone := re.search(_UNCLEAR_ZONE, text)):
            return (
                f"and {zone[1]} can mean several zones. Write offsets, as %z reads them; or put {zone[1]} in "
                "place of %Z, and name the zone as --tz."
            )
        hints = {"%Y": " A year of two digits is %y.", "%Z": " %Z takes few abbreviations."}
        hint = "".join(hint for code, hint in hints.items() if code in form)
        return f"which is no time in the --time-format {quoted(form)}, a pattern of DuckDB's strptime.{hint}"
    if re.fullmatch(r"[0-9]{11,19}(\.[0-9]*)?", text):
        return "too large for epoch seconds. For milliseconds pass --time-format ms; likewise us and ns."
    if re.fullmatch(r"[0-9]{5}([.,][0-9]*)?", text):
        return "which looks like one of Excel's serial dates. If so pass --time-format excel, and if not, s."
    if day := re.match(
        r"\d\d?([-/.])(\d\d?)[-/.](\d+)(?:(,? |T)\d\d?:\d\d(:\d\d)?(\.\d+)?( ?[AP]M)?)?", text
    ):
        mark, second, year, gap, seconds, fraction, half = day.groups("")
        order = ["%m", "%d"] if int(second) > 12 else ["%d", "%m"]
        clock = f"{gap}{'%I' if half else '%H'}:%M{seconds and ':%S'}{fraction and '.%f'}"
        clock += half and f"{half[:-2]}%p"
        form = mark.join([*order, "%Y" if len(year) > 2 else "%y"]) + (clock if gap else "")
        return f"and the order of day and month is never guessed. Give it, as in --time-format '{form}'."
    return "neither an ISO 8601 time nor epoch seconds. Give its form, as in --time-format '%Y%m%d'."
