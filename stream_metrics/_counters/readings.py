"""What each of the accumulators offers to reports."""

import math
from functools import cached_property
from typing import Any

from .._errors import Refusal, listed, quoted
from .._formulas.averages import AVERAGES, averaged
from .._formulas.metric import METRICS, Counts, split_name
from .._inputs.labels import Label, default_positive
from .._kernels.fixed_point import from_units
from .._state.about import DIFFERENCE, TOP_K, catalogue
from .._state.readings import Ends, Readings


class ClassReadings(Readings):
    """Of a leaf that counts each class against the rest; as it stands, of one with several labels a row."""

    def __init__(self, leaf: Any, pos_label: Label | None = None) -> None:
        super().__init__(leaf)
        self.positive = leaf._pos_label if pos_label is None else pos_label
        self.against_rest = leaf._against_rest

    def families(self) -> dict[str, list[str]]:
        return {
            "positive": [] if self.positive is None else catalogue(per_class=True),
            "overall": [name for name in self.plain_names() if not _is_per_class(name)],
            "averages": [f"{how}_{name}" for how in AVERAGES for name in ("precision", "recall", "f1")],
        }

    def headline(self) -> list[str]:
        if self.positive is not None:
            return ["f1", "precision", "recall", "specificity"]
        return ["exact_match", "micro_f1", "macro_f1", "hamming_loss"]

    def options(self, name: str) -> dict[str, Any]:
        return {"pos_label": self.positive} if self.positive is not None and _is_per_class(name) else {}

    def value(self, name: str) -> float:
        main, implied = split_name(name)
        if (metric := METRICS.get(main)) and metric.per_class and not metric.needs:
            # Straight from the formulas, so that the classes are counted once for all the metrics.
            if implied:
                return averaged(metric, self._classes, implied["average"], None)
            if self.positive is not None:
                return metric.value(*self.leaf._against_rest(self.positive))
        return float(self.leaf.get(name))

    @cached_property
    def _classes(self) -> list[Counts]:
        return list(self.leaf._classes())


class MatrixReadings(ClassReadings):
    def __init__(self, leaf: Any, pos_label: Label | None = None) -> None:
        super().__init__(leaf, pos_label)
        self.positive = _positive(leaf, pos_label)
        self.cells = self._cells

    def families(self) -> dict[str, list[str]]:
        return super().families() | {"overall": catalogue(per_class=False)}

    def plain_names(self) -> list[str]:
        return [name for name, metric in METRICS.items() if not metric.needs]

    def headline(self) -> list[str]:
        return ["accuracy", "macro_f1", "mcc"] if self.positive is None else super().headline()

    def notes(self) -> list[str]:
        if self.positive is not None:
            return []
        return [
            "For one class's sensitivity, specificity and other binary metrics, name it with --pos-label "
            "(in Python, pos_label=)."
        ]

    def _cells(self) -> dict[tuple[Label, Label | None], float]:
        place = {label: place for place, label in enumerate(self.labels)}
        cells = sorted(self.leaf._each_cell(), key=lambda c: (place[c[0]], place.get(c[1], len(place))))
        return {(true, pred if pred in place else None): from_units(units) for true, pred, _, units in cells}


class ScoreReadings(Readings):
    def __init__(self, leaf: Any, pos_label: Label | None = None) -> None:
        super().__init__(leaf)
        self.curves, self.positive = leaf, 1 if leaf._pos_label is None else leaf._pos_label
        if pos_label not in (None, self.positive):
            cause = f"The scores were counted for the class {quoted(self.positive)}, not {quoted(pos_label)}"
            raise Refusal(cause, "leave out pos_label, or count them again", "pos_label")

    def families(self) -> dict[str, list[str]]:
        of_probabilities = ["log_loss", "brier", "ece"] * _has_probabilities(self.leaf)
        return {"scores": ["roc_auc", "average_precision", "ks", *of_probabilities]}

    def headline(self) -> list[str]:
        return [name for name in self.names() if name not in ("ks", "ece")]

    def notes(self) -> list[str]:
        notes, (low, high) = [], self.leaf.roc_auc_bounds()
        if not _has_probabilities(self.leaf):
            notes.append(
                "The scores lie outside 0 to 1, so log loss, Brier score and calibration are left out."
            )
        if high > low:
            low, high = math.floor(low * 1e6) / 1e6, math.ceil(high * 1e6) / 1e6
            notes.append(
                f"Close scores share a bin; the AUC of the raw rows is surely {low:.6f} to {high:.6f}."
            )
        return notes


class MulticlassReadings(Readings):
    def __init__(self, leaf: Any, pos_label: Label | None = None) -> None:
        super().__init__(leaf)
        self.class_scores = self._class_scores

    def families(self) -> dict[str, list[str]]:
        names = ["macro_roc_auc", "weighted_roc_auc", "macro_average_precision"]
        names += [name for name, k in TOP_K.items() if k < len(self.labels)]
        return {"scores": names + ["log_loss"] * _has_probabilities(self.leaf)}

    def headline(self) -> list[str]:
        return [name for name in self.names() if name not in ("weighted_roc_auc", "top_2_accuracy")]

    def offers(self, name: str) -> bool:
        return split_name(name)[0] in TOP_K or super().offers(name)

    def value(self, name: str) -> float:
        k = TOP_K.get(split_name(name)[0])
        return float(self.leaf.top_k_accuracy(k) if k else self.leaf.get(name))

    def _class_scores(self) -> dict[Label, dict[str, float]]:
        by_name = {name: self.leaf.get(name, average=None) for name in ("roc_auc", "average_precision")}
        return {label: {name: values[label] for name, values in by_name.items()} for label in self.labels}


