"""An accumulator that can count each class against the rest: its classes, and their counts."""

from abc import abstractmethod
from collections.abc import Collection, Iterable
from typing import Any

from .._errors import Doubt, listed, warn
from .._formulas.metric import Counts, Metric, answered
from .._inputs.labels import (
    Label,
    check_declared,
    check_same_kind,
    declared_labels,
    label_list,
    positive_label,
    required_label,
)
from .._kernels.fixed_point import from_units
from .._state.leaf import Leaf
from .._state.saved import Missing
from .._state.store import Layout


class ClassCounter(Leaf):
    def __init__(
        self, layout: Layout, labels: Iterable[Any] | None, missing: Missing, ignore: Any = None
    ) -> None:
        # A dict, for its order and its quick look-up.
        self._declared = None if labels is None else dict.fromkeys(declared_labels(labels))
        super().__init__(layout, missing, ignore)

    @abstractmethod
    def _seen_labels(self) -> Iterable[Label]: ...

    @abstractmethod
    def _against_rest(self, label: Label) -> Counts:
        """A class's counts in units of weight; an unseen class has true negatives alone."""

    def _unanswered_negatives(self, label: Label) -> int:
        """The units of weight that `_against_rest` has as true negatives, and that are none."""
        return 0

    def _counts_for(self, metric: Metric | None, label: Label) -> Counts:
        """A class's counts as this metric reads them, or with None as they are shown."""
        view = answered if metric is None else metric.view
        return view(self._against_rest(label), self._unanswered_negatives(label))

    def _check_label(self, column: str, label: Label, held: Collection[Label]) -> None:
        if not self._layout.is_class(label):
            if column == "y_true":
                raise ValueError("y_true is the label for no answer, which is no class; correct the truth.")
        elif self._declared:
            check_declared(label, self._declared)

    @property
    def labels(self) -> list[Label]:
        """The classes: as declared, or else those seen, sorted."""
        with self._lock:
            return list(self._declared or sorted(self._seen_labels()))

    def counts(self, label: Any = None) -> Counts:
        """``tp, fp, fn, tn`` of a class against the rest, by default of the positive one.

        With two classes, a negative row without an answer is in none of the four.
        """
        with self._lock:
            return Counts(*map(from_units, self._counts_for(None, self._positive_label(label))))

    def _positive_label(self, given: Any) -> Label:
        label = self._pos_label if given is None else required_label(given, "pos_label")
        if label is not None and self._declared:
            check_declared(label, self._declared)
        if label is not None and (self._declared or any(self._against_rest(label)[:3])):
            return label  # Spares listing the labels, which may be many.
        return positive_label(label, self.labels)

    def _classes(self) -> list[Counts]:
        with self._lock:
            return [self._against_rest(label) for label in self.labels]

    def _true_classes(self) -> list[Label]:
        """The classes that occur in the truth, in order."""
        with self._lock:
            return [c for c, (tp, _, fn, _) in zip(self.labels, self._classes(), strict=True) if tp or fn]

    def _chosen(self, labels: Iterable[Any]) -> list[Label]:
        chosen, known = label_list(labels, "one of labels"), dict.fromkeys(self.labels)
        if not chosen:
            raise ValueError("labels is empty; name one or more classes, or leave it out for all.")
        for label in chosen:
            self._check_label("y_true", label, ())
            check_same_kind(label, next(iter(known), chosen[0]))
        if len(known) > 1 and (unseen := [label for label in chosen if label not in known]):
            cause = f"Some of the chosen labels ({listed(unseen)}) are not among those seen ({listed(known)})"
            warn(Doubt(cause, "check labels for a typo, or declare the classes", "labels"))
        return chosen
