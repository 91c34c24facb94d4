"""A table of counts, such as a crosstab, as the cells of a confusion matrix."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import quoted, warn
from .containers import column_names, to_array
from .labels import Label, required_label
from .names import labels_of

_TOTALS = ("all", "sum", "total")


class Crosstab:
    """The truth is in rows. Only pandas names those."""

    def __init__(self, matrix: Any) -> None:
        self._counts = to_array(matrix, "matrix")
        self._rows, self._columns = list(getattr(matrix, "axes", [()])[0]), list(column_names(matrix))
        if self._has_margins():
            self._counts = self._counts[:-1, :-1]
            del self._rows[-1], self._columns[-1]
        # It has no column for a class that was never predicted, and no row for one that was never true.
        # pandas names the axes of one, and does not number them as it does a plain frame's.
        axes = getattr(matrix, "axes", ())
        is_crosstab = all(axis.name is not None and type(axis).__name__ != "RangeIndex" for axis in axes)
        rows, columns = set(self._rows), set(self._columns)
        unpaired = {str(name).casefold() for name in rows ^ columns}
        self._is_ragged = is_crosstab and bool(unpaired and rows & columns) and unpaired.isdisjoint(_TOTALS)

    def labels(self) -> Iterable[Any]:
        if self._is_ragged:
            return dict.fromkeys(self._rows + self._columns)
        return self._rows or range(len(self._counts))

    def cells(self, labels: list[Label]) -> Iterable[tuple[Label, Label, Any]]:
        counts, axes = self._counts, (self._rows, self._columns)
        if self._is_ragged:
            true, pred = ([required_label(name, "a name in matrix") for name in axis] for axis in axes)
        elif counts.shape == (len(labels), len(labels)):
            true, pred = (labels_of(axis, labels, "matrix") for axis in axes)
        else:
            raise ValueError(
                f"matrix has shape {counts.shape}; give a row and a column for each of the labels."
            )
        return ((true[t], pred[p], counts[t, p]) for t, p in np.argwhere(counts != 0))

    def _has_margins(self) -> bool:
        if min(len(self._rows), len(self._columns)) < 2 or not isinstance(name := self._rows[-1], str):
            return False
        if name != self._columns[-1] or not (_ends_in_sums(self._counts) and _ends_in_sums(self._counts.T)):
            return False
        is_named = name.casefold() in _TOTALS
        if not is_named and len(self._rows) > 2:
            warn(
                f"The row and the column {quoted(name)} are the sums of the rest; if totals, leave them out."
            )
        return is_named


def _ends_in_sums(counts: NDArray[Any]) -> bool:
    return counts.dtype.kind in "iuf" and np.allclose(counts[:-1].sum(0), counts[-1], rtol=1e-9, atol=0)
