"""The rows of logs in a table of DuckDB's, where like rows are one. Each log is parsed into it once."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels.coded import Coded
from . import spelling, time_text
from .duck import Database, Unreadable
from .formats import Log
from .named_columns import from_folders
from .settings import NUMBERS, TABLE_CELLS, Settings, kind
from .source import Place, Source

LOT_CELLS = 1_000_000
MOST_LABELS = 200_000


def fields_of(role: str) -> dict[str, str]:
    """A role's columns, with their types. A number or a time has its text only where it cannot be read."""
    if role == "moment":
        return {role: "VARCHAR", "moment_value": "BIGINT", "moment_is_local": "BOOLEAN"}
    return {role: "VARCHAR"} | ({f"{role}_value": "DOUBLE"} if kind(role) in NUMBERS else {})


def grouping(rows: str, keys: Sequence[str], roles: Sequence[str], settings: Settings, grouped: bool) -> str:
    """The query for a table's columns. Rows with numbers are seldom alike, so stay apart."""
    fields = [*keys, *(name for role in roles for name in fields_of(role))]
    if not grouped or any(kind(role) in NUMBERS for role in roles):
        return f"SELECT {', '.join(fields)}, 1 AS repeats FROM ({rows})"
    alike = [time_text.grain_sql(name, settings) if name == "moment_value" else name for name in fields]
    fields = [f"max({name}) AS {name}" if name == "moment_value" else name for name in fields]
    return f"SELECT {', '.join(fields)}, count(*) AS repeats FROM ({rows}) GROUP BY {', '.join(alike)}"


class Table:
    """`log` is a place among `logs`, and `line` is null unless that log was numbered."""

    def __init__(self, name: str, database: Database, settings: Settings) -> None:
        self.name, self.database, self.settings = name, database, settings
        self.logs: list[Log] = []
        self.column_names: set[str] = set()
        self.remarks: Counter[str] = Counter()
        self._create()

    def _create(self) -> None:
        fields = (f"{name} {sort}" for role in self.roles for name, sort in fields_of(role).items())
        own = "log INTEGER, line BIGINT, stray BOOLEAN, repeats BIGINT"
        self.database.ask(f"CREATE OR REPLACE TABLE {self.name} ({own}, {', '.join(fields)})")

    @property
    def roles(self) -> list[str]:
        return [role for role in self.settings.names if role not in self.settings.elsewhere]

    @property
    def rows(self) -> int:
        return int(self.database.one(f"SELECT coalesce(sum(repeats), 0) FROM {self.name}"))

    def logs_with_rows(self) -> list[int]:
        return [place for (place,) in self.database.ask(f"SELECT DISTINCT log FROM {self.name} ORDER BY log")]

    def load(self, log: Log, settings: Settings, numbered: bool = False) -> None:
        """`settings` are the table's, with what the log's folders say."""
        self.logs.append(log)
        if numbered or not log.as_it_is or not self._takes(log.as_it_is, settings):
            self._insert(source := log.numbered(), settings)
            self._drop_strays(source)

    def _takes(self, source: Source, settings: Settings) -> bool:
        """Whether the file could be read as it is."""
        try:
            rows = self._insert(source, settings)
        except Unreadable:
            return False
        last = f"log = {len(self.logs) - 1}"
        if source.rows not in (None, rows) or self._has_name_as_value(source, last):
            self.database.ask(f"DELETE FROM {self.name} WHERE {last}")
            return False
        self._drop_strays(source)
        return True

    def _has_name_as_value(self, source: Source, rows: str) -> bool:
        """Such a row may be another header."""
        if not (source.why_stray and (words := set(filter(spelling.is_text, source.names)))):
            return False
        role = next(role for role in self.roles if role != "id")
        return not words.isdisjoint(map(spelling.folded, self.spellings(role, f"{rows} AND NOT stray")))

    def _insert(self, source: Source, settings: Settings) -> int:
        cells = from_folders(settings) | dict(source.cells)
        if self.settings.optional:  # The first log settles which columns this side of a join has.
            elsewhere = {*self.settings.elsewhere, *self.settings.optional} - cells.keys()
            self.settings = replace(self.settings, elsewhere=elsewhere, optional=())
            self._create()
        # A join needs every row, and so does naming a row's line.
        grouped = source.line is None and not settings.truth_from
        rows = _parsed(source, cells, self.roles, settings, len(self.logs) - 1)
        query = grouping(rows, ["log", "line", "stray"], self.roles, settings, grouped)
        self.column_names.update(source.names)
        return int(self.database.one(f"INSERT INTO {self.name} BY NAME {query}"))

    def _drop_strays(self, source: Source) -> None:
        strays = f"FROM {self.name} WHERE log = {len(self.logs) - 1} AND stray"
        if source.why_stray and (rows := self.database.one(f"SELECT sum(repeats) {strays}")):
            self.database.ask(f"DELETE {strays}")
            self.remarks[f"left out for {source.why_stray}"] += rows // (4 if self.settings.tp else 1)

    def spellings(self, role: str, where: str = "true") -> dict[str | None, int]:
        """The rows that have each text, for one text more than MOST_LABELS at most."""
        query = f"SELECT {role}, sum(repeats) FROM {self.name} WHERE {where} GROUP BY ALL"
        return dict(self.database.ask(f"{query} LIMIT {MOST_LABELS + 1}"))

    def places(self, spots: Mapping[str, Any]) -> list[Place]:
        """Where a row came from, given its `log` and `line`."""
        log = self.logs[spots["log"]]
        return [Place(log.name, log.unit, spots["line"])]

    def lots(self) -> Iterator["Lot"]:
        size = LOT_CELLS // (len(self.roles) + 1)
        end = self.database.one(f"SELECT coalesce(max(rowid) + 1, 0) FROM {self.name}")
        for start in range(0, end, size):
            lot = Lot(self, f"FROM {self.name} WHERE rowid >= {start} AND rowid < {start + size}")
            if len(lot):
                yield lot


