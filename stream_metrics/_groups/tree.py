"""Which slices and steps have rows, and how far the time of each window has come.

A path is a flat tuple of keys. A node is the start of a path, up to where one of the axes begins.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import accumulate, filterfalse
from typing import NamedTuple

from .._state.commit import Steps, removal
from .._state.description import Axis
from .._state.entries import Path

Paths = dict[Path, None]  # a set that keeps its order


class Clock(NamedTuple):
    """A window's newest step, the earliest that a revert may take it back to, and the rows outside it."""

    newest: int | None = None
    pinned: int | None = None
    expired: int = 0

    def joined(self, other: "Clock") -> "Clock":
        newest, pinned = _later(self.newest, other.newest), _later(self.pinned, other.pinned)
        return Clock(newest, pinned, self.expired + other.expired)

    def is_past(self, step: int, span: int) -> bool:
        return self.newest is not None and step <= self.newest - span


Clocks = Sequence[tuple[Path, Clock]]
_START = Clock()


class Tree:
    """Methods that plan leave it as it is."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        *starts, self.width = accumulate((axis.width for axis in axes), initial=0)
        self.axes = dict(zip(starts, axes, strict=True))  # by the length of their nodes
        self.paths: Paths = {}
        self.children: dict[Path, Paths] = {(): {}}
        self.clocks: dict[Path, Clock] = {}

    def under(self, node: Path) -> tuple[list[Path], list[Path]]:
        """The paths, and the nodes, at and below this one."""
        return _under(node, self.width, self.children, {})

    @cached_property
    def lagging(self) -> dict[Path, Clock]:
        """The windows that are behind those of other slices, each with the clock that would catch it up."""
        times = [start for start, axis in self.axes.items() if not axis.names]
        peers = {node: tuple([node[start] for start in times if start < len(node)]) for node in self.clocks}
        newest: dict[Path, int | None] = {}
        for node, clock in self.clocks.items():
            newest[peers[node]] = _later(newest.get(peers[node]), clock.newest)
        shared = ((node, newest[steps]) for node, steps in peers.items())
        return {node: Clock(step, step) for node, step in shared if step != self.clocks[node].newest}

    @cached_property
    def stale(self) -> list[Path]:
        """The paths that would leave if the lagging windows caught up."""
        return self.plan_growth((), [*self.lagging.items()], lambda _: 0, False)[1]

    def plan_growth(
        self, paths: Iterable[Path], clocks: Clocks, rows_under: Callable[[Path], int], capped: bool
    ) -> tuple[Steps, list[Path]]:
        """Take in these paths and clocks, and give the paths, old or new, that then lie outside a window."""
        new = list(filterfalse(self.paths.__contains__, paths) if self.paths else paths)
        if not (new or clocks):
            return [], []
        growth = _Growth(self, new, clocks, rows_under, capped)
        growth.visit(())
        return [*growth.steps, self._forgetting()], growth.dropped

    def plan_late_revert(self, path: Path) -> Steps | None:
        """Take back an expired row. None if the path lies inside its windows; no steps if there is no row."""
        for start, axis in self.axes.items():
            clock = self.clocks.get(node := path[:start], _START)
            if axis.span is not None and clock.is_past(path[start], axis.span):
                if clock.expired == 1 and node and not self.children[node]:
                    return self.plan_pruning(node)
                return [self._setting(node, clock._replace(expired=clock.expired - 1))] * (clock.expired > 0)
        return None

    def plan_pruning(self, path: Path) -> Steps:
        """Forget a path or a node that has lost its last row, and each node above that this leaves empty."""
        node = path[: max(start for start in self.axes if start < len(path))]
        siblings, clock = self.children[node], self.clocks.get(node, _START)
        steps = [removal(held, [path]) for held in (self.paths, self.children, self.clocks, siblings)]
        steps.append(self._forgetting())
        if node and len(siblings) == 1 and not clock.expired:
            return steps + self.plan_pruning(node)
        # Time goes back with the row that moved it.
        if clock.newest is not None and clock.newest == path[-1]:
            newest = max((other[-1] for other in siblings if other != path), default=None)
            steps.append(self._setting(node, clock._replace(newest=_later(clock.pinned, newest))))
        return steps

    def _forgetting(self) -> Callable[[], object]:
        return removal(vars(self), ["lagging", "stale"])

    def _setting(self, node: Path, clock: Clock) -> Callable[[], None]:
        return partial(self.clocks.__setitem__, node, clock)


class _Growth:
    """One call of `plan_growth`, from the root down."""

    def __init__(
        self, tree: Tree, new: list[Path], clocks: Clocks, rows_under: Callable[[Path], int], capped: bool
    ) -> None:
        self.tree, self.rows_under, self.capped = tree, rows_under, capped
        self.steps: Steps = []
        self.dropped: list[Path] = []
        self.clocks: dict[Path, Clock] = {}
        for node, clock in clocks:
            self.clocks[node] = self.clock(node).joined(clock)
        self.coming: dict[Path, Paths] = defaultdict(dict)
        for start in reversed(tree.axes):
            for path in new:
                self.coming[path[:start]][path] = None
            new = [node for node in (*self.coming, *self.clocks) if len(node) == start]

    def clock(self, node: Path) -> Clock:
        return self.clocks.get(node) or self.tree.clocks.get(node, _START)

    def visit(self, node: Path) -> None:
        tree, axis = self.tree, self.tree.axes[len(node)]
        held, coming = tree.children.get(node), self.coming.get(node, {})
        if held is None:
            self.steps.append(partial(tree.children.__setitem__, node, held := {}))
        if axis.span is not None:
            coming = self.moved_on(node, axis.span, held, coming)
        elif self.capped and (more := sum([path not in held for path in coming])):
            axis.check_size(len(held) + more)
        self.steps.append(partial(held.update, coming))
        if len(node) + axis.width == tree.width:
            self.steps.append(partial(tree.paths.update, coming))
        else:
            for child in coming:
                self.visit(child)

    def moved_on(self, node: Path, span: int, held: Paths, coming: Paths) -> Paths:
        """Move a window to its newest step, and give those of the coming steps that lie inside."""
        tree, before = self.tree, self.tree.clocks.get(node, _START).newest
        clock = self.clock(node).joined(Clock(max((path[-1] for path in coming), default=None)))
        suspects: Iterable[Path] = held
        if before is not None and clock.newest is not None and clock.newest - before < len(held):
            passed = ((*node, step - span) for step in range(before + 1, clock.newest + 1))
            suspects = filter(held.__contains__, passed)
        leaving = {path: None for path in (*suspects, *coming) if clock.is_past(path[-1], span)}
        for child in leaving:
            paths, nodes = _under(child, tree.width, tree.children, self.coming)
            rows = sum(map(self.rows_under, paths)) + sum(self.clock(inner).expired for inner in nodes)
            # Rows that are gone must stay outside, so time may not go back past them.
            clock = clock.joined(Clock(None, child[-1] + span, rows))
            self.dropped += paths
            self.steps += (
                removal(tree.paths, paths),
                removal(tree.children, nodes),
                removal(tree.clocks, nodes),
            )
        self.steps += removal(held, leaving), tree._setting(node, clock)
        return {path: None for path in coming if path not in leaving}


def _under(
    node: Path, width: int, children: dict[Path, Paths], coming: dict[Path, Paths]
) -> tuple[list[Path], list[Path]]:
    level, nodes = [node], []
    while level and len(level[0]) < width:
        nodes += level
        level = [child for node in level for child in children.get(node, {}) | coming.get(node, {})]
    return level, nodes


def _later(step: int | None, other: int | None) -> int | None:
    return other if step is None or (other is not None and other > step) else step
