import csv
import io
import json
import math
import pickle
import re
from datetime import UTC, datetime

import numpy as np
import pytest
from matplotlib.figure import Figure
from pytest import approx
from sklearn import metrics as sk

import stream_metrics as sm
from stream_metrics import plot
from stream_metrics._reporting import trends
from stream_metrics._reporting.context import Context
from stream_metrics._reporting.lookup import look_up
from stream_metrics._reporting.predictions import Outputs
from stream_metrics._reporting.summary import Summary

MATRIX = sm.ConfusionMatrix.from_counts(tp=80, fp=0, fn=20, tn=0)


def number_in(report, name):
    (value,) = look_up(report, name).values
    return value


def words(text):
    return " ".join(text.split())


def test_a_report_names_its_files_and_its_missing_labels(render):
    tallies = {"labelled": 100, "pending": 300, "unmatched": 2, "too_late": 86}
    context = Context(["<i>march.csv"], {"truth": ["biopsy\x1b"]}, tallies)
    for format in ("text", "html"):
        text = words(render(MATRIX, format, context=context))
        assert (
            "march.csv" in text and r"truth biopsy\x1b" in text and "300 of 400 predictions (75.0%)" in text
        )
        assert re.search(r"after the window had moved on[^.]*: 86", text)
    assert "<i>march" not in text
    assert json.loads(render(MATRIX, "json", context=context))["coverage"] == tallies
    assert "coverage,,100,too_late,86" in render(MATRIX, "csv", context=context)


def test_a_gate_tells_an_unknown_name_from_an_undefined_value():
    summary = Summary(MATRIX)
    found = [number_in(summary, name) for name in ("rows", "Sensitivity", "recall_low", "recall_high")]
    assert found == [100, 0.8, *MATRIX.interval("recall")]
    assert math.isnan(number_in(summary, "specificity"))
    assert math.isnan(number_in(Summary(MATRIX.empty()), "f1_low"))
    for name in ("recal", "roc_auc", "fbeta", "rows_low", "difference.f1"):
        with pytest.raises(ValueError):
            number_in(summary, name)


def test_each_slice_name_comes_by_itself_before_the_crossings():
    state = sm.Sliced(sm.ConfusionMatrix(), by=("site", "sex"))
    state.update_many([1] * 4, [1, 1, 0, 1], by={"site": list("AABB"), "sex": list("FMFM")})
    for text in (state.report(), state.report(format="html")):
        assert re.findall(r"Slices by ([a-z, ]+), worst", text) == ["site", "sex", "site, sex"]
    assert re.search(r"^F +2 +0.667", state.report(), re.M)
    assert len(json.loads(state.report(format="json"))["groups"]) == 4


def test_table_gives_the_four_counts(log):
    rows = (log.site == "A") & (log.day == 0)
    first = sm.table(log.state, ["tn", "fp", "fn", "tp"])[0]
    assert list(first.values())[3:] == sk.confusion_matrix(log.true[rows], log.pred[rows]).ravel().tolist()
    with pytest.raises(ValueError, match="predicted labels"):
        sm.table(log.state.pooled().scores, "tp")
    with pytest.raises(ValueError, match="positive"):
        sm.table(sm.ConfusionMatrix(list("abc")), "tp")


def test_unanswered_rows_are_shown_and_are_no_class():
    state = sm.ConfusionMatrix(unanswered="none", pos_label="a")
    state.update_many(list("aabbb"), ["a", "none", "b", "b", "none"])
    report = json.loads(state.report(format="json"))
    assert (report["answered"], report["labels"], report["metrics"]["accuracy"]) == (0.6, ["a", "b"], 0.6)
    assert {"true": "a", "pred": None, "count": 1} in report["cells"]
    assert all(value in (None, state.get(name)) for name, value in report["metrics"].items())
    for text in map(words, (state.report(), state.report(format="html"))):
        assert "60.0% of the rows got an answer" in text and "(no answer)" in text
        assert "Accuracy among the answered rows is 1.000" in text


