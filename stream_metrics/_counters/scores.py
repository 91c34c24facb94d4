"""The score histogram: one true label and one score a row."""

import math
from collections.abc import Collection, Iterator, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Self

from .._errors import BadOption, Refusal, listed, quoted
from .._inputs.labels import Label, check_same_kind, default_positive, positive_label, required_label
from .._inputs.readers import ABSENT, LABEL, SCORE
from .._inputs.weights import as_size
from .._kernels.backend import Bins
from .._kernels.table import Table
from .._state.bins import bins_to_state, restore_bins
from .._state.entries import Count, Entry, Score
from .._state.leaf import Leaf
from .._state.readings import Readings
from .._state.saved import Missing, State, wholes
from .._state.store import Layout
from .matrix import ConfusionMatrix
from .score_metrics import ScoreMetrics, has_probabilities

if TYPE_CHECKING:
    from .._state.census import Parts


def scores_layout(**histograms: int) -> Layout:
    """Histograms, which keep the weights, beside the rows that each true label has."""
    return Layout({"labels": ("y_true",)}, ("labels",), histograms, unweighed=frozenset(["labels"]))


def rows_by_label(labels: list[Label], rows: list[int]) -> Table:
    if len(labels) != len(rows):
        raise ValueError("its labels do not agree with their rows")
    return Table.of_keys([(label, ()) for label in labels])._replace(rows=wholes(rows, 1))


class ScoreReadings(Readings):
    def __init__(self, leaf: Any, pos_label: Label | None = None) -> None:
        super().__init__(leaf)
        self.curves, self.sweep, self.bins, self.positive = leaf, leaf._sweep, leaf._bins, leaf._positive
        leaf._check_counted_for(pos_label)

    def families(self) -> dict[str, list[str]]:
        of_probabilities = ["log_loss", "brier", "ece"] if has_probabilities(self.leaf) else []
        return {"scores": ["roc_auc", "average_precision", "ks", *of_probabilities]}

    def headline(self) -> list[str]:
        return [name for name in self.names() if name not in ("ks", "ece")]

    def notes(self) -> list[str]:
        notes, (low, high) = [], self.leaf.roc_auc_bounds()
        if not has_probabilities(self.leaf):
            notes.append(
                "The scores lie outside 0 to 1, so log loss, Brier score and calibration are left out."
            )
        if high - low >= 0.001:  # The AUC lies in the middle, so less would not show in three decimals.
            most = math.ceil((high - low) / 2 * 1e4) / 1e4
            notes.append(f"Close scores share a bin, which moves the AUC by at most {most:.4f}.")
        return notes

    def each_in(self, parts: "Parts") -> Iterator[Readings]:
        """The metrics read only a histogram, so one leaf ranks each part's in turn, once."""
        part = self.of_part(self.leaf.empty())
        part.leaf._labels = self.leaf._labels
        for part.leaf._bins in parts.histograms(self.histogram):
            part.leaf._ranking = cache(partial(ScoreHistogram._ranking, part.leaf))
            yield part


