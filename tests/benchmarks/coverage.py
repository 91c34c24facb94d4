"""How often 95% intervals hold the true value, by simulation. Prints the tables of docs/intervals.md.

python tests/benchmarks/coverage.py [SAMPLES]
"""

import sys

import numpy as np

import stream_metrics as sm

# Each column is a metric's name and options.
BINARY = {
    "accuracy": ("accuracy", {}),
    "recall": ("recall", {}),
    "F1": ("f1", {}),
    "F2": ("fbeta", {"beta": 2}),
    "MCC": ("mcc", {}),
    "kappa": ("kappa", {}),
    "balanced": ("balanced_accuracy", {}),
    "LR+": ("lr_positive", {}),
    "DOR": ("diagnostic_odds_ratio", {}),
    "macro F1": ("macro_f1", {}),
}
MANY = {
    "MCC": ("mcc", {}),
    "quadratic kappa": ("kappa", {"weights": "quadratic"}),
    "balanced": ("balanced_accuracy", {}),
    "G-mean": ("geometric_mean", {}),
    "macro F1": ("macro_f1", {}),
    "macro precision": ("macro_precision", {}),
    "weighted F1": ("weighted_f1", {}),
    "macro LR+": ("macro_lr_positive", {}),
}


def binary(prevalence, sensitivity, specificity):
    rates = np.array([[specificity, 1 - specificity], [1 - sensitivity, sensitivity]])
    return rates * [[1 - prevalence], [prevalence]]


def many(classes, error, skew=0):
    """Class i has a share in proportion to 1 / i**skew; the rarer, the more often it is missed."""
    shares = 1 / np.arange(1, classes + 1) ** skew
    errors = error * np.linspace(0.5, 1.5, classes)
    mistakes = np.random.default_rng(classes).gamma(0.5, size=(classes, classes)) * shares
    np.fill_diagonal(mistakes, 0)
    rates = mistakes * (errors / mistakes.sum(axis=1))[:, None] + np.diag(1 - errors)
    return rates * (shares / shares.sum())[:, None]


def with_extra_class(shares, predicted=0.0, true=0.0):
    """One more class, which takes a share of the predictions and is never true, or the other way round."""
    padded = np.pad(shares * (1 - predicted - true), (0, 1))
    padded[:-1, -1], padded[-1, :-1] = predicted * shares.sum(axis=1), true * shares.sum(axis=0)
    return padded


TWO_CLASSES = [
    ("50% positive", binary(0.5, 0.8, 0.85), (30, 100, 1000, 10_000)),
    ("15% positive", binary(0.15, 0.8, 0.94), (30, 100, 1000, 10_000)),
    ("2% positive", binary(0.02, 0.7, 0.98), (30, 100, 1000, 10_000)),
    ("50% positive, 2% errors", binary(0.5, 0.98, 0.98), (30, 100, 1000)),
]
MORE_CLASSES = [
    ("3 even", many(3, 0.2), (30, 100, 10_000)),
    ("3, the rarest 3%", many(3, 0.2, skew=3), (30, 100, 1000)),
    ("10 even", many(10, 0.2), (30, 100, 1000)),
    ("10 even, 2% errors", many(10, 0.02), (100, 1000)),
    ("10, the rarest 1.6%", many(10, 0.3, skew=1.5), (100, 1000)),
    ("100 even", many(100, 0.25), (300, 1000, 10_000)),
    ("100, the rarest 0.2%", many(100, 0.3, skew=1), (1000, 10_000)),
    ("1,000 even", many(1000, 0.25), (10_000,)),
]
# Their classes are declared, so that a sample's average covers the same ones as the population's.
ONE_SIDED = [
    ("2, and 1% abstentions", with_extra_class(many(2, 0.2), predicted=0.01), (100, 1000, 100_000)),
    ("2, and 0.001% abstentions", with_extra_class(many(2, 0.2), predicted=1e-5), (100_000,)),
    ("10, and 5% abstentions", with_extra_class(many(10, 0.2), predicted=0.05), (300, 10_000)),
    ("3, and 5% never predicted", with_extra_class(many(3, 0.2), true=0.05), (100, 1000, 100_000)),
    ("3, and one declared but unseen", with_extra_class(many(3, 0.2)), (100, 10_000)),
]
AVERAGES = {name: MANY[name] for name in ("MCC", "balanced", "G-mean", "macro F1", "macro precision")} | {
    "macro recall": ("macro_recall", {}),
    "the same, 0/0 left out": ("macro_recall", {"zero_division": np.nan}),
    "weighted F1": MANY["weighted F1"],
}


def coverage(shares, rows, columns, samples, declared):
    """For each column, the share of the samples' intervals that hold the truth, where it is defined."""
    population = sm.ConfusionMatrix.from_matrix(np.rint(shares * 1e15).astype(np.int64))
    truths = [population.get(name, **options) for name, options in columns.values()]
    generator, cumulative, ends = np.random.default_rng(rows), shares.cumsum(), []
    for _ in range(samples):
        sample = sm.ConfusionMatrix(population.labels if declared else None)
        sample.update_many(*np.divmod(cumulative.searchsorted(generator.random(rows)), len(shares)))
        ends.append([sample.interval(name, **options) for name, options in columns.values()])
    low, high = np.moveaxis(ends, 2, 0)
    return ((low <= truths) & (truths <= high)).sum(axis=0) / (~np.isnan(low)).sum(axis=0)


def print_table(cases, columns, samples, declared=False):
    print("| Classes | Rows |", " | ".join(columns), "|\n|---|" + "--:|" * (len(columns) + 1))
    for title, shares, sizes in cases:
        for rows in sizes:
            percents = np.rint(100 * coverage(shares, rows, columns, samples, declared)).astype(int)
            shown = (str(percent) if 92 <= percent <= 98 else f"**{percent}**" for percent in percents)
            print(f"| {title} | {rows:,} |", " | ".join(shown), "|", flush=True)
    print()


if __name__ == "__main__":
    samples = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    print_table(TWO_CLASSES, BINARY, samples)
    print_table(MORE_CLASSES, MANY, samples // 4)
    print_table(ONE_SIDED, AVERAGES, samples // 4, declared=True)
