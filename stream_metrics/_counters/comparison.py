"""Two models' predictions for the same rows."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._errors import listed
from .._formulas import paired
from .._formulas.intervals import UNDEFINED, Difference, risk_of, tail_of
from .._formulas.matrices import Pairs
from .._formulas.measure import Measure
from .._inputs.labels import NO_ANSWER, Label
from .._inputs.models import by_model, check_model, two_models
from .._inputs.readers import LABEL
from .._inputs.tables import keys_of, table_of
from .._kernels.fixed_point import Floats
from .._state.about import DIFFERENCE
from .._state.entries import Count
from .._state.part_cells import PartCells
from .._state.readings import Confidence, Readings
from .._state.saved import Missing
from .._state.store import Layout
from .class_readings import MatrixReadings, positive_class
from .joined_readings import gathered
from .matrix import ConfusionMatrix
from .measures import is_class_average, measure_of, of_label, one_number, over_classes
from .two_models import PairReadings, TwoModels

if TYPE_CHECKING:
    from .._state.census import Parts

_LAYOUT = Layout({"triples": ("y_true", "y_pred", "y_pred")}, rows=("triples",))


class ComparisonReadings(PairReadings):
    """Both models' averages cover the classes of the truth, so that a stray prediction decides nothing."""

    def __init__(self, leaf: Any, pos_label: Label | None = None) -> None:
        models = dict(zip(leaf.models, map(MatrixReadings, leaf._matrices()), strict=True))
        # Both are read by the labels of both, which one of them may never have predicted.
        positive = positive_class(leaf, pos_label)
        for column, model in enumerate(models.values(), 1):
            model.positive, model.outcomes_in = positive, partial(_triples, (0, column))
        super().__init__(leaf, models, "mcnemar")
        self._true: list[Label] = self._first.leaf._true_classes()
        self.predicted_in, self.outcomes_in = partial(_triples, (1, 2)), partial(_triples, (0, 1, 2))

    def notes(self) -> list[str]:
        true = set(self._true)
        predicted = {label for model in self.models.values() for label in model.leaf._seen_labels()}
        rest = [label for label in self.labels if label in predicted and label not in true]
        note = f"Both models' averages leave out what was predicted and is never true: {listed(rest)}."
        return [*super().notes(), note] if rest else super().notes()

    def options(self, name: str) -> dict[str, Any]:
        return over_classes(name.rpartition(".")[2], super().options(name), self._true)

    def values_in(self, parts: "Parts", names: Sequence[str], **options: Any) -> Floats:
        def read(owner: str, own: list[str]) -> Floats:
            if not owner:
                return Readings.values_in(self, parts, own, **options)
            metrics = [name.rpartition(".")[2] for name in own]
            if owner in self.models:
                return self.models[owner].values_in(parts, metrics, **options)
            first, second = (model.values_in(parts, metrics, **options) for model in self.models.values())
            with np.errstate(invalid="ignore"):
                return second - first

        return gathered(names, partial(self._owner, [*self.models, DIFFERENCE], options), read)

    def ends_in(self, parts: "Parts", names: Sequence[str], confidence: Confidence, **options: Any) -> Floats:
        def read(owner: str, own: list[str]) -> Floats:
            if not owner:
                return Readings.ends_in(self, parts, own, confidence, **options)
            metrics = [name.rpartition(".")[2] for name in own]
            return self.models[owner].ends_in(parts, metrics, confidence, **options)

        return gathered(names, partial(self._owner, list(self.models), options), read)

    @staticmethod
    def _owner(owners: list[str], options: dict[str, Any], name: str) -> str:
        """Which of these the metric belongs to, unless it depends on each part's own true classes."""
        owner, _, metric = name.rpartition(".")
        return owner if owner in owners and not is_class_average(metric, options) else ""


def _triples(columns: tuple[int, ...], parts: "Parts") -> PartCells:
    return parts.cells("triples").with_columns(*columns)


