"""Each metric against exact fractions and, where it has one, scikit-learn."""

import math
from fractions import Fraction as F

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn import metrics as sk

import stream_metrics as sm
from stream_metrics._formulas.metric import METRICS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning:sklearn")

# The liver scans of Altman and Bland (1994). A new metric needs a row here.
LIVER = {"tp": 231, "fp": 32, "fn": 27, "tn": 54}
EXPECTED = {
    "precision ppv": F(231, 263),
    "recall sensitivity tpr": F(231, 258),
    "specificity tnr": F(54, 86),
    "npv": F(54, 81),
    "f1": F(462, 521),
    "fbeta": F(5 * 231, 5 * 231 + 32 + 4 * 27),
    "jaccard": F(231, 290),
    "fowlkes_mallows": math.sqrt(F(231, 263) * F(231, 258)),
    "fpr": F(32, 86),
    "fnr": F(27, 258),
    "fdr": F(32, 263),
    "false_omission_rate": F(27, 81),
    "informedness": F(231, 258) + F(54, 86) - 1,
    "markedness": F(231, 263) + F(54, 81) - 1,
    "lr_positive": F(231, 258) / F(32, 86),
    "lr_negative": F(27, 258) / F(54, 86),
    "diagnostic_odds_ratio": F(231, 27) / F(32, 54),
    "prevalence": F(258, 344),
    "selection_rate": F(263, 344),
    "accuracy": F(285, 344),
    "balanced_accuracy": (F(231, 258) + F(54, 86)) / 2,
    "geometric_mean": math.sqrt(F(231, 258) * F(54, 86)),
    "mcc phi": (231 * 54 - 32 * 27) / math.sqrt(263 * 258 * 86 * 81),
    "kappa": 1 - F(59, 344) / F(258 * 81 + 86 * 263, 344**2),
}


def counted(y_true, y_pred, w=None, **settings):
    cm = sm.ConfusionMatrix(**settings)
    cm.update_many(y_true, y_pred, w)
    return cm


def test_every_metric_has_a_row():
    assert {tuple(names.split()) for names in EXPECTED} == {(m.name, *m.aliases) for m in METRICS.values()}


@pytest.mark.parametrize("names", EXPECTED)
def test_value_under_each_name(names):
    cm, options = sm.ConfusionMatrix.from_counts(**LIVER), {"beta": 2} if names == "fbeta" else {}
    for name in names.split():
        method = getattr(cm, name)
        assert method(**options) == cm.get(name, **options) == approx(float(EXPECTED[names]), rel=1e-14)
        assert method.__doc__
        assert math.isnan(cm.empty().get(name, **options))
        assert cm.empty().get(name, zero_division=1, **options) == 1


@st.composite
def logs(draw, classes=5):
    label = st.integers(0, classes - 1)
    weight = draw(
        st.sampled_from([st.just(1.0), st.floats(1e-9, 1e-8), st.floats(0.1, 9), st.floats(1e11, 1e12)])
    )
    return map(
        list, zip(*draw(st.lists(st.tuples(label, label, weight), min_size=1, max_size=40)), strict=True)
    )


@pytest.mark.parametrize("zero_division", [None, 0, 1, math.nan])
@pytest.mark.parametrize("average", ["macro", "micro", "weighted", None])
@given(log=logs(), labels=st.sampled_from([None, [4, 0, 1, 2, 3, 9]]))
def test_averages_equal_scikit_learns(average, zero_division, log, labels):
    y, p, w = log
    cm = counted(y, p, w, labels=labels)
    theirs = zero_division if zero_division is not None else 0 if average else math.nan
    labels = None if average and zero_division is None else labels  # Those without rows stay out.
    options = {"average": average, "sample_weight": w, "labels": labels, "zero_division": theirs}
    for name, extra in [
        ("precision", {}),
        ("recall", {}),
        ("f1", {}),
        ("fbeta", {"beta": 0.5}),
        ("jaccard", {}),
    ]:
        if name == "jaccard" and theirs != theirs:
            continue  # scikit-learn's Jaccard takes no NaN.
        got = cm.get(name, average=average, zero_division=zero_division, **extra)
        expected = getattr(sk, f"{name}_score")(y, p, **options, **extra)
        assert (got if average else list(got.values())) == approx(expected, abs=1e-9, nan_ok=True)


def test_a_declared_class_without_rows_stays_out_of_an_average():
    cm = counted(range(15), range(15), labels=range(21))
    assert cm.jaccard(average="macro") == 1 and len(cm.jaccard(average=None)) == 21
    assert cm.jaccard("macro", zero_division=0) == cm.jaccard("macro", labels=range(21)) == approx(15 / 21)


