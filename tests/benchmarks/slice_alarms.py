"""False alarms and delays of Alarm("recall", below=0.9, by=...) as the slices grow, for docs/alarms.md.

Hits and misses go straight to the alarm's evidence, since counting rows would take most of the time.
"""

import copy

import numpy as np

import stream_metrics as sm

LIMIT = 0.9
rng = np.random.default_rng(0)


def feed(evidence, slices, positives, first=LIMIT):
    """One block, in which the first slice has this recall and the others are at the limit."""
    hits = rng.binomial(positives, [first] + [LIMIT] * (slices - 1)).tolist()
    evidence.weigh({(key,): (hit, positives - hit) for key, hit in enumerate(hits)})


def healthy(slices, blocks, false_alarm=0.01):
    evidence = sm.Alarm("recall", below=LIMIT, by="shop", false_alarm=false_alarm)._evidence
    for positives in blocks:
        feed(evidence, slices, positives)
    return evidence


def delay(evidence, slices, recall, block):
    """The others' traffic only uses up the prior, so one slice that has it all stands for them."""
    evidence, positives, others = copy.copy(evidence), 0, block * (slices - 1)
    evidence.ratios, evidence.fired = dict(evidence.ratios), set()
    while (0,) not in evidence.fired:
        hits, positives = int(rng.binomial(block, recall)), positives + block
        evidence.weigh({(0,): (hits, block - hits), ("others",): (others, 0)})
    return positives


print(
    "Runs in which any slice fired, with all at the limit, in 12 blocks from 10 to 20,480 positives a slice"
)
for slices, runs in ((1, 4000), (50, 1000), (1000, 100)):
    rates = [
        np.mean([bool(healthy(slices, 10 * 2 ** np.arange(12), bound).fired) for _ in range(runs)])
        for bound in (0.01, 0.5)
    ]
    print(f"  {slices:,} slices, {runs:,} runs: {rates[0]:.2%} at false_alarm=0.01, {rates[1]:.2%} at 0.5")

print("A slice's positives from drop to alarm, after 2,000 healthy ones in each: median (90th percentile)")
for slices in (1, 50, 1000):
    aged, cells = [healthy(slices, [1000, 1000]) for _ in range(200)], []
    for recall, block in ((0.5, 2), (0.8, 10), (0.85, 20)):
        delays = [delay(evidence, slices, recall, block) for evidence in aged]
        cells.append(f"to {recall}: {np.median(delays):,.0f} ({np.quantile(delays, 0.9):,.0f})")
    print(f"  {slices:,} slices, " + ", ".join(cells))
