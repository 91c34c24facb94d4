"""What a Monitor costs the service that it watches, for docs/monitoring.md.

How late the writing thread makes requests, the time of one record_prediction with the store healthy, locked
and down, and a snapshot and a flush with a large state. Give a PostgreSQL URL to try lateness there too.
"""

import logging
import sqlite3
import sys
import tempfile
import time
import uuid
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
    print(f"  a snapshot after {new:,} new rows: {np.median(scrapes):.3f} s; the first: {cold:.2f} s")
    print(f"  the slowest flush of {rows // 24:,} rows: {max(flushes):.2f} s")


def late_by(handle, rate, seconds=8):
    """Requests are due at a steady rate, and each is late until it has been handled."""
    late, scores, start = [], rng.random(rate * seconds).tolist(), time.perf_counter()
    for id, score in enumerate(scores):
        if (early := start + id / rate - time.perf_counter()) > 0:
            time.sleep(early)
        handle(id, score)
        late.append(time.perf_counter() - start - id / rate)
    return "{:.1f}, {:.1f} and {:.0f} ms".format(*1000 * np.quantile(late, [0.5, 0.99, 1]))


def lateness(path, rate):
    def handle(id, score):
        monitor.record_prediction(f"request-{id}", score > 0.5, by=id % 20, score=score)
        monitor.record_label(f"request-{id - rate}", score > 0.4)

    template, alarms = windowed(sm.Evaluation()), {"recall": sm.Alarm("recall", below=0.5, by="shop")}
    with sm.Monitor(path, template, name=uuid.uuid4().hex[:20], alarms=alarms, mature_after="1h") as monitor:
        ids, scores = np.arange(-50_000, 0), rng.random(50_000)
        times = time.time() - 20 * HOUR * rng.random(len(ids))
        monitor.record_predictions(ids, scores > 0.5, times, ids % 20, score=scores)
        monitor.record_labels(ids, scores > 0.4)
        monitor.flush()
        return late_by(handle, rate)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print("Lateness of requests by the clock: median, 99th percentile and worst")
        print(f"  No monitor, 5,000 a second: {late_by(lambda id, score: None, 5000)}")
        for store, path in [("SQLite", folder / "late.db"), *(("PostgreSQL", url) for url in sys.argv[1:])]:
            for rate in (1000, 5000):
                print(f"  {store}, {rate:,} a second: {lateness(path, rate)}")
        print("CPU time of record_prediction: median and 99.9th percentile\n  ConfusionMatrix")
        recording(folder / "bare.db", sm.ConfusionMatrix())
        print("  Evaluation in slices in a window")
        recording(folder / "wrapped.db", windowed(sm.Evaluation()), score=0.5, by="FR")
        print("CPU time with scores in 20 slices by 24 steps, 485,000 rows")
        large_state(folder / "large.db")
