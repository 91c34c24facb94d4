"""The rules of the join, on both stores."""

import json
import pickle
import time
import uuid
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import stream_metrics as sm
from stream_metrics._inputs.readers import LABEL, SCORE
from stream_metrics._monitoring import count_log, transactions
from stream_metrics._monitoring.monitor import read
from stream_metrics._state.entries import Count, Score
from stream_metrics._state.leaf import Leaf
from stream_metrics._state.saved import _KINDS
from stream_metrics._state.seam import describe
from stream_metrics._state.store import Layout

NOON, HOUR, DAY = 1_714_564_800, 3600, 86_400


def window(template):
    return sm.TimeWindow(template, span="3h", step="1h")


def by_shop(template, **options):
    return sm.Sliced(template, by="shop", **options)


def flag(rng):
    return int(rng.integers(2))


def word(rng):
    return [None, "a", 'b"', "\ud800", "é"][rng.integers(5)]


def tags(rng):
    return {tag for tag in (0, 1) if rng.random() < 0.9}


def score(rng):
    return rng.random()


def chances(rng):
    return rng.dirichlet([1, 1]).tolist()


CASES = {
    "matrix": (lambda: sm.ConfusionMatrix(), flag, flag),
    "text and gaps": (lambda: sm.ConfusionMatrix(missing="skip"), word, word),
    "coarse scores": (lambda: sm.ScoreHistogram(max_bins=8), flag, score),
    "multiclass": (lambda: sm.MulticlassScores([0, 1], max_bins=8), flag, chances),
    "multilabel": (lambda: by_shop(sm.MultilabelConfusion()), tags, tags),
    "scores of tags": (lambda: sm.MultilabelScores([0, 1], max_bins=8), tags, chances),
    "window of slices": (lambda: window(by_shop(sm.ConfusionMatrix())), flag, flag),
    "slices of windows": (lambda: by_shop(window(sm.ScoreHistogram(max_bins=8))), flag, score),
}


