"""A score histogram for each of some declared labels, and the averages over them."""

import math
from collections.abc import Callable, Collection, Iterable
from typing import Any, Literal, overload

from .._errors import listed, quoted
from .._formulas import curves
from .._formulas.averages import AVERAGES
from .._formulas.intervals import UNDEFINED
from .._formulas.metric import split_name
from .._inputs.labels import Label, check_declared, declared_labels, label_list
from .._inputs.weights import as_size, check_room
from .._kernels.backend import Bins
from .._state.bins import ranking
from .._state.leaf import Leaf
from .._state.readings import USUAL, Confidence, Ends, Readings
from .._state.saved import State
from .scores import ScoreHistogram, ScoreReadings

Average = Literal["macro", "micro", "weighted"]
Averaged = float | dict[Label, float]
Chosen = Iterable[Any] | None


class LabelScoreReadings(Readings):
    def __init__(self, leaf: Any, pos_label: Label | None = None) -> None:
        super().__init__(leaf)
        self.class_scores = leaf._class_scores

    def interval(self, name: str, confidence: Confidence = USUAL, **options: Any) -> Ends:
        """One label's AUC has the interval of its own histogram."""
        if len(labels := options.get("labels") or ()) != 1:
            return UNDEFINED
        scores = self.leaf._histogram_of(*labels)
        return ScoreReadings(scores).interval(split_name(name)[0], confidence)


class LabelScores(Leaf):
    """Its histogram "classes" has each label's scores against the rest, by the label's place."""

    def _declare(self, labels: Iterable[Any], max_bins: int) -> None:
        self._places = {label: place for place, label in enumerate(declared_labels(labels))}
        self._max_bins = as_size(max_bins, "max_bins", 2)

    @property
    def labels(self) -> list[Label]:
        """The labels, as declared."""
        return list(self._places)

    @overload
    def roc_auc(self, average: Average = "macro", labels: Chosen = None) -> float: ...
    @overload
    def roc_auc(self, average: None, labels: Chosen = None) -> dict[Label, float]: ...
    def roc_auc(self, average: Average | None = "macro", labels: Chosen = None) -> Averaged:
        """Each label's AUC against the rest: averaged over those that have one, or with None by label.

        `labels` chooses the ones that are covered; by default all are.
        """
        return self._averaged(curves.roc_auc, average, labels)

    @overload
    def average_precision(self, average: Average = "macro", labels: Chosen = None) -> float: ...
    @overload
    def average_precision(self, average: None, labels: Chosen = None) -> dict[Label, float]: ...
    def average_precision(self, average: Average | None = "macro", labels: Chosen = None) -> Averaged:
        """Each label's average precision against the rest, averaged as in `roc_auc`."""
        return self._averaged(curves.average_precision, average, labels)

    def __repr__(self) -> str:
        return f"{self._kind}(n={self.n:,}, labels=[{listed(self._places, 5)}])"

    def _averaged(self, formula: Callable[..., float], average: Average | None, labels: Chosen) -> Averaged:
        if average not in (*AVERAGES, None):
            raise ValueError(f'average is {quoted(average)}; give "macro", "micro", "weighted" or None.')
        chosen = self.labels if labels is None else label_list(labels, "one of labels")
        if not chosen:
            raise ValueError("labels is empty; name one or more, or leave it out for all.")
        values, supports = [], []
        with self._lock:
            histograms = list(map(self._bins_of, chosen))
            for ranked in map(ranking, [_pooled(histograms)] if average == "micro" else histograms):
                values.append(formula(ranked.negative, ranked.positive))
                supports.append(int(ranked.positive.sum()) * ranked.unit if average == "weighted" else 1)
        if average is None:
            return dict(zip(chosen, values, strict=True))
        defined = [pair for pair in zip(values, supports, strict=True) if not math.isnan(pair[0])]
        total = sum(support for _, support in defined)
        return math.fsum(value * support for value, support in defined) / total if total else math.nan

    def _class_scores(self) -> dict[Label, dict[str, float]]:
        by_name = {name: self.get(name, average=None) for name in ("roc_auc", "average_precision")}
        return {label: {name: values[label] for name, values in by_name.items()} for label in self._places}

    def _bins_of(self, label: Label) -> Bins:
        check_declared(label, self._places)
        return self._store.bins(("classes", self._places[label]))

    def _histogram_of(self, label: Label) -> ScoreHistogram:
        """A new one, in which 1 stands for the rows that have this label."""
        blank = ScoreHistogram(max_bins=self._max_bins, missing=self._missing)
        with self._lock:
            bins, positives = self._bins_of(label), self._store.tables["labels"].rows_under(label)
            return blank._filled(bins, {0: bins.rows - positives, 1: positives}, self)

    @property
    def _classes(self) -> list[Bins]:
        return list(map(self._bins_of, self._places))

    def _check_label(self, column: str, label: Label, held: Collection[Label]) -> None:
        check_declared(label, self._places)

    def _own_settings(self) -> State:
        return {"labels": self.labels, "max_bins": self._max_bins}


def _pooled(histograms: list[Bins]) -> Bins:
    pooled = Bins(min(sum(bins.most for bins in histograms), 2**62))
    for bins in histograms:
        check_room(pooled.rows + bins.rows, pooled.units + bins.units)
        pooled.absorb(bins)
    return pooled
