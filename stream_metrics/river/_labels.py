"""Metrics of predicted labels, on a ConfusionMatrix."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, ClassVar

from river import metrics as theirs
from river.metrics.base import BinaryMetric, MultiClassMetric
from river.utils.pretty import print_table

from .._counters import matrix as confusion
from .._counters.bound import metric_reader
from .._counters.measures import fbeta_metric
from .._formulas.metric import METRICS, Counts, Metric, split_name
from .._inputs.containers import to_coded
from .._inputs.labels import NO_ANSWER, Label, as_label, required_label
from .._kernels.coded import Coded
from .._kernels.fixed_point import from_units
from .._state.seam import describe, seam
from ._adapter import Adapter, Columns, defined, is_absent
from ._turns import SHARED


class Labels(Adapter):
    _counts_absent = True

    def _row(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        return y_true, _answer(y_pred)

    def _columns(self, y_true: Any, y_pred: Any) -> Columns:
        coded = to_coded(y_pred, "y_pred")
        if coded.values is None:
            return y_true, coded.codes, None
        return y_true, Coded(coded.codes, list(map(_answer, coded.values))), None


def _answer(y_pred: Any) -> Any:
    return NO_ANSWER if is_absent(y_pred) else y_pred


class Counted(Labels):
    """Whatever counts into a ConfusionMatrix that refuses missing labels."""

    def __init__(self, cm: "ConfusionMatrix | None" = None) -> None:
        self.accumulator = _matrix(cm)

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:  # type: ignore[override]
        """Count one prediction. None or {} is a miss."""
        if SHARED and id(self.accumulator) in SHARED:
            return super().update(y_true, y_pred, w)
        try:  # This spares the common row any test: the matrix refuses an absent prediction, unchanged.
            return self.accumulator.update(y_true, y_pred, w)  # type: ignore[no-any-return]
        except (TypeError, ValueError):
            if not is_absent(y_pred):
                raise
        return super().update(y_true, y_pred, w)

    def revert(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:  # type: ignore[override]
        """Undo the `update` that had these arguments."""
        if is_absent(y_pred) or id(self.accumulator) in SHARED:
            super().revert(y_true, y_pred, w)
        else:
            self.accumulator.revert(y_true, y_pred, w)

    @property
    def cm(self) -> "ConfusionMatrix":
        """These counts as River's kind of confusion matrix. Give it as `cm` to share them."""
        view = ConfusionMatrix()
        view.accumulator = self.accumulator
        return view

    def _units(self, label: Any) -> Counts:
        """A class against the rest, exactly."""
        with (counts := seam(self.accumulator)).held():
            against_rest = counts.readings().against_rest
            assert against_rest is not None
            return against_rest(required_label(label, "label"))

    def _get_params(self) -> dict[str, Any]:
        """River clones from these, and a clone shares no counts."""
        return {name: None if name == "cm" else value for name, value in super()._get_params().items()}


def _matrix(cm: Any, pos_label: Label | None = None) -> Any:
    if cm is None:
        return confusion.ConfusionMatrix(pos_label=pos_label)
    if not isinstance(cm, ConfusionMatrix):
        raise TypeError(
            "cm is not a stream_metrics.river.ConfusionMatrix, so its counts cannot be shared; give one, "
            "or feed an accumulator with as_metric."
        )
    return cm.accumulator


