import math
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from sklearn import metrics as sk

import stream_metrics as sm
from stream_metrics._formulas import paired

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

CELLS = np.array(list(product([0, 1], repeat=3)))  # the truth, a and b


def counted(y, a, b, w=None, **options):
    trial = sm.Comparison("a", "b", **options)
    trial.update_many(y, {"a": a, "b": b}, w)
    return trial


def of_counts(*counts):
    return counted(*np.repeat(CELLS, counts, axis=0).T)


def noisy(rows, classes, seed=0):
    """Two models that share some of their errors; b makes fewer."""
    generator = np.random.default_rng(seed)
    y, slip = generator.integers(0, classes, (2, rows))
    chance = generator.random(rows)
    return y, np.where(chance < 0.4, slip, y), np.where((chance > 0.2) & (chance < 0.5), slip, y)


def test_a_published_paired_table():
    """Cavo and others 2012, as analysed by Fagerland, Lydersen and Laake 2014."""
    trial = of_counts(0, 0, 0, 0, 80, 16, 6, 59)
    assert trial.mcnemar() == approx(stats.binomtest(6, 22).pvalue)
    for name in ("accuracy", "recall", "micro_f1"):
        assert trial.difference(name) == approx((10 / 161, 0.005433, 0.124023), abs=1e-5)
    assert trial.difference("fnr") == approx((-10 / 161, -0.124023, -0.005433), abs=1e-5)


def test_a_proportion_counts_its_own_rows_alone():
    positives, both = of_counts(0, 0, 0, 0, 80, 16, 6, 59), of_counts(500, 30, 2, 9, 80, 16, 6, 59)
    assert both.difference("recall") == approx(positives.difference("recall"))
    assert both.difference("specificity", pos_label=0) == approx(positives.difference("recall"))


@pytest.mark.parametrize(
    ("name", "options", "formula"),
    [
        ("f1", {"pos_label": 1}, lambda y, p, w: sk.f1_score(y == 1, p == 1, sample_weight=w)),
        ("macro_f1", {}, lambda y, p, w: sk.f1_score(y, p, average="macro", sample_weight=w)),
        ("weighted_ppv", {}, lambda y, p, w: sk.precision_score(y, p, average="weighted", sample_weight=w)),
        ("mcc", {}, lambda y, p, w: sk.matthews_corrcoef(y, p, sample_weight=w)),
        (
            "kappa",
            {"weights": "quadratic"},
            lambda y, p, w: sk.cohen_kappa_score(y, p, weights="quadratic", sample_weight=w),
        ),
        (
            "cost",
            {"fp": 1, "fn": 5, "pos_label": 1},
            lambda y, p, w: np.average(((y == 1) != (p == 1)) * (1 + 4 * (y == 1)), weights=w),
        ),
    ],
)
def test_large_samples_agree_with_the_jackknife(name, options, formula):
    rows = noisy(20_000, 3)
    (y, a, b), counts = np.unique(rows, axis=1, return_counts=True)
    left_out = np.array([formula(y, b, w) - formula(y, a, w) for w in counts - np.eye(len(counts))])
    gap = formula(y, b, counts) - formula(y, a, counts)
    reach = 1.96 * math.sqrt(counts @ (left_out - gap) ** 2)
    value, low, high = counted(*rows).difference(name, **options)
    assert value == approx(gap) and (value - low, high - value) == approx((reach, reach), rel=0.02)


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 3), max_size=10))
@settings(max_examples=40)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_few_rows_give_an_interval_and_no_verdict(rows):
    trial = counted(*np.array(rows, int).reshape(-1, 3).T, pos_label=1)
    for name in (
        "accuracy",
        "recall",
        "f1",
        "macro_precision",
        "mcc",
        "kappa",
        "geometric_mean",
        "lr_positive",
    ):
        value, low, high = trial.difference(name)
        options = {"labels": {row[0] for row in rows} or None} if name == "macro_precision" else {}
        assert value == approx(trial["b"].get(name, **options) - trial["a"].get(name, **options), nan_ok=True)
        assert (math.isnan(low) and math.isnan(high)) if math.isnan(value) else low <= value <= high
        assert trial.winner(name) is None


