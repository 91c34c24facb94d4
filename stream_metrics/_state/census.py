"""The one reader of a state of any shape: all its rows, or its slices and steps side by side."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from datetime import datetime
from functools import cached_property
from operator import itemgetter
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._errors import listed, quoted
from .._inputs.labels import Label
from .._kernels.backend import Bins
from .._kernels.fixed_point import Floats
from .accumulator import Accumulator, in_order
from .description import TimeAxis
from .entries import Path
from .leaf import Leaf
from .part_cells import PartCells, Places, distinct
from .readings import USUAL, Readings
from .still import Dealt, Histograms, Still
from .store import SKIPPED, WEIGHTLESS

T = TypeVar("T")
Key = tuple[Label | None, ...]
Spelling = Callable[[Label | None], str]


class Census:
    """A state at one moment, while other threads go on counting.

    Attributes:
        whole: All its rows. Every part is read by the same rules, so none has a positive class of its own.
        window: The axis of its steps; with windows inside each other, the innermost.
    """

    def __init__(
        self, state: Accumulator, pos_label: Label | None = None, histograms: Histograms = "copy"
    ) -> None:
        if not isinstance(state, Accumulator):
            raise TypeError(
                f"{quoted(state)} is no accumulator; give one, bare or wrapped, or a monitor's snapshot()."
            )
        self._still = still = Still(state, histograms)
        self.expired = still.expired
        self._cells: dict[str, PartCells] = {}
        self._kept = np.ones(len(still.paths), bool)
        self._slices: dict[str, _Column] = {}
        self._steps: _Column | None = None
        self.window: TimeAxis | None = None
        place = 0
        for axis in still.axes:
            self._slices |= {name: _Column(still.paths, place + own) for own, name in enumerate(axis.names)}
            if isinstance(axis, TimeAxis):
                self.window, self._steps = axis, _Column(still.paths, place)
            place += axis.width
        self.slice_names, self.timed = tuple(self._slices), self.window is not None
        leaf = self._pooled()
        self.whole: Readings = leaf._readings(leaf, pos_label)

    @property
    def steps(self) -> list[int]:
        """The numbers of the steps that have rows, oldest first."""
        return [] if self._steps is None else self._steps.keys_at(np.unique(self._steps.codes[self._kept]))

    def before(self, step: int) -> Self:
        """The rows of the steps before this one."""
        assert self._steps is not None
        earlier = copy(self)
        earlier._kept = self._kept & (self._steps.codes < np.searchsorted(self._steps.keys, step))
        earlier.whole = self.whole.of_part(earlier._pooled())
        return earlier

    def split(self, by: Sequence[str] | None = None, *, steps: bool = True) -> "Parts":
        """A part for each slice and step that has rows, pooled over the slice names that `by` leaves out.

        They are in the order of their keys, and then of time. With nothing to split by, there is always one.
        """
        names = self.slice_names if by is None else tuple(by)
        if unknown := [name for name in names if name not in self._slices]:
            raise ValueError(f"The rows are sliced by [{listed(self.slice_names)}], not {listed(unknown)}.")
        return self._split(names, [self._slices[name] for name in names] + [self._steps] * steps)

    def nested(self) -> "Parts":
        """Each slice in each step, in the order of the wrappers from the outside in."""
        columns = filter(None, [*self._slices.values(), self._steps])
        return self._split(self.slice_names, sorted(columns, key=lambda column: column.place))

    def _split(self, names: tuple[str, ...], in_turn: "Sequence[_Column | None]") -> "Parts":
        columns = list(filter(None, in_turn))
        part, codes = np.zeros(np.count_nonzero(self._kept), np.intp), list[Places]()
        for column in columns:
            width, earlier = len(column.keys), len(codes[0]) if codes else 1
            found, part = distinct(part * width + column.codes[self._kept], earlier * width)
            codes = [*(own[found // width] for own in codes), found % width]
        keys = {column: column.keys_at(own) for column, own in zip(columns, codes, strict=True)}
        size, part_of_path = len(codes[0]) if codes else 1, np.full(len(self._kept), -1)
        part_of_path[self._kept] = part
        steps = keys[self._steps] if self._steps in keys else [None] * size
        return Parts(self, {name: keys[self._slices[name]] for name in names}, steps, part_of_path)

    def split_like(self, other: "Parts") -> "Parts":
        """Into the parts of another state with the same wrappers. Rows that fit none are left out."""
        own = self.split(other.names, steps=any(step is not None for step in other.steps[:1]))
        own = own.respelt(other.spell) if other.spell else own
        places = {key: place for place, key in enumerate(zip(other.keys, other.steps, strict=True))}
        moves = [places.get(key, -1) for key in zip(own.keys, own.steps, strict=True)]
        return own.moved(moves, other.columns, other.steps)

    @property
    def newest_step_end(self) -> float | None:
        """In seconds since 1970. It is 0 for a window without rows, and None without a window."""
        if self.window is None:
            return None
        return self.window.start_of(steps[-1] + 1).timestamp() if (steps := self.steps) else 0

    def _cells_of(self, table: str) -> PartCells:
        if table not in self._cells:
            self._cells[table] = self._still.cells(table)
        return self._cells[table]

    def _pooled(self) -> Leaf:
        return Dealt(self._still, self._kept.astype(np.intp) - 1, 1).leaf(0)


class _Column:
    """One place of every path: the distinct keys in order, and each path's place among them."""

    def __init__(self, paths: list[Path], place: int) -> None:
        self.place, column = place, list(map(itemgetter(place), paths))
        self.keys = sorted(set(column), key=lambda key: in_order((key,)))
        places = {key: place for place, key in enumerate(self.keys)}
        self.codes = np.fromiter(map(places.__getitem__, column), np.intp, len(column))

    def keys_at(self, codes: Places) -> list[Any]:
        return list(map(self.keys.__getitem__, codes.tolist()))