class ScoreHistogram(ScoreMetrics, kind="ScoreHistogram"):
    """Counts of scores for a positive class and the rest: AUC, curves, calibration and thresholds.

    Args:
        pos_label: The positive class; every other label is negative. By default it is 1, and the labels
            must lie within {0, 1} or {-1, 1}.
        max_bins: All is exact up to this many distinct scores. Past that, neighbouring scores share a bin.
        missing: "raise", or "skip" to leave out rows that lack a label and count them in `skipped`.
            The score of any other row must be a finite number.
        ignore: A true label, or a list of them, whose rows go to `skipped`.

    >>> scores = ScoreHistogram()
    >>> scores.update_many([0, 1, 0, 1], [0.5, 0.5, 0.2, 0.9])
    >>> scores.roc_auc(), scores.best_threshold("f1"), scores.at_threshold(0.5).recall()
    (0.875, 0.5, 1.0)
    """

    _inputs = {"y_true": LABEL, "score": SCORE}  # noqa: RUF012
    _readings = ScoreReadings
    _passes_scores_on = True

    def __init__(
        self, *, pos_label: Any = None, max_bins: int = 4096, missing: Missing = "raise", ignore: Any = None
    ) -> None:
        self._pos_label = None if pos_label is None else required_label(pos_label, "pos_label")
        self._positive = 1 if self._pos_label is None else self._pos_label
        self._max_bins = as_size(max_bins, "max_bins", 2)
        super().__init__(scores_layout(scores=self._max_bins), missing, ignore)

    def update(self, y_true: Any, score: Any, w: float = 1.0) -> None:  # type: ignore[override]
        """Count one score, with weight `w`. A higher score speaks for the positive class."""
        if not self._routes.count(y_true, ABSENT, score, w, None, ABSENT):
            self._change(y_true, ABSENT, w, 1, score)

    def revert(self, y_true: Any, score: Any, w: float = 1.0) -> None:  # type: ignore[override]
        """Undo the `update` that had these arguments. Bins that were joined stay joined."""
        super().revert(y_true, score, w)

    def update_many(self, y_true: Any, score: Any, w: Any = None, *, count: Any = None) -> None:  # type: ignore[override]
        """Count a batch, whole or not at all. Each row has its weight in `w`, and occurs `count` times."""
        super().update_many(y_true, score, w, count=count)

    @property
    def labels(self) -> list[Label]:
        """The true labels seen, sorted."""
        with self._lock:
            return sorted(self._labels.sample(True, -1))

    def get(self, name: str, **options: Any) -> Any:
        """A metric by any of its names. A `pos_label` must be the class that the scores were counted for."""
        self._check_counted_for(options.pop("pos_label", None))
        return super().get(name, **options)

    def at_threshold(self, threshold: float) -> ConfusionMatrix:
        """The matrix of predicting positive where ``score >= nearest_threshold(threshold)``.

        Unless just one negative label was seen, the negatives are named "not <pos_label>" among text, and
        among numbers 0, or 1 if that is the positive label. If `best_threshold` chose the threshold on these
        same rows, the matrix flatters it, and its intervals cover too seldom.
        """
        matrix, positive = ConfusionMatrix(pos_label=self._pos_label, missing=self._missing), self._positive
        with self._lock:
            ranking, threshold = self._ranking(), self.nearest_threshold(threshold)
            others, weighted = [label for label in self.labels if label != positive], self._weighted
            matrix._add_uncounted(self.skipped, self.n - self._weighed_rows)
        rest = f"not {positive}" if isinstance(positive, str) else int(positive == 0)
        names, flagged = (others[0] if len(others) == 1 else rest, positive), ranking.edges >= threshold
        for true, rows, weight in zip(
            names, ranking.rows.T, (ranking.negative, ranking.positive), strict=True
        ):
            for pred, bins in zip(names, (~flagged, flagged), strict=True):
                if rows[bins].any():
                    units = int(weight[bins].sum()) * ranking.unit
                    matrix._add_cell(true, pred, int(rows[bins].sum()), units, weighted)
        return matrix

    def __repr__(self) -> str:
        positive = "" if self._pos_label is None else f", pos_label={quoted(self._pos_label)}"
        bins = self._bins
        return f"ScoreHistogram(n={self.n:,}, bins={len(bins):,}, exact={not bins.level}{positive})"

    def _entries(self, y_true: Any, score: Any) -> list[Entry]:
        return [Count("labels", y_true), Score("scores", score, y_true == self._positive)]

    def _filled(self, bins: Bins, rows: Mapping[Label, int], source: Leaf) -> Self:
        """A new one like this with one histogram of `source`, whose true labels have these rows."""
        made, seen = self.empty(), {label: count for label, count in rows.items() if count}
        made._bins.absorb(bins)
        made._labels.add_table(rows_by_label(list(seen), list(seen.values())))
        made._add_uncounted(source.skipped, source.n - bins.rows)
        return made

    def _clear(self) -> None:
        super()._clear()
        self._labels, self._bins = self._store.tables["labels"], self._store.bins(("scores",))

    def _check_label(self, column: str, label: Label, held: Collection[Label]) -> None:
        if self._pos_label is not None:
            check_same_kind(label, self._pos_label)
        elif default_positive(labels := dict.fromkeys([*held, label])) is None:
            raise Refusal(
                f"The labels ({listed(labels)}) lie within neither {{0, 1}} nor {{-1, 1}}",
                "name the class that high scores speak for, with ScoreHistogram(pos_label=...). The label "
                "comes first, then the score",
                "pos_label",
            )

    def _check_counted_for(self, given: object) -> None:
        if given is not None and required_label(given, "pos_label") != self._positive:
            cause = f"The scores were counted for the class {quoted(self._positive)}, not {quoted(given)}"
            raise BadOption(cause, "leave out pos_label, or count them again", "pos_label")

    def _check_positive(self) -> None:
        if self._labels.positive is None:
            # Slices are pooled unchecked, so one's 0 may have met another's -1.
            if labels := self.labels:
                self._check_label("y_true", labels[-1], labels)
            if positive_label(self._pos_label, labels) in labels:
                self._labels.positive = self._positive

    def _own_settings(self) -> State:
        return {"pos_label": self._pos_label, "max_bins": self._max_bins}

    def _own_counts(self) -> State:
        rows = list(map(self._labels.rows_under, self.labels))
        return {"labels": self.labels, "label_rows": rows} | bins_to_state(self._bins)

    def _restore_own(self, counts: State) -> None:
        restore_bins(self._bins, counts)
        labels = [required_label(label, "a label") for label in counts["labels"]]
        self._check_labels({"y_true": dict.fromkeys(labels)}, {}, alone=True)
        self._labels.add_table(rows_by_label(labels, counts["label_rows"]))
        totals = sum(counts["label_rows"]), self._labels.rows_under(self._positive)
        if totals != (self._bins.rows, sum(counts["positive_rows"])):
            raise ValueError("its labels do not agree with its bins")
