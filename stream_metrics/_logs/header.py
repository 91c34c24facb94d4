"""The header of delimited text: which line it is, and what separates its cells."""

import re
from collections.abc import Collection
from itertools import islice
from typing import Self

from .._errors import quoted
from .named_columns import NoColumn, locate, position
from .records import DELIMITERS, delimiters_of, names_in, records_in, split
from .settings import LABELS, Settings, kind
from .source import Note, not_text, shown
from .spelling import folded

TITLE_LINES = 50
_ROW_NAMES = b'"(row names)"'
_SAMPLE_CELLS = 20_000


class Header:
    """With --no-header, `header` is the first row, which gives only the delimiter and the width."""

    def __init__(self, header: bytes, settings: Settings) -> None:
        self.header, self.settings, self.has_row_names = header, settings, header.startswith(_ROW_NAMES)
        failures = []
        for self.delimiter in delimiters_of(header, settings):
            cells = split(header, self.delimiter)
            self.names = [f"@{place + 1}" for place in range(len(cells))] if settings.no_header else cells
            try:
                self.places = locate(settings, self.names)
                break
            except NoColumn as error:
                failures.append(error)
        else:
            raise failures[0]
        self.folded_names = [] if settings.no_header else list(map(folded, self.names))
        self.label_places = {place for role, place in self.places.items() if kind(role) in LABELS}

    @classmethod
    def find(cls, head: bytes, settings: Settings, lines: int = TITLE_LINES) -> tuple[Self, int, int]:
        """The layout, and where the header starts and ends: the first line that has every wanted column."""
        failures = [((-1, 0), ValueError("there is no header near the top. A log has one row a line."))]
        for record in islice(records_in(head, settings.delimiter or DELIMITERS), lines):
            if not record[0].strip(b' \t\r\n,;|"'):
                continue
            try:
                layout = cls(record[0], settings)
            except ValueError as error:
                failures.append(_failure(record[0], error, settings))
                if settings.no_header:
                    break
            else:
                if settings.no_header:
                    return layout, 0, 0
                return layout._in_view_of(head, record), *record.span()
        raise max(failures, key=lambda failure: failure[0])[1]

    def _in_view_of(self, head: bytes, header: re.Match[bytes]) -> Self:
        """The layout that the rows around the header call for."""
        below, width = self.sample(head[header.end() :]), len(self.names)
        rows = [split(row, self.delimiter) for row in below]
        # R starts each row with a quoted name of its own, for which the header has no cell.
        are_named = all(row[:1] == b'"' and row.rstrip(b"\r\n")[-1:] != self.between for row in below)
        if are_named and {*map(len, rows)} == {width + 1} and len({row[0] for row in rows}) == len(rows):
            return type(self)(_ROW_NAMES + self.between + self.header, self.settings)
        rows = [split(row, self.delimiter) for row in self.sample(head[: header.end()])] + rows
        if not self._by_position and _could_be_row(self.names, rows, self.label_places):
            raise ValueError(
                f"{shown(self.header)} could be the header or a row. Give the columns by their places, as in "
                "--true @1 --pred @2, and add --no-header if there is none."
            )
        return self

    def tell(self, head: bytes, start: int, note: Note) -> None:
        """Note what was decided about the header, which starts at `start`."""
        if head[:start].strip():
            line = len(head[:start].splitlines()) + 1
            note(f"took line {line} as the header, and left out what is above it.")
        if self._by_position:
            note(f"took {shown(self.header)} as the header. If it is a row, pass --no-header.")
        if self.has_row_names:
            note("the header is one cell short, so the first column was taken as R's row names.")
        if self.settings.no_header:
            rows = (split(row, self.delimiter) for row in self.sample(head))
            first, *rest = ([cell for i, cell in enumerate(row) if i in self.label_places] for row in rows)
            later = [cell for row in rest for cell in row]
            if first and 0 < 2 * len(set(later)) <= len(later) and set(first).isdisjoint(later):
                note(f"counted {shown(self.header)} as a row. If it is the header, leave out --no-header.")

    @property
    def between(self) -> bytes:
        return self.delimiter.encode()

    @property
    def _by_position(self) -> bool:
        """Whether a column was given as @3, which any line that is wide enough would match."""
        asked = self.settings.columns
        return any(folded(asked[role]) != folded(self.names[place]) for role, place in self.places.items())

    def sample(self, data: bytes) -> list[bytes]:
        found = (record[0] for record in records_in(data, self.delimiter) if record[0].strip())
        return list(islice(found, max(2, min(200, _SAMPLE_CELLS // len(self.names)))))


def _could_be_row(header: list[str], rows: list[list[str]], label_places: Collection[int]) -> bool:
    """Whether the labels' columns are named by numbers, and each cell is of a sort that its column has."""
    rows = [row for row in rows if len(row) == len(header)]
    others = [row for row in rows if row != header] or rows[1:]
    return any(_sort(header[place]) == "whole" for place in label_places) and all(
        any(_sort(row[place]) == _sort(cell) for row in others) for place, cell in enumerate(header)
    )


def _sort(cell: str) -> str:
    if re.fullmatch("[+-]?[0-9]+", cell):
        return "whole"
    return "fraction" if re.fullmatch("[+-]?[0-9]*[.,][0-9]+([eE].*)?", cell) else "word" if cell else "empty"


def _failure(line: bytes, error: ValueError, settings: Settings) -> tuple[tuple[int, int], ValueError]:
    """How like the header a line is, and why it is none."""
    wanted, names = {folded(name) for name in settings.columns.values()}, names_in(line, settings)
    likeness, hint = (len(wanted.intersection(names)), min(sum(map(bool, names)), len(wanted))), ""
    if line.lower().startswith(b"@relation"):
        cause = f"it is ARFF, as {quoted(names[0])} shows. Save it as CSV, as Weka's CSVSaver does."
        return (len(wanted), len(wanted)), ValueError(cause)
    if not settings.delimiter and len(names) < 2:
        hint = " If the line is split wrongly, give the --delimiter."
    elif not (settings.no_header or likeness[0]) and all(position(name) is None for name in wanted):
        hint = " If there is no header, pass --no-header and give the columns as @1, @2 and so on."
    return likeness, type(error)(not_text(line) or f"{error}{hint}")
