"""The table of a diagnostic accuracy study, from two hospitals that share counts and no rows.

The data are simulated. Each patient has one to eight lesions, which resemble each other, and two models
score every lesion.
"""

import numpy as np
from scipy.special import expit

import stream_metrics as sm

THRESHOLD = 0.5  # fixed before the study
TABLE = {
    "Sensitivity": ("sensitivity", {}),
    "Specificity": ("specificity", {}),
    "PPV": ("ppv", {}),
    "NPV": ("npv", {}),
    "AUC": ("roc_auc", {}),
    "Sensitivity at 90% specificity": ("sensitivity_at", {"specificity": 0.9}),
}


def count_at_hospital(name, patients, rng):
    """Two states: the models' verdicts, and their scores."""
    patient = np.repeat(np.arange(patients), rng.integers(1, 9, patients))
    malignant = (rng.random(patients) < 0.35)[patient]
    look = 0.8 * rng.normal(size=patients)[patient] + 0.5 * rng.normal(size=len(patient))
    scores = {
        model: expit(look + 0.4 * rng.normal(size=len(patient)) + skill * (malignant - 0.5))
        for model, skill in (("old", 1.6), ("new", 2.0))
    }
    ids = [f"{name}-{number}" for number in patient]
    verdicts, rankings = sm.Clustered(sm.Comparison(*scores)), sm.Clustered(sm.ScoreComparison(*scores))
    verdicts.update_many(malignant, {model: own >= THRESHOLD for model, own in scores.items()}, cluster=ids)
    rankings.update_many(malignant, scores, cluster=ids)
    return verdicts, rankings


def printed(value, low, high):
    return f"{value:.3f} ({low:.3f} to {high:.3f})"


rng = np.random.default_rng(0)
north, south = count_at_hospital("north", 180, rng), count_at_hospital("south", 120, rng)
verdicts, rankings = (ours + theirs for ours, theirs in zip(north, south, strict=True))

print(f"Simulated data: {verdicts.n:,} lesions of 300 patients. The 95% intervals allow for the patients.\n")
print(f"{'':31}{'Old':26}{'New':26}New minus old")
for title, (metric, options) in TABLE.items():
    study = rankings if metric in ("roc_auc", "sensitivity_at") else verdicts
    models = study["old"], study["new"]
    cells = [printed(model.get(metric, **options), *model.interval(metric, **options)) for model in models]
    print(f"{title:31}{cells[0]:26}{cells[1]:26}{printed(*study.difference(metric, **options))}")

naive = verdicts.total()["new"].interval("sensitivity")
print(f"\nEqual AUCs: p = {rankings.get('delong'):.2g}")
print(
    f"With lesions taken as independent, the new sensitivity would seem {naive.low:.3f} to {naive.high:.3f}."
)
