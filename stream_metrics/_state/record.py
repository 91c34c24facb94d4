"""A state and what it left out, whether it came from a log, a join, a saved file or a monitor."""

import operator
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from .._kernels.fixed_point import LIMIT
from .accumulator import Accumulator
from .runs import Runs, runs_in
from .saved import State, from_dict, whole


class LeftOut(NamedTuple):
    """The rows that have a truth and are in no metric, by cause."""

    ignored: int = 0  # The user named their truth as one to ignore.
    excused: int = 0  # The user chose to judge by the rest, as with rows that have no answer.
    uncounted: int = 0  # They lack a time, a weight, or the score that is all the model gave.
    unmatched: int = 0  # No prediction has their id.
    unexplained: int = 0  # An accumulator skipped them, and kept no reason.
    refused: int = 0  # A monitor set them aside, since their labels cannot go with the rest.

    def plus(self, other: "LeftOut") -> "LeftOut":
        return LeftOut(*map(operator.add, self, other))

    def excusing(self) -> "LeftOut":
        return LeftOut(ignored=self.ignored, excused=sum(self) - self.ignored)


class Monitored(NamedTuple):
    """What a monitor knows of its labels. Times are microseconds."""

    predicted: Accumulator | None  # every prediction, with or without a label
    labelled: Accumulator | None  # the joined rows by their labels' weights alone, if that is not the state
    mature_after: int | None
    matured: int | None  # A step is mature if it has ended by then.


@dataclass(frozen=True)
class Record:
    state: Accumulator
    left_out: LeftOut = LeftOut()  # noqa: RUF009
    # The predictions that have no truth: a Predictions in the state's own wrappers.
    unlabelled: Accumulator | None = None
    # What became of the predictions: the tallies of a join, or a monitor's `health()`.
    coverage: Mapping[str, int] = field(default_factory=dict)
    runs: Runs = field(default_factory=dict, compare=False)
    monitored: Monitored | None = None
    # Why a monitor that these rows came from was not "ok". A copy or a sum has no alarms to ask.
    doubts: frozenset[str] = frozenset()

    @classmethod
    def of(cls, state: Accumulator) -> Self:
        """Of a state about which nothing else is known."""
        return cls(state, LeftOut(unexplained=state.skipped))

    def mapped(self, change: Callable[[Accumulator], Accumulator]) -> Self:
        """With the same change made to each of its accumulators."""

        def changed(state: Accumulator | None) -> Accumulator | None:
            return None if state is None else change(state)

        if seen := self.monitored:
            seen = seen._replace(predicted=changed(seen.predicted), labelled=changed(seen.labelled))
        return replace(self, state=change(self.state), unlabelled=changed(self.unlabelled), monitored=seen)

    def absorb(self, other: Self) -> Self:
        """The sum. As with `merge`, the counts are added in place, so use only the result from here on.

        What monitors know of their labels is kept only if both came from monitors.
        """
        if not self.runs.keys().isdisjoint(other.runs):
            raise ValueError("Both hold the rows of one run, which would count twice.")
        monitored = None
        if (ours := self.monitored) and (theirs := other.monitored):
            labelled = None
            if ours.labelled is not None or theirs.labelled is not None:
                labelled = _or(ours.labelled, self.state) + _or(theirs.labelled, other.state)
            slower = min(ours, theirs, key=lambda each: (each.matured is None, each.matured))
            monitored = slower._replace(predicted=_sum(ours.predicted, theirs.predicted), labelled=labelled)
        coverage = Counter[str]()
        for each in (self, other) if self.coverage or other.coverage else ():
            coverage.update(each.coverage or {"labelled": each._labelled_rows})
        state, unlabelled = self.state.merge(other.state), _sum(self.unlabelled, other.unlabelled)
        left_out = self.left_out.plus(other.left_out)
        runs, doubts = {**self.runs, **other.runs}, self.doubts | other.doubts
        return type(self)(state, left_out, unlabelled, dict(coverage), runs, monitored, doubts)

    @property
    def _labelled_rows(self) -> int:
        return self.state.n + self.state._expired + sum(self.left_out) - self.left_out.ignored

    def to_dict(self) -> State:
        """The state's own dict with one more key, which `sm.from_dict` passes over."""
        rest = {
            "left_out": self.left_out._asdict(),
            "unlabelled": _saved(self.unlabelled),
            "coverage": dict(self.coverage),
            "runs": {run: list(map(list, origins)) for run, origins in sorted(self.runs.items())},
            "monitored": self.monitored and {k: _saved(v) for k, v in self.monitored._asdict().items()},
            "doubts": sorted(self.doubts),
        }
        return self.state.to_dict() | {"record": rest}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """From `to_dict`, or from the dict of a state alone."""
        state = _counts_in(saved)
        if (rest := saved.get("record")) is None:
            return cls.of(state)
        try:
            left_out = LeftOut(**{cause: whole(rows) for cause, rows in rest["left_out"].items()})
            coverage = {name: whole(rows) for name, rows in rest["coverage"].items()}
            if seen := rest["monitored"]:
                predicted, labelled = (
                    seen[name] and _counts_in(seen[name]) for name in Monitored._fields[:2]
                )
                times = (seen[name] and whole(seen[name], -LIMIT) for name in Monitored._fields[2:])
                seen = Monitored(predicted, labelled, *times)
            unlabelled = rest["unlabelled"] and _counts_in(rest["unlabelled"])
            doubts = frozenset(map(str, rest["doubts"]))
            return cls(state, left_out, unlabelled, coverage, runs_in(saved), seen, doubts)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise ValueError(
                f"Its record is damaged ({error}). Restore it, or count the rows again."
            ) from None


def _counts_in(saved: Mapping[str, Any]) -> Accumulator:
    state = from_dict(saved, "skip")
    if isinstance(state, dict):
        raise ValueError(
            "It holds an Evaluation whose matrix and scores are wrapped differently. In Python, sm.load "
            "gives the two halves; save each to a file of its own."
        )
    if not isinstance(state, Accumulator):
        raise ValueError(f"It holds a saved {type(state).__name__}, which has no counts to show or merge.")
    return state


def _saved(value: Accumulator | int | None) -> State | int | None:
    return value.to_dict() if isinstance(value, Accumulator) else value


def _or(state: Accumulator | None, otherwise: Accumulator) -> Accumulator:
    return otherwise if state is None else state


def _sum(ours: Accumulator | None, theirs: Accumulator | None) -> Accumulator | None:
    return theirs if ours is None else ours if theirs is None else ours.merge(theirs)
