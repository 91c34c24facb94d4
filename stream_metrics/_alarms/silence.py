"""Whether predictions, labels or an alarm's trials have stopped, everywhere or in a slice that was steady."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from .._inputs.labels import Label
from .._inputs.times import DAY
from .alarm_view import AlarmView
from .blocks import EARLIEST, HOUR, BlockCells
from .decoded import DecodedCells
from .evidence import NO_TRIAL, Ints, Mask, grouped, runs

WEEK = 7 * DAY
ROWS_EXPECTED = 20
_STEADY_BLOCKS = 3
_LONG_WEEKEND = 3 * DAY

By = dict[str, Label | None]


class Silence(NamedTuple):
    """`last` is the time of the last such prediction, or EARLIEST if none is held."""

    of: Literal["predictions", "labels", "trials"]
    by: By
    last: int
    predicted: Label | None = None
    """The predicted label, if only its rows lack labels."""
    metric: str | None = None
    """The metric, if labels come and none counts towards it."""

    @property
    def name(self) -> str:
        return json.dumps([self.metric or self.of, self.by])

    def is_among(self, known: Mapping[str, int]) -> bool:
        """Whether it is one of these, which have their `last` by their name, and has had no row since."""
        return self.name in known and self.last <= known[self.name]


class _Blocks:
    """Some cells' blocks, in order."""

    def __init__(self, cells: BlockCells, chosen: Ints) -> None:
        firsts, _ = runs(cells.start[chosen])
        self.rows = np.add.reduceat(cells.rows[chosen], firsts)
        self.newest = np.maximum.reduceat(cells.newest[chosen], firsts)
        self.last = int(self.newest.max(initial=EARLIEST))
        self._written = np.maximum.reduceat(cells.written[chosen], firsts)
        # A block of a day is taken to have rows from its first hour on.
        self.gaps = np.minimum(self.newest, cells.start[chosen[firsts]] + HOUR)[1:] - self.newest[:-1]

    @property
    def is_steady(self) -> bool:
        return len(self.rows) >= _STEADY_BLOCKS and self.rows.sum() >= ROWS_EXPECTED

    def lags(self) -> Ints:
        """How long after each gap its next rows were written, as where a nightly job records them."""
        written = np.minimum.accumulate(self._written[::-1])[::-1]  # One straggler makes no lag.
        lags, pauses = (written - self.newest)[1:].clip(0), np.diff(written)
        # History that is loaded in a few sittings is far older than the pauses, but its lag does not recur.
        last = lags[pauses > HOUR // 2][-_STEADY_BLOCKS:]
        usual = last.min() if len(last) == _STEADY_BLOCKS else 0
        return np.asarray(np.minimum(lags, np.maximum(2 * pauses, usual)))

    def is_silent(self, until: int, first: int, gaps: Ints) -> bool:
        """For over twice the longest gap. Until a week has been seen, the next gap may be a weekend."""
        least = _LONG_WEEKEND if until - first < WEEK else 0
        return until - self.last > max(2 * int(gaps.max(initial=0)), least)


def silences(
    decoded: DecodedCells, views: Sequence[AlarmView], first_young: int, clock: int
) -> list[Silence]:
    """Where something has stopped everywhere, no slice is named."""
    cells, mature = decoded.cells, decoded.cells.start < first_young
    alone = [(name,) for name in decoded.template.slice_names]
    groupings = dict.fromkeys(alone + [view.rule.slice_names for view in views if view.rule.slice_names])
    slices = [one for names in groupings for one in _slices(decoded, names)]
    of_labels = list(_of_labels(decoded, slices, views, mature)) or list(_of_trials(decoded, views, mature))
    return [*_of_predictions(cells, slices, clock), *of_labels]


def _slices(decoded: DecodedCells, names: Sequence[str]) -> list[tuple[By, Ints]]:
    """Each with its cells."""
    codes, keys = decoded.slices(names)
    return [(dict(zip(names, keys[code], strict=True)), own) for code, own in grouped(codes)]


def _of_predictions(cells: BlockCells, slices: list[tuple[By, Ints]], clock: int) -> Iterator[Silence]:
    served = cells.served & (cells.newest <= clock + DAY)
    if not len((whole := _Blocks(cells, np.flatnonzero(served))).rows):
        return

    def has_stopped(blocks: _Blocks, until: int) -> bool:
        expected = int(blocks.rows.sum()) * (until - blocks.last) / max(blocks.last - int(whole.newest[0]), 1)
        gaps = blocks.gaps + blocks.lags()
        return expected >= ROWS_EXPECTED and blocks.is_silent(until, int(blocks.newest[0]), gaps)

    if has_stopped(whole, clock):
        yield Silence("predictions", {}, whole.last)
        return
    front = cells.front(clock)
    for by, own in slices:
        blocks = _Blocks(cells, own[served[own]])
        if blocks.is_steady and has_stopped(blocks, front):
            yield Silence("predictions", by, blocks.last)


def _of_labels(
    decoded: DecodedCells, slices: list[tuple[By, Ints]], views: Sequence[AlarmView], mature: Mask
) -> Iterator[Silence]:
    """Labels are placed at their predictions' times, and are missed only once those have matured."""
    cells = decoded.cells
    served, labelled = mature & cells.served, mature & ~cells.served
    if not (labels := cells.rows[labelled].sum()):
        return
    usual_share = labels / max(cells.rows[served].sum(), labels)

    def stopped_at(own: Ints) -> int | None:
        return _stopped_at(cells, own[served[own]], own[labelled[own]], usual_share)

    if (last := stopped_at(np.arange(len(cells)))) is not None:
        yield Silence("labels", {}, last)
        return
    for by, own in slices:
        if (last := stopped_at(own)) is not None:
            yield Silence("labels", by, last)
    for code, own in grouped(cells.pred):
        # A predicted label that never gets labels is a matter for the two readings.
        is_awaited = any(view.matters[code] for view in views) and labelled[own].any()
        if is_awaited and (last := stopped_at(own)) is not None:
            yield Silence("labels", {}, last, predicted=decoded.values[code])


def _of_trials(decoded: DecodedCells, views: Sequence[AlarmView], mature: Mask) -> Iterator[Silence]:
    """As when every payment is labelled honest at first, and the chargebacks stop coming."""
    cells = decoded.cells
    served = mature & cells.served
    for view in views:
        trials = mature & (view.outcome != NO_TRIAL)
        for by, own in _slices(decoded, view.rule.slice_names):
            if (last := _stopped_at(cells, own[served[own]], own[trials[own]])) is not None:
                yield Silence("trials", by, last, metric=view.rule.metric)


def _stopped_at(cells: BlockCells, served: Ints, labelled: Ints, usual_share: float = 0) -> int | None:
    """The last of the labelled rows, if more are overdue. Too few to be steady are held to `usual_share`."""
    rows, labels = _Blocks(cells, served), _Blocks(cells, labelled)
    awaited = rows.rows[rows.newest > labels.last].sum()
    before = rows.rows.sum() - awaited
    share = labels.rows.sum() / before if labels.is_steady and before else usual_share
    if share * awaited >= ROWS_EXPECTED and labels.is_silent(rows.last, int(rows.newest[0]), labels.gaps):
        return labels.last
    return None
