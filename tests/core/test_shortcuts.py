"""Whatever the compiled shortcuts and routes serve has the bits that the general path gives."""

import time
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stream_metrics as sm
from stream_metrics._counters import matrix_metrics
from stream_metrics._counters.quick import per_class_quick
from stream_metrics._formulas.metric import METRICS
from stream_metrics._inputs.labels import NO_ANSWER

CM = sm.ConfusionMatrix()
COUNT = st.integers(0, 9) | st.integers(0, 10**8) | st.integers(0, 10**17) | st.sampled_from([0.5, 0.1])
SQUARES = st.integers(2, 4).flatmap(
    lambda k: st.lists(st.lists(COUNT, min_size=k, max_size=k), min_size=k, max_size=k)
)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("unanswered", [[], [0], [0, 1, 1]])
@given(SQUARES)
def test_traced_formulas(unanswered, square):
    cm = sm.ConfusionMatrix.from_matrix(np.array(square, object), pos_label=1)
    cm.update_many(unanswered, [NO_ANSWER] * len(unanswered))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matrix_metrics, "_READS_TO_TRACE", 1)
        for step in range(3):
            for name, metric in METRICS.items():
                averages = ["binary", "macro", "micro", "weighted"] if metric.per_class else [None]
                for average in averages:
                    options = ({"average": average} if average else {}) | (
                        {"beta": 0.3} if metric.needs else {}
                    )
                    with cm._lock:  # Shortcuts stand back while anyone holds it.
                        general = cm.get(name, **options)
                    assert repr(cm.get(name, **options)) == repr(general), (name, average)
            cm.update(step % 2, 1)


@pytest.mark.skipif(sm.backend != "compiled", reason="the twin has no shortcuts")
def test_a_reader_that_keeps_coming_is_served_by_a_shortcut_until_a_class_comes():
    cm = sm.ConfusionMatrix()
    cm.update_many([0, 1, 2, 2], [0, 1, 1, 2])
    for name in ("mcc", "kappa", "balanced_accuracy", "geometric_mean"):
        values = {cm.get(name) for _ in range(matrix_metrics._READS_TO_TRACE)}
        assert values == {cm._quick(name, None)}
    cm.update(2, 3)
    assert cm._quick("mcc", None) is None
    for _ in range(matrix_metrics._READS_TO_TRACE):
        cm.balanced_accuracy()
    cm.update(3, 3)  # The same labels, but one more of them has a recall.
    assert cm.balanced_accuracy() == pytest.approx((1 + 1 + 1 / 3 + 1) / 4)


@pytest.mark.skipif(sm.backend != "compiled", reason="the twin has no shortcuts")
def test_a_row_without_an_answer_leaves_the_shortcuts_that_it_cannot_change():
    cm = sm.ConfusionMatrix()
    cm.update_many([0, 0, 1, 1], [NO_ANSWER, 0, 1, 0])
    recall, specificity = (per_class_quick(METRICS[name]) for name in ("recall", "specificity"))
    assert (cm._quick(recall, "macro"), cm._quick(specificity, "macro")) == (0.5, None)
    for add in (cm.update, lambda true, pred: cm.update_many([true], [pred])):
        with pytest.raises(ValueError, match="no answer"):
            add(NO_ANSWER, 0)


@pytest.mark.parametrize("container", [set, frozenset, list, tuple])
def test_single_rows_of_label_sets(container):
    rng, tags = np.random.default_rng(0), sm.MultilabelConfusion()
    rows = [[container((2 + np.flatnonzero(rng.random(6) < 0.3)).tolist()) for _ in "yp"] for _ in range(99)]
    weights = rng.choice([0, 1, 2.5], len(rows)).tolist()
    for row, w in zip(rows, weights, strict=True):
        tags.update(*row, w)
    whole = tags.empty()
    whole.update_many(*zip(*rows, strict=True), weights)
    for bad in ({"w": -1}, {"by": "a"}, {"score": 0.5}):
        with pytest.raises((TypeError, ValueError)):
            tags.update(*rows[0], **bad)
    assert tags == whole


@pytest.mark.parametrize("distinct", [5, 17, 40, 1000])
def test_a_first_batch_finds_the_bins_of_its_single_rows(distinct):
    rng, single = np.random.default_rng(distinct), sm.ScoreHistogram(max_bins=16)
    y, scores = rng.integers(0, 2, 200), rng.choice(rng.random(distinct), 200)
    for row in zip(y.tolist(), scores.tolist(), strict=True):
        single.update(*row)
    whole = single.empty()
    whole.update_many(y, scores)
    assert whole == single


@pytest.mark.parametrize("max_bins", [16, 4096])
def test_scores_read_after_every_row(max_bins):
    rng, scores, held = np.random.default_rng(0), sm.ScoreHistogram(max_bins=max_bins), []
    for row in range(700):
        if row % 5 == 4:
            scores.revert(*held.pop(rng.integers(len(held))))
        else:
            held.append((int(rng.integers(2)), round(rng.random(), 3), 1 + 0.5 * (row == 650)))
            scores.update(*held[-1])
        fresh = scores.copy()
        assert repr([scores.roc_auc(), scores.log_loss(), scores.brier()]) == repr(
            [fresh.roc_auc(), fresh.log_loss(), fresh.brier()]
        )


def test_a_route_obeys_the_clock_the_cap_and_the_labels(monkeypatch):
    window = sm.TimeWindow(sm.Sliced(CM, "k", max_slices=1), span="1h", step="1h")
    for hour in (10, 10, 11, 11):
        monkeypatch.setattr(time, "time_ns", lambda hour=hour: hour * 3600 * 10**9)
        window.update(1, 1, by="a")
    window.update(1, 1, by="a", at=datetime(1970, 1, 1, 10, tzinfo=UTC))
    assert (window.n, window.expired) == (2, 3)
    monkeypatch.setattr(time, "time_ns", lambda: -86_400 * 10**9)
    with pytest.raises(ValueError, match="future"):
        window.update(1, 1, by="a", at=11 * 3600)
    sliced = sm.Sliced(CM, "k", max_slices=1)
    for change in (sliced.update, sliced.update, sliced.revert, sliced.revert):
        change(1, 1, by="a")
    sliced.update("x", "x", by="b")
    with pytest.raises(ValueError, match="max_slices"):
        sliced.update(1, 1, by="a")


def test_a_route_ends_with_the_half_that_it_led_to():
    both = sm.Evaluation()
    for _ in range(2):
        both.update(1, 1, score=0.5)
    both.matrix.reset()
    both.matrix.update("a", "a")
    with pytest.raises(ValueError, match="'a', 1"):
        both.update(1, 1, score=0.5)
    both.matrix = sm.ConfusionMatrix()
    both.update(1, 1, score=0.5)
    assert (both.matrix.n, both.scores.n) == (1, 3)


def test_a_rolling_forgets_routes_of_labels_that_have_left():
    rolling = sm.Rolling(sm.ScoreHistogram(), 2)
    for label in (0, 0, 1, 1, -1):
        rolling.update(label, 0.5)
    with pytest.raises(ValueError, match="neither"):
        rolling.update(0, 0.5)
    assert rolling.total().labels == [-1, 1]
