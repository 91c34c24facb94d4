"""Reports on rows of which only some have a label, and on steps whose labels are still coming."""

import csv
import io
import json
import re
import time

import numpy as np
import pytest
from prometheus_client import CollectorRegistry
from pytest import approx

import stream_metrics as sm
from stream_metrics._reporting.change import Change
from stream_metrics._reporting.context import Context
from stream_metrics._reporting.output import as_text, write_summary
from stream_metrics._reporting.summary import Summary
from stream_metrics._reporting.view import BadView, View
from stream_metrics._state.record import Record
from stream_metrics.prometheus import Collector

DAY = 86_400
TRUE, PRED = [1, 0, 1, 0], [1, 1, 0, 0]
# All 1,000 flagged rows have a label, and 400 of the other 20,000. Recall is 800 / (800 + 4 * 50).
AUDIT = (800, 200, 4, 396), 19_600


def log(w=None, **slices):
    """For each slice, its labelled tp, fp, fn and tn, and its rows predicted 0 that have no label."""
    state, unlabelled = sm.Sliced(sm.Evaluation(), "k"), sm.Sliced(sm.Predictions(), "k")
    for key, (cells, waiting) in slices.items():
        state.update_many(TRUE, PRED, w, score=[0.9, 0.6, 0.4, 0.1], count=cells, by=key)
        unlabelled.update_many(y_pred=[0], count=[waiting], by=key)
    return state, Context(unlabelled=unlabelled)


def report(state, context):
    return json.loads(as_text(state, format="json", context=context))


def test_an_audit_has_the_readings_of_begg_and_greenes():
    got = report(*log(a=AUDIT))
    assert got["readings"]["recall"] == approx({"labelled": 800 / 804, "reweighted": 0.8})
    assert got["metrics"]["recall"] is got["classes"][1]["recall"] is got["baseline"] is None
    assert got["metrics"]["precision"] == got["classes"][1]["precision"] == 0.8
    assert got["intervals"]["recall"][0] < 0.7 and got["intervals"]["recall"][1] > 800 / 804
    assert "100% of the rows predicted 1 but 2% of those predicted 0" in got["notes"][0]


def test_scores_cannot_be_reweighted():
    got = report(*log(a=AUDIT))
    assert got["metrics"]["roc_auc"] is got["readings"]["roc_auc"]["reweighted"] is None
    assert "roc_auc" not in got["intervals"] and "best_thresholds" not in got


def test_a_class_without_any_label_could_be_anything():
    state, context = log(a=((800, 200, 0, 0), 20_000))
    summary = Summary(state, context=context)
    assert state.pooled().get("recall") == 1 and np.isnan(summary.metrics["recall"])
    assert (summary.both("recall").least, summary.both("recall").most) == approx((800 / 20_800, 1))
    assert summary.metrics["precision"] == 0.8


def test_each_slice_is_reweighted_by_its_own_rows():
    a, b = report(*log(a=AUDIT, b=((90, 10, 10, 890), 0)))["groups"]
    assert a["metrics"]["recall"] is None and a["intervals"]["recall"][0] < 0.7
    assert b["metrics"]["recall"] == 0.9 and b["metrics"]["roc_auc"] is not None


def test_an_audited_slice_is_withheld_though_the_whole_hides_it():
    got = report(*log(a=AUDIT, b=((9 * 10**5, 10**5, 10**5, 10**7), 0)))
    assert "readings" not in got
    assert [group["metrics"]["recall"] for group in got["groups"]] == [None, 0.9]


def test_slices_that_only_the_labels_name_share_the_rows_without_one():
    state, _ = log(a=(AUDIT[0], 0), b=(AUDIT[0], 0))
    unlabelled = sm.Sliced(sm.Predictions(), "k")
    unlabelled.update_many(y_pred=[0], count=[2 * AUDIT[1]], by=[None])
    for group in report(state, Context(unlabelled=unlabelled))["groups"]:
        assert (group["metrics"]["precision"], group["metrics"]["recall"]) == (0.8, None)


