"""The one query that turns cells into groups of like rows, and the DuckDB that runs it."""

import os
import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import duckdb
from numpy.typing import NDArray

from . import spelling
from .settings import Settings

# One element a group. `line` and `repeats` are always there; then the text of each role, which for numbers
# and times is null unless the cell could not be read; then `scores`, `weights` and `at`.
Groups = dict[str, NDArray[Any]]

# Epoch microseconds. A year of two digits lies before, and milliseconds read as seconds beyond, from 1973 on.
_EARLIEST, _LATEST = -3 * 10**16, 10**17


@cache
def database() -> duckdb.DuckDBPyConnection:
    # Each block runs on the thread that asks for it, and nothing is downloaded, cached or spilled.
    off = ("autoinstall_known_extensions", "autoload_known_extensions", "enable_external_file_cache")
    connection = duckdb.connect(config={"threads": 1, "temp_directory": "", **dict.fromkeys(off, False)})
    return connection.execute("SET GLOBAL TimeZone = 'UTC'")


@contextmanager
def cursor() -> Iterator[duckdb.DuckDBPyConnection]:
    with database().cursor() as own:
        try:
            yield own.execute("SET enable_progress_bar = false")
        except duckdb.Error as error:
            raise ValueError(str(error).partition("\n")[0].removeprefix("Invalid Input Error: ")) from None


def file_sql(path: str) -> str:
    """A function's arguments for just this file: no pattern, and no columns from the names of folders."""
    escaped = re.sub(r"[*?\[]", r"[\g<0>]", os.path.abspath(path))
    return f"{spelling.literal(escaped)}, hive_partitioning = false"


@contextmanager
def as_file(data: bytes) -> Iterator[str]:
    """DuckDB reads only files."""
    with tempfile.NamedTemporaryFile(prefix="stream-metrics-") as file:
        file.write(data)
        file.flush()
        yield file_sql(file.name)


def group(source: str, settings: Settings, delimiter: str = ",", numeric: Collection[str] = ()) -> Groups:
    """`source` has `line` and a column for each role, which is text unless the role is among `numeric`."""
    values, results = ["*"], ["line", "count(*) AS repeats"]
    for role in settings.columns:
        if role in ("score", "weight"):
            number = role if role in numeric else spelling.number_sql(role, settings, delimiter)
            values.append(f"{number}::DOUBLE AS {role}_value")
            codes = (f" AND {role}_value != '{code}'::DOUBLE" for code in spelling.missing_numbers(settings))
            readable = f"isfinite({role}_value){''.join(codes)}"
            results.append(f"list(coalesce({role}_value, 0)) AS {role}s")
        elif role == "moment":
            values.append(f"{spelling.time_sql(settings)} AS micros")
            readable = f"micros BETWEEN {_EARLIEST} AND {_LATEST}"
            results.append('coalesce(max(micros), 0) AS "at"')
            results.append(f"if({readable}, {spelling.step_sql('micros', settings)}, 0) AS step")
        else:
            results.append(role)
            continue
        results.append(f"if({readable}, NULL, coalesce({role}::VARCHAR, '')) AS {role}")
    rows = f"SELECT {', '.join(values)} FROM ({source})"
    with cursor() as own:
        return own.execute(
            f"SELECT {', '.join(results)} FROM ({rows}) GROUP BY ALL ORDER BY line"
        ).fetchnumpy()
