"""The state format: a kind, a version, the constructor's settings, and the counts."""

import copyreg
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from .._errors import listed, quoted
from .._kernels.fixed_point import LIMIT, ONE, from_limbs, to_limbs
from . import packing
from .packing import Packer, Unpacker

Missing = Literal["raise", "skip"]
State = dict[str, Any]

VERSION = 1
# For each earlier version, the function that turns a state of it into one of the next.
_MIGRATIONS: dict[int, Callable[[State], State]] = {}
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
        """The constructor's arguments: JSON values, or templates. States merge only if these are equal."""

    @abstractmethod
    def _counts(self) -> State:
        """All the rest, in the one order and spelling that equal states share."""

    @abstractmethod
    def _restore(self, counts: State) -> None:
        """Fill an empty object from `_counts`, refusing what no stream of rows could have given."""

    def _agrees_with(self, counts: State) -> bool:
        """One comparison finds repeated cells, wrong totals, unused labels and unknown fields."""
        return self._counts() == counts

    def _arguments(self) -> State:
        """The settings, and any argument that is not state."""
        return self._settings()

    @classmethod
    def _from_settings(cls, settings: State, missing: Missing) -> Self:
        return cls(**settings)

    @classmethod
    def _from_state(cls, settings: State, counts: State, missing: Missing) -> Any:
        """A kind overrides this to read a form that it no longer writes."""
        loaded = cls._from_settings(settings, missing)
        loaded._restore(counts)
        if not loaded._agrees_with(counts) or loaded._saved_settings() != settings:
            raise ValueError("its parts do not agree with each other")
        return loaded

    def to_dict(self) -> State:
        """The whole state as JSON values; `from_dict` reads it back."""
        return {"kind": self._kind, "version": VERSION, "settings": self._saved_settings(), **self._counts()}

    def _saved_settings(self) -> State:
        return {name: v.to_dict() if isinstance(v, Saved) else v for name, v in self._settings().items()}

    def __eq__(self, other: object) -> bool:
        return self.to_dict() == other.to_dict() if isinstance(other, Saved) else NotImplemented

    def _pack(self, packer: Packer) -> Any:
        """The counts as JSON values that may point to arrays, which is far quicker than `_counts`."""
        return self._counts()

    def _unpack(self, packed: Any, unpacker: Unpacker) -> None:
        """Fill an empty object from `_pack`."""
        self._restore(packed)

    def _packed(self) -> bytes:
        packer = Packer()
        return packer.packed(self._kind, self._pack(packer))

    def _fill(self, data: bytes) -> None:
        """Fill an empty object from `_packed`."""
        with _reading():
            unpacker = Unpacker(data)
            _check_known(unpacker.kind, unpacker.version, packing.VERSION)
            self._unpack(unpacker.counts, unpacker)

    def _own_attributes(self) -> State:
        """Those that a user's subclass has added."""
        if type(self) is (base := _KINDS[self._kind]):
            return {}
        plain = vars(base(**self._arguments()))
        return {name: value for name, value in vars(self).items() if name not in plain}

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"arguments": self._arguments(), "counts": self._packed(), "own": self._own_attributes()}
        return copyreg.__newobj__, (type(self),), state  # type: ignore[attr-defined]

    def __setstate__(self, state: State) -> None:
        vars(self).update(state["own"])
        _KINDS[self._kind].__init__(self, **state["arguments"])
        self._fill(state["counts"])


class _Unreadable(ValueError):
    """A state that is damaged, or that this release does not know."""

    def __reduce__(self) -> tuple[Any, ...]:
        return ValueError, self.args


def from_dict(state: Mapping[str, Any], missing: Missing = "raise") -> Any:
    """The object that `to_dict` described. The `missing` policy is not saved, so give it again here."""
    check_missing_policy(missing)
    with _reading():
        counts = {name: value for name, value in state.items() if name != "record"}  # see record.py
        _check_known(counts["kind"], counts["version"], VERSION)
        for version in range(counts["version"], VERSION):
            counts = _MIGRATIONS[version](counts)
        kind, _, settings = (counts.pop(key) for key in ("kind", "version", "settings"))
        return _KINDS[kind]._from_state(settings, counts, missing)


def _check_known(kind: str, version: object, newest: int) -> None:
    if type(version) is not int or not 1 <= version <= newest:
        raise _Unreadable(
            f"The state has format version {quoted(version)}, and this release reads up to {newest}; "
            "upgrade stream_metrics."
        )
    if kind not in _KINDS:
        raise _Unreadable(
            f"The state's kind is {quoted(kind)}, none of {listed(_KINDS)}; upgrade stream_metrics."
        )


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except _Unreadable:
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise _Unreadable(
            f"The state is damaged, or is not a stream_metrics state: {cause}. "
            "Restore a copy, or count the rows again."
        ) from None


def check_missing_policy(missing: object) -> None:
    if missing not in ("raise", "skip"):
        raise ValueError(f'missing is {quoted(missing)}; give "raise" or "skip".')


def whole(value: object, least: int = 0, below: int = LIMIT) -> int:
    if type(value) is not int or not least <= value < below:
        raise ValueError(f"{quoted(value)} is not a whole number from {least} to {below - 1}")
    return value


def wholes(values: list[Any], least: int = 0, below: int = LIMIT) -> NDArray[np.int64]:
    if set(map(type, values)) - {int} or (values and not least <= min(values) <= max(values) < below):
        for value in values:
            whole(value, least, below)
    return np.array(values, np.int64)


def limbs_to_text(limbs: NDArray[np.uint64] | None) -> list[str] | None:
    """Weights are saved as hexadecimal text, since most JSON readers round numbers this long."""
    return None if limbs is None else [f"{units:x}" for units in from_limbs(limbs)]


def text_to_limbs(texts: list[str] | None, least: int = 0) -> NDArray[np.uint64] | None:
    return None if texts is None else to_limbs([whole(int(text, 16), least, LIMIT * ONE) for text in texts])
