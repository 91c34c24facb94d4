"""Rows that come in clusters: the same values, and intervals that count the clusters."""

import json
import math
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx
from scipy import stats
from scipy.special import expit, softmax

import stream_metrics as sm
from stream_metrics._inputs.clusters import CLUSTER

RNG = np.random.default_rng(0)
# 150 patients, each of whose rows is repeated 8 times, so that the extra rows tell nothing.
Y, (OLD, NOISE) = RNG.random(150) < 0.4, RNG.normal(size=(2, 150))
OLD, NEW = expit(OLD + 1.5 * Y - 0.75), expit(OLD + 0.5 * NOISE + 1.8 * Y - 0.9)
CLASSES, TAGS = RNG.integers(0, 3, 150), RNG.random((150, 3)) < 0.4
CHANCES = softmax(RNG.normal(size=(150, 3)) + np.eye(3)[CLASSES], axis=1)
TAG_SCORES = RNG.normal(size=(150, 3)) + TAGS
IDS, EIGHT = np.arange(150), np.full(150, 8)

LEAVES = {
    "matrix": (sm.ConfusionMatrix(), (Y, OLD > 0.5), {}),
    "classes": (sm.ConfusionMatrix(), (CLASSES, CHANCES.argmax(axis=1)), {}),
    "scores": (sm.ScoreHistogram(), (Y, OLD), {}),
    "evaluation": (sm.Evaluation(), (Y, OLD > 0.5), {"score": OLD}),
    "multiclass": (sm.MulticlassScores([0, 1, 2]), (CLASSES, CHANCES), {}),
    "multilabel": (sm.MultilabelConfusion(list("abc")), (TAGS, TAG_SCORES > 0.5), {}),
    "multilabel scores": (sm.MultilabelScores(list("abc")), (TAGS, TAG_SCORES), {}),
    "predictions": (sm.Predictions(), (), {"y_pred": OLD > 0.5, "score": OLD}),
    "comparison": (sm.Comparison("a", "b"), (Y, {"a": OLD > 0.5, "b": NEW > 0.5}), {}),
    "score comparison": (sm.ScoreComparison("a", "b"), (Y, {"a": OLD, "b": NEW}), {}),
}


def filled(state, *columns, **more):
    state.update_many(*columns, **more)
    return state


def plain(kind, **more):
    template, columns, named = LEAVES[kind]
    return filled(template.empty(), *columns, **named, **more)


def clustered(kind, count=EIGHT, **more):
    template, columns, named = LEAVES[kind]
    return filled(sm.Clustered(template), *columns, **named, cluster=IDS, count=count, **more)


def width(ends):
    return ends[-1] - ends[-2]


@pytest.mark.parametrize("kind", LEAVES)
def test_reports_have_the_rows_values_and_the_clusters_intervals(kind):
    study = clustered(kind)
    assert study.total() == plain(kind, count=EIGHT)
    ours, rows = (json.loads(state.report(format="json")) for state in (study, study.total()))
    assert ours["metrics"] == rows["metrics"]
    table, expected = (sm.table(state, intervals=True)[0] for state in (study, plain(kind)))
    for name in (name.removesuffix("_low") for name in table if name.endswith("_low")):
        assert table[f"{name}_low"] < table[name] < table[f"{name}_high"], name
        if not math.isnan(low := expected.get(f"{name}_low") or math.nan):
            ratio = (table[f"{name}_high"] - table[f"{name}_low"]) / (expected[f"{name}_high"] - low)
            assert 0.65 < ratio < 1.5, name
    assert all(study.report(format=form) for form in ("text", "csv", "html"))


