"""One true label and a probability for every class a row."""

import math
from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Any, Literal, Self, overload

import numpy as np

from .._errors import listed, quoted, warn
from .._formulas import curves
from .._formulas.averages import AVERAGES
from .._inputs.batch import Batch
from .._inputs.columns import read_labels
from .._inputs.labels import Label, as_label, check_declared, declared_labels
from .._inputs.probabilities import as_probabilities, read_probabilities
from .._inputs.weights import as_size
from .._kernels.bins_twin import LOSS, SCALE
from .._kernels.fixed_point import ONE, to_units
from .._state.leaf import Leaf, check_revertible
from .._state.saved import Missing, State
from .binned import Binned

Average = Literal["macro", "micro", "weighted"]
SUM_SLACK = 0.01  # how far from 1 a row of rounded probabilities may add up


class MulticlassScores(Leaf, kind="MulticlassScores"):
    """A score histogram for each class against the rest, and the rank that the true class was given.

    Args:
        labels: The classes, in the order of each row of probabilities.
        max_bins: The size of each class's histogram, as in `ScoreHistogram`.
        missing: "raise", or "skip" to leave out rows that lack a label and count them in `skipped`.

    >>> scores = MulticlassScores(["cat", "dog", "fox"])
    >>> scores.update("dog", {"cat": 0.6, "dog": 0.4})
    >>> scores.update_many(["cat", "fox"], [[0.7, 0.2, 0.1], [0.1, 0.1, 0.8]])
    >>> scores.roc_auc(), scores.top_k_accuracy(2)
    (1.0, 1.0)
    """

    _metric_names = ("roc_auc", "average_precision", "log_loss", "top_k_accuracy")

    def __init__(self, labels: Iterable[Any], *, max_bins: int = 4096, missing: Missing = "raise") -> None:
        self._places = {label: place for place, label in enumerate(declared_labels(labels))}
        if len(self._places) < 2:
            raise ValueError(f"labels is [{listed(self._places)}]; give two or more, or use ScoreHistogram.")
        self._max_bins = as_size(max_bins, "max_bins", 2)
        super().__init__(missing)

    def update(self, y_true: Any, probabilities: Any, w: float = 1.0) -> None:
        """Count one row in `labels` order, or a dict by label, in which absent classes have 0."""
        self._change(y_true, probabilities, w, 1)

    def revert(self, y_true: Any, probabilities: Any, w: float = 1.0) -> None:
        """Undo the `update` that had these arguments. Bins that were joined stay joined."""
        self._change(y_true, probabilities, w, -1)

    def update_many(self, y_true: Any, probabilities: Any, w: Any = None) -> None:
        """Count a batch, whole or not at all: a 2-D array, a data frame, or a list of rows or dicts."""
        self._update_many(y_true, probabilities, w)

    @property
    def labels(self) -> list[Label]:
        """The classes, as declared."""
        return list(self._places)

    @overload
    def roc_auc(self, average: Average = "macro") -> float: ...
    @overload
    def roc_auc(self, average: None) -> dict[Label, float]: ...
    def roc_auc(self, average: Average | None = "macro") -> float | dict[Label, float]:
        """Each class's AUC against the rest: averaged over those that have one, or with None by label."""
        return self._averaged(curves.roc_auc, average)

    @overload
    def average_precision(self, average: Average = "macro") -> float: ...
    @overload
    def average_precision(self, average: None) -> dict[Label, float]: ...
    def average_precision(self, average: Average | None = "macro") -> float | dict[Label, float]:
        """Each class's average precision against the rest, averaged as in `roc_auc`."""
        return self._averaged(curves.average_precision, average)

    def log_loss(self) -> float:
        """The mean of -log(the probability given to the truth), which is taken as 2**-52 at least."""
        with self._lock:
            loss = sum(binned.probability_sums("log_loss")[LOSS + 1] for binned in self._classes)
            units, improper = self._ranks.bins.units, self._ranks.ranking().rows[:, 1].sum()
        if improper:
            warn(
                f"In {improper:,} of the rows the probabilities do not add up to 1; log loss assumes they do."
            )
        return loss / (units * SCALE) if units else math.nan

    def top_k_accuracy(self, k: int = 2) -> float:
        """The share of rows whose true class is among the `k` likeliest. In a tie, later labels win."""
        k = min(as_size(k, "k"), len(self._places))
        with self._lock:
            ranks = self._ranks.ranking()
        weight = ranks.negative + ranks.positive
        return int(weight[ranks.edges < k].sum()) / int(weight.sum()) if len(weight) else math.nan

    def __repr__(self) -> str:
        return f"MulticlassScores(n={self.n:,}, labels=[{listed(self._places, 5)}])"

    def _averaged(self, formula: Callable[..., float], average: Average | None) -> float | dict[Label, float]:
        if average not in (*AVERAGES, None):
            raise ValueError(f'average is {quoted(average)}; give "macro", "micro", "weighted" or None.')
        values, supports = [], []
        with self._lock:
            for binned in [self._all_classes()] if average == "micro" else self._classes:
                ranking = binned.ranking()
                values.append(formula(ranking.negative, ranking.positive))
                supports.append(int(ranking.positive.sum()) * ranking.unit if average == "weighted" else 1)
        if average is None:
            return dict(zip(self._places, values, strict=True))
        defined = [pair for pair in zip(values, supports, strict=True) if not math.isnan(pair[0])]
        total = sum(support for _, support in defined)
        return math.fsum(value * support for value, support in defined) / total if total else math.nan

    def _all_classes(self) -> Binned:
        pooled = Binned(self._max_bins * len(self._classes))
        for binned in self._classes:
            pooled.absorb(binned)
        return pooled

    def _clear(self) -> None:
        super()._clear()
        self._classes = [Binned(self._max_bins) for _ in self._places]
        # Here a row's score is the number of classes that beat its truth, and it is "positive" if its
        # probabilities do not add up to 1. There are too few such scores ever to coarsen.
        self._ranks = Binned(len(self._places))

    @property
    def _parts(self) -> list[Binned]:
        return [*self._classes, self._ranks]

    @property
    def _weighed_rows(self) -> int:
        return self._ranks.bins.rows

    @property
    def _weighted(self) -> bool:
        with self._lock:
            return self._ranks.ranking().unit != ONE

    @property
    def _reverts_exactly(self) -> bool:
        return not any(binned.bins.level for binned in self._classes)

    def _any_label(self) -> Label | None:
        return next(iter(self._places)) if self._weighed_rows else None

    def _read_row(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        return as_label(y_true, "y_true"), as_probabilities(y_pred, self._places)

    def _read_columns(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        return read_labels(y_true, "y_true"), read_probabilities(y_pred, self._places)

    def _count_row(self, y_true: Label, y_pred: list[float], weight: float, sign: int) -> None:
        check_declared(y_true, self._places)
        true, units = self._places[y_true], to_units(weight)
        rank = sum((chance, place) > (y_pred[true], true) for place, chance in enumerate(y_pred))
        *_, total = accumulate(y_pred)  # From left to right, as in a batch.
        cells = [(chance, place == true) for place, chance in enumerate(y_pred)]
        cells.append((float(rank), abs(total - 1) > SUM_SLACK))
        changes = list(zip(self._parts, cells, strict=True))
        if sign > 0:
            self._ranks.check_room(1, units)
        else:
            check_revertible(all(part.holds(*cell, units) for part, cell in changes), y_true, y_pred, weight)
        for part, cell in changes:
            (part.add if sign > 0 else part.remove)(*cell, units)

    def _count_batch(self, batch: Batch) -> None:
        codes, labels = batch.y_true.distinct()
        batch.check_labels(labels, lambda label: check_declared(label, self._places))
        self._ranks.check_room_for(len(batch), batch.w)
        true = np.array([self._places[label] for label in labels])[codes]
        given = batch.y_pred[np.arange(len(true)), true]
        ranks, totals = np.zeros(len(true)), np.zeros(len(true))
        for place, binned in enumerate(self._classes):
            chances = np.ascontiguousarray(batch.y_pred[:, place])
            binned.add_rows(chances, true == place, batch.w)
            ranks += (chances > given) | ((chances == given) & (place > true))
            with np.errstate(over="ignore"):
                totals += chances
        self._ranks.add_rows(ranks, abs(totals - 1) > SUM_SLACK, batch.w)

    def _check_absorb(self, other: Self) -> None:
        self._ranks.check_room(other._ranks.bins.rows, other._ranks.bins.units)

    def _absorb(self, other: Self) -> None:
        for ours, theirs in zip(self._parts, other._parts, strict=True):
            ours.absorb(theirs)
        super()._absorb(other)

    def _settings(self) -> State:
        return {"labels": self.labels, "max_bins": self._max_bins}

    def _counts(self) -> State:
        with self._lock:
            *classes, ranks = (binned.counts() for binned in self._parts)
            return super()._counts() | {"classes": classes, "ranks": ranks}

    def _restore(self, counts: State) -> None:
        for binned, saved in zip(self._parts, [*counts["classes"], counts["ranks"]], strict=True):
            binned.restore(saved)
        ranks, positives = self._ranks.bins, sum(sum(saved["positive_rows"]) for saved in counts["classes"])
        totals = {(binned.bins.rows, binned.bins.units) for binned in self._classes}
        if totals != {(ranks.rows, ranks.units)} or positives != ranks.rows:
            raise ValueError("its classes do not hold the same rows")
        if ranks.level or not set(counts["ranks"]["scores"]) <= set(range(len(self._places))):
            raise ValueError("it has a rank that no class could have")
        super()._restore(counts)
