import itertools
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import metrics as sk

import stream_metrics as sm
from stream_metrics._analysis import diagnose as module
from stream_metrics._formulas import trials

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

START, NAMES = datetime(2026, 3, 1, tzinfo=UTC), ["country", "device"]
CELLS = pd.DataFrame(
    itertools.product(["BR", "DE", "FR", "IN"], ["android", "ios", "web"], range(20)), columns=[*NAMES, "day"]
)
LATE, BRAZIL, IOS = CELLS.day >= 12, CELLS.country == "BR", CELLS.device == "ios"


def window(leaf=None):
    return sm.TimeWindow(
        sm.Sliced(sm.ConfusionMatrix() if leaf is None else leaf, by=NAMES), span="30d", step="1d"
    )


def places(cells):
    return {"at": START.timestamp() + 86_400 * cells.day, "by": cells[NAMES]}


def filled(counts, state=None, w=1):
    """`counts` has each cell's rows for some pairs of labels."""
    state = window() if state is None else state
    for (true, pred), count in counts.items():
        columns = ([value] * len(CELLS) for value in (true, pred, w))
        state.update_many(*columns, count=np.broadcast_to(count, len(CELLS)), **places(CELLS))
    return state


def missing(misses, rows=100, **more):
    return filled({(1, 1): rows - misses, (1, 0): misses}, **more)


def named(state, metric="recall", **options):
    return [(row["by"], (row["since"] - START).days) for row in sm.diagnose(state, metric, **options)]


def test_a_finding_has_the_segments_own_values():
    state = missing(np.where(BRAZIL & IOS & LATE, 40, 10))
    found = {"by": {"country": "BR", "device": "ios"}, "since": START + timedelta(days=12), "rows": 800}
    assert sm.diagnose(state, "recall") == [found | {"before": 0.9, "after": 0.6}]
    assert sm.diagnose(state, "miss rate") == [found | {"before": 0.1, "after": 0.4}]
    assert sm.diagnose(state, "f1") == [found | {"before": approx(18 / 19), "after": approx(0.75)}]
    assert named(state, "accuracy") == named(state) and named(state, "precision") == []


@pytest.mark.parametrize(
    ("fallen", "expected"),
    [
        (LATE, [({}, 12)]),
        (BRAZIL & LATE, [({"country": "BR"}, 12)]),
        (IOS & (CELLS.day == 19), [({"device": "ios"}, 19)]),
        (BRAZIL & (CELLS.day > 0), [({"country": "BR"}, 1)]),
        (
            BRAZIL & LATE | (CELLS.country == "DE") & (CELLS.day > 16),
            [({"country": "BR"}, 12), ({"country": "DE"}, 17)],
        ),
        (~IOS & LATE, [({"device": "android"}, 12), ({"device": "web"}, 12)]),
        (BRAZIL, []),
        (~LATE, []),
    ],
)
def test_the_segment_is_no_wider_and_no_narrower_than_the_fall(fallen, expected):
    assert named(missing(np.where(fallen, 40, 10))) == expected


def test_an_earlier_outage_hides_no_fall():
    assert named(missing(np.where(CELLS.day == 3, 90, np.where(LATE, 30, 10)))) == [({}, 12)]


