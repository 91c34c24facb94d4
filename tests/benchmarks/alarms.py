"""False alarms and delays of Alarm("recall", below=0.9, false_alarm=0.01), for docs/alarms.md."""

import copy

import numpy as np

import stream_metrics as sm

LIMIT, RUNS = 0.9, 400
rng = np.random.default_rng(0)


def feed(alarm, recall, positives, block):
    """The positives that it takes to fire the alarm, or infinity."""
    matrices = {}
    for blocks, hits in enumerate(rng.binomial(block, recall, positives // block).tolist(), 1):
        if hits not in matrices:
            matrices[hits] = sm.ConfusionMatrix.from_counts(tp=hits, fn=block - hits, fp=0, tn=0)
        alarm.observe(matrices[hits])
        if alarm.fired:
            return blocks * block
    return np.inf


def fires_row_by_row(alarm, positives):
    for hit in (rng.random(positives) < LIMIT).tolist():
        alarm.update(1, hit)
    return alarm.fired


def new(false_alarm=0.01):
    return sm.Alarm("recall", below=LIMIT, false_alarm=false_alarm)


def aged(positives):
    """An alarm that has seen so many positives with recall at the limit, and has not fired."""
    while feed(alarm := new(), LIMIT, positives, max(positives // 100, 1)) < np.inf:
        pass
    return alarm


print(f"False alarms in {RUNS} runs with recall exactly at the limit")
for false_alarm in (0.01, 0.1, 0.5):
    rows = sum(fires_row_by_row(new(false_alarm), 5_000) for _ in range(RUNS))
    blocks = sum(feed(new(false_alarm), LIMIT, 1_000_000, 2_000) < np.inf for _ in range(RUNS))
    print(
        f"  false_alarm={false_alarm}: {rows / RUNS:.2%} in 5,000 positives read after each, "
        f"{blocks / RUNS:.2%} in 1,000,000 read after each 2,000"
    )

print(f"Positives from the drop to the alarm in {RUNS} runs: median (90th percentile)")
for age in (0, 20_000, 10_000_000):
    alarms, cells = [aged(age) for _ in range(RUNS)], []
    for recall, block in ((0.5, 2), (0.8, 10), (0.85, 20), (0.88, 100)):
        delays = [feed(copy.copy(alarm), recall, 1000 * block, block) for alarm in alarms]
        cells.append(f"to {recall}: {np.median(delays):,.0f} ({np.quantile(delays, 0.9):,.0f})")
    print(f"  after {age:,} healthy positives, " + ", ".join(cells))
