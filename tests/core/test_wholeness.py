"""A change is whole or absent under signals, forks and threads, and a subclass stays itself."""

import copy
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pytest

import stream_metrics as sm

RNG = np.random.default_rng(0)
ROWS = 40
Y, SCORES, KEYS, AT = (
    RNG.integers(0, 2, ROWS),
    RNG.random(ROWS),
    RNG.integers(0, 4, ROWS),
    np.arange(ROWS) * 900,
)
CM, BINNED = sm.ConfusionMatrix(), sm.ScoreHistogram(max_bins=8)
PLACE = {"by": KEYS, "at": AT}

# Each template, its columns, and its columns by keyword.
CHANGED = {
    "matrix": (CM, (KEYS, Y, SCORES), {}),
    "scores": (BINNED, (Y, SCORES), {}),
    "multiclass": (sm.MulticlassScores([0, 1], max_bins=8), (Y, np.c_[SCORES, 1 - SCORES]), {}),
    "multilabel": (sm.MultilabelConfusion(), ([{k, 7} for k in KEYS], [{y} for y in Y]), {}),
    "evaluation": (sm.Evaluation(scores=BINNED), (Y, Y[::-1]), {"score": SCORES}),
    "window": (sm.TimeWindow(sm.Sliced(BINNED, "k"), span="2h", step="1h"), (Y, SCORES), PLACE),
    "rolling": (sm.Rolling(sm.Sliced(BINNED, "k"), 21), (Y, SCORES), {"by": KEYS}),
    "slices of rolling": (sm.Sliced(sm.Rolling(CM, 3), "k"), (Y, Y[::-1]), {"by": KEYS}),
}
compiled = pytest.mark.skipif(sm.backend != "compiled", reason="the twin's changes can be interrupted")


def interrupted(change, step):
    """Raise KeyboardInterrupt before this line of the library's Python code; False if there are fewer."""
    left = step

    def trace(frame, event, _):
        nonlocal left
        if "stream_metrics" not in frame.f_globals.get("__name__", ""):
            return None
        if event == "line" and (left := left - 1) == 0:
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        change()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


@compiled
@pytest.mark.parametrize("name", CHANGED)
@pytest.mark.parametrize("call", ["update", "update_many", "revert", "reset"])
def test_an_interruption_anywhere_leaves_the_change_whole_or_absent(name, call):
    template, columns, named = CHANGED[name]

    def change(state, call, rows):
        if call == "reset":
            return state.reset()
        getattr(state, call)(*(c[rows] for c in columns), **{key: c[rows] for key, c in named.items()})

    before = template.empty()
    change(before, "update_many", slice(20))
    rows = {"update": 30, "revert": 19}.get(call, slice(20, None))
    change(after := before.copy(), call, rows)
    sound, step = [before.to_dict(), after.to_dict()], 1
    while interrupted(partial(change, state := before.copy(), call, rows), step):
        assert state.to_dict() in sound and state.n in (before.n, after.n)
        if state.to_dict() == sound[0]:
            change(state, call, rows)
        assert state.pooled() == after.pooled()
        step += 1 + step // 40
    assert step > 3 and sound[0] != sound[1]


def test_a_save_from_a_signal_handler_never_spoils_the_file(tmp_path):
    path, saves = tmp_path / "state.json", []

    def save(*_):
        try:
            saves.append(sm.save(state, path))
        except ValueError:  # The twin may be amid a change, and then refuses.
            assert sm.backend == "numpy"
            saves.append(None)

    sm.save(BINNED, path)
    usual = signal.signal(signal.SIGVTALRM, save)
    try:
        for done in range(25):
            state = BINNED.empty()
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.002)
            while len(saves) == done:
                state.update_many(Y, SCORES)
            assert sm.load(path).n % ROWS == 0
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, usual)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_child_forked_while_another_thread_holds_the_lock_can_count():
    state, holding, release = sm.Sliced(CM, "k"), threading.Event(), threading.Event()

    def hold():
        with state._lock:
            holding.set()
            release.wait()

    (thread := threading.Thread(target=hold)).start()
    holding.wait()
    if not (child := os.fork()):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)
        state.update(1, 1, by="a")
        os._exit(state.n != 1)
    release.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


RACE = """
import threading, time, numpy as np, stream_metrics as sm
rng = np.random.default_rng(0)
good = [rng.integers(0, 2, 100_000), rng.random(100_000), rng.integers(0, 9, 100_000)]
y, score, key = reused = [column.copy() for column in good]
def refill():
    while True:
        for column, sound, junk in zip(reused, good, (2**40, np.nan, -(2**62))):
            column[:] = junk
            column[:] = sound
        time.sleep(0.001)
threading.Thread(target=refill, daemon=True).start()
for _ in range(60):
    for state, columns, named in [
        (sm.ScoreHistogram(max_bins=50), (good[0], score), {}),
        (sm.ConfusionMatrix(), (y, key), {}),
        (sm.Sliced(sm.ConfusionMatrix(), "k"), (y, y), {"by": key}),
    ]:
        try:
            state.update_many(*columns, **named)
        except ValueError:
            continue
        assert sm.from_dict(state.to_dict()).n == 100_000
"""


@compiled
def test_columns_refilled_during_a_call_crash_nothing():
    assert subprocess.run([sys.executable, "-c", RACE], timeout=200).returncode == 0


class Noted(sm.ConfusionMatrix):
    def __init__(self, note):
        super().__init__(pos_label="a")
        self.notes = [note]


@pytest.mark.parametrize("again", [copy.deepcopy, lambda state: pickle.loads(pickle.dumps(state))])
def test_a_subclass_stays_itself_and_shares_nothing(again):
    noted, sliced = Noted("mine"), sm.Sliced(Noted("theirs"), "k")
    noted.update("a", "b")
    sliced.update("a", "b", by=1)
    twin = again(noted)
    twin.notes.append("more")
    assert type(twin) is Noted and twin == noted and (twin.notes, noted.notes) == (["mine", "more"], ["mine"])
    assert again(sliced)[1].notes == ["theirs"] and json.dumps(twin.to_dict())
