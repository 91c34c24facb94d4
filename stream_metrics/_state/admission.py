"""The checks on new labels: each by its accumulator's rule, and all of one kind with those held."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from .._inputs.labels import Label, check_same_kind
from .._kernels.table import Table
from .accumulator import Accumulator
from .entries import Path
from .store import Labels, Layout, Store

Keys = Mapping[str, tuple[Collection[Any], Collection[Any]]]  # the first parts and the rests, by table
Locate = Callable[[Label, Exception, str], Exception]  # places a refusal at the label's row in a column


class Admitting(Accumulator):
    """The rules are asked once for each label that is new, and never for each row."""

    _layout: Layout

    def _check_label(self, column: str, label: Label, held: Collection[Label]) -> None:
        """Raise ValueError for a label that may not join this column, a few of whose labels are `held`."""

    def _check_tables(self, names: set[str]) -> None:
        """Raise ValueError if these tables may not all have rows."""

    def _check_labels(
        self, new: Labels, held: Labels, locate: Locate | None = None, alone: bool = False
    ) -> None:
        """With `alone`, the labels held count only for their kind."""
        first = self._label_among(held)
        for column, labels in self._of_labels(new).items():
            others = {} if alone else dict(held.get(column, ()))
            for label in labels:
                try:
                    self._check_label(column, label, others)
                    if self._layout.is_class(label):
                        check_same_kind(label, first := label if first is None else first)
                except ValueError as error:
                    raise (locate(label, error, column) if locate else error) from None
                if len(others) < 3 and not alone:
                    others[label] = None

    def _of_labels(self, keys: Labels) -> Labels:
        """Without the columns that only part a table's cells, as the buckets of clusters do."""
        return {name: column for name, column in keys.items() if name in ("y_true", "y_pred")}

    def _label_among(self, labels: Labels) -> Label | None:
        return next(
            (c for column in self._of_labels(labels).values() for c in column if self._layout.is_class(c)),
            None,
        )

    def _admit(self, store: Store, tables: Mapping[str, Table], locate: Locate | None = None) -> None:
        keys = {name: (() if store.grouped else t.firsts, t.rests) for name, t in tables.items()}
        if all(store.tables[name].knows(*parts) for name, parts in keys.items()):
            return
        self._check_tables({name for name, cells in store.tables.items() if cells.rows or name in tables})
        new, held = store.labels(keys), store.sample()
        try:
            self._check_labels(new, held, locate)
        except ValueError:
            if not store.grouped:
                raise
            # Slices need not agree on more than the kind of their labels, until they are pooled.
            self._check_labels(new, held, locate, alone=True)
            for path, own in _by_path(tables).items():
                self._check_labels(store.labels(own), store.sample(path), locate)


def _by_path(tables: Mapping[str, Table]) -> dict[Path, Keys]:
    found: dict[Path, Any] = {}
    for name, table in tables.items():
        for path, rest, _, _ in table.cells():
            found.setdefault(path, {}).setdefault(name, ((), []))[1].append(rest)
    return found