def test_no_label_at_all_gives_an_empty_report():
    state, context = log(a=((0, 0, 0, 0), 50))
    assert report(state, context) == report(state, None)


def test_labels_that_are_missing_at_random_change_nothing():
    random = np.random.default_rng(0)
    true, pred, key, seen = (
        *random.integers(0, 2, (2, 9000)),
        random.integers(0, 60, 9000),
        random.random(9000) < 0.3,
    )
    state, unlabelled = sm.Sliced(sm.ConfusionMatrix(), "k"), sm.Sliced(sm.Predictions(), "k")
    state.update_many(true[seen], pred[seen], by=key[seen])
    unlabelled.update_many(y_pred=pred[~seen], by=key[~seen])
    assert report(state, Context(unlabelled=unlabelled)) == report(state, None)


@pytest.mark.parametrize(("w", "recall"), [([1, 1, 50, 50], approx(0.8)), ([30, 10, 30, 10], None)])
def test_weights_settle_it_only_if_they_stand_for_the_rows_without_a_label(w, recall):
    assert report(*log(w, a=AUDIT))["metrics"]["recall"] == recall


def test_the_spreadsheet_has_both_readings():
    state, context = log(a=AUDIT)
    rows = csv.DictReader(io.StringIO(as_text(state, format="csv", context=context)))
    recall = {row["scope"]: row["value"] for row in rows if row["metric"] == "recall"}
    assert (recall["overall"], float(recall["reweighted"])) == ("", approx(0.8))


