"""Which rows a leaf counts: not those without a label, and those without a score only if it can."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._errors import Refusal
from .._inputs.batch import Batch, Row, Values
from .._inputs.containers import is_single
from .._inputs.labels import NO_ANSWER, Label, unwrapped
from .._inputs.readers import Reader
from .admission import Admitting
from .store import Labels


class Screening(Admitting):
    _inputs: Mapping[str, Reader]
    _ignored: frozenset[Label]
    # Whether `_entries` takes a score of None, as that of a row without an answer may be.
    _counts_unscored = False

    def _read_values(self, given: Values) -> Values:
        """Each value in its one spelling. A row that will be skipped needs no score."""
        values: dict[str, Any] = {}
        for name, value in given.items():
            try:
                values[name] = self._inputs[name].one(value, name)
            except (TypeError, ValueError):
                is_excused = name == "score" and _is_absent(value) and self._is_unanswered(values)
                if self._inputs[name].labels or not (is_excused or self._is_skipped(values)):
                    raise
                values[name] = None
        return values

    def _is_unanswered(self, values: Values) -> Any:
        """Whether a row needs no score for having no answer; for columns, a mask or False."""
        if not self._counts_unscored or "y_pred" not in values:
            return False
        answer, labels = values["y_pred"], {NO_ANSWER, self._layout.unanswered} - {None}
        if not hasattr(answer, "equals"):
            return any(answer in (label, [label]) for label in labels)
        return np.logical_or.reduce([answer.equals(label) for label in labels])

    def _labels_of(self, values: Values) -> Labels:
        readers = ((name, self._inputs[name].labels, value) for name, value in values.items())
        return {name: dict.fromkeys(labels(v)) for name, labels, v in readers if labels and v is not None}

    def _label_in(self, row: Row) -> Label | None:
        """One of the labels that this row would bring."""
        counts = not self._is_skipped(row.values) and row.w
        return self._label_among(self._labels_of(row.values)) if counts else None

    def _is_skipped(self, values: Values) -> bool:
        if self._ignored and values.get("y_true") in self._ignored:
            return True
        for name, value in values.items():
            if value is None and not (name == "score" and self._counts_unscored):
                if self._missing == "raise":
                    raise _missing_error(name)
                return True
        return False

    def _unscored_rows(self, batch: Batch) -> Any:
        """A mask of the rows that count without a score, or None if none does."""
        if not self._counts_unscored or "score" not in batch.columns:
            return None
        if not np.any(excused := batch.may_lack_scores or self._is_unanswered(batch.columns)):
            return None
        unscored = excused & np.isnan(batch.columns["score"]).reshape(len(batch), -1).all(axis=1)
        return unscored if unscored.any() else None

    def _skipped_rows(self, batch: Batch) -> Any:
        """`_is_skipped` for a batch: a mask, or None if no row is."""
        masks = [batch.columns["y_true"].equals(label) for label in self._ignored]
        for name, column in batch.columns.items():
            if getattr(column, "may_be_missing", False):
                gaps = column.equals(None)
                if self._missing == "raise" and (bad := gaps & ~np.logical_or.reduce(masks)).any():
                    raise batch.refusal(bad.argmax(), _missing_error(name))
                masks.append(gaps)
        return skipped if masks and (skipped := np.logical_or.reduce(masks)).any() else None


def _is_absent(value: Any) -> bool:
    return is_single(value) and ((plain := unwrapped(value)) is None or plain != plain)


def _missing_error(name: str) -> ValueError:
    remedy = 'drop the row, or pass missing="skip" to the accumulator'
    return Refusal(f"{name} is missing (None, NaN or null)", remedy, "missing")
