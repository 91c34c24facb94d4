"""The kinds of column that an accumulator can take."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from .columns import read_labels
from .labels import Label, as_label
from .scores import as_score, check_scores, read_scores

ABSENT: Any = object()  # An argument that was not given. None would be a missing label, or a slice's key.


@dataclass(frozen=True)
class Reader:
    """How one column is read, apart from the others. `one` and `many` also get the column's name.

    Attributes:
        one: A value in one spelling, which JSON can hold and this reads back; None if a label is missing.
        many: A batch's column. One of labels has `may_be_missing` and `equals`, as Coded has.
        labels: The labels within one value. A column of scores has None.
        check: For scores, what is asked of the rows that count, and not of those that are skipped.
        optional: Whether a call may leave the column out.
        parts: The labels that a value has a number for, in order, if it has several.
    """

    one: Callable[[Any, str], Any]
    many: Callable[[Any, str], Any]
    labels: Callable[[Any], Iterable[Label]] | None = None
    check: Callable[[Any], None] | None = None
    optional: bool = False
    parts: tuple[Label, ...] = ()


LABEL = Reader(as_label, read_labels, labels=lambda label: (label,))
SCORE = Reader(lambda value, _: as_score(value), lambda column, _: read_scores(column), check=check_scores)
