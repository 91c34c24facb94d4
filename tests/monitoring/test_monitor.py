import pickle
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stream_metrics as sm
from stream_metrics._monitoring import store

NOON, HOUR, DAY = 1_714_564_800, 3600, 86_400
FIXTURE = Path(__file__).parent.parent / "fixtures" / "monitor_v1.db"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a monitor?#%41.db"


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
    "window of slices": (lambda: window(by_shop(sm.ConfusionMatrix())), flag, flag),
    "slices of windows": (lambda: by_shop(window(sm.ScoreHistogram(max_bins=8))), flag, score),
}


@pytest.mark.parametrize("folds", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_any_order_with_replays_and_corrections_equals_counting_the_final_rows(
    case, folds, path, monkeypatch
):
    if folds:
        monkeypatch.setattr(store, "_FEWEST_CHANGES_TO_FOLD", 0)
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
                rows = [row if expected._slice_names else row[:3] for row in rows]
                for row in rows:
                    predictions.setdefault(row[0], row)
                monitor.record_predictions(*zip(*rows, strict=True)) if ids[
                    1:
                ] else monitor.record_prediction(*rows[0])
            if rng.random() < 0.1:
                monitor.flush()
    joined = predictions.keys() & labels.keys()
    for id in joined:
        _, y_pred, at, *by = predictions[id]
        place = ({"at": at} if expected._timed else {}) | ({"by": by[0]} if by else {})
        expected.update(labels[id], y_pred, **place)
    reopened = sm.Monitor(path, make())
    assert reopened.snapshot() == expected
    assert reopened.coverage() == (
        len(joined),
        len(predictions) - len(joined),
        0,
        len(labels) - len(joined),
        0,
    )


def test_ids_keep_their_type_and_every_digit(path):
    ids = [7, "7", 2**63, 2**63 + 1, "8000000000000000", -(2**100), "a\0b", "a\0c", "é"]
    with sm.Monitor(path, sm.ConfusionMatrix()) as monitor:
        monitor.record_predictions(ids, iter([1] * len(ids)))
        monitor.record_label(np.int16(7), 1)
        monitor.record_labels(np.array([2**63], np.uint64), [1])
        monitor.record_labels(np.array(["é"]), [1])
        monitor.record_labels(pd.Series(["a\0c"]), pd.Series([True]))
        assert monitor.coverage() == (4, 5, 0, 0, 0)


def test_sets_of_labels_that_can_be_read_only_once_are_kept(path):
    with sm.Monitor(path, sm.MultilabelConfusion()) as monitor:
        monitor.record_prediction(1, iter("ab"))
        monitor.record_label(1, iter("a"))
        monitor.record_predictions([2], [iter("a")])
        monitor.record_labels([2], [iter("a")])
    assert monitor.snapshot().precision(average=None) == {"a": 1, "b": 0}


def test_old_ids_are_dropped_and_their_replays_never_count(path):
    with sm.Monitor(path, sm.ConfusionMatrix(), max_wait="1d") as monitor:
        monitor.record_label("orphan", 1)
        monitor.record_predictions(["joined", "unlabelled"], [1, 1], at=NOON)
        monitor.record_label("joined", 1)
        monitor.record_prediction("edge", 1, at=NOON + DAY)
        assert monitor.coverage() == (1, 2, 0, 1, 0)
        monitor.record_prediction("new", 1, at=NOON + DAY + 1)
        monitor.record_prediction("orphan", 1, at=NOON + DAY)
    with sm.Monitor(path, sm.ConfusionMatrix(), max_wait=None) as monitor:
        monitor.record_prediction("joined", 1, at=NOON)
        monitor.record_labels(["joined", "unlabelled"], [1, 1])
        assert monitor.snapshot().n == 1 and monitor.coverage() == (1, 3, 1, 3, 1)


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


def test_the_file_stops_growing(path):
    sizes = []
    with sm.Monitor(path, sm.ConfusionMatrix(), max_wait="2d") as monitor:
        for day in range(60):
            ids = np.arange(1000) + day * 1000
            monitor.record_predictions(ids, ids % 2, at=NOON + day * DAY)
            monitor.record_labels(np.where(ids % 10, ids, -1 - ids), ids % 2)
            monitor.flush()
            sizes.append(path.stat().st_size)
        assert monitor.snapshot().n == 54_000
    assert sizes[-1] < 1.1 * sizes[14]


BAD_CALLS = [
    (lambda m: m.record_prediction(2, 0.7, by="a"), ValueError, "fraction"),
    (lambda m: m.record_prediction(2, "1", by="a"), ValueError, "text and numbers"),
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
    (lambda m: m.record_predictions([2, 3], [1, 1], by=["a"]), ValueError, "2 rows but shop"),
    (lambda m: m.record_predictions([2, 3], [1, 0.5], by="a"), ValueError, "Row 1: y_pred"),
    (lambda m: m.record_predictions([2, 3], [1, None], by="a"), ValueError, "Row 1: y_pred"),
    (lambda m: m.record_predictions([2, 3], [1, 1], [NOON, 4e9], "a"), ValueError, "Row 1.*future"),
    (lambda m: m.record_predictions([2, None], [1, 1], by="a"), ValueError, "Row 1: The id"),
    (lambda m: m.record_label(1, "yes"), ValueError, "text and numbers"),
    (lambda m: m.record_labels([1, 2], [0, None]), ValueError, "Row 1: y_true"),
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


def test_a_refused_first_call_does_not_settle_the_kind_of_labels(path):
    with sm.Monitor(path, by_shop(sm.ConfusionMatrix(), max_slices=1)) as monitor:
        with pytest.raises(ValueError, match="max_slices"):
            monitor.record_predictions([1, 2], ["x", "y"], by=["a", "b"])
        monitor.record_prediction(1, 1, by="a")
        assert monitor.coverage().pending == 1


@pytest.mark.parametrize(
    "template, first, second", [(sm.ConfusionMatrix(), 0, "0"), (sm.ScoreHistogram(), 0, -1)]
)
def test_labels_that_clash_with_another_writers_unwritten_ones_are_refused(template, first, second, path):
    with sm.Monitor(path, template) as one, sm.Monitor(path, template) as other:
        one.record_label(1, first)
        for _ in range(2):
            with pytest.raises(ValueError, match="labels"):
                other.record_label(2, second)
        other.record_label(2, first)
        other.record_predictions([1, 2], [1, 1])
    assert one.snapshot().n == 2


def test_writers_that_pass_max_slices_only_together_lose_nothing(path):
    template = by_shop(sm.ConfusionMatrix(), max_slices=1)
    with sm.Monitor(path, template) as one, sm.Monitor(path, template) as other:
        one._intake._slices(), other._intake._slices()  # Both look before either writes.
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


def run_sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute(statement)


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda path: run_sql(path, "PRAGMA user_version = 2"), "upgrade"),
        (lambda path: run_sql(path, "PRAGMA application_id = 0"), "another program"),
        (lambda path: path.write_text("id,y_pred\n" * 100), "not a Monitor's file"),
        (lambda path: None, "another template.*pos_label=0"),
    ],
)
def test_a_file_that_is_not_this_monitors_is_refused_and_left_untouched(spoil, message, path):
    sm.Monitor(path, sm.ConfusionMatrix()).close()
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        sm.Monitor(path, sm.ConfusionMatrix(pos_label=0))
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_misuse_is_named(path):
    with pytest.raises(TypeError, match="TimeWindow"):
        sm.Monitor(path, by_shop(sm.Rolling(sm.ConfusionMatrix(), 5)))
    with pytest.raises(OSError, match="folder"):
        sm.Monitor(path / "absent.db", sm.ConfusionMatrix())
    with sm.Monitor(path, sm.ConfusionMatrix()) as monitor, pytest.raises(TypeError, match="each process"):
        pickle.dumps(monitor)
    with pytest.raises(ValueError, match="closed"):
        monitor.record_label(1, 1)


def test_a_version_1_file_opens_and_goes_on(path):
    """It holds a folded state, changes with a correction, an id that waits for each half, and dropped ids."""
    shutil.copy(FIXTURE, path)
    with sm.Monitor(path, window(by_shop(sm.ConfusionMatrix(pos_label="fraud"))), max_wait="1d") as monitor:
        assert monitor.coverage() == (1001, 1, 1, 1, 1)
        assert monitor.snapshot().expired == 1000 and monitor.snapshot().total()["a"].counts() == (0, 1, 0, 0)
        monitor.record_label("waiting", "fraud")
        monitor.record_prediction(2**64, "ok", at=NOON, by="a")
        assert monitor.snapshot().total().total().counts() == (1, 1, 1, 0)
