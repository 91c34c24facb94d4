"""What a report says beside the counts, which only its caller knows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from .._alarms.verdict import Verdict
from .._monitoring.reading import Reading
from .._state.accumulator import Accumulator
from .._state.record import LeftOut, Monitored, Record
from .._state.seam import describe
from .view import View


@dataclass(frozen=True)
class Context:
    # The files or the monitor that the rows came from.
    sources: Sequence[str] = ()
    # The columns read, by their role in a reader's words: {"truth": ["biopsy"], "prediction": ["scan"]}.
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # These are a Record's, down to `matured`.
    coverage: Mapping[str, int] | None = None
    left_out: LeftOut = LeftOut()  # noqa: RUF009
    unlabelled: Accumulator | None = None
    predicted: Accumulator | None = None
    labelled: Accumulator | None = None
    mature_after: int | None = None
    matured: int | None = None
    verdict: Verdict = field(default_factory=Verdict)
    view: View = field(default_factory=View)  # Which of the rows are shown.
    is_live: bool = False  # It is read again and again, so chance has many tries.
    # Earlier rows to measure drift from and, under the assumption named, to estimate the metrics with.
    reference: Accumulator | None = None
    assume: str | None = None
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, record: Record, **known: Any) -> Self:
        """`known` fills the fields that the record does not."""
        known |= record.monitored._asdict() if record.monitored else {}
        known["verdict"] = known.get("verdict") or Verdict(doubts=sorted(record.doubts))
        coverage = record.coverage or None
        return cls(left_out=record.left_out, unlabelled=record.unlabelled, coverage=coverage, **known)

    @property
    def served(self) -> Accumulator | None:
        """A monitor's predictions, unless they are those of two models."""
        has_no_truth = self.predicted is not None and "y_true" not in describe(self.predicted).columns
        return self.predicted if has_no_truth else None


def record_of(reading: Reading) -> Record:
    skipped, ignored = reading.snapshot.skipped, 0
    if reading.served is not None and describe(reading.snapshot).ignores:
        ignored = max(skipped - reading.served.skipped, 0)  # The rest may lack a prediction.
    left_out = LeftOut(
        ignored, unmatched=reading.health["unmatched"], unexplained=skipped - ignored, refused=reading.refused
    )
    labelled = None if reading.labelled is reading.snapshot else reading.labelled
    monitored = Monitored(reading.served, labelled, reading.mature_after, reading.matured)
    doubts = reading.verdict.as_doubts()
    return Record(reading.snapshot, left_out, coverage=reading.health, monitored=monitored, doubts=doubts)
