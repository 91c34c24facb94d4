"""The queue of recorded rows, and the one thread that touches the store.

Callers share no lock with that thread, so a signal handler may flush or close whatever it interrupted.
The thread is no daemon, and ends with its work: so it writes the last rows when the program ends, even in a
child of multiprocessing, which runs no atexit handlers.
"""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar
from weakref import WeakSet

from .intake import Call
from .store import Store

T = TypeVar("T")

_FLUSH_SECONDS = 1.0
_MOST_UNWRITTEN = 100_000  # rows; past this a call waits for room or is refused, so memory stays bounded
_ROWS_A_WRITE = 20_000  # or one call's, if more; other writers wait for no longer than that takes
_STUCK_SECONDS = 1.0
_UNASKED_PATIENCE = 5.0
_TICK_SECONDS = 0.05
_IDLE_SECONDS = 10.0  # The thread outlasts a pause this long, so that few calls pay for starting it.

_log = logging.getLogger("stream_metrics")


class _Thread(threading.Thread):
    """Told apart from the program's own threads, since it must not wait for itself to end."""


class Writer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.closed = False
        self._start_afresh()
        _WRITERS.add(self)

    def _start_afresh(self) -> None:
        self._calls: deque[Call] = deque()
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._batch: list[Call] = []  # taken from the queue, and not known to be written
        self._recorded = self._written = self._batches = 0
        self._recording, self._turn = threading.RLock(), threading.Lock()
        self._awake = False
        self._failure: Exception | None = None
        self._gave_up_at = self._wrote_at = -_IDLE_SECONDS

    @property
    def unwritten(self) -> int:
        return self._recorded - self._written

    def add(self, call: Call) -> None:
        if self._recorded - self._written >= _MOST_UNWRITTEN:
            self._wait_for_room()
        with self._recording:
            self._recorded += len(call.rows)
            self._calls.append(call)
        if not self._awake:
            self._wake()

    def flush_and(self, then: Callable[[], T], patience: float, *, leave_if_stuck: bool = False) -> T:
        """Have the thread write what is recorded and then do this, and wait for the result."""
        reply: SimpleQueue[tuple[Any, Exception | None]] = SimpleQueue()
        wanted = True

        def job() -> None:
            try:
                if wanted:
                    self._write(patience)
                    reply.put((then(), None))
            except Exception as error:
                reply.put((None, error))

        self._jobs.put(job)
        while True:
            if not self._awake:
                self._wake()
            with suppress(Empty):
                result, error = reply.get(timeout=_STUCK_SECONDS)
                break
            if leave_if_stuck and self._store.db.stuck_for() > patience:
                wanted = False
                raise self._store.db.unusable(f"it has not answered for {patience:g} s")
        if error is not None:
            raise error
        return result  # type: ignore[no-any-return]

    def _wait_for_room(self) -> None:
        while self.unwritten >= _MOST_UNWRITTEN:
            if not self._awake:
                self._wake()
            if (failure := self._failure) or self._store.db.stuck_for() > _STUCK_SECONDS:
                cause = failure or self._store.db.unusable("a write is stuck")
                raise OSError(f"{self.unwritten:,} rows wait to be written, so these are refused. {cause}")
            time.sleep(0.002)

    def _wake(self) -> None:
        if not _program_is_ending():
            with suppress(RuntimeError):  # Python starts no thread while it shuts down.
                return _Thread(target=self._run, name="stream_metrics monitor", daemon=False).start()
        # Nothing would wait for a thread now, so this call, as from an atexit handler, does the work itself.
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
        while not _program_is_ending():
            if self._is_behind() or (self.unwritten and time.monotonic() >= due):
                self._write_unasked()
                due = time.monotonic() + _FLUSH_SECONDS
            resting = self.closed or time.monotonic() > self._wrote_at + _IDLE_SECONDS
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
        if self.unwritten and time.monotonic() > self._gave_up_at + _UNASKED_PATIENCE:
            self._write_unasked()
            self._gave_up_at = time.monotonic() if self._failure else self._gave_up_at
        if self._failure and self.unwritten:
            lost = f"{self.unwritten:,} recorded rows are lost"
            _log.error("The program is ending, and %s. %s", lost, self._failure)
        self._store.db.rest()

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
            if not self._batch:
                rows, self._batches = 0, self._batches + 1
                while queued and rows < _ROWS_A_WRITE:
                    self._batch.append(self._calls.popleft())
                    rows, queued = rows + len(self._batch[-1].rows), queued - 1
            try:
                self._store.write(self._batch, self._batches, patience)
            except Exception as error:
                self._failure = error
                raise
            if self._failure:
                _log.warning("%s can be written again.", self._store.db.shown)
            self._written += sum(len(call.rows) for call in self._batch)
            self._batch, self._failure, self._wrote_at = [], None, time.monotonic()


def _program_is_ending() -> bool:
    if threading.main_thread().is_alive():
        return False
    return not any(
        not t.daemon and t.is_alive() and not isinstance(t, _Thread) for t in threading.enumerate()
    )


_WRITERS: WeakSet[Writer] = WeakSet()


def _leave_the_rows_to_the_parent() -> None:
    for writer in _WRITERS:
        writer._start_afresh()
        writer._store.start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_the_rows_to_the_parent)
