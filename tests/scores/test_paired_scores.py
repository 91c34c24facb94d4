"""Two models' scores for the same rows, against DeLong's test worked out from the rows."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.special import expit
from scipy.stats import norm, rankdata
from sklearn import metrics as sk

import stream_metrics as sm
from stream_metrics._formulas import paired_auc


def compared(y, a, b, *w, **settings):
    readers = sm.ScoreComparison("a", "b", **settings)
    readers.update_many(y, {"a": a, "b": b}, *w)
    return readers


def sample(rows, gap=0.0, seed=0):
    rng = np.random.default_rng(seed)
    y, (shared, own) = rng.random(rows) < 0.3, rng.normal(size=(2, rows))
    return y, shared + 1.5 * y, 0.9 * shared + 0.19**0.5 * own + (1.5 + gap) * y


def from_rows(y, a, b):
    """The difference in AUC and its standard error, from midranks."""
    gaps = [
        np.diff([rankdata(s)[side] - rankdata(s[side]) for s in (a, b)], axis=0)[0] / (~side).sum()
        for side in (y, ~y)
    ]
    return gaps[0].mean(), math.sqrt(sum(gap.var(ddof=1) / len(gap) for gap in gaps))


@pytest.mark.parametrize("decimals", [0, 1, 3])
@pytest.mark.parametrize(
    "scale", [expit, lambda x: x, lambda x: -np.exp(-x)], ids=["chances", "logits", "negative"]
)
def test_the_p_value_is_that_of_the_rows(scale, decimals):
    y, a, b = sample(300, 0.2)
    a, b = expit(a.round(decimals)), scale(b.round(decimals))
    value, error = from_rows(y, a, b)
    readers = compared(y, a, b)
    assert readers.delong() == approx(2 * norm.sf(abs(value) / error), rel=1e-9)
    assert readers.difference("auc") == approx(
        (value, value - 2 * error, value + 2 * error), abs=0.05 * error
    )


@pytest.mark.parametrize(
    ("scale", "widest"),
    [(expit, 1.03), (lambda x: 0.45 + 0.1 * expit(x), 1.1), (lambda x: 1000 + 1e-6 * x, 4)],
    ids=["alike", "narrow", "too narrow for the grid"],
)
def test_coarse_bins_never_make_it_surer(scale, widest):
    y, a, b = sample(30_000)
    value, error = from_rows(y, a, b)
    found = compared(y, expit(a), scale(b)).difference("roc_auc")
    assert found.value == approx(value, abs=0.05 * error)
    assert 0.99 < (found.high - found.low) / (2 * 1.96 * error) < widest


def test_a_model_is_not_told_from_its_own_logits():
    y, a, _ = sample(300_000)
    assert compared(y, a + 6, expit(a), max_bins=256).delong() > 0.05


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=2))
def test_the_grid_keeps_the_order_of_both_scores(scores):
    low, high = (score + 0.0 for score in sorted(scores))
    assert paired_auc.grid_score(low, 0.3) <= paired_auc.grid_score(high, 0.3)
    assert paired_auc.grid_score(0.3, low) <= paired_auc.grid_score(0.3, high)


def test_each_model_is_a_histogram_of_its_own():
    y, a, b = sample(200)
    labels = [*np.where(y, "ill", "well").tolist(), None]
    frame = pd.DataFrame({"b": [*b, np.nan], "a": [*a, 0], "other": 0})
    settings = {"pos_label": "ill", "missing": "skip"}
    readers, alone = sm.ScoreComparison("a", "b", **settings), sm.ScoreHistogram(**settings)
    readers.update_many(labels, frame)
    alone.update_many(labels, frame["b"])
    assert readers["b"] == alone and list(readers) == ["a", "b"]
    gap = sk.average_precision_score(y, b) - sk.average_precision_score(y, a)
    assert readers.difference("ap") == approx((gap, math.nan, math.nan), nan_ok=True)


def test_too_few_rows_prove_nothing():
    readers = compared([1, 0, 0], [0.1, 0.5, 0.6], [0.9, 0.5, 0.6])
    assert math.isnan(readers.delong()) and readers.difference("roc_auc") == (1, -1, 1)
    perfect = np.arange(100.0)
    with pytest.warns(UserWarning, match="only 4 of the rows"):
        assert (same := compared(perfect >= 96, perfect, perfect)).delong() == 1
    assert same.difference("roc_auc").high > 0.2


@pytest.mark.filterwarnings("ignore:.*only 2 of the rows")
def test_a_perfect_model_needs_more_than_four_rows_to_beat_a_constant():
    few, many = (compared(y, np.zeros(len(y)), y) for y in (np.arange(4) % 2, np.arange(200) % 2))
    assert few.delong() > 0.05 and many.delong() < 1e-6


def test_weighted_rows_have_a_difference_and_no_test():
    y, a, b = sample(200)
    readers = compared(y, a, b, w := np.arange(200) % 3 + 1)
    gap = sk.roc_auc_score(y, b, sample_weight=w) - sk.roc_auc_score(y, a, sample_weight=w)
    assert readers.difference("roc_auc") == approx((gap, math.nan, math.nan), nan_ok=True)
    assert math.isnan(readers.delong())


@pytest.mark.parametrize(
    "scores", [{"a": 0.5}, {"a": 0.5, "b": math.nan}, {"a": 0.5, "b": 0.5, "c": 1}, 0.5, None]
)
def test_a_row_needs_both_scores(scores):
    readers = sm.ScoreComparison("a", "b", missing="skip")
    with pytest.raises((TypeError, ValueError)):
        readers.update(1, scores)
    assert (readers.n, readers.skipped) == (0, 0)


def test_a_metric_of_one_model_is_asked_of_that_model():
    with pytest.raises(ValueError, match=r"trial\['a'\]"):
        sm.ScoreComparison("a", "b").get("roc_auc")


def test_a_report_names_the_model_that_got_worse():
    y, a, b = sample(14_000)
    day = np.arange(len(y)) // 1000
    state = sm.TimeWindow(sm.ScoreComparison("a", "b"), span=None, step="1d")
    state.update_many(y, {"a": a, "b": b - y * (day >= 10)}, at=1_700_000_000 + 86_400 * day)
    assert [found["metric"] for found in json.loads(state.report(format="json"))["changed"]] == ["b.roc_auc"]


def test_a_model_is_not_told_from_itself_in_percent_though_its_sure_rows_share_a_bin():
    rng = np.random.default_rng(0)
    y = rng.random(50_000) < 0.5
    chances = 1 / (1 + np.exp(-4 * (rng.normal(size=len(y)) + y + 1)))
    readers = sm.ScoreComparison("p", "percent")
    readers.update_many(y, {"p": chances, "percent": 100 * chances})
    gap, low, high = readers.difference("roc_auc")
    assert abs(gap) > 0.01 and low < 0 < high and readers.delong() > 0.05


@pytest.mark.parametrize("ends", [(0, None), (0, 1), (-0.3, 1.7)])
def test_real_ties_at_a_floor_or_a_ceiling_cost_the_test_no_power(ends):
    rng = np.random.default_rng(0)
    y = rng.random(30_000) < 0.3
    signal = rng.normal(y * 1.0)
    scores = {name: rng.normal(signal, noise).clip(*ends) for name, noise in (("old", 0.5), ("new", 0.1))}
    binned, exact = (sm.ScoreComparison("old", "new", max_bins=bins) for bins in (4096, 10**5))
    for readers in (binned, exact):
        readers.update_many(y, scores)
    assert np.allclose(binned.difference("roc_auc"), exact.difference("roc_auc"), rtol=0, atol=0.001)
