"""The stored firings and resets, and which firings are still to be delivered."""

import json
from typing import NamedTuple, cast

from .._alarms.verdict import Event
from .._inputs.times import SECOND, to_datetime, to_micros
from .database import Database

# How long a firing is left to the process that took it, before it comes again. It doubles with each attempt.
_FIRST_LEASE, _LONGEST_LEASE = 6 * SECOND, 300 * SECOND


class Due(NamedTuple):
    """A firing that is to be delivered, and the attempts that have been made."""

    serial: int
    event: Event
    attempts: int


def add(db: Database, event: Event) -> None:
    serial = db.one("SELECT count(*) FROM {p}events")
    due = to_micros(event["at"]) if event["kind"] == "fired" else None
    db.run("INSERT INTO {p}events VALUES (?, ?, ?, 0)", serial, json.dumps(event, default=to_micros), due)


def stored(db: Database) -> list[Event]:
    return [_loaded(body) for _, body in sorted(db.many("serial, body", "{p}events"))]


def first_due(db: Database, clock: int) -> Due | None:
    """The one that has waited longest. A lease that ends too far ahead was taken by a wrong clock."""
    due = "SELECT serial, body, attempts FROM {p}events WHERE due <= ? OR due > ?"
    rows = db.run(f"{due} ORDER BY due, serial LIMIT 1", clock, clock + 2 * _LONGEST_LEASE)
    return next((Due(serial, _loaded(body), attempts) for serial, body, attempts in rows), None)


def lease(db: Database, due: Due, clock: int) -> None:
    until = clock + min(_FIRST_LEASE << min(due.attempts, 16), _LONGEST_LEASE)
    taken = "UPDATE {p}events SET due = ?, attempts = ? WHERE serial = ? AND due IS NOT NULL"
    db.run(taken, until, due.attempts + 1, due.serial)


def mark_delivered(db: Database, due: Due) -> None:
    db.run("UPDATE {p}events SET due = NULL WHERE serial = ?", due.serial)


def _loaded(body: str) -> Event:
    event = json.loads(body)
    times = {name: to_datetime(event[name]) for name in ("at", "since") if event[name] is not None}
    return cast(Event, event | times)
