"""How a metric differs between groups."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._errors import listed, quoted
from .._formulas.intervals import square_and_add
from .._inputs.keys import as_key
from .._state.accumulator import Accumulator
from .._state.leaf import Leaf
from .difference import Jointly
from .states import Key, Record, Slices


def gaps(
    state: Accumulator, metric: str, *, reference: Any = ..., level: float = 0.95, **options: Any
) -> list[Record]:
    """Each slice's metric minus that of the slice `reference`, or else of all the other rows.

    A slice gets a dict of its key, ``rows``, ``value``, ``difference``, ``low``, ``high`` and ``ratio``.
    With the chance `level`, all the intervals hold at once. ``reference=None`` means the slice ``None``.
    """
    slices = Slices(state, metric)
    parts = dict(slices.parts)
    base = None if reference is ... else parts.pop(_key_of(reference, slices))
    read = Jointly(slices.total, metric, level, len(parts), options)
    rests = _rests(list(parts.values()), slices.total.empty())
    others = map(read, rests) if base is None else [read(base)] * len(parts)
    records = []
    for (key, part), (other, other_ends) in zip(parts.items(), others, strict=True):
        value, ends = read(part)
        gap, low, high = square_and_add(other, other_ends, value, ends)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = float(np.divide(value, other))
        fields = {"rows": part.n, "value": value, "difference": gap, "low": low, "high": high, "ratio": ratio}
        records.append(slices.record(key, fields))
    return records


def _key_of(reference: Any, slices: Slices) -> Key:
    given = reference if isinstance(reference, tuple) else (reference,)
    key = tuple(as_key(part, "reference") for part in given)
    if key not in slices.parts:
        known = [key if len(key) > 1 else key[0] for key in slices.parts]
        raise ValueError(
            f"There is no slice {quoted(reference)}; give one of {listed(known)} as the reference."
        )
    return key


def _rests(parts: list[Leaf], outside: Leaf) -> Iterator[Leaf]:
    """For each part, all the others and `outside`. Halving keeps the merges to n log n."""
    if len(parts) <= 1:
        yield from [outside] * len(parts)
        return
    halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    for own, others in (halves, halves[::-1]):
        rest = outside.copy()
        for other in others:
            rest._absorb(other)
        yield from _rests(own, rest)
