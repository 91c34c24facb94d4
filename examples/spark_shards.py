"""Count a Spark data frame day by day, and see the day on which the model got worse."""

import os
import sys

from pyspark.sql import SparkSession

import stream_metrics as sm
from stream_metrics.spark import accumulate

# Local mode, on loopback, with workers that use this Python. On a real cluster, use the session you have.
os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
settings = {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": False}

with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as spark:
    log = spark.range(4 * 86_400, numPartitions=8).selectExpr(
        "timestamp_seconds(1740787200 + id) as time",  # A row a second from 1 March 2025, UTC.
        "rand(1) < 0.1 as fraud",
        "rand(2) < if(id < 3 * 86400, 0.02, 0.15) as mistaken",
    )
    log = log.withColumn("flagged", log.fraud != log.mistaken)
    template = sm.TimeWindow(sm.ConfusionMatrix(), span=None, step="1d")
    days = accumulate(log, template, y_true="fraud", y_pred="flagged", at="time")

for start, matrix in days.buckets().items():
    print(f"{start:%Y-%m-%d}  rows {matrix.n:,}  recall {matrix.recall():.3f}  F1 {matrix.f1():.3f}")
