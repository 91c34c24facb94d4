"""A Monitor in real processes that are killed, race, fork and run out of space."""

import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

import stream_metrics as sm

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs signals, fork and resource limits")

PRELUDE = """
import os, sys, time
import stream_metrics as sm
monitor = sm.Monitor(sys.argv[1], sm.ConfusionMatrix())
def record(start, stop):
    monitor.record_predictions(range(start, stop), [id % 2 for id in range(start, stop)])
    monitor.record_labels(range(start, stop), [1] * (stop - start))
"""

WRITER = """
from stream_metrics._monitoring import store
store._FEWEST_CHANGES_TO_FOLD = 500  # So that kills also fall while the state is rewritten.
for start in range(int(sys.argv[2]), int(sys.argv[3]), 200):
    record(start, start + 200)
    monitor.flush()
    print(start + 200, flush=True)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "monitor.db"


@pytest.fixture
def start(path):
    started = []

    def start(script, *arguments):
        command = [sys.executable, "-c", PRELUDE + script, path, *map(str, arguments)]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def rows_in(path):
    """The rows counted, after checking that the file is sound and that counts, ids and coverage agree."""
    monitor = sm.Monitor(path, sm.ConfusionMatrix())
    matrix, coverage = monitor.snapshot(), monitor.coverage()
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        joined, ids = db.execute("SELECT count(y_true), count(*) FROM ids").fetchone()
    assert matrix.counts() == (joined / 2, 0, joined / 2, 0) and coverage == (joined, ids - joined, 0, 0, 0)
    return joined


def test_kills_at_random_moments_lose_nothing_flushed_and_replays_count_once(path, start):
    rng, flushed = random.Random(0), 0
    for _ in range(5):
        writers = [start(WRITER, max(flushed - replayed, 0), 10**9) for replayed in (0, 400)]
        said = [writer.stdout.readline() for writer in writers]
        for writer in writers:
            time.sleep(rng.random() / 10)
            writer.kill()
            said += writer.communicate()[0].split()
        flushed = max(flushed, *map(int, said))
        assert rows_in(path) >= flushed
    end = rows_in(path) + 200
    assert start(WRITER, max(end - 5000, 0), end).wait(120) == 0 and rows_in(path) == end


def test_writers_that_create_the_file_together_and_overlap_count_each_row_once(path, start):
    writers = [start(WRITER, first, first + 4000) for first in (0, 2000, 0)]
    assert [writer.wait(120) for writer in writers] == [0, 0, 0] and rows_in(path) == 6000


def test_rows_are_written_unasked_while_a_program_runs(path, start):
    idle = start("record(0, 10); print(flush=True); time.sleep(300)")
    idle.stdout.readline()
    deadline = time.monotonic() + 60
    while not sm.Monitor(path, sm.ConfusionMatrix()).coverage().labelled and time.monotonic() < deadline:
        time.sleep(0.1)
    assert idle.poll() is None and rows_in(path) == 10


FORKS = """
import multiprocessing, threading
def busy():
    for start in range(1000, 3000, 20):
        record(start, start + 20)
        monitor.flush()
thread = threading.Thread(target=busy)
thread.start()
children = []
for child in range(4):
    record(child * 200, child * 200 + 100)
    # Neither the children nor the parent close the monitor.
    arguments = (child * 200 + 100, child * 200 + 200)
    children.append(multiprocessing.get_context("fork").Process(target=record, args=arguments))
    children[-1].start()
for worker in [thread, *children]:
    worker.join()
record(800, 1000)
"""


def test_forks_during_writes_and_exits_without_closing_lose_nothing(path, start):
    assert start(FORKS).wait(120) == 0 and rows_in(path) == 3000


def test_a_child_leaves_the_unwritten_rows_to_its_parent(path, start):
    script = """
sm._monitoring.monitor._FLUSH_SECONDS = 300
record(0, 10)
if not os.fork():
    record(10, 14)
    monitor.close()
    os._exit(0)
os.wait()
os._exit(0)
"""
    assert start(script).wait(120) == 0 and rows_in(path) == 4


FULL = """
import resource
sm._monitoring.monitor._MOST_UNWRITTEN = 30_000
record(0, 100)
monitor.flush()
most = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(sys.argv[1]) + 8192, most))
record(100, 20_000)
for call in (monitor.flush, monitor.close, lambda: record(20_000, 20_002)):
    try:
        call()
    except OSError as error:
        print("free space" in str(error))
print(sm.Monitor(sys.argv[1], sm.ConfusionMatrix()).snapshot().n)
resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
monitor.close()
"""


def test_a_write_that_finds_no_space_changes_nothing_and_succeeds_later(path, start):
    assert start(FULL).communicate(timeout=120)[0].split() == ["True", "True", "True", "100"]
    assert rows_in(path) == 20_000
