"""A fraud model in service: an audit with weights, late chargebacks, and an alarm that tells someone.

It simulates the last four weeks into fraud-demo.db. To see the page: stream-metrics serve fraud-demo.db
"""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

import stream_metrics as sm

DAYS, FALL_DAY, PAYMENTS_A_DAY = 28, 16, 6000
AUDIT_ONE_IN = 5
FILE = Path("fraud-demo.db")
rng = np.random.default_rng(0)


def payments(day):
    """A day's traffic. The model finds 95% of the fraud, until a new kind in France gets lower scores."""
    ids = np.arange(PAYMENTS_A_DAY) + day * PAYMENTS_A_DAY
    country = rng.choice(["DE", "ES", "FR"], len(ids))
    fraud = rng.random(len(ids)) < 0.1
    signal = np.where((country == "FR") & (day >= FALL_DAY), 0.4, 1.65)
    score = 1 / (1 + np.exp(-1.5 * rng.normal(np.where(fraud, signal, -2.2))))
    return ids, country, fraud, score


def post_to_chat(event):
    """It runs on a thread of its own. If it raises, the event comes again."""
    print(f"ALARM: {event['alarm']} has fallen in {event['by']['country']} since {event['since']:%Y-%m-%d}.")


FILE.unlink(missing_ok=True)
template = sm.TimeWindow(sm.Sliced(sm.Evaluation(), by="country"), span="30d", step="1d")
alarms = {"recall": sm.Alarm("recall", below=0.9, by="country", max_weight=AUDIT_ONE_IN)}
start = datetime.now(UTC) - timedelta(days=DAYS - 1)
print(f"Recall falls in FR on {start + timedelta(days=FALL_DAY):%Y-%m-%d}.")

with sm.Monitor(FILE, template, alarms=alarms, mature_after="5d", on_alarm=post_to_chat) as monitor:
    arriving = defaultdict(list)  # the labels, by the day on which they reach us
    for day in range(DAYS):
        ids, country, fraud, score = payments(day)
        flagged = score >= 0.5
        monitor.record_predictions(ids, flagged, score=score, at=start + timedelta(days=day), by=country)

        # Every flagged payment is reviewed. Of the others one in five is, and so stands for five.
        reviewed = flagged | (rng.random(len(ids)) < 1 / AUDIT_ONE_IN)
        weight = np.where(flagged, 1, AUDIT_ONE_IN)
        # The review takes half of the missed fraud for honest, until its chargeback corrects the label.
        charged_back = reviewed & fraud & ~flagged & (rng.random(len(ids)) < 0.5)
        arriving[day + 1].append((ids[reviewed], (fraud & ~charged_back)[reviewed], weight[reviewed]))
        arriving[day + 4].append((ids[charged_back], fraud[charged_back], weight[charged_back]))

        for labelled, truth, w in arriving.pop(day, []):
            monitor.record_labels(labelled, truth, w=w)

print(monitor.report())
print(f"To see the page, run: stream-metrics serve {FILE}")
