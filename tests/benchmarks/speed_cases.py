"""The cases of speed.py. Each gives its number of rows, our call, and its rivals, the baseline first."""

import pickle
import time
from collections import Counter, defaultdict
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import torch
from MLstatkit import Delong_test
from river import metrics as river
from river import utils
from sklearn import metrics as sk
from torchmetrics import classification as torchmetrics

import stream_metrics as sm

rng = np.random.default_rng(1)


def predictions(rows, classes):
    truth = rng.integers(classes, size=rows)
    return truth, np.where(rng.random(rows) < 0.85, truth, rng.integers(classes, size=rows))


def rare_scores(rows):
    y = rng.random(rows) < 0.02
    return y, 1 / (1 + np.exp(-rng.normal(3 * y - 6, 1.5)))


def reading(*columns):
    return lambda: [column.max() for column in columns]


def events(ours, read=None, theirs=river.F1):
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

    rivals = {"River": partial(feed, theirs(), read and "get")}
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


def some_zero_weights():
    y, p = predictions(10_000_000, 10)
    w, cm = rng.uniform(0.1, 2, len(y)), sm.ConfusionMatrix()
    ours = partial(cm.update_many, y, p, w * (rng.random(len(y)) < 0.9))
    return len(y), ours, {"the same with none": partial(cm.update_many, y, p, w)}


def text():
    names = np.array([f"class_{number}" for number in range(10)])
    log = pl.DataFrame([names[column] for column in predictions(2_000_000, 10)], schema=["y", "p"])
    ours = partial(sm.ConfusionMatrix().update_many, log["y"], log["p"])
    return len(log), ours, {"Polars' `group_by`": lambda: log.group_by("y", "p").len()}


def auc():
    y, score = rare_scores(1_000_000)

    def ours():
        histogram = sm.ScoreHistogram()
        histogram.update_many(y, score)
        histogram.roc_auc()

    def exact_in_torch():
        torchmetrics.BinaryAUROC(validate_args=False)(torch.from_numpy(score), torch.from_numpy(y))

    rivals = {"scikit-learn": partial(sk.roc_auc_score, y, score), "torchmetrics": exact_in_torch}
    return len(y), ours, rivals | {"reading": reading(y.view(np.uint8), score)}


def shop_log(rows):
    y, p = predictions(rows, 2)
    at = np.datetime64("2025-01-01", "s") + rng.integers(86_400, size=rows)
    log = pd.DataFrame({"y": y, "p": p, "t": at, "shop": rng.integers(50, size=rows)})
    return log.assign(w=rng.uniform(0.1, 2, rows), s=rng.random(rows))


def day(template):
    return sm.TimeWindow(sm.Sliced(template, by="shop"), span="24h", step="1h")


def by_hour_and_shop(log):
    return log.groupby([log.t.dt.floor("h"), "shop", "y", "p"])


def slices(weighted=False):
    log = shop_log(2_000_000)

    def ours():
        day(sm.ConfusionMatrix()).update_many(
            log.y, log.p, log.w if weighted else None, at=log.t, by=log.shop
        )

    def groupby():
        return by_hour_and_shop(log).w.sum() if weighted else by_hour_and_shop(log).size()

    return len(log), ours, {"pandas' `groupby`": groupby}


def short_batches_in_slices(times=50):
    log, window = shop_log(1000), day(sm.ConfusionMatrix())
    y, p, shop = (log[name].to_numpy() for name in ("y", "p", "shop"))

    def ours():
        for _ in range(times):
            window.update_many(y, p, by=shop)

    def groupby():
        for _ in range(times):
            log.groupby(["shop", "y", "p"]).size()

    return times * len(log), ours, {"pandas' `groupby`": groupby}


def events_in_slices(scored=False):
    log = shop_log(20_000)
    rows = list(zip(*(log[name].tolist() for name in ("y", "p", "s", "shop")), strict=True))
    window = day(sm.Evaluation() if scored else sm.ConfusionMatrix())
    f1s, aucs = defaultdict(river.F1), defaultdict(river.ROCAUC)

    def ours():
        for y, p, score, shop in rows:
            window.update(y, p, score=score, by=shop) if scored else window.update(y, p, by=shop)

    def theirs():
        for y, p, score, shop in rows:
            key = time.time() // 3600, shop
            f1s[key].update(y, p)
            if scored:
                aucs[key].update(y, score)

    return len(rows), ours, {"a dict of River's metrics": theirs}


def aucs_of_slices():
    log = shop_log(1_000_000)

    def ours():
        shops = sm.Sliced(sm.ScoreHistogram(), by="shop")
        shops.update_many(log.y, log.s, by=log.shop)
        return [part.roc_auc() for part in shops.values()]

    def theirs():
        return [sk.roc_auc_score(part.y, part.s) for _, part in log.groupby("shop")]

    return len(log), ours, {"pandas and scikit-learn": theirs}


