"""The alarms that a monitor works out, and its verdict when labels are sampled, late, corrected or absent."""

import json
import time
from datetime import UTC, datetime

import numpy as np
import pytest
from pytest import approx

import stream_metrics as sm
from stream_metrics._inputs.labels import NO_ANSWER
from stream_metrics._monitoring.monitor import read

NOON, HOUR, DAY = 1_714_564_800, 3600, 86_400
MONDAY = 1_714_348_800
TEMPLATE = sm.Sliced(sm.ConfusionMatrix(pos_label="fraud"), by=("till", "shop"))


@pytest.fixture
def clock(monkeypatch):
    """Sets the clock to so many days after a Monday's start, and gives that time."""

    def set_to(days):
        monkeypatch.setattr(time, "time_ns", lambda: int((MONDAY + days * DAY) * 1e6) * 1000)
        return MONDAY + days * DAY

    set_to(0)
    return set_to


def recall(**options):
    return sm.Alarm("recall", below=0.9, **options)


def watched(path, alarm=None, template=None, mature_after="3d", **options):
    template = sm.ConfusionMatrix() if template is None else template
    return sm.Monitor(path, template, alarms={"a": alarm or recall()}, mature_after=mature_after, **options)


def trials(monitor):
    return monitor.alarms()["a"].to_dict()["trials"]


def verdict(monitor):
    return read(monitor).verdict


def doubts(monitor):
    return " ".join(verdict(monitor).doubts)


def live(monitor, clock, days, recall, labels, rows=1000, prevalence=0.2):
    """From a day's truth, predictions and lots, `labels` gives tuples of delay, mask, labels and weights."""
    rng, due = np.random.default_rng(0), {}
    for day in range(days):
        ids, true = rows * day + np.arange(rows), rng.random(rows) < prevalence
        pred = rng.random(rows) < np.where(true, recall(day) if callable(recall) else recall, 0.02)
        monitor.record_predictions(ids, pred, at=clock(day))
        for delay, chosen, label, w in labels(true, pred, rng.random(rows)):
            due.setdefault(day + delay, []).append(
                (ids[chosen], label[chosen], np.broadcast_to(w, rows)[chosen])
            )
        for some, label, w in due.pop(day, []):
            monitor.record_labels(some, label, w=w)
        monitor.flush()


def every_label(true, pred, lot):
    return [(1, lot < 1, true, 1)]


def audit(share, weighted=False):
    return lambda true, pred, lot: [
        (1, pred | (lot < share), true, np.where(pred, 1, 1 / share) if weighted else 1)
    ]


@pytest.mark.parametrize("flushes", [False, True])
def test_a_stored_alarm_equals_one_given_each_matured_time_as_a_block(flushes, path, clock):
    """Old blocks leave on the way, and a process without alarms= does the writing."""
    rng, expected = np.random.default_rng(0), recall(by="shop")
    watched(path, expected, TEMPLATE, "2d", max_wait="4d").close()
    with sm.Monitor(path, TEMPLATE) as monitor:
        for day in range(16):
            ids, by = (
                np.arange(90) + day * 90,
                {"till": rng.integers(2, size=90), "shop": ["a", 7, None] * 30},
            )
            flagged = np.where(rng.random(90) < 0.9, "fraud", "ok")
            monitor.record_predictions(ids, flagged, at=clock(day), by=by)
            monitor.record_labels(ids, ["fraud"] * 90)
            if day < 14:
                block = TEMPLATE.empty()
                block.update_many(["fraud"] * 90, flagged, by=by)
                expected.observe(block)
            if flushes:
                monitor.flush()
    ours, theirs = sm.Monitor(path).alarms()["a"].to_dict(), expected.to_dict()
    assert np.array(ours["evidence"]) == approx(np.array(theirs["evidence"]), rel=1e-9)
    assert (ours["keys"], ours["trials"]) == (theirs["keys"], 14 * 90)


def test_a_fall_fires_within_two_days_of_maturing_and_is_dated(path, clock):
    with watched(path) as monitor:
        live(monitor, clock, 14, lambda day: 0.95 if day < 8 else 0.7, every_label)
        at, since = (datetime.fromtimestamp(MONDAY + day * DAY, UTC) for day in (11, 8))
        assert monitor.events() == [{"kind": "fired", "alarm": "a", "by": {}, "at": at, "since": since}]
        assert verdict(monitor).standings["a"].slices == [({}, True, at, since)]


