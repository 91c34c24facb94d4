"""What a model put out, read from a state with or without labels."""

from typing import NamedTuple

import numpy as np

from .._formulas.matrices import Array
from .._inputs.labels import NO_ANSWER, Label
from .._kernels.backend import Bins, lower_edges
from .._kernels.fixed_point import ONE
from .._state.accumulator import Accumulator
from .._state.bins import ranking
from .._state.census import Census
from .._state.readings import Readings
from .._state.seam import describe


class Outputs(NamedTuple):
    """The scores, if there are any; the weight of each predicted class, if those are counted."""

    whole: Readings
    scores: Bins | None
    classes: dict[Label, float] | None

    @classmethod
    def of(cls, state: Accumulator) -> "Outputs":
        whole = Census(state).whole
        classes = _predicted(whole)
        if whole.bins is None and classes is None:
            kind = describe(whole.leaf).kind
            raise TypeError(f"A {kind} has no single score or predicted label a row; give Predictions.")
        return cls(whole, whole.bins, classes)


def _predicted(whole: Readings) -> dict[Label, float] | None:
    if whole.volume:
        return whole.volume() if whole.labels or not whole.has_weight else None
    if not whole.cells:
        return None
    weights: dict[Label, float] = {}
    for (_, pred), weight in whole.cells().items():
        label = NO_ANSWER if pred is None else pred
        weights[label] = weights.get(label, 0) + weight
    return weights


def on_one_grid(*histograms: Bins) -> tuple[Array, Array]:
    """Bins' lower edges, rising, and in each the weight of each histogram's negative and positive side.

    All are brought to the coarsest level among them, since bins that differ would look like drift.
    """
    level = max(bins.level for bins in histograms)
    rankings = list(map(ranking, histograms))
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
