"""The kinds of model: which accumulators each fills, and with which columns."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

import stream_metrics as sm

from .._counters.multiclass import SUM_SLACK
from .._errors import listed, quoted
from .._inputs.labels import Label
from .._inputs.names import labels_of
from .._kernels.coded import Coded
from .._kernels.fixed_point import Floats
from .._logs import spelling
from .._logs.rows import ListRows, MarkRows, Rows, miss_label
from .._logs.settings import Settings
from .states import halves, labels_in, relabelled


class Taken:
    """Some groups of a block. Their columns come with one element a row, or if `grouped` one a group."""

    def __init__(self, rows: Rows, columns: dict[str, Any], chosen: NDArray[np.intp]) -> None:
        self.rows, self.chosen, self.repeats = rows, chosen, rows.repeats[chosen]
        self._columns, self._numbers = columns, dict[str, Floats]()

    @cached_property
    def each(self) -> NDArray[np.int32]:
        """The group of each row."""
        return np.repeat(self.chosen.astype(np.int32), self.repeats)

    def column(self, role: str, grouped: bool = False) -> Any:
        return self._columns[role][self.chosen if grouped else self.each]

    def lacks(self, *roles: str) -> NDArray[np.bool_]:
        """The rows that are skipped, or that count without one of these outputs."""
        masks = [self.rows.lacking[role] for role in roles if role in self.rows.lacking]
        return np.asarray(np.any([self.rows.skipped, *masks], axis=0))[self.each]

    def numbers(self, role: str) -> Floats:
        if role not in self._numbers:
            values = np.concatenate(self.column(role, grouped=True))
            self._numbers[role] = np.where(self.lacks(role), 1.0, values)
        return self._numbers[role]

    def keywords(self, grouped: bool = False) -> dict[str, Any]:
        settings = self.rows.settings
        by = {name: self.column(f"by{i}", grouped) for i, name in enumerate(settings.by)}
        found: dict[str, Any] = {"by": by} if by else {}
        if settings.time:
            found["at"] = self.column("moment", grouped)
        if settings.weight:
            found["w"] = self.numbers("weight")
        return found


def replaced(column: Coded, rows: NDArray[np.bool_], label: Label | None) -> Coded:
    if not rows.any():
        return column
    values = [*(column.values or ()), label]
    return Coded(np.where(rows, values.index(label), column.codes), values)


class Model:
    """One true label a row, with a predicted label, the score of the positive class, or both."""

    reader = Rows

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def starts_as_text(self) -> bool:
        named = self.settings.classes or [self.settings.pos_label or "0"]
        return self.settings.text_labels or not all(map(spelling.is_whole, named))

    @property
    def may_be_text(self) -> bool:
        """Whether a word among the labels makes them all text, and is not refused."""
        settings = self.settings
        return not settings.classes and (settings.pos_label is not None or len(settings.score) != 1)

    def empty(self, as_text: bool) -> Any:
        made = [self._wrapped(leaf) for leaf in self._leaves(as_text)]
        return sm.Evaluation(*made) if len(made) == 2 else made[0]

    def prepared(self, state: Any, rows: Rows) -> Any:
        """The state that these rows go into, after anything that their labels settle."""
        return state

    def count(self, state: Any, taken: Taken) -> None:
        """Count the rows, all or none."""
        settings, (matrix, *_) = self.settings, halves(state)
        grouped = bool(settings.pred) and not settings.weight
        pred = self.predictions(taken, grouped) if settings.predicts else None
        if settings.score:
            # Scores go first: the matrix refuses no row that they take, so both count it or neither does.
            truth = replaced(taken.column("truth"), taken.lacks(*settings.roles("score")), None)
            halves(state)[-1].update_many(truth, self._scores(taken), **taken.keywords())
        if grouped:
            matrix._add_repeated(
                taken.column("truth", grouped), pred, taken.repeats, **taken.keywords(grouped)
            )
        elif settings.predicts:
            matrix.update_many(taken.column("truth"), pred, **taken.keywords())

    def answers(self, taken: Taken) -> tuple[Coded, Coded, dict[str, Coded]]:
        """The true label, the predicted label and the slices of each row that is not skipped."""
        kept = ~taken.lacks()
        by = {name: keys[kept] for name, keys in taken.keywords().get("by", {}).items()}
        return taken.column("truth")[kept], self.predictions(taken)[kept], by

    def predictions(self, taken: Taken, grouped: bool = False) -> Coded:
        column: Coded = taken.column("pred", grouped)
        return column

    def doubts(self, state: Any, truths: Collection[Label]) -> Iterator[str]:
        yield from ()

    def _scores(self, taken: Taken) -> Floats:
        return taken.numbers("score")

    def _named(self, texts: Sequence[str], as_text: bool) -> list[Label]:
        return [spelling.named(text, as_text, self.settings.ignore_case) for text in texts]

    def _positive(self, as_text: bool) -> Label | None:
        label = spelling.positive(self.settings.pos_label, as_text, self.settings.ignore_case)
        if self.settings.classes and label not in (None, *self._named(self.settings.classes, as_text)):
            raise ValueError(
                f"--pos-label {quoted(self.settings.pos_label)} is no --class; name one of them."
            )
        return label

    def _matrix_options(self, as_text: bool) -> dict[str, Any]:
        options: dict[str, Any] = {"pos_label": self._positive(as_text), "missing": "skip"}
        if self.settings.classes:
            options["labels"] = self._named(self.settings.classes, as_text)
        if (miss := miss_label(self.settings)) is not None:
            options["unanswered"] = miss
        return options

    def _leaves(self, as_text: bool) -> Iterator[Any]:
        if self.settings.predicts:
            yield sm.ConfusionMatrix(**self._matrix_options(as_text))
        if self.settings.score:
            yield sm.ScoreHistogram(pos_label=self._positive(as_text), missing="skip")

    def _wrapped(self, state: Any) -> Any:
        settings = self.settings
        if settings.by:
            by = settings.by[0] if len(settings.by) == 1 else tuple(settings.by)
            state = sm.Sliced(state, by=by, max_slices=settings.max_slices)
        if settings.every:
            zone = {"tz": settings.tz} if settings.tz else {}
            state = sm.TimeWindow(state, span=settings.window, step=settings.every, **zone)
        return state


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
            raise ValueError(f"--threshold is for two classes, but the negative ones are {listed(known)}.")
        seen: Counter[Label] = Counter()
        for text in rows.spellings("truth"):
            seen[self._named([text], rows.as_text)[0]] += rows.repeats[rows.texts["truth"].equals(text)].sum()
        alike = (label for label, _ in seen.most_common() if isinstance(label, str) == rows.as_text)
        return next((label for label in (*known, *alike) if label != self._pos), None)

    def predictions(self, taken: Taken, grouped: bool = False) -> Coded:
        above, lacks = taken.numbers("score") >= (self.settings.threshold or 0), taken.lacks("score")
        remedy = "--threshold needs just two classes. Name them, as in --class yes --class no."
        if self._negative is None and not (above | lacks).all():
            if self._pos != 1:
                raise ValueError(f"no true label so far is the negative one. {remedy}")
            self._negative = 0
        truths = set(taken.column("truth", grouped=True).distinct()[1]) - {None, self._pos}
        if others := truths - {self._negative}:
            raise ValueError(f"{quoted(min(others))} is a third true label. {remedy}")
        pred = Coded(above.astype(np.int32), [self._negative, self._pos])
        return replaced(pred, lacks, miss_label(self.settings))


def stems(names: Sequence[str]) -> list[list[str]]:
    """The names past each prefix and suffix that they share: first the shortest that split no word."""
    prefix = len(os.path.commonprefix(names))  # noqa: RUF071
    suffix = len(os.path.commonprefix([name[::-1] for name in names]))  # noqa: RUF071
    splits_word = re.compile(r"[^\W\d_]{2}|\d{2}").fullmatch
    found = []
    for start, end in np.ndindex(prefix + 1, suffix + 1):
        cut = [name[start : len(name) - end] for name in names]
        edges = (name[at - 1 : at + 1] for name in names for at in (start, len(name) - end) if at)
        if all(cut):
            found.append((any(map(splits_word, edges)), -start - end, cut))
    return [cut for *_, cut in sorted(found)] or [list(names)]


class ClassScores(Model):
    """A column of scores for each class. Its name says which, so the true labels settle how to read it."""

    def starts_as_text(self) -> bool:
        numbered = any(all(map(spelling.is_whole, cut)) for cut in stems(self.settings.score))
        return super().starts_as_text() or not (numbered or self.settings.classes)

    def prepared(self, state: Any, rows: Rows) -> Any:
        self.classes: list[Label] = state.scores._leaf.labels
        truths = set(self._named(rows.spellings("truth"), rows.as_text))
        if truths and not state.scores.n and (found := self._classes(rows.as_text, truths)) != self.classes:
            names = dict(zip(self.classes, found, strict=True))
            state, self.classes = (
                sm.Evaluation(state.matrix, relabelled(state.scores, names.__getitem__)),
                found,
            )
        return state

    def predictions(self, taken: Taken, grouped: bool = False) -> Coded:
        if self.settings.pred:
            return super().predictions(taken, grouped)
        pred = Coded(self._scores(taken).argmax(axis=1), self.classes)
        return replaced(pred, taken.lacks(*self.settings.roles("score")), miss_label(self.settings))

    def doubts(self, state: Any, truths: Collection[Label]) -> Iterator[str]:
        columns = dict(zip(state.scores._leaf.labels, self.settings.score, strict=True))
        if truths and (idle := [name for label, name in columns.items() if label not in truths]):
            yield f"No true label belongs to the --score {listed(idle)}, so no AUC covers that."
        if self.settings.classes and not all(
            str(label).lower() in name.lower() for label, name in columns.items()
        ):
            yield "The names of --score are not those of --class, so they were paired in the order given."

    def _classes(self, as_text: bool, truths: Collection[Label] = ()) -> list[Label]:
        names, declared = self.settings.score, self._named(self.settings.classes, as_text)
        if declared and len(declared) != len(names):
            raise ValueError(
                f"There are {len(declared)} --class and {len(names)} --score; give one for each."
            )
        cuts = [
            self._named(cut, as_text) for cut in stems(names) if as_text or all(map(spelling.is_whole, cut))
        ]
        classes = max(cuts, key=lambda cut: len({*truths, *declared}.intersection(cut)), default=[])
        if declared and set(classes) != set(declared):
            return labels_of(classes if set(classes) & set(declared) else names, declared, "--score")
        if twice := [label for label, times in Counter(classes).items() if times > 1]:
            raise ValueError(f"The class {quoted(twice[0])} has two columns of --score; give one.")
        return classes

    def _leaves(self, as_text: bool) -> Iterator[Any]:
        yield sm.ConfusionMatrix(**self._matrix_options(as_text))
        yield sm.MulticlassScores(self._classes(as_text), missing="skip")

    def _scores(self, taken: Taken) -> Floats:
        roles = self.settings.roles("score")
        scores = np.column_stack([taken.numbers(role) for role in roles])
        scores[taken.lacks(*roles)] = 1 / len(roles)
        if strays := set(taken.column("truth", grouped=True).distinct()[1]) - {None, *self.classes}:
            raise ValueError(
                f"the true label {quoted(min(strays))} has no column among the --score "
                f"{listed(self.settings.score)}. Add it, or name each column's class, in order, as --class."
            )
        if len(roles) == 2 and (gap := abs(scores.sum(axis=1) - 1)).max() > SUM_SLACK + 1e-9:
            raise ValueError(
                f"the two --score add up to {scores[gap.argmax()].sum():.3g} and not 1, so they are hardly "
                "the chances of two classes. Report each model by itself, or compare their labels as --pred."
            )
        return scores


class LabelLists(Model):
    """Several labels a row, listed in a cell."""

    reader = ListRows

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
        if labels != predicted and set(labels) == set(predicted):
            raise ValueError("--true and --pred name the same labels in different orders; give them alike.")
        yield sm.MultilabelConfusion(self._named(labels, True), missing="skip")


def model_for(settings: Settings) -> Model:
    if settings.multilabel:
        return LabelLists(settings) if settings.has_lists else LabelColumns(settings)
    if len(settings.score) > 1:
        return ClassScores(settings)
    return Model(settings) if settings.threshold is None else Threshold(settings)