@pytest.mark.parametrize("positive", [0, 1])
def test_an_unanswered_negative_is_no_true_negative(positive):
    cells = np.array([(1, 1), (0, 1), (1, 0), (0, 0), (1, 9), (0, 9)])
    cells[cells < 9] ^= 1 - positive
    cm = counted(*np.repeat(cells, [40, 5, 7, 30, 3, 15], axis=0).T, unanswered=9, pos_label=positive)
    expected = {
        "precision": 40 / 45,
        "recall": 0.8,
        "f1": 80 / 95,
        "specificity": 0.6,
        "fpr": 0.4,
        "npv": 30 / 40,
        "false_omission_rate": 10 / 40,
        "informedness": 0.4,
        "markedness": 40 / 45 + 30 / 40 - 1,
        "lr_positive": 0.8 / 0.4,
        "lr_negative": 0.2 / 0.6,
        "diagnostic_odds_ratio": 6,
        "prevalence": 0.5,
        "selection_rate": 0.45,
        "macro_specificity": 0.7,
    }
    assert {name: cm.get(name) for name in expected} == approx(expected)
    assert sm.table(cm, expected)[0] == approx(expected | {"rows": 100})
    assert cm.counts() == (40, 5, 10, 30) and cm.cost(fp=1, fn=10, tn=-1) == (20 + 100 - 30) / 100


def test_with_three_classes_no_answer_is_one_more_wrong_prediction():
    cm = counted([0, 1, 2, 2], [0, 1, 9, 1], unanswered=9)
    assert cm.counts(0) == (1, 0, 0, 3)


@pytest.mark.parametrize("w", [None, [2, 2, 1, 3, 3, 1, 1, 5, 1, 1]])
def test_a_slice_with_two_true_classes_of_three_reads_as_its_own_matrix(w):
    sliced = sm.Sliced(sm.ConfusionMatrix(pos_label=1, unanswered=9), by="site")
    sliced.update_many([0, 0, 0, 0, 1, 1, 0, 0, 1, 2], [9, 9, 9, 0, 1, 2, 9, 0, 1, 1], w, by=[*"aaaaaabbbb"])
    names = ["specificity", "npv", "lr_negative", "macro_specificity", "micro_fpr"]
    rows = sm.table(sliced, ["tn", *names], intervals=True)
    assert rows[0]["specificity"] == (3 / 8 if w else 1 / 4)
    for row in rows:
        own = sliced[row["site"]]
        assert row["tn"] == own.counts().tn
        for name in names:
            found = [row[name + end] for end in ("", "_low", "_high")]
            assert found == approx([own.get(name), *own.interval(name)]), name


@given(logs())
def test_whole_matrix_metrics_equal_scikit_learns(log):
    y, p, w = log
    cm = counted(y, p, w)
    assert cm.to_numpy() == approx(sk.confusion_matrix(y, p, sample_weight=w), rel=1e-9)
    assert cm.accuracy() == approx(sk.accuracy_score(y, p, sample_weight=w), abs=1e-9)
    assert cm.balanced_accuracy() == approx(sk.balanced_accuracy_score(y, p, sample_weight=w), abs=1e-9)
    recalls = sk.recall_score(y, p, labels=sorted(set(y)), average=None, sample_weight=w)
    assert cm.geometric_mean() == approx(recalls.prod() ** (1 / len(recalls)), abs=1e-9)
    if len(set(y)) > 1 and len(set(p)) > 1:
        assert cm.mcc() == approx(sk.matthews_corrcoef(y, p, sample_weight=w), abs=1e-9)
    for weights in (None, "linear", "quadratic"):
        expected = sk.cohen_kappa_score(y, p, weights=weights, sample_weight=w)
        assert cm.kappa(weights) == approx(expected, abs=1e-9, nan_ok=True)


def test_likelihood_ratios_equal_scikit_learns():
    y, p = np.random.default_rng(0).integers(0, 2, (2, 200))
    cm = counted(y, p)
    assert (cm.lr_positive(), cm.lr_negative()) == approx(sk.class_likelihood_ratios(y, p))


@pytest.mark.parametrize("average", ["binary", "macro", "micro", "weighted"])
@given(logs())
def test_shortcuts_give_the_general_paths_bits(average, log):
    cm = counted(*log, pos_label=1)
    for metric in METRICS.values():
        if metric.terms:
            general = cm._read(metric, average, None, None)
            assert repr(cm.get(metric.name, average=average)) == repr(general)


