"""A log as SQL, whatever its format."""

import mmap
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .._errors import quoted

LONGEST_LINE = 16 << 20
TOO_LONG = f"the line is longer than {LONGEST_LINE >> 20} MiB. A log has one row a line."
LINE_END = rb"(?:\r\n?|\n|\Z)"

Note = Callable[[str], None]
Text = bytes | mmap.mmap
Refuse = Callable[[int, str], None]


@dataclass(frozen=True)
class Source:
    """`table` follows FROM. Each role's cell is text, unless the role is `numeric`."""

    table: str
    cells: Mapping[str, str]
    line: str | None = None  # Not known of a file that DuckDB reads as it is.
    numeric: Collection[str] = ()
    delimiter: str = ","
    names: Sequence[str] = ()  # Those in a header.
    # The lines that are no rows, and why they are left out.
    stray: str = "false"
    why_stray: str = ""
    rows: int | None = None  # How many it must have, if `line` is to be right.


class Place(NamedTuple):
    """Where a row stands. Its line is None unless its log was numbered."""

    log: str
    unit: str
    line: int | None

    def __str__(self) -> str:
        return f"{self.log}, {self.unit} {self.line}"


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def path_sql(path: str) -> str:
    """Just this file, and no pattern."""
    return literal(re.sub(r"[*?\[]", r"[\g<0>]", os.path.realpath(path)))


def file_sql(path: str) -> str:
    """A reader's first arguments. DuckDB would let the names of folders override the file's columns."""
    return f"{path_sql(path)}, hive_partitioning = false"


def not_text(data: bytes) -> str | None:
    try:
        data.decode()
    except UnicodeDecodeError as error:
        return f"the byte {data[error.start]:#x} is not UTF-8. Name the --encoding, such as cp1252 or utf-16."
    return None


def shown(line: bytes) -> str:
    return quoted(line[:1000].decode(errors="replace").strip())
