"""Predictions joined to labels that come later."""

import logging
import os
import threading
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, Self
from weakref import WeakSet

from .._errors import quoted
from .._groups.wrapper import _NOT_GIVEN, A
from .._inputs.times import Duration, as_duration
from .._state.accumulator import Accumulator
from .intake import Intake
from .store import Call, Store

_FLUSH_SECONDS = 1.0
_MOST_UNWRITTEN = 100_000  # rows; past this a call writes them first, so memory stays bounded


class Coverage(NamedTuple):
    """What became of the predictions and labels, over the file's whole life."""

    labelled: int
    """Predictions joined to a label."""
    pending: int
    """Predictions that still wait for one."""
    timed_out: int
    """Predictions dropped after `max_wait` without one."""
    unmatched: int
    """Labels with no prediction, whether they still wait for it or were dropped."""
    too_old: int
    """Predictions that came after ids of their time were dropped; they might be replays, so none counts."""


class Monitor(Generic[A]):
    """Joins predictions and labels by id in one SQLite file, which the processes of one host may share.

    Either may come first, a replay counts once, and a later label replaces an earlier one. Rows are written
    within about a second; what was recorded before `flush` or `close` returned survives ``kill -9``.

    Args:
        path: The file; it is made if it does not exist.
        template: The accumulator that counts the joined rows, each at its prediction's time.
        max_wait: How long an id is kept, counted back from the newest prediction; None keeps all.

    >>> from stream_metrics import ConfusionMatrix
    >>> with Monitor("fraud.db", ConfusionMatrix()) as monitor:
    ...     monitor.record_predictions(["a", "b", "c"], [1, 0, 1])
    ...     monitor.record_labels(["b", "a"], [1, 1])
    ...     monitor.snapshot().recall(), monitor.coverage().pending
    (0.5, 1)
    """

    def __init__(
        self, path: str | os.PathLike[str], template: A, *, max_wait: Duration | None = "30d"
    ) -> None:
        if not isinstance(template, Accumulator) or template._settled() is not template:
            raise TypeError(
                f"template is {quoted(template)}; give one that merges, such as ConfusionMatrix(). "
                "Labels come in no order, so use a TimeWindow in place of a Rolling."
            )
        if os.fspath(path) in ("", ":memory:"):
            raise ValueError(f"path is {quoted(path)}, but a Monitor lives in a file; name one.")
        self._template = template.empty()
        wait = None if max_wait is None else as_duration(max_wait, "max_wait")
        self._closed = False
        with _FORKING:
            self._store = Store(path, self._template, wait)
            self._intake = Intake(self._template, self._store)
            self._start_afresh()
            _MONITORS.add(self)

    def record_prediction(self, id: str | int, y_pred: Any, at: Any = None, by: Any = _NOT_GIVEN) -> None:
        """Take a prediction, with its time `at` (by default now) and its slice's key `by`."""
        self._record(self._intake.prediction, id, y_pred, at, by)

    def record_label(self, id: str | int, y_true: Any) -> None:
        """Take the true label of the prediction with this id, or a correction of it."""
        self._record(self._intake.label, id, y_true)

    def record_predictions(self, ids: Any, y_pred: Any, at: Any = None, by: Any = None) -> None:
        """Take a batch, whole or not at all. `at` and `by` hold a value for each row, or one for them all."""
        self._record(self._intake.predictions, ids, y_pred, at, by)

    def record_labels(self, ids: Any, y_true: Any) -> None:
        """Take a batch of labels, whole or not at all."""
        self._record(self._intake.labels, ids, y_true)

    def snapshot(self) -> A:
        """A new accumulator with the rows joined so far, by this process and by what others have written."""
        self.flush()
        joined: A = self._store.snapshot()
        return joined

    def coverage(self) -> Coverage:
        """How many predictions have a label. Show it beside the metrics: absent labels can bias them."""
        self.flush()
        return Coverage(*self._store.coverage())

    def flush(self) -> None:
        """Write what has been recorded. If that raises OSError, the rows are kept for the next attempt."""
        with self._store.lock:
            if calls := self._unwritten[:]:
                self._store.write(calls)
                del self._unwritten[: len(calls)]
                self._written += sum(len(call.rows) for call in calls)

    def close(self) -> None:
        """Flush, and take no more rows. The monitor can still be read."""
        with self._lock:
            self.flush()
            self._closed = True
            if self._timer:
                self._timer.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Monitor({str(self._store.path)!r}, {self._template._kind})"

    def __reduce__(self) -> Any:
        raise TypeError("A Monitor cannot be pickled; open its file in each process, or send its snapshot().")

    def _start_afresh(self) -> None:
        self._unwritten: list[Call] = []
        self._recorded = self._written = 0
        self._timer: threading.Timer | None = None
        # Recording holds this one and writing the store's, so that a write does not hold up a request.
        self._lock, self._store.lock = threading.RLock(), threading.RLock()

    def _record(self, read: Callable[..., Call], *arguments: Any) -> None:
        with self._lock:
            if self._closed:
                raise ValueError(f"{self!r} is closed; open it again to record more.")
            if self._recorded - self._written >= _MOST_UNWRITTEN:
                self.flush()
            if (call := read(*arguments)).rows:
                self._flush_soon()
                self._unwritten.append(call)
                self._recorded += len(call.rows)

    def _flush_soon(self) -> None:
        if self._timer is None:
            timer = threading.Timer(_FLUSH_SECONDS, self._flush_unasked)
            timer.daemon = False  # So a program that ends without closing still writes its last rows.
            timer.start()
            self._timer = timer

    def _flush_unasked(self) -> None:
        again = True
        try:
            self.flush()
        except Exception as error:
            logging.getLogger("stream_metrics").error("%s The unwritten rows are kept in memory.", error)
            again = threading.main_thread().is_alive()  # Trying for ever would keep a program from ending.
        with self._lock:
            self._timer = None
            if again and self._unwritten:
                self._flush_soon()


# A fork waits until no monitor is in a call or has a connection open. Unwritten rows stay the parent's.
_MONITORS: WeakSet[Monitor[Any]] = WeakSet()
_FORKING = threading.Lock()


def _before_fork() -> None:
    _FORKING.acquire()
    for monitor in _MONITORS:
        monitor._lock.acquire()
        monitor._store.lock.acquire()


def _after_fork_in_parent() -> None:
    for monitor in _MONITORS:
        monitor._store.lock.release()
        monitor._lock.release()
    _FORKING.release()


def _after_fork_in_child() -> None:
    for monitor in _MONITORS:
        monitor._start_afresh()
    _FORKING.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
    )
