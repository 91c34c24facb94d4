import csv
import io
import json
import math
import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from pytest import approx
from sklearn.metrics import f1_score

import stream_metrics as sm
from stream_metrics import plot
from stream_metrics._reporting.change import Change
from stream_metrics._reporting.lookup import look_up
from stream_metrics._reporting.output import write_summary
from stream_metrics._reporting.summary import Summary

DAY = 86_400


def number_in(report, name):
    (value,) = look_up(report, name).values
    return value


def trial(both, first, second, neither, names=("old", "new"), w=None):
    """Positive rows, by which models found them."""
    state, counts = sm.Comparison(*names), [both, first, second, neither]
    found = np.repeat([1, 1, 0, 0], counts), np.repeat([1, 0, 1, 0], counts)
    state.update_many([1] * sum(counts), dict(zip(names, found, strict=True)), w and [w] * sum(counts))
    return state


def sliced(**cells):
    """Each slice's tp, fp, fn and tn."""
    state = sm.Sliced(sm.ConfusionMatrix(), by="k")
    for key, counts in cells.items():
        state.update_many(np.repeat([1, 0, 1, 0], counts), np.repeat([1, 1, 0, 0], counts), by=key)
    return state


def written(report, format):
    file = io.StringIO()
    write_summary(report, format, file)
    return file.getvalue()


@pytest.mark.parametrize(
    ("state", "sentence"),
    [
        (lambda: trial(50, 2, 30, 18), "new is better than old: its F1 is higher by 0.205"),
        (lambda: trial(50, 30, 2, 18), "old is better than new: its F1 is higher by 0.205"),
        (lambda: trial(5, 1, 2, 2), "These rows cannot tell yet whether old or new is better"),
        (lambda: trial(50, 2, 30, 18, w=0.5), "The difference in F1 is 0.205 (new minus old), with no"),
        (lambda: trial(0, 0, 0, 0), "These rows cannot tell yet"),
    ],
)
def test_two_models_lead_with_a_sentence_that_the_interval_decides(state, sentence):
    assert state().report().startswith(sentence) and sentence in state().report(format="html")


def test_a_comparison_has_the_published_figures_in_every_format():
    """Cavo and others, 2012."""
    state = trial(59, 6, 16, 80, ("v1.0", "<b>V2"))
    found = json.loads(state.report(format="json"))["comparison"]
    assert found["models"] == ["v1.0", "<b>V2"] and found["mcnemar"] == approx(0.05247879)
    expected = approx([10 / 161, 0.005433, 0.124023], abs=2e-3)
    assert list(found["differences"]["accuracy"].values()) == expected
    rows = {row["metric"]: row for row in csv.DictReader(io.StringIO(state.report(format="csv")))}
    assert [float(rows["difference.accuracy"][key]) for key in ("value", "low", "high")] == expected
    assert [
        number_in(Summary(state), f"difference.Accuracy{end}") for end in ("", "_low", "_high")
    ] == expected
    assert sm.table(state, "recall") == [
        {
            "rows": 161,
            "v1.0.recall": 65 / 161,
            "<b>V2.recall": 75 / 161,
            "difference.recall": approx(10 / 161),
        }
    ]
    assert re.search(r"Accuracy +0.404 +0.466 +\+0.062", state.report())
    assert "<b>V2" not in state.report(format="html") + state._repr_html_()
    with pytest.raises(ValueError, match=r"difference\.recall"):
        number_in(Summary(state), "recall")


def test_two_states_in_every_format():
    before, after = (sliced(FR=(found, 3, 100 - found, 97), DE=(75, 25, 25, 75)) for found in (97, 55))
    change = Change(before, after, "recall")
    for format in ("text", "html"):
        assert "The model got worse: recall fell by 0.210 (95% interval 0.1" in written(change, format)
    report = json.loads(written(change, "json"))
    assert tuple(report["differences"]["recall"].values()) == sm.difference(before, after, "recall")
    assert report["slices"] == sm.explain(before, after, "recall") and report["slices"][0]["k"] == "FR"
    rows = [row for row in csv.DictReader(io.StringIO(written(change, "csv"))) if row["scope"] == "slice"]
    assert (rows[0]["by_k"], float(rows[0]["rate"])) == ("FR", approx(-0.21))
    assert number_in(change, "difference.recall_low") < -0.21 and number_in(change, "after.recall") == 0.65
    assert "got better: false negative rate fell" in written(Change(after, before, "fnr"), "text")
    assert "cannot tell yet whether anything changed" in written(Change(before, before), "text")


