"""Whether the model is all right, where it is not, and since when."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from .._errors import quoted
from .._inputs.times import duration_text
from .._state.about import about, in_sentence, short_title
from .context import Context
from .safe import counted, day, in_full, number, printable, shown, signed
from .sections import Section
from .summary import Summary
from .view import Key

HEADINGS = {
    "alarm": "Alarm: the model is not all right.",
    "doubt": "Doubt: it is not known whether the model is all right.",
    "ok": "OK: the alarms have rows to judge, and none has fired.",
}


class Finding(NamedTuple):
    """A sentence in its parts, so that a page can make a link of the slice."""

    what: str
    by: Mapping[str, Key]
    since: datetime | None
    rest: str = ""

    @property
    def where(self) -> str:
        return named(self.by)

    def __str__(self) -> str:
        since = f", since {day(self.since)}" if self.since else ""
        where = f"in {self.where}" if self.by else self.where
        return f"{self.what} {where}{since}{self.rest}."


def named(by: Mapping[str, Key]) -> str:
    return ", ".join(f"{shown(name)} {in_full(key)}" for name, key in by.items()) or "overall"


def firings(context: Context) -> list[Finding]:
    """Those that bear on the rows shown come first."""
    found = [
        Finding(
            f"{short_title(standing.metric)} is{standing.condition.removeprefix(standing.metric)}",
            one.by,
            one.since,
            f" (the alarm {quoted(shown(name))} fired{f' on {day(one.at)}' if one.at else ''})",
        )
        for name, standing in context.verdict.standings.items()
        for one in standing.slices
        if one.fired
    ]
    return sorted(found, key=lambda finding: not context.view.meets(finding.by))


def watched(context: Context) -> str:
    conditions = "; ".join(standing.condition for standing in context.verdict.standings.values())
    age = (
        f", in predictions at least {duration_text(context.mature_after)} old" if context.mature_after else ""
    )
    return f"Watching for {conditions}{age}."


def falls(summary: Summary) -> list[Finding]:
    found = []
    for by, metric, since, before, after, _ in summary.search.falls:
        title, values = shown(short_title(metric)), f"from {number(before)} to {number(after)}"
        if _looks_better(metric, before, after):
            rest = f", though with traffic moving between them the total went {values}"
            found.append(Finding(f"{title} got worse slice by slice", by, since, rest))
        else:
            found.append(Finding(f"{title} {'rose' if after > before else 'fell'} {values}", by, since))
    return found


def _looks_better(metric: str, before: float, after: float) -> bool:
    """Simpson's paradox: the values are pooled, and the search is not."""
    traits = about(metric)
    return traits.has_direction and (after > before) == traits.bigger_is_better


def sentences(context: Context, most: int) -> list[str]:
    if (status := context.verdict.status) is None:
        return []
    fired, doubts = firings(context), context.verdict.doubts
    more = [f"{counted(len(fired) - most, 'more alarm')} fired."] if len(fired) > most else []
    return [HEADINGS[status], *map(str, fired[:most]), *more, *map(printable, doubts)]


def events(context: Context, most: int) -> Section:
    found = [event for event in reversed(context.verdict.events) if context.view.meets(event["by"])]
    rows = [
        [
            named(event["by"]),
            f"{shown(event['alarm'])} {event['kind']}",
            day(event["at"]),
            day(event["since"]) if event["since"] else "",
        ]
        for event in found[:most]
    ]
    note = f"The last {most} of {len(found):,}; events() has all." if len(found) > most else ""
    header = ["Where", "Alarm", "At", "Change began"]
    return Section("Alarms' events", header, rows, note, len(header), keys=[e["by"] for e in found[:most]])


def changes(summary: Summary, most: int) -> Section:
    searched, found = summary.search
    rows = [
        [
            named(by),
            shown(short_title(metric)),
            day(since),
            number(before),
            number(after),
            signed(after - before),
        ]
        for by, metric, since, before, after, _ in found[:most]
    ]
    title = "Where the predictions changed" if summary.whole.volume else "What got worse"
    note = "The surest come first." if found else "Nothing, by more than chance."
    note += f" Looked at: {', '.join(shown(in_sentence(short_title(name))) for name in searched)}."
    if any(_looks_better(fall.metric, fall.before, fall.after) for fall in found[:most]):
        note += " Where a value looks better, its slices got worse while traffic moved to the best of them."
    if len(found) > most:
        note += f" JSON has all {len(found):,}."
    header = ["Where", "Metric", "Since", "Before", "After", "Change"]
    keys = [fall.by for fall in found[:most]]
    return Section(title, header, rows, note, 3, spare=(5,), keys=keys, shows_empty=bool(searched))
