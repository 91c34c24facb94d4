"""A fraud model in service: labels come days late, recall drops in one country, and an alarm catches it.

It simulates the last four weeks into fraud-demo.db. To see the page: stream-metrics serve fraud-demo.db
"""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

import stream_metrics as sm

DAYS, DROP_DAY, PAYMENTS_A_DAY = 28, 20, 3000
FILE = Path("fraud-demo.db")
rng = np.random.default_rng(0)


def payments(day):
    """A day's traffic. The model finds 93% of the fraud, until a new kind in France gets lower scores."""
    ids = np.arange(PAYMENTS_A_DAY) + day * PAYMENTS_A_DAY
    country = rng.choice(["DE", "ES", "FR"], len(ids))
    fraud = rng.random(len(ids)) < 0.1
    signal = np.where((country == "FR") & (day >= DROP_DAY), 0.6, 1.5)
    score = 1 / (1 + np.exp(-1.5 * rng.normal(np.where(fraud, signal, -2.2))))
    return ids, country, fraud, score


FILE.unlink(missing_ok=True)
template = sm.TimeWindow(sm.Sliced(sm.Evaluation(), by="country"), span="30d", step="1d")
alarms = {"recall": sm.Alarm("recall", below=0.9, by="country")}
verdicts, fired = defaultdict(list), []  # Verdicts are kept by the day on which they reach us.

with sm.Monitor(FILE, template, alarms=alarms, mature_after="3d") as monitor:
    today = datetime.now(UTC)
    for day in range(DAYS):
        ids, country, fraud, score = payments(day)
        when = today - timedelta(days=DAYS - 1 - day)

        # A verdict takes one to three days, and one in twenty never comes.
        delay = np.where(rng.random(len(ids)) < 0.95, rng.integers(1, 4, len(ids)), -1)
        for days in (1, 2, 3):
            verdicts[day + days].append((ids[delay == days], fraud[delay == days]))
        for judged, truth in verdicts.pop(day, []):
            monitor.record_labels(judged, truth)
        monitor.record_predictions(ids, score >= 0.5, score=score, at=when, by=country)

        if not fired and (fired := monitor.alarms()["recall"].fired_in):
            print(f"Day {day}: recall is below 0.9 in {', '.join(fired)}; it fell on day {DROP_DAY}.")

    for name, counts in monitor.snapshot().total().items():
        low, high = counts.interval("recall")
        print(f"{name}: recall {counts.get('recall'):.3f} ({low:.3f} to {high:.3f}) in {counts.n:,} rows")
    print(monitor.coverage())
    print(f"To see the page, run: stream-metrics serve {FILE}")
