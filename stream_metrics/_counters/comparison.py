"""Two models' predictions for the same rows."""

import math
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._errors import listed, quoted
from .._formulas import paired
from .._formulas.intervals import UNDEFINED, Difference, tail_of
from .._formulas.measure import Measure
from .._formulas.metric import split_name
from .._inputs.labels import Label
from .._inputs.models import by_model, check_model
from .._inputs.readers import LABEL
from .._inputs.tables import keys_of, table_of
from .._inputs.weights import as_number
from .._state.entries import Count
from .._state.leaf import Leaf
from .._state.saved import Missing, State
from .._state.store import Layout
from .matrix import ConfusionMatrix
from .measures import measure_of, one_number
from .readings import ComparisonReadings

_LAYOUT = Layout({"triples": ("y_true", "y_pred", "y_pred")}, rows=("triples",))


class Comparison(Leaf, kind="Comparison"):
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
        if not (isinstance(first, str) and isinstance(second, str)) or first == second:
            raise ValueError(f"The models are {listed([first, second])}; give two different names, as text.")
        self._models = str(first), str(second)
        self._blank = ConfusionMatrix(
            labels, pos_label=pos_label, missing=missing, ignore=ignore, unanswered=unanswered
        )
        self._pos_label, self._unanswered = self._blank._pos_label, self._blank._unanswered
        self._inputs = {"y_true": LABEL, "y_pred": by_model(self._models)}
        super().__init__(_LAYOUT, missing, self._blank._ignored or None)
        self._is_routable = False  # A dict is no key.

    @property
    def models(self) -> tuple[str, str]:
        """The two names. A difference is the second model's value minus the first's."""
        return self._models

    @property
    def labels(self) -> list[Label]:
        """The classes: as declared, or else those in the truth or in either model's predictions, sorted."""
        return self._blank.labels or sorted({label for matrix in self._matrices() for label in matrix.labels})

    def __getitem__(self, model: str) -> ConfusionMatrix:
        """A new ConfusionMatrix with this model's counts."""
        check_model(model, self._models, KeyError)
        return self._matrices()[self._models.index(model)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._models)

    def get(self, name: str, **options: Any) -> Any:
        """Only "mcnemar": other metrics belong to one model, or are a `difference`."""
        if split_name(name)[0] in self._blank._metric_names:
            one = f"trial[{self._models[0]!r}].get({name!r})"
            raise ValueError(f"A Comparison has two models; ask for {one} or trial.difference({name!r}).")
        return super().get(name, **options)

    def difference(self, metric: str, level: float = 0.95, **options: Any) -> Any:
        """The second model's metric minus the first's, as ``Difference(value, low, high)``.

        It takes any metric of a matrix, with `get`'s options; ``average=None`` gives a dict by label.
        The interval is for one look. Weighted rows get NaN ends.
        """
        tail, trial = tail_of(level), self._trial()
        first, second = (matrix.get(metric, **options) for matrix in trial.matrices)
        if not isinstance(first, dict):
            return trial.difference(metric, options, tail)
        own = {name: value for name, value in options.items() if name not in ("average", "labels")}
        return {label: trial.difference(metric, own | {"pos_label": label}, tail) for label in first | second}

    def mcnemar(self) -> float:
        """The exact two-sided p-value for equal accuracy, at one look. It is NaN for weighted rows."""
        trial = self._trial()
        return math.nan if trial.weighted else paired.mcnemar(trial.pairs)

    def winner(self, metric: str, false_alarm: float = 0.05, **options: Any) -> str | None:
        """The name of the model that is surely the better in this metric, or None while the rows cannot tell.

        It may be read after every row: between equal models, the chance that it ever names one is at most
        `false_alarm`. That does not hold for a sliding window.
        """
        if not 0 < (risk := as_number(false_alarm, "false_alarm")) < 1:
            raise ValueError(f"false_alarm is {risk}; give a chance between 0 and 1, such as 0.05.")
        trial = self._trial()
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

    def __repr__(self) -> str:
        positive = "" if self._pos_label is None else f", pos_label={quoted(self._pos_label)}"
        return f"Comparison({listed(self._models)}, n={self.n:,}{positive})"

    def _entries(self, y_true: Any, y_pred: Any) -> list[Count]:
        return [Count("triples", y_true, *y_pred.values())]

    def _check_label(self, column: str, label: Label, held: Collection[Label]) -> None:
        self._blank._check_label(column, label, held)

    def _own_settings(self) -> State:
        return {"first": self._models[0], "second": self._models[1]} | self._blank._own_settings()

    def _matrices(self) -> list[ConfusionMatrix]:
        with self._lock:
            table, uncounted = (
                self._store.tables["triples"].table(),
                (self.skipped, self.n - self._weighed_rows),
            )
        matrices = [self._blank.empty() for _ in self._models]
        for place, matrix in enumerate(matrices, 1):
            matrix._add_uncounted(*uncounted)
            if len(table.rows):
                keys = keys_of(table, 3)
                matrix._add_table("pairs", table_of([keys[0], keys[place]], table.rows, table.weight))
        return matrices

    def _trial(self) -> "_Trial":
        with self._lock:
            matrices, table, weighted = (
                self._matrices(),
                self._store.tables["triples"].table(),
                self._weighted,
            )
        labels = self._blank.labels or sorted({*matrices[0].labels, *matrices[1].labels})
        places = {label: place for place, label in enumerate([*labels, self._unanswered])}
        true = np.array([places[label] for label in table.firsts], int)[table.first]
        predicted = np.array([[places[label] for label in rest] for rest in table.rests], int)
        first, second = predicted.reshape(-1, 2)[table.rest].T
        order = np.lexsort([second, first, true])  # so that equal states give equal bits
        cells = (column[order] for column in (true, first, second, table.rows[:, None].astype(float)))
        return _Trial(matrices, places, paired.Pairs(len(places), *cells), weighted)


class _Trial(NamedTuple):
    """A Comparison at one moment, with its labels numbered."""

    matrices: list[ConfusionMatrix]
    places: dict[Any, int]
    pairs: paired.Pairs
    weighted: bool

    def read(self, metric: str, options: dict[str, Any]) -> tuple[list[float], list[Measure]]:
        values = [one_number(matrix.get(metric, **options)) for matrix in self.matrices]
        return values, [measure_of(matrix, self.places, metric, options) for matrix in self.matrices]

    def difference(self, metric: str, options: dict[str, Any], tail: float) -> Difference:
        values, measures = self.read(metric, options)
        if self.weighted or not len(self.pairs.true):
            return Difference(values[1] - values[0], *UNDEFINED)
        return paired.difference(measures, self.numbered, values, tail)

    @property
    def numbered(self) -> paired.Pairs:
        """The pairs, with room for the unseen labels that a measure has asked for."""
        return self.pairs._replace(classes=len(self.places))
