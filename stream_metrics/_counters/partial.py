"""Which predictions got a label, by their kind, and whether those are a fair sample of them all."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from .._formulas.labelling import RISK, shares_differ
from .._formulas.matrices import Array, over
from .._inputs.labels import Label
from .._state.accumulator import Accumulator
from .._state.census import Census, Parts
from .._state.seam import describe
from .maturity import first_young_step, judged_before
from .strata import Strata, Stratum, strata_of


class Shares(NamedTuple):
    """Each array has a line for each stratum and a column for each part."""

    strata: dict[Stratum, int]
    served: Array
    labelled: Array  # the rows that the labels stand for
    differ: Array  # for each part


class Labelling(NamedTuple):
    """From a monitor, which counts all its predictions, or from a log, which counts those without a truth.

    In a monitor, `labelled` has the labels' weights alone. A log's weights may stand for rows or be their
    worth, so its labels are fair if they are so by either their number or their weights.
    """

    labelled: Census
    others: Census
    strata: Strata
    is_of_monitor: bool
    is_dated: bool = True  # The rows without a label have times of their own.

    @classmethod
    def of(cls, labelled: Census, served: Census | None, unlabelled: Census | None = None) -> Self | None:
        """None if every row has its label, or the rows have no strata."""
        others = served or unlabelled
        if others is None or not (strata := strata_of(labelled.whole, others.whole)):
            return None
        # A row that is ignored has its label, but one that is skipped for a missing value may not.
        leaf = labelled.whole.leaf
        ignored = 0 if leaf._missing == "skip" else leaf.skipped
        known = labelled.whole.rows + ignored if served else 0
        return cls(labelled, others, strata, served is not None) if others.whole.rows > known else None

    def before(self, step: int) -> Self:
        return self._replace(labelled=self.labelled.before(step), others=self.others.before(step))

    def can_place(self, names: Sequence[str], timed: bool) -> bool:
        """Whether the rows without a label have these keys and a time. Only the labels' log may have them."""
        return self.is_of_monitor or ((self.is_dated or not timed) and not any(map(self._has_no_keys, names)))

    def shares_in(self, parts: Parts) -> Shares:
        """The parts share the risk of being taken for unfair, so that a thousand fair ones raise no doubt."""
        is_placed = self.can_place(parts.names, any(parts.starts))
        known = self.strata.cells_in(self.labelled.split_like(parts))
        others = self.strata.cells_in(
            self.others.split_like(parts) if is_placed else self.others.split((), steps=False)
        )
        found = dict.fromkeys(
            stratum for cells in (known, others) for stratum in cells.labels[0].values or ()
        )
        strata = {stratum: line for line, stratum in enumerate(found)}
        line, risk = known.numbered(0, strata), RISK / max(len(parts), 1)
        rows, weight, squares = (
            known.grid(line, len(strata), s) for s in (known.rows, known.weight, known.squares)
        )
        served = others.grid(others.numbered(0, strata), len(strata), others.rows)
        if not is_placed:  # They are dealt out as the labelled rows are.
            like = np.where(rows.any(axis=1, keepdims=True), rows, rows.sum(axis=0))
            served = served * over(like, like.sum(axis=1, keepdims=True))
        # A monitor from an earlier release may have counted fewer of its old predictions than got a label.
        served = np.maximum(served, rows) if self.is_of_monitor else served + rows
        squares = np.where(np.isnan(squares), over(weight * weight, rows), squares)
        if self.is_of_monitor:
            return Shares(strata, served, weight, shares_differ(served, weight, squares, risk))
        differ = shares_differ(served, rows, risk=risk)
        if known.weighted:
            stand_for_all = np.isclose(weight.sum(axis=0), served.sum(axis=0), rtol=0.5)
            differ &= ~stand_for_all | shares_differ(served, weight, squares, risk)
        return Shares(strata, served, rows, differ)

    def _has_no_keys(self, name: str) -> bool:
        """Whether no row without a label has a key, as when the slices are in the labels' log."""
        return self.others.split([name], steps=False).keys == [(None,)]

    def doubt(self) -> str:
        """Why the labels may be no fair sample, and what would settle it; empty if they look fair."""
        shares = self.shares_in(self.labelled.split((), steps=False))
        if not (shares.differ[0] and self.labelled.whole.has_weight):
            return ""
        served, share = shares.served[:, 0], over(shares.labelled, shares.served)[:, 0]
        # The strata that lie furthest from the common share, by their standard errors.
        excess = (share - shares.labelled.sum() / served.sum()) * np.sqrt(served)
        (most, high), (least, low) = (
            (self.strata.named(list(shares.strata)[line]), _percent(share[line]))
            for line in (excess.argmax(), excess.argmin())
        )
        remedy = "Give each label a weight for the rows that it stands for"
        remedy += ", or set mature_after if labels are still on their way." if self.is_of_monitor else "."
        return (
            f"Labels cover {high} of the rows {most} but {low} of those {least}, and counts cannot tell "
            f"whether the rest are like them. {remedy}"
        )


def outputs_of(state: Accumulator, labelled: Accumulator, pos_label: Label | None = None) -> Census:
    """Without its scores, unless they are all that the labelled rows have."""
    return Census(state, pos_label, "skip" if "y_pred" in describe(labelled).columns else "copy")


def uneven(
    labelled: Accumulator, served: Accumulator, mature_after: int | None = None, matured: int | None = None
) -> str:
    """`Labelling.doubt` of the rows that a monitor's headline covers."""
    census, predicted = (outputs_of(state, labelled) for state in (labelled, served))
    if not (labelling := Labelling.of(census, predicted)):
        return ""
    end = judged_before(census, first_young_step(census, mature_after, matured))
    return (labelling if end is None else labelling.before(end)).doubt()


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 or not share else f"{100 * share:.2g}%"
