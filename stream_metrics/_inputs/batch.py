"""One row, or many, on the way from a caller through wrappers to the accumulator that counts them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._errors import BadRow, at_row
from .._kernels.backend import partition
from .._kernels.coded import Coded, Rows
from .._kernels.fixed_point import Floats
from .labels import Label


class Row(NamedTuple):
    y_true: Any
    y_pred: Any
    w: float
    at: int | None
    by: Mapping[str, Label | None]


@dataclass(slots=True)
class Batch:
    """Checked columns of one length.

    What `y_true` and `y_pred` hold is up to the accumulator; they have ``len``, ``[rows]`` and ``tolist()``.
    """

    y_true: Any
    y_pred: Any
    w: Floats | None = None
    has_zero_weights: bool = False
    # How often each row occurs, for callers that have grouped their rows already.
    repeats: NDArray[np.int64] | None = None
    at: NDArray[np.int64] | None = None
    by: dict[str, Coded] = field(default_factory=dict)
    source: "tuple[Batch, Rows] | None" = None

    def __len__(self) -> int:
        return len(self.y_true)

    def __getitem__(self, rows: Rows) -> "Batch":
        w, repeats, at = self.w, self.repeats, self.at
        return Batch(
            self.y_true[rows],
            self.y_pred[rows],
            None if w is None else w[rows],
            self.has_zero_weights,
            None if repeats is None else repeats[rows],
            None if at is None else at[rows],
            {name: column[rows] for name, column in self.by.items()},
            (self, rows),
        )

    def check_lengths(self) -> None:
        others = {"y_pred": self.y_pred, "w": self.w, "repeats": self.repeats, "at": self.at, **self.by}
        for name, column in others.items():
            if column is not None and len(column) != len(self):
                raise ValueError(
                    f"y_true has {len(self):,} rows but {name} has {len(column):,}; "
                    "rows pair by position, so give columns of one length."
                )

    def count(self, mask: NDArray[np.bool_]) -> int:
        return int(np.count_nonzero(mask) if self.repeats is None else self.repeats[mask].sum())

    def split(self, codes: NDArray[np.int32], groups: int) -> Iterator["Batch"]:
        """The rows of each group in turn, in their order."""
        if groups == 1:
            yield self
            return
        order, ends = partition(codes, groups)
        for start, end in zip([0, *ends], ends, strict=False):
            yield self[order[start:end]]

    def refusal(self, row: int | np.integer, error: Exception) -> BadRow:
        """The error with the row's position in the batch as the caller gave it."""
        if self.source is None:
            return at_row(row, error)
        whole, rows = self.source
        return whole.refusal(np.arange(len(whole))[rows][row], error)

    def check_labels(self, labels: list[Label], rule: Callable[[Label], object]) -> None:
        """Apply a rule to this batch's distinct labels; a refusal names the first row with that label."""
        for label in labels:
            try:
                rule(label)
            except ValueError as error:
                columns = [column for column in (self.y_true, self.y_pred) if hasattr(column, "equals")]
                rows = np.logical_or.reduce([column.equals(label) for column in columns])
                raise self.refusal(rows.argmax(), error) from None
