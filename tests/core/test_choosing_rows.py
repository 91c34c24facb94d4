"""Ignored truths, unanswered rows, chosen classes, and the names that a metric goes by."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from sklearn import metrics as sk

import stream_metrics as sm
from stream_metrics._inputs.labels import NO_ANSWER

RNG = np.random.default_rng(0)
Y, P, SCORES = RNG.integers(0, 4, 300), RNG.integers(0, 4, 300), RNG.random(300).round(2)


def counted(state, *columns, **named):
    state.update_many(*columns, **named)
    return state


def test_ignored_rows_are_skipped_whatever_they_bring():
    cm = sm.ConfusionMatrix([0, 1], ignore=[-100, 255])
    cm.update_many([1, 0, -100, 255], [1, 1, 7, None])
    cm.update(-100, None)
    assert (cm.n, cm.skipped, cm.accuracy()) == (2, 3, 0.5)
    assert sm.from_dict(cm.to_dict()) == cm and "ignore" not in sm.ConfusionMatrix().to_dict()["settings"]
    with pytest.raises(ValueError, match="ignore="):
        cm + sm.ConfusionMatrix([0, 1])
    both = counted(sm.Evaluation(scores=sm.ScoreHistogram(ignore=9)), [1, 9], [1, 1], score=[0.5, np.nan])
    assert (both.matrix.skipped, both.scores.skipped, both.scores.n) == (1, 1, 1)


def test_a_label_that_is_predicted_is_still_ignored_as_a_truth():
    cm = sm.ConfusionMatrix(ignore=0)
    for _ in range(2):
        cm.update(1, 0)
        cm.update(0, 1)
        cm.update_many([0], [0])
    assert (cm.n, cm.skipped) == (2, 4)


@pytest.mark.parametrize("average", ["macro", "micro", "weighted", None])
def test_chosen_classes_and_unanswered_rows_agree_with_scikit_learn(average):
    def flat(value):
        return list(value.values()) if average is None else value

    cm = counted(sm.ConfusionMatrix(), Y, P)
    for name, theirs in [
        ("f1", sk.f1_score),
        ("precision", sk.precision_score),
        ("jaccard", sk.jaccard_score),
    ]:
        assert flat(cm.get(name, average=average, labels=[2, 0])) == approx(
            theirs(Y, P, average=average, labels=[2, 0])
        )
    guesses = np.where(SCORES < 0.3, 9, P)
    silent = counted(sm.ConfusionMatrix(unanswered="?"), Y, ["?" if p == 9 else p for p in guesses.tolist()])
    assert flat(silent.f1(average)) == approx(sk.f1_score(Y, guesses, average=average, labels=range(4)))
    assert (silent.labels, silent.mcc()) == ([0, 1, 2, 3], approx(sk.matthews_corrcoef(Y, guesses)))
    assert (silent.accuracy(), silent.kappa()) == approx(
        (np.mean(guesses == Y), sk.cohen_kappa_score(Y, guesses))
    )


def test_a_truth_that_means_no_answer_is_refused_at_its_own_row():
    with pytest.raises(sm.BadRow, match=r"Row 1: .* correct the truth"):
        sm.ConfusionMatrix(unanswered="?").update_many(["a", "?"], ["?", "a"])


def test_the_interval_of_chosen_classes_is_around_their_value():
    cm = sm.ConfusionMatrix.from_matrix([[9000, 1000, 0], [1000, 9000, 0], [500, 500, 10]])
    low, high = cm.interval("macro_recall", labels=iter([0, 1]))
    assert (low, high) == approx((0.9 - 0.0042, 0.9 + 0.0042), abs=5e-4)


def test_slips_in_chosen_classes():
    cm = counted(sm.ConfusionMatrix(), Y, P)
    with pytest.warns(UserWarning, match="typo"):
        assert cm.f1("macro", labels=[1, 7]) == cm.f1(pos_label=1) / 2
    for options, hint in [({"labels": [1]}, "average"), ({"labels": ["1"], "average": "macro"}, "mix text")]:
        with pytest.raises(ValueError, match=hint):
            cm.f1(**options)


@pytest.mark.parametrize("max_fpr", [0.01, 0.1, 0.5, 1])
@pytest.mark.parametrize("w", [None, RNG.uniform(0.1, 2, 300)], ids=["plain", "weighted"])
def test_partial_auc(max_fpr, w):
    score = (SCORES + 0.3 * (Y == 1)).round(1)
    expected = sk.roc_auc_score(Y == 1, score, max_fpr=max_fpr, sample_weight=w)
    assert counted(sm.ScoreHistogram(), Y == 1, score, w).roc_auc(max_fpr=max_fpr) == approx(expected)


def test_every_name_in_the_manual_works_in_any_case():
    manual = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text("utf-8")
    cm, found = sm.ConfusionMatrix.from_counts(tp=7, fp=2, fn=3, tn=20), []
    for name, others in re.findall(r"^\| `(\w+)`[^|]*\| ([^|]+) \|[^|]+\|[^|]+\|$", manual, re.MULTILINE):
        for other in others.split(", "):
            found.append(other)
            assert cm.get(other) == cm.get(other.upper()) == cm.get(name.title()) == getattr(cm, name)()
    assert {"IoU", "DOR", "Youden's J", "miss rate"} <= set(found)


@pytest.mark.parametrize("name, hint", [("sensitivty", "try 'recall'."), ("fnd", "'precision', 'recall'")])
def test_a_suggestion_is_never_another_metric(name, hint):
    with pytest.raises(ValueError, match=re.escape(hint)):
        sm.ConfusionMatrix().get(name)


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("spelling", ["?", 9])
def test_no_answer_is_the_same_however_it_is_spelt(spelling, wrapped):
    def state(**settings):
        return sm.Sliced(sm.ConfusionMatrix(**settings), "k") if wrapped else sm.ConfusionMatrix(**settings)

    keys = {"by": 9} if wrapped else {}
    spelt = counted(state(unanswered=spelling), [1, 0, 0], [1, spelling, NO_ANSWER], **keys)
    for _ in range(2):
        spelt.update(1, spelling, **keys)
    spelt.revert(1, NO_ANSWER, **keys)
    plain = counted(state(), [1, 0, 0, 1], [1, *[NO_ANSWER] * 3], **keys)
    for copy in (spelt, pickle.loads(pickle.dumps(spelt)), sm.from_dict(spelt.to_dict())):
        assert state().merge(copy) == plain and spelt.empty().merge(plain) == copy
    assert (plain.pooled().labels, spelt.pooled()[0, spelling]) == ([0, 1], 2)
    assert NO_ANSWER not in plain.report() + plain.report(format="html") + repr(plain)


def test_a_class_may_be_called_no_answer():
    cm = counted(sm.ConfusionMatrix(), ["(no answer)", "yes"], ["(no answer)", NO_ANSWER])
    assert (cm.labels, cm.accuracy()) == (["(no answer)", "yes"], 0.5)


@pytest.mark.parametrize("labels", [None, [1, 2]])
def test_a_row_of_tags_without_an_answer_is_never_an_exact_match(labels):
    tags = counted(sm.MultilabelConfusion(labels), [set(), {1}, {2}], [NO_ANSWER, NO_ANSWER, {2}])
    tags.update(set(), NO_ANSWER)
    assert (tags.labels, tags.exact_match(), tags.recall(), tags.precision("micro")) == ([1, 2], 0.25, 0.5, 1)
    assert (tags.counts(1), tags.specificity(None)) == ((0, 0, 1, 1), {1: 1 / 3, 2: 0})
    assert tags.hamming_loss() == 6 / 8 and sm.from_dict(tags.to_dict()) == tags
    single = tags.empty()
    for row in [(set(), NO_ANSWER), ({1}, NO_ANSWER), ({2}, {2}), (set(), NO_ANSWER)]:
        single.update(*row)
    assert single == tags
    assert NO_ANSWER not in tags.report() + tags.report(format="csv")
    with pytest.raises(ValueError, match="no answer"):
        tags.update(NO_ANSWER, set())


def test_a_prediction_that_is_no_answer_is_not_flagged():
    served = counted(sm.Predictions(pos_label=1), y_pred=[1, 0, 0, NO_ANSWER])
    assert (served.counts(), served.selection_rate()) == ({0: 2, 1: 1}, 0.25)
    assert sm.from_dict(served.to_dict()) == served and NO_ANSWER not in served.report(format="csv")
