"""Counts in named tables and histograms. In a wrapper, one store holds those of all the slices and steps."""

import struct
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._inputs.labels import Label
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
Moves = Mapping[Path, Path]  # where the counts under each path go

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
    """

    tables: Mapping[str, tuple[str, ...]]
    rows: tuple[str, ...]
    histograms: Mapping[str, int] = {}
    unweighed: frozenset[str] = frozenset()

    def with_uncounted(self) -> "Layout":
        """With the two tables that every accumulator has, for rows without a label or without weight."""
        tables = {**self.tables, SKIPPED: (), WEIGHTLESS: ()}
        return self._replace(tables=tables, unweighed=self.unweighed | {SKIPPED, WEIGHTLESS})


class Store:
    """If it is `grouped`, each cell's key starts with its path. Methods that plan leave it as it is."""

    __slots__ = ("grouped", "histograms", "layout", "tables")

    def __init__(self, layout: Layout, guard: Guard, grouped: bool = False) -> None:
        self.layout, self.grouped = layout, grouped
        self.tables = {name: Cells(guard) for name in layout.tables}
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

    def key(self, path: Path, labels: tuple[Label, ...]) -> tuple[Any, Any]:
        return split_key((path, *labels) if self.grouped else labels)

    def bins(self, name: Name, path: Path = ()) -> Bins:
        """A histogram, made if need be: nothing tells an empty one from none."""
        try:
            return self.histograms[path][name]
        except KeyError:
            made = Bins(self.layout.histograms[name[0]])
            return self.histograms.setdefault(path, {}).setdefault(name, made)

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
                first, rest = self.key(path, entry.labels)
                if not self.tables[entry.table].knows(() if self.grouped else (first,), (rest,)):
                    found.setdefault(entry.table, []).append((first, rest))
        return {name: Table.of_keys(keys) for name, keys in found.items()}

    def holds(self, path: Path, entries: Iterable[Entry], weight: float) -> bool:
        """Whether a row with these entries could be among those counted."""
        units = to_units(weight)
        for entry in entries:
            if isinstance(entry, Count):
                cell = self.tables[entry.table].cell(*self.key(path, entry.labels))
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
                amount = sign * ONE if entry.table in unweighed else units
                if entry.table in rows:
                    self._check_room(sign, amount)
                steps.append(
                    partial(self.tables[entry.table].add, *self.key(path, entry.labels), sign, amount)
                )
            else:
                bins = self.bins(entry.name, path)
                check_room(0, bins.units + units)
                steps.append(partial(bins.add, entry.score, entry.positive, weight, sign))
        return steps

    def plan(self, delta: Delta) -> Steps:
        steps: Steps = []
        rows = units = 0
        for table_name, table in delta.tables.items():
            steps.append(partial(self.tables[table_name].add_table, table))
            if table_name in self.layout.rows:
                more_rows, more_units = table.totals()
                rows, units = rows + more_rows, units + more_units
        self._check_room(rows, units)
        if not delta.histograms:
            return steps
        after: dict[Bins, int] = {}  # the units of weight that each histogram would hold
        for path, name, units, add, arguments in delta.histograms:
            bins = self.bins(name, path)
            after[bins] = after.get(bins, bins.units) + units
            steps.append(partial(add, bins, *arguments))
        check_room(0, max(after.values()))
        return steps

    def plan_drop(self, paths: Collection[Path] | None = None) -> Steps:
        """Take away the counts under these paths, or all."""
        steps: Steps = [partial(cells.drop, paths) for cells in self.tables.values()]
        if self.grouped:
            return [*steps, removal(self.histograms, self.histograms if paths is None else paths)]
        # Emptied and not removed, since their owner holds them.
        return steps + [bins.clear for bins in self.histograms.get((), {}).values()]

    def taken(self, other: "Store", moves: Moves | None = None) -> Delta:
        """The counts of `other`, or those that `moves` names, as this store would hold them."""
        delta = Delta()
        for name, cells in other.tables.items():
            if cells.rows and len((table := cells.table(moves if other.grouped else None)).rows):
                width = len(self.layout.tables[name])
                if self.grouped and not other.grouped and moves:
                    paths = Coded(np.zeros(len(table.rows), bool), [moves[()]])
                    table = table_of([paths, *keys_of(table, width)], table.rows, table.weight)
                elif other.grouped and not self.grouped:
                    table = without_paths(table, width)
                elif moves:
                    table = table._replace(firsts=[moves[path] for path in table.firsts])
                delta.tables[name] = table
        for path in (other.histograms if moves is None else moves) if other.histograms else ():
            to = path if moves is None else moves[path]
            held = other.histograms.get(path, {}).items()
            delta.histograms += [(to, name, b.units, Bins.absorb, (b,)) for name, b in held if b.rows]
        return delta

    def pack(self, packer: Packer) -> State:
        put, narrowly, tables = packer.put, packer.put_narrowly, {}
        for name, cells in self.tables.items():
            if cells.rows:
                t = cells.table()
                arrays = narrowly(t.first), narrowly(t.rest), narrowly(t.rows), put(t.weight)
                tables[name] = [_turned(t.firsts, packer), _turned(t.rests, packer), *arrays]
        held = [
            (path, name, b) for path, named in self.histograms.items() for name, b in named.items() if b.rows
        ]
        if not held:
            return {"tables": tables}
        paths, names, histograms = zip(*held, strict=True)
        return {"tables": tables, "paths": paths, "names": names, "bins": pack_bins(histograms, packer)}

    def unpacked(self, packed: State, unpacker: Unpacker) -> Delta:
        """The counts that `pack` gave, ready to be added to a store like this one."""
        get, delta = unpacker.get, Delta()
        for name, (firsts, rests, first, rest, rows, weight) in packed["tables"].items():
            firsts, rests = _turned_back(firsts, unpacker), _turned_back(rests, unpacker)
            amounts = get(rows, np.int64), get(weight, np.uint64)
            delta.tables[name] = Table(firsts, get(first, np.int32), rests, get(rest, np.int32), *amounts)
        if "bins" in packed:
            found = zip(packed["paths"], packed["names"], unpack_bins(packed["bins"], unpacker), strict=True)
            for path, name, (units, table) in found:
                delta.histograms.append((tuple(path), tuple(name), units, Bins.absorb_table, table))
        return delta

    def _check_room(self, rows: int, units: int) -> None:
        for name in self.layout.rows:
            rows, units = rows + self.tables[name].rows, units + self.tables[name].units
        check_room(rows, units)


def can_lose(rows: int, units: int, lost_units: int) -> bool:
    """Whether a cell can give up one row of this weight: its rows and its weight must run out together."""
    return units == lost_units if rows == 1 else units > lost_units


def _turned(keys: list[Any], packer: Packer) -> Any:
    """Tuples as columns, and those of integers as arrays: each is several times as quick as JSON's lists."""

    def packed(place: int) -> Any:
        column = [key[place] for key in keys]
        try:
            return {"array": packer.put(np.frombuffer(struct.pack(f"{len(column)}q", *column), np.int64))}
        except struct.error:
            return column

    return {"columns": list(map(packed, range(len(keys[0]))))} if isinstance(keys[0], tuple) else keys


def _turned_back(saved: Any, unpacker: Unpacker) -> list[Any]:
    if not isinstance(saved, dict):
        return list(saved)
    columns = [unpacker.get(c["array"]).tolist() if isinstance(c, dict) else c for c in saved["columns"]]
    return list(zip(*columns, strict=True)) or [()]
