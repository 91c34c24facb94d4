"""The confusion matrix: one true and one predicted label a row."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._errors import BadRow, listed, quoted
from .._formulas.metric import Counts
from .._inputs.batch import Batch
from .._inputs.columns import read_labels
from .._inputs.containers import to_array
from .._inputs.grouping import grouped_by_polars
from .._inputs.labels import Label, as_label, check_declared, required_label
from .._inputs.names import column_names, labels_of
from .._inputs.pairs import count_pairs
from .._inputs.weights import as_number, as_weight, check_room
from .._kernels.backend import Cells, Shortcuts
from .._kernels.fixed_point import ONE, from_units, to_units
from .._kernels.table import Table
from .._state.leaf import can_lose, check_revertible
from .._state.saved import Missing, State, limbs_to_text, text_to_limbs, wholes
from .matrix_metrics import MatrixMetrics

MOST_DENSE_CLASSES = 25_000  # 5 GB as a square


class ConfusionMatrix(Shortcuts, MatrixMetrics, kind="ConfusionMatrix"):
    """Counts of (true, predicted) pairs, and the metrics that follow from them.

    Args:
        labels: The classes, in order; any other label is then refused. By default they are discovered.
        pos_label: The positive class. By default it is 1, where the labels lie within {0, 1} or {-1, 1}.
        missing: "raise", or "skip" to leave out rows that lack a label and count them in `skipped`.

    >>> cm = ConfusionMatrix(pos_label="fraud")
    >>> cm.update("fraud", "ok")
    >>> cm.update_many(["fraud", "ok", "ok"], ["fraud", "ok", "ok"])
    >>> cm.sensitivity(), cm.precision(), cm["fraud", "ok"]
    (0.5, 1.0, 1)
    """

    _takes_repeats = True

    def __init__(
        self, labels: Iterable[Any] | None = None, *, pos_label: Any = None, missing: Missing = "raise"
    ) -> None:
        self._pos_label = None if pos_label is None else required_label(pos_label, "pos_label")
        super().__init__(labels, missing)
        if self._declared and self._pos_label is not None:
            check_declared(self._pos_label, self._declared)

    @classmethod
    def from_counts(cls, *, tp: float, fp: float, fn: float, tn: float) -> Self:
        """A binary matrix with these counts: 1 is the positive label and 0 the negative one."""
        return cls()._filled([(1, 1, tp), (0, 1, fp), (1, 0, fn), (0, 0, tn)])

    @classmethod
    def from_matrix(cls, matrix: Any, labels: Iterable[Any] | None = None, *, pos_label: Any = None) -> Self:
        """A matrix with these counts, the truth in rows. A data frame, such as a crosstab, is read by name.

        `labels` are declared; by default they are the names of the rows, or 0, 1 and so on.
        """
        square = to_array(matrix, "matrix")
        row_names = getattr(matrix, "axes", [()])[0]  # Only pandas names its rows.
        if labels is None:
            labels = row_names if len(row_names) else range(len(square))
        made = cls(labels, pos_label=pos_label)
        names = made.labels
        if square.shape != (len(names), len(names)):
            raise ValueError(
                f"matrix has shape {square.shape}; give a row and a column for each of the labels."
            )
        true, pred = (labels_of(axis, names, "matrix") for axis in (row_names, column_names(matrix)))
        return made._filled((true[t], pred[p], square[t, p]) for t, p in np.argwhere(square != 0))

    def _filled(self, cells: Iterable[tuple[Label, Label, Any]]) -> Self:
        for true, pred, count in cells:
            exact = isinstance(count, Integral) and int(count) >= 0
            units = int(count) * ONE if exact else to_units(as_weight(count, "a count"))
            if units:  # A fraction stands for weighted rows, as few as could make it up.
                self._add_cell(true, pred, -(-units // ONE), units)
        return self

    @property
    def total_weight(self) -> float:
        """The sum of the rows' weights."""
        return from_units(self._cells.units)

    def __getitem__(self, pair: tuple[Any, Any]) -> float:
        """``cm[true, pred]``: the weight of that cell."""
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise TypeError(f"A cell is named by two labels, as in cm[true, pred], not by {quoted(pair)}.")
        with self._lock:
            return from_units(self._cells.cell(*(required_label(label, "a label") for label in pair))[1])

    def to_numpy(self) -> NDArray[Any]:
        """The square matrix in `labels` order, with the truth in rows: int64, or float64 if weighted."""
        with self._lock:
            labels, table = self.labels, self._cells.table()
        if len(labels) > MOST_DENSE_CLASSES:
            raise ValueError(
                f"{len(labels):,} classes are too many for a square; use cm[true, pred] or counts."
            )
        table = table.ordered(labels)
        values = table.rows if table.weight is None else np.array([units / ONE for units in table.units()])
        square = np.zeros((len(labels), len(labels)), values.dtype)
        square[table.true, table.pred] = values
        return square

    def at_prevalence(self, p: float, *, pos_label: Any = None) -> Self:
        """These rows reweighted so that a share `p` is positive; sensitivity and specificity stay."""
        share = as_number(p, "p")
        if not 1e-9 <= share <= 1 - 1e-9:
            raise ValueError(f"The prevalence is {share}; give a share between 0 and 1, such as 0.01 for 1%.")
        moved = self.empty()
        with self._lock:
            positive = self._positive_label(pos_label)
            tp, fp, fn, tn = self._against_rest(positive)
            if not (tp + fn and fp + tn):
                raise ValueError(
                    "Another prevalence needs both positive and negative rows; count some of each."
                )
            total = self._cells.units
            factor = {
                True: Fraction(share) * total / (tp + fn),
                False: (1 - Fraction(share)) * total / (fp + tn),
            }
            for true, pred, rows, units in self._each_cell():
                moved._add_cell(true, pred, rows, max(1, round(units * factor[true == positive])))
            moved._skipped, moved._weightless = self._skipped, self._weightless
        if pos_label is not None:
            moved._pos_label = positive
        return moved

    def __repr__(self) -> str:
        positive = "" if self._pos_label is None else f", pos_label={quoted(self._pos_label)}"
        return f"ConfusionMatrix(n={self.n:,}, labels=[{listed(self.labels, 5)}]{positive})"

    def _clear(self) -> None:
        super()._clear()
        self._cells = Cells(self._lock)
        # For the shortcuts: the positive label once a read has settled it, until the classes may change.
        self._positive = None
        self._declared_classes = len(self._declared or ())

    @property
    def _weighed_rows(self) -> int:
        return self._cells.rows

    def _seen_labels(self) -> Iterable[Label]:
        return self._cells

    def _positive_label(self, given: Any) -> Label:
        if given is None and self._positive is not None:
            return self._positive
        label = super()._positive_label(given)
        if given is None and (self._pos_label is None or any(self._against_rest(label)[:3])):
            self._positive = label
        return label

    def _against_rest(self, label: Label) -> Counts:
        return self._cells.against_rest(label)

    def _classes(self) -> list[Counts]:
        with self._lock:
            return list(map(self._cells.against_rest, self._declared or sorted(self._cells)))

    def _each_cell(self) -> Iterator[tuple[Label, Label, int, int]]:
        return self._cells.table().cells()

    def _read_row(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        return as_label(y_true, "y_true"), as_label(y_pred, "y_pred")

    def _read_columns(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        return read_labels(y_true, "y_true"), read_labels(y_pred, "y_pred")

    def _count_row(self, y_true: Label, y_pred: Label, weight: float, sign: int) -> None:
        units = to_units(weight)
        if sign < 0:
            check_revertible(can_lose(*self._cells.cell(y_true, y_pred), units), y_true, y_pred, weight)
        else:
            admit = self._label_rule(y_true)
            admit(y_true)
            admit(y_pred)
        self._add_cell(y_true, y_pred, sign, sign * units)

    def _update_many(self, y_true: Any, y_pred: Any, w: Any) -> None:
        if w is None and (pairs := grouped_by_polars(y_true, y_pred)):
            with suppress(BadRow):
                return self._add_repeated(*pairs)
        super()._update_many(y_true, y_pred, w)

    def _count_batch(self, batch: Batch) -> None:
        table = count_pairs(batch)
        batch.check_labels(table.labels, self._label_rule(table.labels[0]))
        self._add_table(table)

    def _check_absorb(self, other: Self) -> None:
        super()._check_absorb(other)
        self._check_room(other._cells.rows, other._cells.units)

    def _absorb(self, other: Self) -> None:
        self._add_table(other._cells.table())
        super()._absorb(other)

    def _check_room(self, rows: int, units: int) -> None:
        check_room(self._cells.rows + rows, self._cells.units + units)

    def _add_cell(self, true: Label, pred: Label, rows: int, units: int) -> None:
        self._check_room(rows, units)
        self._positive = None
        self._cells.add(true, pred, rows, units)

    def _add_table(self, table: Table) -> None:
        self._check_room(*table.totals())
        self._positive = None
        self._cells.add_table(table)

    def _settings(self) -> State:
        return {"labels": self._declared and list(self._declared), "pos_label": self._pos_label}

    def _counts(self) -> State:
        with self._lock:
            counts, table = super()._counts(), self._cells.table()
            total = f"{self._cells.units:x}"
        table = table.ordered(sorted(table.labels))
        columns = {"true": table.true.tolist(), "pred": table.pred.tolist(), "rows": table.rows.tolist()}
        weight = limbs_to_text(table.weight)
        return counts | {"total_weight": total, "labels": table.labels, **columns, "weight": weight}

    def _restore(self, counts: State) -> None:
        labels = [required_label(label, "a label") for label in counts["labels"]]
        true, pred = (wholes(counts[side], 0, len(labels)).astype(np.int32) for side in ("true", "pred"))
        table = Table(labels, true, pred, wholes(counts["rows"], 1), text_to_limbs(counts["weight"], 1))
        if len({len(column) for column in table[1:] if column is not None}) > 1:
            raise ValueError("its columns differ in length")
        if len(np.union1d(true, pred)) < len(labels):
            raise ValueError("it lists a label that no cell has")
        for label in labels:
            self._label_rule(labels[0])(label)
        check_room(sum(counts["rows"]), 0)
        self._add_table(table)
        super()._restore(counts)
