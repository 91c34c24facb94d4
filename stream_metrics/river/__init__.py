"""River's classification metrics, backed by accumulators: ``from stream_metrics import river as metrics``.

Each is a subclass of River's own, and adds `merge`, `update_many` and `accumulator`.

>>> here, there = F1(pos_val="spam"), F1(pos_val="spam")
>>> here.update("spam", "spam")
>>> there.update_many(["spam", "ham"], ["ham", "ham"])
>>> here.merge(there)
F1: 66.67%
"""

from copy import deepcopy
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING, Any

from river import metrics as theirs
from river.metrics import base, multioutput

from .._counters.measures import fbeta_metric
from .._errors import quoted
from .._formulas.metric import Counts, Metric
from .._formulas.overall import mcc
from .._inputs.weights import as_size, as_weight
from .._state.seam import seam
from ._adapter import defined
from ._fed import as_metric
from ._labels import Binary, ConfusionMatrix, Counted, MultiClass, MultiClassFBeta, Valued
from ._scores import ROCAUC, AveragePrecision, Brier, CrossEntropy, LogLoss

__all__ = [
    "F1",
    "FDR",
    "FNR",
    "FPR",
    "MCC",
    "NPV",
    "ROCAUC",
    "Accuracy",
    "AveragePrecision",
    "BalancedAccuracy",
    "Brier",
    "ClassificationReport",
    "CohenKappa",
    "ConfusionMatrix",
    "CrossEntropy",
    "DiagnosticOddsRatio",
    "FBeta",
    "FalseOmissionRate",
    "GeometricMean",
    "Informedness",
    "Jaccard",
    "LRNegative",
    "LRPositive",
    "LogLoss",
    "MacroF1",
    "MacroFBeta",
    "MacroJaccard",
    "MacroNPV",
    "MacroPrecision",
    "MacroRecall",
    "MacroSpecificity",
    "Markedness",
    "MicroF1",
    "MicroFBeta",
    "MicroJaccard",
    "MicroNPV",
    "MicroPrecision",
    "MicroRecall",
    "MicroSpecificity",
    "MultiFBeta",
    "Precision",
    "Recall",
    "Sensitivity",
    "Specificity",
    "WeightedF1",
    "WeightedFBeta",
    "WeightedJaccard",
    "WeightedNPV",
    "WeightedPrecision",
    "WeightedRecall",
    "WeightedSpecificity",
    "as_metric",
    "base",
    "multioutput",
]  # fmt: skip


# fmt: off
class BalancedAccuracy(MultiClass, theirs.BalancedAccuracy, reads="balanced_accuracy"): ...
class CohenKappa(MultiClass, theirs.CohenKappa, reads="kappa"): ...
class GeometricMean(MultiClass, theirs.GeometricMean, reads="geometric_mean"): ...

class Precision(Binary, theirs.Precision, reads="precision"): ...
class MacroPrecision(MultiClass, theirs.MacroPrecision, reads="macro_precision"): ...
class MicroPrecision(MultiClass, theirs.MicroPrecision, reads="micro_precision"): ...
class WeightedPrecision(MultiClass, theirs.WeightedPrecision, reads="weighted_precision"): ...

class Recall(Binary, theirs.Recall, reads="recall"): ...
class MacroRecall(MultiClass, theirs.MacroRecall, reads="macro_recall"): ...
class MicroRecall(MultiClass, theirs.MicroRecall, reads="micro_recall"): ...
class WeightedRecall(MultiClass, theirs.WeightedRecall, reads="weighted_recall"): ...

class Jaccard(Binary, theirs.Jaccard, reads="jaccard"): ...
class MacroJaccard(MultiClass, theirs.MacroJaccard, reads="macro_jaccard"): ...
class MicroJaccard(MultiClass, theirs.MicroJaccard, reads="micro_jaccard"): ...
class WeightedJaccard(MultiClass, theirs.WeightedJaccard, reads="weighted_jaccard"): ...

class MacroF1(MultiClass, theirs.MacroF1, reads="macro_f1"): ...
class MicroF1(MultiClass, theirs.MicroF1, reads="micro_f1"): ...
class WeightedF1(MultiClass, theirs.WeightedF1, reads="weighted_f1"): ...

class MacroFBeta(MultiClassFBeta, theirs.MacroFBeta, reads="macro_fbeta"): ...
class MicroFBeta(MultiClassFBeta, theirs.MicroFBeta, reads="micro_fbeta"): ...
class WeightedFBeta(MultiClassFBeta, theirs.WeightedFBeta, reads="weighted_fbeta"): ...

# River has none of these.
class Specificity(Binary, reads="specificity"): ...
class MacroSpecificity(MultiClass, reads="macro_specificity"): ...
class MicroSpecificity(MultiClass, reads="micro_specificity"): ...
class WeightedSpecificity(MultiClass, reads="weighted_specificity"): ...

class NPV(Binary, reads="npv"): ...
class MacroNPV(MultiClass, reads="macro_npv"): ...
class MicroNPV(MultiClass, reads="micro_npv"): ...
class WeightedNPV(MultiClass, reads="weighted_npv"): ...

