"""Where the wanted columns lie in CSV or JSON Lines, and how a run of whole lines is read."""

import csv
import difflib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice

import numpy as np

from .._errors import listed, quoted
from .._reporting.safe import counted
from .query import Groups, as_file, cursor, group
from .settings import Settings
from .spelling import clean, folded, literal

Faults = list[tuple[int, str]]

TITLE_LINES = 50
MOST_COLUMNS = 50_000
LONGEST_HEADER = 1 << 20
_CSV = "header = false, skip = 0, comment = '', quote = '\"', escape = '\"', strict_mode = true"
_TOTAL = re.compile(r"((grand|sub) ?)?totals?:?|sum:?")
csv.field_size_limit(2**31 - 1)


def find_column(name: str, names: Sequence[str]) -> int:
    """The column of just this name, or else the one that differs in letter case or padding alone."""
    for spelling in (clean, folded):
        found = [i for i, other in enumerate(names) if spelling(other) == spelling(name)]
        if len(found) > 1:
            raise ValueError(f"{len(found)} columns are named {quoted(name)}; rename all but one.")
        if found:
            return found[0]
    nearest = difflib.get_close_matches(name, [other[:200] for other in names], n=1)
    hint = f" Did you mean {quoted(nearest[0])}?" if nearest else ""
    raise ValueError(f"there is no column {quoted(name)}.{hint} The columns are {listed(names, 30)}.")


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def not_text(data: bytes) -> str | None:
    try:
        data.decode()
    except UnicodeDecodeError as error:
        return f"the byte {data[error.start]:#x} is not UTF-8. Name the --encoding, such as cp1252 or utf-16."
    return None


def _records(data: bytes, delimiters: str) -> Iterator[re.Match[bytes]]:
    """Each record, which a quoted cell may carry over lines. One whose quotes are broken has no group 1."""
    between = re.escape(delimiters)
    cell = rf'(?: ?"[^"]*+(?:""[^"]*+)*+" *?|(?! ?")[^{between}\n]*+)(?=[{between}\n])'
    return re.finditer(rf"({cell}(?:[{between}]{cell})*+\n)|.*\n".encode(), data)


def _split(record: bytes, delimiter: str) -> list[str]:
    rows = csv.reader([record.decode(errors="replace")], delimiter=delimiter, skipinitialspace=True)
    try:
        return [clean(cell) for cell in next(rows)]
    except csv.Error:
        return []


@cache
def _sniff(record: bytes) -> str:
    # The start of a long line is enough, and DuckDB takes much memory for each column that it finds.
    start = record if len(record) < 1000 else re.sub(rb"[,;\t|][^,;\t|]*\Z", b"\n", record[:1000])
    with suppress(ValueError), as_file(start) as file, cursor() as own:
        return str(own.execute(f"SELECT Delimiter FROM sniff_csv({file}, {_CSV})").fetchall()[0][0])
    return ","


