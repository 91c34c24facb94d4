"""The rules by which predictions and labels are joined. They stand here alone, for every store."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from .._alarms.blocks import EARLIEST, LATEST, Change
from .ids import Id
from .ledger import Ledger
from .pile import pile_of
from .shape import Shape

JOINED, SERVED = "joined", "served"
_FIELDS_OF_A_LABEL = 3  # see `Recorded`


# What is kept under an id; see schema.sql. Rows are flat tuples, here and in the queue, because Python's
# collector forgets those. Many live objects or lists set off its full passes, which hold up every request.
COLUMNS = ("at", "keys", "prediction", "label", "era", "worth", "weight")
Held = tuple[Any, Any, Any, Any, int, str | None, str | None]
_NOTHING: Held = (None, None, None, None, 0, None, None)


class Changes:
    """The rows that enter or leave the counts, as the log of counts takes them, and as the alarms do."""

    def __init__(self, shape: Shape, judged: bool = False) -> None:
        self._shape, self._judged = shape, judged
        # The JSON of each row, by its series, by whether it is added or removed, and by its pile.
        self.logged: dict[tuple[str, str, str], list[str]] = defaultdict(list)
        self.for_alarms: list[Change] = []

    def serve(self, at: int, keys: str, prediction: str, era: int) -> None:
        shape = self._shape
        y_pred = shape.y_pred(prediction)
        if shape.served is not None:
            logged = shape.as_served(prediction, y_pred)
            self.logged[SERVED, "added", pile_of(era, None, y_pred)].append(f"[{at},{keys},{logged}]")
        if self._judged:
            self.for_alarms.append((at, keys, y_pred, None, 1.0, 1))

    def join(self, row: Held, sign: int = 1) -> None:
        at, keys, prediction, label, era, worth, weight = row
        y_pred = self._shape.y_pred(prediction)
        weights = f",{worth or 1},{weight or 1}" if worth or weight else ""
        pile = self.logged[JOINED, "added" if sign > 0 else "removed", pile_of(era, label, y_pred)]
        pile.append(f"[{at},{keys},{prediction},{label}{weights}]")
        if self._judged:
            self.for_alarms.append((at, keys, y_pred, label, float(weight or 1), sign))

    @classmethod
    def of_held(
        cls, shape: Shape, ledger: Ledger, rows: Iterable[Held], before: int = LATEST, judged: bool = False
    ) -> "Changes":
        """As if those of these rows that are live, and earlier than `before`, came now."""
        changes = cls(shape, judged)
        for row in rows:
            at, keys, prediction, label = row[:4]
            if prediction is not None and ledger.horizon <= at < before:
                changes.serve(at, keys, prediction, ledger.era)
                if label is not None:
                    changes.join(row)
        return changes


class Join:
    """One write, in memory. Calls apply one by one, so the result does not depend on when flushes fall.

    Args:
        held: What the store has under the ids of these calls.
        newest: The latest time of any id in the store.
    """

    def __init__(
        self, ledger: Ledger, shape: Shape, held: dict[Id, Held], newest: int | None, now: int
    ) -> None:
        self._ledger, self._tallies, self._shape, self._now = ledger, ledger.tallies, shape, now
        self._held = dict(held)
        self._ageless = [id for id, row in held.items() if row[0] is None]
        self._oldest_kept = lru_cache(1)(shape.oldest_kept)
        self.newest = EARLIEST if newest is None else min(newest, now)
        # What the store is to do: ids to write, a time for labels that have none, and rows to log.
        self.changed: dict[Id, Held] = {}
        self.first_time: int | None = None
        self.changes = Changes(shape, judged=ledger.mature_after is not None)

    def take(self, rows: Sequence[Any]) -> None:
        """One call's rows."""
        if len(rows[0]) == _FIELDS_OF_A_LABEL:
            self._labels(rows)
        else:
            self._predictions(rows)

    def _predictions(self, rows: Iterable[tuple[Id, int, str, str, str | None]]) -> None:
        """An id's first prediction stands."""
        ledger, tallies, taken, joined = self._ledger, self._tallies, [], []
        for id, at, keys, prediction, worth in rows:
            if at < ledger.horizon:
                tallies["too_old"] += 1
                continue
            _, _, first, label, _, its_worth, weight = self._live(id)
            if first is not None:
                tallies["conflicting"] += (prediction, worth) != (first, its_worth)
                continue
            row = at, keys, prediction, label, 0 if label is None else ledger.era, worth, weight
            self._held[id] = self.changed[id] = row
            self.changes.serve(at, keys, prediction, ledger.era)
            taken.append(at)
            if label is None:
                tallies["pending"] += 1
            else:
                tallies["unmatched"] -= 1
                joined.append(row)
        if taken:
            self._move_on(max(taken))
        for row in joined:
            self._count(row)

    def _labels(self, rows: Iterable[tuple[Id, str, str | None]]) -> None:
        """An id's last label stands, with its weight."""
        for id, label, weight in rows:
            at, keys, prediction, last, _, worth, its_weight = old = self._live(id)
            if label == last and weight == its_weight:
                continue
            row = at, keys, prediction, label, 0 if prediction is None else self._ledger.era, worth, weight
            self._held[id] = self.changed[id] = row
            if prediction is None:
                if last is None:
                    self._tallies["unmatched"] += 1
                    self._ageless.append(id)
            elif last is None:
                self._tallies["pending"] -= 1
                self._count(row)
            else:
                self.changes.join(old, -1)
                self.changes.join(row)

    def _live(self, id: Id) -> Held:
        """A row past the horizon that has not been deleted yet is gone now: the caller writes over it."""
        row = self._held.get(id, _NOTHING)
        if row[0] is None or row[0] >= self._ledger.horizon:
            return row
        self._ledger.time_out(int(row[3] is None))
        return _NOTHING

    def _count(self, row: Held) -> None:
        self.changes.join(row)
        self._tallies["labelled"] += 1
        if self._shape.window is not None:
            self._tallies["too_late"] += row[0] < self._oldest_kept(min(self.newest, self._ledger.clock))

    def _move_on(self, at: int) -> None:
        # No later than the clock, or one stamp a few hours ahead would drop ids that are still awaited.
        self.newest = min(max(self.newest, at), self._now)
        # A label that came first starts to age here, so that a lull before it does not count against it.
        while self._ageless:
            if (row := self._held[id := self._ageless.pop()])[0] is None:
                self._held[id] = self.changed[id] = (self.newest, *row[1:])
        if self.first_time is None:
            self.first_time = self.newest
