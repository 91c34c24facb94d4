"""The reader of many slices and steps gives what each of them would, asked by itself."""

import math
import warnings
from contextlib import suppress

import numpy as np
import pytest
from pytest import approx

import stream_metrics as sm
from stream_metrics._counters import class_readings
from stream_metrics._state.census import Census

ROWS, DAY = 240, 86_400


def columns(kind, random):
    """Slices so small that many lack a class."""
    two, four = (random.integers(0, classes, (3, ROWS)) for classes in (2, 4))
    tags, score = random.random((2, ROWS, 3)) < 0.3, random.random(ROWS).round(2)
    return {
        "two classes": (sm.ConfusionMatrix(), {"y_true": two[0], "y_pred": two[1]}),
        "no answer": (sm.ConfusionMatrix(unanswered=2), {"y_true": two[0], "y_pred": two[1] + two[2]}),
        "four classes": (sm.ConfusionMatrix(), {"y_true": four[0], "y_pred": four[1]}),
        "declared": (
            sm.ConfusionMatrix([5, 3, 2, 1, 0], pos_label=2),
            {"y_true": four[0], "y_pred": four[1]},
        ),
        "weights": (sm.ConfusionMatrix(), {"y_true": two[0], "y_pred": two[1], "w": score * 3}),
        "scores": (
            sm.Evaluation(scores=sm.ScoreHistogram(max_bins=8)),
            {"y_true": two[0], "y_pred": two[1], "score": score},
        ),
        "tags": (sm.MultilabelConfusion([0, 1, 2]), {"y_true": tags[0], "y_pred": tags[1]}),
        "no truth": (sm.Predictions(), {"y_pred": two[0], "score": score}),
    }[kind]


def counted(kind, order=slice(None)):
    random = np.random.default_rng(0)
    leaf, given = columns(kind, random)
    given |= {
        "at": 1e9 + DAY * random.integers(0, 3, ROWS),
        "by": np.array([1, "a", None], object)[random.integers(0, 3, (ROWS, 2))],
    }
    given = {name: column[order] for name, column in given.items()}
    state = sm.TimeWindow(sm.Sliced(leaf, ("shop", "till")), span=None, step="1d")
    state.update_many(**given | {"by": list(map(tuple, given["by"]))})
    return state


def own(leaf, name):
    ends = math.nan, math.nan
    with warnings.catch_warnings(action="ignore"):
        with suppress(ValueError):
            ends = leaf.interval(name)
        return leaf.get(name), *ends


@pytest.mark.parametrize(
    "kind", ["two classes", "no answer", "four classes", "declared", "weights", "scores", "tags", "no truth"]
)
def test_a_table_has_what_each_slice_gives(kind):
    state = counted(kind)
    leaves = {(start, key): leaf for start, day in state.buckets().items() for key, leaf in day.items()}
    rows = sm.table(state, intervals=True)
    assert [(row["start"], (row["shop"], row["till"])) for row in rows] == list(leaves)
    for row in rows[::3]:
        leaf = leaves[row["start"], (row["shop"], row["till"])]
        assert row["rows"] == leaf.n
        for name in (name for name in row if f"{name}_low" in row):
            found = row[name], row[f"{name}_low"], row[f"{name}_high"]
            assert found == approx(own(leaf, name), rel=1e-9, abs=1e-14, nan_ok=True), name


def test_two_models_are_read_by_slice():
    random, state = np.random.default_rng(1), sm.Sliced(sm.Comparison("a", "b"), "k")
    true, a, b = random.integers(0, 3, (3, 60))
    state.update_many(true, {"a": a, "b": np.where(b, a, 9)}, by=random.integers(0, 8, 60))
    for row in sm.table(state, ["accuracy", "macro_f1"], intervals=True):
        for name in ("accuracy", "macro_f1"):
            found = [row[f"difference.{name}{end}"] for end in ("", "_low", "_high")]
            assert found == approx(state[row["k"]].difference(name))
        assert row["a.accuracy"] == state[row["k"]]["a"].accuracy()


def test_any_of_the_slice_names_can_be_kept():
    state = counted("scores")
    parts, rolled = Census(state).split(["till"], steps=False), state.total().rollup("till")
    assert parts.columns == {"till": [1, "a", None]}
    for name, values in parts.metrics(["mcc", "roc_auc", "log_loss"]).items():
        assert values.tolist() == [leaf.get(name) for leaf in rolled.values()]
    assert parts[[2, 0]].rows.tolist() == [rolled[None].n, rolled[1].n]
    with pytest.raises(ValueError, match="'shop', 'till'"):
        Census(state).split(["shops"])


def test_the_order_of_weighted_rows_changes_no_bit():
    states = counted("weights"), counted("weights", np.random.default_rng(2).permutation(ROWS))
    one, other = (Census(state).split([], steps=False).metrics(["recall", "mcc"]) for state in states)
    assert repr(one["recall"].item()) == repr(other["recall"].item()) and one["mcc"] == other["mcc"]


def test_many_classes_are_read_in_lots(monkeypatch):
    at_once = sm.table(state := counted("four classes"))
    monkeypatch.setattr(class_readings, "AMOUNTS_AT_ONCE", 800)
    assert repr(sm.table(state)) == repr(at_once)


def test_a_census_stays_as_it_was_while_rows_come():
    census = Census(state := counted("two classes"))
    state.update(1, 1, at=1e9, by=("new", 1))
    assert census.split().rows.sum() == census.whole.rows == ROWS
