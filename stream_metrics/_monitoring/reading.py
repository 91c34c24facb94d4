"""All that a report, a page or a scrape shows of a monitor."""

from dataclasses import dataclass, field

from .._alarms.verdict import Verdict
from .._state.accumulator import Accumulator


@dataclass(frozen=True)
class Reading:
    """The counts are of one moment. Times are microseconds since the Unix epoch."""

    snapshot: Accumulator
    """The joined rows, each weighing its worth times its label's weight."""
    labelled: Accumulator
    """The same by the labels' weights alone. It is `snapshot` itself while no prediction has a worth."""
    served: Accumulator | None
    """Every prediction, unweighted. For two models it is like the template, and its truth means nothing."""
    health: dict[str, int]
    newest: int | None
    """The time of the newest prediction."""
    mature_after: int | None
    matured: int | None
    """A step is mature if it ends by this time."""
    refused: int
    """The rows that are set aside, or 0 if they are all older than the window."""
    verdict: Verdict = field(default_factory=Verdict)