def test_a_stray_prediction_does_not_reverse_a_verdict():
    generator = np.random.default_rng(0)
    y = generator.integers(0, 3, 3000)
    a, b = (np.where(generator.random(3000) < right, y, (y + 1) % 3) for right in (0.8, 0.9))
    b[0] = 9
    trial, scores = counted(y, a, b), [sk.f1_score(y, p, average="macro", labels=[0, 1, 2]) for p in (a, b)]
    assert trial.winner("macro_f1") == "b" and trial.difference("macro_f1").value == approx(
        np.diff(scores)[0]
    )


@pytest.mark.parametrize("silent", ["a", "b"])
def test_not_answering_on_negatives_is_as_bad_as_flagging_them(silent):
    trials = sm.Comparison("a", "b", unanswered=9), sm.Comparison("a", "b")
    for trial, wrong in zip(trials, (9, 1), strict=True):
        columns = {model: [1, 0, 0, 1, wrong if model == silent else 0] for model in "ab"}
        trial.update_many([1, 1, 0, 0, 0], columns, count=[900, 100, 700, 100, 200])
    for name in ("specificity", "fpr", "informedness", "lr_positive", "macro_specificity"):
        assert trials[0].difference(name) == approx(trials[1].difference(name), abs=1e-5)
        assert trials[0].winner(name) == trials[1].winner(name) != silent
    value, low, high = trials[0].difference("npv")
    assert abs(value) == approx(900 / 1000 - 700 / 800) and low * high > 0
    assert trials[0].difference("precision").value == 0


def test_models_that_always_agree_may_still_differ():
    trial = of_counts(40, 0, 0, 5, 5, 0, 0, 50)
    for name in ("accuracy", "f1", "mcc"):
        value, low, high = trial.difference(name)
        assert value == 0 and low < -0.01 and high > 0.01 and trial.winner(name) is None
    assert trial.mcnemar() == 1


def test_an_abstention_adds_no_width():
    y, a, b = noisy(20_000, 2)
    plain = counted(y, a, b)
    b[np.flatnonzero(b != y)[0]] = 7
    assert counted(y, a, b).difference("balanced_accuracy") == approx(
        plain.difference("balanced_accuracy"), abs=1e-6
    )


def test_the_winner_is_the_better_whichever_way_the_metric_runs():
    y, a, b = noisy(10_000, 2)
    for name, options in [
        ("accuracy", {}),
        ("f1", {}),
        ("fpr", {}),
        ("fdr", {}),
        ("cost", {"fp": 1, "fn": 3}),
    ]:
        assert counted(y, a, b).winner(name, **options) == "b"
        assert counted(y, b, a).winner(name, **options) == "a"


def test_the_exact_chance_of_ever_naming_a_false_winner():
    """Follows every path of a fair coin through 2,000 disagreements."""
    alive = np.ones(1)
    for rows in range(1, 2001):
        alive, gained = np.convolve(alive, [0.5, 0.5]), np.arange(rows + 1)
        alive[paired.coin_evidence(gained, rows - gained) >= math.log(20)] = 0
    assert 0.02 < 1 - alive.sum() < 0.05


def test_a_rare_class_is_not_decided_by_the_common_ones_disagreements():
    trial = of_counts(90_000, 5000, 0, 5000, 20, 0, 0, 180)
    assert trial.winner("accuracy") == "a" and trial.winner("balanced_accuracy") is None


