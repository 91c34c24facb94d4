"""Files and folders of every format, each opened as a log that DuckDB can read."""

import codecs
import gzip
import io
import json
import mmap
import os
import re
import shutil
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import PurePath
from typing import BinaryIO, NamedTuple
from urllib.parse import unquote

from .._errors import listed, quoted
from .delimited import Csv
from .duck import Database
from .json_lines import JsonLines, is_json
from .named_columns import NoColumn
from .parquet import parquet_source
from .settings import Settings
from .source import Note, Source, Text, not_text
from .totals import Span, totals_in

HEAD = 4 << 20  # The header, or each JSON key, must lie in this many bytes.
LARGEST_ARRAY = 256 << 20
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_LOG_NAME = re.compile(r"^[^.]*$|\.(csv|tsv|tab|txt|log|jsonl?|ndjson|parquet|parq|pq|xls[xm]|gz)\b", re.I)
_OTHER_FORMATS = {
    b"PK\3\4": "a zip or an Excel workbook, which only `report` reads.",
    b"\xd0\xcf\x11\xe0": "an old or a locked Excel file. Save it as .xlsx or CSV.",
    b"\x28\xb5\x2f\xfd": "packed with Zstandard. Unpack it into a pipe, and give - as the log.",
    b"\xfd7zX": "packed with xz. Unpack it into a pipe, and give - as the log.",
    b"BZh9": "packed with bzip2. Unpack it into a pipe, and give - as the log.",
    b"\x1f\x8b": "gzipped, which only `report` reads.",
    b"PAR1": "Parquet, which only `report` reads.",
}


class BadLine(ValueError):
    """Its message starts with its place."""


class Log(NamedTuple):
    """`as_it_is` is the quicker way. `numbered` knows each row's line, and takes untidy text too."""

    name: str
    unit: str
    as_it_is: Source | None
    numbered: Callable[[], Source]


def logs_in(paths: Sequence[str], note: Note) -> list[str]:
    """The files, with each folder's logs in its place."""
    return [log for path in paths for log in (_folder(path, note) if os.path.isdir(path) else [path])]


def _folder(path: str, note: Note) -> list[str]:
    def fail(error: OSError) -> None:
        raise error

    logs: list[str] = []
    others: list[str] = []
    for folder, inner, names in os.walk(path, onerror=fail, followlinks=True):
        inner[:] = [name for name in inner if name[0] not in "._"]
        for name in names:
            if name[0] not in "._":
                (logs if _LOG_NAME.search(name) else others).append(os.path.join(folder, name))
    if others:
        note(f"Left out, as not named like logs: {listed(sorted(others), 3)}.")
    if not logs:
        raise ValueError(f"The folder {path} holds no logs. Those that start with . or _ do not count.")
    # part-2 comes before part-10.
    return sorted(logs, key=lambda log: re.sub("[0-9]+", lambda digits: digits[0].zfill(30), log))


def folder_values(path: str) -> list[tuple[str, str]]:
    """Those of folders named like site=A, as Hive, Spark and Arrow write them."""
    pairs = (part.partition("=") for part in PurePath(path).parent.parts if "=" in part)
    return [(unquote(name), "" if text == _HIVE_NULL else unquote(text)) for name, _, text in pairs]


def check_is_text(start: bytes) -> None:
    for signature, kind in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise ValueError(f"it is {kind}")


@contextmanager
def opened(path: str, name: str, settings: Settings, database: Database, note: Note) -> Iterator[Log | None]:
    """None if it is empty. Errors from within get the log's name, and its copies are removed at the end."""
    try:
        with ExitStack() as stack:
            yield _Opener(name, settings, database, note, stack).open(path)
    except UnicodeError as error:
        raise ValueError(f"{name} is not in the --encoding {settings.encoding}: {error}.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{name} is a damaged gzip file ({error}); copy it again.") from None
    except BadLine:
        raise
    except ValueError as error:
        raise (NoColumn if isinstance(error, NoColumn) else ValueError)(f"{name}: {error}") from None


