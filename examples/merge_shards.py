"""Count a weighted log in shards, carry them through files, and get the same bits as one pass."""

import tempfile
from pathlib import Path

import numpy as np

import stream_metrics as sm

rng = np.random.default_rng(0)
classes = np.array(["cat", "dog", "hen"])
y_true = rng.choice(classes, 100_000, p=[0.7, 0.25, 0.05])
y_pred = np.where(rng.random(len(y_true)) < 0.85, y_true, rng.choice(classes, len(y_true)))
weights = rng.lognormal(size=len(y_true))

one_pass = sm.ConfusionMatrix()
one_pass.update_many(y_true, y_pred, weights)

with tempfile.TemporaryDirectory() as folder:
    for number, rows in enumerate(np.array_split(rng.permutation(len(y_true)), 8)):
        shard = one_pass.empty()
        shard.update_many(y_true[rows], y_pred[rows], weights[rows])
        sm.save(shard, Path(folder, f"shard-{number}.json"))
    merged = sum(sm.load(path) for path in Path(folder).glob("*.json"))

assert merged == one_pass
print(merged.report())
print(f"MCC in one pass {one_pass.mcc()!r}\nMCC from shards {merged.mcc()!r}")
