"""What a monitor asks of SQLite and of PostgreSQL. The rules are in join.py, and are the same for both."""

import hashlib
import json
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from operator import itemgetter
from pathlib import Path
from typing import Any, ClassVar

from .._errors import quoted
from .ids import Id
from .join import COLUMNS, Held
from .location import Location, shown
from .threads import paced, sleep

VERSION = 3
HELD = ", ".join(COLUMNS)
# A store that has just shown life may be at bulk work, and is not taken for stuck until so much later.
_GRACE_SECONDS = 5
_ROWS_A_LOT = 20_000


class Busy(Exception):
    """A transaction could not begin just now, maybe for another monitor's write that is getting on."""

    def __init__(self, getting_on: bool) -> None:
        self.getting_on = getting_on


class Database(ABC):
    """One monitor's tables, used by one thread at a time. In a query, {p} begins their names."""

    _types: ClassVar[dict[str, str]]
    _json_array: ClassVar[str]
    _ids_at_once: int

    def __init__(self, location: Location, name: str | None) -> None:
        if name is not None and not (isinstance(name, str) and name):
            raise TypeError(f'name is {quoted(name)}; give text, such as "fraud".')
        self.name, self.shown = name, shown(location, name)
        self._prefix = f"sm_{_as_identifier(name or 'default')}_"
        self._waiting_since: float | None = None
        self._grace = 0

    @abstractmethod
    def _begun(self, write: bool) -> AbstractContextManager[None]:
        """A transaction, or Busy within a moment. It commits unless an error ends it."""

    @abstractmethod
    def _execute(self, query: str, values: Sequence[Any]) -> list[Any]:
        """The rows of a query. A change gives one, with the number of rows changed."""

    @abstractmethod
    def _look_up(self, ids: Sequence[Id]) -> list[Any]:
        """For each id that is held, its columns and then its place among `ids`."""

    @abstractmethod
    def _insert(self, ids: Sequence[Id], columns: dict[str, list[Any]], on_conflict: str) -> None: ...

    @abstractmethod
    def with_ids(self, where: str, *values: Any) -> list[tuple[Id | None, Held]]:
        """The rows that a query finds, in order, each with its id if that is known."""

    @abstractmethod
    def switch_to_a_copy(self) -> None:
        """For the rest of this read, work on a temporary copy that may be changed."""

    @abstractmethod
    def exists(self) -> bool:
        """Whether this monitor's tables do."""

    @abstractmethod
    def rest(self, for_good: bool = False) -> None:
        """Let go of the store, as nothing more is to be done for now."""

    def is_version_1(self) -> bool:
        return False

    def forked(self) -> None:
        """Forget what the parent process was doing."""
        self._waiting_since = None

    def allow_pauses(self, seconds: float) -> None:  # noqa: B027
        """This write may go so much longer between statements without being taken for frozen."""

    def stuck_for(self) -> float:
        """The seconds for which the store has been awaited with no sign of progress. Any thread may ask."""
        since = self._waiting_since
        return 0 if since is None else time.monotonic() - since

    @contextmanager
    def transaction(self, patience: float, *, write: bool = False) -> Iterator[None]:
        """Writers take turns, and a reader sees one moment. OSError if stuck for `patience` seconds."""
        self._waiting_since, self._grace = time.monotonic(), 0
        try:
            with ExitStack() as stack:
                while True:
                    try:
                        stack.enter_context(self._begun(write))
                        break
                    except Busy as busy:
                        if busy.getting_on:
                            self._waiting_since = time.monotonic() + _GRACE_SECONDS
                        if self.stuck_for() > patience:
                            raise self.unusable(f"it has been locked for {patience:g} s") from None
                        sleep(0.005)
                self._waiting_since = None
                yield
                self._waiting_since = time.monotonic() + self._grace
        finally:
            self._waiting_since = None

    @abstractmethod
    def unusable(self, cause: object) -> OSError: ...

    def check_version(self, version: int) -> None:
        if version > VERSION:
            raise ValueError(
                f"{self.shown} has schema version {version}, and this release reads up to {VERSION}; "
                "upgrade stream_metrics."
            )

    def run(self, query: str, *values: Any) -> list[Any]:
        self._waiting_since = time.monotonic() + self._grace
        rows = self._execute(query.replace("{p}", self._prefix), values)
        self._waiting_since = None
        return rows

    def one(self, query: str, *values: Any) -> Any:
        return next((row[0] for row in self.run(query, *values)), None)

    def many(self, columns: str, source: str, *values: Any) -> list[Any]:
        """Rows in no order, sent by column: a thread that fetches each waits for the GIL after each."""
        arrays = ", ".join(map(self._json_array.format, columns.split(", ")))
        [texts] = self.run(f"SELECT {arrays} FROM {source}", *values)
        return list(zip(*(json.loads(text or "[]") for text in texts), strict=True))

    def create(self) -> None:
        """Those of the tables that do not exist."""
        schema = re.sub("--.*", "", Path(__file__).with_name("schema.sql").read_text("utf-8"))
        for statement in schema.format(p=self._prefix, **self._types).split(";")[:-1]:
            self.run(statement)

    def document(self, name: str) -> Any:
        return json.loads(self.one("SELECT body FROM {p}documents WHERE name = ?", name) or "")

    def put_document(self, name: str, body: object) -> None:
        upsert = (
            "INSERT INTO {p}documents VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET body = excluded.body"
        )
        self.run(upsert, name, json.dumps(body, separators=(",", ":")))

    def held(self, ids: Collection[Id]) -> dict[Id, Held]:
        self._grace = _GRACE_SECONDS
        parts = self._parts(ids)
        return {part[row[-1]]: row[:-1] for part in parts for row in self._look_up(part)}

    def all_held(self) -> Iterator[list[Held]]:
        """Every id's row, in lots."""
        lot = f"SELECT id, {HELD} FROM {{p}}ids %s ORDER BY id LIMIT {_ROWS_A_LOT}"
        rows = self.run(lot % "")
        while rows:
            yield [row[1:] for row in rows]
            rows = self.run(lot % "WHERE id > ?", rows[-1][0])

    def hold(self, rows: Mapping[Id, Held], stored: Collection[Id]) -> None:
        """Write these rows. The store has those under the ids in `stored` already."""
        changes = ", ".join(f"{column} = excluded.{column}" for column in COLUMNS)
        new, old = ([id for id in rows if (id in stored) is known] for known in (False, True))
        for ids, on_conflict in ((new, ""), (old, f"ON CONFLICT (id) DO UPDATE SET {changes}")):
            for part in self._parts(ids):
                held = [rows[id] for id in part]
                columns = {name: list(map(itemgetter(place), held)) for place, name in enumerate(COLUMNS)}
                filled = {name: values for name, values in columns.items() if values.count(None) < len(part)}
                self._insert(part, filled, on_conflict)

    def _parts(self, ids: Collection[Any]) -> Iterator[list[Id]]:
        """In order if they have one type, so that neighbours share pages of the index."""
        ids = sorted(ids) if len(set(map(type, ids))) == 1 else list(ids)
        return (
            ids[start : start + self._ids_at_once] for start in paced(range(0, len(ids), self._ids_at_once))
        )


def _as_identifier(name: str) -> str:
    plain = re.sub("[^a-z0-9]", "_", name.lower())[:24]
    return plain if plain == name else f"{plain}_{hashlib.sha256(ascii(name).encode()).hexdigest()[:12]}"
