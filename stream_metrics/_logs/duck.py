"""The DuckDB that parses, groups and joins, with a folder for what does not fit in its memory."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import duckdb
from numpy.typing import NDArray

from .settings import Settings

MEGABYTES = 200  # DuckDB's own share, and twice that for a join.
_THREADS = min(os.cpu_count() or 1, 4)  # Each has buffers of its own, so more would cost memory.


class Unreadable(ValueError):
    """DuckDB cannot parse a file."""


class Database:
    def __init__(self, connection: duckdb.DuckDBPyConnection, folder: str) -> None:
        self._connection, self.folder = connection, folder

    def ask(self, query: str, *values: object) -> list[tuple[Any, ...]]:
        with _plain_errors():
            return self._connection.execute(query, values).fetchall()

    def one(self, query: str, *values: object) -> Any:
        return self.ask(query, *values)[0][0]

    def arrays(self, query: str) -> dict[str, NDArray[Any]]:
        with _plain_errors():
            return dict(self._connection.execute(query).fetchnumpy())

    @contextmanager
    def scratch(self, write: Callable[[BinaryIO], object]) -> Iterator[str]:
        """The path of a file that `write` has filled. DuckDB reads only files."""
        descriptor, path = tempfile.mkstemp(dir=self.folder)
        try:
            with open(descriptor, "wb") as file:
                write(file)
            yield path
        finally:
            os.remove(path)


@contextmanager
def database_for(settings: Settings) -> Iterator[Database]:
    megabytes = MEGABYTES * (2 if settings.truth_from else 1) + _THREADS * len(settings.columns)
    with tempfile.TemporaryDirectory(prefix="stream-metrics-") as folder:
        config: dict[str, Any] = {
            "threads": _THREADS,
            "memory_limit": f"{megabytes}MB",
            "temp_directory": f"{folder}/spilled",
        }
        # Nothing is downloaded or cached.
        off = ("autoinstall_known_extensions", "autoload_known_extensions", "enable_external_file_cache")
        with duckdb.connect(config=config | dict.fromkeys(off, False)) as connection:
            connection.execute("SET enable_progress_bar = false")
            if settings.time:  # It takes a while to load the zones.
                connection.execute("SET TimeZone = 'UTC'")
            yield Database(connection, folder)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        message = str(error).partition("\n")[0].removeprefix("Invalid Input Error: ")
        sorts: dict[type, type[Exception]] = {
            duckdb.IOException: OSError,
            duckdb.OutOfMemoryException: MemoryError,
        }
        raise sorts.get(type(error), Unreadable)(message) from None
    except RuntimeError as error:
        raise error.__cause__ or error from None  # It wraps a KeyboardInterrupt.
