"""A monitor's page, which refreshes itself and leads into each slice and range of time."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from .._inputs.times import now, to_micros
from .._state.description import TimeAxis
from .._state.record import Record
from . import contrasts, page
from .change import Change
from .context import Context
from .safe import day, moment, shown
from .sections import Section
from .summary import Summary, leading
from .view import Key, View

MOST_SLICES = 10_000
RECENT_STEPS = 7
_REFRESH_SECONDS = 60  # A reload empties the form, so it leaves time to fill that in.
_SILENT_SECONDS = 3600


def live_page(name: str, record: Record, summary: Summary, doubts: Sequence[str] = ()) -> str:
    """`record` holds the rows of the summary."""
    view, standings = summary.context.view, summary.context.verdict.standings.values()
    wanted = [*(one.metric for one in standings if one.metric in summary.names), *summary.headline]
    cards = list(dict.fromkeys(wanted + leading(summary.whole)))[: max(4, len(summary.headline))]
    parts = page.parts(summary, page.MOST_ROWS, MOST_SLICES) | page.pictures(summary, cards)
    parts["doubts"] = [*_silence(summary), *parts["doubts"], *doubts]
    return page.render(
        "live.html",
        **_live(name),
        **parts,
        **_time_form(summary),
        view=view,
        link=partial(_link, view, summary.scope.everything.window),
        recent=_recent(record, summary, cards[0]) if view.by and cards else None,
    )


def down_page(name: str, error: str) -> str:
    return page.render("down.html", **_live(name), error=error, notes=[], has_intervals=False)


def _live(name: str) -> dict[str, Any]:
    return {"name": shown(name, 80), "read_at": moment(time.time()), "refresh": _REFRESH_SECONDS}


def _link(view: View, window: TimeAxis | None, by: Mapping[str, Key], since: datetime | None) -> str:
    """A finding about all the rows shown leads to the steps since it began."""
    since = window.start_of(window.step_at(to_micros(since))) if since and window else None
    return (replace(view, since=since or view.since) if by == view.slice else view.at(by)).link()


def _silence(summary: Summary) -> list[str]:
    """A window ends at its newest row, so without alarms a service that has stopped would look well."""
    end, context = (summary.scope.served or summary.scope.everything).newest_step_end, summary.context
    if context.verdict.status or context.view.until or not end or time.time() - end <= _SILENT_SECONDS:
        return []
    return [f"Nothing has been counted since {moment(end)} or before."]


def _time_form(summary: Summary) -> dict[str, Any]:
    view, census = summary.context.view, summary.scope.served or summary.scope.everything
    if (window := census.window) is None:
        return {"ranges": {}}
    newest = census.steps[-1] if census.steps and not view.until else window.step_at(now())
    starts = {"All steps": None, f"The last {RECENT_STEPS} steps": window.start_of(newest + 1 - RECENT_STEPS)}
    has_days = window.start_of(1) - window.start_of(0) >= timedelta(hours=23)
    pattern = "%Y-%m-%d" if has_days else "%Y-%m-%dT%H:%M"
    ends = (("since", "From", view.since), ("until", "Before", view.until))
    return {
        "ranges": {text: View(view.by, start).link() for text, start in starts.items()},
        "fields": [(name, label, at.strftime(pattern) if at else "") for name, label, at in ends],
        "field_type": "date" if has_days else "datetime-local",
    }


def _recent(record: Record, summary: Summary, metric: str) -> Section | None:
    """The last steps whose labels can be trusted, against those before them."""
    window, steps = summary.scope.judged.window, summary.scope.judged.steps
    if window is None or not steps or steps[-1] - steps[0] < RECENT_STEPS or summary.whole.models:
        return None
    first, middle, end = (window.start_of(steps[-1] + 1 - back * RECENT_STEPS) for back in (2, 1, 0))
    before, after = (record.mapped(View({}, *ends).of) for ends in ((first, middle), (middle, end)))
    if not before.state.n:
        return None
    contexts = Context.of(before), Context.of(after)
    try:
        change = Change(before.state, after.state, metric, summary.whole.positive, contexts=contexts)
    except ValueError:  # Such as that one side has not met the positive class.
        return None
    note = f"After: from {day(middle)} up to {day(end)}. Before: from {day(first)}."
    kind = "mature steps" if summary.scope.provisional else "steps"
    title = f"The last {RECENT_STEPS} {kind} against the {RECENT_STEPS} before"
    return replace(contrasts.differences(change.contrast, note), title=title)
