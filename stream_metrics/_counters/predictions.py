"""What a model puts out, before any label has come."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import listed, quoted
from .._formulas import estimation, per_class
from .._formulas.intervals import Interval, tail_of
from .._formulas.matrices import Matrices
from .._formulas.measure import Measure
from .._formulas.metric import Counts
from .._inputs.batch import Batch, Values
from .._inputs.labels import NO_ANSWER, Label, check_same_kind, positive_label, required_label, unwrapped
from .._inputs.readers import ABSENT, LABEL, SCORE
from .._inputs.scores import as_score
from .._inputs.weights import as_size
from .._kernels.backend import Bins
from .._kernels.fixed_point import Floats, from_units
from .._state.entries import Count, Entry, Score
from .._state.leaf import Leaf
from .._state.readings import Confidence, Readings
from .._state.saved import Missing, State
from .._state.store import Layout
from .class_readings import positive_class
from .uncertainty import Request

if TYPE_CHECKING:
    from .._state.census import Parts

# A table for each choice of outputs, of which only one may have rows.
_TABLES = {"both": ("y_pred",), "labels": ("y_pred",), "scores": ()}


_SELECTION_RATE = Measure.of_positive(per_class.selection_rate)


class PredictionReadings(Readings):
    def __init__(self, leaf: Any, pos_label: Label | None = None) -> None:
        super().__init__(leaf)
        self.positive = positive_class(leaf, pos_label)
        has_both = bool(leaf._store.tables["both"].rows)
        if self.positive is None and has_both and 1 in leaf.labels:  # A stray prediction has come.
            self.positive = 1
        self.volume = leaf.counts
        self.bins = leaf._bins if leaf._has_scores or not self.has_weight else None
        self.predicted_in = lambda parts: parts.cells("both" if has_both else "labels")

    def plain_names(self) -> list[str]:
        has_rate = self.positive is not None and (self.leaf._has_labels or not self.leaf.n)
        return ["selection_rate"] if has_rate else []

    def options(self, name: str) -> dict[str, Any]:
        return {"pos_label": self.positive}

    def values_in(self, parts: "Parts", names: Sequence[str], **options: Any) -> Floats:
        if options or list(names) != self.plain_names():
            return super().values_in(parts, names, **options)
        return np.array([_SELECTION_RATE(self._flagged(parts))] * len(names))

    def ends_in(self, parts: "Parts", names: Sequence[str], confidence: Confidence, **options: Any) -> Floats:
        if options or list(names) != self.plain_names() or self.is_weighted:
            return super().ends_in(parts, names, confidence, **options)
        flagged, how = self._flagged(parts), (tail_of(confidence.level), confidence.method)
        ends = estimation.intervals([_SELECTION_RATE], flagged, [_SELECTION_RATE(flagged)], *how)
        return ends[: len(names)]

    def _flagged(self, parts: "Parts") -> Matrices:
        """As if every row were negative, which a selection rate does not mind."""
        assert self.predicted_in
        cells = self.predicted_in(parts)
        is_flagged, none = cells.labels[0].equals(self.positive), np.zeros(len(parts))
        flagged, passed = cells.total_weight(is_flagged), cells.total_weight(~is_flagged)
        return Matrices.two_by_two(Counts(tp=none, fp=flagged, fn=none, tn=passed))


def _score_or_none(value: object, name: str) -> float | None:
    value = unwrapped(value)
    is_missing = value is None or (isinstance(value, float | np.floating) and math.isnan(value))
    return None if is_missing else as_score(value)


class Predictions(Leaf, kind="Predictions"):
    """Counts of predicted labels and scores, with no truth. Either may be left out, of all rows or none.

    A row without an answer needs no score.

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

    def __init__(self, pos_label: object = None, *, max_bins: int = 4096, missing: Missing = "raise") -> None:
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

    def selection_rate(self, pos_label: object = None) -> float:
        """The share of the rows that were predicted positive."""
        with self._lock:
            flagged, others = self._flagged(pos_label)
        return float(flagged) / float(flagged + others) if flagged + others else math.nan

    def interval(self, name: str, level: float = 0.95, method: str | None = None, **options: Any) -> Interval:
        """A confidence interval for "selection_rate"; see `ConfusionMatrix.interval`."""
        with self._lock:
            value, request = self.get(name, **options), Request.checked(name, level, method, self._weighted)
            return request.of_share(value, *self._flagged(options.get("pos_label")))

    def __repr__(self) -> str:
        positive = "" if self._pos_label is None else f", pos_label={quoted(self._pos_label)}"
        return f"Predictions(n={self.n:,}, labels=[{listed(self.labels, 5)}]{positive})"

    def _entries(self, y_pred: object = ABSENT, score: object = ABSENT) -> list[Entry]:
        if score is ABSENT:
            return [Count("labels", y_pred)]
        if y_pred is ABSENT:
            return [Count("scores"), Score("scores", score)]
        if score is None:
            return [Count("both", y_pred)]
        return [Count("both", y_pred), Score("scores", score, y_pred == self._positive)]

    def _is_skipped(self, values: Values) -> bool:
        """A row without an answer needs no score, as in an Evaluation."""
        return values.get("y_pred") != NO_ANSWER and super()._is_skipped(values)

    def _unscored_rows(self, batch: Batch) -> Any:
        if batch.columns.keys() != self._inputs.keys():
            return None
        unscored = batch.columns["y_pred"].equals(NO_ANSWER) & np.isnan(batch.columns["score"])
        return unscored if unscored.any() else None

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
        if label != NO_ANSWER:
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
        cells = (cell for table in tables for cell in table.cells() if cell[0] != NO_ANSWER)
        return dict(sorted((label, units) for label, _, _, units in cells))

    def _flagged(self, given: object) -> tuple[int, int]:
        """The units of weight predicted positive, and the rest."""
        units, label = self._units(), self._pos_label if given is None else required_label(given, "pos_label")
        flagged = units.get(positive_label(label, units), 0)
        return flagged, sum(self._store.tables[name].units for name in ("both", "labels")) - flagged

    def _own_settings(self) -> State:
        return {"pos_label": self._pos_label, "max_bins": self._max_bins}

    def _restore_own(self, counts: State) -> None:
        super()._restore_own(counts)
        both, scores = self._store.tables["both"], self._store.tables["scores"]
        unscored = both.rows + scores.rows - self._bins.rows
        if not (
            0 <= unscored <= both.rows_under(NO_ANSWER)
            and (unscored or self._bins.units == both.units + scores.units)
            and self._bins.table()[1][:, 1].sum() == both.rows_under(self._positive)
        ):
            raise ValueError("its labels do not agree with its bins")
