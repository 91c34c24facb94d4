"""What each release stored opens whole, and goes on."""

import io
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import stream_metrics as sm
from stream_metrics._inputs.batch import Row
from stream_metrics._state.seam import seam

NOON, DAY = 1_714_564_800, 86_400
FIXTURES = Path(__file__).parent.parent / "fixtures"
TEMPLATE = sm.TimeWindow(sm.Sliced(sm.ConfusionMatrix(pos_label="fraud"), by="shop"), span="3h", step="1h")


def run_sql(file, statement):
    with closing(sqlite3.connect(file, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def check_fixture(monitor):
    """It has packed and logged rows, a correction, an id that waits for each half, and dropped ids."""
    assert monitor.coverage() == (1001, 1, 1, 1, 1)
    assert monitor.snapshot().expired == 1000 and monitor.snapshot().total()["a"].counts() == (0, 1, 0, 0)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_file_of_each_version_opens_and_goes_on(version, file):
    shutil.copy(fixture := FIXTURES / f"monitor_v{version}.db", file)
    check_fixture(sm.Monitor(file))
    with pytest.raises(ValueError):
        sm.Monitor(file).reset_alarm("absent")
    assert file.read_bytes() == fixture.read_bytes()
    with sm.Monitor(file, TEMPLATE, max_wait="1d") as monitor:
        check_fixture(monitor)
        assert seam(monitor.predictions()).rows == 2  # Those of the ids that version 1 still held.
        [(joined,)] = run_sql(
            file, "SELECT id FROM sm_default_ids WHERE era AND keys = '[\"a\"]' ORDER BY -at LIMIT 1"
        )
        monitor.record_labels(["waiting", joined], ["fraud", "fraud"])
        monitor.record_prediction(2**64, "ok", at=NOON, by="a")
        assert monitor.snapshot().total().total().counts() == (2, 0, 1, 0)


def test_version_2_keeps_scores_alarms_and_named_monitors(file):
    """Rows 0 to 49 are packed, and the rest are logged."""
    shutil.copy(FIXTURES / "monitor_v2.db", file)
    ids, expected = np.arange(60), sm.Sliced(sm.Evaluation(scores=sm.ScoreHistogram(max_bins=8)), by="k")
    expected.update_many(ids % 3 > 0, ids >= 50, score=ids / 60, by=ids % 2)
    monitor = sm.Monitor(file, name="scores")
    assert monitor.snapshot() == expected and monitor.predictions().total().counts() == {0: 50, 1: 10}
    assert monitor.alarms()["recall"].fired_in == [0, 1]


def test_a_version_1_file_that_a_fast_clock_had_stopped_counts_again(file):
    shutil.copy(FIXTURES / "monitor_v1.db", file)
    ahead, spoiled = time.time_ns() // 1000 + 40 * DAY * 10**6, TEMPLATE.empty()
    seam(spoiled).add_row(Row({"y_true": "ok", "y_pred": "ok"}, 1.0, ahead, {"shop": "a"}), capped=False)
    run_sql(file, f"UPDATE counts SET state = '{json.dumps(spoiled.to_dict())}'")
    run_sql(file, f"UPDATE monitor SET horizon = {ahead - DAY * 10**6}")
    with sm.Monitor(file, TEMPLATE) as monitor:
        monitor.record_prediction("new", "fraud", by="a")
        monitor.record_label("new", "fraud")
        assert monitor.snapshot().total()["a"].counts() == (1, 0, 0, 0)


def test_version_3_keeps_weights_and_events(file):
    """Rows 0 to 49 are packed, and the rest are logged."""
    shutil.copy(FIXTURES / "monitor_v3.db", file)
    ids, expected = np.arange(60), sm.ConfusionMatrix()
    expected.update_many(ids % 3 > 0, ids >= 50, (ids + 1) / 4 * (1 + ids % 2))
    monitor = sm.Monitor(file, name="weights")
    assert monitor.snapshot() == expected and monitor.rows(limit=1)[0]["w"] == 30
    assert [event["kind"] for event in monitor.events()] == ["fired", "reset"]


KILLED = """
import os, sys, stream_metrics as sm
from stream_metrics._monitoring.database import Database
run, template = Database.run, sm.Monitor(sys.argv[1]).snapshot().empty()
def die_after(self, query, *values):
    if "://" not in sys.argv[1]:
        run(self, "PRAGMA cache_size = 1")  # So that the file itself is half rewritten.
    rows = run(self, query, *values)
    return os.kill(os.getpid(), 9) if sys.argv[2] in query else rows
Database.run = die_after
sm.Monitor(sys.argv[1], template)
"""


def is_killed_at(statement, path):
    return subprocess.run([sys.executable, "-c", KILLED, path, statement], timeout=120).returncode == -9


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize(
    "version, statement",
    [(1, "INSERT INTO {p}ids"), (1, "DROP TABLE changes"), (2, "SET token"), (2, "INSERT INTO {p}documents")],
)
def test_a_kill_during_the_migration_leaves_the_old_version_whole(version, statement, file):
    shutil.copy(FIXTURES / f"monitor_v{version}.db", file)
    assert is_killed_at(statement, file) and run_sql(file, "PRAGMA user_version") == [(version,)]
    assert run_sql(file, "PRAGMA integrity_check") == [("ok",)]
    check_fixture(sm.Monitor(file, TEMPLATE))


@pytest.fixture
def running(tmp_path, require):
    """Gives the options with which a subprocess imports an earlier release."""

    def options(release):
        command = [require(program="git"), "archive", release, "stream_metrics"]
        if (archive := subprocess.run(command, cwd=FIXTURES.parent.parent, capture_output=True)).returncode:
            pytest.skip("needs the project's git history")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as package:
            package.extractall(tmp_path, filter="data")
        released = {"PYTHONPATH": str(tmp_path), "STREAM_METRICS_BACKEND": "numpy"}
        return {"cwd": tmp_path, "env": os.environ | released, "text": True, "stdin": -1, "stdout": -1}

    return options


SETS_A_ROW_ASIDE = """
import sys, time, stream_metrics as sm
from stream_metrics._monitoring import series
series._FEWEST_ROWS_TO_PACK, series._BYTES_A_ROW = 0, 10**9
with sm.Monitor(sys.argv[1], sm.TimeWindow(sm.ConfusionMatrix(), span="7d", step="1d")) as monitor:
    monitor.record_prediction("stray", 1, at=time.time() - int(sys.argv[2]) * 86_400)
    monitor.record_label("stray", "1")
    monitor.record_predictions(range(10), [1] * 10)
    monitor.record_labels(range(10), [1] * 10)
"""


@pytest.mark.parametrize("age, code", [(2, 3), (20, 0)])
def test_a_row_that_version_2_set_aside_and_packed_fails_a_gate_inside_the_window(age, code, file, running):
    subprocess.run([sys.executable, "-c", SETS_A_ROW_ASIDE, file, str(age)], check=True, **running("7b8c0af"))
    assert run_sql(file, "SELECT kind FROM sm_default_counts WHERE refused") == [("packed",)]
    gate = [sys.executable, "-m", "stream_metrics", "show", file, "--require", "rows>0"]
    assert subprocess.run(gate, capture_output=True).returncode == code


RELEASED = """
import os, sys, time, stream_metrics as sm
monitor = sm.Monitor(sys.argv[1], sm.ConfusionMatrix(), max_wait=eval(sys.argv[2]))
monitor.record_predictions(range(10), [1, 0] * 5, at=[time.time() - 10 * 86_400 * id for id in range(10)])
monitor.record_labels(range(6), [1] * 6)
print(monitor.snapshot().n, flush=True)
input()
monitor.record_labels(range(10), [0] * 10)
monitor.record_prediction(10, 1)
for call in (monitor.flush, monitor.snapshot, lambda: sm.Monitor(sys.argv[1], sm.ConfusionMatrix())):
    try:
        call()
    except (OSError, ValueError):
        print("refused", flush=True)
os._exit(0)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize(
    "release, path, max_wait",
    [("d4d1932", "sqlite", "95d"), ("7b8c0af", "sqlite", None), ("7b8c0af", "postgres", "95d")],
    indirect=["path"],
)
def test_a_migration_keeps_the_reach_and_stops_an_earlier_releases_writes(
    release, path, max_wait, running, days_later
):
    if release == "d4d1932" and sys.version_info >= (3, 15):
        pytest.skip("the first release's monitor cannot start here")
    options = running(release)
    with subprocess.Popen([sys.executable, "-c", RELEASED, path, repr(max_wait)], **options) as old:
        assert old.stdout.readline() == "6\n"
        reader = sm.Monitor(with_a_reading_role(path) if "://" in str(path) else path)
        assert is_killed_at("INSERT INTO {p}documents", path)
        assert reader.snapshot().counts() == (3, 0, 3, 0) and len(reader.rows()) == 10
        monitor = sm.Monitor(path, sm.ConfusionMatrix())
        assert old.communicate("\n", timeout=60)[0].split() == ["refused"] * 3
    with monitor:
        for days in (0, 1.5):
            days_later(days)
            monitor.record_label(0, 1)
            monitor.flush()
        monitor.record_labels([1, 9], [0, 1], w=2)
    assert reader.snapshot().counts() == (3, 0, 4, 2) and reader.coverage() == (7, 3, 0, 0, 0)
    assert reader.events() == []


def with_a_reading_role(url):
    import psycopg

    with psycopg.connect(url) as db:
        [(schema,)] = db.execute("SELECT current_schema()")
        db.execute(f"CREATE ROLE guest LOGIN PASSWORD 'hunter2'; GRANT USAGE ON SCHEMA {schema} TO guest")
        db.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA {schema} TO guest")
    return url.replace("//app:", "//guest:")
