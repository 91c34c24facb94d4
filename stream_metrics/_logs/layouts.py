"""Where the wanted columns lie in delimited text, and how a run of whole lines is read."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from .._errors import quoted
from .._reporting.safe import counted
from .columns import NoColumn, locate, position
from .query import Groups, Reader, Source, as_file, group
from .records import DIALECT, could_be_row, has_row_names, narrowed, records, sample, sniff, split
from .settings import LABELS, NUMBERS, Settings, kind
from .spelling import folded, literal

Faults = list[tuple[int, str]]

TITLE_LINES = 50
LONGEST_HEADER = 4 << 20
WIDE = 1000  # DuckDB reserves some 100 kB for each column, wanted or not.
ROW_NAMES = b'"(row names)"'
_TOTAL = re.compile(r"((grand|sub) ?)?totals?:?|sum:?")


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def not_text(data: bytes) -> str | None:
    try:
        data.decode()
    except UnicodeDecodeError as error:
        return f"the byte {data[error.start]:#x} is not UTF-8. Name the --encoding, such as cp1252 or utf-16."
    return None


def shown(record: bytes) -> str:
    return quoted(record[:1000].decode(errors="replace").strip())


class Csv:
    """With --no-header, `header` is the first row, which gives only the delimiter and the width."""

    def __init__(self, header: bytes, settings: Settings) -> None:
        self.header, self.settings = header, settings
        self.has_row_names = header.startswith(ROW_NAMES)
        self.delimiter = settings.delimiter or sniff(header, settings.no_header)
        self.names = split(header, self.delimiter)
        self.folded_names = [] if settings.no_header else [folded(name) for name in self.names]
        if settings.no_header:
            self.names = [f"@{place + 1}" for place in range(len(self.names))]
        self.places = locate(settings, self.names)
        self._label_places = {place for role, place in self.places.items() if kind(role) in LABELS}
        # Where every column may be empty in a real row, a line of empty cells is such a row.
        self.keeps_empty = (settings.in_order and len(self.names) == 1) or (
            settings.has_lists and len(self._label_places) == len(self.names)
        )
        filler = r"[ \t\x1a]" if self.keeps_empty else rf'[ \t\x1a{re.escape(self.delimiter)}]|""'
        self.blank = re.compile(rf"\n(?:{filler})++\n".encode())

    @classmethod
    def find(cls, data: bytes, settings: Settings, lines: int = TITLE_LINES) -> tuple["Csv", int, int]:
        """The layout, and where the header starts and ends: the first line that has every wanted column."""
        data = data[: data.rfind(b"\n", 0, LONGEST_HEADER) + 1]
        too_long = f"there is no header in the first {LONGEST_HEADER >> 20} MiB. A log has one row a line."
        failures = [((-1, 0), ValueError(too_long))]
        for record in islice(records(data, settings.delimiter or ",;\t|"), lines):
            if not record[0].strip(b' \t\n,;|"'):
                continue
            try:
                layout = cls(record[0], settings)
            except ValueError as error:
                failures.append(_failure(record[0], error, settings))
                if settings.no_header:
                    break
                continue
            if settings.no_header:
                return layout, 0, 0
            return layout._in_view_of(data, record.end()), *record.span()
        raise max(failures, key=lambda failure: failure[0])[1]

    def _in_view_of(self, data: bytes, end: int) -> "Csv":
        """The layout that the rows around the header call for."""
        width = len(self.names)
        below = sample(data[end:], self.delimiter, width)
        if has_row_names(below, self.delimiter, width):
            return Csv(ROW_NAMES + self.delimiter.encode() + self.header, self.settings)
        rows = [split(row, self.delimiter) for row in sample(data[:end], self.delimiter, width) + below]
        if not self.by_position and could_be_row(self.names, rows, self._label_places):
            raise ValueError(
                f"{shown(self.header)} could be the header or a row. Give the columns by their places, as in "
                "--true @1 --pred @2, and add --no-header if there is none."
            )
        return self

    def starts_with_names(self, data: bytes) -> bool:
        """Whether the first row has only labels of its own, whereas the rows after it repeat theirs."""
        rows = [split(row, self.delimiter) for row in sample(data, self.delimiter, len(self.names))]
        first, *rest = ([cell for i, cell in enumerate(row) if i in self._label_places] for row in rows)
        later = [cell for row in rest for cell in row]
        return bool(first) and 0 < 2 * len(set(later)) <= len(later) and set(first).isdisjoint(later)

    @property
    def by_position(self) -> bool:
        """Whether a column was given as @3, which any line that is wide enough would match."""
        asked = self.settings.columns
        return any(folded(asked[role]) != folded(self.names[place]) for role, place in self.places.items())

    def grouped(self, data: bytes, into: Reader = group) -> Groups:
        """The quick way, which raises ValueError unless every line is an ordinary row."""
        groups = self._read(data, into, numbered=False)
        texts = [
            {folded(cell) for cell in set(groups[role].tolist()) if cell is not None or kind(role) in LABELS}
            for role in self.places
            if kind(role) in (*LABELS, *NUMBERS)
        ][:2]
        if all("" in cells for cells in texts) and self.blank.search(b"\n" + data):
            raise ValueError("an empty row")
        if all(cells.intersection(self.folded_names) for cells in texts) and (
            len(set().union(*texts).intersection(self.folded_names)) >= len(texts)
        ):
            raise ValueError("a second header")
        rows = groups["repeats"].sum()
        if self.has_row_names and (b"\n" + data).count(b'\n"') != rows:
            raise ValueError("a row without its name")
        # DuckDB drops, with no error, all that follows a quote that never closes.
        filled = (record[0] != b"\n" for record in records(data, self.delimiter))
        if b'"' in data and rows != count_lines(data) and rows != sum(filled):
            raise ValueError("an open quote")
        return groups

    def numbered(self, data: bytes, line: int, into: Reader = group) -> tuple[Groups, Faults, list[int]]:
        """The careful way: a group a row, the lines that are no rows, and those that repeat the header."""
        rows, faults, headers = {}, [], []
        name = max(self.folded_names, key=len, default="\0").replace('"', '""')
        for match in records(data, self.delimiter):
            record = match[0]
            may_be_header = self.folded_names and name in record.decode(errors="replace").casefold()
            names = list(map(folded, split(record, self.delimiter))) if may_be_header else [""]
            is_empty = record == b"\n" or self.blank.fullmatch(b"\n" + record)
            if not match[1]:
                faults.append(
                    (line, f"{shown(record)} has a quote that is not closed at the end of its cell.")
                )
            elif names == self.folded_names:
                headers.append(line)
            elif sorted(names) == sorted(self.folded_names):
                faults.append(
                    (line, "the header comes again in another order; give each part as its own log.")
                )
            elif self.has_row_names and not is_empty and not record.startswith(b'"'):
                faults.append((line, f"{shown(record)} lacks the quoted row name that the rows above have."))
            elif not is_empty or (self.keeps_empty and len(self.names) == 1):
                rows[line] = record
            line += record.count(b"\n")
        between = self.delimiter.encode()
        data = b"".join(b"%d%b%b" % (number, between, row) for number, row in rows.items())
        groups = self._read(data, into, numbered=True)
        for lost in rows.keys() - set(groups["line"].tolist()):
            width = len(split(rows[lost], self.delimiter))
            fault = f"{counted(width, 'cell')}, not {len(self.names)}"
            fault = "several spaces before a quoted cell" if width == len(self.names) else fault
            faults.append(
                (lost, not_text(rows[lost]) or f"{shown(rows[lost])} has {fault}. Mend or drop it.")
            )
        return groups, faults, headers

    def _read(self, data: bytes, into: Reader, numbered: bool) -> Groups:
        places = list(range(-numbered, len(self.names)))  # The line's number stands before the first cell.
        if len(places) > WIDE:
            width, places = len(places), [-1] * numbered + sorted(set(self.places.values()))
            data = narrowed(data, self.delimiter, width, [place + numbered for place in places])
        types = ", ".join(f"{'number' if place < 0 else f'c{place}'}: 'VARCHAR'" for place in places)
        cells = {role: f"c{place}" for role, place in self.places.items()}
        sizes = f"max_line_size = {len(data) + 64}, buffer_size = {len(data) + 64}"
        with as_file(data) as file:
            table = (
                f"read_csv({file}, {DIALECT}, auto_detect = false, delim = {literal(self.delimiter)}, "
                f"columns = {{{types}}}, ignore_errors = {numbered}, parallel = false, {sizes})"
            )
            return into(
                Source(table, "number::BIGINT" if numbered else "0", cells, self.settings, self.delimiter)
            )

    def totals_row(self, data: bytes) -> int | None:
        """Where the last row starts, if its only word is one like Total that is not seen above."""
        start = data.rstrip(b' \t\n"' + self.delimiter.encode()).rfind(b"\n") + 1
        last = split(data[start : data.find(b"\n", start) + 1], self.delimiter)
        word, *sums = [cell for cell in last if cell] or [""]
        if _TOTAL.fullmatch(word.lower()) and not re.search("[a-df-zA-DF-Z]", "".join(sums)):

            def is_above(cell: str) -> bool:
                return bool(
                    cell and re.search(rb"(?<![\w ]) *%b *(?![\w ])" % re.escape(cell.encode()), above)
                )

            above, used = data[:start], {role: "".join(last[i : i + 1]) for role, i in self.places.items()}
            is_slice = any(role.startswith("by") and cell == word for role, cell in used.items())
            has_labels = all(is_above(used[role]) for role in used if kind(role) in LABELS)
            return None if is_above(word) or (is_slice and has_labels) else start
        return None

    def lines_naming_columns(self, data: bytes) -> Iterator[tuple[re.Match[bytes], list[str]]]:
        """Each record in which a cell has the name of a wanted column, with its folded cells."""
        if not self.folded_names:
            return
        wanted = {self.folded_names[place] for place in self.places.values()}
        name = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, wanted))})(?!\w)".encode(), re.IGNORECASE)
        for record in records(data, self.delimiter) if name.search(data) else ():
            names = list(map(folded, split(record[0], self.delimiter))) if name.search(record[0]) else []
            if wanted.intersection(names):
                yield record, names


def _failure(line: bytes, error: ValueError, settings: Settings) -> tuple[tuple[int, int], ValueError]:
    """How like the header a line is, and why it is none."""
    wanted = {folded(name) for name in settings.columns.values()}
    names = [folded(name) for name in split(line, settings.delimiter or sniff(line, settings.no_header))]
    likeness = len(wanted.intersection(names)), min(sum(map(bool, names)), len(wanted))
    hint = ""
    if not settings.delimiter and (len(names) < 2 or any(re.search("[,;\t|]", name) for name in names)):
        hint = " If the line is split wrongly, give the --delimiter."
    elif settings.no_header:
        hint = ""
    elif isinstance(error, NoColumn) and not likeness[0] and all(position(name) is None for name in wanted):
        hint = " If there is no header, pass --no-header and give the columns as @1, @2 and so on."
    return likeness, type(error)(not_text(line) or f"{error}{hint}")
