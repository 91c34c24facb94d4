"""A log as a series of blocks, each small enough to hold in memory and readable apart from the rest."""

import codecs
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import IO

from .._errors import quoted
from .layouts import Csv, Faults, JsonLines, count_lines, find_column
from .query import Groups, cursor, file_sql, group
from .settings import Settings

BLOCK_BYTES = 4 << 20
BLOCK_ROWS = 500_000
LONGEST_LINE = 16 << 20
TOO_LONG = f"the line is longer than {LONGEST_LINE >> 20} MiB. A log has one row a line."
_OTHER_FORMATS = {
    b"PK\3\4": "a zip or Excel file. Unpack it, or save it as CSV.",
    b"\xd0\xcf\x11\xe0": "an Excel file. Save it as CSV.",
    b"\x28\xb5\x2f\xfd": "packed with Zstandard. Unpack it into a pipe, and give - as the log.",
    b"\xfd7zX": "packed with xz. Unpack it into a pipe, and give - as the log.",
    b"BZh9": "packed with bzip2. Unpack it into a pipe, and give - as the log.",
    b"\x1f\x8b": "gzipped, which only `report` reads.",
    b"PAR1": "Parquet, which only `report` reads, and only from a file.",
}


@dataclass(frozen=True)
class Lines:
    name: str
    layout: Csv | JsonLines
    data: bytes
    first: int

    def place(self, line: int) -> str:
        return f"{self.name}, line {line}"

    def grouped(self) -> Groups:
        return self.layout.grouped(self.data)

    def numbered(self) -> tuple[Groups, Faults, list[int]]:
        return self.layout.numbered(self.data, self.first)

    def halves(self) -> list["Lines"]:
        middle = whole_rows(self.data[: len(self.data) // 2]) if len(self.data) > 100_000 else 0
        if not middle:
            return []
        head, tail = self.data[:middle], self.data[middle:]
        return [replace(self, data=head), replace(self, data=tail, first=self.first + count_lines(head))]


@dataclass(frozen=True)
class ParquetRows:
    name: str
    settings: Settings
    source: str
    numeric: list[str]
    rows: range

    def place(self, line: int) -> str:
        return f"{self.name}, row {line}"

    def grouped(self, line: str = "0") -> Groups:
        within = f"file_row_number >= {self.rows.start} AND file_row_number < {self.rows.stop}"
        source = f"SELECT {line} AS line, {self.source} WHERE {within}"
        groups = group(source, self.settings, numeric=self.numeric)
        if groups["repeats"].sum() != len(self.rows):
            raise ValueError(f"{self.name} has a column file_row_number, which hides DuckDB's; rename it.")
        return groups

    def numbered(self) -> tuple[Groups, Faults, list[int]]:
        return self.grouped("file_row_number + 1"), [], []

    def halves(self) -> list["ParquetRows"]:
        middle = len(self.rows) // 2
        parts = (self.rows[:middle], self.rows[middle:]) if middle > 20_000 else ()
        return [replace(self, rows=part) for part in parts]


Block = Lines | ParquetRows
Note = Callable[[str], None]


def line_end(data: bytes) -> int:
    """The length up to the last line end. A last carriage return may be half of one."""
    return data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1


def whole_rows(data: bytes) -> int:
    """The length up to the last line end that lies outside quotes, as far as counting them can tell."""
    last = end = line_end(data)
    odd = b'"' in data and data.count(b'"', 0, end) % 2
    while odd and (quote := data.rfind(b'"', 0, end)) >= 0:
        start = data.rfind(b"\n", 0, quote) + 1
        odd ^= data.count(b'"', start, end) % 2
        end = start
    return end or last


def plain_line_ends(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def check_is_text(start: bytes) -> None:
    for signature, kind in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise ValueError(f"it is {kind}")


def is_json(name: str, data: bytes) -> bool:
    named = re.search(r"\.(jsonl?|ndjson)(\.gz)?$", name, re.IGNORECASE)
    return bool(named or re.match(rb'\s*(\[\s*)?\{\s*"', data))


def read_log(path: str, settings: Settings, note: Note, advance: Callable[[int], None]) -> Iterator[Block]:
    """`advance` is told how many more bytes of the file have been read."""
    name = "standard input" if path == "-" else path
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            assert isinstance(file, io.BufferedReader)
            start = file.peek(4)
            if start.startswith(b"PAR1") and os.path.isfile(path):
                yield from _parquet_blocks(path, settings, advance)
            else:
                yield from _text_blocks(name, _runs(_chunks(file, start, settings, advance)), settings, note)
    except UnicodeError as error:
        raise ValueError(f"{name} is not in the --encoding {settings.encoding}: {error}.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{name} is a damaged gzip file ({error}); copy it again.") from None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _chunks(
    file: IO[bytes], start: bytes, settings: Settings, advance: Callable[[int], None]
) -> Iterator[bytes]:
    """The file's text as UTF-8, in pieces that end anywhere."""
    stream = gzip.GzipFile(fileobj=file) if start.startswith(b"\x1f\x8b") else file
    if stream is file:
        check_is_text(start)
    chunks: Iterator[bytes] = iter(lambda: stream.read(BLOCK_BYTES), b"")
    if settings.encoding:
        chunks = (text.encode() for text in codecs.iterdecode(chunks, settings.encoding))
    done = 0
    for chunk in chunks:
        position = file.tell() if file.seekable() else done + len(chunk)
        advance(position - done)
        done = position
        yield chunk


def _runs(chunks: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Runs of whole rows, each with whether it is the last."""
    data = next(chunks, b"").removeprefix(codecs.BOM_UTF8)
    for chunk in chunks:
        # A short last piece stays with the rows before it, which tell a totals row from a class.
        if len(chunk) > BLOCK_BYTES // 8 and (end := whole_rows(data)):
            yield plain_line_ends(data[:end]), False
            data = data[end:] + chunk
        elif len(data) > LONGEST_LINE:
            raise ValueError(TOO_LONG)
        else:
            data += chunk
    yield plain_line_ends(data if data.endswith((b"\n", b"\r")) else data + b"\n"), True


def _text_blocks(
    name: str, runs: Iterator[tuple[bytes, bool]], settings: Settings, note: Note
) -> Iterator[Lines]:
    layout: Csv | JsonLines | None = None
    line = 1
    for data, last in runs:
        if layout is None:
            if data.isspace():
                note(f"{name} is empty.")
                continue
            layout, end = find_layout(name, data, settings, note)
            data, line = data[end:], line + count_lines(data[:end])
        if last and isinstance(layout, Csv) and (start := layout.totals_row(data)) is not None:
            note(f"{name}: left out the totals row {quoted(data[start:].decode(errors='replace').strip())}.")
            data = data[:start]
        yield Lines(name, layout, data, line)
        line += count_lines(data)


def find_layout(
    name: str, data: bytes, settings: Settings, note: Note, growing: bool = False
) -> tuple[Csv | JsonLines, int]:
    """The layout of a log that starts with `data`, and where its rows start."""
    if is_json(name, data):
        return JsonLines.find(data, settings, note if growing else None), 0
    layout, start, end = Csv.find(data, settings)
    if data[:start].strip():
        note(
            f"{name}: took line {count_lines(data[:start]) + 1} as the header, and left out what is above it."
        )
    return layout, end


def _parquet_blocks(path: str, settings: Settings, advance: Callable[[int], None]) -> Iterator[ParquetRows]:
    file = f"read_parquet({file_sql(path)}, binary_as_string = true)"
    with cursor() as own:
        names, types = zip(*(row[:2] for row in own.execute(f"DESCRIBE FROM {file}").fetchall()), strict=True)
        rows = range(own.execute(f"SELECT count(*) FROM {file}").fetchall()[0][0])
    wanted, numeric = [], []
    for role, name in settings.columns.items():
        place = find_column(name, names)
        if re.search(r"\]$|^(STRUCT|MAP)", types[place]):
            raise ValueError(f"the column {quoted(name)} holds {types[place]}; give one plain value a row.")
        if role in ("score", "weight") and re.search("INT|FLOAT|DOUBLE|DECIMAL", types[place]):
            numeric.append(role)
        column = '"' + names[place].replace('"', '""') + '"'
        wanted.append(f"log.{column}{'' if role in numeric else '::VARCHAR'} AS {role}")
    for start in rows[::BLOCK_ROWS]:
        part = rows[start : start + BLOCK_ROWS]
        yield ParquetRows(path, settings, f"{', '.join(wanted)} FROM {file} AS log", numeric, part)
        advance(os.path.getsize(path) * len(part) // len(rows))
