"""ScoreHistogram against scikit-learn, SciPy and exact fractions."""

import json
import math
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from scipy.special import expit, logit
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import stream_metrics as sm
from stream_metrics._kernels import bins_twin

FINITE = st.floats(allow_nan=False, allow_infinity=False)
SEAMS = [0.0, 2.0**-40, -(2.0**-40), 0.5, 1.0, -1.0, 5e-324]
SCORES = FINITE | st.floats(0, 1) | st.sampled_from(SEAMS)


def filled(y, s, w=None, **settings):
    scores = sm.ScoreHistogram(**settings)
    scores.update_many(y, s, w)
    return scores


def sample(rows=2000, share=0.3, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < share
    return y, expit(1.5 * rng.normal(size=rows) + 2 * y - 1.5)


def weights(kind, rows=2000):
    rng = np.random.default_rng(1)
    spread = rng.random(rows) + 1
    return {"tiny": 1e-9 * spread, "huge": 5e11 * spread, "all": 10 ** rng.uniform(-9, 12, rows)}.get(kind)


@pytest.mark.parametrize("kind", [None, "tiny", "huge", "all"])
@pytest.mark.parametrize("digits", [1, 17])
def test_exact_bins_agree_with_scikit_learn(kind, digits):
    (y, s), w = sample(), weights(kind)
    s = s.round(digits)
    scores, close = filled(y, s, w), {"rel": 1e-9, "abs": 1e-10}
    assert scores.roc_auc() == approx(sk.roc_auc_score(y, s, sample_weight=w), **close)
    assert scores.roc_auc_bounds() == (scores.roc_auc(),) * 2
    assert scores.average_precision() == approx(sk.average_precision_score(y, s, sample_weight=w), **close)
    expected = sk.roc_curve(y, s, sample_weight=w, drop_intermediate=False)
    assert np.array(scores.roc_curve()) == approx(np.array(expected), **close)
    assert scores.ks() == approx(abs(expected[1] - expected[0]).max(), **close)
    precision, recall, thresholds = sk.precision_recall_curve(y, s, sample_weight=w)
    backwards = np.array([precision[:-1], recall[:-1], thresholds])
    assert np.array(scores.pr_curve()) == approx(backwards[:, ::-1], **close)


def test_ks_is_two_sided():
    y, s = sample()
    assert filled(y, -s).ks() == approx(stats.ks_2samp(s[y], s[~y]).statistic)


@pytest.mark.parametrize("kind", [None, "tiny", "huge", "all"])
def test_losses_and_calibration_do_not_depend_on_the_bins(kind):
    (y, s), w = sample(), weights(kind)
    s[:22], y[:22] = np.tile(np.arange(11) / 10, 2), np.arange(22) < 11
    exact, coarse = filled(y, s, w), filled(y, s, w, max_bins=4)
    assert coarse.log_loss() == exact.log_loss() == approx(sk.log_loss(y, s, sample_weight=w), rel=1e-9)
    assert coarse.brier() == exact.brier() == approx(sk.brier_score_loss(y, s, sample_weight=w), rel=1e-9)
    cells = np.searchsorted(np.arange(1, 10) / 10, s)
    w = np.ones(len(y)) if w is None else w
    found, predicted, weight = (np.bincount(cells, w * column) for column in (y, s, 1))
    assert np.array(coarse.calibration_curve()) == approx(
        np.array([found / weight, predicted / weight, weight])
    )
    assert coarse.ece() == exact.ece() == approx(abs(found - predicted).sum() / w.sum())


@pytest.mark.parametrize("n_bins", [1, 5, 10, 20, 100])
def test_calibration_at_the_ends_of_its_ranges(n_bins):
    y, s = sample()
    s = s.round(2)
    observed, predicted, _ = filled(y, s, max_bins=4).calibration_curve(n_bins)
    expected = calibration_curve(y, s, n_bins=n_bins, strategy="uniform")
    assert np.array([observed, predicted]) == approx(np.array(expected))


@given(st.floats(2.0**-52, 1 - 2.0**-52))
def test_the_logarithm_is_accurate(chance):
    assert filled([1], [chance]).log_loss() == approx(-math.log(chance), rel=1e-15, abs=1e-17)


@settings(max_examples=150)
@given(st.lists(st.tuples(st.booleans(), SCORES, st.integers(1, 5)), max_size=25), st.integers(2, 8))
def test_bounds_hold_the_exact_auc(rows, max_bins):
    rows = [*rows, (True, 0.3, 1), (False, 0.6, 1)]
    pairs = [(a, b, v * w) for y, a, v in rows if y for other, b, w in rows if not other]
    exact = Fraction(sum(w * ((a > b) + (a >= b)) for a, b, w in pairs), 2 * sum(w for *_, w in pairs))
    scores = filled(*zip(*rows, strict=True), max_bins=max_bins)
    low, high = scores.roc_auc_bounds()
    assert low <= float(exact) <= high and low <= scores.roc_auc() <= high
    assert len(scores.pr_curve().thresholds) <= max_bins


def awkward_scores():
    rng = np.random.default_rng(2)
    bits = rng.integers(0, 2**64, 1000, np.uint64).view(float)
    seams = np.concatenate([SEAMS, np.nextafter(SEAMS, 9), np.nextafter(SEAMS, -9), np.arange(301) / 300])
    largest = [bins_twin.LARGEST, -bins_twin.LARGEST]
    return (
        np.sort(np.concatenate([bits[np.isfinite(bits)], expit(rng.normal(0, 20, 2000)), seams, largest]))
        + 0.0
    )


def test_each_level_joins_neighbouring_bins_of_the_one_before():
    finer = scores = awkward_scores()
    for level in range(65):
        edges = bins_twin.lower_edges(scores, level)
        assert np.isfinite(edges).all() and (edges <= finer).all() and (edges[1:] >= edges[:-1]).all()
        assert (bins_twin.lower_edges(finer, level) == edges).all()
        assert (bins_twin.lower_edges(edges, level) == edges).all()
        finer = edges
    assert len(set(finer)) == 1


def test_both_back_ends_give_the_same_bits(require):
    require(module="stream_metrics._kernels.bins")
    from stream_metrics._kernels import bins

    scores = awkward_scores()
    positive = np.arange(len(scores)) % 3 == 0
    for level in range(65):
        assert bins.lower_edges(scores, level).tobytes() == bins_twin.lower_edges(scores, level).tobytes()
    for w in (None, weights("all", len(scores))):
        compiled, twin = bins.Bins(40), bins_twin.Bins(40)
        for each in (compiled, twin):
            each.add_rows(scores, positive.view(np.uint8), w, None)
        assert compiled.level == twin.level > 0 and (compiled.units, len(compiled)) == (twin.units, len(twin))
        assert compiled.first_sums(bins_twin.SUMS) == twin.first_sums(bins_twin.SUMS)
        assert all(compiled.range_sums(ranges) == twin.copy().range_sums(ranges) for ranges in (1, 10, 300))


def test_a_long_stream_is_small_close_and_the_same_however_it_is_cut():
    y, s = sample(100_000, 0.02)
    whole = filled(y, s)
    assert whole.roc_auc() == approx(sk.roc_auc_score(y, s), abs=2e-5)
    assert sum(filled(y[rows], s[rows]) for rows in np.array_split(np.argsort(s), 30)) == whole
    assert len(json.dumps(whole.to_dict())) < 300_000


def test_products_of_huge_counts_are_exact():
    scores = filled([0, 1, 0, 1], [0.5, 0.5, 0.2, 0.9])
    for _ in range(60):
        scores += scores
    assert (scores.n, scores.roc_auc(), scores.ks()) == (2**62, 7 / 8, 0.5)
    with pytest.raises(ValueError, match="the most that one accumulator holds"):
        scores += scores


@pytest.mark.parametrize("max_bins", [3, 4096])
def test_scores_that_are_no_probabilities_are_refused_until_reverted(max_bins):
    y, s = [0, 1, 1, 0, 1], [-1e-5, 1.00005, 0.7, 0.4, 0.2]
    scores = filled(y, s, max_bins=max_bins)
    before = scores.brier(), scores.log_loss(), scores.ece()
    assert before[0] == approx(sk.brier_score_loss(y, np.clip(s, 0, 1)))
    scores.update(1, 1.001)
    for read in (scores.brier, scores.log_loss, scores.ece, scores.calibration_curve):
        with pytest.raises(ValueError, match="needs probabilities, but 1 of"):
            read()
    scores.revert(1, 1.001)
    assert (scores.brier(), scores.log_loss(), scores.ece()) == before


def test_coarse_bins_refuse_a_revert_that_no_sum_can_bear_and_empty_out_whole():
    y, s = sample(40)
    scores = filled(y, s, max_bins=2)
    before = scores.copy()
    with pytest.raises(ValueError, match="Cannot revert"):
        scores.revert(False, 0.499)
    assert scores == before
    for row in zip(y, s, strict=True):
        scores.revert(*row)
    assert scores == scores.empty()


def test_a_rolling_window_gets_its_resolution_back():
    y, s = sample(60)
    s[40:] = s[40:].round()
    rolling = sm.Rolling(sm.ScoreHistogram(max_bins=4), 20)
    for row in zip(y, s, strict=True):
        rolling.update(*row)
    assert rolling.total() == filled(y[40:], s[40:], max_bins=4)


def test_undefined_is_nan():
    for name in set(sm.ScoreHistogram._metric_names) - {"sensitivity_at", "specificity_at"}:
        assert math.isnan(sm.ScoreHistogram().get(name))
    negatives = filled([0, 0], [0.1, 0.2])
    values = negatives.roc_auc(), negatives.ks(), negatives.average_precision()
    assert np.isnan([*values, *negatives.roc_auc_bounds(), *negatives.interval("roc_auc")]).all()
    assert len(sm.ScoreHistogram().calibration_curve().weight) == 0


def test_labels():
    assert filled([-1, 1], [0.1, 0.9]).roc_auc() == 1
    scores = filled(["a", "b", "c"], [0.1, 0.5, 0.9], pos_label="b")
    assert (scores.labels, scores.roc_auc()) == (["a", "b", "c"], 0.5)
    with pytest.warns(UserWarning, match="typo"):
        filled(["a", "b"], [0.1, 0.5], pos_label="B").roc_auc()
    for labels, row in (([1, 0, 2], 2), (["a", "b", "a"], 0), ([0, -1, 1], 1)):
        with pytest.raises(ValueError, match=f"Row {row}: .*pos_label"):
            filled(labels, [0.1, 0.5, 0.9])
    with pytest.raises(ValueError, match="mix text and numbers"):
        filled(["1"], [0.5], pos_label=1)
    with pytest.raises(ValueError, match="pos_label"):
        filled([0], [0.5]).merge(filled([-1], [0.5]))


def test_slices_that_disagree_on_the_negative_label_still_pool_and_load():
    sliced = sm.Sliced(sm.ScoreHistogram(), by="site")
    sliced.update_many([0, -1], [0.1, 0.2], by=["a", "b"])
    with pytest.raises(ValueError, match="pos_label"):
        sm.from_dict(sliced.total().to_dict()).roc_auc()


@pytest.mark.parametrize("wrap", [list, iter, np.float32, pd.Series, pl.Series, pa.array, lambda s: np.c_[s]])
def test_containers(wrap):
    assert filled([0, 1], wrap([-0.0, 0.75])).to_dict()["scores"] == [0.75, 0.0]
    with pytest.raises(ValueError, match="Row 1: the score is"):
        filled([0, 1], wrap([0.25, None]), missing="skip")


def test_bad_input():
    with pytest.raises(ValueError, match=r"\[:, 1\]"):
        filled([0], np.array([[0.2, 0.8]]))
    with pytest.raises(TypeError, match="give a number"):
        sm.ScoreHistogram().update(1, "0.5")
    with pytest.raises(ValueError, match="finite"):
        sm.ScoreHistogram().update(1, math.inf)
    with pytest.raises(ValueError, match="max_bins"):
        sm.ScoreHistogram(max_bins=9).merge(sm.ScoreHistogram())
    with pytest.raises(ValueError, match="n_bins is 7"):
        sm.ScoreHistogram().ece(7)


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state.update(level=0),
        lambda state: state.update(level=65),
        lambda state: state.update(sums=None),
        lambda state: state.update(labels=[1, 0]),
        lambda state: state["settings"].update(max_bins=2),
        lambda state: state["scores"].reverse(),
        lambda state: state["scores"].__setitem__(0, 0.987654),
        lambda state: state["positive_rows"].__setitem__(0, -1),
        lambda state: state["label_rows"].reverse(),
        lambda state: state["sums"]["calibration"].pop(),
        lambda state: state["sums"].update(brier="-1"),
        lambda state: state["sums"].update(brier="f" * 40),
    ],
)
def test_a_damaged_state_is_refused(damage):
    state = filled(*sample(50), max_bins=8).to_dict()
    damage(state)
    with pytest.raises(ValueError, match="damaged"):
        sm.from_dict(state)


