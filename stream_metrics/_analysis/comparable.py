"""Whether two states can be set against each other, and how their slices are named in the answer."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._errors import Refusal, listed, quoted
from .._inputs.labels import Label, check_same_kind
from .._state.accumulator import Accumulator
from .._state.census import Census
from .._state.leaf import Leaf
from .._state.seam import describe, seam

Record = dict[str, Any]


def pooled(state: Accumulator, metric: str) -> Leaf:
    """All the rows in one leaf; of an Evaluation, the half that has this metric."""
    leaf: Leaf = Census(state).whole.holder(metric).leaf
    return leaf


def check_sliced(census: Census, like: Census | None = None) -> None:
    if not census.slice_names:
        raise TypeError(f"{census.whole.leaf!r} has no slices; count the rows in Sliced(..., by=...).")
    if like and set(like.slice_names) != set(census.slice_names):
        raise ValueError(
            f"One state is sliced by {listed(like.slice_names)} and the other by "
            f"{listed(census.slice_names)}; slice both alike, or keep the names that they share with rollup."
        )


def keyed(names: Sequence[str], key: Sequence[Label | None], fields: Record) -> Record:
    """A slice's key and then its fields. A slice that is named like a field makes way."""
    return {f"by_{name}" if name in fields else name: k for name, k in zip(names, key, strict=True)} | fields


def check_comparable(one: Leaf, other: Leaf, options: Mapping[str, Any]) -> None:
    """Both must mean the same by their labels, and by "positive"."""
    labels = seam(one).any_label(), seam(other).any_label()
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
    return 1 if (label := describe(leaf).pos_label) is None else label
