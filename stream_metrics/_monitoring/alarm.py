"""An alarm that may be read after every row and still keeps its bound on false alarms."""

from collections.abc import Iterable, Sequence
from threading import Lock
from typing import Any

import numpy as np

from .._counters.matrix import ConfusionMatrix
from .._errors import BadRow, Refusal, at_row, listed, quoted
from .._formulas.metric import METRICS, Binomial, Counts, split_name
from .._groups.sliced import Sliced
from .._inputs.keys import read_keys
from .._inputs.labels import (
    Label,
    as_label,
    check_same_kind,
    default_positive,
    positive_label,
    required_label,
)
from .._inputs.readers import ABSENT
from .._inputs.weights import as_number
from .._kernels.fixed_point import LIMIT, ONE
from .._state.accumulator import Accumulator
from .._state.saved import Saved, State, whole
from .evidence import Evidence, Trials

_STRAY_SHARE = 0.05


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
        by: The name of what is sliced by, or several. Each slice is then held to the limits by itself,
            and `false_alarm` bounds the chance that any of them ever fires without cause.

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
        by: str | Sequence[str] | None = None,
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
        self._by = by if by is None or isinstance(by, str) else list(by)
        self._template: Any = ConfusionMatrix()
        if self._by is not None:
            self._template = Sliced(self._template, self._by, max_slices=LIMIT - 1)
        self._slice_names: tuple[str, ...] = self._template._slice_names
        self._lock = Lock()
        self.reset()

    @property
    def fired(self) -> bool:
        """Whether the evidence, in any slice, has ever reached 1 / `false_alarm`."""
        return bool(self._evidence.fired)

    @property
    def fired_in(self) -> list[Any]:
        """The keys of the slices that have fired, in order. An alarm without `by` has none."""
        keys = [tuple(by.values()) for by, fired in self._slices() if fired and by]
        return [key[0] for key in keys] if isinstance(self._by, str) else keys

    def reset(self) -> None:
        """Forget every row and start afresh, with a new chance `false_alarm` of a false alarm."""
        sides = ((self._below, -1), (self._above, 1))
        limits = [(self._binomial.to_share(limit), sign) for limit, sign in sides if limit]
        with self._lock:
            self._evidence = Evidence(limits, self._false_alarm)
            self._labels: set[Label] = set()
            if self._by is None:
                self._evidence.weigh({(): (0, 0)})

    def update(self, y_true: Any, y_pred: Any, *, by: Any = ABSENT) -> None:
        """Take one prediction, with its slice's key `by`."""
        true, pred = required_label(y_true, "y_true"), required_label(y_pred, "y_pred")
        self._check_keys_given(by is not ABSENT)
        key = () if self._by is None else tuple(read_keys(by, self._slice_names).values())
        with self._lock:
            positive = self._admit((true, pred), self._pos_label)
            actual, predicted = (
                (True, true == pred) if positive is None else (true == positive, pred == positive)
            )
            tp = int(actual and predicted)
            counts = Counts(tp, predicted - tp, actual - tp, int(not (actual or predicted)))
            self._evidence.weigh({key: self._binomial.split(counts)})

    def update_many(self, y_true: Any, y_pred: Any, *, by: Any = None) -> None:
        """Take a batch as one block: its order is ignored, so a long one can hide a drop near its end."""
        self._check_keys_given(by is not None)
        block = self._template.empty()
        try:
            block.update_many(y_true, y_pred, **({} if by is None else {"by": by}))
        except BadRow as bad:
            if isinstance(bad.error, Refusal) and bad.error.argument == "missing":  # No setting of an alarm.
                raise at_row(bad.row, ValueError(f"{bad.error.cause}; drop the row.")) from None
            raise
        self.observe(block)

    def observe(self, matrix: Accumulator) -> None:
        """Take the counts of new rows as one block. Give each row once, never a running total.

        An alarm with `by` takes a Sliced that has those names; any other names are pooled.
        """
        if not isinstance(matrix, Accumulator) or matrix._timed or matrix._settled() is not matrix:
            raise TypeError(
                f"Cannot observe {quoted(matrix)}; give a ConfusionMatrix or a Sliced of the new rows."
            )
        self._check_can_watch(matrix)
        block = matrix.copy()
        with self._lock:
            self._evidence.weigh(self._trials_in(block))

    def __repr__(self) -> str:
        given = [f"{name}={value!r}" for name, value in self._settings().items() if value is not None]
        return f"Alarm({', '.join(given)}, fired={self.fired})"

    def _slices(self) -> list[tuple[dict[str, Label | None], bool]]:
        """Each slice seen, in order, as its key by name, and whether it fired. Without `by` there is one."""
        with self._lock:
            keys, fired = self._evidence.keys(), self._evidence.fired
            return [(dict(zip(self._slice_names, key, strict=True)), key in fired) for key in keys]

    def _condition(self) -> str:
        """What fires it, as in "recall below 0.9"."""
        sides = {"below": self._below, "above": self._above}
        return f"{self._metric} " + " or ".join(f"{side} {limit:g}" for side, limit in sides.items() if limit)

    def _check_keys_given(self, given: bool) -> None:
        if given and self._by is None:
            raise TypeError("by is given, but this alarm has no slices; drop it, or make the alarm with by=.")
        if self._by is not None and not given:
            raise TypeError(
                f"The alarm is sliced by {listed(self._slice_names)}; give the rows' keys as by=."
            )

    def _check_can_watch(self, counts: Accumulator) -> None:
        if not isinstance(matrix_of(counts._leaf), ConfusionMatrix):
            raise TypeError(
                f"An alarm needs one predicted label a row, which a {counts._leaf._kind} does not count; "
                "give a ConfusionMatrix or an Evaluation."
            )
        if absent := [name for name in self._slice_names if name not in counts._slice_names]:
            raise TypeError(
                f"The alarm is sliced by {listed(absent)}, but the counts are not; give a Sliced."
            )

    def _objection(self, leaf: Accumulator) -> str | None:
        """Why it cannot judge rows with the labels that this leaf has or declares, if so."""
        if self._metric == "accuracy":
            return None
        matrix = matrix_of(leaf)
        labels, named = matrix.labels, matrix._pos_label if self._pos_label is None else self._pos_label
        if named is None:
            # A few strays bar nothing: they are passed over, and the rest are judged.
            others = [label for label in labels if default_positive([label]) is None]
            beyond = sum(tp + fn for tp, _, fn, _ in map(matrix.counts, others))
            if others and beyond >= _STRAY_SHARE * matrix.total_weight:
                return f"None of the labels ({listed(labels)}) is known to be positive; give it pos_label=."
        elif named not in labels:
            # A rare class may be absent for long, so only a declared list or a near miss shows a slip.
            is_near_miss = str(named).casefold() in {str(label).casefold() for label in labels}
            if matrix._declared or is_near_miss:
                return f"Its pos_label {quoted(named)} is not among {listed(labels)}; check it for a typo."
        return None

    def _trials_in(self, block: Accumulator) -> Trials:
        """The hits and misses in each slice, once the labels are admitted."""
        matrices = [(by, matrix_of(leaf)) for (by, _), leaf in block._leaves()]
        if any(matrix._weighted for _, matrix in matrices):
            raise ValueError("Weighted rows are not independent trials; give the alarm unweighted counts.")
        positive, trials = self._admit_matrix(matrix_of(block._pooled())), Trials()
        for by, matrix in matrices:
            trials.add(tuple(by[name] for name in self._slice_names), *self._split(matrix, positive))
        return trials

    def _split(self, matrix: ConfusionMatrix, positive: Label | None) -> tuple[int, int]:
        classes = matrix._classes() if positive is None else [matrix._against_rest(positive)]
        return self._binomial.split(Counts(*(sum(c[cell] for c in classes) // ONE for cell in range(4))))

    def _admit_matrix(self, matrix: ConfusionMatrix) -> Label | None:
        return self._admit(
            matrix._seen_labels(), matrix._pos_label if self._pos_label is None else self._pos_label
        )

    def _admit(self, labels: Iterable[Label], pos_label: Label | None) -> Label | None:
        """Check these labels against the earlier ones, and give the positive one; accuracy has none."""
        seen = self._labels.union(labels)
        for label in seen:
            check_same_kind(label, next(iter(seen)) if pos_label is None else pos_label)
        positive = None if self._metric == "accuracy" else positive_label(pos_label, seen)
        # Three labels are enough for every rule, so memory stays constant.
        self._labels = set(sorted(seen, key=lambda label: (label != pos_label, label))[:3])
        return positive

    def _settings(self) -> State:
        return {
            "metric": self._metric,
            "below": self._below,
            "above": self._above,
            "pos_label": self._pos_label,
            "false_alarm": self._false_alarm,
        } | ({} if self._by is None else {"by": self._by})

    def _counts(self) -> State:
        with self._lock:
            evidence, labels = self._evidence, sorted(self._labels)
            keys = evidence.keys()
            fired: Any = [key in evidence.fired for key in keys]
            ratios: Any = [evidence.ratios[key].tolist() for key in keys]
            counts = {"fired": fired, "trials": evidence.trials, "evidence": ratios, "labels": labels}
        if self._by is None:
            return counts | {"fired": fired[0], "evidence": ratios[0]}
        return counts | {"keys": [list(key) for key in keys]}

    def _restore(self, counts: State) -> None:
        if self._by is None:
            counts = counts | {"keys": [[]], "fired": [counts["fired"]], "evidence": [counts["evidence"]]}
        for saved, fired, ratios in zip(counts["keys"], counts["fired"], counts["evidence"], strict=True):
            key = tuple(as_label(part, name) for part, name in zip(saved, self._slice_names, strict=True))
            self._evidence.restore(key, np.array(ratios, np.float64), fired is True)
        self._evidence.trials = whole(counts["trials"], below=2**128)
        self._labels = {required_label(label, "a label") for label in counts["labels"]}


def matrix_of(leaf: Accumulator) -> Any:
    """The part of a leaf that counts predicted labels: its `matrix` if it has one, or else itself."""
    return getattr(leaf, "matrix", leaf)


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
        remedy = f"give {name} a value between 0 and 1, such as 0.05 for 5%"
        raise Refusal(f"{quoted(value)} is not a share", remedy, name)
    return share
