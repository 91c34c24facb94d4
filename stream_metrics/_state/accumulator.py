"""What every accumulator offers its users, and the wrappers that hold it."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._inputs.batch import Batch, Row
from .mergeable import Mergeable

if TYPE_CHECKING:
    from datetime import datetime

    from .._inputs.labels import Label
    from .leaf import Leaf

    # Where a leaf lies: its key under each slice name, and the start of its step if it has one.
    Place = tuple[dict[str, Label | None], datetime | None]


class Accumulator(Mergeable):
    """Counts of predictions that can be read at any moment, merged and saved."""

    # What a row must bring besides its labels: a key for each of these names, and a time.
    _slice_names: tuple[str, ...] = ()
    _timed = False
    # Whether equal rows may come as one with its repeats, and within how long their times count as equal.
    _takes_repeats = False
    _grain = 0

    @property
    @abstractmethod
    def n(self) -> int:
        """The rows counted."""

    @property
    @abstractmethod
    def skipped(self) -> int:
        """The rows left out for a missing label."""

    @abstractmethod
    def update(self, y_true: Any, y_pred: Any, /, w: float = 1.0) -> None:
        """Count one prediction, with weight `w`."""

    @abstractmethod
    def update_many(self, y_true: Any, y_pred: Any, /, w: Any = None) -> None:
        """Count a batch, whole or not at all. Rows pair by position; `w` holds a weight for each."""

    @abstractmethod
    def revert(self, y_true: Any, y_pred: Any, /, w: float = 1.0) -> None:
        """Undo the `update` that had these arguments."""

    @property
    @abstractmethod
    def _leaf(self) -> "Leaf":
        """The innermost template, or this accumulator itself if it wraps none."""

    @abstractmethod
    def _leaves(self) -> Iterator[tuple["Place", "Leaf"]]:
        """Each innermost accumulator in order, with its place. They are live, so call this on a copy."""

    @abstractmethod
    def _add_row(self, row: Row) -> None: ...

    @abstractmethod
    def _remove_row(self, row: Row) -> None: ...

    @abstractmethod
    def _batch(self, y_true: Any, y_pred: Any, w: Any, at: Any = None, by: Any = None) -> Batch: ...

    @abstractmethod
    def _add_batch(self, batch: Batch) -> None: ...

    def _add_repeated(self, y_true: Any, y_pred: Any, repeats: Any, at: Any = None, by: Any = None) -> None:
        """Count unweighted rows that each occur `repeats` times. See `_takes_repeats`."""
        batch = self._batch(y_true, y_pred, None, at, by)
        batch.repeats = np.ascontiguousarray(repeats, np.int64)
        batch.check_lengths()
        self._add_batch(batch)

    @property
    def _rows(self) -> int:
        """Every row taken, whether or not it is counted."""
        return self.n + self.skipped

    @property
    def _is_empty(self) -> bool:
        return not self._rows

    def _lenient(self) -> Self:
        """An empty one for rows that were accepted before: it skips missing labels, and has no limits."""
        lenient = self.empty()
        lenient._missing = "skip"
        return lenient

    @property
    def _reverts_exactly(self) -> bool:
        """Whether taking a row back would leave just what counting without it gives."""
        return True

    def _advance(self, micros: int) -> None:
        """Move every window inside on to this time."""

    def _settled(self) -> Any:
        """This accumulator with each Rolling inside replaced by its total, so that it can be pooled."""
        return self

    def _pooled(self) -> "Leaf":
        """A copy with every layer removed."""
        pooled = self._leaf.empty()
        with self._lock:
            for _, leaf in self._leaves():
                pooled._absorb(leaf)
        return pooled
