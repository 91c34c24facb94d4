"""An alarm's settings, and what they make of a row: a hit, a miss or no trial."""

from collections.abc import Sequence
from typing import Any

from .._counters.matrix import ConfusionMatrix
from .._errors import Refusal, listed, quoted
from .._formulas.metric import Counts, split_name, unanswered_negatives
from .._formulas.overall import PROPORTIONS
from .._groups.sliced import Sliced
from .._inputs.labels import NO_ANSWER, Label, required_label
from .._inputs.weights import as_number, as_weight
from .._state.accumulator import Accumulator
from .._state.saved import State
from .._state.seam import describe, seam
from .evidence import HIT, MISS, Evidence, Key, Limit


class Rule:
    def __init__(
        self,
        metric: str,
        below: float | None,
        above: float | None,
        pos_label: Any,
        false_alarm: float,
        by: str | Sequence[str] | None,
        max_weight: float,
    ) -> None:
        if not isinstance(metric, str):
            raise TypeError(f'metric is {quoted(metric)}; give its name, such as "recall".')
        self.metric, average = split_name(metric)
        if average or self.metric not in PROPORTIONS:
            raise ValueError(
                f"An alarm cannot watch {quoted(metric)}; give one of {listed(PROPORTIONS, 40)}."
            )
        self._formula = PROPORTIONS[self.metric]
        assert self._formula.binomial is not None
        self.binomial = self._formula.binomial
        self.below = None if below is None else _share(below, "below")
        self.above = None if above is None else _share(above, "above")
        if below is None and above is None:
            raise ValueError('An alarm needs a limit, as in Alarm("recall", below=0.9) or above=.')
        if self.below and self.above and self.below > self.above:
            raise ValueError(f"below={below} and above={above} leave no healthy value; swap them.")
        self.pos_label = None if pos_label is None else required_label(pos_label, "pos_label")
        self.false_alarm = _share(false_alarm, "false_alarm")
        self.by = by if by is None or isinstance(by, str) else list(by)
        self.slice_names = () if self.by is None else describe(Sliced(ConfusionMatrix(), self.by)).slice_names
        self.max_weight = as_weight(max_weight, "max_weight")
        if not self.max_weight:
            raise ValueError("max_weight is 0; give the largest weight that a row may have.")

    @property
    def has_positive(self) -> bool:
        return self.metric != "accuracy"

    def settings(self) -> State:
        names = ["metric", "below", "above", "pos_label", "false_alarm"]
        if self.by is not None:
            names.append("by")
        if self.max_weight != 1:
            names.append("max_weight")
        return {name: getattr(self, name) for name in names}

    def named(self, key: Key) -> dict[str, Label | None]:
        return dict(zip(self.slice_names, key, strict=True))

    def no_evidence(self) -> Evidence:
        sides = ((self.below, -1), (self.above, 1))
        limits = [Limit(self.binomial.to_share(limit), sign) for limit, sign in sides if limit]
        evidence = Evidence(limits, self.false_alarm)
        if self.by is None:
            evidence.ratios[()] = evidence.none
        return evidence

    def outcome(self, true: Label, pred: Label, positive: Label | None, true_classes: int) -> int:
        """Accuracy has no positive class."""
        if positive is None:
            return HIT if true == pred else MISS
        actual, predicted = true == positive, pred == positive
        tp = int(actual and predicted)
        counts = Counts(tp, predicted - tp, actual - tp, int(not (actual or predicted)))
        if pred == NO_ANSWER:
            counts = self._formula.view(counts, unanswered_negatives(int(actual), 1, true_classes))
        hits, misses = self.binomial.split(counts)
        return int(hits - misses)

    def check_can_watch(self, counts: Accumulator) -> None:
        if not isinstance(matrix_of(seam(counts).template()), ConfusionMatrix):
            raise TypeError(
                f"An alarm needs one predicted label a row, which a {describe(counts).leaf_kind} does not "
                "count; give a ConfusionMatrix or an Evaluation."
            )
        if absent := [name for name in self.slice_names if name not in describe(counts).slice_names]:
            raise TypeError(
                f"The alarm is sliced by {listed(absent)}, but the counts are not; give a Sliced."
            )


def matrix_of(leaf: Accumulator) -> Accumulator:
    """The part of a leaf that counts predicted labels: its `matrix` if it has one, or else itself."""
    return getattr(leaf, "matrix", leaf)


def _share(value: Any, name: str) -> float:
    share = as_number(value, name)
    if not 1e-12 <= share <= 1 - 1e-12:
        remedy = f"give {name} a value between 0 and 1, such as 0.05 for 5%"
        raise Refusal(f"{quoted(value)} is not a share", remedy, name)
    return share
