"""The seam's verbs in terms of an accumulator's private members. seam.py says what each does."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from .._inputs.batch import Batch, Row, Values
from .._inputs.labels import Label
from .._inputs.readers import ABSENT
from .accumulator import Accumulator, FlatCounts
from .leaf import Leaf
from .readings import Readings


class Handle:
    __slots__ = ("_of",)

    def __init__(self, accumulator: Accumulator) -> None:
        self._of = accumulator

    def template(self) -> Leaf:
        return self._of._leaf.empty()

    def around(self, leaf: Accumulator) -> Accumulator:
        return self._of._with_leaf(leaf)

    def held(self) -> AbstractContextManager[None]:
        return self._of._lock

    def named(
        self, y_true: object, y_pred: object, score: object, cluster: object = ABSENT
    ) -> dict[str, Any]:
        return self._of._named(y_true, y_pred, score, cluster)

    def read_values(self, given: Values) -> Values:
        leaf = self._of._leaf
        if not leaf._is_skipped(values := leaf._read_values(given)):
            for column, labels in leaf._labels_of(values).items():
                leaf._check_labels({column: labels}, {})
        return values

    def read_batch(
        self, columns: Values, w: object = None, *, at: object = None, by: object = None, count: object = None
    ) -> Batch:
        return self._of._batch(columns, w, at, by, count)

    def add_row(self, row: Row, capped: bool = True) -> None:
        self._of._add_row(row, capped)

    def remove_row(self, row: Row) -> None:
        self._of._remove_row(row)

    def add_batch(self, batch: Batch, capped: bool = True) -> None:
        self._of._add_batch(batch, capped)

    def absorb(self, other: Accumulator, checked: bool = True) -> None:
        self._of._absorb(other, "labels" if checked else "none")

    def reserve(self, places: Iterable[tuple[int, Sequence[Label | None]]], capped: bool = True) -> None:
        names = self._of._grouping.slice_names
        rows = (Row({}, 1.0, at, dict(zip(names, keys, strict=True))) for at, keys in places)
        self._of._reserve(rows, "all" if capped else "none")

    def advance(self, micros: int) -> None:
        self._of._advance(micros)

    def packed(self) -> bytes:
        return self._of._packed()

    def fill(self, packed: bytes) -> None:
        self._of._fill(packed)

    @property
    def rows(self) -> int:
        return self._of._rows

    @property
    def expired(self) -> int:
        return self._of._expired

    def any_label(self) -> Label | None:
        return self._of._any_label()

    def readings(self, pos_label: Label | None = None) -> Readings:
        leaf = self._of if isinstance(self._of, Leaf) else self._of.pooled()
        return leaf._readings(leaf, pos_label)

    def counts(self) -> FlatCounts:
        return self._of._flat_counts()
