"""What a leaf offers to reports, plots, analyses and the exporter, none of which knows its kind."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from inspect import signature
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from .._formulas.curves import CalibrationCurve, PrCurve, RocCurve
from .._formulas.intervals import UNDEFINED
from .._formulas.metric import METRICS, Amount, Counts, Metric, answered, split_name
from .._inputs.labels import Label
from .._kernels.backend import Bins
from .._kernels.fixed_point import Floats
from .part_cells import PartCells
from .saved import _KINDS

if TYPE_CHECKING:
    from .census import Parts
    from .leaf import Leaf

Ends = tuple[float, float]


class Confidence(NamedTuple):
    """An interval's level, and the method for proportions. Other metrics keep their own."""

    level: float = 0.95
    method: str | None = None


USUAL = Confidence()


class Curves(Protocol):
    """Scores for one positive class."""

    def roc_curve(self) -> RocCurve: ...
    def pr_curve(self) -> PrCurve: ...
    def calibration_curve(self) -> CalibrationCurve: ...
    def best_threshold(self, metric: str, **options: Any) -> float: ...
    def at_threshold(self, threshold: float) -> "Leaf": ...


class ClassCounts(NamedTuple):
    """Arrays of classes against the rest. `plain` has the unanswered negatives among the true ones."""

    plain: Counts
    unanswered: Amount

    @property
    def shown(self) -> Counts:
        return answered(self.plain, self.unanswered)

    def values(self, metric: Metric) -> Floats:
        return np.asarray(metric.values(*metric.view(self.plain, self.unanswered)))


