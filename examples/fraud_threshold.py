"""Choose a fraud threshold by cost from scores that four workers counted, then try it on the next week."""

import numpy as np

import stream_metrics as sm

COSTS = {"fp": 1, "fn": 20}  # A missed fraud costs as much as twenty needless reviews.
rng = np.random.default_rng(0)


def payments(rows):
    """Made-up payments, 2% of them fraud, with a model's score for each."""
    fraud = rng.random(rows) < 0.02
    logit = 3 * fraud + 1.5 * rng.normal(size=rows) - 6
    return np.where(fraud, "fraud", "ok"), 1 / (1 + np.exp(-logit))


template = sm.ScoreHistogram(pos_label="fraud")
workers = [template.empty() for _ in range(4)]
for worker in workers:
    worker.update_many(*payments(50_000))
scores = sum(workers)

low, high = scores.interval("roc_auc")
print(f"{scores.n:,} payments, ROC AUC {scores.roc_auc():.3f} (95% interval {low:.3f} to {high:.3f})\n")

choices = {
    "the usual 0.5": 0.5,
    "best F1": scores.best_threshold("f1"),
    "most found at 80% precision": scores.best_threshold("recall", min_precision=0.8),
    "cheapest": scores.best_threshold("cost", **COSTS),
}
# A threshold looks a little better on the rows that chose it, so judge it on new ones too.
truth, score = payments(200_000)
print(f"{'':28}{'threshold':>10}{'precision':>11}{'recall':>8}{'cost a row':>12}{'next week':>11}")
for name, threshold in choices.items():
    seen, later = scores.at_threshold(threshold), sm.ConfusionMatrix(pos_label="fraud")
    later.update_many(truth, np.where(score >= threshold, "fraud", "ok"))
    print(
        f"{name:28}{threshold:10.4f}{seen.precision():11.3f}{seen.recall():8.3f}"
        f"{seen.cost(**COSTS):12.3f}{later.cost(**COSTS):11.3f}"
    )
