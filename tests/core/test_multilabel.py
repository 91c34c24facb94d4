import math
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import sparse, stats
from sklearn import metrics as sk

import stream_metrics as sm

LABELS = ["dog", "cat", "owl", "eel"]
TRUE, PRED = np.random.default_rng(0).random((2, 60, 4)) < [0.5, 0.3, 0.1, 0]


def counted(y_true, y_pred, w=None, labels=None, **settings):
    tags = sm.MultilabelConfusion(labels, **settings)
    tags.update_many(y_true, y_pred, w)
    return tags


def as_lists(indicators):
    return [[label for label, mark in zip(LABELS, row, strict=True) if mark] for row in indicators]


@pytest.mark.parametrize("w", [None, np.linspace(0, 3, 60)])
def test_metrics_equal_scikit_learns(w):
    tags = counted(TRUE, PRED, w, LABELS)
    for name in ("precision", "recall", "f1", "jaccard"):
        for average in ("macro", "micro", "weighted"):
            expected = partial(getattr(sk, f"{name}_score"), TRUE, PRED, average=average, sample_weight=w)
            assert tags.get(name, average=average, zero_division=0) == approx(expected(zero_division=0))
            with_rows = np.flatnonzero((TRUE | PRED).any(axis=0))
            assert tags.get(name, average=average) == approx(expected(labels=with_rows, zero_division=0))
    assert tags.f1() == tags.f1(average="macro")
    assert tags.exact_match() == approx(sk.accuracy_score(TRUE, PRED, sample_weight=w))
    assert tags.hamming_loss() == approx(sk.hamming_loss(TRUE, PRED, sample_weight=w))
    for label, square in zip(
        LABELS, sk.multilabel_confusion_matrix(TRUE, PRED, sample_weight=w), strict=True
    ):
        (tn, fp), (fn, tp) = square
        assert tags.counts(label) == approx((tp, fp, fn, tn))


