"""All of a monitor's alarms at one moment: their verdict, and what is to be stored of it."""

from collections.abc import Mapping
from dataclasses import replace

from .._inputs.times import DAY, to_datetime
from .alarm import standing
from .blocks import EARLIEST, BlockCells
from .decoded import DecodedCells, TemplateSettings
from .doubts import doubts, why_blind
from .judgement import Judgement, Kept
from .silence import WEEK, Silence, silences
from .verdict import Event, Standing, Verdict


class Hearing:
    """All the alarms, after the blocks that had matured at one moment. Ids before `horizon` are dropped."""

    def __init__(
        self,
        kept: Mapping[str, Kept],
        cells: BlockCells,
        template: TemplateSettings,
        mature_after: int,
        horizon: int,
        clock: int,
    ) -> None:
        self.cells, self.clock, self.mature_after = cells, clock, mature_after
        self.first_young = cells.first_young(self.mature_after, clock)
        self.decoded = DecodedCells(cells, template)
        self.judgements = {
            name: Judgement(one, self.decoded, self.first_young, horizon) for name, one in kept.items()
        }
        self.firings = [
            Event(
                kind="fired",
                alarm=name,
                by=judgement.view.rule.named(key),
                at=to_datetime(clock),
                since=to_datetime(since),
            )
            for name, judgement in self.judgements.items()
            for key, since in judgement.firings.items()
        ]
        # A week is kept whatever max_wait is, so that a weekend is known for one.
        old = min(horizon, self.first_young, cells.front(clock) - WEEK - DAY)
        self._old_before = max(old - old % DAY, EARLIEST)

    @property
    def has_old_blocks(self) -> bool:
        return bool(len(self.cells)) and int(self.cells.start[0]) < self._old_before

    def settled(self) -> tuple[dict[str, Kept], BlockCells]:
        """The alarms with their firings and the old blocks' evidence, and the other blocks."""
        kept = {name: one.settled(self._old_before, self.clock) for name, one in self.judgements.items()}
        return kept, self.cells[self.cells.start >= self._old_before]

    def silences(self) -> list[Silence]:
        views = [judgement.view for judgement in self.judgements.values()]
        return silences(self.decoded, views, self.first_young, self.clock)

    def verdict(self, stored: list[Event]) -> Verdict:
        silent = [silence for silence in self.silences() if not self._is_forgotten(silence)]
        return Verdict(
            {name: judgement.alarm for name, judgement in self.judgements.items()},
            {name: self._standing(judgement) for name, judgement in self.judgements.items()},
            list(doubts(self.decoded, self.judgements, silent, self.first_young, self.mature_after)),
            stored + self.firings,
        )

    def _is_forgotten(self, silence: Silence) -> bool:
        """A slice that is still served goes unjudged without labels, so each alarm must have let it go."""
        concerned = (
            one for one in self.judgements.values() if silence.metric in (None, one.view.rule.metric)
        )
        forgotten = [silence.is_among(judgement.kept.forgotten) for judgement in concerned]
        return any(forgotten) if silence.of == "predictions" else all(forgotten)

    def _standing(self, judgement: Judgement) -> Standing:
        dates = {tuple(key): times for key, *times in judgement.dates(self.clock)}
        undated, slices = standing(judgement.alarm), []
        for one in undated.slices:
            times = map(to_datetime, dates.get(tuple(one.by.values()), ()))
            slices.append(one._replace(at=next(times, None), since=next(times, None)))
        return replace(undated, slices=slices, blind=why_blind(judgement) is not None)
