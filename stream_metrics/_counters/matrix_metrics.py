"""The metrics of a whole confusion matrix as methods."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from .._errors import quoted
from .._formulas import overall, per_class
from .._formulas.averages import averaged, undefined_value
from .._formulas.intervals import Interval
from .._formulas.metric import METRICS, Counts, Metric
from .._inputs.labels import Label
from .._inputs.weights import as_number
from .._kernels.backend import Cells
from .._kernels.table import Square
from .class_metrics import ClassMetrics
from .quick import whole_program
from .readings import MatrixReadings
from .uncertainty import Request

_KAPPA_POWERS = {"linear": 1, "quadratic": 2}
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

    def balanced_accuracy(self, zero_division: float | None = None) -> float:
        """The mean recall of the classes that occur in the truth."""
        return self._whole(overall.balanced_accuracy, zero_division)

    def geometric_mean(self, zero_division: float | None = None) -> float:
        """The geometric mean of the recalls of the classes that occur in the truth."""
        return self._whole(overall.geometric_mean, zero_division)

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
        if weights not in _KAPPA_POWERS:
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
            return self._whole(overall.kappa_by_distance(by_distance, _KAPPA_POWERS[weights]), zero_division)

    def cost(self, *, fp: float, fn: float, tp: float = 0, tn: float = 0, pos_label: Any = None) -> float:
        """The mean cost of a row, given the cost of each outcome for the positive class."""
        with self._lock:
            counts = self._against_rest(self._positive_label(pos_label))
        total, rows = overall.cost(counts, read_prices(tp=tp, fp=fp, fn=fn, tn=tn))
        return float(total / rows) if rows else math.nan

    def _seen_labels(self) -> Iterable[Label]:
        return self._cells if self._unanswered is None else (c for c in self._cells if c != self._unanswered)

    def _against_rest(self, label: Label) -> Counts:
        return self._cells.against_rest(label)

    def _each_cell(self) -> Iterator[tuple[Label, Label, int, int]]:
        """The true label, predicted label, rows and units of weight of each cell seen."""
        return self._cells.table().cells()

    @property
    def _has_unanswered(self) -> bool:
        return self._unanswered is not None and self._cells.knows((), [self._unanswered])

    def _columns(self) -> list[Label]:
        """The classes, and after them the label for no answer if any row has it."""
        return self.labels + (
            [self._unanswered] if self._unanswered is not None and self._has_unanswered else []
        )

    def _table(self) -> Square:
        """The cells in an order that depends on the counts alone, so that equal states draw alike."""
        return self._cells.table().square(self._columns())

    def _average_interval(
        self, request: Request, metric: Metric, average: str, zero_division: float | None, labels: list[Label]
    ) -> Interval:
        classes = list(map(self._against_rest, labels))
        value = averaged(metric, classes, average, zero_division)
        if average != "micro":
            return request.of_average(metric, self._table(), value, average, zero_division, labels)
        if labels == self._columns():
            return request.of_micro(metric, classes, value)
        return request.of_micro(metric, classes, value, self._table(), labels)

    def _whole_interval(self, request: Request, options: dict[str, Any]) -> Interval:
        if request.name == "cost":
            counts = self._against_rest(self._positive_label(options.pop("pos_label", None)))
            return request.of_cost(counts, read_prices(**{"tp": 0, "tn": 0} | options))
        value = self.get(request.name, **options | {"zero_division": None})
        if request.name == "accuracy":
            return request.of_micro(per_class.recall, self._classes(), value)
        power = _KAPPA_POWERS.get(options.get("weights", ""))
        return request.of_whole(METRICS[request.name], self._table(), value, power)

    def _whole(self, metric: Metric, zero_division: float | None) -> float:
        is_plain = not zero_division and metric is METRICS[metric.name]
        if is_plain and (value := self._quick(metric.name, None)) is not None:
            return value
        with self._lock:
            labels = self._columns()
            columns = list(map(self._cells.against_rest, labels))
            reads = self._slow_reads[metric.name] = self._slow_reads.get(metric.name, 0) + 1
            is_due = is_plain and 0 < len(labels) <= _MOST_TRACED and not reads % _READS_TO_TRACE
            if is_due and (program := whole_program(metric, columns)):
                self._bind(metric.name, program, labels)
        return metric.value(columns, undefined=undefined_value(zero_division))


def read_prices(**costs: Any) -> Counts:
    prices = {name: as_number(cost, f"the cost {name}") for name, cost in costs.items()}
    for name, price in prices.items():
        if not abs(price) < 1e200:
            raise ValueError(f"The cost {name} is {price}; give a finite number.")
    return Counts(**prices)
