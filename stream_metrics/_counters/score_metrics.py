"""What can be read from a score histogram, as methods."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from .._errors import listed, quoted, warn
from .._formulas import curves, per_class
from .._formulas.curves import CalibrationCurve, PrCurve, RocCurve
from .._formulas.delong import auc_interval
from .._formulas.intervals import UNDEFINED, Interval, around, tail_of
from .._formulas.metric import Counts
from .._inputs.weights import as_number, as_size
from .._kernels.bins_twin import CELLS, GRID, LARGEST, LOSS, SCALE, SQUARES, SUMS
from .._kernels.fixed_point import ONE, Floats, from_units
from .._state.leaf import Leaf
from .binned import Binned, Ranking
from .thresholds import best_place

SMALL_CLASS = 30


class ScoreMetrics(Leaf):
    """Whatever is undefined, such as the AUC of one class alone, is NaN."""

    _metric_names = ("roc_auc", "average_precision", "ks", "log_loss", "brier", "ece")
    _binned: Binned

    @abstractmethod
    def _check_positive(self) -> None:
        """Raise or warn if the positive label does not suit the labels seen."""

    @property
    def total_weight(self) -> float:
        """The sum of the rows' weights."""
        with self._lock:
            return from_units(self._binned.bins.units)

    @property
    def _weighted(self) -> bool:
        with self._lock:
            return self._binned.ranking().unit != ONE

    def roc_auc(self) -> float:
        """The area under the ROC curve: the chance that a positive outscores a negative. Ties count half."""
        ranking = self._ranking()
        return curves.roc_auc(ranking.negative, ranking.positive)

    def roc_auc_bounds(self) -> tuple[float, float]:
        """A range certain to hold the AUC of the raw rows. It has no width while the bins are exact."""
        with self._lock:
            ranking, halves = self._ranking(), (0, 2) if self._binned.bins.level else (1, 1)
        low, high = (curves.roc_auc(ranking.negative, ranking.positive, tie) for tie in halves)
        return low, high

    def interval(self, name: str, level: float = 0.95, method: str | None = None) -> Interval:
        """A confidence interval for "roc_auc" that covers sampling, by DeLong's method, and binning.

        It holds for one look at independent rows. Weighted rows are refused.
        """
        if name != "roc_auc" or method not in (None, "delong"):
            asked = quoted(name) + (f" by {quoted(method)}" if method else "")
            raise ValueError(
                f'There is no interval for {asked}; ask for "roc_auc", or use at_threshold(t).interval(name).'
            )
        tail = tail_of(level)
        with self._lock:
            ranking, auc, (least, most) = self._ranking(), self.roc_auc(), self.roc_auc_bounds()
        if ranking.unit != ONE:
            raise ValueError(
                "Weighted rows are not independent trials; for an interval, count them unweighted."
            )
        if math.isnan(auc):
            return UNDEFINED
        if (smaller := ranking.rows.sum(axis=0).min()) < SMALL_CLASS:
            warn(f"One class has only {smaller} of the rows, so the interval for the AUC is rough.")
        low, high = auc_interval(ranking.negative, ranking.positive, tail)
        return around(auc, low - (auc - least), high + (most - auc), (0.0, 1.0))

    def average_precision(self) -> float:
        """The area under the precision-recall curve, in steps, as scikit-learn takes it."""
        ranking = self._ranking()
        return curves.average_precision(ranking.negative, ranking.positive)

    def ks(self) -> float:
        """The Kolmogorov-Smirnov statistic: the widest gap between the true and false positive rates."""
        ranking = self._ranking()
        return curves.ks(ranking.negative, ranking.positive)

    def roc_curve(self) -> RocCurve:
        """``fpr, tpr, thresholds``: a point for each bin, after one for the threshold that flags nothing."""
        thresholds, counts = self._sweep()
        return RocCurve(per_class.fpr.values(*counts), per_class.recall.values(*counts), thresholds)

    def pr_curve(self) -> PrCurve:
        """``precision, recall, thresholds``: a point for each bin, from the highest threshold down."""
        thresholds, counts = self._sweep()
        precision, recall = per_class.precision.values(*counts), per_class.recall.values(*counts)
        return PrCurve(precision[1:], recall[1:], thresholds[1:])

    def log_loss(self) -> float:
        """The mean of -log(the probability given to the truth), which is taken as 2**-52 at least."""
        sums, whole = self._sums("log_loss")
        return sum(sums[LOSS:SQUARES]) / whole if whole else math.nan

    def brier(self) -> float:
        """The mean squared error of the probabilities."""
        sums, whole = self._sums("brier")
        return sums[SQUARES] / whole if whole else math.nan

    def calibration_curve(self, n_bins: int = 10) -> CalibrationCurve:
        """``observed, predicted, weight`` in each of `n_bins` even ranges of probability that has rows.

        A range includes its upper end. `n_bins` must divide 300, as 5, 10, 15, 20, 50 and 100 do.
        """
        positive, predicted, weight = self._calibration("calibration_curve", n_bins)
        columns = positive / weight, predicted / weight, weight / (ONE * SCALE)
        return CalibrationCurve(*(column.astype(float) for column in columns))

    def ece(self, n_bins: int = 10) -> float:
        """The expected calibration error: the mean gap, over the rows, in `calibration_curve`."""
        positive, predicted, weight = self._calibration("ece", n_bins)
        return float(abs(positive - predicted).sum() / weight.sum()) if len(weight) else math.nan

    def nearest_threshold(self, threshold: float) -> float:
        """The threshold itself, unless it would split a bin that has rows: then that bin's nearer end."""
        threshold = as_number(threshold, "the threshold") + 0.0
        if math.isnan(threshold):
            raise ValueError("The threshold is nan; give a number, or inf to flag nothing.")
        with self._lock:
            bins = self._binned.bins
            if math.isinf(threshold) or not (bins.cell(threshold, False)[0] or bins.cell(threshold, True)[0]):
                return threshold
            start, inside, end = bins.edge(threshold), threshold, min(2 * abs(threshold) + 1, LARGEST)
            if start == threshold or bins.edge(end) == start:
                return start
            while inside < (middle := inside / 2 + end / 2) < end:
                inside, end = (middle, end) if bins.edge(middle) == start else (inside, middle)
        return start if threshold - start <= end - threshold else end

    def best_threshold(self, metric: str, **options: Any) -> float:
        """The threshold at which a metric of `at_threshold` is best: lowest for costs and errors.

        It is ``inf`` if flagging nothing is best, and NaN if the metric is defined at no threshold.

        Args:
            metric: Any metric of a confusion matrix by name, or "cost".
            options: The metric's own, such as ``fp=1, fn=20`` or ``beta=2``, and limits on any metrics,
                such as ``min_precision=0.9`` or ``max_fpr=0.01``. Limits that nothing meets are refused.
        """
        ranking = self._ranking()
        place = best_place(curves.sweep(ranking.negative, ranking.positive), metric, options)
        return math.nan if place is None else float(ranking.edges[place - 1]) if place else math.inf

    def _ranking(self) -> Ranking:
        with self._lock:
            self._check_positive()
            return self._binned.ranking()

    def _sweep(self) -> tuple[Floats, Counts]:
        """Each threshold from infinity down, and the weights in the matrix at each."""
        ranking = self._ranking()
        counts = curves.sweep(ranking.negative, ranking.positive)
        weights = (side.astype(float) * (ranking.unit / ONE) for side in counts)
        return np.append(np.inf, ranking.edges), Counts(*weights)

    def _sums(self, metric: str, size: int = CELLS) -> tuple[list[int], int]:
        """The exact sums, and what to divide one by for a mean."""
        with self._lock:
            self._check_positive()
            return self._binned.probability_sums(metric, size), self._binned.bins.units * SCALE

    def _calibration(self, metric: str, n_bins: int) -> tuple[Any, Any, Any]:
        """The positive, predicted and total weight of each range with rows, in one unit."""
        if GRID % as_size(n_bins, "n_bins"):
            divisors = [size for size in range(1, GRID + 1) if not GRID % size]
            raise ValueError(
                f"n_bins is {n_bins}, but exact sums are kept for {listed(divisors, 20)}; give one."
            )
        cells = np.array(self._sums(metric, SUMS)[0][CELLS:], object).reshape(n_bins, -1, 3).sum(axis=1)
        negative, positive, predicted = cells[cells[:, 0] + cells[:, 1] > 0].T
        return positive * SCALE, predicted, (negative + positive) * SCALE
