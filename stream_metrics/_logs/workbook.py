"""The sheet of an Excel workbook that has the wanted columns, as CSV."""

import csv
import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice

import openpyxl

from .._errors import listed, quoted
from .header import TITLE_LINES, Header
from .settings import Settings
from .source import Note

LARGEST = 1 << 30  # Unpacked.

Row = Sequence[object]


def sheet_of(path: str, settings: Settings, note: Note) -> tuple[str, bytes]:
    """Its title, and its text with a line for each row."""
    try:
        with zipfile.ZipFile(path) as parts:
            if sum(part.file_size for part in parts.infolist()) > LARGEST:
                raise ValueError(f"it unpacks to more than {LARGEST >> 20} MiB; save it as CSV.")
            asks_to_calculate = re.search(rb'fullCalcOnLoad="(1|true)"', parts.read("xl/workbook.xml"))
        # Its warnings speak of styles and other parts that are not read.
        with warnings.catch_warnings(action="ignore"):
            title, layout = _choose(path, settings, note)
            rows = _rows(path, title, values=False)
            formulas = {
                place: [i for i, row in enumerate(rows) if _is_formula(row[place : place + 1])]
                for place in layout.places.values()
            }
            rows = _rows(path, title, values=True) if any(formulas.values()) else rows
    except (LookupError, OSError, SyntaxError, TypeError, zipfile.BadZipFile, zlib.error):
        raise ValueError(
            "it is a zip file, but no whole Excel workbook. Unpack it, or save it as CSV."
        ) from None
    # A program that cannot calculate leaves no value, or else a 0 and a request that Excel do it.
    blanks = {None, 0} if asks_to_calculate else {None}
    for place, numbers in formulas.items():
        if numbers and {rows[i][place] for i in numbers} <= blanks:
            raise ValueError(
                f"the formulas in {quoted(layout.names[place])} were never calculated, so the file lacks "
                "their values. Open it in a spreadsheet program, recalculate and save it."
            )
    return title, _as_csv(rows)


def _is_formula(cell: Row) -> bool:
    return any(str(value).startswith("=") or hasattr(value, "ref") for value in cell)


def _sheets(path: str, values: bool) -> Iterator[tuple[str, Iterator[Row]]]:
    options = {"read_only": True, "data_only": values, "keep_links": False}
    with open(path, "rb") as file, closing(openpyxl.load_workbook(file, **options)) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs state them wrongly, which would cut rows off.
            with closing(sheet.iter_rows(values_only=True)) as rows:
                yield sheet.title, rows


def _rows(path: str, title: str, values: bool) -> list[Row]:
    return [row for name, rows in _sheets(path, values) if name == title for row in rows]


def _choose(path: str, settings: Settings, note: Note) -> tuple[str, Header]:
    """The first sheet that has the columns."""
    layouts, failures = {}, {}
    for title, rows in _sheets(path, values=True):
        try:
            layouts[title] = Header.find(_as_csv(list(islice(rows, 2 * TITLE_LINES))), settings)[0]
        except ValueError as error:
            failures[title] = error
    if not layouts:
        title, why = next(iter(failures.items()))
        raise type(why)(f"no sheet has the columns. On {quoted(title)}, {why}")
    first, *others = layouts
    if others:
        note(f"read the sheet {quoted(first)} alone. To count {listed(others)} too, save each as a CSV file.")
    return first, layouts[first]


def _as_csv(rows: Sequence[Row]) -> bytes:
    text, width = io.StringIO(), max(map(len, rows), default=0)
    writer = csv.writer(text, lineterminator="\n")
    for row in rows:
        cells = [re.sub("[\r\n]+", " ", cell) if isinstance(cell, str) else cell for cell in row]
        writer.writerow(cells + [None] * (width - len(cells)) if any(c is not None for c in cells) else [])
    return text.getvalue().encode()
