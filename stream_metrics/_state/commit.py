"""How a change happens whole: it is planned first, where anything may refuse, and then made at one stroke."""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from operator import call
from typing import Any

# Each step is a compiled or built-in function with its arguments, and none may refuse.
Steps = list[Callable[[], object]]


def commit(steps: Steps) -> None:
    """No Python code runs between the steps, so neither does a signal handler, another thread or a fork."""
    deque(map(call, steps), maxlen=0)


def removal(mapping: dict[Any, Any], keys: Iterable[Any]) -> Callable[[], object]:
    """The step that removes those of these keys that are there by then."""
    keys = list(keys)
    return partial(deque, map(mapping.pop, keys, keys), 0)
