"""The difference in a metric between separate rows, such as two weeks."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from .._counters.measures import one_number
from .._formulas.intervals import UNDEFINED, Difference, Interval, square_and_add, tail_of
from .._state.accumulator import Accumulator
from .._state.leaf import Leaf
from .states import Key, Slices, check_comparable, pooled

HANDFUL = 5  # rows, with which the usual intervals give verdicts that exact tests do not


def difference(
    before: Accumulator, after: Accumulator, metric: str, *, level: float = 0.95, **options: Any
) -> Any:
    """`after` minus `before`, as ``Difference(value, low, high)``; a dict of them with ``average=None``.

    The two must hold separate rows: for two models on the same rows, use `Comparison`. Wrappers are pooled.
    The ends are NaN where `interval` has none, as for weighted rows.

    >>> from stream_metrics import ConfusionMatrix
    >>> weeks = [ConfusionMatrix.from_counts(tp=tp, fn=fn, fp=0, tn=0) for tp, fn in [(48, 32), (56, 14)]]
    >>> [round(number, 3) for number in difference(*weeks, "recall")]
    [0.2, 0.052, 0.334]
    """
    tail_of(level)
    leaves = pooled(before, metric), pooled(after, metric)
    check_comparable(*leaves, options)
    first, second = (leaf.get(metric, **options) for leaf in leaves)
    methods = ("exact", None) if min(leaf.n for leaf in leaves) <= HANDFUL else (None,)
    old, new = (_interval(leaf, metric, level, methods, options) for leaf in leaves)
    if not isinstance(first, dict):
        return square_and_add(first, old or UNDEFINED, second, new or UNDEFINED)
    return {
        label: square_and_add(
            first.get(label, math.nan),
            (old or {}).get(label, UNDEFINED),
            second.get(label, math.nan),
            (new or {}).get(label, UNDEFINED),
        )
        for label in first | second
    }


def changes(
    before: Accumulator, after: Accumulator, metric: str, level: float = 0.95, **options: Any
) -> dict[Key, Difference]:
    """The difference in each slice that both states have, with intervals that hold together."""
    old = Slices(before, metric)
    new = Slices(after, metric, old.names)
    check_comparable(old.total, new.total, options)
    keys = [key for key in old.parts if key in new.parts]
    read = Jointly(new.total, metric, level, len(keys), options)
    return {key: square_and_add(*read(old.parts[key]), *read(new.parts[key])) for key in keys}


class Jointly:
    """Reads a value and its interval from parts of a whole, so that `count` differences hold together.

    Each gets an equal share of the risk (Bonferroni). So far out, Wilson's interval covers too little,
    and proportions get Clopper and Pearson's.
    """

    def __init__(
        self, whole: Leaf, metric: str, level: float, count: int, options: Mapping[str, Any]
    ) -> None:
        one_number(whole.get(metric, **options))
        self.metric, self.level, self.options = metric, 1 - 2 * tail_of(level) / max(count, 1), options

    def __call__(self, part: Leaf) -> tuple[float, Interval]:
        ends = _interval(part, self.metric, self.level, ("exact", None), self.options)
        return part.get(self.metric, **self.options), ends or UNDEFINED


def _interval(
    leaf: Any, metric: str, level: float, methods: tuple[str | None, ...], options: Mapping[str, Any]
) -> Any:
    """By the first method that applies to this metric and these rows; None if none does."""
    for method in methods if hasattr(leaf, "interval") else ():
        with suppress(TypeError, ValueError):  # `get` has taken the options, so they are not at fault.
            return leaf.interval(metric, level, method, **options)
    return None
