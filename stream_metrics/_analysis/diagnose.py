"""Where a metric got worse, and since when."""

import math
from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._errors import Refusal, listed, quoted
from .._formulas import curves, trials
from .._formulas.intervals import risk_of
from .._formulas.matrices import Array
from .._formulas.metric import Counts, split_name, unanswered_negatives
from .._formulas.overall import PROPORTIONS
from .._formulas.segments import worsened
from .._inputs.labels import NO_ANSWER, Label, required_label
from .._state.about import about
from .._state.accumulator import Accumulator
from .._state.census import Census, Parts
from .._state.part_cells import PartCells
from .._state.readings import Readings

MOST_PLACES = 2_000_000  # slices times steps; past it, neighbouring steps are joined


class Finding(NamedTuple):
    by: dict[str, Label | None]
    since: datetime
    before: float
    after: float
    rows: int  # of the segment, since then
    log_p: float  # the lower, the surer


def diagnose(
    state: Accumulator, metric: str, *, false_alarm: float = 0.05, pos_label: Any = None
) -> list[dict[str, Any]]:
    """The segments of a window's slices in which a metric got worse, the surest first.

    Each is a dict of ``by`` (its keys for up to three slice names; ``{}`` is everywhere), ``since`` (the
    start of its first bad step), its values ``before`` and ``after``, and its ``rows`` since then.

    Args:
        state: A TimeWindow, with or without slices, or a monitor's snapshot of one.
        metric: One that an Alarm takes, or "roc_auc". "prevalence" and "selection_rate" may move either way.
        false_alarm: The chance of any finding where nothing changed, at one look. To look after every step,
            divide it by the number of the window's steps.
        pos_label: The positive class, in place of the accumulator's.
    """
    risk = risk_of(false_alarm)
    census = Census(state, None if pos_label is None else required_label(pos_label, "pos_label"))
    if not census.timed:
        raise ValueError(
            f"{state!r} has no steps of time; count the rows in a TimeWindow, or give two states to explain."
        )
    found = findings(census.split(), census.whole, metric, risk)
    return [{name: value for name, value in each._asdict().items() if name != "log_p"} for each in found]


def can_diagnose(readings: Readings, metric: str) -> bool:
    """Whether these counts have what `findings` needs for this metric."""
    name, implied = split_name(metric)
    holder = readings.holder(metric)
    if implied or holder.models:
        return False
    if name == "roc_auc":
        return holder.bins is not None
    has_cells = holder.predicted_in if name == "selection_rate" else holder.outcomes_in
    return name in PROPORTIONS and has_cells is not None


def findings(parts: Parts, readings: Readings, metric: str, risk: float) -> list[Finding]:
    """`parts` are split by slice and step, and `readings` are those of all their rows, or of one model's."""
    if not can_diagnose(readings, metric):
        known = [name for name in (*PROPORTIONS, "roc_auc") if can_diagnose(readings, name)]
        remedy = f"give one of {listed(known, 40)}" if known else "count one model, with one label a row"
        raise ValueError(f"diagnose cannot look for changes in {quoted(metric)} of these counts; {remedy}.")
    name, holder = split_name(metric)[0], readings.holder(metric)
    if not len(parts):
        return []
    grid = _Grid(parts)
    hits, misses, value_of = _ranked(grid, holder) if name == "roc_auc" else _counted(grid, holder, name)
    traits = about(name)
    sides = [(misses, hits), (hits, misses)]
    sides = [sides[not traits.bigger_is_better]] if traits.has_direction else sides
    found = []
    for segment in (each for side in sides for each in worsened(grid.keys, *side, risk / len(sides))):
        inside, is_later = segment.slices[grid.slice], grid.column >= segment.start
        later = np.flatnonzero(inside & is_later)
        first = int(later[grid.step[later].argmin()])
        by = {parts.names[place]: parts.keys[first][place] for place in segment.names}
        values = value_of(inside & ~is_later), value_of(inside & is_later)
        since = parts.starts[first]
        assert since is not None
        found.append(Finding(by, since, *values, int(parts.rows[later].sum()), segment.log_p))
    return sorted(found, key=lambda finding: finding.log_p)


