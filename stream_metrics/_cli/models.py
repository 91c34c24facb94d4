"""Which accumulators a model fills, and with which columns. Its other kinds are in kinds.py."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

import stream_metrics as sm

from .._errors import quoted
from .._inputs.labels import Label
from .._kernels.coded import Coded
from .._kernels.fixed_point import Floats
from .._logs import spelling
from .._logs.rows import Rows, miss_label
from .._logs.settings import Settings
from .states import halves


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

    def truths(self) -> set[Label]:
        """The true labels of the rows that count."""
        found = self.column("truth", grouped=True).distinct()[1] if "truth" in self._columns else ()
        return set(found) - {None}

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

    def add_labels(self, state: Any, pred: Any, grouped: bool) -> None:
        """Count the true labels with these predicted ones."""
        truth = self.column("truth", grouped)
        if grouped:
            state._add_repeated(truth, pred, self.repeats, **self.keywords(grouped))
        else:
            state.update_many(truth, pred, **self.keywords())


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
        if pred is not None:
            taken.add_labels(matrix, pred, grouped)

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
            state = sm.TimeWindow(state, span=settings.window, step=settings.every, tz=settings.tz)
        return state
