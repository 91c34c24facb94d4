import csv
import io
import json
import math
import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pytest
from pytest import approx
from scipy.stats import binomtest
from sklearn import metrics as sk

import stream_metrics as sm
from stream_metrics._counters.class_metrics import _method
from stream_metrics._formulas.metric import METRICS, Metric


def test_json_agrees_with_scikit_learn(render, log):
    report = json.loads(render(log.state, "json"))
    expected = {
        "accuracy": sk.accuracy_score(log.true, log.pred),
        "mcc": sk.matthews_corrcoef(log.true, log.pred),
        "macro_f1": sk.f1_score(log.true, log.pred, average="macro"),
        "specificity": sk.recall_score(log.true, log.pred, pos_label=0),
        "roc_auc": sk.roc_auc_score(log.true, log.score),
        "brier": sk.brier_score_loss(log.true, log.score),
    }
    assert {name: report["metrics"][name] for name in expected} == approx(expected)
    tn, fp, fn, tp = sk.confusion_matrix(log.true, log.pred).ravel().tolist()
    assert [report["classes"][1][cell] for cell in ("label", "tp", "fp", "fn", "tn")] == [1, tp, fp, fn, tn]
    assert [cell["count"] for cell in report["cells"]] == [tn, fp, fn, tp]
    assert report["intervals"]["recall"] == approx(
        list(binomtest(tp, tp + fn).proportion_ci(method="wilson"))
    )
    assert report["baseline"]["accuracy"] == max(tp + fn, tn + fp) / 900
    assert len(report["groups"]) == 9
    for group in report["groups"]:
        rows = (log.site == group["by"]["site"]) & (log.day == int(group["start"][8:10]) - 1)
        assert group["start"].endswith("T00:00:00Z") and group["rows"] == rows.sum()
        assert group["metrics"]["f1"] == approx(sk.f1_score(log.true[rows], log.pred[rows]))
        assert group["metrics"]["roc_auc"] == approx(sk.roc_auc_score(log.true[rows], log.score[rows]))


def test_the_cheapest_threshold_is_cheapest_on_the_raw_rows(render, log):
    def cost(flagged):
        return ((flagged & (log.true == 0)).sum() + 20 * (~flagged & (log.true == 1)).sum()) / 900

    report = json.loads(render(log.state, "json", costs=(1, 20)))
    best = report["cheapest_threshold"]
    assert best["cost"] == approx(cost(log.score >= best["threshold"]))
    assert best["cost"] == approx(min(cost(log.score >= threshold) for threshold in log.score))
    assert report["metrics"]["cost"] == approx(cost(log.pred == 1))
    assert repr(best["threshold"]) in render(log.state, "text", costs=(1, 20))


def test_scores_of_many_classes_and_sets_of_labels_agree_with_scikit_learn(render):
    random = np.random.default_rng(0)
    true, chances = random.integers(0, 3, 200), random.dirichlet(np.ones(3), 200)
    scores, tags = sm.MulticlassScores([0, 1, 2]), sm.MultilabelConfusion([0, 1, 2])
    scores.update_many(true, chances)
    report = json.loads(render(scores, "json"))
    assert report["metrics"]["macro_roc_auc"] == approx(sk.roc_auc_score(true, chances, multi_class="ovr"))
    assert report["metrics"]["top_2_accuracy"] == approx(sk.top_k_accuracy_score(true, chances, k=2))
    assert report["classes"][2]["roc_auc"] == approx(sk.roc_auc_score(true == 2, chances[:, 2]))
    tags.update_many(*(sets := (chances > 0.3, chances > 0.4)))
    report = json.loads(render(tags, "json"))
    assert report["metrics"]["micro_f1"] == approx(sk.f1_score(*sets, average="micro"))
    assert report["metrics"]["hamming_loss"] == approx(sk.hamming_loss(*sets))


def test_undefined_and_infinite_are_null(render):
    report = json.loads(render(sm.ConfusionMatrix.from_counts(tp=3, fp=0, fn=0, tn=4), "json"))
    assert report["metrics"]["lr_positive"] is None and report["intervals"]["lr_positive"][1] is None
    assert json.loads(render(sm.ConfusionMatrix(), "json"))["metrics"]["accuracy"] is None


def test_the_positive_label_is_never_guessed(render):
    sliced = sm.Sliced(sm.ConfusionMatrix(), "site")
    sliced.update_many([0, 1, 2], [0, 1, 2], by=["A", "A", "B"])
    assert "recall" not in json.loads(render(sliced, "json"))["groups"][0]["metrics"]
    assert "--pos-label" in sliced.report() and "Specificity (TNR)" in sliced.report(pos_label=2)
    with pytest.raises(ValueError, match="0, 1, 2"):
        render(sliced, "json", pos_label=3)
    with pytest.raises(ValueError, match="positive"):
        render(sliced, "json", costs=(1, 2))
    with pytest.raises(ValueError, match="positive"):
        sm.table(sliced, "recall")
    with pytest.warns(UserWarning, match="typo"):
        sm.table(sliced, "recall", pos_label=3)


def test_scores_are_not_read_for_another_class(render, log):
    report = json.loads(render(log.state, "json", pos_label=0))
    assert "roc_auc" not in report["metrics"] and "counted for the class 1" in report["notes"][0]
    with pytest.raises(ValueError, match="counted for the class 1"):
        render(log.state.pooled().scores, "json", pos_label=0)


