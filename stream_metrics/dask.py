"""Count a Dask data frame where its partitions lie."""

import pickle
from typing import Any

from ._engines import By, Job, Source, check_columns, plan
from ._extras import needs_extra
from ._groups.wrapper import A

with needs_extra("dask"):
    import dask.dataframe as dd
    import pandas as pd

__all__ = ["accumulate"]


def accumulate(
    frame: dd.DataFrame,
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

    It computes at once, on Dask's current scheduler.

    Args:
        frame: Only the named columns are read.
        template: Gives the settings. Any counts that it holds are left out, and it is never changed.
        y_true: The column of true labels.
        y_pred: The column of predictions. A Comparison takes a dict from each model to its column.
        score: The column of scores, or for MulticlassScores a list with a column for each class. Where the
            template takes no predictions, it may be given as `y_pred`.
        w: The column of weights.
        by: The column of slice keys, or a dict from slice names to columns; by default the names themselves.
        at: The column of times, which a TimeWindow needs.
        cluster: The column of cluster ids, which a Clustered needs.
        count: The column that says how many like rows each row stands for.
    """
    if not isinstance(frame, dd.DataFrame):
        raise TypeError(
            f"frame is a {type(frame).__module__}.{type(frame).__name__}; give a Dask DataFrame, "
            "or count rows that are in memory with update_many."
        )
    job = plan(template, y_true, y_pred, score, w, by, at, cluster, count)
    check_columns(job, list(frame.columns))
    # Dask fuses a reduction's first step with the task that reads the partition, so no row moves.
    # Without `meta` it would first try the step on rows of its own invention.
    tree = frame[job.columns].reduction(
        _count, aggregate=_merge, meta=_as_row(None), chunk_kwargs={"job": job}
    )
    total: A = pickle.loads(tree.compute()["state"].item())
    return total


def _count(partition: pd.DataFrame, job: Job) -> pd.DataFrame:
    return _as_row(job.counted(partition))


def _merge(rows: pd.DataFrame) -> pd.DataFrame:
    states = map(pickle.loads, rows["state"])
    total = next(states)
    for state in states:
        total.merge(state)
    return _as_row(total)


def _as_row(state: Any) -> pd.DataFrame:
    # As bytes, a task's input cannot be changed by the task, and Dask knows its size.
    return pd.DataFrame({"state": [pickle.dumps(state)]}, dtype=object)