def shipping(scored=False):
    log, shard = shop_log(1_000_000), day(sm.ScoreHistogram() if scored else sm.ConfusionMatrix())
    shard.update_many(log.y, log.s if scored else log.p, at=log.t, by=log.shop)
    cells = Counter(
        zip(*(column.tolist() for column in (log.t.dt.hour, log.shop, log.y, log.p)), strict=True)
    )
    total, all_cells = shard.copy(), cells.copy()
    if scored:
        rivals = {"grouping the rows afresh": lambda: by_hour_and_shop(log).s.sum()}
    else:
        rivals = {"a `Counter` of its cells": lambda: all_cells.update(pickle.loads(pickle.dumps(cells)))}
    return len(log), lambda: total.merge(pickle.loads(pickle.dumps(shard))), rivals


def recalls_with_intervals(by_day=False):
    log = shop_log(300_000)
    days = pd.to_timedelta(rng.integers(30, size=len(log)), "D")
    log = log.assign(shop=rng.integers(1000, size=len(log)), t=log.t + days)
    month = sm.TimeWindow(sm.Sliced(sm.ConfusionMatrix(), by="shop"), span="30d", step="1d")
    month.update_many(log.y, log.p, at=log.t, by=log.shop)

    def ours():
        return sm.table(month if by_day else month.total(), "recall", intervals=True)

    def wilson():
        ill = log[log.y == 1]
        each = ill.groupby([ill.t.dt.floor("D"), "shop"] if by_day else "shop").p.agg(["sum", "size"])
        hits, rows, z = each["sum"], each["size"], 1.96
        middle, reach = hits + z**2 / 2, z * np.sqrt(hits * (rows - hits) / rows + z**2 / 4)
        ends = {"low": (middle - reach) / (rows + z**2), "high": (middle + reach) / (rows + z**2)}
        return each.assign(recall=hits / rows, **ends).reset_index().to_dict("records")

    return len(log), ours, {"pandas, from the rows": wilson}


def evaluation():
    y, score = rare_scores(1_000_000)
    p = score > 0.05

    def ours():
        both = sm.Evaluation()
        both.update_many(y, p, score=score)
        return both.get("f1"), both.get("roc_auc")

    return len(y), ours, {"scikit-learn": lambda: (sk.f1_score(y, p), sk.roc_auc_score(y, score))}


def top_5(rows=6144, classes=1000):
    y, chances = rng.integers(classes, size=rows), rng.dirichlet(np.ones(classes), rows)

    def ours():
        scores = sm.MulticlassScores(range(classes))
        scores.update_many(y, chances)
        return scores.top_k_accuracy(5)

    def in_torch():
        theirs = torchmetrics.MulticlassAccuracy(classes, 5, "micro", validate_args=False)
        theirs.update(torch.from_numpy(chances), torch.from_numpy(y))
        return theirs.compute()

    in_sklearn = partial(sk.top_k_accuracy_score, y, chances, k=5, labels=range(classes))
    return rows, ours, {"torchmetrics": in_torch, "scikit-learn": in_sklearn}


def label_sets():
    y = rng.random((200_000, 20)) < 0.1
    p = y ^ (rng.random(y.shape) < 0.03)
    ours = partial(sm.MultilabelConfusion(range(20)).update_many, y, p)
    return len(y), ours, {"scikit-learn": partial(sk.multilabel_confusion_matrix, y, p)}


def label_set_events():
    marks = rng.random((2000, 2, 20)) < 0.1
    sets = [[set(np.flatnonzero(side).tolist()) for side in row] for row in marks]
    flags = [[dict(enumerate(side)) for side in row] for row in marks.tolist()]

    def feed(metric, rows):
        for y_true, y_pred in rows:
            metric.update(y_true, y_pred)

    theirs = river.multioutput.MicroAverage(river.F1())
    return len(sets), partial(feed, sm.MultilabelConfusion(), sets), {"River": partial(feed, theirs, flags)}


def mean_average_precision(rows=100_000, labels=20):
    y = rng.random((rows, labels)) < 0.1
    scores = 1 / (1 + np.exp(-rng.normal(2 * y - 2)))

    def ours():
        tags = sm.MultilabelScores(range(labels))
        tags.update_many(y, scores)
        return tags.average_precision()

    def in_torch():
        theirs = torchmetrics.MultilabelAveragePrecision(labels, validate_args=False)
        theirs.update(torch.from_numpy(scores), torch.from_numpy(y).long())
        return theirs.compute()

    return (
        rows,
        ours,
        {"torchmetrics": in_torch, "scikit-learn": partial(sk.average_precision_score, y, scores)},
    )