def test_the_interval_is_delongs_on_the_logit_scale():
    y, s = sample(3000)
    s = s.round(2)
    wins = (np.sign(s[y][:, None] - s[~y]) + 1) / 2
    auc, spread = (
        wins.mean(),
        math.sqrt(sum(wins.mean(side).var(ddof=1) / wins.shape[1 - side] for side in (0, 1))),
    )
    expected = expit(logit(auc) + np.array([-1.96, 1.96]) * spread / (auc * (1 - auc)))
    assert filled(y, s).interval("roc_auc") == approx(expected, abs=1e-4)
    coarse = filled(y, s, max_bins=8)
    (low, high), (least, most) = coarse.interval("roc_auc"), coarse.roc_auc_bounds()
    assert low < least < auc < most < high


@pytest.mark.parametrize("s", [[1, 2, 3, 4, 5], [5, 4, 3, 2, 1], [1] * 5])
@pytest.mark.parametrize("y", [[0, 0, 0, 1, 1], [0, 0, 0, 0, 1]])
def test_a_sample_without_spread_gets_a_wide_interval_and_a_warning(y, s):
    scores = filled(y, s)
    with pytest.warns(UserWarning, match="rough"):
        low, high = scores.interval("roc_auc")
    assert 0 <= low <= scores.roc_auc() <= high <= 1 and high - low > 0.4


def test_intervals_that_cannot_be_given():
    with pytest.raises(ValueError, match="Weighted"):
        filled([0, 1], [0.1, 0.9], [1, 2]).interval("roc_auc")
    with pytest.raises(ValueError, match="no interval for this brier"):
        sm.ScoreHistogram().interval("brier")


def test_the_interval_covers_with_few_positives():
    rng, truth, held = np.random.default_rng(0), stats.norm.cdf(2.5 / math.sqrt(2)), 0
    y = np.arange(300) < 8
    with pytest.warns(UserWarning, match="only 8"):
        for _ in range(300):
            low, high = filled(y, rng.normal(size=300) + 2.5 * y).interval("roc_auc")
            held += low <= truth <= high
    assert held >= 0.93 * 300
