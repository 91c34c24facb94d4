"""Metrics of predicted probabilities and anomaly scores, on a ScoreHistogram."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
from river import base
from river import metrics as theirs
from river.metrics.base import BinaryMetric

from .. import ScoreHistogram
from .._counters.bound import loss_reader, row_counter
from .._errors import listed, quoted
from .._inputs.batch import check_lengths
from .._inputs.columns import each_row, read_labels, read_numbers
from .._inputs.containers import to_array, to_column
from .._inputs.labels import Label, as_label, required_label
from .._inputs.names import classes_of
from .._inputs.readers import ABSENT
from .._state.seam import describe
from ._adapter import Adapter, Columns, absent_rows, defined, is_absent


def probability_of(label: Label, y_pred: Mapping[Any, Any]) -> Any:
    """A model gives no probability to a class that it has not met, which is to give it 0."""
    if label in y_pred:
        return y_pred[label]
    by_label = {required_label(key, "a class in y_pred"): value for key, value in y_pred.items()}
    if any(type(key) is not type(label) for key in by_label):
        raise ValueError(
            f"y_pred has probabilities for {listed(by_label)}, and text never matches a number, so none is "
            f"for {quoted(label)}; correct pos_val, or convert the labels to one type."
        )
    return by_label.get(label, 0.0)


def column_of(label: Label, frame: Any) -> Any:
    """A class's probabilities from `predict_proba_many`, or None. Outside pandas, its names are text."""
    spellings = [label, str(label), *([str(bool(label))] if label in (0, 1) else [])]
    names = getattr(frame, "column_names", frame.columns)
    found = next((name for name in names if as_label(name) in spellings), None)
    return None if found is None else read_numbers(frame[found], "y_pred")


def columns_by_class(frame: Any, some: Iterable[Label | None]) -> dict[Label, Any]:
    """All the columns that stand for classes, of which `some` are known."""
    names = list(getattr(frame, "column_names", frame.columns))
    classes = classes_of(names, {label for label in some if label is not None}, "y_pred")
    return {label: frame[name] for label, name in zip(classes, names, strict=True) if label is not None}


