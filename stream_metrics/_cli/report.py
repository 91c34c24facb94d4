"""Whole logs, counted in bounded memory."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from .._logs.blocks import Block, read_log
from .._logs.query import Groups, database
from .._logs.settings import Settings
from .counter import FoundText, LogCounter
from .states import check_distinct
from .terminal import note

_THREADS = min(os.cpu_count() or 1, 4)  # Each holds a block, so more would cost memory.


def count_logs(paths: Sequence[str], settings: Settings) -> Any:
    check_distinct(paths)
    database()
    try:
        counter, notes = _count(paths, LogCounter(settings))
    except FoundText:
        if not all(path != "-" and os.path.isfile(path) for path in paths):
            raise ValueError(
                "A label that is text came after labels that were counted as numbers, and a pipe cannot be "
                "read again. Pass --text-labels, or list the stray value with --missing."
            ) from None
        counter, notes = _count(paths, LogCounter(settings, as_text=True))
    for text in (*notes, *counter.left_out(), *counter.doubts()):
        note(text)
    return counter.state


def _count(paths: Sequence[str], counter: LogCounter) -> tuple[LogCounter, list[str]]:
    notes: list[str] = []
    ahead: deque[tuple[Block, Future[Groups]]] = deque()

    def count_until(left: int) -> None:
        while len(ahead) > left:
            block, future = ahead.popleft()
            counter.count(block, future.result)

    with ThreadPoolExecutor(_THREADS) as pool, _progress(paths) as advance:
        for path in paths:
            for block in read_log(path, counter.settings, notes.append, advance):
                ahead.append((block, pool.submit(block.grouped)))
                count_until(_THREADS)
        count_until(0)
    return counter, notes


@contextmanager
def _progress(paths: Sequence[str]) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    total = sum(map(os.path.getsize, paths)) if all(map(os.path.isfile, paths)) else None
    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Reading", total=total)
        yield lambda size: progress.advance(task, size)
