"""The readable reference for cells.pyx, and its stand-in where there is no compiler.

Neither side holds a rule or a message: callers check first, under the guard.
"""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from threading import RLock
from typing import Any

import numpy as np

from .._formulas.metric import Counts
from .fixed_point import ONE, implied_square, to_limbs, to_square, to_units
from .table import Table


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
    """The rows and weight under each key of two parts, such as (true, predicted), with running totals.

    With `keeps_squares`, each cell also sums its rows' squared weights. Once it has been given rows without
    those, its sum is unknown until it is empty again.
    """

    def __init__(self, guard: Guard, keeps_squares: bool) -> None:
        # Each cell's rows, weight and squares.
        self._under: dict[Any, dict[Any, tuple[int, int, int | None]]] = {}
        self._keeps_squares = keeps_squares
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

    def knows(self, firsts: Iterable[object], rests: Iterable[object]) -> bool:
        """Whether each of these keys has rows on its side."""
        known_rests = (self._margins.get(key, (0, 0, 0))[2] for key in rests)
        return all(map(self._under.__contains__, firsts)) and all(known_rests)

    def cell(self, first: object, rest: object) -> tuple[int, int]:
        return self._under.get(first, {}).get(rest, (0, 0, 0))[:2]

    def rows_under(self, first: object) -> int:
        return sum(rows for rows, _, _ in self._under.get(first, {}).values())

    def against_rest(self, label: object) -> Counts:
        tp, actual, predicted = self._margins.get(label, (0, 0, 0))
        return Counts(tp, predicted - tp, actual - tp, self.units - actual - predicted + tp)

    def add(self, first: object, rest: object, rows: int, units: int) -> None:
        """Add rows whose own weights are not known."""
        self._bump(first, rest, rows, units, implied_square(rows, units))

    def add_row(self, first: object, rest: object, weight: float, sign: int) -> None:
        """Add a row (sign 1) or take it away (-1)."""
        square = ONE**2 if weight == 1 else to_square(weight)
        self._bump(first, rest, sign, sign * to_units(weight), sign * square)

    def _bump(self, first: object, rest: object, rows: int, units: int, square: int) -> None:
        """Negative amounts take rows away, and with the last of them the cell and its keys."""
        row = self._under.setdefault(first, {})
        had_rows, had_units, had_square = row.pop(rest, (0, 0, 0))
        if had_rows + rows:
            squares = had_square + square if square and had_square is not None else None
            row[rest] = had_rows + rows, had_units + units, squares if self._keeps_squares else None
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
        for cell, square in zip(list(table.cells()), table.squares(), strict=True):
            self._bump(*cell, square)

    def drop(self, firsts: Iterable[object] | None) -> None:
        """Take away the cells under these first parts, or all."""
        for first, rest, rows, units in self.table(firsts).cells():
            self.add(first, rest, -rows, -units)

    def table(self, firsts: Iterable[object] | None = None) -> Table:
        """The cells under these first parts, or all."""
        keys = list(self._under) if firsts is None else [key for key in firsts if key in self._under]
        rests: dict[Any, int] = {}
        under = [self._under[key] for key in keys]
        first = np.repeat(np.arange(len(keys), dtype=np.int32), [len(row) for row in under])
        rest = np.array([rests.setdefault(key, len(rests)) for row in under for key in row], np.int32)
        amounts = [amount for row in under for amount in row.values()]
        rows, units = [rows for rows, _, _ in amounts], [units for _, units, _ in amounts]
        weighted, limbs = units != [count * ONE for count in rows], [to_limbs(units)]
        if self._keeps_squares:
            squares = [square or 0 for _, _, square in amounts]
            weighted |= squares != [count * ONE**2 for count in rows]
            limbs += [to_limbs(squares, 4)] if weighted else []
        weight = np.hstack(limbs) if weighted else None
        return Table(keys, first, list(rests), rest, np.array(rows, np.int64), weight)