class Scores(Adapter):
    """Takes a dict of probabilities, or the positive class's probability or score alone."""

    @property
    def requires_labels(self) -> bool:
        return False

    def works_with(self, model: Any) -> bool:
        return isinstance(model, base.Classifier | base.AnomalyDetector | base.AnomalyFilter)

    @cached_property
    def _positive(self) -> Label:
        return describe(self.accumulator).scored_label

    def _row(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        return y_true, probability_of(self._positive, y_pred) if isinstance(y_pred, dict) else y_pred

    def _columns(self, y_true: Any, y_pred: Any) -> Columns:
        if hasattr(y_pred, "columns"):
            if (scores := column_of(self._positive, y_pred)) is None:
                raise ValueError(f"y_pred has no column for {quoted(self._positive)}; give the scores alone.")
            return y_true, scores, None
        rows = to_array(y_pred, "y_pred")
        if rows.dtype != object or rows.ndim != 1:
            return y_true, rows, None
        scores = each_row(rows, lambda row: 0.0 if is_absent(row) else self._row(None, row)[1])
        return y_true, scores, absent_rows(rows)


class _BinaryScores(Scores, BinaryMetric):
    _reads: ClassVar[str]

    def __init__(self, pos_val: Any = True) -> None:
        self.accumulator = ScoreHistogram(pos_label=required_label(pos_val, "pos_val"))
        self._pos_val = pos_val

    @property
    def pos_val(self) -> Any:
        return self._pos_val

    def get(self) -> float:
        """The value now, or 0.0 where it is undefined."""
        return defined(getattr(self.accumulator, self._reads)())


class ROCAUC(_BinaryScores, theirs.ROCAUC):
    """The area under the ROC curve, from the scores themselves, so it takes no `n_thresholds`."""

    _reads = "roc_auc"
    n_thresholds = None

    def __init__(self, n_thresholds: None = None, pos_val: Any = True) -> None:
        if n_thresholds is not None:
            raise ValueError(
                f"n_thresholds is {quoted(n_thresholds)}, but this ROCAUC has no fixed thresholds; drop it. "
                'To limit memory, use as_metric(ScoreHistogram(max_bins=...), "roc_auc").'
            )
        super().__init__(pos_val)


class AveragePrecision(_BinaryScores):
    """The precision at each threshold, weighted by the recall that it adds."""

    _reads = "average_precision"


class _Loss(_BinaryScores):
    _fmt = ""
    _reads: ClassVar[Literal["log_loss", "brier"]]

    # A loss costs River so little that these two go straight to the compiled code where they can.
    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:  # type: ignore[override]
        """Count one prediction, unless it is None or {}."""
        score = y_pred.get(self._pos_val) if type(y_pred) is dict else y_pred
        if not self._route(y_true, ABSENT, score, w, None, ABSENT):
            super().update(y_true, y_pred, w)

    def get(self) -> float:
        """The value now, or 0.0 before any row."""
        mean = self._quick()
        return super().get() if mean is None else mean

    def _find_shortcuts(self) -> None:
        self._quick, self._route = loss_reader(self.accumulator, self._reads), row_counter(self.accumulator)

    @property
    def bigger_is_better(self) -> bool:
        return False

    def works_with(self, model: Any) -> bool:
        return isinstance(model, base.Classifier)


class LogLoss(_Loss, theirs.LogLoss):
    """The mean of minus the log of the probability given to what happened, for two classes."""

    _reads = "log_loss"


class Brier(_Loss):
    """The mean squared error of the positive class's probability."""

    _reads = "brier"


class CrossEntropy(Adapter, theirs.CrossEntropy):
    """Log loss for any number of classes, which need not be declared."""

    def __init__(self) -> None:
        # Each row is a positive, scored with its true class's probability. The loss comes from exact sums
        # and not from bins, so the fewest bins will do.
        self.accumulator = ScoreHistogram(max_bins=2)

    def get(self) -> float:
        """The value now, or 0.0 before any row."""
        mean = self._quick()
        return defined(self.accumulator.log_loss()) if mean is None else mean

    def _find_shortcuts(self) -> None:
        self._quick, self._route = loss_reader(self.accumulator, "log_loss"), row_counter(self.accumulator)

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:  # type: ignore[override]
        """Count one prediction, unless it is None or {}."""
        is_plain = type(y_pred) is dict and type(y_true) in (int, str, bool)
        if not (is_plain and self._route(1, ABSENT, y_pred.get(y_true), w, None, ABSENT)):
            super().update(y_true, y_pred, w)

    def _row(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        if not isinstance(y_pred, dict):
            raise TypeError(f"y_pred is {quoted(y_pred)}; give a dict of each class's probability.")
        return 1, probability_of(required_label(y_true, "y_true"), y_pred)

    def _columns(self, y_true: Any, y_pred: Any) -> Columns:
        labels = read_labels(y_true, "y_true")
        if hasattr(y_pred, "columns"):
            check_lengths({"y_true": labels, "y_pred": y_pred})
            columns = columns_by_class(y_pred, truths := labels.distinct()[1])
            known = {label: read_numbers(columns[label], "y_pred") for label in truths if label in columns}
            y_pred = [{c: known[c][row] if c in known else 0.0} for row, c in enumerate(labels.tolist())]
        rows = to_column(y_pred, "y_pred")
        check_lengths({"y_true": labels, "y_pred": rows})
        pairs = zip(labels.tolist(), rows, strict=True)
        scores = each_row(pairs, lambda pair: 0.0 if is_absent(pair[1]) else self._row(*pair)[1])
        return np.ones(len(rows), bool), scores, absent_rows(rows)