class Csv:
    def __init__(self, header: bytes, settings: Settings) -> None:
        self.header, self.settings = header, settings
        self.delimiter = settings.delimiter or _sniff(header)
        self.names = _split(header, self.delimiter)
        if len(self.names) > MOST_COLUMNS:
            raise ValueError(f"the header has more than {MOST_COLUMNS:,} columns. A log has one row a line.")
        self.places = {role: find_column(name, self.names) for role, name in settings.columns.items()}
        self.folded_names = [folded(name) for name in self.names]
        self.blank = re.compile(rf'\n(?:[ \t\x1a{re.escape(self.delimiter)}]|"")++\n'.encode())

    @classmethod
    def find(cls, data: bytes, settings: Settings, lines: int = TITLE_LINES) -> tuple["Csv", int, int]:
        """The layout, and where the header starts and ends: the first line that has every wanted column."""
        wanted = {folded(name) for name in settings.columns.values()}
        failures = [
            (
                (-1, 0),
                f"there is no header in the first {LONGEST_HEADER >> 20} MiB. A log has one row a line.",
            )
        ]
        data = data[: data.rfind(b"\n", 0, LONGEST_HEADER) + 1]
        for record in islice(_records(data, settings.delimiter or ",;\t|"), lines):
            try:
                return cls(record[0], settings), *record.span()
            except ValueError as error:
                names = [folded(name) for name in _split(record[0], settings.delimiter or _sniff(record[0]))]
                likeness = len(wanted.intersection(names)), min(sum(map(bool, names)), len(wanted))
                unsplit = len(names) < 2 or any(re.search("[,;\t|]", name) for name in names)
                hint = " If the header is split wrongly, give the --delimiter." * unsplit
                failures.append((likeness, not_text(record[0]) or f"{error}{hint}"))
        raise ValueError(max(failures, key=lambda failure: failure[0])[1])

    def grouped(self, data: bytes) -> Groups:
        """The quick way, which raises ValueError unless every line is an ordinary row."""
        groups = self._read(data, numbered=False)
        truths = {folded(cell) for cell in set(groups["truth"].tolist())}
        if "" in truths and self.blank.search(b"\n" + data):
            raise ValueError("an empty row")
        if truths.intersection(self.folded_names):
            outputs = groups["pred" if "pred" in groups else "score"].tolist()
            if len(truths.union(map(folded, set(outputs))).intersection(self.folded_names)) > 1:
                raise ValueError("a second header")
        # DuckDB drops, with no error, all that follows a quote that never closes.
        rows = groups["repeats"].sum()
        records = (record[0] != b"\n" for record in _records(data, self.delimiter))
        if b'"' in data and rows != count_lines(data) and rows != sum(records):
            raise ValueError("an open quote")
        return groups

    def numbered(self, data: bytes, line: int) -> tuple[Groups, Faults, list[int]]:
        """The careful way: a group a row, the lines that are no rows, and those that repeat the header."""
        rows, faults, headers = {}, [], []
        name = self.folded_names[self.places["truth"]]
        for match in _records(data, self.delimiter):
            record = match[0]
            names = (
                _split(record, self.delimiter) if name in record.decode(errors="replace").casefold() else []
            )
            if not match[1]:
                faults.append(
                    (line, f"{_shown(record)} has a quote that is not closed at the end of its cell.")
                )
            elif [folded(cell) for cell in names] == self.folded_names:
                headers.append(line)
            elif sorted(map(folded, names)) == sorted(self.folded_names):
                faults.append(
                    (line, "the header comes again in another order; give each part as its own log.")
                )
            elif record != b"\n" and not self.blank.fullmatch(b"\n" + record):
                rows[line] = record
            line += record.count(b"\n")
        between = self.delimiter.encode()
        groups = self._read(b"".join(b"%d%b%b" % (n, between, row) for n, row in rows.items()), numbered=True)
        for lost in rows.keys() - set(groups["line"].tolist()):
            width = len(_split(rows[lost], self.delimiter))
            fault = f"{counted(width, 'cell')}, not {len(self.names)}"
            fault = "several spaces before a quoted cell" if width == len(self.names) else fault
            faults.append(
                (lost, not_text(rows[lost]) or f"{_shown(rows[lost])} has {fault}. Mend or drop it.")
            )
        return groups, faults, headers

    def _read(self, data: bytes, numbered: bool) -> Groups:
        names = ["line"] * numbered + [f"c{i}" for i in range(len(self.names))]
        types = ", ".join(f"{name}: 'VARCHAR'" for name in names)
        wanted = ", ".join(f"c{place} AS {role}" for role, place in self.places.items())
        sizes = f"max_line_size = {len(data) + 64}, buffer_size = {len(data) + 64}"
        with as_file(data) as file:
            return group(
                f"SELECT {'line::BIGINT' if numbered else 0} AS line, {wanted} FROM read_csv({file}, {_CSV}, "
                f"auto_detect = false, delim = {literal(self.delimiter)}, columns = {{{types}}}, "
                f"ignore_errors = {numbered}, parallel = false, {sizes})",
                self.settings,
                self.delimiter,
            )

    def totals_row(self, data: bytes) -> int | None:
        """Where the last row starts, if its only word is one like Total that is not seen above."""
        start = data.rstrip(b' \t\n"' + self.delimiter.encode()).rfind(b"\n") + 1
        last = _split(data[start : data.find(b"\n", start) + 1], self.delimiter)
        word, *sums = [cell for cell in last if cell] or [""]
        if _TOTAL.fullmatch(word.lower()) and not re.search("[a-df-zA-DF-Z]", "".join(sums)):

            def is_above(cell: str) -> bool:
                return bool(
                    cell and re.search(rb"(?<![\w ]) *%b *(?![\w ])" % re.escape(cell.encode()), above)
                )

            above, used = data[:start], {role: "".join(last[i : i + 1]) for role, i in self.places.items()}
            is_slice = any(role.startswith("by") and cell == word for role, cell in used.items())
            has_labels = all(is_above(used[role]) for role in ("truth", "pred") if role in used)
            return None if is_above(word) or (is_slice and has_labels) else start
        return None

    def lines_naming_columns(self, data: bytes) -> Iterator[tuple[re.Match[bytes], list[str]]]:
        """Each record in which a cell has the name of a wanted column, with its folded cells."""
        wanted = {self.folded_names[place] for place in self.places.values()}
        name = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, wanted))})(?!\w)".encode(), re.IGNORECASE)
        for record in _records(data, self.delimiter) if name.search(data) else ():
            names = list(map(folded, _split(record[0], self.delimiter))) if name.search(record[0]) else []
            if wanted.intersection(names):
                yield record, names


