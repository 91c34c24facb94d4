"""What a Clustered offers: all that its rows do, with intervals and tests that allow for the clusters."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .._formulas.intervals import UNDEFINED, Interval, tail_of
from .._formulas.jackknife import Jackknife
from .._formulas.metric import split_name
from .._inputs.labels import Label
from .._kernels.fixed_point import Floats
from .._state.about import DIFFERENCE, about
from .._state.readings import USUAL, Confidence, Ends, Readings
from .buckets import Buckets
from .joined_readings import ReadingsAround

if TYPE_CHECKING:
    from .._state.census import Parts

# Each test of two models, and the metric that it compares.
PAIRED_TESTS = {"mcnemar": "accuracy", "delong": "roc_auc"}
# One bucket seldom moves the best threshold to another bin, which would hide that it is estimated too.
_INTERPOLATED = "sensitivity_at", "specificity_at"
# Noise only adds to a sum or a maximum of gaps: by about so many standard errors, where there is no gap.
_BIAS = {"ece": 2.5, "ks": 1.7}


class ClusteredReadings(ReadingsAround):
    def __init__(self, leaf: Any, pos_label: Label | None = None, inner: Readings | None = None) -> None:
        super().__init__(leaf, inner or (whole := leaf.total())._readings(whole, pos_label))
        self.independent = self.inner
        if models := self.inner.models:
            self.models = {name: _OfModel(leaf, name, own) for name, own in models.items()}

    @property
    def rows(self) -> int:
        return self.inner.rows

    @property
    def has_weight(self) -> bool:
        return self.inner.has_weight

    def holder(self, name: str) -> Readings:
        held = self.inner.holder(name)
        return self if held is self.inner else ClusteredReadings(self.leaf, inner=held)

    def notes(self) -> list[str]:
        return [*super().notes(), "The rows come in clusters, and the intervals allow for that."]

    def value(self, name: str, **options: Any) -> float:
        value = super().value(name, **options)
        if metric := PAIRED_TESTS.get(split_name(name)[0]):  # Never less than that of independent rows.
            return max(value, self._jackknife(f"{DIFFERENCE}.{metric}", {}).p_value())
        return value

    def values_in(self, parts: "Parts", names: Sequence[str], **options: Any) -> Floats:
        return self.inner.values_in(parts, names, **options)

    def interval(self, name: str, confidence: Confidence = USUAL, **options: Any) -> Ends:
        owner, _, metric = name.rpartition(".")
        ends = Interval(*self.inner.interval(name, confidence, **options))
        independent, main = None if math.isnan(ends.low) else ends, split_name(metric)[0]
        # Weights may stand for rows that a sample missed, which only the leaf's own interval allows for.
        if main not in PAIRED_TESTS and (independent or not self.is_weighted):
            with suppress(ValueError):  # The metric itself is refused.
                jackknife, tail = self._jackknife(name, options), tail_of(confidence.level)
                if owner == DIFFERENCE:
                    return jackknife.difference(independent, about(name).bounds, tail)
                return jackknife.interval(independent, about(name).bounds, tail, _BIAS.get(main, 0))
        return UNDEFINED

    def _jackknife(self, name: str, options: dict[str, Any]) -> Jackknife:
        metric, value = name.rpartition(".")[2], self.inner.value(name, **options)
        smooth = {"interpolate": True} if split_name(metric)[0] in _INTERPOLATED else {}
        without = np.array([part.value(name, **options | smooth) for part in self._without])
        return Jackknife(value, without, self._buckets.sizes(metric, options, self.positive))

    @cached_property
    def _buckets(self) -> Buckets:
        return Buckets(self.leaf._bucket_reader())

    @cached_property
    def _without(self) -> list[Readings]:
        return list(map(self.inner.of_part, self._buckets.without_each()))


class _OfModel(ClusteredReadings):
    """Of one of two models."""

    def __init__(self, pair: Any, model: str, inner: Readings) -> None:
        super().__init__(pair[model], inner=inner)
        self._model = model

    def each_in(self, parts: "Parts") -> Iterator[Readings]:
        return (part.models[self._model] for part in super().each_in(parts) if part.models)
