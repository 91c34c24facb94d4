"""Predictions and labels from different logs, paired in a DuckDB that spills to disk."""

import tempfile
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from duckdb import DuckDBPyConnection

from .._errors import quoted
from .._reporting.safe import counted
from . import parquet, spelling
from .blocks import Note
from .files import Advance, FileBlock, read_log
from .layouts import Faults
from .query import Groups, Source, connect, cursor, grouping, parsed
from .settings import LABELS, NUMBERS, Settings, kind

MEMORY = "450MB"  # DuckDB's own share; the whole process takes up to twice that.


def _fields(role: str) -> dict[str, str]:
    """The columns that `parsed` gives for a role, with their types."""
    if role == "moment":
        return {role: "VARCHAR", "moment_value": "BIGINT", "moment_is_local": "BOOLEAN"}
    return {role: "VARCHAR"} | ({f"{role}_value": "DOUBLE"} if kind(role) in NUMBERS else {})


def _among(sql: str, texts: Sequence[str]) -> str:
    return f"{sql} IN ({', '.join(map(spelling.literal, texts))})"


class _Side:
    """The rows of some logs as a table, in their order. `spot` says in which log and line a row stood."""

    def __init__(self, table: str, connection: DuckDBPyConnection, settings: Settings) -> None:
        self.table, self.connection, self.settings = table, connection, settings
        self.rows = self.headers = self._end = 0
        self._starts: list[int] = []
        self._places: list[str] = []
        fields = (f"{name} {sort}" for role in settings.columns for name, sort in _fields(role).items())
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
        with suppress(ValueError):
            if block.grouped(self._stage)["repeats"].sum() == len(block.lines):
                return self._keep(f"{start + block.lines.start} + rowid")
        if parts := block.halves():
            for part in parts:
                self._take(part, start)
            return None
        _, faults, headers = block.numbered(self._stage)
        if faults:
            line, reason = min(faults)
            raise ValueError(f"{block.place(line)}: {reason}")
        self.headers += len(headers)
        return self._keep(f"{start} + line")

    def _stage(self, source: Source) -> Groups:
        """Hold a block's rows, and give its layout as much of them as it checks."""
        if self.settings.optional:  # The first block settles which columns this side has.
            lacking = self.settings.columns.keys() - set(source.roles)
            self.settings = replace(
                self.settings, elsewhere={*self.settings.elsewhere, *lacking}, optional=()
            )
        checked = ", ".join(self.settings.roles(*LABELS, *NUMBERS))
        with cursor(self.connection) as own:
            own.execute(f"CREATE OR REPLACE TABLE staged AS {parsed(source)}")
            return own.execute(
                f"SELECT line, count(*) AS repeats, {checked} FROM staged GROUP BY ALL"
            ).fetchnumpy()

    def _keep(self, spot: str) -> None:
        fields = [name for role in self.settings.columns if role != "id" for name in _fields(role)]
        if self.settings.id:
            text = "if(id LIKE ' %' OR id LIKE '% ', trim(id), id)"
            whole = rf"if(contains(id, '.'), regexp_replace({text}, '^(-?\d+)\.0+$', '\1'), {text})"
            fields.append(f"if({_among(text, _missing(self.settings))}, NULL, {whole}) AS id")
        with cursor(self.connection) as own:
            query = f"INSERT INTO {self.table} BY NAME SELECT {spot} AS spot, {', '.join(fields)} FROM staged"
            self.rows += own.execute(query).fetchall()[0][0]


def _missing(settings: Settings) -> list[str]:
    return ["", *(settings.missing or sorted(spelling.MISSING))]


