"""A monitor in a SQLite file. A connection lasts for one transaction, so none is carried over a fork."""

import math
import os
import sqlite3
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
from .join import COLUMNS, Held
from .location import Location
from .threads import Lock, RLock, sleep

_APPLICATION_ID = 0x534D4D4F  # "SMMO"
_BUSY_SECONDS = 0.1  # for one attempt, which is also how long it can hold up a fork
_IDS_AT_ONCE = 500  # Longer statements cost more to compile than they save.


class Sqlite(Database):
    # An id has no type, so that 7 and '7' stay apart.
    _types: ClassVar = {"id": "", "bytes": "BLOB", "layout": "WITHOUT ROWID"}
    _json_array = "json_group_array({})"
    _db: sqlite3.Connection

    def __init__(self, path: Location, name: str | None, may_create: bool) -> None:
        if os.fspath(path) in ("", ":memory:"):
            raise ValueError(f"path is {quoted(path)}, but a Monitor lives in a file; name one.")
        super().__init__(path, name)
        self._path, self._may_create = Path(path).resolve(), may_create
        self._connected = RLock()
        self._is_open = self._was_inherited = False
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
        copy = sqlite3.connect("", isolation_level=None)
        self._db.backup(copy)
        self._db.close()
        self._db = copy
        copy.execute("BEGIN")

    def forked(self) -> None:
        super().forked()
        self._was_inherited |= self._is_open

    def rest(self, for_good: bool = False) -> None:
        """Wait briefly for readers that held up the last checkpoint. Failing that, their closing runs one."""
        deadline = time.monotonic() + 0.5
        with suppress(OSError, ValueError):
            while for_good and not self._all_in_file and time.monotonic() < deadline:
                with self.transaction(_BUSY_SECONDS, write=True):
                    pass
                sleep(0.02)

    def unusable(self, cause: object) -> OSError:
        return OSError(
            f"Cannot use {self.shown}: {cause}. Nothing was changed; check its folder, the free space "
            "and other programs that have it open, then try again."
        )

    @contextmanager
    def _begun(self, write: bool) -> Iterator[None]:
        if self._was_inherited:
            raise self.unusable("this process was forked in mid-write, without Python's hooks; restart it")
        try:
            with self._connected:
                self._db = self._connect()
                try:
                    self._is_open = True
                    self._begin(write)
                    self._show_life_at = 0 if write else math.inf
                    yield
                    self._db.execute("COMMIT")  # Closing without it rolls back.
                    if write:
                        self._checkpoint()
                finally:
                    self._show_life_at = math.inf
                    self._db.close()
                    self._is_open = False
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
        variables = self._db.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)  # 999 before SQLite 3.32
        self._ids_at_once = min(_IDS_AT_ONCE, variables // (1 + len(COLUMNS)))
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
        cursor = self._db.execute(query, values)
        return cursor.fetchall() if cursor.description else [(cursor.rowcount,)]

    def with_ids(self, where: str, *values: Any) -> list[tuple[Id | None, Held]]:
        return [(row[0], row[1:]) for row in self.run(f"SELECT id, {HELD} FROM {{p}}ids {where}", *values)]

    # One statement for many rows, since executemany gives up the GIL at each, and a busy service keeps it.

    def _look_up(self, ids: Sequence[Id]) -> list[Any]:
        wanted = ",".join([f"({place},?)" for place in range(len(ids))])
        return self.many(f"{HELD}, column1", f"(VALUES {wanted}) CROSS JOIN {{p}}ids ON id = column2", *ids)

    def _insert(self, ids: Sequence[Id], columns: dict[str, list[Any]], on_conflict: str) -> None:
        rows = ",".join([f"(?{',?' * len(columns)})"] * len(ids))
        values = chain.from_iterable(zip(ids, *columns.values(), strict=True))
        self.run(f"INSERT INTO {{p}}ids (id, {', '.join(columns)}) VALUES {rows} {on_conflict}", *values)


def _last_change(path: Location) -> int:
    with suppress(OSError):
        return os.stat(path).st_mtime_ns
    return 0


# A child that inherited an open connection would believe that it holds the parent's locks. So a fork waits.
_FILES: WeakSet[Sqlite] = WeakSet()
_FORKING = Lock()
_LOCKED: "list[RLock]" = []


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
