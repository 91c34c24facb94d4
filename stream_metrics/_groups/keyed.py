"""Slices and steps, however they nest, as the axes of one store."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from .._inputs.batch import Batch, Row
from .._inputs.labels import Label
from .._inputs.times import check_not_future
from .._kernels.backend import sum_by
from .._kernels.coded import Coded, combined
from .._state.accumulator import Accumulator, Given, Place, in_order
from .._state.commit import Steps, commit
from .._state.entries import Path
from .._state.leaf import Leaf, check_revertible
from .._state.mergeable import Checks
from .._state.packing import Packer, Unpacker
from .._state.saved import State, whole
from .parts import CountedParts, RollingParts
from .tree import Axis, Clock, Clocks, Tree
from .wrapper import A, Wrapper


class _Arrival(NamedTuple):
    """Counts that were unpacked. Most are just merged into others, so they get a store only when needed."""

    paths: list[Path]
    counts: Any
    clocks: Clocks


class _Opening:
    """Stands in for an attribute of a wrapper while its counts are an `_Arrival`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, keyed: "Keyed[Any] | None", owner: type) -> Any:
        if keyed is None:
            return self
        keyed._open()
        return vars(keyed)[self._name]


class Keyed(Wrapper[A]):
    """The outermost wrapper holds all the counts. Those inside it are templates, and lend only their axes."""

    if not TYPE_CHECKING:
        _tree, _parts = _Opening(), _Opening()

    def _set_axis(self, axis: Axis) -> None:
        inner = self._template
        self._axes: tuple[Axis, ...] = (axis, *inner._axes) if isinstance(inner, Keyed) else (axis,)
        # The first template that is not keyed: a leaf, or a Rolling.
        self._base: Any = inner._base if isinstance(inner, Keyed) else inner
        self._clear()

    def _clear(self) -> None:
        super()._clear()
        self._arrival: _Arrival | None = None
        self._tree = Tree(self._axes)
        self._parts: Any = (CountedParts if self._base is self._leaf else RollingParts)(
            self._base, self._lock
        )

    @property
    def n(self) -> int:
        """The rows counted."""
        with self._lock:
            return int(self._parts.sizes()[0])

    @property
    def skipped(self) -> int:
        """The rows left out for a missing or an ignored label."""
        with self._lock:
            return int(self._parts.sizes()[1])

    def total(self) -> A:
        """The parts pooled into a new accumulator: this one without its outer layer."""
        with self._lock:
            settled: Keyed[A] = self._settled()
            return settled._inside(settled._tree.children[()])

    def _inside(self, nodes: Iterable[Path]) -> A:
        """A new accumulator like the template, with what lies under these of the outermost keys."""
        if not isinstance(self._template, Keyed):
            part: A = self._parts.part(nodes)
            return part
        inner, width = self._template.empty(), self._axes[0].width
        inner._take(self, nodes, lambda path: path[width:])
        return inner

    def _take(self, other: "Keyed[Any]", nodes: Iterable[Path], moved: Callable[[Path], Path]) -> None:
        """Fill a new wrapper with what another has under these nodes."""
        moves: dict[Path, Path] = {}
        clocks = []
        for paths, inner in map(other._tree.under, nodes):
            moves.update(zip(paths, map(moved, paths), strict=True))
            clocks += [
                (moved(node), other._tree.clocks[node]) for node in inner if node in other._tree.clocks
            ]
        commit(self._parts.plan_take(other._parts, moves, "none"))
        self._grow(moves.values(), clocks)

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
                check_not_future(row.at, self._max_future)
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
                check_not_future(int(batch.at[newest]), self._max_future)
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
        return self._plan_in_order(batch, checks) if coming and self._base is not self._leaf else steps

    def _plan_in_order(self, batch: Batch, checks: Checks) -> Steps:
        after = self.copy()
        for row in batch.rows():
            commit(after._plan_row(row, 1, checks))
        return [partial(vars(self).update, _tree=after._tree, _parts=after._parts), self._routes.clear]

    def _plan_merge(self, other: Self, checks: Checks) -> Steps:
        if other._arrival is None:
            paths, clocks = other._tree.paths, [*other._tree.clocks.items()]
            plan_counts = partial(self._parts.plan_take, other._parts, None, checks)
        else:
            paths, counts, clocks = other._arrival  # type: ignore[assignment]
            plan_counts = partial(self._parts.plan_unpacked, counts, checks)
        return self._plan_growth(
            paths, clocks, lambda path: other._parts.rows_under(path), checks, plan_counts
        )

    def _plan_reset(self) -> Steps:
        fresh_tree = partial(vars(self).update, _tree=Tree(self._axes))
        return [*self._parts.plan_drop(None), fresh_tree, self._routes.clear]

    def _advance(self, micros: int) -> None:
        with self._lock:
            axes = self._tree.axes
            steps = {start: axis.step_at(micros) for start, axis in axes.items() if axis.span is not None}
            nodes = [node for node in self._tree.children if len(node) in steps]
            self._grow((), [(node, Clock(steps[len(node)], steps[len(node)])) for node in nodes])

    @property
    def _expired(self) -> int:
        with self._lock:
            return sum(clock.expired for clock in self._settled()._tree.clocks.values())

    def _any_label(self) -> Label | None:
        with self._lock:
            label: Label | None = self._parts.any_label()
            return label

    @property
    def _reverts_exactly(self) -> bool:
        return not self._timed and bool(self._parts.store.is_exact)

    def _settled(self) -> Any:
        if self._base is self._leaf:
            return self
        settled: Keyed[Any] = self._around(self._template._settled())
        with self._lock:
            settled._grow((), [*self._tree.clocks.items()])
            for path, rolling in self._parts.held.items():
                settled._graft(path, rolling._settled())
        return settled

    def _graft(self, node: Path, inner: Accumulator) -> None:
        if isinstance(inner, Keyed):
            self._take(inner, [()], node.__add__)
        else:
            self._parts.put(node, inner)
            self._grow([node], ())

    def _pooled(self) -> Leaf:
        with self._lock:
            settled = self._settled()
            pooled: Leaf = settled._parts.part(settled._tree.paths)
            return pooled

    def _leaves(self, *, slices: bool = True, steps: bool = True) -> Iterator[tuple[Place, Leaf]]:
        settled: Keyed[Any] = self._settled()
        shown = {s: axis for s, axis in settled._tree.axes.items() if (slices if axis.names else steps)}
        groups: dict[Path, list[Path]] = {}
        for path in settled._tree.paths:
            groups.setdefault(sum([path[s : s + a.width] for s, a in shown.items()], ()), []).append(path)
        start_of = cache(lambda start, key: shown[start].start_of(key))
        for key in sorted(groups, key=in_order):
            path, by, begins = groups[key][0], dict[str, Label | None](), None
            for start, axis in shown.items():
                by.update(zip(axis.names, path[start:], strict=False))
                begins = start_of(start, path[start : start + axis.width]) or begins
            yield (by, begins), settled._parts.part(groups[key])

    def _sorted_children(self, node: Path = ()) -> list[Path]:
        return sorted(self._tree.children[node], key=in_order)

    def _counts(self, node: Path = ()) -> State:
        with self._lock:
            if len(node) == self._tree.width:
                return dict(self._parts.part([node])._counts())
            children, is_timed = self._sorted_children(node), not self._tree.axes[len(node)].names
            keys = [child[-1] if is_timed else list(child[len(node) :]) for child in children]
            counts = {"keys": keys, "parts": list(map(self._counts, children))}
            clock = self._tree.clocks.get(node, Clock())
            return counts | {"newest": clock.newest, "expired": clock.expired} if is_timed else counts

    def _restore(self, counts: State) -> None:
        # No cap on the keys here: a total may hold more than an update could add, and must load.
        # Steps that lie outside their window leave, and the state then fails to agree with itself.
        paths: list[Path] = []
        clocks: list[tuple[Path, Clock]] = []

        def restore(node: Path, saved: State) -> None:
            if len(node) == self._tree.width:
                (part := self._base.empty())._restore(saved)
                has_rows = part._rows
                self._parts.put(node, part)
                paths.append(node)
            else:
                axis, has_rows = self._tree.axes[len(node)], saved["keys"] or saved.get("expired")
                for key, inner in zip(saved["keys"], saved["parts"], strict=True):
                    restore(node + axis.read_saved(key), inner)
                if axis.span is not None:
                    newest = None if saved["newest"] is None else axis.read_saved(saved["newest"])[0]
                    pinned = newest if saved["expired"] or newest not in saved["keys"] else None
                    clocks.append((node, Clock(newest, pinned, whole(saved["expired"]))))
            if node and not has_rows:
                raise ValueError("it has a part without rows")

        restore((), counts)
        self._grow(paths, clocks)

    def _pack(self, packer: Packer) -> Any:
        with self._lock:
            return {"clocks": [*self._tree.clocks.items()], "parts": self._parts.pack(packer)}

    def _unpack(self, packed: Any, unpacker: Unpacker) -> None:
        clocks = [(tuple(node), Clock(*clock)) for node, clock in packed["clocks"]]
        paths, counts = self._parts.unpacked(packed["parts"], unpacker)
        self._arrival = _Arrival(paths, counts, clocks)
        del self._tree, self._parts

    def _open(self) -> None:
        with self._lock:
            if self._arrival is not None:
                opened = self.empty()
                commit(opened._parts.plan_unpacked(self._arrival.counts, "none"))
                opened._grow(self._arrival.paths, self._arrival.clocks)
                vars(self).update(_tree=opened._tree, _parts=opened._parts, _arrival=None)
