"""Counts in named tables and histograms. In a wrapper, one store holds those of all the slices and steps."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._inputs.labels import NO_ANSWER, Label
from .._inputs.tables import keys_of, split_key, table_of, without_paths
from .._inputs.weights import check_room
from .._kernels.backend import Bins, Cells, Guard
from .._kernels.coded import Coded
from .._kernels.fixed_point import ONE, to_units
from .._kernels.table import Table
from .bins import pack_bins, unpack_bins
from .commit import Steps, removal
from .entries import Count, Delta, Entry, Name, Path
from .packing import Packer, Unpacker
from .saved import State

Labels = dict[str, dict[Label, None]]  # some of the labels in each column, in order
Moves = Mapping[Path, Path] | Callable[[Path], Path]  # where the counts under each path go

SKIPPED, WEIGHTLESS = "skipped", "weightless"
# Enough labels for every rule on which go together: one tells text from numbers, and three are not binary.
_SAMPLE = 3


class Layout(NamedTuple):
    """The tables and histograms of one kind of accumulator.

    Attributes:
        tables: For each table, the columns that the labels of its cells come from.
        rows: The tables that between them hold each counted row once.
        histograms: For each histogram, the most bins that it may have.
        unweighed: The tables that keep no weights, as if each row weighed 1.
        squared: The tables that also sum their rows' squared weights, which intervals need.
        unanswered: The label that rows and state files have for NO_ANSWER, if they have one of their own.
    """

    tables: Mapping[str, tuple[str, ...]]
    rows: tuple[str, ...]
    histograms: Mapping[str, int] = {}
    unweighed: frozenset[str] = frozenset()
    squared: frozenset[str] = frozenset()
    unanswered: Label | None = None

    @property
    def weighs_all(self) -> bool:
        """Whether a batch may keep its rows without weight, since nothing here would count them."""
        return not self.histograms and self.unweighed <= {SKIPPED, WEIGHTLESS}

    def is_class(self, label: Label) -> bool:
        return label not in (NO_ANSWER, self.unanswered)

    def with_uncounted(self) -> "Layout":
        """With the two tables that every accumulator has, for rows without a label or without weight."""
        tables = {**self.tables, SKIPPED: (), WEIGHTLESS: ()}
        return self._replace(tables=tables, unweighed=self.unweighed | {SKIPPED, WEIGHTLESS})


class Store:
    """If it is `grouped`, each cell's key starts with its path. Methods that plan leave it as it is."""

    __slots__ = ("grouped", "histograms", "layout", "tables")

    def __init__(self, layout: Layout, guard: Guard, grouped: bool = False) -> None:
        self.layout, self.grouped = layout, grouped
        self.tables = {name: Cells(guard, name in layout.squared) for name in layout.tables}
        self.histograms: dict[Path, dict[Name, Bins]] = {}

    @property
    def weighed_rows(self) -> int:
        return sum([self.tables[name].rows for name in self.layout.rows])

    @property
    def is_exact(self) -> bool:
        """Whether no histogram has joined any bins."""
        return not any(bins.level for named in self.histograms.values() for bins in named.values())

    def rows_under(self, path: Path) -> int:
        """Every row taken there, whether or not it is counted."""
        return sum(self.tables[name].rows_under(path) for name in (*self.layout.rows, SKIPPED, WEIGHTLESS))

    def cell_of(self, path: Path, entry: Count) -> tuple[Any, Any]:
        """Both parts of the key under which one row's entry is held."""
        labels = entry.labels
        if (spelling := self.layout.unanswered) in labels:
            labels = _respelt(labels, self.layout.tables[entry.table], spelling, NO_ANSWER)
        return split_key((path, *labels) if self.grouped else labels)

    def as_saved(self, name: str) -> Table:
        """A table's cells, with no answer spelt as the rows spell it."""
        return self._respelt(name, self.tables[name].table(), NO_ANSWER, self.layout.unanswered)

    def bins(self, name: Name, path: Path = ()) -> Bins:
        """A histogram, made if need be: nothing tells an empty one from none."""
        named = self.histograms.get(path) or self.histograms.setdefault(path, {})
        if name not in named:
            named.setdefault(name, Bins(self.layout.histograms[name[0]]))
        return named[name]

    def labels(self, keys: Mapping[str, tuple[Collection[Any], Collection[Any]]]) -> Labels:
        """The labels in these first parts and rests of each table's keys."""
        found: Labels = {}
        for name, (firsts, rests) in keys.items():
            columns = self.layout.tables[name]
            parts: list[Iterable[Any]] = [] if self.grouped else [firsts]
            parts += [rests] if len(columns) == len(parts) + 1 else zip(*rests, strict=True)
            for column, labels in zip(columns, parts, strict=False):
                found.setdefault(column, {}).update(dict.fromkeys(labels))
        return found

    def sample(self, path: Path | None = None) -> Labels:
        """A few of the labels held, everywhere or under one path."""
        held = {name: cells for name, cells in self.tables.items() if cells.rows}
        if path is not None:
            return self.labels({name: ((), cells.table([path]).rests) for name, cells in held.items()})
        return self.labels({n: (c.sample(True, _SAMPLE), c.sample(False, _SAMPLE)) for n, c in held.items()})

    def new_cells(self, path: Path, entries: Iterable[Entry]) -> dict[str, Table]:
        """Those of a row's cells that bring labels which their table does not hold yet."""
        found: dict[str, list[tuple[Any, Any]]] = {}
        for entry in entries:
            if isinstance(entry, Count):
                first, rest = self.cell_of(path, entry)
                if not self.tables[entry.table].knows(() if self.grouped else (first,), (rest,)):
                    found.setdefault(entry.table, []).append((first, rest))
        return {name: Table.of_keys(keys) for name, keys in found.items()}

    def holds(self, path: Path, entries: Iterable[Entry], weight: float) -> bool:
        """Whether a row with these entries could be among those counted."""
        units = to_units(weight)
        for entry in entries:
            if isinstance(entry, Count):
                cell = self.tables[entry.table].cell(*self.cell_of(path, entry))
                found = can_lose(*cell, ONE if entry.table in self.layout.unweighed else units)
            elif found := entry.name in self.histograms.get(path, ()):
                bins, side = self.bins(entry.name, path), (entry.score, entry.positive)
                found = can_lose(*bins.cell(*side), units) and bins.sums_cover(*side, units)
            if not found:
                return False
        return True

    def plan_entries(self, path: Path, entries: Iterable[Entry], weight: float, sign: int) -> Steps:
        """Add one row (sign 1) or take it back (-1)."""
        steps: Steps = []
        units, rows, unweighed = sign * to_units(weight), self.layout.rows, self.layout.unweighed
        for entry in entries:
            if isinstance(entry, Count):
                own = 1.0 if entry.table in unweighed else weight
                if entry.table in rows:
                    self._check_room(sign, sign * to_units(own))
                steps.append(partial(self.tables[entry.table].add_row, *self.cell_of(path, entry), own, sign))
            else:
                bins = self.bins(entry.name, path)
                check_room(0, bins.units + units)
                steps.append(partial(bins.add, entry.score, entry.positive, weight, sign))
        return steps

    def plan(self, delta: Delta) -> Steps:
        steps: Steps = []
        rows = units = 0
        for table_name, table in delta.tables.items():
            cells, (more_rows, more_units) = self.tables[table_name], table.totals()
            steps.append(partial(cells.add_table, self._as_held(table_name, table)))
            if table_name in self.layout.rows:
                rows, units = rows + more_rows, units + more_units
            else:
                check_room(cells.rows + more_rows, cells.units + more_units)
        self._check_room(rows, units)
        if delta.whole:
            steps += self._plan_whole(delta.whole)
        if not delta.histograms:
            return steps
        after: dict[Bins, int] = {}  # the units of weight that each histogram would hold
        for path, name, units, add, arguments in delta.histograms:
            bins = self.bins(name, path)
            after[bins] = after.get(bins, bins.units) + units
            steps.append(partial(add, bins, *arguments))
        check_room(0, max(after.values()))
        return steps

    def _plan_whole(self, histograms: Mapping[Path, Mapping[Name, Bins]]) -> Steps:
        """Two steps for them all, since an object for each would keep the garbage collector busy."""
        held, copies, ours, theirs = self.histograms, dict[Path, dict[Name, Bins]](), [], []
        for path, named in histograms.items():
            if (own := held.get(path)) is None:
                own = copies[path] = {}
                for name in named:
                    own[name] = named[name].copy()
            else:
                for name in named:
                    ours.append(own.get(name) or self.bins(name, path))
                    theirs.append(named[name])
        check_room(0, max(map(Bins.units_with, ours, theirs), default=0))
        return [partial(held.update, copies), partial(deque, map(Bins.absorb, ours, theirs), 0)]

    def plan_drop(self, paths: Collection[Path] | None = None) -> Steps:
        """Take away the counts under these paths, or all."""
        steps: Steps = [partial(cells.drop, paths) for cells in self.tables.values()]
        if self.grouped:
            return [*steps, removal(self.histograms, self.histograms if paths is None else paths)]
        # Emptied and not removed, since their owner holds them.
        return steps + [bins.clear for bins in self.histograms.get((), {}).values()]

    def paths(self) -> Collection[Path]:
        """Those of a grouped store that have rows."""
        return {path: None for cells in self.tables.values() for path in cells.sample(True, -1)}

    def taken(self, other: "Store", moves: Moves | None = None) -> Delta:
        """The counts of `other` as this store would hold them: all, or those that a mapping names."""
        delta = Delta()
        named, move = (moves, moves.__getitem__) if isinstance(moves, Mapping) else (None, moves)
        for name, cells in other.tables.items():
            if cells.rows and len((table := cells.table(named if other.grouped else None)).rows):
                width = len(self.layout.tables[name])
                if self.grouped and not other.grouped and move:
                    paths = Coded(np.zeros(len(table.rows), bool), [move(())])
                    table = table_of([paths, *keys_of(table, width)], table.rows, table.weight)
                elif other.grouped and not self.grouped:
                    table = without_paths(table, width)
                elif other.grouped and move:
                    table = table._replace(firsts=list(map(move, table.firsts)))
                delta.tables[name] = table
        if moves is None and self.grouped:
            delta.whole = other.histograms
            return delta
        for path in (other.histograms if named is None else named) if other.histograms else ():
            to, held = move(path) if move else path, other.histograms.get(path, {}).items()
            delta.histograms += [(to, name, b.units, Bins.absorb, (b,)) for name, b in held if b.rows]
        return delta

    def pack(self, packer: Packer) -> State:
        tables = {name: packer.put_table(cells.table()) for name, cells in self.tables.items() if cells.rows}
        held = [
            (path, name, b) for path, named in self.histograms.items() for name, b in named.items() if b.rows
        ]
        if not held:
            return {"tables": tables}
        paths, names, histograms = zip(*held, strict=True)
        return {"tables": tables, "paths": paths, "names": names, "bins": pack_bins(histograms, packer)}

    def unpacked(self, packed: State, unpacker: Unpacker) -> Delta:
        """The counts that `pack` gave, ready to be added to a store like this one."""
        delta = Delta({name: self._as_held(name, unpacker.table(t)) for name, t in packed["tables"].items()})
        if "bins" in packed:
            found = zip(packed["paths"], packed["names"], unpack_bins(packed["bins"], unpacker), strict=True)
            for path, name, (units, bins) in found:
                delta.histograms.append((tuple(path), tuple(name), units, Bins.absorb_table, bins))
        return delta

    def _as_held(self, name: str, table: Table) -> Table:
        spelling = self.layout.unanswered
        return table if spelling is None else self._respelt(name, table, spelling, NO_ANSWER)

    def _respelt(self, name: str, table: Table, old: Label, new: Label | None) -> Table:
        columns = self.layout.tables[name][0 if self.grouped else 1 :]
        if new is None or not columns:
            return table
        if len(columns) == 1:
            return table._replace(rests=[_respelt((rest,), columns, old, new)[0] for rest in table.rests])
        return table._replace(rests=[_respelt(rest, columns, old, new) for rest in table.rests])

    def _check_room(self, rows: int, units: int) -> None:
        for name in self.layout.rows:
            rows, units = rows + self.tables[name].rows, units + self.tables[name].units
        check_room(rows, units)


def can_lose(rows: int, units: int, lost_units: int) -> bool:
    """Whether a cell can give up one row of this weight: its rows and its weight must run out together."""
    return units == lost_units if rows == 1 else units > lost_units


def _respelt(
    labels: tuple[Label, ...], columns: tuple[str, ...], old: object, new: Label
) -> tuple[Label, ...]:
    pairs = zip(labels, columns, strict=True)
    return tuple(new if label == old and column == "y_pred" else label for label, column in pairs)
