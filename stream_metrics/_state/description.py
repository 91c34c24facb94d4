"""What an accumulator takes and how it groups its rows, whatever its kind."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import cached_property
from typing import Any

from .._errors import listed
from .._inputs.batch import Batch, Row
from .._inputs.labels import Label
from .._inputs.readers import Reader
from .._inputs.times import LONGEST, to_micros
from .._kernels.coded import Coded
from .entries import Path
from .saved import Missing


class Axis(ABC):
    """What one wrapper groups by. It adds `width` keys to a row's path."""

    names: tuple[str, ...] = ()  # those of its slices; an axis of time has none
    span: int | None = None  # how many steps it keeps, if not all
    most: int  # the keys that it may have

    @property
    def width(self) -> int:
        return len(self.names) or 1

    @abstractmethod
    def key(self, row: Row) -> Path: ...

    @abstractmethod
    def columns(self, batch: Batch) -> list[Coded]: ...

    @abstractmethod
    def check_size(self, keys: int) -> None:
        """Raise if a node would have too many keys."""

    @abstractmethod
    def read_saved(self, key: Any) -> Path: ...


class TimeAxis(Axis):
    """A window's steps, which are numbered. Times are microseconds since the Unix epoch."""

    zone: tzinfo | None  # where naive times are
    grain: int  # within how long all times are in one step
    max_future: int

    @abstractmethod
    def step_at(self, micros: int) -> int: ...

    @abstractmethod
    def start_of(self, step: int) -> datetime: ...

    def step_start(self, micros: int, later: int = 0) -> int:
        """When this time's step starts, or the step so many later."""
        return to_micros(self.start_of(self.step_at(micros) + later))

    def first_step_from(self, micros: int) -> int:
        return self.step_at(micros) + (self.step_start(micros) < micros)

    @property
    def length(self) -> int | None:
        """The span in microseconds, which in a calendar is so only roughly."""
        return None if self.span is None else self.step_start(0, self.span) - self.step_start(0)

    def oldest_kept(self, newest: int) -> int | None:
        """The first time inside the window, if its newest row is at this time."""
        return None if self.span is None else self.step_start(newest, 1 - self.span)


@dataclass(frozen=True)
class Grouping:
    """What the wrappers make of the rows, and so the time and the keys that a row must bring."""

    axes: tuple[Axis, ...] = ()  # outermost first
    keeps_rows: bool = False  # There is a Rolling, and so no merging.

    @cached_property
    def slice_names(self) -> tuple[str, ...]:
        return tuple(name for axis in self.axes for name in axis.names)

    @cached_property
    def windows(self) -> list[TimeAxis]:
        return [axis for axis in self.axes if isinstance(axis, TimeAxis)]

    @cached_property
    def timed(self) -> bool:
        return bool(self.windows)

    @cached_property
    def zone(self) -> tzinfo | None:
        return next((window.zone for window in self.windows), None)

    @cached_property
    def grain(self) -> int:
        """Within how long times are in the same steps; 0 without a window."""
        return math.gcd(*(window.grain for window in self.windows))

    @cached_property
    def max_future(self) -> int:
        return min((window.max_future for window in self.windows), default=LONGEST)

    def path_of(self, row: Row) -> Path:
        return sum([axis.key(row) for axis in self.axes], ())

    def check_given(self, *, at: bool, by: bool) -> None:
        """Raise for a time or keys that nothing here takes, or for keys that are lacking."""
        if at and not self.timed:
            raise TypeError("at is given, but nothing here keeps time; drop it, or add a TimeWindow.")
        if by and not self.slice_names:
            raise TypeError("by is given, but nothing here is sliced; drop it, or add a Sliced.")
        if self.slice_names and not by:
            raise TypeError(f"The rows are sliced by {listed(self.slice_names)}; give their keys as by=.")


@dataclass(frozen=True, kw_only=True)
class Description(Grouping):
    """It follows from the settings alone. All but `kind` and the grouping is that of the leaf inside."""

    kind: str
    leaf_kind: str
    columns: Mapping[str, Reader]  # y_true, y_pred, score and cluster, those that it takes
    metrics: tuple[str, ...]
    missing: Missing
    ignores: bool  # some true labels
    pos_label: Label | None  # as it was given
    scored_label: Label  # the class that a row's one score speaks for
