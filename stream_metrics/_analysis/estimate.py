"""What the metrics probably are, before the labels come."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._counters.matrix import ConfusionMatrix
from .._counters.measures import measure_of, one_number
from .._errors import Doubt, Refusal, listed, quoted, warn
from .._formulas import calibration
from .._formulas.intervals import UNDEFINED, around, tail_of
from .._formulas.matrices import Array, Matrices
from .._formulas.metric import split_name
from .._inputs.labels import Label
from .._kernels.backend import Bins
from .._state.accumulator import Accumulator
from .._state.readings import Readings
from .comparable import check_same_positive, positive_of
from .outputs import Outputs, on_one_grid

ASSUMPTIONS = {
    "covariate_shift": "a score still means what it did",
    "label_shift": "only the prevalence has moved",
}
CAVEAT = (
    "These are estimates, not measurements. They cannot see a change in what the scores mean, "
    "and may then be far off, intervals included."
)
_BLOCKS = {"covariate_shift": calibration.isotonic_blocks, "label_shift": calibration.even_blocks}
_RATES = {"covariate_shift": calibration.same_meaning, "label_shift": calibration.same_classes}
DRAWS = 2000


@dataclass(frozen=True)
class Estimate:
    """A metric's likely value and an interval for it. Both hold only if what `assume` names is true."""

    value: float
    low: float
    high: float
    assume: str


def estimate(
    reference: Accumulator,
    served: Accumulator,
    metric: str,
    *,
    assume: str,
    level: float = 0.95,
    **options: Any,
) -> Estimate:
    """What a metric of a binary model will probably be on the served rows, once their labels come.

    It cannot see a change in what the scores mean, and is then wrong without notice.

    Args:
        reference: A labelled `Evaluation` or `ScoreHistogram` of the same model, from rows it was not fit on.
        served: `Predictions` with scores. Wrappers are pooled on both sides.
        metric: Any metric of a confusion matrix, with `get`'s options, or "roc_auc".
        assume: "covariate_shift" if a score still means what it did, or "label_shift" if only the
            prevalence has moved. Each is badly wrong under the other kind of shift.
    """
    return _Worlds(reference, served, assume).read(metric, tail_of(level), options)


def estimates(
    reference: Accumulator, served: Accumulator, metrics: Iterable[str], *, assume: str
) -> dict[str, Estimate]:
    """Several at the cost of one."""
    worlds = _Worlds(reference, served, assume)
    return {metric: worlds.read(metric, tail_of(0.95), {}) for metric in metrics}


class _Worlds:
    """The served rows with their expected labels, and with plausible ones."""

    def __init__(self, reference: Accumulator, served: Accumulator, assume: str) -> None:
        if assume not in ASSUMPTIONS:
            choices = ", or ".join(f"{name!r} if {meaning}" for name, meaning in ASSUMPTIONS.items())
            raise Refusal(f"There is no assumption {quoted(assume)}", f"give {choices}", "assume")
        known, self.served = Outputs.of(reference).whole.holder("roc_auc"), Outputs.of(served).whole
        histograms = _checked(known, self.served)
        self.assume, self.weighted = assume, known.is_weighted or self.served.is_weighted
        self.labels = _both_labels(known, self.served)
        blocks = _blocks(*histograms, assume)
        # The fit ranks the rows that it was made on too well.
        self.excess_auc = blocks.fitted_auc - known.value("roc_auc")
        inside = blocks.served.sum(axis=0)[1:-1]
        # By truth, prediction, block and world. The first world is the expected one.
        positive = blocks.served * np.pad(_RATES[assume](blocks.known, inside), [(1, 1), (0, 0)], "edge")
        if not self.weighted:
            generator = np.random.default_rng(0)  # One seed, so that equal counts give equal intervals.
            known_again = calibration.redrawn(blocks.known, DRAWS, generator)
            rates = _RATES[assume](known_again, generator.standard_gamma(inside, (len(inside), DRAWS)))
            below, above = generator.beta(0.5, 0.5, (2, DRAWS))  # Of these scores nothing is known.
            drawn = generator.binomial(blocks.served.astype(np.int64), np.vstack([below, rates, above]))
            positive = np.concatenate([positive, drawn], axis=2)
        self.rows = np.array([blocks.served - positive, positive])

    def read(self, name: str, tail: float, options: dict[str, Any]) -> Estimate:
        values, bounds = (
            self._auc(options) if split_name(name)[0] == "roc_auc" else self._of_matrix(name, options)
        )
        value, drawn = float(values[0]), np.sort(values[1:][~np.isnan(values[1:])])
        if not len(drawn):
            return Estimate(value, *UNDEFINED, self.assume)
        outside = int(tail * len(drawn))
        return Estimate(value, *around(value, drawn[outside], drawn[-1 - outside], bounds), self.assume)

    def _auc(self, options: dict[str, Any]) -> tuple[Array, tuple[float, float]]:
        if options:
            raise TypeError(f"Only the whole roc_auc is estimated; leave out {listed(options)}.")
        return np.clip(calibration.aucs(*self.rows.sum(axis=1)) - self.excess_auc, 0, 1), (0.0, 1.0)

    def _of_matrix(self, name: str, options: dict[str, Any]) -> tuple[Array, tuple[float, float]]:
        example = ConfusionMatrix.from_matrix(np.ones((2, 2), int), self.labels, pos_label=self.labels[1])
        one_number(example.get(name, **options))  # Refuses what `get` refuses, in the same words.
        if self.served.has_weight and not self.served.labels:
            raise Refusal(
                f"{name} needs predicted labels, and only scores were served", "count y_pred too", "y_pred"
            )
        places = {label: place for place, label in enumerate(self.labels)}
        measure = measure_of(example, places, name, options)
        cells = self.rows.sum(axis=2).reshape(4, -1)
        values = measure(Matrices(len(places), *np.divmod(np.arange(4), 2), cells))
        return np.where(cells.any(), values, math.nan), measure.metric.bounds


