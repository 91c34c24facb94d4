"""The records of delimited text, one by one: for headers, for faults, and for very wide files."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice

from .query import as_file, cursor
from .spelling import clean

DIALECT = "header = false, skip = 0, comment = '', quote = '\"', escape = '\"', strict_mode = true"
_SAMPLE_CELLS = 20_000
csv.field_size_limit(2**31 - 1)


def records(data: bytes, delimiters: str) -> Iterator[re.Match[bytes]]:
    """Each record, which a quoted cell may carry over lines. One whose quotes are broken has no group 1."""
    between = re.escape(delimiters)
    cell = rf'(?: ?"[^"]*+(?:""[^"]*+)*+" *?|(?! ?")[^{between}\n]*+)(?=[{between}\n])'
    return re.finditer(rf"({cell}(?:[{between}]{cell})*+\n)|.*\n".encode(), data)


def _cells(record: bytes, delimiter: str, errors: str) -> list[str]:
    try:
        return next(csv.reader([record.decode(errors=errors)], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []


def split(record: bytes, delimiter: str) -> list[str]:
    return list(map(clean, _cells(record, delimiter, "replace")))


@cache
def sniff(record: bytes, is_row: bool = False) -> str:
    # Unlike a header, a row has commas as decimal marks and in its text.
    bare = re.sub(rb'"[^"]*"|(?<=[0-9]),(?=[0-9])', b"", record) if is_row else b""
    if b"\t" in bare or (b";" in bare and b"," not in bare):
        return "\t" if b"\t" in bare else ";"
    # The start of a long line is enough, and DuckDB takes much memory for each column that it finds.
    start = record if len(record) < 1000 else re.sub(rb"[,;\t|][^,;\t|]*\Z", b"\n", record[:1000])
    with suppress(ValueError), as_file(start) as file, cursor() as own:
        return str(own.execute(f"SELECT Delimiter FROM sniff_csv({file}, {DIALECT})").fetchall()[0][0])
    return ","


def narrowed(data: bytes, delimiter: str, width: int, places: Sequence[int]) -> bytes:
    """The records with only these cells. One that lacks `width` cells gets one too many, and so stays bad."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for record in records(data, delimiter):
        if cells := _cells(record[0], delimiter, "surrogateescape"):
            fits = record[1] and len(cells) >= width and not any(cells[width:])
            writer.writerow([cells[place] for place in places] if fits else "?" * (len(places) + 1))
    return text.getvalue().encode(errors="surrogateescape")


def sample(data: bytes, delimiter: str, width: int) -> list[bytes]:
    """The first records that are not empty."""
    found = (record[0] for record in records(data, delimiter) if record[0].strip())
    return list(islice(found, max(2, min(200, _SAMPLE_CELLS // width))))


def has_row_names(rows: Sequence[bytes], delimiter: str, width: int) -> bool:
    """Whether each row starts with a quoted name of its own that the header lacks, as R writes them."""
    if not all(row.startswith(b'"') and not row.endswith(f"{delimiter}\n".encode()) for row in rows):
        return False
    cells = [split(row, delimiter) for row in rows]
    return set(map(len, cells)) == {width + 1} and len({row[0] for row in cells}) == len(rows)


def could_be_row(header: list[str], rows: list[list[str]], label_places: Collection[int]) -> bool:
    """Whether the labels' columns are named by numbers, and each cell is of a sort that its column has."""
    rows = [row for row in rows if len(row) == len(header)]
    others = [row for row in rows if row != header] or rows[1:]
    return any(_sort(header[place]) == "whole" for place in label_places) and all(
        any(_sort(row[place]) == _sort(cell) for row in others) for place, cell in enumerate(header)
    )


def _sort(cell: str) -> str:
    if re.fullmatch("[+-]?[0-9]+", cell):
        return "whole"
    return "fraction" if re.fullmatch("[+-]?[0-9]*[.,][0-9]+([eE].*)?", cell) else "word" if cell else "empty"
