"""What a model put out, read from a state with or without labels."""

from typing import Any, NamedTuple

import numpy as np

from .._counters.evaluation import Evaluation
from .._counters.matrix import ConfusionMatrix
from .._counters.predictions import Predictions
from .._counters.scores import ScoreHistogram
from .._formulas.posterior import Array
from .._inputs.labels import Label
from .._kernels.backend import lower_edges
from .._kernels.fixed_point import ONE, from_units
from .._state.accumulator import Accumulator
from .._state.bins import ranking
from .states import checked

Scored = ScoreHistogram | Predictions


class Outputs(NamedTuple):
    """What holds the scores, if anything does; the weight of each predicted class, if those are counted."""

    scores: Scored | None
    classes: dict[Label, float] | None
    weighted: bool
    rows: int

    @classmethod
    def of(cls, state: Accumulator) -> "Outputs":
        pooled: Any = checked(state)._pooled()
        if isinstance(pooled, Predictions):
            served = pooled if pooled._has_scores or not pooled._weighed_rows else None
            classes = pooled.counts() if pooled._has_labels or not pooled._weighed_rows else None
            return cls(served, classes, pooled._weighted, pooled.n)
        halves = (pooled.matrix, pooled.scores) if isinstance(pooled, Evaluation) else (pooled,)
        scores = next((half for half in halves if isinstance(half, ScoreHistogram)), None)
        classes = _predicted(halves[0]) if isinstance(halves[0], ConfusionMatrix) else None
        if scores is None and classes is None:
            raise TypeError(
                f"A {pooled._kind} has no single score or predicted label a row; give Predictions."
            )
        return cls(scores, classes, halves[0]._weighted, halves[0].n)


def _predicted(matrix: ConfusionMatrix) -> dict[Label, float]:
    units: dict[Label, int] = {}
    for _, pred, _, amount in matrix._each_cell():
        units[pred] = units.get(pred, 0) + amount
    return {label: from_units(amount) for label, amount in units.items()}


def on_one_grid(*histograms: Scored) -> tuple[Array, Array]:
    """Bins' lower edges, rising, and in each the weight of each histogram's negative and positive side.

    All are brought to the coarsest level among them, since bins that differ would look like drift.
    """
    level = max(each._bins.level for each in histograms)
    rankings = [ranking(each._bins) for each in histograms]
    edges = [lower_edges(np.ascontiguousarray(each.edges), level) for each in rankings]
    grid = np.unique(np.concatenate(edges))
    amounts = [
        [
            np.bincount(grid.searchsorted(own), side.astype(float) * (ranked.unit / ONE), len(grid))
            for side in (ranked.negative, ranked.positive)
        ]
        for own, ranked in zip(edges, rankings, strict=True)
    ]
    return grid, np.array(amounts, float)
