"""Predictions joined to labels that come later."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Generic, NamedTuple, Self
from uuid import UUID

from .._errors import quoted
from .._groups.wrapper import A
from .._inputs.readers import ABSENT
from .._inputs.times import Duration, as_duration
from .._state.accumulator import Accumulator
from .alarm import Alarm
from .database import Database
from .feeding import check_alarms, check_maturity
from .intake import Call, Intake
from .location import is_url
from .opening import Opening
from .shape import Shape
from .sqlite import Sqlite
from .store import PATIENCE, Reading, Store
from .writer import Writer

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
        path: The file, which is made if it does not exist, or a URL that begins with ``postgresql://``.
        template: The accumulator that counts the joined rows, each at its prediction's time. Without one,
            an existing monitor is opened to be read, or to reset an alarm.
        max_wait: How long an id is kept, counted back from the newest prediction; None keeps all.
        name: Which monitor, where one database holds several.
        alarms: Alarms by name, to store and to feed with each joined row once.
        mature_after: How old a prediction must be before the alarms get its row, such as "3d".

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
        max_wait: Duration | None = "30d",
        name: str | None = None,
        alarms: Mapping[str, Alarm] | None = None,
        mature_after: Duration | None = None,
    ) -> None:
        wait = None if max_wait is None else as_duration(max_wait, "max_wait")
        maturity = None if mature_after is None else as_duration(mature_after, "mature_after")
        self._store = Store(_database(path, name, may_create=template is not None), wait)
        self._intake: Intake | None = None
        if template is not None:
            if not isinstance(template, Accumulator) or template._settled() is not template:
                raise TypeError(
                    f"template is {quoted(template)}; give one that merges, such as ConfusionMatrix(). "
                    "Labels come in no order, so use a TimeWindow in place of a Rolling."
                )
            if "y_true" not in template._leaf._inputs:
                raise TypeError(
                    f"A {template._leaf._kind} takes no true labels; give a template that does, such as "
                    "Evaluation(), and read monitor.predictions()."
                )
            check_alarms(alarms or {}, template, maturity)
            check_maturity(maturity, wait)
            shape = Shape(template._as_template())
            opening = Opening(self._store.db, shape, wait, alarms or {}, maturity)
            self._intake = Intake(shape, self._store.open_to_write(opening, shape.template))
        elif alarms is not None or maturity is not None:
            raise TypeError("A monitor without a template cannot be given alarms; pass its template too.")
        else:
            self._store.open_to_read()
        self._writer = Writer(self._store)

    def record_prediction(
        self,
        id: str | int | UUID,
        y_pred: Any = ABSENT,
        at: Any = None,
        by: Any = ABSENT,
        *,
        score: Any = ABSENT,
    ) -> None:
        """Take a prediction, with its time `at` (by default now), its slice's key `by` and any `score`."""
        self._writer.add(self._open().prediction(id, y_pred, score, at, by))

    def record_label(self, id: str | int | UUID, y_true: Any) -> None:
        """Take the true label of the prediction with this id, or a correction of it."""
        self._writer.add(self._open().label(id, y_true))

    def record_predictions(
        self, ids: Any, y_pred: Any = ABSENT, at: Any = None, by: Any = None, *, score: Any = ABSENT
    ) -> None:
        """Take a batch, whole or not at all. `at` and `by` hold a value for each row, or one for them all."""
        self._add_batch(self._open().predictions(ids, y_pred, score, at, by))

    def record_labels(self, ids: Any, y_true: Any) -> None:
        """Take a batch of labels, whole or not at all."""
        self._add_batch(self._open().labels(ids, y_true))

    def snapshot(self) -> A:
        """A new accumulator with the rows joined so far, by this process and by what others have written."""
        joined: A = self._flush_and_read(PATIENCE, joined=True).snapshot
        return joined

    def predictions(self) -> Any:
        """Every prediction, labelled or not, as a new Predictions inside the template's wrappers."""
        if self._store.shape.predictions is None:
            raise TypeError(
                f"A {self._template._leaf._kind} has no single predicted label or score for a row, so this "
                "monitor keeps no Predictions; read coverage() for the volume."
            )
        return self._flush_and_read(PATIENCE, served=True).predictions

    def coverage(self) -> Coverage:
        """How many predictions have a label. Show it beside the metrics: absent labels can bias them."""
        health = self._flush_and_read(PATIENCE).health
        return Coverage(*(health[name] for name in Coverage._fields))

    def health(self) -> dict[str, int]:
        """The tallies of `coverage`, and four more that tell which rows the metrics miss.

        `too_late` counts labels whose step had left the window, `conflicting` replays with another
        prediction, `refused` rows whose labels cannot go with the rest, and `unwritten` the rows in this
        process's queue. With the store down, the others are the last known.
        """
        with suppress(OSError):
            self._flush_and_read(_HEALTH_PATIENCE, joined=True)
        return self._store.last_health | {"unwritten": self._writer.unwritten}

    def alarms(self) -> dict[str, Alarm]:
        """A copy of each stored alarm, by name, after all the rows that have matured."""
        return self._flush_and_read(PATIENCE, alarms=True).alarms

    def reset_alarm(self, name: str) -> None:
        """Rearm an alarm, for every process. It starts afresh with the rows that mature from now on."""
        self._writer.flush_and(lambda: self._store.reset_alarm(name), PATIENCE)

    def flush(self) -> None:
        """Write what has been recorded. If that raises OSError, the rows are kept for the next attempt."""
        self._writer.flush_and(lambda: None, PATIENCE)

    def close(self) -> None:
        """Flush, and take no more rows. The monitor can still be read."""
        self._writer.flush_and(lambda: self._store.db.rest(for_good=True), PATIENCE)
        self._writer.closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Monitor({self._store.db.shown!r}, {self._template._kind})"

    def __reduce__(self) -> Any:
        raise TypeError("A Monitor cannot be pickled; open it in each process, or send its snapshot().")

    @property
    def _template(self) -> Accumulator:
        return self._store.shape.template

    def _read(self) -> Reading:
        """All that a page or a scrape shows, of one moment; OSError with the store down."""
        reading = self._flush_and_read(_SCRAPE_PATIENCE, joined=True, served=True, alarms=True)
        return reading._replace(health=reading.health | {"unwritten": self._writer.unwritten})

    def _flush_and_read(self, patience: float, **parts: bool) -> Reading:
        return self._writer.flush_and(
            lambda: self._store.read(patience, **parts), patience, leave_if_stuck=patience < PATIENCE
        )

    def _open(self) -> Intake:
        if self._intake is None:
            raise ValueError(f"{self!r} was opened without a template, to be read; give one to record.")
        if self._writer.closed:
            raise ValueError(f"{self!r} is closed; open it again to record more.")
        return self._intake

    def _add_batch(self, call: Call) -> None:
        if call.rows:
            self._writer.add(call)


def _database(path: str | os.PathLike[str], name: str | None, may_create: bool) -> Database:
    if not is_url(path):
        return Sqlite(path, name, may_create)
    from .postgres import Postgres  # It needs the extra.

    return Postgres(os.fspath(path), name)
