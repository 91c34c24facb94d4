"""Which accumulator a model's outputs fill, and which of a lot's columns go into it."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

import stream_metrics as sm

from .._counters.multiclass import SUM_SLACK
from .._errors import listed, quoted
from .._inputs.labels import NO_ANSWER, Label
from .._inputs.names import labels_of, stems
from .._kernels.coded import Coded, combined
from .._kernels.fixed_point import Floats
from .._logs.label_kinds import Labels
from .._logs.rows import Rows, replaced, where
from .._logs.spelling import is_whole
from .._state.accumulator import Accumulator

Columns = dict[str, Any]  # As `update_many` takes them. Two models have a dict of columns.

MOST_GAP = SUM_SLACK + 1e-9  # Between 1 and the sum of two classes' chances.
_TWO_CLASSES = "--threshold needs just two classes. Name them, as in --class yes --class no."


class Model:
    """Several scores are those of `classes`, unless the model `compares_scores` of two models."""

    def __init__(self, labels: Labels) -> None:
        self.labels, self.settings = labels, labels.settings
        self.compares_scores, self._negative = False, list[Label]()
        self.settle(lambda: True)

    def settle(self, add_up: Callable[[], bool]) -> None:
        """Read the names of the columns in view of the true labels. `add_up` asks if two scores make 1."""
        settings, names = self.settings, self.settings.score
        self.classes: list[Label] = []
        if settings.has_marks:
            self.classes = self._marked_labels()
        elif len(names) > 1:
            truths, declared = set(self.labels.named(self.labels.truths)), self.labels.classes
            cuts: list[list[Label]] = [
                self.labels.named(cut) if self.labels.as_text or all(map(is_whole, cut)) else [*cut]
                for cut in stems(names)
            ]
            # Of equally good readings, numbers are taken unless the labels are text.
            named = max(cuts, key=lambda cut: (len({*truths, *declared} & {*cut}), isinstance(cut[0], int)))
            name_classes = bool(truths) and truths.issubset(named)
            self.compares_scores = len(names) == 2 and not (name_classes or settings.pred or add_up())
            self.classes = [] if self.compares_scores else self._scored_classes(named, declared)

    def _scored_classes(self, named: list[Label], declared: list[Label]) -> list[Label]:
        names = self.settings.score
        if declared and len(declared) != len(names):
            raise ValueError(
                f"There are {len(declared)} --class and {len(names)} --score; give one for each."
            )
        if declared and set(named) != set(declared):
            return labels_of(named if set(named) & set(declared) else names, declared, "--score")
        if twice := [label for label, times in Counter(named).items() if times > 1]:
            raise ValueError(f"The class {quoted(twice[0])} has two columns of --score; give one.")
        return named

    def _marked_labels(self) -> list[Label]:
        settings = self.settings
        labels, *outputs = (
            stems(names)[0] for names in (settings.true, settings.pred, settings.score) if names
        )
        if any(len(set(names)) < len(names) for names in (labels, *outputs)):
            raise ValueError(
                "A column is given twice; give each label one --true, and one --pred or --score."
            )
        folded = {label.casefold() for label in labels}
        if any(
            own != label and (own in labels or (own.casefold() in folded - {label.casefold()}))
            for names in outputs
            for label, own in zip(labels, names, strict=True)
        ):
            raise ValueError("The columns name their labels in different orders; give them alike.")
        return [label.lower() if settings.ignore_case else label for label in labels]

    @property
    def predicts(self) -> bool:
        """Whether a row has predicted labels, be they read or taken from scores."""
        settings = self.settings
        return bool(
            settings.pred or settings.threshold is not None or (self.classes and not settings.multilabel)
        )

    def empty(self) -> dict[str, Accumulator]:
        """The "state", and one for the outputs of the "unlabelled" rows if there can be such."""
        settings, leaves = self.settings, {"state": self._leaf()}
        if settings.true and not settings.multilabel:
            if len(settings.pred) == 2:
                leaves["unlabelled"] = sm.Comparison(*settings.pred, missing="skip")
            elif self.compares_scores and not self.predicts:
                leaves["unlabelled"] = sm.ScoreComparison(*settings.score, **self._options())
            else:
                leaves["unlabelled"] = sm.Predictions(missing="skip")
        return {name: self._wrapped(leaf) for name, leaf in leaves.items()}

    def _leaf(self) -> Accumulator:
        settings, options = self.settings, self._options()
        if not settings.true:
            return sm.Predictions(**options)
        halves: list[Any] = []
        if self.predicts and settings.multilabel:
            halves.append(sm.MultilabelConfusion(self.classes or self.labels.classes or None, missing="skip"))
        elif len(settings.pred) == 2:
            halves.append(sm.Comparison(*settings.pred, labels=self.labels.classes or None, **options))
        elif self.predicts:
            halves.append(sm.ConfusionMatrix(self.labels.classes or None, **options))
        if self.compares_scores:
            halves.append(sm.ScoreComparison(*settings.score, **options))
        elif settings.score and self.classes:
            scores = sm.MultilabelScores if settings.multilabel else sm.MulticlassScores
            halves.append(scores(self.classes, missing="skip"))
        elif settings.score:
            halves.append(sm.ScoreHistogram(**options))
        leaf: Any = sm.Evaluation(*halves) if len(halves) == 2 else halves[0]
        return sm.Clustered(leaf) if settings.cluster else leaf

    def _options(self) -> dict[str, Any]:
        return {"pos_label": self.labels.positive, "missing": "skip"}

    def _wrapped(self, state: Accumulator) -> Accumulator:
        settings = self.settings
        if settings.by:
            by = settings.by[0] if len(settings.by) == 1 else tuple(settings.by)
            state = sm.Sliced(state, by=by, max_slices=settings.max_slices)
        if settings.every:
            state = sm.TimeWindow(state, span=settings.window, step=settings.every, tz=settings.tz)
        return state

    @property
    def positive(self) -> Label:
        return 1 if self.labels.positive is None else self.labels.positive

    def columns(self, rows: Rows) -> Columns:
        """Rows that this model cannot count are refused."""
        settings, columns = self.settings, Columns()
        if settings.true:
            columns["y_true"] = self._sets(rows, "truth") if settings.has_marks else rows.columns["truth"]
        if settings.score:
            columns["score"] = self._scores(rows)
        if settings.has_marks and settings.pred:
            columns["y_pred"] = self._sets(rows, "pred")
        elif len(settings.pred) == 2:
            columns["y_pred"] = dict(
                zip(settings.pred, (rows.columns["pred"], rows.columns["pred1"]), strict=True)
            )
        elif settings.pred:
            columns["y_pred"] = rows.columns["pred"]
        elif self.predicts:
            scores = columns["score"]
            pred = Coded(scores.argmax(axis=1), self.classes) if self.classes else self._cut(rows, scores)
            columns["y_pred"] = replaced(pred, rows.unscored | rows.garbled, NO_ANSWER)
        return columns

    def _sets(self, rows: Rows, side: str) -> Coded:
        def labels(marks: tuple[object, ...]) -> object:
            marked = frozenset(label for label, mark in zip(self.classes, marks, strict=True) if mark == 1)
            return NO_ANSWER if NO_ANSWER in marks else marked

        codes, kinds = combined([rows.columns[role] for role in self.settings.roles(side)])
        return Coded(codes, list(map(labels, kinds)))

    def _scores(self, rows: Rows) -> Floats | dict[str, Floats]:
        names = self.settings.score
        scores = [
            np.where(rows.unscored, np.nan, rows.numbers(role)) for role in self.settings.roles("score")
        ]
        if self.compares_scores:
            return dict(zip(names, scores, strict=True))
        if self.classes and not self.settings.multilabel:
            truths = rows.columns["truth"]
            for label in set(truths[rows.counted].distinct()[1]) - {None, *self.classes}:
                rows.refuse(
                    rows.counted & truths.equals(label),
                    f"the true label {quoted(label)} has no column among the --score {listed(names)}. "
                    "Add it, or name each column's class, in order, as --class.",
                )
            if len(scores) == 2:
                rows.refuse(
                    rows.counted & (abs(scores[0] + scores[1] - 1) > MOST_GAP),
                    "the two --score do not add up to 1, so they are hardly the chances of two classes. "
                    "If they are two models, name them unlike the classes and leave out --pred.",
                    garbled=True,
                )
        return np.column_stack(scores) if self.classes else scores[0]

    def _cut(self, rows: Rows, scores: Floats) -> Coded:
        """The positive class from the threshold up, and below it the other true label."""
        labels, above = self.labels, scores >= (self.settings.threshold or 0)
        if len(labels.classes) > 2:
            raise ValueError(
                f"--threshold needs two classes, one of them the --pos-label, not {listed(labels.classes)}."
            )
        if not self._negative:
            known = labels.classes or labels.named(text for text, _ in labels.truths.most_common())
            others = (
                label
                for label in known
                if isinstance(label, str) == labels.as_text and label != self.positive
            )
            self._negative = list(others)[:1]
        below = ~above & ~rows.unscored & (rows.counted | rows.unlabelled)
        if not self._negative and self.positive == 1 and below.any():
            self._negative = [0]
        if not self._negative:
            rows.refuse(below & rows.counted, f"no row so far shows the negative class. {_TWO_CLASSES}")
        if self.settings.true:
            is_third = where(
                rows.columns["truth"], lambda label: label not in (self.positive, *self._negative)
            )
            rows.refuse(rows.counted & is_third, f"there is a third true label. {_TWO_CLASSES}")
        return Coded(above.astype(np.int32), [next(iter(self._negative), None), self.positive])
