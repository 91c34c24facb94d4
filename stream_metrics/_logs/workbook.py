"""The sheet of an Excel workbook that has the wanted columns, as CSV."""

import csv
import io
import re
import warnings
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Any

import openpyxl
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import column_index_from_string

from .._errors import listed, quoted
from .header import TITLE_LINES, Header
from .settings import TABLE_CELLS, Settings
from .source import Note

LARGEST = 1 << 30  # Unpacked.

# Read row by row, openpyxl does not tell which cells are merged.
_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3})([0-9]+):[A-Z]+([0-9]+)"')

Row = list[object]


def sheet_of(path: str, settings: Settings, note: Note) -> tuple[str, bytes]:
    """Its title, and its text with a line for each row."""
    try:
        # The warnings of openpyxl speak of styles and other parts that are not read.
        with zipfile.ZipFile(path) as parts, warnings.catch_warnings(action="ignore"):
            if sum(part.file_size for part in parts.infolist()) > LARGEST:
                raise ValueError(f"it unpacks to more than {LARGEST >> 20} MiB; save it as CSV.")
            asks_to_calculate = re.search(rb'fullCalcOnLoad="(1|true)"', parts.read("xl/workbook.xml"))
            title, layout, header_lines = _choose(path, settings, note)
            rows = _rows(path, title, values=False)
            formulas = {
                place: [i for i, row in enumerate(rows) if _is_formula(row[place : place + 1])]
                for place in layout.places.values()
            }
            rows = _rows(path, title, values=True) if any(formulas.values()) else rows
            merged = _MERGED.findall(parts.read(_part_of(path, title)))
    except (LookupError, OSError, SyntaxError, TypeError, zipfile.BadZipFile, zlib.error):
        raise ValueError(
            "it is a zip file, but no whole Excel workbook. Unpack it, or save it as CSV."
        ) from None
    for place, numbers in formulas.items():
        # A program that cannot calculate leaves no value, or else a 0 and a request that Excel do it.
        values = {rows[i][place] for i in numbers}
        if None in values or (asks_to_calculate and values == {0}):
            raise ValueError(
                f"formulas in {quoted(layout.names[place])} were never calculated, so the file lacks "
                "their values. Open it in a spreadsheet program, recalculate and save it."
            )
    _fill_down(rows, [found for found in merged if int(found[1]) > header_lines], layout)
    return title, _as_csv(rows)


def _fill_down(rows: Sequence[Row], merged: Iterable[Sequence[bytes]], layout: Header) -> None:
    """A merged cell shows its value beside all its rows, but only the first of them stores it."""
    roles, shared = {place: role for role, place in layout.places.items()}, defaultdict[int, list[int]](list)
    for column, top, bottom in merged:
        if (place := column_index_from_string(column.decode()) - 1) in roles:
            for number in range(int(top), min(int(bottom), len(rows))):
                shared[number].append(place)
    for number, places in sorted(shared.items()):
        row, above = rows[number], rows[number - 1]
        if not (own := {place for place, cell in enumerate(row) if cell is not None}):
            continue
        if own.isdisjoint(roles) or any(roles[place] in ("count", *TABLE_CELLS) for place in places):
            raise ValueError(
                f"line {number + 1} shares merged cells with the line above, so the two may be one row or "
                "two. Unmerge the cells, and give each row one line with its own values."
            )
        row += [None] * (len(above) - len(row))
        for place in (place for place in places if place < len(above)):
            row[place] = above[place]


def _is_formula(cell: Row) -> bool:
    return any(str(value).startswith("=") or hasattr(value, "ref") for value in cell)


def _sheets(path: str, values: bool) -> Iterator[tuple[str, Iterator[Row]]]:
    options = {"read_only": True, "data_only": values, "keep_links": False}
    with open(path, "rb") as file, closing(openpyxl.load_workbook(file, **options)) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs state them wrongly, which would cut rows off.
            with closing(sheet.iter_rows(values_only=not values)) as rows:
                yield sheet.title, map(_values if values else list, rows)


def _values(cells: Iterable[Any]) -> Row:
    """Only its type tells a formula whose result is empty text from one without a result."""
    return ["" if cell.value is None and cell.data_type == "str" else cell.value for cell in cells]


def _rows(path: str, title: str, values: bool) -> list[Row]:
    return [row for name, rows in _sheets(path, values) if name == title for row in rows]


def _part_of(path: str, title: str) -> str:
    with open(path, "rb") as file:
        reader = ExcelReader(file, read_only=True, keep_links=False)
        reader.read_manifest()
        reader.read_workbook()
        return next(str(link.target) for sheet, link in reader.parser.find_sheets() if sheet.name == title)


def _choose(path: str, settings: Settings, note: Note) -> tuple[str, Header, int]:
    """The first sheet that has the columns, and its lines down to the header."""
    layouts, failures = {}, {}
    for title, rows in _sheets(path, values=True):
        head = _as_csv(list(islice(rows, 2 * TITLE_LINES)))
        try:
            layout, _, end = Header.find(head, settings)
            layouts[title] = title, layout, len(head[:end].splitlines())
        except ValueError as error:
            failures[title] = error
    if not layouts:
        title, why = next(iter(failures.items()))
        raise type(why)(f"no sheet has the columns. On {quoted(title)}, {why}")
    first, *others = layouts
    if others:
        note(f"read the sheet {quoted(first)} alone. To count {listed(others)} too, save each as a CSV file.")
    return layouts[first]


def _as_csv(rows: Sequence[Row]) -> bytes:
    text, width = io.StringIO(), max(map(len, rows), default=0)
    writer = csv.writer(text, lineterminator="\n")
    for row in rows:
        cells = [re.sub("[\r\n]+", " ", cell) if isinstance(cell, str) else cell for cell in row]
        writer.writerow(
            cells + [None] * (width - len(cells)) if any(c not in (None, "") for c in cells) else []
        )
    return text.getvalue().encode()
