"""A state's labels as text, so that a shard which saw only numbers can join one that saw words too."""

from typing import Any

from .accumulator import Accumulator
from .saved import from_dict
from .store import Layout

_OF_LABELS = "labels", "pos_label", "ignore", "unanswered"  # the settings and the fields that hold some


def with_text_labels(state: Accumulator) -> Any:
    """A copy, with any Rolling settled. It raises ValueError if the positive class was the implied 1."""
    state, layout = state._settled(), state._leaf._layout
    twin = from_dict(_respelt(state.empty().to_dict(), layout), state._missing)
    # Not through from_dict, which expects the labels in order: as text, 10 comes before 2.
    twin._restore(_respelt(state._counts(), layout))
    return twin


def _respelt(value: Any, layout: Layout, field: str = "") -> Any:
    if field == "tables":
        return {name: _table(table, layout.tables[name]) for name, table in value.items()}
    if isinstance(value, dict):
        return {name: _respelt(inner, layout, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_respelt(inner, layout, field) for inner in value]
    return str(value) if field in _OF_LABELS and value is not None else value


def _table(saved: dict[str, Any], columns: tuple[str, ...]) -> dict[str, Any]:
    keys = zip(columns, saved["labels"], strict=True)
    return saved | {"labels": [held if name == "cluster" else list(map(str, held)) for name, held in keys]}
