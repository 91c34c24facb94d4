"""From schema version 1, which only SQLite files had, to the present one, within the caller's transaction.

No table of version 1 remains, so a process that still runs the old release fails at its next write.
"""

import json
from collections import defaultdict
from typing import Any

from .._inputs.times import as_time, now
from .._state.saved import from_dict
from .database import VERSION, Database
from .ledger import EARLIEST, TALLIES, Ledger
from .pile import MIGRATED_ERA, kind_of, pile_of, pile_of_prediction
from .series import JOINED, SERVED, Series
from .shape import Shape

_ROWS_AT_ONCE = 200_000
_PILE = pile_of(MIGRATED_ERA, "", "")


def template_of_version_1(db: Database) -> Any:
    return from_dict(json.loads(db.one("SELECT template FROM monitor")))


def migrate(db: Database) -> None:
    shape = Shape(template_of_version_1(db))
    ledger = Ledger(VERSION, now(), horizon=db.one("SELECT horizon FROM monitor"))
    ledger.tallies |= zip(TALLIES, db.run("SELECT * FROM coverage")[0], strict=False)
    db.create()
    era = f"CASE WHEN y_pred NOTNULL AND y_true NOTNULL THEN {MIGRATED_ERA} ELSE 0 END"
    db.run(f"INSERT INTO {{p}}ids SELECT id, at, keys, y_pred, y_true, {era}, 0 FROM ids")
    _move_counts(db, ledger, shape)
    if shape.predictions is not None:
        _count_held_predictions(db, ledger, shape)
    if shape.slides:
        fronts = (
            "SELECT keys, max(at) AS front FROM {p}ids WHERE era AND at <= ? GROUP BY keys ORDER BY front"
        )
        newest = db.run(fronts, shape.latest(ledger.clock, ledger))
        ledger.fronts = {shape.window_of(keys): at for keys, at in newest}
    for table in ("ids", "monitor", "coverage", "counts", "changes"):
        db.run(f"DROP TABLE {table}")
    db.put_document("template", shape.template.to_dict())
    db.put_document("alarms", {})
    db.put_document("ledger", vars(ledger))


def _move_counts(db: Database, ledger: Ledger, shape: Shape) -> None:
    joined, counts = Series(JOINED, shape), from_dict(json.loads(db.one("SELECT state FROM counts")), "skip")
    newest = max(
        (as_time(start) for (_, start), _ in counts._leaves(slices=False) if start), default=EARLIEST
    )
    joined.append(db, ledger, _PILE, "packed", counts._packed(), newest)
    for kind, label in (("added", "y_true"), ("removed", "replaced")):
        rows = db.run(f"SELECT at, keys, y_pred, {label} FROM changes WHERE {label} NOTNULL")
        joined.log(db, ledger, kind, {_PILE: ["[{},{},{},{}]".format(*row) for row in rows]})
    joined.pack(db, ledger)
    # Its labels went together, so each of their kinds has all its rows on its side.
    whole = joined.total(ledger.clock)[0]._pooled()
    kinds = {kind_of(pile_of(ledger.era, json.dumps(label), "")) for label in whole._readings(whole).labels}
    ledger.sizes = dict.fromkeys(kinds, whole.n)


def _count_held_predictions(db: Database, ledger: Ledger, shape: Shape) -> None:
    db.run("CREATE TEMP TABLE served AS SELECT at, keys, y_pred FROM ids WHERE y_pred NOTNULL")
    for start in range(0, db.one("SELECT count(*) FROM served"), _ROWS_AT_ONCE):
        piles, served = defaultdict(list), Series(SERVED, shape)
        for row in db.run("SELECT * FROM served WHERE rowid > ? LIMIT ?", start, _ROWS_AT_ONCE):
            piles[pile_of_prediction(ledger.era, row[2])].append("[{},{},{}]".format(*row))
        served.log(db, ledger, "added", piles)
        served.pack(db, ledger)
