"""The compiled shortcuts of one accumulator, looked up once for a caller that needs them on every row.

Each gives None or False where it declines, and the caller then takes the public way.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal

from .._formulas.metric import Metric
from .._inputs.labels import Label
from .._kernels.bins_twin import CELLS, LOSS, SQUARES
from .matrix import ConfusionMatrix
from .quick import per_class_quick
from .scores import ScoreHistogram

Read = Callable[[], float | None]
# It takes y_true, y_pred, score, w, at and by, each ABSENT or None as in `update`.
CountRow = Callable[[object, object, object, object, object, object], bool]


def metric_reader(matrix: ConfusionMatrix, metric: Metric, average: str, positive: Label | None) -> Read:
    if not metric.per_class:
        return partial(matrix._quick, metric.name, average)
    knows_positive = positive in (None, matrix._pos_label)
    return partial(matrix._quick, per_class_quick(metric) if knows_positive else None, average)


def loss_reader(scores: ScoreHistogram, name: Literal["log_loss", "brier"]) -> Read:
    labels, mean = scores._labels, scores._bins.quick_mean
    start, stop = (LOSS, SQUARES) if name == "log_loss" else (SQUARES, CELLS)
    return partial(mean, start, stop, labels)


def row_counter(scores: ScoreHistogram) -> CountRow:
    return scores._routes.count
