"""Errors from an accumulator that works behind the scenes, in the terms of the call that the user made."""

from collections.abc import Iterator
from contextlib import contextmanager

from .._errors import BadRow


@contextmanager
def reworded(old: str, new: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        error.args = tuple(
            part.replace(old, new, 1) if isinstance(part, str) else part for part in error.args
        )
        if isinstance(error, BadRow):
            error.reason = error.args[1]
        raise