@pytest.mark.parametrize(
    "alarm, true_recall, labels, status, said",
    [
        (recall(), 0.95, lambda true, pred, lot: [(1, lot < 0.3, true, 1)], "ok", ""),
        (recall(), 0.79, audit(0.02), "doubt", "cannot tell what recall is"),
        (recall(), 0.79, audit(0), "doubt", "cannot tell what recall is"),
        (recall(max_weight=20), 0.5, audit(0.05, weighted=True), "alarm", ""),
        (recall(max_weight=20), 0.95, audit(0.05, weighted=True), "ok", ""),
        (
            recall(max_weight=19),
            0.5,
            audit(0.05, weighted=True),
            "doubt",
            "weight 20, over its max_weight of 19",
        ),
        (sm.Alarm("accuracy", below=0.97), 0.95, audit(0.02), "doubt", "unfair sample"),
        (sm.Alarm("accuracy", below=0.97), 0.95, audit(0), "doubt", "unfair sample"),
        (sm.Alarm("accuracy", below=0.995), 0.5, audit(0.1), "alarm", ""),
        (sm.Alarm("recall", above=0.97), 0.9, audit(0.02), "doubt", "unfair sample"),
        (sm.Alarm("precision", below=0.85), 0.95, audit(0), "ok", ""),
        (sm.Alarm("precision", below=0.97), 0.95, audit(0), "alarm", ""),
    ],
)
def test_labels_for_some_rows_only(alarm, true_recall, labels, status, said, file, clock):
    with watched(file, alarm) as monitor:
        live(monitor, clock, 12, true_recall, labels, rows=2000)
        assert verdict(monitor).status == status and said in doubts(monitor)


def test_one_slices_unfair_labels_are_a_doubt_though_the_whole_hides_them(file, clock):
    template = sm.Sliced(sm.ConfusionMatrix(), by="shop")
    ids, shop = np.arange(10_000), np.repeat(["big", "small"], [9700, 300])
    pred, true = ids % 5 == 0, (ids % 5 == 0) | (ids % 100 == 1)
    seen = (shop == "big") | pred | (ids % 20 == 2)
    with watched(file, recall(by="shop"), template) as monitor:
        monitor.record_predictions(ids, pred, at=clock(0), by=shop)
        monitor.record_labels(ids[seen], true[seen])
        monitor.record_labels([9701], [1])
        monitor.record_prediction("next", 1, at=clock(3), by="big")
        assert "cannot tell what recall is in shop 'small'" in doubts(monitor)


@pytest.mark.parametrize("late", ["misses", "hits"])
def test_labels_that_come_after_their_rows_have_matured_count_in_their_own_place(late, file, clock):
    def labels(true, pred, lot):
        is_late = true & (pred == (late == "hits"))
        return [(1, ~is_late, true, 1), (5, is_late, true, 1)]

    with watched(file) as monitor:
        live(monitor, clock, 16, 0.95, labels)
        assert not monitor.events()


def test_a_chargeback_corrects_the_evidence(path, clock):
    """A missed fraud counts as honest for ten days."""
    with watched(path) as monitor:
        live(
            monitor,
            clock,
            12,
            0.5,
            lambda true, pred, lot: [(0, lot < 1, true & pred, 1), (10, true, true, 1)],
        )
        assert [event["at"].timestamp() for event in monitor.events()] == [MONDAY + 10 * DAY]


def test_a_firing_outlasts_corrections_and_its_rows(file, clock):
    with watched(file, max_wait="4d") as monitor:
        live(monitor, clock, 5, 0.5, every_label)
        monitor.record_labels(range(5000), [0] * 5000)
        for day in range(5, 20):
            monitor.record_prediction(f"day {day}", 1, at=clock(day))
            monitor.flush()
        assert verdict(monitor).status == "alarm" and len(monitor.events()) == 1


