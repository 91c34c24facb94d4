"""Rows that can be counted together, and how logged ones are counted.

Text lies apart from numbers, and 0 apart from -1. A reading takes the largest pile and every other that can
go with it. So a stray label sets aside its own row alone, whether it came first or last.

An era parts the piles further. A new one begins when counts turn out to have been packed under a clock that
ran ahead, so that those cannot hold the window in the future.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache, partial

from .._alarms.blocks import EARLIEST
from .._state.accumulator import Accumulator
from .._state.saved import from_dict
from .._state.seam import describe, seam
from .logged_rows import LoggedRows
from .shape import Shape
from .threads import paced

MIGRATED_ERA = -1
_ROWS_AT_ONCE = 50_000


@lru_cache(4096)
def pile_of(era: int, label: str | None, y_pred: str) -> str:
    """From the JSON of a row's label, if it is joined, and of its predicted label."""
    if era == MIGRATED_ERA:  # Version 1 counted all its rows together.
        return "migrated"
    if label in ("0", "-1"):
        return f"{era} {label}"
    labels = _labels_in(label) or _labels_in(y_pred)
    return f"{era} {'text' if str in map(type, labels) else 'numbers' if labels else 'empty'}"


def _labels_in(text: str | None) -> list[object]:
    value = [] if text is None else json.loads(text)
    return list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else [value]


class Pile:
    def __init__(self, template: Accumulator, shape: Shape) -> None:
        # It skips missing labels, since the process that recorded them may have allowed them.
        self.counts: Accumulator = from_dict(template.to_dict(), "skip")
        # The same rows by their labels' weights alone, once any prediction has a worth.
        self.labelled: Accumulator | None = None
        self.newest, self.refused, self.newest_refused = EARLIEST, 0, EARLIEST
        # Entries of the log that are not counted yet: new ones, and rows whose time is still to come.
        self.waiting: dict[str, list[bytes]] = {"added": [], "removed": []}
        self._new_rows = partial(LoggedRows, shape, describe(template).columns)

    def apply(self, latest: int) -> int:
        """Count the waiting rows up to this time, and give the newest time among them."""
        added, removed = self._due("added", latest), self._due("removed", latest)
        if self.labelled is None and added.has_worths:
            self.labelled = self.counts.copy()
        refused, taken_back = _change(self.counts, added, removed, with_worth=True)
        self.refused = max(self.refused + len(refused) - taken_back, 0)
        self.newest_refused = max([self.newest_refused, *refused])
        if self.labelled is not None:
            _change(self.labelled, added, removed, with_worth=False)
        self.newest = max(self.newest, newest := max(added.at, default=EARLIEST))
        return newest

    def _due(self, kind: str, latest: int) -> LoggedRows:
        due, later = self._new_rows(), []
        for data in paced(self.waiting[kind]):
            rows = json.loads(data)
            due.extend([row for row in rows if row[0] <= latest])
            later += [row for row in rows if row[0] > latest]
        self.waiting[kind] = [json.dumps(later).encode()] if later else []
        return due


def _change(
    counts: Accumulator, added: LoggedRows, removed: LoggedRows, with_worth: bool
) -> tuple[list[int], int]:
    """Gives the times of the rows that are refused, as for a label "1" beside a 1, and how many such went."""
    changed, refused, taken_back = seam(counts), [], 0
    for start in range(0, len(added.at), _ROWS_AT_ONCE):
        lot = slice(start, start + _ROWS_AT_ONCE)
        with suppress(ValueError):
            if (batch := added.batch(lot, with_worth)) is not None:
                changed.add_batch(batch, capped=False)
                continue
        for place in range(len(added.at))[lot]:
            try:
                changed.add_row(added.row(place, with_worth), capped=False)
            except ValueError:
                refused.append(added.at[place])
    # A correction is in before the row that it replaces is out, so no step or bin is left empty.
    for place in range(len(removed.at)):
        try:
            changed.remove_row(removed.row(place, with_worth))
        except ValueError:
            taken_back += 1
    return refused, taken_back


def by_precedence(piles: Mapping[str, Pile]) -> list[Pile]:
    """The commoner type of label first, and within it the larger pile. Ties go to numbers, and to 0."""
    held = {name: (type(seam(p.counts).any_label()), seam(p.counts).rows) for name, p in piles.items()}

    def rank(name: str) -> tuple[int, bool, int, bool, str]:
        own, size = held[name]
        of_its_type = sum(rows for other, rows in held.values() if other is own)
        return -of_its_type, own is str, -size, name.endswith("-1"), name

    return [piles[name] for name in sorted(piles, key=rank)]
