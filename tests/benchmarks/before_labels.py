"""What drift and estimate claim, against simulation and real years: the tables of docs/before-labels.md.

python tests/benchmarks/before_labels.py drift
python tests/benchmarks/before_labels.py estimates
python tests/benchmarks/before_labels.py census PATH

PATH is a Parquet file of the US census employment data for Massachusetts that NannyML publishes, with the
columns year, employed, prediction and predicted_probability.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import ks_2samp
from sklearn import metrics as sk
from sklearn.isotonic import IsotonicRegression

import stream_metrics as sm
from stream_metrics._analysis.estimate import estimates

NAMES = "accuracy", "precision", "recall", "f1", "roc_auc"


def served(score=None, flagged=None):
    state = sm.Predictions()
    scored = {} if score is None else {"score": score}
    state.update_many(y_pred=score >= 0.5 if flagged is None else flagged, **scored)
    return state


def labelled(y, score):
    state = sm.ScoreHistogram()
    state.update_many(y, score)
    return state


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def header(*titles):
    print()
    row(*titles)
    print("|---" + "|--:" * (len(titles) - 1) + "|")


OUTPUTS = {
    "Scores, mostly small": lambda rng, rows: rng.beta(1, 9, rows),
    "Scores, piled up at 0 and 1": lambda rng, rows: expit(rng.normal(0, 5, rows)),
    "Scores with two decimals": lambda rng, rows: rng.random(rows).round(2),
    "Two classes, 2% positive": lambda rng, rows: rng.random(rows) < 0.02,
    "Ten uneven classes": lambda rng, rows: rng.geometric(0.35, rows).clip(max=10),
}


def drift(runs=2000):
    """Past 4,096 distinct scores a histogram is coarse. Larger samples are drawn anew less often."""
    sizes = (100, 100), (20_000, 100), (1000, 20_000), (20_000, 5000)
    header("Outputs", *(f"{old:,} and {new:,}" for old, new in sizes), "Worst error in KS")
    for title, draw in OUTPUTS.items():
        rng, alarms, errors, scored = np.random.default_rng(0), np.zeros(len(sizes)), [], "Scores" in title
        for column, pair in enumerate(sizes):
            samples, states = [None, None], [None, None]
            for run in range(runs):
                for side, rows in enumerate(pair):
                    if rows < 20_000 or not run % 4:
                        samples[side] = draw(rng, rows)
                        states[side] = served(samples[side]) if scored else served(flagged=samples[side])
                found = sm.drift(*states)
                alarms[column] += found.p < 0.05
                if scored and not run % 20:
                    errors.append(abs(found.ks - ks_2samp(*samples, method="asymp").statistic))
        row(title, *(f"{share:.1%}" for share in alarms / runs), f"{max(errors):.4f}" if scored else "")


def measured(y, score, flagged):
    matrix = sm.ConfusionMatrix()
    matrix.update_many(y, flagged)
    return np.array([*(matrix.get(name) for name in NAMES[:-1]), labelled(y, score).roc_auc()])


def estimated(reference, score, flagged, assume):
    found = estimates(reference, served(score, flagged), NAMES, assume=assume)
    return np.array([(each.value, each.low, each.high) for each in found.values()]).T


def population(rng, rows, shift=0.0, kept=1.0, slope=2.0, offset=0.0):
    """`shift` moves the inputs, a share `kept` of positives stay, and `slope` is what a score means."""
    x = rng.normal(shift, 1, rows)
    y = rng.random(rows) < expit(slope * x + offset)
    stay = ~y | (rng.random(rows) < kept)
    return y[stay], expit(x + offset / 2)[stay]


RARE = {"offset": -4.0}
SHIFTS = [
    ("None", "covariate_shift", {}, {}),
    ("Inputs, by 0.5", "covariate_shift", {}, {"shift": 0.5}),
    ("Inputs, by 1.5", "covariate_shift", {}, {"shift": 1.5}),
    ("Inputs, by -1", "covariate_shift", {}, {"shift": -1}),
    ("Inputs, by 0.5; 7% positive", "covariate_shift", RARE, RARE | {"shift": 0.5}),
    ("Prevalence, 50% to 20%", "label_shift", {}, {"kept": 0.25}),
    ("Prevalence, 50% to 20%", "covariate_shift", {}, {"kept": 0.25}),
    ("Inputs, by 0.5", "label_shift", {}, {"shift": 0.5}),
    ("The scores stop meaning anything", "covariate_shift", {}, {"slope": 0}),
]


def simulated(runs=400):
    """With 5,000 reference rows and up to 20,000 served: the coverage, and the mean error in brackets."""
    header("What moved", "Assumed", *NAMES)
    for title, assume, before, after in SHIFTS:
        rng, held, errors = np.random.default_rng(0), [], []
        for _ in range(runs):
            y, score = population(rng, 20_000, **after)
            value, low, high = estimated(
                labelled(*population(rng, 5000, **before)), score, score >= 0.5, assume
            )
            truth = measured(y, score, score >= 0.5)
            held.append((low <= truth) & (truth <= high))
            errors.append(abs(value - truth))
        cells = zip(np.mean(held, axis=0), np.mean(errors, axis=0), strict=True)
        row(title, assume.partition("_")[0], *(f"{share:.0%} ({error:.3f})" for share, error in cells))


def from_raw_rows(fit, score, flagged):
    """Each row counts as positive with its calibrated chance, and as negative with the rest."""
    chance = fit.predict(score)
    y, weight = np.repeat([1, 0], len(score)), np.append(chance, 1 - chance)
    formulas = sk.accuracy_score, sk.precision_score, sk.recall_score, sk.f1_score
    values = [formula(y, np.tile(flagged, 2), sample_weight=weight) for formula in formulas]
    return [*values, sk.roc_auc_score(y, np.tile(score, 2), sample_weight=weight)]


def census(path, chunk=5000):
    log = pd.read_parquet(path)
    y, score, flagged = (log[name].to_numpy() for name in ("employed", "predicted_probability", "prediction"))
    old = (log.year == 2015).to_numpy()
    reference, fit = (
        labelled(y[old], score[old]),
        IsotonicRegression(out_of_bounds="clip").fit(score[old], y[old]),
    )
    header("", *NAMES)
    unchanged = measured(y[old], score[old], flagged[old])
    for year in sorted(set(log.year[log.year > 2015])):
        rows = (log.year == year).to_numpy()
        value = estimated(reference, score[rows], flagged[rows], "covariate_shift")[0]
        truth = measured(y[rows], score[rows], flagged[rows])
        row(f"{year}: estimated, measured", *(f"{v:.3f}, {t:.3f}" for v, t in zip(value, truth, strict=True)))
    later, found = np.flatnonzero(log.year > 2015), []
    for rows in np.array_split(later, len(later) // chunk):
        value, low, high = estimated(reference, score[rows], flagged[rows], "covariate_shift")
        truth, raw = (
            measured(y[rows], score[rows], flagged[rows]),
            from_raw_rows(fit, score[rows], flagged[rows]),
        )
        found.append(
            [abs(value - raw), abs(value - truth), abs(unchanged - truth), (low <= truth) & (truth <= high)]
        )
    from_raw, error, naive, held = np.swapaxes(found, 0, 1)
    row(f"Mean error, in {len(found)} chunks of {chunk:,} rows", *(f"{x:.3f}" for x in error.mean(axis=0)))
    row("Mean error of assuming no change", *(f"{x:.3f}" for x in naive.mean(axis=0)))
    row("Intervals that held", *(f"{x:.0%}" for x in held.mean(axis=0)))
    row("Furthest from calibrating the raw rows", *(f"{x:.4f}" for x in from_raw.max(axis=0)))


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    {"drift": drift, "estimates": simulated, "census": census}[sys.argv[1]](*sys.argv[2:])
