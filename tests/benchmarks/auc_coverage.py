"""How often ``interval("roc_auc")`` holds the true AUC at a nominal 95%. Prints the table in docs/scores.md.

Usage: python tests/benchmarks/auc_coverage.py [samples for each figure]
"""

import sys
import warnings

import numpy as np
from scipy.special import expit, ndtr, ndtri

import stream_metrics as sm

SAMPLES = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
ROWS = (30, 100, 300, 1000, 10_000)
# The true AUC, and how many times as widely the positives' logits are spread as the negatives'.
MODELS = ((0.7, 1), (0.9, 1), (0.99, 1), (0.9, 2))


def coverage(rows, share, auc, spread):
    """Over samples that have both classes, since the others have no AUC."""
    rng, held, drawn = np.random.default_rng(0), 0, 0
    gap = ndtri(auc) * np.hypot(1, spread)
    while drawn < SAMPLES:
        y, noise = rng.random(rows) < share, rng.normal(size=rows)
        if y.any() and not y.all():
            scores = sm.ScoreHistogram()
            scores.update_many(y, expit(np.where(y, gap + spread * noise, noise) - 2))
            low, high = scores.interval("roc_auc")
            held, drawn = held + (low <= auc <= high), drawn + 1
    return 100 * held / drawn


def chosen_threshold(rows=300, share=0.1):
    """How often F1's interval holds at F1's best threshold: on the same rows, and on new ones."""
    rng, held, samples = np.random.default_rng(0), np.zeros(2), SAMPLES // 2
    for _ in range(samples):
        both = sm.ScoreHistogram(), sm.ScoreHistogram()
        for scores, y in zip(both, rng.random((2, rows)) < share, strict=True):
            scores.update_many(y, rng.normal(y))
        threshold = both[0].best_threshold("f1")
        low, high = np.transpose([scores.at_threshold(threshold).interval("f1") for scores in both])
        tp, fp = share * ndtr(1 - threshold), (1 - share) * ndtr(-threshold)
        truth = 2 * tp / (tp + fp + share)
        held += (low <= truth) & (truth <= high)
    return 100 * held / samples


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    print("| Positives | True AUC | Spread |", " | ".join(f"{rows:,} rows" for rows in ROWS), "|")
    print("|---" * (3 + len(ROWS)) + "|")
    for share in (0.5, 0.1, 0.02):
        for auc, spread in MODELS:
            figures = (round(coverage(rows, share, auc, spread), 1) for rows in ROWS)
            cells = (f"{figure}" if 92 <= figure <= 98 else f"**{figure}**" for figure in figures)
            print(f"| {share:.0%} | {auc} | {spread} |", " | ".join(cells), "|", flush=True)
    print(
        "\nAt the best threshold: {:.0f}% on the same rows, {:.0f}% on new ones".format(*chosen_threshold())
    )