FORMS = {
    "floats": lambda m: m.astype(np.float32),
    "objects": lambda m: m.astype(object),
    "0/1 lists": lambda m: m.astype(int).tolist(),
    "bool lists": lambda m: m.tolist(),
    "list of arrays": list,
    "csr": sparse.csr_matrix,
    "coo": sparse.coo_array,
    "stored zeros": lambda m: sparse.csr_array((m.ravel(), np.nonzero(np.ones(m.shape)))),
    "unnamed frame": pd.DataFrame,
    "prefixed frame": lambda m: pd.DataFrame(m, columns=[f"true_{label}" for label in LABELS]),
    "shuffled frame": lambda m: pd.DataFrame(m, columns=LABELS).iloc[:, ::-1].astype("Int8"),
    "shuffled Series": lambda m: [pd.Series(row, LABELS)[::-1] for row in m],
    "shuffled Polars frame": lambda m: pl.DataFrame(m, schema=LABELS).select(LABELS[::-1]),
    "shuffled Arrow table": lambda m: pa.table(dict(zip(LABELS, m.T, strict=True))).select(LABELS[::-1]),
    "Polars arrays": pl.Series,
    "sets": lambda m: map(set, as_lists(m)),
    "repeats": lambda m: [row * 2 for row in as_lists(m)],
    "pandas lists": lambda m: pd.Series(as_lists(m), index=range(60, 0, -1)),
    "pandas from Parquet": lambda m: pa.array(as_lists(m)).to_pandas(),
    "Polars lists": lambda m: pl.Series(as_lists(m)),
    "Arrow lists": lambda m: pa.chunked_array([as_lists(m[:30]), as_lists(m[30:])]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_container_counts_alike(form):
    one_by_one = sm.MultilabelConfusion(LABELS)
    for true, pred in zip(as_lists(TRUE), as_lists(PRED), strict=True):
        one_by_one.update(true, pred)
    assert counted(FORMS[form](TRUE), PRED, labels=LABELS) == one_by_one


def test_tensors(require):
    require(module="torch")
    import torch

    assert counted(torch.tensor(TRUE), list(torch.tensor(PRED)), labels=LABELS) == counted(
        TRUE, PRED, labels=LABELS
    )


def test_lists_of_small_numbers_are_labels():
    lists = [[0, 1], [0], [1, 0], [], [0, 5, 5]]
    assert counted(lists, lists[::-1]) == counted(map(set, lists), map(set, lists[::-1]))


@pytest.mark.parametrize(
    ("rows", "labels", "words"),
    [
        ([[0, 1, 0], [1, 1, 0]], None, "Row 0: .*indicators or labels"),
        ([[-1, 1, -1]], None, "indicators or labels"),
        ([[True, False]], None, "indicators or labels"),
        ([[0, 1], [1, 0]], None, "indicators or labels"),
        ([[0, 1], [1, 0]], [0, 1], "indicators or labels"),
        ([[0, 1], [1, 1]], [0, 1], "indicators or labels"),
        ([[0, 1, 0]], LABELS, "indicators or labels"),
        ([{"cat"}, "dog"], None, "Row 1: .*set or list"),
        ([3], None, "set or list"),
        ([{"cat": False}], None, "set or list"),
        ({"cat"}, None, "update for one row"),
        ([[0.2, 0.9]], None, "fraction"),
        ([{"cat", 1}], None, "mix text and numbers"),
        ([{"cat"}, {1}], None, "Row 1: .*mix text and numbers"),
        ([{"cat"}, {"emu"}], LABELS, "Row 1: .*declared"),
        ([{"cat"}, None], None, "Row 1: .*missing"),
        (TRUE, None, "pass labels"),
        (TRUE[:, :3], LABELS, "shape"),
        (np.array([[0, 1], [0.3, 0]]), ["a", "b"], "Row 1: .*0.3.*threshold"),
        (np.array([[0, 1], [0, 2]]), [1, 2], "Row 1: .*0 or 1"),
        (np.array([["a", "b"]]), ["a", "b"], "0 or 1"),
        (sparse.coo_array(([1, 1], ([0, 0], [1, 1]))), ["a", "b"], "0 or 1"),
        (pd.DataFrame({"b": [1], "c": [0]}), ["a", "b"], "name or order"),
    ],
)
def test_doubtful_rows_are_refused(rows, labels, words):
    tags = sm.MultilabelConfusion(labels)
    with pytest.raises((TypeError, ValueError), match=words):
        tags.update_many(rows, rows)
    assert tags == tags.empty()


def test_an_empty_set_counts_and_a_missing_one_does_not():
    tags = counted([set(), None, math.nan, pd.NA, {"a", None}], [[]] * 5, missing="skip")
    assert (tags.n, tags.skipped, tags.labels, tags.exact_match()) == (1, 4, [], 1)
    assert math.isnan(tags.hamming_loss()) and math.isnan(tags.f1())
    gappy = counted(np.array([[1, np.nan], [1, 0]]), np.eye(2), labels=["a", "b"], missing="skip")
    assert (gappy.skipped, gappy.counts("a")) == (1, (0, 0, 1, 0))


SETS = st.frozensets(st.sampled_from("ab"))
ROWS = st.tuples(SETS, SETS, st.sampled_from([1, 1, 1, 3]))


@settings(max_examples=60)
@given(st.lists(ROWS, max_size=12), st.lists(st.tuples(st.booleans(), ROWS), max_size=30))
def test_no_revert_takes_a_count_below_zero(rows, changes):
    tags = sm.MultilabelConfusion()
    for adding, row in [(True, row) for row in rows] + changes:
        try:
            (tags.update if adding else tags.revert)(*row)
        except ValueError:
            assert not adding
        assert sm.from_dict(tags.to_dict()) == tags  # Loading checks every count.


def test_revert_guards_the_true_negatives_of_other_labels():
    tags = counted([{"a"}] * 9 + [set()], [{"a"}] * 9 + [set()])
    tags.revert(set(), set())
    with pytest.raises(ValueError, match="revert"):
        tags.revert(set(), set())


def test_a_row_does_not_visit_the_vocabulary(monkeypatch):
    rows = [{label, 7} for label in range(2000)]
    rolling, visits = sm.Rolling(sm.MultilabelConfusion(range(100_000)), 2000), []
    rolling.update_many(rows, rows)
    visit = sm.MultilabelConfusion._outcomes
    monkeypatch.setattr(sm.MultilabelConfusion, "_outcomes", lambda *a: visits.append(1) or visit(*a))
    for row in rows:
        rolling.update(row, row)
    assert len(visits) < 5 * len(rows)


@pytest.mark.parametrize(
    "damage", [{"tp": [3]}, {"tp": [-1]}, {"tp": [0], "fn": [0]}, {"fp": []}, {"matches": [2]}]
)
def test_damaged_states_are_refused(damage):
    state = counted([{"a"}, {"a"}], [{"a"}, set()]).to_dict()
    state["rows"] |= damage
    with pytest.raises(ValueError, match="damaged"):
        sm.from_dict(state)


def test_intervals_are_for_single_labels_and_whole_rows():
    tags = counted(TRUE, PRED, labels=LABELS)
    tp, _, fn, _ = tags.counts("cat")
    recall = stats.binomtest(tp, tp + fn).proportion_ci(method="wilson")
    assert (
        tags.interval("recall", average=None)["cat"]
        == tags.interval("recall", pos_label="cat")
        == approx(recall)
    )
    matches = stats.binomtest(int((TRUE == PRED).all(axis=1).sum()), 60).proportion_ci(method="exact")
    assert tags.interval("exact_match", method="exact") == approx(matches)
    for name in ("f1", "micro_f1", "hamming_loss"):
        with pytest.raises(ValueError, match="not independent"):
            tags.interval(name)
    with pytest.raises(ValueError, match="weighted"):
        counted(TRUE, PRED, [2] * 60, LABELS).interval("exact_match")
