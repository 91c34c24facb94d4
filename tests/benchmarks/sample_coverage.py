"""How often the 95% intervals for clustered and paired rows hold the truth. Prints docs/study.md's tables.

Usage: python tests/benchmarks/sample_coverage.py [samples] [clusters | lost | classes | paired | points]
"""

import sys
import warnings
from functools import partial

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri, softmax

import stream_metrics as sm
from stream_metrics._state.seam import seam

SAMPLES = int(sys.argv[1]) if len(sys.argv) > 1 else 300
PARTS = sys.argv[2:] or ["clusters", "lost", "classes", "paired", "points"]


def filled(state, *columns, **more):
    state.update_many(*columns, **more)
    return state


def line(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def head(*cells):
    print()
    line(*cells)
    print("|---" * len(cells) + "|")


def marked(held):
    figure = round(100 * np.mean(held), 1)
    return f"{figure}" if 92 <= figure <= 98 else f"**{figure}**"


def lesions(rng, clusters, sizes, share, alike, gap):
    """Clusters share their truth, and `alike` of the variance of each of two models' logits."""
    sizes = (
        np.ceil(rng.lognormal(1.2, 1.5, clusters)).astype(int) if sizes == "unequal" else [sizes] * clusters
    )
    cluster = np.repeat(np.arange(clusters), sizes)
    y = (rng.random(clusters) < share)[cluster]
    noise = alike**0.5 * rng.normal(size=(2, clusters))[:, cluster]
    noise += (1 - alike) ** 0.5 * rng.normal(size=(2, len(y)))
    old = noise[0] + gap * (y - 0.5)
    new = 0.8 * noise[0] + 0.6 * noise[1] + (gap + 0.2) * (y - 0.5)
    return y, expit(old), expit(new), cluster + rng.integers(10**12)


def of_lesions(wrap, y, old, new, **ids):
    return (
        filled(wrap(sm.Evaluation()), y, old >= 0.5, score=old, **ids),
        filled(wrap(sm.Comparison("a", "b")), y, {"a": old >= 0.5, "b": new >= 0.5}, **ids),
        filled(wrap(sm.ScoreComparison("a", "b")), y, {"a": old, "b": new}, **ids),
    )


def coverage(draw, count, asked, clusters):
    """`draw(rng, clusters, sizes)` gives columns and ids, which `count` makes into states."""
    rng, held = np.random.default_rng(0), []
    population = count(lambda state: state, *draw(rng, 2_000_000, 1)[:-1])
    truth = [seam(population[state]).readings().value(name, **options) for state, name, options in asked]
    while len(held) < SAMPLES:
        *columns, ids = draw(rng, *clusters)
        if columns[0].any():
            # Readings leave the buckets out once for all the metrics.
            readings = [seam(state).readings() for state in count(sm.Clustered, *columns, cluster=ids)]
            ends = [readings[state].interval(name, **options) for state, name, options in asked]
            held.append([low <= true <= high for (low, high), true in zip(ends, truth, strict=True)])
    return map(marked, np.transpose(held))


def clusters():
    metrics = (
        "Recall",
        "Precision",
        "MCC",
        "AUC",
        "AP",
        "Log loss",
        "ECE",
        "Sens. at 90%",
        "Δ recall",
        "Δ AUC",
    )
    head("Clusters", "Rows in each", "Positive", "Alike", "True recall", *metrics)
    own = ["recall", "precision", "mcc", "roc_auc", "average_precision", "log_loss", "ece"]
    asked = [(0, name, {}) for name in own] + [(0, "sensitivity_at", {"specificity": 0.9})]
    asked += [(1, "difference.recall", {}), (2, "difference.roc_auc", {})]
    for count, sizes, share, alike, gap in [
        (100, 10, 0.4, 0.6, 1.5),
        (100, 10, 0.4, 0.05, 1.5),
        (100, "unequal", 0.4, 0.6, 1.5),
        (100, 10, 0.4, 0.6, 4),
        (100, 10, 0.05, 0.6, 1.5),
        (300, 1, 0.4, 0, 1.5),
        (500, 10, 0.05, 0.6, 1.5),
        (500, "unequal", 0.4, 0.6, 1.5),
        (10, 10, 0.4, 0.6, 1.5),
        (30, "unequal", 0.1, 0.9, 3),
    ]:
        held = coverage(
            partial(lesions, share=share, alike=alike, gap=gap), of_lesions, asked, (count, sizes)
        )
        line(f"{count:,}", sizes, f"{share:.0%}", alike, f"{ndtr(gap / 2):.2f}", *held)


def missed(rng, clusters, size, share, scattered):
    """Positive rows, of which some are missed one by one, and a `share` of the clusters as a whole."""
    cluster = np.repeat(np.arange(clusters), size)
    found = (rng.random(clusters) >= share)[cluster] & (rng.random(len(cluster)) >= scattered)
    return np.ones(len(found), bool), found, cluster + rng.integers(10**12)


def lost():
    def count(wrap, *columns, **ids):
        return [filled(wrap(sm.ConfusionMatrix()), *columns, **ids)]

    designs = (100, 10), (100, 30), (500, 10)
    head("Clusters missed", "Other rows missed", *(f"{count} of {size} rows" for count, size in designs))
    for share, scattered in (0.01, 0), (0.01, 0.05), (0.02, 0.05), (0.05, 0.05):
        draw = partial(missed, share=share, scattered=scattered)
        held = (next(coverage(draw, count, [(0, "recall", {})], design)) for design in designs)
        line(f"{share:.0%}", f"{scattered:.0%}", *held)


def tagged(rng, clusters, size):
    """Three tags of 40, 20 and 10% of the clusters, whose scores are calibrated; and a class for each row."""
    cluster, shares = np.repeat(np.arange(clusters), size), np.array([0.4, 0.2, 0.1])
    tags, kind = (
        (rng.random((clusters, 3)) < shares)[cluster],
        rng.choice(3, clusters, p=[0.6, 0.3, 0.1])[cluster],
    )
    noise = 0.6**0.5 * rng.normal(size=(clusters, 3))[cluster] + 0.4**0.5 * rng.normal(size=tags.shape)
    scores = expit(1.5 * (noise + 1.5 * (tags - 0.5)) + logit(shares))
    return tags, scores, kind, softmax(noise + 1.5 * np.eye(3)[kind], axis=1), cluster + rng.integers(10**12)


def of_tags(wrap, tags, scores, kind, chances, **ids):
    labels = sm.Evaluation(sm.MultilabelConfusion(list("abc")), sm.MultilabelScores(list("abc")))
    classes = sm.Evaluation(scores=sm.MulticlassScores(range(3)))
    return (
        filled(wrap(labels), tags, scores >= 0.3, score=scores, **ids),
        filled(wrap(classes), kind, chances.argmax(axis=1), score=chances, **ids),
        filled(wrap(sm.ScoreHistogram()), tags[:, 0], scores[:, 0], **ids),
    )


def classes():
    asked = {
        "Tags: macro F1": (0, "macro_f1", {}),
        "Hamming loss": (0, "hamming_loss", {}),
        "Mean AP": (0, "macro_average_precision", {}),
        "Classes: macro F1": (1, "macro_f1", {}),
        "Macro AUC": (1, "macro_roc_auc", {}),
        "Calibrated: Brier": (2, "brier", {}),
        "KS": (2, "ks", {}),
        "ECE": (2, "ece", {}),
    }
    head("Clusters", "Rows in each", *asked)
    for design in (100, 10), (300, 1):
        line(*design, *coverage(tagged, of_tags, asked.values(), design))


SCALES = {
    "Both probabilities": expit,
    "One from 0.45 to 0.55": lambda x: 0.45 + 0.1 * expit(x),
    "One within 1e-6 of 1,000": lambda x: 1000 + 1e-6 * expit(x),
    "One in logits": lambda x: x,
    "One piled up at 0 and 1": lambda x: expit(8 * x),
}


def false_alarms(rows, share, scale, correlation):
    """In percent, of `delong` and of `difference`, between models with the same AUC."""
    rng, found = np.random.default_rng(0), []
    for _ in range(SAMPLES * (4 if rows < 5000 else 1)):
        y, (shared, own) = np.arange(rows) < share * rows, rng.normal(size=(2, rows))
        other = correlation * shared + (1 - correlation**2) ** 0.5 * own
        scores = {"a": expit(shared + 1.5 * y - 1), "b": scale(other + 1.5 * y - 1)}
        readers = filled(sm.ScoreComparison("a", "b"), y, scores)
        _, low, high = readers.difference("roc_auc")
        found.append((readers.delong() < 0.05, not low <= 0 <= high))
    return " / ".join(f"{f:.1f}" if f <= 6 else f"**{f:.1f}**" for f in 100 * np.mean(found, axis=0))


def paired():
    sizes = (100, 0.1), (100, 0.3), (1000, 0.3), (30_000, 0.3)
    head("Scales", "Correlation", *(f"{round(rows * share):,} of {rows:,} positive" for rows, share in sizes))
    for name, correlation in [*((name, 0.9) for name in SCALES), ("One in logits", 0), ("One in logits", 1)]:
        line(name, correlation, *(false_alarms(*size, SCALES[name], correlation) for size in sizes))


def point_coverage(negatives, positives, specificity, gap):
    rng, y = np.random.default_rng(0), np.arange(negatives + positives) < positives
    truth, held = ndtr(gap - ndtri(specificity)), []
    for _ in range(2 * SAMPLES):
        scores = filled(sm.ScoreHistogram(), y, expit(rng.normal(gap * y)))
        low, high = scores.interval("sensitivity_at", specificity=specificity)
        held.append(low <= truth <= high)
    return marked(held)


def points():
    sizes = (30, 30), (500, 20), (500, 500), (20_000, 2000)
    head("Specificity", "AUC", *(f"{positives:,} and {negatives:,}" for negatives, positives in sizes))
    for specificity, gap in (0.8, 1), (0.95, 2), (0.99, 2), (0.95, 4):
        cover = partial(point_coverage, specificity=specificity, gap=gap)
        line(specificity, f"{ndtr(gap / 2**0.5):.3f}", *(cover(*size) for size in sizes))


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    for part in PARTS:
        {"clusters": clusters, "lost": lost, "classes": classes, "paired": paired, "points": points}[part]()