def test_weighted_rows_have_the_intervals_of_a_matrix_and_none_of_scores(render, log):
    state = sm.Sliced(sm.Evaluation(), "site")
    state.update_many(log.true, log.pred, 1 + log.score, score=log.score, by=log.site)
    report = json.loads(render(state, "json"))
    for part, leaf in zip((report, *report["groups"]), (state.total(), *state.values()), strict=True):
        assert part["intervals"]["recall"] == approx(leaf.interval("recall"))
        assert "roc_auc" in part["metrics"] and "roc_auc" not in part["intervals"]


def test_accuracy_is_also_given_among_the_answered_rows(render):
    matrix = sm.ConfusionMatrix(unanswered=-1)
    matrix.update_many([1, 1, 0, 0, 0], [1, 0, 0, 0, -1])
    report = json.loads(render(matrix, "json"))
    assert (report["metrics"]["accuracy"], report["answered"], report["accuracy_when_answered"]) == (
        0.6,
        0.8,
        0.75,
    )


def test_the_best_thresholds_are_best_on_the_raw_rows(render, log):
    best = json.loads(render(log.state, "json"))["best_thresholds"]["f1"]
    f1 = {cut: sk.f1_score(log.true, log.score >= cut) for cut in np.unique(log.score)[::25]}
    assert max(f1.values()) <= best["value"] == approx(sk.f1_score(log.true, log.score >= best["threshold"]))


def test_rows_that_left_a_window_are_reported(render):
    sliced = sm.Sliced(sm.TimeWindow(sm.ConfusionMatrix(), span="1h", step="1h"), "site")
    sliced.update_many([1, 1, 1], [1, 1, 1], at=[1e9, 1e9, 1e9 + 7200], by="A")
    assert json.loads(render(sliced, "json"))["expired"] == 2 and "2 rows outside" in sliced.report()


def test_csv_holds_the_values_of_the_json(render, log):
    report = json.loads(render(log.state, "json"))
    rows = list(csv.DictReader(io.StringIO(render(log.state, "csv"))))
    found = {(r["scope"], r["by_site"], r["start"], r["label"], r["metric"]): r for r in rows}
    assert len(found) == len(rows)
    for name, value in report["metrics"].items():
        assert float(found["overall", "", "", "1", name]["value"]) == value
    group = report["groups"][-1]
    row = found["group", group["by"]["site"], group["start"], "1", "recall"]
    assert [float(row[end]) for end in ("low", "high")] == group["intervals"]["recall"]
    assert int(found["class", "", "", "0", "tp"]["value"]) == report["classes"][0]["tp"]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", " =1"])
def test_a_spreadsheet_runs_no_label(render, text):
    sliced = sm.Sliced(sm.ConfusionMatrix(), "site")
    sliced.update_many([text, "b"], ["b", text], by=text)
    rows = list(csv.DictReader(io.StringIO(render(sliced, "csv"), newline="")))
    assert {row[key][:1] for row in rows for key in ("by_site", "label")} == {"", "'", "b"}
    assert next(row["value"] for row in rows if row["metric"] == "mcc") == "-1.0"


def test_table_has_a_row_for_each_slice_and_step(log):
    rows = sm.table(log.state, ["sensitivity", "log_loss"], intervals=True)
    first = (log.site == "A") & (log.day == 0)
    assert len(rows) == 9 and (rows[0]["site"], rows[0]["start"]) == ("A", datetime(2025, 3, 1, tzinfo=UTC))
    assert rows[0]["sensitivity"] == approx(sk.recall_score(log.true[first], log.pred[first]))
    assert rows[0]["sensitivity_low"] < rows[0]["sensitivity"] < rows[0]["sensitivity_high"]
    assert math.isnan(rows[0]["log_loss_low"])
    with pytest.raises(ValueError, match="recall"):
        sm.table(log.state, ["recal"])


def test_table_keeps_a_slice_that_is_named_like_a_column():
    sliced = sm.Sliced(sm.ConfusionMatrix(), "rows")
    sliced.update(1, 1, by="front")
    assert sm.table(sliced, "f1") == [{"by_rows": "front", "rows": 1, "f1": 1.0}]


@pytest.mark.parametrize("format", ["text", "json", "csv", "html"])
def test_a_new_formula_appears_in_every_format(render, monkeypatch, format):
    entry = Metric(lambda tp, fp, fn, tn: (tp + fp, tp + fp + fn + tn), "flagged", "Rate flagged", "", True)
    monkeypatch.setitem(METRICS, "flagged", entry)
    monkeypatch.setattr(sm.ConfusionMatrix, "flagged", _method(entry), raising=False)
    monkeypatch.setattr(sm.ConfusionMatrix, "_metric_names", tuple(METRICS))
    shown = render(sm.ConfusionMatrix.from_counts(tp=100, fp=23, fn=300, tn=577), format)
    assert "flagged" in shown and "0.123" in shown


def test_json_loads_neither_rich_nor_jinja():
    script = (
        "import sys, stream_metrics as sm; from stream_metrics._reporting.output import write\n"
        "write(sm.ConfusionMatrix.from_counts(tp=1, fp=2, fn=3, tn=4), 'json', sys.stderr)\n"
        "print({'rich', 'jinja2', 'matplotlib', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
