"""A Parquet file as blocks of rows."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from .._errors import quoted
from .columns import locate
from .layouts import Faults
from .query import Groups, Reader, Source, cursor, file_sql, group, path_sql
from .settings import LABELS, NUMBERS, Settings, kind
from .spelling import NO_LIST

BLOCK_ROWS = 500_000


@dataclass(frozen=True)
class ParquetRows:
    name: str
    source: Source
    lines: range  # Counted from 1.

    def place(self, line: int) -> str:
        return f"{self.name}, row {line}"

    def grouped(self, into: Reader = group, line: str = "0") -> Groups:
        within = f"file_row_number >= {self.lines.start - 1} AND file_row_number < {self.lines.stop - 1}"
        groups = into(replace(self.source, table=f"{self.source.table} WHERE {within}", line=line))
        if groups["repeats"].sum() != len(self.lines):
            raise ValueError(f"{self.name} has a column file_row_number, which hides DuckDB's; rename it.")
        return groups

    def numbered(self, into: Reader = group) -> tuple[Groups, Faults, list[int]]:
        return self.grouped(into, "file_row_number + 1"), [], []

    def halves(self) -> list["ParquetRows"]:
        return [replace(self, lines=part) for part in halved(self.lines)]


def halved(rows: range) -> list[range]:
    middle = len(rows) // 2
    return [rows[:middle], rows[middle:]] if middle > 20_000 else []


def parquet_blocks(path: str, settings: Settings, advance: Callable[[int], None]) -> Iterator[ParquetRows]:
    file = f"read_parquet({file_sql(path)}, binary_as_string = true)"
    with cursor() as own:
        columns = [row[:2] for row in own.execute(f"DESCRIBE FROM {file}").fetchall()]
        rows = own.execute(f"SELECT count(*) FROM {file}").fetchall()[0][0]
    names = _own_names(path)
    values = [('log."{}"'.format(name.replace('"', '""')), sort) for name, sort in columns]
    for name in dict.fromkeys(settings.columns.values()):
        stem, _, item = name.rpartition(".")
        if item.isdecimal() and name not in names and stem in names:
            sql, sort = values[names.index(stem)]
            if sort.endswith("]"):
                names.append(name)
                values.append((f"{sql}[{int(item) + 1}]", sort.rpartition("[")[0]))
    cells, numeric = {}, []
    for role, place in locate(settings, names).items():
        sql, sort = values[place]
        if settings.has_lists and kind(role) in LABELS:
            cells[role] = (
                f"coalesce({f'to_json({sql})' if sort.endswith(']') else sql}::VARCHAR, '{NO_LIST}')"
            )
        elif re.search(r"\]$|^(STRUCT|MAP)", sort):
            hint = f" For an item write {names[place]}.0; for several labels, --multilabel." * sort.endswith(
                "]"
            )
            raise ValueError(f"the column {quoted(names[place])} holds {sort}, and no plain value.{hint}")
        elif kind(role) in NUMBERS and re.search("INT|FLOAT|DOUBLE|DECIMAL", sort):
            numeric.append(role)
            # A float32 of 0.7 is a little less than 0.7, yet must reach that threshold, as its text does.
            cells[role] = (
                f"{sql}::VARCHAR::DOUBLE" if sort == "FLOAT" and settings.threshold is not None else sql
            )
        else:
            cells[role] = f"{sql}::VARCHAR"
    source = Source(f"{file} AS log", "0", cells, settings, numeric=numeric)
    for start in range(1, rows + 1, BLOCK_ROWS):
        part = range(start, min(start + BLOCK_ROWS, rows + 1))
        yield ParquetRows(path, source, part)
        advance(os.path.getsize(path) * len(part) // rows)


def _own_names(path: str) -> list[str]:
    """The columns as the file names them. DuckDB renames those that differ only in letter case."""
    with cursor() as own:
        query = f"SELECT name, coalesce(num_children, 0) FROM parquet_schema({path_sql(path)})"
        fields = own.execute(query).fetchall()
    names, nested = [], 0
    for name, children in fields[1:]:
        if not nested:
            names.append(name)
        nested = max(nested - 1, 0) + children
    return names
