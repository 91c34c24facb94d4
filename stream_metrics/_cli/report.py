"""Whole logs, counted in bounded memory."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

from .._logs.blocks import Block
from .._logs.columns import NoColumn
from .._logs.files import logs_in, read_log
from .._logs.query import Groups, database
from .._logs.settings import Settings
from .._logs.spelling import folded
from .._reporting.safe import counted
from .counter import FoundText, LogCounter
from .saving import check_is_no_log
from .states import check_distinct, check_target, rows_taken
from .terminal import note

_THREADS = min(os.cpu_count() or 1, 4)  # Each holds a block, so more would cost memory.


class Counted(NamedTuple):
    state: Any
    without_answer: int  # The rows that have a label, but were left out for having no prediction.
    coverage: dict[str, int] | None = None

    @property
    def is_empty(self) -> bool:
        return not rows_taken(self.state) and not (self.coverage or {}).get("pending")


def files_of(logs: Sequence[str], settings: Settings, save: str | None) -> tuple[list[str], list[str]]:
    """The logs of predictions and those of labels, checked before any work is done."""
    paths, label_paths = logs_in(logs, note), logs_in(settings.truth_from, note)
    check_distinct(paths)
    check_distinct(label_paths)
    if "-" in paths and "-" in label_paths:
        raise ValueError("Standard input can hold the predictions or the labels, but not both.")
    if set(map(folded, settings.true)) & set(map(folded, (*settings.pred, *settings.score))):
        check_distinct(paths + label_paths)  # Or the truth would pass for the predictions.
    if save is not None:
        check_target("--save", save, paths + label_paths)
        check_is_no_log(save, paths + label_paths)
    return paths, label_paths


def count(paths: Sequence[str], label_paths: Sequence[str], settings: Settings) -> Counted:
    return _count_joined(paths, label_paths, settings) if label_paths else _count_logs(paths, settings)


def _count_logs(paths: Sequence[str], settings: Settings) -> Counted:
    notes: list[str] = []

    def blocks() -> Iterator[Block]:
        notes.clear()
        with _progress(paths) as advance:
            for path in paths:
                yield from read_log(path, settings, notes.append, advance)

    hint = " If the labels are in a log of their own, name it as --truth-from." * (len(paths) > 1)
    with _if_no_column(hint):
        counter = _count(blocks, settings, all(path != "-" and os.path.isfile(path) for path in paths))
    _tell(notes, counter)
    return Counted(counter.state, counter.skipped_for_no_answer)


def _count_joined(paths: Sequence[str], label_paths: Sequence[str], settings: Settings) -> Counted:
    from .._logs.join import joining

    hint = " A column that the logs name differently can be given by its place, as in --id @1."
    with joining(settings) as join:
        with _progress([*paths, *label_paths]) as advance, _if_no_column(hint):
            join.read(paths, label_paths, note, advance)
        counter = _count(join.blocks, settings, can_reread=True)
    notes = []
    if (unmatched := join.coverage["unmatched"]) and settings.unanswered is None:
        notes.append(f"No prediction has the id of {counted(unmatched, 'label')}; see --unanswered.")
    _tell(notes, counter)
    return Counted(counter.state, counter.skipped_for_no_answer + unmatched, join.coverage)


@contextmanager
def _if_no_column(hint: str) -> Iterator[None]:
    try:
        yield
    except NoColumn as error:
        raise ValueError(f"{error}{hint}") from None


def _tell(notes: list[str], counter: LogCounter) -> None:
    for text in (*notes, *counter.left_out(), *counter.doubts()):
        note(text)


def _count(blocks: Callable[[], Iterable[Block]], settings: Settings, can_reread: bool) -> LogCounter:
    database()
    try:
        return _fed(LogCounter(settings), blocks())
    except FoundText:
        if not can_reread:
            raise ValueError(
                "A label that is text came after labels that were counted as numbers, and a pipe cannot be "
                "read again. Pass --text-labels, name each --class, or list the stray value with --missing."
            ) from None
    return _fed(LogCounter(settings, as_text=True), blocks())


def _fed(counter: LogCounter, blocks: Iterable[Block]) -> LogCounter:
    ahead: deque[tuple[Block, Future[Groups]]] = deque()

    def count_until(left: int) -> None:
        while len(ahead) > left:
            block, future = ahead.popleft()
            counter.count(block, future.result)

    with ThreadPoolExecutor(_THREADS) as pool:
        for block in blocks:
            ahead.append((block, pool.submit(block.grouped)))
            count_until(_THREADS)
        count_until(0)
    return counter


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
