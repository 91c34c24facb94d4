"""The per-class metrics as methods, for any accumulator that can count one class against the rest."""

import math
from abc import abstractmethod
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any, ClassVar, Literal, Protocol, cast, overload

from .._errors import Doubt, listed, quoted, warn
from .._formulas import per_class
from .._formulas.averages import AVERAGES, averaged, undefined_value
from .._formulas.intervals import Interval
from .._formulas.metric import METRICS, Counts, Metric, split_name
from .._inputs.labels import (
    Label,
    check_declared,
    check_same_kind,
    declared_labels,
    label_list,
    positive_label,
    required_label,
)
from .._inputs.weights import as_number
from .._kernels.fixed_point import from_units
from .._state.leaf import Leaf
from .._state.saved import Missing
from .._state.store import Layout
from .quick import Quick, per_class_quick
from .readings import ClassReadings
from .uncertainty import Request

Average = Literal["default", "binary", "macro", "micro", "weighted"]

_OPTIONS = """

Args:
    average: "binary" for the positive class against the rest; "macro", "micro" or "weighted" for an
        average over the classes; None for a dict by label. The default is "binary", except that a
        MultilabelConfusion without a `pos_label` gives "macro".
    pos_label: The positive class, in place of the constructor's. Averages do not use it.
    zero_division: What 0/0 reads as. By default it is NaN, and 0 inside a macro or weighted average.
    labels: The classes that an average, or the dict, covers. By default it covers all.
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
        if pos_label is None and not zero_division and labels is None:
            value = self._quick(quick, average)
            if value is not None:
                return value
        return self._read(metric, average, pos_label, zero_division, labels)

    method.__name__ = method.__qualname__ = metric.name
    method.__doc__ = f"{metric.title}. {metric.meaning}{_OPTIONS}"
    return cast(_Method, method)


class ClassMetrics(Leaf):
    _metric_names = tuple(name for name, metric in METRICS.items() if metric.per_class)
    _readings: type[ClassReadings] = ClassReadings
    _default_average: ClassVar[Average] = "binary"
    _pos_label: Label | None = None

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
        metric, quick = _fbeta(as_number(beta, "beta"))
        if (
            pos_label is None
            and not zero_division
            and labels is None
            and (value := self._quick(quick, average))
        ):
            return value
        return self._read(metric, average, pos_label, zero_division, labels)

    def __init__(
        self, layout: Layout, labels: Iterable[Any] | None, missing: Missing, ignore: Any = None
    ) -> None:
        # A dict, for its order and its quick look-up.
        self._declared = None if labels is None else dict.fromkeys(declared_labels(labels))
        super().__init__(layout, missing, ignore)

    @abstractmethod
    def _seen_labels(self) -> Iterable[Label]: ...

    @abstractmethod
    def _against_rest(self, label: Label) -> Counts:
        """A class's counts in units of weight; an unseen class has true negatives alone."""

    def _check_label(self, column: str, label: Label, held: Collection[Label]) -> None:
        if self._declared:
            check_declared(label, self._declared)

    @property
    def labels(self) -> list[Label]:
        """The classes: as declared, or else those seen, sorted."""
        with self._lock:
            return list(self._declared or sorted(self._seen_labels()))

    def counts(self, label: Any = None) -> Counts:
        """``tp, fp, fn, tn`` of a class against the rest, by default of the positive one."""
        with self._lock:
            return Counts(*map(from_units, self._against_rest(self._positive_label(label))))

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

        It takes the rows as an independent sample, looked at once, and refuses weighted rows.

        Args:
            name: Any name that `get` takes.
            level: How often such an interval should hold the true value.
            method: For proportions and what follows from one, such as F1, "wilson" (the default) or
                "exact" (Clopper-Pearson). Every other metric has "posterior".
        """
        with self._lock:
            if options.get("labels") is not None:
                options["labels"] = label_list(options["labels"], "one of labels")  # It is read twice.
            self.get(name, **options)  # Refuses what `get` refuses, in the same words.
            name, implied = split_name(name)
            options |= implied
            request = Request.checked(name, level, method, self._weighted)
            if name not in METRICS or not METRICS[name].per_class:
                return self._whole_interval(request, options)
            metric = fbeta_metric(options["beta"]) if name == "fbeta" else METRICS[name]
            average = self._average(options.get("average", "default"), options.get("pos_label"))
            if average == "binary":
                positive = self._positive_label(options.get("pos_label"))
                return request.of_class(metric, self._against_rest(positive))
            labels = options.get("labels") or self.labels
            if average is None:
                return {label: request.of_class(metric, self._against_rest(label)) for label in labels}
            return self._average_interval(request, metric, average, options.get("zero_division"), labels)

    @abstractmethod
    def _average_interval(
        self, request: Request, metric: Metric, average: str, zero_division: float | None, labels: list[Label]
    ) -> Interval: ...

    @abstractmethod
    def _whole_interval(self, request: Request, options: dict[str, Any]) -> Interval:
        """For a metric that is not per class."""

    def _positive_label(self, given: Any) -> Label:
        label = self._pos_label if given is None else required_label(given, "pos_label")
        if label is not None and self._declared:
            check_declared(label, self._declared)
        if label is not None and (self._declared or any(self._against_rest(label)[:3])):
            return label  # Spares listing the labels, which may be many.
        return positive_label(label, self.labels)

    def _classes(self) -> list[Counts]:
        with self._lock:
            return [self._against_rest(label) for label in self.labels]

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
                return metric.value(*self._against_rest(self._positive_label(pos_label)), undefined=undefined)
            chosen = self.labels if labels is None else self._chosen(labels)
            if average is None:
                return {c: metric.value(*self._against_rest(c), undefined=undefined) for c in chosen}
            return averaged(metric, list(map(self._against_rest, chosen)), average, zero_division)

    def _chosen(self, labels: Iterable[Any]) -> list[Label]:
        chosen, known = label_list(labels, "one of labels"), dict.fromkeys(self.labels)
        if not chosen:
            raise ValueError("labels is empty; name one or more classes, or leave it out for all.")
        for label in chosen:
            self._check_label("y_true", label, ())
            check_same_kind(label, next(iter(known), chosen[0]))
        if len(known) > 1 and (unseen := [label for label in chosen if label not in known]):
            cause = f"Some of the chosen labels ({listed(unseen)}) are not among those seen ({listed(known)})"
            warn(Doubt(cause, "check labels for a typo, or declare the classes", "labels"))
        return chosen


def fbeta_metric(beta: float) -> Metric:
    return _fbeta(as_number(beta, "beta"))[0]


@lru_cache
def _fbeta(beta: float) -> tuple[Metric, Quick]:
    if not (0 <= beta < 1e100 or beta == math.inf):
        raise ValueError(f"beta is {beta}; give 0 or more: above 1 favours recall, below 1 precision.")
    metric = per_class.recall if beta == math.inf else per_class.fbeta.given(beta=beta)
    return metric, per_class_quick(metric)
