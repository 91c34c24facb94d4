"""What a Monitor costs the service that it watches, for docs/monitoring.md.

The CPU time of one record_prediction with the store healthy, locked and down; a scrape and a flush with
a large state. Give the folder of another version's package to run the second part on that too, for the ratio.
"""

import json
import logging
import os
import resource
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import stream_metrics as sm

START, HOUR = 1_700_002_800, 3600
logging.disable()
rng = np.random.default_rng(0)


def windowed(leaf):
    return sm.TimeWindow(sm.Sliced(leaf, by="shop"), span="24h", step="1h")


def calls(monitor, first, count, **keywords):
    """Median and 99.9th percentile in microseconds, with the clock's own cost left in."""
    spent, clock, refused = [], time.thread_time_ns, 0
    for id in [f"request-{number}" for number in range(first, first + count)]:
        began = clock()
        try:
            monitor.record_prediction(id, 1, **keywords)
        except OSError:
            refused += 1
        spent.append(clock() - began)
    return "{:.1f} and {:.0f} µs".format(*np.quantile(spent, [0.5, 0.999]) / 1000) + f", {refused:,} refused"


def recording(path, template, **keywords):
    with sm.Monitor(path, template) as monitor:
        print("    healthy:", calls(monitor, 0, 50_000, **keywords))
        monitor.flush()
        other = sqlite3.connect(path)
        other.execute("BEGIN IMMEDIATE")
        print("    locked:", calls(monitor, 50_000, 50_000, **keywords))
        other.close()
        monitor.flush()
        away = path.rename(path.with_suffix(".away"))
        print("    down:", calls(monitor, 100_000, 100_000, **keywords))
        print("    down, with the queue full:", calls(monitor, 200_000, 20_000, **keywords))
        away.rename(path)


def large_state(path, rows=480_000, new=1000):
    """Scores in 20 slices by 24 steps; then new rows, a flush and a scrape, five times."""

    def record(first, count, at):
        ids = np.arange(first, first + count)
        monitor.record_predictions(ids, rng.random(count), at=at, by=rng.integers(20, size=count))
        monitor.record_labels(ids, rng.integers(2, size=count))

    def timed(call):
        began = time.process_time()
        call()
        return time.process_time() - began

    with sm.Monitor(path, windowed(sm.ScoreHistogram())) as monitor:
        flushes, scrapes = [], []
        for step in range(24):
            record(step * rows // 24, rows // 24, START + step * HOUR)
            flushes.append(timed(monitor.flush))
        cold = timed(monitor.snapshot)
        for turn in range(5):
            record(rows + turn * new, new, START + 23 * HOUR)
            scrapes.append(timed(monitor.snapshot))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    return {
        "snapshot after 1,000 new rows, s": np.median(scrapes),
        "first snapshot, s": cold,
        "slowest flush of 20,000 rows, s": max(flushes),
        "peak memory, MB": peak,
    }


def in_a_new_process(path, **environment):
    command = [sys.executable, __file__, "--large", path]
    return json.loads(subprocess.check_output(command, env=os.environ | environment))


if sys.argv[1:2] == ["--large"]:
    print(json.dumps(large_state(sys.argv[2])))
    sys.exit()

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    # These go first, since a child's peak memory starts from its parent's.
    ours = in_a_new_process(folder / "ours.db")
    others = [in_a_new_process(folder / "other.db", PYTHONPATH=other) for other in sys.argv[1:2]]
    print("Scores in 20 slices by 24 steps, 485,000 rows (CPU time)")
    for figure, value in ours.items():
        beside = "".join(f"; {o[figure]:.3g} in the other, {o[figure] / value:.1f}x" for o in others)
        print(f"  {figure}: {value:.3g}{beside}")
    if others:
        began = time.process_time()
        migrated = sm.Monitor(folder / "other.db", windowed(sm.ScoreHistogram()))
        print(f"  migrating the other's file, s: {time.process_time() - began:.3g}")
        assert migrated.snapshot() == sm.Monitor(folder / "ours.db").snapshot()
        assert migrated.predictions() == sm.Monitor(folder / "ours.db").predictions()
    print("CPU time of record_prediction: median and 99.9th percentile\n  ConfusionMatrix")
    recording(folder / "bare.db", sm.ConfusionMatrix())
    print("  Evaluation in slices in a window")
    recording(folder / "wrapped.db", windowed(sm.Evaluation()), score=0.5, by="FR")
