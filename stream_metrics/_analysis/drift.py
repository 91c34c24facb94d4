"""Whether a model's outputs have moved."""

import math
from dataclasses import dataclass

import numpy as np

from .._formulas import shift
from .._inputs.labels import check_same_kind
from .._state.accumulator import Accumulator
from .._state.seam import describe
from .comparable import check_same_positive
from .outputs import Outputs, on_one_grid


@dataclass(frozen=True)
class Drift:
    """The population stability index, the Kolmogorov-Smirnov statistic, and the test's p-value."""

    psi: float
    ks: float
    p: float


def drift(reference: Accumulator, current: Accumulator) -> Drift:
    """How far the scores have moved, or else the predicted classes. It needs no labels, and pools wrappers.

    Judge by `p`: `psi` and `ks` are large by chance where rows are few. Without scores on both sides `ks` is
    NaN and `p` is from a chi-squared test. Weighted rows have no `p`, and with an empty side all are NaN.
    """
    old, new = Outputs.of(reference), Outputs.of(current)
    if old.scores is not None and new.scores is not None:
        scored = [side.whole.holder("roc_auc").leaf for side in (old, new)]
        if all(describe(leaf).pos_label is not None for leaf in scored):
            check_same_positive(*scored)
        ordered, amounts = True, on_one_grid(old.scores, new.scores)[1].sum(axis=1)
    elif old.classes is not None and new.classes is not None:
        if old.whole.labels and new.whole.labels:
            check_same_kind(new.whole.labels[0], old.whole.labels[0])
        labels = sorted(old.classes | new.classes, key=repr)
        counted = [[side.get(label, 0) for label in labels] for side in (old.classes, new.classes)]
        ordered, amounts = False, np.array(counted, float)
    else:
        raise ValueError(
            "One state has only scores and the other only predicted labels; count the same outputs in both."
        )
    if not amounts.any(axis=1).all():
        return Drift(math.nan, math.nan, math.nan)
    if weighted := old.whole.is_weighted or new.whole.is_weighted:  # The scale of weights must not matter.
        amounts *= [[old.whole.rows], [new.whole.rows]] / amounts.sum(axis=1, keepdims=True)
    ks, p = shift.ks_test(amounts) if ordered else (math.nan, shift.chi_squared_p(amounts))
    return Drift(
        shift.psi(shift.in_deciles(amounts) if ordered else amounts), ks, math.nan if weighted else p
    )
