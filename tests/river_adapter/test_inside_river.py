"""The metrics in each place where River takes one."""

import copy
import datetime as dt
import pickle
import random

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from river import (
    anomaly,
    bandit,
    datasets,
    ensemble,
    evaluate,
    forest,
    linear_model,
    model_selection,
    multioutput,
    naive_bayes,
    optim,
    preprocessing,
    tree,
    utils,
)
from river import metrics as theirs
from sklearn import metrics as sk

import stream_metrics as sm
import stream_metrics.river as ours

PHISHING = list(datasets.Phishing().take(200))
SEGMENTS = list(datasets.ImageSegments().take(80))


def pipeline():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def score(metric, model=None, rows=PHISHING, **options):
    return evaluate.progressive_val_score(rows, pipeline() if model is None else model, metric, **options)


def predictions(model, rows, method):
    """Each row's truth and what the model said before it learnt that row, where it said anything."""
    said = []
    for x, y in rows:
        said.append((y, getattr(model, method)(x)))
        model.learn_one(x, y)
    return zip(*[(y, pred) for y, pred in said if pred not in (None, {})], strict=True)


@pytest.mark.parametrize("delay", [None, 7])
def test_every_checkpoint_equals_rivers(delay):
    def steps(module):
        metric = module.F1() + module.MCC() + module.LogLoss() + module.CohenKappa()
        checkpoints = evaluate.iter_progressive_val_score(PHISHING, pipeline(), metric, step=25, delay=delay)
        return [step[name].get() for step in checkpoints for name in ("F1", "MCC", "LogLoss", "CohenKappa")]

    assert steps(ours) == approx(steps(theirs))
    assert score(ours.F1(), delay=delay).get() == approx(score(theirs.F1(), delay=delay).get())


def test_scores_equal_scikit_learns():
    y, chances = predictions(pipeline(), PHISHING, "predict_proba_one")
    assert score(ours.ROCAUC()).get() == approx(sk.roc_auc_score(y, [c[True] for c in chances]))
    y, chances = predictions(naive_bayes.GaussianNB(), SEGMENTS, "predict_proba_one")
    labels = sorted(set(y))
    expected = sk.log_loss(y, [[row.get(label, 0) for label in labels] for row in chances])
    assert score(ours.CrossEntropy(), naive_bayes.GaussianNB(), SEGMENTS).get() == approx(expected)


def test_an_anomaly_detector_is_ranked_by_its_raw_scores():
    model, scores = anomaly.OneClassSVM(), []
    for x, _ in PHISHING:
        scores.append(model.score_one(x))
        model.learn_one(x)
    expected = sk.roc_auc_score([y for _, y in PHISHING], scores)
    assert score(ours.ROCAUC(), model.clone()).get() == approx(expected)
    assert not ours.LogLoss().works_with(model) and not ours.F1().works_with(linear_model.LinearRegression())


def test_plus_composes_on_either_side():
    for mixed in (ours.F1() + theirs.F1(), theirs.F1() + ours.F1(), theirs.F1() + theirs.F1() + ours.F1()):
        values = score(mixed + ours.Brier()).get()
        assert values[:-1] == approx([score(theirs.F1()).get()] * (len(mixed) - 1))
    for left, right in ((ours.F1(), theirs.MAE()), (theirs.MAE(), ours.Specificity())):
        with pytest.raises(ValueError, match="not compatible"):
            left + right


def test_time_rolling_equals_a_recount_with_late_and_absent_rows():
    rng, start = random.Random(0), dt.datetime(2026, 1, 1)
    rolling, rows = utils.TimeRolling(ours.MacroF1, period=dt.timedelta(minutes=20)), []
    for minute in range(0, 120, 2):
        for at in (minute - 5, minute):
            rows.append((rng.choice("aaab"), rng.choice(["a", "b", "c", None, {}]), rng.uniform(0.1, 2), at))
            rolling.update(*rows[-1][:3], t=start + dt.timedelta(minutes=at))
        if minute % 10 == 8:
            y, p, w, _ = zip(*[row for row in rows if row[3] > minute - 20], strict=True)
            classes, p = sorted({*y, *filter(None, p)}), [answer or "none" for answer in p]
            assert rolling.get() == approx(
                sk.f1_score(y, p, sample_weight=w, average="macro", labels=classes)
            )


