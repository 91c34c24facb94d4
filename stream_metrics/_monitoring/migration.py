"""From each earlier schema to the present one, within the caller's transaction.

A process that still runs an earlier release then fails at its next write, and changes nothing.
"""

import json
from dataclasses import fields
from typing import TYPE_CHECKING

from .._alarms.blocks import EARLIEST
from .._inputs.times import now, to_micros
from .._state.accumulator import Accumulator
from .._state.census import Census
from .._state.saved import from_dict
from .._state.seam import seam
from .count_log import CountEntry, append, log_rows, pack
from .database import VERSION, Database
from .join import JOINED, SERVED, Changes
from .ledger import TALLIES, Ledger
from .pile import MIGRATED_ERA, pile_of
from .shape import Shape

if TYPE_CHECKING:
    from .judge import Judge


def version_of(db: Database) -> int | None:
    """None if the database has no monitor of this name."""
    if db.is_version_1():  # It had one monitor, in a SQLite file.
        if db.name not in (None, "default"):
            raise ValueError(f"{db.shown} is a file of schema version 1; open it once without name.")
        return 1
    if not db.exists():
        return None
    db.check_version(version := int(db.document("ledger")["version"]))
    return version


def stored_template(db: Database) -> Accumulator:
    saved = (
        json.loads(db.one("SELECT template FROM monitor")) if db.is_version_1() else db.document("template")
    )
    template: Accumulator = from_dict(saved)
    return template


def migrate(db: Database, judge: "Judge") -> None:
    shape, fed_until = Shape(stored_template(db)), None
    if db.is_version_1():
        ledger = _from_version_1(db, shape)
    else:
        fed_until = db.one("SELECT max(at) FROM {p}ids WHERE era != 0 AND unfed = 0")
        ledger = _from_version_2(db)
    if shape.served is not None and SERVED not in ledger.series:
        _count_held_predictions(db, ledger, shape)
    ledger.max_wait = _present_reach(db, ledger, shape)
    judge.migrate(ledger, shape, fed_until)
    db.put_document("ledger", vars(ledger))


def _from_version_2(db: Database) -> Ledger:
    """The column `unfed` stays, unused: to drop it, SQLite would rewrite every id, and before 3.35 cannot."""
    for column in ("worth", "weight", "long_id"):
        db.run(f"ALTER TABLE {{p}}ids ADD COLUMN {column} TEXT")
    db.run("DROP INDEX IF EXISTS {p}ids_unfed")
    db.run("ALTER TABLE {p}counts ADD COLUMN token TEXT")
    db.run("UPDATE {p}counts SET token = ?", str(now()))
    db.run("DROP TABLE IF EXISTS {p}receipts")
    db.create()
    saved = db.document("ledger") | {"version": VERSION}
    for packing in saved["series"].values():
        del packing["token"]
    return Ledger(**{field.name: saved[field.name] for field in fields(Ledger) if field.name in saved})


def _from_version_1(db: Database, shape: Shape) -> Ledger:
    ledger = Ledger(VERSION, now(), horizon=db.one("SELECT horizon FROM monitor"))
    ledger.tallies |= zip(TALLIES, db.run("SELECT * FROM coverage")[0], strict=False)
    db.create()
    era = f"CASE WHEN y_pred NOTNULL AND y_true NOTNULL THEN {MIGRATED_ERA} ELSE 0 END"
    columns = "id, at, keys, prediction, label, era"
    db.run(f"INSERT INTO {{p}}ids ({columns}) SELECT id, at, keys, y_pred, y_true, {era} FROM ids")
    counts = from_dict(json.loads(db.one("SELECT state FROM counts")), "skip")
    starts = [to_micros(start) for start in Census(counts).split(()).starts if start]
    pile = pile_of(MIGRATED_ERA, None, "")
    append(
        db, ledger, [CountEntry(JOINED, pile, "packed", seam(counts).packed(), max(starts, default=EARLIEST))]
    )
    for kind, label in (("added", "y_true"), ("removed", "replaced")):
        rows = db.run(f"SELECT at, keys, y_pred, {label} FROM changes WHERE {label} NOTNULL")
        log_rows(db, ledger, {(JOINED, kind, pile): ["[{},{},{},{}]".format(*row) for row in rows]})
    pack(db, ledger, JOINED, shape)
    for table in ("ids", "monitor", "coverage", "counts", "changes"):
        db.run(f"DROP TABLE {table}")
    db.put_document("template", shape.template.to_dict())
    db.put_document("alarms", {})
    return ledger


def _count_held_predictions(db: Database, ledger: Ledger, shape: Shape) -> None:
    for lot, rows in enumerate(db.all_held(), 1):
        logged = Changes.of_held(shape, ledger, rows).logged
        log_rows(db, ledger, {key: rows for key, rows in logged.items() if key[0] == SERVED})
        if lot % 10 == 0:  # It bounds the memory.
            pack(db, ledger, SERVED, shape)
    pack(db, ledger, SERVED, shape)


def _present_reach(db: Database, ledger: Ledger, shape: Shape) -> int | None:
    """max_wait was not stored, but the horizon shows it. It had none if it kept every id."""
    usual = max(shape.usual_wait, 2 * (ledger.mature_after or 0))
    if (newest := db.one("SELECT max(at) FROM {p}ids")) is None:
        return usual
    return None if ledger.horizon == EARLIEST else max(usual, int(min(newest, ledger.clock)) - ledger.horizon)
