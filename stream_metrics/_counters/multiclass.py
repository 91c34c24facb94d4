"""One true label and a probability for every class a row."""

import math
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np

from .._errors import listed, warn
from .._formulas.metric import split_name
from .._inputs.labels import Label
from .._inputs.probabilities import probabilities_reader
from .._inputs.readers import LABEL
from .._inputs.weights import as_size
from .._kernels.backend import Bins
from .._kernels.bins_twin import LOSS, SCALE
from .._kernels.coded import Coded
from .._kernels.fixed_point import Floats
from .._state.about import TOP_K
from .._state.bins import bins_to_state, ranking, restore_bins
from .._state.entries import Count, Entry, Score
from .._state.saved import Missing, State
from .label_scores import LabelScoreReadings, LabelScores
from .score_metrics import has_probabilities, probability_sums
from .scores import rows_by_label, scores_layout

SUM_SLACK = 0.01  # how far from 1 a row of rounded probabilities may add up


class MulticlassReadings(LabelScoreReadings):
    def families(self) -> dict[str, list[str]]:
        names = ["macro_roc_auc", "weighted_roc_auc", "macro_average_precision"]
        names += [name for name, k in TOP_K.items() if k < len(self.labels)]
        return {"scores": [*names, "log_loss"] if has_probabilities(self.leaf) else names}

    def headline(self) -> list[str]:
        return [name for name in self.names() if name not in ("weighted_roc_auc", "top_2_accuracy")]

    def offers(self, name: str) -> bool:
        return split_name(name)[0] in TOP_K or super().offers(name)

    def value(self, name: str, **options: Any) -> float:
        k = TOP_K.get(split_name(name)[0])
        return float(self.leaf.top_k_accuracy(k)) if k else super().value(name, **options)


