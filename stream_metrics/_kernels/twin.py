"""The readable reference for the Cython files, and their stand-in where there is no compiler.

Neither side holds a rule or a message: callers check first, under the guard.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from threading import RLock
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._formulas.metric import Counts
from .._formulas.trace import Trace
from .fixed_point import ONE, Floats, to_limbs, to_pieces, weights_to_limbs
from .table import Codes, Limbs, Table

Wholes = NDArray[np.int64]
F = TypeVar("F", bound=Callable[..., None])


class _Latch:
    def __init__(self) -> None:
        self.lock, self.process = RLock(), os.getpid()

    def hold(self) -> None:
        if self.process != os.getpid():
            self.process = os.getpid()
            if self.lock.acquire(blocking=False):
                return
            self.lock = RLock()  # Its holder stayed behind in the parent.
        self.lock.acquire()


class Guard:
    """A re-entrant lock that survives a fork. Made from others, it takes theirs, always in one order."""

    def __init__(self, *others: "Guard") -> None:
        shared = {latch for other in others for latch in other._latches}
        self._latches: list[_Latch] = sorted(shared, key=id) or [_Latch()]

    def __enter__(self) -> None:
        for latch in self._latches:
            latch.hold()

    def __exit__(self, *error: object) -> None:
        for latch in self._latches:
            latch.lock.release()


class Cells:
    """The rows and weight under each key of two parts, such as (true, predicted), with running totals."""

    def __init__(self, guard: Guard) -> None:
        self._under: dict[Any, dict[Any, tuple[int, int]]] = {}
        # Each key's weight on the diagonal, as a first part and as a rest.
        self._margins: dict[Any, list[int]] = {}
        self.rows = self.units = 0
        # For a matrix: its positive label once a read has settled it, until the keys change.
        self.positive: Any = None

    def __iter__(self) -> Iterator[Any]:
        """The keys that have rows, on either side."""
        return iter(self._margins)

    def sample(self, first: bool, most: int) -> list[Any]:
        """Some of the first parts, or of the rests; with -1, all."""
        keys = self._under if first else (key for key, margins in self._margins.items() if margins[2])
        return list(islice(keys, None if most < 0 else most))

    def knows(self, firsts: Iterable[Any], rests: Iterable[Any]) -> bool:
        """Whether each of these keys has rows on its side."""
        known_rests = (self._margins.get(key, (0, 0, 0))[2] for key in rests)
        return all(map(self._under.__contains__, firsts)) and all(known_rests)

    def cell(self, first: Any, rest: Any) -> tuple[int, int]:
        return self._under.get(first, {}).get(rest, (0, 0))

    def rows_under(self, first: Any) -> int:
        return sum(rows for rows, _ in self._under.get(first, {}).values())

    def against_rest(self, label: Any) -> Counts:
        tp, actual, predicted = self._margins.get(label, (0, 0, 0))
        return Counts(tp, predicted - tp, actual - tp, self.units - actual - predicted + tp)

    def add(self, first: Any, rest: Any, rows: int, units: int) -> None:
        """Negative amounts take rows away, and with the last of them the cell and its keys."""
        row = self._under.setdefault(first, {})
        had_rows, had_units = row.pop(rest, (0, 0))
        if had_rows + rows:
            row[rest] = had_rows + rows, had_units + units
        elif not row:
            del self._under[first]
        if not (had_rows and had_rows + rows):
            self.positive = None
        self.rows += rows
        self.units += units
        self._margins.setdefault(first, [0, 0, 0])[1] += units
        self._margins.setdefault(rest, [0, 0, 0])[2] += units
        if first == rest:
            self._margins[first][0] += units
        for key in {first, rest}:
            if not any(self._margins[key]):
                del self._margins[key]

    def add_table(self, table: Table) -> None:
        for cell in list(table.cells()):
            self.add(*cell)

    def drop(self, firsts: Iterable[Any] | None) -> None:
        """Take away the cells under these first parts, or all."""
        for first, rest, rows, units in self.table(firsts).cells():
            self.add(first, rest, -rows, -units)

    def table(self, firsts: Iterable[Any] | None = None) -> Table:
        """The cells under these first parts, or all."""
        keys = list(self._under) if firsts is None else [key for key in firsts if key in self._under]
        rests: dict[Any, int] = {}
        under = [self._under[key] for key in keys]
        first = np.repeat(np.arange(len(keys), dtype=np.int32), [len(row) for row in under])
        rest = np.array([rests.setdefault(key, len(rests)) for row in under for key in row], np.int32)
        amounts = [amount for row in under for amount in row.values()]
        weighted = any(units != rows * ONE for rows, units in amounts)
        weight = to_limbs([units for _, units in amounts]) if weighted else None
        return Table(
            keys, first, list(rests), rest, np.array([rows for rows, _ in amounts], np.int64), weight
        )


class Program:
    """Compiled, this runs the steps of a traced formula. The twin runs the formula itself."""

    def __init__(self, trace: Trace, squared: bool) -> None: ...


class Shortcuts:
    """Compiled, this base class serves a matrix's commonest calls itself. The twin takes the general path."""

    _cells: Cells
    _declared_classes: int
    _is_plain: bool  # False where a label that is held as a prediction may not count as a truth.

    _bound: dict[str, Any]

    def _bind(self, name: str, program: "Program", labels: list[Any]) -> None:
        """From now on `_quick(name, None)` runs this on these classes, until a label comes or goes."""

    def _quick(self, quick: "bytes | Program | str | None", average: str | None) -> float | None:
        """A value by its terms, its Program or its bound name; None leaves it to the general path."""
        return None

    if TYPE_CHECKING:

        def _change(self, y_true: Any, y_pred: Any, w: Any, sign: int) -> None: ...
        def _update_many(self, y_true: Any, y_pred: Any, w: Any) -> None: ...

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Count one prediction, with weight `w`."""
        self._change(y_true, y_pred, w, 1)

    def revert(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Undo the `update` that had these arguments."""
        self._change(y_true, y_pred, w, -1)

    def update_many(self, y_true: Any, y_pred: Any, w: Any = None) -> None:
        """Count a batch, whole or not at all. Rows pair by position; `w` holds a weight for each."""
        self._update_many(y_true, y_pred, w)


