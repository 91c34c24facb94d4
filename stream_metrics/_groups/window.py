"""Counts for each step of event time."""

from datetime import datetime
from typing import Any

from .._errors import quoted
from .._inputs.batch import Batch, Row
from .._inputs.times import Duration, as_duration, as_time, check_not_future, duration_text, now
from .._kernels.coded import Coded
from .._state.description import TimeAxis
from .._state.entries import Path
from .._state.saved import State, whole
from .calendars import EvenSteps, as_zone, steps_of
from .keyed import Keyed
from .tree import Clock
from .wrapper import A

MOST_STEPS = 1_000_000


class _StepAxis(TimeAxis):
    most = MOST_STEPS

    def __init__(self, steps: EvenSteps, span: int | None, max_future: int) -> None:
        self.steps, self.span, self.max_future = steps, span, max_future
        self.zone, self.grain = steps.zone, steps.grain
        self.check_size(span or 0)

    def key(self, row: Row) -> Path:
        assert row.at is not None
        return (self.steps.number(row.at),)

    def columns(self, batch: Batch) -> list[Coded]:
        assert batch.at is not None
        return [self.steps.numbers(batch.at)]

    def check_size(self, keys: int) -> None:
        if keys > MOST_STEPS:
            raise ValueError(
                f"A window holds {MOST_STEPS:,} steps at most, not {keys:,}; take a longer step."
            )

    def read_saved(self, key: Any) -> Path:
        self.steps.start(whole(key, least=-(2**63)))
        return (key,)

    def step_at(self, micros: int) -> int:
        return self.steps.number(micros)

    def start_of(self, step: int) -> datetime:
        return self.steps.start(step)


class TimeWindow(Keyed[A], kind="TimeWindow"):
    """The newest `span` of event time, in steps that every worker cuts alike, so that workers merge.

    Args:
        template: The accumulator whose settings each step has.
        span: How much to keep, counted back from the newest event or `advance`; None keeps all.
        step: The length of a step. Durations are text such as "15m" or "1mo", or a timedelta.
        max_future: A time further ahead of the clock is refused, or one bad stamp would empty the window.
        tz: A time zone such as "Europe/Paris". Days, weeks (from Monday) and months then follow its
            calendar, and a naive time is local. Without it, steps are counted from the Unix epoch in UTC.

    >>> from stream_metrics import ConfusionMatrix
    >>> window = TimeWindow(ConfusionMatrix(), span="2h", step="1h")
    >>> for hour, y_pred in [(9, 0), (10, 1), (11, 1)]:
    ...     window.update(1, y_pred, at=datetime(2025, 3, 1, hour))
    >>> window.total().recall(), window.expired
    (1.0, 1)
    """

    def __init__(
        self,
        template: A,
        *,
        span: Duration | None,
        step: Duration,
        max_future: Duration = "1d",
        tz: str | None = None,
    ) -> None:
        super().__init__(template)
        zone = as_zone(tz)
        if self._grouping.timed and str(zone) != str(self._grouping.zone):
            raise ValueError(f"tz is {quoted(tz)}, but the window inside has another; give both the same.")
        self._steps = steps_of(step, zone)
        self._span = None if span is None else self._steps.count_in(span)
        if span is not None and self._span is None:
            raise ValueError(f"span ({span}) is no multiple of step ({step}); change one so that it is.")
        self._allowance = as_duration(max_future, "max_future")
        self._set_axis(_StepAxis(self._steps, self._span, self._allowance))

    @property
    def expired(self) -> int:
        """The rows outside the window, skipped ones too, whether they aged out or came late."""
        return self._tree.clocks.get((), Clock()).expired

    def buckets(self) -> dict[datetime, A]:
        """A copy of each step that has rows, by its start (in UTC, or with `tz` local), oldest first."""
        with self._lock:
            return {self._steps.start(node[0]): self._inside(node) for node in self._sorted_children()}

    def advance(self, time: Any = None) -> None:
        """Move the window on to `time`, by default now. Reading alone never does."""
        micros = now() if time is None else as_time(time, "time", self._grouping.zone)
        check_not_future(micros, self._allowance)
        self._advance(micros)

    def __repr__(self) -> str:
        given = [f"{name}={v!r}" for name, v in self._settings().items() if name in ("span", "step", "tz")]
        return f"TimeWindow({self._template._kind}, {', '.join(given)}, n={self.n:,})"

    def _settings(self) -> State:
        span = None if self._span is None else self._steps.text(self._span)
        durations = {"span": span, "step": self._steps.text(1), "max_future": duration_text(self._allowance)}
        return (
            super()._settings()
            | durations
            | ({} if self._grouping.zone is None else {"tz": str(self._grouping.zone)})
        )
