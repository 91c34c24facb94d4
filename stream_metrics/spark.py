"""Count a Spark data frame where its partitions lie."""

import os
import pickle
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, Generic

from ._engines import By, Job, Source, check_columns, plan
from ._extras import needs_extra
from ._groups.wrapper import A
from ._state.sink_file import SinkFile

with needs_extra("spark"):
    import pyarrow as pa
    from pyspark.sql import Column, DataFrame, functions

    from ._spark_groups import amounts_of, grouped

__all__ = ["accumulate", "sink"]

_BRANCHES = 64  # The most states that reach the driver from the tree.
_TABLE_BYTES = 32 * 2**20
_STATE = "state binary"


def accumulate(
    frame: DataFrame,
    template: A,
    *,
    y_true: str | None = None,
    y_pred: Source | None = None,
    score: Source | None = None,
    w: str | None = None,
    by: By = None,
    at: str | None = None,
    cluster: str | None = None,
    count: str | None = None,
) -> A:
    """A new accumulator with the rows of `frame`, equal to one pass over them however they are partitioned.

    The arguments name columns, as in `stream_metrics.dask.accumulate`; `by` defaults to the template's slice
    names. The template gives only its settings, and is never changed. The job runs at once.
    """
    if not isinstance(frame, DataFrame):
        raise TypeError(
            f"frame is a {type(frame).__module__}.{type(frame).__name__}; give a pyspark.sql.DataFrame, "
            "or count rows that are in memory with update_many."
        )
    total: A = _counted(frame, plan(template, y_true, y_pred, score, w, by, at, cluster, count))
    return total


def sink(
    path: str | os.PathLike[str],
    template: A,
    *,
    y_true: str | None = None,
    y_pred: Source | None = None,
    score: Source | None = None,
    w: str | None = None,
    by: By = None,
    at: str | None = None,
    cluster: str | None = None,
    count: str | None = None,
) -> "_Sink[A]":
    """A function for Structured Streaming's ``foreachBatch``, which counts each batch once, even if replayed.

    The counts are kept in the file at `path`, on the driver, and its ``total()`` reads them. The other
    arguments are those of `accumulate`.
    """
    return _Sink(path, plan(template, y_true, y_pred, score, w, by, at, cluster, count))


class _Sink(Generic[A]):
    def __init__(self, path: str | os.PathLike[str], job: Job) -> None:
        self._file, self._job = SinkFile(path, job.template), job

    def __call__(self, frame: DataFrame, number: int) -> None:
        if (query := frame.sparkSession.sparkContext.getLocalProperty("sql.streaming.queryId")) is None:
            raise ValueError(
                "A sink works only in a stream's foreachBatch; count other frames with accumulate."
            )
        # Even a replay is counted, since a stateful query commits its state only as its rows are read.
        self._file.add(query, number, _counted(frame, self._job))

    def total(self) -> A:
        """A new accumulator with the rows of all the batches so far."""
        total: A = self._file.read()[0]
        return total


def _counted(frame: DataFrame, job: Job) -> Any:
    check_columns(job, frame.columns)
    # Short names of our own cannot clash with the columns that are added below.
    rows = frame.select([_column(frame, name).alias(f"c{i}") for i, name in enumerate(job.columns)])
    if (groups := grouped(rows, job)) is not None:
        # Each cell now lies in one partition, so the states add up to no more than the result: no tree.
        states = groups.mapInArrow(partial(_count, job), _STATE)
    else:
        states = rows.mapInArrow(partial(_count, job), _STATE)
        # Given no number of partitions, Spark joins branches whose states are small into one task.
        states = states.withColumn("branch", functions.spark_partition_id() % _BRANCHES).repartition("branch")
        states = states.mapInArrow(partial(_merge, job), _STATE)
    return _total(job, (_opened(row.state) for row in states.collect()))


def _column(frame: DataFrame, name: str) -> Column:
    column = functions.col("`" + name.replace("`", "``") + "`")  # Or a dot would mean a nested field.
    if frame.schema[name].dataType.simpleString() == "vector":  # Spark ML's probabilities.
        from pyspark.ml.functions import vector_to_array

        return vector_to_array(column)
    return column


def _count(job: Job, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    def count(table: pa.Table) -> Any:
        return job.counted(pa.table(table.columns[: len(job.columns)], job.columns), *amounts_of(table))

    return _as_row(job, map(count, _tables(batches)))


def _merge(job: Job, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return _as_row(job, (_opened(state.as_py()) for batch in batches for state in batch["state"]))


def _tables(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Spark's small batches, joined: each batch has a cost for every slice and step in it."""
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        size += batch.nbytes
        if size >= _TABLE_BYTES:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)


def _total(job: Job, states: Iterable[Any]) -> Any:
    total = job.template.empty()
    for state in states:
        total.merge(state)
    return total


def _as_row(job: Job, states: Iterable[Any]) -> Iterator[pa.RecordBatch]:
    try:
        outcome = _total(job, states)
    except (TypeError, ValueError) as refusal:
        # Raised here, it would be retried in vain, and reach the user as text inside a Java stack trace.
        outcome = refusal
    yield pa.record_batch({"state": pa.array([pickle.dumps(outcome)], pa.binary())})


def _opened(state: bytes) -> Any:
    outcome = pickle.loads(state)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
