"""Differences: between two models, between two states, and between a slice's last step and its past."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._analysis.difference import Jointly, difference
from .._analysis.explain import explain
from .._errors import Refusal, quoted
from .._formulas.intervals import Difference, square_and_add
from .._inputs.labels import Label
from .._state.about import DIFFERENCE, TOP_K, about
from .._state.leaf import Leaf
from .._state.readings import Readings
from .context import Context
from .reading import has_quick_interval, warnings_as
from .summary import Record, Summary, leading, pool


@dataclass
class Contrast:
    """Two sides, and the second's metrics minus the first's."""

    names: tuple[str, str]
    sides: tuple[Readings, Readings]
    metrics: list[str]
    # The few to show; the first decides the verdict.
    main: list[str]
    measure: Callable[[str], Difference]
    _found: dict[str, Difference] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Difference:
        if name not in self._found:
            with warnings_as([]):
                self._found[name] = self.measure(name)
        return self._found[name]

    def records(self) -> Record:
        return {name: self[name]._asdict() for name in self.metrics}


def of_models(summary: Summary) -> Contrast | None:
    if not (models := summary.whole.models):
        return None
    (first, one), (second, other) = models.items()
    metrics = [name.rpartition(".")[2] for name in summary.families[DIFFERENCE]]
    main = _main(one.headline()[0], leading(one))

    def measure(name: str) -> Difference:
        return Difference(*summary.whole.with_ends(f"{DIFFERENCE}.{name}"))

    return Contrast((first, second), (one, other), metrics, main, measure)


class Change:
    """Two states of separate rows, such as two weeks. `metric` is the one to judge and explain by."""

    def __init__(
        self,
        before: Any,
        after: Any,
        metric: str | None = None,
        pos_label: Any = None,
        context: Context | None = None,
    ) -> None:
        self.context = context or Context()
        self.before, self.after = Summary(before, pos_label), Summary(after, pos_label)
        shared = [name for name in self.after.names if name in self.before.names]
        if self.before.whole.models or self.after.whole.models:
            raise ValueError("One of these states compares two models already; report on it by itself.")
        positives = [side.whole.positive for side in (self.before, self.after)]
        if None not in positives and positives[0] != positives[1]:
            cause = "The positive class is {} before and {} after".format(*map(quoted, positives))
            raise Refusal(cause, "name the one to compare by with pos_label", "pos_label")
        if not shared:
            raise ValueError("These states have no metric in common; count the same columns in both.")
        self.metric = metric or next((name for name in self.after.headline if name in shared), shared[0])
        self.notes = list(dict.fromkeys(self.before.notes + self.after.notes))
        if self.before.weighted or self.after.weighted:
            self.notes.append("The rows are weighted, so there are no intervals.")
        main = _main(self.metric, (name for name in leading(self.after.whole) if name in shared))
        sides = self.before.whole, self.after.whole
        self.contrast = Contrast(("before", "after"), sides, _main(self.metric, shared), main, self._measure)
        try:
            self.contrast[self.metric]  # What cannot be compared is refused before anything is written.
        except TypeError:
            raise ValueError(f"{self.metric} needs an argument of its own; name another metric.") from None
        self.slices = self._explained()  # Each slice's part in the change, the most harmful first.

    def _measure(self, name: str) -> Difference:
        before, after = self.before.whole, self.after.whole
        value = after.value(name) - before.value(name)
        is_slow = (self.before.is_vast or self.after.is_vast) and not has_quick_interval(name)
        if is_slow or name in TOP_K:
            return Difference(value, math.nan, math.nan)
        return Difference(*difference(before.leaf, after.leaf, name, **after.options(name)))

    def _explained(self) -> list[Record]:
        if not (self.before.slice_names and self.after.slice_names):
            return []
        options = self.after.whole.options(self.metric)
        try:
            with warnings_as([]):
                return explain(self.before.state, self.after.state, self.metric, **options)
        except (TypeError, ValueError) as error:
            if set(self.before.slice_names) != set(self.after.slice_names):
                raise ValueError(str(error)) from None
            self.notes.append(f"The change is not split among the slices: {error}")
            return []

    def caveats(self) -> list[str]:
        return [*self.notes, *self.context.notes]


class Move(NamedTuple):
    """A slice whose last step differs from its earlier ones by more than chance."""

    by: dict[str, Label | None]
    metric: str
    before: float
    after: float
    difference: Difference

    @property
    def is_harm(self) -> bool:
        return (self.difference.value < 0) == about(self.metric).bigger_is_better


def last_moves(summary: Summary) -> list[Move] | None:
    """The harmful first; None if the rows allow no such test. It errs in at most 5% of unchanged reports."""
    names = [n for n in summary.headline if has_quick_interval(n) and not n.startswith(f"{DIFFERENCE}.")]
    if not (summary.slice_names and len(summary.steps) > 1 and names) or summary.weighted:
        return None
    sides, moves = _past_and_last(summary), []
    for name in names:
        owner, _, metric = name.rpartition(".")
        whole, count = _model(summary.whole, owner), len(sides) * len(names)
        with warnings_as([]):
            read = Jointly(whole.leaf, metric, 0.95, count, whole.options(metric))
        for key, readings in sides.items():
            doubts: list[str] = []  # Such as that an AUC's interval is rough, which would cry wolf.
            with warnings_as(doubts):
                old, new = (read(_model(reading, owner).leaf) for reading in readings)
            found = square_and_add(*old, *new)
            if not doubts and (found.low > 0 or found.high < 0):
                moves.append(Move(dict(key), name, old[0], new[0], found))
    # Each slice once, by the first of the metrics in which it moved.
    firsts = {tuple(move.by.values()): move for move in reversed(moves)}.values()
    return sorted(firsts, key=lambda move: (not move.is_harm, -min(map(abs, move.difference[1:]))))


def _past_and_last(summary: Summary) -> dict[tuple[Any, ...], tuple[Readings, Readings]]:
    """For each slice that has rows in the last step and before it."""
    earlier: dict[tuple[Any, ...], list[Leaf]] = {}
    latest: dict[tuple[Any, ...], Readings] = {}
    for by, start, reading in summary.groups():
        if start == summary.steps[-1].start:
            latest[tuple(by.items())] = reading
        else:
            earlier.setdefault(tuple(by.items()), []).append(reading.leaf)
    return {
        key: (summary.whole.of_part(pool(earlier[key])), last)
        for key, last in latest.items()
        if key in earlier
    }


def _model(reading: Readings, name: str) -> Readings:
    return reading.models[name] if reading.models else reading


def _main(first: str, others: Iterable[str]) -> list[str]:
    return list(dict.fromkeys([first, *others]))