@pytest.mark.parametrize("folds", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_any_order_with_replays_and_corrections_equals_counting_the_final_rows(
    case, folds, path, monkeypatch
):
    if folds:
        monkeypatch.setattr(count_log, "_FEWEST_ROWS_TO_PACK", 100)
    make, truth, guess = CASES[case]
    rng, expected, predictions, labels = np.random.default_rng(0), make(), {}, {}
    with sm.Monitor(path, make(), max_wait=None) as monitor:
        for _ in range(120):
            ids = rng.integers(400, size=rng.choice([1, 12])).tolist()
            if rng.random() < 0.5:
                values = [truth(rng) for _ in ids]
                labels.update(zip(ids, values, strict=True))
                monitor.record_labels(ids, values) if ids[1:] else monitor.record_label(ids[0], values[0])
            else:
                rows = [(id, guess(rng), NOON + rng.integers(6 * HOUR), word(rng)) for id in ids]
                rows = [row if describe(expected).slice_names else row[:3] for row in rows]
                for row in rows:
                    predictions.setdefault(row[0], row)
                monitor.record_predictions(*zip(*rows, strict=True)) if ids[
                    1:
                ] else monitor.record_prediction(*rows[0])
            if rng.random() < 0.1:
                monitor.snapshot()
    joined = predictions.keys() & labels.keys()
    for id in joined:
        _, y_pred, at, *by = predictions[id]
        place = ({"at": at} if describe(expected).timed else {}) | ({"by": by[0]} if by else {})
        expected.update(labels[id], y_pred, **place)
    reopened = sm.Monitor(path, make())
    assert monitor.snapshot() == reopened.snapshot() == expected
    assert reopened.coverage() == (
        len(joined),
        len(predictions) - len(joined),
        0,
        len(labels) - len(joined),
        0,
    )


class Doubted(Leaf):
    """An accumulator that the monitor has never heard of: right and wrong rows, and the scores of each."""

    _inputs = {"y_true": LABEL, "y_pred": LABEL, "score": SCORE}  # noqa: RUF012
    _kind, _metric_names = "Doubted", ()

    def __init__(self, missing="raise"):
        super().__init__(Layout({"pairs": ("y_true", "y_pred")}, ("pairs",), {"doubt": 64}), missing)

    def _entries(self, y_true, y_pred, score):
        return [Count("pairs", y_true, y_pred), Score("doubt", score, y_true == 1)]


LEAVES = {
    "evaluation": (sm.Evaluation, lambda rng: {"y_pred": flag(rng), "score": score(rng)}),
    "evaluation of classes": (
        lambda: sm.Evaluation(scores=sm.MulticlassScores([0, 1])),
        lambda rng: {"y_pred": flag(rng), "score": chances(rng)},
    ),
    "gaps": (
        lambda: sm.Evaluation(sm.ConfusionMatrix(missing="skip", ignore=0)),
        lambda rng: {"y_pred": 1, "score": 0.5} if flag(rng) else {"y_pred": None, "score": None},
    ),
    "scores by keyword": (sm.ScoreHistogram, lambda rng: {"score": score(rng)}),
    "comparison": (lambda: sm.Comparison("a", "b"), lambda rng: {"y_pred": {"b": flag(rng), "a": flag(rng)}}),
    "paired scores": (
        lambda: sm.ScoreComparison("a", "b"),
        lambda rng: {"score": {"b": score(rng), "a": score(rng)}},
    ),
    "no answer": (lambda: sm.ConfusionMatrix(unanswered="?"), lambda rng: {"y_pred": flag(rng) or "?"}),
    "unknown": (Doubted, lambda rng: {"y_pred": flag(rng), "score": score(rng)}),
}


def as_columns(rows):
    if not isinstance(rows[0], dict):
        return rows
    return {name: as_columns([row[name] for row in rows]) for name in rows[0]}


@pytest.mark.parametrize("case", LEAVES)
def test_any_leaf_takes_its_own_columns_in_rows_and_batches(case, path, monkeypatch):
    monkeypatch.setitem(_KINDS, "Doubted", Doubted)
    (make, predict), rng = LEAVES[case], np.random.default_rng(0)
    rows, truth = [predict(rng) for _ in range(40)], rng.integers(2, size=40)
    expected = sm.TimeWindow(by_shop(make()), span="2mo", step="1mo", tz="Asia/Tokyo")
    with sm.Monitor(path, expected) as monitor:
        monitor.record_predictions(range(20), **as_columns(rows[:20]), at="2024-05-01 00:30", by="a")
        for id in range(20, 40):
            monitor.record_prediction(id, **rows[id], at="2024-05-01 00:30", by="a")
        monitor.record_labels(range(40), 1 - truth)
        monitor.snapshot()
        monitor.record_labels(range(40), truth)
    expected.update_many(truth, **as_columns(rows), at=NOON, by="a")
    assert monitor.snapshot() == sm.Monitor(path).snapshot() == expected


def test_predictions_holds_each_prediction_once_whether_or_not_it_has_a_label(path, monkeypatch):
    monkeypatch.setattr(count_log, "_FEWEST_ROWS_TO_PACK", 30)
    rng, expected = np.random.default_rng(0), window(by_shop(sm.Predictions()))
    with sm.Monitor(path, window(by_shop(sm.Evaluation())), max_wait="1h") as monitor:
        for hour in range(5):
            ids, scores = np.arange(20) + 20 * hour, rng.random(20)
            rows = {"y_pred": scores > 0.5, "score": scores, "at": NOON + hour * HOUR, "by": ids % 3}
            monitor.record_labels(ids[:5], [1] * 5)
            for _ in range(2):
                monitor.record_predictions(ids, **rows)
            expected.update_many(**rows)
            assert monitor.predictions() == expected
    assert sm.Monitor(path).predictions() == expected and expected.n == 60


def test_predictions_has_the_columns_that_are_one_label_or_one_score(file):
    def served(name, template, **prediction):
        with sm.Monitor(file, template, name=name) as monitor:
            monitor.record_prediction(1, **prediction)
        return monitor.predictions()

    labels, scores = sm.Predictions(pos_label="a"), sm.Predictions()
    labels.update(y_pred="a")
    scores.update(score=0.5)
    classes = sm.Evaluation(sm.ConfusionMatrix(pos_label="a"), sm.MulticlassScores(["a", "b"]))
    assert served("a", classes, y_pred="a", score=[0.9, 0.1]) == labels
    assert served("b", sm.ScoreHistogram(), y_pred=0.5) == scores
    with pytest.raises(TypeError, match="no single predicted label"):
        served("c", sm.MultilabelConfusion(), y_pred={"a"})
    with pytest.raises(TypeError, match="takes no true labels"):
        sm.Monitor(file, sm.Predictions())


@pytest.mark.parametrize(
    "template, call, message",
    [
        (sm.Evaluation(), lambda m: m.record_prediction(1, 1), "score="),
        (sm.Evaluation(), lambda m: m.record_prediction(1, 1, score=np.nan), "finite"),
        (
            sm.Evaluation(),
            lambda m: m.record_predictions([1, 2], [1, 1], score=[0.5, np.inf]),
            "Row 1.*finite",
        ),
        (sm.Evaluation(), lambda m: m.record_labels([1, 2], [1, 2]), "Row 1.*neither"),
        (sm.ConfusionMatrix(), lambda m: m.record_prediction(1, 1, score=0.5), "score is given"),
        (sm.ConfusionMatrix(), lambda m: m.record_prediction(1, 1, by="a"), "nothing here is sliced"),
        (sm.ConfusionMatrix(), lambda m: m.record_prediction(1, 1, at="1712011200123"), "write it as"),
        (
            sm.ConfusionMatrix(),
            lambda m: m.record_predictions([1, 2], [1, 1], ["2024-05-01", "May"]),
            "Row 1",
        ),
        (sm.ConfusionMatrix(["a"]), lambda m: m.record_prediction(1, "b"), "declared"),
        (sm.ScoreHistogram(pos_label="a"), lambda m: m.record_label(1, 1), "text and numbers"),
    ],
)
def test_what_the_template_could_never_count_is_refused_at_the_call(template, call, message, file):
    with sm.Monitor(file, template) as monitor:
        for _ in range(2):
            with pytest.raises((TypeError, ValueError), match=message):
                call(monitor)
    assert not any(monitor.health().values())


def test_ids_keep_their_type_and_every_digit(path):
    ids = [
        7,
        "7",
        2**63,
        2**63 + 1,
        "8000000000000000",
        -(2**100),
        "a\0b",
        "a\0c",
        "é",
        "-",
        "a\nb",
        "語" * 1024,
    ]
    with sm.Monitor(path, sm.ConfusionMatrix()) as monitor:
        monitor.record_predictions(ids, iter([1] * len(ids)))
        monitor.record_label(np.int16(7), 1)
        monitor.record_labels(np.array([2**63], np.uint64), [1])
        monitor.record_labels(np.array(["é"]), [1])
        monitor.record_labels(pd.Series(["a\0c"]), pd.Series([True]))
        monitor.record_label("語" * 1024, 1)
        monitor.record_label("語" * 1023 + "!", 1)
        assert monitor.coverage() == (5, 7, 0, 1, 0)


def test_a_uuid_is_its_text_and_times_and_keys_come_as_services_have_them(path):
    ids, template = [uuid.uuid4() for _ in range(3)], window(sm.Sliced(sm.ConfusionMatrix(), by=("a", "b")))
    with sm.Monitor(path, template) as monitor:
        monitor.record_prediction(ids[0], 1, at="2024-05-01T12:30:00Z", by=("x", 1))
        times = ["2024-05-01 12:00", "2024-05-01T14:59:59+02:00"]
        monitor.record_predictions(ids[1:], [1, 0], at=times, by=[("x", 1), ("y", 2)])
        monitor.record_labels([str(id) for id in ids], [1, 1, 1])
    [(start, step)] = monitor.snapshot().buckets().items()
    assert start.timestamp() == NOON and {key: step[key].n for key in step} == {("x", 1): 2, ("y", 2): 1}


def test_sets_of_labels_that_can_be_read_only_once_are_kept(path):
    with sm.Monitor(path, sm.MultilabelConfusion()) as monitor:
        monitor.record_prediction(1, iter("ab"))
        monitor.record_label(1, iter("a"))
        monitor.record_predictions([2], [iter("a")])
        monitor.record_labels([2], [iter("a")])
    assert monitor.snapshot().precision(average=None) == {"a": 1, "b": 0}


def test_old_ids_are_dropped_a_day_later_and_their_replays_never_count(path, days_later):
    days_later(0)
    with sm.Monitor(path, sm.ConfusionMatrix(), max_wait="2d") as monitor:
        monitor.record_label("orphan", 1)
        monitor.record_predictions(["joined", "unlabelled"], [1, 1], at=NOON)
        monitor.record_label("joined", 1)
        monitor.record_predictions(["edge", "new"], [1, 1], at=[NOON + 1, NOON + 2 * DAY + 1])
        for days, coverage in [(0, (1, 3, 0, 1, 0)), (0.99, (1, 3, 0, 1, 0)), (1, (1, 2, 1, 1, 0))]:
            days_later(days)
            monitor.record_prediction("edge", 1, at=NOON + 1)
            assert monitor.coverage() == coverage
        monitor.record_prediction("orphan", 1, at=NOON + DAY)
    with sm.Monitor(path, sm.ConfusionMatrix(), max_wait=None) as monitor:
        monitor.record_prediction("joined", 1, at=NOON)
        monitor.record_labels(["joined", "unlabelled"], [1, 1])
        assert monitor.snapshot().n == 1 and monitor.coverage() == (1, 3, 1, 3, 1)


def test_history_loads_as_predictions_and_then_labels(path):
    with sm.Monitor(path, sm.ConfusionMatrix()) as monitor:
        for day in range(0, 60, 10):
            monitor.record_prediction(day, day >= 30, at=NOON + day * DAY)
            monitor.flush()
        monitor.record_labels(range(0, 60, 10), [1] * 6)
    assert monitor.snapshot().counts() == (3, 0, 3, 0)


@pytest.mark.parametrize(
    "first, then, days",
    [
        ({}, {}, 30),
        ({"span": "90d"}, {"span": "90d"}, 90),
        ({}, {"span": "90d"}, 90),
        ({"max_wait": "60d"}, {}, 60),
        ({"max_wait": "10d"}, {"span": "90d"}, 10),
        ({"max_wait": "10d"}, {"max_wait": "50d"}, 50),
        ({"max_wait": None}, {}, 99),
    ],
)
def test_max_wait_is_stored_and_by_default_covers_the_window(first, then, days, file, days_later):
    def opened(span="7d", **options):
        return sm.Monitor(file, sm.TimeWindow(sm.ConfusionMatrix(), span=span, step="1d"), **options)

    times = days_later(0) - DAY * np.arange(100)
    with opened(**first) as monitor:
        monitor.record_predictions(range(100), [1] * 100, at=times)
    days_later(1)
    with opened(**then) as monitor:
        monitor.record_label("any write", 1)
    assert monitor.coverage().pending == len(monitor.rows(limit=1000)) == days + 1


def test_ids_leave_in_lots_and_those_that_wait_their_turn_count_as_gone(path, days_later, monkeypatch):
    def stored(patience):
        with monitor._store.transaction(patience):
            return monitor._store.db.one("SELECT count(*) FROM {p}ids WHERE at < ?", (NOON + 1) * 10**6)

    monkeypatch.setattr(transactions, "_IDS_A_LOT", 28)
    days_later(0)
    with sm.Monitor(path, sm.ConfusionMatrix()) as monitor:
        monitor.record_predictions(range(101), [1] * 101, at=[NOON] * 100 + [NOON + 40 * DAY])
        monitor.record_labels(range(0, 100, 2), [1] * 50)
    days_later(1)
    for turn, left in enumerate([69, 39, 9, 0]):
        with sm.Monitor(path, sm.ConfusionMatrix()) as monitor:
            monitor.record_label(99, 1)
        assert monitor.coverage() == (50, 1, 50, 1, 0) and monitor._flush_and(stored) == left, turn


@pytest.mark.parametrize("packs", [False, True])
@pytest.mark.parametrize("make", [sm.ConfusionMatrix, lambda: window(by_shop(sm.ConfusionMatrix()))])
def test_a_rows_weight_is_its_worth_times_its_last_labels(make, packs, path, monkeypatch):
    if packs:
        monkeypatch.setattr(count_log, "_FEWEST_ROWS_TO_PACK", 0)
    rng, ids = np.random.default_rng(0), np.arange(60)
    (y, p), worth, weight = (
        rng.integers(2, size=(2, 60)),
        rng.lognormal(size=60),
        rng.integers(4, size=60) / 3,
    )
    worth[:20] = 1  # These are counted before any prediction has a worth.
    expected, by_label = make(), make()
    place = {"at": NOON, "by": "a"} if make is not sm.ConfusionMatrix else {}
    with sm.Monitor(path, make()) as monitor:
        monitor.record_labels(ids[::2], 1 - y[::2], w=7)
        for part in np.split(ids, 3):
            monitor.record_predictions(part[1:], p[part[1:]], w=worth[part[1:]], **place)
            monitor.record_prediction(part[0], p[part[0]], w=worth[part[0]], **place)
            monitor.record_labels(part, y[part])
            assert (read(monitor).labelled == read(monitor).snapshot) == (part[0] == 0)
        monitor.record_predictions(ids, p, w=worth, **place)
        monitor.record_prediction(0, p[0], w=2, **place)
        monitor.record_labels(ids[1:], y[1:], w=weight[1:])
        monitor.record_label(0, y[0], w=weight[0])
    expected.update_many(y, p, worth * weight, **place)
    by_label.update_many(y, p, weight, **place)
    for reading in (read(monitor), read(sm.Monitor(path))):
        assert (reading.snapshot, reading.labelled) == (expected, by_label)
        assert sum(reading.served.pooled().counts().values()) == 60
        assert (reading.health["conflicting"], reading.health["labelled"]) == (1, 60)


def test_a_product_of_weights_that_no_count_holds_is_set_aside_alone(file):
    with sm.Monitor(file, sm.ConfusionMatrix()) as monitor:
        monitor.record_predictions([1, 2, 3], [1] * 3, w=[1e-9, 1e10, 2])
        monitor.record_labels([1, 2, 3], [1] * 3, w=[1e-9, 1e10, 3])
        assert (monitor.snapshot().counts().tp, monitor.health()["refused"]) == (6, 2)
        monitor.record_label(2, 1)
        assert (monitor.snapshot().counts().tp, monitor.health()["refused"]) == (1e10 + 6, 1)


def test_a_snapshot_warns_of_unfair_labels_but_not_of_those_still_on_their_way(file, days_later):
    now, template = days_later(0), sm.TimeWindow(sm.ConfusionMatrix(), span="30d", step="1d")
    ids = np.arange(2000)
    with sm.Monitor(file, template) as monitor:
        monitor.record_predictions(ids, ids % 2, at=np.where(ids < 1000, now - 5 * DAY, now))
        monitor.record_labels(some := ids[(ids < 1000) | (ids % 2 == 1)], [1] * len(some))
        with pytest.warns(UserWarning, match="Labels cover 100% of the rows predicted 1 but 50%") as caught:
            assert monitor.snapshot().n == 1500
        assert caught[0].filename == __file__
    with sm.Monitor(file, template, mature_after="3d") as monitor, warnings.catch_warnings(action="error"):
        assert monitor.snapshot().n == 1500 and json.loads(monitor.report(format="json"))["rows"] == 1000


def test_two_models_predictions_are_counted_for_the_test_of_their_labels(file):
    ids = np.arange(400)
    with sm.Monitor(file, sm.Comparison("a", "b")) as monitor:
        monitor.record_predictions(ids, {"a": ids % 2, "b": ids // 200})
        monitor.record_labels(ids[1::2], [1] * 200)
    with pytest.warns(UserWarning, match="Labels cover"):
        assert (monitor.snapshot().n, read(monitor).served.n) == (200, 400)


@pytest.mark.parametrize("template", [sm.ConfusionMatrix(unanswered="?"), sm.ConfusionMatrix(unanswered=-1)])
def test_unanswered_predictions_are_served_too_so_fair_labels_raise_no_doubt(template, file):
    with sm.Monitor(file, template) as monitor, warnings.catch_warnings(action="error"):
        monitor.record_predictions(range(600), [0, 1, template.to_dict()["settings"]["unanswered"]] * 200)
        monitor.record_labels(range(300), [1] * 300)
        assert (monitor.snapshot().recall(), monitor.predictions().n) == (1 / 3, 600)


def test_a_reports_window_ends_at_the_newest_prediction(file):
    with sm.Monitor(file, window(sm.ConfusionMatrix())) as monitor:
        monitor.record_predictions([1, 2], [0, 1], at=[NOON, NOON + 2 * HOUR])
        monitor.record_labels([1, 2], [1, 1])
        monitor.record_prediction(3, 1, at=NOON + 4 * HOUR)
    assert (monitor.snapshot().n, json.loads(monitor.report(format="json"))["rows"]) == (2, 1)


def test_rows_gives_what_was_recorded_newest_first(path):
    ids = [7, "7", 2**70, "語" * 100, 'a"b', "waiting"]
    shops, template = ["a", "ab", 1, "a", None, "a"], window(by_shop(sm.Evaluation()))
    with sm.Monitor(path, template) as monitor:
        times = NOON + np.arange(6)
        monitor.record_predictions(ids, [1, 0, 0, 0, 1, 0], times, shops, score=np.arange(6) / 8, w=2)
        monitor.record_labels([*ids[:5], "orphan"], [1, 1, 0, 1, 0, 1], w=3)

    def found(**wanted):
        return [ids.index(row["id"]) for row in sm.Monitor(path).rows(**wanted)]

    at = datetime.fromtimestamp(NOON + 3, UTC)
    row = {"id": ids[3], "at": at, "by": {"shop": "a"}, "y_true": 1, "y_pred": 0, "score": 0.375, "w": 6}
    assert monitor.rows(y_true=True, y_pred=0, limit=1) == [row] and monitor.rows()[0]["y_true"] is None
    assert found() == [5, 4, 3, 2, 1, 0] and found(y_true=1, y_pred=0) == [3, 1]
    assert found(by={"shop": "a"}) == [5, 3, 0] and found(by={"shop": [1, None]}) == [4, 2]
    assert found(since=NOON + 1, until="2024-05-01T12:00:03") == [2, 1] and found(by={"shop": []}) == []
    for wanted, message in [
        ({"by": {"till": 1}}, "not sliced"),
        ({"limit": 0}, "limit"),
        ({"by": 1}, "dict"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            monitor.rows(**wanted)


def test_rows_looks_past_those_that_only_seem_to_match(file):
    with sm.Monitor(file, sm.Sliced(sm.ConfusionMatrix(), by=("a", "b"))) as monitor:
        keys = [(1, 2)] * 2 + [(2, 1), (11, 2)] * 49
        monitor.record_predictions(range(100), [1, 10] * 50, NOON + np.arange(100), keys)
    assert [row["id"] for row in monitor.rows(by={"a": 1}, y_pred=1, limit=2)] == [0]


def test_neither_a_lull_nor_a_fast_clock_nor_a_replay_drops_what_is_awaited(path):
    with sm.Monitor(path, sm.ConfusionMatrix(), max_wait="1h") as monitor:
        monitor.record_prediction("old", 1, at=NOON)
        monitor.record_prediction("old", 1, at=NOON + DAY)
        monitor.record_labels(["old", "early"], [1, 1])
        monitor.record_prediction("now", 1)
        monitor.record_prediction("ahead", 1, at=time.time() + 20 * HOUR)
        monitor.record_prediction("early", 1)
        monitor.record_label("now", 1)
        assert monitor.coverage() == (3, 1, 0, 0, 0)


BAD_CALLS = [
    (lambda m: m.record_prediction(2, 0.7, by="a"), ValueError, "fraction"),
    (lambda m: m.record_prediction(2, None, by="a"), ValueError, "y_pred is missing"),
    (lambda m: m.record_prediction(2, 1), TypeError, "by="),
    (lambda m: m.record_prediction(2, 1, at=time.time() + 2 * DAY, by="a"), ValueError, "future"),
    (lambda m: m.record_prediction(2, 1, at=NOON * 1000, by="a"), ValueError, "milliseconds"),
    (lambda m: m.record_prediction(2.0, 1, by="a"), TypeError, "str or an int"),
    (lambda m: m.record_prediction(True, 1, by="a"), TypeError, "str or an int"),
    (lambda m: m.record_prediction("\ud800", 1, by="a"), ValueError, "valid text"),
    (lambda m: m.record_prediction("x" * 2000, 1, by="a"), ValueError, "1,024"),
    (lambda m: m.record_predictions([2, 3], [1, 1], by=["b", "c"]), ValueError, "max_slices"),
    (lambda m: m.record_predictions([2, 3], [1], by="a"), ValueError, "ids has 2 rows but y_pred"),
    (lambda m: m.record_predictions([2, 3], [1, 1], by=["a"]), ValueError, "ids has 2 rows but by 'shop'"),
    (lambda m: m.record_predictions([2, 3], [1, 0.5], by="a"), ValueError, "Row 1: y_pred"),
    (lambda m: m.record_predictions([2, 3], [1, None], by="a"), ValueError, "Row 1: y_pred"),
    (lambda m: m.record_predictions([2, 3], [1, 1], [NOON, 4e9], "a"), ValueError, "Row 1.*future"),
    (lambda m: m.record_predictions([2, None], [1, 1], by="a"), ValueError, "Row 1: The id"),
    (lambda m: m.record_labels([1, 2], [0, None]), ValueError, "Row 1: y_true"),
    (lambda m: m.record_label(1, 10**5000), ValueError, "y_true is too long"),
    (lambda m: m.record_labels([1, 2], [0, 10**5000]), ValueError, "Row 1: y_true is too long"),
    (lambda m: m.record_prediction(2, "x" * 10**6, by="a"), ValueError, "y_pred is too long"),
    (lambda m: m.record_predictions([2], [1], by=[10**5000]), ValueError, "by is too long"),
    (lambda m: m.record_label(1, 0, w=-1), ValueError, "not negative"),
    (lambda m: m.record_labels([1, 2], [0, 0], w=[1]), ValueError, "ids has 2 rows but w"),
    (lambda m: m.record_predictions([2, 3], [1, 1], by="a", w=[1, np.nan]), ValueError, "Row 1: the weight"),
    (lambda m: m.record_labels("12", [0, 0]), TypeError, "list"),
]


def test_a_bad_row_is_refused_at_its_call_and_harms_no_other(path):
    with sm.Monitor(path, by_shop(sm.ConfusionMatrix(), max_slices=2)) as monitor:
        monitor.record_prediction(1, 1, by="a")
        monitor.record_label(1, 1)
        for call, error, message in BAD_CALLS:
            with pytest.raises(error, match=message):
                call(monitor)
        monitor.record_predictions([], [], by=[])
        monitor.record_labels([], [])
        monitor.record_prediction(2, 0, by=None)
        monitor.record_label(2, 1)
        assert monitor.coverage() == (2, 0, 0, 0, 0)
        assert {shop: matrix.recall() for shop, matrix in monitor.snapshot().items()} == {"a": 1, None: 0}


@pytest.mark.parametrize("packs", [False, True])
@pytest.mark.parametrize(
    "template, stray, usual",
    [
        (sm.ConfusionMatrix(), ("1", 1), [(0, 0), (1, 0), (1, 1)]),
        (sm.ConfusionMatrix(), ("1", "1"), [(0, 0), (1, 0), (1, 1)]),
        (by_shop(sm.ConfusionMatrix()), (1, 1), [("a", "a"), ("a", "b"), ("b", "b")]),
        (sm.ScoreHistogram(), (-1, 0.5), [(0, 0.1), (1, 0.7), (0, 0.2)]),
        (by_shop(sm.ScoreHistogram()), (0, 0.5), [(-1, 0.1), (1, 0.7), (-1, 0.2)]),
        (sm.MultilabelConfusion(), ({1}, {1}), [({"a"}, set()), (set(), set()), (set(), {"b"})]),
    ],
)
def test_a_stray_first_row_is_set_aside_alone(template, stray, usual, packs, path, monkeypatch, caplog):
    if packs:
        monkeypatch.setattr(count_log, "_FEWEST_ROWS_TO_PACK", 0)
        monkeypatch.setattr(count_log, "_BYTES_A_ROW", 10**9)
    expected = template.empty()
    with sm.Monitor(path, template) as monitor:
        for id, (y_true, y_pred) in enumerate([stray, *usual]):
            place = {"by": id} if describe(template).slice_names else {}
            monitor.record_label(id, y_true)
            monitor.record_prediction(id, y_pred, **place)
            monitor.flush()
            if id:
                expected.update(y_true, y_pred, **place)
        assert monitor.snapshot() == expected and monitor.health()["refused"] == 1
        assert "1 joined rows are set aside" in caplog.text
        if isinstance(stray[1], float) or stray == ("1", 1):  # The label alone is at fault.
            monitor.record_label(0, 1)
            assert monitor.snapshot().n == 4 and sm.Monitor(path).health()["refused"] == 0


@pytest.mark.parametrize(
    "template, labels, kept",
    [(sm.ScoreHistogram(), [-1, 0, 1], [0, 1]), (sm.ConfusionMatrix(), ["a", "a", "a", 0, 0, 1, 1], [0, 1])],
)
def test_the_commoner_kind_of_label_is_kept_and_a_tie_goes_to_0(template, labels, kept, file):
    with sm.Monitor(file, template) as monitor:
        monitor.record_predictions(range(len(labels)), labels)
        monitor.record_labels(range(len(labels)), labels)
    assert monitor.snapshot().labels == kept


def test_health_counts_labels_that_came_after_their_step_had_left(path):
    """A few labels are quick, and the rest take 21 days."""
    with sm.Monitor(path, sm.TimeWindow(sm.ConfusionMatrix(), span="7d", step="1d")) as monitor:
        for day in range(30):
            monitor.record_predictions(range(day * 10, day * 10 + 10), [1] + [0] * 9, at=NOON + day * DAY)
            monitor.record_label(day * 10, 1)
            if day >= 21:
                monitor.record_labels(range(day * 10 - 209, day * 10 - 200), [1] * 9)
        monitor.record_predictions([290, 291], [0, 0], at=NOON + 29 * DAY)
        assert read(monitor).snapshot.n == 7
        assert monitor.health() == {
            "labelled": 111,
            "pending": 189,
            "timed_out": 0,
            "unmatched": 0,
            "too_old": 0,
            "too_late": 81,
            "conflicting": 1,
            "refused": 0,
            "unwritten": 0,
        }


def test_a_label_is_too_late_by_the_newest_prediction_of_any_slice(path):
    with sm.Monitor(path, by_shop(window(sm.ConfusionMatrix()))) as monitor:
        monitor.record_predictions(
            [1, 2, 3], [1] * 3, at=[NOON + DAY, NOON, NOON], by=["busy", "busy", "quiet"]
        )
        monitor.record_labels([1, 2, 3], [1] * 3)
        assert (monitor.snapshot().n, monitor.health()["too_late"]) == (1, 2)


def test_a_longer_span_brings_back_held_rows_and_more_slices_fit(path, monkeypatch):
    def template(span, max_slices):
        return sm.TimeWindow(by_shop(sm.ConfusionMatrix(), max_slices=max_slices), span=span, step="1d")

    monkeypatch.setattr(count_log, "_FEWEST_ROWS_TO_PACK", 0)
    times, expected = NOON + DAY * np.arange(8), template("5d", 2)
    with sm.Monitor(path, template("2d", 1)) as old:
        old.record_predictions(range(8), [1] * 8, at=times, by="a")
        old.record_labels(range(8), [0, 1] * 4)
        assert old.snapshot().n == 2
        with sm.Monitor(path, template("5d", 2)) as new:
            new.record_prediction(8, 1, at=times[-1], by="b")
            new.record_labels([0, 4], [1, 1])
        old.record_label(8, 1)
    expected.update_many([1, 1, 0, 1, 1, 1, 0, 1, 1], [1] * 9, at=[*times, times[-1]], by=["a"] * 8 + ["b"])
    assert old.snapshot() == new.snapshot() == expected and new.predictions().n == expected.n
    with pytest.raises(ValueError, match=r"span.*by growing"):
        sm.Monitor(path, template("2d", 2))


@pytest.mark.parametrize("hours_ahead, kept", [([0], True), ([0, 2, 27, 29], False)])
@pytest.mark.parametrize("template", [sm.ConfusionMatrix(), window(sm.ConfusionMatrix())])
def test_counting_resumes_after_a_clock_ran_ahead(template, hours_ahead, kept, path, monkeypatch):
    """A brief leap loses nothing. One that lasts is believed, and a day later drops what then seems old."""
    monkeypatch.setattr(count_log, "_FEWEST_ROWS_TO_PACK", 0)
    monkeypatch.setattr(count_log, "_BYTES_A_ROW", 10**9)
    with sm.Monitor(path, template) as monitor:
        monitor.record_predictions(["joined", "waiting"], [1, 1])
        monitor.record_label("joined", 1)
        monitor.flush()
        for hours in hours_ahead:
            with monkeypatch.context() as patch:
                ahead = time.time_ns() + (40 * DAY + hours * HOUR) * 10**9
                patch.setattr(time, "time_ns", lambda ahead=ahead: ahead)
                monitor.record_prediction(f"ahead {hours}", 1)
                monitor.record_label(f"ahead {hours}", 1)
                monitor.snapshot()
        monitor.record_predictions(range(100), [1] * 100)
        monitor.record_labels(["waiting", *range(100)], [1] * 101)
    rows = 100 + 2 * kept if describe(template).timed else 101 + kept + len(hours_ahead)
    assert monitor.snapshot().n == sm.Monitor(path).snapshot().n == rows
    assert (monitor.coverage().too_old, monitor.coverage().timed_out) == (0, not kept)


def test_writers_that_pass_max_slices_only_together_lose_nothing(path):
    template = by_shop(sm.ConfusionMatrix(), max_slices=1)
    with sm.Monitor(path, template) as one, sm.Monitor(path, template) as other:
        one.record_prediction(1, 1, by="a")
        other.record_prediction(2, 1, by="b")
        other.record_label(2, 1)
    with sm.Monitor(path, template) as later:
        with pytest.raises(ValueError, match="max_slices"):
            later.record_prediction(3, 1, by="c")
        later.record_prediction(3, 1, by="a")
        later.record_label(1, 1)
        assert list(later.snapshot()) == ["a", "b"]


def test_threads_lose_nothing(path):
    def work(thread):
        for id in range(thread * 200, thread * 200 + 200):
            monitor.record_label(id, 1)
            monitor.record_prediction(id, 1)
            if id % 50 == 0:
                monitor.snapshot()

    with sm.Monitor(path, sm.ConfusionMatrix()) as monitor, ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert monitor.snapshot().n == 800


def test_names_keep_monitors_apart(path):
    names = [None, "fraud", "Fraud", 'x"; DROP TABLE {p}? %s', "é" * 100]
    for rows, name in enumerate(names):
        with sm.Monitor(path, sm.ConfusionMatrix(), name=name) as monitor:
            monitor.record_predictions(range(rows), [1] * rows)
    assert [sm.Monitor(path, name=name).coverage().pending for name in names] == [0, 1, 2, 3, 4]
    with pytest.raises(ValueError, match="holds no monitor"):
        sm.Monitor(path, name="absent")


def test_misuse_is_named(path):
    with pytest.raises(TypeError, match="TimeWindow"):
        sm.Monitor(path, by_shop(sm.Rolling(sm.ConfusionMatrix(), 5)))
    with sm.Monitor(path, sm.ConfusionMatrix()) as monitor, pytest.raises(TypeError, match="each process"):
        pickle.dumps(monitor)
    with pytest.raises(ValueError, match="closed"):
        monitor.record_label(1, 1)
    with pytest.raises(ValueError, match="without a template"):
        sm.Monitor(path).record_label(1, 1)
    with pytest.raises(TypeError, match="template too"):
        sm.Monitor(path, max_wait="90d")
    with pytest.raises(TypeError, match="no clusters"):
        sm.Monitor(path, by_shop(sm.Clustered(sm.ConfusionMatrix())))
    with pytest.raises(ValueError, match="raise max_wait"):
        sm.Monitor(path, sm.ConfusionMatrix(), mature_after="30d")
    with pytest.raises(ValueError, match=r"another template.*pos_label=0"):
        sm.Monitor(path, sm.ConfusionMatrix(pos_label=0))


def with_clock_off(seconds, monkeypatch, work):
    with monkeypatch.context() as patch:
        wrong = time.time_ns() + seconds * 10**9
        patch.setattr(time, "time_ns", lambda: wrong)
        work()


@pytest.mark.parametrize("packs", [False, True])
@pytest.mark.parametrize("span, hours", [("6h", 8), ("24h", 30), ("24h", 11), ("7d", 36)])
def test_a_clock_that_is_hours_ahead_empties_no_window(span, hours, packs, path, monkeypatch):
    if packs:
        monkeypatch.setattr(count_log, "_FEWEST_ROWS_TO_PACK", 0)
        monkeypatch.setattr(count_log, "_BYTES_A_ROW", 10**9)
    with sm.Monitor(path, sm.TimeWindow(sm.ConfusionMatrix(), span=span, step="1h")) as monitor:

        def join(ids, label=1):
            monitor.record_predictions(ids, [label] * len(ids))
            monitor.record_labels(ids, [label] * len(ids))
            monitor.snapshot()

        join(range(100))
        with_clock_off(hours * HOUR, monkeypatch, lambda: join(["ahead"], 0))
        join(["after"])
        for reader in (monitor, sm.Monitor(path)):
            assert reader.snapshot().total().counts().tp == reader.predictions().total().counts()[1] == 101
        assert monitor.health()["too_late"] == 0


def test_a_clock_that_is_behind_lets_no_replay_count_twice(path, monkeypatch):
    with sm.Monitor(path, sm.ConfusionMatrix(), max_wait="7d") as monitor:

        def join(id, at=None):
            monitor.record_prediction(id, 1, at)
            monitor.record_label(id, 1)
            monitor.flush()

        join("old", old := time.time() - 10 * DAY)
        with_clock_off(-DAY, monkeypatch, lambda: join("yesterday"))
        join("now")
        with_clock_off(-365 * DAY, monkeypatch, lambda: join("behind"))
        join("old", old)
        assert (monitor.snapshot().n, monitor.coverage().too_old) == (4, 1)


def test_a_wrong_clock_that_returns_is_doubted_again(path, monkeypatch):
    with sm.Monitor(path, sm.ConfusionMatrix(), max_wait="7d") as monitor:

        def predict(id):
            monitor.record_prediction(id, 1)
            monitor.flush()

        with_clock_off(60 * DAY, monkeypatch, lambda: predict("leaps"))
        with_clock_off(60 * DAY + 2 * HOUR, monkeypatch, lambda: predict("is believed"))
        predict("awaited")
        with_clock_off(60 * DAY + 3 * HOUR, monkeypatch, lambda: predict("returns"))
        monitor.record_label("awaited", 1)
        assert (monitor.coverage().labelled, monitor.coverage().timed_out) == (1, 0)


def test_a_mistaken_search_does_not_read_as_no_misses(path):
    with sm.Monitor(path, sm.ConfusionMatrix()) as monitor:
        monitor.record_prediction(1, "ok")
        monitor.record_label(1, "fraud")
        assert monitor.rows(y_true="ok") == []
        with pytest.raises(ValueError, match="like 'fraud'"):
            monitor.rows(y_true=1, y_pred=0)
        with pytest.raises(ValueError, match="swap them"):
            monitor.rows(since="2024-03-02", until="2024-03-01")
