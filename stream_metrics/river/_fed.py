"""A River metric around an accumulator of the user's own."""

from functools import cache, partial
from numbers import Real
from typing import Any

from river.metrics.base import MultiClassMetric

from .._accumulators.accumulator import Accumulator
from .._counting.errors import quoted
from .._formulas.averages import AVERAGES
from .._reporting.reading import about
from ._adapter import Adapter, defined
from ._labels import Labels
from ._scores import Scores


def as_metric(accumulator: Accumulator, name: str, **options: Any) -> "Fed":
    """A River metric that updates `accumulator` and reads ``accumulator.get(name, **options)``.

    Slices and windows are read pooled. A clone, such as each tree of a forest takes, feeds an empty copy.

    >>> from stream_metrics import ConfusionMatrix
    >>> cm = ConfusionMatrix()
    >>> metric = as_metric(cm, "macro_specificity")
    >>> metric.update_many(["a", "b", "b"], ["a", "b", "a"])
    >>> metric, cm.n
    (macro_specificity: 75.00%, 3)
    """
    if not isinstance(accumulator, Accumulator):
        raise TypeError(f"accumulator is {quoted(accumulator)}; give one such as ConfusionMatrix().")
    if not isinstance(name, str):
        raise TypeError(f'name is {quoted(name)}; give a metric\'s name, such as "f1".')
    # A trial read refuses a bad name or option now, not in the middle of a stream.
    if not isinstance(accumulator._leaf.empty().get(name, **options), Real):
        raise ValueError(f"With {options}, {name} is not the one number that River needs; give an average.")
    title = f"{options['average']}_{name}" if options.get("average") in AVERAGES else name
    return _named(title, _FEEDS[accumulator._leaf._kind])(accumulator, name, **options)


class Fed(Adapter):
    def __init__(self, accumulator: Accumulator, name: str, **options: Any) -> None:
        self.accumulator, self.name, self.options = accumulator, name, options
        self._fmt = ".2%" if about(name).bounds[1] == 1 else ",.6f"

    def get(self) -> float:
        """The value now, or 0.0 where it is undefined."""
        source = self.accumulator
        pooled = source if source._leaf is source else source._pooled()
        return defined(pooled.get(self.name, **self.options))

    @property
    def bigger_is_better(self) -> bool:
        return about(self.name).bigger_is_better

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> "Fed":
        source = self.accumulator.copy() if include_attributes else self.accumulator.empty()
        return as_metric(**self._get_params() | {"accumulator": source} | (new_params or {}))

    def _get_params(self) -> dict[str, Any]:
        """River clones a model's metric from these, so they hold no counts."""
        return {"accumulator": self.accumulator.empty(), "name": self.name, **self.options}

    def _arguments(self) -> dict[str, Any]:
        return {"name": self.name, **self.options}

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(as_metric, **self.options), (self.accumulator, self.name)


class _Labels(Labels, MultiClassMetric): ...


_FEEDS: dict[str, type] = {"ConfusionMatrix": _Labels, "ScoreHistogram": Scores}


@cache
def _named(title: str, feed: type) -> type[Fed]:
    """River tells the metrics in a report apart by the names of their classes."""
    return type(title, (Fed, feed), {"__module__": "stream_metrics.river"})
