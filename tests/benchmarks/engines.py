"""Each engine's `accumulate` beside its own groupby, and the cost of merging many shards.

python tests/benchmarks/engines.py [dask] [spark] [merge] [--rows N]
"""

import argparse
import os
import pickle
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

import stream_metrics as sm

FILES = 20
WORKERS = 2
SHARDS = (10, 100, 1000, 10_000)
SHARD_ROWS = 1_000_000
LABELS = {"y_true": "y_true", "y_pred": "y_pred"}


def predictions(rows, seed, classes=10):
    rng = np.random.default_rng(seed)
    y_true = rng.integers(classes, size=rows)
    return pd.DataFrame(
        {
            "y_true": y_true,
            "y_pred": np.where(rng.random(rows) < 0.8, y_true, rng.integers(classes, size=rows)),
            "weight": rng.lognormal(size=rows),
            "country": rng.integers(50, size=rows),
        }
    )


def compare(name, ours, theirs, rounds=5):
    """The two take turns, so that a busy moment slows both. The first two rounds only warm up."""
    times = {ours: [], theirs: []}
    for _ in range(2 + rounds):
        for run, taken in times.items():
            start = time.perf_counter()
            run()
            taken.append(time.perf_counter() - start)
    a, b = (median(taken[2:]) for taken in times.values())
    print(f"| {name} | {a:.2f} s | {b:.2f} s | {a / b:.2f} |", flush=True)


def on_dask(folder):
    import dask.dataframe as dd
    from distributed import Client

    from stream_metrics.dask import accumulate

    with Client(n_workers=WORKERS, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        frame = dd.read_parquet(folder)
        # split_out=1 spares Dask's groupby the shuffle that it would make by default.
        pairs = ["y_true", "y_pred"]
        compare(
            "Dask",
            lambda: accumulate(frame, sm.ConfusionMatrix(), **LABELS),
            lambda: frame[pairs].groupby(pairs).size(split_out=1).compute(),
        )
        compare(
            "Dask, 50 slices",
            lambda: accumulate(frame, sm.Sliced(sm.ConfusionMatrix(), by="country"), **LABELS),
            lambda: frame[[*pairs, "country"]].groupby([*pairs, "country"]).size(split_out=1).compute(),
        )
        compare(
            "Dask, weighted",
            lambda: accumulate(frame, sm.ConfusionMatrix(), **LABELS, w="weight"),
            lambda: frame.groupby(pairs)["weight"].sum(split_out=1).compute(),
        )


def on_spark(folder):
    from pyspark.sql import SparkSession

    from stream_metrics.spark import accumulate

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": False, "spark.log.level": "ERROR"}
    settings["spark.ui.showConsoleProgress"] = False
    with SparkSession.builder.master(f"local[{WORKERS}]").config(map=settings).getOrCreate() as spark:
        frame = spark.read.parquet(folder)
        compare(
            "Spark",
            lambda: accumulate(frame, sm.ConfusionMatrix(), **LABELS),
            lambda: frame.groupBy("y_true", "y_pred").count().collect(),
        )
        compare(
            "Spark, 50 slices",
            lambda: accumulate(frame, sm.Sliced(sm.ConfusionMatrix(), by="country"), **LABELS),
            lambda: frame.groupBy("y_true", "y_pred", "country").count().collect(),
        )
        compare(
            "Spark, weighted",
            lambda: accumulate(frame, sm.ConfusionMatrix(), **LABELS, w="weight"),
            lambda: frame.groupBy("y_true", "y_pred").sum("weight").collect(),
        )
        compare(
            "Spark, scores",
            lambda: accumulate(frame, sm.ScoreHistogram(pos_label=1), y_true="y_true", score="weight"),
            lambda: frame.groupBy("y_true").sum("weight").collect(),
            rounds=1,
        )


def merging():
    """What the engines do with states: unpickle each and merge it, here all on one core."""
    log = predictions(SHARD_ROWS, 0)
    scores = np.random.default_rng(0).random(len(log))
    matrix, sliced = sm.ConfusionMatrix(), sm.Sliced(sm.ConfusionMatrix(), by="country")
    histogram = sm.ScoreHistogram()
    matrix.update_many(log.y_true, log.y_pred)
    sliced.update_many(log.y_true == 0, log.y_pred == 0, log.weight, by=log.country)
    histogram.update_many(log.y_true == 0, scores)
    print(f"\n| State | One shard | {SHARDS[-1]:,} merged |", *(f"Merging {n:,} |" for n in SHARDS))
    print("|---" * (3 + len(SHARDS)) + "|")
    for name, shard in {
        "10 classes": matrix,
        "2 classes, weighted, 50 slices": sliced,
        "Scores": histogram,
    }.items():
        sent, total, times = pickle.dumps(shard), shard.empty(), []
        start = time.process_time()
        for merged in range(1, SHARDS[-1] + 1):
            total.merge(pickle.loads(sent))
            if merged in SHARDS:
                times.append(time.process_time() - start)
        sizes = (f"{len(state) / 1000:,.1f} kB |" for state in (sent, pickle.dumps(total)))
        print(f"| {name} |", *sizes, *(f"{1000 * taken:,.0f} ms |" for taken in times), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["dask", "spark", "merge"])
    parser.add_argument("--rows", type=int, default=20_000_000)
    options = parser.parse_args()
    if engines := [run for name, run in (("dask", on_dask), ("spark", on_spark)) if name in options.parts]:
        with tempfile.TemporaryDirectory() as folder:
            for part in range(FILES):
                predictions(options.rows // FILES, part).to_parquet(Path(folder, f"{part}.parquet"))
            print("| Engine | `accumulate` | Its own groupby | Ratio |\n|---|---|---|---|")
            for run in engines:
                run(folder)
    if "merge" in options.parts:
        merging()


if __name__ == "__main__":
    main()
