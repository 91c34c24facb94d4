"""The stored counts by block, from which alarms are worked out.

A write appends its changes to a log. A process reads what is new, and adds it to the cells that it kept.
"""

import secrets
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._alarms.blocks import NO_CELLS, BlockCells, Change
from .._state.saved import State
from .database import Database

_FEWEST_CELLS_TO_PACK = 20_000
_CELLS_AN_ENTRY = 50  # what an entry of the log costs a reader, besides its cells


class _Read(NamedTuple):
    """It is replaced whole, so that neither an error nor a fork can leave it half changed."""

    marks: tuple[tuple[int, str], ...] = ()
    """The serials and tokens of the first and the last entry."""
    parts: tuple[BlockCells, ...] = (NO_CELLS,)
    sizes: tuple[int, ...] = ()
    alarms: Mapping[str, State] = {}


class BlockLog:
    """The stored cells and alarms, as this process last read them. The table is empty without alarms.

    Each entry has a random token. What was read still holds if its first and last entries are still there,
    since the alarms change only when the log is packed.
    """

    def __init__(self, db: Database) -> None:
        self._db, self._read = db, _Read()

    @property
    def alarms(self) -> Mapping[str, State]:
        return self._read.alarms

    @property
    def marks(self) -> tuple[tuple[int, str], ...]:
        return self._read.marks

    def append(self, changes: Sequence[Change], mature_after: int, clock: int) -> None:
        if (last := self._db.one("SELECT max(serial) FROM {p}blocks")) is not None:
            self._insert(last + 1, BlockCells.of(changes, mature_after, clock))

    def start_over(self, cells: BlockCells) -> None:
        self._db.run("DELETE FROM {p}blocks")
        self._insert(0, cells)

    def fetch(self) -> None:
        if not (self._read.marks and self.still_holds()):
            self._read = _Read(alarms=self._db.document("alarms"))
        entries = "SELECT serial, token, kinds, data FROM {p}blocks WHERE serial > ? ORDER BY serial"
        if new := self._db.run(entries, self._serial):
            read, parts = self._read, tuple(BlockCells.unpacked(texts, data) for _, _, texts, data in new)
            marks = *read.marks, *((serial, token) for serial, token, _, _ in new)
            sizes = *read.sizes, *(len(part) + _CELLS_AN_ENTRY for part in parts)
            self._read = _Read((marks[0], marks[-1]), read.parts + parts, sizes, read.alarms)

    def still_holds(self) -> bool:
        token_at = "SELECT token FROM {p}blocks WHERE serial = ?"
        return all(self._db.one(token_at, serial) == token for serial, token in self._read.marks)

    def cells(self, mature_after: int, clock: int) -> BlockCells:
        if len(parts := self._read.parts) > 1:
            self._read = self._read._replace(parts=(BlockCells.joined(parts).coarsened(mature_after, clock),))
        return self._read.parts[0]

    def is_worth_packing(self) -> bool:
        first, *later = self._read.sizes
        return sum(later) > max(_FEWEST_CELLS_TO_PACK, first)

    def pack(self, cells: BlockCells, alarms: Mapping[str, State]) -> None:
        """Put these in place of what was read. Every process then reads the log afresh."""
        self._db.run("DELETE FROM {p}blocks WHERE serial <= ?", self._serial)
        self._insert(self._serial, cells)
        self._db.put_document("alarms", alarms)

    @property
    def _serial(self) -> int:
        return self._read.marks[-1][0] if self._read.marks else -1

    def _insert(self, serial: int, cells: BlockCells) -> None:
        self._db.run(
            "INSERT INTO {p}blocks VALUES (?, ?, ?, ?)", serial, secrets.token_hex(8), *cells.packed()
        )
