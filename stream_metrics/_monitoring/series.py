"""The stored counts: an accumulator packed now and then, and a log of the rows that have changed since.

A write appends to the log, and a reader applies what is new to the accumulator that it kept.
"""

import json
import logging
import secrets
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from .ledger import EARLIEST, Ledger, Packing
from .pile import Pile, by_precedence
from .shape import Shape

if TYPE_CHECKING:
    from .database import Database

JOINED, SERVED = "joined", "served"

_FEWEST_ROWS_TO_PACK = 10_000
_BYTES_A_ROW = 200  # Packing waits until it writes no more than this for each row logged.
_ROWS_AN_ENTRY = 10  # what an entry of the log costs a reader, besides its rows


class Series:
    """The joined rows, or all the predictions served, as this process last read them."""

    def __init__(self, name: str, shape: Shape) -> None:
        self._name, self._shape = name, shape
        self._template: Any = shape.template if name == JOINED else shape.predictions
        self._columns = list(shape.template._leaf._inputs) if name == JOINED else shape.served
        self._token, self._serial, self._applied_to = "", 0, EARLIEST
        self._piles: dict[str, Pile] = {}
        self._logged_refused, self._latest = 0, EARLIEST

    def log(self, db: "Database", ledger: Ledger, kind: str, piles: dict[str, list[str]]) -> None:
        """Append rows, each the JSON of its time, keys, prediction and, if it is joined, label."""
        for pile, rows in piles.items():
            self.append(db, ledger, pile, kind, f"[{','.join(rows)}]".encode())
            self._packing(ledger)["rows_since"] += len(rows) + _ROWS_AN_ENTRY

    def append(
        self,
        db: "Database",
        ledger: Ledger,
        pile: str,
        kind: str,
        data: bytes,
        newest: int = 0,
        refused: int = 0,
    ) -> None:
        ledger.serial += 1
        entry = ledger.serial, self._name, pile, kind, newest, refused, data
        db.run("INSERT INTO {p}counts VALUES (?, ?, ?, ?, ?, ?, ?)", *entry)

    def is_worth_packing(self, ledger: Ledger) -> bool:
        packing = self._packing(ledger)
        return packing["rows_since"] > max(_FEWEST_ROWS_TO_PACK, packing["bytes"] / _BYTES_A_ROW)

    def pack(self, db: "Database", ledger: Ledger, advanced_to: int | None = None) -> None:
        """Rewrite the log as counts. Call it on a Series of its own, since the write may yet fail."""
        self.fetch(db, ledger, ledger.clock)
        self._apply()
        db.run("DELETE FROM {p}counts WHERE series = ?", self._name)
        packing = ledger.series[self._name] = _new_packing()
        for name, pile in self._piles.items():
            if advanced_to is not None:
                pile.counts._advance(advanced_to)
            waiting = {kind: json.dumps(rows).encode() for kind, rows in pile.waiting.items() if rows}
            for kind, data in {"packed": pile.counts._packed(), **waiting}.items():
                self.append(db, ledger, name, kind, data, pile.newest, pile.refused)
                packing["bytes"] += len(data)
            if name.startswith(f"{ledger.era} "):
                packing["newest"] = max(packing["newest"], pile.newest)

    def fetch(self, db: "Database", ledger: Ledger, now: int) -> None:
        """Take what has been logged since the last time. Counting it can wait until the transaction ends."""
        token, self._token = self._token, ""  # If this fails halfway, the next starts over.
        current, self._latest = self._packing(ledger)["token"], self._shape.latest(now, ledger)
        if token != current or ledger.serial < self._serial or self._applied_to > self._latest:
            self._serial, self._applied_to = 0, EARLIEST
            self._piles = defaultdict(lambda: Pile(self._template, self._shape, self._columns))
        new = "SELECT pile, kind, newest, refused, data FROM {p}counts WHERE serial > ? AND series = ?"
        for name, kind, newest, refused, data in db.run(f"{new} ORDER BY serial", self._serial, self._name):
            pile = self._piles[name]
            if kind == "packed":
                pile.counts._fill(data)
                pile.newest, pile.refused = newest, refused
            else:
                pile.waiting[kind] += json.loads(data)
        self._token, self._serial = current, ledger.serial

    def total(self, now: int) -> tuple[Any, int]:
        """A new accumulator with what was fetched, and the number of rows set aside."""
        self._apply()
        is_ahead = self._shape.is_far_ahead
        current = {name: pile for name, pile in self._piles.items() if not is_ahead(pile.newest, now)}
        total, refused = self._template.empty(), sum(pile.refused for pile in current.values())
        pooled = total._leaf.empty()
        for pile in by_precedence(current):
            try:
                # Pooled first, since slices may differ in their labels, and then could not be read together.
                pooled._absorb(pile.counts._pooled(), "labels")
                total._absorb(pile.counts)
            except ValueError:
                refused += pile.counts._rows
        if refused > self._logged_refused and self._name == JOINED:
            logging.getLogger("stream_metrics").warning(
                "%s joined rows are set aside, since their labels cannot go with the rest, as when text "
                "meets numbers; record their labels again, in the type of the predictions.",
                f"{refused:,}",
            )
        self._logged_refused = refused
        return total, refused

    def _apply(self) -> None:
        token, self._token = self._token, ""
        for pile in self._piles.values():
            self._applied_to = max(self._applied_to, pile.apply(self._latest))
        self._token = token

    def _packing(self, ledger: Ledger) -> Packing:
        return ledger.series.setdefault(self._name, _new_packing())


def _new_packing() -> Packing:
    return Packing(token=secrets.token_hex(8), bytes=0, newest=EARLIEST, rows_since=0)
