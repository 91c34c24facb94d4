"""Slices and steps, however they nest, as the axes of one store, and how rows enter it."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Self

from .._inputs.batch import Batch, Row
from .._inputs.labels import Label
from .._inputs.times import check_not_future
from .._kernels.backend import sum_by
from .._kernels.coded import Coded, combined
from .._state.accumulator import Given
from .._state.commit import Steps, commit
from .._state.description import Axis, TimeAxis
from .._state.entries import Path
from .._state.leaf import check_revertible
from .._state.mergeable import Checks
from .parts import CountedParts, RollingParts
from .tree import Clock, Clocks, Tree
from .wrapper import A, Wrapper


class Branching(Wrapper[A]):
    """The outermost wrapper holds all the counts. Those inside it are templates, and lend only their axes."""

    def _set_axis(self, axis: Axis) -> None:
        inner = self._template
        self._axes: tuple[Axis, ...] = (axis, *inner._axes) if isinstance(inner, Branching) else (axis,)
        self._grouping = replace(self._grouping, axes=(axis, *self._grouping.axes))
        # The first template that is not keyed: a leaf, or a Rolling.
        self._base: Any = inner._base if isinstance(inner, Branching) else inner
        self._clear()

    def _clear(self) -> None:
        super()._clear()
        self._tree = Tree(self._axes)
        self._parts: Any = (RollingParts if self._grouping.keeps_rows else CountedParts)(
            self._base, self._lock
        )

    def _reserve(self, rows: Iterable[Row], checks: Checks) -> None:
        paths = set(map(self._path, rows))
        with self._lock:
            commit(self._plan_growth(paths, (), lambda _: 0, checks, list))

    def _grow(self, paths: Iterable[Path], clocks: Clocks) -> None:
        """Enter the paths of counts that are in the store already."""
        commit(self._plan_growth(paths, clocks, lambda _: 0, "none", list))

    def _plan_growth(
        self,
        paths: Iterable[Path],
        clocks: Clocks,
        rows_coming: Callable[[Path], int],
        checks: Checks,
        plan_counts: Callable[[], Steps],
    ) -> Steps:
        """Rows are first counted and then, with all else outside a window, dropped."""
        steps, dropped = self._tree.plan_growth(
            paths, clocks, lambda path: self._parts.rows_under(path) + rows_coming(path), checks == "all"
        )
        steps += plan_counts()
        return [*steps, *self._parts.plan_drop(dropped), self._routes.clear] if dropped else steps

    def _path(self, row: Row) -> Path:
        return sum([axis.key(row) for axis in self._axes], ())

    def _plan_row(self, row: Row, sign: int, checks: Checks) -> Steps:
        path = self._path(row)
        plan_counts: Callable[[], Steps] = partial(self._parts.plan_row, path, row, sign, checks)
        if sign > 0:
            if row.at is not None and checks == "all":
                check_not_future(row.at, self._grouping.max_future)
            if path in self._tree.paths:
                return plan_counts()
            return self._plan_growth([path], (), lambda other: int(other == path), checks, plan_counts)
        if (steps := self._tree.plan_late_revert(path)) is not None:
            self._leaf.empty()._plan_row(row, 1, checks)  # A bad row is refused wherever it lies.
            check_revertible(bool(steps), row)
            return steps
        steps = plan_counts()
        if self._parts.rows_under(path) == 1:
            steps += *self._tree.plan_pruning(path), *self._parts.plan_drop([path]), self._routes.clear
        return steps

    def _learn(self, row: Row, given: Given) -> None:
        if (path := self._path(row)) in self._tree.paths:
            self._parts.learn(self._routes, path, row, given)

    def _plan_batch(self, batch: Batch, checks: Checks) -> Steps:
        if batch.at is not None and checks == "all":
            newest = batch.at.argmax()
            try:
                check_not_future(int(batch.at[newest]), self._grouping.max_future)
            except ValueError as error:
                raise batch.refusal(newest, error) from None
        codes, paths = combined([column for axis in self._axes for column in axis.columns(batch)])
        coming: dict[Path, int] = {}

        def rows_coming(path: Path) -> int:
            if not coming:
                coming.update(
                    zip(paths, sum_by(codes, len(paths), None, batch.repeats)[0].tolist(), strict=True)
                )
            return coming.get(path, 0)

        batch.paths = Coded(codes, paths)
        plan_counts = partial(self._parts.plan_batch, batch, checks)
        steps = self._plan_growth(paths, (), rows_coming, checks, plan_counts)
        # How many rows a Rolling holds when its step leaves depends on their order.
        return self._plan_in_order(batch, checks) if coming and self._grouping.keeps_rows else steps

    def _plan_in_order(self, batch: Batch, checks: Checks) -> Steps:
        after = self.copy()
        for row in batch.rows():
            commit(after._plan_row(row, 1, checks))
        return [partial(vars(self).update, _tree=after._tree, _parts=after._parts), self._routes.clear]

    def _plan_merge(self, other: Self, checks: Checks) -> Steps:
        plan_counts = partial(self._parts.plan_take, other._parts, None, checks)
        clocks = [*other._tree.clocks.items()]
        return self._plan_growth(other._tree.paths, clocks, other._parts.rows_under, checks, plan_counts)

    def _plan_reset(self) -> Steps:
        fresh_tree = partial(vars(self).update, _tree=Tree(self._axes))
        return [*self._parts.plan_drop(None), fresh_tree, self._routes.clear]

    def _advance(self, micros: int) -> None:
        with self._lock:
            axes = {start: axis for start, axis in self._tree.axes.items() if isinstance(axis, TimeAxis)}
            steps = {start: axis.step_at(micros) for start, axis in axes.items() if axis.span is not None}
            nodes = [node for node in self._tree.children if len(node) in steps]
            self._grow((), [(node, Clock(steps[len(node)], steps[len(node)])) for node in nodes])

    def _any_label(self) -> Label | None:
        with self._lock:
            label: Label | None = self._parts.any_label()
            return label

    @property
    def _reverts_exactly(self) -> bool:
        return not self._grouping.timed and bool(self._parts.store.is_exact)
