"""A River metric around an accumulator of the user's own."""

from collections.abc import Mapping
from functools import cache, cached_property, partial
from numbers import Real
from typing import Any

from river import base
from river.metrics.base import MultiClassMetric

from .._errors import quoted
from .._formulas.averages import AVERAGES
from .._inputs.batch import check_lengths
from .._inputs.columns import each_row, read_labels, read_numbers
from .._inputs.labels import NO_ANSWER, Label, as_label
from .._inputs.readers import LABEL, SCORE, Reader
from .._state.about import about
from .._state.accumulator import Accumulator
from .._state.leaf import Leaf
from .._state.seam import describe, seam
from ._adapter import Adapter, Columns, absent_rows, defined, is_absent
from ._labels import Labels
from ._scores import Scores, columns_by_class, probability_of


def as_metric(accumulator: Accumulator, name: str, **options: Any) -> "Fed":
    """A River metric that updates `accumulator` and reads ``accumulator.get(name, **options)``.

    Slices and windows are read pooled. A clone, such as each tree of a forest takes, feeds an empty copy.
    """
    if not isinstance(accumulator, Accumulator):
        raise TypeError(f"accumulator is {quoted(accumulator)}; give one such as ConfusionMatrix().")
    if not isinstance(name, str):
        raise TypeError(f'name is {quoted(name)}; give a metric\'s name, such as "f1".')
    feed = _feed_for(describe(accumulator).columns)
    # A trial read refuses a bad name or option now, not in the middle of a stream.
    if not isinstance(seam(accumulator).template().get(name, **options), Real):
        raise ValueError(f"With {options}, {name} is not the one number that River needs; give an average.")
    title = f"{options['average']}_{name}" if options.get("average") in AVERAGES else name
    return _named(title, feed)(accumulator, name, **options)


class Fed(Adapter):
    def __init__(self, accumulator: Accumulator, name: str, **options: Any) -> None:
        self.accumulator, self.name, self.options = accumulator, name, options
        self._fmt = ".2%" if about(name).bounds[1] == 1 else ",.6f"

    def get(self) -> float:
        """The value now, or 0.0 where it is undefined."""
        source = self.accumulator
        pooled = source if isinstance(source, Leaf) else source.pooled()
        return defined(pooled.get(self.name, **self.options))

    @property
    def bigger_is_better(self) -> bool:
        return about(self.name).bigger_is_better

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> "Fed":
        source = self.accumulator.copy() if include_attributes else self.accumulator.empty()
        return as_metric(**self._get_params() | {"accumulator": source} | (new_params or {}))

    def _get_params(self) -> dict[str, Any]:
        """River clones a model's metric from these, so they hold no counts."""
        return {"accumulator": self.accumulator.empty(), "name": self.name, **self.options}

    def _arguments(self) -> dict[str, Any]:
        return {"name": self.name, **self.options}

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(as_metric, **self.options), (self.accumulator, self.name)


class _Labels(Labels, MultiClassMetric): ...


class _Rows(Adapter):
    """For accumulators that take several values a row, which River gives as a dict."""

    def _columns(self, y_true: Any, y_pred: Any) -> Columns:
        if any(len(getattr(column, "shape", ())) > 1 for column in (y_true, y_pred)):
            return y_true, y_pred, None
        true, pred = list(y_true), list(y_pred)
        check_lengths({"y_true": true, "y_pred": pred})
        rows = each_row(zip(true, pred, strict=True), self._row_or_blank)
        return [row[0] for row in rows], [row[1] for row in rows], absent_rows(pred)

    def _row_or_blank(self, row: tuple[Any, Any]) -> tuple[Any, Any]:
        return self._row(row[0], self._blank() if is_absent(row[1]) else row[1])

    def _blank(self) -> Any:
        """Stands in for an absent prediction while its batch is checked."""
        raise NotImplementedError


class _Sets(_Rows):
    _counts_absent = True

    def works_with(self, model: Any) -> bool:
        return isinstance(model, base.MultiLabelClassifier)

    def _row(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        return _flagged(y_true), NO_ANSWER if is_absent(y_pred) else _flagged(y_pred)

    def _blank(self) -> Any:
        return None


def _flagged(row: Any) -> Any:
    if not isinstance(row, dict):
        return row
    if any(as_label(flag) not in (0, 1) for flag in row.values()):
        raise ValueError(f"The row {quoted(row)} must give each label as True or False.")
    return {label for label, flag in row.items() if flag}


class _Probabilities(_Rows):
    @property
    def requires_labels(self) -> bool:
        return False

    def _blank(self) -> Any:
        return {describe(self.accumulator).columns["score"].parts[0]: 1.0}


class _LabelsAndScores(Adapter):
    """River's probabilities give both: the likeliest class is the prediction, as in its `predict_one`."""

    @property
    def requires_labels(self) -> bool:
        return False

    def _change(self, method: str, y_true: Any, y_pred: Any, w: float, **place: Any) -> None:
        label, score = self._outputs(y_pred)
        getattr(self.accumulator, method)(y_true, label, w, score=score, **place)

    def _add_many(self, y_true: Any, y_pred: Any, w: Any, **place: Any) -> None:
        y_true = y_true if hasattr(y_true, "__len__") else list(y_true)
        rows = self._rows_of(y_pred, y_true) if hasattr(y_pred, "columns") else list(y_pred)
        outputs = each_row(rows, self._outputs)
        self.accumulator.update_many(
            y_true, [o[0] for o in outputs], w, score=[o[1] for o in outputs], **place
        )

    @cached_property
    def _scored(self) -> tuple[tuple[Label, ...], Label]:
        """The classes that have a score each, and the one that has if there is just one score."""
        described = describe(self.accumulator)
        return described.columns["score"].parts, described.scored_label

    def _rows_of(self, frame: Any, y_true: Any) -> list[dict[Any, float]]:
        classes, positive = self._scored
        known = classes or [positive, *read_labels(y_true, "y_true").distinct()[1]]
        columns = {
            c: read_numbers(own, "y_pred").tolist() for c, own in columns_by_class(frame, known).items()
        }
        if not columns:  # The model has met no class yet.
            return [{}] * len(y_true)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _outputs(self, chances: Any) -> tuple[Any, Any]:
        if is_absent(chances):
            return NO_ANSWER, None
        if not isinstance(chances, dict):
            raise TypeError(f"y_pred is {quoted(chances)}; give a dict of each class's probability.")
        classes, positive = self._scored
        score = chances if classes else probability_of(positive, chances)
        return max(chances, key=chances.__getitem__), score


def _feed_for(inputs: Mapping[str, Reader]) -> type:
    """How River's truth and prediction become these columns."""
    truth, prediction, score = map(inputs.get, ("y_true", "y_pred", "score"))
    is_one_model = prediction in (LABEL, None) and (score in (SCORE, None) or bool(score and score.parts))
    if truth is None or "cluster" in inputs or (truth is LABEL and not is_one_model):
        raise TypeError(
            "River gives a truth and one model's output a row, and this accumulator takes others."
        )
    if score is None:
        return _Labels if truth is LABEL else _Sets
    if prediction is not None:
        return _LabelsAndScores
    return _Probabilities if score.parts else Scores


@cache
def _named(title: str, feed: type) -> type[Fed]:
    """River tells the metrics in a report apart by the names of their classes."""
    return type(title, (Fed, feed), {"__module__": "stream_metrics.river"})