def test_what_is_kept_does_not_grow_with_the_monitors_age(file, clock):
    with watched(
        file, recall(by="release"), sm.Sliced(sm.ConfusionMatrix(), by="release"), max_wait="9d"
    ) as monitor:
        sizes = []
        for day in range(60):
            monitor.record_predictions(ids := range(10 * day, 10 * day + 10), [1] * 10, at=clock(day), by=day)
            monitor.record_labels(ids, [1] * 10)
            sizes.append(len(monitor.alarms()["a"].to_dict()["keys"]))
        assert max(sizes[30:]) == max(sizes[:30]) < 16 and trials(monitor) == 570


def test_an_unfair_audit_leaves_no_evidence_behind_once_it_is_mended(file, clock):
    days = iter(range(24))
    with watched(file, sm.Alarm("accuracy", below=0.97), max_wait="9d") as monitor:
        live(monitor, clock, 24, 0.95, lambda *day: (audit(0.02) if next(days) < 6 else every_label)(*day))
        assert verdict(monitor).status == "ok"


def test_a_thin_audit_fires_no_false_alarm_as_its_days_are_let_go(file, clock):
    """A day by itself has too few rows to show that its labels are unfair."""
    with watched(file, sm.Alarm("accuracy", below=0.9), max_wait="20d") as monitor:
        for day in range(40):
            monitor.record_predictions(range(30 * day, 30 * day + 30), [1] * 2 + [0] * 28, at=clock(day))
            monitor.record_labels([30 * day, 30 * day + 1], [1, 0])
            monitor.flush()
        assert verdict(monitor).status == "doubt"


def test_blocks_of_a_day_keep_corrections_in_place_and_an_outage_in_sight(file, clock):
    with watched(file, max_wait="60d") as monitor:
        ids, at = np.arange(50 * 480), clock(50) - 180 * np.arange(50 * 480)
        monitor.record_predictions(ids, ids % 20 > 0, at=at)
        monitor.record_labels(ids, [1] * len(ids))
        before = trials(monitor)
        monitor.record_labels(ids[-1000:], [0] * 1000)
        assert trials(monitor) == before - 1000 and verdict(monitor).status == "ok"
        clock(50.2)
        assert "Predictions have stopped" in doubts(monitor)


def test_a_heavy_label_blinds_an_alarm_until_it_is_corrected_or_dropped(file, clock):
    with watched(file, max_wait="4d") as monitor:
        live(monitor, clock, 5, 0.95, every_label)
        for w, blind in [(2, True), (1, False), (3, True)]:
            monitor.record_label(4000, 1, w=w)
            assert verdict(monitor).standings["a"].blind == blind == ("max_weight" in doubts(monitor))
        for day in range(5, 11):
            monitor.record_prediction(f"day {day}", 1, at=clock(day))
            monitor.flush()
        assert not verdict(monitor).standings["a"].blind


def test_what_a_row_is_worth_does_not_reach_an_alarm(file, clock):
    with watched(file) as monitor:
        monitor.record_predictions(range(100), [0] + [1] * 99, at=clock(0), w=[1e6] + [1] * 99)
        monitor.record_labels(range(100), [1] * 100)
        monitor.record_prediction("next", 1, at=clock(3))
        assert verdict(monitor).status == "ok" and trials(monitor) == 100


