"""An alarm that may be read after every row and still keeps its bound on false alarms."""

from collections.abc import Collection, Sequence
from threading import Lock
from typing import Any

import numpy as np

from .._errors import Refusal, at_row, listed, quoted
from .._inputs.batch import check_lengths
from .._inputs.columns import read_labels, read_numbers
from .._inputs.keys import read_key_columns, read_keys
from .._inputs.labels import NO_ANSWER, Label, as_label, check_same_kind, positive_label, required_label
from .._inputs.readers import ABSENT
from .._inputs.weights import as_weight, check_weights
from .._kernels.coded import Coded, combined
from .._kernels.fixed_point import Floats
from .._state.accumulator import Accumulator
from .._state.census import Census
from .._state.saved import Saved, State, whole
from .._state.seam import describe
from .evidence import HIT, NO_TRIAL, Evidence, Ints, Key, Trials
from .rule import Rule
from .verdict import SliceStanding, Standing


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
        max_weight: The most rows that one row may stand for, such as 50 for an audit of 1 in 50.

    >>> alarm = Alarm("recall", below=0.9)
    >>> alarm.update_many([1] * 100, [1, 1, 1, 1, 1, 1, 1, 1, 1, 0] * 10)
    >>> alarm.fired
    False
    >>> alarm.update_many([1] * 100, [1, 0] * 50)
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
        max_weight: float = 1,
    ) -> None:
        self._rule = Rule(metric, below, above, pos_label, false_alarm, by, max_weight)
        self._lock = Lock()
        self.reset()

    @property
    def fired(self) -> bool:
        """Whether the evidence, in any slice, has ever reached 1 / `false_alarm`."""
        return bool(self._evidence.fired)

    @property
    def fired_in(self) -> list[Any]:
        """The keys of the slices that have fired, in order. An alarm without `by` has none."""
        with self._lock:
            keys = [key for key in self._evidence.ordered_keys() if key and key in self._evidence.fired]
        return [key[0] for key in keys] if isinstance(self._rule.by, str) else keys

    def reset(self) -> None:
        """Forget every row and start afresh, with a new chance `false_alarm` of a false alarm."""
        with self._lock:
            self._evidence = self._rule.no_evidence()
            self._labels: set[Label] = set()

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0, *, by: Any = ABSENT) -> None:
        """Take one prediction, which stands for `w` rows, with its slice's key `by`."""
        rule, pair = self._rule, (required_label(y_true, "y_true"), required_label(y_pred, "y_pred"))
        self._check_keys_given(by is not ABSENT)
        key = tuple(read_keys(by, rule.slice_names).values()) if rule.slice_names else ()
        self._check_weight(weight := as_weight(w))
        with self._lock:
            outcome = rule.outcome(*pair, self._admit([pair], rule.pos_label), len(self._labels))
            self._evidence.ratios.setdefault(key, self._evidence.none)
            if outcome != NO_TRIAL and weight and key not in self._evidence.fired:
                self._evidence.weigh_one(key, outcome == HIT, weight / rule.max_weight)

    def update_many(self, y_true: Any, y_pred: Any, w: Any = None, *, by: Any = None) -> None:
        """Take a batch, as `update` would its rows in turn. A batch that was sorted belongs in `observe`."""
        self._check_keys_given(by is not None)
        names, true, pred = self._rule.slice_names, _labels(y_true, "y_true"), _labels(y_pred, "y_pred")
        weights = np.ones(len(true)) if w is None else read_numbers(w, "w")
        columns = read_key_columns(by, names, len(true)) if names else {}
        keyed = {f"by {name!r}": column for name, column in columns.items()}
        check_lengths({"y_true": true, "y_pred": pred, "w": weights, **keyed})
        check_weights(weights)
        try:
            self._check_weight(float(weights.max(initial=0)))
        except ValueError as error:
            raise at_row(weights.argmax(), error) from None
        slices, keys = combined(list(columns.values())) if names else (np.zeros(len(true), np.int32), [()])
        each = np.ones(len(true), np.int64)
        self._weigh(keys, slices, each.cumsum(), [true, pred], weights, each, self._rule.pos_label)

    def observe(self, matrix: Accumulator) -> None:
        """Take the counts of new rows as one block. Give each row once, never a running total.

        An alarm with `by` takes a Sliced that has those names; any other names are pooled.
        """
        if not isinstance(matrix, Accumulator) or describe(matrix).timed or describe(matrix).keeps_rows:
            raise TypeError(
                f"Cannot observe {quoted(matrix)}; give a ConfusionMatrix or a Sliced of the new rows."
            )
        rule = self._rule
        rule.check_can_watch(matrix)
        parts = Census(matrix).split(rule.slice_names)
        cells = parts.cells("pairs")
        if cells.weighted:
            raise ValueError(
                "Weighted counts do not tell each row's weight; give the rows to update_many, with w=."
            )
        self._check_weight(1)
        pos_label = describe(matrix).pos_label if rule.pos_label is None else rule.pos_label
        block, weights = np.zeros_like(cells.rows), np.ones(len(cells.rows))
        self._weigh(parts.keys, cells.part, block, cells.labels, weights, cells.rows, pos_label)

    def __repr__(self) -> str:
        given = [f"{name}={value!r}" for name, value in self._settings().items() if value is not None]
        return f"Alarm({', '.join(given)}, fired={self.fired})"

    def _check_keys_given(self, given: bool) -> None:
        if given and self._rule.by is None:
            raise TypeError("by is given, but this alarm has no slices; drop it, or make the alarm with by=.")
        if self._rule.by is not None and not given:
            raise TypeError(
                f"The alarm is sliced by {listed(self._rule.slice_names)}; give the rows' keys as by=."
            )

    def _check_weight(self, weight: float) -> None:
        if weight > self._rule.max_weight:
            cause = f"The weight {weight:g} is over the alarm's max_weight of {self._rule.max_weight:g}"
            raise Refusal(cause, "give max_weight= the largest weight that a row can have", "max_weight")

    def _weigh(
        self,
        keys: Sequence[Key],
        slices: Ints,
        blocks: Ints,
        labels: Sequence[Coded],
        weights: Floats,
        rows: Ints,
        pos_label: Label | None,
    ) -> None:
        """Weigh those that are trials. `slices` are places in `keys`, and `labels` true and predicted."""
        codes, pairs = combined(labels)
        with self._lock:
            evidence, positive = self._evidence, self._admit(pairs, pos_label)
            outcomes = [self._rule.outcome(true, pred, positive, len(self._labels)) for true, pred in pairs]
            outcome = np.array(outcomes, np.int8)[codes]
            is_open = np.array([key not in evidence.fired for key in keys], bool)[slices]
            trials = Trials.among(slices, blocks, outcome * is_open, weights / self._rule.max_weight, rows)
            evidence.ratios = dict.fromkeys(keys, evidence.none) | evidence.ratios
            for lot in trials.lots():
                evidence.weigh(keys, lot)

    def _admit(self, pairs: Collection[tuple[Label, ...]], pos_label: Label | None) -> Label | None:
        """Check these labels against the earlier ones, and give the positive one; accuracy has none."""
        kept = self._labels.union(true for true, _ in pairs)
        if NO_ANSWER in kept:
            raise ValueError("y_true is the label for no answer, which is no class; correct the truth.")
        seen = kept.union(pred for _, pred in pairs) - {NO_ANSWER}
        for label in seen:
            check_same_kind(label, next(iter(seen)) if pos_label is None else pos_label)
        positive = positive_label(pos_label, seen) if self._rule.has_positive else None
        # Three labels are enough for every rule, so memory stays constant. Beside a named positive class
        # only the true ones matter, since their number says what an unanswered negative is.
        kept = seen if pos_label is None else kept
        self._labels = set(sorted(kept, key=lambda label: (label != pos_label, label))[:3])
        return positive

    def _settings(self) -> State:
        return self._rule.settings()

    def _counts(self) -> State:
        with self._lock:
            evidence, labels = self._evidence, sorted(self._labels)
            keys = evidence.ordered_keys()
            fired: Any = [key in evidence.fired for key in keys]
            ratios: Any = [evidence.ratios[key].tolist() for key in keys]
            counts = {"fired": fired, "trials": evidence.trials, "evidence": ratios, "labels": labels}
        if self._rule.by is None:
            return counts | {"fired": fired[0], "evidence": ratios[0]}
        return counts | {"keys": [list(key) for key in keys]}

    def _restore(self, counts: State) -> None:
        if self._rule.by is None:
            counts = counts | {"keys": [[]], "fired": [counts["fired"]], "evidence": [counts["evidence"]]}
        names = self._rule.slice_names
        for saved, fired, ratios in zip(counts["keys"], counts["fired"], counts["evidence"], strict=True):
            key = tuple(as_label(part, name) for part, name in zip(saved, names, strict=True))
            self._evidence.restore(key, np.array(ratios, np.float64), fired is True)
        self._evidence.trials = whole(counts["trials"], below=2**128)
        self._labels = {required_label(label, "a label") for label in counts["labels"]}


def standing(alarm: Alarm) -> Standing:
    with alarm._lock:
        rule, evidence = alarm._rule, alarm._evidence
        slices = [SliceStanding(rule.named(key), key in evidence.fired) for key in evidence.ordered_keys()]
    return Standing(
        rule.metric, rule.below, rule.above, rule.slice_names, slices, alarm.fired_in, evidence.trials
    )


def taken_apart(alarm: Alarm) -> tuple[Rule, Evidence]:
    """For a monitor, which works out the evidence of its own alarms."""
    return alarm._rule, alarm._evidence


def _labels(column: Any, name: str) -> Coded:
    labels = read_labels(column, name)
    if labels.may_be_missing and (missing := labels.equals(None)).any():
        raise at_row(missing.argmax(), ValueError(f"{name} is missing; drop the row."))
    return labels
