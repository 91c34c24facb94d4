"""Files and folders of every format, as blocks."""

import csv
import gzip
import io
import json
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain
from pathlib import PurePath
from typing import IO
from urllib.parse import unquote

from .._errors import listed
from . import blocks
from .blocks import Lines, Note, check_is_text, decoder, is_json, text_blocks
from .columns import NoColumn
from .layouts import not_text
from .parquet import ParquetRows, parquet_blocks
from .settings import Settings

FileBlock = Lines | ParquetRows
Advance = Callable[[int], None]

LARGEST_ARRAY = 256 << 20
LARGEST_WORKBOOK = 1 << 30  # Unpacked.
_LOG_NAME = re.compile(r"^[^.]*$|\.(csv|tsv|tab|txt|log|jsonl?|ndjson|parquet|parq|pq|xls[xm]|gz)\b", re.I)


def logs_in(paths: Sequence[str], note: Note) -> list[str]:
    """The files, with each folder's logs in its place."""
    return [log for path in paths for log in (_folder(path, note) if os.path.isdir(path) else [path])]


def _folder(path: str, note: Note) -> list[str]:
    def fail(error: OSError) -> None:
        raise error

    logs: list[str] = []
    others: list[str] = []
    for folder, inner, names in os.walk(path, onerror=fail, followlinks=True):
        if "_delta_log" in inner:
            raise ValueError(
                f"{folder} is a Delta table, whose files hold deleted rows too; export it first."
            )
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


def read_log(path: str, settings: Settings, note: Note, advance: Advance) -> Iterator[FileBlock]:
    """`advance` is told how many more bytes of the file have been read."""
    name = "standard input" if path == "-" else path
    settings = replace(settings, from_folders=_folder_values(path))
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            assert isinstance(file, io.BufferedReader)
            start = file.peek(4)
            if start.startswith(b"PAR1") and os.path.isfile(path):
                yield from parquet_blocks(path, settings, advance)
            elif start.startswith(b"PK\3\4") and os.path.isfile(path):
                name, settings = f"{name} (first sheet)", replace(settings, delimiter=",")
                yield from text_blocks(name, _gathered(_sheet(file, name, note)), settings, note, "row")
            else:
                yield from _text(name, _chunks(file, start, settings, advance), settings, note)
    except UnicodeError as error:
        raise ValueError(f"{name} is not in the --encoding {settings.encoding}: {error}.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{name} is a damaged gzip file ({error}); copy it again.") from None
    except ValueError as error:
        raise (NoColumn if isinstance(error, NoColumn) else ValueError)(f"{name}: {error}") from None


def _folder_values(path: str) -> list[tuple[str, str]]:
    """Those of folders named like site=A, as Hive, Spark and Arrow write them."""
    pairs = (part.partition("=") for part in PurePath(path).parent.parts if "=" in part)
    return [
        (unquote(name), unquote(text) * (text != "__HIVE_DEFAULT_PARTITION__")) for name, _, text in pairs
    ]


def _chunks(file: IO[bytes], start: bytes, settings: Settings, advance: Advance) -> Iterator[bytes]:
    """The file's text as UTF-8, in pieces that end anywhere."""
    stream = gzip.GzipFile(fileobj=file) if start.startswith(b"\x1f\x8b") else file
    if stream is file:
        check_is_text(start)
    decode, done = decoder(settings), 0
    # A piece that ends with its line is copied less often.
    while chunk := stream.read(blocks.BLOCK_BYTES) + stream.readline(blocks.BLOCK_BYTES // 64):
        position = file.tell() if file.seekable() else done + len(chunk)
        advance(position - done)
        done = position
        yield decode(chunk)
    yield decode(b"", final=True)


def _text(name: str, chunks: Iterator[bytes], settings: Settings, note: Note) -> Iterator[Lines]:
    first = next(chunks)
    if is_json(name, first) and re.match(rb"\s*\[", first):
        return text_blocks(name, _gathered(_items(chain([first], chunks))), settings, note, "item")
    return text_blocks(name, chain([first], chunks), settings, note)


def _gathered(lines: Iterable[str]) -> Iterator[bytes]:
    chunk = bytearray()
    for line in lines:
        chunk += line.encode()
        if len(chunk) >= blocks.BLOCK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)


def _items(chunks: Iterator[bytes]) -> Iterator[str]:
    """A JSON array as JSON Lines."""
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > LARGEST_ARRAY:
            raise ValueError(
                f"a JSON array may have {LARGEST_ARRAY >> 20} MiB at most; save it as JSON Lines."
            )
    try:
        items = json.loads(data.decode())
    except (RecursionError, ValueError) as error:
        reason = f"it is no whole JSON array ({error}). Give an array of objects, or one object a line."
        raise ValueError(not_text(bytes(data)) or reason) from None
    return (json.dumps(item) + "\n" for item in items)


def _sheet(file: IO[bytes], name: str, note: Note) -> Iterator[str]:
    """A workbook's first sheet as CSV, with a line for each row."""
    import warnings
    import zipfile

    import openpyxl

    try:
        if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > LARGEST_WORKBOOK:
            raise OverflowError
        # Its warnings speak of styles and other parts that are not read.
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            sheet = book.worksheets[0]
            sheet.reset_dimensions()  # Some programs state them wrongly, which would cut rows off.
            rows = [(_csv_line(row), len(row)) for row in sheet.iter_rows(values_only=True)]
    except OverflowError:
        raise ValueError(f"it unpacks to more than {LARGEST_WORKBOOK >> 20} MiB; save it as CSV.") from None
    except (LookupError, OSError, SyntaxError, TypeError, zipfile.BadZipFile, zlib.error):
        raise ValueError(
            "it is a zip file, but no whole Excel workbook. Unpack it, or save it as CSV."
        ) from None
    if len(book.worksheets) > 1:
        note(f"{name}: read {sheet.title!r}, and none of the other sheets.")
    width = max((cells for _, cells in rows), default=0)
    return (line + "," * (width - cells) * bool(line) + "\n" for line, cells in rows)


def _csv_line(row: Sequence[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(re.sub("[\r\n]+", " ", cell) if isinstance(cell, str) else cell for cell in row)
    return line.getvalue().removesuffix("\r\n")
