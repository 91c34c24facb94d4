"""Every firing reaches on_alarm at least once, on both stores, and holds up no write."""

import os
import subprocess
import sys
import threading
import time

import pytest

import stream_metrics as sm
from stream_metrics._monitoring import delivery, events

NOON, DAY = 1_714_564_800, 86_400
SHOPS = ["a", "b", "c"]


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(delivery, "_POLL_SECONDS", 0.05)
    monkeypatch.setattr(events, "_FIRST_LEASE", 500_000)


def watched(path, on_alarm=None):
    template, alarm = sm.Sliced(sm.ConfusionMatrix(), by="shop"), sm.Alarm("recall", below=0.9, by="shop")
    return sm.Monitor(path, template, alarms={"recall": alarm}, mature_after="1d", on_alarm=on_alarm)


def fail_in(monitor, shops):
    ids = [f"{shop}{i}" for shop in shops for i in range(50)]
    monitor.record_predictions(ids, [0] * len(ids), at=NOON, by=[id[0] for id in ids])
    monitor.record_labels(ids, [1] * len(ids))
    monitor.record_prediction("next", 1, at=NOON + DAY, by="a")
    monitor.flush()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_short_job_delivers_its_firings_once_and_no_reset(path):
    calls = []
    for _ in range(2):
        with watched(path, calls.append) as monitor:
            fail_in(monitor, SHOPS)
            wait_until(lambda: len(calls) == 3)
        monitor.reset_alarm("recall")
    assert calls == monitor.events()[:3] and [call["by"] for call in calls] == [{"shop": s} for s in SHOPS]


def test_closing_delivers_what_is_due_even_to_a_coroutine(file, monkeypatch):
    monkeypatch.setattr(delivery, "_POLL_SECONDS", 600)
    monkeypatch.setattr(delivery, "_CLOSING_SECONDS", 60)
    calls = []

    async def notify(event):
        calls.append(event["alarm"])

    with watched(file, notify) as monitor:
        fail_in(monitor, "a")
    assert calls == ["recall"]


def test_a_failing_call_comes_again_and_does_not_keep_the_others_back(path, caplog):
    calls = []

    def notify(event):
        calls.append(event["by"]["shop"])
        if calls.count("a") < 3 and calls[-1] == "a":
            raise OSError("the chat server is down")

    with watched(path, notify) as monitor:
        fail_in(monitor, SHOPS)
        wait_until(lambda: calls.count("a") == 3)
    assert sorted(calls) == [*"aaabc"] and calls[-1] == "a" and "chat server" in caplog.text


def test_a_slow_call_holds_up_no_write_and_is_left_to_its_process(path, monkeypatch):
    monkeypatch.setattr(events, "_FIRST_LEASE", 1_500_000)
    calls, go_on = [], threading.Event()

    def notify(event):
        calls.append(event)
        go_on.wait(60)

    with watched(path, notify) as one, watched(path, notify) as other:
        fail_in(one, "a")
        wait_until(lambda: calls)
        for monitor in (one, other):
            monitor.record_prediction(id(monitor), 1, at=NOON + DAY, by="a")
            monitor.flush()
        time.sleep(2)
        assert len(calls) == 1 and one.coverage().pending == 3
        go_on.set()


DIES = """
import os, signal, sys, time
import stream_metrics as sm
template = sm.Sliced(sm.ConfusionMatrix(), by="shop")
monitor = sm.Monitor(sys.argv[1], template, on_alarm=lambda event: os.kill(os.getpid(), signal.SIGKILL))
time.sleep(100)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs kill -9")
def test_firings_outlive_the_processes_that_are_killed_while_delivering_them(path):
    with watched(path) as monitor:
        fail_in(monitor, SHOPS)
    workers = [subprocess.Popen([sys.executable, "-c", DIES, path]) for _ in range(2)]
    assert [worker.wait(100) for worker in workers] == [-9, -9]
    calls = []
    with watched(path, calls.append):
        wait_until(lambda: len(calls) == 3)
    assert sorted(call["by"]["shop"] for call in calls) == SHOPS


WORKERS = """
import os, sys, time
if sys.argv[2] == "gevent":
    from gevent import monkey
    monkey.patch_all()
import stream_metrics as sm
monitor = sm.Monitor(
    sys.argv[1], sm.Sliced(sm.ConfusionMatrix(), by="shop"),
    on_alarm=lambda event: os.write(1, f"{event['by']['shop']}\\n".encode()),
)
for worker in range(3):
    if not os.fork():
        for turn in range(10):
            ids = [f"{worker} {turn} {i}" for i in range(30)]
            monitor.record_predictions(ids, [0] * 30, at=time.time() - 2 * 86_400, by=list("abc") * 10)
            monitor.record_labels(ids, [1] * 30)
            monitor.record_prediction(f"{worker} {turn}", 1, by="a")
            monitor.flush()
        time.sleep(3)
        monitor.close()
        os._exit(0)
monitor.close()
assert [os.wait()[1] for _ in range(3)] == [0] * 3
"""


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
@pytest.mark.parametrize("server_kind", ["plain", "gevent"])
def test_forked_workers_store_each_firing_once_and_deliver_it(path, server_kind, require):
    if server_kind == "gevent":
        require(module="gevent")
    watched(path).close()
    command = [sys.executable, "-W", "ignore", "-c", WORKERS, path, server_kind]
    assert set(subprocess.check_output(command, text=True, timeout=100).split()) == set(SHOPS)
    with sm.Monitor(path) as monitor:
        assert [event["by"]["shop"] for event in monitor.events()] == SHOPS


SHORT_JOB = """
import sys
import stream_metrics as sm
alarms = {"recall": sm.Alarm("recall", below=0.9)}
monitor = sm.Monitor(
    sys.argv[1], sm.ConfusionMatrix(), alarms=alarms, mature_after="1d", on_alarm=lambda e: print(e["alarm"])
)
monitor.record_predictions(range(51), [0] * 51, at=["2024-05-01"] * 50 + ["2024-05-03"])
monitor.record_labels(range(50), [1] * 50)
"""


def test_a_job_that_ends_without_closing_delivers_its_firing(path):
    assert subprocess.check_output([sys.executable, "-c", SHORT_JOB, path], text=True) == "recall\n"
