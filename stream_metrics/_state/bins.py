"""A histogram's bins in order, in a state file, and packed."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._formulas.curves import Wholes
from .._inputs.weights import check_room
from .._kernels.backend import Bins, lower_edges
from .._kernels.bins_twin import CELLS, GRID, LAST_LEVEL, LOSS, OUTSIDE, SQUARES, SUMS, sums_to_limbs
from .._kernels.fixed_point import LIMIT, ONE, Floats, from_limbs, sum_limbs
from .._kernels.table import Limbs
from .packing import Packer, Unpacker
from .saved import State, limbs_to_text, text_to_limbs, whole, wholes

_SIDES = ("negative", "positive")


class Ranking(NamedTuple):
    """The bins, highest first. `rows` has a column for each class; weights are whole numbers of `unit`."""

    edges: Floats
    rows: NDArray[np.int64]
    negative: Wholes
    positive: Wholes
    unit: int


def ranking(bins: Bins) -> Ranking:
    edges, rows, weight = _in_order(bins)
    if weight is not None:
        negative, positive = (np.array(from_limbs(weight[:, side]), object) for side in (0, 1))
        return Ranking(edges, rows, negative, positive, 1)
    # Python's integers take over where a product of two counts might not fit 64 bits.
    amounts = rows if bins.rows < 2**31 else rows.astype(object)
    return Ranking(edges, rows, amounts[:, 0], amounts[:, 1], ONE)


def bins_to_state(bins: Bins) -> State:
    edges, rows, weight = _in_order(bins)
    state: State = {"level": bins.level, "scores": edges.tolist()}
    for side, name in enumerate(_SIDES):
        state[f"{name}_rows"] = rows[:, side].tolist()
        state[f"{name}_weight"] = limbs_to_text(None if weight is None else weight[:, side])
    return state | {"sums": _sums_to_state(bins.first_sums(SUMS)) if bins.level else None}


def restore_bins(bins: Bins, state: State) -> None:
    """Fill empty bins from `bins_to_state`, refusing what no stream of rows could have given."""
    level = whole(state["level"], 0, LAST_LEVEL + 1)
    if not set(map(type, state["scores"])) <= {float, int}:
        raise ValueError("a score is no number")
    edges = np.array(state["scores"], np.float64) + 0.0
    rows = np.stack([wholes(state[f"{name}_rows"]) for name in _SIDES], axis=1)
    if len(edges) > bins.most or (level and not len(edges)):
        raise ValueError("its number of bins does not suit its level and max_bins")
    if len(rows) != len(edges) or not rows.any(axis=1).all():
        raise ValueError("it has a bin without rows")
    in_order = np.isfinite(edges).all() and (edges[1:] < edges[:-1]).all()
    if not in_order or (level and (lower_edges(edges, level) != edges).any()):
        raise ValueError("its scores are not the edges of its bins, in order")
    count, weight = sum(sum(state[f"{name}_rows"]) for name in _SIDES), None
    check_room(count, 0)
    if state["negative_weight"] is not None:
        sides: list[Any] = [text_to_limbs(state[f"{name}_weight"]) for name in _SIDES]
        weight = np.stack(sides, axis=1)
        check_room(count, sum_limbs(weight.reshape(-1, 2)))
        if not np.array_equal(weight.any(axis=2), rows > 0):
            raise ValueError("its weights do not agree with its rows")
    sums = _sums_from_state(state["sums"]) if level else []
    bins.absorb_table(level, edges, rows, weight, sums_to_limbs(sums) if level else None)
    if level:
        ranked = ranking(bins)
        weights = [int(side.sum()) * ranked.unit for side in (ranked.negative, ranked.positive)]
        agree = [sum(sums[CELLS + side :: 3]) for side in (0, 1)] == weights
        if not agree or sums[OUTSIDE] > bins.rows or max(sums) > LIMIT * bins.units:
            raise ValueError("its sums do not agree with its bins")


def pack_bins(histograms: Sequence[Bins], packer: Packer) -> State:
    """The edges of them all as one array, and their rows as another."""
    narrow = np.min_scalar_type(max(bins.rows for bins in histograms))
    edges, rows, more = [], [], {}
    for place, bins in enumerate(histograms):
        own_edges, own_rows, weight = bins.table()
        edges.append(own_edges)
        rows.append(own_rows.astype(narrow))
        if bins.level or weight is not None:
            more[str(place)] = [bins.level, packer.put(weight), packer.put(bins.sum_limbs())]
    return {
        "sizes": list(map(len, edges)),
        "edges": packer.put(*edges),
        "rows": packer.put(*rows),
        "more": more,
    }


def unpack_bins(packed: State, unpacker: Unpacker) -> Iterator[tuple[int, tuple[Any, ...]]]:
    """For each histogram, its units of weight and the arguments of `Bins.absorb_table`."""
    edges, rows, sizes = unpacker.get(packed["edges"], float), unpacker.get(packed["rows"]), packed["sizes"]
    if not len(edges) == len(rows) == sum(sizes) or min(sizes) < 1 or rows.shape[1:] != (2,):
        raise ValueError("its columns do not fit each other")
    starts = np.cumsum([0, *sizes[:-1]])
    totals = np.add.reduceat(rows.ravel(), 2 * starts, dtype=rows.dtype).tolist()
    for place, (start, size) in enumerate(zip(starts.tolist(), sizes, strict=True)):
        level, weight, sums = packed["more"].get(str(place), (0, None, None))
        if level or weight:
            weight, sums = unpacker.get(weight, np.uint64), unpacker.get(sums, np.uint64)
        units = totals[place] * ONE if weight is None else sum_limbs(weight.reshape(-1, 2))
        yield units, (level, edges[start : start + size], rows[start : start + size], weight, sums)


def _in_order(bins: Bins) -> tuple[Floats, NDArray[np.int64], Limbs | None]:
    edges, rows, weight = bins.table()
    order = edges.argsort()[::-1]
    return edges[order], rows.take(order, 0), None if weight is None else weight.take(order, 0)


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
