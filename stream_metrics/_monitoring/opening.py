"""Opening a store with a template: making the monitor, or checking and extending the one that is there."""

from collections import defaultdict
from collections.abc import Mapping

from .._inputs.times import now
from .._state.saved import from_dict
from .alarm import Alarm
from .database import HELD, VERSION, Database
from .feeding import check_maturity, new_alarms
from .join import Held
from .ledger import EARLIEST, Ledger
from .migration import migrate, template_of_version_1
from .series import JOINED, SERVED, Series
from .shape import Shape, is_wider


class Opening:
    def __init__(
        self,
        db: Database,
        shape: Shape,
        max_wait: int | None,
        alarms: Mapping[str, Alarm],
        mature_after: int | None,
    ) -> None:
        self._db, self._shape, self._max_wait = db, shape, max_wait
        self._alarms, self._mature_after = alarms, mature_after

    def is_ready(self) -> bool:
        """Whether nothing has to be written. A store that cannot take these settings is refused."""
        db = self._db
        if db.is_version_1():
            if db.name not in (None, "default"):
                raise ValueError(f"{db.shown} is a file of schema version 1; open it once without name.")
            is_wider(self._shape.template, template_of_version_1(db), db.shown)
        if not db.exists():
            return False
        ledger = read_ledger(db)
        wider = is_wider(self._shape.template, from_dict(db.document("template")), db.shown)
        check_maturity(self._mature_after or ledger.mature_after, self._max_wait)
        added = new_alarms(self._alarms, db.document("alarms"))
        return not (wider or added) and self._mature_after in (None, ledger.mature_after)

    def make_ready(self) -> None:
        db = self._db
        if self.is_ready():  # Another process came first.
            return
        if db.is_version_1():
            migrate(db)
        elif not db.exists():
            db.create()
            db.put_document("template", self._shape.template.to_dict())
            db.put_document("alarms", {})
            db.put_document("ledger", vars(Ledger(VERSION, now())))
        ledger, stored = read_ledger(db), from_dict(db.document("template"))
        if is_wider(self._shape.template, stored, db.shown):
            self._widen(ledger, Shape(stored))
        if self._mature_after is not None:
            if ledger.mature_after is None and (newest := newest_id(db, self._shape, now())) is not None:
                young = min(newest, now()) - self._mature_after
                db.run("UPDATE {p}ids SET unfed = 1 WHERE era != 0 AND at > ?", young)
            ledger.mature_after, alarms = self._mature_after, db.document("alarms")
            db.put_document("alarms", alarms | new_alarms(self._alarms, alarms))
        db.put_document("ledger", vars(ledger))

    def _widen(self, ledger: Ledger, old: Shape) -> None:
        """Held rows that had left the window come back, or a correction could not take them out."""
        db, joined, served = self._db, Series(JOINED, old), Series(SERVED, old)
        gone = defaultdict(list)
        edges = {window: old.oldest_kept(front) for window, front in ledger.fronts.items()}
        before = max(edges.values(), default=EARLIEST)
        for row in (Held(*columns) for columns in db.many(HELD, "{p}ids WHERE era != 0 AND at < ?", before)):
            if row.at < edges.get(old.window_of(row.keys), EARLIEST):
                gone[row.pile()].append(row.logged())
        joined.log(db, ledger, "removed", gone)
        # A pile with no new rows still has steps that the others have lost, which would come back in part.
        joined.pack(db, ledger, advanced_to=ledger.fronts.get(""))
        joined.log(db, ledger, "added", gone)
        if old.predictions is not None:
            served.pack(db, ledger)
        db.put_document("template", self._shape.template.to_dict())


def read_ledger(db: Database) -> Ledger:
    saved = db.document("ledger")
    db.check_version(saved["version"])
    return Ledger(**saved)


def newest_id(db: Database, shape: Shape, now: int) -> int | None:
    """The latest time of an id, leaving out those stamped by a clock that ran ahead."""
    newest: int | None = db.one("SELECT max(at) FROM {p}ids WHERE at <= ?", now + shape.max_future)
    return newest
