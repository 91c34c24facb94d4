"""A monitor's writes and reads, each one transaction, on either database."""

import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

from .._errors import listed, quoted
from .._inputs.times import SECOND, now
from .._state.accumulator import Accumulator
from .._state.saved import State, from_dict
from .alarm import Alarm
from .database import Database
from .feeding import fed
from .intake import Call
from .join import Join
from .ledger import Ledger
from .migration import migrate
from .opening import Opening, newest_id, read_ledger
from .pile import resize
from .series import JOINED, SERVED, Series
from .shape import Shape
from .sqlite import Sqlite

PATIENCE = 60  # seconds, for a store that is locked

_RECEIPTS_KEPT = 30 * 86_400 * SECOND
_RECENT_IDS = 100_000
_DUE = "unfed = 1 AND at <= ?"


class Reading(NamedTuple):
    """A monitor at one moment. What was not asked for is None, as are predictions that cannot be counted."""

    snapshot: Any
    predictions: Any
    health: dict[str, int]
    alarms: dict[str, Alarm]
    mature_after: int | None


class Store:
    """One thread uses it at a time."""

    shape: Shape

    def __init__(self, db: Database, max_wait: int | None) -> None:
        self.db, self._max_wait = db, max_wait
        self.last_health: dict[str, int] = {}
        self._given: Accumulator | None = None
        self.start_afresh()

    def start_afresh(self) -> None:
        """As a new writer, which has read nothing."""
        self._writer = secrets.token_hex(16)
        self._saved_template: State | None = None

    def open_to_read(self) -> None:
        with self._transaction(PATIENCE):
            pass
        self.db.rest()

    def open_to_write(self, opening: Opening, template: Accumulator) -> list[Any]:
        """Gives the newest time and the keys of each slice among the recent ids."""
        db, self._given = self.db, template
        try:
            with self._checked(), db.transaction(PATIENCE):
                ready = opening.is_ready()
            if not ready:
                with self._checked(), db.transaction(PATIENCE, write=True):
                    opening.make_ready()
            with self._transaction(PATIENCE):
                if not self.shape.template._slice_names:
                    return []
                recent = "SELECT at, keys FROM {p}ids WHERE at <= ? ORDER BY at DESC LIMIT ?"
                slices = f"({recent}) AS recent WHERE keys IS NOT NULL GROUP BY keys"
                return db.run(
                    f"SELECT max(at), keys FROM {slices}", now() + self.shape.max_future, _RECENT_IDS
                )
        finally:
            db.rest()

    def write(self, calls: Sequence[Call], batch: int, patience: float) -> None:
        """All or nothing. A batch whose commit may or may not have taken place is given again, unchanged."""
        db, encoded = self.db, [(call.predicts, call.encoded()) for call in calls]
        with self._transaction(patience, write=True) as ledger:
            if not self._is_new(batch, ledger):
                return
            clock, horizon = self._read_clock(ledger), ledger.horizon
            held = db.held({row[0] for _, rows in encoded for row in rows})
            join = Join(ledger, self.shape, held, newest_id(db, self.shape, clock), clock, self._max_wait)
            for predicts, rows in encoded:
                (join.predictions if predicts else join.labels)(rows)
            if join.first_time is not None:
                db.run("UPDATE {p}ids SET at = ? WHERE at IS NULL", join.first_time)
            db.hold(join.changed, held)
            resize(ledger.sizes, join.added, join.removed)
            self._feed_alarms(ledger, join.dropped_unfed)
            if ledger.horizon > horizon:
                self._drop_old_ids(ledger)
            self._log(ledger, JOINED, added=join.added, removed=join.removed)
            if self.shape.predictions is not None:
                self._log(ledger, SERVED, added=join.served)
            db.put_document("ledger", vars(ledger))

    def read(
        self, patience: float, joined: bool = False, served: bool = False, alarms: bool = False
    ) -> Reading:
        clock, stored = now(), {}
        due: list[Any] = []
        with self._transaction(patience) as ledger:
            served = served and self.shape.predictions is not None
            for name in [JOINED] * joined + [SERVED] * served:
                self._series[name].fetch(self.db, ledger, clock)
            if alarms:
                stored, (due, _) = self.db.document("alarms"), self._due(ledger)
        snapshot = predictions = None
        if joined:
            snapshot, self.last_health["refused"] = self._series[JOINED].total(clock)
        if served:
            predictions, _ = self._series[SERVED].total(clock)
        with self._checked():
            up_to_date = fed(stored, due, self.shape, ledger.sizes)
        return Reading(snapshot, predictions, dict(self.last_health), up_to_date, ledger.mature_after)

    def reset_alarm(self, name: str) -> None:
        with self._transaction(PATIENCE, write=True) as ledger:
            self._feed_alarms(ledger, [])
            if name not in (alarms := self.db.document("alarms")):
                others = f"name one of {listed(alarms)}" if alarms else "give it some with alarms="
                raise ValueError(f"{self.db.shown} has no alarm {quoted(name)}; {others}.")
            alarm = from_dict(alarms[name])
            alarm.reset()
            self.db.put_document("alarms", alarms | {name: alarm.to_dict()})

    @contextmanager
    def _transaction(self, patience: float, write: bool = False) -> Iterator[Ledger]:
        db = self.db
        with self._checked(), db.transaction(patience, write=write):
            if db.is_version_1():  # Only a monitor without a template meets one, and it must not migrate.
                if write:
                    raise ValueError(f"{db.shown} has schema version 1; open it with its template first.")
                cast(Sqlite, db).switch_to_a_copy()
                if db.name in (None, "default"):
                    migrate(db)
            if not db.exists():
                raise ValueError(f"{db.shown} holds no monitor; check the name, or make one with a template.")
            ledger = read_ledger(db)
            # Another process may have widened it.
            if (saved := db.document("template")) != self._saved_template:
                given = self._given if self._given is not None else from_dict(saved)
                self.shape = Shape(given if given.to_dict() == saved else from_dict(saved, given._missing))
                self._series = {name: Series(name, self.shape) for name in (JOINED, SERVED)}
                self._saved_template = saved
            yield ledger
        self.last_health = ledger.tallies | {"refused": self.last_health.get("refused", 0)}

    @contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            yield
        except (json.JSONDecodeError, UnicodeDecodeError, LookupError, TypeError) as error:
            raise ValueError(f"{self.db.shown} is damaged: {error!r}. Restore a copy.") from error

    def _is_new(self, batch: int, ledger: Ledger) -> bool:
        last = self.db.one("SELECT batch FROM {p}receipts WHERE writer = ?", self._writer)
        if last is None:
            self.db.run("DELETE FROM {p}receipts WHERE at < ?", ledger.clock - _RECEIPTS_KEPT)
        self.db.run("DELETE FROM {p}receipts WHERE writer = ?", self._writer)
        self.db.run("INSERT INTO {p}receipts VALUES (?, ?, ?)", self._writer, batch, now())
        return bool(last != batch)

    def _read_clock(self, ledger: Ledger) -> int:
        ledger.read_clock(clock := now(), self.shape.leap)
        if any(self.shape.is_far_ahead(packing["newest"], clock) for packing in ledger.series.values()):
            ledger.era += 1
            for packing in ledger.series.values():
                packing["newest"] = min(packing["newest"], clock)
        return clock

    def _due(self, ledger: Ledger) -> tuple[list[Any], int]:
        """The matured rows that the alarms have not had, and the latest time that has matured."""
        clock = now()
        if ledger.mature_after is None or (newest := newest_id(self.db, self.shape, clock)) is None:
            return [], 0
        matured = min(newest, clock) - ledger.mature_after
        return self.db.many("at, keys, prediction, label", f"{{p}}ids WHERE {_DUE}", matured), matured

    def _feed_alarms(self, ledger: Ledger, dropped: list[Any]) -> None:
        due, matured = self._due(ledger)
        if due or dropped:
            alarms = fed(self.db.document("alarms"), due + dropped, self.shape, ledger.sizes)
            self.db.put_document("alarms", {name: alarm.to_dict() for name, alarm in alarms.items()})
            self.db.run(f"UPDATE {{p}}ids SET unfed = 0 WHERE {_DUE}", matured)

    def _drop_old_ids(self, ledger: Ledger) -> None:
        timed_out = self.db.one("SELECT count(*) FROM {p}ids WHERE at < ? AND label IS NULL", ledger.horizon)
        ledger.tallies["pending"] -= timed_out
        ledger.tallies["timed_out"] += timed_out
        self.db.run("DELETE FROM {p}ids WHERE at < ?", ledger.horizon)

    def _log(self, ledger: Ledger, name: str, **changes: dict[str, list[str]]) -> None:
        series = Series(name, self.shape)
        for kind, piles in changes.items():
            series.log(self.db, ledger, kind, piles)
        if series.is_worth_packing(ledger):
            series.pack(self.db, ledger)