class _Grid:
    """The parts laid out with a line for each slice, and a column for each step that has rows."""

    def __init__(self, parts: Parts) -> None:
        self.parts, self.step = parts, np.unique(parts.steps, return_inverse=True)[1]
        codes = np.array([_numbered(keys) for keys in parts.columns.values()], int).reshape(-1, len(parts))
        is_first = np.append(True, np.diff(codes).any(axis=0))  # A slice's parts are next to each other.
        self.slice, self.keys = is_first.cumsum() - 1, codes.T[is_first]
        self.column = self.step // math.ceil(len(self.keys) * (self.step.max() + 1) / MOST_PLACES)
        self.shape = len(self.keys), int(self.column.max()) + 1

    @cached_property
    def place(self) -> Array:
        return np.asarray(self.slice * self.shape[1] + self.column)

    def summed(self, cells: PartCells, amounts: Array) -> Array:
        return np.bincount(self.place[cells.part], amounts, math.prod(self.shape)).reshape(self.shape)


def _numbered(keys: list[Any]) -> list[int]:
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return list(map(numbers.__getitem__, keys))


class _Trials(NamedTuple):
    hits: Array
    misses: Array
    value_of: Callable[[Array], float]  # the parts in a mask, pooled


def _counted(grid: _Grid, readings: Readings, name: str) -> _Trials:
    read = readings.outcomes_in or readings.predicted_in
    assert read is not None
    cells, metric = read(grid.parts), PROPORTIONS[name]
    if np.isnan(cells.squares).any():
        raise ValueError("These counts do not say how much their weights vary; count the rows again.")
    binomial, (true, pred) = metric.binomial, (cells.labels[0], cells.labels[-1])
    assert binomial is not None
    if name == "accuracy":
        is_hit = true == pred
        is_miss = ~is_hit
    elif (positive := readings.positive) is None:
        cause = f"None of the labels ({listed(readings.labels)}) is known to be the positive one"
        raise Refusal(cause, "name it with pos_label=", "pos_label")
    else:
        readings.value(name)  # It refuses, or warns of, a positive class that is none of the labels.
        is_true, is_flagged, is_silent = true.equals(positive), pred.equals(positive), pred.equals(NO_ANSWER)
        counts = Counts(*np.equal.outer(range(4), ~is_true + 2 * ~is_flagged).astype(int))
        classes = len(true.distinct()[1]) if is_silent.any() else 0
        unanswered = unanswered_negatives(1 * (is_silent & is_true), is_silent, classes)
        is_hit, is_miss = binomial.split(metric.view(counts, unanswered))
    sums = [
        grid.summed(cells, each * side)
        for each in (cells.weight, cells.squares)
        for side in (is_hit, is_miss)
    ]
    by_part = np.array([cells.total_weight(side) for side in (is_hit, is_miss)])

    def value_of(chosen: Array) -> float:
        hits, misses = by_part[:, chosen].sum(axis=1)
        return float(binomial.to_value(hits / (hits + misses)))

    hits, misses = trials.of_weights(*sums) if cells.weighted else sums[:2]
    return _Trials(hits, misses, value_of)


def _ranked(grid: _Grid, readings: Readings) -> _Trials:
    if readings.is_weighted:
        raise ValueError("These scores are weighted, so their AUC has no variance; count them unweighted.")
    tables = [bins.table() for bins in grid.parts.histograms(readings.histogram)]
    edges, rows = (np.concatenate([table[column] for table in tables]) for column in (0, 1))
    part = np.repeat(np.arange(len(tables)), [len(table[0]) for table in tables])
    scores, rank = np.unique(edges, return_inverse=True)
    bins, bin_of = np.unique(grid.place[part] * len(scores) + rank, return_inverse=True)
    in_bins = np.array([np.bincount(bin_of, side, len(bins)) for side in rows.T])

    def value_of(chosen: Array) -> float:
        kept = chosen[part]
        negative, positive = (np.bincount(rank[kept], side, len(scores))[::-1] for side in rows[kept].T)
        return curves.roc_auc(negative.astype(np.int64), positive.astype(np.int64))

    return _Trials(*trials.of_ranks(grid.shape, bins // max(len(scores), 1), in_bins), value_of)
