"""What can be read from a score histogram, as methods."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from .._errors import listed, quoted, warn
from .._formulas import curves, per_class
from .._formulas.curves import CalibrationCurve, PrCurve, RocCurve, Wholes
from .._formulas.delong import auc_interval
from .._formulas.intervals import UNDEFINED, Interval, around, tail_of
from .._formulas.metric import Counts, split_name
from .._formulas.operating_point import sensitivity_at, sensitivity_ends
from .._inputs.weights import as_number, as_size
from .._kernels.backend import Bins, Cells
from .._kernels.bins_twin import CELLS, GRID, LOSS, OUTSIDE, SCALE, SLACK, SQUARES
from .._kernels.fixed_point import ONE, Floats, from_units
from .._state.bins import Ranking, ranking
from .._state.leaf import Leaf
from .thresholds import best_place

SMALL_CLASS = 30
_METHODS = {"roc_auc": "delong", "sensitivity_at": "posterior", "specificity_at": "posterior"}


class ScoreMetrics(Leaf):
    """Whatever is undefined, such as the AUC of one class alone, is NaN."""

    _metric_names = (*_METHODS, "average_precision", "ks", "log_loss", "brier", "ece")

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
                ranked = self._ranking()
                pairs = curves.ordered_pairs(ranked.negative, ranked.positive)
                self._bins.follow_order(ranked.edges, ranked.rows, pairs[0])
        return curves.auc_of(*pairs)

    def roc_auc_bounds(self) -> tuple[float, float]:
        """A range certain to hold the AUC of the raw rows. It has no width while the bins are exact."""
        with self._lock:
            ranked, halves = self._ranking(), (0, 2) if self._bins.level else (1, 1)
        low, high = (curves.roc_auc(ranked.negative, ranked.positive, tie) for tie in halves)
        return low, high

    def sensitivity_at(self, specificity: float, interpolate: bool = False) -> float:
        """The best sensitivity of any threshold whose specificity is at least this.

        With `interpolate`, the ROC curve's height at just this specificity, on the line between two points.
        """
        return sensitivity_at(*self._limited("specificity", specificity), interpolate)

    def specificity_at(self, sensitivity: float, interpolate: bool = False) -> float:
        """The best specificity of any threshold whose sensitivity is at least this; see `sensitivity_at`."""
        return sensitivity_at(*self._limited("sensitivity", sensitivity), interpolate)

    def interval(self, name: str, level: float = 0.95, method: str | None = None, **options: Any) -> Interval:
        """A confidence interval for "roc_auc", "sensitivity_at" or "specificity_at", with `get`'s options.

        It covers sampling and binning, for one look at independent rows. Weighted rows are refused.
        """
        tail, main = tail_of(level), split_name(name)[0]
        with self._lock:
            value, ranked = self.get(name, **options), self._ranking()
            if ranked.unit != ONE:
                raise ValueError(
                    "Weighted scores have no interval, and dropping their weights would bias it. At one "
                    "threshold, count the rows in a ConfusionMatrix; give numbers of repeats as count=."
                )
            if main not in _METHODS or options.get("max_fpr") not in (None, 1):
                raise ValueError(
                    f"There is no interval for this {main}, but only for {listed(_METHODS)} of the whole "
                    "curve. Clustered gives one for every metric; each row may be a cluster of its own."
                )
            if method not in (None, _METHODS[main]):
                raise ValueError(f"method is {quoted(method)}; give {_METHODS[main]!r}, or leave it out.")
            if math.isnan(value):
                return UNDEFINED
            if main != "roc_auc":
                limit = "specificity" if main == "sensitivity_at" else "sensitivity"
                return around(value, *sensitivity_ends(*self._limited(limit, options[limit]), tail), (0, 1))
            least, most = self.roc_auc_bounds()
        warn_of_small_class(ranked)
        low, high = auc_interval(ranked.negative, ranked.positive, tail)
        return around(value, low - (value - least), high + (most - value), (0, 1))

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
        """The threshold itself, unless it would split a bin that has rows: then that bin's lower end."""
        threshold = as_number(threshold, "the threshold") + 0.0
        if math.isnan(threshold):
            raise ValueError("The threshold is nan; give a number, or inf to flag nothing.")
        with self._lock:
            has_rows = math.isfinite(threshold) and any(
                self._bins.cell(threshold, s)[0] for s in (False, True)
            )
            return self._bins.edge(threshold) if has_rows else threshold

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

    def _limited(self, name: str, limit: float) -> tuple[Wholes, Wholes, float]:
        """The class whose errors are limited and the other, from the end where those errors start."""
        if not 0 <= (share := as_number(limit, name)) <= 1:
            raise ValueError(f"{name} is {share}; give a share from 0 to 1, such as 0.95 for 95%.")
        ranked = self._ranking()
        if name == "specificity":
            return ranked.negative, ranked.positive, share
        return ranked.positive[::-1], ranked.negative[::-1], share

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
            probability_sums(self._bins, metric)
            cells = np.array(self._bins.range_sums(n_bins), object).reshape(n_bins, 3)
        negative, positive, predicted = cells[cells[:, 0] + cells[:, 1] > 0].T
        return positive * SCALE, predicted, (negative + positive) * SCALE


def warn_of_small_class(ranked: Ranking) -> None:
    if (smaller := ranked.rows.sum(axis=0).min()) < SMALL_CLASS:
        warn(f"One class has only {smaller} of the rows, so the interval for the AUC is rough.")


def probability_sums(bins: Bins, metric: str) -> list[int]:
    """A histogram's exact sums, up to those of calibration, if its scores are probabilities."""
    sums = bins.first_sums(CELLS)
    if sums[OUTSIDE]:
        raise ValueError(
            f"{metric} needs probabilities, but {sums[OUTSIDE]:,} of the scores lie more than {SLACK} "
            "outside [0, 1]; if they are logits, apply a sigmoid or softmax before counting them."
        )
    return sums


def has_probabilities(scores: Any) -> bool:
    try:
        scores.log_loss()
    except ValueError:
        return False
    return True
