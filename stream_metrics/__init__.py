"""Mergeable accumulators for classification metrics."""

from ._accumulators.accumulator import Accumulator
from ._accumulators.confusion import ConfusionMatrix
from ._accumulators.evaluation import Evaluation
from ._accumulators.files import load, save
from ._accumulators.histogram import ScoreHistogram
from ._accumulators.multiclass import MulticlassScores
from ._accumulators.multilabel import MultilabelConfusion
from ._accumulators.rolling import Rolling
from ._accumulators.saved import from_dict
from ._accumulators.sliced import Sliced
from ._accumulators.window import TimeWindow
from ._counting.backend import NAME as _BACKEND
from ._monitoring.alarm import Alarm
from ._monitoring.monitor import Monitor
from ._reporting.records import table

backend: str = _BACKEND
"""``"compiled"`` or ``"numpy"``: which loops do the counting. Both give the same bits."""

__all__ = [
    "Accumulator",
    "Alarm",
    "ConfusionMatrix",
    "Evaluation",
    "Monitor",
    "MulticlassScores",
    "MultilabelConfusion",
    "Rolling",
    "ScoreHistogram",
    "Sliced",
    "TimeWindow",
    "backend",
    "from_dict",
    "load",
    "save",
    "table",
]
