"""The protocol of the accumulators that do the counting, and all that follows from it."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from inspect import signature
from typing import Any, Self

import numpy as np

from .._errors import BadOption, BadRow, listed, quoted
from .._formulas.metric import split_name, suggestions
from .._inputs.batch import Batch, Row
from .._inputs.labels import Label, label_list
from .._inputs.tables import keys_of
from .._kernels.backend import Guard
from .._kernels.fixed_point import ONE, from_units
from .._kernels.table import Table
from .accumulator import FlatCounts, Given, in_order
from .admission import Locate
from .bins import Ranking, ranking
from .commit import Steps, commit
from .entries import Count, Delta, Entry, Path, Score
from .generic import restore_store, store_to_state
from .mergeable import Checks
from .packing import Packer, Unpacker
from .readings import Readings
from .saved import Missing, State, check_missing_policy, whole
from .screening import Screening
from .store import SKIPPED, WEIGHTLESS, Layout, Store


class Leaf(Screening):
    """A subclass says which columns it takes, where it counts a row, and which metrics it offers.

    Rows without a label or without weight never reach it. Updating, reverting, merging, saving, slices and
    windows all follow from `_entries`.
    """

    _metric_names: tuple[str, ...]
    # What reports, plots and the exporter show of it: by default, the metrics that need no argument.
    _readings: type[Readings] = Readings
    _pos_label: Label | None = None  # as it was given
    _positive: Label = 1  # the class that a high score speaks for
    # Whether `_entries` hands a score on as it came, so that rows with the same labels go the same way.
    _passes_scores_on = False
    # Where a row is counted that has no label, and one that has no weight.
    _uncounted: Mapping[str, Sequence[Count]] = {name: [Count(name)] for name in (SKIPPED, WEIGHTLESS)}

    def __init__(self, layout: Layout, missing: Missing = "raise", ignore: Any = None) -> None:
        check_missing_policy(missing)
        self._layout, self._missing = layout.with_uncounted(), missing
        self._ignored = frozenset(() if ignore is None else label_list(ignore, "ignore"))
        self._is_routable = self._passes_scores_on or all(r.labels for r in self._inputs.values())
        self._is_routable &= (
            "cluster" not in self._inputs and type(self)._could_give_back is Leaf._could_give_back
        )
        self._clear()

    @abstractmethod
    def _entries(self, *args: Any, **values: Any) -> Sequence[Entry]:
        """What a row adds. It takes the `_inputs` by name: one value of each, or a column of each."""

    def _batch_entries(self, *args: Any, **columns: Any) -> Iterable[Entry]:
        """For an accumulator whose `_entries` cannot serve columns too."""
        return self._entries(**columns)

    def _own_settings(self) -> State:
        """The constructor's arguments but `missing` and `ignore`, as JSON values."""
        return {}

    def _could_give_back(self, store: Store, path: Path, row: Row) -> bool:
        """For an accumulator with counts that no entry shows: whether they cover this row too."""
        return True

    @property
    def n(self) -> int:
        """The rows counted."""
        with self._lock:
            return self._weighed_rows + self._store.tables[WEIGHTLESS].rows

    @property
    def skipped(self) -> int:
        """The rows left out for a missing or an ignored label."""
        return self._store.tables[SKIPPED].rows

    def get(self, name: str, **options: Any) -> Any:
        """A metric by any of its names. ``"macro_f1"`` is short for ``"f1", average="macro"``."""
        main_name, implied = split_name(name)
        if main_name not in self._metric_names:
            near = listed(suggestions(name, self._metric_names), 40)
            raise ValueError(f"The {self._kind} has no metric {quoted(name)}; try {near}.")
        method = getattr(self, main_name)
        try:
            return method(**implied, **options)
        except TypeError:
            _check_options(name, method, implied, options)
            raise

    def pooled(self) -> Self:
        """A new accumulator with the rows of all the slices and steps, and none of the wrappers."""
        return self.copy()

    def _cells_of(self, table: str) -> list[tuple[tuple[Label, ...], int, float]]:
        """The labels, rows and weight of each cell of a table, in the order of the labels."""
        held = self._store.tables[table].table()
        columns = [column.tolist() for column in keys_of(held, len(self._layout.tables[table]))]
        keys = zip(*columns, strict=True) if columns else [()] * len(held.rows)
        cells = zip(keys, held.rows.tolist(), map(from_units, held.units()), strict=True)
        return sorted(cells, key=lambda cell: in_order(cell[0]))

    def _ranking_of(self, *name: Any) -> Ranking:
        """A histogram's bins, by its name and, if there is one for each, its label."""
        return ranking(self._store.bins(name))

    def _clear(self) -> None:
        super()._clear()
        self._store = Store(self._layout, self._lock)

    @property
    def _leaf(self) -> "Leaf":
        return self

    def _flat_counts(self) -> FlatCounts:
        store = Store(self._layout, Guard(), grouped=True)
        commit(store.plan(store.taken(self._store, {(): ()})))
        return FlatCounts(self.empty(), store, [()], ())

    @property
    def _weighed_rows(self) -> int:
        return self._store.weighed_rows

    @property
    def _weighted(self) -> bool:
        """Whether the weights differ from the rows anywhere, so that intervals are refused."""
        with self._lock:
            tables, histograms = self._store.tables.values(), self._store.histograms.get((), {}).values()
            uneven = (c.rows and (c.units != c.rows * ONE or c.table().weight is not None) for c in tables)
            return any(uneven) or any(bins.table()[2] is not None for bins in histograms)

    @property
    def _reverts_exactly(self) -> bool:
        return self._store.is_exact

    def _any_label(self) -> Label | None:
        with self._lock:
            return self._label_among(self._store.sample())

    def _row_entries(self, row: Row) -> Sequence[Entry]:
        if self._is_skipped(row.values):
            return self._uncounted[SKIPPED]
        return self._entries(**row.values) if row.w else self._uncounted[WEIGHTLESS]

    def _plan_row(self, row: Row, sign: int, checks: Checks) -> Steps:
        return self._plan_row_in(self._store, (), row, sign)

    def _plan_row_in(self, store: Store, path: Path, row: Row, sign: int) -> Steps:
        entries = self._row_entries(row)
        if sign < 0:
            is_counted = entries not in self._uncounted.values()
            found = store.holds(path, entries, row.w)
            check_revertible(found and (not is_counted or self._could_give_back(store, path, row)), row)
        elif new := store.new_cells(path, entries):
            self._admit(store, new)
        return store.plan_entries(path, entries, row.w, sign)

    def _plan_batch(self, batch: Batch, checks: Checks) -> Steps:
        return self._plan_batch_in(self._store, batch)

    def _plan_batch_in(self, store: Store, batch: Batch, **absent: None) -> Steps:
        if (unscored := self._unscored_rows(batch)) is not None:
            # Each part names the tables once, so they meet in a store of their own.
            both, rest = Store(self._layout, Guard(), store.grouped), batch[np.flatnonzero(unscored)]
            rest = replace(rest, columns={name: c for name, c in rest.columns.items() if name != "score"})
            if not unscored.all():
                commit(self._plan_batch_in(both, batch[np.flatnonzero(~unscored)]))
            commit(self._plan_batch_in(both, rest, score=None))
            return self._plan_delta(store, store.taken(both), "all", batch.refusal_of)
        delta, unweighed = Delta(), self._layout.unweighed

        def set_aside(reason: str, mask: Any) -> None:
            delta.add([Count(entry.table, rows=mask) for entry in self._uncounted[reason]], batch, unweighed)

        if (skipped := self._skipped_rows(batch)) is not None:
            set_aside(SKIPPED, skipped)
            batch = batch[np.flatnonzero(~skipped)]
        try:
            for name, column in batch.columns.items():
                if check := self._inputs[name].check:
                    check(column)
        except BadRow as bad:
            raise batch.refusal(bad.row, bad.error or bad) from None
        if batch.w is not None and batch.has_zero_weights and (weightless := batch.w == 0).any():
            set_aside(WEIGHTLESS, weightless)
            if batch.sums is not None or not self._layout.weighs_all:
                batch = batch[np.flatnonzero(~weightless)]
        if len(batch):
            delta.add(self._batch_entries(**batch.columns, **absent), batch, unweighed)
        return self._plan_delta(store, delta, "all", batch.refusal_of)

    def _plan_delta(self, store: Store, delta: Delta, checks: Checks, locate: Locate | None = None) -> Steps:
        if checks != "none":
            self._admit(store, delta.tables, locate)
        return store.plan(delta)

    def _plan_merge(self, other: Self, checks: Checks) -> Steps:
        return self._plan_delta(self._store, self._store.taken(other._store), checks)

    def _plan_reset(self) -> Steps:
        return self._store.plan_drop()

    def _part_of(self, store: Store, paths: Iterable[Path]) -> Self:
        """A new one like this with the counts under these paths of a wrapper's store, pooled."""
        part = self.empty()
        commit(part._store.plan(part._store.taken(store, dict.fromkeys(paths, ()))))
        return part

    def _add_table(self, name: str, table: Table) -> None:
        """For filling a new accumulator. The labels are checked."""
        if len(table.rows):
            commit(self._plan_delta(self._store, Delta({name: table}), "all"))

    def _add_uncounted(self, skipped: int, weightless: int) -> None:
        for name, rows in ((SKIPPED, skipped), (WEIGHTLESS, weightless)):
            if rows:
                self._store.tables[name].add((), (), rows, rows * ONE)

    def _learn(self, row: Row, given: Given) -> None:
        self._learn_in(self._store, (), self._routes, row, given)

    def _learn_in(self, store: Store, path: Path, routes: Any, row: Row, given: Given) -> None:
        entries = self._row_entries(row)
        scores = [entry for entry in entries if isinstance(entry, Score)]
        if len(scores) <= 1 and None not in row.values.values() and entries not in self._uncounted.values():
            cells = [
                (store.tables[e.table], *store.cell_of(path, e), e.table not in self._layout.unweighed)
                for e in entries
                if isinstance(e, Count)
            ]
            bins, positive = (
                (store.bins(scores[0].name, path), scores[0].positive) if scores else (None, False)
            )
            routes.learn(*given, cells, bins, positive, None, None)

    def _settings(self) -> State:
        ignored = sorted(self._ignored, key=lambda label: (isinstance(label, str), label))
        return self._own_settings() | ({"ignore": ignored} if ignored else {})

    def _arguments(self) -> State:
        return self._settings() | {"missing": self._missing}

    @classmethod
    def _from_settings(cls, settings: State, missing: Missing) -> Self:
        return cls(**settings, missing=missing)

    def _own_counts(self) -> State:
        """The tables and histograms. The kinds that have a format of their own override this pair."""
        return store_to_state(self._store)

    def _restore_own(self, counts: State) -> None:
        for name, table in restore_store(self._store, counts).items():
            self._add_table(name, table)

    def _counts(self) -> State:
        with self._lock:
            return {"n": self.n, "skipped": self.skipped, **self._own_counts()}

    def _restore(self, counts: State) -> None:
        self._restore_own(counts)
        weightless = whole(counts["n"], self._weighed_rows) - self._weighed_rows
        self._add_uncounted(whole(counts["skipped"]), weightless)

    def _pack(self, packer: Packer) -> Any:
        with self._lock:
            return self._store.pack(packer)

    def _unpack(self, packed: Any, unpacker: Unpacker) -> None:
        commit(self._store.plan(self._store.unpacked(packed, unpacker)))


def _check_options(name: str, method: Any, implied: State, options: State) -> None:
    try:
        signature(method).bind(**implied, **options)
    except TypeError as error:
        takes = [option for option in signature(method).parameters if option not in implied]
        remedy = f"it takes {listed(takes)}" if takes else "it takes no options"
        raise BadOption(
            f"Cannot read {quoted(name)} with these options ({error})", remedy, "options"
        ) from None


def check_revertible(counted: bool, row: Row) -> None:
    if not counted:
        raise ValueError(
            f"Cannot revert ({listed(row.values.values())}, w={row.w}): no such row is counted, so a count "
            "would go below zero. Revert a row once, with the arguments that its update had."
        )
