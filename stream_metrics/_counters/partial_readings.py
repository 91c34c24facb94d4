"""Metrics of rows of which only some have a label: no more is said of them than both readings bear out."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from .._formulas import estimation
from .._formulas.intervals import Interval, square_and_add, tail_of
from .._formulas.labelling import TwoReadings, guesses, reconciled, widened
from .._formulas.matrices import Array, Matrices, over
from .._formulas.measure import Measure
from .._inputs.labels import NO_ANSWER, Label
from .._kernels.fixed_point import Floats
from .._state.about import DIFFERENCE, about
from .._state.census import Census, Parts
from .._state.readings import USUAL, Confidence, Ends
from .class_readings import MatrixReadings, Numbering, matrices_of
from .joined_readings import ReadingsAround
from .partial import Labelling, Shares


class PartialReadings(ReadingsAround):
    """They take the place of a census's own, so that whatever reads it withholds the same values.

    Args:
        is_suspect: Whether every part has two readings, because the rows that a headline covers do.
            Otherwise only a part whose own labels are uneven has.
    """

    def __init__(self, census: Census, labelling: Labelling, is_suspect: bool) -> None:
        super().__init__(census.whole.leaf, census.whole)
        self._census, self._labelling, self._is_suspect = census, labelling, is_suspect
        if is_suspect:  # Scores cannot be reweighted.
            self.curves = self.sweep = self.class_scores = None

    def holder(self, name: str) -> Any:
        return self.inner.holder(name)

    def both(self, name: str, **options: Any) -> TwoReadings | None:
        """Of all the rows, as numbers; None if there is only one reading."""
        self.inner.value(name, **options)  # Refuses what `get` refuses.
        return self._of_whole(name, None, options) if self._is_suspect else None

    def value(self, name: str, **options: Any) -> float:
        both = self.both(name, **options)
        return self.inner.value(name, **options) if both is None else float(both.value)

    def interval(self, name: str, confidence: Confidence = USUAL, **options: Any) -> Ends:
        if not self._is_suspect:
            return self.inner.interval(name, confidence, **options)
        both = self._of_whole(name, confidence, options)
        return float(both.low), float(both.high)

    def values_in(self, parts: Parts, names: Sequence[str], **options: Any) -> Floats:
        values = self.inner.values_in(parts, names, **options)
        for places, both in self._read(parts, names, None, options):
            values[:, places] = both.value
        return values

    def ends_in(self, parts: Parts, names: Sequence[str], confidence: Confidence, **options: Any) -> Floats:
        ends = self.inner.ends_in(parts, names, confidence, **options)
        for places, both in self._read(parts, names, confidence, options):
            ends[:, 0, places], ends[:, 1, places] = both.low, both.high
        return ends

    def class_values_in(self, parts: Parts, names: Sequence[str], labels: Sequence[Label]) -> Floats:
        if not len(self._doubtful(parts)[0]):
            return self.inner.class_values_in(parts, names, labels)
        return np.stack([self.values_in(parts, names, pos_label=label) for label in labels], axis=1)

    @cached_property
    def _all(self) -> Parts:
        return self._census.split((), steps=False)

    def _of_whole(self, name: str, confidence: Confidence | None, options: dict[str, Any]) -> TwoReadings:
        ((_, both),) = self._read(self._all, [name], confidence, options)
        return TwoReadings(*(each[0, 0] for each in both))

    def _doubtful(self, parts: Parts) -> tuple[Array, Shares]:
        """The places of the parts that have two readings."""
        shares = parts.remembered(self._labelling.shares_in)
        is_partial = (shares.served != shares.labelled).any(axis=0)
        return np.flatnonzero(shares.differ | (self._is_suspect & is_partial)), shares

    def _read(
        self, parts: Parts, names: Sequence[str], confidence: Confidence | None, options: dict[str, Any]
    ) -> Iterator[tuple[Array, TwoReadings]]:
        """Both readings of the parts that have two, in lots, each with its places among the parts."""
        places, shares = self._doubtful(parts)
        if not (len(places) and names):
            return
        parts, plain = parts[places], np.full((3, len(names), len(places)), math.nan)
        plain[0] = self.inner.values_in(parts, names, **options)
        if confidence:
            plain[1:] = self.inner.ends_in(parts, names, confidence, **options).swapaxes(0, 1)
        if not self.outcomes_in:  # Scores alone cannot be reweighted.
            yield places, reconciled(plain, np.full((1, *plain.shape), math.nan))
            return
        widening = None
        if confidence and (independent := self.inner.independent):
            widths = np.diff(independent.ends_in(parts, names, confidence, **options), axis=1)[:, 0]
            widening = np.fmax(over(plain[2] - plain[1], widths), 1)
        labels = [*self.labels, *(label for stratum in shares.strata for label in stratum), NO_ANSWER]
        numbering = {label: place for place, label in enumerate(dict.fromkeys(labels))}
        models = self._measures(names, numbering, options)
        done = 0
        for lot in matrices_of(self.outcomes_in(parts).joined(1), numbering, shares.strata):
            columns = slice(done, done := done + lot.amounts.shape[1])
            sizes = shares.served[:, places[columns]], shares.labelled[:, places[columns]]
            by_model = []
            for model, measures in enumerate(models):
                predicted = np.array([numbering[stratum[model]] for stratum in shares.strata])
                seen = Matrices(len(numbering), lot.true, predicted[lot.pred], *lot.sides)
                worlds = guesses([*measures.values()], seen, *sizes, lot.pred, predicted)
                by_model.append([_read_world(measures, world, len(names), confidence) for world in worlds])
            guessed = np.array([self._named(names, each) for each in product(*by_model)])
            if widening is not None:
                guessed = widened(guessed, widening[:, columns], np.array([about(n).bounds for n in names]))
            yield places[columns], reconciled(plain[:, :, columns], guessed)

    def _measures(
        self, names: Sequence[str], numbering: Numbering, options: dict[str, Any]
    ) -> list[dict[int, Measure]]:
        """For each model, those of the metrics that are its own and can be reweighted, by their places."""
        found = []
        for owner, model in (self.core.models or {"": self.core}).items():
            assert isinstance(model, MatrixReadings)
            measures = {}
            for place, name in enumerate(names):
                whose, _, metric = name.rpartition(".")
                if whose in (owner, DIFFERENCE):
                    for measure in model.measures([metric], numbering, self.options(name) | options).values():
                        measures[place] = measure
            found.append(measures)
        return found

    def _named(self, names: Sequence[str], models: Sequence[Array]) -> Array:
        """Each name's line from its own model. A difference takes the models as independent, to be safe."""
        if len(models) == 1:
            return models[0]
        lines = np.fmax(*models)
        for line in (line for line, name in enumerate(names) if name.startswith(f"{DIFFERENCE}.")):
            pairs = zip(*(model[:, line].T.tolist() for model in models), strict=True)
            found = [square_and_add(a[0], Interval(*a[1:]), b[0], Interval(*b[1:])) for a, b in pairs]
            lines[:, line] = np.transpose(found)
        return lines


def _read_world(
    measures: dict[int, Measure], world: Matrices, lines: int, confidence: Confidence | None
) -> Array:
    """The values, the low ends and the high ends, with NaN in the lines that have no measure."""
    read = np.full((3, lines, world.amounts.shape[1]), math.nan)
    if asked := [*measures.values()]:
        read[0, list(measures)] = values = [measure(world) for measure in asked]
        if confidence:
            ends = estimation.intervals(asked, world, values, tail_of(confidence.level), confidence.method)
            read[1:, list(measures)] = ends.swapaxes(0, 1)
    return read
