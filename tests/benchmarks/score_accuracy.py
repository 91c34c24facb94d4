"""What binning costs, against scikit-learn on the raw rows. Prints the table in docs/scores.md."""

import json

import numpy as np
from scipy.special import expit
from sklearn.metrics import average_precision_score, roc_auc_score

import stream_metrics as sm

rng = np.random.default_rng(0)
y, z, w = rng.random(1_000_000) < 0.02, rng.normal(size=1_000_000), rng.lognormal(size=1_000_000)
logit = 1.5 * z + 3 * y - 6
SHAPES = {
    "Mostly small": (expit(logit), None),
    "Mostly small, weighted": (expit(logit), w),
    "Piled up at 0 and 1": (expit(6 * z + 12 * y - 6), None),
    "All near 0.5": (0.5 + 0.01 * (z + y), None),
    "Raw logits": (2 * z + 2 * y, None),
    "A tail down to 1e-300": (expit(np.where(z < -1.6, 200 * (z + 1.6) - 8.4, logit)), None),
}

print("| Scores | AUC error | Width of the bounds | Average precision error | State |\n|---|---|---|---|---|")
for name, (score, weight) in SHAPES.items():
    scores = sm.ScoreHistogram()
    scores.update_many(y, score, weight)
    low, high = scores.roc_auc_bounds()
    auc = abs(scores.roc_auc() - roc_auc_score(y, score, sample_weight=weight))
    precision = abs(scores.average_precision() - average_precision_score(y, score, sample_weight=weight))
    size = len(json.dumps(scores.to_dict())) / 1000
    print(f"| {name} | {auc:.0e} | {high - low:.0e} | {precision:.0e} | {size:.0f} KB |")