@pytest.mark.parametrize(
    "served, labelled, said",
    [
        (lambda day, shop: True, lambda day, shop, pred: True, ""),
        (lambda day, shop: day % 7 < 5, lambda day, shop, pred: True, ""),
        (lambda day, shop: shop == "a" or day % 7 == 2, lambda day, shop, pred: True, ""),
        (
            lambda day, shop: day < 16,
            lambda day, shop, pred: True,
            "Predictions have stopped since 2024-05-14",
        ),
        (
            lambda day, shop: shop == "a" or day < 9,
            lambda day, shop, pred: True,
            "Predictions have stopped in shop 'b'",
        ),
        (lambda day, shop: True, lambda day, shop, pred: day < 8, "made after 2024-05-06"),
        (
            lambda day, shop: True,
            lambda day, shop, pred: shop == "a" or day < 8,
            "Labels have stopped in shop 'b'",
        ),
        (lambda day, shop: True, lambda day, shop, pred: shop == "a", "Labels have stopped in shop 'b'"),
        (lambda day, shop: True, lambda day, shop, pred: pred or day < 14, "for the rows predicted 0"),
        (lambda day, shop: True, lambda day, shop, pred: False, "No prediction that has matured has a label"),
    ],
)
def test_silence_is_a_doubt_unless_it_is_usual(served, labelled, said, file, clock):
    """Three weeks of office hours, read at the end of the last Sunday."""
    with watched(file, template=sm.Sliced(sm.ConfusionMatrix(), by="shop")) as monitor:
        for day, shop, pred in np.ndindex(21, 2, 2):
            if served(day, shop := "ab"[shop]):
                ids, at = (
                    [f"{day}{shop}{pred}-{i}" for i in range(40)],
                    clock(day + 0.7) - np.arange(40) * 720,
                )
                monitor.record_predictions(ids, [pred] * 40, at=at, by=shop)
                if labelled(day, shop, pred):
                    monitor.record_labels(ids, [pred] * 40)
                monitor.flush()
        clock(21)
        assert said in doubts(monitor) and len(verdict(monitor).doubts) == bool(said)
        monitor.reset_alarm("a")
        assert (said in doubts(monitor)) == ("shop" not in said)


@pytest.mark.parametrize("stop, status", [(20, "ok"), (8, "doubt")])
def test_chargebacks_that_stop_are_a_doubt_though_every_row_has_a_label(stop, status, file, clock):
    days = iter(range(20))

    def labels(true, pred, lot):
        return [(0, lot < 1, lot > 1, 1), (1, true & (next(days) < stop), true, 1)]

    with watched(file) as monitor:
        live(monitor, clock, 20, 0.95, labels)
        assert verdict(monitor).status == status
        assert ("No row that counts towards recall has come since" in doubts(monitor)) == (status == "doubt")


def test_chargebacks_that_stopped_long_ago_stay_a_doubt(file, clock):
    with watched(file, max_wait="4d") as monitor:
        for day in range(30):
            ids, fraud = np.arange(100) + 100 * day, (np.arange(100) < 10) & (day < 8)
            monitor.record_predictions(ids, fraud, at=clock(day))
            monitor.record_labels(ids, fraud)
            assert day < 14 or "that counts towards recall" in doubts(monitor)


def test_one_alarms_reset_hides_no_outage_of_labels_from_another(file, clock):
    alarms, template = {"a": recall(), "b": recall()}, sm.Sliced(sm.ConfusionMatrix(), by="shop")
    with sm.Monitor(file, template, alarms=alarms, mature_after="1d") as monitor:
        for day in range(12):
            ids = range(100 * day, 100 * day + 100)
            monitor.record_predictions(ids, [1] * 100, at=clock(day), by=["x"] * 50 + ["y"] * 50)
            monitor.record_labels(labelled := ids[: 100 if day < 5 else 50], [1] * len(labelled))
            monitor.flush()
        for name in alarms:
            assert "Labels have stopped in shop 'y'" in doubts(monitor)
            monitor.reset_alarm(name)
        assert "stopped" not in doubts(monitor)


def test_history_loaded_in_two_sittings_hides_no_stop(file, clock):
    with watched(file, max_wait="60d") as monitor:
        for sitting, ids in enumerate(np.arange(40 * 96).reshape(2, -1)):
            monitor.record_predictions(ids, [1] * len(ids), at=MONDAY - 40 * DAY + 900 * ids)
            monitor.record_labels(ids, [1] * len(ids))
            monitor.flush()
            clock(0.1 * (sitting + 1))
        assert verdict(monitor).status == "ok"
        clock(2)
        assert "Predictions have stopped" in doubts(monitor)


def test_a_slice_that_a_thin_audit_has_missed_is_no_doubt(file, clock):
    ids, shop = np.arange(20_100), np.repeat(["big", "small"], [20_000, 100])
    pred = ids % 5 == 0
    seen = pred | (ids % 50 == 1) & (shop == "big")
    with watched(
        file, recall(by="shop", max_weight=40), sm.Sliced(sm.ConfusionMatrix(), by="shop")
    ) as monitor:
        monitor.record_predictions(ids, pred, at=clock(0), by=shop)
        monitor.record_labels(ids[seen], pred[seen], w=np.where(pred, 1, 40)[seen])
        monitor.record_prediction("next", 1, at=clock(3), by="big")
        assert verdict(monitor).status == "ok"


