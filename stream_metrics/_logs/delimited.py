"""The rows of delimited text as SQL: from the file as it is, or from a copy with numbered lines."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import BinaryIO, NamedTuple

from .._reporting.safe import counted
from .header import Header
from .records import any_record, cell_patterns, split, whole_record
from .source import LINE_END, LONGEST_LINE, TOO_LONG, Refuse, Source, Text, file_sql, literal, not_text, shown
from .spelling import folded, is_text

WIDE = 1000  # DuckDB reserves some 100 kB for each column, wanted or not.
_DIALECT = """auto_detect = false, header = false, comment = '', quote = '"', escape = '"'"""


class Numbered(NamedTuple):
    """How far `Csv.number` came: to the end, or else to a `header` with the columns in other places."""

    line: int
    repeated_headers: int = 0
    header: re.Match[bytes] | None = None


class Csv(Header):
    def as_it_is(self, path: str, above: bytes = b"") -> Source | None:
        """The file itself, of which `above` comes before the rows. None if DuckDB would misread it."""
        title = above.removesuffix(self.header)
        is_odd = b'"' in title or re.search(rb"\r(?!\n)", above)
        if is_odd or self.has_row_names or self._keeps_empty_lines or len(self.names) > WIDE:
            return None
        skipped = title.count(b"\n") + bool(above)
        table = self._table(path, [f"c{i}" for i in range(len(self.names))], f"skip = {skipped}", 2 << 20)
        if self.settings.no_header:
            return Source(table, self._cells, None, (), self.delimiter)
        alike = (f"c{i} = {literal(self.names[i])}" if self.names[i] else f"c{i} ISNULL" for i in self._read)
        stray = f"if({' AND '.join(alike)}, true, false)", "repeating the header"
        return Source(table, self._cells, None, (), self.delimiter, self.folded_names, *stray)

    def may_hold_header(self, data: bytes) -> bool:
        lowered, names = data.lower(), (name.encode() for name in self._wanted if name.isascii())
        return bool(self._wanted) and all(re.search(re.escape(name) + rb"(?!\w)", lowered) for name in names)

    def numbered(self, path: str) -> Source:
        """The copy that `number` wrote."""
        columns = ["line", *(f"c{place}" for place in self._read)]
        table = self._table(path, columns, "new_line = '\\n'", 2 * LONGEST_LINE)
        return Source(table, self._cells, "line::BIGINT", (), self.delimiter, self.folded_names)

    def number(
        self, data: Text, start: int, line: int, copy: BinaryIO, bad: Refuse, labels: Collection[str] = ()
    ) -> Numbered:
        """Copy the wanted cells of each row behind its line's number. `labels` are no names of columns."""
        names, between, headers = {name.encode() for name in self.folded_names}, self.between, 0
        may_move = any(map(is_text, self._wanted.difference(labels)))
        told_by = next((place for role, place in self.places.items() if role != "id"), self._read[0])
        telling, words, empty_lines = self._read.index(told_by), set(), []
        for found in self._row.finditer(data, start):
            record, cells = found[0], found.groups()
            cell = (cells[telling] or b"").strip(b' "').lower()
            # Splitting is slow, so only a row with a name or a new word in one cell is tried as a header.
            is_new = not cell.isascii() or (cell[:1].isalpha() and cell not in words)
            if cells[0] is None or cell in names or is_new:
                spelt = list(map(folded, split(record, self.delimiter)))
                if spelt == self.folded_names:
                    headers, line = headers + 1, line + len(record.splitlines())
                    continue
                if may_move and self._wanted.issubset(spelt):
                    return Numbered(line, headers, found)
                words.add(cell)
            if not record.strip():
                if self._keeps_empty_lines:
                    empty_lines.append(line)
            elif cells[0] is None:
                if record.strip(b' \t\r\n\x1a"' + between) or record.count(b'"') % 2:
                    bad(line, self._why_no_row(record))
            elif len(row := between.join(cells)) > LONGEST_LINE:
                bad(line, TOO_LONG)
            elif not row.isascii() and (why := not_text(row)):
                bad(line, why)
            else:
                while empty_lines:
                    copy.write(b"%d%b\n" % (empty_lines.pop(0), between))
                copy.write(b"%d%b%b\n" % (line, between, row))
            line += len(record.splitlines()) if b'"' in record else bool(record)
        return Numbered(line, headers)

    @cached_property
    def _row(self) -> re.Pattern[bytes]:
        """A row, with a group for each cell that is read; or else any record, with none."""
        between, parts, done = re.escape(self.delimiter), ['(?=")' if self.has_row_names else ""], 0
        pad, cell = cell_patterns(self.delimiter)
        for place in self._read:
            parts.append(f"(?:{pad}{cell}{pad}{between}){{{place - done}}}{pad}({cell}){pad}")
            parts.append("" if place == self._read[-1] else between)
            done = place + 1
        parts.append(f'(?:{between}{pad}{cell}{pad}){{{len(self.names) - done}}}(?:{between}(?:"")?)*+')
        return re.compile("".join(parts).encode() + LINE_END + b"|" + any_record(self.delimiter))

    def _why_no_row(self, record: bytes) -> str:
        if not re.fullmatch(whole_record(self.delimiter), record):
            return f"{shown(record)} has a quote that is not closed at the end of its cell."
        if (width := len(split(record, self.delimiter))) == len(self.names):
            return f"{shown(record)} lacks the quoted row name that the rows above have."
        fault = f"{shown(record)} has {counted(width, 'cell')}, not {len(self.names)}. Mend or drop it."
        return not_text(record) or fault

    def _table(self, path: str, columns: Sequence[str], option: str, longest: int) -> str:
        types = ", ".join(f"{name}: 'VARCHAR'" for name in columns)
        sizes = f"max_line_size = {longest}, buffer_size = {2 * longest}"
        options = f"{_DIALECT}, delim = {literal(self.delimiter)}, compression = 'none', {option}, {sizes}"
        table = f"read_csv({file_sql(path)}, {options}, columns = {{{types}}})"
        has_only_lists = self.settings.has_lists and len(self.label_places) == len(self.names)
        if self._keeps_empty_lines or has_only_lists:  # Every cell of a real row may be empty.
            return table
        cells = [f"c{place}" for place in self._read]
        return f"{table} WHERE {cells[0]} >= '!' OR trim(concat({', '.join(cells)}), ' \t') != ''"

    @cached_property
    def _read(self) -> list[int]:
        """One more column than is wanted tells a line of empty cells from a row whose values are missing."""
        others = [place for place in range(len(self.names)) if place not in self.places.values()]
        return sorted({*self.places.values(), *others[:1]})

    @cached_property
    def _wanted(self) -> set[str]:
        return {name for place, name in enumerate(self.folded_names) if place in self.places.values()}

    @property
    def _keeps_empty_lines(self) -> bool:
        return self.settings.in_order and len(self.names) == 1

    @property
    def _cells(self) -> dict[str, str]:
        return {role: f"c{place}" for role, place in self.places.items()}