class Parts:
    """Slices, steps or both, side by side. Each array that it gives has an item for each part.

    A leaf's `Readings` work a metric out for all the parts at once. Where they do not, each part is made
    into a leaf and asked, so a new accumulator needs nothing for this.

    Attributes:
        columns: By slice name, each part's key.
        steps: The number of each part's step, or None where the steps are pooled.
    """

    spell: Spelling | None = None

    def __init__(
        self, census: Census, columns: dict[str, list[Any]], steps: list[Any], part_of_path: Places
    ) -> None:
        self.census, self.whole, self.columns, self.steps = census, census.whole, columns, steps
        self.names, self._part_of_path = tuple(columns), part_of_path
        self._dealt = Dealt(census._still, part_of_path, len(steps))
        self._cells: dict[str, PartCells] = {}
        self._results: dict[object, Any] = {}
        self._values: dict[str, Floats] = {}
        self._ends: dict[str, Floats] = {}

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, chosen: Sequence[int] | Places) -> "Parts":
        """These parts alone, in this order. None may come twice."""
        places, moves = np.asarray(chosen, np.intp), np.full(len(self), -1)
        moves[places] = np.arange(len(places))
        columns = {name: [keys[i] for i in places.tolist()] for name, keys in self.columns.items()}
        parts = self.moved(moves, columns, [self.steps[i] for i in places.tolist()])
        parts._values = {name: values[places] for name, values in self._values.items()}
        parts._ends = {name: ends[:, places] for name, ends in self._ends.items()}
        return parts

    def respelt(self, spell: Spelling) -> "Parts":
        """With keys as text. Those that then read alike, such as 1 and "1", are pooled."""
        spelt = zip(*(map(spell, keys) for keys in self.columns.values()), self.steps, strict=True)
        places: dict[tuple[Any, ...], int] = {}
        moves = [places.setdefault(key, len(places)) for key in spelt]
        columns = {name: [key[place] for key in places] for place, name in enumerate(self.names)}
        parts = self.moved(moves, columns, [key[-1] for key in places])
        parts.spell = spell
        return parts

    def moved(
        self, moves: Sequence[int] | Places, columns: dict[str, list[Any]], steps: list[Any]
    ) -> "Parts":
        """Other parts, into which each of these goes as `moves` says; with -1, into none."""
        parts = Parts(self.census, columns, steps, np.append(moves, -1).astype(np.intp)[self._part_of_path])
        parts.spell = self.spell
        return parts

    @cached_property
    def keys(self) -> list[Key]:
        return list(zip(*self.columns.values(), strict=True)) if self.names else [()] * len(self)

    def by(self, place: int) -> dict[str, Label | None]:
        return {name: keys[place] for name, keys in self.columns.items()}

    @cached_property
    def starts(self) -> list[datetime | None]:
        window = self.census.window
        starts = {step: window.start_of(step) for step in set(self.steps) - {None}} if window else {}
        return list(map(starts.get, self.steps))

    @cached_property
    def rows(self) -> NDArray[np.int64]:
        """The rows counted."""
        tables = (*self.census._still.layout.rows, WEIGHTLESS)
        return np.asarray(np.sum([self.cells(table).total_rows() for table in tables], axis=0))

    @property
    def skipped(self) -> NDArray[np.int64]:
        return self.cells(SKIPPED).total_rows()

    def metrics(self, names: Sequence[str]) -> dict[str, Floats]:
        """What `get` gives for each part, or NaN where it refuses. To check a name, ask `whole`."""
        if new := [name for name in names if name not in self._values]:
            self._values.update(zip(new, self.whole.values_in(self, new), strict=True))
        return {name: self._values[name] for name in names}

    def intervals(self, names: Sequence[str]) -> dict[str, Floats]:
        """The low ends of the parts' 95% intervals, and then the high ones; NaN where there is none."""
        if new := [name for name in names if name not in self._ends]:
            self._ends.update(zip(new, self.whole.ends_in(self, new, USUAL), strict=True))
        return {name: self._ends[name] for name in names}

    def with_ends(self, name: str) -> Floats:
        """A line of values, one of low ends and one of high ends."""
        return np.vstack([self.metrics([name])[name], self.intervals([name])[name]])

    def remembered(self, work: "Callable[[Parts], T]") -> T:
        """What `work` gives for these parts, which is worked out once."""
        if work not in self._results:
            self._results[work] = work(self)
        result: T = self._results[work]
        return result

    def cells(self, table: str) -> PartCells:
        if table not in self._cells:
            self._cells[table] = self.census._cells_of(table).regrouped(len(self), self._part_of_path)
        return self._cells[table]

    def histograms(self, *name: Any) -> Iterator[Bins]:
        """Each part's in turn, by the histogram's name and, if there is one for each, its label."""
        return (self._dealt.histogram(place, name) for place in range(len(self)))

    def reading(self, place: int) -> Readings:
        """One part as a leaf of its own, which is slow for many."""
        return self.whole.of_part(self._dealt.leaf(place))
