"""False alarms and delays of Alarm("recall", below=0.9), for docs/alarms.md. Every row is a positive."""

import copy

import numpy as np

import stream_metrics as sm

LIMIT = 0.9
rng = np.random.default_rng(0)


def feed(alarm, recall, positives, slices=1, one_in=1):
    """So many positives in each slice. Every hit is seen, and one miss in `one_in`, with that weight."""
    hit = rng.random(positives * slices) < recall
    seen = hit | (rng.random(len(hit)) < 1 / one_in)
    shop, w = np.arange(len(hit)) % slices, np.where(hit, 1, one_in)
    alarm.update_many(np.ones(seen.sum(), bool), hit[seen], w[seen], by=shop[seen])
    return alarm


def new(false_alarm=0.01, one_in=1):
    return sm.Alarm("recall", below=LIMIT, by="shop", false_alarm=false_alarm, max_weight=one_in)


def delay(alarm, recall, step, slices, one_in):
    """The first slice falls. The others only use up the prior, so one with all their rows stands for them."""
    alarm, positives, others = copy.copy(alarm), 0, sm.Sliced(sm.ConfusionMatrix(), by="shop")
    others.update_many([1], [1], by=[-1], count=[step * (slices - 1)])
    while not alarm.fired:
        feed(alarm, recall, step, one_in=one_in).observe(others)
        positives += step
    return positives


print(
    "Runs that fired with recall at the limit, in 50,000 positives; then positives from a fall to the alarm"
)
print("| Slices | Misses seen | Runs | At 0.01 | At 0.1 | Positives before | To 0.5 | To 0.8 | To 0.85 |")
for slices, one_in, age in ((1, 1, 0), (1, 1, 1_000_000), (50, 1, 2000), (1000, 1, 2000), (1, 50, 0)):
    runs = 400 if slices < 1000 else 100
    fired = [
        np.mean([feed(new(p, one_in), LIMIT, 50_000 // slices, slices, one_in).fired for _ in range(runs)])
        for p in (0.01, 0.1)
    ]
    while (aged := feed(new(one_in=one_in), LIMIT, age, slices, one_in)).fired:
        pass
    cells = []
    for recall, step in ((0.5, 4), (0.8, 20), (0.85, 50)):
        delays = [delay(aged, recall, step * one_in // min(one_in, 2), slices, one_in) for _ in range(100)]
        cells.append(f"{np.median(delays):,.0f} ({np.quantile(delays, 0.9):,.0f})")
    shares = [f"{share:.2%}" for share in fired]
    print("", f"{slices:,}", f"1 in {one_in}", runs, *shares, f"{age:,}", *cells, "", sep=" | ")
