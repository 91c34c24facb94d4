"""The per-class metrics as methods, and their intervals."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Literal, Protocol, cast, overload

from .._errors import quoted
from .._formulas import per_class
from .._formulas.averages import AVERAGES, averaged, undefined_value
from .._formulas.intervals import Interval
from .._formulas.matrices import Matrices
from .._formulas.measure import Measure
from .._formulas.metric import METRICS, Counts, Metric, split_name
from .._inputs.labels import (
    Label,
    label_list,
)
from .._kernels.fixed_point import ONE
from .class_counter import ClassCounter
from .class_readings import ClassReadings
from .measures import fbeta_metric, metric_of
from .quick import Quick, per_class_quick
from .uncertainty import Request

Average = Literal["default", "binary", "macro", "micro", "weighted"]

_OPTIONS = """

Args:
    average: "binary" for the positive class against the rest; "macro", "micro" or "weighted" for an
        average over the classes; None for a dict by label. The default is "binary", except that a
        MultilabelConfusion without a `pos_label` gives "macro".
    pos_label: The positive class, in place of the constructor's. Averages do not use it.
    zero_division: What 0/0 reads as. By default it is NaN, and 0 inside a macro or weighted average.
    labels: The classes that an average, or the dict, covers. By default an average covers those that
        have a true or a predicted row; with `zero_division`, all that are declared.
