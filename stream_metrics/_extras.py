"""How a module says that the extra it needs is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Put this around the imports that an extra brings."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error}. It comes with the {extra} extra: "
            f'run pip install ".[{extra}]" in a clone of stream_metrics.',
            name=error.name,
        ) from error
