"""What comparisons claim, against simulation. Prints the table of docs/comparing.md, a part at a time.

python tests/benchmarks/comparing.py [paired|paired_few|false_winners|delay|separate|gaps]

The paired parts call the functions behind Comparison on counts, since rows by the billion would be too slow.
"""

import math
import sys
from itertools import product

import numpy as np
from scipy.stats import norm

import stream_metrics as sm
from stream_metrics._counters.measures import measure_of
from stream_metrics._formulas import paired
from stream_metrics._formulas.matrices import Pairs

FALSE_ALARM, LAST_ROW = 0.05, 10**6


class Population:
    """`shares[t, a, b]` of the rows have the truth t and the predictions a and b."""

    def __init__(self, shares):
        self.classes, self.cells = len(shares), np.nonzero(shares)
        self.shares = shares[self.cells] / shares.sum()
        wholes = np.rint(shares * 1e13).astype(np.int64)
        self.matrices = [sm.ConfusionMatrix.from_matrix(wholes.sum(axis)) for axis in (2, 1)]

    def pairs(self, counts):
        return Pairs(self.classes, *self.cells, np.asarray(counts, float).reshape(len(self.shares), -1))

    def measures(self, name):
        return [measure_of(each, {c: c for c in range(self.classes)}, name, {}) for each in self.matrices]

    def gap(self, name):
        return self.matrices[1].get(name) - self.matrices[0].get(name)

    def difference(self, measures, counts):
        pairs = self.pairs(counts)
        values = [float(m(matrices)[0]) for m, matrices in zip(measures, pairs.matrices(), strict=True)]
        return paired.difference(measures, pairs, values, 0.025)

    def evidence(self, measures, counts):
        """The log odds for the second model, or else against it, after each column of counts."""
        lots = np.array_split(counts, 1 + counts.size // 100_000, axis=1)
        lead, odds = np.hstack([paired.evidence(measures, self.pairs(lot)) for lot in lots])
        return np.sign(lead), np.nan_to_num(odds)


def two_models(classes, first_errors, second_errors, overlap=0.5):
    """From the classes' shares, each model's error rate by class, and how far their errors overlap."""
    size = len(classes)
    shares, errors = np.zeros((size,) * 3), np.broadcast_arrays(first_errors, second_errors, classes)[:2]
    for true, one, other in zip(range(size), *errors, strict=True):
        both, wrong = overlap * min(one, other), sorted({(true + 1) % size, (true - 1) % size})
        shares[true, true, true] = 1 - one - other + both
        shares[true, wrong, wrong] = both / len(wrong)
        shares[true, wrong, true], shares[true, true, wrong] = (
            (one - both) / len(wrong),
            (other - both) / len(wrong),
        )
    return Population(shares * np.reshape(classes, (-1, 1, 1)) / np.sum(classes))


BINARY = "accuracy", "recall", "precision", "f1", "mcc", "balanced_accuracy"
MANY = "accuracy", "macro_f1", "macro_precision", "mcc", "balanced_accuracy"
SKEWED = 1 / np.arange(1, 11) ** 1.5
UNEQUAL = {
    "50% positive": (two_models([1, 1], 0.2, 0.17), BINARY),
    "2% positive": (two_models([49, 1], [0.02, 0.3], [0.015, 0.25]), BINARY),
    "50% positive, 1% disagree": (two_models([1, 1], 0.1, 0.095, overlap=0.97), BINARY),
    "10 even classes": (two_models([1] * 10, 0.25, 0.2), MANY),
    "10 classes, the rarest 1.6%": (
        two_models(SKEWED, np.linspace(0.1, 0.4, 10), np.linspace(0.1, 0.3, 10)),
        MANY,
    ),
    "50% positive, ratios": (two_models([1, 1], 0.1, 0.07), ("lr_positive", "diagnostic_odds_ratio")),
}
# Both have an F1 of 2/3, although the first is the more accurate.
LEVEL_F1 = Population(np.reshape([64, 14, 0, 2, 2, 7, 0, 11], (2, 2, 2)) / 100)
EQUAL = [
    ("50% positive", two_models([1, 1], 0.2, 0.2), "accuracy"),
    ("2% positive", two_models([49, 1], [0.02, 0.3], [0.02, 0.3]), "recall"),
    ("50% positive", two_models([1, 1], 0.2, 0.2), "mcc"),
    ("2% positive", two_models([49, 1], [0.02, 0.3], [0.02, 0.3]), "f1"),
    ("unequal in accuracy", LEVEL_F1, "f1"),
    (
        "0.2% positive, each better on one class",
        two_models([499, 1], [0.05, 0.1], [0.1, 0.05], 1),
        "balanced_accuracy",
    ),
    ("3 classes, the rarest 5%", two_models([15, 4, 1], [0.1, 0.2, 0.3], [0.1, 0.2, 0.3]), "macro_f1"),
]


def show(claim, case, found, unit="%"):
    print(
        f"| {claim} | {case} |",
        ", ".join(f"{name} {value:.{1 + (unit != '%')}f}{unit}" for name, value in found.items()),
        "|",
        flush=True,
    )


def holding(differences, gap):
    _, low, high = np.transpose(differences)
    return 100 * np.sum((low <= gap) & (gap <= high)) / np.sum(~np.isnan(low))


def paired_coverage(sizes=(1000, 10_000), runs=1500):
    for (title, (population, names)), rows in product(UNEQUAL.items(), sizes):
        samples, found = np.random.default_rng(rows).multinomial(rows, population.shares, runs), {}
        for name in names:
            measures = population.measures(name)
            found[name] = holding(
                [population.difference(measures, each) for each in samples], population.gap(name)
            )
        show("Paired", f"{title}, {rows:,} rows", found)


def first_verdict(population, measures, generator, last=LAST_ROW):
    """The row at which a winner is first named, and which, if read after every row.

    The evidence is read at steps of 1%, over which it moves by about 0.3, and after each row of every step
    that starts or ends within 0.9 of the boundary.
    """
    looks = np.unique(np.geomspace(1, last, round(100 * math.log(last))).round().astype(int))
    steps = generator.multinomial(np.diff(looks, prepend=0), population.shares).T
    counts, boundary = steps.cumsum(axis=1), -math.log(FALSE_ALARM)
    near = population.evidence(measures, counts)[1] > boundary - 0.9
    for step in np.flatnonzero(near | np.append(near[1:], False)):
        rows = generator.permutation(np.repeat(np.arange(len(steps)), steps[:, step]))
        each = (counts - steps)[:, step, None] + (rows == np.arange(len(steps))[:, None]).cumsum(axis=1)
        sign, odds = population.evidence(measures, each)
        if (crossed := odds >= boundary).any():
            return each[:, crossed.argmax()].sum(), sign[crossed.argmax()]
    return math.inf, 0


def false_winners(runs=2500):
    for title, population, name in EQUAL:
        generator, measures = np.random.default_rng(0), population.measures(name)
        assert abs(population.gap(name)) < 1e-9
        wrong = sum(first_verdict(population, measures, generator)[1] != 0 for _ in range(runs))
        show("False winner", title, {name: 100 * wrong / runs})


def delay(runs=400):
    """Against a two-sided test at 5% with 80% power, whose size is set knowing the gap."""
    for points, name in product((3, 1, 0.3), ("accuracy", "f1")):
        population, generator = two_models([4, 1], 0.1, 0.1 - points / 100), np.random.default_rng(0)
        measures = population.measures(name)
        gap, low, high = population.difference(measures, population.shares * 1e9)
        fixed = 1e9 * ((high - low) / 2 / norm.isf(0.025) * (norm.isf(0.025) + norm.isf(0.2)) / gap) ** 2
        verdicts = [first_verdict(population, measures, generator, round(3 * fixed)) for _ in range(runs)]
        rows = np.quantile([row if sign > 0 else math.inf for row, sign in verdicts], 0.8, method="higher")
        show(
            "Rows to a winner",
            f"{points} points of accuracy; a fixed test takes {fixed:,.0f} rows",
            {name: rows / fixed},
            "x",
        )


def sampled(matrix, rows, generator):
    square = matrix.to_numpy()
    return sm.ConfusionMatrix.from_matrix(
        generator.multinomial(rows, square.ravel() / square.sum()).reshape(square.shape)
    )


def separate(runs=500):
    for title, rows in product(("50% positive", "2% positive", "10 even classes"), (100, 1000)):
        (population, names), generator = UNEQUAL[title], np.random.default_rng(rows)
        samples = [[sampled(each, rows, generator) for each in population.matrices] for _ in range(runs)]
        names = [name for name in names if name in ("accuracy", "recall", "f1", "mcc", "macro_f1")]
        found = {n: holding([sm.difference(*pair, n) for pair in samples], population.gap(n)) for n in names}
        show("Separate", f"{title}, {rows:,} rows a side", found)


def gaps():
    for name, slices, runs in (
        ("recall", 10, 1000),
        ("recall", 100, 300),
        ("recall", 1000, 60),
        ("mcc", 10, 300),
        ("mcc", 100, 60),
    ):
        generator, held = np.random.default_rng(slices), {"against the rest": 0, "against one": 0}
        for _ in range(runs):
            state = sm.Sliced(sm.ConfusionMatrix(), by="group")
            cells = generator.choice(4, 200 * slices, p=[0.65, 0.05, 0.03, 0.27])
            state.update_many(*np.divmod(cells, 2), by=np.arange(len(cells)) % slices)
            for way, options in zip(held, ({}, {"reference": 0}), strict=True):
                held[way] += all(row["low"] <= 0 <= row["high"] for row in sm.gaps(state, name, **options))
        show(
            "Gaps",
            f"{name}, {slices:,} slices of 200 rows, {runs:,} runs",
            {way: 100 * n / runs for way, n in held.items()},
        )


PARTS = {
    "paired": paired_coverage,
    "paired_few": lambda: paired_coverage([100]),
    "false_winners": false_winners,
    "delay": delay,
    "separate": separate,
    "gaps": gaps,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
