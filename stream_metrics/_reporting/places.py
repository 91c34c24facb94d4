"""The tables by slice and by step."""

import math
from collections.abc import Sequence

from .._state.about import about, short_title
from .change import Move
from .reading import warnings_as
from .safe import number, shown, signed, span
from .sections import Section, scale_of, step_names
from .summary import Group, Summary


def ranked_slices(summary: Summary, name: str | None = None, by: Sequence[str] | None = None) -> list[Group]:
    """Worst first by the hopeful end of the interval, so that a few unlucky rows do not come first."""
    groups = summary.groups(by, steps=False) if summary.slice_names else []
    lead = name or _ranking_metric(summary)
    if lead is None:
        return sorted(groups, key=lambda group: -group.reading.leaf.n)
    sign = 1 if about(lead).bigger_is_better else -1

    def at_best(group: Group) -> float:
        value = group.reading.value(lead)
        ends = group.reading.intervals([lead]).get(lead, (value,))
        return math.inf if math.isnan(value) else max(sign * end for end in ends)

    with warnings_as([]):
        return sorted(groups, key=at_best)


def _ranking_metric(summary: Summary) -> str | None:
    return next((name for name in summary.headline[:1] if about(name).has_direction), None)


def slices(summary: Summary, most: int, moved: Sequence[Move] = ()) -> list[Section]:
    """Each slice name by itself and then, if there are several, their crossings."""
    names = summary.slice_names
    alone = [(name,) for name in names] if len(names) > 1 else []
    return [slices_by(summary, by, most) for by in alone] + [slices_by(summary, names, most, moved)]


def slices_by(summary: Summary, by: Sequence[str], most: int, moved: Sequence[Move] = ()) -> Section:
    ranked, lead = ranked_slices(summary, by=by), _ranking_metric(summary)
    order = "worst" if lead else "largest"
    order += f" for {shown(list(summary.whole.models)[1])}" if summary.whole.models else ""
    first = {tuple(move.by.values()): place for place, move in enumerate(moved)}
    ranked.sort(key=lambda group: first.get(tuple(group.by.values()), len(first)))
    note = f"The first {most} of {len(ranked):,}; JSON and CSV have all. " if len(ranked) > most else ""
    with warnings_as([]):
        if len(ranked) > 1 and lead and ranked[0].reading.intervals([lead]):
            note += "Ranked by the top of the interval, so that a small slice is not worst by bad luck."
    key = ", ".join(map(shown, by))
    title = f"Slices by {key}" if len(summary.slice_names) > 1 else "Slices"
    title += f", changed first and then {order}" if moved else f", {order} first"
    return _by_group(summary, title, key, [group.name for group in ranked[:most]], ranked[:most], note)


def steps(summary: Summary, most: int) -> Section:
    groups = [] if summary.whole.volume else summary.steps  # Predictions have a table with drift.
    note = f"The last {most} of {len(groups):,} steps; JSON and CSV have all." if len(groups) > most else ""
    key = f"From ({summary.zone})"
    return _by_group(summary, "Over time", key, step_names(groups[-most:]), groups[-most:], note)


def moves(summary: Summary, found: Sequence[Move] | None, most: int) -> Section:
    if found is None:
        return Section("", [], [])
    rows = [
        [
            ", ".join(map(shown, move.by.values())),
            shown(short_title(move.metric)),
            *map(number, (move.before, move.after)),
            signed(move.difference.value),
            span(move.difference[1:]),
        ]
        for move in found[:most]
    ]
    header = [
        ", ".join(map(shown, summary.slice_names)),
        "Metric",
        "Before",
        "Last step",
        "Change",
        "Interval",
    ]
    title = f"Slices {'whose predictions' if summary.whole.volume else 'that'} changed in the last step"
    last = f"The last step, from {step_names(summary.steps)[-1]}, against the steps before it"
    note = f"{last}: no slice changed by more than chance."
    if found:
        note = f"{last}. The intervals allow for the number of slices: all hold together 95% of the time."
        note += f" {len(found) - most:,} more slices changed." * (len(found) > most)
    return Section(title, header, rows, note, 2, spare=(5,), shows_empty=True)


def _by_group(
    summary: Summary, title: str, key: str, names: list[str], groups: list[Group], note: str
) -> Section:
    rows = [[name, f"{group.reading.leaf.n:,}"] for name, group in zip(names, groups, strict=True)]
    if not summary.headline:
        return Section(title, [key, "Rows"], rows, note)
    lead, *others = summary.headline
    with warnings_as([]):
        marks = [group.reading.with_ends(lead) for group in groups]
        for row, group, (value, *ends) in zip(rows, groups, marks, strict=True):
            row += [
                number(value),
                span((ends[0], ends[1])),
                *map(number, group.reading.values(others).values()),
            ]
    header = [key, "Rows", short_title(lead), "95% interval" if any(row[3] for row in rows) else ""]
    header += [shown(short_title(name)) for name in others]
    scale = scale_of(short_title(lead), about(lead).bounds, marks)
    return Section(title, header, rows, note, spare=range(len(header) - 1, 3, -1), marks=marks, scale=scale)
