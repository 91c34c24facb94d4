"""What a leaf offers to reports, plots and the exporter, none of which knows its kind."""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from inspect import signature
from typing import TYPE_CHECKING, Any, Protocol, Self

from .._formulas.curves import CalibrationCurve, PrCurve, RocCurve
from .._formulas.metric import Counts, split_name
from .._inputs.labels import Label
from .._kernels.fixed_point import Floats

if TYPE_CHECKING:
    from .leaf import Leaf

Ends = tuple[float, float]


class Curves(Protocol):
    """Scores for one positive class."""

    def roc_curve(self) -> RocCurve: ...
    def pr_curve(self) -> PrCurve: ...
    def calibration_curve(self) -> CalibrationCurve: ...
    def best_threshold(self, metric: str, **options: Any) -> float: ...
    def at_threshold(self, threshold: float) -> "Leaf": ...
    def _sweep(self) -> tuple[Floats, Counts]: ...


class Readings:
    """By default, each of the leaf's `_metric_names` that needs no argument, with its interval if it has one.

    A leaf with more to show names a subclass as its `_readings`. The leaf must not change meanwhile.
    """

    # The optional parts. Each is None where the leaf has no such thing, however many rows it counts.
    # A class's counts against the rest, in units of weight:
    against_rest: Callable[[Label], Counts] | None = None
    # The weight of each pair of a true and a predicted label; a prediction of None is no answer:
    cells: Callable[[], dict[tuple[Label, Label | None], float]] | None = None
    curves: Curves | None = None
    # Each class's own metrics, where a row has a score for every class:
    class_scores: Callable[[], dict[Label, dict[str, float]]] | None = None
    # Two models that saw the same rows, by name. Their metrics are ``NAME.f1`` and ``difference.f1``:
    models: "Mapping[str, Readings] | None" = None
    # The weight of each predicted label, where rows have no truth:
    volume: Callable[[], dict[Label, float]] | None = None

    positive: Label | None = None
    has_intervals = True
    # Why some of the leaf's counts cannot be read for this positive class, if so.
    left_out = ""

    def __init__(self, leaf: Any, pos_label: Label | None = None) -> None:
        self.leaf = leaf

    def of_part(self, leaf: "Leaf") -> Self:
        """Some of these rows, read by the same rules, so that no slice has a positive class of its own."""
        part = type(self)(leaf, self.positive)
        part.has_intervals = self.has_intervals
        return part

    @property
    def labels(self) -> list[Label]:
        return list(getattr(self.leaf, "labels", ()))

    def offers(self, name: str) -> bool:
        return offers(type(self.leaf), name)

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

    def rows_in(self, name: str) -> int:
        """The rows that this metric rests on."""
        return int(self.leaf.n)

    def value(self, name: str) -> float:
        return float(self.leaf.get(name, **self.options(name)))

    def values(self, names: Iterable[str]) -> dict[str, float]:
        return {name: self.value(name) for name in names}

    def _interval(self, name: str) -> Ends | None:
        return self.leaf.interval(name, **self.options(name)) if hasattr(self.leaf, "interval") else None

    def intervals(self, names: Iterable[str]) -> dict[str, Ends]:
        """The 95% intervals of those of the metrics that have one."""
        found = {}
        for name in names if self.has_intervals else ():
            with suppress(ValueError):  # The metric has none, or the counts are too many for its method.
                if (ends := self._interval(name)) and not any(map(math.isnan, ends)):
                    found[name] = float(ends[0]), float(ends[1])
        return found

    def with_ends(self, name: str) -> tuple[float, float, float]:
        """The value and the ends of its interval, which are NaN if it has none."""
        return self.value(name), *self.intervals([name]).get(name, (math.nan, math.nan))


def offers(kind: "type[Leaf]", given: str) -> bool:
    """Whether this kind has the metric, and it can be called with no more than its name implies."""
    name, implied = split_name(given)
    if name in kind._metric_names:
        with suppress(AttributeError, TypeError):
            return bool(signature(getattr(kind, name)).bind(None, **implied))
    return False
