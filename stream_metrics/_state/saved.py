"""The state format: a kind, a version, the constructor's settings, and the counts."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from .._errors import listed, quoted
from .._kernels.fixed_point import LIMIT, ONE, from_limbs, to_limbs

Missing = Literal["raise", "skip"]
State = dict[str, Any]

VERSION = 1
_KINDS: dict[str, type["Saved"]] = {}


class Saved(ABC):
    """Whatever can be compared, pickled and saved. A class statement names its kind: ``kind="Name"``."""

    _kind: ClassVar[str]
    _missing: Missing = "raise"

    def __init_subclass__(cls, kind: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if kind:
            cls._kind, _KINDS[kind] = kind, cls

    @abstractmethod
    def _settings(self) -> State:
        """The constructor's arguments as JSON values. Two states merge only if these are equal."""

    @abstractmethod
    def _counts(self) -> State:
        """All the rest, in the one order and spelling that equal states share."""

    @abstractmethod
    def _restore(self, counts: State) -> None:
        """Fill an empty object from `_counts`, refusing what no stream of rows could have given."""

    @classmethod
    def _from_settings(cls, settings: State, missing: Missing) -> Self:
        return cls(**settings)

    def to_dict(self) -> State:
        """The whole state as JSON values; `from_dict` reads it back."""
        return {"kind": self._kind, "version": VERSION, "settings": self._settings(), **self._counts()}

    def __eq__(self, other: object) -> bool:
        return self.to_dict() == other.to_dict() if isinstance(other, Saved) else NotImplemented

    def __reduce__(self) -> tuple[Any, ...]:
        return from_dict, (self.to_dict(), self._missing)


class _Unreadable(ValueError):
    """A state that may be sound, but that this release does not know."""


def from_dict(state: Mapping[str, Any], missing: Missing = "raise") -> Any:
    """The object that `to_dict` described. The `missing` policy is not saved, so give it again here."""
    check_missing_policy(missing)
    try:
        counts = dict(state)
        kind, version, settings = (counts.pop(key) for key in ("kind", "version", "settings"))
        if type(version) is not int or version != VERSION:
            raise _Unreadable(
                f"The state has format version {quoted(version)}, and this release reads up to {VERSION}; "
                "upgrade stream_metrics."
            )
        if kind not in _KINDS:
            raise _Unreadable(
                f"The state's kind is {quoted(kind)}, none of {listed(_KINDS)}; upgrade stream_metrics."
            )
        loaded = _KINDS[kind]._from_settings(settings, missing)
        loaded._restore(counts)
        # One comparison finds repeated cells, wrong totals, unused labels and unknown fields.
        if loaded._counts() != counts or loaded._settings() != settings:
            raise ValueError("its parts do not agree with each other")
    except _Unreadable:
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition(_DAMAGED)[0]
        raise ValueError(f"{_DAMAGED}: {cause.rstrip('.')}. {_REMEDY}" if cause else str(error)) from None
    return loaded


_DAMAGED = "The state is damaged, or is not a stream_metrics state"
_REMEDY = "Restore a copy, or count the rows again."


def check_missing_policy(missing: object) -> None:
    if missing not in ("raise", "skip"):
        raise ValueError(f'missing is {quoted(missing)}; give "raise" or "skip".')


def whole(value: object, least: int = 0, below: int = LIMIT) -> int:
    if type(value) is not int or not least <= value < below:
        raise ValueError(f"{quoted(value)} is not a whole number from {least} to {below - 1}")
    return value


def wholes(values: list[object], least: int = 0, below: int = LIMIT) -> NDArray[np.int64]:
    return np.array([whole(value, least, below) for value in values], np.int64)


def limbs_to_text(limbs: NDArray[np.uint64] | None) -> list[str] | None:
    """Weights are saved as hexadecimal text, since most JSON readers round numbers this long."""
    return None if limbs is None else [f"{units:x}" for units in from_limbs(limbs)]


def text_to_limbs(texts: list[str] | None, least: int = 0) -> NDArray[np.uint64] | None:
    return None if texts is None else to_limbs([whole(int(text, 16), least, LIMIT * ONE) for text in texts])
