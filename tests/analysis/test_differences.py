import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from sklearn import metrics as sk

import stream_metrics as sm

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def found(hits, rows):
    return sm.ConfusionMatrix.from_counts(tp=hits, fn=rows - hits, fp=0, tn=0)


def sliced(name="k", **cells):
    """Each slice's (tp, fp, fn, tn)."""
    state = sm.Sliced(sm.ConfusionMatrix(), by=name)
    for key, counts in cells.items():
        state.update_many(np.repeat([1, 0, 1, 0], counts), np.repeat([1, 1, 0, 0], counts), by=key)
    return state


def of_rows(rows, w=None):
    state = sm.Sliced(sm.ConfusionMatrix(), by="k")
    key, y_true, y_pred = np.array(rows).T
    state.update_many(y_true, y_pred, w, by=key)
    return state


@pytest.mark.parametrize(
    ("after", "before", "low", "high"),
    [  # Newcombe 1998, table II, method 10
        ((56, 70), (48, 80), 0.0524, 0.3339),
        ((9, 10), (3, 10), 0.1705, 0.8090),
        ((0, 10), (0, 20), -0.1611, 0.2775),
        ((10, 10), (0, 20), 0.6791, 1.0),
    ],
)
def test_published_differences(after, before, low, high):
    assert sm.difference(found(*before), found(*after), "recall")[1:] == approx((low, high), abs=1e-4)


def test_a_difference_for_each_class():
    before = sm.ConfusionMatrix.from_matrix([[8, 2], [1, 9]])
    after = sm.ConfusionMatrix.from_matrix([[5, 5, 0], [1, 9, 0], [0, 1, 1]])
    each = sm.difference(before, after, "recall", average=None)
    assert each[0] == sm.difference(before, after, "recall", pos_label=0) and each[0].value == approx(-0.3)
    assert np.isnan(each[2]).all()


def test_an_evaluation_answers_from_the_half_that_has_the_metric():
    generator, states, truths = np.random.default_rng(0), [], []
    for gap in (1, 2):
        y, keys = generator.integers(0, 2, (2, 400))
        score = generator.normal(y * gap)
        state = sm.Sliced(sm.Evaluation(), by="k")
        state.update_many(y, score > 0.5, score=score, by=keys)
        states.append(state)
        truths.append([sk.roc_auc_score(y, score), sk.f1_score(y, score > 0.5)])
    for name, expected in zip(("roc_auc", "f1"), np.diff(truths, axis=0)[0], strict=True):
        value, low, high = sm.difference(*states, name)
        assert value == approx(expected) and 0 < low < value < high
    assert np.isnan(sm.difference(*states, "ks")[1:]).all()
    assert np.isnan(sm.difference(*states, "roc_auc", max_fpr=0.1)).tolist() == [False, True, True]
    one, other = sm.gaps(states[1], "roc_auc")
    assert other["difference"] == approx(
        sk.roc_auc_score(y[keys == 1], score[keys == 1]) - sk.roc_auc_score(y[keys == 0], score[keys == 0])
    )
    assert one["low"] == approx(-other["high"])
    with pytest.raises(ValueError, match="ConfusionMatrix"):
        sm.explain(*states, "roc_auc")


def test_weighted_rows_get_wider_intervals():
    rows = [(0, 1, 1), (0, 1, 0), (1, 1, 1), (1, 1, 0)] * 50
    before, after = of_rows(rows), of_rows(rows, [3, 1, 1, 1] * 50)
    value, low, high = sm.difference(before, after, "recall")
    # The delta method: the hits weigh 200 with squares of 500, and the misses 100 with 100.
    reach = 1.96 * math.sqrt(0.25 / 200 + (500 / 9 + 100 * 4 / 9) / 300**2)
    assert value == approx(4 / 6 - 1 / 2) and (low, high) == approx((value - reach, value + reach), abs=0.01)
    (row,) = sm.gaps(after, "recall", reference=1)
    assert 0 < row["low"] < row["difference"] == 0.25
    assert sum(row["rate"] + row["mix"] for row in sm.explain(before, after, "recall")) == approx(value)


def test_an_infinite_ratio_keeps_its_finite_end():
    before, after = (sm.ConfusionMatrix.from_counts(tp=50, fp=fp, fn=5, tn=500) for fp in (100, 0))
    value, low, high = sm.difference(before, after, "lr_positive")
    assert value == high == math.inf and 0 < low < math.inf


