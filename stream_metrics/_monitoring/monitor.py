"""Predictions joined to labels that come later."""

import atexit
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from types import EllipsisType
from typing import Any, Generic, Literal, NamedTuple, Self, TypeVar, cast
from uuid import UUID

from .._alarms.alarm import Alarm
from .._alarms.verdict import Event, Verdict
from .._counters.partial import uneven
from .._errors import quoted, warn
from .._inputs.readers import ABSENT
from .._inputs.times import Duration, as_duration
from .._state.accumulator import Accumulator
from .._state.seam import describe, seam
from .database import Database
from .delivery import Courier
from .intake import Intake
from .judge import check_alarms
from .location import is_url
from .opening import Opening
from .reading import Reading
from .search import Search
from .shape import Shape, check_template
from .sqlite import Sqlite
from .threads import may_start_threads
from .transactions import PATIENCE, Store
from .writer import Writer

A = TypeVar("A", bound=Accumulator)
T = TypeVar("T")

_HEALTH_PATIENCE = 2  # seconds
_SCRAPE_PATIENCE = 5


class Coverage(NamedTuple):
    """What became of the predictions and labels, over the monitor's whole life."""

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
    """Joins predictions and labels by id, in a SQLite file for one host or in PostgreSQL for many.

    Either may come first, a replay counts once, and a later label replaces an earlier one. Recording checks
    a row and queues it, and a thread writes it within about a second. What was recorded before `flush` or
    `close` returned survives ``kill -9``.

    Args:
        path: The file, which is made if it does not exist, or a PostgreSQL URL or keyword string.
        template: The accumulator that counts the joined rows, each at its prediction's time. Without one,
            an existing monitor is opened to be read, or to reset an alarm.
        max_wait: How long an id is kept, counted back from the newest prediction; None keeps all.
            It is stored. A new monitor's is 30 days, or its window's span if that is longer.
        name: Which monitor, where one database holds several.
        alarms: Alarms by name, to store and to judge the rows that have matured.
        mature_after: The time within which nearly all labels come, such as "3d". Reports and alarms wait.
        on_alarm: Called with each firing, at least once, on a thread of its own.

    >>> from stream_metrics import ConfusionMatrix
    >>> with Monitor("fraud.db", ConfusionMatrix()) as monitor:
    ...     monitor.record_predictions(["a", "b", "c"], [1, 0, 1])
    ...     monitor.record_labels(["b", "a"], [1, 1])
    ...     monitor.snapshot().recall(), monitor.coverage().pending
    (0.5, 1)
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        template: A | None = None,
        *,
        max_wait: Duration | EllipsisType | None = ...,
        name: str | None = None,
        alarms: Mapping[str, Alarm] | None = None,
        mature_after: Duration | None = None,
        on_alarm: Callable[[Event], object] | None = None,
    ) -> None:
        if on_alarm is not None and not callable(on_alarm):
            raise TypeError(f"on_alarm is {quoted(on_alarm)}; give a function that takes the event.")
        self._store = store = Store(_database(path, name, may_create=template is not None))
        self._intake: Intake | None = None
        if template is not None:
            check_template(template)
            wait = max_wait if max_wait is None or max_wait is ... else as_duration(max_wait, "max_wait")
            maturity = None if mature_after is None else as_duration(mature_after, "mature_after")
            check_alarms(alarms or {}, template, maturity)
            shape = Shape(template.empty())
            self._intake = Intake(shape, store.open_to_write(Opening(shape, wait, alarms or {}, maturity)))
        elif (alarms, mature_after, max_wait) != (None, None, ...):
            raise TypeError("Alarms, mature_after and max_wait are stored; give the monitor's template too.")
        else:
            store.open_to_read()
        self._writer = Writer(store)
        self._courier = None if on_alarm is None else Courier(on_alarm, store, self._writer.ask)
        if self._courier is not None:
            self._writer.on_fork = self._courier.start
            if may_start_threads():
                self._courier.start()
            atexit.register(self._at_exit)

    def record_prediction(
        self,
        id: str | int | UUID,
        y_pred: Any = ABSENT,
        at: Any = None,
        by: Any = ABSENT,
        *,
        score: Any = ABSENT,
        w: float | None = None,
    ) -> None:
        """Take a prediction, with its time `at` (by default now), its slice's key `by` and any `score`.

        `w` is what the row is worth, such as an amount of money; by default 1.
        """
        self._writer.add(self._open().prediction(id, y_pred, score, at, by, w))

    def record_label(self, id: str | int | UUID, y_true: Any, *, w: float | None = None) -> None:
        """Take a prediction's true label, or a correction. `w` is how many rows the label stands for."""
        self._writer.add(self._open().label(id, y_true, w))

    def record_predictions(
        self,
        ids: Any,
        y_pred: Any = ABSENT,
        at: Any = None,
        by: Any = None,
        *,
        score: Any = ABSENT,
        w: Any = None,
    ) -> None:
        """Take a batch, whole or not at all. `at`, `by` and `w` hold a value for each row, or one for all."""
        self._writer.add(self._open().predictions(ids, y_pred, score, at, by, w))

    def record_labels(self, ids: Any, y_true: Any, *, w: Any = None) -> None:
        """Take a batch of labels, whole or not at all."""
        self._writer.add(self._open().labels(ids, y_true, w))

    def snapshot(self) -> A:
        """A new accumulator with the rows joined so far. It warns if their labels seem no fair sample."""
        reading = self._flush_and(partial(self._store.read, served="if unlabelled"))
        if doubt := _doubt_of_labels(reading):
            warn(f"{doubt} The snapshot has just the labelled rows; report() gives both readings.")
        return cast(A, reading.snapshot)

    def predictions(self) -> Any:
        """Every prediction, labelled or not, as a new Predictions inside the template's wrappers."""
        if self._store.shape.predictions is None:
            raise TypeError(
                f"A {self._store.shape.description.leaf_kind} has no single predicted label or score for a "
                "row, so this monitor keeps no Predictions; read coverage() for the volume."
            )
        return self._flush_and(self._store.served)

    def report(
        self, *, pos_label: Any = None, format: Literal["text", "json", "csv", "html"] = "text"
    ) -> str:
        """What ``stream-metrics show`` prints of this monitor, in any of its formats."""
        output = import_module("stream_metrics._reporting.output")  # Late, so that recording loads no Rich.
        return str(output.monitor_report(read(self, PATIENCE), self._store.db.shown, pos_label, format))

    def rows(
        self,
        *,
        y_true: Any = ABSENT,
        y_pred: Any = ABSENT,
        by: Mapping[str, Any] | None = None,
        since: Any = None,
        until: Any = None,
        limit: int = 100,
    ) -> list[dict[str, Any]]:
        """The held predictions that match, newest first, as dicts with their `id` and all that was recorded.

        `by` has a key, or a list of them, for any of the slice names. `until` itself is left out.
        """
        search = Search(self._store.shape, y_true, y_pred, by, (since, until), limit)

        def run(patience: float) -> list[dict[str, Any]]:
            with self._store.transaction(patience) as ledger:
                return search.run(self._store.db, ledger.horizon)

        return self._flush_and(run)

    def coverage(self) -> Coverage:
        """How many predictions have a label. Show it beside the metrics: absent labels can bias them."""
        tallies = self._flush_and(self._store.tallies)
        return Coverage(*(tallies[name] for name in Coverage._fields))

    def health(self) -> dict[str, int]:
        """The tallies of `coverage`, and four more that tell which rows the metrics miss.

        `too_late` counts labels whose step had left the window, `conflicting` replays with another
        prediction, `refused` rows whose labels cannot go with the rest, and `unwritten` the rows in this
        process's queue. With the store down, the others are the last known.
        """
        with suppress(OSError):
            self._flush_and(partial(self._store.read, served="never"), _HEALTH_PATIENCE)
        return self._last_health()

    def alarms(self) -> dict[str, Alarm]:
        """A copy of each stored alarm, by name, after all the rows that have matured."""
        return self._flush_and(self._verdict).alarms

    def events(self) -> list[Event]:
        """The alarms' firings and resets, oldest first, as dicts: kind, alarm, by, at and since."""
        return self._flush_and(self._verdict).events

    def reset_alarm(self, name: str) -> None:
        """Rearm an alarm, for every process. It starts afresh with the rows that mature from now on."""
        self._flush_and(partial(self._store.judge.reset, name))

    def flush(self) -> None:
        """Write what has been recorded. If that raises OSError, the rows are kept for the next attempt."""
        self._flush_and(lambda _: None)

    def close(self) -> None:
        """Flush, take no more rows, and let go of the store. The monitor can still be read."""
        self.flush()
        self._judge_and_deliver()
        atexit.unregister(self._at_exit)
        self._flush_and(lambda _: self._store.db.rest(for_good=True))
        self._writer.closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Monitor({self._store.db.shown!r}, {self._store.shape.description.kind})"

    def __reduce__(self) -> Any:
        raise TypeError("A Monitor cannot be pickled; open it in each process, or send its snapshot().")

    def _flush_and(self, job: Callable[[float], T], patience: float = PATIENCE) -> T:
        return self._writer.flush_and(partial(job, patience), patience, leave_if_stuck=patience < PATIENCE)

    def _at_exit(self) -> None:
        if not self._writer.unwritten:  # Or else the store is down, and has held up the end long enough.
            self._judge_and_deliver()

    def _judge_and_deliver(self) -> None:
        """For the last time, so that a short job tells of its own firings."""
        if self._intake is not None and not self._writer.closed:
            with suppress(OSError):  # The next process will judge the rows.
                self._flush_and(self._verdict, _HEALTH_PATIENCE)
        if self._courier is not None:
            self._courier.close()

    def _verdict(self, patience: float) -> Verdict:
        return self._store.judge.verdict(patience, record=self._intake is not None)

    def _last_health(self) -> dict[str, int]:
        return self._store.last_health | {"unwritten": self._writer.unwritten}

    def _open(self) -> Intake:
        if self._intake is None:
            raise ValueError(f"{self!r} was opened without a template, to be read; give one to record.")
        if self._writer.closed:
            raise ValueError(f"{self!r} is closed; open it again to record more.")
        return self._intake


def read(monitor: Monitor[Any], patience: float = _SCRAPE_PATIENCE) -> Reading:
    """With each window moved on to the newest prediction; OSError with the store down."""

    def job(patience: float) -> Reading:
        reading = monitor._store.read(patience, served="always")
        for state in (reading.snapshot, reading.labelled, reading.served):
            if state is not None and reading.newest is not None:
                seam(state).advance(reading.newest)
        return replace(reading, health=monitor._last_health(), verdict=monitor._verdict(patience))

    return monitor._flush_and(job, patience)


def template_of(monitor: Monitor[Any]) -> Accumulator:
    return monitor._store.shape.template


def _doubt_of_labels(reading: Reading) -> str:
    labelled = reading.labelled
    if reading.served is None or reading.newest is None:
        return ""
    if describe(labelled).timed:  # The snapshot's own window stays where it is.
        seam(labelled := labelled.copy()).advance(reading.newest)
    return uneven(labelled, reading.served, reading.mature_after, reading.matured)


def _database(path: str | os.PathLike[str], name: str | None, may_create: bool) -> Database:
    if not is_url(path):
        return Sqlite(path, name, may_create)
    from .postgres import Postgres  # It needs the extra.

    return Postgres(os.fspath(path), name)
