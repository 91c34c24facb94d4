"""A table becomes a record. Every row is counted, left out with a reason, or refused with its line."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import listed
from .._inputs.batch import Batch
from .._inputs.labels import NO_ANSWER
from .._inputs.times import SECOND
from .._kernels.coded import Coded, combined
from .._logs.grouped import Table
from .._logs.label_kinds import Labels
from .._logs.rows import Mask, Rows, mapped, replaced
from .._logs.settings import LABELS, Settings
from .._logs.source import Place
from .._reporting.safe import counted
from .._state.accumulator import Accumulator
from .._state.record import LeftOut, Record
from .._state.seam import seam
from .checkpoint import record_of
from .model import MOST_GAP, Columns, Model
from .slips import ScoreDoubts, about_labels, about_model, about_slices
from .terminal import explained

MOST_GROUPS = 100_000


class Refused(Exception):
    """A row is at fault. Its places have no lines unless its logs were numbered."""

    def __init__(self, places: Sequence[Place], reason: str) -> None:
        self.places, self.reason = places, reason


class LogCounter:
    """As `report` counts. `watch` overrides `start`, `refuse`, `add` and `hear`."""

    goes_on = False  # After a row that is at fault.

    def __init__(self, settings: Settings) -> None:
        self.settings, self.labels = settings, Labels(settings)
        self.model = Model(self.labels)
        self.start(self.model.empty())
        self.left_out, self.coverage = LeftOut(), Counter[str]()
        self.remarks: Counter[str] = Counter()
        self.slices: dict[int, set[tuple[Any, ...]]] = {}  # By step.
        self._score_doubts = ScoreDoubts(self.model)

    @property
    def state(self) -> Accumulator:
        return self.states["state"]

    @property
    def record(self) -> Record:
        return record_of(self.states, self.left_out, self.coverage)

    def start(self, states: dict[str, Accumulator]) -> None:
        self.states = states

    def refuse(self, rows: Rows) -> None:
        """Called with a lot in which some rows are not fit."""
        first = int(rows.fit.argmin())
        raise Refused(rows.lot.places(first), rows.reasons[first])

    def add(self, name: str, batch: Batch) -> None:
        seam(self.states[name]).add_batch(batch)

    def hear(self, rows: Rows, columns: Columns) -> None:
        """Called when a lot has been counted."""

    def count(self, table: Table) -> None:
        self.remarks += table.remarks
        self.labels.meet({role: table.spellings(role) for role in self.settings.roles(*LABELS)}, self.goes_on)
        if not self.state.n:
            self._settle(table)
        for lot in table.lots():
            self._count(Rows(lot, self.labels, self.model.predicts))

    def _settle(self, table: Table) -> None:
        """Until a row has been counted, the labels may still change what kind of state it is."""
        scored = f"FROM {table.name} WHERE score ISNULL AND score1 ISNULL"
        gap = f"SELECT max(abs(score_value + score1_value - 1)) {scored}"
        self.model.settle(lambda: (table.database.one(gap) or 0) <= MOST_GAP)
        if (states := self.model.empty())["state"] != self.state.empty():
            self.start(states)

    def _count(self, rows: Rows) -> None:
        columns = self.model.columns(rows) | self._places(rows)
        if self.settings.weight:
            columns["w"] = np.nan_to_num(rows.numbers("weight"), nan=1)
        if not self.goes_on and not rows.fit.all():
            self.refuse(rows)
        self._fill("state", rows, rows.has_time & ~rows.pending, self._for_state(rows, columns))
        if "unlabelled" in self.states and rows.unlabelled.any():
            self._fill("unlabelled", rows, *self._for_unlabelled(rows, columns))
        if not rows.fit.all():
            self.refuse(rows)
        self._score_doubts.see(rows, columns)
        self.hear(rows, columns)
        self.remarks += rows.remarks()
        uncounted = rows.total(rows.uncounted) + int(rows.repeats[~rows.fit].sum())
        left_out = LeftOut(rows.total(rows.ignored), rows.total(rows.excused), uncounted)
        self.left_out = self.left_out.plus(left_out)
        self.coverage["labelled"] += rows.total(~rows.unlabelled & ~rows.ignored)
        self.coverage["pending"] += rows.total(rows.unlabelled)

    def _places(self, rows: Rows) -> Columns:
        """Each row's slice and time. Rows for which there is no room are refused."""
        settings, places = self.settings, Columns()
        keys = [mapped(rows.texts[role], lambda text: text or None) for role in settings.roles("by")]
        steps = settings.steps.numbers(rows.micros) if settings.every else Coded(np.zeros_like(rows.micros))
        if keys:
            places["by"] = dict(zip(settings.by, keys, strict=True))
        if settings.every:
            places["at"] = rows.micros / SECOND  # As epoch seconds, which no zone can change.
        if places and (chosen := np.flatnonzero(rows.fit & rows.has_time & (rows.repeats > 0))).size:
            codes, found = combined([column[chosen] for column in (steps, *keys)])
            reasons = np.empty(len(rows.lot), object)
            reasons[chosen] = np.array(list(self._make_room(found)), object)[codes]
            rows.refuse(reasons.astype(bool), reasons)
        return places

    def _make_room(self, places: list[tuple[Any, ...]]) -> Iterator[str | None]:
        """For each step and slice, why there is no room. The state would refuse a batch at a time."""
        settings = self.settings
        too_many = f"slicing by {listed(settings.by)} makes more than {settings.max_slices:,} slices"
        groups = sum(map(len, self.slices.values()))
        for step, *key in places:
            if tuple(key) in (held := self.slices.setdefault(step, set())):
                yield None
            elif len(held) >= settings.max_slices:
                yield f"{too_many}; slice by something coarser, or raise --max-slices."
            elif settings.every and not settings.window and groups >= MOST_GROUPS:
                yield f"there are more than {MOST_GROUPS:,} steps times slices; give a longer --every."
            else:
                held.add(tuple(key))
                groups += 1
                yield None
        if settings.window:
            expired = max(self.slices) - (settings.steps.count_in(settings.window) or 0)
            self.slices = {step: held for step, held in self.slices.items() if step > expired}

    def _for_state(self, rows: Rows, columns: Columns) -> Columns:
        """A row that does not count goes in without its labels, so that the state tallies it as skipped."""
        skipped, columns = ~rows.counted, dict(columns)
        if self.settings.cluster:
            columns["cluster"] = rows.texts["cluster"]
        if not self.settings.true and "y_pred" in columns:
            skipped = skipped | columns["y_pred"].equals(NO_ANSWER)
        for name in columns.keys() & {"y_true", "y_pred"}:
            columns[name] = _each(columns[name], lambda labels: replaced(labels, skipped, None))
        if "score" in columns and skipped.any():
            columns["score"] = _each(columns["score"], lambda scores: np.where(skipped, np.nan, scores.T).T)
        return columns

    def _for_unlabelled(self, rows: Rows, columns: Columns) -> tuple[Mask, Columns]:
        """Their predicted labels, or else their scores. Two models need a truth, which is never read."""
        chosen, output = rows.unlabelled & rows.has_time, "y_pred" if self.model.predicts else "score"
        columns = {name: own for name, own in columns.items() if name in (output, "w", "at", "by")}
        if output == "score":
            for role in self.settings.roles("score"):
                chosen &= ~np.isnan(rows.numbers(role))
        elif self.settings.unanswered == "skip":
            chosen &= ~(rows.lacking(*self.settings.roles("pred")) if self.settings.pred else rows.unscored)
        if isinstance(columns[output], dict):
            truth = self.model.positive if output == "score" else "-" if self.labels.as_text else 0
            columns["y_true"] = Coded(np.zeros(len(chosen), np.int32), [truth])
        return chosen, columns

    def _fill(self, name: str, rows: Rows, chosen: Mask, columns: Columns) -> None:
        """Count the chosen rows at once; failing that, close in on those that the state refuses."""
        pending = [np.flatnonzero(chosen & rows.fit)]
        while pending:
            if not len(part := pending.pop()):
                continue
            try:
                self.add(name, self._batch(self.states[name], columns | {"count": rows.repeats}, part))
            except ValueError as error:
                if len(part) > 1:
                    pending += reversed(np.array_split(part, 2))
                    continue
                rows.fit[part], rows.reasons[part] = False, explained(error)
                if not self.goes_on:
                    self.refuse(rows)

    def _batch(self, state: Accumulator, columns: Columns, rows: NDArray[np.intp]) -> Batch:
        given = {name: _each(column, lambda values: values[rows]) for name, column in columns.items()}
        if self.settings.multilabel:
            given |= {name: given[name].tolist() for name in given.keys() & {"y_true", "y_pred"}}
        w, at, by, count = (given.pop(name, None) for name in ("w", "at", "by", "count"))
        batch = seam(state).read_batch(given, w, at=at, by=by, count=None if (count == 1).all() else count)
        batch.may_lack_scores = True
        return batch

    def notes(self) -> list[str]:
        return [f"{counted(rows, 'row')} {remark}." for remark, rows in sorted(self.remarks.items())]

    def doubts(self) -> Iterator[str]:
        """What looks like a slip, although it can be read."""
        yield from about_labels(self.labels)
        yield from about_slices(self.settings.by, set().union(*self.slices.values()))
        yield from about_model(self.model)
        yield from self._score_doubts.doubts()


def _each(column: Any, change: Callable[[Any], Any]) -> Any:
    """Two models, and several slice names, have a dict of columns."""
    return {name: change(own) for name, own in column.items()} if isinstance(column, dict) else change(column)
