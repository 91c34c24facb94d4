"""How a stored alarm goes over the blocks that have matured."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._state.saved import State, from_dict
from .alarm import Alarm, taken_apart
from .alarm_view import AlarmView
from .blocks import EARLIEST, LATEST
from .decoded import DecodedCells
from .evidence import HIT, MISS, Course, Evidence, Ints, Key, Limit, capped, grouped


@dataclass
class Kept:
    """An alarm as the store has it."""

    state: State
    """With its firings, and the evidence of the blocks that are held no more."""
    start: int = EARLIEST
    """Blocks before this time are not for it to judge."""
    dates: list[list[Any]] = field(default_factory=list)
    """For each firing: the slice's key, when it fired, and since when."""
    forgotten: dict[str, int] = field(default_factory=dict)
    """The slices that were silent at its last reset, each with the time of its last row."""


class Judgement:
    """An alarm after the blocks that have matured.

    Attributes:
        firings: For each slice that they fire, the likeliest start of the change.
        disputed: The same for the slices in which only the labelled rows are past the limit.
        too_heavy: The cells that leave it blind, with rows of more than its max_weight.
    """

    def __init__(self, kept: Kept, decoded: DecodedCells, first_young: int, horizon: int) -> None:
        self.kept = kept
        self.alarm: Alarm = from_dict(kept.state)
        rule, self.evidence = taken_apart(self.alarm)
        self.view = view = AlarmView(rule, decoded)
        self.firings: dict[Key, int] = {}
        self.disputed: dict[Key, int] = {}
        start = view.cells.start
        heavy = view.too_heavy & (start >= kept.start)
        self.too_heavy = heavy & (view.cells.newest >= horizon)
        # A slice loses all that it has up to a heavy row, since the rest would be an unfair sample.
        first = np.full(len(view.keys), LATEST if view.objection else kept.start)
        np.maximum.at(first, view.slice[heavy], np.where(self.too_heavy, LATEST, start + 1)[heavy])
        self._usable = np.flatnonzero((start >= first[view.slice]) & (start < first_young))
        self.evidence.ratios = dict.fromkeys(view.keys, self.evidence.none) | self.evidence.ratios
        for key, course in self.evidence.courses(view.keys, view.trials(self._usable)):
            self._follow(key, course)

    def dates(self, clock: int) -> list[list[Any]]:
        """Those of `Kept`, with the new firings at this time."""
        return self.kept.dates + [[list(key), clock, since] for key, since in self.firings.items()]

    def settled(self, before: int, clock: int) -> Kept:
        """What to store if the blocks before this time are let go."""
        view, fired, alarm = self.view, self.evidence.fired, from_dict(self.kept.state)
        old = taken_apart(alarm)[1]
        old.weigh(view.keys, view.trials(self._usable[view.cells.start[self._usable] < before]))
        # Evidence may always be dropped. So it is for a slice that is gone, and where it was disputed.
        kept = dict.fromkeys(view.keys if view.rule.slice_names else [()], old.none)
        kept |= {key: old.ratios[key] for key in (kept.keys() & old.ratios.keys()) - old.fired}
        old.ratios, old.fired = kept | {key: self.evidence.ratios[key] for key in fired}, fired
        return replace(self.kept, state=alarm.to_dict(), dates=self.dates(clock))

    def _follow(self, key: Key, course: Course) -> None:
        evidence = self.evidence
        while len(course.block):
            logs = course.log_ratios(evidence.ratios[key])
            if (peak := evidence.peak(logs, course)) is None:
                evidence.ratios[key] = capped(logs[-1])
                return
            place, limit = peak
            since = course[: place + 1].likeliest_start()
            if self._both_readings_cross(key, since, int(course.block[place]), limit):
                evidence.ratios[key], self.firings[key] = capped(logs[place]), since
                evidence.fired.add(key)
                self.disputed.pop(key, None)
                return
            # That evidence proves nothing, and must neither fire on later rows nor hide them.
            self.disputed.setdefault(key, since)
            evidence.ratios[key], course = evidence.none, course[place + 1 :]

    def _both_readings_cross(self, key: Key, first: int, last: int, limit: Limit) -> bool:
        view, own = self.view, self._by_slice[key]
        since = own[(view.cells.start[own] >= first) & (view.cells.start[own] <= last)]
        # The rows since the change may be too few to show an unfairness that the others do.
        if not (self._is_unfair or view.has_two_readings(own) or view.has_two_readings(since)):
            return True
        # A value past the limit would not do: it rests on a few rows, and is looked at again and again.
        second = Evidence([limit], self.evidence.false_alarm, self.evidence.trials)
        second.weigh(view.keys, view.reweighted(since, unknown_as=HIT if limit.sign < 0 else MISS))
        return bool(second.fired)

    @cached_property
    def _is_unfair(self) -> bool:
        return self.view.has_two_readings(self._usable)

    @cached_property
    def _by_slice(self) -> dict[Key, Ints]:
        usable, view = self._usable, self.view
        return {view.keys[code]: usable[own] for code, own in grouped(view.slice[usable])}
