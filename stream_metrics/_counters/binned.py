"""The scores of two classes in a bounded number of bins: when to coarsen, and how they are saved."""

from bisect import bisect_left
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._formulas.curves import Wholes
from .._inputs.scores import as_score
from .._inputs.weights import check_room
from .._kernels.backend import Bins, lower_edges
from .._kernels.bins_twin import CELLS, GRID, LAST_LEVEL, LOSS, OUTSIDE, SLACK, SQUARES, SUMS
from .._kernels.fixed_point import LIMIT, ONE, Floats, from_limbs, to_units
from .._state.leaf import can_lose
from .._state.saved import State, limbs_to_text, whole

_SIDES = ("negative", "positive")


class Ranking(NamedTuple):
    """The bins, highest first. `rows` has a column for each class; weights are whole numbers of `unit`."""

    edges: Floats
    rows: NDArray[np.int64]
    negative: Wholes
    positive: Wholes
    unit: int


class Binned:
    """The level is the lowest at which the scores seen fit, so it cannot depend on their order."""

    __slots__ = ("bins", "most", "summed")

    def __init__(self, most: int) -> None:
        self.most, self.bins = most, Bins(0)
        # Exact bins keep no sums. Once read, these follow single rows, so that reading after each is cheap.
        self.summed: Bins | None = None

    def check_room(self, rows: int, units: int) -> None:
        check_room(self.bins.rows + rows, self.bins.units + units)

    def check_room_for(self, rows: int, weights: Floats | None) -> None:
        self.check_room(rows, to_units(rows if weights is None else float(weights.sum()) * (1 + 1e-12)))

    def add(self, score: float, positive: bool, units: int) -> None:
        self._change(score, positive, 1, units)
        if len(self.bins) > self.most:
            self._fit()

    def holds(self, score: float, positive: bool, units: int) -> bool:
        """Whether such a row could be among those counted."""
        if not can_lose(*self.bins.cell(score, positive), units):
            return False
        sound = self.bins.add(score, positive, -1, -units)
        self.bins.add(score, positive, 1, units)
        return sound

    def remove(self, score: float, positive: bool, units: int) -> None:
        self._change(score, positive, -1, -units)
        if not self.bins.rows:
            self.bins, self.summed = Bins(0), None

    def _change(self, score: float, positive: bool, rows: int, units: int) -> None:
        self.bins.add(score, positive, rows, units)
        if self.summed is not None:
            self.summed.add(score, positive, rows, units)

    def add_rows(self, scores: Floats, positive: NDArray[np.bool_], weights: Floats | None) -> None:
        # Short blocks first, so that the level is near its last before most rows come.
        start, self.summed = 0, None
        for block in count():
            rows = slice(start, start := start + (5000 << min(block, 5)))
            self.bins.add_rows(scores[rows], positive[rows], None if weights is None else weights[rows])
            self._fit()
            if start >= len(scores):
                return

    def absorb(self, other: "Binned") -> None:
        self.check_room(other.bins.rows, other.bins.units)
        self.bins, self.summed = self._at_least(other.bins.level), None
        self.bins.absorb(other.bins)
        self._fit()

    def _at_least(self, level: int) -> Bins:
        if level <= self.bins.level:
            return self.bins
        coarser = Bins(level)
        coarser.absorb(self.bins)
        return coarser

    def _fit(self) -> None:
        if len(self.bins) > self.most:
            self.summed = None
            edges = np.sort(self.bins.table()[0])

            def fits(level: int) -> bool:
                coarser = lower_edges(edges, level)
                return bool(np.count_nonzero(coarser[1:] != coarser[:-1]) < self.most)

            self.bins = self._at_least(bisect_left(range(LAST_LEVEL), True, self.bins.level + 1, key=fits))

    def _table(self) -> tuple[Floats, NDArray[np.int64], NDArray[np.uint64] | None]:
        edges, rows, weight = self.bins.table()
        order = np.argsort(-edges)
        return edges[order], rows.take(order, 0), None if weight is None else weight.take(order, 0)

    def ranking(self) -> Ranking:
        edges, rows, weight = self._table()
        if weight is not None:
            negative, positive = (np.array(from_limbs(weight[:, side]), object) for side in (0, 1))
            return Ranking(edges, rows, negative, positive, 1)
        # Python's integers take over where a product of two counts might not fit 64 bits.
        wholes = rows if self.bins.rows < 2**31 else rows.astype(object)
        return Ranking(edges, rows, wholes[:, 0], wholes[:, 1], ONE)

    def probability_sums(self, metric: str, size: int = CELLS) -> list[int]:
        """The first of `Bins.sums`."""
        if not self.bins.level and self.summed is None:
            self.summed = self._at_least(LAST_LEVEL)
        sums = (self.bins if self.summed is None else self.summed).first_sums(size)
        if sums[OUTSIDE]:
            raise ValueError(
                f"{metric} needs probabilities, but {sums[OUTSIDE]:,} of the scores lie more than {SLACK} "
                "outside [0, 1]; if they are logits, apply a sigmoid or softmax before counting them."
            )
        return sums

    def counts(self) -> State:
        edges, rows, weight = self._table()
        state: State = {"level": self.bins.level, "scores": edges.tolist()}
        for side, name in enumerate(_SIDES):
            state[f"{name}_rows"] = rows[:, side].tolist()
            state[f"{name}_weight"] = limbs_to_text(None if weight is None else weight[:, side])
        return state | {"sums": _sums_to_state(self.bins.sums) if self.bins.level else None}

    def restore(self, counts: State) -> None:
        self.bins = Bins(whole(counts["level"], 0, LAST_LEVEL + 1))
        scores = [as_score(score) for score in counts["scores"]]
        for side, name in enumerate(_SIDES):
            weight = counts[f"{name}_weight"]
            for place, (score, rows) in enumerate(zip(scores, counts[f"{name}_rows"], strict=True)):
                if whole(rows):
                    units = whole(int(weight[place], 16), rows, LIMIT * ONE) if weight else rows * ONE
                    self.check_room(rows, units)
                    self.bins.add(score, bool(side), rows, units)
        if len(self.bins) > self.most or (self.bins.level and not scores):
            raise ValueError("its number of bins does not suit its level and max_bins")
        if self.bins.level:
            binned, sums = self.bins.sums, _sums_from_state(counts["sums"])
            agree = all(sum(sums[CELLS + side :: 3]) == sum(binned[CELLS + side :: 3]) for side in (0, 1))
            if not agree or sums[OUTSIDE] > self.bins.rows or max(sums) > LIMIT * self.bins.units:
                raise ValueError("its sums do not agree with its bins")
            self.bins.sums = sums


def _sums_to_state(sums: list[int]) -> State:
    text = [f"{total:x}" for total in sums]
    cells = ([cell, *text[CELLS + 3 * cell :][:3]] for cell in range(GRID))
    return {
        "outside": sums[OUTSIDE],
        "log_loss": text[LOSS:SQUARES],
        "brier": text[SQUARES],
        "calibration": [cell for cell in cells if cell[1:] != ["0"] * 3],
    }


def _sums_from_state(state: State) -> list[int]:
    cells: dict[int, Any] = {cell: amounts for cell, *amounts in state["calibration"]}
    text = [*state["log_loss"], state["brier"], *(t for c in range(GRID) for t in cells.get(c, "000"))]
    if len(text) + 1 != SUMS:
        raise ValueError("it has too few or too many sums")
    return [whole(state["outside"]), *(whole(int(total, 16), 0, LIMIT**2 * ONE) for total in text)]