"""


class _Method(Protocol):
    @overload
    def __call__(
        self,
        average: Average = "default",
        pos_label: Any = None,
        zero_division: float | None = None,
        labels: Iterable[Any] | None = None,
    ) -> float: ...
    @overload
    def __call__(
        self,
        average: None,
        pos_label: Any = None,
        zero_division: float | None = None,
        labels: Iterable[Any] | None = None,
    ) -> dict[Label, float]: ...


def _method(metric: Metric) -> _Method:
    quick = per_class_quick(metric)

    def method(
        self: "ClassMetrics",
        average: Average | None = "default",
        pos_label: Any = None,
        zero_division: float | None = None,
        labels: Iterable[Any] | None = None,
    ) -> float | dict[Label, float]:
        if pos_label is None and labels is None and (zero_division is None or self._is_usual(zero_division)):
            value = self._quick(quick, average)
            if value is not None:
                return value
        return self._read(metric, average, pos_label, zero_division, labels)

    method.__name__ = method.__qualname__ = metric.name
    method.__doc__ = f"{metric.title}. {metric.meaning}{_OPTIONS}"
    return cast(_Method, method)


class ClassMetrics(ClassCounter):
    _metric_names = tuple(name for name, metric in METRICS.items() if metric.per_class)
    _readings: type[ClassReadings] = ClassReadings
    _default_average: ClassVar[Average] = "binary"

    precision = ppv = _method(per_class.precision)
    recall = sensitivity = tpr = _method(per_class.recall)
    specificity = tnr = _method(per_class.specificity)
    npv = _method(per_class.npv)
    f1 = _method(per_class.f1)
    jaccard = _method(per_class.jaccard)
    fowlkes_mallows = _method(per_class.fowlkes_mallows)
    fpr = _method(per_class.fpr)
    fnr = _method(per_class.fnr)
    fdr = _method(per_class.fdr)
    false_omission_rate = _method(per_class.false_omission_rate)
    informedness = _method(per_class.informedness)
    markedness = _method(per_class.markedness)
    lr_positive = _method(per_class.lr_positive)
    lr_negative = _method(per_class.lr_negative)
    diagnostic_odds_ratio = _method(per_class.diagnostic_odds_ratio)
    prevalence = _method(per_class.prevalence)
    selection_rate = _method(per_class.selection_rate)

    @overload
    def fbeta(
        self,
        beta: float,
        average: Average = "default",
        pos_label: Any = None,
        zero_division: float | None = None,
        labels: Iterable[Any] | None = None,
    ) -> float: ...
    @overload
    def fbeta(
        self,
        beta: float,
        average: None,
        pos_label: Any = None,
        zero_division: float | None = None,
        labels: Iterable[Any] | None = None,
    ) -> dict[Label, float]: ...
    def fbeta(
        self,
        beta: float,
        average: Average | None = "default",
        pos_label: Any = None,
        zero_division: float | None = None,
        labels: Iterable[Any] | None = None,
    ) -> float | dict[Label, float]:
        """Like F1, with recall counting `beta` times as much as precision. The other arguments are `f1`'s."""
        metric = fbeta_metric(beta)
        is_usual = pos_label is None and labels is None and self._is_usual(zero_division)
        if is_usual and (value := self._quick(per_class_quick(metric), average)):
            return value
        return self._read(metric, average, pos_label, zero_division, labels)

    @overload
    def interval(
        self, name: str, level: float = 0.95, method: str | None = None, *, average: None, **options: Any
    ) -> dict[Label, Interval]: ...
    @overload
    def interval(
        self, name: str, level: float = 0.95, method: str | None = None, **options: Any
    ) -> Interval: ...
    def interval(
        self, name: str, level: float = 0.95, method: str | None = None, **options: Any
    ) -> Interval | dict[Label, Interval]:
        """A confidence interval ``(low, high)`` for ``get(name, **options)``; a dict with ``average=None``.

        It takes the rows as an independent sample, looked at once. A ConfusionMatrix may have weights.

        Args:
            name: Any name that `get` takes.
            level: How often such an interval should hold the true value.
            method: For proportions and what follows from one, such as F1, "wilson" (the default) or
                "exact" (Clopper-Pearson). Every other metric, and weighted rows, have "posterior".
        """
        with self._lock:
            if options.get("labels") is not None:
                options["labels"] = label_list(options["labels"], "one of labels")  # It is read twice.
            self.get(name, **options)  # Refuses what `get` refuses, in the same words.
            name, implied = split_name(name)
            options |= implied
            request = Request.checked(name, level, method, self._lacks_squares())
            average = self._average(options.get("average", "default"), options.get("pos_label"))
            is_per_class = name == "cost" or (name in METRICS and METRICS[name].per_class)
            if not is_per_class or average not in ("binary", None):
                return self._whole_interval(request, options)
            metric = metric_of(name, options)
            labels = options.get("labels") or self.labels
            if average == "binary":
                labels = [self._positive_label(options.get("pos_label"))]
            values = [metric.value(*self._counts_for(metric, label)) for label in labels]
            found = request.ends(Measure.of_positive(metric), self._two_by_two(metric, labels), values)
            return found[0] if average else dict(zip(labels, found, strict=True))

    def _lacks_squares(self) -> bool:
        """Whether the rows are weighted, and the sums of their squared weights are not known."""
        return self._weighted

    def _two_by_two(self, metric: Metric, labels: list[Label]) -> Matrices:
        """For each of these classes, its counts against the rest as the metric reads them."""
        counts = [self._counts_for(metric, label) for label in labels]
        return Matrices.two_by_two(Counts(*([each[cell] / ONE for each in counts] for cell in range(4))))

    @abstractmethod
    def _whole_interval(self, request: Request, options: dict[str, Any]) -> Interval:
        """For an average, or a metric that is not per class."""

    def _is_usual(self, zero_division: float | None) -> bool:
        """Whether this changes nothing in a value that is defined."""
        return zero_division is None or (zero_division == 0 and not self._declared)

    def _average(self, average: Average | None, pos_label: Any) -> Average | None:
        if average == "default":
            return self._default_average if pos_label is None else "binary"
        if average not in (None, "binary", *AVERAGES):
            raise ValueError(
                f'average is {quoted(average)}; give "binary", "macro", "micro", "weighted" or None.'
            )
        return average

    def _quick(self, quick: Quick | str, average: str | None) -> float | None:
        """A value from the compiled shortcut, for the accumulators that have one and the cases it takes."""
        return None

    def _read(
        self,
        metric: Metric,
        average: Average | None,
        pos_label: Any,
        zero_division: float | None,
        labels: Iterable[Any] | None = None,
    ) -> float | dict[Label, float]:
        average, undefined = self._average(average, pos_label), undefined_value(zero_division)
        with self._lock:
            if average == "binary":
                if labels is not None:
                    raise ValueError(
                        'labels chooses the classes of an average; give average="macro" or another.'
                    )
                counts = self._counts_for(metric, self._positive_label(pos_label))
                return metric.value(*counts, undefined=undefined)
            chosen = self.labels if labels is None else self._chosen(labels)
            if average is None:
                return {c: metric.value(*self._counts_for(metric, c), undefined=undefined) for c in chosen}
            if labels is None and zero_division is None and self._declared:
                chosen = list(self._seen_labels())
            return averaged(metric, [self._counts_for(metric, c) for c in chosen], average, zero_division)
