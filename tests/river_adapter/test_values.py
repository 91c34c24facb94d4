"""Each River metric's value against scikit-learn, and the protocol that River asks of its own metrics."""

import copy
import enum
import inspect
import pickle
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx
from river import metrics as theirs
from river import utils
from sklearn import metrics as sk

import stream_metrics as sm
import stream_metrics.river as ours

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn", "ignore:pos_label .* typo")

CLASSES = [name for name in ours.__all__ if inspect.isclass(getattr(ours, name))]
TABLES = ["ClassificationReport", "ConfusionMatrix"]
ARGUMENTS = {"beta": 2, "betas": {0: 0.5, 1: 1, 2: 3}, "weights": {0: 1, 1: 2, 2: 5}}


def build(name, module=ours, **more):
    kind = getattr(module, name)
    needed = inspect.signature(kind).parameters.keys() & ARGUMENTS.keys()
    return kind(**{key: ARGUMENTS[key] for key in needed}, **more)


def stream(metric, size=40, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    y, chances = rng.integers(0, classes, size).tolist(), rng.dirichlet(np.ones(classes), size)
    p = chances.argmax(axis=1).tolist() if metric.requires_labels else [dict(enumerate(c)) for c in chances]
    return y, p, rng.uniform(0.1, 3, size).tolist()


def fed(metric, *columns):
    for row in zip(*columns, strict=True):
        metric.update(*row)
    return metric


def from_counts(formula, average=None):
    def oracle(y, p, sample_weight):
        labels = None if average else [1]
        squares = sk.multilabel_confusion_matrix(y, p, sample_weight=sample_weight, labels=labels)
        tn, fp, fn, tp = (squares.sum(axis=0) if average == "micro" else squares).reshape(-1, 4).T
        with np.errstate(all="ignore"):
            values = np.nan_to_num(formula(tp=tp, fp=fp, fn=fn, tn=tn), posinf=np.inf)
        return np.average(values, weights=tp + fn if average == "weighted" else None)

    return oracle


def from_scores(score):
    def oracle(y, p, sample_weight):
        positive = np.equal(y, 1)
        return score(positive, [row[1] for row in p], sample_weight=sample_weight) if positive.any() else None

    return oracle


def multi_fbeta(y, p, sample_weight):
    labels = sorted({*y, *p})
    score = partial(sk.fbeta_score, y, p, sample_weight=sample_weight, average="macro")
    values = [score(beta=ARGUMENTS["betas"][label], labels=[label]) for label in labels]
    return np.average(values, weights=[ARGUMENTS["weights"][label] for label in labels])


def geometric_mean(y, p, sample_weight):
    recalls = sk.recall_score(y, p, sample_weight=sample_weight, labels=sorted(set(y)), average=None)
    return recalls.prod() ** (1 / len(recalls))


def cross_entropy(y, p, sample_weight):
    return sk.log_loss(y, [list(row.values()) for row in p], sample_weight=sample_weight, labels=[0, 1, 2])


ORACLES = {
    "Accuracy": sk.accuracy_score,
    "BalancedAccuracy": sk.balanced_accuracy_score,
    "CohenKappa": sk.cohen_kappa_score,
    "MCC": sk.matthews_corrcoef,
    "GeometricMean": geometric_mean,
    "MultiFBeta": multi_fbeta,
    "CrossEntropy": cross_entropy,
    "ROCAUC": from_scores(sk.roc_auc_score),
    "AveragePrecision": from_scores(sk.average_precision_score),
    "LogLoss": from_scores(partial(sk.log_loss, labels=[False, True])),
    "Brier": from_scores(sk.brier_score_loss),
    "Sensitivity": partial(sk.recall_score, labels=[1], average="macro"),
    "FPR": from_counts(lambda tp, fp, fn, tn: fp / (fp + tn)),
    "FNR": from_counts(lambda tp, fp, fn, tn: fn / (fn + tp)),
    "FDR": from_counts(lambda tp, fp, fn, tn: fp / (fp + tp)),
    "FalseOmissionRate": from_counts(lambda tp, fp, fn, tn: fn / (fn + tn)),
    "Informedness": from_counts(lambda tp, fp, fn, tn: tp / (tp + fn) + tn / (tn + fp) - 1),
    "Markedness": from_counts(lambda tp, fp, fn, tn: tp / (tp + fp) + tn / (tn + fn) - 1),
    "LRPositive": from_counts(lambda tp, fp, fn, tn: (tp / (tp + fn)) / (fp / (fp + tn))),
    "LRNegative": from_counts(lambda tp, fp, fn, tn: (fn / (tp + fn)) / (tn / (fp + tn))),
    "DiagnosticOddsRatio": from_counts(lambda tp, fp, fn, tn: tp * tn / (fp * fn)),
}
for prefix in ("", "Macro", "Micro", "Weighted"):
    average = prefix.lower() or None
    options = {"average": average} if average else {"average": "macro", "labels": [1]}
    ORACLES |= {
        prefix + "Precision": partial(sk.precision_score, **options),
        prefix + "Recall": partial(sk.recall_score, **options),
        prefix + "F1": partial(sk.f1_score, **options),
        prefix + "FBeta": partial(sk.fbeta_score, beta=2, **options),
        prefix + "Jaccard": partial(sk.jaccard_score, **options),
        prefix + "Specificity": from_counts(lambda tp, fp, fn, tn: tn / (tn + fp), average),
        prefix + "NPV": from_counts(lambda tp, fp, fn, tn: tn / (tn + fn), average),
    }
VALUED = sorted(set(CLASSES) - set(TABLES))


@pytest.mark.parametrize("name", VALUED)
def test_a_weighted_window_equals_scikit_learn_as_it_fills_and_slides(name):
    rolling = utils.Rolling(partial_class(name), window_size=15)
    y, p, w = stream(rolling)
    for step in range(len(y)):
        rolling.update(y_true=y[step], y_pred=p[step], w=w[step])
        value = rolling.get()  # At every step, so that a stale shortcut would show.
        if step % 6 == 3:
            last = slice(max(0, step - 14), step + 1)
            expected = ORACLES[name](y[last], p[last], sample_weight=w[last])
            assert expected is None or value == approx(np.nan_to_num(expected, posinf=np.inf), abs=1e-9)


def partial_class(name):
    """utils.Rolling wants a class."""
    return type(name, (), {"__new__": lambda cls: build(name)})


@pytest.mark.parametrize("name", [name for name in CLASSES if name in theirs.__all__])
def test_it_is_a_subclass_with_rivers_arguments_and_traits(name):
    mine, original = build(name), build(name, theirs)
    assert isinstance(mine, type(original))
    arguments = list(inspect.signature(type(original)).parameters)
    assert list(inspect.signature(type(mine)).parameters)[: len(arguments)] == arguments
    assert (mine.requires_labels, mine.works_with_weights) == (original.requires_labels, True)
    y, p, _ = stream(mine, classes=2)
    fed(mine, y, p), fed(original, y, p)
    if name in TABLES:
        assert repr(mine) == repr(original)
    elif name != "ROCAUC":
        assert (mine.get(), mine.bigger_is_better) == (approx(original.get()), original.bigger_is_better)
        assert repr(mine)[: len(name) + 8] == repr(original)[: len(name) + 8]


@pytest.mark.parametrize("name", CLASSES)
def test_rows_batches_shards_and_copies_agree(name):
    whole = build(name)
    y, p, w = stream(whole)
    fed(whole, y, p, w)
    batch, left, right = whole.clone(), whole.clone(), whole.clone()
    assert batch.accumulator.n == 0
    batch.update_many(iter(y), iter(p), w)
    left.update_many(y[:9], p[:9], w[:9])
    assert left.merge(fed(right, y[9:], p[9:], w[9:])) is left and right.accumulator.n == 31
    copies = [pickle.loads(pickle.dumps(whole)), copy.deepcopy(whole), whole.clone(include_attributes=True)]
    for twin in (batch, left, *copies):
        assert (type(twin), twin.accumulator, repr(twin)) == (type(whole), whole.accumulator, repr(whole))
        twin.update(y[0], p[0])
        assert (twin.accumulator.n, whole.accumulator.n) == (41, 40)
    assert b"stream_metrics.river._" not in pickle.dumps(whole) and type(whole).__doc__


@pytest.mark.parametrize("name", VALUED)
@pytest.mark.filterwarnings("ignore:The positive label")  # One row need not have it.
def test_undefined_reads_zero(name):
    metric = build(name)
    assert metric.get() == 0.0
    y, p, _ = stream(metric, 1)
    assert not np.isnan(fed(metric, y, p).get())
    metric.revert(y[0], p[0])
    assert metric.get() == 0.0 and metric.accumulator == build(name).accumulator


@pytest.mark.parametrize("name", CLASSES)
def test_an_absent_prediction_is_a_miss_where_labels_are_counted(name):
    metric = build(name)
    y, p, w = stream(metric, 3)
    for absent in (None, {}):
        metric.update(1, absent, 2.0)
        metric.revert(1, absent, 2.0)
    metric.update_many([1, *y, 0], [None, *p, {}], [5, *w, 7])
    assert metric.accumulator == fed(build(name), [1, *y, 0], [{}, *p, None], [5, *w, 7]).accumulator
    assert metric.accumulator.n == (5 if metric.requires_labels else 3) and repr(metric)


def test_a_model_gains_nothing_by_not_answering():
    y, p = ["a"] * 99 + ["b"], ["a"] + [None] * 99
    assert fed(ours.Accuracy(), y, p).get() == 0.01
    assert fed(ours.MacroRecall(), y, p).get() == approx(1 / 99 / 2)
    assert fed(ours.Specificity(pos_val="a"), y, p).get() == 0


@pytest.mark.parametrize("column", [np.array, pd.Series, pl.Series, pa.array])
def test_batches_come_in_any_container(column):
    f1, auc = ours.F1(pos_val="a"), ours.ROCAUC(pos_val="a")
    f1.update_many(column(["a", "a", "b", "a"]), column(["a", "b", "b", None]))
    auc.update_many(column(["a", "a", "b"]), column([0.9, 0.2, 0.4]))
    assert (f1.get(), auc.get()) == (0.5, 0.5)


@pytest.mark.parametrize(
    ("name", "y", "p", "message"),
    [
        ("F1", [1, 1, 1], [None, 1, 0.5], "Row 2.*fraction"),
        ("F1", [1, 1, None], [{}, 1, 1], "Row 2.*y_true is missing"),
        ("F1", [1, 1], [None, 1, 1], "2 rows but y_pred has 3"),
        ("F1", [1, 1], [1, {1: 0.5}], "Row 1.*dict"),
        ("ROCAUC", [1, 1, 1], [{}, 0.5, {1: np.nan}], "Row 2.*nan"),
        ("ROCAUC", ["a"], [{"a": 0.9, "b": 0.1}], "Row 0.*pos_val"),
        ("ROCAUC", [1], pd.DataFrame({"a": [0.5], "b": [0.5]}), "no column for 1"),
        ("CrossEntropy", [1, 1], [{1: 0.5}, 0.5], "Row 1.*dict"),
        ("CrossEntropy", [1, None], [{1: 0.5}, {1: 0.5}], "Row 1.*y_true"),
        ("CrossEntropy", [1, 1], [{1: 0.5}], "2 rows but y_pred has 1"),
    ],
)
def test_a_bad_batch_is_refused_whole(name, y, p, message):
    metric = build(name)
    with pytest.raises(ValueError, match=message):
        metric.update_many(y, p)
    assert metric.accumulator.n == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ours.ROCAUC(n_thresholds=20), "n_thresholds is 20"),
        (lambda: ours.F1(cm=theirs.ConfusionMatrix()), "cm is"),
        (lambda: ours.F1(pos_val=None), "pos_val"),
        (lambda: ours.FBeta(beta=-1), "beta"),
        (lambda: ours.MacroFBeta(beta="2"), "beta"),
        (lambda: fed(ours.MultiFBeta({0: 1}, None), [1], [1]).get(), "betas has no entry for the class 1"),
        (lambda: ours.F1().update(True, 0.7), "fraction"),
        (lambda: ours.F1().update(None, True), "y_true is missing"),
        (lambda: ours.F1().update(True, True, w=-1), "weight"),
        (lambda: ours.F1().update_many([1, 1], [1, None], at=3), "'at' is given"),
        (lambda: ours.F1().revert(True, True), "Cannot revert"),
        (lambda: ours.F1().merge(theirs.F1()), "stream_metrics.river"),
        (lambda: ours.LogLoss().merge(ours.CrossEntropy()), r"CrossEntropy\(\) into LogLoss"),
        (lambda: ours.F1(pos_val="a").merge(ours.F1(pos_val="b")), "'b'.*'a'"),
        (lambda: ours.FBeta(1).merge(ours.FBeta(2)), "beta=2.*beta=1"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_every_name_of_river_is_there():
    import river.metrics

    assert ours.MAE is river.metrics.MAE and ours.F1 is not river.metrics.F1
    assert all(hasattr(ours, name) and name in dir(ours) for name in river.metrics.__all__)
    with pytest.raises(AttributeError, match="F2"):
        ours.F2()


def test_a_new_beta_is_used_at_once():
    metric = fed(ours.FBeta(1), [1, 1, 1, 0], [1, 0, 0, 1])
    assert metric.get() == metric.get() == 0.4
    clone = metric.clone({"beta": 0}, include_attributes=True)
    metric.beta = 0
    assert metric.get() == clone.get() == 0.5


@pytest.mark.parametrize("scores", [sm.ScoreHistogram(pos_label="b"), sm.MulticlassScores(["a", "b"])])
def test_probabilities_feed_both_halves_of_an_evaluation(scores):
    truth, chances = ["a", "b", "b", "a"], [{"a": 0.9, "b": 0.1}, {"a": 0.6, "b": 0.4}, {"b": 1.0}, {}]
    by_row = fed(ours.as_metric(sm.Evaluation(scores=scores.empty()), "accuracy"), truth, chances)
    batch = by_row.clone()
    batch.update_many(truth, chances)
    assert by_row.accumulator == batch.accumulator
    assert (batch.get(), batch.accumulator.get("roc_auc"), batch.requires_labels) == (0.5, 1, False)
    with pytest.raises(TypeError, match="one model's output"):
        ours.as_metric(sm.Predictions(), "selection_rate")


def test_a_positive_label_that_never_occurs_warns():
    with pytest.warns(UserWarning, match="typo"):
        fed(ours.F1(), ["spam", "ham"], ["spam", "ham"]).get()


class Mail(enum.Enum):
    SPAM, HAM = "spam", "ham"


@pytest.mark.parametrize(("yes", "no"), [("spam", "ham"), (False, True), (2, 7), (Mail.SPAM, Mail.HAM)])
def test_pos_val_names_the_positive_class(yes, no):
    y, p, chances = [yes, yes, no, no, no], [yes, no, yes, yes, no], [0.9, 0.4, 0.6, 0.7, 0.1]
    scores = [{yes: chance, no: 1 - chance} for chance in chances]
    assert fed(ours.Precision(pos_val=yes), y, p).get() == 1 / 3
    assert fed(ours.ROCAUC(pos_val=yes), y, scores).get() == approx(2 / 3)
    expected = approx(sk.log_loss([1, 1, 0, 0, 0], chances))
    assert fed(ours.LogLoss(pos_val=yes), y, scores).get() == expected
    assert fed(ours.CrossEntropy(), y, scores).get() == expected


def test_mcc_covers_all_classes_unless_one_is_named():
    y, p = [0, 1, 2], [2, 1, 0]
    assert (fed(ours.MCC(), y, p).get(), fed(ours.MCC(pos_val=1), y, p).get()) == (0, 1)
    y, p, w = stream(ours.MCC())
    expected = sk.matthews_corrcoef(np.equal(y, 2), np.equal(p, 2), sample_weight=w)
    assert fed(ours.MCC(pos_val=2), y, p, w).get() == approx(expected)


def test_a_class_without_a_probability_is_a_confident_miss():
    expected = sk.log_loss(["b"], [[1.0, 0.0]], labels=["a", "b"])
    assert fed(ours.CrossEntropy(), ["b"], [{"a": 1.0}]).get() == approx(expected)


def test_metrics_that_share_a_matrix_each_read_their_own_class():
    first = ours.Recall(pos_val="a")
    shared = [first, ours.Recall(cm=first.cm, pos_val="b"), ours.Accuracy(cm=first.cm)]
    fed(first, "aabbb", "abbbb")
    for metrics in (shared, copy.deepcopy(shared), pickle.loads(pickle.dumps(shared))):
        assert [metric.get() for metric in metrics * 2] == [0.5, 1.0, 0.8] * 2
        assert metrics[0].accumulator is metrics[2].accumulator
    assert shared[1].clone().get() == 0.0
    f1 = fed(ours.F1(pos_val="a"), "aab", "abb")
    assert (f1.precision.get(), f1.recall.get()) == (1.0, 0.5)


def test_the_confusion_matrix_reads_like_rivers():
    y, p, w = ["a", "a", "b", "c"], ["a", "b", "c", "c"], [1, 2, 100, 4]
    mine, original = (fed(module.ConfusionMatrix(), y, p, w) for module in (ours, theirs))
    for name in ("data", "sum_row", "sum_col", "n_samples", "total_weight", "total_true_positives"):
        assert getattr(mine, name) == getattr(original, name)
    assert (mine["a"]["b"], mine["z"]["a"], mine.total_false_positives) == (2, 0, 102)
    assert mine.true_negatives("a") == 104
    assert theirs.AdjustedRand(cm=mine).get() == theirs.AdjustedRand(cm=original).get()
    assert repr(ours.ClassificationReport(1, mine)) == repr(theirs.ClassificationReport(1, original))
    shown = repr(fed(ours.ConfusionMatrix(["z"]), "a", "a", [0.5]))
    assert [line.split() for line in shown.splitlines()] == [["a", "z"], ["a", "0.5", "0"], ["z", "0", "0"]]


def test_the_report_counts_no_answer_as_a_miss_in_every_line():
    lines = repr(fed(ours.ClassificationReport(0), "aaab", ["a", None, None, None])).splitlines()
    assert [line.split() for line in lines if "Micro" in line] == [["Micro", "100%", "25%", "40%"]]


@pytest.mark.parametrize("dtype", ["float", "Int64", "boolean", "object"])
def test_metrics_that_share_their_counts_take_a_batch_with_gaps_once(dtype):
    counts = sm.ConfusionMatrix(missing="skip")
    for metric in [ours.as_metric(counts, name) for name in ("recall", "precision")]:
        metric.update_many([1, 1, 0], pd.Series([1, None, 0], dtype=dtype))
    assert counts.n + counts.skipped == 3


def test_a_subclass_may_override_update():
    class Lowered(ours.Accuracy):
        def update(self, y_true, y_pred, w=1.0):
            super().update(y_true.lower(), y_pred.lower(), w)

    assert fed(Lowered().clone(), "A", "a").get() == 1.0


def test_version_1_pickles_open():
    with warnings.catch_warnings(action="error"):
        saved = pickle.loads((Path(__file__).parents[1] / "fixtures" / "river_v1.pickle").read_bytes())
    assert {type(metric).__name__ for metric, _ in saved} > {"F1", "MacroFBeta", "ROCAUC", "macro_f1"}
    for metric, shown in saved:
        assert repr(metric) == shown
        rows = metric.accumulator.n
        assert metric.merge(metric.clone()).merge(copy.deepcopy(metric)).accumulator.n == 2 * rows > 0


def test_a_metric_pools_into_a_saved_state(tmp_path):
    sm.save(fed(ours.Recall(), [1, 1], [1, 0]).accumulator, tmp_path / "state.json")
    resumed = fed(ours.Recall(), [1, 1], [1, 1])
    resumed.accumulator.merge(sm.load(tmp_path / "state.json"))
    assert resumed.get() == 0.75


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "truth, names",
    [("ab", "ab"), ("ab", ["proba_a", "proba_b"]), ("ab", ["p_A", "p_B"]), ((0, 1), ["false", "true"])],
)
def test_frames_of_probabilities_are_read_by_name(truth, names, frame):
    chances = frame({names[1]: [0.2, 0.9], names[0]: [0.8, 0.1]})
    loss, both = ours.CrossEntropy(), sm.Evaluation(sm.ConfusionMatrix(pos_label=truth[0]))
    for metric in (loss, ours.as_metric(both, "roc_auc")):
        metric.update_many(list(truth), chances)
    assert loss.get() == approx(sk.log_loss([0, 1], [0.2, 0.9]))
    assert both.get("roc_auc") == both.get("accuracy") == 1


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_that_names_no_class_is_refused(frame):
    with pytest.raises(ValueError, match="name them as the classes"):
        ours.CrossEntropy().update_many(["a", "b"], frame(np.eye(2)))


@pytest.mark.parametrize(
    "truth, names", [("A", "ab"), ("A", ["A+", "B+"]), (1, [-1, -2]), ("C3", ["C1", "C2"]), ("a", [])]
)
def test_a_class_that_the_model_has_not_met_has_no_chance(truth, names):
    chances, loss = pd.DataFrame({name: [0.5] for name in names}, index=[0]), ours.CrossEntropy()
    loss.update_many([truth], chances)
    assert loss.get() == approx(-np.log(2.0**-52))


def test_an_untrained_models_frame_is_all_misses():
    metric = ours.as_metric(sm.Evaluation(), "accuracy")
    metric.update_many([0, 1], pd.DataFrame(index=[0, 1]))
    assert (metric.accumulator.n, metric.accumulator.scores.n, metric.get()) == (2, 0, 0)
