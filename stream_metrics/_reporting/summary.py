"""What a report says of any state, as plain data. Each part is worked out when a format first asks for it."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from .._counters.partial_readings import PartialReadings
from .._errors import Refusal, listed, quoted
from .._formulas.labelling import TwoReadings
from .._formulas.metric import Counts
from .._inputs.labels import Label, positive_label, required_label
from .._kernels.fixed_point import from_units
from .._state.about import catalogue
from .._state.accumulator import Accumulator
from .._state.census import Parts
from .._state.readings import Ends, Readings
from .context import Context
from .quiet import has_quick_interval, warnings_as
from .safe import counted
from .scope import Scope
from .worse import Search, search

Fields = dict[str, Any]
MOST_SIMULATED_CELLS = 25_000  # Each simulated interval takes about half a second here.
_LEADING = (
    *("recall", "specificity", "precision", "npv", "f1", "accuracy", "mcc", "roc_auc", "macro_roc_auc"),
    *("kappa", "exact_match", "hamming_loss", "macro_f1", "macro_precision", "macro_recall"),
)


class Answers(NamedTuple):
    """Under their names in the JSON."""

    answered: float  # the share of the rows
    accuracy_when_answered: float


class Summary:
    """Unless `strict`, a positive label that is absent is only warned of: it may be yet to come.

    Everything here is of the rows that the scope judges, except `steps` and `groups`, which show them all.
    A value that the labels do not prove is NaN, and is among the `withheld`.
    """

    def __init__(
        self,
        state: Any,
        pos_label: Any = None,
        costs: tuple[float, float] | None = None,
        strict: bool = True,
        context: Context | None = None,
    ) -> None:
        if not isinstance(state, Accumulator):
            raise TypeError(f"{quoted(state)} has no counts to report; give an accumulator.")
        self.context = context or Context()
        self.notes: list[str] = []
        self.pos_label = given = None if pos_label is None else required_label(pos_label, "pos_label")
        self.scope = Scope(state, given, self.context)
        self.whole: Readings = self.scope.judged.whole
        self._slices: dict[tuple[str, ...], Parts] = {}
        self.slice_names, self.timed = self.scope.judged.slice_names, self.scope.judged.timed
        window, self.expired = self.scope.everything.window, self.scope.everything.expired
        self.zone = str((window and window.zone) or "UTC")
        self.rows, self.skipped = self.whole.rows, self.whole.leaf.skipped
        self.labels, self.weighted = self.whole.labels, self.whole.is_weighted
        self._check_positive(self.whole.positive if given is None else given, strict)
        with warnings_as(self.notes):
            self.families, self.headline = self.whole.families(), self.whole.headline()
        self.names = [name for family in self.families.values() for name in family]
        self.costs = None if costs is None else {"fp": costs[0], "fn": costs[1]}
        if costs is not None and not (self.whole.cells or self.whole.curves):
            raise ValueError(
                "Costs apply to one model's true and predicted labels or scores; leave them out."
            )
        if costs is not None and self.whole.positive is None:
            cause = f"Costs need a positive class among {listed(self.labels)}"
            raise Refusal(cause, "name it with pos_label", "pos_label")

    def _check_positive(self, label: Label | None, strict: bool) -> None:
        if label is not None:
            if strict and len(self.labels) >= 2 and label not in self.labels:
                cause = f"The positive class {quoted(label)} is not among the labels {listed(self.labels)}"
                raise Refusal(cause, "give one of them as pos_label", "pos_label")
            with warnings_as(self.notes):
                positive_label(label, self.labels)
        self.notes += filter(None, [self.whole.left_out])

    @cached_property
    def metrics(self) -> dict[str, float]:
        names = [*self.names, "cost"] if self.costs and self.whole.cells else self.names
        with warnings_as(self.notes):
            return {name: self.whole.value(name, **self._options(name)) for name in names}

    def intervals(self, names: list[str]) -> dict[str, Ends]:
        with warnings_as(self.notes):
            wanted = filter(has_quick_interval, names) if self.is_vast else names
            return self.whole.intervals(name for name in wanted if name != "cost")

    def both(self, name: str) -> TwoReadings | None:
        """A metric by both readings, if the rows have two. A rule must hold from `least` to `most`."""
        if not isinstance(self.whole, PartialReadings):
            return None
        with warnings_as([]):
            return self.whole.both(name, **self._options(name))

    @cached_property
    def withheld(self) -> dict[str, tuple[float, float]]:
        """The labelled and the reweighted value, which may be NaN, of each metric on which they differ."""
        found = {name: self.both(name) for name, value in self.metrics.items() if math.isnan(value)}
        return {
            name: (float(both.labelled), float(both.reweighted))
            for name, both in found.items()
            if both and not math.isnan(both.labelled)
        }

    def _options(self, name: str) -> Fields:
        return {**self.costs, "pos_label": self.whole.positive} if name == "cost" and self.costs else {}

    @property
    def is_vast(self) -> bool:
        return bool(self.cells) and len(self.cells) + len(self.labels) > MOST_SIMULATED_CELLS

    @cached_property
    def counts(self) -> dict[Label, Counts]:
        """Each class against the rest."""
        count = self.whole.against_rest
        return {label: Counts(*map(from_units, count(label))) for label in self.labels} if count else {}

    @cached_property
    def class_scores(self) -> dict[Label, dict[str, float]]:
        return self.whole.class_scores() if self.whole.class_scores else {}

    def class_metrics(self, label: Label, names: list[str]) -> dict[str, float]:
        return {name: self._by_class[name][label] for name in names} if self.counts else {}

    @cached_property
    def _by_class(self) -> dict[str, dict[Label, float]]:
        names = catalogue(per_class=True)
        with warnings_as([]):
            values = self.whole.class_values_in(self.slices(()), names, self.labels)[:, :, 0].tolist()
        return {
            name: dict(zip(self.labels, own, strict=True)) for name, own in zip(names, values, strict=True)
        }

    @cached_property
    def cells(self) -> dict[tuple[Label, Label | None], float]:
        return self.whole.cells() if self.whole.cells else {}

    @cached_property
    def answered(self) -> Answers | None:
        return self.answers_of(self.whole)

    def answers_of(self, model: Readings) -> Answers | None:
        """None if every row got an answer."""
        cells = model.cells() if model.cells else {}
        if all(pred is not None for _, pred in cells):
            return None
        right = math.fsum(count for (true, pred), count in cells.items() if pred == true)
        given = math.fsum(count for (_, pred), count in cells.items() if pred is not None)
        accuracy = right / given if given and not self.scope.uneven else math.nan
        return Answers(given / math.fsum(cells.values()), accuracy)

    @cached_property
    def baseline(self) -> Fields | None:
        """The accuracy of always guessing the largest class."""
        if not self.cells:
            return None
        label = max(self.counts, key=lambda label: self.counts[label].tp + self.counts[label].fn)
        accuracy = self.class_metrics(label, ["prevalence"])["prevalence"]
        if math.isnan(accuracy) or math.isnan(self.metrics["accuracy"]):
            return None
        return {"label": label, "accuracy": accuracy}

    @cached_property
    def cheapest(self) -> Fields | None:
        return self._at_best("cost", **self.costs) if self.costs else None

    @cached_property
    def best(self) -> dict[str, Fields]:
        """The thresholds at which two metrics are highest on these rows, each with its `value` there."""
        found = {name: self._at_best(name) for name in ("f1", "informedness")}
        return {name: {"value": at.pop(name), **at} for name, at in found.items() if at}

    def _at_best(self, metric: str, **options: Any) -> Fields | None:
        if not ((curves := self.whole.curves) and self.whole.holder("roc_auc").has_weight):
            return None
        with warnings_as([]):
            if math.isnan(threshold := curves.best_threshold(metric, **options)):
                return None
            matrix: Any = curves.at_threshold(threshold)
            rates = {name: matrix.get(name) for name in ("precision", "recall", "specificity")}
            value, counts = matrix.get(metric, **options), matrix.counts()._asdict()
        return {"threshold": threshold, metric: value, **counts, **rates}

    @cached_property
    def search(self) -> Search:
        """For what got worse."""
        with warnings_as([]):
            return search(self.scope, self.context)

    def slices(self, by: Sequence[str] | None = None) -> Parts:
        """Pooled over time, and over the slice names that `by` leaves out."""
        names = self.slice_names if by is None else tuple(by)
        if names not in self._slices:
            self._slices[names] = self.scope.judged.split(names, steps=False)
        return self._slices[names]

    @cached_property
    def steps(self) -> Parts:
        """Each step of time, with its slices pooled. Without a window there are none."""
        steps = self.scope.everything.split(())
        return steps if self.timed else steps[[]]

    @cached_property
    def groups(self) -> Parts:
        """Each slice in each step."""
        return self.scope.everything.nested()

    def caveats(self) -> list[str]:
        """What a reader should know about what is, and is not, in the report."""
        notes = []
        if self.expired:
            notes.append(f"Not counted: {counted(self.expired, 'row')} outside the time window.")
        if self.weighted:
            notes.append("The rows are weighted, so counts are sums of weights.")
        if self.is_vast:
            notes.append(
                "With so many classes, the slow intervals are left out; in Python, interval() gives them."
            )
        with warnings_as([]):
            return [*notes, *self.scope.notes, *self.whole.notes(), *self.notes, *self.context.notes]


def leading(reading: Readings) -> list[str]:
    """The metrics that a page leads with: two rows of four, where there are as many."""
    with warnings_as([]):
        names, rest = reading.names(), reading.families().get("scores", []) + reading.headline()
    return list(dict.fromkeys([name for name in _LEADING if name in names] + rest))[:8]
