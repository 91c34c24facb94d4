"""How often `diagnose` names a planted segment, and how often it blames a healthy month.

python tests/benchmarks/diagnose.py [RUNS]

Prints the tables of docs/diagnose.md. A month has 28 days and 36 slices, with 30 positives in each a day.
Recall is 0.9, and 0.7 in one country.
"""

import itertools
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
from scipy.special import ndtri

import stream_metrics as sm

START, NAMES = datetime(2026, 3, 1, tzinfo=UTC), ["country", "device", "plan"]
KEYS = itertools.product(["BR", "DE", "ES", "FR", "IN", "US"], ["android", "ios", "web"], ["free", "paid"])
CELLS = pd.DataFrame(KEYS, columns=NAMES).merge(pd.DataFrame({"day": range(28)}), how="cross")
USUAL = np.where(CELLS.country == "IN", 0.7, 0.9)
SEGMENT = {"country": "BR", "device": "android"}


def window(leaf):
    return sm.TimeWindow(sm.Sliced(leaf, by=NAMES), span="30d", step="1d")


def places(cells):
    return {"at": START.timestamp() + 86_400 * cells.day, "by": cells[NAMES]}


def month(generator, recall=USUAL, rows=30, audit=1):
    """With `audit`, one miss in so many has a label, and that weight."""
    state, ones = window(sm.ConfusionMatrix()), np.ones(len(CELLS), int)
    for predicted, share, weight in ((1, recall, 1), (0, 1 - recall, audit)):
        count = generator.poisson(rows * share / weight)
        state.update_many(ones, predicted * ones, weight * ones, count=count, **places(CELLS))
    return state


def scored_month(generator, auc=USUAL, rows=10):
    state, cells = window(sm.ScoreHistogram()), CELLS.assign(gap=2**0.5 * ndtri(auc))
    cells = cells.loc[cells.index.repeat(generator.poisson(2 * rows, len(cells)))]
    y_true = generator.integers(0, 2, len(cells))
    state.update_many(y_true, generator.normal(y_true * cells.gap), **places(cells))
    return state


def fallen(to, by=SEGMENT, day=20):
    inside = (CELLS[list(by)] == list(by.values())).all(axis=1)
    return np.where(inside & (CELLS.day >= day), USUAL - 0.9 + to, USUAL)


def uneven_days(generator):
    return USUAL + generator.normal(0, 0.01, 28)[CELLS.day]


def clustered(generator):
    """Each day one user, somewhere, adds 30 misses."""
    state = month(generator)
    cells = CELLS.iloc[28 * generator.integers(0, 36, 28) + np.arange(28)]
    state.update_many([1] * 28, [0] * 28, count=[30] * 28, **places(cells))
    return state


MOVING = np.where((CELLS.country == "IN") & (CELLS.day >= 14), 150, 30)
HEALTHY = {
    "Steady": (month, "recall"),
    "Traffic to the weak country grows fivefold": (lambda g: month(g, rows=MOVING), "recall"),
    "One positive a slice and day": (lambda g: month(g, rows=1), "recall"),
    "300 positives, and days differ by 0.01": (lambda g: month(g, uneven_days(g), 300), "recall"),
    "30,000 positives, and days differ by 0.01": (lambda g: month(g, uneven_days(g), 30_000), "recall"),
    "300 positives, one miss in 20 audited": (lambda g: month(g, rows=300, audit=20), "recall"),
    "Selection rate, in both directions": (month, "selection_rate"),
    "AUC of 10 rows of each class": (scored_month, "roc_auc"),
    "Each day one user adds 30 misses to some slice": (clustered, "recall"),
}
# How a month is made, its metric, and the segment and day that should be found.
PLANTED = {
    "Two slices fall to 0.6 on day 20": (lambda g: month(g, fallen(0.6)), "recall", SEGMENT, 20),
    "The same, while traffic moves": (lambda g: month(g, fallen(0.6), MOVING), "recall", SEGMENT, 20),
    "The same, on the last day": (lambda g: month(g, fallen(0.6, day=27)), "recall", SEGMENT, 27),
    "Two slices fall to 0.7": (lambda g: month(g, fallen(0.7)), "recall", SEGMENT, 20),
    "Two slices fall to 0.8": (lambda g: month(g, fallen(0.8)), "recall", SEGMENT, 20),
    "A country falls to 0.75": (
        lambda g: month(g, fallen(0.75, {"country": "FR"})),
        "recall",
        {"country": "FR"},
        20,
    ),
    "Everything falls by 0.05": (lambda g: month(g, fallen(0.85, {})), "recall", {}, 20),
    "Two slices fall to 0.5; 300 positives, audited": (
        lambda g: month(g, fallen(0.5), 300, 20),
        "recall",
        SEGMENT,
        20,
    ),
    "Two slices' AUC falls to 0.6": (lambda g: scored_month(g, fallen(0.6)), "roc_auc", SEGMENT, 20),
}


def is_right(found, by, day):
    return [row["by"] for row in found] == [by] and abs((found[0]["since"] - START).days - day) <= 1


def read_daily(state, false_alarm):
    days = (state.select(until=START + timedelta(days=day)) for day in range(2, 29))
    return any(sm.diagnose(part, "recall", false_alarm=false_alarm) for part in days)


def main(runs):
    generator = np.random.default_rng(0)
    print("| Planted | Named exactly | Anything found |\n|---|--:|--:|")
    for title, (make, metric, by, day) in PLANTED.items():
        found = [sm.diagnose(make(generator), metric) for _ in range(runs)]
        right = np.mean([is_right(each, by, day) for each in found])
        print(f"| {title} | {right:.1%} | {np.mean(list(map(bool, found))):.1%} |", flush=True)
    print("\n| Healthy | Anything found |\n|---|--:|")
    for title, (make, metric) in HEALTHY.items():
        wrong = np.mean([bool(sm.diagnose(make(generator), metric)) for _ in range(runs)])
        print(f"| {title} | {wrong:.1%} |", flush=True)
    for title, risk in (("Steady, read daily", 0.05), ("The same, at `false_alarm=0.05 / 30`", 0.05 / 30)):
        wrong = np.mean([read_daily(month(generator), risk) for _ in range(runs // 4)])
        print(f"| {title} | {wrong:.1%} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
