"""Copying and merging, written once."""

from abc import abstractmethod
from copy import deepcopy
from importlib import import_module
from typing import Any, Literal, Self

from .._errors import Refusal, quoted
from .._kernels.backend import Guard
from .commit import Steps, commit
from .saved import Saved, State

# What a change is checked for: everything; all but max_slices and the clock; or only what would overflow.
Checks = Literal["all", "labels", "none"]


class Mergeable(Saved):
    """Every change is planned, which may refuse and changes nothing, and is then committed whole.

    Public methods take the lock; those that plan expect their caller to hold it.
    """

    def _clear(self) -> None:
        """Give this object counts of its own, all zero. Constructors end by calling it."""
        self._lock = Guard()

    @abstractmethod
    def _plan_merge(self, other: Self, checks: Checks) -> Steps:
        """Add the counts of `other`, which has the same settings, sharing nothing with it."""

    @abstractmethod
    def _plan_reset(self) -> Steps: ...

    @abstractmethod
    def _check_mergeable(self, other: Self) -> None:
        """Raise if the two cannot be added, although they have the same outline."""

    def _outline(self) -> State:
        """The kind and the settings that two must share to merge."""
        settings = {
            name: v._outline() if isinstance(v, Mergeable) else v for name, v in self._settings().items()
        }
        settings.pop("unanswered", None)  # It only says how rows spell what every matrix can count.
        return {"kind": self._kind, "settings": settings}

    def _absorb(self, other: Self, checks: Checks = "none") -> None:
        with Guard(self._lock, other._lock):
            commit(self._plan_merge(other, checks))

    def empty(self) -> Self:
        """A new one with the same settings and no counts."""
        fresh = type(self).__new__(type(self))
        fresh.__dict__.update(self.__dict__)
        fresh._clear()
        return fresh

    def reset(self) -> None:
        """Forget every row, in place."""
        with self._lock:
            commit(self._plan_reset())

    def copy(self) -> Self:
        """An independent copy."""
        twin = self.empty()
        twin._absorb(self)
        return twin

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = self.copy()
        vars(twin).update(deepcopy(self._own_attributes(), memo))
        return twin

    def merge(self, other: Self) -> Self:
        """Add the counts of `other`, which is left as it was, to this one, and return this one."""
        if not isinstance(other, Mergeable):
            raise TypeError(f"Cannot merge {quoted(other)} into a {self._kind}; give another {self._kind}.")
        if difference := _difference(self._outline(), other._outline()):
            remedy = "build every shard from one template with empty()"
            raise Refusal(f"Cannot merge {difference}", remedy, "template")
        self._check_mergeable(other)
        self._absorb(self.copy() if other is self else other, "all")
        return self

    def __iadd__(self, other: Self) -> Self:
        return self.merge(other)

    def __add__(self, other: Self) -> Self:
        return self.copy().merge(other)

    def __radd__(self, other: int) -> Self:
        """``sum`` starts from 0."""
        return self.copy() if type(other) is int and other == 0 else NotImplemented

    def report(
        self, *, pos_label: Any = None, format: Literal["text", "json", "csv", "html"] = "text"
    ) -> str:
        """The counts and metrics as the command prints them, in any of its formats."""
        text: str = _reporting().as_text(self, pos_label=pos_label, format=format)
        return text

    def _repr_html_(self) -> str:
        return str(_reporting().as_notebook_html(self))


def _reporting() -> Any:
    # The one import against the package's direction. It is late, so that counting never loads Rich or Jinja.
    return import_module("stream_metrics._reporting.output")


def _difference(ours: dict[str, Any], theirs: dict[str, Any]) -> str | None:
    """The first kind or setting that differs, with both its values. A setting that is not used is None."""
    if ours["kind"] != theirs["kind"]:
        return f"a {theirs['kind']} into a {ours['kind']}"
    for name in ours["settings"] | theirs["settings"]:
        if (value := ours["settings"].get(name)) != (other := theirs["settings"].get(name)):
            if isinstance(value, dict) and isinstance(other, dict):
                return _difference(value, other)
            return f"a {ours['kind']} with {name}={quoted(other)} into one with {name}={quoted(value)}"
    return None