def test_a_third_class_unsettles_the_default_positive_label():
    cm = counted([0, 1], [0, 1])
    assert cm.f1() == cm.f1() == 1
    cm.update(2, 2)
    with pytest.raises(ValueError, match=r"\(0, 1, 2\).*pos_label.*average"):
        cm.f1()
    cm.revert(2, 2)
    assert cm.f1() == 1


@pytest.mark.parametrize("labels", [[1, 2], ["0", "1"], [-1, 0, 1]])
def test_the_positive_label_is_never_guessed(labels):
    with pytest.raises(ValueError, match="pos_label"):
        counted(labels, labels).recall()


def test_pos_label_means_that_class_against_the_rest():
    cm = counted(list("aabc"), list("abbb"), pos_label="a")
    assert (cm.counts(), cm.counts("b")) == ((1, 0, 1, 2), (1, 2, 0, 1))
    assert (cm.precision(), cm.precision(pos_label="b")) == (1, 1 / 3)
    with pytest.warns(UserWarning, match="typo") as caught:
        assert math.isnan(cm.recall(pos_label="A"))
    assert caught[0].filename == __file__


def test_a_positive_number_over_zero_is_infinite():
    cm = sm.ConfusionMatrix.from_counts(tp=3, fp=0, fn=1, tn=5)
    assert cm.lr_positive() == cm.diagnostic_odds_ratio(zero_division=0) == math.inf


def test_huge_counts_lose_nothing():
    cm = sm.ConfusionMatrix.from_counts(tp=10**17, fp=1, fn=1, tn=3)
    cm.update(1, 1)
    assert (cm.mcc(), cm.kappa(), cm.counts().tp, cm.n) == (0.75, 0.75, 10**17 + 1, 10**17 + 6)


def test_cost_and_prevalence():
    cm = sm.ConfusionMatrix.from_counts(**LIVER)
    assert cm.cost(fp=1, fn=20, tp=-2) == approx((32 + 20 * 27 - 2 * 231) / 344)
    rare = cm.at_prevalence(0.01)
    found, false = F(1, 100) * F(231, 258), F(99, 100) * F(32, 86)
    assert (rare.prevalence(), rare.ppv()) == approx((0.01, found / (found + false)), rel=1e-14)
    assert (rare.sensitivity(), rare.specificity()) == approx((231 / 258, 54 / 86), rel=1e-14)
    assert sm.from_dict(rare.to_dict()) == rare


@pytest.mark.parametrize(
    "call, hint",
    [
        (lambda cm: cm.get("recal"), "recall"),
        (lambda cm: cm.get("merge"), "no metric"),
        (lambda cm: cm.f1(average="mean"), "macro"),
        (lambda cm: cm.f1(zero_division="warn"), "zero_division"),
        (lambda cm: cm.fbeta(-1), "beta"),
        (lambda cm: cm.kappa("cubic"), "quadratic"),
        (lambda cm: cm.kappa("linear"), "labels="),
        (lambda cm: cm.cost(fp=1, fn=math.nan), "fn"),
        (lambda cm: cm.at_prevalence(5), "between 0 and 1"),
        (lambda cm: cm.empty().at_prevalence(0.5), "both"),
        (lambda cm: cm.from_counts(tp=-1, fp=0, fn=0, tn=0), "negative"),
        (lambda cm: cm.from_matrix([[1, 2, 3], [4, 5, 6]], ["a", "b"]), "shape"),
        (lambda cm: sm.ConfusionMatrix([1, True]), "each once"),
        (lambda cm: sm.ConfusionMatrix(["a"], pos_label="b"), "declared"),
        (lambda cm: sm.ConfusionMatrix(missing="drop"), "skip"),
    ],
)
def test_a_slip_gets_its_remedy(call, hint):
    with pytest.raises(ValueError, match=hint):
        call(counted(["a", "b"], ["a", "b"], pos_label="a"))


def test_from_matrix_keeps_the_order_and_has_the_truth_in_rows():
    cm = sm.ConfusionMatrix.from_matrix([[5, 2], [0, 10**18]], ["low", "high"])
    assert (cm.labels, cm["low", "high"], cm["high", "low"]) == (["low", "high"], 2, 0)
    assert cm.to_numpy().tolist() == [[5, 2], [0, 10**18]]


def test_an_evaluation_warns_of_scores_read_for_another_class_and_knows_auprc():
    both = sm.Evaluation(sm.ConfusionMatrix(pos_label=0), sm.ScoreHistogram())
    both.update_many([1, 0], [1, 0], score=[0.1, 0.9])
    with pytest.warns(UserWarning, match="read for 1"):
        assert both.get("AUPRC") == sk.average_precision_score([1, 0], [0.1, 0.9])
