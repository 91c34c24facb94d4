"""What rows add to the counts. An accumulator says just this, and the store does the rest."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._inputs.batch import Batch
from .._inputs.tables import table_of, tabulated
from .._inputs.weights import check_room
from .._kernels.backend import Bins, partition
from .._kernels.coded import Coded, Rows, combined
from .._kernels.fixed_point import ONE, Floats, to_units
from .._kernels.table import Table

Column = TypeVar("Column", Floats, NDArray[np.int64], Coded)
Path = tuple[Any, ...]  # the keys of a row's slices and steps, outermost first; () where there are none
Name = tuple[Any, ...]  # a histogram's name, and its label if there is one for each


class Count:
    """The row counts in the cell of this table that has these labels.

    For a batch the labels are columns. With `rows`, they speak of those rows: a mask, or positions
    that may come again.
    """

    __slots__ = ("labels", "rows", "table")

    def __init__(self, table: str, *labels: Any, rows: NDArray[np.int64 | np.bool_] | None = None) -> None:
        self.table, self.labels, self.rows = table, labels, rows


class Score(NamedTuple):
    """The row's score goes in this histogram, on one of its two sides. With `by`, each label has its own.

    For a batch, `by` may also be a range, and `score` and `positive` then have a line of rows for each of it.
    """

    histogram: str
    score: Any
    positive: Any = False
    by: Any = None

    @property
    def name(self) -> Name:
        return (self.histogram,) if self.by is None else (self.histogram, self.by)


Entry = Count | Score


# A histogram's path and name, the units of weight that it gains, and the method and arguments that add them.
Addition = tuple[Path, Name, int, Callable[..., None], tuple[Any, ...]]


@dataclass(slots=True)
class Delta:
    """Counts on their way into a store, from a batch or from another store."""

    tables: dict[str, Table] = field(default_factory=dict)
    histograms: list[Addition] = field(default_factory=list)
    whole: dict[Path, dict[Name, Bins]] = field(default_factory=dict)  # another store's, unmoved

    def add(self, entries: Iterable[Entry], batch: Batch, unweighed: Iterable[str]) -> None:
        """Take a batch's entries, in one pass for all its slices and steps."""
        if batch.w is not None and batch.repeats is not None:  # before a sum can wrap around
            check_room(0, _most_units(len(batch), batch.w, batch.repeats))
        runs = None
        for entry in entries:
            if isinstance(entry, Count):
                assert entry.table not in self.tables, "a batch names each table once"
                if table := _table(entry, batch, entry.table not in unweighed):
                    self.tables[entry.table] = table
            elif isinstance(entry.by, Coded):
                self.histograms += _scored(entry, batch, _runs(batch, entry.by))
            else:
                runs = runs or _runs(batch, None)
                self.histograms += _scored(entry, batch, runs)


# The rows in order of their histogram, and each one's path, label and end.
_Runs = tuple[NDArray[np.int64] | slice, list[tuple[Any, ...]], list[int]]


def _table(entry: Count, batch: Batch, weighed: bool) -> Table | None:
    """None if no row counts. In a table that is weighed, a row without weight does not."""
    paths, weights, repeats, size = batch.paths, batch.w if weighed else None, batch.repeats, len(batch)
    if (rows := entry.rows) is not None:
        paths, weights, repeats = _taken(paths, rows), _taken(weights, rows), _taken(repeats, rows)
        size = int(np.count_nonzero(rows)) if rows.dtype == bool else len(rows)
    if not size:
        return None
    labels = entry.labels or ([Coded(np.zeros(size, bool), [()])] if paths is None else [])
    if weighed and batch.sums is not None and repeats is not None:
        sums = batch.sums if rows is None else batch.sums[rows]
        return table_of([*([] if paths is None else [paths]), *labels], repeats, sums)
    table = tabulated(labels, weights, repeats, paths)
    return table if len(table.rows) else None


def _runs(batch: Batch, labels: Coded | None) -> _Runs:
    if batch.paths is None and labels is None:
        return slice(None), [((),)], [len(batch)]
    paths = Coded(np.zeros(len(batch), bool), [()]) if batch.paths is None else batch.paths
    codes, keys = combined([paths] if labels is None else [paths, labels])
    order, ends = partition(codes, len(keys))
    return order, keys, ends


def _scored(entry: Score, batch: Batch, runs: _Runs) -> Iterator[Addition]:
    order, keys, ends = runs
    scores = np.ascontiguousarray(entry.score[..., order])
    weights, repeats = _taken(batch.w, order), _taken(batch.repeats, order)
    sides = (
        entry.positive[..., order] if np.ndim(entry.positive) else np.full(len(batch), bool(entry.positive))
    )
    positive = np.ascontiguousarray(sides).view(np.uint8)
    for (path, *label), start, end in zip(keys, [0, *ends], ends, strict=False):
        rows = slice(start, end)
        amounts = _taken(weights, rows), _taken(repeats, rows)
        units = _most_units(end - start, *amounts)
        if isinstance(entry.by, range):
            for place, line, flags in zip(entry.by, scores[:, rows], positive[:, rows], strict=True):
                yield path, (entry.histogram, place), units, Bins.add_rows, (line, flags, *amounts)
        else:
            name = (entry.histogram, *label) if label else entry.name
            yield path, name, units, Bins.add_rows, (scores[rows], positive[rows], *amounts)


def _taken(column: Column | None, rows: Rows) -> Column | None:
    return None if column is None else column[rows]


def _most_units(size: int, weights: Floats | None, repeats: NDArray[np.int64] | None) -> int:
    """The weight of some rows, or a hair more."""
    if weights is None:
        return ONE * (size if repeats is None else int(repeats.sum()))
    return to_units(float((weights if repeats is None else weights * repeats).sum()) * (1 + 1e-12))
