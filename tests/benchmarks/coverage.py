"""How often 95% intervals hold the true value, by simulation. docs/intervals.md sums up its tables.

python tests/benchmarks/coverage.py [two|more|one_sided|stray|weighted]
"""

import sys
import warnings

import numpy as np

import stream_metrics as sm
from stream_metrics._counters.measures import measure_of
from stream_metrics._formulas.estimation import intervals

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
# Their classes are declared. A stray prediction is of a class that is never true.
ONE_SIDED = [
    ("2, and 1% stray predictions", with_extra_class(many(2, 0.2), predicted=0.01), (100, 1000, 100_000)),
    ("2, and 0.001% stray predictions", with_extra_class(many(2, 0.2), predicted=1e-5), (100_000,)),
    ("10, and 5% stray predictions", with_extra_class(many(10, 0.2), predicted=0.05), (300, 10_000)),
    ("3, and 5% never predicted", with_extra_class(many(3, 0.2), true=0.05), (100, 1000, 100_000)),
    ("3, and one declared but unseen", with_extra_class(many(3, 0.2)), (100, 10_000)),
]
AVERAGES = {name: MANY[name] for name in ("MCC", "balanced", "G-mean", "macro F1", "macro precision")} | {
    "macro recall": ("macro_recall", {}),
    "the same, 0/0 left out": ("macro_recall", {"zero_division": np.nan}),
    "weighted F1": MANY["weighted F1"],
}


WEIGHTED = {name: BINARY[name] for name in ("accuracy", "recall", "F1", "MCC", "balanced", "macro F1")} | {
    "precision": ("precision", {}),
    "specificity": ("specificity", {}),
}


class Plain:
    """Independent rows, of which these shares have each true and predicted class."""

    def __init__(self, shares, declared=False):
        self.shares, self.labels = shares, range(len(shares)) if declared else None
        self.true, self.pred = np.divmod(np.arange(shares.size), len(shares))
        self.weights, self.cumulative = shares, shares.cumsum()

    def cells(self, rows, generator):
        return self.cumulative.searchsorted(generator.random(rows))

    def fill(self, sample, rows, generator):
        cells = self.cells(rows, generator)
        sample.update_many(self.true[cells], self.pred[cells])


class Audit(Plain):
    """Of the rows predicted as class 0, one in so many gets a label, and that weight. The others all do."""

    def __init__(self, shares, one_in):
        super().__init__(shares)
        self.w = np.where(self.pred == 0, one_in, 1)

    def fill(self, sample, rows, generator):
        labelled = generator.binomial(generator.multinomial(rows, self.shares.ravel()), 1 / self.w)
        sample.update_many(self.true, self.pred, self.w, count=labelled)


class Amounts(Plain):
    """Log-normal weights. Their sigma may be another on the rows that the model gets wrong."""

    def __init__(self, shares, sigma, on_errors=None):
        super().__init__(shares)
        self.sigma = np.where(self.true == self.pred, sigma, on_errors or sigma)
        self.weights = shares * np.exp(self.sigma**2 / 2).reshape(shares.shape)

    def fill(self, sample, rows, generator):
        cells = self.cells(rows, generator)
        sample.update_many(self.true[cells], self.pred[cells], generator.lognormal(0, self.sigma[cells]))


FRAUD, EVEN = binary(0.02, 0.8, 0.97), binary(0.5, 0.8, 0.9)
WEIGHTS = [
    ("Audit of 1 in 50, 2% positive", Audit(FRAUD, 50), (5000, 20_000, 100_000, 500_000)),
    ("Audit of 1 in 10, 15% positive", Audit(binary(0.15, 0.8, 0.94), 10), (1000, 10_000)),
    ("Audit of 1 in 20, 3 classes", Audit(many(3, 0.2, skew=3), 20), (2000, 20_000)),
    ("Log-normal, sigma 1", Amounts(EVEN, 1), (100, 1000, 10_000)),
    ("Log-normal, sigma 1, 2% positive", Amounts(FRAUD, 1), (1000, 10_000)),
    ("Log-normal, sigma 1, 10 classes", Amounts(many(10, 0.2), 1), (1000,)),
    ("Log-normal, sigma 2", Amounts(EVEN, 2), (100, 1000, 10_000)),
    ("Log-normal, sigma 1, and 2 on errors", Amounts(EVEN, 1, 2), (1000, 10_000)),
]


def ends_of(sample, columns):
    """What `interval` gives for each column, from draws that they share."""
    matrices, places = sample._arrays()
    measures = [measure_of(sample, places, name, options) for name, options in columns]
    return intervals(measures, matrices, [measure(matrices) for measure in measures])[..., 0]


def coverage(source, rows, columns, samples, own_classes=False):
    """For each column, the share of the samples' intervals that hold the truth, where it is defined.

    With `own_classes`, the truth of an average is over the classes that the sample has.
    """
    population = sm.ConfusionMatrix.from_matrix(np.rint(source.weights * 1e15).astype(np.int64), pos_label=1)
    of_all = [population.get(name, **options) for name, options in columns]
    generator, ends, truths = np.random.default_rng(rows), [], []
    for _ in range(samples):
        source.fill(sample := sm.ConfusionMatrix(source.labels, pos_label=1), rows, generator)
        ends.append(ends_of(sample, columns))
        if own_classes:
            seen = [label for label in sample.labels if any(sample.counts(label)[:3])]
            truths.append([population.get(name, labels=seen, **options) for name, options in columns])
        else:
            truths.append(of_all)
    low, high = np.moveaxis(ends, 2, 0)
    return ((low <= truths) & (truths <= high)).sum(axis=0) / (~np.isnan(low)).sum(axis=0)


def print_table(cases, columns, samples, **how):
    print("| Population | Rows |", " | ".join(columns), "|\n|---|" + "--:|" * (len(columns) + 1))
    for title, source, sizes in cases:
        for rows in sizes:
            percents = np.rint(100 * coverage(source, rows, columns.values(), samples, **how)).astype(int)
            shown = (str(percent) if 92 <= percent <= 98 else f"**{percent}**" for percent in percents)
            print(f"| {title} | {rows:,} |", " | ".join(shown), "|", flush=True)
    print()


def plain(cases, declared=False):
    return [(title, Plain(shares, declared), sizes) for title, shares, sizes in cases]


MACRO = {name: asked for name, asked in AVERAGES.items() if name.startswith("macro")}
PARTS = {
    "two": lambda: print_table(plain(TWO_CLASSES), BINARY, 1000),
    "more": lambda: print_table(plain(MORE_CLASSES), MANY, 250),
    "one_sided": lambda: print_table(plain(ONE_SIDED, declared=True), AVERAGES, 250),
    "stray": lambda: print_table(plain(ONE_SIDED[:2], declared=True), MACRO, 250, own_classes=True),
    "weighted": lambda: print_table(WEIGHTS, WEIGHTED, 1000),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # A small sample may lack the positive class.
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
