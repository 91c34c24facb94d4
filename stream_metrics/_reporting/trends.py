"""The charts over time."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from .._inputs.times import to_micros
from .._state.about import about, short_title
from .._state.census import Parts
from .charts import COLOURS, GREY, Chart, Line, value_range
from .places import ranked_slices, slice_names
from .predictions import Outputs
from .quiet import warnings_as
from .safe import day, printable, shown
from .summary import Summary

_ALARM = "#d0342c"


def over_time(summary: Summary, name: str, ranked: Parts | None = None) -> Chart:
    """Of all the rows, or of the first few of these slices."""
    lines, series = [], [("", summary.steps)] if ranked is None else _steps_by_slice(summary, ranked)
    with warnings_as([]):
        for colour, (key, steps) in zip(COLOURS, series, strict=False):
            value, low, high = steps.with_ends(name)
            starts = np.array(steps.starts)
            lines.append(Line(key, starts, value, colour, has_dots=len(steps) <= 60, band=(low, high)))
    title = printable(about(name).title)
    if ranked is not None:
        title += f" by {', '.join(map(shown, ranked.names))}"
        title += f", the worst {len(lines)} of {len(ranked):,}" if len(ranked) > len(lines) else ""
    has_band = any(line.band and not np.isnan(line.band[0]).all() for line in lines)
    y_label = shown(short_title(name)) + (", with 95% interval" if has_band else "")
    return Chart(
        title,
        f"Start of step ({summary.zone})",
        y_label,
        lines,
        None,
        value_range([name], lines),
        zone=summary.zone,
        provisional=summary.scope.provisional,
    )


def of_steps(summary: Summary) -> list[Chart]:
    """The metrics that alarms watch or that got worse, then the headline's, and the first by slice."""
    if len(summary.steps) < 2 or not summary.headline or summary.whole.volume:
        return []
    wanted = [(one.metric, one.slice_names) for one in summary.context.verdict.standings.values()]
    wanted += [(fall.metric, tuple(fall.by)) for fall in summary.search.falls]
    wanted = [(name, by) for name, by in wanted if name in summary.names]
    first = list(dict.fromkeys(name for name, _ in wanted))
    names = list(dict.fromkeys(first + summary.headline))[: max(len(first), 3)]
    found = [(name, over_time(summary, name)) for name in names]
    for by in [by for _, by in wanted[:1] if by] + [summary.slice_names]:
        if len(ranked := ranked_slices(summary, names[0], by)) > 1:
            found.insert(1, (names[0], over_time(summary, names[0], ranked)))
            break
    for name, chart in found:
        chart.lines += _landmarks(summary, name, chart)
    return [chart for _, chart in found]


def _landmarks(summary: Summary, name: str, chart: Chart) -> list[Line]:
    """The limits of a metric's alarms, and the step in which its fall began."""
    context, steps = summary.context, [start for start in summary.steps.starts if start]
    standings = [one for one in context.verdict.standings.values() if one.metric == name]
    limits = sorted({limit for one in standings for limit in (one.below, one.above) if limit})
    lines = [
        Line(f"Alarm's limit, {limit:g}", np.array([steps[0], steps[-1]]), np.full(2, limit), _ALARM, "guide")
        for limit in limits
    ]
    starts = [
        one.since for each in standings for one in each.slices if one.since and context.view.meets(one.by)
    ]
    starts += [fall.since for fall in summary.search.falls if fall.metric == name]
    if starts and starts[0] >= steps[0] and chart.y_range:
        began = max(step for step in steps if step <= starts[0])
        lines.append(
            Line(f"Change began, {day(began)}", np.array([began] * 2), np.array(chart.y_range), GREY, "guide")
        )
    return lines


def _steps_by_slice(summary: Summary, ranked: Parts) -> list[tuple[str, Parts]]:
    first, groups = (
        ranked[range(min(len(COLOURS), len(ranked)))],
        summary.scope.everything.split(ranked.names),
    )
    places = [[place for place, own in enumerate(groups.keys) if own == key] for key in first.keys]
    return [(name, groups[own]) for name, own in zip(slice_names(first), places, strict=True)]


def of_outputs(outputs: Outputs) -> list[Chart]:
    """Volume, selection rate and drift in each step."""
    summary = outputs.summary
    if not summary.whole.volume or len(steps := summary.steps) < 2:
        return []

    def chart(title: str, y_label: str, values: dict[Any, float], least: float) -> Chart:
        line = Line("", np.array([*values]), np.array([*values.values()]), has_dots=len(values) <= 60)
        y_range = 0.0, max([least, *filter(math.isfinite, values.values())]) * 1.05
        return Chart(title, f"Start of step ({summary.zone})", y_label, [line], None, y_range, summary.zone)

    past = "the steps before" if outputs.context.reference is None else "the reference"
    drifts = {start: found.psi for start, found in zip(steps.starts, outputs.drift_by_step, strict=True)}
    return [
        chart("Volume", "Predictions", _volumes(summary), 1),
        *(over_time(summary, name) for name in summary.headline),
        chart(f"Drift from {past}", "PSI", drifts, 0.1),
    ]


def _volumes(summary: Summary) -> dict[Any, float]:
    """With a 0 at each end of a run of empty steps, so that the line does not bridge an outage."""
    rows = {
        start: size for start, size in zip(summary.steps.starts, summary.steps.rows, strict=True) if start
    }
    window = summary.scope.everything.window
    assert window is not None
    for before, after in pairwise(list(rows)):
        for start, later in ((before, 1), (after, -1)):
            rows.setdefault(window.start_of(window.step_at(to_micros(start)) + later), 0)
    return dict(sorted(rows.items()))
