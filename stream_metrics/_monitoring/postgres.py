"""A monitor in PostgreSQL. Writers take turns under one lock, so none deadlocks and readers miss no row."""

import hashlib
import json
import os
import time
import zlib
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

from .._extras import needs_extra
from .database import HELD, Busy, Database
from .ids import Id
from .join import Held
from .location import is_plain_url

with needs_extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

_ANSWER_SECONDS = 30  # A server that says nothing for so long is taken for lost.
_DEFAULTS = {"connect_timeout": 5, "application_name": "stream_metrics", "client_encoding": "utf8"}
_LONGEST_KEY = 200  # An index entry holds about 2,700 bytes, and short ones are quicker.
# Settings are local to the transaction, so that a pooler may stand between. The second frees the lock of a
# host that vanished in mid-write.
_BEGIN_WRITE = """BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '250ms';
    SET LOCAL idle_in_transaction_session_timeout = '60s'; SELECT pg_advisory_xact_lock({});
    SET LOCAL lock_timeout = '20s'; SET LOCAL jit = off"""
_IDLE_HOLDER = """SELECT pid FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND objid = {} AND state_change < now() - interval '2s'"""


class _Connection(psycopg.Connection[Any]):
    """The driver would wait for ever on a server that has frozen, and so the program could not end."""

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        return super().wait(_unless_silent(gen), *arguments, **options)


def _unless_silent(steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """The driver resumes this ten times a second, with what the socket is ready for, if anything."""
    heard, ready = time.monotonic(), None
    try:
        while time.monotonic() < heard + _ANSWER_SECONDS:
            if ready := (yield steps.send(ready)):
                heard = time.monotonic()
    except StopIteration as done:
        return done.value
    raise psycopg.OperationalError(f"the server has not answered for {_ANSWER_SECONDS} s")


class Postgres(Database):
    # With room left in its page, a row takes its label without a new entry in each index.
    _types: ClassVar = {"id": 'TEXT COLLATE "C"', "bytes": "BYTEA", "layout": "WITH (fillfactor = 50)"}
    _json_rows = "json_agg(json_build_array({}))::text"
    _ids_at_once = 2000

    def __init__(self, url: str, name: str | None) -> None:
        super().__init__(url, name)
        try:
            settings = conninfo_to_dict(url) if is_plain_url(url) else None
        except (psycopg.Error, ValueError):  # Its message quotes the URL.
            settings = None
        if settings is None:
            raise ValueError(
                "The monitor's URL cannot be read; write postgresql://user:password@host:port/database, "
                "with any @ / ? or % in its parts as %40 %2F %3F and %25."
            )
        self._settings: dict[str, Any] = _DEFAULTS | settings
        self._lock = zlib.crc32(self._prefix.encode()) | 0x534D4D4F << 32
        self._db: _Connection | None = None
        self._pid = os.getpid()

    def exists(self) -> bool:
        visible = "relname = '{p}documents' AND pg_table_is_visible(oid)"
        return bool(self.one(f"SELECT count(*) FROM pg_class WHERE {visible}"))

    def hold(self, rows: Mapping[Id, Held], stored: Collection[Id]) -> None:
        assert self._db is not None
        with self._db.pipeline():  # The server writes one part while the next is prepared.
            super().hold(rows, stored)
            self._waiting_since = time.monotonic() + self._grace

    def rest(self, for_good: bool = False) -> None:
        db, self._db = self._db, None
        if db is not None and self._pid == os.getpid():  # In a forked child, it is still the parent's.
            db.close()

    def unusable(self, cause: object) -> OSError:
        cause = " ".join(str(cause).split()).rstrip(".?")
        return OSError(f"Cannot use {self.shown}: {cause}. Check the server and the URL, then try again.")

    @contextmanager
    def _begun(self, write: bool) -> Iterator[None]:
        try:
            self._begin(write)
            yield
            self._execute("COMMIT", ())
        except Busy:
            raise
        except BaseException as error:
            self.rest()  # Closing rolls back.
            if isinstance(error, psycopg.Error):
                raise self.unusable(error) from None  # The driver's error holds the connection's settings.
            raise

    def _begin(self, write: bool) -> None:
        if self._pid != os.getpid():
            self.rest()
        if not (reused := self._db is not None):
            self._pid = os.getpid()
            self._db = _Connection.connect(autocommit=True, prepare_threshold=None, **self._settings)
        try:
            begin = (
                _BEGIN_WRITE.format(self._lock)
                if write
                else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
            )
            self._execute(begin, ())
        except psycopg.errors.LockNotAvailable:
            self._execute("ROLLBACK", ())
            raise Busy(
                getting_on=not self._execute(_IDLE_HOLDER.format(self._lock & 0xFFFFFFFF), ())
            ) from None
        except psycopg.OperationalError:
            if not reused:
                raise
            self.rest()  # The server may have restarted since the last transaction.
            self._begin(write)

    def _execute(self, query: str, values: Sequence[Any]) -> list[Any]:
        assert self._db is not None
        cursor = self._db.execute(query.replace("?", "%s"), values or None, binary=bool(values))
        return cursor.fetchall() if cursor.description else []

    # A column goes as one text with a line for each row, which is far quicker than the driver's arrays.

    def _look_up(self, ids: Sequence[Id]) -> list[list[Any]]:
        wanted = "unnest(string_to_array(?, E'\\n')) WITH ORDINALITY AS wanted (key, place)"
        # The limit keeps the planner to the index, however stale its idea of the table's size.
        source = f"{wanted}, LATERAL (SELECT * FROM {{p}}ids WHERE id = key LIMIT 1) AS found"
        return self.many(f"{HELD}, place - 1", source, "\n".join(map(_as_key, ids)))

    def _insert(self, ids: Sequence[Id], columns: list[list[Any]], on_conflict: str) -> None:
        texts = ["\n".join(map(_as_key, ids)), *("\n".join(map(str, column)) for column in columns)]
        types = ("text", "bigint", "text", "text", "text", "integer", "integer")
        arrays = ", ".join(f"unnest(string_to_array(?, E'\\n', 'None'))::{kind}" for kind in types)
        self.run(f"INSERT INTO {{p}}ids SELECT {arrays} {on_conflict}", *texts)


def _as_key(id: Id) -> str:
    """Short ASCII, with no NUL, in which 7 and "7" differ."""
    key = json.dumps(id) if type(id) is str else repr(id)
    return key if len(key) <= _LONGEST_KEY else f"#{hashlib.sha256(key.encode()).hexdigest()}"
