"""Text as a series of blocks, each small enough to hold in memory and readable apart from the rest."""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from .._errors import quoted
from .json_lines import JsonLines
from .layouts import Csv, Faults, count_lines, shown
from .query import Groups, Reader, group
from .settings import Settings

BLOCK_BYTES = 4 << 20
LONGEST_LINE = 16 << 20
TOO_LONG = f"the line is longer than {LONGEST_LINE >> 20} MiB. A log has one row a line."
_OTHER_FORMATS = {
    b"PK\3\4": "a zip or an Excel workbook, which only `report` reads, and only from a file.",
    b"\xd0\xcf\x11\xe0": "an old or a locked Excel file. Save it as .xlsx or CSV.",
    b"\x28\xb5\x2f\xfd": "packed with Zstandard. Unpack it into a pipe, and give - as the log.",
    b"\xfd7zX": "packed with xz. Unpack it into a pipe, and give - as the log.",
    b"BZh9": "packed with bzip2. Unpack it into a pipe, and give - as the log.",
    b"\x1f\x8b": "gzipped, which only `report` reads.",
    b"PAR1": "Parquet, which only `report` reads, and only from a file.",
}


Note = Callable[[str], None]


class Block(Protocol):
    """Rows that can be read quickly as a whole, or with care to find the one at fault."""

    def place(self, line: int) -> str: ...

    def grouped(self) -> Groups:
        """Like rows as one group. Raises ValueError if any line is no ordinary row."""

    def numbered(self) -> tuple[Groups, Faults, list[int]]:
        """A group a row, the lines that are no rows, and those that repeat the header."""

    def halves(self) -> Sequence["Block"]:
        """None, once the block is small enough to be read with care."""


@dataclass(frozen=True)
class Lines:
    name: str
    layout: Csv | JsonLines
    data: bytes
    first: int
    unit: str = "line"

    @property
    def lines(self) -> range:
        return range(self.first, self.first + count_lines(self.data))

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"

    def grouped(self, into: Reader = group) -> Groups:
        return self.layout.grouped(self.data, into)

    def numbered(self, into: Reader = group) -> tuple[Groups, Faults, list[int]]:
        return self.layout.numbered(self.data, self.first, into)

    def halves(self) -> list["Lines"]:
        middle = whole_rows(self.data[: len(self.data) // 2]) if len(self.data) > 100_000 else 0
        if not middle:
            return []
        head, tail = self.data[:middle], self.data[middle:]
        return [replace(self, data=head), replace(self, data=tail, first=self.first + count_lines(head))]


def decoder(settings: Settings) -> Callable[..., bytes]:
    """Turns the pieces of one file, in order, into UTF-8 without a byte-order mark. The last is `final`.

    A byte that is not of the encoding passes, so that it can be refused with its line.
    """
    name = codecs.lookup(settings.encoding or "utf-8").name
    reader = codecs.getincrementaldecoder("utf-8-sig" if name == "utf-8" else name)("surrogateescape")

    def decode(data: bytes, final: bool = False) -> bytes:
        if name == "utf-8" and data.isascii() and not reader.getstate()[0]:
            return data  # It would come back unchanged, from two copies.
        return reader.decode(data, final).encode(
            errors="surrogateescape" if name == "utf-8" else "surrogatepass"
        )

    return decode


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


def _runs(chunks: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Runs of whole rows, each with whether it is the last."""
    data = next(chunks, b"")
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


def text_blocks(
    name: str, chunks: Iterator[bytes], settings: Settings, note: Note, unit: str = "line"
) -> Iterator[Lines]:
    """`chunks` are UTF-8, and end anywhere."""
    layout: Csv | JsonLines | None = None
    line = 1
    for data, last in _runs(chunks):
        if layout is None:
            if data.isspace():
                note(f"{name} is empty.")
                continue
            layout, end = find_layout(name, data, settings, note)
            data, line = data[end:], line + count_lines(data[:end])
        if last and isinstance(layout, Csv):
            if (start := layout.totals_row(data)) is not None:
                totals = data[start:].decode(errors="replace").strip()
                note(f"{name}: left out the totals row {quoted(totals)}.")
                data = data[:start]
            elif data.endswith(b"\n\n"):
                data = data.rstrip(b"\n") + b"\n"
        yield Lines(name, layout, data, line, unit)
        line += count_lines(data)


def find_layout(
    name: str, data: bytes, settings: Settings, note: Note, growing: bool = False
) -> tuple[Csv | JsonLines, int]:
    """The layout of a log that starts with `data`, and where its rows start."""
    if is_json(name, data):
        return JsonLines.find(data, settings, note if growing else None), 0
    layout, start, end = Csv.find(data, settings)
    line = count_lines(data[:start]) + 1
    if data[:start].strip():
        note(f"{name}: took line {line} as the header, and left out what is above it.")
    if layout.by_position:
        note(f"{name}: took {shown(data[start:end])} as the header. If it is a row, pass --no-header.")
    if settings.no_header and layout.starts_with_names(data):
        note(f"{name}: counted {shown(layout.header)} as a row. If it is the header, leave out --no-header.")
    if layout.has_row_names:
        note(f"{name}: the header is one cell short, so the first column was taken as R's row names.")
    return layout, end
