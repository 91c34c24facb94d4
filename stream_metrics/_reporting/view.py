"""Some slices and a range of time, as `show --where` and the page's address spell them."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, tzinfo
from typing import Self
from urllib.parse import parse_qs, urlencode

from .._counters.partial import Labelling, outputs_of
from .._errors import listed, quoted
from .._inputs.keys import without_zeros
from .._inputs.labels import Label
from .._inputs.times import as_time, to_datetime, to_micros
from .._state.accumulator import Accumulator
from .._state.description import TimeAxis
from .._state.record import Record
from .._state.seam import describe, seam
from .safe import day, in_full, shown

Key = Label | None
_MOST_FIELDS = 100
_PLACED = ("labelled", "pending", "timed_out", "undated")  # the tallies that are counted anew for some rows
_NUMBER = re.compile(r"-?[0-9]+")


class BadView(ValueError):
    pass


class NoSuchSlice(BadView):
    pass


@dataclass(frozen=True)
class View:
    by: Mapping[str, tuple[Key, ...]] = field(default_factory=dict)
    since: datetime | None = None
    until: datetime | None = None

    @classmethod
    def parse(cls, record: Record, where: Iterable[str], since: str | None, until: str | None) -> Self:
        """Each of `where` is NAME=VALUE, and must name a slice that has labels or predictions."""
        states = _states(record)
        facts, by = describe(states[0]), dict[str, tuple[Key, ...]]()
        for text in where:
            name = max(
                (name for name in facts.slice_names if text.startswith(f"{name}=")), key=len, default=None
            )
            if name is None:
                known = (
                    f"are sliced by {listed(facts.slice_names)}" if facts.slice_names else "have no slices"
                )
                raise BadView(f"{quoted(text)} is no NAME=VALUE of a slice: these rows {known}.")
            by[name] = (*by.get(name, ()), _key(name, text[len(name) + 1 :], states))
        if (since or until) and not facts.timed:
            raise BadView("These rows keep no time, so no range of time can be chosen.")
        start, end = (_moment(text, name, facts.zone) for name, text in (("since", since), ("until", until)))
        if start and end and start >= end:
            raise BadView(f"since is {since}, which is not before until, {until}; swap them.")
        return cls(by, *(moment and _step_from(moment, facts.windows[-1]) for moment in (start, end)))

    @classmethod
    def of_link(cls, record: Record, query: str) -> Self:
        """The reverse of `link`."""
        usage = "The page takes where=NAME=VALUE, and at most one since=DATE and one until=DATE."
        try:
            given = parse_qs(query, True, True, errors="surrogatepass", max_num_fields=_MOST_FIELDS)
        except ValueError:
            raise BadView(usage) from None
        where, since, until = (given.pop(name, []) for name in ("where", "since", "until"))
        if given or len(since) > 1 or len(until) > 1:
            raise BadView(usage)
        return cls.parse(record, where, "".join(since), "".join(until))

    def with_twins(self, record: Record) -> Self:
        """With the keys that spell the same whole number, as shards may: 1, "1" and "1.0"."""
        by = {}
        for name, keys in self.by.items():
            numbers = {without_zeros(str(key)) for key in keys if _NUMBER.match(str(key))}
            known = (key for state in _states(record) for key in dict.fromkeys(_keys(state, name)))
            by[name] = tuple(dict.fromkeys([*keys, *(k for k in known if without_zeros(str(k)) in numbers)]))
        return replace(self, by=by)

    def __bool__(self) -> bool:
        return bool(self.by or self.since or self.until)

    def of(self, state: Accumulator) -> Accumulator:
        by = {name: list(keys) for name, keys in self.by.items()}
        return state.select(by=by or None, since=self.since, until=self.until) if self else state

    def narrowed(self, record: Record) -> Record:
        """The rows that were left out stay, since nothing says whose they were."""
        if not self:
            return record
        chosen = (record if self._can_place(record) else replace(record, unlabelled=None)).mapped(self.of)
        losses = {name: rows for name, rows in record.coverage.items() if name not in _PLACED}
        if chosen.monitored and chosen.monitored.predicted is not None:
            predicted, state = chosen.monitored.predicted, chosen.state
            waiting = max(predicted.n + predicted.skipped - state.n - state.skipped, 0)
        elif chosen.unlabelled is not None:
            waiting = chosen.unlabelled.n
        else:
            return replace(chosen, coverage=losses)
        return replace(chosen, coverage=losses | {"labelled": chosen.state.n, "pending": waiting})

    def _can_place(self, record: Record) -> bool:
        """Whether it is known which rows without a label belong here. Where that matters, it must be."""
        if record.unlabelled is None:
            return True
        labelled, unlabelled = (
            outputs_of(state, record.state) for state in (record.state, record.unlabelled)
        )
        if (labelling := Labelling.of(labelled, None, unlabelled)) is None:
            return True
        labelling = labelling._replace(is_dated=is_dated(record.coverage))
        if labelling.can_place(list(self.by), bool(self.since or self.until)):
            return True
        if labelling.doubt():
            raise BadView(
                "The labels are no fair sample, and the predictions without one have no time or slice to be "
                "chosen by. Take --time and --by from the predictions' log, or give the labels a --weight."
            )
        return False

    @property
    def slice(self) -> dict[str, Key]:
        """The keys that all the rows shown share."""
        return {name: keys[0] for name, keys in self.by.items() if len(keys) == 1}

    def at(self, by: Mapping[str, Key]) -> "View":
        """That slice in place of this one. A choice of several keys stays, and so does the range of time."""
        several = {name: keys for name, keys in self.by.items() if len(keys) > 1}
        return replace(self, by=several | {name: (key,) for name, key in by.items()})

    def meets(self, by: Mapping[str, Key]) -> bool:
        """Whether that slice can share rows with this view."""
        return all(key in self.by.get(name, (key,)) for name, key in by.items())

    def where(self) -> list[str]:
        return [f"{name}={_spelt(key)}" for name, keys in self.by.items() for key in keys]

    def link(self) -> str:
        """Relative, so that a proxy may put the page under any path."""
        ends = {"since": self.since, "until": self.until}
        pairs = [("where", text) for text in self.where()]
        pairs += [(name, moment.isoformat()) for name, moment in ends.items() if moment]
        return "?" + urlencode(pairs, errors="surrogatepass")

    def __str__(self) -> str:
        parts = [f"{in_full(name)} {' or '.join(map(in_full, keys))}" for name, keys in self.by.items()]
        ends = {"from": self.since, "before": self.until}
        return ", ".join(parts + [f"{word} {day(moment)}" for word, moment in ends.items() if moment])


def is_dated(coverage: Mapping[str, int] | None) -> bool:
    """Whether the rows without a label have a time, which in a join only the labels may give."""
    return "undated" not in (coverage or {})


def _states(record: Record) -> list[Accumulator]:
    predicted = record.monitored.predicted if record.monitored else record.unlabelled
    return [record.state] if predicted is None else [record.state, predicted]


def _step_from(moment: datetime, window: TimeAxis) -> datetime:
    """The time that `select` takes it for, so that a report names the range that it covers."""
    with suppress(ValueError, OverflowError):
        return window.start_of(window.first_step_from(to_micros(moment)))
    return moment


def _spelt(key: Key) -> str:
    """Nothing stands for a missing key, so text that could pass for another key is quoted."""
    if isinstance(key, str) and (not key or key.startswith('"') or _NUMBER.fullmatch(key)):
        return json.dumps(key, ensure_ascii=False)
    return "" if key is None else str(key)


def _key(name: str, text: str, states: list[Accumulator]) -> Key:
    keys = dict.fromkeys(key for state in states for key in _keys(state, name))
    spellings: dict[str, Key] = {shown(None): None} if None in keys else {}
    spellings |= {str(key): key for key in keys if key is not None} | {_spelt(key): key for key in keys}
    if text not in spellings:
        raise NoSuchSlice(f"No slice has {quoted(name)} {quoted(text)}; there are {listed(keys) or 'none'}.")
    return spellings[text]


def _keys(state: Accumulator, name: str) -> Iterable[Key]:
    counts = seam(state).counts()
    place = [name for axis in counts.axes for name in axis.names or [None]].index(name)
    return (path[place] for path in counts.paths)


def _moment(text: str | None, name: str, zone: tzinfo | None) -> datetime | None:
    if not text:
        return None
    with suppress(ValueError, OverflowError):
        return to_datetime(as_time(text, name, zone)).astimezone(zone or UTC)
    raise BadView(f"{name} is {quoted(text)}; give a date or a time, as 2026-03-01 or 2026-03-01T09:30.")
