"""The private names that stored pickles hold, and where they live now."""

import sys
from importlib import import_module
from types import ModuleType

# For each old module, the new one and the names. A pickled method names the class that defined it.
_MOVED = {
    "_counting.errors": ("_errors", "BadRow BadRowType"),
    "_monitoring.alarm": ("_alarms.alarm", "Alarm"),
    "_reporting.records": ("_reporting.frame", "table"),
    "_accumulators.accumulator": ("_state.accumulator", "Accumulator"),
    "_accumulators.files": ("_state.files", "load save"),
    "_accumulators.leaf": ("_state.leaf", "Leaf"),
    "_accumulators.mergeable": ("_state.mergeable", "Mergeable"),
    "_accumulators.saved": ("_state.saved", "Saved"),
    "_accumulators.class_metrics": ("_counters.class_metrics", "ClassMetrics"),
    "_accumulators.confusion": ("_counters.matrix", "ConfusionMatrix"),
    "_accumulators.evaluation": ("_counters.evaluation", "Evaluation"),
    "_accumulators.histogram": ("_counters.scores", "ScoreHistogram"),
    "_accumulators.matrix_metrics": ("_counters.matrix_metrics", "MatrixMetrics"),
    "_accumulators.multiclass": ("_counters.multiclass", "MulticlassScores"),
    "_accumulators.multilabel": ("_counters.multilabel", "MultilabelConfusion"),
    "_accumulators.score_metrics": ("_counters.score_metrics", "ScoreMetrics"),
    "_accumulators.keyed": ("_groups.keyed", "Keyed"),
    "_accumulators.rolling": ("_groups.rolling", "Rolling"),
    "_accumulators.sliced": ("_groups.sliced", "Sliced"),
    "_accumulators.window": ("_groups.window", "TimeWindow"),
}


def keep_old_names() -> None:
    for old, (new, names) in _MOVED.items():
        stand_in = sys.modules[f"stream_metrics.{old}"] = ModuleType(f"stream_metrics.{old}")
        contents = vars(import_module(f"stream_metrics.{new}"))
        vars(stand_in).update({name: contents[name] for name in names.split()})
