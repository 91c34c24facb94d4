"""How a metric differs between groups."""

import math
from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np

from .._counters.measures import one_number
from .._errors import listed, quoted
from .._formulas.intervals import UNDEFINED, Interval, square_and_add, tail_of
from .._inputs.keys import as_key
from .._state.accumulator import Accumulator
from .._state.census import Census, Parts
from .._state.leaf import Leaf
from .._state.readings import Confidence, Readings
from .._state.seam import seam
from .comparable import Record, check_sliced, keyed
from .difference import averages_own_classes, over_shared

Estimate = tuple[float, Interval]


def gaps(
    state: Accumulator, metric: str, *, reference: Any = ..., level: float = 0.95, **options: Any
) -> list[Record]:
    """Each slice's metric minus that of the slice `reference`, or else of all the other rows.

    A slice gets a dict of its key, ``rows``, ``value``, ``difference``, ``low``, ``high`` and ``ratio``.
    With the chance `level`, all the intervals hold at once. ``reference=None`` means the slice ``None``.
    """
    check_sliced(census := Census(state))
    whole, parts = census.whole, census.split(steps=False)
    one_number(whole.leaf.get(metric, **options))
    if reference is not ...:
        base = _place_of(reference, parts)
        others = [parts.reading(base)]
        parts = parts[np.delete(np.arange(len(parts)), base)]
    else:
        leaves = [parts.reading(place).leaf for place in range(len(parts))]
        others = list(map(whole.of_part, _rests(leaves, whole.leaf.empty())))
    # Each gets an equal share of the risk (Bonferroni). So far out, Wilson's interval covers too little.
    jointly = Confidence(1 - 2 * tail_of(level) / max(len(parts), 1), "exact")
    if averages_own_classes(whole.holder(metric).leaf, metric, options):
        pairs = [
            _over_shared(parts.reading(place), other, metric, jointly, options)
            for place, other in zip(range(len(parts)), cycle(others))
        ]
    else:
        values = whole.values_in(parts, [metric], **options)[0].tolist()
        ends = map(Interval._make, whole.ends_in(parts, [metric], jointly, **options)[0].T.tolist())
        against = [_estimate(other, metric, jointly, options) for other in others]
        pairs = list(zip(zip(values, ends, strict=True), cycle(against)))
    records = []
    for key, rows, pair in zip(parts.keys, parts.rows.tolist(), pairs, strict=True):
        (value, own_ends), (other, other_ends) = pair
        gap, low, high = square_and_add(other, other_ends, value, own_ends)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = float(np.divide(value, other))
        fields = {"rows": rows, "value": value, "difference": gap, "low": low, "high": high, "ratio": ratio}
        records.append(keyed(parts.names, key, fields))
    return records


def _estimate(side: Readings, metric: str, confidence: Confidence, options: Record) -> Estimate:
    if options.get("labels") == []:
        return math.nan, UNDEFINED
    return side.value(metric, **options), Interval(*side.interval(metric, confidence, **options))


def _over_shared(
    own: Readings, other: Readings, metric: str, confidence: Confidence, options: Record
) -> tuple[Estimate, Estimate]:
    shared = over_shared(own.holder(metric).leaf, other.holder(metric).leaf, metric, options)
    return _estimate(own, metric, confidence, shared), _estimate(other, metric, confidence, shared)


def _place_of(reference: Any, parts: Parts) -> int:
    given = reference if isinstance(reference, tuple) else (reference,)
    key = tuple(as_key(part, "reference") for part in given)
    if key not in parts.keys:
        known = [key if len(key) > 1 else key[0] for key in parts.keys]
        raise ValueError(
            f"There is no slice {quoted(reference)}; give one of {listed(known)} as the reference."
        )
    return parts.keys.index(key)


def _rests(parts: list[Leaf], outside: Leaf) -> Iterator[Leaf]:
    """For each part, all the others and `outside`. Halving keeps the merges to n log n."""
    if len(parts) <= 1:
        yield from [outside] * len(parts)
        return
    halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    for own, others in (halves, halves[::-1]):
        rest = outside.copy()
        for other in others:
            seam(rest).absorb(other, checked=False)
        yield from _rests(own, rest)
