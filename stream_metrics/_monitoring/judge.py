"""A monitor's alarms in its store: what is kept for them, and when they are worked out.

The arithmetic is done between transactions, so it holds up no other writer. What it found is stored only
if no other process has stored anything for the alarms meanwhile.
"""

import logging
import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from .._alarms.alarm import Alarm, taken_apart
from .._alarms.alarm_view import AlarmView
from .._alarms.blocks import EARLIEST, NO_CELLS, BlockCells, Change
from .._alarms.decoded import DecodedCells, TemplateSettings
from .._alarms.hearing import Hearing
from .._alarms.judgement import Kept
from .._alarms.verdict import Event, Verdict
from .._errors import listed, quoted
from .._inputs.times import SECOND, now, to_datetime
from .._state.accumulator import Accumulator
from .._state.saved import State, from_dict
from . import events
from .block_log import BlockLog
from .join import Changes
from .ledger import Ledger
from .shape import Shape

if TYPE_CHECKING:
    from .transactions import Store

_REST = 20  # A writer judges again only after so many times as long as it took, and after a second at least.
_ATTEMPTS = 3

_log = logging.getLogger("stream_metrics")


def check_alarms(alarms: Mapping[str, Alarm], template: Accumulator, mature_after: int | None) -> None:
    if not isinstance(alarms, Mapping) or not all(
        isinstance(name, str) and isinstance(alarm, Alarm) for name, alarm in alarms.items()
    ):
        raise TypeError(f'alarms is {quoted(alarms)}; give them by name, as in {{"recall": Alarm(...)}}.')
    if alarms and mature_after is None:
        raise ValueError('Alarms need mature_after, within which nearly all labels come, such as "3d".')
    for name, alarm in alarms.items():
        (rule := taken_apart(alarm)[0]).check_can_watch(template)
        if objection := AlarmView(rule, DecodedCells(NO_CELLS, TemplateSettings.of(template))).objection:
            raise ValueError(f"The alarm {quoted(name)} could never fire, since {objection}.")


