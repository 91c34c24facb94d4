"""The stored counts: an accumulator packed now and then, and a log of the rows that have changed since.

There are two series, the joined rows and all the predictions served. A write appends to the log, and a reader
applies what is new to the piles that it kept. Each entry has a random token. So a reader that still finds the
last entry that it read knows that the store has the history that it read, and otherwise it starts over.
"""

import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from .._alarms.blocks import EARLIEST
from .._state.accumulator import Accumulator
from .._state.seam import seam
from .._state.still import pooled_cells
from .database import Database
from .join import JOINED
from .ledger import Ledger
from .pile import Pile, by_precedence
from .shape import Shape

_FEWEST_ROWS_TO_PACK = 25_000
_BYTES_A_ROW = 200  # Packing waits until it writes no more than this for each row logged.
_ROWS_AN_ENTRY = 200  # Few enough that reading them sets off no garbage collection.
_ENTRIES_AT_ONCE = 25
_COST_OF_AN_ENTRY = 10  # to a reader, in rows


class CountEntry(NamedTuple):
    series: str
    pile: str
    kind: str  # "packed" or "labelled" counts (see Pile), rows "added" or "removed", or the newest "refused"
    data: bytes
    newest: int = 0
    refused: int = 0


_COLUMNS = f"serial, token, {', '.join(CountEntry._fields)}"


class Total(NamedTuple):
    counts: Accumulator
    labelled: Accumulator
    refused: int
    newest_refused: int


def log_rows(db: Database, ledger: Ledger, logged: Mapping[tuple[str, str, str], list[str]]) -> None:
    """Append rows, which are JSON, by their series, kind and pile."""
    entries = []
    for (series, kind, pile), rows in logged.items():
        parts = (",".join(rows[at : at + _ROWS_AN_ENTRY]) for at in range(0, len(rows), _ROWS_AN_ENTRY))
        entries += [CountEntry(series, pile, kind, f"[{part}]".encode()) for part in parts]
        ledger.packing(series)["rows_since"] += len(rows) + _COST_OF_AN_ENTRY
    append(db, ledger, entries)


def append(db: Database, ledger: Ledger, entries: Sequence[CountEntry]) -> None:
    _insert(db, ledger.serial + 1, entries)
    ledger.serial += len(entries)


def take_on_packing(ledger: Ledger) -> list[str]:
    """The series that this writer is to pack. Should it fail, the log just grows until the next time."""
    due = [
        series
        for series, packing in ledger.series.items()
        if packing["rows_since"] > max(_FEWEST_ROWS_TO_PACK, packing["bytes"] / _BYTES_A_ROW)
    ]
    for series in due:
        ledger.series[series]["rows_since"] = 0
    return due


def _insert(db: Database, first_serial: int, entries: Sequence[CountEntry]) -> None:
    rows = [(serial, secrets.token_hex(8), *entry) for serial, entry in enumerate(entries, first_serial)]
    for start in range(0, len(rows), _ENTRIES_AT_ONCE):
        part = rows[start : start + _ENTRIES_AT_ONCE]
        places = ",".join(["(?,?,?,?,?,?,?,?)"] * len(part))
        db.run(f"INSERT INTO {{p}}counts ({_COLUMNS}) VALUES {places}", *chain.from_iterable(part))


