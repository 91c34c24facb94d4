"""Spark groups like rows itself where that loses nothing, since sending rows to Python is the main cost."""

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, functions

from ._engines import Job
from ._inputs.weights import SMALLEST, check_room
from ._kernels.fixed_point import LIMIT, ONE, to_limbs
from ._kernels.table import Limbs
from ._state.seam import describe

_NUMBERS = {"tinyint", "smallint", "int", "bigint", "float", "double"}
# Spark's groupBy tells these apart just as the label rule does. Text with a collation is not among them.
_LABELS = {"boolean", "string", *_NUMBERS}
# Microseconds since the epoch, in ways that the session's time zone has no part in.
_MICROS = {
    "timestamp": "unix_micros({})",
    "timestamp_ntz": "bigint(cast({} - timestamp_ntz'1970-01-01' as decimal(20, 6)) * 1000000)",
    "date": "unix_date({}) * 86400000000",
    **dict.fromkeys(["int", "bigint", "double"], "try_cast(rint(double({}) * 1000000) as bigint)"),
}
# A sum of floats would depend on the partitions. So each weight, and its square, is cut into whole pieces of
# 32 bits, whose sums are exact. For each: its SQL as in fixed_point.py, and its pieces after the point.
_SUMMED = {"weight": ("{0}", 2), "square": ("double(float({0} * {0}))", 4)}


def grouped(rows: DataFrame, job: Job) -> DataFrame | None:
    """The job's columns for each group, and after them what `amounts_of` reads."""
    template = describe(job.template)
    if job.count is not None or not all(reader.labels for reader in template.columns.values()):
        return None
    columns, keys, values, sums = rows.columns, list[Column](), list[Column](), list[str]()
    for name, (alias, kind) in zip(job.columns, rows.dtypes, strict=True):
        if name in job.keys and name != job.w and kind in _LABELS:
            keys.append(functions.col(alias))
        elif name == job.at and name not in (job.w, *job.keys) and kind in _MICROS:
            micros = _MICROS[kind].format(alias)
            keys.append(functions.expr(f"{micros} - pmod({micros}, {template.grain})"))
            values.append(functions.max(alias).alias(alias))  # The time that is checked against the clock.
        elif name == job.w and name not in (job.at, *job.keys) and kind in _NUMBERS:
            counts = f"double({alias}) >= {SMALLEST!r}d and double({alias}) < {LIMIT}d"
            rows, sums = _in_pieces(rows, f"if({counts}, double({alias}), 0d)")
            # Any other weight makes a group of its own, for Python to set aside or refuse.
            keys += functions.expr(f"if({counts}, 1, {alias})"), functions.spark_partition_id()
            values.append(functions.min(alias).alias(alias))
        else:
            return None
    totals = [functions.count("*").alias("count"), *(functions.sum(piece).alias(piece) for piece in sums)]
    return rows.groupBy(keys).agg(*values, *totals).select(*columns, "count", *sums)


def _in_pieces(rows: DataFrame, weight: str) -> tuple[DataFrame, list[str]]:
    """In one SELECT, whose columns refer to those before them, since Spark takes long to plan many."""
    columns, names = [f"{weight} AS counted"], []
    for name, (formula, after_point) in _SUMMED.items():
        left = formula.format("counted")
        for place in reversed(range(2 * after_point)):
            piece, rest, unit = f"{name}{place}", f"{name}_rest{place}", 2.0 ** (32 * (place - after_point))
            # Most pieces are 0, and the comparison is quicker than the cast.
            whole = f"if({rest} < {unit!r}d, 0L, bigint({rest} * {1 / unit!r}d))"
            columns += f"{left} AS {rest}", f"{whole} AS {piece}"
            names.append(piece)
            left = f"{rest} - {piece} * {unit!r}d"
    return rows.selectExpr("*", *columns), names


def amounts_of(table: pa.Table) -> tuple[object, Limbs | None]:
    """The rows that each row of the table stands for and their sums, or None for what it does not say."""
    if "weight0" not in table.column_names:
        return table["count"] if "count" in table.column_names else None, None
    weights, squares = (
        sum(
            table[f"{name}{place}"].to_numpy().astype(object) << 32 * place
            for place in range(2 * after_point)
        )
        for name, (_, after_point) in _SUMMED.items()
    )
    check_room(0, int(np.sum(weights)))
    return table["count"], to_limbs(weights + squares * ONE**2, 6)
