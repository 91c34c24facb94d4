"""How a state of any shape is read for one metric: pooled, or slice by slice."""

from collections.abc import Mapping
from typing import Any

from .._counters.evaluation import Evaluation
from .._errors import Refusal, listed, quoted
from .._formulas.metric import split_name
from .._inputs.labels import Label, check_same_kind
from .._state.accumulator import Accumulator, in_order
from .._state.leaf import Leaf

Key = tuple[Label | None, ...]
Record = dict[str, Any]


def checked(state: Accumulator) -> Accumulator:
    if not isinstance(state, Accumulator):
        raise TypeError(
            f"{quoted(state)} is no accumulator; give one, bare or wrapped, or a monitor's snapshot()."
        )
    return state


def _holder(state: Any, metric: str) -> Any:
    """The half of an Evaluation that has this metric; anything else as it is."""
    if not isinstance(metric, str):
        raise TypeError(f'The metric is {quoted(metric)}; give its name, such as "recall".')
    if not isinstance(checked(state), Evaluation):
        return state
    return state.scores if split_name(metric)[0] in state.scores._leaf._metric_names else state.matrix


def pooled(state: Accumulator, metric: str) -> Leaf:
    leaf: Leaf = _holder(_holder(state, metric)._pooled(), metric)
    return leaf


class Slices:
    """A copy of a state's slices in their order, with any steps of time pooled."""

    def __init__(self, state: Accumulator, metric: str, names: tuple[str, ...] | None = None) -> None:
        state = _holder(state, metric).copy()
        own: tuple[str, ...] = state._slice_names
        if not own:
            raise TypeError(f"{state!r} has no slices; count the rows in Sliced(..., by=...).")
        if names and set(names) != set(own):
            raise ValueError(
                f"One state is sliced by {listed(names)} and the other by {listed(own)}; slice both alike, "
                "or keep the names that they share with rollup."
            )
        self.names, self.total = names or own, pooled(state, metric)
        parts = {tuple(by[name] for name in self.names): leaf for (by, _), leaf in state._leaves(steps=False)}
        self.parts: dict[Key, Leaf] = {
            key: _holder(parts[key], metric) for key in sorted(parts, key=in_order)
        }

    def record(self, key: Key, fields: Record) -> Record:
        return {
            f"by_{name}" if name in fields else name: k for name, k in zip(self.names, key, strict=True)
        } | fields


def check_comparable(one: Leaf, other: Leaf, options: Mapping[str, Any]) -> None:
    """Both must mean the same by their labels, and by "positive"."""
    labels = one._any_label(), other._any_label()
    if labels[0] is not None and labels[1] is not None:
        check_same_kind(labels[1], labels[0])
    if options.get("pos_label") is None:
        check_same_positive(one, other)


def check_same_positive(one: Leaf, other: Leaf) -> None:
    if (first := positive_of(one)) != (second := positive_of(other)):
        raise Refusal(
            f"The positive label is {quoted(first)} in one state and {quoted(second)} in the other",
            "count both with the same pos_label",
            "pos_label",
        )


def positive_of(leaf: Leaf) -> Label:
    label: Label | None = getattr(leaf, "_pos_label", None)
    return 1 if label is None else label