class Judge:
    """It is used on the store's thread. Methods that take a `patience` open their own transactions."""

    def __init__(self, store: "Store") -> None:
        self._store, self._db, self._blocks = store, store.db, BlockLog(store.db)
        self._judged_at, self._rest = (EARLIEST, -float("inf")), 0.0
        self._judged: object = None
        self._is_failing = False

    def log(self, changes: list[Change], ledger: Ledger) -> None:
        if changes and ledger.mature_after is not None:
            self._blocks.append(changes, ledger.mature_after, now())

    def new_among(self, given: Mapping[str, Alarm]) -> dict[str, Alarm]:
        """Those that are not stored yet. The others resume, and so must have their settings."""
        stored = _kept(self._db.document("alarms"))
        for name in given.keys() & stored.keys():
            settings, old = given[name].to_dict()["settings"], stored[name].state["settings"]
            for setting in settings | old:
                if settings.get(setting) != old.get(setting):
                    raise ValueError(
                        f"The alarm {quoted(name)} is stored with {setting}={quoted(old.get(setting))}, not "
                        f"{quoted(settings.get(setting))}; give the same settings, or a new name."
                    )
        return {name: alarm for name, alarm in given.items() if name not in stored}

    def install(self, given: Mapping[str, Alarm], ledger: Ledger, shape: Shape, recount: bool) -> None:
        """A new alarm starts with the rows that mature from now on. Blocks are cut by `mature_after`."""
        kept, new, clock = _kept(self._db.document("alarms")), self.new_among(given), now()
        if ledger.mature_after is None or not (new or (kept and recount)):
            return
        if recount or not kept:
            self._recount(shape, ledger, ledger.mature_after)
        self._blocks.fetch()
        cells = self._blocks.cells(ledger.mature_after, clock)
        start = _after(cells, cells.first_young(ledger.mature_after, clock))
        self._put(kept | {name: Kept(alarm.to_dict(), start) for name, alarm in new.items()}, cells)

    def migrate(self, ledger: Ledger, shape: Shape, fed_until: int | None) -> None:
        """From schema version 2, whose alarms had been given the rows up to a time."""
        start = EARLIEST if fed_until is None else fed_until + 1
        states: dict[str, State] = self._db.document("alarms")
        self._db.put_document("alarms", {name: vars(Kept(state, start)) for name, state in states.items()})
        if states and ledger.mature_after is not None:
            self._recount(shape, ledger, ledger.mature_after)

    def keep_up(self, patience: float) -> None:
        """Store new firings, unless it has only just looked. The rows are written, so this never raises."""
        clock, started = now(), time.monotonic()
        if max(abs(clock - self._judged_at[0]) / SECOND, started - self._judged_at[1]) < self._rest:
            return
        cpu_before = time.thread_time()
        try:
            self._catch_up(patience)
        except Exception as error:
            if not self._is_failing:
                _log.error("The alarms cannot be worked out for now: %s", error)
            self._is_failing = True
        else:
            self._is_failing = False
        self._judged_at, self._rest = (clock, started), max(1, _REST * (time.thread_time() - cpu_before))

    def verdict(self, patience: float, record: bool) -> Verdict:
        """Without `record`, a firing that no writer has stored yet is dated now."""
        for _ in range(_ATTEMPTS):
            with self._store.transaction(patience) as ledger:
                self._blocks.fetch()
                stored = events.stored(self._db)
            if not self._blocks.alarms:
                return Verdict()
            hearing = self._hearing(ledger)
            try:
                if not record or self._record(hearing, patience):
                    break
            except OSError:  # A store that cannot be written for now can still be read.
                break
        return hearing.verdict(stored)

    def reset(self, name: str, patience: float) -> None:
        with self._store.transaction(patience, write=True) as ledger:
            self._blocks.fetch()
            if name not in (alarms := self._blocks.alarms):
                others = f"name one of {listed(alarms)}" if alarms else "give it some with alarms="
                raise ValueError(f"{self._db.shown} has no alarm {quoted(name)}; {others}.")
            hearing = self._hearing(ledger)
            kept, cells = hearing.settled()
            (alarm := from_dict(kept[name].state)).reset()
            silent = {silence.name: silence.last for silence in hearing.silences() if silence.by}
            kept[name] = Kept(alarm.to_dict(), _after(hearing.cells, hearing.first_young), forgotten=silent)
            reset = Event(kind="reset", alarm=name, by={}, at=to_datetime(hearing.clock), since=None)
            self._put(kept, cells, [*hearing.firings, reset])

    def _catch_up(self, patience: float) -> None:
        with self._store.transaction(patience) as ledger:
            self._blocks.fetch()
        if not self._blocks.alarms or ledger.mature_after is None:
            return
        cells = self._blocks.cells(ledger.mature_after, clock := now())
        judged = self._blocks.marks, cells.first_young(ledger.mature_after, clock)
        if judged != self._judged and self._record(self._hearing(ledger), patience):
            self._judged = judged

    def _record(self, hearing: Hearing, patience: float) -> bool:
        """Store what is worth it. False if another process came first, so that the hearing is out of date."""
        if not (hearing.firings or hearing.has_old_blocks or self._blocks.is_worth_packing()):
            return True
        kept, cells = hearing.settled()
        with self._store.transaction(patience, write=True):
            if is_current := self._blocks.still_holds():
                self._put(kept, cells, hearing.firings)
        return is_current

    def _hearing(self, ledger: Ledger) -> Hearing:
        mature_after, template = ledger.mature_after or 0, TemplateSettings.of(self._store.shape.template)
        cells = self._blocks.cells(mature_after, clock := now())
        return Hearing(_kept(self._blocks.alarms), cells, template, mature_after, ledger.horizon, clock)

    def _put(self, kept: Mapping[str, Kept], cells: BlockCells, new: Iterable[Event] = ()) -> None:
        self._blocks.pack(cells, {name: vars(one) for name, one in kept.items()})
        for event in new:
            events.add(self._db, event)

    def _recount(self, shape: Shape, ledger: Ledger, mature_after: int) -> None:
        """From the ids that are held."""
        clock, parts = now(), [NO_CELLS]
        for rows in self._db.all_held():
            changes = Changes.of_held(shape, ledger, rows, judged=True).for_alarms
            parts.append(BlockCells.of(changes, mature_after, clock))
        self._blocks.start_over(BlockCells.joined(parts).coarsened(mature_after, clock))


def _kept(document: Mapping[str, State]) -> dict[str, Kept]:
    return {name: Kept(**kept) for name, kept in document.items()}


def _after(cells: BlockCells, first_young: int) -> int:
    """A time just after every row that has matured."""
    mature = cells.newest[cells.start < first_young]
    return int(mature.max()) + 1 if len(mature) else EARLIEST
