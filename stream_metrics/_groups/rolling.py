"""The last so many rows."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Self

import numpy as np

from .._inputs.batch import Batch, Row
from .._inputs.labels import Label, check_same_kind
from .._inputs.times import as_time
from .._inputs.weights import as_size, as_weight
from .._state.leaf import Leaf, check_revertible
from .._state.saved import State, from_dict
from .wrapper import A, Wrapper

if TYPE_CHECKING:
    from .._state.accumulator import Place


class Rolling(Wrapper[A], kind="Rolling"):
    """The last `size` rows, skipped ones too. Workers share no order, so it does not merge; its total does.

    >>> from stream_metrics import ConfusionMatrix
    >>> rolling = Rolling(ConfusionMatrix(), size=2)
    >>> rolling.update_many([1, 1, 1], [0, 1, 1])
    >>> rolling.total().recall(), rolling.n
    (1.0, 2)
    """

    def __init__(self, template: A, size: int) -> None:
        super().__init__(template)
        if template._settled() is not template:
            raise ValueError("One Rolling cannot hold another; keep the one with the smaller size.")
        self._size = as_size(size, "size")
        self._takes_repeats = False
        # Rows once skipped stay held under any policy, so the running count must take them.
        self._skipping: A = from_dict(self._template.to_dict(), "skip")
        self._clear()

    @property
    def n(self) -> int:
        """The rows counted."""
        with self._lock:
            return self._settled().n

    @property
    def skipped(self) -> int:
        """The rows left out for a missing label."""
        with self._lock:
            return self._settled().skipped

    def total(self) -> A:
        """A new accumulator with just the rows held."""
        with self._lock:
            total = self._template.empty()
            total._absorb(self._settled())
            return total

    def __repr__(self) -> str:
        return f"Rolling({self._template._kind}, size={self._size:,}, n={self.n:,})"

    def _clear(self) -> None:
        super()._clear()
        self._held: deque[Row] = deque()
        self._running = self._skipping.empty()
        self._gave_back = False
        # A window inside does not know the labels of its late rows, which are held here all the same.
        self._late_label: Label | None = None

    @property
    def _rows(self) -> int:
        return len(self._held)

    def _any_label(self) -> Label | None:
        return self._running._any_label() if self._late_label is None else self._late_label

    def _check_mergeable(self) -> None:
        raise TypeError(
            "A Rolling does not merge, as its rows have no order across workers; merge its total()."
        )

    def _settled(self) -> A:
        with self._lock:
            # A coarse histogram or a window remembers rows that it gave back, so it is counted afresh.
            if self._gave_back and not self._running._reverts_exactly:
                self._recount()
            self._gave_back = False
            return self._running if self._held else self._template.empty()

    def _recount(self) -> None:
        recounted = self._template._lenient()
        for row in self._held:
            recounted._add_row(row)
        self._running = self._skipping.empty()
        self._running._absorb(recounted)

    def _leaves(self) -> Iterator[tuple["Place", Leaf]]:
        return self._settled()._leaves()

    def _advance(self, micros: int) -> None:
        self._settled()._advance(micros)

    def _plain(self, row: Row) -> Row:
        """The row in its one spelling, holding nothing that its caller could still change."""
        at, by = row.at if self._timed else None, {name: row.by[name] for name in self._slice_names}
        return Row(*self._leaf._read_row(row.y_true, row.y_pred), row.w, at, by)

    def _add_row(self, row: Row) -> None:
        row = self._plain(row)
        label = None
        if self._timed or row.y_true is None or row.y_pred is None:
            checked = self._leaf.empty()
            checked._add_row(row)  # Refuses a missing label unless the policy is to skip.
            check_same_kind(label := checked._any_label(), self._any_label())
        self._running._add_row(row)
        self._hold([row], label)

    def _remove_row(self, row: Row) -> None:
        row = self._plain(row)
        age = next((age for age, held in enumerate(reversed(self._held)) if held == row), -1)
        check_revertible(age >= 0, row.y_true, row.y_pred, row.w)
        self._give_back([row])
        del self._held[-1 - age]
        if not self._held:
            self._late_label = None

    def _add_batch(self, batch: Batch) -> None:
        checked = self._leaf.empty()
        checked._add_batch(batch)  # Rows that go at once are checked too.
        label, held = checked._any_label(), self._any_label()
        batch.check_labels([] if label is None else [label], lambda new: check_same_kind(new, held))
        last = batch[-self._size :]
        self._running._add_batch(last)
        weights = repeat(1.0) if last.w is None else last.w.tolist()
        times = last.at.tolist() if self._timed and last.at is not None else repeat(None)
        keys = {name: last.by[name].tolist() for name in self._slice_names}
        by = ({name: column[row] for name, column in keys.items()} for row in range(len(last)))
        self._hold(list(map(Row, last.y_true.tolist(), last.y_pred.tolist(), weights, times, by)), label)

    def _check_absorb(self, other: Self) -> None:
        super()._check_absorb(other)
        self._running._check_absorb(other._running)

    def _absorb(self, other: Self) -> None:
        """Take the other's rows as the newer ones."""
        self._running._absorb(other._running)
        self._gave_back |= other._gave_back
        self._hold(other._held, other._late_label)

    def _hold(self, rows: Sequence[Row], label: Label | None) -> None:
        if self._timed and label is not None:
            self._late_label = label
        self._held.extend(rows)
        self._give_back([self._held.popleft() for _ in range(len(self._held) - self._size)])

    def _give_back(self, rows: list[Row]) -> None:
        self._gave_back |= bool(rows)
        for row in rows:
            self._running._remove_row(row)

    def _settings(self) -> State:
        return super()._settings() | {"size": self._size}

    def _counts(self) -> State:
        with self._lock:
            return {"rows": [[*row[:4], list(row.by.values())] for row in self._held]}

    def _restore(self, counts: State) -> None:
        for y_true, y_pred, w, at, keys in counts["rows"]:
            time = as_time(np.datetime64(at, "us")) if self._timed else None
            by = self._read_keys(keys) if keys else {}
            self._held.append(self._plain(Row(y_true, y_pred, as_weight(w), time, by)))
        if len(self._held) > self._size:
            raise ValueError("it holds more rows than its size")
        self._recount()
        if self._timed:
            checked = self._leaf._lenient()
            for row in self._held:
                checked._add_row(row)
            self._late_label = checked._any_label()
