"""The lines of delimited text that only add up other lines."""

import re

from .header import Header
from .records import records_in, split
from .settings import LABELS, kind
from .source import Text

Span = tuple[int, int]

_TOTAL = re.compile(r"(grand ?)?totals?:?|sum:?|sub[- ]?totals?\b.*")
_POOLED = re.compile(r"all( \w+)?|overall|pooled|combined")
_TAIL = 1 << 20


def totals_in(layout: Header, data: Text, start: int) -> list[Span]:
    """Any line among 2 by 2 tables, where nothing else would tell it from a table. Of rows, only the last."""
    if not layout.settings.tp:
        return _last_row(layout, data, max(start, len(data) - _TAIL))
    lines = [found for found in records_in(data[start:], layout.delimiter) if found[0].strip()]
    totals = [found for found in lines if _word_of_total(layout, split(found[0], layout.delimiter))]
    spans = [(start + found.start(), start + found.start() + len(found[0].rstrip())) for found in totals]
    return spans if len(totals) < len(lines) else []


def names_a_total(label: str) -> bool:
    """Whether a pivot table might give this label to a margin, as it does "(All)" or "yes Total"."""
    name = label.lower().strip("()")
    return bool(_TOTAL.fullmatch(name) or _POOLED.fullmatch(name)) or name.endswith(" total")


def _word_of_total(layout: Header, cells: list[str]) -> str | None:
    """The line's first cell, if that is a word like Total and the only word."""
    word, *sums = [cell for cell in cells if cell] or [""]
    name = re.sub(r" \(.*\)$", "", word.lower())  # As in "Total (12 studies)".
    is_total = _TOTAL.fullmatch(name) or (layout.settings.tp and _POOLED.fullmatch(name))
    return word if is_total and not re.search("[a-df-zA-DF-Z]", "".join(sums)) else None


def _last_row(layout: Header, data: Text, offset: int) -> list[Span]:
    """It is a row like any other if its word is seen above, or names a slice with ordinary labels."""
    tail = data[offset:]
    end = len(tail.rstrip(b' \t\r\n"' + layout.between))
    start = max(tail.rfind(b"\n", 0, end), tail.rfind(b"\r", 0, end)) + 1
    line = b"".join(tail[start:].splitlines()[:1])
    if not (word := _word_of_total(layout, last := split(line, layout.delimiter))):
        return []

    def is_above(cell: str) -> bool:
        alone = rb"(?<![\w ]) *%b *(?![\w ])" % re.escape(cell.encode())
        return bool(cell and re.search(alone, tail[:start]))

    used = {role: "".join(last[place : place + 1]) for role, place in layout.places.items()}
    is_slice = any(kind(role) == "by" and cell == word for role, cell in used.items())
    labels = [cell for role, cell in used.items() if kind(role) in LABELS]
    if is_above(word) or (is_slice and labels and all(map(is_above, labels))):
        return []
    return [(offset + start, offset + start + len(line))]
