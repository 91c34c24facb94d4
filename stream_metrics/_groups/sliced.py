"""Counts for each country, device or other slice of the rows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .._errors import Refusal, listed, quoted
from .._inputs.batch import Batch, Row
from .._inputs.keys import as_key
from .._inputs.labels import as_label
from .._inputs.weights import as_size
from .._kernels.coded import Coded
from .._state.description import Axis
from .._state.entries import Path
from .._state.saved import State
from .keyed import Keyed
from .wrapper import A


class _SliceAxis(Axis):
    def __init__(self, names: tuple[str, ...], most: int) -> None:
        self.names, self.most = names, most

    def key(self, row: Row) -> Path:
        return tuple([row.by[name] for name in self.names])

    def columns(self, batch: Batch) -> list[Coded]:
        return [batch.by[name] for name in self.names]

    def check_size(self, keys: int) -> None:
        if keys > self.most:
            raise Refusal(
                f"Slicing by {listed(self.names)} would make {keys:,} slices, more than {self.most:,}",
                f"slice by something coarser, or give a higher limit than max_slices={self.most}",
                "max_slices",
            )

    def read_saved(self, key: Any) -> Path:
        return tuple(as_label(value, name) for value, name in zip(key, self.names, strict=True))


class Sliced(Keyed[A], Mapping[Any, A], kind="Sliced"):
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
        if not self._names or not all(isinstance(name, str) for name in self._names):
            raise TypeError(f'by is {quoted(by)}; give the name of what is sliced by, such as "country".')
        if len(set(names := self._names + self._grouping.slice_names)) < len(names):
            raise ValueError(f"The slice names {listed(names)} repeat; give each its own name.")
        self._max_slices = as_size(max_slices, "max_slices")
        self._set_axis(_SliceAxis(self._names, self._max_slices))

    def __getitem__(self, key: Any) -> A:
        with self._lock:
            if (node := self._node(key)) is None:
                raise KeyError(key)
            return self._inside(node)

    def __contains__(self, key: object) -> bool:
        return self._node(key) is not None

    def __iter__(self) -> Iterator[Any]:
        """Keys in order: numbers, then text, then None."""
        with self._lock:
            return iter([key[0] if self._single else key for key in self._sorted_children()])

    def __len__(self) -> int:
        return len(self._tree.children[()])

    def rollup(self, *names: str) -> "Sliced[A]":
        """The slices by some of the names alone, with the others pooled."""
        if not names or not all(name in self._names for name in names):
            raise ValueError(f"Cannot roll up by {quoted(names)}; name some of {listed(self._names)}.")
        rolled = Sliced(self._template._settled(), names[0] if len(names) == 1 else names, self._max_slices)
        kept, width = [self._names.index(name) for name in names], len(self._names)
        with self._lock:
            rolled._take(self._settled(), None, lambda path: (*[path[i] for i in kept], *path[width:]))
        return rolled

    def __repr__(self) -> str:
        return f"Sliced({self._template._kind}, by={listed(self._names)}, slices={len(self):,}, n={self.n:,})"

    def _node(self, key: Any) -> Path | None:
        try:
            node = tuple(map(as_key, key if isinstance(key, tuple) and not self._single else (key,)))
        except (TypeError, ValueError):
            return None
        return node if node in self._tree.children[()] else None

    def _settings(self) -> State:
        by = self._names[0] if self._single else list(self._names)
        return super()._settings() | {"by": by, "max_slices": self._max_slices}
