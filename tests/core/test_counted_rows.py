"""Rows that come counted, rows without weight, and each cell's sum of squared weights."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from pytest import approx

import stream_metrics as sm

RNG = np.random.default_rng(0)
SIZE = 700
Y, P, SHOP = RNG.integers(0, 3, (3, SIZE))
SCORES, CHANCES, COUNT = RNG.random(SIZE), RNG.dirichlet([1] * 3, SIZE), RNG.integers(0, 5, SIZE)
TAGS = RNG.integers(0, 2, (2, SIZE, 3))
WEIGHTS = {
    "none": None,
    "ordinary": RNG.lognormal(0, 2, SIZE),
    "some zero": RNG.lognormal(0, 1, SIZE) * (RNG.random(SIZE) < 0.7),
    "extreme": 10 ** RNG.uniform(-12, 14, SIZE),
}
LEAVES = {
    "matrix": (sm.ConfusionMatrix(), {"y_true": Y, "y_pred": P}),
    "exact scores": (sm.ScoreHistogram(), {"y_true": Y == 1, "score": SCORES}),
    "binned scores": (sm.ScoreHistogram(max_bins=16), {"y_true": Y == 1, "score": SCORES}),
    "classes": (sm.MulticlassScores([0, 1, 2], max_bins=64), {"y_true": Y, "score": CHANCES}),
    "tags": (sm.MultilabelConfusion(list("abc")), {"y_true": TAGS[0], "y_pred": TAGS[1]}),
    "predictions": (sm.Predictions(), {"y_pred": P == 1, "score": SCORES}),
}


def counted(state, *columns, **named):
    state.update_many(*columns, **named)
    return state


def squares(matrix):
    return matrix._cells.table().square(matrix.labels).squared_weights()


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("leaf", LEAVES)
def test_counted_rows_give_the_state_of_the_rows_themselves(leaf, weights):
    template, columns = LEAVES[leaf]
    columns = columns | {"by": SHOP} | ({} if weights == "none" else {"w": WEIGHTS[weights]})
    spread = {name: np.repeat(column, COUNT, axis=0) for name, column in columns.items()}
    expected = counted(sm.Sliced(template, by="shop"), **spread)
    assert counted(expected.empty(), **columns, count=COUNT) == expected
    bare = [column for name, column in columns.items() if name != "by"]
    if leaf != "predictions":
        assert counted(template.empty(), *bare, count=COUNT) == expected.total()


def test_a_count_costs_nothing_in_its_size():
    scores = counted(sm.ScoreHistogram(), [1, 0, 1], [0.9, 0.5, 0.1], count=[3 * 10**17, 10**18, 10**17])
    assert (scores.n, scores.roc_auc()) == (14 * 10**17, 0.75)
    assert scores.brier() == approx((3 * 0.01 + 10 * 0.25 + 0.81) / 14)
    assert sm.from_dict(scores.to_dict()) == scores


@pytest.mark.parametrize("bad", [-1, 1.5, np.nan, np.inf, None, "2", True, 2**70])
def test_a_bad_count_is_refused_at_its_row(bad):
    with pytest.raises(sm.BadRow, match="Row 1"):
        sm.ConfusionMatrix().update_many([0, 1], [0, 1], count=np.array([1, bad], object))


@pytest.mark.parametrize(
    ("state", "column", "w", "count"),
    [
        (sm.ConfusionMatrix(), [0] * 4, None, [2**62] * 4),
        (sm.ConfusionMatrix(), [0] * 4, [2.0**32] * 4, [2**32] * 4),
        (sm.ScoreHistogram(), [0] * 4, [2.0**40] * 4, [2**40] * 4),
        (sm.MultilabelConfusion(), [{1, 2, 3, 4}], None, [2**62]),
    ],
)
def test_counts_that_would_overflow_are_refused(state, column, w, count):
    with pytest.raises(ValueError, match="the most that one accumulator holds"):
        state.update_many(column, column, w, count=count)
    assert state == state.empty()


@pytest.mark.parametrize("weights", WEIGHTS)
def test_each_cell_sums_its_squared_weights_however_the_rows_come(weights):
    w = np.ones(SIZE) if weights == "none" else WEIGHTS[weights]
    whole, single = counted(sm.ConfusionMatrix(), Y, P, w), sm.ConfusionMatrix()
    exact = [sum(Fraction(x) ** 2 for x in w[(t == Y) & (p == P)]) for t in range(3) for p in range(3)]
    assert squares(whole) == approx(list(map(float, exact)), rel=1e-7)
    sliced = sm.Sliced(sm.ConfusionMatrix(), by="shop")
    for y, p, weight, shop in zip(Y.tolist(), P.tolist(), w.tolist(), SHOP.tolist(), strict=True):
        single.update(y, p, weight)
        sliced.update(y, p, weight, by=shop)
    assert single == whole == sliced.total()
    for state in (whole, sliced):
        assert state == sm.from_dict(state.to_dict()) == pickle.loads(pickle.dumps(state))
    for y, p, weight, shop in list(zip(Y.tolist(), P.tolist(), w.tolist(), SHOP.tolist(), strict=True))[5:]:
        single.revert(y, p, weight)
        sliced.revert(y, p, weight, by=shop)
    assert single == sliced.total() == counted(sm.ConfusionMatrix(), Y[:5], P[:5], w[:5])


@pytest.mark.parametrize("weight", [2.0**-12, np.nextafter(2.0**20, 0), 0.1])
def test_long_runs_in_one_cell_carry(weight):
    same = np.zeros(5000, int)
    assert counted(sm.ConfusionMatrix(), same, same, same + weight) == counted(
        sm.ConfusionMatrix(), [0], [0], [weight], count=[5000]
    )


def test_weights_that_add_up_to_their_rows_are_still_weights():
    assert squares(counted(sm.ConfusionMatrix(), [1, 1], [1, 1], [0.5, 1.5])) == [2.5]
    assert "squares" not in counted(sm.ConfusionMatrix(), Y, P, np.ones(SIZE)).to_dict()


def test_a_state_saved_without_squares_has_none_nor_has_what_it_is_merged_into():
    new = counted(sm.ConfusionMatrix(), [0, 1, 1], [0, 1, 1], [2, 3, 4])
    old = sm.from_dict({key: value for key, value in new.to_dict().items() if key != "squares"})
    for state in (old, old + new, new + old, pickle.loads(pickle.dumps(old)), new.at_prevalence(0.1)):
        assert np.isnan(squares(state)).all() and sm.from_dict(state.to_dict()) == state
    old.revert(0, 0, 2)
    old.update(0, 0, 5)
    assert squares(old) == approx([25, np.nan], nan_ok=True)


def test_a_revert_with_an_impossible_weight_loses_the_squares():
    matrix = counted(sm.ConfusionMatrix(), [1] * 3, [1] * 3, [2] * 3)
    matrix.revert(1, 1, 5)
    assert np.isnan(squares(matrix)).all() and sm.from_dict(matrix.to_dict()) == matrix
