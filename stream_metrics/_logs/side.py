"""The logs on one side of a join, as a table of DuckDB's."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from duckdb import DuckDBPyConnection

from .._reporting.safe import counted
from . import spelling
from .blocks import Note
from .files import Advance, FileBlock, read_log
from .query import Groups, Source, cursor, parsed
from .settings import LABELS, NUMBERS, Settings, kind

_TIDY_ID = r"if(contains(id, '.') OR contains(id, ' '), regexp_replace(trim(id), '^(-?\d+)\.0+$', '\1'), id)"


def fields_of(role: str) -> dict[str, str]:
    """The columns that `parsed` gives for a role, with their types."""
    if role == "moment":
        return {role: "VARCHAR", "moment_value": "BIGINT", "moment_is_local": "BOOLEAN"}
    return {role: "VARCHAR"} | ({f"{role}_value": "DOUBLE"} if kind(role) in NUMBERS else {})


def among(sql: str, texts: Collection[str]) -> str:
    # Most cells are ruled out by their length alone.
    longest = max((len(text.encode()) for text in texts), default=0)
    return f"if(strlen({sql}) > {longest}, false, {sql} IN ({', '.join(map(spelling.literal, texts))}))"


class Side:
    """The rows of some logs as a table, in their order. `spot` says in which log and line a row stood."""

    def __init__(self, table: str, connection: DuckDBPyConnection, settings: Settings) -> None:
        self.table, self.connection, self.settings = table, connection, settings
        self.rows = self.headers = self._end = 0
        self.truths: set[str] = set()  # As they are spelt; only the short ones, as those for missing are.
        self._starts: list[int] = []
        self._places: list[str] = []
        fields = (f"{name} {sort}" for role in settings.columns for name, sort in fields_of(role).items())
        connection.execute(f"CREATE TABLE {table} (spot BIGINT, {', '.join(fields)})")

    def read(self, paths: Sequence[str], note: Note, advance: Advance) -> None:
        for path in paths:
            start = self._end
            for block in read_log(path, self.settings, note, advance):
                if start not in self._starts[-1:]:
                    self._starts.append(start)
                    self._places.append(block.place(0).removesuffix("0"))
                self._take(block, start)
                self._end = start + block.lines.stop
        if self.headers:
            note(f"{counted(self.headers, 'row')} left out for repeating the header.")

    def place(self, spot: int) -> str:
        log = bisect_right(self._starts, spot) - 1
        return f"{self._places[log]}{spot - self._starts[log]}"

    def _take(self, block: FileBlock, start: int) -> None:
        """A row's line is its position, unless lines are empty or a row takes several."""
        first = start + block.lines.start
        with suppress(ValueError):
            groups = block.grouped(partial(self._insert, f"{first - 1} + row_number() OVER ()", first, "0"))
            if groups["repeats"].sum() == len(block.lines):
                return self._keep(groups)
        self.connection.execute(f"DELETE FROM {self.table} WHERE spot >= {first}")
        if parts := block.halves():
            for part in parts:
                self._take(part, start)
            return None
        groups, faults, headers = block.numbered(
            partial(self._insert, f"{start} + line", first, f"spot - {start}")
        )
        if faults:
            line, reason = min(faults)
            raise ValueError(f"{block.place(line)}: {reason}")
        self.headers += len(headers)
        return self._keep(groups)

    def _insert(self, spot: str, first: int, line: str, source: Source) -> Groups:
        """Add a block's rows, from the spot `first` on, and give its layout as much of them as it checks."""
        if self.settings.optional:  # The first block settles which columns this side has.
            elsewhere = {*self.settings.elsewhere, *self.settings.columns.keys() - set(source.roles)}
            self.settings = replace(self.settings, elsewhere=elsewhere, optional=())
        fields = [name for role in self.settings.columns if role != "id" for name in fields_of(role)]
        if self.settings.id:
            fields.append(f"if({among('tidy', _missing(self.settings))}, NULL, tidy) AS id")
        rows = (
            f"SELECT {spot} AS spot, *, {_TIDY_ID if self.settings.id else 0} AS tidy FROM ({parsed(source)})"
        )
        checked = f"{line} AS line, count(*) AS repeats, {', '.join(self.settings.roles(*LABELS, *NUMBERS))}"
        with cursor(self.connection) as own:
            own.execute(f"INSERT INTO {self.table} BY NAME SELECT spot, {', '.join(fields)} FROM ({rows})")
            return own.execute(
                f"SELECT {checked} FROM {self.table} WHERE spot >= {first} GROUP BY ALL"
            ).fetchnumpy()

    def _keep(self, groups: Groups) -> None:
        self.rows += int(groups["repeats"].sum())
        longest = max(map(len, _missing(self.settings))) + 20  # With padding, or decimals.
        for role in self.settings.roles("truth"):
            self.truths.update(text or "" for text in groups[role].tolist() if len(text or "") <= longest)


def _missing(settings: Settings) -> list[str]:
    return ["", *(settings.missing or sorted(spelling.MISSING))]
