"""How the slices and steps of a wrapper are saved, packed and read back."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from .._state.accumulator import in_order
from .._state.commit import Steps, commit
from .._state.entries import Path
from .._state.mergeable import Checks
from .._state.packing import Packer, Unpacker
from .._state.saved import State, whole
from .branching import Branching
from .tree import Clock, Clocks
from .wrapper import A


class _Arrival(NamedTuple):
    """Counts that were unpacked. Most are just merged into others, so they get a store only when needed."""

    paths: list[Path]
    counts: Any
    clocks: Clocks


class _Opening:
    """Stands in for an attribute of a wrapper while its counts are an `_Arrival`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, keyed: "Stored[Any] | None", owner: type) -> Any:
        if keyed is None:
            return self
        keyed._open()
        return vars(keyed)[self._name]


class Stored(Branching[A]):
    if not TYPE_CHECKING:
        _tree, _parts = _Opening(), _Opening()

    def _clear(self) -> None:
        super()._clear()
        self._arrival: _Arrival | None = None

    def _plan_merge(self, other: Self, checks: Checks) -> Steps:
        if other._arrival is None:
            return super()._plan_merge(other, checks)
        paths, counts, clocks = other._arrival
        plan_counts = partial(self._parts.plan_unpacked, counts, checks)
        return self._plan_growth(
            paths, clocks, lambda path: other._parts.rows_under(path), checks, plan_counts
        )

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
