"""The alarms that a monitor stores and feeds, on both stores."""

import numpy as np
import pytest

import stream_metrics as sm
from stream_metrics.prometheus import Collector

NOON, HOUR, DAY = 1_714_564_800, 3600, 86_400
TEMPLATE = sm.Sliced(sm.ConfusionMatrix(pos_label="fraud"), by=("till", "shop"))


def recall(**options):
    return sm.Alarm("recall", below=0.9, **options)


def trials(monitor):
    return monitor.alarms()["recall"].to_dict()["trials"]


@pytest.mark.parametrize("flushes", [False, True])
def test_a_stored_alarm_equals_one_given_each_matured_time_as_a_block(flushes, path):
    """Ids are dropped and used again on the way, and a process without alarms= does the writing."""
    rng, expected = np.random.default_rng(0), recall(by="shop")
    sm.Monitor(path, TEMPLATE, max_wait="4d", alarms={"recall": expected}, mature_after="2d").close()
    with sm.Monitor(path, TEMPLATE, max_wait="3d") as monitor:
        for day in range(12):
            ids, by = (
                np.arange(90) + day % 6 * 90,
                {"till": rng.integers(2, size=90), "shop": ["a", 7, None] * 30},
            )
            flagged = np.where(rng.random(90) < np.tile([0.95, 0.6, 0.95], 30), "fraud", "ok")
            monitor.record_predictions(ids, flagged, at=NOON + day * DAY, by=by)
            monitor.record_labels(ids, ["fraud"] * 90)
            if day < 10:
                block = TEMPLATE.empty()
                block.update_many(["fraud"] * 90, flagged, by=by)
                expected.observe(block)
            if flushes:
                monitor.flush()
    assert sm.Monitor(path).alarms() == {"recall": expected} and expected.fired_in == [7]


def test_a_late_label_is_fed_as_it_comes_and_a_late_correction_is_not(path):
    with sm.Monitor(path, sm.ConfusionMatrix(), alarms={"recall": recall()}, mature_after="1d") as monitor:
        monitor.record_predictions(["early", "corrected in time", "late"], [1] * 3, at=NOON)
        monitor.record_labels(["early", "corrected in time"], [0, 0])
        assert trials(monitor) == 0
        monitor.record_label("corrected in time", 1)
        monitor.record_prediction("next", 1, at=NOON + DAY)
        assert trials(monitor) == 1
        monitor.record_labels(["early", "late", "late"], [1, 1, 1])
        assert trials(monitor) == 2 and monitor.snapshot().counts().tp == 3


def test_an_alarm_resumes_by_its_name_and_is_rearmed_for_every_process(path):
    with sm.Monitor(path, sm.ConfusionMatrix()) as monitor:
        monitor.record_predictions(range(100), [0] * 100, at=[NOON - DAY] * 40 + [NOON] * 60)
        monitor.record_labels(range(100), [1] * 100)
    options = {"alarms": {"recall": recall()}, "mature_after": "1h"}
    with sm.Monitor(path, sm.ConfusionMatrix(), **options) as monitor:
        monitor.record_prediction("next", 1, at=NOON + HOUR)
    monitor = sm.Monitor(path, sm.ConfusionMatrix(), **options)
    assert monitor.alarms()["recall"].fired and trials(monitor) == 60  # Those that matured after it came.
    sm.Monitor(path).reset_alarm("recall")
    assert monitor.alarms() == {"recall": recall()}
    with pytest.raises(ValueError, match="no alarm 'recal'; name one of 'recall'"):
        monitor.reset_alarm("recal")
    with pytest.raises(ValueError, match=r"stored with false_alarm=0\.01, not 0\.1"):
        sm.Monitor(path, sm.ConfusionMatrix(), alarms={"recall": recall(false_alarm=0.1)}, mature_after="1h")
    with pytest.raises(ValueError, match="raise max_wait"):
        sm.Monitor(path, sm.ConfusionMatrix(), max_wait="1h")


