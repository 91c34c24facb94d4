"""A monitor's verdict through simulated months, under each way that labels come, for docs/alarms.md.

Each run is a real monitor on SQLite under a simulated clock, written twice a day and read each evening.
A day has 1,000 predictions between 8:00 and 20:00, of which 200 are positive. Give the number of runs.
"""

import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import stream_metrics as sm

DAY, MONDAY, ROWS, MATURE_DAYS = 86_400, 1_714_348_800, 1000, 3
DAYS, FALL_DAY, STOP_DAY = 60, 20, 20
LOOSE_BOUND = 0.2  # A few runs could not show that a bound of 0.01 is broken.


def every_label(true, pred, lot, day):
    """Tuples of the delay in days, the rows, their labels and their weights."""
    return [(0.2 + 2.3 * lot, lot < 1, true, 1)]


def at_random(true, pred, lot, day):
    return [(1, lot < 0.3, true, 1)]


def audit(share, weighted=False):
    return lambda true, pred, lot, day: [
        (1, pred | (lot < share), true, np.where(pred, 1, 1 / share) if weighted else 1)
    ]


def misses_after(days):
    return lambda true, pred, lot, day: [(np.where(true & ~pred, days, 1), lot < 1, true, 1)]


def chargebacks(true, pred, lot, day):
    return [(0, lot < 1, true & pred, 1), (10, true & ~pred, true, 1)]


def stopping(true, pred, lot, day):
    return [(1, lot < (day < STOP_DAY), true, 1)]


@dataclass
class Pattern:
    name: str
    labels: Callable = every_label
    metric: str = "recall"
    max_weight: float = 1
    weekends_off: bool = False
    france_stops: bool = False

    def alarm(self, false_alarm):
        """A healthy run is exactly at the limit: recall is 0.9, and 2% of the negatives are flagged."""
        limit = {"recall": 0.9, "accuracy": 0.2 * 0.9 + 0.8 * 0.98}[self.metric]
        return sm.Alarm(self.metric, below=limit, false_alarm=false_alarm, max_weight=self.max_weight)


PATTERNS = [
    Pattern("Every label, within 2.5 days"),
    Pattern("The same, with no traffic at weekends", weekends_off=True),
    Pattern("30% of the labels, at random", at_random),
    Pattern("The flagged and 2% of the rest, with weights", audit(0.02, weighted=True), max_weight=50),
    Pattern("The same without weights", audit(0.02)),
    Pattern("The same, with the alarm on accuracy", audit(0.02), "accuracy"),
    Pattern("The flagged alone", audit(0)),
    Pattern("Misses two days after mature_after", misses_after(MATURE_DAYS + 2)),
    Pattern("Misses two weeks after hits", misses_after(15)),
    Pattern("Misses are labelled honest, and corrected ten days later", chargebacks),
    Pattern("Labels stop", stopping),
    Pattern("One country's predictions stop", france_stops=True),
]


def set_clock(days):
    time.time_ns = lambda: int((MONDAY + days * DAY) * 1e6) * 1000


def live(pattern, seed, recall, false_alarm):
    """Each evening's status from the first that has mature rows, and the first firing, if any."""
    rng, due, statuses = np.random.default_rng(seed), defaultdict(list), []
    template = sm.TimeWindow(sm.Sliced(sm.ConfusionMatrix(), by="country"), span="30d", step="1d")
    options = {"alarms": {"a": pattern.alarm(false_alarm)}, "mature_after": f"{MATURE_DAYS}d"}
    set_clock(0)
    with (
        tempfile.TemporaryDirectory() as folder,
        sm.Monitor(Path(folder, "m.db"), template, **options) as monitor,
    ):
        for half in range(2 * DAYS):
            day, hour = half // 2, 8 + 6 * (half % 2)
            set_clock(day + (hour + 6) / 24)
            if not (pattern.weekends_off and day % 7 >= 5):
                size = ROWS // 2
                ids, true, at = (
                    half * size + np.arange(size),
                    rng.random(size) < 0.2,
                    day + (hour + 6 * rng.random(size)) / 24,
                )
                pred = rng.random(size) < np.where(true, recall(day), 0.02)
                country = rng.choice(
                    ["DE", "ES", "FR"][: 3 - (pattern.france_stops and day >= STOP_DAY)], size
                )
                monitor.record_predictions(ids, pred, at=MONDAY + at * DAY, by=country)
                for delay, chosen, label, w in pattern.labels(true, pred, rng.random(size), day):
                    arrival, w = half + np.floor(2 * np.broadcast_to(delay, size)), np.broadcast_to(w, size)
                    for when in np.unique(arrival[chosen]):
                        rows = chosen & (arrival == when)
                        due[when].append((ids[rows], label[rows], w[rows]))
            for labelled, label, w in due.pop(half, []):
                monitor.record_labels(labelled, label, w=w)
            monitor.flush()
            if half % 2 and day >= MATURE_DAYS:
                verdict = monitor._flush_and(monitor._verdict)  # A report would add up the counts too.
                statuses.append(verdict.status)
                if verdict.events:
                    return statuses, verdict.events[0]
    return statuses, None


def days(moment):
    return (moment.timestamp() - MONDAY) / DAY


def spread(values):
    return f"{np.median(values):.1f} ({max(values):.1f})" if len(values) else ""


def main(runs):
    print(f"{runs} runs of {DAYS} days. Recall falls from 0.95 to 0.7 on day {FALL_DAY + 1}. Median (most).")
    print("| Labels | Healthy: fired | In doubt | Fall: fired | Days late | Error of since | Days ok |")
    for number, pattern in enumerate(PATTERNS):
        healthy = [live(pattern, (number, run), lambda day: 0.9, LOOSE_BOUND) for run in range(runs)]
        falls = [
            live(pattern, (number, run, 1), lambda day: 0.95 if day <= FALL_DAY else 0.7, 0.01)
            for run in range(runs)
        ]
        fall, fired = FALL_DAY + 1 + 8 / 24, [event for _, event in falls if event]
        cells = [
            pattern.name,
            sum(event is not None for _, event in healthy),
            f"{np.mean([status == 'doubt' for statuses, _ in healthy for status in statuses]):.1%}",
            len(fired),
            spread([days(event["at"]) - fall - MATURE_DAYS for event in fired]),
            spread([abs(days(event["since"]) - fall) for event in fired]),
            spread([statuses[FALL_DAY + 1 :].count("ok") for statuses, _ in falls]),
        ]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
