"""A Monitor's SQLite file. The join itself is the two statements here and the triggers in schema.sql."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple

from .._inputs.times import now
from .._state.accumulator import Accumulator
from .._state.mergeable import _difference
from .._state.saved import from_dict
from .recount import recounted

_APPLICATION_ID = 0x534D4D4F  # "SMMO"
_VERSION = 1
_BUSY_SECONDS = 60
_FEWEST_CHANGES_TO_FOLD = 10_000

_ADD_PREDICTION = """
    INSERT INTO ids (id, at, keys, y_pred) VALUES (?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
    SET at = excluded.at, keys = excluded.keys, y_pred = excluded.y_pred WHERE y_pred IS NULL"""
_ADD_LABEL = """
    INSERT INTO ids (id, y_true) VALUES (?, ?) ON CONFLICT (id) DO UPDATE
    SET y_true = excluded.y_true WHERE y_true IS NOT excluded.y_true"""


class Call(NamedTuple):
    """The checked rows of one call: (id, at, keys, y_pred) for predictions, or (id, y_true) for labels."""

    predicts: bool
    rows: list[tuple[Any, ...]]


class Store:
    def __init__(self, path: str | os.PathLike[str], template: Accumulator, max_wait: int | None) -> None:
        self.path, self._template, self._max_wait = Path(path).resolve(), template, max_wait
        # Held for as long as a connection is open, so that a fork can wait for there to be none.
        self.lock = RLock()
        with self._transaction("DEFERRED", create=True) as db:
            if self._is_set_up(db):
                return
        with self._transaction("IMMEDIATE") as db:
            if not self._is_set_up(db):
                self._set_up(db)

    @contextmanager
    def _transaction(self, kind: str, create: bool = False) -> Iterator[sqlite3.Connection]:
        # The journal stays a rollback journal: before SQLite 3.51.3, two writers could corrupt a WAL file.
        uri = f"{self.path.as_uri()}?mode={'rwc' if create else 'rw'}"
        try:
            with (
                self.lock,
                closing(sqlite3.connect(uri, timeout=_BUSY_SECONDS, isolation_level=None, uri=True)) as db,
            ):
                db.execute("PRAGMA cache_size = -65536")  # KiB at most: random ids touch many pages.
                db.execute(f"BEGIN {kind}")
                yield db
                db.execute("COMMIT")  # Closing without it rolls back.
        except sqlite3.OperationalError as error:
            raise OSError(
                f"Cannot use {self.path}: {error}. Nothing was changed; check its folder, the free space "
                "and other programs that have it open, then try again."
            ) from error
        except (sqlite3.DatabaseError, json.JSONDecodeError) as error:
            raise ValueError(
                f"{self.path} is damaged, or is not a Monitor's file: {error}. "
                "Restore a copy, or name a new file."
            ) from error

    def _is_set_up(self, db: sqlite3.Connection) -> bool:
        """False for an empty file; a file that is not this monitor's is refused."""
        if not _one(db, "SELECT count(*) FROM sqlite_master"):
            return False
        if _one(db, "PRAGMA application_id") != _APPLICATION_ID:
            raise ValueError(f"{self.path} is another program's database; name a new file.")
        if (version := _one(db, "PRAGMA user_version")) != _VERSION:
            raise ValueError(
                f"{self.path} has schema version {version}, and this release reads up to {_VERSION}; "
                "upgrade stream_metrics."
            )
        saved = from_dict(json.loads(_one(db, "SELECT template FROM monitor")))
        if difference := _difference(saved.to_dict(), self._template.to_dict()):
            raise ValueError(
                f"{self.path} was made with another template, and one cannot merge {difference}; "
                "give the same template, or name a new file."
            )
        return True

    def _set_up(self, db: sqlite3.Connection) -> None:
        # One at a time, as executescript would end the transaction.
        statement = ""
        for line in Path(__file__).with_name("schema.sql").read_text("utf-8").splitlines(keepends=True):
            if sqlite3.complete_statement(statement := statement + line):
                db.execute(statement)
                statement = ""
        empty = json.dumps(self._template.to_dict())
        db.execute("INSERT INTO monitor (template) VALUES (?)", [empty])
        db.execute("INSERT INTO counts VALUES (?)", [empty])
        db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {_VERSION}")

    def write(self, calls: list[Call]) -> None:
        """All or nothing. Calls apply one by one, so the result does not depend on when flushes fall."""
        with self._transaction("IMMEDIATE") as db:
            for call in calls:
                if call.predicts:
                    self._add_predictions(db, call.rows)
                else:
                    db.executemany(_ADD_LABEL, call.rows)
            # Rewriting a large state at every flush would cost more than the rows do, so it waits for more.
            changes = _one(db, "SELECT count(*) FROM changes")
            if changes > _FEWEST_CHANGES_TO_FOLD and changes > _one(
                db, "SELECT length(state) / 4 FROM counts"
            ):
                state = recounted(self._template, *_read_counts(db))
                db.execute(
                    "UPDATE counts SET state = ?", [json.dumps(state.to_dict(), separators=(",", ":"))]
                )
                db.execute("DELETE FROM changes")

    def _add_predictions(self, db: sqlite3.Connection, rows: list[tuple[Any, ...]]) -> None:
        horizon = _one(db, "SELECT horizon FROM monitor")
        recent = [row for row in rows if row[1] >= horizon]
        if len(recent) < len(rows):
            db.execute("UPDATE coverage SET too_old = too_old + ?", [len(rows) - len(recent)])
        if db.executemany(_ADD_PREDICTION, recent).rowcount > 0:
            # No later than the clock, or one stamp a few hours ahead would drop ids that are still awaited.
            newest = min(_one(db, "SELECT max(at) FROM ids"), now())
            # A label that came first starts to age here, so that a lull before it does not count against it.
            db.execute("UPDATE ids SET at = ? WHERE at IS NULL", [newest])
            if self._max_wait is not None and newest - self._max_wait > horizon:
                db.execute("UPDATE monitor SET horizon = ?", [newest - self._max_wait])
                db.execute("DELETE FROM ids WHERE at < ?", [newest - self._max_wait])

    @contextmanager
    def shared_labels(self) -> Iterator[list[str]]:
        """The file's sample of labels, to check against and add to while no other process can."""
        with self._transaction("IMMEDIATE") as db:
            labels = json.loads(_one(db, "SELECT labels FROM monitor"))
            yield labels
            db.execute("UPDATE monitor SET labels = ? WHERE labels != ?", [json.dumps(labels)] * 2)

    def waiting_places(self, most: int) -> list[tuple[int, str]]:
        """The times and slice keys of the predictions without a label, among the newest ids."""
        newest = "SELECT at, keys, y_true FROM ids ORDER BY at DESC LIMIT ?"
        with self._transaction("DEFERRED") as db:
            return db.execute(f"SELECT at, keys FROM ({newest}) WHERE y_true IS NULL", [most]).fetchall()

    def snapshot(self) -> Any:
        with self._transaction("DEFERRED") as db:
            state, changes = _read_counts(db)
        return recounted(self._template, state, changes)

    def coverage(self) -> tuple[int, ...]:
        with self._transaction("DEFERRED") as db:
            return tuple(db.execute("SELECT * FROM coverage").fetchone())


def _read_counts(db: sqlite3.Connection) -> tuple[dict[str, Any], list[tuple[Any, ...]]]:
    return json.loads(_one(db, "SELECT state FROM counts")), db.execute("SELECT * FROM changes").fetchall()


def _one(db: sqlite3.Connection, query: str) -> Any:
    return db.execute(query).fetchone()[0]
