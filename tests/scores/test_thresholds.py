"""A threshold delivers on the raw rows just what the histogram promised."""

import math
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stream_metrics as sm
from stream_metrics._formulas.metric import METRICS

RNG = np.random.default_rng(3)
Y = RNG.random(120) < 0.3
S = (RNG.normal(size=120) + 1.5 * Y).round(1)
W = RNG.random(120) + 0.01


def filled(accumulator, *columns):
    accumulator.update_many(*columns)
    return accumulator


def raw(threshold, w=None):
    return filled(sm.ConfusionMatrix(), Y, threshold <= S, w)


SCORES = st.floats(allow_nan=False, allow_infinity=False) | st.floats(0, 1)
ROWS = st.lists(
    st.tuples(st.sampled_from(["ok", "fraud", None]), SCORES, st.sampled_from([1, 0, 0.3])), max_size=20
)


@settings(max_examples=100)
@given(ROWS, st.floats(allow_nan=False) | st.floats(0, 1), st.sampled_from([2, 5, 4096]))
def test_at_threshold_equals_the_matrix_of_the_raw_rows(rows, asked, max_bins):
    y, s, w = zip(*rows, ("ok", 0.5, 1), strict=True)
    shared = {"pos_label": "fraud", "missing": "skip"}
    scores = filled(sm.ScoreHistogram(max_bins=max_bins, **shared), y, s, w)
    threshold = scores.nearest_threshold(asked)
    assert threshold == asked or max_bins < 4096
    assert scores.nearest_threshold(threshold) == threshold
    predicted = ["fraud" if score >= threshold else "ok" for score in s]
    found, expected = scores.at_threshold(asked), filled(sm.ConfusionMatrix(**shared), y, predicted, w)
    # Bins keep no sums of squared weights.
    assert found.to_dict() | {"squares": None} == expected.to_dict() | {"squares": None}


def test_the_nearest_threshold_is_the_lower_end_of_the_bin():
    scores = filled(sm.ScoreHistogram(max_bins=3), [0, 1, 0, 1, 1], [4.1, 4.9, 5.1, 5.9, 7.5])
    asked = [3.3, 4.2, 4.8, 5.7, 6.4, 7.9, 20]
    assert list(map(scores.nearest_threshold, asked)) == [3.3, 4, 4, 5, 6.4, 7, 20]


@pytest.mark.parametrize("threshold", [0.1, 0.3, 0.7, 0.9, -2.3])
def test_scores_that_equal_the_threshold_are_flagged_in_a_coarse_histogram(threshold):
    s = np.r_[[threshold] * 1000, np.random.default_rng(0).uniform(-3, 1, 5000)]
    counts = filled(sm.ScoreHistogram(max_bins=2000), np.arange(6000) % 2, s).at_threshold(threshold).counts()
    assert 0 <= counts.tp + counts.fp - (s >= threshold).sum() < 30


@pytest.mark.parametrize(
    ("y", "pos_label", "labels"),
    [(["a", "b", "c"], "b", ["b", "not b"]), ([2, 0, 5], 0, [0, 1]), ([-1, 1, -1], None, [-1, 1])],
)
def test_the_name_of_the_negatives(y, pos_label, labels):
    matrix = filled(sm.ScoreHistogram(pos_label=pos_label), y, [0.1, 0.6, 0.9]).at_threshold(0.5)
    assert (matrix.labels, matrix.counts()) == (labels, (1, 1, 0, 1))


@pytest.mark.parametrize("w", [None, W], ids=["plain", "weighted"])
def test_every_metric_gets_its_best_threshold(w):
    scores = filled(sm.ScoreHistogram(), Y, S, w)
    matrices = [raw(threshold, w) for threshold in (*set(S), math.inf)]
    cases = [(name, {"beta": 2} if m.needs else {}, m.bigger_is_better) for name, m in METRICS.items()]
    cases += [
        ("macro_f1", {}, True),
        ("ppv", {"average": "weighted"}, True),
        ("cost", {"fp": 1, "fn": 9}, False),
    ]
    for name, options, bigger in cases:
        best = (np.nanmax if bigger else np.nanmin)([matrix.get(name, **options) for matrix in matrices])
        assert raw(scores.best_threshold(name, **options), w).get(name, **options) == best, name


@pytest.mark.parametrize("max_bins", [12, 4096])
def test_limits(max_bins):
    scores = filled(sm.ScoreHistogram(max_bins=max_bins), Y, S)
    threshold = scores.best_threshold("recall", min_precision=0.7, max_fpr=0.1)
    assert scores.at_threshold(threshold) == raw(threshold)
    allowed = [m for m in map(raw, scores.roc_curve().thresholds) if m.precision() >= 0.7 and m.fpr() <= 0.1]
    assert raw(threshold) in allowed and raw(threshold).recall() == max(m.recall() for m in allowed)


