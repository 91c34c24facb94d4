"""How the tables and histograms of an accumulator are saved, unless its kind has a format of its own."""

import numpy as np
from numpy.typing import NDArray

from .._inputs.labels import required_label
from .._inputs.tables import keys_of, table_of
from .._inputs.weights import check_room
from .._kernels.coded import Coded
from .._kernels.fixed_point import from_limbs, implied_square, to_limbs
from .._kernels.table import Limbs, Table
from .accumulator import in_order
from .bins import bins_to_state, restore_bins
from .saved import State, limbs_to_text, text_to_limbs, wholes
from .store import SKIPPED, WEIGHTLESS, Store


def store_to_state(store: Store) -> State:
    tables = {}
    for name, cells in store.tables.items():
        if cells.rows and name not in (SKIPPED, WEIGHTLESS):
            table = store.as_saved(name)
            columns = [column.tolist() for column in keys_of(table, len(store.layout.tables[name]))]
            order = sorted(range(len(table.rows)), key=lambda cell: in_order(tuple(c[cell] for c in columns)))
            tables[name] = {
                "labels": [[column[cell] for cell in order] for column in columns],
                "rows": table.rows[order].tolist(),
                **weight_to_state(table.rows[order], None if table.weight is None else table.weight[order]),
            }
    held = store.histograms.get((), {})
    names = sorted((name for name, bins in held.items() if bins.rows), key=in_order)
    return {"tables": tables, "histograms": [{"name": list(n), **bins_to_state(held[n])} for n in names]}


def restore_store(store: Store, counts: State) -> dict[str, Table]:
    """Fill the histograms, and give the tables for their labels to be checked."""
    for saved in counts["histograms"]:
        name, *label = saved["name"]
        restore_bins(store.bins((name, *(required_label(c, "a label") for c in label))), saved)
    tables = {}
    for name, saved in counts["tables"].items():
        rows, weight = wholes(saved["rows"], 1), weight_from_state(saved)
        check_room(sum(saved["rows"]), 0)
        columns = [[required_label(label, "a label") for label in column] for column in saved["labels"]]
        lengths = {len(column) for column in (rows, weight, *columns) if column is not None}
        if len(lengths) > 1 or len(columns) != len(store.layout.tables[name]):
            raise ValueError("its columns do not fit each other")
        tables[name] = table_of([Coded(np.arange(len(rows)), column) for column in columns], rows, weight)
    return tables


def weight_to_state(rows: NDArray[np.int64], weight: Limbs | None) -> State:
    """The squares are written only where they say something that the weights do not."""
    if weight is None:
        return {"weight": None}
    state = {"weight": limbs_to_text(weight[:, :2])}
    implied = list(map(implied_square, rows.tolist(), from_limbs(weight[:, :2])))
    if weight.shape[1] > 2 and from_limbs(weight[:, 2:]) != implied:
        state["squares"] = limbs_to_text(weight[:, 2:])
    return state


def weight_from_state(saved: State) -> Limbs | None:
    weight = text_to_limbs(saved["weight"], 1)
    if weight is None or "squares" not in saved:
        return weight
    return np.hstack([weight, to_limbs([int(text, 16) for text in saved["squares"]], 4)])
