"""A Monitor's joined rows a second, and its file's size on a long stream, for docs/monitoring.md.

Give a PostgreSQL URL to measure that store beside SQLite. Each run leaves new tables in its database.
"""

import sys
import tempfile
import time
import uuid
from pathlib import Path
from unittest import mock

import numpy as np

import stream_metrics as sm

START, DAY = 1_700_000_000, 86_400
rng = np.random.default_rng(0)


def windowed():
    return sm.TimeWindow(sm.Sliced(sm.ConfusionMatrix(), by="shop"), span="24h", step="1h")


def speed(path, template, rows=100_000, batch=10_000, text_ids=False, **options):
    """A day's predictions, each batch's labels shuffled and one batch behind; all of it written and read."""
    ids = (
        np.array([str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(rows)], object)
        if text_ids
        else np.arange(rows)
    )
    truth, at = rng.integers(0, 2, rows), START + np.linspace(0, DAY / 1.1, rows)
    pred = rng.random(rows) if isinstance(template, sm.ScoreHistogram) else rng.integers(0, 2, rows)
    shops = rng.integers(0, 50, rows) if isinstance(template, sm.TimeWindow) else None
    began = time.perf_counter()
    with sm.Monitor(path, template, name=uuid.uuid4().hex[:20], **options) as monitor:
        if batch == 1:
            for id, y_true, y_pred in zip(ids.tolist(), truth.tolist(), pred.tolist(), strict=True):
                monitor.record_prediction(id, y_pred)
                monitor.record_label(id, y_true)
        for start in range(0, rows + batch, batch) if batch > 1 else ():
            new = slice(start, start + batch)
            monitor.record_predictions(ids[new], pred[new], at[new], None if shops is None else shops[new])
            late = rng.permutation(np.arange(max(start - batch, 0), start))
            monitor.record_labels(ids[late], truth[late])
            monitor.flush()
        assert monitor.snapshot().n == rows
    return rows / (time.perf_counter() - began)


def compare(name, path, template, **options):
    ours, servers = (
        speed(path, template, **options),
        [speed(url, template, **options) for url in sys.argv[1:]],
    )
    print(
        f"  {name}: {ours:,.0f}"
        + "".join(f"; PostgreSQL {rate:,.0f}, {rate / ours:.2f}x" for rate in servers)
    )


def size(path, max_wait, days=50, rows=10_000):
    """A tenth of the predictions get no label, and as many labels have no prediction."""
    sizes = []
    with mock.patch("time.time_ns") as clock:  # Ids leave by the clock too.
        clock.return_value = START * 10**9
        monitor = sm.Monitor(path, windowed(), max_wait=max_wait)
        for day in range(days):
            clock.return_value = (START + (day + 1) * DAY) * 10**9
            ids, at = np.arange(rows) + day * rows, START + (day + np.linspace(0, 1, rows)) * DAY
            monitor.record_predictions(ids, rng.integers(0, 2, rows), at, rng.integers(0, 5, rows))
            monitor.record_labels(np.where(ids % 10, ids, -1 - ids), rng.integers(0, 2, rows))
            monitor.flush()
            if day + 1 in (10, days):
                sizes.append(f"{(day + 1) * rows:,} rows {path.stat().st_size / 1e6:.1f} MB")
        monitor.close()
    print(f"  max_wait={max_wait}: " + ", ".join(sizes))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print("Joined rows a second, flushed after each batch of 10,000")
        compare("ConfusionMatrix, integer ids", folder / "a", sm.ConfusionMatrix())
        compare("ConfusionMatrix, random UUIDs", folder / "b", sm.ConfusionMatrix(), text_ids=True)
        compare("ScoreHistogram", folder / "c", sm.ScoreHistogram())
        compare("24 steps by 50 slices", folder / "d", windowed())
        alarms = {"recall": sm.Alarm("recall", below=0.3, by="shop")}
        compare(
            "The same, with an alarm by slice", folder / "h", windowed(), alarms=alarms, mature_after="1h"
        )
        compare("ConfusionMatrix, one row a call", folder / "e", sm.ConfusionMatrix(), rows=50_000, batch=1)
        print("File size at 10,000 rows a day")
        size(folder / "f", "7d")
        size(folder / "g", None)
