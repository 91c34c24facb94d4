"""The kinds of model that have more, or less, than one prediction and one score a row."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

import stream_metrics as sm

from .._errors import listed, quoted
from .._inputs.labels import Label
from .._inputs.names import stems
from .._kernels.coded import Coded
from .._kernels.fixed_point import Floats
from .._logs.rows import ListRows, MarkRows, Rows, miss_label
from .._logs.settings import Settings
from .class_scores import ClassScores
from .models import Model, Taken, replaced
from .states import labels_in


class Threshold(Model):
    """One score, cut into the positive class and the other one."""

    _negative: Label | None = None

    def prepared(self, state: Any, rows: Rows) -> Any:
        positive = self._positive(rows.as_text)
        self._pos = 1 if positive is None else positive
        if self._negative is None or isinstance(self._negative, str) != rows.as_text:
            self._negative = self._find_negative(state, rows)
        return state

    def _find_negative(self, state: Any, rows: Rows) -> Label | None:
        known = [label for label in rows.classes or labels_in(state) if label != self._pos]
        if len(known) > 1:
            raise ValueError(
                f"--threshold needs two classes, one of them the --pos-label, not {listed(known)}."
            )
        seen: Counter[Label] = Counter()
        for text in rows.spellings("truth") if self.settings.true else ():
            seen[self._named([text], rows.as_text)[0]] += rows.repeats[rows.texts["truth"].equals(text)].sum()
        alike = (label for label, _ in seen.most_common() if isinstance(label, str) == rows.as_text)
        return next((label for label in (*known, *alike) if label != self._pos), None)

    def predictions(self, taken: Taken, grouped: bool = False) -> Coded:
        above, lacks = taken.numbers("score") >= (self.settings.threshold or 0), taken.lacks("score")
        remedy = "--threshold needs just two classes. Name them, as in --class yes --class no."
        if self._negative is None and not (above | lacks).all():
            if self._pos != 1:
                raise ValueError(f"no row so far shows the negative class. {remedy}")
            self._negative = 0
        if others := taken.truths() - {self._pos, self._negative}:
            raise ValueError(f"{quoted(min(others))} is a third true label. {remedy}")
        pred = Coded(above.astype(np.int32), [self._negative, self._pos])
        return replaced(pred, lacks, miss_label(self.settings))


class LabelLists(Model):
    """Several labels a row, listed in a cell."""

    reader = ListRows

    def doubts(self, state: Any, truths: Collection[Label]) -> Iterator[str]:
        if set(truths) == {0, 1}:
            yield "The lists were read as the labels 0 and 1. If they mark each label, give each its columns."

    def count(self, state: Any, taken: Taken) -> None:
        state.update_many(taken.column("truth").tolist(), taken.column("pred").tolist(), **taken.keywords())

    def _leaves(self, as_text: bool) -> Iterator[Any]:
        yield sm.MultilabelConfusion(self._named(self.settings.classes, as_text) or None, missing="skip")


class LabelColumns(Model):
    """Several labels a row, with a true and a predicted column for each."""

    reader = MarkRows
    may_be_text = False

    def starts_as_text(self) -> bool:
        return False

    def count(self, state: Any, taken: Taken) -> None:
        def marks(side: str) -> Floats:
            columns = [taken.column(role) for role in self.settings.roles(side)]
            return np.column_stack([np.array(column.values, float)[column.codes] for column in columns])

        state.update_many(marks("truth"), marks("pred"), **taken.keywords())

    def _leaves(self, as_text: bool) -> Iterator[Any]:
        labels, predicted = stems(self.settings.true)[0], stems(self.settings.pred)[0]
        if len(set(labels)) < len(labels) or len(set(predicted)) < len(predicted):
            raise ValueError("A column is given twice; give each label one --true and one --pred.")
        if any(own != label and own in labels for label, own in zip(labels, predicted, strict=True)):
            raise ValueError("--true and --pred name their labels in different orders; give them alike.")
        yield sm.MultilabelConfusion(self._named(labels, True), missing="skip")


class TwoModels(Model):
    """The predicted labels of two models on the same rows."""

    def count(self, state: Any, taken: Taken) -> None:
        grouped, roles = not self.settings.weight, self.settings.roles("pred")
        answers = {
            name: taken.column(role, grouped) for name, role in zip(self.settings.pred, roles, strict=True)
        }
        taken.add_labels(state, answers, grouped)

    def _leaves(self, as_text: bool) -> Iterator[Any]:
        yield sm.Comparison(*self.settings.pred, **self._matrix_options(as_text))


class Unlabelled(Model):
    """Predicted labels, scores or both, with no truth."""

    may_be_text = True

    def count(self, state: Any, taken: Taken) -> None:
        outputs: dict[str, Any] = {}
        if self.settings.predicts:
            outputs["y_pred"] = replaced(self.predictions(taken), taken.lacks(), None)
        if self.settings.score:
            outputs["score"] = np.where(taken.lacks(), np.nan, taken.numbers("score"))
        state.update_many(**outputs, **taken.keywords())

    def _leaves(self, as_text: bool) -> Iterator[Any]:
        yield sm.Predictions(self._positive(as_text), missing="skip")


class UnlabelledThreshold(Unlabelled, Threshold):
    """Scores that are cut into predictions, with no truth."""


def model_for(settings: Settings) -> Model:
    if not settings.true:
        return Unlabelled(settings) if settings.threshold is None else UnlabelledThreshold(settings)
    if settings.multilabel:
        return LabelLists(settings) if settings.has_lists else LabelColumns(settings)
    if len(settings.pred) > 1:
        return TwoModels(settings)
    if len(settings.score) > 1:
        return ClassScores(settings)
    return Model(settings) if settings.threshold is None else Threshold(settings)
