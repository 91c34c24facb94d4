"""All that the rest of the package asks of an accumulator beyond its public members.

Only `_state`, `_counters` and `_groups` use an accumulator's private names. What is particular to one kind of
leaf is read through its `readings`.
"""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from .._inputs.batch import Batch, Row, Values
from .._inputs.labels import Label
from .._inputs.readers import ABSENT
from .accumulator import Accumulator, FlatCounts
from .description import Description
from .handle import Handle
from .leaf import Leaf
from .readings import Readings


class Seam(Protocol):
    """Unless a change is `capped`, neither max_slices nor the clock may refuse it."""

    def template(self) -> Leaf:
        """A new, empty leaf like the one inside."""

    def around(self, leaf: Accumulator) -> Accumulator:
        """A new, empty accumulator with these wrappers around another leaf."""

    def held(self) -> AbstractContextManager[None]:
        """No other thread changes it meanwhile."""

    # Checking what a caller gave.

    def named(
        self, y_true: object, y_pred: object, score: object, cluster: object = ABSENT
    ) -> dict[str, Any]:
        """The arguments given, by their columns. Without a y_pred, the score may come second."""

    def read_values(self, given: Values) -> Values:
        """Some of a row's values, each in its one spelling. Labels are checked as far as they alone tell."""

    def read_batch(
        self, columns: Values, w: object = None, *, at: object = None, by: object = None, count: object = None
    ) -> Batch:
        """As `update_many` reads its arguments, with the columns by name."""

    # Changing it, each time whole or not at all.

    def add_row(self, row: Row, capped: bool = True) -> None: ...

    def remove_row(self, row: Row) -> None: ...

    def add_batch(self, batch: Batch, capped: bool = True) -> None: ...

    def absorb(self, other: Accumulator, checked: bool = True) -> None:
        """`merge`, never capped, for one that is known to have the same settings. Labels may be unchecked."""

    def reserve(self, places: Iterable[tuple[int, Sequence[Label | None]]], capped: bool = True) -> None:
        """Make room for rows with these times and keys, in one that only serves to apply max_slices."""

    def advance(self, micros: int) -> None:
        """Move every window inside on to this time."""

    def packed(self) -> bytes:
        """The counts without the settings, in the quick form of pickles."""

    def fill(self, packed: bytes) -> None:
        """Give an empty one the counts that were packed."""

    # Reading it. Slices are seen as of the newest step, and a Rolling as its total.

    @property
    def rows(self) -> int:
        """Every row taken: counted, skipped or expired."""

    @property
    def expired(self) -> int:
        """The rows that lie outside any window here."""

    def any_label(self) -> Label | None:
        """One of the labels counted, by which to tell text from numbers."""

    def readings(self, pos_label: Label | None = None) -> Readings:
        """Of a leaf itself, which must not change meanwhile, or of a wrapper's pooled counts."""

    def counts(self) -> FlatCounts:
        """All the counts in one store. It may be the accumulator's own, so leave it as it is."""


def seam(accumulator: Accumulator) -> Seam:
    return Handle(accumulator)


def describe(accumulator: Accumulator) -> Description:
    return accumulator._description