class Join:
    """`coverage` counts the predictions that found a label, those that wait for one, and the labels left."""

    def __init__(self, connection: DuckDBPyConnection, settings: Settings) -> None:
        self.connection, self.settings = connection, settings
        self.coverage: dict[str, int] = {}

    def read(self, logs: Sequence[str], label_logs: Sequence[str], note: Note, advance: Advance) -> None:
        settings = self.settings
        own = replace(
            settings, elsewhere=settings.roles("truth"), optional=settings.roles("weight", "moment", "by")
        )
        self.served = _Side("served", self.connection, own)
        self.served.read(logs, note, advance)
        taken = self.served.settings.columns.keys() - {"id"}
        self.labels = _Side("labels", self.connection, replace(settings, elsewhere=taken))
        self.labels.read(label_logs, note, advance)
        if settings.in_order:
            self._pair_in_order()
        else:
            self._pair_by_id(note)

    def _ask(self, query: str) -> tuple[int, ...]:
        with cursor(self.connection) as own:
            return own.execute(query).fetchone() or ()

    def _pair_in_order(self) -> None:
        if self.served.rows != self.labels.rows:
            raise ValueError(
                f"--in-order needs as many labels as predictions, but there are {self.labels.rows:,} and "
                f"{self.served.rows:,}. Look for a header or empty lines on one side, or pair them by --id."
            )
        self._make_rows("served POSITIONAL JOIN labels")
        self.coverage = {"labelled": self.served.rows, "pending": 0, "unmatched": 0}

    def _pair_by_id(self, note: Note) -> None:
        settings = self.settings
        outputs = [name for role in settings.roles("pred", "score") for name in _fields(role)]
        # A row with an empty truth is no label, and so corrects none.
        unlabelled = [text for text in _missing(settings) if text not in settings.classes]
        unlabelled = [spelling.NO_LIST] if settings.has_lists else unlabelled
        lacks = " AND ".join(
            _among(f"trim(coalesce({role}, ''))", unlabelled) for role in settings.roles("truth")
        )
        # Only numbers of a fixed size are kept for an id, since those are what DuckDB can spill.
        self._ask(f"""
            CREATE TABLE pairs AS
            SELECT min(prediction) AS prediction, max(label) AS label, min(said) != max(said) AS conflicts
            FROM (
                SELECT id, spot AS prediction, NULL AS label, hash({", ".join(outputs)}) AS said FROM served
                UNION ALL SELECT id, NULL, spot, NULL FROM labels WHERE NOT ({lacks})
            ) WHERE id IS NOT NULL GROUP BY id
        """)
        labelled, predictions, labels, conflicts, conflict = self._ask("""
            SELECT count(prediction + label), count(prediction), count(label), count(*) FILTER (conflicts),
                min(prediction) FILTER (conflicts) FROM pairs
        """)
        (nameless,) = self._ask("SELECT count(*) FROM served WHERE id IS NULL")
        (stray,) = self._ask(f"SELECT count(*) FROM labels WHERE id IS NULL AND NOT ({lacks})")
        if predictions and labels and not labelled:
            (ours,), (theirs,) = (
                self._ask(f"SELECT id FROM {t} WHERE id NOT NULL") for t in ("served", "labels")
            )
            raise ValueError(
                f"No id is among both the predictions and the labels: the first has {quoted(ours)}, and the "
                f"second {quoted(theirs)}. Check --id and --truth-from; ids are compared as text."
            )
        if conflicts:
            (example,) = self._ask(f"SELECT id FROM served WHERE spot = {conflict}")
            note(
                f"{counted(conflicts, 'id')} came with different predictions, such as {quoted(example)}. "
                "The first stands."
            )
        if nameless or stray:
            note(f"Without an id to pair them: {counted(nameless, 'prediction')}, {counted(stray, 'label')}.")
        pending, unmatched = predictions - labelled + nameless, labels - labelled + stray
        self.coverage = {"labelled": labelled, "pending": pending, "unmatched": unmatched}
        wanted = "label IS NOT NULL" + " AND prediction IS NOT NULL" * (settings.unanswered != "wrong")
        self._make_rows(
            f"(FROM pairs WHERE {wanted}) JOIN labels ON labels.spot = label "
            "LEFT JOIN served ON served.spot = prediction"
        )

    def _make_rows(self, tables: str) -> None:
        fields = ["served.spot AS prediction", "labels.spot AS label"]
        for side in (self.served, self.labels):
            for role in side.settings.columns.keys() - {"id"}:
                fields.append(
                    f"if({side.table}.spot IS NULL, '{self._absent(role)}', {side.table}.{role}) AS {role}"
                )
                fields += [f"{side.table}.{name}" for name in _fields(role) if name != role]
        (self.rows,) = self._ask(f"CREATE TABLE joined AS SELECT {', '.join(fields)} FROM {tables}")
        self._ask("DROP TABLE served; DROP TABLE labels; DROP TABLE IF EXISTS pairs")

    def _absent(self, role: str) -> str:
        return spelling.NO_LIST if self.settings.has_lists and kind(role) in LABELS else ""

    def blocks(self) -> Iterator["Joined"]:
        size = parquet.BLOCK_ROWS
        return (Joined(self, range(self.rows)[start : start + size]) for start in range(0, self.rows, size))

    def place(self, row: int) -> str:
        spots = self._ask(f"SELECT prediction, label FROM joined WHERE rowid = {row}")
        sides = zip((self.served, self.labels), spots, strict=True)
        return ", with ".join(side.place(spot) for side, spot in sides if spot is not None)


@dataclass(frozen=True)
class Joined:
    join: Join
    rows: range

    def place(self, line: int) -> str:
        return self.join.place(line)

    def grouped(self, line: str = "0") -> Groups:
        settings = self.join.settings
        within = f"rowid >= {self.rows.start} AND rowid < {self.rows.stop}"
        rows = f"SELECT {line} AS line, * FROM joined WHERE {within}"
        with cursor(self.join.connection) as own:
            return own.execute(
                grouping(rows, [r for r in settings.columns if r != "id"], settings)
            ).fetchnumpy()

    def numbered(self) -> tuple[Groups, Faults, list[int]]:
        return self.grouped("rowid"), [], []

    def halves(self) -> list["Joined"]:
        return [replace(self, rows=part) for part in parquet.halved(self.rows)]


@contextmanager
def joining(settings: Settings) -> Iterator[Join]:
    with (
        tempfile.TemporaryDirectory(prefix="stream-metrics-") as folder,
        connect(temp_directory=folder, memory_limit=MEMORY) as connection,
    ):
        yield Join(connection, settings)
