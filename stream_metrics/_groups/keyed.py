"""Reading a wrapper's slices and steps: pooled, one by one, or some of them."""

from collections.abc import Callable, Collection
from operator import itemgetter
from typing import Any, Self

from .._state.accumulator import Accumulator, FlatCounts
from .._state.commit import commit
from .._state.entries import Path
from .stored import Stored
from .tree import Clock
from .wrapper import A


class Keyed(Stored[A]):
    @property
    def n(self) -> int:
        """The rows counted."""
        with self._lock:
            return self._sizes()[0]

    @property
    def skipped(self) -> int:
        """The rows left out for a missing or an ignored label."""
        with self._lock:
            return self._sizes()[1]

    def total(self) -> A:
        """The parts pooled into a new accumulator: this one without its outer layer."""
        with self._lock:
            settled: Keyed[A] = self._settled()
            return settled._inside(None)

    def pooled(self) -> Any:
        """A new accumulator with the rows of all the slices and steps, and none of the wrappers."""
        with self._lock:
            current = self._current()
            return current._parts.part(current._tree.paths)

    def _sizes(self) -> tuple[int, int]:
        """The rows counted, and those skipped."""
        if (
            self._base._grouping.timed
        ):  # The windows lie inside Rollings, and meet only once those are settled.
            return self._settled()._sizes()  # type: ignore[no-any-return]
        (rows, skipped), (stale, stale_skipped) = map(self._parts.sizes, (None, self._tree.stale))
        return rows - stale, skipped - stale_skipped

    def _current(self) -> "Keyed[Any]":
        """As readers see it: settled, and with every slice's window as of the newest step. It may be this."""
        current: Keyed[Any] = self._settled()
        if current._tree.stale:
            current = current.copy()
            current._grow((), [*current._tree.lagging.items()])
        return current

    def _under(self, paths: Collection[Path]) -> Self:
        part, tree, inner = self.empty(), self._tree, dict[Path, list[Path]]()
        for path in paths:
            inner.setdefault(path[: tree.width], []).append(path[tree.width :])
        commit(part._parts.plan_take(self._parts, {path: path for path in inner}, "none"))
        part._parts.narrow(inner)
        # A window keeps its time, but cannot tell which of its expired rows were chosen.
        nodes = {path[:start] for path in inner for start in tree.axes} | {()}
        steps = {node: clock.newest for node, clock in (tree.clocks | tree.lagging).items() if node in nodes}
        part._grow(inner, [(node, Clock(step, step)) for node, step in steps.items()])
        return part

    def _flat_counts(self) -> FlatCounts:
        current = self._current()
        return FlatCounts(self._leaf.empty(), current._parts.store, list(current._tree.paths), current._axes)

    def _inside(self, node: Path | None) -> A:
        """A new accumulator like the template, with what lies under one of the outermost keys, or all."""
        if not isinstance(self._template, Keyed):
            part: A = self._parts.part(self._tree.paths if node is None else [node])
            return part
        inner = self._template.empty()
        inner._take(self, node, itemgetter(slice(self._axes[0].width, None)))
        return inner

    def _take(self, other: "Keyed[Any]", node: Path | None, moved: Callable[[Path], Path]) -> None:
        """Fill a new wrapper with what another has under a node or, if it keeps no rows, below its root."""
        tree = other._tree
        if node is None:
            commit(self._parts.plan_take(other._parts, moved, "none"))
            paths, nodes = self._parts.store.paths(), [inner for inner in tree.clocks if inner]
        else:
            below, nodes = tree.under(node)
            commit(
                self._parts.plan_take(other._parts, moves := {path: moved(path) for path in below}, "none")
            )
            paths = moves.values()
        clocks = [
            (moved(inner), held[inner])
            for held in (tree.clocks, tree.lagging)
            for inner in nodes
            if inner in held
        ]
        self._grow(paths, clocks)

    @property
    def _expired(self) -> int:
        with self._lock:
            return sum(clock.expired for clock in self._current()._tree.clocks.values())

    def _settled(self) -> Any:
        if not self._grouping.keeps_rows:
            return self
        settled: Keyed[Any] = self._around(self._template._settled())
        with self._lock:
            settled._grow((), [*self._tree.clocks.items()])
            for path, rolling in self._parts.held.items():
                settled._graft(path, rolling._settled())
        return settled

    def _graft(self, node: Path, inner: Accumulator) -> None:
        if isinstance(inner, Keyed):
            self._take(inner, (), node.__add__)
        else:
            self._parts.put(node, inner)
            self._grow([node], ())
