"""The River adapter beside River's own metrics: alone, in a whole evaluation, and inside a forest.

Run: python tests/benchmarks/river_pipelines.py
"""

import time
import warnings
from functools import partial

import numpy as np
from river import datasets, evaluate, forest, linear_model, preprocessing, utils
from river import metrics as theirs

from stream_metrics import river as ours

ROUNDS = 5
PHISHING, SEGMENTS = list(datasets.Phishing()), list(datasets.ImageSegments().take(300))


def events(classes, labels, size):
    rng = np.random.default_rng(0)
    y = rng.integers(0, classes, size)
    chances = rng.dirichlet(np.ones(classes), size) / 2 + np.eye(classes)[y] * rng.random((size, 1))
    chances /= chances.sum(axis=1, keepdims=True)
    pred = chances.argmax(axis=1).tolist() if labels else [dict(enumerate(row)) for row in chances.tolist()]
    return list(zip(y.tolist(), pred, strict=True))


def alone(name, classes, *, size=5000, read=True, window=None, **arguments):
    rows = events(classes, getattr(theirs, name)(**arguments).requires_labels, size)

    def run(module):
        kind = getattr(module, name)
        metric = utils.Rolling(kind, window_size=window, **arguments) if window else kind(**arguments)
        get = metric.get
        for y, pred in rows:
            metric.update(y, pred)
            if read:
                get()

    label = f"{name}{f' under Rolling({window})' if window else ''}, {classes} classes"
    return f"{label}, update{' and get' if read else ''}", size, run


def pipeline(names, module):
    model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    first, *others = (getattr(module, name)() for name in names)
    evaluate.progressive_val_score(PHISHING, model, sum(others, first))


def trees(name, module):
    model = forest.ARFClassifier(n_models=10, metric=getattr(module, name)(), seed=1)
    evaluate.progressive_val_score(SEGMENTS, model, getattr(module, name)())


def cases():
    yield alone("F1", 2)
    yield alone("FBeta", 2, beta=2)
    for name in ("Accuracy", "MacroF1", "WeightedF1", "MCC", "CohenKappa", "BalancedAccuracy"):
        yield from (alone(name, classes) for classes in (2, 10))
    yield alone("F1", 2, window=100)
    for name, classes in (("ROCAUC", 2), ("LogLoss", 2), ("CrossEntropy", 10)):
        yield from (alone(name, classes, size=2000, read=read) for read in (False, True))
    for names in (["F1"], ["F1", "MCC", "ROCAUC"]):
        yield f"progressive_val_score, logistic, {' + '.join(names)}", len(PHISHING), partial(pipeline, names)
    for name in ("Accuracy", "MacroF1", "CohenKappa"):
        yield f"progressive_val_score, forest of 10 with {name}", len(SEGMENTS), partial(trees, name)


def best_times(run):
    """CPU time, taken in turns so that drift hits both."""
    best = {ours: np.inf, theirs: np.inf}
    for _ in range(ROUNDS):
        for module in best:
            start = time.process_time()
            run(module)
            best[module] = min(best[module], time.process_time() - start)
    return best.values()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(f"{'microseconds a row':56}{'ours':>9}{'River':>9}{'speed-up':>10}")
    for label, rows, run in cases():
        mine, original = best_times(run)
        print(f"{label:56}{mine / rows * 1e6:9.2f}{original / rows * 1e6:9.2f}{original / mine:9.2f}x")
