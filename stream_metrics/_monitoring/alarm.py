"""An alarm that may be read after every row and still keeps its bound on false alarms."""

import math
from collections.abc import Iterable
from threading import Lock
from typing import Any

import numpy as np

from .._counters.matrix import ConfusionMatrix
from .._errors import listed, quoted
from .._formulas.metric import METRICS, Binomial, Counts, split_name
from .._inputs.labels import Label, check_same_kind, positive_label, required_label
from .._inputs.weights import as_number
from .._kernels.fixed_point import ONE
from .._state.saved import Saved, State, whole
from .messages import reworded

# The changes looked for, in log odds: from 4 down to 0.02. Saved evidence is by these and by `_prior_mass`.
_SHIFTS = 4 * 0.5 ** (np.arange(16) / 2)
# Far more than fires any alarm, and far from overflow.
_LARGEST_LOG_RATIO = 300


class Alarm(Saved, kind="Alarm"):
    """Fires once the rows show that a metric has crossed a limit, and stays so until `reset`.

    While the true metric keeps within the limits and rows are independent, the chance that it ever fires
    is at most `false_alarm`, however long it runs and however often it is read.

    Args:
        metric: "accuracy", "f1", or a per-class proportion such as "recall" or "fpr".
        below: Fire if the metric is below this.
        above: Fire if it is above this. Give either limit, or both for a band.
        pos_label: The positive class. By default it is 1, where the labels lie within {0, 1} or {-1, 1}.
        false_alarm: The bound on the chance of ever firing without cause.

    >>> alarm = Alarm("recall", below=0.9)
    >>> alarm.update_many([1] * 100, [1] * 88 + [0] * 12)
    >>> alarm.fired
    False
    >>> alarm.update_many([1] * 100, [1] * 60 + [0] * 40)
    >>> alarm.fired
    True
    """

    def __init__(
        self,
        metric: str,
        *,
        below: float | None = None,
        above: float | None = None,
        pos_label: Any = None,
        false_alarm: float = 0.01,
    ) -> None:
        self._metric, self._binomial = _proportion(metric)
        self._below = None if below is None else _share(below, "below")
        self._above = None if above is None else _share(above, "above")
        if below is None and above is None:
            raise ValueError('An alarm needs a limit, as in Alarm("recall", below=0.9) or above=.')
        if self._below and self._above and self._below > self._above:
            raise ValueError(f"below={below} and above={above} leave no healthy value; swap them.")
        self._pos_label = None if pos_label is None else required_label(pos_label, "pos_label")
        self._false_alarm = _share(false_alarm, "false_alarm")
        sides = [(limit, sign) for limit, sign in ((self._below, -1), (self._above, 1)) if limit]
        shares = np.repeat([self._binomial.to_share(limit) for limit, _ in sides], len(_SHIFTS))
        shifts = np.concatenate([sign * _SHIFTS for _, sign in sides])
        # For each change, the log of how much likelier it makes a miss, and a hit, than the limit does.
        self._per_miss = -np.log1p(shares * np.expm1(shifts))
        self._per_hit = self._per_miss + shifts
        self._lock = Lock()
        self.reset()

    @property
    def fired(self) -> bool:
        """Whether the evidence has ever reached 1 / `false_alarm`."""
        return self._fired

    def reset(self) -> None:
        """Forget every row and start afresh, with a new chance `false_alarm` of a false alarm."""
        with self._lock:
            self._fired, self._trials = False, 0
            self._evidence = np.zeros(len(self._per_hit))
            self._labels: set[Label] = set()

    def update(self, y_true: Any, y_pred: Any) -> None:
        """Take one prediction."""
        true, pred = required_label(y_true, "y_true"), required_label(y_pred, "y_pred")
        with self._lock:
            positive = self._admit((true, pred), self._pos_label)
            actual, predicted = (
                (True, true == pred) if positive is None else (true == positive, pred == positive)
            )
            tp = int(actual and predicted)
            self._weigh(Counts(tp, predicted - tp, actual - tp, int(not (actual or predicted))))

    def update_many(self, y_true: Any, y_pred: Any) -> None:
        """Take a batch as one block: its order is ignored, so a long one can hide a drop near its end."""
        block = ConfusionMatrix()
        with reworded(', or pass missing="skip" to the accumulator', ""):
            block.update_many(y_true, y_pred)
        self.observe(block)

    def observe(self, matrix: ConfusionMatrix) -> None:
        """Take the counts of new rows as one block. Give each row once, never a running total."""
        if not isinstance(matrix, ConfusionMatrix):
            raise TypeError(f"Cannot observe {quoted(matrix)}; give a ConfusionMatrix of the new rows.")
        block = matrix.copy()
        if any(units != rows * ONE for _, _, rows, units in block._each_cell()):
            raise ValueError("Weighted rows are not independent trials; give the alarm unweighted counts.")
        with self._lock:
            named = block._pos_label if self._pos_label is None else self._pos_label
            positive = self._admit(block._seen_labels(), named)
            classes = block._classes() if positive is None else [block._against_rest(positive)]
            self._weigh(Counts(*(sum(counts[cell] for counts in classes) // ONE for cell in range(4))))

    def __repr__(self) -> str:
        given = [f"{name}={value!r}" for name, value in self._settings().items() if value is not None]
        return f"Alarm({', '.join(given)}, fired={self._fired})"

    def _admit(self, labels: Iterable[Label], pos_label: Label | None) -> Label | None:
        """Check these labels against the earlier ones, and give the positive one; accuracy has none."""
        seen = self._labels.union(labels)
        for label in seen:
            check_same_kind(label, next(iter(seen)) if pos_label is None else pos_label)
        positive = None if self._metric == "accuracy" else positive_label(pos_label, seen)
        # Three labels are enough for every rule, so memory stays constant.
        self._labels = set(sorted(seen, key=lambda label: (label != pos_label, label))[:3])
        return positive

    def _weigh(self, counts: Counts) -> None:
        """Multiply the likelihood ratio of every change time so far, and of those in this block, by its own.

        With the prior mass of the times to come, their sum starts at 1 and cannot be expected to grow while
        the metric is healthy. By Ville's inequality it then reaches 1 / p with a chance of p at most.
        """
        hits, misses = self._binomial.split(counts)
        if self._fired or not hits + misses:
            return
        passed, to_come = _prior_mass(self._trials, hits + misses)
        log_ratios = np.minimum(
            float(hits) * self._per_hit + float(misses) * self._per_miss, _LARGEST_LOG_RATIO
        )
        self._evidence = (self._evidence + passed / len(self._evidence)) * np.exp(log_ratios)
        self._trials += hits + misses
        self._fired = bool(self._evidence.sum() + to_come >= 1 / self._false_alarm)

    def _settings(self) -> State:
        limits = {"below": self._below, "above": self._above}
        return {
            "metric": self._metric,
            **limits,
            "pos_label": self._pos_label,
            "false_alarm": self._false_alarm,
        }

    def _counts(self) -> State:
        with self._lock:
            evidence, labels = self._evidence.tolist(), sorted(self._labels)
            return {"fired": self._fired, "trials": self._trials, "evidence": evidence, "labels": labels}

    def _restore(self, counts: State) -> None:
        self._fired, self._trials = counts["fired"] is True, whole(counts["trials"], below=2**128)
        evidence = np.array(counts["evidence"], np.float64)
        if evidence.shape != self._evidence.shape or not np.all((evidence >= 0) & (evidence < math.inf)):
            raise ValueError(f"its evidence is not {len(self._evidence)} finite numbers from 0 up")
        self._evidence = evidence
        self._labels = {required_label(label, "a label") for label in counts["labels"]}


def _prior_mass(before: int, trials: int) -> tuple[float, float]:
    """The prior chance that the change begins among these trials, and after them.

    Its tail is long, so that an old alarm is only a little slower than a new one.
    """
    left = (1 + before / 1000) ** -0.25
    passed = -left * math.expm1(-0.25 * math.log1p(trials / (1000 + before)))
    return passed, left - passed


def _proportion(metric: str) -> tuple[str, Binomial]:
    # Accuracy is the recall of all the classes pooled.
    covered = {"accuracy": METRICS["recall"].binomial} | {
        n: m.binomial for n, m in METRICS.items() if m.binomial
    }
    if not isinstance(metric, str):
        raise TypeError(f'metric is {quoted(metric)}; give its name, such as "recall".')
    name, average = split_name(metric)
    if average or (binomial := covered.get(name)) is None:
        raise ValueError(f"An alarm cannot watch {quoted(metric)}; give one of {listed(covered, 40)}.")
    return name, binomial


def _share(value: Any, name: str) -> float:
    share = as_number(value, name)
    if not 1e-12 <= share <= 1 - 1e-12:
        raise ValueError(f"{name} is {quoted(value)}; give a share between 0 and 1, such as 0.05 for 5%.")
    return share
