"""Scores without predicted labels, where some rows have no truth."""

import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import stream_metrics as sm

ROWS = 8_000


def rows(who):
    """The truths, two models' scores, which rows have a label, and how many rows each stands for."""
    rng = np.random.default_rng(0)
    y = (rng.random(ROWS) < 0.2).astype(int)
    first, second = 1 / (1 + np.exp(1 - 2 * y - rng.normal(size=(2, ROWS))))
    chance = {"any": 0.3, "high": np.where(first > 0.6, 1, 0.05), "only high": first > 0.6}[who]
    return y, first, second, rng.random(ROWS) < chance, np.ones(ROWS) / np.maximum(chance, 0.01)


def log(who):
    lines = (
        f"{y if known else ''},{a},{b},{w},{'ab'[i % 2]}\n"
        for i, (y, a, b, known, w) in enumerate(zip(*rows(who), strict=True))
    )
    return "y,old,new,w,site\n" + "".join(lines)


@pytest.mark.parametrize("who", ["high", "only high"])
@pytest.mark.parametrize("more", ["", "--by site", "--cluster site"])
def test_labels_for_the_high_scores_prove_no_auc(attempt, run, who, more):
    done = attempt(log(who), f"--true y --score old {more} --require roc_auc>0")
    got = json.loads(done.out)
    assert done.code == run("show state.json --require roc_auc>0").code == 3
    assert (
        got["metrics"]["roc_auc"] is got["metrics"]["log_loss"] is None and "roc_auc" not in got["intervals"]
    )
    assert all(group["metrics"]["roc_auc"] is None for group in got.get("groups", ()))
    assert "Labels cover 100% of the rows scored 0." in got["notes"][0]
    for form in ("text", "html", "csv"):
        assert run(f"show state.json --format {form}").code == 0


@pytest.mark.parametrize(("who", "more"), [("any", ""), ("high", "--weight w")])
def test_labels_at_random_or_with_weights_give_the_auc(report, who, more):
    y, score, _, known, w = rows(who)
    expected = roc_auc_score(y[known], score[known], sample_weight=w[known])
    assert report(log(who), f"--true y --score old {more}").json["metrics"]["roc_auc"] == pytest.approx(
        expected
    )


@pytest.mark.parametrize("who", ["any", "high"])
def test_two_models_are_compared_only_on_a_fair_sample(report, run, who):
    got = report(log(who), "--true y --score old --score new").json
    assert (got["metrics"]["difference.roc_auc"] is None) == (who == "high")
    assert ("withheld" in run("show state.json").out) == (who == "high")


def test_watch_keeps_the_scores_that_have_no_label(run, tmp_path):
    (tmp_path / "log.csv").write_text(log("high"))
    for _ in range(2):
        assert run("watch log.csv --true y --score old --once --checkpoint ck").code == 0
    assert json.loads(run("show ck --format json").out)["metrics"]["roc_auc"] is None


@pytest.mark.parametrize("max_bins", [8, 4096])
@pytest.mark.parametrize("models", [1, 2])
@pytest.mark.parametrize(
    ("who", "weighted", "is_fair"), [("any", False, True), ("high", True, True), ("high", False, False)]
)
def test_a_monitor_of_scores(recwarn, max_bins, models, who, weighted, is_fair):
    y, first, second, known, w = rows(who)
    leaf = (
        sm.ScoreComparison("a", "b", max_bins=max_bins)
        if models == 2
        else sm.ScoreHistogram(max_bins=max_bins)
    )
    with sm.Monitor("m.db", sm.TimeWindow(leaf, span="7d", step="1d")) as monitor:
        monitor.record_predictions(np.arange(ROWS), score={"a": first, "b": second} if models == 2 else first)
        monitor.record_labels(np.flatnonzero(known), y[known], w=w[known] if weighted else None)
        got = json.loads(monitor.report(format="json"))
        assert monitor.snapshot().n == known.sum()
    assert (got["metrics"]["a.roc_auc" if models == 2 else "roc_auc"] is not None) == is_fair
    assert any("Labels cover" in str(each.message) for each in recwarn) != is_fair
