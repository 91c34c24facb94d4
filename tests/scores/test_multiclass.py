"""MulticlassScores against scikit-learn."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx
from scipy.special import softmax
from sklearn import metrics as sk

import stream_metrics as sm

LABELS = ["a", "b", "c", "d"]
RNG = np.random.default_rng(6)
CODES = RNG.choice(4, 400, p=[0.6, 0.25, 0.1, 0.05])
Y, HOT = np.array(LABELS)[CODES], np.eye(4)[CODES]
SMOOTH = softmax(RNG.normal(size=(400, 4)) + HOT, axis=1)
VOTES = RNG.multinomial(5, SMOOTH) / 5  # as from a small forest: ties, zeros and ones


def filled(*columns, labels=LABELS, **settings):
    scores = sm.MulticlassScores(labels, **settings)
    scores.update_many(*columns)
    return scores


@pytest.mark.parametrize("w", [None, 10 ** RNG.uniform(-3, 3, 400)], ids=["plain", "weighted"])
@pytest.mark.parametrize("rows", [SMOOTH, VOTES], ids=["smooth", "votes"])
def test_agrees_with_scikit_learn(rows, w):
    scores, coarse = filled(Y, rows, w), filled(Y, rows, w, max_bins=3)
    for name in ("roc_auc", "average_precision"):
        for average in ("macro", "micro", "weighted", None):
            expected = getattr(sk, f"{name}_score")(HOT, rows, average=average, sample_weight=w)
            expected = expected if average else dict(zip(LABELS, expected, strict=True))
            assert scores.get(name, average=average) == approx(expected, rel=1e-9)
    assert coarse.log_loss() == scores.log_loss() == approx(sk.log_loss(Y, rows, sample_weight=w), rel=1e-9)
    for k in (1, 2, 3):
        assert coarse.top_k_accuracy(k) == approx(sk.top_k_accuracy_score(Y, rows, k=k, sample_weight=w))
    assert scores.top_k_accuracy(9) == 1


def test_every_form_of_row_counts_alike():
    expected, backwards = filled(Y, VOTES), dict(zip(LABELS[::-1], VOTES.T[::-1], strict=True))
    sparse = [{label: p for label, p in zip(LABELS, row, strict=True) if p} for row in VOTES]
    frames = pd.DataFrame(backwards), pl.DataFrame(backwards), pa.table(backwards), pd.DataFrame(VOTES)
    for rows in (*frames, sparse, iter(sparse), VOTES.tolist(), pd.Series(list(VOTES)), pl.Series(VOTES)):
        assert filled(Y, rows) == expected
    for rows in (VOTES, sparse, (row for _, row in frames[0].iterrows())):
        scores = sm.MulticlassScores(LABELS)
        for label, row in zip(Y, rows, strict=True):
            scores.update(label, row)
        assert scores == expected


def test_a_class_without_rows_has_no_auc_and_stays_out_of_averages():
    scores = filled([0, 1], [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1]], labels=range(3))
    assert scores.roc_auc() == scores.average_precision() == 1
    assert math.isnan(scores.roc_auc(average=None)[2])
    assert all(math.isnan(scores.empty().get(name)) for name in scores._metric_names)


def test_only_log_loss_needs_probabilities():
    logits = filled(Y, np.log(SMOOTH))
    assert logits.top_k_accuracy() == filled(Y, SMOOTH).top_k_accuracy()
    with pytest.raises(ValueError, match="needs probabilities"):
        logits.log_loss()
    with pytest.warns(UserWarning, match="400 of the rows"):
        filled(Y, SMOOTH / 2).log_loss()


@pytest.mark.parametrize(
    ("label", "row", "message"),
    [
        ("a", [0.5, 0.5], "2 values, but there are 4 labels"),
        ("a", {}, "0 values"),
        ("a", {"z": 1}, "'z' is not among"),
        ("z", [1, 0, 0, 0], "'z' is not among"),
        ("a", [0, math.nan, 0, 1], "finite"),
        ("a", 0.5, "give a dict"),
    ],
)
def test_bad_rows(label, row, message):
    scores = sm.MulticlassScores(LABELS)
    with pytest.raises((TypeError, ValueError), match=message):
        scores.update(label, row)
    with pytest.raises(ValueError, match=f"Row 1: .*{message}"):
        scores.update_many(["b", label], [[0, 1, 0, 0], row])
    assert scores == scores.empty()


def test_bad_arrays():
    with pytest.raises(ValueError, match="3 values, but there are 4"):
        filled(Y, SMOOTH[:, :3])
    with pytest.raises(ValueError, match="Row 1: a probability is inf"):
        filled(["a", "b"], np.array([[1, 0, 0, 0], [0, 0, math.inf, 0]]))
