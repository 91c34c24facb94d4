"""Whole logs, counted in bounded memory."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from .logs import Block, read_log
from .query import Groups, database
from .settings import Settings
from .states import check_distinct
from .tally import FoundText, Tally
from .terminal import note

_THREADS = min(os.cpu_count() or 1, 4)  # Each holds a block, so more would cost memory.


def count_logs(paths: Sequence[str], settings: Settings) -> Any:
    check_distinct(paths)
    database()
    try:
        tally, notes = _count(paths, Tally(settings))
    except FoundText:
        if not all(path != "-" and os.path.isfile(path) for path in paths):
            raise ValueError(
                "A label that is text came after labels that were counted as numbers, and a pipe cannot be "
                "read again. Pass --text-labels, or list the stray value with --missing."
            ) from None
        tally, notes = _count(paths, Tally(settings, as_text=True))
    for text in (*notes, *tally.left_out(), *tally.doubts()):
        note(text)
    return tally.state


def _count(paths: Sequence[str], tally: Tally) -> tuple[Tally, list[str]]:
    notes: list[str] = []
    ahead: deque[tuple[Block, Future[Groups]]] = deque()

    def count_until(left: int) -> None:
        while len(ahead) > left:
            block, future = ahead.popleft()
            tally.count(block, future.result)

    with ThreadPoolExecutor(_THREADS) as pool, _progress(paths) as advance:
        for path in paths:
            for block in read_log(path, tally.settings, notes.append, advance):
                ahead.append((block, pool.submit(block.grouped)))
                count_until(_THREADS)
        count_until(0)
    return tally, notes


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
