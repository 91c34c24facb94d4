"""The lines that `watch` has just read, as tables. They go the way of a whole log."""

import codecs
import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import BinaryIO

from .._errors import quoted
from .delimited import Csv
from .duck import Database
from .follow import Stream
from .formats import Log, check_is_text
from .grouped import Table
from .json_lines import JsonLines, is_json
from .records import names_in
from .settings import Settings
from .source import LONGEST_LINE, TOO_LONG, Note, Place, Source
from .spelling import folded

_TITLE = re.compile(rb"\s*+[^,;\t|{\n]*+\s*+")  # One line of one cell, which may come before the header does.


class GrowingLog:
    """Each file of the log has its own header and line numbers. Lines that are no rows go to `faults`."""

    def __init__(self, settings: Settings, database: Database, note: Note) -> None:
        if "\n".encode(settings.encoding or "utf-8").removeprefix(codecs.BOM_UTF8) != b"\n":
            raise ValueError(f"watch cannot follow {settings.encoding}; pipe it through iconv to make UTF-8.")
        self.settings, self.database = settings, database
        self.layout: Csv | JsonLines | None = None
        self.faults: list[tuple[Place, str]] = []
        self._note: Note = lambda text: note(f"{self._name}: {text}")
        self._name, self._line = "", 1

    @property
    def header(self) -> str | None:
        return self.layout.header.decode(errors="surrogateescape") if isinstance(self.layout, Csv) else None

    @header.setter
    def header(self, header: str | None) -> None:
        if header not in (None, self.header):
            self.layout = Csv(str(header).encode(errors="surrogateescape"), self.settings)

    def tables(self, data: bytes, stream: Stream, labels: Collection[str]) -> Iterator[Table]:
        """One for the lines under each header. The `labels` met so far are no names of columns."""
        mark, earlier = stream.mark, stream.marks[: stream.marks.index(stream.mark) + 1]
        self.header = next((other.header for other in reversed(earlier) if other.header), None)
        self._name, self._line = stream.name, 1 if stream.starts_file else mark.line
        if stream.starts_file:
            check_is_text(data)
        if len(data) > LONGEST_LINE and not data.endswith(b"\n"):
            self._bad(self._line, TOO_LONG)
            self._line += 1
        else:
            data = self._below_header(self._decoded(data), stream.starts_file, labels)
            while data and self.layout:
                table, data = self._table(self.layout, data, labels)
                yield table
        mark.line, mark.header = self._line, self.header

    def _decoded(self, data: bytes) -> bytes:
        if self.settings.encoding:  # What cannot be decoded stays invalid, and makes a bad line.
            data = data.decode(self.settings.encoding, "surrogateescape").encode(errors="surrogatepass")
        return data.removeprefix(codecs.BOM_UTF8)

    def _below_header(self, data: bytes, starts_file: bool, labels: Collection[str]) -> bytes:
        settings, end = self.settings, 0
        may_be_title = self._line < 9 and not (settings.delimiter or settings.no_header)
        if starts_file and re.match(rb'\s*\[\s*\{\s*"', data):
            self._note("it starts as a JSON array, which only report reads. Write one object a line.")
        if isinstance(self.layout, JsonLines):
            self.layout = (
                JsonLines.find(data, settings, lambda _: None) if self.layout.guessed else self.layout
            )
        elif self.layout is None and (data.isspace() or (may_be_title and _TITLE.fullmatch(data))):
            if data.strip():
                self._note(f"left out {quoted(data.decode(errors='replace').strip())}, as no header.")
            end = len(data)
        elif self.layout is None and is_json(self._name, data):
            self.layout = JsonLines.find(data, settings, self._note)
        elif self.layout is None:
            self.layout, start, end = Csv.find(data, settings)
            self.layout.tell(data, start, self._note)
        elif starts_file:
            # Many loggers write no header after a rotation, but one that names some columns needs all.
            first = set(names_in(b"".join(data.splitlines()[:1]), settings)).difference(labels)
            is_header = first.intersection(map(folded, settings.columns.values()))
            try:
                self.layout, _, end = Csv.find(data, settings, lines=1)
            except ValueError:
                if is_header:
                    raise
        self._line += len(data[:end].splitlines())
        return data[end:]

    def _table(self, layout: Csv | JsonLines, data: bytes, labels: Collection[str]) -> tuple[Table, bytes]:
        """The rows up to a header that moves the columns, and the lines after it."""
        table, rest, first = Table("rows", self.database, self.settings), b"", self._line
        self._line += len(data.splitlines())

        def number(copy: BinaryIO) -> None:
            nonlocal rest
            if isinstance(layout, JsonLines):
                layout.number(data, first, copy, self._bad)
                return
            line, repeats, header = layout.number(data, 0, first, copy, self._bad, labels)
            table.remarks["left out for repeating the header"] += repeats
            if header:
                self._note(f"line {line}: the header has changed.")
                self.layout, rest = Csv(header[0], self.settings), data[header.end() :]
                self._line = line + len(header[0].splitlines())

        def numbered() -> Source:
            return layout.numbered(copies.enter_context(self.database.scratch(number)))

        with ExitStack() as copies:
            path = copies.enter_context(self.database.scratch(lambda copy: copy.write(data)))
            tidy = None if isinstance(layout, Csv) and layout.may_hold_header(data) else layout.as_it_is(path)
            if tidy:  # If every line turns out to be one row, a row's place gives its line.
                tidy = replace(tidy, line=f"row_number() OVER () + {first - 1}", rows=self._line - first)
            table.load(Log(self._name, "line", tidy, numbered), self.settings)
        return table, rest

    def _bad(self, line: int, reason: str) -> None:
        self.faults.append((Place(self._name, "line", line), reason))