class JsonLines:
    def __init__(self, pointers: dict[str, str], settings: Settings, guessed: bool = False) -> None:
        self.pointers, self.settings, self.guessed = pointers, settings, guessed

    @classmethod
    def find(cls, data: bytes, settings: Settings, absent: Callable[[str], None] | None) -> "JsonLines":
        """With `absent`, a key that `data` lacks is reported to it, and the layout is `guessed`."""
        wanted = {folded(name) for name in settings.columns.values()}
        paths: dict[str, str] = {}
        for line in re.finditer(rb".+", data):
            with suppress(ValueError, RecursionError):
                found = _paths(json.loads(line[0].decode(errors="replace")))
                wanted -= {folded(name) for name in found if name not in paths}
                paths |= found
            if not wanted or len(paths) > MOST_COLUMNS:
                break
        if not paths and absent is None:
            raise ValueError(not_text(data) or "no line is a JSON object. JSON Lines has one object a line.")
        pointers, guessed = {}, False
        for role, name in settings.columns.items():
            try:
                pointers[role] = list(paths.values())[find_column(name, list(paths))]
            except ValueError as error:
                if absent is None:
                    raise
                absent(f"So far {error}")
                pointers[role], guessed = "".join(map(_pointer, name.split("."))), True
        return cls(pointers, settings, guessed)

    def grouped(self, data: bytes) -> Groups:
        return self._read(data, numbered=False)

    def numbered(self, data: bytes, line: int) -> tuple[Groups, Faults, list[int]]:
        lines = (row.removeprefix(b"\xef\xbb\xbf").strip() for row in data.split(b"\n"))
        rows = {number: row for number, row in enumerate(lines, line) if row}
        wrapped = (b'{"line": %d, "row": %b}\n' % (n, row) for n, row in rows.items() if row.startswith(b"{"))
        groups = self._read(b"".join(wrapped), numbered=True)
        lost = rows.keys() - set(groups["line"].tolist())
        reason = "is not one whole JSON object. Mend or drop it."
        return groups, [(n, not_text(rows[n]) or f"{_shown(rows[n])} {reason}") for n in lost], []

    def _read(self, data: bytes, numbered: bool) -> Groups:
        pointers = [literal("/row" * numbered + pointer) for pointer in self.pointers.values()] + ["'/line'"]
        wanted = ", ".join(f"found[{i}] AS {role}" for i, role in enumerate(self.pointers, 1))
        line = "found[-1]::BIGINT" if numbered else "if(starts_with(json, '{'), 0, error('no object'))"
        found = f"json, json_extract_string(json, [{', '.join(pointers)}]) AS found"
        options = f"ignore_errors = {numbered}, maximum_object_size = {len(data) + 64}"
        with as_file(data) as file:
            objects = f"SELECT {found} FROM read_ndjson_objects({file}, {options}) WHERE json IS NOT NULL"
            return group(f"SELECT {line} AS line, {wanted} FROM ({objects})", self.settings)


def _pointer(key: str) -> str:
    return "/" + key.replace("~", "~0").replace("/", "~1")


def _paths(record: object) -> dict[str, str]:
    """The JSON pointer of each value, by its name with dots between the levels."""
    paths: dict[str, str] = {}
    for key, value in record.items() if isinstance(record, dict) else ():
        inner = {f"{key}.{name}": _pointer(key) + pointer for name, pointer in _paths(value).items()}
        paths |= inner or {key: _pointer(key)}
    return paths


def _shown(record: bytes) -> str:
    return quoted(record[:1000].decode(errors="replace").strip())
