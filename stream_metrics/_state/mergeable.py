"""Copying and merging, written once."""

from abc import abstractmethod
from importlib import import_module
from typing import Any, Self

from .._errors import Refusal, quoted
from .._inputs.labels import Label, check_same_kind
from .._kernels.backend import Guard
from .saved import Saved


class Mergeable(Saved):
    """A change has two steps, so that a refusal changes nothing: check it all, then absorb it.

    Public methods take the lock; the private ones expect their caller to hold it.
    """

    def _clear(self) -> None:
        """Give this object counts of its own, all zero. Constructors end by calling it."""
        self._lock = Guard()

    @abstractmethod
    def _any_label(self) -> Label | None:
        """One of the labels counted, by which to tell text from numbers."""

    def _check_absorb(self, other: Self) -> None:
        """Raise if the counts of `other`, which has the same settings, cannot join these."""
        check_same_kind(self._any_label(), other._any_label())

    @abstractmethod
    def _absorb(self, other: Self) -> None:
        """Add the counts of `other`, sharing nothing with it."""

    def _check_mergeable(self) -> None:
        """Raise if the order of the rows matters here, so that shards cannot be merged."""

    def empty(self) -> Self:
        """A new one with the same settings and no counts."""
        fresh = type(self).__new__(type(self))
        fresh.__dict__.update(self.__dict__)
        fresh._clear()
        return fresh

    def copy(self) -> Self:
        """An independent copy."""
        twin = self.empty()
        with self._lock:
            twin._absorb(self)
        return twin

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def merge(self, other: Self) -> Self:
        """Add the counts of `other`, which is left as it was, to this one, and return this one."""
        if not isinstance(other, Mergeable):
            raise TypeError(f"Cannot merge {quoted(other)} into a {self._kind}; give another {self._kind}.")
        if difference := _difference(_outline(self), _outline(other)):
            raise Refusal(
                f"Cannot merge {difference}", "build every shard from one template with empty()", "template"
            )
        self._check_mergeable()
        if other is self:
            other = self.copy()
        # Locks are taken in one order, or a.merge(b) and b.merge(a) could wait for each other.
        first, second = sorted((self, other), key=id)
        with first._lock, second._lock:
            self._check_absorb(other)
            self._absorb(other)
        return self

    def __iadd__(self, other: Self) -> Self:
        return self.merge(other)

    def __add__(self, other: Self) -> Self:
        return self.copy().merge(other)

    def __radd__(self, other: int) -> Self:
        """``sum`` starts from 0."""
        return self.copy() if type(other) is int and other == 0 else NotImplemented

    def report(self, *, pos_label: Any = None) -> str:
        """The counts and metrics as plain text, as the command prints them."""
        return str(_reporting().as_text(self, pos_label=pos_label))

    def _repr_html_(self) -> str:
        return str(_reporting().as_notebook_html(self))


def _reporting() -> Any:
    # The one import against the package's direction. It is late, so that counting never loads Rich or Jinja.
    return import_module("stream_metrics._reporting.output")


def _outline(state: Saved) -> dict[str, Any]:
    return {"kind": state._kind, "settings": state._settings()}


def _difference(ours: dict[str, Any], theirs: dict[str, Any]) -> str | None:
    """The first kind or setting that differs, with both its values."""
    if ours["kind"] != theirs["kind"]:
        return f"a {theirs['kind']} into a {ours['kind']}"
    for name, value in ours["settings"].items():
        if value != (other := theirs["settings"][name]):
            if isinstance(value, dict) and isinstance(other, dict):
                return _difference(value, other)
            return f"a {ours['kind']} with {name}={quoted(other)} into one with {name}={quoted(value)}"
    return None
