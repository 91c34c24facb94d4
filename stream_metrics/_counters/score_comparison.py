"""Two models' scores for the same rows."""

import math
from typing import Any

from .._formulas.intervals import UNDEFINED, Difference, around, tail_of
from .._formulas.metric import split_name
from .._formulas.paired_auc import Ranked, difference_reach, difference_variance, grid_score, least_variance
from .._inputs.labels import Label
from .._inputs.models import by_model, check_model, two_models
from .._inputs.readers import LABEL, SCORE
from .._kernels.fixed_point import ONE
from .._state.bins import ranking
from .._state.entries import Count, Entry, Score
from .._state.saved import Missing, State
from .score_metrics import warn_of_small_class
from .scores import ScoreHistogram, ScoreReadings, scores_layout
from .two_models import PairReadings, TwoModels

_HISTOGRAMS = "first", "second", "grid"


class ScoreComparisonReadings(PairReadings):
    def __init__(self, leaf: Any, pos_label: Label | None = None) -> None:
        models = {name: ScoreReadings(leaf[name], pos_label) for name in leaf.models}
        for model, histogram in zip(models.values(), _HISTOGRAMS, strict=False):
            model.histogram = histogram
        super().__init__(leaf, models, "delong")


class ScoreComparison(TwoModels, kind="ScoreComparison"):
    """The truth with two models' scores, which tell whether one of them ranks the rows better.

    A row's score is a dict by model, and a batch's is a dict of columns or a data frame. The two may have
    different scales. The other arguments are those of a ScoreHistogram.

    >>> readers = ScoreComparison("old", "new")
    >>> readers.update(1, {"old": 0.2, "new": 0.7})
    >>> readers.update_many([1, 0, 0], {"old": [0.9, 0.4, 0.1], "new": [0.8, 0.3, 0.2]})
    >>> readers["old"].roc_auc(), readers.difference("roc_auc").value
    (0.75, 0.25)
    """

    _blank: ScoreHistogram
    _metric_names = ("delong",)
    _readings = ScoreComparisonReadings

    def __init__(
        self,
        first: str,
        second: str,
        *,
        pos_label: Any = None,
        max_bins: int = 4096,
        missing: Missing = "raise",
        ignore: Any = None,
    ) -> None:
        models = two_models(first, second)
        blank = ScoreHistogram(pos_label=pos_label, max_bins=max_bins, missing=missing, ignore=ignore)
        self._inputs = {"y_true": LABEL, "score": by_model(models, SCORE)}
        super().__init__(models, blank, scores_layout(**dict.fromkeys(_HISTOGRAMS, blank._max_bins)))

    @property
    def labels(self) -> list[Label]:
        """The true labels seen, sorted."""
        with self._lock:
            return sorted(self._store.tables["labels"].sample(True, -1))

    def __getitem__(self, model: str) -> ScoreHistogram:
        """A new ScoreHistogram with this model's scores."""
        check_model(model, self._models, KeyError)
        with self._lock:
            rows = {label: self._store.tables["labels"].rows_under(label) for label in self.labels}
            return self._blank._filled(
                self._store.bins((_HISTOGRAMS[self._models.index(model)],)), rows, self
            )

    def difference(self, metric: str, level: float = 0.95, **options: Any) -> Difference:
        """The second model's metric minus the first's, as ``Difference(value, low, high)``.

        The interval is DeLong's, for one look at the whole "roc_auc". Other metrics and weighted rows get NaN
        ends; `Clustered` gives an interval for every metric.
        """
        tail = tail_of(level)
        with self._lock:
            first, second = (self[model].get(metric, **options) for model in self._models)
            if (
                split_name(metric)[0] != "roc_auc"
                or options.get("max_fpr") not in (None, 1)
                or self._weighted
            ):
                return Difference(second - first, *UNDEFINED)
            smaller = int(self._ranking_of("grid").rows.sum(axis=0).min())
            reach = difference_reach(self._variance(), (first + second) / 2, smaller, tail)
        value = second - first
        return Difference(value, *around(value, value - reach, value + reach, (-1, 1)))

    def delong(self) -> float:
        """DeLong's two-sided p-value for equal AUCs, at one look.

        It is NaN for weighted rows, and until each class has two.
        """
        with self._lock:
            grid = self._ranking_of("grid")
            if grid.unit != ONE or math.isnan(variance := self._variance()):
                return math.nan
            first, second = (self[model].get("roc_auc") for model in self._models)
        warn_of_small_class(grid)
        variance = variance or least_variance((first + second) / 2, int(grid.rows.sum(axis=0).min()))
        return math.erfc(abs(second - first) / math.sqrt(2 * variance))

    def _variance(self) -> float:
        *own, grid = (self._store.bins((name,)) for name in _HISTOGRAMS)
        models = [Ranked(ranking(bins).rows, bins.level > 0) for bins in own]
        return difference_variance(models, *ranking(grid)[:2])

    def _entries(self, y_true: Any, score: Any) -> list[Entry]:
        scores, positive = [*score.values(), grid_score(*score.values())], y_true == self._positive
        return [Count("labels", y_true), *map(Score, _HISTOGRAMS, scores, [positive] * 3)]

    def _restore_own(self, counts: State) -> None:
        super()._restore_own(counts)
        labels, histograms = self._store.tables["labels"], [self._store.bins((n,)) for n in _HISTOGRAMS]
        found = {(bins.rows, bins.table()[1][:, 1].sum(), bins.units) for bins in histograms}
        if found != {(labels.rows, labels.rows_under(self._positive), histograms[0].units)}:
            raise ValueError("its labels do not agree with its bins")
