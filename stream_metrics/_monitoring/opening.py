"""Opening a store with a template: making the monitor, or checking and extending the one that is there."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import EllipsisType

from .._alarms.alarm import Alarm
from .._inputs.times import duration_text, now
from .count_log import CountLog, log_rows, pack
from .database import VERSION, Database
from .join import JOINED, SERVED, Changes
from .judge import Judge
from .ledger import Ledger
from .migration import migrate, stored_template, version_of
from .shape import Shape, is_wider


@dataclass(frozen=True)
class Opening:
    """What a process was given. A `max_wait` of ... and a `mature_after` of None leave the stored ones."""

    shape: Shape
    max_wait: int | EllipsisType | None
    alarms: Mapping[str, Alarm]
    mature_after: int | None

    def __post_init__(self) -> None:
        """Before any file is made."""
        if not isinstance(self.max_wait, EllipsisType):
            _check_maturity(self.mature_after, self.max_wait)

    def is_ready(self, db: Database, judge: Judge) -> bool:
        """Whether nothing has to be written. A store that cannot take these settings is refused."""
        if (version := version_of(db)) is None:
            return False
        wider = is_wider(self.shape.template, stored_template(db), db.shown)
        if version < VERSION:
            return False
        ledger = Ledger(**db.document("ledger"))
        new_alarms = judge.new_among(self.alarms)
        return not (wider or new_alarms) and self._waits(ledger) == (ledger.max_wait, ledger.mature_after)

    def make_ready(self, db: Database, judge: Judge) -> None:
        if self.is_ready(db, judge):  # Another process came first.
            return
        if (version := version_of(db)) is None:
            db.create()
            db.put_document("template", self.shape.template.to_dict())
            db.put_document("alarms", {})
            db.put_document("ledger", vars(Ledger(VERSION, now(), max_wait=self.shape.usual_wait)))
        elif version < VERSION:
            migrate(db, judge)
        ledger, old = Ledger(**db.document("ledger")), Shape(stored_template(db))
        if is_wider(self.shape.template, old.template, db.shown):
            self._widen(db, ledger, old)
        matured_after = ledger.mature_after
        ledger.max_wait, ledger.mature_after = self._waits(ledger)
        recount = matured_after != ledger.mature_after
        judge.install(self.alarms, ledger, self.shape, recount)
        db.put_document("ledger", vars(ledger))

    def _waits(self, ledger: Ledger) -> tuple[int | None, int | None]:
        max_wait = ledger.max_wait if isinstance(self.max_wait, EllipsisType) else self.max_wait
        _check_maturity(mature_after := self.mature_after or ledger.mature_after, max_wait)
        return max_wait, mature_after

    def _widen(self, db: Database, ledger: Ledger, old: Shape) -> None:
        """Held rows that had left the window come back, or a correction could not take them out."""
        for series in [JOINED] if old.served is None else [JOINED, SERVED]:
            (log := CountLog(series, old)).fetch(db, ledger, ledger.clock)
            newest, gone = log.newest(), dict[str, list[str]]()
            oldest = old.oldest_kept(newest)
            for rows in db.all_held():
                changes = Changes.of_held(old, ledger, rows, before=oldest)
                for (its_series, _, pile), logged in changes.logged.items():
                    if its_series == series:
                        gone.setdefault(pile, []).extend(logged)
            log_rows(db, ledger, {(series, "removed", pile): rows for pile, rows in gone.items()})
            # A pile with no new rows has steps that the others have lost, which would come back in part.
            pack(db, ledger, series, old, advanced_to=newest)
            log_rows(db, ledger, {(series, "added", pile): rows for pile, rows in gone.items()})
        db.put_document("template", self.shape.template.to_dict())
        if ledger.max_wait is not None and ledger.max_wait >= old.usual_wait:
            ledger.max_wait = max(ledger.max_wait, self.shape.usual_wait)


def _check_maturity(mature_after: int | None, max_wait: int | None) -> None:
    if mature_after is not None and max_wait is not None and mature_after >= max_wait:
        raise ValueError(
            f"mature_after ({duration_text(mature_after)}) is not shorter than max_wait "
            f"({duration_text(max_wait)}), so ids would be dropped before labels are due; raise max_wait."
        )
