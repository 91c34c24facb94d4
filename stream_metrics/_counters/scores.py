"""The score histogram: one true label and one score a row."""

from collections import Counter
from collections.abc import Collection
from typing import Any, Self

from .._errors import Refusal, listed, quoted
from .._inputs.batch import Batch
from .._inputs.columns import read_labels
from .._inputs.labels import (
    Label,
    as_label,
    check_same_kind,
    default_positive,
    positive_label,
    required_label,
)
from .._inputs.pairs import count_pairs
from .._inputs.scores import as_score, read_scores
from .._inputs.weights import as_size
from .._kernels.fixed_point import to_units
from .._state.leaf import check_revertible
from .._state.saved import Missing, State, whole
from .binned import Binned
from .matrix import ConfusionMatrix
from .score_metrics import ScoreMetrics


class ScoreHistogram(ScoreMetrics, kind="ScoreHistogram"):
    """Counts of scores for a positive class and the rest: AUC, curves, calibration and thresholds.

    Args:
        pos_label: The positive class; every other label is negative. By default it is 1, and the labels
            must lie within {0, 1} or {-1, 1}.
        max_bins: All is exact up to this many distinct scores. Past that, neighbouring scores share a bin.
        missing: "raise", or "skip" to leave out rows that lack a label and count them in `skipped`.
            A score is never missing: it must be a finite number.

    >>> scores = ScoreHistogram()
    >>> scores.update_many([0, 1, 0, 1], [0.5, 0.5, 0.2, 0.9])
    >>> scores.roc_auc(), scores.best_threshold("f1"), scores.at_threshold(0.5).recall()
    (0.875, 0.5, 1.0)
    """

    def __init__(self, *, pos_label: Any = None, max_bins: int = 4096, missing: Missing = "raise") -> None:
        self._pos_label = None if pos_label is None else required_label(pos_label, "pos_label")
        self._positive = 1 if self._pos_label is None else self._pos_label
        self._max_bins = as_size(max_bins, "max_bins", 2)
        super().__init__(missing)

    def update(self, y_true: Any, score: Any, w: float = 1.0) -> None:
        """Count one score, with weight `w`. A higher score speaks for the positive class."""
        self._change(y_true, score, w, 1)

    def revert(self, y_true: Any, score: Any, w: float = 1.0) -> None:
        """Undo the `update` that had these arguments. Bins that were joined stay joined."""
        self._change(y_true, score, w, -1)

    def update_many(self, y_true: Any, score: Any, w: Any = None) -> None:
        """Count a batch, whole or not at all. Rows pair by position; `w` holds a weight for each."""
        self._update_many(y_true, score, w)

    @property
    def labels(self) -> list[Label]:
        """The true labels seen, sorted."""
        with self._lock:
            return sorted(self._labels)

    def at_threshold(self, threshold: float) -> ConfusionMatrix:
        """The matrix of predicting positive where ``score >= nearest_threshold(threshold)``.

        Unless just one negative label was seen, the negatives are named "not <pos_label>" among text, and
        among numbers 0, or 1 if that is the positive label.
        """
        matrix, positive = ConfusionMatrix(pos_label=self._pos_label, missing=self._missing), self._positive
        with self._lock:
            ranking, threshold = self._ranking(), self.nearest_threshold(threshold)
            others = [label for label in self._labels if label != positive]
            matrix._skipped, matrix._weightless = self._skipped, self._weightless
        rest = f"not {positive}" if isinstance(positive, str) else int(positive == 0)
        names, flagged = (others[0] if len(others) == 1 else rest, positive), ranking.edges >= threshold
        for true, rows, weight in zip(
            names, ranking.rows.T, (ranking.negative, ranking.positive), strict=True
        ):
            for pred, bins in zip(names, (~flagged, flagged), strict=True):
                if rows[bins].any():
                    matrix._add_cell(
                        true, pred, int(rows[bins].sum()), int(weight[bins].sum()) * ranking.unit
                    )
        return matrix

    def __repr__(self) -> str:
        positive = "" if self._pos_label is None else f", pos_label={quoted(self._pos_label)}"
        bins = self._binned.bins
        return f"ScoreHistogram(n={self.n:,}, bins={len(bins):,}, exact={not bins.level}{positive})"

    def _clear(self) -> None:
        super()._clear()
        self._binned = Binned(self._max_bins)
        self._labels: dict[Label, int] = {}  # the rows of each

    @property
    def _weighed_rows(self) -> int:
        return self._binned.bins.rows

    @property
    def _reverts_exactly(self) -> bool:
        return not self._binned.bins.level

    def _any_label(self) -> Label | None:
        return next(iter(self._labels), None)

    def _check_positive(self) -> None:
        # Slices are pooled unchecked, so one's 0 may have met another's -1.
        self._check_labels(())
        positive_label(self._pos_label, self._labels)

    def _check_labels(self, new: Collection[Label]) -> None:
        if self._pos_label is not None:
            for label in new:
                check_same_kind(label, self._pos_label)
        elif default_positive(labels := dict.fromkeys([*self._labels, *new])) is None:
            raise Refusal(
                f"The labels ({listed(labels)}) lie within neither {{0, 1}} nor {{-1, 1}}",
                "name the class that high scores speak for, with ScoreHistogram(pos_label=...). The label "
                "comes first, then the score",
                "pos_label",
            )

    def _add_labels(self, rows_by_label: dict[Label, int]) -> None:
        for label, rows in rows_by_label.items():
            self._labels[label] = self._labels.get(label, 0) + rows

    def _read_row(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        return as_label(y_true, "y_true"), as_score(y_pred)

    def _read_columns(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        return read_labels(y_true, "y_true"), read_scores(y_pred)

    def _count_row(self, y_true: Label, y_pred: float, weight: float, sign: int) -> None:
        rows, positive, units = self._labels.get(y_true, 0), y_true == self._positive, to_units(weight)
        if sign > 0:
            if not rows:
                self._check_labels([y_true])
            self._binned.check_room(1, units)
            self._binned.add(y_pred, positive, units)
        else:
            check_revertible(rows > 0 and self._binned.holds(y_pred, positive, units), y_true, y_pred, weight)
            self._binned.remove(y_pred, positive, units)
        if rows + sign:
            self._labels[y_true] = rows + sign
        else:
            del self._labels[y_true]

    def _count_batch(self, batch: Batch) -> None:
        seen: Counter[Label] = Counter()
        for label, _, rows, _ in count_pairs(Batch(batch.y_true, batch.y_true)).cells():
            seen[label] += rows
        admitted: list[Label] = []

        def admit(label: Label) -> None:
            admitted.append(label)
            self._check_labels(admitted[-3:])  # Any three are too many without a pos_label.

        batch.check_labels([label for label in seen if label not in self._labels], admit)
        self._binned.check_room_for(len(batch), batch.w)
        self._binned.add_rows(batch.y_pred, batch.y_true.equals(self._positive), batch.w)
        self._add_labels(seen)

    def _check_absorb(self, other: Self) -> None:
        self._check_labels(other._labels)
        self._binned.check_room(other._binned.bins.rows, other._binned.bins.units)

    def _absorb(self, other: Self) -> None:
        self._binned.absorb(other._binned)
        self._add_labels(other._labels)
        super()._absorb(other)

    def _settings(self) -> State:
        return {"pos_label": self._pos_label, "max_bins": self._max_bins}

    def _counts(self) -> State:
        with self._lock:
            labels = {"labels": self.labels, "label_rows": [self._labels[label] for label in self.labels]}
            return super()._counts() | labels | self._binned.counts()

    def _restore(self, counts: State) -> None:
        self._binned.restore(counts)
        labels = [required_label(label, "a label") for label in counts["labels"]]
        for label in labels:
            self._check_labels([label])
        self._labels = {
            label: whole(rows, 1) for label, rows in zip(labels, counts["label_rows"], strict=True)
        }
        totals = sum(self._labels.values()), self._labels.get(self._positive, 0)
        if totals != (self._weighed_rows, sum(counts["positive_rows"])):
            raise ValueError("its labels do not agree with its bins")
        super()._restore(counts)