def test_the_model_whose_flags_are_labelled_first_does_not_win():
    """Two equal models, by the truth and both predictions. One row in ten that `a` passes has a label."""
    true, a, b = np.array(np.unravel_index(range(8), (2, 2, 2)))
    rows = np.array([8000, 500, 500, 100, 100, 300, 300, 1000])
    seen = np.where(a, rows, rows // 10)
    state, unlabelled = sm.Comparison("a", "b"), sm.Comparison("a", "b")
    state.update_many(true, {"a": a, "b": b}, count=seen)
    unlabelled.update_many(a, {"a": a, "b": b}, count=rows - seen)
    assert state.difference("recall").high < 0
    got = report(state, context := Context(unlabelled=unlabelled))
    assert got["readings"]["difference.recall"]["reweighted"] == approx(0)
    found = got["comparison"]["differences"]["recall"]
    assert found["value"] is got["comparison"]["mcnemar"] is None and found["low"] < 0 < found["high"]
    assert "the difference in F1 is withheld" in as_text(state, context=context)


def test_a_fall_is_named_if_both_readings_show_it_though_its_size_is_withheld():
    before, _ = log(a=((800, 200, 20, 19_800), 0))
    after, context = log(a=((400, 200, 200, 9_900), 10_100))
    text = io.StringIO()
    write_summary(Change(before, after, "recall", contexts=(None, context)), "text", text)
    assert re.match(
        r"The model got worse: recall fell by 0\.2\d+ to 0\.5\d+ \(95% interval\)", text.getvalue()
    )


def test_starting_an_audit_is_no_change_in_the_model():
    (before, _), (after, context) = log(a=((800, 200, 200, 19_800), 0)), log(a=AUDIT)
    assert sm.difference(before, after, "recall").low > 0.1
    _, low, high = Change(before, after, "recall", contexts=(None, context)).contrast["recall"]
    assert low < 0 < high


def daily(cells, waiting):
    """For each day, its labelled tp, fp, fn and tn, and its rows predicted 0 that have no label."""
    state, unlabelled = (
        sm.TimeWindow(leaf, span=None, step="1d") for leaf in (sm.ConfusionMatrix(), sm.Predictions())
    )
    for day, (counts, rows) in enumerate(zip(cells, waiting, strict=True)):
        state.update_many(TRUE, PRED, count=counts, at=day * DAY)
        unlabelled.update_many(y_pred=[0], count=[rows], at=day * DAY)
    return state, unlabelled


def test_a_day_whose_flagged_rows_are_labelled_first_is_no_fall():
    state, unlabelled = daily([(570, 50, 30, 1850)] * 29 + [(570, 50, 6, 370)], [0] * 29 + [1504])
    assert sm.diagnose(state, "specificity")
    context = Context(unlabelled=unlabelled)
    assert report(state, context)["changed"] == []
    text = as_text(state, context=context)
    assert "withheld" in text.split("1970-01-30")[1].splitlines()[0] and "Where a value is withheld" in text


def test_a_fall_that_both_readings_show_is_found():
    state, unlabelled = daily([(570, 50, 30, 1850)] * 29 + [(300, 50, 240, 1480)], [0] * 29 + [430])
    (fall,) = report(state, Context(unlabelled=unlabelled))["changed"]
    assert (fall["metric"], fall["since"]) == ("recall", "1970-01-30T00:00:00Z")


def test_a_search_that_finds_nothing_says_what_it_could_look_at():
    state, unlabelled = daily([AUDIT[0]] * 3, [AUDIT[1]] * 3)
    assert "chance. Looked at: precision." in as_text(state, context=Context(unlabelled=unlabelled))


def test_rows_without_a_label_or_a_time_are_shared_among_the_steps():
    state, unlabelled = daily([AUDIT[0]] * 2, [0, 2 * AUDIT[1]])
    record = Record(state, unlabelled=unlabelled, coverage={"undated": unlabelled.n})
    first, second = report(record.state, Context.of(record))["groups"]
    assert first["metrics"]["recall"] is None and first["intervals"] == second["intervals"]
    with pytest.raises(BadView, match="no time or slice"):
        View.parse(record, [], None, "1970-01-02").narrowed(record)


def test_accuracy_among_the_answered_rows_is_withheld_too():
    matrix, unlabelled = sm.ConfusionMatrix(unanswered=-1), sm.Predictions()
    matrix.update_many([*TRUE, 1], [*PRED, -1], count=[*AUDIT[0], 1])
    unlabelled.update_many(y_pred=[0], count=[AUDIT[1]])
    got = report(matrix, Context(unlabelled=unlabelled))
    assert (got["answered"], got["accuracy_when_answered"]) == (1400 / 1401, None)


def monitored(path, days, span="30d", mature_after="3d"):
    """100 positives a day, 80 of them found. Misses get their label only on the days that are mature."""
    template = sm.TimeWindow(sm.ConfusionMatrix(), span=span, step="1d")
    with sm.Monitor(path / "m.db", template, mature_after=mature_after) as monitor:
        for age in reversed(days):
            ids = np.arange(100) + 100 * age
            monitor.record_predictions(ids, np.arange(100) < 80, at=time.time() - age * DAY)
            known = ids if age > 3 else ids[:80]
            monitor.record_labels(known, np.ones(len(known), int))
        registry = CollectorRegistry()
        registry.register(Collector({"m": monitor}))
        series = {
            s.name.removeprefix("stream_metrics_"): s.value
            for family in registry.collect()
            for s in family.samples
            if s.labels.get("class", "1") == "1"
        }
        return json.loads(monitor.report(format="json")), series


def test_the_headline_and_the_exporter_cover_the_mature_steps(tmp_path):
    got, series = monitored(tmp_path, range(10))
    assert (got["rows"], got["metrics"]["recall"]) == (series["rows"], series["recall"]) == (600, 0.8)
    assert got["provisional"] == {"since": got["groups"][6]["start"], "in_metrics": False}
    assert [group["metrics"]["recall"] for group in got["groups"]] == [0.8] * 6 + [None] * 4
    assert got["changed"] == [] and series["provisional"] == series["labels_uneven"] == 0


def test_without_a_mature_step_the_young_ones_are_shown_as_provisional(tmp_path):
    got, series = monitored(tmp_path, range(3))
    assert got["rows"] == 240 and got["provisional"]["in_metrics"] and got["metrics"]["recall"] is None
    assert series["provisional"] == series["labels_uneven"] == 1 and np.isnan(series["recall"])


def test_a_window_that_cannot_hold_a_mature_step_says_so(tmp_path):
    got, _ = monitored(tmp_path, range(3), span="3d")
    assert "provisional" not in got and any("younger than mature_after (3d)" in note for note in got["notes"])
