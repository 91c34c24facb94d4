"""A wrapper that keeps one accumulator for each key: a slice, or a step of time."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._inputs.batch import Batch, Row
from .._inputs.labels import Label, check_same_kind
from .._state.leaf import check_revertible
from .._state.saved import State
from .wrapper import A, Wrapper

K = TypeVar("K")


class Keyed(Wrapper[A], Generic[K, A]):
    """New rows are counted apart and checked against every part before any part changes."""

    @abstractmethod
    def _check_new_keys(self, keys: Collection[K]) -> None:
        """Raise if parts for these keys, which have none yet, would be too many."""

    @abstractmethod
    def _sorted_keys(self) -> list[K]: ...

    @abstractmethod
    def _read_saved_key(self, key: Any) -> K: ...

    def _clear(self) -> None:
        super()._clear()
        self._parts: dict[K, A] = {}

    @property
    def n(self) -> int:
        """The rows counted."""
        return self._sum(lambda part: part.n)

    @property
    def skipped(self) -> int:
        """The rows left out for a missing label."""
        return self._sum(lambda part: part.skipped)

    @property
    def _rows(self) -> int:
        return self._sum(lambda part: part._rows)

    @property
    def _is_empty(self) -> bool:
        return not self._parts

    def _lenient(self) -> Self:
        lenient = super()._lenient()
        lenient._template = self._template._lenient()
        return lenient

    def _sum(self, count: Callable[[A], int]) -> int:
        with self._lock:
            return sum(map(count, self._parts.values()))

    def total(self) -> A:
        """The parts pooled into a new accumulator: this one without its outer layer."""
        pooled: A = self._template._settled().empty()
        with self._lock:
            for part in self._parts.values():
                pooled._absorb(part._settled())
        return pooled

    def _any_label(self) -> Label | None:
        labels = (part._any_label() for part in self._parts.values())
        return next((label for label in labels if label is not None), None)

    def _add_row_to(self, key: K, row: Row) -> None:
        part = self._parts.get(key)
        if part is not None and part._any_label() is not None:
            part._add_row(row)  # It has labels, so it tells text from numbers by itself.
            return
        fresh = self._template.empty()
        fresh._add_row(row)
        self._take({key: fresh})

    def _remove_row_from(self, key: K, row: Row) -> None:
        check_revertible(key in self._parts, row.y_true, row.y_pred, row.w)
        self._parts[key]._remove_row(row)
        if self._parts[key]._is_empty:
            del self._parts[key]

    def _add_batch_to(self, keys: list[K], codes: NDArray[np.int32], batch: Batch) -> None:
        """Row i goes to ``keys[codes[i]]``."""
        self._check_new_keys([key for key in keys if key not in self._parts])
        fresh = {key: self._template.empty() for key in keys}
        # Columns that the parts have no use for are not carried along.
        by = {name: batch.by[name] for name in self._template._slice_names}
        batch = replace(batch, at=batch.at if self._template._timed else None, by=by)
        for part, rows in zip(fresh.values(), batch.split(codes, len(keys)), strict=True):
            part._add_batch(rows)
        batch.check_labels(*self._labels_and_rule(fresh))
        self._take(fresh)

    def _take(self, fresh: Mapping[K, A]) -> None:
        """Check and join parts that nobody else holds."""
        self._check_parts(fresh)
        for key, part in fresh.items():
            if self._parts.setdefault(key, part) is not part:
                self._parts[key]._absorb(part)

    def _check_parts(self, parts: Mapping[K, A]) -> None:
        self._check_new_keys([key for key in parts if key not in self._parts])
        self._check_labels(parts)
        for key, part in parts.items():
            if key in self._parts:
                self._parts[key]._check_absorb(part)

    def _check_labels(self, parts: Mapping[K, A]) -> None:
        labels, rule = self._labels_and_rule(parts)
        for label in labels:
            rule(label)

    def _labels_and_rule(self, parts: Mapping[K, A]) -> tuple[list[Label], Callable[[Label], None]]:
        """A label of each part, and the check that it is of the kind held, or else of the first one's."""
        samples = [self._any_label(), *(part._any_label() for part in parts.values())]
        labels = list(dict.fromkeys(label for label in samples if label is not None))
        return labels, lambda label: check_same_kind(label, labels[0])

    def _check_absorb(self, other: Self) -> None:
        self._check_parts(other._parts)

    def _absorb(self, other: Self) -> None:
        for key, part in other._parts.items():
            self._part(key)._absorb(part)

    def _part(self, key: K) -> A:
        if key not in self._parts:
            self._parts[key] = self._template.empty()
        return self._parts[key]

    @property
    def _reverts_exactly(self) -> bool:
        return not self._timed and all(part._reverts_exactly for part in self._parts.values())

    def _advance(self, micros: int) -> None:
        for part in self._parts.values():
            part._advance(micros)

    def _settled(self) -> Self:
        template = self._template._settled()
        if template is self._template:
            return self
        settled = self.copy()
        settled._template, settled._parts = (
            template,
            {key: part._settled() for key, part in self._parts.items()},
        )
        return settled

    def _counts(self) -> State:
        with self._lock:
            keys = self._sorted_keys()
            parts = [self._parts[key]._counts() for key in keys]
        return {"keys": [list(key) if isinstance(key, tuple) else key for key in keys], "parts": parts}

    def _restore(self, counts: State) -> None:
        # No cap on the keys here: a total may hold more than an update could add, and must load.
        for key, saved in zip(counts["keys"], counts["parts"], strict=True):
            part = self._parts[self._read_saved_key(key)] = self._template.empty()
            part._restore(saved)
            if part._is_empty:
                raise ValueError("it has a part without rows")
        self._check_labels(self._parts)
