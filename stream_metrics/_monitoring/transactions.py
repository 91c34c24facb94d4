"""A monitor's writes and reads, each one transaction, on either database."""

import json
import logging
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from .._alarms.blocks import EARLIEST
from .._inputs.times import DAY, now
from .._state.accumulator import Accumulator
from .._state.saved import State, from_dict
from .._state.seam import describe
from .count_log import CountLog, log_rows, take_on_packing
from .database import VERSION, Database
from .intake import Call, rows_of
from .join import JOINED, SERVED, Join
from .judge import Judge
from .ledger import Ledger
from .migration import migrate, version_of
from .opening import Opening
from .reading import Reading
from .shape import Shape
from .threads import paced

PATIENCE = 60  # seconds, for a store that is locked

_RECEIPTS_KEPT = 30 * DAY
_RECENT_IDS = 100_000
_IDS_A_LOT = 5000  # that one write drops, besides twice as many as it has rows
_SLOWEST_JOIN = 2000  # rows a second, in a service that leaves the thread little time

_log = logging.getLogger("stream_metrics")


@dataclass
class CallBatch:
    """The calls of one write. Its token is its own, whatever process, fork or clone made it."""

    calls: Sequence[Call]
    rows: int
    token: str = field(default_factory=lambda: secrets.token_hex(16))