def test_two_states_that_cannot_be_compared_say_why():
    matrix, scores = sm.ConfusionMatrix.from_counts(tp=1, fp=2, fn=3, tn=4), sm.ScoreHistogram()
    for cause, sides in {
        "no metric in common": (matrix, scores),
        "two models already": (matrix, trial(1, 1, 1, 1)),
        "recall": (matrix, matrix, "recal"),
        "positive": (matrix, sm.ConfusionMatrix(pos_label=0)),
        "slice both alike": (sliced(a=(1, 1, 1, 1)), sm.Sliced(sm.ConfusionMatrix(), "other")),
    }.items():
        with pytest.raises(ValueError, match=cause):
            Change(*sides)
    assert math.isnan(number_in(Change(matrix, matrix.empty()), "difference.f1_low"))


def month(random, recalls, later):
    """300 positive rows for each slice on 12 days; `later` replaces some recalls from the eighth."""
    state = sm.TimeWindow(sm.Sliced(sm.ConfusionMatrix(), "k"), span=None, step="1d")
    for day, today in enumerate([recalls] * 7 + [recalls | later] * 5):
        keys, chances = np.repeat(list(today), 300), np.repeat(list(today.values()), 300)
        state.update_many(np.ones(len(keys), int), random.random(len(keys)) < chances, at=day * DAY, by=keys)
    return state


def test_an_old_fall_in_the_best_slice_is_named_and_a_rise_is_not():
    state = month(np.random.default_rng(0), {"FR": 0.97, "DE": 0.75, "ES": 0.8}, {"FR": 0.85, "DE": 0.9})
    (fall,) = json.loads(state.report(format="json"))["changed"]
    assert (fall["by"], fall["metric"], fall["since"], fall["rows"]) == (
        {"k": "FR"},
        "recall",
        "1970-01-08T00:00:00Z",
        1500,
    )
    assert (fall["before"], fall["after"]) == approx((0.97, 0.85), abs=0.02)
    for text in (state.report(), state.report(format="html")):
        assert re.search(r"What got worse.*?FR.*?1970-01-08", text, re.S)


def test_a_slice_of_two_models_gets_worse_in_one_of_them():
    state = sm.TimeWindow(sm.Sliced(sm.Comparison("a", "b"), "k"), span=None, step="1d")
    for day, second in enumerate([[1] * 100] * 5 + [[1, 0] * 50] * 3):
        state.update_many([1] * 100, {"a": [1] * 100, "b": second}, at=day * DAY, by="FR")
    assert [(fall.metric, fall.before, fall.after) for fall in Summary(state).search.falls] == [
        ("b.recall", 1, 0.5)
    ]
    (row,) = json.loads(state.report(format="json"))["comparison"]["slices"]
    assert (row["by"], tuple(row["difference"].values())) == ({"k": "FR"}, state.pooled().difference("f1"))


def test_many_equal_slices_seldom_cry_wolf():
    random, recalls = np.random.default_rng(1), {f"s{i}": 0.9 for i in range(20)}
    assert sum(Summary(month(random, recalls, {})).search.falls != [] for _ in range(10)) <= 1


def test_two_periods_and_two_models_are_averaged_over_the_shared_classes():
    true, pred = [0, 1, 2] * 30, [0, 1, 2] * 29 + [0, 1, 9]
    before, after, both = sm.ConfusionMatrix(), sm.ConfusionMatrix(), sm.Comparison("before", "after")
    before.update_many([*true, 7], [*true, 7])
    after.update_many(true, pred)
    both.update_many(true, {"before": true, "after": pred})
    expected = approx(f1_score(true, pred, labels=[0, 1, 2], average="macro"))
    report = json.loads(written(Change(before, after), "json"))
    assert (report["before"]["metrics"]["macro_f1"], report["after"]["metrics"]["macro_f1"]) == (1, expected)
    assert "leave out 7, 9" in report["notes"][0]
    report = json.loads(both.report(format="json"))
    assert report["metrics"]["after.macro_f1"] == expected and "never true: 9" in report["notes"][-1]


def test_the_plot_draws_each_difference_with_its_interval():
    state, sides = trial(59, 6, 16, 80), (sliced(a=(48, 5, 32, 9)), sliced(a=(56, 5, 14, 9)))
    for given, expected in (([state], state.difference("recall")), (sides, sm.difference(*sides, "recall"))):
        ax = plot.differences(*given, metrics="recall", ax=Figure().subplots())
        (low, _), (high, _) = ax.collections[0].get_segments()[0]
        assert (ax.lines[0].get_xdata()[0], low, high) == expected
    with pytest.raises(TypeError, match="Comparison"):
        plot.differences(sides[0])