@pytest.mark.parametrize(
    ("kind", "name", "options"),
    [
        ("matrix", "fbeta", {"beta": 2}),
        ("matrix", "cost", {"fp": 1, "fn": 500}),
        ("matrix", "cost", {"fp": 1, "fn": 5, "tp": -20}),
        ("matrix", "lr_positive", {}),
        ("classes", "macro_f1", {"labels": np.arange(2)}),
        ("classes", "kappa", {"weights": "quadratic"}),
        ("scores", "sensitivity_at", {"specificity": 0.8}),
        ("scores", "roc_auc", {"max_fpr": 0.3}),
        ("scores", "log_loss", {}),
        ("multiclass", "top_k_accuracy", {"k": 2}),
        ("multilabel", "hamming_loss", {}),
        ("multilabel scores", "micro_roc_auc", {}),
    ],
)
def test_repeating_each_clusters_rows_adds_no_certainty(kind, name, options):
    once, often = (clustered(kind, count).interval(name, **options) for count in (EIGHT // 8, EIGHT * 100))
    assert once.low < plain(kind).get(name, **options) < once.high
    assert 0.6 < width(often) / width(once) < 1.1


def test_a_proportion_gets_wilsons_interval_of_the_effective_rows():
    buckets = CLUSTER.many(IDS, "cluster").codes
    hits, rows = (8 * np.bincount(buckets[mask], minlength=32) for mask in (Y & (OLD > 0.5), Y))
    p, without = hits.sum() / rows.sum(), (hits.sum() - hits) / (rows.sum() - rows)
    t = stats.t.ppf(0.975, rows.sum() ** 2 / (rows**2).sum() - 1)
    n = p * (1 - p) / (31 * without.var())
    middle, reach = p + t * t / (2 * n), t * math.sqrt(p * (1 - p) / n + t * t / (4 * n * n))
    expected = [(middle + side * reach) / (1 + t * t / n) for side in (-1, 1)]
    assert clustered("matrix").interval("recall") == approx(expected, abs=1e-3)


def test_each_label_has_its_interval():
    study = clustered("multilabel scores")
    each = study.interval("roc_auc", average=None)
    assert list(each) == list("abc") and each["b"] == approx(study["b"].interval("roc_auc"), abs=0.02)
    assert clustered("classes").interval("recall", average=None)[2] == clustered("classes").interval(
        "recall", pos_label=2
    )


@pytest.mark.parametrize(
    ("kind", "metric", "test"),
    [("comparison", "accuracy", "mcnemar"), ("score comparison", "roc_auc", "delong")],
)
def test_two_models(kind, metric, test):
    study, patients = clustered(kind), plain(kind)
    found, expected = study.difference(metric), patients.difference(metric)
    assert found.value == approx(expected.value) and 0.7 < width(found) / width(expected) < 1.4
    assert study.total().get(test) < study.get(test) == approx(patients.get(test), abs=0.25)
    own = "matrix" if kind == "comparison" else "scores"
    assert study["a"] == clustered(own)


def test_no_error_in_a_few_large_clusters_proves_little():
    study = filled(
        sm.Clustered(sm.Evaluation()), y := IDS[:20] % 2, y, score=y, cluster=IDS[:20], count=[1000] * 20
    )
    assert study.total().interval("recall").low > 0.999
    assert all(0.3 < study.interval(name).low < 0.8 for name in ("recall", "roc_auc", "average_precision"))
    assert study.interval("fpr").high > 0.2 and study.interval("lr_positive").low < 5


def test_one_cluster_proves_nothing():
    study = filled(sm.Clustered(sm.Evaluation()), Y, OLD > 0.5, score=OLD, cluster="Ann")
    assert [study.interval(name) for name in ("recall", "roc_auc", "mcc")] == [(0, 1), (0, 1), (-1, 1)]
    assert all(map(math.isnan, study.empty().interval("recall")))


def test_weighted_rows_need_the_leafs_own_interval():
    w = np.where(OLD > 0.5, 1, 50)
    study = clustered("evaluation", w=w)
    assert width(study.interval("recall")) > 2 * width(study.total().interval("recall"))
    assert clustered("evaluation", w=w * 1e-6).interval("recall") == approx(study.interval("recall"))
    with pytest.raises(ValueError, match="eighted"):
        study.interval("roc_auc")


def test_two_periods_differ_by_their_clusters():
    ours, patients = (
        sm.difference(state, state, "recall") for state in (clustered("matrix"), plain("matrix"))
    )
    assert 0.8 < width(ours) / width(patients) < 1.4


def test_slices_have_their_own_clusters():
    state = sm.Sliced(sm.Clustered(sm.Evaluation()), by="site")
    filled(state, Y, OLD > 0.5, score=OLD, cluster=IDS, by=IDS % 2, count=EIGHT)
    row = sm.table(state, ["recall", "roc_auc"], intervals=True)[1]
    for name in ("recall", "roc_auc"):
        assert (row[name], row[f"{name}_low"], row[f"{name}_high"]) == approx(
            (state[1].get(name), *state[1].interval(name))
        )
    assert state.total() == clustered("evaluation")


A_UUID = UUID("123e4567-e89b-12d3-a456-426614174000")


@pytest.mark.parametrize(
    ("bucket", "spellings"),
    [
        (2, [7, 7.0, np.int8(7), np.uint64(7), Decimal(7), "7", " 007", "7.0"]),
        (22, [-1, -1.0, np.int32(-1), "-1"]),
        (9, [2**63 + 5, np.uint64(2**63 + 5), str(2**63 + 5)]),
        (27, [A_UUID, str(A_UUID), str(A_UUID).upper(), A_UUID.hex, A_UUID.bytes, A_UUID.int]),
        (19, ["Zoë", np.str_("Zoë"), "zoë "]),
    ],
)
def test_an_id_has_one_bucket_in_every_spelling_and_release(bucket, spellings):
    for spelling in spellings:
        assert CLUSTER.one(spelling, "cluster") == {"bucket": bucket}
        kinds = [list, pd.Series] + [np.array] * (not isinstance(spelling, bytes))
        kinds += [pl.Series, pa.array] * (isinstance(spelling, str | bytes) or bucket == 2)
        assert {CLUSTER.many(kind([spelling]), "cluster").codes[0] for kind in kinds} == {bucket}


@pytest.mark.parametrize(
    "ids",
    [
        np.arange(3200),
        np.arange(3200) << 32,
        [f"P{i:05}" for i in range(3200)],
        [UUID(int=i << 96) for i in range(3200)],
    ],
)
def test_ids_in_a_series_fall_as_if_at_random(ids):
    """Buckets that were too even would hide how large the clusters are."""
    assert 0.001 < stats.chisquare(np.bincount(CLUSTER.many(ids, "cluster").codes)).pvalue < 0.999


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (None, "missing"),
        (math.nan, "missing"),
        (" ", "missing"),
        (0.5, "fraction"),
        (("a", 1), "tuple"),
        (b"ab", "bytes"),
    ],
)
def test_a_bad_id_changes_nothing(bad, message):
    study = sm.Clustered(sm.ConfusionMatrix(missing="skip"))
    with pytest.raises((TypeError, ValueError), match=f"Row 1: .*{message}"):
        study.update_many([1, 1], [1, 1], cluster=[3, bad])
    with pytest.raises((TypeError, ValueError), match=message):
        study.update(1, 1, cluster=bad)
    assert study == study.empty()


