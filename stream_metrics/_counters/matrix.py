"""The confusion matrix: one true and one predicted label a row."""

from collections.abc import Iterable
from contextlib import suppress
from fractions import Fraction
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._errors import BadRow, listed, quoted
from .._inputs.batch import Row
from .._inputs.crosstabs import Crosstab
from .._inputs.labels import NO_ANSWER, Label, check_declared, required_label
from .._inputs.readers import LABEL
from .._inputs.tables import grouped_by_polars, table_of
from .._inputs.weights import as_number, as_weight, check_room
from .._kernels.backend import Shortcuts
from .._kernels.coded import Coded
from .._kernels.fixed_point import ONE, from_units, to_limbs, to_units
from .._kernels.table import Square, Table
from .._state.accumulator import Given, in_order
from .._state.entries import Count
from .._state.generic import weight_from_state, weight_to_state
from .._state.saved import Missing, State, wholes
from .._state.store import Layout
from .matrix_metrics import MatrixMetrics

MOST_DENSE_CLASSES = 25_000  # 5 GB as a square
_LAYOUT = Layout({"pairs": ("y_true", "y_pred")}, rows=("pairs",), squared=frozenset({"pairs"}))


class ConfusionMatrix(Shortcuts, MatrixMetrics, kind="ConfusionMatrix"):  # type: ignore[misc]
    """Counts of (true, predicted) pairs, and the metrics that follow from them.

    Args:
        labels: The classes, in order; any other label is then refused. By default they are discovered.
        pos_label: The positive class. By default it is 1, where the labels lie within {0, 1} or {-1, 1}.
        missing: "raise", or "skip" to leave out rows that lack a label and count them in `skipped`.
        ignore: A true label, or a list of them, such as -100 for padding. Its rows go to `skipped`.
        unanswered: A predicted label that means no answer. It is a miss for the true class, and is no class.

    >>> cm = ConfusionMatrix(pos_label="fraud")
    >>> cm.update("fraud", "ok")
    >>> cm.update_many(["fraud", "ok", "ok"], ["fraud", "ok", "ok"])
    >>> cm.sensitivity(), cm.precision(), cm["fraud", "ok"]
    (0.5, 1.0, 1)
    """

    _inputs = {"y_true": LABEL, "y_pred": LABEL}  # noqa: RUF012

    def __init__(
        self,
        labels: Iterable[object] | None = None,
        *,
        pos_label: object = None,
        missing: Missing = "raise",
        ignore: object = None,
        unanswered: object = None,
    ) -> None:
        self._pos_label = None if pos_label is None else required_label(pos_label, "pos_label")
        spelling = None if unanswered is None else required_label(unanswered, "unanswered")
        layout = _LAYOUT._replace(unanswered=None if spelling == NO_ANSWER else spelling)
        super().__init__(layout, labels, missing, ignore)
        if self._declared and self._pos_label is not None:
            check_declared(self._pos_label, self._declared)
        if spelling is not None and spelling in (self._pos_label, *(self._declared or ())):
            raise ValueError(f"unanswered is {quoted(unanswered)}, which is a class; give it another label.")

    @classmethod
    def from_counts(cls, *, tp: float, fp: float, fn: float, tn: float) -> Self:
        """A binary matrix with these counts: 1 is the positive label and 0 the negative one."""
        return cls()._filled([(1, 1, tp), (0, 1, fp), (1, 0, fn), (0, 0, tn)])

    @classmethod
    def from_matrix(
        cls, matrix: object, labels: Iterable[object] | None = None, *, pos_label: object = None
    ) -> Self:
        """A matrix with these counts, the truth in rows. A data frame, such as a crosstab, is read by name.

        The rows are named by a pandas index, or by a first column as in a Polars pivot. `labels` are
        declared; by default they are those names, or 0, 1 and so on. Margins named "All" or "Total" are left
        out.
        """
        table = Crosstab(matrix)
        made = cls(table.labels() if labels is None else labels, pos_label=pos_label)
        return made._filled(table.cells(made.labels))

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
            entry = Count("pairs", *(required_label(label, "a label") for label in pair))
            return from_units(self._cells.cell(*self._store.cell_of((), entry))[1])

    def to_numpy(self) -> NDArray[Any]:
        """The square matrix in `labels` order, with the truth in rows: int64, or float64 if weighted.

        Rows without an answer add a last column, and an empty last row.
        """
        with self._lock:
            table = self._table()
        if len(labels := table.labels) > MOST_DENSE_CLASSES:
            raise ValueError(
                f"{len(labels):,} classes are too many for a square; use cm[true, pred] or counts."
            )
        values = table.rows if table.weight is None else np.array([u / ONE for u in table.table().units()])
        square = np.zeros((len(labels), len(labels)), values.dtype)
        square[table.true, table.pred] = values
        return square

    def at_prevalence(self, p: float, *, pos_label: object = None) -> Self:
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
            total, weighted = self._cells.units, self._weighted
            factor = {
                True: Fraction(share) * total / (tp + fn),
                False: (1 - Fraction(share)) * total / (fp + tn),
            }
            for true, pred, rows, units in self._each_cell():
                moved._add_cell(true, pred, rows, max(1, round(units * factor[true == positive])), weighted)
            moved._add_uncounted(self.skipped, self.n - self._weighed_rows)
        if pos_label is not None:
            moved._pos_label = positive
        return moved

    def __repr__(self) -> str:
        positive = "" if self._pos_label is None else f", pos_label={quoted(self._pos_label)}"
        return f"ConfusionMatrix(n={self.n:,}, labels=[{listed(self.labels, 5)}]{positive})"

    def _entries(self, y_true: object, y_pred: object) -> list[Count]:
        return [Count("pairs", y_true, y_pred)]

    def _clear(self) -> None:
        super()._clear()
        self._cells = self._store.tables["pairs"]
        self._bound, self._slow_reads = {}, {}
        self._is_plain = not self._ignored

    def _positive_label(self, given: object) -> Label:
        if given is None and self._cells.positive is not None:
            return self._cells.positive  # type: ignore[no-any-return]
        label = super()._positive_label(given)
        if given is None and (self._pos_label is None or any(self._against_rest(label)[:3])):
            self._cells.positive = label
        return label

    def _update_many(self, y_true: object, y_pred: object, w: object, count: object) -> None:
        # Grouped rows have lost their numbers, so a batch that is refused is counted again as it came.
        if w is None and count is None and (pairs := grouped_by_polars(y_true, y_pred)):
            with suppress(BadRow):
                return self._update_many(pairs[0], pairs[1], None, pairs[2])
        self._add_batch(self._batch({"y_true": y_true, "y_pred": y_pred}, w, count=count))

    def _learn(self, row: Row, given: Given) -> None:
        """A bare matrix has shortcuts of its own."""

    def _add_row(self, row: Row, capped: bool = True) -> None:
        self.update(row.values["y_true"], row.values["y_pred"], row.w)

    def _remove_row(self, row: Row) -> None:
        self.revert(row.values["y_true"], row.values["y_pred"], row.w)

    def _add_cell(self, true: Label, pred: Label, rows: int, units: int, weighted: bool = False) -> None:
        """For filling a new matrix with labels that are known to be sound.

        Say if the rows are `weighted`, since weights that average 1 would pass for none.
        """
        check_room(self._cells.rows + rows, self._cells.units + units)
        if weighted:
            weight = to_limbs([units], 6)  # Squares of 0 are unknown ones.
            self._cells.add_table(
                Table.of_keys([(true, pred)])._replace(rows=np.array([rows]), weight=weight)
            )
        else:
            self._cells.add(true, pred, rows, units)

    def _own_settings(self) -> State:
        settings = {"labels": self._declared and list(self._declared), "pos_label": self._pos_label}
        return settings | ({} if self._layout.unanswered is None else {"unanswered": self._layout.unanswered})

    def _own_counts(self) -> State:
        cells = self._store.as_saved("pairs")
        seen = sorted({*cells.firsts, *cells.rests}, key=lambda label: in_order((label,)))
        table = cells.square(seen)
        columns = {"true": table.true.tolist(), "pred": table.pred.tolist(), "rows": table.rows.tolist()}
        total = f"{self._cells.units:x}"
        return {"total_weight": total, "labels": seen, **columns, **weight_to_state(table.rows, table.weight)}

    def _restore_own(self, counts: State) -> None:
        labels = [required_label(label, "a label") for label in counts["labels"]]
        true, pred = (wholes(counts[side], 0, len(labels)).astype(np.int32) for side in ("true", "pred"))
        square = Square(labels, true, pred, wholes(counts["rows"], 1), weight_from_state(counts))
        if len({len(column) for column in square[1:] if column is not None}) > 1:
            raise ValueError("its columns differ in length")
        check_room(sum(counts["rows"]), 0)
        keys = [Coded(true, labels), Coded(pred, labels)]
        self._add_table("pairs", table_of(keys, square.rows, square.weight))
