"""The queue of recorded rows, and the one thread that touches the store.

Callers share no lock with that thread, so a signal handler may flush or close whatever it interrupted.
The thread is no daemon, and ends with its work: so it writes the last rows when the program ends, even in a
child of multiprocessing, which runs no atexit handlers.
"""

import atexit
import logging
import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty
from typing import TypeVar
from weakref import WeakSet

from .intake import Call, rows_of
from .threads import (
    Lock,
    RLock,
    SimpleQueue,
    before_uvicorn_ends,
    may_start_threads,
    program_is_ending,
    sleep,
    start_thread,
)
from .transactions import CallBatch, Store

T = TypeVar("T")

_FLUSH_SECONDS = 1.0
_MOST_UNWRITTEN = 100_000  # rows; past this a call waits for room or is refused, so memory stays bounded
_ROWS_A_WRITE = 20_000  # or one call's, if more; other writers wait for no longer than that takes
_STUCK_SECONDS = 1.0
_UNASKED_PATIENCE = 5.0
_TICK_SECONDS = 0.05
_IDLE_SECONDS = 10.0  # The thread outlasts a pause this long, so that few calls pay for starting it.

_log = logging.getLogger("stream_metrics")


class Writer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.closed = False
        self.on_fork: Callable[[], None] = lambda: None
        self._fork_locks: dict[int, RLock] = {}
        self._start_afresh()
        _WRITERS.add(self)

    def _start_afresh(self) -> None:
        self._calls: deque[Call] = deque()
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._batch: CallBatch | None = None  # taken from the queue, and not known to be written
        self._recorded = self._written = 0
        self._recording, self._turn = RLock(), Lock()
        self._awake = False
        self._failure: Exception | None = None
        self._gave_up_at = self._busy_at = -_IDLE_SECONDS
        self._pid: int | None = os.getpid()

    def _notice_fork(self) -> None:
        """Leave the parent's rows to the parent. uWSGI runs no hook at a fork, so every call asks."""
        if self._pid != (pid := os.getpid()):
            with self._fork_locks.setdefault(pid, RLock()):
                if self._pid != pid:
                    self._store.forked()
                    self._start_afresh()
                    self.on_fork()

    @property
    def unwritten(self) -> int:
        return self._recorded - self._written

    def add(self, call: Call) -> None:
        self._notice_fork()
        if not (rows := len(rows_of(call))):
            return
        if self._recorded - self._written >= _MOST_UNWRITTEN:
            self._wait_for_room()
        with self._recording:
            self._recorded += rows
            self._calls.append(call)
        if not self._awake:
            self._wake()

    def flush_and(self, then: Callable[[], T], patience: float, *, leave_if_stuck: bool = False) -> T:
        """Have the thread write what is recorded and then do this, and wait for the result."""

        def job() -> T:
            self._write(patience)
            return then()

        return self._done(job, patience if leave_if_stuck else None)

    def ask(self, job: Callable[[], T]) -> T:
        """Have the thread do this, and keep its connection, since the caller will ask again."""
        self._busy_at = time.monotonic()
        return self._done(job, None)

    def _done(self, job: Callable[[], T], patience: float | None) -> T:
        self._notice_fork()
        reply: SimpleQueue[tuple[T] | Exception] = SimpleQueue()
        wanted = True

        def answer() -> None:
            try:
                if wanted:
                    reply.put((job(),))
            except Exception as error:
                reply.put(error)

        self._jobs.put(answer)
        while reply.empty():
            if not self._awake:
                self._wake()
            if patience is not None and self._store.db.stuck_for() > patience + _STUCK_SECONDS:
                wanted = False
                raise self._store.db.unusable(f"it has not answered for {patience:g} s")
            _wait_a_moment(reply)
        if isinstance(result := reply.get(), Exception):
            raise result
        return result[0]

    def _wait_for_room(self) -> None:
        while self.unwritten >= _MOST_UNWRITTEN:
            if not self._awake:
                self._wake()
            if (failure := self._failure) or self._store.db.stuck_for() > _STUCK_SECONDS:
                cause = failure or self._store.db.unusable("a write is stuck")
                raise OSError(f"{self.unwritten:,} rows wait to be written, so these are refused. {cause}")
            time.sleep(0.002)

    def _wake(self) -> None:
        if may_start_threads():
            with suppress(RuntimeError):  # Python starts no thread while it shuts down.
                return start_thread(self._run, "stream_metrics monitor", daemon=False)
        self._finish_here()

    def _finish_here(self) -> None:
        """Where no thread may run, as in an atexit handler, the caller does the work."""
        if self._turn.acquire(timeout=2 * _UNASKED_PATIENCE):
            try:
                self._finish()
            finally:
                self._turn.release()

    def _run(self) -> None:
        # Several threads may start at once. Whichever has the turn looks for work again after giving it up.
        while self._turn.acquire(blocking=False):
            self._awake = True
            try:
                ending = self._serve()
            finally:
                self._awake = False
                self._turn.release()
            if ending or (self._jobs.empty() and not self.unwritten):
                return

    def _serve(self) -> bool:
        """Until there is nothing to do, or the program is ending, which it then says."""
        due = time.monotonic() + _FLUSH_SECONDS
        while not program_is_ending():
            before_uvicorn_ends(_write_last_rows)
            if self._is_behind() or (self.unwritten and time.monotonic() >= due):
                self._write_unasked()
                due = time.monotonic() + _FLUSH_SECONDS
            resting = self.closed or time.monotonic() > self._busy_at + _IDLE_SECONDS
            if resting and not self.unwritten and self._jobs.empty():
                self._store.db.rest()
                return False
            with suppress(Empty):
                self._jobs.get(block=not self._is_behind(), timeout=_TICK_SECONDS)()
        self._finish()
        return True

    def _is_behind(self) -> bool:
        return self.unwritten >= _ROWS_A_WRITE and not self._failure

    def _finish(self) -> None:
        while not self._jobs.empty():
            self._jobs.get()()
        self._write_at_the_end()
        self._store.db.rest()

    def _write_at_the_end(self) -> None:
        """After a failure it waits a while, or each call of an atexit handler would wait for the store."""
        if self.unwritten and time.monotonic() > self._gave_up_at + _UNASKED_PATIENCE:
            self._write_unasked()
            self._gave_up_at = time.monotonic() if self._failure else self._gave_up_at
        if self._failure and self.unwritten:
            _log.error(
                "If the program ends now, %s recorded rows are lost. %s", f"{self.unwritten:,}", self._failure
            )

    def _write_unasked(self) -> None:
        failed_before = self._failure is not None
        try:
            self._write(_UNASKED_PATIENCE)
        except Exception as error:
            if not failed_before:
                _log.error("%s The unwritten rows are kept in memory, and tried again each second.", error)

    def _write(self, patience: float) -> None:
        """Write the calls that are queued now; those that come meanwhile wait for the next time."""
        queued = len(self._calls)
        while self._batch or queued:
            if self._batch is None:
                calls, rows = [], 0
                while queued and rows < _ROWS_A_WRITE:
                    calls.append(self._calls.popleft())
                    rows, queued = rows + len(rows_of(calls[-1])), queued - 1
                self._batch = CallBatch(calls, rows)
            try:
                self._store.write(self._batch, patience)
            except Exception as error:
                self._failure = error
                raise
            if self._failure:
                _log.warning("%s can be written again.", self._store.db.shown)
            self._written += self._batch.rows
            self._batch, self._failure, self._busy_at = None, None, time.monotonic()
            self._store.tidy(patience)


def _wait_a_moment(reply: "SimpleQueue[T]") -> None:
    if time.sleep is not sleep:  # Under gevent, other requests go on meanwhile.
        return time.sleep(0.002)
    with suppress(Empty):
        reply.put(reply.get(timeout=_STUCK_SECONDS))


_WRITERS: WeakSet[Writer] = WeakSet()


@atexit.register
def _write_last_rows() -> None:
    """Where nothing waits for the thread: under gevent, and under uvicorn."""
    for writer in list(_WRITERS):
        if writer._pid == os.getpid() and writer.unwritten:
            with suppress(OSError):
                writer._done(writer._write_at_the_end, _UNASKED_PATIENCE)


def _forget_the_pid() -> None:
    """A grandchild may be given the pid of a process that has ended."""
    for writer in _WRITERS:
        writer._pid = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_pid)
