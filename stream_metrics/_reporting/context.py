"""What a report says beside the counts, which only its caller knows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .._state.mergeable import Mergeable


@dataclass(frozen=True)
class Context:
    # The files or the monitor that the rows came from.
    sources: Sequence[str] = ()
    # The columns read, by their role in a reader's words: {"truth": ["biopsy"], "prediction": ["scan"]}.
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # What became of the predictions: the tallies of a join, or a monitor's `health()`.
    coverage: Mapping[str, int] | None = None
    # Earlier rows to measure drift from and, under the assumption named, to estimate the metrics with.
    reference: Mergeable | None = None
    assume: str | None = None
    notes: Sequence[str] = ()
