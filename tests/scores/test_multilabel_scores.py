"""A score for each of several labels, against scikit-learn."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import sparse
from sklearn import metrics as sk

import stream_metrics as sm

LABELS = ["cat", "dog", "owl"]
RNG = np.random.default_rng(0)
Y = RNG.random((200, 3)) < [0.5, 0.3, 0.1]
S = (RNG.normal(size=Y.shape) + Y).round(1)
W = RNG.random(200)


def filled(state, *columns, **more):
    state.update_many(*columns, **more)
    return state


@pytest.mark.parametrize("w", [None, W], ids=["plain", "weighted"])
@pytest.mark.parametrize("average", ["macro", "micro", "weighted", None])
def test_averages(average, w):
    tags = filled(sm.MultilabelScores(LABELS), Y, S, w)
    for name, peer in ("roc_auc", sk.roc_auc_score), ("average_precision", sk.average_precision_score):
        found = tags.get(name, average=average)
        assert (found if average else list(found.values())) == approx(
            peer(Y, S, average=average, sample_weight=w)
        )
    if average:
        expected = sk.roc_auc_score(Y[:, 1:], S[:, 1:], average=average, sample_weight=w)
        assert tags.roc_auc(average, labels=LABELS[1:]) == approx(expected)


def test_every_form_of_the_rows_counts_alike():
    sets = [{label for label, has in zip(LABELS, row, strict=True) if has} for row in Y]
    frames = [pd.DataFrame(side, columns=LABELS).iloc[:, ::-1] for side in (Y, S)]
    dicts = [dict(zip(LABELS, row, strict=True)) for row in S]
    forms = [(Y, S), (sets, dicts), frames, (sparse.csr_array(Y), S.tolist())]
    first, *others = (filled(sm.MultilabelScores(LABELS), *form) for form in forms)
    assert others == [first] * 3


def test_a_label_is_a_histogram_of_its_own():
    tags = filled(sm.MultilabelScores(LABELS), Y, S, W)
    assert tags["owl"] == filled(sm.ScoreHistogram(), Y[:, 2], S[:, 2], W)
    with pytest.raises(KeyError, match="no label 'fox'"):
        tags["fox"]


def test_a_label_without_positives_stays_out_of_the_average():
    tags = filled(sm.MultilabelScores([*LABELS, "fox"]), np.c_[Y, Y[:, 0] & False], np.c_[S, S[:, 0]])
    assert tags.average_precision() == approx(sk.average_precision_score(Y, S))


def test_it_joins_a_matrix_and_is_reported():
    both = sm.Evaluation(sm.MultilabelConfusion(LABELS), sm.MultilabelScores(LABELS))
    metrics = json.loads(filled(both, Y, S > 0.5, score=S).report(format="json"))["metrics"]
    assert metrics["macro_roc_auc"] == approx(sk.roc_auc_score(Y, S))
    assert metrics["micro_f1"] == approx(sk.f1_score(Y, S > 0.5, average="micro"))


def test_a_weighted_evaluation_holds_the_same_scores_and_loads_again():
    both = sm.Evaluation(sm.MultilabelConfusion(LABELS), sm.MultilabelScores(LABELS))
    both.update_many(Y, S > 0.5, W, score=S)
    assert both.scores == filled(sm.MultilabelScores(LABELS), Y, S, W)
    assert sm.from_dict(json.loads(json.dumps(both.to_dict()))) == both


@pytest.mark.parametrize(("kind", "truth"), [(sm.MultilabelScores, {"cat"}), (sm.MulticlassScores, "cat")])
def test_an_absent_label_may_not_outrank_log_probabilities(kind, truth):
    scores, likeliest = kind(LABELS), {"cat": -0.1, "dog": -2.5}
    with pytest.raises(ValueError, match="none for 'owl'"):
        scores.update(truth, likeliest)
    with pytest.raises(ValueError, match="none for 'owl'"):
        scores.update_many([truth], [likeliest])
    scores.update(truth, likeliest | {"owl": -9})
    assert scores.n == 1
