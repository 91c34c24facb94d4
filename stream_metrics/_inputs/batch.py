"""One row, or many, on the way from a caller through wrappers to the accumulator that counts them."""

from collections.abc import Iterator, Mapping, Sized
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._errors import BadRow, at_row
from .._kernels.coded import Coded, Rows
from .._kernels.fixed_point import Floats
from .._kernels.table import Limbs
from .labels import Label

Values = Mapping[str, Any]  # by the name of the column: y_true, y_pred, score or cluster


class Row(NamedTuple):
    """Checked values, each in its one spelling, with nothing that the caller could still change."""

    values: Values
    w: float
    at: int | None
    by: Mapping[str, Label | None]


@dataclass(slots=True)
class Batch:
    """Columns of one length, as their Readers gave them. Each has ``len``, ``[rows]`` and ``tolist()``."""

    columns: Values
    w: Floats | None = None
    has_zero_weights: bool = False
    # How many like rows each stands for, from 1 up.
    repeats: NDArray[np.int64] | None = None
    at: NDArray[np.int64] | None = None
    by: dict[str, Coded] = field(default_factory=dict)
    # Each row's slices and steps as one key, once the wrappers have worked it out.
    paths: Coded | None = None
    source: "tuple[Batch, Rows] | None" = None
    # Whether any row's score may be NaN, where the accumulator can count a row without one.
    may_lack_scores: bool = False
    # If the rows that each stands for differ in weight, their sums as a Table has them; `w` is then a sample.
    sums: Limbs | None = None

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, rows: Rows) -> "Batch":
        def taken(column: Any) -> Any:
            return None if column is None else column[rows]

        return Batch(
            {name: column[rows] for name, column in self.columns.items()},
            taken(self.w),
            self.has_zero_weights,
            taken(self.repeats),
            taken(self.at),
            {name: column[rows] for name, column in self.by.items()},
            taken(self.paths),
            (self, rows),
            self.may_lack_scores,
            taken(self.sums),
        )

    def rows(self) -> Iterator[Row]:
        weights = repeat(1.0) if self.w is None else self.w.tolist()
        times = repeat(None) if self.at is None else self.at.tolist()
        return map(Row, _records(self.columns), weights, times, _records(self.by))

    def refusal(self, row: int | np.integer, error: Exception) -> BadRow:
        """The error with the row's position in the batch as the caller gave it."""
        if self.source is None:
            return at_row(row, error)
        whole, rows = self.source
        return whole.refusal(np.arange(len(whole))[rows][row], error)

    def refusal_of(self, label: Label, error: Exception, name: str | None = None) -> BadRow:
        """The error placed at the first row that has this label, in the column of this name or in any."""
        columns = [self.columns[name]] if name else self.columns.values()
        masks = [column.equals(label) for column in columns if hasattr(column, "equals")]
        return self.refusal(np.logical_or.reduce(masks).argmax(), error)


def check_lengths(columns: Mapping[str, Sized | None]) -> None:
    sizes = [(name, len(column)) for name, column in columns.items() if column is not None]
    for name, size in sizes:
        if size != sizes[0][1]:
            raise ValueError(
                f"{sizes[0][0]} has {sizes[0][1]:,} rows but {name} has {size:,}; "
                "rows pair by position, so give columns of one length."
            )


def _records(columns: Values) -> Iterator[dict[str, Any]]:
    if not columns:
        return repeat({})
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return (dict(zip(columns, row, strict=True)) for row in rows)
