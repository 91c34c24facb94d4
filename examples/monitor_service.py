"""A fraud model in service: labels come days late, recall drops in one country, and an alarm catches it."""

import tempfile
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

import stream_metrics as sm

COUNTRIES = ["DE", "ES", "FR"]
START, DAY = datetime(2025, 3, 1, tzinfo=UTC), timedelta(days=1)
DRIFT_DAY, PAYMENTS_A_DAY, LONGEST_DELAY = 14, 3000, 3
rng = np.random.default_rng(0)


def payments(day):
    """A day's traffic. The model finds 92% of the fraud, until it finds only 78% of it in France."""
    ids = np.arange(PAYMENTS_A_DAY) + day * PAYMENTS_A_DAY
    country = rng.choice(COUNTRIES, len(ids))
    fraud = rng.random(len(ids)) < 0.1
    recall = np.where((country == "FR") & (day >= DRIFT_DAY), 0.78, 0.92)
    flagged = rng.random(len(ids)) < np.where(fraud, recall, 0.02)
    return ids, country, fraud, flagged


def serve(path):
    template = sm.TimeWindow(sm.Sliced(sm.ConfusionMatrix(), by="country"), span="7d", step="1d")
    # The bound is for each alarm, so three of them share a budget of 1%.
    alarms = {name: sm.Alarm("recall", below=0.9, false_alarm=0.01 / len(COUNTRIES)) for name in COUNTRIES}
    verdicts = defaultdict(list)  # by the day on which they reach us

    with sm.Monitor(path, template, max_wait="5d") as monitor:
        for day in range(28):
            ids, country, fraud, flagged = payments(day)
            monitor.record_predictions(ids, flagged, at=START + day * DAY, by=country)

            # A verdict takes one to three days, and one in twenty never comes.
            delay = np.where(rng.random(len(ids)) < 0.95, rng.integers(1, LONGEST_DELAY + 1, len(ids)), -1)
            for days in range(1, LONGEST_DELAY + 1):
                verdicts[day + days].append((ids[delay == days], fraud[delay == days]))
            for judged, truth in verdicts.pop(day, []):
                monitor.record_labels(judged, truth)

            # Each day goes to the alarms once, when its labels have had time to come.
            window = monitor.snapshot()
            for name, matrix in window.buckets().get(START + (day - LONGEST_DELAY) * DAY, {}).items():
                alarms[name].observe(matrix)
            if fired := [name for name, alarm in alarms.items() if alarm.fired]:
                print(f"Day {day}: recall is below 0.9 in {', '.join(fired)}; it fell on day {DRIFT_DAY}.")
                break

        for name, matrix in window.total().items():
            low, high = matrix.interval("recall")
            print(f"{name}: recall {matrix.recall():.3f} ({low:.3f} to {high:.3f}) in {matrix.n:,} rows")
        print(monitor.coverage())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        serve(Path(folder) / "fraud.db")
