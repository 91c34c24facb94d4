"""What a model puts out, before any label has come."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from .._errors import listed, quoted
from .._formulas.intervals import Interval
from .._inputs.batch import Batch
from .._inputs.labels import Label, check_same_kind, positive_label, required_label, unwrapped
from .._inputs.readers import ABSENT, LABEL, SCORE
from .._inputs.scores import as_score
from .._inputs.weights import as_size
from .._kernels.backend import Bins
from .._kernels.fixed_point import from_units
from .._state.entries import Count, Entry, Score
from .._state.leaf import Leaf
from .._state.saved import Missing, State
from .._state.store import Layout
from .readings import PredictionReadings
from .uncertainty import Request

# A table for each choice of outputs, of which only one may have rows.
_TABLES = {"both": ("y_pred",), "labels": ("y_pred",), "scores": ()}


def _score_or_none(value: Any, name: str) -> float | None:
    value = unwrapped(value)
    is_missing = value is None or (isinstance(value, float | np.floating) and math.isnan(value))
    return None if is_missing else as_score(value)


class Predictions(Leaf, kind="Predictions"):
    """Counts of predicted labels and scores, with no truth. Either may be left out, of all rows or none.

    Args:
        pos_label: The positive class. By default it is 1, where the labels lie within {0, 1} or {-1, 1}.
        max_bins: The scores are exact up to this many distinct ones, as in a ScoreHistogram.
        missing: "raise", or "skip" to leave out rows whose label or score is None or NaN.

    >>> served = Predictions()
    >>> served.update(y_pred=1, score=0.83)
    >>> served.update_many(y_pred=[0, 0, 0], score=[0.1, 0.4, 0.2])
    >>> served.counts(), served.selection_rate()
    ({0: 3, 1: 1}, 0.25)
    """

    _inputs = {  # noqa: RUF012
        "y_pred": replace(LABEL, optional=True),
        "score": replace(SCORE, one=_score_or_none, optional=True),
    }
    _metric_names = ("selection_rate",)
    _readings = PredictionReadings
    _passes_scores_on = True

    def __init__(self, pos_label: Any = None, *, max_bins: int = 4096, missing: Missing = "raise") -> None:
        self._pos_label = None if pos_label is None else required_label(pos_label, "pos_label")
        self._positive = 1 if self._pos_label is None else self._pos_label
        self._max_bins = as_size(max_bins, "max_bins", 2)
        super().__init__(Layout(_TABLES, tuple(_TABLES), {"scores": self._max_bins}), missing)

    @property
    def labels(self) -> list[Label]:
        """The labels predicted, sorted."""
        return list(self._units())

    def counts(self) -> dict[Label, float]:
        """The weight of the rows that were given each label."""
        return {label: from_units(units) for label, units in self._units().items()}

    def selection_rate(self, pos_label: Any = None) -> float:
        """The share of the rows that were predicted positive."""
        flagged, others = self._flagged(pos_label)
        return float(flagged) / float(flagged + others) if flagged + others else math.nan

    def interval(self, name: str, level: float = 0.95, method: str | None = None, **options: Any) -> Interval:
        """A confidence interval for "selection_rate"; see `ConfusionMatrix.interval`."""
        with self._lock:
            value, request = self.get(name, **options), Request.checked(name, level, method, self._weighted)
            return request.of_share(value, *self._flagged(options.get("pos_label")), float)

    def __repr__(self) -> str:
        positive = "" if self._pos_label is None else f", pos_label={quoted(self._pos_label)}"
        return f"Predictions(n={self.n:,}, labels=[{listed(self.labels, 5)}]{positive})"

    def _entries(self, y_pred: Any = ABSENT, score: Any = ABSENT) -> list[Entry]:
        if score is ABSENT:
            return [Count("labels", y_pred)]
        if y_pred is ABSENT:
            return [Count("scores"), Score("scores", score)]
        return [Count("both", y_pred), Score("scores", score, y_pred == self._positive)]

    def _skipped_rows(self, batch: Batch) -> Any:
        skipped = super()._skipped_rows(batch)
        if self._missing == "skip" and (gaps := np.isnan(batch.columns.get("score", 0))).any():
            return gaps if skipped is None else gaps | skipped
        return skipped

    def _check_tables(self, names: set[str]) -> None:
        if len(names & _TABLES.keys()) > 1:
            raise ValueError(
                "Only some of these rows have a y_pred or a score; give each for all rows or none."
            )

    def _check_label(self, column: str, label: Label, held: Collection[Label]) -> None:
        check_same_kind(label, self._pos_label)

    @property
    def _bins(self) -> Bins:
        """The rows predicted positive are on its positive side."""
        return self._store.bins(("scores",))

    @property
    def _has_scores(self) -> bool:
        return bool(self._bins.rows)

    @property
    def _has_labels(self) -> bool:
        return bool(self._store.tables["both"].rows or self._store.tables["labels"].rows)

    def _units(self) -> dict[Label, int]:
        with self._lock:
            tables = [self._store.tables[name].table() for name in ("both", "labels")]
        return dict(sorted((label, units) for table in tables for label, _, _, units in table.cells()))

    def _flagged(self, given: Any) -> tuple[int, int]:
        """The units of weight predicted positive, and the rest."""
        units, label = self._units(), self._pos_label if given is None else required_label(given, "pos_label")
        flagged = units.get(positive_label(label, units), 0)
        return flagged, sum(units.values()) - flagged

    def _own_settings(self) -> State:
        return {"pos_label": self._pos_label, "max_bins": self._max_bins}

    def _restore_own(self, counts: State) -> None:
        super()._restore_own(counts)
        both, scores = self._store.tables["both"], self._store.tables["scores"]
        found = self._bins.rows, self._bins.units, self._bins.table()[1][:, 1].sum()
        if found != (both.rows + scores.rows, both.units + scores.units, both.rows_under(self._positive)):
            raise ValueError("its labels do not agree with its bins")
