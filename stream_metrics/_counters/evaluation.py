"""The predictions and the scores of the same rows, kept as one state."""

from collections.abc import Iterator
from typing import Any, Self

from .._errors import quoted
from .._inputs.labels import Label
from .._state.accumulator import Accumulator
from .._state.mergeable import Mergeable
from .._state.saved import Missing, State, from_dict

_HALVES = ("matrix", "scores")


class Evaluation(Mergeable, kind="Evaluation"):
    """A confusion matrix and a score histogram, each bare or wrapped, that merge, save and report as one.

    The command saves one when it has both ``--pred`` and ``--score``. It holds the two accumulators that
    it is given, not copies: update and read them as `matrix` and `scores`.
    """

    def __init__(self, matrix: Accumulator, scores: Accumulator) -> None:
        for half, kind in ((matrix, "ConfusionMatrix"), (scores, "ScoreHistogram")):
            if not isinstance(half, Accumulator) or half._leaf._kind != kind:
                raise TypeError(f"An Evaluation needs a {kind}, bare or wrapped, in place of {quoted(half)}.")
        super()._clear()
        self.matrix: Any = matrix
        self.scores: Any = scores
        self._missing = matrix._missing

    def __repr__(self) -> str:
        return f"Evaluation({self.matrix!r}, {self.scores!r})"

    def _clear(self) -> None:
        super()._clear()
        self.matrix, self.scores = self.matrix.empty(), self.scores.empty()

    def _any_label(self) -> Label | None:
        return None  # Each half checks its own.

    def _check_mergeable(self) -> None:
        self.matrix._check_mergeable()
        self.scores._check_mergeable()

    def _check_absorb(self, other: Self) -> None:
        for ours, theirs in self._halves_with(other):
            ours._check_absorb(theirs)

    def _absorb(self, other: Self) -> None:
        for ours, theirs in self._halves_with(other):
            ours._absorb(theirs)

    def _halves_with(self, other: Self) -> Iterator[tuple[Accumulator, Accumulator]]:
        # Users reach the halves directly, so this object's lock does not cover them.
        for ours, theirs in ((self.matrix, other.matrix.copy()), (self.scores, other.scores.copy())):
            with ours._lock:
                yield ours, theirs

    def _settings(self) -> State:
        return {half: getattr(self, half).empty().to_dict() for half in _HALVES}

    def _counts(self) -> State:
        return {half: getattr(self, half)._counts() for half in _HALVES}

    def _restore(self, counts: State) -> None:
        for half in _HALVES:
            getattr(self, half)._restore(counts[half])

    @classmethod
    def _from_settings(cls, settings: State, missing: Missing) -> Self:
        return cls(*(from_dict(settings[half], missing).empty() for half in _HALVES))