class Readings:
    """By default, each of the leaf's `_metric_names` that needs no argument, with its interval if it has one.

    A leaf with more to show names a subclass as its `_readings`. The leaf must not change meanwhile.
    """

    # The optional members. Each is None where the leaf has no such thing, however many rows it counts.
    # A class's counts against the rest, in units of weight:
    against_rest: Callable[[Label], Counts] | None = None
    # The same as weights, with a line for each of some labels and a column for each part:
    classes_in: "Callable[[Parts, Sequence[Label]], ClassCounts] | None" = None
    # The weight of each pair of a true and a predicted label; a prediction of None is no answer:
    cells: Callable[[], dict[tuple[Label, Label | None], float]] | None = None
    curves: Curves | None = None
    # Each threshold from infinity down, and the weights in the matrix at each:
    sweep: Callable[[], tuple[Floats, Counts]] | None = None
    # The histogram of the one score that a row has, and its name in the store:
    bins: Bins | None = None
    histogram = "scores"
    # Each class's own metrics, where a row has a score for every class:
    class_scores: Callable[[], dict[Label, dict[str, float]]] | None = None
    # Two models that saw the same rows, by name. Their metrics are ``NAME.f1`` and ``difference.f1``:
    models: "Mapping[str, Readings] | None" = None
    # The metric that is the p-value for their being equally good:
    paired_test: str | None = None
    # The weight of each predicted label, where rows have no truth:
    volume: Callable[[], dict[Label, float]] | None = None
    # The parts' cells with just the predicted label, or one for each model:
    predicted_in: "Callable[[Parts], PartCells] | None" = None
    # The same with the true label first:
    outcomes_in: "Callable[[Parts], PartCells] | None" = None

    # The same rows taken as independent, where they are not:
    independent: "Readings | None" = None

    positive: Label | None = None
    # Why some of the leaf's counts cannot be read for this positive class, if so.
    left_out = ""

    def __init__(self, leaf: Any, pos_label: Label | None = None) -> None:
        self.leaf = leaf

    def of_part(self, leaf: "Leaf") -> "Readings":
        """Some of these rows, read by the same rules, so that no slice has a positive class of its own."""
        return leaf._readings(leaf, self.positive)

    @property
    def labels(self) -> list[Label]:
        return list(getattr(self.leaf, "labels", ()))

    @property
    def rows(self) -> int:
        return int(self.leaf.n)

    @property
    def has_weight(self) -> bool:
        """Whether any row counts for something."""
        return bool(self.leaf._weighed_rows)

    @property
    def is_weighted(self) -> bool:
        return bool(self.leaf._weighted)

    def offers(self, name: str) -> bool:
        return _offers(type(self.leaf), name)

    def plain_names(self) -> list[str]:
        """The metrics that need no argument, by their main names."""
        return list(filter(self.offers, self.leaf._metric_names))

    def families(self) -> dict[str, list[str]]:
        """The metrics that a report lists, by what they describe."""
        return {"metrics": self.plain_names()}

    def names(self) -> list[str]:
        return [name for family in self.families().values() for name in family]

    def headline(self) -> list[str]:
        """The few metrics to show where there is little room. The first is the one to rank by."""
        return self.names()[:4]

    def notes(self) -> list[str]:
        """What a reader should know of these metrics."""
        return []

    def options(self, name: str) -> dict[str, Any]:
        """What the leaf's `get` and `interval` need beside this name."""
        return {}

    @property
    def core(self) -> "Readings":
        """The readings that these are built around, however deep, or else these themselves."""
        return self

    @property
    def first_model(self) -> "Readings":
        """Of the first of two models, or else these themselves."""
        return next(iter((self.core.models or {"": self}).values()))

    def holder(self, name: str) -> "Readings":
        """Of the leaf inside that has this metric, if this one only joins several."""
        return self

    def lacks_a_class(self, name: str) -> bool:
        """Whether this is an average over classes, one of which is known to exist and has no true row."""
        return False

    def value(self, name: str, **options: Any) -> float:
        return float(self.leaf.get(name, **self.options(name) | options))

    def values(self, names: Iterable[str]) -> dict[str, float]:
        return {name: self.value(name) for name in names}

    def interval(self, name: str, confidence: Confidence = USUAL, **options: Any) -> Ends:
        """NaN where the metric has none, or these rows allow none."""
        options = self.options(name) | options
        for method in dict.fromkeys([confidence.method, None]) if hasattr(self.leaf, "interval") else ():
            with suppress(ValueError):
                low, high = self.leaf.interval(name, confidence.level, method, **options)
                return float(low), float(high)
        return UNDEFINED

    def intervals(self, names: Iterable[str]) -> dict[str, Ends]:
        """The 95% intervals of those of the metrics that have one."""
        found = {name: self.interval(name) for name in names}
        return {name: ends for name, ends in found.items() if not any(map(math.isnan, ends))}

    def with_ends(self, name: str) -> tuple[float, float, float]:
        return self.value(name), *self.interval(name)

    def each_in(self, parts: "Parts") -> "Iterable[Readings]":
        """Of each of these parts of the rows in turn. Each serves only until the next is taken."""
        return map(parts.reading, range(len(parts)))

    def values_in(self, parts: "Parts", names: Sequence[str], **options: Any) -> Floats:
        """A line for each metric, and a column for each part. What a part refuses to give is NaN."""
        values = np.full((len(names), len(parts)), math.nan)
        for column, part in enumerate(self.each_in(parts)):
            for line, name in enumerate(names):
                with suppress(ValueError):  # Such as the log loss of scores that are no probabilities.
                    values[line, column] = part.value(name, **options)
        return values

    def ends_in(self, parts: "Parts", names: Sequence[str], confidence: Confidence, **options: Any) -> Floats:
        """For each metric, a line of the parts' low ends and one of their high ends."""
        ends = [
            [part.interval(name, confidence, **options) for name in names] for part in self.each_in(parts)
        ]
        return np.array(ends, float).reshape(len(parts), len(names), 2).transpose(1, 2, 0)

    def class_values_in(self, parts: "Parts", names: Sequence[str], labels: Sequence[Label]) -> Floats:
        """For each per-class metric, a line for each of these classes and a column for each part."""
        counts, values = dict[str, ClassCounts](), []
        for owner, _, metric in (name.rpartition(".") for name in names):
            if owner not in counts:
                read = self.models[owner].classes_in if self.models else self.classes_in
                assert read
                counts[owner] = read(parts, labels)
            values.append(counts[owner].values(METRICS[metric]))
        return np.array(values)


def known_metrics() -> list[str]:
    """Those of every kind of leaf."""
    return [name for kind in _KINDS.values() for name in getattr(kind, "_metric_names", ())]


def offered_anywhere(name: str) -> bool:
    return any(_offers(kind, name) for kind in _KINDS.values() if hasattr(kind, "_metric_names"))


def _offers(kind: Any, given: str) -> bool:
    """Whether this kind has the metric, and it can be called with no more than its name implies."""
    name, implied = split_name(given)
    if name in kind._metric_names:
        with suppress(AttributeError, TypeError):
            return bool(signature(getattr(kind, name)).bind(None, **implied))
    return False
