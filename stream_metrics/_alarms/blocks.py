"""The counts from which a monitor's alarms are worked out, by short block of prediction time."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import count
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._inputs.times import DAY, SECOND
from .._kernels.fixed_point import Floats
from .evidence import Ints, Mask, runs

# A row's time; the JSON of its keys, its predicted label and its label; that label's weight; and 1, or -1 to
# take it out. A prediction comes once without a label, and then again with each label that it gets.
Change = tuple[int, str, str, str | None, float, int]

HOUR = 3600 * SECOND
EARLIEST, LATEST = -(2**63) + 1, 2**63 - 1
NO_LABEL = 0  # the code of None, with which `texts` begins
_BLOCKS_TO_MATURE = 16
_KEPT_BY_HOUR = 30 * DAY


@dataclass(frozen=True)
class BlockCells:
    """Like rows, in the order of their blocks. The keys and the labels are places in `texts`."""

    texts: Sequence[str | None]
    start: Ints
    keys: Ints
    pred: Ints
    true: Ints
    weight: Floats
    rows: Ints
    newest: Ints
    """The time of the newest of these predictions."""
    written: Ints
    """When the last of them was stored."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Mask | Ints) -> "BlockCells":
        return BlockCells(self.texts, *(column[chosen] for column in self._columns()))

    @property
    def served(self) -> Mask:
        """The cells that count every prediction, labelled or not. The others count the labelled ones."""
        served: Mask = self.true == NO_LABEL
        return served

    @classmethod
    def of(cls, changes: Sequence[Change], mature_after: int, clock: int) -> "BlockCells":
        """A block is short beside `mature_after`, so that it holds back its first rows only a little."""
        # Not by zip, whose iterator for each row would set off a full garbage collection.
        at, *texts, weight, sign = (list(map(itemgetter(place), changes)) for place in range(6))
        codes: dict[str | None, int] = defaultdict(count(1).__next__, {None: NO_LABEL})
        keys, pred, true = [np.fromiter(map(codes.__getitem__, column), np.int64) for column in texts]
        times, length = np.array(at, np.int64), max(mature_after // _BLOCKS_TO_MATURE, SECOND)
        start, written = times - times % HOUR % length, np.full(len(times), clock)
        weights, rows = np.array(weight, float), np.array(sign, np.int64)
        return cls(list(codes), start, keys, pred, true, weights, rows, times, written).summed()

    @classmethod
    def joined(cls, parts: Iterable["BlockCells"]) -> "BlockCells":
        codes: dict[str | None, int] = defaultdict(count(1).__next__, {None: NO_LABEL})
        columns = []
        for part in parts:
            new = np.zeros(len(part.texts), np.int64)
            for old in np.flatnonzero(np.bincount(np.r_[part.keys, part.pred, part.true])).tolist():
                new[old] = codes[part.texts[old]]
            columns.append(
                replace(part, keys=new[part.keys], pred=new[part.pred], true=new[part.true])._columns()
            )
        return cls(list(codes), *map(np.concatenate, zip(*columns, strict=True)))

    def summed(self) -> "BlockCells":
        kind = (self.keys * len(self.texts) + self.pred) * len(self.texts) + self.true
        order = np.lexsort((self.weight, kind, self.start))
        firsts, _ = runs(self.start[order], kind[order], self.weight[order])
        rows = np.add.reduceat(self.rows[order], firsts)
        newest, written = (np.maximum.reduceat(times[order], firsts) for times in (self.newest, self.written))
        return replace(self[order[firsts]], rows=rows, newest=newest, written=written)[rows != 0]

    def coarsened(self, mature_after: int, clock: int) -> "BlockCells":
        """Short blocks only hasten a verdict. A mature hour is one block, and so is a day long past."""
        start, mature = self.start, self.front(clock) - mature_after
        for length, end in ((HOUR, mature), (DAY, mature - _KEPT_BY_HOUR)):
            whole = start - start % length
            start = np.where(whole + length <= end, whole, start)
        return replace(self, start=start).summed()

    def front(self, clock: int) -> int:
        """The time of the newest prediction, or the clock's if that is earlier. Stray stamps do not count."""
        return min(int(self.newest[self.newest <= clock + DAY].max(initial=EARLIEST)), clock)

    def first_young(self, mature_after: int, clock: int) -> int:
        """The start of the first block that has a young row. Those before it have matured.

        Age is counted back from the newest prediction, so that history is not judged while it is loaded.
        A row also matures by the time since it was written, so that a service which has stopped is judged.
        """
        long_stored = np.maximum(self.written, self.newest) + mature_after <= clock
        young = self.served & ~long_stored & (self.newest + mature_after > self.front(clock))
        return int(self.start[young].min(initial=LATEST))

    def packed(self) -> tuple[str, bytes]:
        return json.dumps(self.texts), np.array([c.view(np.int64) for c in self._columns()], "<i8").tobytes()

    @classmethod
    def unpacked(cls, texts: str, data: bytes) -> "BlockCells":
        start, keys, pred, true, weight, *rest = np.frombuffer(data, "<i8").reshape(8, -1)
        return cls(json.loads(texts), start, keys, pred, true, weight.view("<f8"), *rest)

    def _columns(self) -> list[NDArray[Any]]:
        return [getattr(self, column.name) for column in fields(self)[1:]]


NO_CELLS = BlockCells.of([], 0, 0)