def test_the_parts_of_accuracy_are_kitagawas():
    rows = sm.explain(
        sliced(a=(90, 0, 10, 0), b=(50, 0, 50, 0)), sliced(a=(80, 0, 20, 0), b=(180, 0, 120, 0)), "accuracy"
    )
    a, b = sorted(rows, key=lambda row: row["k"])
    assert (a["rate"], b["rate"]) == approx((-0.1 * (0.5 + 0.25) / 2, 0.1 * (0.5 + 0.75) / 2))
    assert a["mix"] + b["mix"] == approx(-0.25 * 0.85 + 0.25 * 0.55)
    assert (a["before"], a["after"], b["rows_before"], b["rows_after"]) == (0.9, 0.8, 100, 300)


@pytest.mark.parametrize(
    ("name", "options"),
    [("precision", {}), ("macro_f1", {}), ("fpr", {}), ("cost", {"fp": 1, "fn": 5}), ("fbeta", {"beta": 2})],
)
def test_the_slice_that_got_worse_comes_first_and_alone(name, options):
    before = sliced(DE=(75, 25, 25, 75), FR=(97, 3, 3, 97))
    after = sliced(DE=(75, 25, 25, 75), FR=(85, 15, 15, 85))
    worse, same = sm.explain(before, after, name, **options)
    assert (worse["k"], worse["mix"], same["rate"], same["mix"]) == ("FR", 0, 0, 0)
    assert worse["rate"] == approx(sm.difference(before, after, name, **options).value)


@pytest.mark.filterwarnings("ignore:Some of the chosen")
def test_a_new_class_is_charged_to_the_slice_that_brought_it():
    steady = [(0, 0, 0), (0, 1, 1), (1, 0, 0), (1, 1, 1)] * 50
    before, after = of_rows(steady), of_rows([*steady, (2, 7, 0)])
    new, *others = sm.explain(before, after, "balanced_accuracy", labels=[0, 1, 7])
    assert (new["k"], new["rate"], new["mix"]) == (2, 0, approx(-1 / 3)) and math.isnan(new["before"])
    assert [row["rate"] + row["mix"] for row in others] == approx([0, 0], abs=1e-9)


ROWS = st.lists(st.tuples(*[st.integers(0, 2)] * 3), min_size=1, max_size=12)
REQUESTS = [(name, {}) for name in ("mcc", "macro_precision", "weighted_f1", "geometric_mean", "micro_fpr")]
REQUESTS += [("kappa", {"weights": "quadratic"}), ("macro_recall", {"zero_division": math.nan})]


@given(ROWS, ROWS, st.sampled_from(REQUESTS))
@settings(max_examples=60)
def test_the_parts_add_up_in_any_order_of_rows(old, new, request):
    name, options = request
    rows = sm.explain(of_rows(old), of_rows(new), name, **options)
    change = sm.difference(of_rows(old), of_rows(new), name, **options).value
    assert sum(row["rate"] + row["mix"] for row in rows) == approx(change, abs=1e-9, nan_ok=True)
    assert repr(rows) == repr(sm.explain(of_rows(old[::-1]), of_rows(new[::-1]), name, **options))


@pytest.mark.parametrize("reference", ["FR", ...])
@pytest.mark.parametrize(
    "template", [sm.ConfusionMatrix(), sm.Evaluation(scores=sm.ScoreHistogram(pos_label=1))]
)
def test_a_class_that_one_slice_lacks_makes_no_gap(reference, template):
    sliced = sm.Sliced(template, by="country")
    for country, classes in (("FR", 3), ("DE", 2)):
        truth, guess = [0, 1, 2][:classes] * 50, [0, 1, 3][:classes] * 50
        scores = {"score": [0.5] * len(truth)} if isinstance(template, sm.Evaluation) else {}
        sliced.update_many(truth, guess, by=country, **scores)
    germany = sm.gaps(sliced, "macro_recall", reference=reference)[0]
    assert (germany["value"], germany["difference"]) == (1, 0) and germany["low"] < 0 < germany["high"]


def test_gaps_share_the_risk_among_exact_intervals():
    state = sliced(a=(30, 0, 10, 0), b=(20, 0, 30, 0), c=(9, 0, 1, 0))
    a, _ = sm.gaps(state, "recall", reference="b")
    own, base = (stats.binomtest(*counts).proportion_ci(0.975) for counts in ((30, 40), (20, 50)))
    assert a["low"] == approx(0.35 - math.hypot(0.75 - own.low, base.high - 0.4))
    assert (a["k"], a["rows"], a["value"], a["ratio"]) == ("a", 40, 0.75, approx(0.75 / 0.4))
    against_rest = [row["difference"] for row in sm.gaps(state, "recall")]
    assert against_rest == approx([0.75 - 29 / 60, 0.4 - 39 / 50, 0.9 - 50 / 90])