def test_moving_traffic_is_no_change():
    rows = np.where(BRAZIL & LATE, 5000, 100)
    assert named(missing(rows // np.where(BRAZIL, 2, 10), rows)) == []


def test_days_that_always_differ_are_no_change():
    days = np.random.default_rng(0).normal(100_000, 10_000, 20).astype(int)
    assert named(missing(days[CELLS.day], 10**6)) == []


def test_healthy_months_seldom_have_a_finding():
    generator = np.random.default_rng(0)
    states = (missing(generator.binomial(5, 0.02, len(CELLS)), 5) for _ in range(60))
    assert sum(bool(named(state)) for state in states) <= 3


def test_metrics_without_a_direction_list_both():
    state = missing(np.where(LATE & BRAZIL, 90, np.where(LATE & (CELLS.country == "FR"), 20, 50)))
    assert named(state, "selection_rate") == [({"country": "BR"}, 12), ({"country": "FR"}, 12)]
    assert named(state, "recall") == [({"country": "BR"}, 12)]
    served = window(sm.Predictions())
    for label, count in ((1, np.where(LATE & IOS, 40, 10)), (0, [50] * len(CELLS))):
        served.update_many(y_pred=[label] * len(CELLS), count=count, **places(CELLS))
    assert named(served, "selection_rate") == [({"device": "ios"}, 12)]


def test_negatives_that_lose_their_answer_lower_specificity():
    silent = np.where(BRAZIL & LATE, 30, 0)
    counts = {(0, 0): 90 - silent, (0, 1): 10, (0, 9): silent, (1, 1): 50}
    state = filled(counts, window(sm.ConfusionMatrix(unanswered=9)))
    assert [(row["before"], row["after"]) for row in sm.diagnose(state, "specificity")] == [(0.9, 0.6)]
    assert named(state, "precision") == []


def test_a_heavy_row_is_one_trial():
    extra = {(1, 0): 1 * (BRAZIL & IOS & (CELLS.day >= 18))}
    assert named(filled(extra, missing(10), w=80)) == []
    assert named(filled({(1, 0): 80 * extra[1, 0]}, missing(10))) == [
        ({"country": "BR", "device": "ios"}, 18)
    ]
    assert named(missing(np.where(IOS & LATE, 40, 10), w=1e-6)) == [({"device": "ios"}, 12)]


def test_scores_are_read_by_their_auc():
    generator, rows = np.random.default_rng(0), CELLS.loc[CELLS.index.repeat(40)]
    y_true, fallen = generator.integers(0, 2, len(rows)), (BRAZIL & LATE)[rows.index].to_numpy()
    # Every score rises with the days, which changes no day's ranking.
    scores = generator.normal(np.where(fallen, 0.5, 2) * y_true + rows.day / 10)
    (state := window(sm.ScoreHistogram())).update_many(y_true, scores, **places(rows))
    (found,) = sm.diagnose(state, "auc")
    assert (found["by"], found["since"].day, found["rows"]) == ({"country": "BR"}, 13, fallen.sum())
    assert found["after"] == approx(sk.roc_auc_score(y_true[fallen], scores[fallen]))


def test_ranks_become_trials_with_the_aucs_variance():
    generator, steps = np.random.default_rng(0), 2000
    scores = generator.normal(np.repeat([0, 1.5], [60, 20]), 1, (steps, 80))
    is_positive = (scores.argsort(axis=1) >= 60).ravel()
    hits, misses = trials.of_ranks(
        (1, steps), np.arange(steps).repeat(80), 1.0 * np.array([~is_positive, is_positive])
    )
    aucs = hits / (hits + misses)
    assert aucs[0, 0] == approx(sk.roc_auc_score(np.arange(80) >= 60, scores[0]))
    assert 0.95 < aucs.mean() * (1 - aucs.mean()) / (hits + misses).mean() / aucs.var() < 1.25


def test_any_order_of_wrappers_and_no_slices_at_all():
    misses = np.where(LATE, 40, 10)
    outside = sm.Sliced(sm.TimeWindow(sm.ConfusionMatrix(), span="30d", step="1d"), by=NAMES)
    assert sm.diagnose(missing(misses, state=outside), "recall") == sm.diagnose(missing(misses), "recall")
    bare = sm.TimeWindow(sm.ConfusionMatrix(), span="30d", step="1d")
    assert named(bare) == []
    for day, found in enumerate([95, 95, 95, 40]):
        bare.update_many([1, 1], [1, 0], count=[found, 100 - found], at=START + timedelta(days=day))
    assert named(bare) == [({}, 3)]


def test_very_many_steps_are_joined(monkeypatch):
    monkeypatch.setattr(module, "MOST_PLACES", 60)
    assert named(missing(np.where(BRAZIL & LATE, 40, 10))) == [({"country": "BR"}, 12)]


def test_text_labels_need_their_positive_class():
    state = filled({("spam", "spam"): 90, ("spam", "ham"): np.where(LATE, 60, 10)})
    with pytest.raises(ValueError, match="pos_label"):
        named(state)
    assert named(state, pos_label="spam") == named(state, "accuracy") == [({}, 12)]


@pytest.mark.parametrize(
    ("state", "metric", "options", "error", "words"),
    [
        (window(), "mcc", {}, ValueError, "'recall'"),
        (window(), "macro_recall", {}, ValueError, "'recall'"),
        (window(), "roc_auc", {}, ValueError, "'recall'"),
        (window(sm.ScoreHistogram()), "recall", {}, ValueError, "'roc_auc'"),
        (window(sm.Comparison("a", "b")), "recall", {}, ValueError, "one model"),
        (window(), "recall", {"false_alarm": 5}, ValueError, "0.05"),
        (window(), None, {}, TypeError, "name"),
        (sm.ConfusionMatrix(), "recall", {}, ValueError, "TimeWindow"),
        ("state.json", "recall", {}, TypeError, "accumulator"),
    ],
)
def test_bad_requests(state, metric, options, error, words):
    with pytest.raises(error, match=words):
        sm.diagnose(state, metric, **options)