class EvaluationReadings(Readings):
    """Those of both halves. Scores that were counted for another class than the positive one are left out."""

    def __init__(self, leaf: Any, pos_label: Label | None = None) -> None:
        super().__init__(leaf)
        matrix, scores = leaf.matrix, leaf.scores
        # The scores have a positive class even where a stray prediction leaves the matrix without one.
        scored = scores._readings(scores).positive if scores.n else getattr(scores, "_pos_label", None)
        named = (pos_label, matrix._pos_label, scored)
        first = matrix._readings(matrix, next((label for label in named if label is not None), None))
        self.positive, self.against_rest, self.cells = first.positive, first.against_rest, first.cells
        self._halves: list[Readings] = [first]
        try:
            second = scores._readings(scores, self.positive)
        except Refusal as refusal:
            self.left_out = f"{refusal.cause}, so they are left out."
        else:
            self._halves.append(second)
            self.curves, self.class_scores = second.curves, second.class_scores

    @property
    def labels(self) -> list[Label]:
        return self._halves[0].labels

    def offers(self, name: str) -> bool:
        return self._half(name).offers(name)

    def plain_names(self) -> list[str]:
        return [name for half in self._halves for name in half.plain_names()]

    def families(self) -> dict[str, list[str]]:
        return {family: names for half in self._halves for family, names in half.families().items()}

    def headline(self) -> list[str]:
        return self._halves[0].headline() + [half.headline()[0] for half in self._halves[1:]]

    def notes(self) -> list[str]:
        rows, scored = self._halves[0].leaf.n, self._halves[-1].leaf.n
        fewer = [f"The metrics of scores rest on {scored:,} of the {rows:,} rows."] * (scored < rows)
        return fewer + [note for half in self._halves for note in half.notes()]

    def rows_in(self, name: str) -> int:
        return self._half(name).rows_in(name)

    def options(self, name: str) -> dict[str, Any]:
        return self._half(name).options(name)

    def value(self, name: str) -> float:
        return self._half(name).value(name)

    def _interval(self, name: str) -> Ends | None:
        return self._half(name)._interval(name)

    def _half(self, name: str) -> Readings:
        last, main = self._halves[-1], split_name(name)[0]
        return last if main in TOP_K or main in last.leaf._metric_names else self._halves[0]


class ComparisonReadings(Readings):
    def __init__(self, leaf: Any, pos_label: Label | None = None) -> None:
        super().__init__(leaf)
        # Both models are read by the labels of both, which one of them may never have predicted.
        self.positive = _positive(leaf, pos_label)
        self._models = self.models = dict(
            zip(leaf.models, map(MatrixReadings, leaf._matrices()), strict=True)
        )
        for model in self._models.values():
            model.positive = self.positive
        self._first, self._second = self._models.values()

    def families(self) -> dict[str, list[str]]:
        names = [name for name in self._first.names() if name != "prevalence"]
        return {owner: [f"{owner}.{name}" for name in names] for owner in (*self._models, DIFFERENCE)}

    def headline(self) -> list[str]:
        return [f"{owner}.{self._first.headline()[0]}" for owner in (DIFFERENCE, *self._models)]

    def notes(self) -> list[str]:
        return self._first.notes()

    def value(self, name: str) -> float:
        owner, _, metric = name.rpartition(".")
        if owner == DIFFERENCE:
            return self._second.value(metric) - self._first.value(metric)
        if not owner and self.offers(name):
            return super().value(name)
        if owner not in self._models:
            choices = listed([f"{owner}.{metric}" for owner in (*self._models, DIFFERENCE)])
            raise ValueError(f"There are two models, so say which {metric} is meant: {choices}.")
        return self._models[owner].value(metric)

    def _interval(self, name: str) -> Ends | None:
        owner, _, metric = name.rpartition(".")
        if owner != DIFFERENCE:
            return self._models[owner]._interval(metric) if owner else None
        _, low, high = self.leaf.difference(metric, **self._first.options(metric))
        return low, high


class PredictionReadings(Readings):
    def __init__(self, leaf: Any, pos_label: Label | None = None) -> None:
        super().__init__(leaf)
        self.positive = _positive(leaf, pos_label)
        if self.positive is None and leaf._has_scores and 1 in leaf.labels:  # A stray prediction has come.
            self.positive = 1
        self.volume = leaf.counts

    def plain_names(self) -> list[str]:
        has_rate = self.positive is not None and (self.leaf._has_labels or not self.leaf.n)
        return ["selection_rate"] * has_rate

    def options(self, name: str) -> dict[str, Any]:
        return {"pos_label": self.positive}


def _positive(leaf: Any, given: Label | None) -> Label | None:
    named: Label | None = leaf._pos_label if given is None else given
    return default_positive(leaf.labels) if named is None else named


def _is_per_class(name: str) -> bool:
    """Whether it reads the positive class, which an average does not."""
    main, implied = split_name(name)
    return not implied and main in METRICS and METRICS[main].per_class


def _has_probabilities(scores: Any) -> bool:
    try:
        scores.log_loss()
    except ValueError:
        return False
    return True
