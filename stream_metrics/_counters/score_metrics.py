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
from .._formulas.metric import Counts, split_name
from .._inputs.weights import as_number, as_size
from .._kernels.backend import Bins, Cells
from .._kernels.bins_twin import CELLS, GRID, LARGEST, LOSS, OUTSIDE, SCALE, SLACK, SQUARES, SUMS
from .._kernels.fixed_point import ONE, Floats, from_units
from .._state.bins import Ranking, ranking
from .._state.leaf import Leaf
from .readings import ScoreReadings
from .thresholds import best_place

SMALL_CLASS = 30


class ScoreMetrics(Leaf):
    """Whatever is undefined, such as the AUC of one class alone, is NaN."""

    _readings = ScoreReadings
    _metric_names = ("roc_auc", "average_precision", "ks", "log_loss", "brier", "ece")

    _bins: Bins
    _labels: Cells

    @abstractmethod
    def _check_positive(self) -> None:
        """Raise or warn if the positive label does not suit the labels seen."""

    @property
    def total_weight(self) -> float:
        """The sum of the rows' weights."""
        with self._lock:
            return from_units(self._bins.units)

    def roc_auc(self, max_fpr: float | None = None) -> float:
        """The area under the ROC curve: the chance that a positive outscores a negative. Ties count half.

        With `max_fpr`, the area up to that false positive rate, scaled so that guessing still scores 0.5.
        """
        if max_fpr is not None and (limit := as_number(max_fpr, "max_fpr")) != 1:
            if not 0 < limit < 1:
                raise ValueError(f"max_fpr is {limit}; give a share above 0 and up to 1, such as 0.1.")
            ranked = self._ranking()
            return curves.partial_auc(ranked.negative, ranked.positive, limit)
        with self._lock:
            self._check_positive()
            if (pairs := self._bins.ordered_pairs()) is None:
                ranked = ranking(self._bins)
                pairs = curves.ordered_pairs(ranked.negative, ranked.positive)
                self._bins.follow_order(ranked.edges, ranked.rows, pairs[0])
        return curves.auc_of(*pairs)

    def roc_auc_bounds(self) -> tuple[float, float]:
        """A range certain to hold the AUC of the raw rows. It has no width while the bins are exact."""
        with self._lock:
            ranked, halves = self._ranking(), (0, 2) if self._bins.level else (1, 1)
        low, high = (curves.roc_auc(ranked.negative, ranked.positive, tie) for tie in halves)
        return low, high

    def interval(self, name: str, level: float = 0.95, method: str | None = None) -> Interval:
        """A confidence interval for "roc_auc" that covers sampling, by DeLong's method, and binning.

        It holds for one look at independent rows. Weighted rows are refused.
        """
        if split_name(name) != ("roc_auc", {}) or method not in (None, "delong"):
            asked = quoted(name) + (f" by {quoted(method)}" if method else "")
            raise ValueError(
                f'There is no interval for {asked}; ask for "roc_auc", or use at_threshold(t).interval(name).'
            )
        tail = tail_of(level)
        with self._lock:
            ranked, auc, (least, most) = self._ranking(), self.roc_auc(), self.roc_auc_bounds()
        if ranked.unit != ONE:
            raise ValueError(
                "Weighted rows are not independent trials; for an interval, count them unweighted."
            )
        if math.isnan(auc):
            return UNDEFINED
        if (smaller := ranked.rows.sum(axis=0).min()) < SMALL_CLASS:
            warn(f"One class has only {smaller} of the rows, so the interval for the AUC is rough.")
        low, high = auc_interval(ranked.negative, ranked.positive, tail)
        return around(auc, low - (auc - least), high + (most - auc), (0.0, 1.0))

    def average_precision(self) -> float:
        """The area under the precision-recall curve, in steps, as scikit-learn takes it."""
        ranked = self._ranking()
        return curves.average_precision(ranked.negative, ranked.positive)

    def ks(self) -> float:
        """The Kolmogorov-Smirnov statistic: the widest gap between the true and false positive rates."""
        ranked = self._ranking()
        return curves.ks(ranked.negative, ranked.positive)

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
        return self._mean("log_loss", LOSS, SQUARES)

    def brier(self) -> float:
        """The mean squared error of the probabilities."""
        return self._mean("brier", SQUARES, CELLS)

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
            bins = self._bins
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
        These rows flatter the threshold that was chosen on them, and an interval at it covers too seldom:
        measure it on other rows.

        Args:
            metric: Any metric of a confusion matrix by name, or "cost".
            options: The metric's own, such as ``fp=1, fn=20`` or ``beta=2``, and limits on any metrics,
                such as ``min_precision=0.9`` or ``max_fpr=0.01``. Limits that nothing meets are refused.
        """
        ranked = self._ranking()
        place = best_place(curves.sweep(ranked.negative, ranked.positive), metric, options)
        return math.nan if place is None else float(ranked.edges[place - 1]) if place else math.inf

    def _ranking(self) -> Ranking:
        with self._lock:
            self._check_positive()
            return ranking(self._bins)

    def _sweep(self) -> tuple[Floats, Counts]:
        """Each threshold from infinity down, and the weights in the matrix at each."""
        ranked = self._ranking()
        counts = curves.sweep(ranked.negative, ranked.positive)
        weights = (side.astype(float) * (ranked.unit / ONE) for side in counts)
        return np.append(np.inf, ranked.edges), Counts(*weights)

    def _mean(self, metric: str, start: int, stop: int) -> float:
        if self._labels.positive is not None and (mean := self._bins.quick_mean(start, stop)) is not None:
            return mean
        with self._lock:
            self._check_positive()
            sums, whole = probability_sums(self._bins, metric), self._bins.units * SCALE
        return sum(sums[start:stop]) / whole if whole else math.nan

    def _calibration(self, metric: str, n_bins: int) -> tuple[Any, Any, Any]:
        """The positive, predicted and total weight of each range with rows, in one unit."""
        if GRID % as_size(n_bins, "n_bins"):
            divisors = [size for size in range(1, GRID + 1) if not GRID % size]
            raise ValueError(
                f"n_bins is {n_bins}, but exact sums are kept for {listed(divisors, 20)}; give one."
            )
        with self._lock:
            self._check_positive()
            sums = probability_sums(self._bins, metric, SUMS)
        cells = np.array(sums[CELLS:], object).reshape(n_bins, -1, 3).sum(axis=1)
        negative, positive, predicted = cells[cells[:, 0] + cells[:, 1] > 0].T
        return positive * SCALE, predicted, (negative + positive) * SCALE


def probability_sums(bins: Bins, metric: str, size: int = CELLS) -> list[int]:
    """The first of a histogram's exact sums, if its scores are probabilities."""
    sums = bins.first_sums(size)
    if sums[OUTSIDE]:
        raise ValueError(
            f"{metric} needs probabilities, but {sums[OUTSIDE]:,} of the scores lie more than {SLACK} "
            "outside [0, 1]; if they are logits, apply a sigmoid or softmax before counting them."
        )
    return sums
