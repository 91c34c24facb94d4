"""A monitor in a SQLite file. A connection lasts for one transaction, so none is carried over a fork."""

import math
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakSet

from .._errors import quoted
from .database import HELD, VERSION, Busy, Database
from .ids import Id
from .location import Location

_APPLICATION_ID = 0x534D4D4F  # "SMMO"
_BUSY_SECONDS = 0.1  # for one attempt, which is also how long it can hold up a fork


class Sqlite(Database):
    # An id has no type, so that 7 and '7' stay apart.
    _types: ClassVar = {"id": "", "bytes": "BLOB", "layout": "WITHOUT ROWID"}
    _json_rows = "json_group_array(json_array({}))"
    _ids_at_once = 500  # Longer statements cost more to compile than they save.
    _db: sqlite3.Connection

    def __init__(self, path: Location, name: str | None, may_create: bool) -> None:
        if os.fspath(path) in ("", ":memory:"):
            raise ValueError(f"path is {quoted(path)}, but a Monitor lives in a file; name one.")
        super().__init__(path, name)
        self._path, self._may_create = Path(path).resolve(), may_create
        self._connected = threading.RLock()
        self._all_in_file, self._show_life_at = True, math.inf
        with _FORKING:
            _FILES.add(self)

    def exists(self) -> bool:
        return bool(self.one("SELECT count(*) FROM sqlite_master WHERE name = '{p}documents'"))

    def is_version_1(self) -> bool:
        return bool(self.one("PRAGMA user_version") == 1)

    def create(self) -> None:
        super().create()
        self.run(f"PRAGMA application_id = {_APPLICATION_ID}")
        self.run(f"PRAGMA user_version = {VERSION}")

    def switch_to_a_copy(self) -> None:
        """For the rest of this transaction, work on a temporary copy and leave the file as it is."""
        copy = sqlite3.connect("", isolation_level=None)
        self._db.backup(copy)
        self._db.close()
        self._db = copy
        copy.execute("BEGIN")

    def rest(self, for_good: bool = False) -> None:
        """Wait briefly for readers that held up the last checkpoint. Failing that, their closing runs one."""
        deadline = time.monotonic() + 0.5
        with suppress(OSError, ValueError):
            while for_good and not self._all_in_file and time.monotonic() < deadline:
                with self.transaction(_BUSY_SECONDS, write=True):
                    pass
                time.sleep(0.02)

    def unusable(self, cause: object) -> OSError:
        return OSError(
            f"Cannot use {self.shown}: {cause}. Nothing was changed; check its folder, the free space "
            "and other programs that have it open, then try again."
        )

    @contextmanager
    def _begun(self, write: bool) -> Iterator[None]:
        try:
            with self._connected:
                self._db = self._connect()
                try:
                    self._begin(write)
                    self._show_life_at = 0 if write else math.inf
                    yield
                    self._db.execute("COMMIT")  # Closing without it rolls back.
                    if write:
                        self._checkpoint()
                finally:
                    self._show_life_at = math.inf
                    self._db.close()
        except sqlite3.OperationalError as error:
            raise self.unusable(error) from error
        except sqlite3.DatabaseError as error:
            raise ValueError(
                f"{self.shown} is damaged, or is not a Monitor's file: {error}. "
                "Restore a copy, or name a new file."
            ) from error

    def _connect(self) -> sqlite3.Connection:
        # Only the first may create: a file that has since been deleted must not come back empty.
        uri = f"{self._path.as_uri()}?mode={'rwc' if self._may_create else 'rw'}"
        self._may_create = False
        return sqlite3.connect(uri, timeout=_BUSY_SECONDS, isolation_level=None, uri=True)

    def _begin(self, write: bool) -> None:
        changed = _last_change(self._path)
        try:
            self._db.execute("PRAGMA wal_autocheckpoint = 0")
            self._db.execute("PRAGMA cache_size = -16384")  # KiB at most: random ids touch many pages.
            self._db.execute("BEGIN EXCLUSIVE" if write else "BEGIN")
            [(tables,)] = self._execute("SELECT count(*) FROM sqlite_master", ())
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL):
                raise
            raise Busy(getting_on=_last_change(self._path) != changed) from None
        if tables and self.one("PRAGMA application_id") != _APPLICATION_ID:
            raise ValueError(f"{self.shown} is another program's database; name a new file.")
        self.check_version(self.one("PRAGMA user_version"))

    def _checkpoint(self) -> None:
        """Move the write-ahead log into the file, holding the write lock.

        Before SQLite 3.51.3, a checkpoint that meets another connection's commit can corrupt the file. So
        automatic ones are off, and the only other kind, as the last connection closes, locks the whole file.
        """
        self._all_in_file = False
        # If it fails the rows are safe in the log, and a later write tries again.
        with suppress(sqlite3.OperationalError):
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("BEGIN IMMEDIATE")
            with closing(self._connect()) as other:
                busy, logged, moved = other.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
            self._all_in_file = not busy and logged == moved

    def _execute(self, query: str, values: Sequence[Any]) -> list[Any]:
        if time.monotonic() > self._show_life_at:  # Writers that wait their turn watch the file's time.
            self._show_life_at = time.monotonic() + _BUSY_SECONDS
            with suppress(OSError):
                os.utime(self._path)
        return self._db.execute(query, values).fetchall()

    # One statement for many rows, since executemany gives up the GIL at each, and a busy service keeps it.

    def _look_up(self, ids: Sequence[Id]) -> list[list[Any]]:
        wanted = ",".join([f"({place},?)" for place in range(len(ids))])
        return self.many(f"{HELD}, column1", f"(VALUES {wanted}) CROSS JOIN {{p}}ids ON id = column2", *ids)

    def _insert(self, ids: Sequence[Id], columns: list[list[Any]], on_conflict: str) -> None:
        rows = ",".join(["(?,?,?,?,?,?,?)"] * len(ids))
        values = chain.from_iterable(zip(ids, *columns, strict=True))
        self.run(f"INSERT INTO {{p}}ids VALUES {rows} {on_conflict}", *values)


def _last_change(path: Location) -> int:
    with suppress(OSError):
        return os.stat(path).st_mtime_ns
    return 0


# A child that inherited an open connection would believe that it holds the parent's locks. So a fork waits.
_FILES: WeakSet[Sqlite] = WeakSet()
_FORKING = threading.Lock()
_LOCKED: "list[threading.RLock]" = []


def _before_fork() -> None:
    _FORKING.acquire()
    _LOCKED.extend(file._connected for file in _FILES)
    for lock in _LOCKED:
        lock.acquire()


def _after_fork() -> None:
    while _LOCKED:
        _LOCKED.pop().release()
    _FORKING.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