class Store:
    """One thread uses it at a time."""

    shape: Shape

    def __init__(self, db: Database) -> None:
        self.db = db
        self.judge = Judge(self)
        self.last_health: dict[str, int] = {}
        self._given: Accumulator | None = None
        self._saved_template: State | None = None
        self._logs: dict[str, CountLog] = {}
        self._last_batch: str | None = None
        self._to_pack: list[str] = []
        self._refused = 0

    def forked(self) -> None:
        """The parent's thread may have been halfway through anything."""
        self.db.forked()
        self._saved_template = self._last_batch = None
        self._to_pack = []

    def open_to_read(self) -> None:
        try:
            self.tallies(PATIENCE)
        finally:
            self.db.rest()

    def open_to_write(self, opening: Opening) -> list[tuple[int, str]]:
        """Gives the newest time and the keys of each slice among the recent ids."""
        db, self._given = self.db, opening.shape.template
        try:
            with self._checked(), db.transaction(PATIENCE):
                ready = opening.is_ready(db, self.judge)
            if not ready:
                with self._checked(), db.transaction(PATIENCE, write=True):
                    db.allow_pauses(PATIENCE)
                    opening.make_ready(db, self.judge)
            with self.transaction(PATIENCE):
                if not self.shape.names:
                    return []
                recent = "SELECT at, keys FROM {p}ids WHERE at <= ? ORDER BY at DESC LIMIT ?"
                slices = f"({recent}) AS recent WHERE keys IS NOT NULL GROUP BY keys"
                return db.run(
                    f"SELECT max(at), keys FROM {slices}", now() + self.shape.max_future, _RECENT_IDS
                )
        finally:
            db.rest()

    def write(self, batch: CallBatch, patience: float) -> None:
        """All or nothing. A batch whose commit may or may not have taken place is given again, unchanged."""
        db = self.db
        with self.transaction(patience, write=True) as ledger:
            if self._is_new(batch, ledger):
                db.allow_pauses(batch.rows / _SLOWEST_JOIN)
                self._join(batch, ledger)
                self._drop_old_ids(ledger, _IDS_A_LOT + 2 * batch.rows)
                self._to_pack = take_on_packing(ledger)
                db.put_document("ledger", vars(ledger))
        self._last_batch = batch.token

    def tidy(self, patience: float) -> None:
        """What follows a write, and holds up no other writer. The rows are safe even if it fails."""
        while self._to_pack:
            series = self._to_pack.pop()
            try:
                with self.transaction(patience) as ledger:
                    (log := CountLog(series, self.shape)).fetch(self.db, ledger, ledger.clock)
                entries = log.packed()
                with self.transaction(patience, write=True) as ledger:
                    log.replace(self.db, ledger, entries)
                    self.db.put_document("ledger", vars(ledger))
            except (OSError, ValueError) as error:
                _log.warning("The log of counts was not packed this time. %s", error)
        self.judge.keep_up(patience)

    def tallies(self, patience: float) -> dict[str, int]:
        with self.transaction(patience) as ledger:
            self._time_out_the_rest(ledger)
        return self.last_health

    def served(self, patience: float) -> Accumulator:
        with self.transaction(patience) as ledger:
            (log := self._count_log(SERVED)).fetch(self.db, ledger, now())
        return log.total().counts

    def read(self, patience: float, served: Literal["always", "if unlabelled", "never"]) -> Reading:
        """Without the verdict, and with each window where its own rows leave it."""
        clock = now()
        with self.transaction(patience) as ledger:
            self._time_out_the_rest(ledger)
            shape, logs = self.shape, [self._count_log(JOINED)]
            unlabelled = ledger.tallies["pending"] + ledger.tallies["timed_out"]
            if shape.served is not None and (served == "always" or (served != "never" and unlabelled)):
                logs.append(self._count_log(SERVED))
            for log in logs:
                log.fetch(self.db, ledger, clock)
            newest = self._newest_id(min(shape.latest(clock, ledger), clock + shape.max_future))
        with self._checked():
            joined, *others = (log.total() for log in logs)
        self._report_refused(joined.refused)
        matured = None if ledger.mature_after is None else clock - ledger.mature_after
        all_served = others[0].counts if others else None
        is_in_window = newest is None or joined.newest_refused >= shape.oldest_kept(newest)
        states = joined.counts, joined.labelled, all_served
        return Reading(
            *states, self.last_health, newest, ledger.mature_after, matured, joined.refused * is_in_window
        )

    @contextmanager
    def transaction(self, patience: float, write: bool = False) -> Iterator[Ledger]:
        db = self.db
        with self._checked(), db.transaction(patience, write=write):
            if (version := version_of(db)) is None:
                raise ValueError(f"{db.shown} holds no monitor; check the name, or make one with a template.")
            if version < VERSION:  # Migrating would stop the processes that still run an earlier release.
                if write:
                    raise ValueError(f"{db.shown} has schema version {version}; open it with its template.")
                db.switch_to_a_copy()
                migrate(db, self.judge)
            ledger = Ledger(**db.document("ledger"))
            # Another process may have widened it.
            if (saved := db.document("template")) != self._saved_template:
                given = self._given if self._given is not None else from_dict(saved)
                self.shape = Shape(
                    given if given.to_dict() == saved else from_dict(saved, describe(given).missing)
                )
                self._logs, self._saved_template = {}, saved
            yield ledger
        self.last_health = ledger.tallies | {"refused": self._refused}

    @contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            yield
        except (json.JSONDecodeError, UnicodeDecodeError, LookupError, TypeError) as error:
            raise ValueError(f"{self.db.shown} is damaged: {error!r}. Restore a copy.") from error

    def _count_log(self, series: str) -> CountLog:
        return self._logs.setdefault(series, CountLog(series, self.shape))

    def _is_new(self, batch: CallBatch, ledger: Ledger) -> bool:
        if self._last_batch is None:
            self.db.run("DELETE FROM {p}receipts WHERE at < ?", ledger.clock - _RECEIPTS_KEPT)
        else:
            self.db.run("DELETE FROM {p}receipts WHERE batch = ?", self._last_batch)
        return bool(
            self.db.one("INSERT INTO {p}receipts VALUES (?, ?) ON CONFLICT DO NOTHING", batch.token, now())
        )

    def _join(self, batch: CallBatch, ledger: Ledger) -> None:
        db, clock = self.db, self._read_clock(ledger)
        held = db.held({row[0] for call in batch.calls for row in rows_of(call)})
        join = Join(ledger, self.shape, held, self._newest_id(clock + self.shape.max_future), clock)
        for call in paced(batch.calls):
            join.take(rows_of(call))
        if join.first_time is not None:
            db.run("UPDATE {p}ids SET at = ? WHERE at IS NULL", join.first_time)
        db.hold(join.changed, held)
        log_rows(db, ledger, join.changes.logged)
        self.judge.log(join.changes.for_alarms, ledger)
        if join.newest != EARLIEST:
            ledger.mark(min(join.newest, ledger.clock))

    def _read_clock(self, ledger: Ledger) -> int:
        ledger.read_clock(clock := now(), self.shape.leap)
        ledger.move_horizon()
        if any(self.shape.is_far_ahead(packing["newest"], clock) for packing in ledger.series.values()):
            ledger.era += 1
            for packing in ledger.series.values():
                packing["newest"] = min(packing["newest"], clock)
        return clock

    def _newest_id(self, latest: int) -> int | None:
        """Ids after `latest` were stamped by a clock that ran ahead."""
        newest: int | None = self.db.one("SELECT max(at) FROM {p}ids WHERE at <= ?", latest)
        return newest

    def _drop_old_ids(self, ledger: Ledger, most: int) -> None:
        oldest = self.db.one("SELECT min(at) FROM {p}ids")
        if oldest is not None and oldest < ledger.horizon:
            drop = (
                "DELETE FROM {p}ids WHERE id IN (SELECT id FROM {p}ids WHERE at < ? ORDER BY at LIMIT ?) AND"
            )
            ledger.time_out(unlabelled := self.db.one(f"{drop} label IS NULL", ledger.horizon, most))
            self.db.run(f"{drop} label IS NOT NULL", ledger.horizon, most - unlabelled)

    def _time_out_the_rest(self, ledger: Ledger) -> None:
        """For a reader, those past the horizon that later writes will delete."""
        ledger.time_out(
            self.db.one("SELECT count(*) FROM {p}ids WHERE at < ? AND label IS NULL", ledger.horizon)
        )

    def _report_refused(self, refused: int) -> None:
        if refused > self._refused:
            _log.warning(
                "%s joined rows are set aside, since their labels cannot go with the rest, as when text "
                "meets numbers. Record a wrong label again; name a prediction that means no answer, such "
                "as 'error', as the template's unanswered=.",
                f"{refused:,}",
            )
        self._refused = refused
        self.last_health = self.last_health | {"refused": refused}