def test_steps_keep_their_local_calendar_and_a_repeated_hour_is_told_apart():
    state = sm.TimeWindow(sm.ConfusionMatrix(), span=None, step="1h", tz="Europe/Paris")
    state.update_many([1] * 3, [1] * 3, at=[datetime(2025, 10, 26, hour, tzinfo=UTC) for hour in range(3)])
    text = state.report()
    assert "From (Europe/Paris)" in text and "UTC" not in text + state.report(format="html")
    assert re.findall(r"10-26 (\d\d:00(?: \(\+\d+\))?)", text) == ["02:00 (+0200)", "02:00 (+0100)", "03:00"]
    ax = plot.over_time(state, ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    assert "Europe/Paris" in ax.get_xlabel() and "03:00" in [tick.get_text() for tick in ax.get_xticklabels()]


def test_a_report_displays_as_itself_and_is_still_text():
    text, page = MATRIX.report(), MATRIX.report(format="html")
    assert repr(text) == text and type(pickle.loads(pickle.dumps(page))) is str
    assert page.startswith("<!doctype html>") and page._repr_html_().count("<") == 2


def test_an_evaluation_of_many_classes_has_both_halves(render):
    random = np.random.default_rng(0)
    true, chances = random.integers(0, 3, 200), random.dirichlet(np.ones(3), 200)
    state = sm.Sliced(sm.Evaluation(scores=sm.MulticlassScores([0, 1, 2])), "k")
    state.update_many(true, chances.argmax(axis=1), score=chances, by=true % 2)
    report = json.loads(render(state, "json"))
    assert report["metrics"]["macro_roc_auc"] == approx(sk.roc_auc_score(true, chances, multi_class="ovr"))
    assert report["metrics"]["accuracy"] == report["metrics"]["top_1_accuracy"]
    assert {"tp", "roc_auc"} <= report["classes"][0].keys()
    assert all("Scores by class" in render(state, format) for format in ("text", "html"))


@pytest.fixture(scope="module")
def outputs():
    random = np.random.default_rng(0)
    old, new = random.random(2000), random.random(3000) ** 0.5
    reference, served = sm.Evaluation(), sm.TimeWindow(sm.Sliced(sm.Predictions(), "k"), span=None, step="1d")
    reference.update_many(random.random(2000) < old, old >= 0.5, score=old)
    served.update_many(y_pred=new >= 0.5, score=new, at=1e9 + np.arange(3000) % 3 * 86400, by="a")
    return reference, served


def test_estimates_are_marked_as_such_in_every_format(render, outputs):
    context = Context(reference=outputs[0], assume="covariate_shift")
    report, expected = json.loads(render(outputs[1], "json", context=context)), sm.drift(*outputs)
    assert report["drift"] == {"psi": expected.psi, "ks": expected.ks, "p": expected.p}
    assert report["estimates"]["f1"]["value"] == sm.estimate(*outputs, "f1", assume="covariate_shift").value
    assert report["assume"] == "covariate_shift" and list(report["metrics"]) == ["selection_rate"]
    for format in ("text", "html", "csv", "json"):
        text = words(render(outputs[1], format, context=context))
        assert "covariate_shift" in text and "not measurements" in text
    rows = csv.DictReader(io.StringIO(render(outputs[1], "csv", context=context)))
    assert {row["scope"] for row in rows if row["metric"] == "f1"} == {"estimate"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "columns",
    [
        {"y_pred": [1, 0, 1]},
        {"y_pred": list("abc")},
        {"score": [0.1, 5, 2]},
        {"y_pred": [1, 0, 1], "w": [2, 0, 0.5]},
        {},
    ],
    ids=str,
)
def test_unlabelled_rows_of_every_sort_have_every_format(render, columns):
    state = sm.Sliced(sm.TimeWindow(sm.Predictions(), span=None, step="1d"), "k")
    if columns:
        state.update_many(**columns, at=[1e9, 1e9, 1e9 + 86400], by=["a", "b", "a"])
    for text in (state.report(), render(state, "html"), state._repr_html_()):
        assert f"{state.n} rows without labels" in text and not re.search(r"\bnan\b|worst", text)
    assert json.loads(render(state, "json"))["rows"] == state.n and render(state, "csv").startswith("scope")


def test_the_volume_falls_to_zero_in_an_outage():
    state = sm.TimeWindow(sm.Predictions(), span=None, step="1d", tz="Europe/Paris")
    state.update_many(y_pred=[1] * 4, at=[datetime(2025, 3, day) for day in (24, 25, 25, 31)])
    (line,) = trends.of_outputs(Outputs(Summary(state)))[0].lines
    assert dict(zip((start.day for start in line.x), line.y, strict=True)) == {
        24: 1,
        25: 2,
        26: 0,
        30: 0,
        31: 1,
    }


def test_two_models_are_compared_by_slice():
    state = sm.Sliced(sm.Comparison("old", "new"), "site")
    for site, old, new in (("A", 1, 0), ("B", 0, 1), ("C", 1, 1)):
        state.update_many([1, 1], {"old": [1, old], "new": [1, new]}, count=[100, 50], by=site)
    rows = re.findall(r"^([ABC]) .* (old|new|cannot tell)$", state.report(), re.M)
    assert rows == [("A", "old"), ("C", "cannot tell"), ("B", "new")]
