"""Evaluate a River pipeline on two shards, each in its own process, and pool the results.

Run: python examples/river_shards.py
"""

from concurrent.futures import ProcessPoolExecutor
from itertools import islice

from river import datasets, evaluate, linear_model, preprocessing

from stream_metrics import river as metrics

SHARDS = 2


def evaluate_shard(shard):
    rows = islice(datasets.Phishing(), shard, None, SHARDS)
    model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    # As in River, + composes metrics. It is merge that adds counts.
    return evaluate.progressive_val_score(
        rows, model, metrics.F1() + metrics.Specificity() + metrics.ROCAUC()
    )


if __name__ == "__main__":
    with ProcessPoolExecutor(SHARDS) as pool:
        results = list(pool.map(evaluate_shard, range(SHARDS)))

    f1, specificity, auc = pooled = results[0].clone()
    for shard, result in enumerate(results):
        print(f"Shard {shard}:", *result, sep="   ")
        for total, part in zip(pooled, result, strict=True):
            total.merge(part)
    print("Pooled: ", f1, specificity, auc, sep="   ")

    low, high = f1.accumulator.interval("f1")
    print(f"F1 over all {f1.accumulator.n:,} rows, 95% interval: {low:.1%} to {high:.1%}")
