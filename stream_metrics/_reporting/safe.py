"""How users' text and numbers are spelt, so that text stays text wherever it lands."""

import math
import re
import zlib
from datetime import UTC, datetime

from .._inputs.labels import Label

# Controls, line separators, the marks that reorder text, and the lone surrogates that no encoding takes.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with whatever a terminal would obey written out as an escape."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def in_full(label: Label | None) -> str:
    """A label or slice key for readers."""
    text = "(missing)" if label is None else printable(str(label))
    return text if text and text == text.strip() else f'"{text}"'


def shown(label: Label | None, most: int = 40) -> str:
    """The middle of a long one gives way to a checksum, so that names which differ there stay apart."""
    if len(text := in_full(label)) <= most:
        return text
    kept = most // 2 - 5
    return f"{text[:kept]}..{zlib.crc32(text.encode()) >> 8:06x}..{text[-kept:]}"


def answer(label: Label | None, most: int = 40) -> str:
    return "(no answer)" if label is None else shown(label, most)


def for_spreadsheet(value: object) -> object:
    """A CSV cell: text that a spreadsheet would run gets a quote before it, and 0/0 is left blank."""
    if isinstance(value, str):
        runs = value.startswith(("\t", "\r", "\n")) or value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{printable(value)}" if runs else printable(value)
    return value if value == value else None


def number(value: float) -> str:
    """Three decimals, or more where three would turn nearly 0 or nearly 1 into exactly that."""
    if not math.isfinite(value):
        return "undefined" if math.isnan(value) else str(value)
    if abs(value) >= 100:
        return f"{value:,.0f}"
    gap = min(abs(value), abs(1 - value))
    if not 0 < gap < 0.001 or value > 1:
        return f"{value:.3f}"
    return f"{value:.2g}" if value < 0.5 else f"{value:.{-math.floor(math.log10(gap))}f}"


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


def day(at: datetime) -> str:
    """With its time and zone, unless it is midnight."""
    return f"{at:%Y-%m-%d %H:%M %Z}" if at.hour or at.minute else f"{at:%Y-%m-%d}"


def amount(count: float) -> str:
    """A count, or a sum of weights."""
    return f"{count:,}" if isinstance(count, int) else f"{count:,.1f}" if count >= 10 else f"{count:.3g}"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def span(ends: tuple[float, float] | None) -> str:
    return "" if ends is None or math.isnan(ends[0]) else " to ".join(map(number, ends))


def signed(value: float) -> str:
    return f"+{number(value)}" if value > 0 else number(value)


def chance(p: float) -> str:
    return "< 0.001" if p < 0.001 else "undefined" if math.isnan(p) else f"{p:.3f}"
