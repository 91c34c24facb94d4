"""A Monitor in real processes that are killed, race, fork and end, on both stores."""

import random
import subprocess
import sys
import time

import pytest

import stream_metrics as sm

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs signals, fork and resource limits")

# What the queue and its thread do is the same on either store.
on_one_store = pytest.mark.parametrize("path", ["sqlite"], indirect=True)

PRELUDE = """
import os, sys, time
import stream_metrics as sm
alarms = {"recall": sm.Alarm("recall", below=0.1)}
monitor = sm.Monitor(sys.argv[1], sm.ConfusionMatrix(), alarms=alarms, mature_after="100s")
def record(start, stop):
    ids = range(start, stop)
    monitor.record_predictions(ids, [id % 2 for id in ids], at=[1e9 + id for id in ids])
    monitor.record_labels(range(start, stop), [1] * (stop - start))
"""

WRITER = """
from stream_metrics._monitoring import count_log
count_log._FEWEST_ROWS_TO_PACK = 500  # So that kills also fall while the counts are packed.
for start in range(int(sys.argv[2]), int(sys.argv[3]), 200):
    record(start, start + 200)
    monitor.flush()
    print(start + 200, flush=True)
"""


@pytest.fixture
def start(path):
    started = []

    def start(script, *arguments, first=""):
        command = [sys.executable, "-c", first + PRELUDE + script, path, *map(str, arguments)]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def rows_in(path):
    """The rows counted, after checking that the counts, the ids, the coverage and the alarm agree."""
    monitor = sm.Monitor(path)
    db = monitor._store.db
    with db.transaction(60):
        [(joined, ids, newest)] = db.run("SELECT count(label), count(*), max(at) FROM {p}ids")
        matured = db.one("SELECT count(label) FROM {p}ids WHERE at <= ?", newest - 100_000_000)
        assert "://" in str(path) or db.run("PRAGMA integrity_check") == [("ok",)]
    assert monitor.snapshot().counts() == (joined / 2, 0, joined / 2, 0)
    assert monitor.coverage() == (joined, ids - joined, 0, 0, 0)
    assert monitor.alarms()["recall"].to_dict()["trials"] == matured
    return joined


def test_kills_at_random_moments_lose_nothing_flushed_and_replays_count_once(path, start):
    rng, flushed = random.Random(0), 0
    for _ in range(2):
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


def test_writers_that_create_the_monitor_together_and_overlap_count_each_row_once(path, start):
    writers = [start(WRITER, first, first + 2000) for first in (0, 1000, 0)]
    assert [writer.wait(120) for writer in writers] == [0, 0, 0] and rows_in(path) == 3000


@on_one_store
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


@on_one_store
def test_a_child_leaves_the_unwritten_rows_to_its_parent(path, start):
    script = """
sm._monitoring.writer._FLUSH_SECONDS = 300
record(0, 10)
if not os.fork():
    record(10, 14)
    monitor.close()
    os._exit(0)
os.wait()
os._exit(0)
"""
    assert start(script).wait(120) == 0 and rows_in(path) == 4


def test_children_that_are_forked_without_pythons_hooks_lose_nothing(path, start):
    script = """
import ctypes
for first in range(0, 40, 10):
    if not ctypes.PyDLL(None).fork():
        record(first, first + 10)
        monitor.flush()
        os._exit(0)
    os.wait()
record(40, 50)
"""
    assert start(script).wait(120) == 0 and rows_in(path) == 50


def test_rows_recorded_at_exit_are_kept_whenever_the_handler_was_registered(path, start):
    first = "import atexit; atexit.register(lambda: record(0, 10))"
    assert start("atexit.register(record, 10, 20); record(20, 30)", first=first).wait(120) == 0
    assert rows_in(path) == 30


@on_one_store
def test_a_daemon_thread_that_records_on_does_not_keep_the_program_from_ending(path, start):
    script = """
import itertools, threading
record(0, 10)
threading.Thread(target=lambda: [record(0, 10) for _ in itertools.count()], daemon=True).start()
"""
    assert start(script).wait(120) == 0 and rows_in(path) == 10


@on_one_store
def test_a_signal_handler_can_close_during_a_flush(path, start):
    script = """
import signal
signal.signal(signal.SIGALRM, lambda *_: (monitor.close(), os._exit(0)))
record(0, 10_000)
signal.setitimer(signal.ITIMER_REAL, 0.02)
monitor.flush()
time.sleep(300)
"""
    assert start(script).wait(30) == 0 and rows_in(path) == 10_000
