"""What rows add to the counts. An accumulator says just this, and the store does the rest."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._inputs.batch import Batch
from .._inputs.tables import tabulated
from .._kernels.backend import Bins, partition
from .._kernels.coded import Coded, combined
from .._kernels.fixed_point import to_units
from .._kernels.table import Table

Path = tuple[Any, ...]  # the keys of a row's slices and steps, outermost first; () where there are none
Name = tuple[Any, ...]  # a histogram's name, and its label if there is one for each


class Count:
    """The row counts in the cell of this table that has these labels.

    For a batch the labels are columns. With `rows`, they speak of those rows, each of which may come again.
    """

    __slots__ = ("labels", "rows", "table")

    def __init__(self, table: str, *labels: Any, rows: NDArray[np.int64] | None = None) -> None:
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

    def add(self, entries: Iterable[Entry], batch: Batch, unweighed: Iterable[str]) -> None:
        """Take a batch's entries, in one pass for all its slices and steps."""
        runs = None
        for entry in entries:
            if isinstance(entry, Count):
                assert entry.table not in self.tables, "a batch names each table once"
                if entry.rows is None or len(entry.rows):
                    self.tables[entry.table] = _table(entry, batch, entry.table not in unweighed)
            elif isinstance(entry.by, Coded):
                self.histograms += _scored(entry, batch, _runs(batch, entry.by))
            else:
                runs = runs or _runs(batch, None)
                self.histograms += _scored(entry, batch, runs)


# The rows in order of their histogram, and each one's path, label and end.
_Runs = tuple[NDArray[np.int64] | slice, list[tuple[Any, ...]], list[int]]


def _table(entry: Count, batch: Batch, weighed: bool) -> Table:
    paths, weights, repeats = batch.paths, batch.w if weighed else None, batch.repeats
    if entry.rows is not None:
        paths, weights, repeats = (None if c is None else c[entry.rows] for c in (paths, weights, repeats))  # type: ignore[assignment]
    if paths is None and not entry.labels:
        size = len(batch) if entry.rows is None else len(entry.rows)
        return tabulated([Coded(np.zeros(size, bool), [()])], weights, repeats)
    return tabulated(entry.labels, weights, repeats, paths)


def _runs(batch: Batch, labels: Coded | None) -> _Runs:
    if batch.paths is None and labels is None:
        return slice(None), [((),)], [len(batch)]
    paths = Coded(np.zeros(len(batch), bool), [()]) if batch.paths is None else batch.paths
    codes, keys = combined([paths] if labels is None else [paths, labels])
    order, ends = partition(codes, len(keys))
    return order, keys, ends


def _scored(entry: Score, batch: Batch, runs: _Runs) -> Iterator[Addition]:
    order, keys, ends = runs
    scores, weights = (
        np.ascontiguousarray(entry.score[..., order]),
        None if batch.w is None else batch.w[order],
    )
    sides = (
        entry.positive[..., order] if np.ndim(entry.positive) else np.full(len(batch), bool(entry.positive))
    )
    positive = np.ascontiguousarray(sides).view(np.uint8)
    for (path, *label), start, end in zip(keys, [0, *ends], ends, strict=False):
        rows = slice(start, end)
        own_weights = None if weights is None else weights[rows]
        units = to_units(end - start if own_weights is None else float(own_weights.sum()) * (1 + 1e-12))
        if isinstance(entry.by, range):
            for place, line, flags in zip(entry.by, scores[:, rows], positive[:, rows], strict=True):
                yield path, (entry.histogram, place), units, Bins.add_rows, (line, flags, own_weights)
        else:
            name = (entry.histogram, *label) if label else entry.name
            yield path, name, units, Bins.add_rows, (scores[rows], positive[rows], own_weights)
