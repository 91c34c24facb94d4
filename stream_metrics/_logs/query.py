"""The one query that turns cells into groups of like rows, and the DuckDB that runs it."""

import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import duckdb
from numpy.typing import NDArray

from . import spelling, times
from .columns import from_folders
from .settings import NUMBERS, Settings, kind

# One element a group. `line` and `repeats` are always there; then the text of each role, which for numbers
# and times is null unless the cell could not be read; then `score_values` and the like, and `at`.
Groups = dict[str, NDArray[Any]]

# Epoch microseconds. A year of two digits lies before, and milliseconds read as seconds beyond, from 1973 on.
_EARLIEST, _LATEST = -3 * 10**16, 10**17


@dataclass(frozen=True)
class Source:
    """Rows in SQL: `table` follows FROM, and each role's cell is text unless the role is `numeric`."""

    table: str
    line: str
    cells: dict[str, str]
    settings: Settings
    delimiter: str = ","
    numeric: Collection[str] = ()

    @property
    def roles(self) -> list[str]:
        given = self.cells.keys() | from_folders(self.settings)
        return [role for role in self.settings.columns if role in given]


Reader = Callable[[Source], Groups]


def connect(**config: Any) -> duckdb.DuckDBPyConnection:
    # Each query runs on the thread that asks for it, and nothing is downloaded or cached.
    off = ("autoinstall_known_extensions", "autoload_known_extensions", "enable_external_file_cache")
    connection = duckdb.connect(config={"threads": 1, **dict.fromkeys(off, False), **config})
    return connection.execute("SET GLOBAL TimeZone = 'UTC'")


@cache
def database() -> duckdb.DuckDBPyConnection:
    return connect(temp_directory="")


@contextmanager
def cursor(connection: duckdb.DuckDBPyConnection | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    with (connection or database()).cursor() as own:
        try:
            yield own.execute("SET enable_progress_bar = false")
        except duckdb.IOException as error:
            raise OSError(str(error).partition("\n")[0]) from None
        except duckdb.Error as error:
            raise ValueError(str(error).partition("\n")[0].removeprefix("Invalid Input Error: ")) from None


def path_sql(path: str) -> str:
    """Just this file, and no pattern."""
    return spelling.literal(re.sub(r"[*?\[]", r"[\g<0>]", os.path.realpath(path)))


def file_sql(path: str) -> str:
    """A reader's first arguments. DuckDB would let the names of folders override the file's columns."""
    return f"{path_sql(path)}, hive_partitioning = false"


@contextmanager
def as_file(data: bytes) -> Iterator[str]:
    """DuckDB reads only files."""
    with tempfile.NamedTemporaryFile(prefix="stream-metrics-") as file:
        file.write(data)
        file.flush()
        yield file_sql(file.name)


def parsed(source: Source) -> str:
    """The rows with `line` and each role's text. Numbers and times are in `ROLE_value`, and have no text."""
    settings, cells = source.settings, from_folders(source.settings) | source.cells
    values, results = ["*"], ["line"]
    for role in source.roles:
        if kind(role) in NUMBERS:
            number = role if role in source.numeric else spelling.number_sql(role, settings, source.delimiter)
            values.append(f"{number}::DOUBLE AS {role}_value")
            codes = (f" AND {role}_value != '{code}'::DOUBLE" for code in spelling.missing_numbers(settings))
            readable = f"isfinite({role}_value){''.join(codes)}"
        elif role == "moment":
            values.append(f"{times.time_sql(settings)} AS moment_value")
            results.append(f"{times.is_local_sql(settings)} AS moment_is_local")
            readable = f"moment_value BETWEEN {_EARLIEST} AND {_LATEST}"
        else:
            results.append(role)
            continue
        results += [f"{role}_value", f"if({readable}, NULL, coalesce({role}::VARCHAR, '')) AS {role}"]
    read = ", ".join(f"{cells[role]} AS {role}" for role in source.roles)
    rows = f"SELECT {', '.join(values)} FROM (SELECT {source.line} AS line, {read} FROM {source.table})"
    return f"SELECT {', '.join(results)} FROM ({rows})"


def grouping(rows: str, roles: Iterable[str], settings: Settings) -> str:
    """The query for the groups of `parsed` rows."""
    results = ["line", "count(*) AS repeats"]
    for role in roles:
        results.append(role)
        if kind(role) in NUMBERS:
            results.append(f"list(coalesce({role}_value, 0)) AS {role}_values")
        elif role == "moment":
            results += ['coalesce(max(moment_value), 0) AS "at"', "moment_is_local"]
            results.append(f"if(moment IS NULL, {times.grain_sql('moment_value', settings)}, 0) AS grain")
    return f"SELECT {', '.join(results)} FROM ({rows}) GROUP BY ALL ORDER BY line"


def group(source: Source) -> Groups:
    with cursor() as own:
        return own.execute(grouping(parsed(source), source.roles, source.settings)).fetchnumpy()
