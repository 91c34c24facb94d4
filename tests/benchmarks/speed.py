"""The table in docs/speed.md: python tests/benchmarks/speed.py [WORD...]

Needs the `test` extra and torchmetrics. Words select the cases that contain them. Each back end runs in a
process of its own, taking turns with its rivals there, so that every ratio comes from one run.
"""

import json
import os
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import torch
from river import metrics as river
from sklearn import metrics as sk
from torchmetrics import classification as torchmetrics

import stream_metrics as sm
import stream_metrics.river as adapter

ROUNDS = 7
rng = np.random.default_rng(1)


def predictions(rows, classes):
    truth = rng.integers(classes, size=rows)
    return truth, np.where(rng.random(rows) < 0.85, truth, rng.integers(classes, size=rows))


def reading(*columns):
    return lambda: [column.max() for column in columns]


def events(ours, read=None):
    pairs = (np.column_stack(predictions(20_000, 2)) == 1).tolist()

    def feed(metric, read):
        if read:
            get = getattr(metric, read)
            for y_true, y_pred in pairs:
                metric.update(y_true, y_pred)
                get()
        else:
            for y_true, y_pred in pairs:
                metric.update(y_true, y_pred)

    rivals = {"River": partial(feed, river.F1(), read and "get")}
    return len(pairs), partial(feed, ours(), read), rivals


def macro_f1():
    cm, theirs = sm.ConfusionMatrix(), river.MacroF1()
    for row in np.column_stack(predictions(50_000, 1000)).tolist():
        cm.update(*row)
        theirs.update(*row)

    def refresh(metric, read):
        for label in range(20):
            metric.update(label, 0)
            read()

    return 20, partial(refresh, cm, partial(cm.f1, "macro")), {"River": partial(refresh, theirs, theirs.get)}


def batches(classes, kind=np.int64, weighted=False, rows=10_000_000, times=1, fresh=False):
    y, p = (column.astype(kind) for column in predictions(rows, classes))
    w = rng.uniform(0.1, 2, rows) if weighted else None
    cm, square = sm.ConfusionMatrix(), np.zeros(classes**2)

    def bincount():
        counts = np.bincount(y.astype(np.int64, copy=False) * classes + p, w, classes**2)
        np.add(square, counts, out=square)

    calls = {"ours": lambda: (cm.empty() if fresh else cm).update_many(y, p, w), "`np.bincount`": bincount}
    if not fresh:
        calls["scikit-learn"] = partial(sk.confusion_matrix, y, p, sample_weight=w)
    if not weighted and not fresh:
        theirs = torchmetrics.MulticlassConfusionMatrix(classes, validate_args=False)
        calls["torchmetrics"] = partial(theirs.update, torch.from_numpy(p), torch.from_numpy(y))
    if times == 1 and not fresh:
        calls["reading"] = reading(y.view(np.uint8), p.view(np.uint8), *([w] if weighted else []))
    repeated = {name: lambda call=call: [call() for _ in range(times)] for name, call in calls.items()}
    return rows * times, repeated.pop("ours"), repeated


def text():
    names = np.array([f"class_{number}" for number in range(10)])
    log = pl.DataFrame([names[column] for column in predictions(2_000_000, 10)], schema=["y", "p"])
    ours = partial(sm.ConfusionMatrix().update_many, log["y"], log["p"])
    return len(log), ours, {"Polars' `group_by`": lambda: log.group_by("y", "p").len()}


def auc():
    y = rng.random(1_000_000) < 0.02
    score = 1 / (1 + np.exp(-rng.normal(3 * y - 6, 1.5)))

    def ours():
        histogram = sm.ScoreHistogram()
        histogram.update_many(y, score)
        histogram.roc_auc()

    def exact_in_torch():
        torchmetrics.BinaryAUROC(validate_args=False)(torch.from_numpy(score), torch.from_numpy(y))

    rivals = {"scikit-learn": partial(sk.roc_auc_score, y, score), "torchmetrics": exact_in_torch}
    return len(y), ours, rivals | {"reading": reading(y.view(np.uint8), score)}


def slices(weighted=False):
    y, p = predictions(2_000_000, 2)
    at = np.datetime64("2025-01-01", "s") + rng.integers(86_400, size=len(y))
    log = pd.DataFrame({"y": y, "p": p, "t": at, "shop": rng.integers(50, size=len(y))})
    log["w"] = rng.uniform(0.1, 2, len(y))
    window = sm.TimeWindow(sm.Sliced(sm.ConfusionMatrix(), by="shop"), span="24h", step="1h")

    def ours():
        window.empty().update_many(log.y, log.p, log.w if weighted else None, at=log.t, by=log.shop)

    def groupby():
        groups = log.groupby([log.t.dt.floor("h"), "shop", "y", "p"])
        return groups.w.sum() if weighted else groups.size()

    return len(y), ours, {"pandas' `groupby`": groupby}


CASES = {
    "One event": partial(events, sm.ConfusionMatrix),
    "Event, then F1": partial(events, sm.ConfusionMatrix, "f1"),
    "Event, then F1, through the River adapter": partial(events, adapter.F1, "get"),
    "Event, then macro F1 over 1,000 classes": macro_f1,
    "10 million booleans": partial(batches, 2, bool),
    "10 million int64, 10 classes": partial(batches, 10),
    "10 million int64, 1,000 classes": partial(batches, 1000),
    "The same, into an empty matrix": partial(batches, 1000, fresh=True),
    "10 million weighted, summed exactly": partial(batches, 10, weighted=True),
    "Batches of 32": partial(batches, 10, rows=32, times=300),
    "2 million Polars strings": text,
    "1 million scores, then AUC": auc,
    "2 million rows in 24 steps by 50 slices": slices,
    "The same, weighted": partial(slices, weighted=True),
}


def best_times(calls):
    best = dict.fromkeys(calls, float("inf"))
    for round_ in range(ROUNDS):
        for name, call in calls.items():
            if round_ < 2 or best[name] < 0.5:
                start = time.perf_counter()
                call()
                best[name] = min(best[name], time.perf_counter() - start)
    return best


def measure(words):
    results = {}
    for case, build in CASES.items():
        if not words or any(word in case for word in words):
            rows, ours, rivals = build()
            if sm.backend == "numpy":
                rivals = dict(list(rivals.items())[:1])
            times = best_times({"ours": ours} | rivals)
            own = times.pop("ours")
            results[case] = own / rows * 1e9, {name: seconds / own for name, seconds in times.items()}
    return results


def figure(number):
    return f"{float(f'{number:.2g}'):,g}"


def main(words):
    def run(backend):
        env = os.environ | {"STREAM_METRICS_BACKEND": backend}
        return json.loads(subprocess.check_output([sys.executable, __file__, "--measure", *words], env=env))

    compiled, twin = run("compiled"), run("numpy")
    print("| Case | ns a row | Baseline | Times as fast | Twin | Against others |\n|---|--:|---|--:|--:|---|")
    for case, (nanoseconds, ratios) in compiled.items():
        (baseline, ratio), *others = ratios.items()
        rest = ", ".join(f"{name} {figure(other)}" for name, other in others)
        cells = [case, figure(nanoseconds), baseline, figure(ratio), figure(twin[case][1][baseline]), rest]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(sys.argv[2:])))
    else:
        main(sys.argv[1:])