class Comparison(TwoModels, kind="Comparison"):
    """Counts of the truth with two models' predictions, which tell whether one model is the better.

    A row's `y_pred` is a dict by model, and a batch's is a dict of columns or a data frame. A row that
    lacks either prediction is missing for both. The other arguments are those of a ConfusionMatrix.

    >>> trial = Comparison("v1", "v2")
    >>> trial.update(1, {"v1": 0, "v2": 1})
    >>> trial.update_many([1, 0, 1], {"v1": [1, 0, 1], "v2": [1, 0, 1]})
    >>> trial["v1"].accuracy(), trial.difference("accuracy").value, trial.winner("accuracy")
    (0.75, 0.25, None)
    """

    _metric_names = ("mcnemar",)
    _readings = ComparisonReadings
    _blank: ConfusionMatrix

    def __init__(
        self,
        first: str,
        second: str,
        *,
        labels: Iterable[Any] | None = None,
        pos_label: Any = None,
        missing: Missing = "raise",
        ignore: Any = None,
        unanswered: Any = None,
    ) -> None:
        models = two_models(first, second)
        blank = ConfusionMatrix(
            labels, pos_label=pos_label, missing=missing, ignore=ignore, unanswered=unanswered
        )
        self._inputs = {"y_true": LABEL, "y_pred": by_model(models)}
        super().__init__(models, blank, _LAYOUT._replace(unanswered=blank._layout.unanswered))
        self._is_routable = False  # A dict is no key.

    @property
    def labels(self) -> list[Label]:
        """The classes: as declared, or else those in the truth or in either model's predictions, sorted."""
        return self._blank.labels or sorted({label for matrix in self._matrices() for label in matrix.labels})

    def __getitem__(self, model: str) -> ConfusionMatrix:
        """A new ConfusionMatrix with this model's counts."""
        check_model(model, self._models, KeyError)
        return self._matrices()[self._models.index(model)]

    def difference(self, metric: str, level: float = 0.95, **options: Any) -> Any:
        """The second model's metric minus the first's, as ``Difference(value, low, high)``.

        It takes any metric of a matrix, with `get`'s options; ``average=None`` gives a dict by label.
        An average covers the classes of the truth, unless `labels` says otherwise.
        The interval is for one look. Weighted rows get NaN ends.
        """
        tail, trial = tail_of(level), self._trial()
        first, second = (matrix.get(metric, **options) for matrix in trial.matrices)
        if not isinstance(first, dict):
            return trial.difference(metric, options, tail)
        return {label: trial.difference(metric, of_label(label, options), tail) for label in first | second}

    def mcnemar(self) -> float:
        """The exact two-sided p-value for equal accuracy, at one look. It is NaN for weighted rows."""
        trial = self._trial()
        return math.nan if trial.weighted else paired.mcnemar(trial.pairs)

    def winner(self, metric: str, false_alarm: float = 0.05, **options: Any) -> str | None:
        """The name of the model that is surely the better in this metric, or None while the rows cannot tell.

        It may be read after every row: between equal models, the chance that it ever names one is at most
        `false_alarm`. That does not hold for a sliding window.
        """
        risk, trial = risk_of(false_alarm), self._trial()
        (first, second), measures = trial.read(metric, options)
        if not measures[0].metric.has_direction:
            raise ValueError(
                f"Neither more nor less {metric} is better, so it has no winner; use difference."
            )
        if trial.weighted:
            raise ValueError(
                "These rows are weighted, and so are not independent trials; count them unweighted."
            )
        if not len(trial.pairs.true) or math.isnan(second - first):
            return None
        (lead,), (odds,) = paired.evidence(measures, trial.numbered)
        if not (odds >= -math.log(risk) and lead * (second - first) > 0):
            return None
        return self._models[bool(lead > 0) == measures[0].metric.bigger_is_better]

    def _entries(self, y_true: Any, y_pred: Any) -> list[Count]:
        return [Count("triples", y_true, *y_pred.values())]

    def _matrices(self) -> list[ConfusionMatrix]:
        with self._lock:
            table = self._store.tables["triples"].table()
            uncounted = self.skipped, self.n - self._weighed_rows
        matrices = [self._blank.empty() for _ in self._models]
        for place, matrix in enumerate(matrices, 1):
            matrix._add_uncounted(*uncounted)
            if len(table.rows):
                keys = keys_of(table, 3)
                matrix._add_table("pairs", table_of([keys[0], keys[place]], table.rows, table.weight))
        return matrices

    def _trial(self) -> "_Trial":
        with self._lock:
            matrices, weighted = self._matrices(), self._weighted
            table = self._store.tables["triples"].table()
        labels = self._blank.labels or sorted({*matrices[0].labels, *matrices[1].labels})
        places = {label: place for place, label in enumerate([*labels, NO_ANSWER])}
        true = np.array([places[label] for label in table.firsts], int)[table.first]
        predicted = np.array([[places[label] for label in rest] for rest in table.rests], int)
        first, second = predicted.reshape(-1, 2)[table.rest].T
        order = np.lexsort([second, first, true])  # so that equal states give equal bits
        cells = (column[order] for column in (true, first, second, table.rows[:, None].astype(float)))
        return _Trial(matrices, places, Pairs(len(places), *cells), weighted)


class _Trial(NamedTuple):
    """A Comparison at one moment, with its labels numbered."""

    matrices: list[ConfusionMatrix]
    places: dict[Any, int]
    pairs: Pairs
    weighted: bool

    def read(self, metric: str, options: dict[str, Any]) -> tuple[list[float], list[Measure]]:
        options = over_classes(metric, options, self.matrices[0]._true_classes())
        values = [one_number(matrix.get(metric, **options)) for matrix in self.matrices]
        measures = [measure_of(matrix, self.places, metric, options) for matrix in self.matrices]
        # One model may have answered every row, and the other not.
        return values, [
            replace(measure, no_answer=self.places[NO_ANSWER]).over(seen)
            for measure, seen in zip(measures, self.numbered.matrices(), strict=True)
        ]

    def difference(self, metric: str, options: dict[str, Any], tail: float) -> Difference:
        values, measures = self.read(metric, options)
        if self.weighted or not len(self.pairs.true):
            return Difference(values[1] - values[0], *UNDEFINED)
        return paired.difference(measures, self.numbered, values, tail)

    @property
    def numbered(self) -> Pairs:
        """The pairs, with room for the unseen labels that a measure has asked for."""
        return self.pairs._replace(classes=len(self.places))