def test_a_rolling_metric_is_scored_like_any_other():
    mine, original = (score(utils.Rolling(module.Recall, window_size=50)) for module in (ours, theirs))
    assert repr(mine) == repr(original) and mine.accumulator.n == 50


@pytest.mark.parametrize("name", ["Accuracy", "WeightedF1", "CohenKappa"])
@pytest.mark.parametrize("kind", [forest.ARFClassifier, ensemble.SRPClassifier])
def test_an_ensemble_votes_as_with_rivers_metric(kind, name):
    def votes(metric):
        model = kind(n_models=3, metric=metric, seed=1)
        assert model.metric is metric
        return [row[True] for row in list(predictions(model, PHISHING[:100], "predict_proba_one"))[1][20:]]

    assert votes(getattr(ours, name)()) == approx(votes(getattr(theirs, name)()))


METRICS = [ours.MacroF1, ours.ROCAUC, lambda: ours.as_metric(sm.ConfusionMatrix(), "fbeta", beta=2)]


@pytest.mark.parametrize("make", METRICS)
def test_a_model_that_holds_a_metric_is_copied_pickled_and_cloned(make):
    metric = make()
    metric.update(True, True)
    model = forest.ARFClassifier(n_models=2, metric=metric, seed=1)
    first = score(ours.Accuracy(), model, PHISHING[:60]).get()
    twins = [copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model]
    assert len({score(ours.LogLoss(), twin, PHISHING[60:120]).get() for twin in twins}) == 1
    assert (model.clone().metric.accumulator.n, metric.accumulator.n) == (0, 1)
    assert score(ours.Accuracy(), model.clone(), PHISHING[:60]).get() == first
    assert model._raw_memory_usage > 0


def candidates():
    linear = [linear_model.LogisticRegression(optim.SGD(rate)) for rate in (1e-9, 0.05, 9.0)]
    return [tree.HoeffdingTreeClassifier(), *linear]  # The tree predicts None and {} at first.


@pytest.mark.parametrize("name", ["Precision", "LogLoss"])
def test_halving_picks_the_same_model(name):
    def chosen(module):
        halving = model_selection.SuccessiveHalvingClassifier(
            models := candidates(), getattr(module, name)(), budget=400, eta=2
        )
        score(theirs.Accuracy(), preprocessing.StandardScaler() | halving)
        return models.index(halving.best_model)

    assert chosen(ours) == chosen(theirs)


@pytest.mark.parametrize("metric", [ours.F1(), ours.ROCAUC()], ids=str)
def test_a_bandit_finds_the_model_that_learns(metric):
    models = [linear_model.LogisticRegression(optim.SGD(0.0)), naive_bayes.GaussianNB()]
    policy = bandit.EpsilonGreedy(epsilon=0.2, burn_in=30, seed=1)
    selector = model_selection.BanditClassifier(models, metric, policy)
    score(ours.Accuracy(), selector)
    assert selector.best_model is models[1]


@pytest.mark.parametrize("wrapper", ["MacroAverage", "MicroAverage", "SampleAverage"])
def test_multioutput_wrappers_take_it(wrapper):
    mine, original = (getattr(module.multioutput, wrapper)(module.F1()) for module in (ours, theirs))
    for y, p in np.random.default_rng(0).random((20, 2, 3)) < 0.5:
        for metric in (mine, original):
            metric.update(dict(enumerate(y)), dict(enumerate(p)))
    assert mine.get() == approx(original.get())


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_mini_batch_of_predictions_is_taken_as_it_comes(frame):
    model, (rows, y) = pipeline(), zip(*PHISHING, strict=True)
    score(ours.F1(), model)
    chances = model.predict_proba_many(frame(list(rows)))
    for metric, oracle in ((ours.ROCAUC(), sk.roc_auc_score), (ours.CrossEntropy(), sk.log_loss)):
        metric.update_many(y, chances)
        assert metric.get() == approx(oracle(y, chances.to_numpy()[:, 1]))


def test_as_metric_feeds_and_reads_the_users_accumulator():
    cm, scores = sm.ConfusionMatrix(), sm.ScoreHistogram()
    last = sm.Rolling(sm.ConfusionMatrix(), size=50)
    metrics = ours.as_metric(cm, "f1", average="macro") + ours.as_metric(scores, "brier")
    metrics = metrics + ours.as_metric(last, "sensitivity")
    (report,) = evaluate.iter_progressive_val_score(PHISHING, pipeline(), metrics, step=200)
    assert report["macro_f1"].get() == cm.f1(average="macro") == approx(score(theirs.MacroF1()).get())
    assert report["brier"].get() == scores.brier() == score(ours.Brier()).get()
    assert report["sensitivity"].get() == score(utils.Rolling(theirs.Recall, window_size=50)).get()
    assert [metric.bigger_is_better for metric in metrics] == [True, False, True]