@pytest.mark.parametrize("pos_label, status", [("froud", "doubt"), ("fraud", "alarm")])
def test_a_misspelt_positive_class_makes_no_row_a_true_negative(pos_label, status, file, clock):
    with watched(file, sm.Alarm("fpr", above=0.05, pos_label=pos_label)) as monitor:
        monitor.record_predictions(range(100), ["fraud", "ok"] * 50, at=clock(0))
        monitor.record_labels(range(100), ["ok"] * 100)
        monitor.record_prediction("next", "ok", at=clock(3))
        assert verdict(monitor).status == status and ("'froud'" in doubts(monitor)) == (status == "doubt")


def test_misses_that_are_labelled_in_another_type_are_a_doubt_however_rare_fraud_is(file, clock):
    with watched(file) as monitor:
        monitor.record_predictions(range(5000), [1] * 50 + [0] * 4950, at=clock(0))
        monitor.record_labels(range(4950), [1] * 50 + [0] * 4900)
        monitor.record_labels(range(4950, 5000), ["1"] * 50)
        monitor.record_prediction("next", 1, at=clock(3))
        assert verdict(monitor).status == "doubt" and "passes over the labels '1'" in doubts(monitor)
        monitor.record_labels(range(50, 100), [1] * 50)
        assert verdict(monitor).status == "alarm"