def paired_aucs():
    y, old = rare_scores(200_000)
    new = old * rng.lognormal(0, 0.3, len(y))

    def ours():
        readers = sm.ScoreComparison("old", "new")
        readers.update_many(y, {"old": old, "new": new})
        return readers.delong()

    def untested():
        return sk.roc_auc_score(y, old), sk.roc_auc_score(y, new)

    theirs = partial(Delong_test, y, old, new, return_ci=False, return_auc=False)
    return len(y), ours, {"MLstatkit": theirs, "scikit-learn's two AUCs alone": untested}


def clusters():
    y, p = predictions(2_000_000, 2)
    log = pd.DataFrame({"y": y, "p": p, "patient": rng.integers(100_000, size=len(y))})

    def ours():
        study = sm.Clustered(sm.ConfusionMatrix())
        study.update_many(log.y, log.p, cluster=log.patient)
        return study.interval("recall")

    def sandwich():
        each = log[log.y == 1].groupby("patient").p.agg(["sum", "size"])
        recall = each["sum"].sum() / each["size"].sum()
        return recall, ((each["sum"] - recall * each["size"]) ** 2).sum() ** 0.5 / each["size"].sum()

    return len(y), ours, {"pandas and a sandwich variance": sandwich}


def two_models():
    y, old = predictions(2_000_000, 10)
    log = pd.DataFrame({"y": y, "old": old, "new": np.where(rng.random(len(y)) < 0.1, y, old)})
    ours = partial(sm.Comparison("old", "new").update_many, log.y, log[["old", "new"]])
    return len(y), ours, {"pandas' `groupby`": lambda: log.groupby(["y", "old", "new"]).size()}


def unlabelled():
    _, score = rare_scores(1_000_000)
    p = score > 0.05

    def theirs():
        return np.bincount(p), np.histogram(score, 4096)

    return len(p), lambda: sm.Predictions().update_many(y_pred=p, score=score), {"`np.histogram`": theirs}


TABLES = {
    "Bare accumulators": {
        "One event": partial(events, sm.ConfusionMatrix),
        "Event, then F1": partial(events, sm.ConfusionMatrix, "f1"),
        "Event, then macro F1 over 1,000 classes": macro_f1,
        "10 million booleans": partial(batches, 2, bool),
        "10 million int64, 10 classes": partial(batches, 10),
        "10 million int64, 1,000 classes": partial(batches, 1000),
        "The same, into an empty matrix": partial(batches, 1000, fresh=True),
        "10 million weighted, summed exactly": partial(batches, 10, weighted=True),
        "The same with a tenth of the weights 0": some_zero_weights,
        "10 million weighted, 1,000 classes": partial(batches, 1000, weighted=True),
        "Batches of 32": partial(batches, 10, rows=32, times=300),
        "2 million Polars strings": text,
        "1 million scores, then AUC": auc,
    },
    "In slices and windows": {
        "One event, by hour and shop": events_in_slices,
        "One event with a score, by hour and shop": partial(events_in_slices, scored=True),
        "One event in a `Rolling`": partial(
            events,
            lambda: sm.Rolling(sm.ConfusionMatrix(), 1000),
            None,
            partial(utils.Rolling, river.F1, 1000),
        ),
        "Batches of 1,000": short_batches_in_slices,
        "2 million rows": slices,
        "2 million weighted rows": partial(slices, weighted=True),
        "1 million scores, then each shop's AUC": aucs_of_slices,
        "Pickle, unpickle and merge a shard of 1 million rows": shipping,
        "The same with scores": partial(shipping, scored=True),
        "Read recall with its interval for 1,000 shops": recalls_with_intervals,
        "Read the same for each of 30 days": partial(recalls_with_intervals, by_day=True),
    },
    "The other accumulators": {
        "`Evaluation`: 1 million rows, then F1 and AUC": evaluation,
        "`MulticlassScores`: top 5 of 1,000 classes, 6,144 rows": top_5,
        "`MultilabelConfusion`: 200,000 rows of 20 labels": label_sets,
        "`MultilabelConfusion`: one event of 20 labels": label_set_events,
        "`MultilabelScores`: 100,000 rows of 20 labels, then mean average precision": mean_average_precision,
        "`ScoreComparison`: 200,000 rows, then DeLong's test": paired_aucs,
        "`Clustered`: 2 million rows of 100,000 patients, then recall's interval": clusters,
        "`Comparison`: 2 million rows of 10 classes": two_models,
        "`Predictions`: 1 million labels and scores": unlabelled,
    },
}
