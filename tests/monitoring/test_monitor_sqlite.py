"""What is particular to a file: locks, a full disk, its size and its backups."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import stream_metrics as sm
from stream_metrics._monitoring import count_log, writer
from stream_metrics._monitoring.location import is_monitor

FIXTURES = Path(__file__).parent.parent / "fixtures"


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


def test_the_file_stops_growing(file, days_later):
    sizes = []
    with sm.Monitor(file, sm.ConfusionMatrix(), max_wait="2d") as monitor:
        for day in range(60):
            ids = np.arange(1000) + day * 1000
            monitor.record_predictions(ids, ids % 2, at=days_later(day))
            monitor.record_labels(np.where(ids % 10, ids, -1 - ids), ids % 2)
            monitor.flush()
            sizes.append(file.stat().st_size)
        assert monitor.coverage().labelled == 54_000
    assert sizes[-1] < 1.1 * sizes[24]


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda file: run_sql(file, "PRAGMA user_version = 4"), "upgrade"),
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


def test_a_reader_and_a_writer_follow_a_restored_backup(file, tmp_path):
    def copy(source, target):
        with connect(source) as old, connect(target) as new:
            old.backup(new)

    def write(batches, y_pred):
        for batch in batches:
            monitor.record_prediction(batch, y_pred)
            monitor.record_label(batch, 1)
            monitor.flush()

    with sm.Monitor(file, sm.ConfusionMatrix()) as monitor:
        write([0], 1)
        copy(file, tmp_path / "backup.db")
        write(range(1, 6), 1)
        assert (reader := sm.Monitor(file)).snapshot().n == monitor.snapshot().n == 6
        copy(tmp_path / "backup.db", file)
        write(range(6, 11), 0)
        assert reader.snapshot().counts() == monitor.snapshot().counts() == (1, 0, 5, 0)


def test_older_sqlites_limit_of_999_variables_is_kept(file, monkeypatch):
    def limited(*arguments, connect=sqlite3.connect, **options):
        (db := connect(*arguments, **options)).setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        return db

    monkeypatch.setattr(sqlite3, "connect", limited)
    with sm.Monitor(file, sm.ConfusionMatrix()) as monitor:
        monitor.record_predictions(range(2000), [1] * 2000, w=2)
        monitor.record_labels(range(2000), [1] * 2000, w=3)
    assert monitor.snapshot().counts().tp == 12_000


def test_rows_that_are_logged_while_another_writer_packs_are_kept(file, monkeypatch):
    def packed(log, real=count_log.CountLog.packed):
        monkeypatch.setattr(count_log.CountLog, "packed", real)
        other.record_labels(range(rows), [0] * rows)
        other.flush()
        return real(log)

    monkeypatch.setattr(count_log, "_FEWEST_ROWS_TO_PACK", 100)
    for rows in (5, 200):  # With 200, the other packs too, and finishes first.
        monitor, other = (sm.Monitor(file, sm.ConfusionMatrix(), name=f"m{rows}") for _ in range(2))
        with monitor, other:
            monitor.record_predictions(range(200), [1] * 200)
            monitor.flush()
            monkeypatch.setattr(count_log.CountLog, "packed", packed)
            monitor.record_labels(range(200), [1] * 200)
            monitor.flush()
        assert monitor.snapshot().counts() == (200 - rows, rows, 0, 0)
        assert run_sql(file, f"SELECT * FROM sm_m{rows}_counts WHERE series = 'joined' AND kind = 'packed'")
