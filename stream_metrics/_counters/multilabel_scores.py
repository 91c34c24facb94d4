"""A set of true labels and a score for every label a row."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .._errors import listed, quoted
from .._inputs.label_sets import LabelSets, label_sets_reader
from .._inputs.labels import Label, required_label
from .._inputs.probabilities import probabilities_reader
from .._kernels.fixed_point import Floats
from .._state.entries import Count, Entry, Score
from .._state.saved import Missing, State
from .._state.store import Layout
from .label_scores import LabelScoreReadings, LabelScores
from .scores import ScoreHistogram

_TABLES = {"scored": (), "labels": ("y_true",)}


class MultilabelScoreReadings(LabelScoreReadings):
    def families(self) -> dict[str, list[str]]:
        names = ("average_precision", "roc_auc")
        return {"scores": [f"{average}_{name}" for average in ("macro", "micro") for name in names]}


class MultilabelScores(LabelScores, kind="MultilabelScores"):
    """A score histogram for each label, where a row may have any number of them.

    The truth is given as to a `MultilabelConfusion`. A row of scores is in `labels` order, or is a dict in
    which absent labels have 0; a batch is a 2-D array, a data frame, or a list of rows.

    Args:
        labels: The labels, in the order of each row of scores.
        max_bins: The size of each label's histogram, as in `ScoreHistogram`.
        missing: "raise", or "skip" to leave out rows whose truth is missing. An empty set is not missing.

    >>> tags = MultilabelScores(["cat", "dog"])
    >>> tags.update({"cat", "dog"}, {"cat": 0.9, "dog": 0.3})
    >>> tags.update_many([[0, 1], [0, 0]], [[0.2, 0.8], [0.1, 0.4]])
    >>> tags.roc_auc(), tags["dog"].roc_auc()
    (0.75, 0.5)
    """

    _metric_names = ("roc_auc", "average_precision")
    _readings = MultilabelScoreReadings

    def __init__(self, labels: Iterable[Any], *, max_bins: int = 4096, missing: Missing = "raise") -> None:
        self._declare(labels, max_bins)
        self._inputs = {
            "y_true": label_sets_reader(self._places),
            "score": probabilities_reader(self._places),
        }
        super().__init__(Layout(_TABLES, ("scored",), {"classes": self._max_bins}), missing)

    def __getitem__(self, label: Any) -> ScoreHistogram:
        """A new ScoreHistogram of this label's scores, in which 1 stands for the rows that have it."""
        if (label := required_label(label, "a label")) not in self._places:
            raise KeyError(f"There is no label {quoted(label)} here; give one of {listed(self._places)}.")
        return self._histogram_of(label)

    def __iter__(self) -> Iterator[Label]:
        return iter(self._places)

    def _entries(self, y_true: list[Label], score: list[float]) -> list[Entry]:
        true = set(y_true)
        scores = (Score("classes", score[place], c in true, by=place) for c, place in self._places.items())
        return [Count("scored"), *(Count("labels", label) for label in y_true), *scores]

    def _batch_entries(self, y_true: LabelSets, score: Floats) -> list[Entry]:
        rows, members = y_true.entries()
        codes, labels = members.distinct()
        # A label that is not declared is refused before this counts.
        places = np.array([self._places.get(label, 0) for label in labels], np.int64)
        positive = np.zeros(score.T.shape, bool)
        positive[places[codes], rows] = True
        classes = Score("classes", score.T, positive, by=range(len(positive)))
        return [Count("scored"), Count("labels", members, rows=rows), classes]

    def _restore_own(self, counts: State) -> None:
        super()._restore_own(counts)
        scored, labels = (self._store.tables[name] for name in _TABLES)
        held = {name: bins for name, bins in self._store.histograms.get((), {}).items() if bins.rows}
        found = {name: (b.rows, b.units, b.table()[1][:, 1].sum()) for name, b in held.items()}
        rows = {("classes", place): labels.rows_under(label) for label, place in self._places.items()}
        if found != {name: (scored.rows, scored.units, own) for name, own in rows.items() if scored.rows}:
            raise ValueError("its labels do not agree with its bins")