class CountLog:
    """One series, as this process last read it."""

    def __init__(self, series: str, shape: Shape) -> None:
        template = shape.template if series == JOINED else shape.served
        assert template is not None
        self._series, self._shape, self._template = series, shape, template
        self._last: tuple[int, str] | None = None  # None too while a step that may fail halfway is under way
        self._piles: dict[str, Pile] = {}
        self._now = self._latest = self._applied_to = EARLIEST

    def fetch(self, db: Database, ledger: Ledger, now: int) -> None:
        """Take what has been logged since the last time. Counting it can wait until the transaction ends."""
        self._now, self._latest = now, self._shape.latest(now, ledger)
        last = self._last if self._is_current(db) and self._applied_to <= self._latest else None
        if last is None:
            self._piles, self._applied_to = defaultdict(lambda: Pile(self._template, self._shape)), EARLIEST
        self._last = None
        new = f"SELECT {_COLUMNS} FROM {{p}}counts WHERE serial > ? AND series = ?"
        after = EARLIEST if last is None else last[0]
        for serial, token, *fields in db.run(f"{new} ORDER BY serial", after, self._series):
            self._take(CountEntry(*fields))
            last = serial, token
        self._last = last

    def total(self) -> Total:
        """New accumulators with what was fetched, and the number of rows set aside."""
        piles = self._current()
        counts, refused = self._template.empty(), sum(pile.refused for pile in piles.values())
        newest = max((pile.newest_refused for pile in piles.values() if pile.refused), default=EARLIEST)
        pooled, taken = seam(seam(counts).template()), []
        for pile in by_precedence(piles):
            try:
                # Pooled first, since slices may differ in their labels, and then could not be read together.
                pooled.absorb(pooled_cells(pile.counts))
                seam(counts).absorb(pile.counts, checked=False)
                taken.append(pile)
            except ValueError:
                refused, newest = refused + seam(pile.counts).rows, max(newest, pile.newest)
        if all(pile.labelled is None for pile in taken):
            return Total(counts, counts, refused, newest)
        labelled = self._template.empty()
        for pile in taken:
            seam(labelled).absorb(pile.counts if pile.labelled is None else pile.labelled, checked=False)
        return Total(counts, labelled, refused, newest)

    def newest(self) -> int:
        return max((pile.newest for pile in self._current().values()), default=EARLIEST)

    def packed(self, advanced_to: int = EARLIEST) -> list[CountEntry]:
        """What was fetched, in as few entries as hold it."""
        self._apply()
        entries = []
        for name, pile in self._piles.items():
            data = {}
            for kind, counts in (("packed", pile.counts), ("labelled", pile.labelled)):
                if counts is not None:
                    if advanced_to != EARLIEST:
                        seam(counts).advance(advanced_to)
                    data[kind] = seam(counts).packed()
            data |= {kind: later[0] for kind, later in pile.waiting.items() if later}
            entries += [
                CountEntry(self._series, name, *pair, pile.newest, pile.refused) for pair in data.items()
            ]
            if pile.refused:
                entries.append(CountEntry(self._series, name, "refused", b"", pile.newest_refused))
        return entries

    def replace(self, db: Database, ledger: Ledger, entries: Sequence[CountEntry]) -> None:
        """Put these in the place of the entries that were fetched, unless another writer has done so."""
        if self._last is None or not self._is_current(db):
            return
        db.run("DELETE FROM {p}counts WHERE series = ? AND serial <= ?", self._series, self._last[0])
        # They go before all that is left, and so before what has been logged meanwhile.
        _insert(db, min(db.one("SELECT min(serial) FROM {p}counts") or 0, 0) - len(entries), entries)
        packing = ledger.packing(self._series)
        packing["bytes"] = sum(len(entry.data) for entry in entries)
        of_this_era = (entry.newest for entry in entries if entry.pile.startswith(f"{ledger.era} "))
        packing["newest"] = max(of_this_era, default=EARLIEST)

    def _is_current(self, db: Database) -> bool:
        found = "SELECT count(*) FROM {p}counts WHERE serial = ? AND token = ?"
        return self._last is not None and bool(db.one(found, *self._last))

    def _take(self, entry: CountEntry) -> None:
        pile = self._piles[entry.pile]
        if entry.kind == "packed":
            seam(pile.counts).fill(entry.data)
            pile.newest, pile.refused = entry.newest, entry.refused
            # Version 2 stored no "refused" entry, so those rows may be as new as any.
            pile.newest_refused = entry.newest if entry.refused else EARLIEST
        elif entry.kind == "refused":
            pile.newest_refused = entry.newest
        elif entry.kind == "labelled":
            pile.labelled = pile.counts.empty()
            seam(pile.labelled).fill(entry.data)
        else:
            pile.waiting[entry.kind].append(entry.data)

    def _apply(self) -> None:
        last, self._last = self._last, None
        for pile in self._piles.values():
            self._applied_to = max(self._applied_to, pile.apply(self._latest))
        self._last = last

    def _current(self) -> dict[str, Pile]:
        self._apply()
        is_ahead = self._shape.is_far_ahead
        return {name: pile for name, pile in self._piles.items() if not is_ahead(pile.newest, self._now)}


def pack(db: Database, ledger: Ledger, series: str, shape: Shape, advanced_to: int = EARLIEST) -> None:
    """Within the caller's write, which holds up other writers meanwhile."""
    log = CountLog(series, shape)
    log.fetch(db, ledger, ledger.clock)
    log.replace(db, ledger, log.packed(advanced_to))
    ledger.packing(series)["rows_since"] = 0
