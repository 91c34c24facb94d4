"""What the accumulators of predicted labels offer to reports."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._formulas import estimation
from .._formulas.averages import AVERAGES
from .._formulas.intervals import tail_of
from .._formulas.matrices import AMOUNTS_AT_ONCE, Matrices
from .._formulas.measure import Measure
from .._formulas.metric import METRICS, Counts, split_name, unanswered_negatives
from .._inputs.labels import NO_ANSWER, Label, default_positive
from .._kernels.fixed_point import Floats, from_units
from .._state.about import catalogue
from .._state.part_cells import PartCells, distinct
from .._state.readings import ClassCounts, Confidence, Readings
from .measures import is_class_average, measure_of

if TYPE_CHECKING:
    from .._state.census import Parts

Numbering = dict[Label, int]


class ClassReadings(Readings):
    """Of a leaf that counts each class against the rest; as it stands, of one with several labels a row."""

    def __init__(self, leaf: Any, pos_label: Label | None = None) -> None:
        super().__init__(leaf)
        self.positive = leaf._pos_label if pos_label is None else pos_label
        self.against_rest, self.classes_in = partial(leaf._counts_for, None), self._classes_in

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

    def _classes_in(self, parts: "Parts", labels: Sequence[Label]) -> ClassCounts:
        tp, fp, fn = (parts.cells(table).weight_by(labels) for table in ("tp", "fp", "fn"))
        total = parts.cells("right").total_weight() + parts.cells("wrong").total_weight()
        unanswered = parts.cells("fp").weight_by([NO_ANSWER]) - parts.cells("unanswered").weight_by(labels)
        return ClassCounts(Counts(tp, fp, fn, np.maximum(total - tp - fp - fn, 0)), unanswered)


class MatrixReadings(ClassReadings):
    """It reads many parts at once, as matrices that share their cells."""

    cells: Callable[[], dict[tuple[Label, Label | None], float]]
    outcomes_in: "Callable[[Parts], PartCells]"

    def __init__(self, leaf: Any, pos_label: Label | None = None) -> None:
        super().__init__(leaf, pos_label)
        self.positive = positive_class(leaf, pos_label)
        self.cells, self.is_declared = self._cells, bool(leaf._declared)
        self.outcomes_in = lambda parts: parts.cells("pairs")
        self.predicted_in = lambda parts: self.outcomes_in(parts).with_columns(1)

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

    def lacks_a_class(self, name: str) -> bool:
        return is_class_average(name) and self.leaf._lacks_a_class()

    def values_in(self, parts: "Parts", names: Sequence[str], **options: Any) -> Floats:
        values, numbering = np.full((len(names), len(parts)), math.nan), self.numbering()
        if measures := self.measures(names, numbering, options):
            lots = matrices_of(self.outcomes_in(parts), numbering)
            values[list(measures)] = np.hstack([[each(lot) for each in measures.values()] for lot in lots])
        return values

    def ends_in(self, parts: "Parts", names: Sequence[str], confidence: Confidence, **options: Any) -> Floats:
        ends, numbering = np.full((len(names), 2, len(parts)), math.nan), self.numbering()
        if measures := self.measures(names, numbering, options):
            asked, how = [*measures.values()], (tail_of(confidence.level), confidence.method)
            lots = matrices_of(self.outcomes_in(parts), numbering)
            found = [estimation.intervals(asked, lot, [each(lot) for each in asked], *how) for lot in lots]
            ends[list(measures)] = np.concatenate(found, axis=2)
        return ends

    def numbering(self) -> Numbering:
        return {label: place for place, label in enumerate(self.leaf._columns())}

    def measures(
        self, names: Sequence[str], numbering: Numbering, options: dict[str, Any]
    ) -> dict[int, Measure]:
        """Of the metrics that the whole can give, by their places. `numbering` gains the labels it lacks."""
        found = {}
        for place, name in enumerate(names):
            with suppress(ValueError):
                found[place] = self.measure(name, numbering, options)
        return found

    def measure(self, name: str, numbering: Numbering, options: dict[str, Any]) -> Measure:
        self.value(name, **options)  # Refuses what `get` refuses.
        return measure_of(self.leaf, numbering, name, self.options(name) | options)

    def _cells(self) -> dict[tuple[Label, Label | None], float]:
        place = self.numbering()
        cells = sorted(self.leaf._each_cell(), key=lambda cell: (place[cell[0]], place[cell[1]]))
        return {(true, None if pred == NO_ANSWER else pred): from_units(w) for true, pred, _, w in cells}

    def _classes_in(self, parts: "Parts", labels: Sequence[Label]) -> ClassCounts:
        numbering, cells = self.numbering(), self.outcomes_in(parts)
        chosen = [numbering.setdefault(label, len(numbering)) for label in labels]
        counts, true_classes = [], []
        for lot in matrices_of(cells, numbering):
            counts.append(np.array(lot.against_rest)[:, chosen])
            true_classes.append(lot.true_classes)
        silent = cells.where(cells.labels[1].equals(NO_ANSWER))
        unanswered = silent.weight_by(labels), silent.total_weight(), np.concatenate(true_classes)
        return ClassCounts(Counts(*np.concatenate(counts, axis=2)), unanswered_negatives(*unanswered))


def matrices_of(
    cells: PartCells, numbering: Numbering, of_predicted: Mapping[Any, int] | None = None
) -> Iterator[Matrices]:
    """A matrix for each part, in lots that fit in memory. The cells have a true and a predicted label."""
    of_predicted = of_predicted or numbering
    classes = max(len(numbering), len(of_predicted), 1)
    widest = min(classes * classes, len(cells.part)) + classes
    for lot in cells.lots(max(1, AMOUNTS_AT_ONCE // 8 // widest)):
        pairs, line = distinct(
            lot.numbered(0, numbering) * classes + lot.numbered(1, of_predicted), classes**2
        )
        sides = (lot.weight, lot.rows, lot.squares) if lot.weighted else (lot.weight,)
        yield Matrices(classes, *np.divmod(pairs, classes), *(lot.grid(line, len(pairs), s) for s in sides))


def positive_class(leaf: Any, given: Label | None) -> Label | None:
    named: Label | None = leaf._pos_label if given is None else given
    return default_positive(leaf.labels) if named is None else named


def _is_per_class(name: str) -> bool:
    """Whether it reads the positive class, which an average does not."""
    main, implied = split_name(name)
    return not implied and main in METRICS and METRICS[main].per_class
