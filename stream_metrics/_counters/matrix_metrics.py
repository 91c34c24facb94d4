"""The metrics of a whole confusion matrix as methods."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from .._errors import quoted
from .._formulas import overall, per_class
from .._formulas.averages import undefined_value
from .._formulas.intervals import Interval
from .._formulas.matrices import Matrices
from .._formulas.metric import METRICS, Counts, Metric, unanswered_negatives
from .._inputs.labels import NO_ANSWER, Label
from .._kernels.backend import Cells
from .._kernels.table import Square
from .class_metrics import ClassMetrics
from .class_readings import MatrixReadings
from .measures import KAPPA_POWERS, measure_of, read_prices
from .quick import whole_program
from .uncertainty import Request

# Tracing a formula costs some dozens of reads, and so waits for a reader that keeps coming.
_READS_TO_TRACE, _MOST_TRACED = 100, 10_000


class MatrixMetrics(ClassMetrics):
    """In each, `zero_division` is what 0/0 reads as, by default NaN."""

    _readings = MatrixReadings
    _metric_names = (*METRICS, "cost")
    _cells: Cells
    _slow_reads: dict[str, int]
    _bind: Any

    def accuracy(self, zero_division: float | None = None) -> float:
        """The share of all rows that were predicted rightly."""
        # With one label a row, accuracy is micro recall, which has a shortcut.
        value = None if zero_division else self._quick(per_class.recall.terms, "micro")
        return self._whole(overall.accuracy, zero_division) if value is None else value

    def balanced_accuracy(
        self, zero_division: float | None = None, labels: Iterable[Any] | None = None
    ) -> float:
        """The mean recall of the classes that occur in the truth, or of those of them among `labels`."""
        return self._whole(overall.balanced_accuracy, zero_division, labels)

    def geometric_mean(
        self, zero_division: float | None = None, labels: Iterable[Any] | None = None
    ) -> float:
        """The geometric mean of the recalls that `balanced_accuracy` averages."""
        return self._whole(overall.geometric_mean, zero_division, labels)

    def mcc(self, zero_division: float | None = None) -> float:
        """Matthews' correlation coefficient (phi), for any number of classes."""
        return self._whole(overall.mcc, zero_division)

    phi = mcc

    def kappa(
        self, weights: Literal["linear", "quadratic"] | None = None, zero_division: float | None = None
    ) -> float:
        """Cohen's kappa. With `weights`, an error costs more the further apart in `labels` it lands."""
        if weights is None:
            return self._whole(overall.kappa, zero_division)
        if weights not in KAPPA_POWERS:
            raise ValueError(f'weights is {quoted(weights)}; give "linear", "quadratic" or None.')
        with self._lock:
            if self._has_unanswered:
                raise ValueError(
                    "A row without an answer is no distance from its truth; use kappa unweighted."
                )
            if not self._declared and isinstance(self._any_label(), str):
                raise ValueError(
                    "Weighted kappa depends on the order of the classes, and text has none that means "
                    "anything; declare it with ConfusionMatrix(labels=[...])."
                )
            place = {label: place for place, label in enumerate(self.labels)}
            by_distance: Counter[int] = Counter()
            for true, pred, _, units in self._each_cell():
                by_distance[abs(place[true] - place[pred])] += units
            return self._whole(overall.kappa_by_distance(by_distance, KAPPA_POWERS[weights]), zero_division)

    def cost(self, *, fp: float, fn: float, tp: float = 0, tn: float = 0, pos_label: Any = None) -> float:
        """The mean cost of a row, given the cost of each outcome for the positive class."""
        metric = overall.cost_metric(read_prices(tp=tp, fp=fp, fn=fn, tn=tn))
        with self._lock:
            return metric.value(*self._counts_for(metric, self._positive_label(pos_label)))

    def _seen_labels(self) -> Iterable[Label]:
        return [label for label in self._cells if label != NO_ANSWER] if self._has_unanswered else self._cells

    def _lacks_a_class(self) -> bool:
        """Whether the truth has one class, and another is declared, predicted, or the other of 0 and 1."""
        with self._lock:
            matrices, places = self._arrays()
            measure = measure_of(self, places, "balanced_accuracy", {})
        return bool(measure.lacking(set(matrices.true.tolist()), set(matrices.pred.tolist())))

    def _against_rest(self, label: Label) -> Counts:
        return self._cells.against_rest(label)

    def _unanswered_negatives(self, label: Label) -> int:
        if not self._has_unanswered:
            return 0
        own, everywhere = self._cells.cell(label, NO_ANSWER)[1], self._against_rest(NO_ANSWER).fp
        # Three true classes are as many as any number more.
        return int(unanswered_negatives(own, everywhere, len(self._cells.sample(True, 3))))

    def _each_cell(self) -> Iterator[tuple[Label, Label, int, int]]:
        """The true label, predicted label, rows and units of weight of each cell seen."""
        return self._cells.table().cells()

    @property
    def _has_unanswered(self) -> bool:
        return bool(self._against_rest(NO_ANSWER).fp)

    def _columns(self) -> list[Label]:
        """The classes, and after them the label for no answer if any row has it."""
        return [*self.labels, NO_ANSWER] if self._has_unanswered else self.labels

    def _table(self) -> Square:
        """The cells in an order that depends on the counts alone, so that equal states draw alike."""
        return self._cells.table().square(self._columns())

    def _arrays(self) -> tuple[Matrices, dict[Label, int]]:
        """The cells as one matrix, and the numbers that its labels have there."""
        table = self._table()
        sides = (
            [table.rows] if table.weight is None else [table.weights(), table.rows, table.squared_weights()]
        )
        matrices = Matrices(len(table.labels), table.true, table.pred, *np.array(sides, float)[..., None])
        return matrices, {label: place for place, label in enumerate(table.labels)}

    def _lacks_squares(self) -> bool:
        return self._weighted and bool(np.isnan(self._cells.table().squared_weights()).any())

    def _two_by_two(self, metric: Metric, labels: list[Label]) -> Matrices:
        if not self._weighted:
            return super()._two_by_two(metric, labels)
        matrices, places = self._arrays()
        # Any per-class metric serves to number the classes.
        each = measure_of(self, places, "recall", {"average": None, "labels": labels})
        return replace(each, metric=metric).two_by_two(matrices)

    def _whole_interval(self, request: Request, options: dict[str, Any]) -> Interval:
        matrices, places = self._arrays()
        measure = measure_of(self, places, request.name, options)
        is_defined = not np.isnan(measure(matrices)[0])  # whatever zero_division makes it read as
        value = self.get(request.name, **options) if is_defined else np.nan
        return request.ends(measure, matrices, [value])[0]

    def _whole(
        self, metric: Metric, zero_division: float | None, labels: Iterable[Any] | None = None
    ) -> float:
        is_plain = not zero_division and labels is None and metric is METRICS[metric.name]
        if is_plain and (value := self._quick(metric.name, None)) is not None:
            return value
        with self._lock:
            labels = self._columns() if labels is None else self._chosen(labels)
            columns = list(map(self._cells.against_rest, labels))
            reads = self._slow_reads[metric.name] = self._slow_reads.get(metric.name, 0) + 1
            is_due = is_plain and 0 < len(labels) <= _MOST_TRACED and not reads % _READS_TO_TRACE
            if is_due and (program := whole_program(metric, columns)):
                self._bind(metric.name, program, labels)
        return metric.value(columns, undefined=undefined_value(zero_division))
