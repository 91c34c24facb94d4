"""What a report says beside the counts, which only its caller knows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._monitoring.alarm import Alarm
from .._monitoring.store import Reading
from .._state.accumulator import Accumulator


@dataclass(frozen=True)
class Context:
    # The files or the monitor that the rows came from.
    sources: Sequence[str] = ()
    # The columns read, by their role in a reader's words: {"truth": ["biopsy"], "prediction": ["scan"]}.
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # What became of the predictions: the tallies of a join, or a monitor's `health()`.
    coverage: Mapping[str, int] | None = None
    # A monitor's alarms, and the counts of all its predictions, labelled or not.
    alarms: Mapping[str, Alarm] = field(default_factory=dict)
    served: Accumulator | None = None
    # Earlier rows to measure drift from and, under the assumption named, to estimate the metrics with.
    reference: Accumulator | None = None
    assume: str | None = None
    notes: Sequence[str] = ()


def of_monitor(reading: Reading, **known: Any) -> Context:
    """`known` fills the fields that a monitor does not."""
    return Context(coverage=reading.health, alarms=reading.alarms, served=reading.predictions, **known)