@dataclass
class Lot:
    """Some rows of a table, in its order."""

    table: Table
    rows: str

    def __len__(self) -> int:
        return len(self.values["rowid"])

    @cached_property
    def values(self) -> dict[str, NDArray[Any]]:
        """Each column but the texts. A row is `pending` if a join found no label for it."""
        fields = [name for role in self.table.roles for name in fields_of(role) if name != role]
        read = ["rowid", "repeats", *(f"coalesce({name}, 0) AS {name}" for name in fields)]
        read.append(f"{'label_log IS NULL' if self.table.settings.truth_from else 'false'} AS pending")
        return self.table.database.arrays(f"SELECT {', '.join(read)} {self.rows}")

    @cached_property
    def texts(self) -> dict[str, Coded]:
        """Each role's cells. A null is None."""
        roles, rowids = self.table.roles, self.values["rowid"]
        query = f"SELECT {', '.join(roles)}, list(rowid) AS members {self.rows} GROUP BY ALL"
        kinds = self.table.database.arrays(query)
        sizes, by_rowid = list(map(len, kinds["members"])), np.zeros(rowids[-1] - rowids[0] + 1, np.int32)
        by_rowid[np.concatenate(kinds["members"]) - rowids[0]] = np.repeat(np.arange(len(sizes)), sizes)
        of_row = by_rowid[rowids - rowids[0]]
        return {role: coded(kinds[role].tolist())[of_row] for role in roles}

    def places(self, row: int) -> list[Place]:
        return self.table.places({name: column[row] for name, column in self._spots.items()})

    @cached_property
    def _spots(self) -> dict[str, list[int | None]]:
        spots = self.table.database.arrays(f"SELECT COLUMNS('(log|line)$') {self.rows}")
        return {name: column.tolist() for name, column in spots.items()}


def coded(values: Sequence[object]) -> Coded:
    codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    return Coded(np.fromiter(map(codes.__getitem__, values), np.int32, len(values)), list(codes))


def _parsed(source: Source, cells: dict[str, str], roles: Sequence[str], settings: Settings, log: int) -> str:
    """The query for each row's fields."""
    if settings.tp:  # A line is four rows, with a count for each.
        columns = {
            "truth": [f"'{truth}'" for truth, _ in TABLE_CELLS.values()],
            "pred": [f"'{pred}'" for _, pred in TABLE_CELLS.values()],
            "count": [f"{cells[role]}::VARCHAR" for role in TABLE_CELLS],
        }
        cells = cells | {name: f"unnest([{', '.join(four)}])" for name, four in columns.items()}
    values, results = ["*"], ["log", "line", "stray"]
    for role in roles:
        if kind(role) in NUMBERS:
            number = role if role in source.numeric else spelling.number_sql(role, settings, source.delimiter)
            values.append(f"{number}::DOUBLE AS {role}_value")
            codes = (f" AND {role}_value != '{code}'::DOUBLE" for code in spelling.missing_numbers(settings))
            readable = f"isfinite({role}_value){''.join(codes)}"
        elif role == "moment":
            values.append(f"{time_text.time_sql(settings)} AS moment_value")
            results.append(f"{time_text.is_local_sql(settings)} AS moment_is_local")
            readable = time_text.readable_sql(settings)
        else:
            results.append(f"{spelling.id_sql(settings)} AS id" if role == "id" else role)
            continue
        results += [f"{role}_value", f"if({readable}, NULL, coalesce({role}::VARCHAR, '')) AS {role}"]
    own = f"{log} AS log, {source.line or 'NULL::BIGINT'} AS line, {source.stray} AS stray"
    read = f"SELECT {own}, {', '.join(f'{cells[role]} AS {role}' for role in roles)} FROM {source.table}"
    return f"SELECT {', '.join(results)} FROM (SELECT {', '.join(values)} FROM ({read}))"