def test_keys_that_are_none_several_or_clash():
    state = sm.TimeWindow(sm.Sliced(sm.ConfusionMatrix(), by=["value", "sex"]), span="7d", step="1d")
    by = {"value": ["x", "x", None, None], "sex": ["F"] * 4}
    state.update_many([1, 1, 1, 1], [1, 1, 1, 0], at=[0, 90_000, 0, 90_000], by=by)
    (row,) = sm.gaps(state, "recall", reference=(None, "F"))
    assert (row["by_value"], row["sex"], row["value"], row["difference"]) == ("x", "F", 1, 0.5)
    assert [row["by_value"] for row in sm.gaps(state.total().rollup("value"), "recall", reference=None)] == [
        "x"
    ]


def test_a_slice_with_nothing_to_compare_is_undefined():
    assert math.isnan(sm.gaps(sliced(a=(5, 1, 1, 5)), "mcc")[0]["difference"])
    assert math.isnan(sm.gaps(sliced(a=(0, 1, 0, 5), b=(5, 1, 1, 5)), "recall")[0]["low"])
    assert sm.gaps(sliced(), "recall") == sm.explain(sliced(), sliced(), "recall") == []
    assert math.isnan(sm.explain(sliced(), sliced(a=(5, 1, 1, 5)), "recall")[0]["mix"])


def test_two_periods_average_over_the_classes_that_both_have():
    old = [0, 0, 1, 1, 1, 2], [0, 1, 1, 1, 0, 2]
    new = [0, 0, 0, 1, 1, 3], [0, 0, 9, 1, 1, 1]
    before, after = (of_rows([(0, *row) for row in zip(*side, strict=True)]) for side in (old, new))
    for name, theirs, average in [
        ("macro_f1", sk.f1_score, "macro"),
        ("weighted_precision", sk.precision_score, "weighted"),
        ("balanced_accuracy", sk.recall_score, "macro"),
    ]:
        for labels in (None, [1]):
            first, second = (theirs(*side, average=average, labels=labels or [0, 1]) for side in (old, new))
            value, low, high = sm.difference(before, after, name, labels=labels)
            assert low < value == approx(second - first) and value < high
    assert sm.difference(before, after, "micro_f1") == approx(sm.difference(before, after, "accuracy"))
    assert np.isnan(sm.difference(before, of_rows([(0, 7, 7)]), "macro_f1")).all()


def test_a_tag_that_one_period_lacks_is_in_neither_average():
    before, after = sm.MultilabelConfusion(), sm.MultilabelConfusion()
    before.update_many([{"a"}, {"a", "b"}], [{"a"}, {"a"}])
    after.update_many([{"a"}, {"a"}], [{"a"}, {"a"}])
    assert sm.difference(before, after, "f1").value == sm.difference(before, after, "macro_f1").value == 0


def test_bad_requests():
    state, text = sliced(a=(5, 1, 1, 5)), sm.Sliced(sm.ConfusionMatrix(), by="k")
    text.update("1", "1", by="a")
    for call, words in [
        (lambda: sm.explain(state, sliced("shop", a=(5, 1, 1, 5)), "f1"), "'k'.*'shop'"),
        (lambda: sm.explain(state, text, "accuracy"), "text"),
        (lambda: sm.explain(state, state, "f1", average=None), "each class"),
        (lambda: sm.gaps(state, "f1", average=None), "each class"),
        (lambda: sm.gaps(state, "f1", reference="b"), "no slice 'b'.*'a'"),
        (lambda: sm.gaps(state.total(), "f1"), "no slices"),
        (lambda: sm.gaps(state, "f1", level=95), "0.95"),
        (lambda: sm.difference(state, state, "f1", level=95), "0.95"),
        (lambda: sm.difference(state, state, "recal"), "recall"),
        (lambda: sm.difference(state, 0.9, "f1"), "no accumulator"),
        (lambda: sm.difference(state, sm.ConfusionMatrix(pos_label=0), "f1"), "positive label is 1.*0"),
    ]:
        with pytest.raises((ValueError, TypeError), match=words):
            call()


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5])
def test_a_handful_of_rows_gives_a_verdict_only_where_fishers_test_does(rows):
    before, after = (sm.ConfusionMatrix.from_counts(tp=tp, fn=rows - tp, fp=0, tn=0) for tp in (rows, 0))
    is_clear = stats.fisher_exact([[rows, 0], [0, rows]]).pvalue < 0.05
    assert (sm.difference(before, after, "recall").high < 0) == is_clear
