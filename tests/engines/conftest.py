"""A real Dask cluster of worker processes and a real Spark session, both on loopback."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


@dataclass
class Engine:
    accumulate: Callable
    read_parquet: Callable
    folder: Path

    def __post_init__(self):
        self.numbers = count()

    def frame(self, rows, cuts=()):
        """A pandas frame or an Arrow table as the engine's frame, with a file for each partition."""
        table = pa.table(rows).replace_schema_metadata()
        folder = self.folder / str(next(self.numbers))
        folder.mkdir()
        for part, (start, end) in enumerate(zip([0, *cuts], [*cuts, len(table)], strict=True)):
            pq.write_table(table[start:end], folder / f"{part:03}.parquet")
        return self.read_parquet(str(folder))


@pytest.fixture(scope="module")
def client(require):
    require(module="distributed")
    from distributed import Client

    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        yield client


@pytest.fixture(scope="module")
def session(require):
    require(module="pyspark")
    if "JAVA_HOME" not in os.environ:
        require(program="java")
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        # Not UTC, not a whole hour from it, and with summer time.
        "spark.sql.session.timeZone": "America/St_Johns",
        "spark.sql.execution.arrow.maxRecordsPerBatch": 100,
        # So high that Spark never packs two files into one partition.
        "spark.sql.files.openCostInBytes": "1g",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        # Two cores, and two attempts at each task.
        with SparkSession.builder.master("local[2,2]").config(map=settings).getOrCreate() as session:
            yield session


@pytest.fixture
def on_dask(client, tmp_path):
    import dask.dataframe as dd

    from stream_metrics.dask import accumulate

    return Engine(
        accumulate, lambda folder: dd.read_parquet(folder, dtype_backend="numpy_nullable"), tmp_path
    )


@pytest.fixture
def on_spark(session, tmp_path):
    from stream_metrics.spark import accumulate

    return Engine(accumulate, session.read.parquet, tmp_path)


@pytest.fixture(params=["on_dask", "on_spark"])
def engine(request):
    return request.getfixturevalue(request.param)
