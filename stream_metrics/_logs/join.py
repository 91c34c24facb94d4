"""Predictions and labels from different logs, paired in a DuckDB that spills to disk."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from duckdb import DuckDBPyConnection

from .._errors import quoted
from .._reporting.safe import counted
from . import parquet, spelling
from .blocks import Note
from .files import Advance
from .layouts import Faults
from .query import Groups, connect, cursor, grouping
from .settings import LABELS, Settings, kind
from .side import Side, among, fields_of

MEMORY = "450MB"  # DuckDB's own share; the whole process takes up to twice that.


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
        self.served = Side("served", self.connection, own)
        self.served.read(logs, note, advance)
        taken = self.served.settings.columns.keys() - {"id"}
        self.labels = Side("labels", self.connection, replace(settings, elsewhere=taken))
        self.labels.read(label_logs, note, advance)
        if settings.in_order:
            self._pair_in_order()
        else:
            self._pair_by_id(note)

    def _ask(self, query: str) -> tuple[Any, ...]:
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
        labels = self.labels.rows - self._drop_unlabelled(note) - self._drop_repeats("labels", keep="max")
        outputs = [name for role in settings.roles("pred", "score") for name in fields_of(role)]
        predictions = self.served.rows - self._drop_repeats("served", "min", outputs, note)
        side = "LEFT" if settings.unanswered == "wrong" else "INNER"
        self._make_rows(f"labels {side} JOIN served ON labels.id = served.id")
        (labelled,) = self._ask("SELECT count(prediction) FROM joined")
        if predictions and labels and not labelled:
            ours, theirs = (self._ask(f"SELECT min(id) FROM {table}")[0] for table in ("served", "labels"))
            raise ValueError(
                f"No id is among both the predictions and the labels: the first has {quoted(ours or '')}, "
                f"and the second {quoted(theirs or '')}. Check --id and --truth-from; ids are text."
            )
        lost = [settings.columns[role] for role in self.served.settings.roles("weight", "moment")]
        if lost and self.rows > labelled:
            raise ValueError(
                f"{counted(self.rows - labelled, 'label')} without a prediction cannot count as wrong, since "
                f"{quoted(lost[0])} is a column of the predictions. Pass --unanswered skip, or leave it out."
            )
        for table, what in (("served", "prediction"), ("labels", "label")):
            if nameless := self._ask(f"SELECT count(*) - count(id) FROM {table}")[0]:
                note(f"{counted(nameless, what)} had no id, and so no match.")
        self.coverage = {
            "labelled": labelled,
            "pending": predictions - labelled,
            "unmatched": labels - labelled,
        }

    def _drop_unlabelled(self, note: Note) -> int:
        """A row with a missing truth is no label, and so corrects none. Returns how many went."""
        settings, truths = self.settings, self.labels.truths
        as_text = settings.text_labels or any(
            spelling.calls_for_text(text) and not spelling.is_missing(text, settings, True)
            for text in map(spelling.clean, truths)
        )
        empty = [text for text in truths if spelling.is_missing(spelling.clean(text), settings, as_text)]
        lacks = (among(f"coalesce({role}, '')", empty) for role in settings.roles("truth"))
        unlabelled = self._ask(f"DELETE FROM labels WHERE {' AND '.join(lacks)}")[0] if empty else 0
        if unlabelled:
            note(f"{counted(unlabelled, 'row')} of --truth-from left out for having no label.")
        return unlabelled

    def _drop_repeats(
        self, table: str, keep: str, outputs: Sequence[str] = (), note: Note | None = None
    ) -> int:
        """Leave each id its first or its last row. Returns how many went."""
        # Few ids come twice, and finding them by a hash is much cheaper than grouping all by their text.
        twice = f"SELECT hash(id) AS mark FROM {table} WHERE id NOT NULL GROUP BY mark HAVING count(*) > 1"
        if not self._ask(f"CREATE OR REPLACE TABLE twice AS {twice}")[0]:
            return 0
        said = f"hash({', '.join(outputs) or 0})"
        self._ask(
            f"CREATE OR REPLACE TABLE repeated AS SELECT id, {keep}(spot) AS kept, "
            f"min({said}) != max({said}) AS differs "
            f"FROM {table} SEMI JOIN twice ON hash(id) = mark GROUP BY id"
        )
        conflicts, example = self._ask("SELECT count(*), min(id) FROM repeated WHERE differs")
        if conflicts and note:
            note(
                f"{counted(conflicts, 'id')} came with different predictions, such as {quoted(example)}. "
                "The first stands."
            )
        superseded = f"{table}.id = repeated.id AND spot != kept"
        return int(self._ask(f"DELETE FROM {table} USING repeated WHERE {superseded}")[0])

    def _make_rows(self, tables: str) -> None:
        fields = ["served.spot AS prediction", "labels.spot AS label"]
        for side in (self.served, self.labels):
            for role in side.settings.columns.keys() - {"id"}:
                fields.append(
                    f"if({side.table}.spot IS NULL, '{self._absent(role)}', {side.table}.{role}) AS {role}"
                )
                fields += [f"{side.table}.{name}" for name in fields_of(role) if name != role]
        (self.rows,) = self._ask(f"CREATE TABLE joined AS SELECT {', '.join(fields)} FROM {tables}")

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
            return own.execute(grouping(rows, settings.columns.keys() - {"id"}, settings)).fetchnumpy()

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