class Routes:
    """Compiled, this sends a single row to where one like it went before. The twin learns no routes.

    Rows are alike if they have the same labels and keys, and times within one `grain`.
    """

    def __init__(
        self, guard: Guard, absent: object, score_second: bool, grain: int, max_future: int, read_time: Any
    ) -> None: ...

    def learn(
        self,
        y_true: Any,
        y_pred: Any,
        score: Any,
        at: int | None,
        by: Any,
        entries: list[tuple[Cells, Any, Any, bool]],
        bins: Any,
        positive: bool,
        hold: Callable[[Any], None] | None,
        row: Any,
    ) -> None:
        """A row given so just went to these cells (weighed or not) and bins, or else to `hold`."""

    def count(self, y_true: Any, y_pred: Any, score: Any, w: Any, at: Any, by: Any, sign: int = 1) -> bool:
        """Whether the row had a route, and is now counted (sign 1) or taken back (-1)."""
        return False

    def clear(self) -> None: ...


def routed(update: F) -> F:
    """Compiled, this gives an `update` that tries the accumulator's routes first, without a Python frame."""
    return update


def tally(
    true: NDArray[Any], pred: NDArray[Any], weights: Floats | None, widest: int
) -> tuple[Wholes, Wholes, Wholes, Limbs | None] | None:
    """The distinct pairs of codes with their rows and weight, or None if a code is outside [0, widest)."""
    side = int(max(true.max(), pred.max())) + 1
    if side > widest or min(true.min(), pred.min()) < 0:
        return None
    keys = true.astype(np.int64) * side + pred
    rows = np.bincount(keys)
    seen = np.flatnonzero(rows)
    weight = None if weights is None else sum_by(np.searchsorted(seen, keys), len(seen), weights, None)[1]
    return seen // side, seen % side, rows[seen], weight


def distinct_rows(columns: list[NDArray[Any]]) -> tuple[Codes, Wholes]:
    """Each row's place among the distinct rows, and those in order of first appearance."""
    columns = [column.astype(np.int64, copy=False) for column in columns]
    keys = columns[0]
    for column in columns[1:]:
        left, right = (np.unique(side, return_inverse=True)[1] for side in (keys, column))
        keys = left * len(column) + right
    _, first_rows, places = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(first_rows)
    rows = np.stack([column[first_rows[order]] for column in columns], axis=1)
    return np.argsort(order).astype(np.int32)[places], rows


def sum_by(
    codes: NDArray[Any], groups: int, weights: Floats | None, repeats: Wholes | None
) -> tuple[Wholes, Limbs | None]:
    """The rows, and the limbs of the weight, with each code."""
    rows = np.zeros(groups, np.int64)
    np.add.at(rows, codes, 1 if repeats is None else repeats)
    if weights is None:
        return rows, None
    units = np.zeros(groups, object)
    for place, piece in enumerate(to_pieces(weights_to_limbs(weights)).T):
        sums = np.zeros(groups, np.uint64)
        np.add.at(sums, codes, piece.astype(np.uint64))
        units += sums.astype(object) << 32 * place
    return rows, to_limbs(units)


def partition(codes: Codes, groups: int) -> tuple[Wholes, list[int]]:
    """The rows in stable order of their code, and where each code's run ends."""
    return np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes, minlength=groups)).tolist()
