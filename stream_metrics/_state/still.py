"""A copy of a state's counts as plain arrays, which is far quicker to make than another store."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Literal

import numpy as np

from .._inputs.tables import without_paths
from .._kernels.backend import Bins
from .._kernels.table import Table
from .accumulator import Accumulator
from .commit import commit
from .entries import Delta, Name, Path
from .leaf import Leaf
from .part_cells import PartCells, Places
from .seam import seam

# Those of a state that never changes need no copy, and a reader of labels alone needs none at all.
Histograms = Literal["copy", "share", "skip"]


class Still:
    """The paths of each table, and then those of the histograms, are numbered one after another.

    So a path may have several numbers, which spares matching them: its keys alone decide its part.
    """

    def __init__(self, state: Accumulator, histograms: Histograms) -> None:
        self.paths: list[Path] = []
        self._first_numbers: dict[str, int] = {}
        # By name: the numbers of the paths that have such a histogram, and each one's.
        self.histograms: dict[Name, tuple[list[int], list[Bins]]] = defaultdict(lambda: ([], []))
        with seam(state).held():
            flat = seam(state).counts()
            self.template, self.layout, self.axes = flat.template, flat.store.layout, flat.axes
            self.expired = seam(state).expired
            self.tables = {name: cells.table() for name, cells in flat.store.tables.items()}
            for table, cells in self.tables.items():
                self._first_numbers[table] = len(self.paths)
                self.paths += cells.firsts
            for path, named in flat.store.histograms.items() if histograms != "skip" else ():
                for name, bins in named.items():
                    if bins.rows:
                        numbers, held = self.histograms[name]
                        numbers.append(len(self.paths))
                        held.append(bins if histograms == "share" else bins.copy())
                        self.paths.append(path)

    def cells(self, name: str) -> PartCells:
        """With a part for each path's number."""
        table, width = self.tables[name], len(self.layout.tables[name])
        return PartCells.of(table, width, len(self.paths), self.numbers(name))

    def numbers(self, name: str) -> Places:
        """Of the path of each of a table's cells."""
        return self.tables[name].first.astype(np.intp) + self._first_numbers[name]


class Dealt:
    """A still's counts, dealt out by a part for each path's number. Those of the part -1 are left out."""

    def __init__(self, still: Still, part_of_path: Places, parts: int) -> None:
        self._still, self._part_of_path, self._parts = still, part_of_path, parts

    def leaf(self, part: int) -> Leaf:
        leaf, delta = self._still.template.empty(), Delta()
        for table, (cells, runs) in self._tables.items():
            if len(runs[part]):
                delta.tables[table] = _some_of(cells, runs[part])
        for name in self._histogram_runs:
            if (bins := self.histogram(part, name)).rows:
                delta.histograms.append(((), name, bins.units, Bins.absorb, (bins,)))
        commit(leaf._store.plan(delta))
        return leaf

    def histogram(self, part: int, name: Name) -> Bins:
        most, runs = self._still.layout.histograms[name[0]], self._histogram_runs.get(name)
        return _pooled(
            most, map(self._still.histograms[name][1].__getitem__, runs[part].tolist()) if runs else ()
        )

    @cached_property
    def _histogram_runs(self) -> dict[Name, list[Places]]:
        return {
            name: self._runs(self._part_of_path[numbers])
            for name, (numbers, _) in self._still.histograms.items()
        }

    @cached_property
    def _tables(self) -> dict[str, tuple[Table, list[Places]]]:
        still = self._still
        return {
            name: (
                without_paths(table, len(still.layout.tables[name])),
                self._runs(self._part_of_path[still.numbers(name)]),
            )
            for name, table in still.tables.items()
            if len(table.rows)
        }

    def _runs(self, part: Places) -> list[Places]:
        """For each part, the places that have it."""
        order = np.argsort(part, kind="stable")
        return np.split(order, part[order].searchsorted(np.arange(self._parts)))[1:]


def _pooled(most: int, histograms: Iterable[Bins]) -> Bins:
    pooled = Bins(most)
    for bins in histograms:
        pooled.absorb(bins)
    return pooled


def _some_of(table: Table, cells: Places) -> Table:
    """Of a table without paths, whose two parts of a key have one code. Keys that are not used go."""
    codes = table.rest[cells]
    firsts, rests = table.firsts, table.rests
    if len(cells) < len(rests):
        firsts, rests = ([keys[code] for code in codes.tolist()] for keys in (firsts, rests))
        codes = np.arange(len(cells), dtype=np.int32)
    weight = None if table.weight is None else table.weight[cells]
    return Table(firsts, codes, rests, codes, table.rows[cells], weight)


def pooled_cells(state: Accumulator) -> Leaf:
    """`pooled` without the histograms. That is far quicker, and tells as well whether labels go together."""
    with seam(state).held():
        flat = seam(state).counts()
        widths = {name: len(columns) for name, columns in flat.store.layout.tables.items()}
        tables = {
            name: without_paths(c.table(), widths[name]) for name, c in flat.store.tables.items() if c.rows
        }
    commit(flat.template._store.plan(Delta(tables)))
    return flat.template