class MulticlassScores(LabelScores, kind="MulticlassScores"):
    """A score histogram for each class against the rest, and the rank that the true class was given.

    Args:
        labels: The classes, in the order of each row of probabilities.
        max_bins: The size of each class's histogram, as in `ScoreHistogram`.
        missing: "raise", or "skip" to leave out rows that lack a label and count them in `skipped`.
        ignore: A true label, or a list of them, whose rows go to `skipped`.

    >>> scores = MulticlassScores(["cat", "dog", "fox"])
    >>> scores.update("dog", {"cat": 0.6, "dog": 0.4})
    >>> scores.update_many(["cat", "fox"], [[0.7, 0.2, 0.1], [0.1, 0.1, 0.8]])
    >>> scores.roc_auc(), scores.top_k_accuracy(2)
    (1.0, 1.0)
    """

    _readings = MulticlassReadings
    _metric_names = ("roc_auc", "average_precision", "log_loss", "top_k_accuracy")

    def __init__(
        self, labels: Iterable[Any], *, max_bins: int = 4096, missing: Missing = "raise", ignore: Any = None
    ) -> None:
        self._declare(labels, max_bins)
        if len(self._places) < 2:
            raise ValueError(f"labels is [{listed(self._places)}]; give two or more, or use ScoreHistogram.")
        self._inputs = {"y_true": LABEL, "score": probabilities_reader(self._places)}
        # Among the ranks, a row's score is the number of classes that beat its truth, and it is "positive" if
        # its probabilities do not add up to 1. There are too few such scores ever to coarsen.
        super().__init__(scores_layout(classes=self._max_bins, ranks=len(self._places)), missing, ignore)

    def update(self, y_true: Any, probabilities: Any, w: float = 1.0) -> None:  # type: ignore[override]
        """Count one row in `labels` order, or a dict by label, in which absent classes have 0."""
        self._change(y_true, probabilities, w, 1)

    def revert(self, y_true: Any, probabilities: Any, w: float = 1.0) -> None:  # type: ignore[override]
        """Undo the `update` that had these arguments. Bins that were joined stay joined."""
        self._change(y_true, probabilities, w, -1)

    def update_many(self, y_true: Any, probabilities: Any, w: Any = None, *, count: Any = None) -> None:  # type: ignore[override]
        """Count a batch, whole or not at all: a 2-D array, a data frame, or a list of rows or dicts."""
        super().update_many(y_true, probabilities, w, count=count)

    def log_loss(self) -> float:
        """The mean of -log(the probability given to the truth), which is taken as 2**-52 at least."""
        with self._lock:
            loss = sum(probability_sums(bins, "log_loss")[LOSS + 1] for bins in self._classes)
            units, improper = self._ranks.units, ranking(self._ranks).rows[:, 1].sum()
        if improper:
            warn(
                f"In {improper:,} of the rows the probabilities do not add up to 1; log loss assumes they do."
            )
        return loss / (units * SCALE) if units else math.nan

    def top_k_accuracy(self, k: int = 2) -> float:
        """The share of rows whose true class is among the `k` likeliest. In a tie, later labels win."""
        k = min(as_size(k, "k"), len(self._places))
        with self._lock:
            ranks = ranking(self._ranks)
        weight = ranks.negative + ranks.positive
        return int(weight[ranks.edges < k].sum()) / int(weight.sum()) if len(weight) else math.nan

    @property
    def _ranks(self) -> Bins:
        return self._store.bins(("ranks",))

    def _entries(self, y_true: Label, score: list[float]) -> list[Entry]:
        true = self._places.get(y_true, 0)  # A label that is not declared is refused before this counts.
        rank = sum((chance, place) > (score[true], true) for place, chance in enumerate(score))
        *_, total = accumulate(score)  # From left to right, as in a batch.
        classes = [Score("classes", chance, place == true, by=place) for place, chance in enumerate(score)]
        return [Count("labels", y_true), Score("ranks", float(rank), abs(total - 1) > SUM_SLACK), *classes]

    def _batch_entries(self, y_true: Coded, score: Floats) -> Iterator[Entry]:
        codes, labels = y_true.distinct()
        true = np.array([self._places.get(label, 0) for label in labels], np.int32)[codes]
        chances, places = score.T, np.arange(len(self._places), dtype=np.int32)[:, None]
        given = score[np.arange(len(true)), true]
        ranks = np.count_nonzero((chances > given) | ((chances == given) & (places > true)), axis=0)
        with np.errstate(over="ignore"):
            totals = reduce(np.add, chances)  # From left to right, which `sum` is not for a single row.
        yield Score("classes", chances, places == true, by=range(len(places)))
        yield Score("ranks", ranks.astype(float), abs(totals - 1) > SUM_SLACK)
        yield Count("labels", y_true)

    def _own_counts(self) -> State:
        return {"classes": list(map(bins_to_state, self._classes)), "ranks": bins_to_state(self._ranks)}

    def _agrees_with(self, counts: State) -> bool:
        """Class by class, since a second copy of all their bins as lists would double the memory."""
        pairs = zip([*self._classes, self._ranks], [*counts["classes"], counts["ranks"]], strict=True)
        return len(counts) == 4 and all(bins_to_state(bins) == saved for bins, saved in pairs)

    def _restore_own(self, counts: State) -> None:
        for bins, saved in zip(
            [*self._classes, self._ranks], [*counts["classes"], counts["ranks"]], strict=True
        ):
            restore_bins(bins, saved)
        ranks, positives = self._ranks, [sum(saved["positive_rows"]) for saved in counts["classes"]]
        totals = {(bins.rows, bins.units) for bins in self._classes}
        if totals != {(ranks.rows, ranks.units)} or sum(positives) != ranks.rows:
            raise ValueError("its classes do not hold the same rows")
        if ranks.level or not set(counts["ranks"]["scores"]) <= set(range(len(self._places))):
            raise ValueError("it has a rank that no class could have")
        seen = {label: rows for label, rows in zip(self._places, positives, strict=True) if rows}
        self._add_table("labels", rows_by_label(list(seen), list(seen.values())))
