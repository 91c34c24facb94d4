"""A large checkpoint grows by what changed, and a crash at any byte loses no row and repeats none."""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from stream_metrics._cli import checkpoint
from stream_metrics._cli.checkpoint import Checkpoint

FIXTURES = Path(__file__).parent.parent / "fixtures"
COLUMNS = "--true y --pred p --score s --by c --time t --every 1h"
SAVED = Path("saved.json")


class Log:
    def __init__(self, run):
        self.run, self.rng, self.hour = run, random.Random(0), 0
        Path("log.csv").write_text("y,p,s,c,t\n")

    def grow(self, rows, hours=3):
        rng = self.rng
        with open("log.csv", "a") as file:
            for _ in range(rows):
                at = 1_700_000_000 + 3600 * (self.hour + rng.randrange(hours))
                file.write(f"{rng.randrange(2)},{rng.randrange(2)},{rng.random()},{rng.choice('ab')},{at}\n")

    def watch(self, options="", name=SAVED):
        done = self.run(f"watch log.csv {COLUMNS} --once --checkpoint {name} {options}")
        assert done.code == 0, done.err
        return done.out.splitlines()[-1]

    def check(self, options=""):
        """Resuming gives the line and the state that reading the whole log gives."""
        Path("whole.json").unlink(missing_ok=True)
        assert self.watch(options) == self.watch(options, "whole.json")
        assert Checkpoint(SAVED).read()["state"] == Checkpoint("whole.json").read()["state"]


@pytest.fixture
def log(run):
    log = Log(run)
    log.grow(4000)
    return log


def test_an_update_writes_only_what_changed(log):
    log.watch()
    before = SAVED.read_bytes()
    log.grow(5)
    log.check()
    assert SAVED.read_bytes().startswith(before) and SAVED.stat().st_size - len(before) < len(before) / 20


def test_steps_leave_the_window_between_updates(log):
    log.watch(window := "--window 4h")
    for log.hour in (1, 2, 0, 3):
        log.grow(20)
        log.check(window)
    assert SAVED.read_text().count("\n") == 5 and Checkpoint(SAVED).read()["state"].expired > 0
    log.check(f"{window} --now")


def test_it_is_written_anew_when_the_updates_outweigh_it_or_are_many(log, monkeypatch):
    monkeypatch.setattr(checkpoint, "MOST_UPDATES", 2)
    lines = []
    for rows in (0, 6000, 1, 1, 1, 1):
        log.grow(rows)
        log.watch()
        lines.append(SAVED.read_text().count("\n"))
    assert lines == [1, 2, 1, 2, 3, 1]
    log.check()


@pytest.mark.parametrize("cut", [1, 2, 300])
def test_an_update_that_was_cut_off_is_read_again_from_the_log(log, cut):
    for _ in range(3):
        log.grow(5)
        log.watch()
    os.truncate(SAVED, SAVED.stat().st_size - cut)
    assert Checkpoint(SAVED).read()["state"].n == 4010
    log.check()


def test_an_update_that_two_processes_wrote_counts_once(log):
    for _ in range(2):
        log.grow(5)
        log.watch()
    SAVED.write_text(SAVED.read_text() + SAVED.read_text().splitlines(keepends=True)[-1])
    log.grow(5)
    log.check()


def test_a_damaged_update_is_refused(log, run):
    for _ in range(2):
        log.grow(5)
        log.watch()
    SAVED.write_text(SAVED.read_text().replace('"added"', '"added'))
    done = run(f"show {SAVED}")
    assert done.code == 2 and "saved.json cannot be read as a checkpoint" in done.err


def test_kills_while_it_adds_updates(log):
    log.watch(window := "--window 4h")
    words = f"-m stream_metrics watch log.csv {COLUMNS} {window} --checkpoint {SAVED} --interval 0".split()
    for log.hour in range(2):
        with subprocess.Popen([sys.executable, *words], stdout=subprocess.PIPE, text=True) as process:
            for _ in range(4):
                log.grow(10)
                last = process.stdout.readline()
            log.grow(10)
            time.sleep(log.rng.random() / 10)
            process.kill()
        assert int(last.split()[0].removeprefix("rows=")) <= Checkpoint(SAVED).read()["state"].n + 40
    log.check(window)


def test_the_line_follows_rows_that_come_and_rows_that_leave(log):
    words = f"-m stream_metrics watch log.csv {COLUMNS} --window 4h --interval 0".split()
    with subprocess.Popen([sys.executable, *words], stdout=subprocess.PIPE, text=True) as process:
        try:
            for log.hour in (0, 1, 3):
                log.grow(20)
                expected = log.watch("--window 4h") + "\n"
                assert expected in process.stdout
        finally:
            process.kill()


def test_a_version_2_checkpoint_resumes_and_shows(run):
    shutil.copy(FIXTURES / "watch_checkpoint_v2.json", SAVED)
    assert json.loads(run(f"show {SAVED} --format json").out)["rows"] == 3
    Path("log.csv.1").write_text("y,p,c\n1,1,FR\n1,0,DE\n0,1,FR\n")
    Path("log.csv").write_text("p,y,c\n0,0,FR\n0,1,DE\n")
    options = "--true y --pred p --alarm recall --below 0.8 --alarm-by c"
    done = run(f"watch log.csv {options} --once --checkpoint {SAVED}")
    assert (done.code, done.err) == (0, "")
    assert Checkpoint(SAVED).read()["state"].total().counts()._asdict() == {
        "tp": 1,
        "fn": 2,
        "fp": 1,
        "tn": 1,
    }


def test_a_version_3_checkpoint_resumes_and_shows(run):
    shutil.copy(FIXTURES / "watch_checkpoint_v3.json", SAVED)
    Path("log.csv").write_text("y,p\n1,1\n,0\n-100,1\n1,error\n0,0\n")
    assert run(f"watch log.csv --true y --pred p --ignore-label -100 --once --checkpoint {SAVED}").code == 0
    record = Checkpoint(SAVED).record()
    assert (record.state.n, record.state.recall(), record.left_out.ignored) == (3, 0.5, 1)
    assert record.unlabelled.counts() == {0: 1}
