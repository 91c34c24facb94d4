"""Differences: between two models on the same rows, and between two states."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from .._analysis.comparable import check_sliced
from .._analysis.difference import difference, over_shared, shared_classes
from .._analysis.explain import explained
from .._errors import Refusal, listed, quoted
from .._formulas.intervals import UNDEFINED, Difference, Interval, square_and_add
from .._state.about import DIFFERENCE, TOP_K
from .._state.readings import Readings
from .context import Context
from .quiet import has_quick_interval, warnings_as
from .summary import Fields, Summary, leading


@dataclass
class Contrast:
    """Two sides, and the second's metrics minus the first's."""

    names: tuple[str, str]
    sides: tuple[Readings, Readings]
    metrics: list[str]
    # The few to show; the first decides the verdict.
    main: list[str]
    measure: Callable[[str], Difference]
    # Both sides' values. Averages cover the classes that are true on both.
    values: Callable[[str], tuple[float, float]]
    is_uneven: bool  # The labels of a side are no fair sample.
    _found: dict[str, Difference] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Difference:
        if name not in self._found:
            with warnings_as([]):
                self._found[name] = self.measure(name)
        return self._found[name]

    def records(self) -> Fields:
        return {name: self[name]._asdict() for name in self.metrics}


def of_models(summary: Summary) -> Contrast | None:
    if not (models := summary.whole.models):
        return None
    (first, one), (second, other) = models.items()
    metrics = [name.rpartition(".")[2] for name in summary.families[DIFFERENCE]]
    main = _main(one.headline()[0], (name for name in leading(one) if name in metrics))

    def measure(name: str) -> Difference:
        return Difference(*summary.whole.with_ends(f"{DIFFERENCE}.{name}"))

    def values(name: str) -> tuple[float, float]:
        with warnings_as([]):
            return summary.whole.value(f"{first}.{name}"), summary.whole.value(f"{second}.{name}")

    return Contrast((first, second), (one, other), metrics, main, measure, values, bool(summary.scope.uneven))


class Change:
    """Two states of separate rows, such as two weeks. `metric` is the one to judge and explain by.

    `contexts` are each side's own, which tell of its rows without a label and of its young steps.
    """

    def __init__(
        self,
        before: Any,
        after: Any,
        metric: str | None = None,
        pos_label: Any = None,
        context: Context | None = None,
        contexts: tuple[Context | None, Context | None] = (None, None),
    ) -> None:
        self.context = context or Context()
        self.before, self.after = (
            Summary(state, pos_label, context=own)
            for state, own in zip((before, after), contexts, strict=True)
        )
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
        for side, summary in (("Before", self.before), ("After", self.after)):
            if summary.scope.uneven:
                self.notes.append(f"{side}: {summary.scope.uneven}")
        if rest := shared_classes(self.before.whole.leaf, self.after.whole.leaf)[1]:
            self.notes.append(
                f"Averages cover the classes that are true on both sides, and leave out {listed(rest)}."
            )
        main = _main(self.metric, (name for name in leading(self.after.whole) if name in shared))
        sides, metrics = (self.before.whole, self.after.whole), _main(self.metric, shared)
        is_uneven = bool(self.before.scope.uneven or self.after.scope.uneven)
        self.contrast = Contrast(
            ("before", "after"), sides, metrics, main, self._measure, self._values, is_uneven
        )
        try:
            self.contrast[self.metric]  # What cannot be compared is refused before anything is written.
        except TypeError:
            raise ValueError(f"{self.metric} needs an argument of its own; name another metric.") from None
        self.slices = self._explained()  # Each slice's part in the change, the most harmful first.

    def _options(self, name: str) -> Fields:
        old, new = (side.whole.holder(name).leaf for side in (self.before, self.after))
        return over_shared(old, new, name, self.after.whole.options(name))

    def _values(self, name: str) -> tuple[float, float]:
        if (options := self._options(name)).get("labels") == []:
            return math.nan, math.nan
        with warnings_as([]):
            return self.before.whole.value(name, **options), self.after.whole.value(name, **options)

    def _measure(self, name: str) -> Difference:
        (old, new), sides, options = self._values(name), (self.before, self.after), self._options(name)
        is_slow = (self.before.is_vast or self.after.is_vast) and not has_quick_interval(name)
        if is_slow or name in TOP_K or options.get("labels") == []:
            return Difference(new - old, *UNDEFINED)
        if self.contrast.is_uneven:
            old_ends, new_ends = (Interval(*side.whole.interval(name, **options)) for side in sides)
            return square_and_add(old, old_ends, new, new_ends)
        return Difference(*difference(self.before.whole.leaf, self.after.whole.leaf, name, **options))

    def _explained(self) -> list[Fields]:
        before, after = self.before.scope.judged, self.after.scope.judged
        if not (before.slice_names and after.slice_names):
            return []
        check_sliced(after, like=before)
        if math.isnan(self.contrast[self.metric].value):
            return []
        try:
            with warnings_as([]):
                return explained(before, after, self.metric, self.after.whole.options(self.metric))
        except (TypeError, ValueError) as error:
            self.notes.append(f"The change is not split among the slices: {error}")
            return []

    def caveats(self) -> list[str]:
        return [*self.notes, *self.context.notes]


def _main(first: str, others: Iterable[str]) -> list[str]:
    return list(dict.fromkeys([first, *others]))