def test_clusters_are_in_every_shard_or_in_none():
    study, matrix = clustered("matrix"), plain("matrix")
    for one, other in (study, matrix), (matrix, study):
        with pytest.raises(ValueError, match="Clustered"):
            one.merge(other)
    with pytest.raises(TypeError, match="cluster="):
        study.update(1, 1)
    with pytest.raises(TypeError, match="Wrappers go outside"):
        sm.Clustered(sm.Sliced(matrix, by="k"))
    assert (study, matrix) == (clustered("matrix"), plain("matrix"))


def test_a_row_is_reverted_from_its_own_cluster():
    study = filled(sm.Clustered(sm.ConfusionMatrix()), [1, 0], [1, 0], cluster=[7, -1])
    with pytest.raises(ValueError, match="revert"):
        study.revert(1, 1, cluster=-1)


def test_buckets_that_do_not_add_up_are_refused():
    saved = clustered("matrix").to_dict()
    saved["tables"]["pairs_by_bucket"]["rows"][0] += 1
    with pytest.raises(ValueError, match="do not add up"):
        sm.from_dict(saved)


@pytest.mark.parametrize("kind", [sm.MultilabelScores, sm.MulticlassScores])
def test_one_labels_auc_is_no_surer_than_among_independent_rows(kind):
    rng = np.random.default_rng(0)
    for _ in range(10):
        y = rng.integers(2, size=200)
        score = 1 / (1 + np.exp(-rng.normal(2 * y - 1)))
        study, plain = sm.Clustered(kind([0, 1])), sm.ScoreHistogram()
        truth = y if kind is sm.MulticlassScores else np.eye(2, dtype=int)[y]
        study.update_many(truth, np.c_[1 - score, score], cluster=range(200))
        plain.update_many(y, score)
        (low, high), (least, most) = study.interval("roc_auc", average=None)[1], plain.interval("roc_auc")
        assert low <= least and most <= high
