"""One accumulator for each country, device or other slice of the rows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._errors import Refusal, listed, quoted
from .._inputs.batch import Batch, Row
from .._inputs.labels import Label, as_label
from .._inputs.weights import as_size
from .._kernels.coded import Coded
from .._kernels.fixed_point import LIMIT
from .._state.leaf import Leaf
from .._state.saved import State
from .keyed import Keyed
from .wrapper import A

if TYPE_CHECKING:
    from .._state.accumulator import Place

Key = tuple[Label | None, ...]


class Sliced(Keyed[Key, A], Mapping[Any, A], kind="Sliced"):
    """An accumulator for each slice. It reads like a mapping, whose values are copies.

    Args:
        template: The accumulator whose settings each slice has.
        by: The name of what is sliced by, or several names, in which case a key is a tuple.
        max_slices: An update or merge that would make more slices is refused. None is ever evicted.

    >>> from stream_metrics import ConfusionMatrix
    >>> sliced = Sliced(ConfusionMatrix(), by="country")
    >>> sliced.update_many([1, 1, 1], [1, 0, 1], by=["FR", "FR", "DE"])
    >>> sliced["FR"].recall(), sliced.total().n
    (0.5, 3)
    """

    def __init__(self, template: A, by: str | Sequence[str], max_slices: int = 10_000) -> None:
        super().__init__(template)
        self._single = isinstance(by, str)
        self._names = (by,) if isinstance(by, str) else tuple(by)
        self._slice_names = self._names + template._slice_names
        if not self._names or not all(isinstance(name, str) for name in self._names):
            raise TypeError(f'by is {quoted(by)}; give the name of what is sliced by, such as "country".')
        if len(set(self._slice_names)) < len(self._slice_names):
            raise ValueError(f"The slice names {listed(self._slice_names)} repeat; give each its own name.")
        self._max_slices = as_size(max_slices, "max_slices")
        self._clear()

    def __getitem__(self, key: Any) -> A:
        with self._lock:
            try:
                values = key if isinstance(key, tuple) and not self._single else (key,)
                return self._parts[tuple(map(as_label, values))].copy()
            except (KeyError, TypeError, ValueError):
                raise KeyError(key) from None

    def __iter__(self) -> Iterator[Any]:
        """Keys in order: numbers, then text, then None."""
        with self._lock:
            return iter([key[0] if self._single else key for key in self._sorted_keys()])

    def __len__(self) -> int:
        return len(self._parts)

    def rollup(self, *names: str) -> "Sliced[A]":
        """The slices by some of the names alone, with the others pooled."""
        if not names or not all(name in self._names for name in names):
            raise ValueError(f"Cannot roll up by {quoted(names)}; name some of {listed(self._names)}.")
        rolled = Sliced(self._template._settled(), names[0] if len(names) == 1 else names, self._max_slices)
        places = [self._names.index(name) for name in names]
        with self._lock:
            for key, part in self._parts.items():
                rolled._part(tuple(key[place] for place in places))._absorb(part._settled())
        return rolled

    def __repr__(self) -> str:
        return f"Sliced({self._template._kind}, by={listed(self._names)}, slices={len(self):,}, n={self.n:,})"

    def _key(self, row: Row) -> Key:
        return tuple([row.by[name] for name in self._names])

    def _add_row(self, row: Row) -> None:
        self._add_row_to(self._key(row), row)

    def _remove_row(self, row: Row) -> None:
        self._remove_row_from(self._key(row), row)

    def _add_batch(self, batch: Batch) -> None:
        codes, values = batch.by[self._names[0]].distinct()
        keys: list[Key] = [(value,) for value in values]
        for name in self._names[1:]:
            next_codes, values = batch.by[name].distinct()
            codes, pairs = Coded(codes.astype(np.int64) * len(values) + next_codes).distinct()
            keys = [(*keys[pair // len(values)], values[pair % len(values)]) for pair in pairs]
        self._add_batch_to(keys, codes, batch)

    def _check_new_keys(self, keys: Collection[Key]) -> None:
        if keys and len(self._parts) + len(keys) > self._max_slices:
            raise Refusal(
                f"Slicing by {listed(self._names)} would make {len(self._parts) + len(keys):,} slices, more "
                f"than {self._max_slices:,}",
                f"slice by something coarser, or raise max_slices={self._max_slices} to more",
                "max_slices",
            )

    def _lenient(self) -> Self:
        lenient = super()._lenient()
        lenient._max_slices = LIMIT
        return lenient

    def _sorted_keys(self) -> list[Key]:
        return sorted(self._parts, key=lambda key: [(k is None, isinstance(k, str), k) for k in key])

    def _leaves(self) -> Iterator[tuple["Place", Leaf]]:
        for key in self._sorted_keys():
            for (by, start), leaf in self._parts[key]._leaves():
                yield (dict(zip(self._names, key, strict=True)) | by, start), leaf

    def _settings(self) -> State:
        by = self._names[0] if self._single else list(self._names)
        return super()._settings() | {"by": by, "max_slices": self._max_slices}

    def _read_saved_key(self, key: Any) -> Key:
        return tuple(as_label(value, name) for value, name in zip(key, self._names, strict=True))
