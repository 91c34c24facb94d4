"""What a wrapper holds under its paths: counts in one flat store, or else a Rolling for each."""

from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import Any, Self

from .._inputs.batch import Batch, Row
from .._inputs.labels import Label, check_same_kind
from .._kernels.backend import Guard, Routes, partition
from .._state.accumulator import Given
from .._state.commit import Steps, commit, removal
from .._state.entries import Delta, Path
from .._state.leaf import Leaf
from .._state.mergeable import Checks
from .._state.packing import Packer, Unpacker
from .._state.store import SKIPPED, WEIGHTLESS, Moves, Store
from .rolling import Rolling, check_kind


class CountedParts:
    def __init__(self, template: Leaf, guard: Guard) -> None:
        self.template, self.store = template, Store(template._layout, guard, grouped=True)

    def sizes(self, paths: Collection[Path] | None) -> tuple[int, int]:
        """The rows counted, and those skipped, under these paths or all."""

        def rows_in(name: str) -> int:
            cells = self.store.tables[name]
            return cells.rows if paths is None else sum(map(cells.rows_under, paths))

        return sum(map(rows_in, (*self.store.layout.rows, WEIGHTLESS))), rows_in(SKIPPED)

    def narrow(self, inner: Mapping[Path, Collection[Path]]) -> None:
        """For a new wrapper: keep only these paths within each part, where the parts have any."""

    def rows_under(self, path: Path) -> int:
        return self.store.rows_under(path)

    def any_label(self) -> Label | None:
        return self.template._label_among(self.store.sample())

    def part(self, paths: Iterable[Path]) -> Any:
        """A new accumulator with the counts under these paths, pooled."""
        return self.template._part_of(self.store, paths)

    def plan_row(self, path: Path, row: Row, sign: int, checks: Checks) -> Steps:
        return self.template._plan_row_in(self.store, path, row, sign)

    def plan_batch(self, batch: Batch, checks: Checks) -> Steps:
        return self.template._plan_batch_in(self.store, batch)

    def plan_take(self, other: Self, moves: Moves | None, checks: Checks) -> Steps:
        return self.template._plan_delta(self.store, self.store.taken(other.store, moves), checks)

    def put(self, path: Path, part: Any) -> None:
        """For filling a new wrapper, whose parts need only agree on the kind of their labels."""
        check_same_kind(part._any_label(), self.any_label())
        commit(self.store.plan(self.store.taken(part._store, {(): path})))

    def plan_drop(self, paths: Collection[Path] | None) -> Steps:
        return self.store.plan_drop(paths)

    def learn(self, routes: Routes, path: Path, row: Row, given: Given) -> None:
        self.template._learn_in(self.store, path, routes, row, given)

    def pack(self, packer: Packer) -> Any:
        return self.store.pack(packer)

    def unpacked(self, packed: Any, unpacker: Unpacker) -> tuple[list[Path], Delta]:
        """The paths that `pack` gave, and what `plan_unpacked` takes."""
        delta = self.store.unpacked(packed, unpacker)
        return [path for table in delta.tables.values() for path in table.firsts], delta

    def plan_unpacked(self, delta: Delta, checks: Checks) -> Steps:
        return self.template._plan_delta(self.store, delta, checks)


class RollingParts:
    """The methods are those of CountedParts. A Rolling is never pooled, so each path has one source."""

    def __init__(self, template: Rolling[Any], guard: Guard) -> None:
        self.template, self.held = template, dict[Path, Rolling[Any]]()

    def sizes(self, paths: Collection[Path] | None) -> tuple[int, int]:
        parts = [self.held[path] for path in (self.held if paths is None else paths)]
        return sum(part.n for part in parts), sum(part.skipped for part in parts)

    def narrow(self, inner: Mapping[Path, Collection[Path]]) -> None:
        self.held = {path: part._under(inner[path]) for path, part in self.held.items()}

    def rows_under(self, path: Path) -> int:
        return self.held[path]._rows if path in self.held else 0

    def any_label(self) -> Label | None:
        labels = (part._any_label() for part in self.held.values())
        return next((label for label in labels if label is not None), None)

    def part(self, paths: Iterable[Path]) -> Any:
        (path,) = paths
        return self.held[path].copy()

    def plan_row(self, path: Path, row: Row, sign: int, checks: Checks) -> Steps:
        part, leaf = self._part(path), self.template._leaf
        if sign > 0 and (label := leaf._label_in(row)) is not None and part._any_label() is None:
            check_same_kind(label, self.any_label())
        return [*part._plan_row(row, sign, checks), partial(self.held.__setitem__, path, part)]

    def plan_batch(self, batch: Batch, checks: Checks) -> Steps:
        assert batch.paths is not None and batch.paths.values is not None
        check_kind(self.template._leaf, batch, self.any_label())
        order, ends = partition(batch.paths.codes, len(batch.paths.values))
        steps: Steps = []
        for path, start, end in zip(batch.paths.values, [0, *ends], ends, strict=False):
            part, rows = self._part(path), batch[order[start:end]]
            steps += *part._plan_batch(rows, checks), partial(self.held.__setitem__, path, part)
        return steps

    def plan_take(self, other: Self, moves: Mapping[Path, Path] | None, checks: Checks) -> Steps:
        moves = {path: path for path in other.held} if moves is None else moves
        return [partial(self.held.update, {to: other.held[path].copy() for path, to in moves.items()})]

    def put(self, path: Path, part: Any) -> None:
        if (label := part._any_label()) is not None:
            check_same_kind(label, self.any_label())
        self.held[path] = part

    def plan_drop(self, paths: Collection[Path] | None) -> Steps:
        return [removal(self.held, self.held if paths is None else paths)]

    def learn(self, routes: Routes, path: Path, row: Row, given: Given) -> None:
        self.held[path]._routes = routes  # So that it can end those that lead to it.
        self.held[path]._learn(row, given)

    def pack(self, packer: Packer) -> Any:
        return [[path, part._counts()] for path, part in self.held.items()]

    def unpacked(self, packed: Any, unpacker: Unpacker) -> tuple[list[Path], dict[Path, Rolling[Any]]]:
        parts = {tuple(path): self.template.empty() for path, _ in packed}
        for path, counts in packed:
            parts[tuple(path)]._restore(counts)
        return list(parts), parts

    def plan_unpacked(self, parts: dict[Path, Rolling[Any]], checks: Checks) -> Steps:
        return [partial(self.held.update, {path: part.copy() for path, part in parts.items()})]

    def _part(self, path: Path) -> Rolling[Any]:
        return self.held[path] if path in self.held else self.template.empty()
