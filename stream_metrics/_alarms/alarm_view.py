"""A monitor's cells as one alarm sees them: its hits and misses, its slices, and its two readings."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._errors import listed, quoted
from .._formulas.labelling import RISK, scales, shares_differ, slices_differ
from .._inputs.labels import NO_ANSWER, Label, default_positive
from .._kernels.fixed_point import Floats
from .._state.accumulator import in_order
from .blocks import BlockCells
from .decoded import DecodedCells, present
from .evidence import HIT, MISS, NO_TRIAL, Ints, Key, Mask, Trials, grouped
from .rule import Rule

# Labels that an alarm cannot judge are passed over. From this share of its trials they are a doubt, since
# they may all be misses, and from this share of all the labels it is blind.
_STRAY_SHARE = 0.05


class AlarmView:
    """Each array has an item for each cell, unless it says otherwise.

    Attributes:
        objection: Why the alarm cannot judge rows with such labels, if so.
        may_be: For a hit and for a miss, whether a row with each predicted label (by its code) can be one.
    """

    def __init__(self, rule: Rule, decoded: DecodedCells) -> None:
        self.rule, self.cells, self._decoded = rule, decoded.cells, decoded
        self.slice, self.keys = decoded.slices(rule.slice_names)
        self._named = decoded.template.pos_label if rule.pos_label is None else rule.pos_label
        self._positive = (1 if self._named is None else self._named) if rule.has_positive else None
        self._classes = self._classes_among(decoded.truths)
        # A prediction of another type, such as "error" among numbers, is no answer.
        types = set(map(type, self._classes))
        self._answers = {pred for pred in decoded.answers if type(pred) in types}
        self.objection = self._objection(decoded.truths)
        size, values = len(decoded.values), decoded.values
        pairs, codes = np.unique(self.cells.true * size + self.cells.pred, return_inverse=True)
        outcomes = [self._outcome(values[pair // size], values[pair % size]) for pair in pairs.tolist()]
        self.outcome = np.array(outcomes, np.int8)[codes]
        self.may_be = {outcome: np.zeros(size, bool) for outcome in (HIT, MISS)}
        for code in present(self.cells.pred):
            for outcome in self._possible(values[code]) - {NO_TRIAL}:
                self.may_be[outcome][code] = True
        self.matters: Mask = self.may_be[HIT] | self.may_be[MISS]
        self.too_heavy = (
            ~self.cells.served & (self.cells.weight > rule.max_weight) & self.matters[self.cells.pred]
        )

    @property
    def unmet_positive(self) -> Label | None:
        """The pos_label, if nothing here has it. It may be a rare class, or a slip."""
        decoded = self._decoded
        is_met = self._named in {*decoded.truths, *decoded.answers, *decoded.template.declared}
        return self._named if self.rule.has_positive and not is_met else None

    def strays(self, chosen: Ints) -> list[Label]:
        """The labels that it passes over, if they are enough to matter."""
        decoded = self._decoded
        if not (others := decoded.truths.keys() - self._classes):
            return []
        cells = self.cells[chosen]
        codes = [code for code in present(cells.true) if decoded.values[code] in others]
        rows = cells.rows[np.isin(cells.true, codes) & self.matters[cells.pred]].sum()
        trials = cells.rows[self.outcome[chosen] != NO_TRIAL].sum()
        return [decoded.values[code] for code in codes] if rows > _STRAY_SHARE * trials else []

    def trials(self, chosen: Ints) -> Trials:
        return self._trials(chosen, self.outcome[chosen], self.cells.weight[chosen] / self.rule.max_weight)

    def has_two_readings(self, chosen: Ints) -> bool:
        """Whether the labelled share differs between the predicted labels."""
        sums = self._labelling(chosen)
        return bool(shares_differ(*sums[:, sums[0] > 0, None])[0])

    def slices_with_two_readings(self, chosen: Ints) -> Iterator[tuple[Key, Ints]]:
        """Each with its cells. The risk of naming a fair one is shared among them all."""
        cells, size = self.cells[chosen], len(self.keys)
        labels, pred = np.unique(cells.pred, return_inverse=True)
        sums = _sums(cells, pred * size + self.slice[chosen], len(labels) * size).reshape(3, -1, size)
        chosen = chosen[slices_differ(sums[0], sums[1], sums[2], RISK / size)[self.slice[chosen]]]
        return ((self.keys[code], chosen[own]) for code, own in grouped(self.slice[chosen]))

    def reweighted(self, chosen: Ints, unknown_as: int) -> Trials:
        """The second reading, with each predicted label scaled up to all its rows.

        The rows of one that has no labelled row are taken for `unknown_as` if they can be, or else left out.
        """
        cells, (served, labelled, _) = self.cells[chosen], self._labelling(chosen)
        scale = np.where(labelled > 0, scales(served, labelled), 1)
        unknown = cells.served & ((labelled == 0) & self.may_be[unknown_as])[cells.pred]
        outcome = np.where(unknown, unknown_as, self.outcome[chosen])
        heaviest = max(self.rule.max_weight * scale[self.matters].max(initial=0), 1)
        return self._trials(chosen, outcome, cells.weight * scale[cells.pred] / heaviest)

    def _trials(self, chosen: Ints, outcome: Ints, weight: Floats) -> Trials:
        cells = self.cells
        return Trials.among(self.slice[chosen], cells.start[chosen], outcome, weight, cells.rows[chosen])

    def _labelling(self, chosen: Ints) -> Floats:
        cells = self.cells[chosen]
        return _sums(cells, cells.pred, len(cells.texts))

    def _classes_among(self, truths: Mapping[Label, int]) -> set[Label]:
        """The true labels that it judges: those of one type, or with no pos_label 1 and either 0 or -1."""
        if self.rule.has_positive and self._named is None:
            return truths.keys() & {1, -1 if truths.get(-1, 0) > truths.get(0, 0) else 0}
        usual = max(truths, key=truths.__getitem__, default=0) if self._named is None else self._named
        return {label for label in truths if type(label) is type(usual)}

    def _outcome(self, true: Label | None, pred: Label) -> int:
        return self._judged(true, pred) if true is not None and true in self._classes else NO_TRIAL

    def _judged(self, true: Label, pred: Label) -> int:
        pred = pred if pred in self._answers else NO_ANSWER
        return self.rule.outcome(true, pred, self._positive, len(self._classes))

    def _possible(self, pred: Label) -> set[int]:
        another: Any = object()
        return {
            self._judged(true, pred) for true in (pred if self._positive is None else self._positive, another)
        }

    def _objection(self, truths: Mapping[Label, int]) -> str | None:
        named, declared = self._named, self._decoded.template.declared
        labels = declared or sorted(truths, key=lambda label: in_order((label,)))
        # A rare class may be absent for long, so only a declared list or a near miss shows a slip.
        is_slip = declared or str(named).casefold() in {str(label).casefold() for label in labels}
        if self.rule.has_positive and named is not None and named not in labels and is_slip:
            return f"its pos_label {quoted(named)} is not among {listed(labels)}; check it for a typo"
        strays = sum(rows for label, rows in truths.items() if label not in self._classes)
        is_common = strays > 0 and strays >= _STRAY_SHARE * sum(truths.values())
        has_other_classes = is_common and len(set(map(type, truths))) == 1
        is_unclear = has_other_classes or default_positive(declared) is None
        if self.rule.has_positive and named is None and is_unclear:
            return f"none of the labels ({listed(labels)}) is known to be positive; give it pos_label="
        if is_common or (self._classes and self._decoded.answers and not self._answers):
            return "labels and predictions mix text and numbers; record them all in one type"
        return None


def _sums(cells: BlockCells, group: Ints, groups: int) -> Floats:
    """For each group of the cells: the rows, their labels' weight, and the sum of its squares."""
    amounts = (cells.served, cells.weight * ~cells.served, cells.weight**2 * ~cells.served)
    return np.array([np.bincount(group, each * cells.rows, groups) for each in amounts])