@pytest.mark.parametrize("hours, behind", [(1, 6), (24, 96)])
def test_a_job_that_always_runs_behind_is_no_outage(hours, behind, file, clock):
    with watched(file, mature_after="1d") as monitor:
        for turn in range(9 * 24 // hours):
            ids, end = range(24 * turn, 24 * turn + 24), clock((turn * hours + behind) / 24) - behind * HOUR
            monitor.record_predictions(ids, [1] * 24, at=end - np.arange(24) * hours * 150)
            monitor.record_labels(ids, [1] * 24)
            monitor.flush()
        clock(((turn + 0.9) * hours + behind) / 24)
        assert verdict(monitor).status == "ok"


def test_rare_positives_are_no_doubt_in_a_short_window(file, clock):
    window = sm.TimeWindow(sm.ConfusionMatrix(), span="1h", step="1h")
    with watched(file, template=window, mature_after="1h", max_wait="3d") as monitor:
        for day in range(20):
            ids = np.arange(100) + 100 * day
            monitor.record_predictions(ids, ids % 200 == 50, at=clock(day) - np.arange(100) * 864)
            monitor.record_labels(ids, ids % 200 == 50)
            assert verdict(monitor).status == "ok"


@pytest.mark.parametrize("template", [None, sm.TimeWindow(sm.ConfusionMatrix(), span="5d", step="1d")])
def test_a_long_past_of_fair_labels_hides_no_audit_that_has_just_begun(template, file, clock):
    with watched(file, template=template, mature_after="1d", max_wait=None) as monitor:
        ids = np.arange(100, 20_100) * 1000
        monitor.record_predictions(ids, ids % 5000 == 0, at=clock(0) - np.linspace(100, 1, 20_000) * DAY)
        monitor.record_labels(ids, (ids % 5000 == 0) | (ids % 100_000 == 1000))
        live(monitor, clock, 4, 0.95, audit(0.2), rows=200)
        assert "cannot tell what recall is" in doubts(monitor)


def test_neither_the_first_weekend_nor_a_nightly_job_is_an_outage(tmp_path, clock):
    office, nightly = (watched(tmp_path / name, mature_after="1d") for name in ("office.db", "nightly.db"))
    with office, nightly:
        for day in range(11):
            ids, now = range(96 * day, 96 * day + 96), clock(day + 0.7)
            for monitor, at in [
                (nightly, now - DAY - np.arange(96) * 900),
                (office, now - np.arange(96) * 300),
            ][: 1 + (day % 7 < 5)]:
                monitor.record_predictions(ids, [1] * 96, at=at)
                monitor.record_labels(ids, [1] * 96)
                monitor.flush()
            clock(day + 1.35)
            assert day < 2 or verdict(office).status == verdict(nightly).status == "ok"


def test_a_service_that_has_stopped_is_judged_all_the_same(path, clock):
    with watched(path) as monitor:
        monitor.record_predictions(range(100), [0, 1] * 50, at=MONDAY - 20 * DAY)
        monitor.record_labels(range(100), [1] * 100)
        assert verdict(monitor).status == "doubt" and "No prediction has matured" in doubts(monitor)
    clock(3)
    assert verdict(sm.Monitor(path)).status == "alarm"


def test_a_short_wait_is_not_held_up_by_the_rest_of_the_hour(file, clock):
    with watched(file, mature_after="1m") as monitor:
        monitor.record_predictions(range(1200), [0, 1] * 600, at=clock(120 / DAY) - np.arange(1200) / 10)
        monitor.record_labels(range(1200), [1] * 1200)
        assert verdict(monitor).status == "alarm" and 550 < trials(monitor) <= 600


def test_an_alarm_resumes_by_its_name_and_is_rearmed_for_every_process(path):
    with sm.Monitor(path, sm.ConfusionMatrix()) as monitor:
        monitor.record_predictions(range(100), [0] * 100, at=[NOON - DAY] * 40 + [NOON] * 60)
        monitor.record_labels(range(100), [1] * 100)
    with watched(path, mature_after="1h") as monitor:
        monitor.record_prediction("next", 1, at=NOON + HOUR)
    monitor = watched(path, mature_after="1h")
    assert monitor.alarms()["a"].fired and trials(monitor) == 60  # Those that matured after it came.
    sm.Monitor(path).reset_alarm("a")
    assert monitor.alarms() == {"a": recall()} and "since it was added or reset" in doubts(monitor)
    assert [event["kind"] for event in monitor.events()] == ["fired", "reset"]
    with pytest.raises(ValueError, match="no alarm 'b'; name one of 'a'"):
        monitor.reset_alarm("b")
    with pytest.raises(ValueError, match=r"stored with false_alarm=0\.01, not 0\.1"):
        watched(path, recall(false_alarm=0.1))
    with pytest.raises(ValueError, match="raise max_wait"):
        sm.Monitor(path, sm.ConfusionMatrix(), max_wait="1h")


def test_a_correction_finds_its_block_after_mature_after_has_changed(file, clock):
    with watched(file, mature_after="1h") as monitor:
        monitor.record_predictions(range(100), [0] * 100, at=clock(0.04))
        monitor.record_labels(range(100), [1] * 100)
    with watched(file, mature_after="10m") as monitor:
        monitor.record_labels(range(100), [0] * 100)
        monitor.record_prediction("next", 1, at=clock(0.048))
        assert not monitor.alarms()["a"].fired and "has judged no row yet" in doubts(monitor)


@pytest.mark.parametrize(
    "template, pred, fires",
    [
        (sm.ConfusionMatrix(), "error", True),
        (sm.ConfusionMatrix(), -1, True),
        (sm.ConfusionMatrix(unanswered="?"), "?", True),
        (sm.ConfusionMatrix(missing="skip"), None, False),
    ],
)
def test_a_prediction_that_is_no_answer_is_a_miss_unless_it_is_skipped(template, pred, fires, file, clock):
    with watched(file, template=template) as monitor:
        for id in range(300):
            monitor.record_prediction(id, 1 if id < 100 else pred, at=clock(0))
        monitor.record_labels(range(300), [1] * 300)
        monitor.flush()
        clock(3)
        assert monitor.alarms()["a"].fired == fires


def test_stray_and_ignored_labels_are_passed_over(file, clock):
    with watched(file, sm.Alarm("precision", below=0.9), sm.ConfusionMatrix(ignore=9)) as monitor:
        monitor.record_predictions(range(300), [1] * 300, at=clock(0))
        for id, label in enumerate([-1, "1", 2] + [9] * 97 + [0] * 2 + [1] * 198):
            monitor.record_label(id, label)
        monitor.record_prediction("next", 1, at=clock(3))
        assert trials(monitor) == 200 and verdict(monitor).status == "ok"


@pytest.mark.parametrize(
    "template, options, message",
    [
        (sm.ConfusionMatrix(), {"alarms": {"a": recall()}}, "need mature_after"),
        (sm.ConfusionMatrix(), {"alarms": [recall()], "mature_after": "1d"}, "by name"),
        (
            sm.ConfusionMatrix(),
            {"alarms": {"a": recall()}, "mature_after": "3d", "max_wait": "3d"},
            "not shorter",
        ),
        (sm.ConfusionMatrix(), {"alarms": {"a": recall(by="shop")}, "mature_after": "1d"}, "sliced by"),
        (sm.ScoreHistogram(), {"alarms": {"a": recall()}, "mature_after": "1d"}, "predicted label"),
        (None, {"alarms": {"a": recall()}, "mature_after": "1d"}, "template too"),
    ],
)
def test_alarms_that_could_not_work_are_refused_before_a_file_is_made(template, options, message, file):
    with pytest.raises((TypeError, ValueError), match=message):
        sm.Monitor(file, template, **options)
    assert not file.exists()


@pytest.mark.parametrize("pos_label, said", [(None, "pos_label="), ("Fraud", "typo")])
def test_an_alarm_that_could_never_fire_is_refused_or_shown_as_blind(pos_label, said, file):
    with pytest.raises(ValueError, match=f"never fire.*{said}"):
        watched(file, recall(pos_label=pos_label), sm.ConfusionMatrix(["ok", "fraud"]))
    with watched(file, recall(pos_label=pos_label)) as monitor:
        assert not verdict(monitor).standings["a"].blind
        monitor.record_predictions([1, 2], ["ok", "ok"])
        monitor.record_labels([1, 2], ["ok", "fraud"])
        assert verdict(monitor).standings["a"].blind and said in doubts(monitor)


@pytest.mark.parametrize(
    "alarm, pred, labels, blind",
    [
        (recall(pos_label="fraud"), "ok", ["ok", "refund"], False),
        (recall(pos_label="1"), 1, ["1", "0"], True),
        (sm.Alarm("accuracy", below=0.9), 1, ["1", "0"], True),
    ],
)
def test_labels_of_another_type_blind_an_alarm_and_a_rare_class_does_not(alarm, pred, labels, blind, file):
    with watched(file, alarm) as monitor:
        monitor.record_predictions([1, 2], [pred] * 2)
        monitor.record_labels([1, 2], labels)
        assert verdict(monitor).standings["a"].blind == blind == ("text and numbers" in doubts(monitor))


@pytest.mark.parametrize("no_answer", ["abstain", -9])
@pytest.mark.parametrize("missing", ["raise", "skip"])
def test_unanswered_rows_without_a_score_are_served_and_raise_no_doubt(no_answer, missing, file, clock):
    template = sm.Sliced(sm.Evaluation(sm.ConfusionMatrix(unanswered=no_answer, missing=missing)), by="shop")
    pred, score = [1, 1, 0, no_answer] * 500, [0.9, 0.8, 0.1, None] * 500
    with watched(file, sm.Alarm("recall", below=0.5), template) as monitor:
        monitor.record_predictions(range(2000), pred, score=score, at=clock(0), by="a")
        monitor.record_prediction(2000, no_answer, score=None, by="b")
        monitor.record_labels(range(1000), [1, 1, 0, 1] * 250)
        monitor.flush()
        clock(4)
        served, report = monitor.predictions(), json.loads(monitor.report(format="json"))
    assert served.pooled().n == 2001 and served.pooled().selection_rate() == 1000 / 2001
    assert sm.from_dict(served.to_dict()) == served
    assert report["metrics"]["recall"] == approx(2 / 3)


def test_predictions_count_an_unscored_row_alike_one_by_one_and_in_a_batch():
    rows = [(1, 0.9), (NO_ANSWER, None), (NO_ANSWER, 0.5), (0, None), (NO_ANSWER, None)]
    singly, batched = sm.Predictions(missing="skip"), sm.Predictions(missing="skip")
    for pred, score in rows:
        singly.update(y_pred=pred, score=score)
    batched.update_many(y_pred=[pred for pred, _ in rows], score=[score for _, score in rows])
    assert singly == batched and (batched.n, batched.skipped) == (4, 1)
    singly.update(y_pred=NO_ANSWER, score=0.5)
    singly.revert(y_pred=NO_ANSWER, score=0.5)
    assert singly == batched