def test_each_model_has_its_own_matrix_from_any_container():
    y, a, b = (np.array(list("xyz"))[column] for column in noisy(200, 3))
    whole, by_row, alone = counted(y, a, b), sm.Comparison("a", "b"), sm.ConfusionMatrix()
    alone.update_many(y, b)
    assert whole["b"] == alone and whole.models == tuple(whole) == ("a", "b") and whole.labels == list("xyz")
    for true, first, second in zip(y, a, b, strict=True):
        by_row.update(true, {"b": second, "a": first})
    assert by_row == whole
    for frame in (pd.DataFrame, pl.DataFrame, pa.table):
        trial = sm.Comparison("a", "b")
        trial.update_many(y, frame({"b": b, "a": a}))
        assert trial == whole


def test_a_row_that_lacks_one_model_is_missing_for_both():
    trial = counted([1, 1, 1], [1, None, 0], [1, 1, None], missing="skip")
    trial.update(1, {"a": 1})
    trial.update(1, None)
    assert (trial.n, trial.skipped, trial["a"].n, trial["b"].n, trial["b"].skipped) == (1, 4, 1, 1, 4)
    with pytest.raises(ValueError, match=r"Row 1.*missing"):
        counted([1, 1], [1, None], [1, 1])


def test_weighted_rows_get_the_value_alone():
    trial = counted([1, 1, 1], [1, 0, 0], [1, 1, 0], [1, 2, 5])
    value, low, high = trial.difference("recall")
    assert value == 0.25 and np.isnan([low, high, trial.mcnemar()]).all()
    with pytest.raises(ValueError, match="weighted"):
        trial.winner("recall")


def test_any_sharding_gives_the_same_bits():
    rows = np.array(noisy(500, 4))
    whole, sharded = counted(*rows), counted(*rows[:, :99:-1]) + counted(*rows[:, :100])
    for name in ("accuracy", "macro_f1", "mcc"):
        assert whole.difference(name) == sharded.difference(name)


def test_a_row_without_an_answer_is_a_miss_and_no_class():
    y, a, b = noisy(3000, 2)
    trial = counted(y, a, [*b[:2900], *["?"] * 100], unanswered="?")
    assert trial.labels == [0, 1]
    for name in ("accuracy", "macro_f1", "mcc", "micro_precision"):
        numbered = {"labels": [0, 1]} if "_" in name else {}
        expected = counted(y, a, [*b[:2900], *[9] * 100]).difference(name, **numbered)
        assert trial.difference(name) == approx(expected)


def test_a_difference_for_each_class():
    trial = counted(*noisy(300, 3))
    assert trial.difference("f1", average=None) == {c: trial.difference("f1", pos_label=c) for c in range(3)}


def test_bad_input_names_its_cause_and_counts_nothing():
    trial = of_counts(5, 1, 1, 1, 1, 1, 1, 5)
    before = trial.copy()
    for call, words in [
        (lambda: sm.Comparison("a", "a"), "differ"),
        (lambda: sm.Comparison("a", 2), "name"),
        (lambda: trial["c"], "'c'.*'a', 'b'"),
        (lambda: trial.update(1, {"a": 1, "c": 1}), "'c'.*'a', 'b'"),
        (lambda: trial.update(1, 1), "dict"),
        (lambda: trial.update(1, {"a": 1, "b": "1"}), "text"),
        (lambda: trial.update_many([1], [1]), "dict"),
        (lambda: trial.update_many([1], {"a": [1]}), "'b'"),
        (lambda: trial.update_many([1], {"a": [1], "b": [1, 0]}), "length|rows"),
        (lambda: trial.revert(1, {"a": 1, "b": 7}), "revert"),
        (lambda: trial.merge(sm.Comparison("b", "a")), "'b'"),
        (lambda: trial.winner("prevalence"), "better"),
        (lambda: trial.winner("f1", false_alarm=5), "false_alarm"),
        (lambda: trial.winner("f1", average=None), "each class"),
        (lambda: trial.difference("f1", level=95), "0.95"),
        (lambda: sm.difference(trial, trial, "f1"), "model"),
    ]:
        with pytest.raises((ValueError, TypeError, KeyError), match=words):
            call()
    assert trial == before
