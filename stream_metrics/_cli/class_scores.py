"""A column of scores for each class, matched to the labels by its name."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

import stream_metrics as sm

from .._counters.multiclass import SUM_SLACK
from .._errors import listed, quoted
from .._inputs.labels import Label
from .._inputs.names import labels_of, stems
from .._kernels.coded import Coded
from .._kernels.fixed_point import Floats
from .._logs import spelling
from .._logs.rows import Rows, miss_label
from .models import Model, Taken, replaced
from .states import relabelled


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
            self.classes = found
            return sm.Evaluation(state.matrix, relabelled(state.scores, names.__getitem__))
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
        if strays := taken.truths() - set(self.classes):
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
