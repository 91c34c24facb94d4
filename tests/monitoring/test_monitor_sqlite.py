"""What is particular to a file: locks, a full disk, its size, and the versions of its schema."""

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
from stream_metrics._monitoring import writer
from stream_metrics._monitoring.location import is_monitor

NOON, DAY = 1_714_564_800, 86_400
FIXTURES = Path(__file__).parent.parent / "fixtures"
TEMPLATE = sm.TimeWindow(sm.Sliced(sm.ConfusionMatrix(pos_label="fraud"), by="shop"), span="3h", step="1h")


def connect(file):
    return closing(sqlite3.connect(file, isolation_level=None))


def run_sql(file, statement):
    with connect(file) as db:
        return db.execute(statement).fetchall()


def run_python(script, *arguments):
    command = [sys.executable, "-c", f"import os, sys, stream_metrics as sm\n{script}", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_an_open_reader_holds_up_no_write_and_after_close_the_file_alone_has_every_row(file, tmp_path):
    with sm.Monitor(file, sm.ConfusionMatrix()) as monitor, connect(file) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM sm_default_ids").fetchall()
        monitor.record_predictions(range(300), [1] * 300)
        assert monitor.coverage().pending == 300
        reader.execute("COMMIT")
        monitor.close()
        shutil.copy(file, tmp_path / "copy.db")
    assert sm.Monitor(tmp_path / "copy.db").coverage().pending == 300
    assert {path.name for path in tmp_path.iterdir()} == {file.name, "copy.db"}


def test_with_the_file_locked_rows_queue_up_to_the_cap_and_health_still_answers(file, monkeypatch):
    monkeypatch.setattr(writer, "_MOST_UNWRITTEN", 100)
    monkeypatch.setattr(writer, "_ROWS_A_WRITE", 50)
    monkeypatch.setattr(sm._monitoring.monitor, "_HEALTH_PATIENCE", 0.1)
    with sm.Monitor(file, sm.ConfusionMatrix()) as monitor, connect(file) as other:
        for id in range(1000):  # While writes succeed, a call waits for room.
            monitor.record_prediction(id, 1)
        monitor.flush()
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(OSError, match=r"100 rows wait.*stuck"):
            for id in range(1000, 2000):
                monitor.record_prediction(id, 1)
        assert (
            monitor.health()["pending"],
            sm.Monitor(file, sm.ConfusionMatrix()).health()["unwritten"],
        ) == (1000, 0)
        assert monitor._writer.unwritten == 100
    assert monitor.coverage().pending == 1100


FULL = """
import resource
sm._monitoring.writer._MOST_UNWRITTEN = 15_000
monitor = sm.Monitor(sys.argv[1], sm.ConfusionMatrix())
monitor.record_predictions(range(100), [1] * 100)
monitor.flush()
most = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, most))
monitor.record_predictions(range(100, 16_000), [1] * 15_900)
for call in (monitor.flush, monitor.close, lambda: monitor.record_prediction("more", 1)):
    try:
        call()
    except OSError as error:
        print("free space" in str(error))
print(monitor.health()["pending"], monitor.health()["unwritten"])
if sys.argv[2] == "freed":
    resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
@pytest.mark.parametrize("space, rows", [("freed", 16_000), ("still full", 100)])
def test_a_full_disk_changes_nothing_and_rows_lost_at_exit_are_counted(space, rows, file):
    done = run_python(FULL, file, space)
    assert done.stdout.split() == ["True", "True", "True", "100", "15900"], done.stderr
    assert ("15,900 recorded rows are lost" in done.stderr) == (rows == 100)
    assert sm.Monitor(file).coverage().pending == rows


def test_the_file_stops_growing(file):
    sizes = []
    with sm.Monitor(file, sm.ConfusionMatrix(), max_wait="2d") as monitor:
        for day in range(60):
            ids = np.arange(1000) + day * 1000
            monitor.record_predictions(ids, ids % 2, at=NOON + day * DAY)
            monitor.record_labels(np.where(ids % 10, ids, -1 - ids), ids % 2)
            monitor.flush()
            sizes.append(file.stat().st_size)
        assert monitor.snapshot().n == 54_000
    assert sizes[-1] < 1.1 * sizes[24]


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda file: run_sql(file, "PRAGMA user_version = 3"), "upgrade"),
        (lambda file: run_sql(file, "PRAGMA application_id = 0"), "another program"),
        (lambda file: run_sql(file, "UPDATE sm_default_documents SET body = '{'"), "damaged"),
        (lambda file: file.write_text("id,y_pred\n" * 100), "not a Monitor's file"),
        (lambda file: None, "another template.*pos_label=0"),
        (lambda file: shutil.copy(FIXTURES / "monitor_v1.db", file), "another template"),
    ],
)
def test_a_file_that_is_not_this_monitors_is_refused_and_left_untouched(spoil, message, file):
    sm.Monitor(file, sm.ConfusionMatrix()).close()
    spoil(file)
    before = file.read_bytes()
    with pytest.raises(ValueError, match=message):
        sm.Monitor(file, sm.ConfusionMatrix(pos_label=0))
    assert file.read_bytes() == before and list(file.parent.iterdir()) == [file]


def test_only_a_template_makes_a_file_and_one_that_is_deleted_does_not_come_back(file, tmp_path):
    for call in (lambda: sm.Monitor(file), lambda: sm.Monitor(file / "absent.db", sm.ConfusionMatrix())):
        with pytest.raises(OSError, match="folder"):
            call()
    sm.save(sm.ConfusionMatrix(), tmp_path / "state.json")
    assert not (file.exists() or is_monitor(file) or is_monitor(tmp_path / "state.json"))
    monitor = sm.Monitor(file, sm.ConfusionMatrix())
    assert is_monitor(file)
    file.unlink()
    with pytest.raises(OSError, match="unable to open"):
        monitor.snapshot()


def check_fixture(monitor):
    """It has packed and logged rows, a correction, an id that waits for each half, and dropped ids."""
    assert monitor.coverage() == (1001, 1, 1, 1, 1)
    assert monitor.snapshot().expired == 1000 and monitor.snapshot().total()["a"].counts() == (0, 1, 0, 0)


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_of_each_version_opens_and_goes_on(version, file):
    shutil.copy(fixture := FIXTURES / f"monitor_v{version}.db", file)
    check_fixture(sm.Monitor(file))
    with pytest.raises(ValueError):
        sm.Monitor(file).reset_alarm("absent")
    assert file.read_bytes() == fixture.read_bytes()
    with sm.Monitor(file, TEMPLATE, max_wait="1d") as monitor:
        check_fixture(monitor)
        assert monitor.predictions()._rows == 2  # Those of the ids that version 1 still held.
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
    spoiled._add_row(spoiled._row({"y_true": "ok", "y_pred": "ok"}, by="a")._replace(at=ahead), capped=False)
    run_sql(file, f"UPDATE counts SET state = '{json.dumps(spoiled.to_dict())}'")
    run_sql(file, f"UPDATE monitor SET horizon = {ahead - DAY * 10**6}")
    with sm.Monitor(file, TEMPLATE) as monitor:
        monitor.record_prediction("new", "fraud", by="a")
        monitor.record_label("new", "fraud")
        assert monitor.snapshot().total()["a"].counts() == (1, 0, 0, 0)


KILLED = """
from stream_metrics._monitoring.sqlite import Sqlite
execute, template = Sqlite._execute, sm.Monitor(sys.argv[1]).snapshot().empty()
def die_after(self, query, values):
    execute(self, "PRAGMA cache_size = 1", ())  # So that the file itself is half rewritten.
    rows = execute(self, query, values)
    return os.kill(os.getpid(), 9) if sys.argv[2] in query else rows
Sqlite._execute = die_after
sm.Monitor(sys.argv[1], template)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("statement", ["INSERT INTO sm_default_ids", "DROP TABLE changes"])
def test_a_kill_during_the_migration_leaves_version_1_whole(statement, file):
    shutil.copy(FIXTURES / "monitor_v1.db", file)
    assert run_python(KILLED, file, statement).returncode == -9
    assert run_sql(file, "PRAGMA user_version") == [(1,)] and run_sql(file, "PRAGMA integrity_check") == [
        ("ok",)
    ]
    check_fixture(sm.Monitor(file, TEMPLATE))


RELEASED = """
import os, sys, stream_metrics as sm
monitor = sm.Monitor(sys.argv[1], sm.ConfusionMatrix())
monitor.record_predictions(range(10), [1, 0] * 5)
monitor.record_labels(range(6), [1] * 6)
print(monitor.snapshot().n, flush=True)
input()
monitor.record_labels(range(10), [0] * 10)
monitor.record_prediction(10, 1)
for call in (monitor.flush, monitor.snapshot, lambda: sm.Monitor(sys.argv[1], sm.ConfusionMatrix())):
    try:
        call()
    except (OSError, ValueError) as error:
        print(type(error).__name__, flush=True)
os._exit(0)
"""


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="the first release's monitor cannot start here")
def test_a_process_of_the_first_release_can_write_nothing_after_the_migration(file, tmp_path, require):
    archive = subprocess.run(
        [require(program="git"), "archive", "d4d1932", "stream_metrics"],
        cwd=FIXTURES.parent.parent,
        capture_output=True,
    )
    if archive.returncode:
        pytest.skip("needs the project's git history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as package:
        package.extractall(tmp_path, filter="data")
    released = {"PYTHONPATH": str(tmp_path), "STREAM_METRICS_BACKEND": "numpy"}
    options = {"cwd": tmp_path, "env": os.environ | released, "text": True}
    with subprocess.Popen([sys.executable, "-c", RELEASED, file], stdin=-1, stdout=-1, **options) as old:
        assert old.stdout.readline() == "6\n"
        monitor = sm.Monitor(file, sm.ConfusionMatrix())
        assert old.communicate("\n", timeout=60)[0].split() == ["OSError", "OSError", "ValueError"]
    assert monitor.snapshot().counts() == (3, 0, 3, 0) and monitor.coverage() == (6, 4, 0, 0, 0)


def test_migrated_rows_outweigh_a_few_strays_for_the_alarms_too(file):
    shutil.copy(FIXTURES / "monitor_v1.db", file)
    alarms = {"recall": sm.Alarm("recall", below=0.9)}
    with sm.Monitor(file, TEMPLATE, alarms=alarms, mature_after="1s") as monitor:
        pass
    with connect(file) as db:
        _, ledger = db.execute("SELECT * FROM sm_default_documents WHERE name = 'ledger'").fetchone()
    assert json.loads(ledger)["sizes"] == {"text": monitor.snapshot().n} != {"text": 0}
