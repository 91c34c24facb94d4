import io
import json
import re

import numpy as np
import pytest
from rich.console import Console

import stream_metrics as sm
from stream_metrics._reporting import incident, summary
from stream_metrics._reporting.safe import number
from stream_metrics._reporting.text import one_line, renderable

LEAVES = {
    "binary": (sm.ConfusionMatrix, [1, 0, 1], [1, 0, 0]),
    "one class": (sm.ConfusionMatrix, ["a"] * 3, ["a"] * 3),
    "declared": (lambda: sm.ConfusionMatrix(list("abcd")), list("abc"), list("abb")),
    "probabilities": (sm.ScoreHistogram, [1, 0, 1], [0.9, 0.2, 0.1]),
    "one score": (sm.ScoreHistogram, [1, 0, 1], [7.0] * 3),
    "vast scores": (sm.ScoreHistogram, [1, 0, 1], [1.7e308, -1.7e308, 0]),
    "no positives": (sm.ScoreHistogram, [0, 0, 0], [0.9, 0.2, 0.1]),
    "multi-class": (lambda: sm.MulticlassScores(list("abc")), list("abc"), np.eye(3) * 0.7 + 0.1),
    "multi-label": (sm.MultilabelConfusion, [{"a", "b"}, set(), {"b"}], [{"a"}, set(), {"b"}]),
}


def shown(thing, width=100):
    console = Console(file=io.StringIO(), width=width)
    console.print(thing)
    return console.file.getvalue()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("w", [None, [0.5, 2, 1], [0, 0, 0], "no rows"], ids=str)
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("kind", LEAVES)
def test_every_state_has_every_format(render, kind, nested, w):
    make, true, pred = LEAVES[kind]
    state, places = make(), {}
    if nested:
        state = sm.Rolling(sm.Sliced(sm.TimeWindow(state, span="9d", step="1d"), "site"), 5)
        places = {"by": ["A", None, 3], "at": [1e9, 1e9, 1e9 + 86400]}
    if w != "no rows":
        state.update_many(true, pred, w, **places)
    rows = 0 if w == "no rows" else 3
    report = json.loads(render(state, "json"))
    assert report["rows"] == rows == sum(row["rows"] for row in sm.table(state))
    assert report["weighted"] == (w == [0.5, 2, 1])
    for text in (state.report(), render(state, "html"), state._repr_html_(), shown(renderable(state))):
        assert f"{rows} rows" in text and not re.search(r"\bnan\b", text)
    assert render(state, "csv").startswith("scope,") and one_line(state).startswith(f"rows={rows} ")


def test_the_liver_scans_read_as_published():
    matrix = sm.ConfusionMatrix.from_matrix([[231, 27], [32, 54]], ["abnorm", "norm"], pos_label="abnorm")
    lines = {" ".join(line.split()) for line in matrix.report().splitlines()}
    assert lines >= {
        "abnorm 231 27",
        "Recall (sensitivity) 0.895 0.852 to 0.927",
        "Always guessing abnorm has an accuracy of 0.750.",
    }


def test_a_model_that_only_guesses_is_called_out():
    assert "does no better" in sm.ConfusionMatrix.from_counts(tp=0, fp=0, fn=1, tn=99).report()


def test_a_slice_of_three_rows_is_no_crisis():
    sliced = sm.Sliced(sm.ConfusionMatrix(), "site")
    for site, hits, misses in (("fine", 900, 100), ("tiny", 1, 2), ("poor", 500, 500)):
        sliced.update_many([1] * (hits + misses), [1] * hits + [0] * misses, by=site)
    assert re.findall(r"^(fine|tiny|poor) +([\d,]+) .* to ", sliced.report(), re.M)[:2] == [
        ("poor", "1,000"),
        ("tiny", "3"),
    ]


def test_many_classes_show_the_worst_and_the_commonest_confusions(many_classes, monkeypatch):
    monkeypatch.setattr(summary, "MOST_SIMULATED_CELLS", 100)
    lines = [line.split() for line in many_classes.report().splitlines()]
    assert len(lines) < 70 and ["500", "7", "9", "90.0%"] in lines
    assert lines[lines.index(["Worst", "classes"]) + 3][0] == "500"
    assert any("slow intervals are left out" in " ".join(line) for line in lines)


def test_labels_are_neither_markup_nor_escape_codes():
    sliced = sm.Sliced(sm.ConfusionMatrix(pos_label="[red]a[/]"), "[/b]")
    sliced.update_many(["[red]a[/]", "\x1b[2J\u202e"], ["[red]a[/]", ":smile:"], by="two\nlines")
    for text in (sliced.report(), shown(renderable(sliced))):
        assert "[red]a[/]" in text and r"two\nlines" in text and "\x1b" not in text
    assert r"\x1b[2J\u202e" in sliced.report() and ":smile:" in sliced.report()


def test_a_narrow_terminal_breaks_no_number():
    sliced = sm.Sliced(sm.ConfusionMatrix(), "site")
    sliced.update_many(
        [1, 1], [1, 0], count=[1_000_000, 234_567], by="The general hospital of the northern county"
    )
    assert re.search(r"^The general.* 1,234,567 +0.895 +0.895 to 0.895", shown(renderable(sliced), 60), re.M)


def test_a_live_view_waits_for_its_positive_label():
    matrix = sm.ConfusionMatrix(pos_label="fraud")
    matrix.update_many(["ok", "refund"], ["ok", "ok"])
    assert "recall=undefined" in one_line(matrix) and "undefined" in shown(renderable(matrix))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.5, "0.500"),
        (1, "1.000"),
        (0.99996, "0.99996"),
        (0.00012, "0.00012"),
        (-0.25, "-0.250"),
        (1234.4, "1,234"),
    ],
)
def test_rounding_never_makes_a_value_perfect(value, text):
    assert number(value) == text


def test_a_fall_that_moving_traffic_hides_is_not_called_a_rise():
    state = sm.TimeWindow(sm.Sliced(sm.ConfusionMatrix(), by="shop"), span="20d", step="1d")
    for day, shop in np.ndindex(20, 10):
        counts = [[(19, 1), (171, 9)], [(90, 90), (10, 10)]][shop % 2][day >= 10]
        counts = np.add(counts, np.multiply((-1, 1), sum(counts) // 20 * (day >= 10)))
        state.update_many([1, 1], [1, 0], count=counts, at=day * 86_400 + 10**9, by=shop)
    (fall,) = incident.falls(summary.Summary(state))
    assert "got worse slice by slice overall" in str(fall) and "from 0.545 to 0.855" in str(fall)
