"""Where the records and cells of delimited text end: for its header, and for numbering its rows."""

import csv
import re
from collections.abc import Iterator, Sequence

from .settings import Settings
from .source import LINE_END
from .spelling import clean, folded

DELIMITERS = ",;\t|"
csv.field_size_limit(2**31 - 1)


def cell_patterns(delimiters: str) -> tuple[str, str]:
    """Patterns for the padding around a cell, and for the cell."""
    quoted_cell, plain = '"[^"]*+(?:""[^"]*+)*+"', rf'(?!")[^{re.escape(delimiters)}\r\n]*+'
    return "" if " " in delimiters else " *+", f"(?:{quoted_cell}|{plain})"


def whole_record(delimiters: str) -> bytes:
    pad, cell = cell_patterns(delimiters)
    return f"{pad}{cell}{pad}(?:[{re.escape(delimiters)}]{pad}{cell}{pad})*+".encode() + LINE_END


def any_record(delimiters: str) -> bytes:
    """A quoted cell may carry a record over lines. One whose quotes are broken ends with its line."""
    return whole_record(delimiters) + rb"|[^\r\n]*+" + LINE_END


def records_in(data: bytes, delimiters: str) -> Iterator[re.Match[bytes]]:
    return re.finditer(any_record(delimiters), data)


def split(record: bytes, delimiter: str) -> list[str]:
    text = record.decode(errors="replace").removeprefix("\ufeff")
    try:
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=delimiter != " "))
    except csv.Error:
        return []
    return list(map(clean, cells))


def delimiters_of(line: bytes, settings: Settings) -> Sequence[str]:
    """The likeliest first. A tab is seldom text, and beside semicolons a comma may be a decimal mark."""
    text = line.decode(errors="replace")
    bare = re.sub(r'"[^"]*"', "", text)
    if ";" in bare:
        bare = re.sub("(?<=[0-9]),(?=[0-9])", "", bare)
    present = [mark for mark in DELIMITERS if mark in bare] or [","]
    return settings.delimiter or sorted(present, key=lambda mark: (mark != "\t", -bare.count(mark)))


def names_in(line: bytes, settings: Settings) -> list[str]:
    """The line's cells, as the names of columns are compared."""
    return list(map(folded, split(line, delimiters_of(line, settings)[0])))