def _checked(known: Readings, served: Readings) -> tuple[Bins, Bins]:
    if known.bins is None or not known.curves:
        cause = "The reference has no scores with true labels"
        raise Refusal(cause, "give an Evaluation or a ScoreHistogram of labelled rows", "reference")
    if served.bins is None or not served.volume:
        raise Refusal(
            "The served rows are no Predictions with scores", "count each row's score in one", "score"
        )
    if served.labels:
        check_same_positive(known.leaf, served.leaf)
    if math.isnan(auc := known.value("roc_auc")):
        cause = f"The reference lacks positive or negative rows (its labels are [{listed(known.labels)}])"
        raise Refusal(cause, "give one that has both, so that it shows what a score means", "reference")
    if len(known.bins) < 2:
        raise Refusal("All the reference's rows have one score", "give the model's own scores", "reference")
    if auc < 0.5:
        cause = f"In the reference, higher scores speak against the positive class (AUC {auc:.2f})"
        warn(Doubt(cause, "check which class the score is for", "reference"))
    return known.bins, served.bins


def _both_labels(known: Readings, served: Readings) -> list[Label]:
    """The negative label, then the positive one."""
    labels, positive = dict.fromkeys(known.labels + served.labels), positive_of(known.leaf)
    if len(labels) > 2:
        raise ValueError(
            f"An estimate is for two classes, but the labels are {listed(labels)}; count them as two."
        )
    return sorted(labels, key=lambda label: label == positive)


class _Blocks(NamedTuple):
    """The reference by truth, and the served rows by prediction, with a block of strays at each end."""

    known: Array
    served: Array
    fitted_auc: float


def _blocks(known: Bins, served: Bins, assume: str) -> _Blocks:
    grid, (old, new) = on_one_grid(known, served)
    scores, old = grid[old.any(axis=0)], old[:, old.any(axis=0)]
    passed, flagged = grid[new[0] > 0], grid[new[1] > 0]
    threshold = flagged[0] if len(passed) and len(flagged) and passed[-1] <= flagged[0] else None
    starts = calibration.block_starts(scores, _BLOCKS[assume](old[0], old[1]), threshold)
    low, high = _trusted_range(float(scores[0]), float(scores[-1]), known.rows, grid, new.sum(axis=0))
    fitted = calibration.in_blocks(starts, scores, old)
    placed = calibration.in_blocks(np.r_[low, starts, math.nextafter(high, math.inf)], grid, new)
    return _Blocks(fitted, placed, float(calibration.aucs(*fitted)[0]))


def _trusted_range(low: float, high: float, rows: int, scores: Array, weights: Array) -> tuple[float, float]:
    """A few scores always lie just beyond a reference's, and are like its last. Many or far ones are not."""
    for margin, usual in ((0, 0.05 + 5 / rows), ((high - low) / 2, 0.001)):
        stray = weights[(scores < low - margin) | (scores > high + margin)].sum() / (weights.sum() or 1)
        if stray > usual:
            cause = f"{stray:.1%} of the served scores lie outside the reference's, {low:.3g} to {high:.3g}"
            remedy = "check that both come from one model, on one scale"
            if stray > 0.5:
                raise Refusal(cause, remedy, "reference")
            warn(Doubt(f"{cause}, so the interval allows them any labels", remedy, "reference"))
            return low - margin, high + margin
    return -math.inf, math.inf
