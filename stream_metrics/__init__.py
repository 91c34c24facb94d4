"""Mergeable accumulators for classification metrics."""

from ._alarms.alarm import Alarm
from ._analysis.diagnose import diagnose
from ._analysis.difference import difference
from ._analysis.drift import Drift, drift
from ._analysis.estimate import Estimate, estimate
from ._analysis.explain import explain
from ._analysis.gaps import gaps
from ._counters.clustered import Clustered
from ._counters.comparison import Comparison
from ._counters.evaluation import Evaluation
from ._counters.matrix import ConfusionMatrix
from ._counters.multiclass import MulticlassScores
from ._counters.multilabel import MultilabelConfusion
from ._counters.multilabel_scores import MultilabelScores
from ._counters.predictions import Predictions
from ._counters.score_comparison import ScoreComparison
from ._counters.scores import ScoreHistogram
from ._errors import BadRow, BadRowType
from ._formulas.curves import CalibrationCurve, PrCurve, RocCurve
from ._formulas.intervals import Difference, Interval
from ._formulas.metric import Counts
from ._groups.rolling import Rolling
from ._groups.sliced import Sliced
from ._groups.window import TimeWindow
from ._kernels.backend import NAME as _BACKEND
from ._monitoring.monitor import Coverage, Monitor
from ._reporting.frame import table
from ._state.accumulator import Accumulator
from ._state.files import load, save
from ._state.moved import keep_old_names as _keep_old_names
from ._state.saved import from_dict

backend: str = _BACKEND
"""``"compiled"`` or ``"numpy"``: which loops do the counting. Both give the same bits."""

__all__ = [
    "Accumulator",
    "Alarm",
    "BadRow",
    "BadRowType",
    "CalibrationCurve",
    "Clustered",
    "Comparison",
    "ConfusionMatrix",
    "Counts",
    "Coverage",
    "Difference",
    "Drift",
    "Estimate",
    "Evaluation",
    "Interval",
    "Monitor",
    "MulticlassScores",
    "MultilabelConfusion",
    "MultilabelScores",
    "PrCurve",
    "Predictions",
    "RocCurve",
    "Rolling",
    "ScoreComparison",
    "ScoreHistogram",
    "Sliced",
    "TimeWindow",
    "backend",
    "diagnose",
    "difference",
    "drift",
    "estimate",
    "explain",
    "from_dict",
    "gaps",
    "load",
    "save",
    "table",
]

# Pickles name these, so they must name their public home.
for _name in __all__:
    if callable(_public := globals()[_name]):
        _public.__module__ = __name__
_keep_old_names()