class Sensitivity(Binary, reads="recall"): ...
class FPR(Binary, reads="fpr"): ...
class FNR(Binary, reads="fnr"): ...
class FDR(Binary, reads="fdr"): ...
class FalseOmissionRate(Binary, reads="false_omission_rate"): ...
class Informedness(Binary, reads="informedness"): ...
class Markedness(Binary, reads="markedness"): ...
class LRPositive(Binary, reads="lr_positive"): ...
class LRNegative(Binary, reads="lr_negative"): ...
class DiagnosticOddsRatio(Binary, reads="diagnostic_odds_ratio"): ...
# fmt: on


class Accuracy(MultiClass, theirs.Accuracy, reads="micro_recall"):
    """The share of all rows that were predicted rightly."""


_MCC_AGAINST_REST = replace(
    mcc, per_class=True, formula=lambda *counts: mcc.formula([Counts(*counts), Counts(*counts[::-1])])
)


class MCC(Binary, theirs.MCC, reads="mcc"):
    """Matthews' correlation over all the classes or, given `pos_val`, of that class against the rest."""

    def __init__(self, cm: ConfusionMatrix | None = None, pos_val: Any = None) -> None:
        if pos_val is None:
            Valued.__init__(self, cm)
        else:
            super().__init__(cm, pos_val)

    def _own_metric(self) -> Metric:
        return self._metric if self._pos_val is None else _MCC_AGAINST_REST

    def _read(self, **options: Any) -> float:
        if self._pos_val is None:
            return float(self.accumulator.mcc())
        self.accumulator.counts(self._other_positive())  # It warns of a pos_val that is none of the labels.
        return _MCC_AGAINST_REST.value(*self._units(self._pos_val))


class _BinaryF(Binary):
    @property
    def precision(self) -> Any:
        return Precision(self.cm, self.pos_val)

    @property
    def recall(self) -> Any:
        return Recall(self.cm, self.pos_val)


class F1(_BinaryF, theirs.F1, reads="f1"):  # type: ignore[override]
    beta = 1.0


class FBeta(_BinaryF, theirs.FBeta, reads="fbeta"):  # type: ignore[override]
    def __init__(self, beta: float, cm: ConfusionMatrix | None = None, pos_val: Any = True) -> None:
        fbeta_metric(beta)  # Refuses a bad beta now, not at the first read.
        super().__init__(cm, pos_val)
        self.beta = beta


class MultiFBeta(MultiClass, theirs.MultiFBeta, reads="fbeta"):
    """The mean F-beta with each class's own beta, and its own weight unless `weights` is None."""

    def __init__(self, betas: Any, weights: Any, cm: ConfusionMatrix | None = None) -> None:
        super().__init__(cm)
        self.betas, self.weights = betas, weights

    def _read(self, **options: Any) -> float:
        matrix = self.accumulator
        with seam(matrix).held():
            labels = matrix.labels
            values = [defined(matrix.fbeta(self._entry("betas", c), pos_label=c)) for c in labels]
        weights = [1 if self.weights is None else as_weight(self._entry("weights", c)) for c in labels]
        return fmean(values, weights) if any(weights) else 0.0

    def _entry(self, name: str, label: Any) -> Any:
        try:
            return getattr(self, name)[label]
        except LookupError:
            raise ValueError(f"{name} has no entry for the class {quoted(label)}; add one.") from None


class ClassificationReport(Counted, theirs.ClassificationReport):
    """River's table of precision, recall and F1 by class."""

    def __init__(self, decimals: int = 2, cm: ConfusionMatrix | None = None) -> None:
        super().__init__(cm)
        self.decimals = as_size(decimals, "decimals", least=0)

    def __repr__(self) -> str:
        # River lays it out from a matrix of its own, filled in one order since its sums are floats.
        untyped: Any = theirs
        matrix = untyped.ConfusionMatrix()
        counted = deepcopy(self.cm)
        cells: Any = seam(counted.accumulator).readings().cells
        for (true, pred), weight in cells().items():
            matrix.update(true, pred, weight)
        for side in (matrix.sum_row, matrix.sum_col):  # River finds its classes here, and no answer is none.
            side.pop(None, None)
        report = untyped.ClassificationReport(self.decimals, matrix)
        # River takes these two for micro precision, which they equal only if every row has an answer.
        report._micro_recall, report._micro_f1 = MicroRecall(counted), MicroF1(counted)
        return repr(report)


# Pickles name these, so they must name their public home.
for _public in (ROCAUC, AveragePrecision, Brier, ConfusionMatrix, CrossEntropy, LogLoss, as_metric):
    _public.__module__ = __name__

if not TYPE_CHECKING:

    def __getattr__(name):
        """What this module does not replace is River's own, so that one changed import serves."""
        if name.startswith("_") or not hasattr(theirs, name):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(theirs, name)

    def __dir__():
        return sorted({*__all__, *theirs.__all__})
