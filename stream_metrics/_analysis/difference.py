"""The difference in a metric between separate rows, such as two weeks."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from .._counters.measures import is_class_average
from .._formulas.intervals import UNDEFINED, Difference, square_and_add, tail_of
from .._formulas.metric import METRICS, split_name
from .._inputs.labels import Label
from .._state.accumulator import Accumulator
from .._state.leaf import Leaf
from .._state.readings import Readings
from .._state.seam import seam
from .comparable import check_comparable, pooled

HANDFUL = 5  # rows, with which the usual intervals give verdicts that exact tests do not


def difference(
    before: Accumulator, after: Accumulator, metric: str, *, level: float = 0.95, **options: Any
) -> Any:
    """`after` minus `before`, as ``Difference(value, low, high)``; a dict of them with ``average=None``.

    The two must hold separate rows: for two models on the same rows, use `Comparison`. Wrappers are pooled.
    An average covers the classes that are true in both, unless `labels` says otherwise.
    The ends are NaN where `interval` has none.

    >>> from stream_metrics import ConfusionMatrix
    >>> weeks = [ConfusionMatrix.from_counts(tp=tp, fn=fn, fp=0, tn=0) for tp, fn in [(48, 32), (56, 14)]]
    >>> [round(number, 3) for number in difference(*weeks, "recall")]
    [0.2, 0.052, 0.334]
    """
    tail_of(level)
    leaves = pooled(before, metric), pooled(after, metric)
    check_comparable(*leaves, options)
    options = over_shared(*leaves, metric, options)
    if options.get("labels") == []:
        return Difference(math.nan, *UNDEFINED)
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


def shared_classes(one: Leaf, other: Leaf) -> tuple[list[Label], list[Label]]:
    """The classes that are true on both sides, and the others that either side has."""
    sides = [seam(leaf).readings() for leaf in (one, other)]
    first, second = map(_true_classes, sides)
    both, labels = first & second, dict.fromkeys(sides[0].labels + sides[1].labels)
    return [c for c in labels if c in both], [c for c in labels if c not in both]


def over_shared(one: Leaf, other: Leaf, name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options with which both sides' averages cover the same classes. `labels` may be empty."""
    if not averages_own_classes(one, name, options):
        return dict(options)
    shared, rest = shared_classes(one, other)
    return {**options, "labels": shared} if rest else dict(options)


def averages_own_classes(leaf: Leaf, name: str, options: Mapping[str, Any]) -> bool:
    """Whether the metric is an average over whichever classes the rows happen to have."""
    usual = {"average": "macro"} if _averages_unasked(seam(leaf).readings(), name, options) else {}
    return options.get("labels") is None and is_class_average(name, usual | dict(options))


def _averages_unasked(side: Readings, name: str, options: Mapping[str, Any]) -> bool:
    """With several labels or scores a row there is no positive class, and a metric is its macro average."""
    if side.cells or side.positive is not None or options.get("pos_label") is not None:
        return False
    main = split_name(name)[0]
    return METRICS[main].per_class if main in METRICS else main in ("roc_auc", "average_precision")


def _true_classes(side: Readings) -> set[Label]:
    if side.against_rest:
        return {c for c in side.labels if (counts := side.against_rest(c)).tp or counts.fn}
    scores = side.class_scores() if side.class_scores else {}
    return {c for c in side.labels if c not in scores or not math.isnan(scores[c]["average_precision"])}


def _interval(
    leaf: Any, metric: str, level: float, methods: tuple[str | None, ...], options: Mapping[str, Any]
) -> Any:
    """By the first method that applies to this metric and these rows; None if none does."""
    for method in methods if hasattr(leaf, "interval") else ():
        with suppress(TypeError, ValueError):  # `get` has taken the options, so they are not at fault.
            return leaf.interval(metric, level, method, **options)
    return None
