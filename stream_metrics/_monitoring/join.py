"""The rules by which predictions and labels are joined. They stand here alone, for every store."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .ids import Id
from .ledger import EARLIEST, Ledger
from .pile import pile_of, pile_of_prediction
from .shape import Shape


@dataclass(slots=True)
class Held:
    """What is kept under an id. Keys, predictions and labels are JSON."""

    at: Any = None
    keys: Any = None
    prediction: Any = None
    label: Any = None
    era: int = 0
    unfed: int = 0

    def logged(self) -> str:
        return f"[{self.at},{self.keys},{self.prediction},{self.label}]"

    def pile(self) -> str:
        return pile_of(self.era, self.label, self.prediction)


class Join:
    """One write, in memory. Calls apply one by one, so the result does not depend on when flushes fall.

    Args:
        held: What the store has under the ids of these calls.
        newest: The latest time of any id in the store.
    """

    def __init__(
        self,
        ledger: Ledger,
        shape: Shape,
        held: dict[Id, Held],
        newest: int | None,
        now: int,
        max_wait: int | None,
    ) -> None:
        self._ledger, self._tallies, self._shape, self._held = ledger, ledger.tallies, shape, dict(held)
        self._now, self._max_wait = now, max_wait
        self._ageless = [row for row in held.values() if row.at is None]
        self.newest = EARLIEST if newest is None else min(newest, now)
        # What the store is to do: ids to write, a time for labels that have none, and rows to log by pile.
        self.changed: dict[Id, Held] = {}
        self.first_time: int | None = None
        self.added: dict[str, list[str]] = defaultdict(list)
        self.removed: dict[str, list[str]] = defaultdict(list)
        self.served: dict[str, list[str]] = defaultdict(list)
        self.dropped_unfed: list[tuple[Any, ...]] = []

    def predictions(self, rows: Iterable[tuple[Id, int, str, str]]) -> None:
        """An id's first prediction stands."""
        ledger, tallies, taken, joined = self._ledger, self._tallies, [], []
        for id, at, keys, prediction in rows:
            if at < ledger.horizon:
                tallies["too_old"] += 1
                continue
            if (row := self._live(id)) is None:
                row = self._held[id] = Held(at, keys, prediction)
                tallies["pending"] += 1
            elif row.prediction is None:
                row.at, row.keys, row.prediction = at, keys, prediction
                tallies["unmatched"] -= 1
                joined.append(row)
            else:
                tallies["conflicting"] += prediction != row.prediction
                continue
            self.changed[id] = row
            self.served[pile_of_prediction(ledger.era, prediction)].append(f"[{at},{keys},{prediction}]")
            taken.append(at)
        if joined:
            self._count(joined)
        if taken:
            self._move_on(max(taken))

    def labels(self, rows: Iterable[tuple[Id, str]]) -> None:
        """An id's last label stands."""
        tallies, joined = self._tallies, []
        for id, label in rows:
            if (row := self._live(id)) is None:
                row = self._held[id] = Held(label=label)
                self._ageless.append(row)
                tallies["unmatched"] += 1
            elif row.label == label:
                continue
            elif row.label is None:
                row.label = label
                tallies["pending"] -= 1
                joined.append(row)
            elif row.era:
                self.removed[row.pile()].append(row.logged())
                row.label, row.era = label, self._ledger.era
                self.added[row.pile()].append(row.logged())
            else:  # It is not counted yet.
                row.label = label
            self.changed[id] = row
        if joined:
            self._count(joined)

    def _live(self, id: Id) -> Held | None:
        """None too for an id that an earlier call of this write dropped; the caller then writes over it."""
        row = self._held.get(id)
        if row is None or row.at is None or row.at >= self._ledger.horizon:
            return row
        if row.label is None:
            self._tallies["pending"] -= 1
            self._tallies["timed_out"] += 1
        elif row.unfed:
            self.dropped_unfed.append((row.at, row.keys, row.prediction, row.label))
        return None

    def _count(self, joined: Sequence[Held]) -> None:
        ledger = self._ledger
        for row in joined:
            row.era, row.unfed = ledger.era, int(ledger.mature_after is not None)
            self.added[row.pile()].append(row.logged())
        self._tallies["labelled"] += len(joined)
        if self._shape.slides:
            self._tallies["too_late"] += self._too_late(joined)

    def _too_late(self, joined: Sequence[Held]) -> int:
        """Move each window on to its newest row, and count the rows that then lie before it."""
        fronts, latest, late = self._ledger.fronts, self._shape.latest(self._now, self._ledger), 0
        windows = defaultdict(list)
        for row in joined:
            if row.at <= latest:
                windows[self._shape.window_of(row.keys)].append(row.at)
        for window, times in windows.items():
            front = fronts.get(window, EARLIEST)
            front = fronts[window] = max(*times, front if front <= latest else EARLIEST)
            if min(times) < front:
                oldest = self._shape.oldest_kept(front)
                late += sum(at < oldest for at in times)
        return late

    def _move_on(self, at: int) -> None:
        # No later than the clock, or one stamp a few hours ahead would drop ids that are still awaited.
        self.newest = min(max(self.newest, at), self._now)
        # A label that came first starts to age here, so that a lull before it does not count against it.
        while self._ageless:
            if (row := self._ageless.pop()).at is None:
                row.at = self.newest
        if self.first_time is None:
            self.first_time = self.newest
        if self._max_wait is not None:
            ledger = self._ledger
            wait = max(self._max_wait, ledger.mature_after or 0)
            ledger.horizon = max(ledger.horizon, min(self.newest, ledger.clock) - wait)
