"""What a report says of any state, as plain data. Each part is worked out when a format first asks for it."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from .._errors import Refusal, listed, quoted
from .._formulas import overall
from .._formulas.metric import METRICS, Counts
from .._inputs.labels import Label, positive_label, required_label
from .._kernels.fixed_point import from_units
from .._state.accumulator import Accumulator, in_order
from .._state.leaf import Leaf
from .._state.readings import Ends, Readings
from .context import Context
from .reading import has_quick_interval, warnings_as
from .safe import counted, shown

Record = dict[str, Any]
MOST_SIMULATED_CELLS = 25_000  # Each simulated interval takes about half a second here.
_LEADING = (
    *("recall", "specificity", "precision", "npv", "f1", "accuracy", "mcc", "roc_auc", "macro_roc_auc"),
    *("kappa", "exact_match", "hamming_loss", "macro_f1", "macro_precision", "macro_recall"),
)


class Group(NamedTuple):
    """The rows of one slice, one step of time, or one of each."""

    by: dict[str, Label | None]
    start: datetime | None
    reading: Readings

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
        if not isinstance(state, Accumulator):
            raise TypeError(f"{quoted(state)} has no counts to report; give an accumulator.")
        self.state = state.copy()  # Other threads may go on counting.
        self.context = context or Context()
        self.notes: list[str] = []
        self._groups: dict[tuple[tuple[str, ...] | None, bool], list[Group]] = {}
        self.slice_names: tuple[str, ...] = self.state._slice_names
        self.timed: bool = self.state._timed
        self.zone = str(self.state._zone or "UTC")
        leaf = self.state._pooled()
        self.rows, self.skipped, self.weighted = leaf.n, leaf.skipped, leaf._weighted
        self.expired = self.state._expired
        self.pos_label = given = None if pos_label is None else required_label(pos_label, "pos_label")
        self.whole: Readings = leaf._readings(leaf, given)
        self.whole.has_intervals = not self.weighted
        self.labels = self.whole.labels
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
        with warnings_as(self.notes):
            values = self.whole.values(self.names)
        if self.costs and self.whole.cells and self.whole.against_rest and self.whole.positive is not None:
            values["cost"] = _cost(self.whole.against_rest(self.whole.positive), self.costs)
        return values

    def intervals(self, names: list[str]) -> dict[str, Ends]:
        with warnings_as(self.notes):
            wanted = filter(has_quick_interval, names) if self.is_vast else names
            return self.whole.intervals(name for name in wanted if name != "cost")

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
        count = self.whole.against_rest
        return {name: METRICS[name].value(*count(label)) for name in names} if count else {}

    @cached_property
    def cells(self) -> dict[tuple[Label, Label | None], float]:
        return self.whole.cells() if self.whole.cells else {}

    @cached_property
    def answered(self) -> float | None:
        return answered(self.whole)

    @cached_property
    def baseline(self) -> Record | None:
        """The accuracy of always guessing the largest class."""
        if not self.cells:
            return None
        label = max(self.counts, key=lambda label: self.counts[label].tp + self.counts[label].fn)
        return {"label": label, "accuracy": self.class_metrics(label, ["prevalence"])["prevalence"]}

    @cached_property
    def cheapest(self) -> Record | None:
        if not (self.costs and (curves := self.whole.curves) and self.whole.leaf._weighed_rows):
            return None
        threshold = curves.best_threshold("cost", **self.costs)
        matrix: Any = curves.at_threshold(threshold)
        rates = {name: matrix.get(name) for name in ("precision", "recall", "specificity")}
        counts = matrix.counts()._asdict()
        return {"threshold": threshold, "cost": matrix.cost(**self.costs), **counts, **rates}

    def groups(self, by: Sequence[str] | None = None, *, steps: bool = True) -> list[Group]:
        """A group for each slice and step, in order, pooled over the slice names that `by` leaves out."""
        key = None if by is None or tuple(by) == self.slice_names else tuple(by), steps
        if key not in self._groups:
            self._groups[key] = list(self._grouped(*key))
        return list(self._groups[key])

    def _grouped(self, by: tuple[str, ...] | None, steps: bool) -> Iterator[Group]:
        found: dict[Any, list[Leaf]] = {}
        for (keys, start), leaf in self.state._leaves(slices=by != (), steps=steps):
            kept = tuple(pair for pair in keys.items() if by is None or pair[0] in by)
            found.setdefault((kept, start), []).append(leaf)
        for kept, start in found if by is None else sorted(found, key=_place_order):
            yield Group(dict(kept), start, self.whole.of_part(pool(found[kept, start])))

    @cached_property
    def steps(self) -> list[Group]:
        """Each step of time, with its slices pooled."""
        return [group for group in self.groups(()) if group.start] if self.timed else []

    def caveats(self) -> list[str]:
        """What a reader should know about what is, and is not, in the report."""
        notes = []
        if self.expired:
            notes.append(f"Not counted: {counted(self.expired, 'row')} outside the time window.")
        if self.weighted:
            notes.append("The rows are weighted: counts are sums of weights, and there are no intervals.")
        elif self.is_vast:
            notes.append(
                "With so many classes, the slow intervals are left out; in Python, interval() gives them."
            )
        if any(answered(model) is not None for model in (self.whole.models or {"": self.whole}).values()):
            notes.append(
                "A row without an answer is a miss for its true class. It is no false alarm for any other, "
                "so an unanswered negative counts as a true negative in specificity."
            )
        with warnings_as([]):
            return [*notes, *self.whole.notes(), *self.notes, *self.context.notes]


def leading(reading: Readings) -> list[str]:
    """The metrics that a page leads with: two rows of four, where there are as many."""
    with warnings_as([]):
        names, rest = reading.names(), reading.families().get("scores", []) + reading.headline()
    return list(dict.fromkeys([name for name in _LEADING if name in names] + rest))[:8]


def answered(reading: Readings) -> float | None:
    """The share of the rows that got an answer, unless all did."""
    cells = reading.cells() if reading.cells and reading.leaf._unanswered is not None else {}
    if all(pred is not None for _, pred in cells):
        return None
    given = math.fsum(count for (_, pred), count in cells.items() if pred is not None)
    return given / math.fsum(cells.values())


def pool(leaves: Sequence[Leaf]) -> Leaf:
    if len(leaves) == 1:
        return leaves[0]
    pooled = leaves[0].empty()
    for leaf in leaves:
        pooled._absorb(leaf)
    return pooled


def _cost(counts: Counts, prices: dict[str, float]) -> float:
    total, rows = overall.cost(counts, Counts(tp=0, tn=0, **prices))
    return float(total / rows) if rows else math.nan


def _place_order(place: Any) -> Any:
    by, start = place
    return in_order(tuple(key for _, key in by)), start is not None, start
