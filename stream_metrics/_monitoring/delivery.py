"""Handing each firing to `on_alarm`, at least once, on threads that neither requests nor writes wait for.

A firing is leased before the call and marked after it. So if the call fails or its process dies, the lease
runs out, and this process or another takes the firing again.
"""

import inspect
import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty
from typing import Any

from .._alarms.verdict import Event
from .._inputs.times import now
from . import events
from .database import Database
from .events import Due
from .threads import SimpleQueue, may_start_threads, start_thread
from .transactions import Store

_POLL_SECONDS = 2.0
_LONGEST_CALL_SECONDS = 60.0  # After this a call is taken to hang, and the firings behind it go ahead.
_CLOSING_SECONDS = 3.0
_PATIENCE = 2.0

_log = logging.getLogger("stream_metrics")


class Courier:
    """`ask` runs a function on the store's thread, and gives its result."""

    def __init__(
        self, on_alarm: Callable[[Event], object], store: Store, ask: Callable[[Callable[[], Any]], Any]
    ) -> None:
        self._on_alarm, self._store, self._ask = on_alarm, store, ask
        self._started: dict[int, SimpleQueue[SimpleQueue[None]]] = {}
        self._is_closed = self._is_failing = False

    def start(self) -> None:
        """Unless it runs in this process already."""
        if (pid := os.getpid()) not in self._started and not self._is_closed and may_start_threads():
            closing: SimpleQueue[SimpleQueue[None]] = SimpleQueue()
            if self._started.setdefault(pid, closing) is closing:
                start_thread(partial(self._run, closing), "stream_metrics alarms", daemon=True)

    def close(self) -> None:
        """Deliver what is due, but wait only a little."""
        self._is_closed = True
        if closing := self._started.pop(os.getpid(), None):
            done: SimpleQueue[None] = SimpleQueue()
            closing.put(done)
            with suppress(Empty):
                done.get(timeout=_CLOSING_SECONDS)

    def _run(self, closing: "SimpleQueue[SimpleQueue[None]]") -> None:
        done = None
        while done is None:
            # It waits first, since a server may fork right after it has opened the monitor.
            with suppress(Empty):
                done = closing.get(timeout=_POLL_SECONDS)
            try:
                while due := self._ask(self._take):
                    self._deliver(due)
                self._is_failing = False
            except Exception as error:
                if not self._is_failing:
                    _log.error("Firings cannot be delivered for now, and will be later: %s", error)
                self._is_failing = True
        done.put(None)

    def _take(self) -> Due | None:
        store = self._store
        store.judge.keep_up(_PATIENCE)  # Rows mature also while nothing is written.
        with store.transaction(_PATIENCE):
            if events.first_due(store.db, now()) is None:
                return None
        with store.transaction(_PATIENCE, write=True):
            if due := events.first_due(store.db, now()):
                events.lease(store.db, due, now())
        return due

    def _deliver(self, due: Due) -> None:
        """The lease is renewed while the call lasts, so that a slow one is not made twice."""
        ended: SimpleQueue[None] = SimpleQueue()
        if not may_start_threads():
            return self._call(due, ended)
        start_thread(partial(self._call, due, ended), "stream_metrics on_alarm", daemon=True)
        deadline = time.monotonic() + _LONGEST_CALL_SECONDS
        while time.monotonic() < deadline:
            with suppress(Empty):
                return ended.get(timeout=_POLL_SECONDS)
            self._write(lambda db: events.lease(db, due, now()))

    def _call(self, due: Due, ended: "SimpleQueue[None]") -> None:
        try:
            if inspect.iscoroutine(result := self._on_alarm(due.event.copy())):
                import asyncio  # It is slow to import, and seldom needed.

                asyncio.run(result)
            self._write(lambda db: events.mark_delivered(db, due))
        except Exception:
            _log.exception(
                "The firing of the alarm %r was not delivered, and will come again.", due.event["alarm"]
            )
        finally:
            ended.put(None)

    def _write(self, change: Callable[[Database], None]) -> None:
        def job() -> None:
            with self._store.transaction(_PATIENCE, write=True):
                change(self._store.db)

        self._ask(job)
