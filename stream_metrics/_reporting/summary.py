"""What a report says of any state, as plain data. Each part is worked out when a format first asks for it."""

import math
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from .._counters.evaluation import Evaluation
from .._errors import Refusal, listed, quoted
from .._formulas.metric import METRICS, Counts
from .._inputs.labels import Label, default_positive, positive_label, required_label
from .._kernels.fixed_point import from_units
from .._state.accumulator import Accumulator
from .context import Context
from .reading import Interval, Reading, has_quick_interval, warnings_as
from .safe import counted, shown

Record = dict[str, Any]
_SCORE_KINDS = ("ScoreHistogram", "MulticlassScores")
MOST_SIMULATED_CELLS = 25_000  # Each simulated interval takes about half a second here.


class Group(NamedTuple):
    """The rows of one slice, one step of time, or one of each."""

    by: dict[str, Label | None]
    start: datetime | None
    reading: Reading

    @property
    def name(self) -> str:
        return ", ".join(map(shown, self.by.values()))


class Summary:
    """Unless `strict`, a positive label that is absent is only warned of: it may be yet to come."""

    def __init__(
        self,
        state: Any,
        pos_label: Any = None,
        costs: tuple[float, float] | None = None,
        strict: bool = True,
        context: Context | None = None,
    ) -> None:
        self.context = context or Context()
        if not isinstance(state, Accumulator | Evaluation):
            raise TypeError(f"{quoted(state)} has no counts to report; give an accumulator.")
        state = state.copy()  # Other threads may go on counting.
        self._halves: list[Any] = (
            [state.matrix, state.scores] if isinstance(state, Evaluation) else [None, None]
        )
        if not isinstance(state, Evaluation):
            self._halves[state._leaf._kind in _SCORE_KINDS] = state
        self.notes: list[str] = []
        predictions, scores = (None if half is None else half._pooled() for half in self._halves)
        self.whole = Reading(predictions, scores, None)
        self.labels: list[Label] = list(self.whole.leaf.labels)
        self.whole.positive = self._positive(pos_label, strict)
        main = self._halves[predictions is None]
        self.slice_names: tuple[str, ...] = main._slice_names
        self.timed: bool = main._timed
        self.rows, self.skipped, self.expired = self.whole.leaf.n, self.whole.leaf.skipped, main._expired
        self.weighted = self.whole.weighted = self.whole.leaf._weighted
        self.costs = None if costs is None else {"fp": costs[0], "fn": costs[1]}
        if (
            costs is not None
            and not self.whole.has("ConfusionMatrix")
            and not self.whole.has("ScoreHistogram")
        ):
            raise ValueError(f"Costs do not apply to a {self.whole.leaf._kind}; leave them out.")
        if costs is not None and self.whole.positive is None:
            raise Refusal(
                f"Costs need a positive class among {listed(self.labels)}",
                "name it with pos_label",
                "pos_label",
            )

    def _positive(self, given: Any, strict: bool) -> Label | None:
        whole = self.whole
        label = (
            getattr(whole.leaf, "_pos_label", None) if given is None else required_label(given, "pos_label")
        )
        if strict and label is not None and len(self.labels) >= 2 and label not in self.labels:
            raise Refusal(
                f"The positive class {quoted(label)} is not among the labels {listed(self.labels)}",
                "give one of them as pos_label",
                "pos_label",
            )
        if label is not None:
            with warnings_as(self.notes):
                positive_label(label, self.labels)
        elif whole.has("ScoreHistogram"):
            label = whole.scores._pos_label
        if label is None and (whole.has("ConfusionMatrix") or whole.has("ScoreHistogram")):
            label = default_positive(self.labels)
        if whole.has("ScoreHistogram") and label is not None:
            scored = whole.scores._positive
            if scored != label:
                reason = f"The scores were counted for the class {quoted(scored)}, not {quoted(label)}"
                if whole.predictions is None:
                    raise Refusal(reason, "leave out pos_label, or count them again", "pos_label")
                self.notes.append(f"{reason}, so they are left out.")
                self._halves[1] = whole.scores = None
        return None if whole.has("MulticlassScores") else label

    @cached_property
    def metrics(self) -> dict[str, float]:
        with warnings_as(self.notes):
            values = self.whole.values(self.whole.names())
            if self.costs and self.whole.has("ConfusionMatrix"):
                values["cost"] = self.whole.predictions.cost(**self.costs, pos_label=self.whole.positive)
        return values

    def intervals(self, names: list[str]) -> dict[str, Interval]:
        with warnings_as(self.notes):
            wanted = filter(has_quick_interval, names) if self._is_vast else names
            return self.whole.intervals(name for name in wanted if name != "cost")

    @property
    def _is_vast(self) -> bool:
        return bool(self.cells) and len(self.cells) + len(self.labels) > MOST_SIMULATED_CELLS

    @cached_property
    def counts(self) -> dict[Label, Counts]:
        """Each class against the rest."""
        leaf = self.whole.predictions
        labels = [] if leaf is None else self.labels
        return {label: Counts(*map(from_units, leaf._against_rest(label))) for label in labels}

    @cached_property
    def class_scores(self) -> dict[Label, dict[str, float]]:
        """Each class's metrics, where a row has a score for every class."""
        if not self.whole.has("MulticlassScores"):
            return {}
        by_name = {
            name: self.whole.scores.get(name, average=None) for name in ("roc_auc", "average_precision")
        }
        return {label: {name: values[label] for name, values in by_name.items()} for label in self.labels}

    def class_metrics(self, label: Label, names: list[str]) -> dict[str, float]:
        units = self.whole.predictions._against_rest(label)
        return {name: METRICS[name].value(*units) for name in names}

    @cached_property
    def cells(self) -> dict[tuple[Label, Label], float]:
        """The weight of each (true, predicted) pair seen."""
        if not self.whole.has("ConfusionMatrix"):
            return {}
        table = self.whole.predictions._table().table()
        return {(true, pred): from_units(units) for true, pred, _, units in table.cells()}

    @cached_property
    def baseline(self) -> Record | None:
        """The accuracy of always guessing the largest class."""
        if not self.cells:
            return None
        label = max(self.counts, key=lambda label: self.counts[label].tp + self.counts[label].fn)
        return {"label": label, "accuracy": self.class_metrics(label, ["prevalence"])["prevalence"]}

    @cached_property
    def cheapest(self) -> Record | None:
        if not (self.costs and self.whole.has("ScoreHistogram") and self.whole.scores._weighed_rows):
            return None
        threshold = self.whole.scores.best_threshold("cost", **self.costs)
        matrix = self.whole.scores.at_threshold(threshold)
        rates = {name: matrix.get(name) for name in ("precision", "recall", "specificity")}
        return {
            "threshold": threshold,
            "cost": matrix.cost(**self.costs),
            **matrix.counts()._asdict(),
            **rates,
        }

    def groups(self, *, slices: bool = True, steps: bool = True) -> Iterator[Group]:
        """A group for each slice and step, in order. Leave out either to pool over it."""
        found: dict[Any, list[Any]] = {}
        for side, half in enumerate(self._halves):
            for (by, start), leaf in () if half is None else half._leaves():
                place = tuple(by.items()) if slices else (), start if steps else None
                found.setdefault(place, [[], []])[side].append(leaf)
        places = list(found) if slices and steps else sorted(found, key=_place_order)
        for by, start in places:
            predictions, scores = map(_pool, self._halves, found[by, start])
            yield Group(dict(by), start, Reading(predictions, scores, self.whole.positive, self.weighted))

    def caveats(self) -> list[str]:
        """What a reader should know about what is, and is not, in the report."""
        whole, notes = self.whole, []
        if self.expired:
            notes.append(f"Not counted: {counted(self.expired, 'row')} outside the time window.")
        if self.weighted:
            notes.append("The rows are weighted: counts are sums of weights, and there are no intervals.")
        elif self._is_vast:
            notes.append(
                "With so many classes, the slow intervals are left out; in Python, interval() gives them."
            )
        if whole.positive is None and whole.has("ConfusionMatrix"):
            notes.append(
                "For one class's sensitivity, specificity and other binary metrics, name it with "
                "--pos-label (in Python, pos_label=)."
            )
        if whole.has("ScoreHistogram") and not whole.has_probabilities:
            notes.append(
                "The scores lie outside 0 to 1, so log loss, Brier score and calibration are left out."
            )
        if whole.has("ScoreHistogram"):
            low, high = whole.scores.roc_auc_bounds()
            if high > low:
                low, high = math.floor(low * 1e6) / 1e6, math.ceil(high * 1e6) / 1e6
                notes.append(
                    f"Close scores share a bin; the AUC of the raw rows is surely {low:.6f} to {high:.6f}."
                )
        return [*notes, *self.notes, *self.context.notes]


def _pool(half: Any, leaves: list[Any]) -> Any:
    if len(leaves) == 1 or half is None:
        return leaves[0] if leaves else None
    pooled = half._leaf.empty()
    for leaf in leaves:
        pooled._absorb(leaf)
    return pooled


def _place_order(place: Any) -> Any:
    by, start = place
    return [(key is None, isinstance(key, str), key) for _, key in by], start is not None, start
