"""A monitor in PostgreSQL. Writers take turns under one lock, so none deadlocks and readers miss no row."""

import ast
import hashlib
import json
import time
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

from .._extras import needs_extra
from .database import HELD, Busy, Database
from .ids import Id
from .join import Held
from .location import for_libpq

with needs_extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

_ANSWER_SECONDS = 30  # A server that says nothing for so long is taken for lost.
_DEFAULTS = {"connect_timeout": 5, "application_name": "stream_metrics", "client_encoding": "utf8"}
_LONGEST_KEY = 200  # An index entry holds about 2,700 bytes, and short ones are quicker.
_IDLE_SECONDS = 5  # The server ends a write that says nothing for so long, and so frees its lock.
# Settings are local to the transaction, so that a pooler may stand between.
_END_IF_IDLE = "SET LOCAL idle_in_transaction_session_timeout = {0}; SET LOCAL tcp_user_timeout = {0}"
_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ"
_BEGIN_WRITE = f"""BEGIN ISOLATION LEVEL READ COMMITTED; {_END_IF_IDLE.format(1000 * _IDLE_SECONDS)};
    SET LOCAL lock_timeout = '250ms'; SELECT pg_advisory_xact_lock({{}});
    SET LOCAL lock_timeout = '20s'; SET LOCAL jit = off"""
_GRANTS = """SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
    FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
    WHERE oid = '{p}documents'::regclass"""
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
    _json_array = "json_agg({})::text"
    _ids_at_once = 2000

    def __init__(self, url: str, name: str | None) -> None:
        super().__init__(url, name)
        try:
            settings = conninfo_to_dict(plain) if (plain := for_libpq(url)) else None
        except (psycopg.Error, ValueError):  # Its message quotes the URL.
            settings = None
        if settings is None:
            raise ValueError(
                "The monitor's URL cannot be read; write postgresql://user:password@host:port/database, "
                "with any @ / ? or % in its parts as %40 %2F %3F and %25, or keywords as in host=db user=app."
            )
        self._settings: dict[str, Any] = _DEFAULTS | settings
        self._lock = zlib.crc32(self._prefix.encode()) | 0x534D4D4F << 32
        self._db: _Connection | None = None

    def exists(self) -> bool:
        visible = "relname = '{p}documents' AND pg_table_is_visible(oid)"
        return bool(self.one(f"SELECT count(*) FROM pg_class WHERE {visible}"))

    def create(self) -> None:
        """Tables that a migration adds are open to the roles that could use the others."""
        super().create()
        for privilege, role in self.run(_GRANTS):
            self.run(f"GRANT {privilege} ON {{p}}receipts, {{p}}blocks, {{p}}events TO {role}")

    def switch_to_a_copy(self) -> None:
        self.run(f"ROLLBACK; {_BEGIN_READ}")
        for table in ("documents", "ids", "counts"):
            self.run(f"CREATE TEMP TABLE {{p}}{table} AS SELECT * FROM {{p}}{table}")
        self.run("SET LOCAL search_path = pg_temp")
        self.run("ALTER TABLE {p}documents ADD PRIMARY KEY (name); ALTER TABLE {p}ids ADD PRIMARY KEY (id)")

    def allow_pauses(self, seconds: float) -> None:
        if seconds >= 1:
            self.run(_END_IF_IDLE.format(round(1000 * (_IDLE_SECONDS + seconds))))

    def forked(self) -> None:
        super().forked()
        self._db = None  # Not closed, since it is still the parent's.

    def rest(self, for_good: bool = False) -> None:
        db, self._db = self._db, None
        if db is not None:
            db.close()

    def unusable(self, cause: object) -> OSError:
        cause = " ".join(str(cause).split()).rstrip(".?")
        return OSError(f"Cannot use {self.shown}: {cause}. Check the server and the URL, then try again.")

    @contextmanager
    def _begun(self, write: bool) -> Iterator[None]:
        try:
            self._begin(write)
            yield
            self._execute("COMMIT" if write else "ROLLBACK", ())
        except Busy:
            raise
        except BaseException as error:
            self.rest()  # Closing rolls back.
            if isinstance(error, psycopg.Error):
                raise self.unusable(error) from None  # The driver's error holds the connection's settings.
            raise

    def _begin(self, write: bool) -> None:
        if not (reused := self._db is not None):
            self._db = _Connection.connect(autocommit=True, prepare_threshold=None, **self._settings)
        try:
            self._execute(_BEGIN_WRITE.format(self._lock) if write else f"{_BEGIN_READ} READ ONLY", ())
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
        return cursor.fetchall() if cursor.description else [(cursor.rowcount,)]

    def with_ids(self, where: str, *values: Any) -> list[tuple[Id | None, Held]]:
        rows = self.run(f"SELECT coalesce(long_id, id), {HELD} FROM {{p}}ids {where}", *values)
        return [(_from_text(row[0]), row[1:]) for row in rows]

    # A column goes as one text with a line for each row, which is far quicker than the driver's arrays.

    def _look_up(self, ids: Sequence[Id]) -> list[Any]:
        wanted = "unnest(string_to_array(?, E'\\n')) WITH ORDINALITY AS wanted (key, place)"
        # The limit keeps the planner to the index, however stale its idea of the table's size.
        source = f"{wanted}, LATERAL (SELECT * FROM {{p}}ids WHERE id = key LIMIT 1) AS found"
        return self.many(f"{HELD}, place - 1", source, "\n".join(map(_as_key, ids)))

    def _insert(self, ids: Sequence[Id], columns: dict[str, list[Any]], on_conflict: str) -> None:
        columns = {"id": (keys := list(map(_as_key, ids))), **columns}
        if any(key[0] == "#" for key in keys):
            columns["long_id"] = [text if len(text) > _LONGEST_KEY else None for text in map(_as_text, ids)]
        types = [{"at": "bigint", "era": "integer"}.get(name, "text") for name in columns]
        arrays = ", ".join(f"unnest(string_to_array(?, E'\\n', 'None'))::{kind}" for kind in types)
        texts = ["\n".join(map(str, column)) for column in columns.values()]
        self.run(f"INSERT INTO {{p}}ids ({', '.join(columns)}) SELECT {arrays} {on_conflict}", *texts)


def _as_text(id: Id) -> str:
    """ASCII, with no NUL, in which 7 and "7" differ."""
    return json.dumps(id) if type(id) is str else repr(id)


def _as_key(id: Id) -> str:
    text = _as_text(id)
    return text if len(text) <= _LONGEST_KEY else f"#{hashlib.sha256(text.encode()).hexdigest()}"


def _from_text(text: str) -> Id | None:
    """Version 2 kept only the digest of a long id."""
    return None if text[0] == "#" else json.loads(text) if text[0] == '"' else ast.literal_eval(text)
