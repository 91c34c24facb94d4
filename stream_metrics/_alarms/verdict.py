"""What a monitor's alarms say, in the form that reports, pages and the exporter read."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict

from .._inputs.labels import Label

if TYPE_CHECKING:
    from .alarm import Alarm


class Event(TypedDict):
    """`since` is the likeliest start of the change, in prediction time. A reset has none."""

    kind: Literal["fired", "reset"]
    alarm: str
    by: dict[str, Label | None]
    at: datetime
    since: datetime | None


class SliceStanding(NamedTuple):
    """Only a monitor dates a firing."""

    by: dict[str, Label | None]
    fired: bool
    at: datetime | None = None
    since: datetime | None = None


@dataclass(frozen=True)
class Standing:
    """One alarm: what it watches, and each slice that it has seen. Without `by` there is one slice."""

    metric: str
    below: float | None
    above: float | None
    slice_names: tuple[str, ...]
    slices: list[SliceStanding]
    fired_in: list[Any]
    trials: int
    blind: bool = False

    @property
    def fired(self) -> bool:
        return any(one.fired for one in self.slices)

    @property
    def condition(self) -> str:
        """What fires it, as in "recall below 0.9"."""
        sides = {"below": self.below, "above": self.above}
        return f"{self.metric} " + " or ".join(f"{side} {limit:g}" for side, limit in sides.items() if limit)


@dataclass(frozen=True)
class Verdict:
    alarms: "dict[str, Alarm]" = field(default_factory=dict)
    standings: dict[str, Standing] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)
    """Each is a sentence that says what is unknown, and what would settle it."""
    events: list[Event] = field(default_factory=list)

    @property
    def status(self) -> Literal["alarm", "doubt", "ok"] | None:
        if any(standing.fired for standing in self.standings.values()):
            return "alarm"
        return "doubt" if self.doubts else "ok" if self.standings else None

    def as_doubts(self) -> frozenset[str]:
        """What stays true of counts that are taken from the monitor, whatever it says later."""
        return frozenset(self.doubts) | {
            f"The alarm {name!r} ({standing.condition}) had fired when these counts were taken from their "
            "monitor. Show the monitor itself for where, and for whether it has been reset."
            for name, standing in self.standings.items()
            if standing.fired
        }