def test_as_metric_passes_on_times_and_slices():
    window = sm.TimeWindow(sm.Sliced(sm.ConfusionMatrix(), by="shop"), span="2h", step="1h")
    metric = ours.as_metric(window, "recall")
    assert metric.get() == 0.0
    metric.update(1, 0, at=0, by="a")
    metric.update(1, None, at=0, by="a")
    metric.update_many([1, 1, 1], [1, {}, 1], at=[10, 20, 3600], by=["a", "c", "b"])
    assert (metric.get(), list(window.total())) == (2 / 5, ["a", "b", "c"])
    metric.revert(1, 0, at=0, by="a")
    assert metric.merge(pickle.loads(pickle.dumps(metric))).get() == 0.5 and window.n == 8


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((sm.ConfusionMatrix(), "f2"), {}, "no metric 'f2'"),
        ((sm.ConfusionMatrix(), "f1"), {"average": None}, "one number"),
        ((sm.ConfusionMatrix(), "f1"), {"beta": 2}, "beta"),
        ((sm.ConfusionMatrix, "f1"), {}, "accumulator is"),
    ],
)
def test_as_metric_refuses_at_once(arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ours.as_metric(*arguments, **options)


def test_as_metric_feeds_multilabel_counts():
    rows = [(x, {"phish": y, "secure": x["https"] > 0}) for x, y in PHISHING]
    chain = multioutput.ClassifierChain(pipeline())
    y, p = predictions(chain.clone(), rows, "predict_one")
    flags = [[[row.get(label, False) for label in ("phish", "secure")] for row in side] for side in (y, p)]
    metric = score(ours.as_metric(sm.MultilabelConfusion(), "micro_f1"), chain, rows)
    assert metric.get() == approx(sk.f1_score(*flags, average="micro"))
    batch = metric.clone()
    batch.update_many([y[0], *y], [{}, *p])
    metric.update(y[0], None)
    assert batch.accumulator == metric.accumulator
    with pytest.raises(ValueError, match="True or False"):
        metric.update({"phish": "no"}, {"phish": True})


def test_as_metric_feeds_multiclass_scores():
    labels = sorted({y for _, y in SEGMENTS})
    metric = ours.as_metric(sm.MulticlassScores(labels), "log_loss")
    score(metric, naive_bayes.GaussianNB(), SEGMENTS)
    assert metric.get() == approx(score(ours.CrossEntropy(), naive_bayes.GaussianNB(), SEGMENTS).get())
    y, p = predictions(naive_bayes.GaussianNB(), SEGMENTS, "predict_proba_one")
    batch = metric.clone()
    batch.update_many([y[0], y[0], *y], [None, {}, *p])
    assert batch.accumulator == metric.accumulator and not metric.bigger_is_better


@pytest.mark.parametrize(
    "make",
    [
        lambda: (ours.as_metric(cm := sm.ConfusionMatrix(), "f1"), ours.as_metric(cm, "recall")),
        lambda: (first := ours.Precision(), ours.Recall(first.cm)),
    ],
)
def test_metrics_that_share_their_counts_take_each_row_once(make):
    first, second = pair = make()
    rows = [(True, True), (True, True), (False, True), (True, None), (True, False)]
    for group in (
        first + second,
        theirs.MacroF1() + second + first,
        pickle.loads(pickle.dumps(first + second)),
    ):
        counts = group[-1].accumulator
        before = counts.n
        for row in rows:
            group.update(*row)
        group.revert(True, True)
        assert counts.n - before == 4
    first.accumulator.reset()
    for metric in pair:
        metric.update_many([True, False], [True, True])
    for row in rows:  # Either may also be fed alone.
        second.update(*row)
    assert first.accumulator.n == 7


def test_a_metric_made_for_one_row_counts_it():
    cm = sm.ConfusionMatrix()
    for _ in range(3):
        ours.as_metric(cm, "f1").update(True, True)
    assert cm.n == 3
