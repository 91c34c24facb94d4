"""What the accumulators of two models on the same rows share."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from .._errors import listed, quoted
from .._formulas.intervals import UNDEFINED
from .._formulas.metric import split_name
from .._inputs.labels import Label
from .._state.about import DIFFERENCE
from .._state.leaf import Leaf
from .._state.readings import USUAL, Confidence, Ends, Readings
from .._state.saved import State
from .._state.store import Layout


class PairReadings(Readings):
    """Of a leaf that has two models, a `difference`, and a metric that tests whether they are equal."""

    models: Mapping[str, Readings]

    def __init__(self, leaf: Any, models: Mapping[str, Readings], paired_test: str) -> None:
        super().__init__(leaf)
        self.models, self.paired_test = models, paired_test
        self._first, self._second = models.values()
        self.positive = self._first.positive

    def families(self) -> dict[str, list[str]]:
        names = [
            name for name in self._first.names() if name != "prevalence" and name in self._second.names()
        ]
        return {owner: [f"{owner}.{name}" for name in names] for owner in (*self.models, DIFFERENCE)}

    def headline(self) -> list[str]:
        return [f"{owner}.{self._first.headline()[0]}" for owner in (DIFFERENCE, *self.models)]

    def notes(self) -> list[str]:
        return list(dict.fromkeys(self._first.notes() + self._second.notes()))

    def options(self, name: str) -> dict[str, Any]:
        owner, _, metric = name.rpartition(".")
        return self._first.options(metric) if owner else {}

    def lacks_a_class(self, name: str) -> bool:
        return any(model.lacks_a_class(name.rpartition(".")[2]) for model in self.models.values())

    def value(self, name: str, **options: Any) -> float:
        owner, _, metric = name.rpartition(".")
        options = self.options(name) | options
        if owner == DIFFERENCE:
            return self._second.value(metric, **options) - self._first.value(metric, **options)
        if not owner and self.offers(name):
            return super().value(name)
        if owner not in self.models:
            choices = listed([f"{owner}.{metric}" for owner in (*self.models, DIFFERENCE)])
            raise ValueError(f"There are two models, so say which {metric} is meant: {choices}.")
        return self.models[owner].value(metric, **options)

    def interval(self, name: str, confidence: Confidence = USUAL, **options: Any) -> Ends:
        owner, _, metric = name.rpartition(".")
        options = self.options(name) | options
        if owner in self.models:
            return self.models[owner].interval(metric, confidence, **options)
        if owner == DIFFERENCE:
            with suppress(ValueError):
                _, low, high = self.leaf.difference(metric, confidence.level, **options)
                return low, high
        return UNDEFINED


class TwoModels(Leaf):
    """`blank` is an empty accumulator for one of the models, whose settings and rules hold for both."""

    def __init__(self, models: tuple[str, str], blank: Leaf, layout: Layout) -> None:
        self._models, self._blank = models, blank
        self._pos_label, self._positive = blank._pos_label, blank._positive
        super().__init__(layout, blank._missing, blank._ignored or None)

    @property
    def models(self) -> tuple[str, str]:
        """The two names. A difference is the second model's value minus the first's."""
        return self._models

    def __iter__(self) -> Iterator[str]:
        return iter(self._models)

    def get(self, name: str, **options: Any) -> Any:
        """Only the p-value of the paired test: other metrics belong to one model, or are a `difference`."""
        if split_name(name)[0] in self._blank._metric_names:
            one = f"trial[{self._models[0]!r}].get({name!r})"
            raise ValueError(f"A {self._kind} has two models; ask for {one} or trial.difference({name!r}).")
        return super().get(name, **options)

    def __repr__(self) -> str:
        positive = "" if self._pos_label is None else f", pos_label={quoted(self._pos_label)}"
        return f"{self._kind}({listed(self._models)}, n={self.n:,}{positive})"

    def _check_label(self, column: str, label: Label, held: Collection[Label]) -> None:
        self._blank._check_label(column, label, held)

    def _own_settings(self) -> State:
        return {"first": self._models[0], "second": self._models[1]} | self._blank._own_settings()