def test_a_limit_that_nothing_meets_names_the_best_there_is():
    scores = filled(sm.ScoreHistogram(), [0, 1, 0, 1], [0.9, 0.8, 0.3, 0.1])
    with pytest.raises(ValueError, match=r"min_precision=0.9: the best is 0.5\b"):
        scores.best_threshold("recall", min_precision=0.9)
    with pytest.raises(ValueError, match=r"max_fpr=0.6 with min_recall=1.0: the best is 1.0\b"):
        scores.best_threshold("f1", min_recall=1, max_fpr=0.6)


def test_ties_never_go_to_a_threshold_that_another_beats():
    scores = filled(sm.ScoreHistogram(), [1, 1, 0, 0], [0.9, 0.8, 0.3, 0.1])
    assert {scores.best_threshold(name) for name in ("recall", "specificity", "precision")} == {0.8}


def test_flagging_nothing_can_be_best():
    scores = filled(sm.ScoreHistogram(), [0, 1], [0.9, 0.1])
    assert scores.best_threshold("cost", fp=5, fn=1) == math.inf
    assert scores.at_threshold(math.inf).counts() == (0, 0, 1, 1)
    assert math.isnan(sm.ScoreHistogram().best_threshold("f1"))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("auc", {}, "no metric 'auc'"),
        ("f1", {"min_precison": 0.9}, "no metric 'precison'"),
        ("f1", {"fp": 1}, "'fp' is of no use"),
        ("cost", {"fp": 1}, "each kind of error"),
        ("fbeta", {}, "beta"),
        ("f1", {"average": None}, "average is None"),
    ],
)
def test_bad_requests(name, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        filled(sm.ScoreHistogram(), Y, S).best_threshold(name, **options)


@pytest.mark.parametrize("w", [None, W], ids=["plain", "weighted"])
@pytest.mark.parametrize("limit", [0, 0.31, 0.9, 1])
def test_the_best_point_within_a_limit(limit, w):
    scores, matrices = filled(sm.ScoreHistogram(), Y, S, w), [raw(t, w) for t in (*set(S), math.inf)]
    assert scores.sensitivity_at(limit) == pytest.approx(
        max(m.recall() for m in matrices if m.tnr() >= limit)
    )
    assert scores.specificity_at(limit) == pytest.approx(
        max(m.tnr() for m in matrices if m.recall() >= limit)
    )


def test_a_point_between_thresholds_is_read_only_if_asked_for():
    ratings = filled(sm.ScoreHistogram(), [1, 1, 1, 1, 0, 0], [3, 2, 2, 1, 2, 1])
    assert [ratings.sensitivity_at(0.75, interpolate) for interpolate in (False, True)] == [0.25, 0.5]


@pytest.mark.parametrize("max_bins", [100, 4096])
def test_the_interval_at_a_specificity_allows_for_the_threshold(max_bins):
    rng, y, truth = np.random.default_rng(0), np.arange(600) < 500, NormalDist().cdf(2 - 1.6449)
    samples = (filled(sm.ScoreHistogram(max_bins=max_bins), y, rng.normal(2 * y)) for _ in range(100))
    low, high = np.transpose([scores.interval("sensitivity_at", specificity=0.95) for scores in samples])
    assert np.mean((low < truth) & (truth < high)) >= 0.9 and np.median(high - low) < 0.6


def test_specificity_at_a_sensitivity_is_the_mirror_image():
    one, other = filled(sm.ScoreHistogram(), Y, S), filled(sm.ScoreHistogram(), ~Y, -S)
    assert one.interval("specificity_at", sensitivity=0.8) == other.interval(
        "sensitivity_at", specificity=0.8
    )


def test_a_limit_is_a_share_and_must_be_given():
    scores = filled(sm.ScoreHistogram(), Y, S)
    with pytest.raises(ValueError, match=r"such as 0\.95"):
        scores.sensitivity_at(95)
    with pytest.raises(ValueError, match="specificity"):
        scores.interval("sensitivity_at")
    assert math.isnan(scores.empty().sensitivity_at(0.9))


def test_scores_are_read_only_for_the_class_that_they_were_counted_for():
    scores = filled(sm.ScoreHistogram(), Y, S)
    assert scores.interval("roc_auc", pos_label=True) == scores.interval("roc_auc")
    with pytest.raises(ValueError, match="counted for the class 1, not 0"):
        scores.get("roc_auc", pos_label=0)


@pytest.mark.parametrize("w", [0.1, 0.3, 1 / 3, 0.7, 123.456])
@pytest.mark.parametrize("negatives", [10, 30, 70, 110])
def test_equal_weights_meet_a_limit_just_where_plain_rows_do(w, negatives):
    y, score = np.tile([1, 0], negatives), -np.arange(2 * negatives)
    scores = sm.ScoreHistogram()
    scores.update_many(y, score, np.full(len(y), w))
    found = (negatives // 10 + 1) / negatives
    assert scores.sensitivity_at(0.9) == found
    assert scores.at_threshold(
        scores.best_threshold("recall", min_specificity=0.9)
    ).recall() == pytest.approx(found)
