"""The private modules that older pickles name, and where their contents live now."""

import sys
from importlib import import_module
from types import ModuleType

_MOVED = {
    "_accumulators": "_state",
    "_counting": "_inputs",
    "_counting.errors": "_errors",
    "_accumulators.confusion": "_counters.matrix",
    "_accumulators.histogram": "_counters.scores",
    **{
        f"_accumulators.{name}": f"{folder}.{name}"
        for folder, names in {
            "_state": "accumulator files leaf mergeable saved",
            "_counters": "class_metrics evaluation matrix_metrics multiclass multilabel score_metrics",
            "_groups": "keyed rolling sliced window wrapper",
        }.items()
        for name in names.split()
    },
}


def keep_old_names() -> None:
    for old, new in _MOVED.items():
        stand_in = sys.modules[f"stream_metrics.{old}"] = ModuleType(f"stream_metrics.{old}")
        contents = vars(import_module(f"stream_metrics.{new}"))
        vars(stand_in).update(
            {name: value for name, value in contents.items() if name[0] != "_"}, __path__=[]
        )