@dataclass
class _Opener:
    """Whatever is not Parquet or plain UTF-8 is first copied as that."""

    name: str
    settings: Settings
    database: Database
    tell: Note
    stack: ExitStack
    unit: str = "line"

    def note(self, text: str) -> None:
        self.tell(f"{self.name}: {text}")

    def open(self, path: str) -> Log | None:
        with open(path, "rb") as file:
            start = file.read(4)
        if start.startswith(b"\x1f\x8b"):
            with gzip.open(path) as packed:
                return self.open(self._copy(lambda copy: shutil.copyfileobj(packed, copy)))
        if start == b"PAR1":
            source = parquet_source(path, self.settings, self.database)
            return Log(self.name, "row", source, lambda: replace(source, line="row_number() OVER ()"))
        if start == b"PK\3\4":
            from .workbook import sheet_of

            self.settings = replace(self.settings, delimiter=",")
            title, text = sheet_of(path, self.settings, self.note)
            self.name, self.unit = f"{self.name} (sheet {quoted(title)})", "row"
            return self._text(self._copy(lambda copy: copy.write(text)))
        check_is_text(start)
        if self.settings.encoding:
            with open(path, encoding=self.settings.encoding) as lines:
                path = self._copy(lambda copy: copy.writelines(map(str.encode, lines)))
        return self._text(path)

    def _text(self, path: str) -> Log | None:
        data = self._mapped(path)
        skip = 3 if data[:3] == codecs.BOM_UTF8 else 0
        head = data[skip:HEAD]
        if len(data) > HEAD:
            head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1] or head
        elif not head.strip():
            self.note("it is empty.")
            return None
        if self.unit == "row" or not is_json(self.name, head):
            return self._delimited(path, data, head, skip)
        if head.lstrip().startswith(b"[") and self.unit == "line":
            self.unit, items = "item", _items(data, skip)
            return self._text(self._copy(lambda copy: copy.writelines(items)))
        layout = JsonLines.find(head, self.settings)

        def numbered() -> Source:
            return layout.numbered(self._copy(lambda copy: layout.number(data, 1, copy, self._refuse)))

        return Log(self.name, self.unit, layout.as_it_is(path), numbered)

    def _delimited(self, path: str, data: Text, head: bytes, skip: int) -> Log:
        layout, start, end = Csv.find(head, self.settings)
        layout.tell(head, start, self.note)
        if totals := totals_in(layout, data, skip + end):
            lines = [data[first:last].decode(errors="replace").strip() for first, last in totals]
            self.note(f"left out the totals row{'s' * (len(lines) > 1)} {listed(lines, 3)}.")
            path = self._copy(partial(_write_without, totals, data))
            data = self._mapped(path)

        def write(copy: BinaryIO) -> None:
            done = layout.number(data, skip + end, len(head[:end].splitlines()) + 1, copy, self._refuse)
            if done.header:
                self._refuse(
                    done.line, "the header comes again in another order; give each part as its own log."
                )
            if done.repeated_headers:
                self.note(f"left out {done.repeated_headers:,} lines for repeating the header.")

        return Log(
            self.name,
            self.unit,
            layout.as_it_is(path, head[:end]),
            lambda: layout.numbered(self._copy(write)),
        )

    def _refuse(self, line: int, reason: str) -> None:
        raise BadLine(f"{self.name}, {self.unit} {line}: {reason}")

    def _copy(self, write: Callable[[BinaryIO], object]) -> str:
        return self.stack.enter_context(self.database.scratch(write))

    def _mapped(self, path: str) -> Text:
        """It is unmapped when the last match in it has gone."""
        with open(path, "rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.seek(0, io.SEEK_END) else b""


def _write_without(spans: Sequence[Span], data: Text, copy: BinaryIO) -> None:
    """Their line ends stay, so that the lines keep their numbers."""
    ends = [0, *chain.from_iterable(spans), len(data)]
    copy.writelines(memoryview(data)[first:last] for first, last in zip(ends[::2], ends[1::2], strict=True))


def _items(data: Text, start: int) -> Iterator[bytes]:
    """A JSON array as JSON Lines."""
    if len(data) > LARGEST_ARRAY:
        raise ValueError(f"a JSON array may have {LARGEST_ARRAY >> 20} MiB at most; save it as JSON Lines.")
    try:
        items = json.loads(data[start:].decode())
    except (RecursionError, ValueError) as error:
        reason = f"it is no whole JSON array ({error}). Give an array of objects, or one object a line."
        raise ValueError(not_text(data[start:]) or reason) from None
    return (json.dumps(item).encode() + b"\n" for item in items)
