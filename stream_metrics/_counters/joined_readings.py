"""For readings that are made of others: an evaluation's halves, two models, or rows with a caveat."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from .._errors import Refusal
from .._formulas.metric import split_name
from .._inputs.labels import Label
from .._kernels.fixed_point import Floats
from .._state.about import TOP_K
from .._state.readings import USUAL, Confidence, Ends, Readings

if TYPE_CHECKING:
    from .._state.census import Parts

S = TypeVar("S")


class ReadingsAround(Readings):
    """Shows what other readings of the same rows do, for a subclass to change some of it."""

    def __init__(self, leaf: Any, inner: Readings) -> None:
        super().__init__(leaf)
        self.inner, self.positive, self.left_out = inner, inner.positive, inner.left_out
        self.against_rest, self.classes_in = inner.against_rest, inner.classes_in
        self.cells, self.class_scores = inner.cells, inner.class_scores
        self.curves, self.sweep, self.bins, self.volume = inner.curves, inner.sweep, inner.bins, inner.volume
        self.models, self.paired_test, self.histogram = inner.models, inner.paired_test, inner.histogram
        self.predicted_in, self.outcomes_in = inner.predicted_in, inner.outcomes_in

    @property
    def labels(self) -> list[Label]:
        return self.inner.labels

    @property
    def core(self) -> Readings:
        return self.inner.core

    def offers(self, name: str) -> bool:
        return self.inner.offers(name)

    def plain_names(self) -> list[str]:
        return self.inner.plain_names()

    def families(self) -> dict[str, list[str]]:
        return self.inner.families()

    def headline(self) -> list[str]:
        return self.inner.headline()

    def notes(self) -> list[str]:
        return self.inner.notes()

    def options(self, name: str) -> dict[str, Any]:
        return self.inner.options(name)

    def lacks_a_class(self, name: str) -> bool:
        return self.inner.lacks_a_class(name)

    def value(self, name: str, **options: Any) -> float:
        return self.inner.value(name, **options)


class EvaluationReadings(ReadingsAround):
    """Those of both halves. Scores that were counted for another class than the positive one are left out."""

    def __init__(self, leaf: Any, pos_label: Label | None = None) -> None:
        matrix, scores = leaf.matrix, leaf.scores
        # The scores have a positive class even where a stray prediction leaves the matrix without one.
        scored = scores._readings(scores).positive if scores.n else getattr(scores, "_pos_label", None)
        named = (pos_label, matrix._pos_label, scored)
        first = matrix._readings(matrix, next((label for label in named if label is not None), None))
        super().__init__(leaf, first)
        self._halves: list[Readings] = [first]
        try:
            second = scores._readings(scores, self.positive)
        except Refusal as refusal:
            self.left_out = f"{refusal.cause}, so they are left out."
        else:
            self._halves.append(second)
            self.curves, self.sweep, self.bins = second.curves, second.sweep, second.bins
            self.class_scores, self.histogram = second.class_scores, second.histogram

    def holder(self, name: str) -> Readings:
        last, main = self._halves[-1], split_name(name)[0]
        return last if main in TOP_K or main in last.leaf._metric_names else self.inner

    def offers(self, name: str) -> bool:
        return self.holder(name).offers(name)

    def plain_names(self) -> list[str]:
        return [name for half in self._halves for name in half.plain_names()]

    def families(self) -> dict[str, list[str]]:
        return {family: names for half in self._halves for family, names in half.families().items()}

    def headline(self) -> list[str]:
        return self.inner.headline() + [half.headline()[0] for half in self._halves[1:]]

    def notes(self) -> list[str]:
        rows, scored = self.rows, self._halves[-1].rows
        fewer = [f"The metrics of scores rest on {scored:,} of the {rows:,} rows."] if scored < rows else []
        return fewer + [note for half in self._halves for note in half.notes()]

    def options(self, name: str) -> dict[str, Any]:
        return self.holder(name).options(name)

    def lacks_a_class(self, name: str) -> bool:
        return self.holder(name).lacks_a_class(name)

    def value(self, name: str, **options: Any) -> float:
        return self.holder(name).value(name, **options)

    def interval(self, name: str, confidence: Confidence = USUAL, **options: Any) -> Ends:
        return self.holder(name).interval(name, confidence, **options)

    def values_in(self, parts: "Parts", names: Sequence[str], **options: Any) -> Floats:
        return gathered(names, self.holder, lambda half, own: half.values_in(parts, own, **options))

    def ends_in(self, parts: "Parts", names: Sequence[str], confidence: Confidence, **options: Any) -> Floats:
        return gathered(names, self.holder, lambda half, own: half.ends_in(parts, own, confidence, **options))


def gathered(
    names: Sequence[str], source_of: Callable[[str], S], read: Callable[[S, list[str]], Floats]
) -> Floats:
    """A line for each name, with each source asked once for all of its own."""
    by_source: dict[S, list[str]] = {}
    for name in names:
        by_source.setdefault(source_of(name), []).append(name)
    found = {
        name: line
        for source, own in by_source.items()
        for name, line in zip(own, read(source, own), strict=True)
    }
    return np.array([found[name] for name in names], float)