class Valued(Counted):
    """A class statement names what `get` reads: ``reads="macro_f1"``."""

    _metric: ClassVar[Metric]
    _average: ClassVar[str]
    _pos_val: Any = None

    def __init_subclass__(cls, reads: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if reads:
            name, implied = split_name(reads)
            cls._metric, cls._average = METRICS[name], implied.get("average", "binary")
            average = f", {cls._average} average" if implied else ""
            cls.__doc__ = cls.__doc__ or f"{cls._metric.title}{average}. {cls._metric.meaning}"
            if cls._metric.bounds[1] > 1:
                cls._fmt = ",.6f"

    def get(self) -> float:
        """The value now, or 0.0 where it is undefined."""
        value = self._quick()
        return defined(self._read()) if value is None else value

    @property
    def bigger_is_better(self) -> bool:
        return self._metric.bigger_is_better

    def _read(self, **options: Any) -> float:
        if self._metric.per_class:
            options["average"] = self._average
        if self._metric.needs:
            options[self._metric.needs] = getattr(self, self._metric.needs)
        return float(getattr(self.accumulator, self._metric.name)(**options))

    def _find_shortcuts(self) -> None:
        self._quick = metric_reader(
            self.accumulator, self._own_metric(), self._average, as_label(self._pos_val)
        )

    def _own_metric(self) -> Metric:
        beta = vars(self).get("beta") if self._metric.needs else None
        return self._metric if beta is None else fbeta_metric(beta)


class MultiClass(Valued, MultiClassMetric):
    """A metric of the whole matrix, or an average over its classes."""


class Binary(Valued, BinaryMetric):
    """A metric of the class `pos_val` against the rest."""

    def __init__(self, cm: "ConfusionMatrix | None" = None, pos_val: Any = True) -> None:
        self._pos_val = pos_val
        self.accumulator = _matrix(cm, required_label(pos_val, "pos_val"))

    @property
    def pos_val(self) -> Any:
        return self._pos_val

    def _read(self, **options: Any) -> float:
        return super()._read(pos_label=self._other_positive())

    def _other_positive(self) -> Any:
        """None where it is the matrix's own, which a read then settles for the shortcut."""
        return None if as_label(self._pos_val) == describe(self.accumulator).pos_label else self._pos_val


class MultiClassFBeta(MultiClass):
    def __init__(self, beta: float, cm: "ConfusionMatrix | None" = None) -> None:
        fbeta_metric(beta)  # Refuses a bad beta now, not at the first read.
        super().__init__(cm)
        self.beta = beta


class ConfusionMatrix(Counted, theirs.ConfusionMatrix):
    """River's confusion matrix, read as ``cm[true][pred]``. `classes` are printed even before they occur."""

    def __init__(self, classes: Iterable[Any] | None = None) -> None:
        super().__init__()
        self._shown = [] if classes is None else [required_label(c, "one of classes") for c in classes]

    @property
    def classes(self) -> list[Label]:
        return list(self.accumulator.labels)

    @property
    def n_samples(self) -> int:  # type: ignore[override]
        return int(self.accumulator.n)

    @property
    def total_weight(self) -> float:  # type: ignore[override]
        return float(self.accumulator.total_weight)

    @property
    def total_true_positives(self) -> float:
        return sum(map(self.true_positives, self.classes))

    @property
    def data(self) -> dict[Any, dict[Any, float]]:  # type: ignore[override]
        return defaultdict(lambda: defaultdict(float), {label: self[label] for label in self.classes})

    @property
    def sum_row(self) -> dict[Any, float]:  # type: ignore[override]
        return defaultdict(float, {label: self.support(label) for label in self.classes})

    @property
    def sum_col(self) -> dict[Any, float]:  # type: ignore[override]
        predicted = {
            label: self.true_positives(label) + self.false_positives(label) for label in self.classes
        }
        return defaultdict(float, predicted)

    def __getitem__(self, true: Any) -> dict[Any, float]:
        row = {pred: float(self.accumulator[true, pred]) for pred in self.classes}
        return defaultdict(float, {pred: weight for pred, weight in row.items() if weight})

    def support(self, label: Any) -> float:
        return self.true_positives(label) + self.false_negatives(label)

    def true_positives(self, label: Any) -> float:
        return float(self._counts(label).tp)

    def false_positives(self, label: Any) -> float:
        return float(self._counts(label).fp)

    def false_negatives(self, label: Any) -> float:
        return float(self._counts(label).fn)

    def true_negatives(self, label: Any) -> float:
        return float(self._counts(label).tn)

    def __repr__(self) -> str:
        matrix = self.accumulator.copy()
        labels = sorted({*matrix.labels, *self._shown}, key=lambda label: (isinstance(label, str), label))
        names = [str(label) for label in labels]
        columns = [[f"{round(matrix[true, pred], 6):,}" for true in labels] for pred in labels]
        return print_table(["", *names], [names, *columns]) if labels else ""

    def _counts(self, label: Any) -> Counts:
        return Counts(*map(from_units, self._units(label)))

    def _get_params(self) -> dict[str, Any]:
        return {"classes": self._shown or None}
