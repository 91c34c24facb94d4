"""The kinds of prediction among which labels may be unevenly shared: classes, or else bands of scores."""

import math
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from .._errors import quoted
from .._formulas.matrices import over
from .._formulas.shift import DECILES
from .._inputs.labels import NO_ANSWER
from .._kernels.backend import Bins
from .._kernels.coded import Coded
from .._kernels.fixed_point import ONE
from .._state.bins import ranking
from .._state.census import Parts
from .._state.part_cells import PartCells
from .._state.readings import Readings

Stratum = tuple[Any, ...]  # a predicted label, one for each of two models, or the ends of a band


class Strata(Protocol):
    def cells_in(self, parts: Parts) -> PartCells:
        """With the stratum as each cell's one label."""

    def named(self, stratum: Stratum) -> str:
        """The words that follow "the rows"."""


def strata_of(labelled: Readings, others: Readings) -> Strata | None:
    """None if a row has neither one predicted class nor one score."""
    if labelled.predicted_in and others.predicted_in:
        return _Classes()
    ours, theirs = labelled.first_model.bins, others.first_model.bins
    return None if ours is None or theirs is None else _Bands(ours, theirs)


class _Classes:
    def cells_in(self, parts: Parts) -> PartCells:
        assert parts.whole.predicted_in
        return parts.whole.predicted_in(parts).joined()

    def named(self, stratum: Stratum) -> str:
        if stratum == (NO_ANSWER,):
            return "without an answer"
        return "predicted " + " and ".join(
            "nothing" if label == NO_ANSWER else quoted(label) for label in stratum
        )


class _Bands:
    """Tenths of the labelled rows, cut where they split no bin of either histogram."""

    def __init__(self, labelled: Bins, others: Bins) -> None:
        ranked = ranking(labelled)
        above = ranked.rows.sum(axis=1).cumsum()
        cuts = ranked.edges[above.searchsorted([0, *(DECILES * above[-1]), above[-1]])] if len(above) else ()
        self._cuts = sorted({others.edge(cut) for cut in cuts})

    def cells_in(self, parts: Parts) -> PartCells:
        bands = list(pairwise([-math.inf, *self._cuts, math.inf]))
        sums = np.zeros((3, len(parts), len(bands)))
        for place, bins in enumerate(parts.histograms(parts.whole.first_model.histogram)):
            ranked = ranking(bins)
            weight = np.column_stack([ranked.negative, ranked.positive]).astype(float) * (ranked.unit / ONE)
            band = np.searchsorted(self._cuts, ranked.edges, "right")
            # No squares are kept, but the rows of one bin mostly weigh the same.
            for own, amounts in zip(sums, (ranked.rows, weight, over(weight**2, ranked.rows)), strict=True):
                own[place] = np.bincount(band, amounts.sum(axis=1), len(bands))
        part, band = np.nonzero(sums[0])
        rows, weight, squares = sums[:, part, band]
        labels = (Coded(band, bands),)
        return PartCells(
            len(parts), part, labels, rows.astype(np.int64), weight, squares, parts.whole.is_weighted
        )

    def named(self, stratum: Stratum) -> str:
        low, high = stratum
        if math.isinf(low):
            return f"scored below {high:.3g}"
        return f"scored {low:.3g} or more" if math.isinf(high) else f"scored {low:.3g} to {high:.3g}"