def test_a_row_that_an_alarm_cannot_take_stops_neither_it_nor_the_write(file, caplog):
    with sm.Monitor(file, sm.ConfusionMatrix(), alarms={"recall": recall()}, mature_after="1h") as monitor:
        monitor.record_predictions(range(6), [1, 1, 1, 0, 1, 1], at=[*(NOON + np.arange(5)), NOON + DAY])
        for id, label in enumerate([-1, "1", 2, 1, 1]):
            monitor.record_label(id, label)
        assert trials(monitor) == 2 and "passes over some rows" in caplog.text


@pytest.mark.parametrize(
    "template, options, message",
    [
        (sm.ConfusionMatrix(), {"alarms": {"a": recall()}}, "need mature_after"),
        (sm.ConfusionMatrix(), {"alarms": [recall()], "mature_after": "1d"}, "by name"),
        (sm.ConfusionMatrix(), {"alarms": {"a": recall()}, "mature_after": "30d"}, "not shorter"),
        (sm.ConfusionMatrix(), {"alarms": {"a": recall(by="shop")}, "mature_after": "1d"}, "sliced by"),
        (sm.ScoreHistogram(), {"alarms": {"a": recall()}, "mature_after": "1d"}, "predicted label"),
        (None, {"alarms": {"a": recall()}, "mature_after": "1d"}, "without a template"),
    ],
)
def test_alarms_that_could_not_work_are_refused_before_a_file_is_made(template, options, message, file):
    with pytest.raises((TypeError, ValueError), match=message):
        sm.Monitor(file, template, **options)
    assert not file.exists()


@pytest.mark.parametrize("scored", [False, True])
def test_an_alarm_gets_the_rows_that_the_counts_get(scored, path):
    """Scores set a label of -1 aside, while a bare matrix takes it for a class."""
    template = sm.Evaluation() if scored else sm.ConfusionMatrix()
    alarms = {"precision": sm.Alarm("precision", below=0.9)}
    with sm.Monitor(path, template, alarms=alarms, mature_after="1h") as monitor:
        for day, (truth, pred) in enumerate([([0, 1] * 500,) * 2, ([-1] * 100, [1] * 100), ([1], [1])]):
            ids, scores = 1000 * day + np.arange(len(pred)), {"score": [0.5] * len(pred)} if scored else {}
            monitor.record_predictions(ids, pred, at=NOON + day * DAY, **scores)
            monitor.record_labels(ids, truth)
        assert monitor.alarms()["precision"].fired != scored and monitor.health()["refused"] == 100 * scored


@pytest.mark.parametrize("pos_label, said", [(None, "pos_label="), ("Fraud", "typo")])
def test_an_alarm_that_could_never_fire_is_refused_or_shown_as_blind(pos_label, said, path):
    options = {"alarms": {"recall": recall(pos_label=pos_label)}, "mature_after": "1h"}
    with pytest.raises(ValueError, match=f"never fire.*{said}"):
        sm.Monitor(path, sm.ConfusionMatrix(["ok", "fraud"]), **options)
    with sm.Monitor(path, sm.ConfusionMatrix(), **options) as monitor:

        def blind():
            families = Collector({"m": monitor}).collect()
            return [s.value for family in families for s in family.samples if s.name.endswith("alarm_blind")]

        assert blind() == [0]
        monitor.record_predictions([1, 2], ["ok", "ok"])
        monitor.record_labels([1, 2], ["ok", "fraud"])
        assert blind() == [1]


@pytest.mark.parametrize("pos_label, labels", [("fraud", ["ok", "refund"]), (None, [0, 1] * 100 + [2])])
def test_neither_a_rare_class_nor_a_stray_blinds_an_alarm(pos_label, labels):
    matrix = sm.ConfusionMatrix()
    matrix.update_many(labels, labels)
    assert recall(pos_label=pos_label)._objection(matrix) is None
