"""Plots on Matplotlib (the extra ``plot``). Each draws on `ax`, or on a new figure, and returns the axes.

Each takes any accumulator that has what it draws, and pools the slices and steps that it does not show.
"""

from collections.abc import Iterable, Sequence
from datetime import UTC
from typing import Any, Literal
from zoneinfo import ZoneInfo

import numpy as np

from ._counters.measures import read_prices
from ._errors import quoted, warn
from ._extras import needs_extra
from ._inputs.weights import as_size
from ._reporting import charts, places, trends
from ._reporting.change import Change, of_models
from ._reporting.grid import grid
from ._reporting.quiet import warnings_as
from ._reporting.safe import amount, counted, printable, shown
from ._reporting.summary import Summary
from ._state.about import DIFFERENCE, about
from ._state.accumulator import Accumulator
from ._state.census import Parts

with needs_extra("plot"):
    from matplotlib import dates, pyplot
    from matplotlib.axes import Axes
    from matplotlib.ticker import PercentFormatter

__all__ = [
    "calibration_curve",
    "confusion_matrix",
    "cost",
    "differences",
    "over_time",
    "pr_curve",
    "roc_curve",
    "slices",
    "thresholds",
]

_KINDS_WITH = {"cells": "ConfusionMatrix", "curves": "ScoreHistogram", "models": "Comparison"}
_SHARES = {
    "true": "Share of the true class",
    "pred": "Share of the predicted class",
    "all": "Share of all rows",
}
_MOST_WRITTEN = 25  # Past so many classes, a number does not fit its cell.


def confusion_matrix(
    state: Accumulator,
    *,
    normalize: Literal["true", "pred", "all"] | None = None,
    max_classes: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """The matrix as counts, or as shares of the true class, the predicted class or all rows.

    Past `max_classes`, it shows the classes of the commonest confusions, and a column for the others.
    """
    if normalize is not None and normalize not in _SHARES:
        raise ValueError(f'normalize is {quoted(normalize)}; give "true", "pred", "all" or None.')
    cells = grid(_summary(state, "cells"), as_size(max_classes, "max_classes"))
    values = np.array(cells.shares[normalize] if normalize else cells.counts, float)
    size = len(cells.rows)
    side = min(4.2 + size / 5, 9) + max(map(len, cells.rows)) / 14
    ax = _axes(ax, side + 1.2, side)
    image = ax.imshow(values, cmap="Blues", vmin=0, vmax=1 if normalize in ("true", "pred") else None)
    legend = {"label": _SHARES[normalize], "format": PercentFormatter(1)} if normalize else {"label": "Count"}
    ax.figure.colorbar(image, ax=ax, shrink=0.75, **legend)
    font = min(11.0, 170 / size, 400 / size / len(amount(max(map(max, cells.counts)))))
    for (row, column), value in np.ndenumerate(values) if size <= _MOST_WRITTEN else ():
        if value or size <= 6:
            share = f"{value:.1%}" if size <= 6 else f"{value:.0%}" if value >= 0.01 else "<1%"
            text = share if normalize else amount(cells.counts[row][column])
            colour = "white" if value > 0.6 * image.get_clim()[1] else "black"
            ax.text(column, row, text, ha="center", va="center", color=colour, size=font)
    every = -(-size // 40)
    for axis, names in ((ax.xaxis, cells.columns), (ax.yaxis, cells.rows)):
        axis.set_ticks(range(0, len(names), every), list(map(_literal, names[::every])))
    ax.tick_params(length=0, labelsize=10 if size <= 12 else 8)
    if cells.is_crowded:
        pyplot.setp(ax.get_xticklabels(), rotation=45, ha="right", rotation_mode="anchor")
    ax.set(xlabel="Predicted", ylabel="True", title=cells.note.rstrip(".") or "Confusion matrix")
    return ax


def roc_curve(state: Accumulator, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Recall against the false positive rate. To compare models, give each a `label` and the same `ax`."""
    return _draw(charts.roc(_summary(state, "curves")), ax, label)


def pr_curve(state: Accumulator, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Precision against recall."""
    return _draw(charts.precision_recall(_summary(state, "curves")), ax, label)


def calibration_curve(state: Accumulator, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """How often each predicted probability came true."""
    return _draw(charts.calibration(_summary(state, "curves")), ax, label)


def thresholds(
    state: Accumulator,
    metrics: str | Iterable[str] = ("precision", "recall", "f1"),
    *,
    ax: Axes | None = None,
) -> Axes:
    """Metrics of ``score >= threshold``, against the threshold."""
    names = [metrics] if isinstance(metrics, str) else metrics
    return _draw(charts.thresholds(_summary(state, "curves"), names), ax)


def cost(state: Accumulator, *, fp: float, fn: float, ax: Axes | None = None) -> Axes:
    """The mean cost of a row against the threshold, with the cheapest marked."""
    prices = read_prices(tp=0, fp=fp, fn=fn, tn=0)
    return _draw(charts.cost(_summary(state, "curves", costs=(prices.fp, prices.fn))), ax)


def over_time(
    state: Accumulator,
    metric: str | None = None,
    *,
    by_slice: bool = False,
    pos_label: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """A metric in each step of a TimeWindow, with its interval. `by_slice` shows the six worst slices."""
    summary = _summary(state, pos_label=pos_label)
    if not summary.timed:
        raise TypeError("Nothing here keeps time; count the rows in a TimeWindow.")
    name = _metric(summary, metric)
    return _draw(trends.over_time(summary, name, _ranked(summary, name) if by_slice else None), ax)


def slices(
    state: Accumulator,
    metric: str | None = None,
    *,
    max_slices: int = 20,
    pos_label: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """A metric in each slice, with its size and interval. The surely worst come first."""
    summary = _summary(state, pos_label=pos_label)
    name = _metric(summary, metric)
    ranked = _ranked(summary, name)
    groups = ranked[range(len(ranked))[: as_size(max_slices, "max_slices")]]
    with warnings_as([]):
        marks = groups.with_ends(name).T.tolist()
        whole = summary.whole.value(name)
    names = [
        f"{key} ({counted(rows, 'row')})"
        for key, rows in zip(places.slice_names(groups), groups.rows.tolist(), strict=True)
    ]
    title = f"By {', '.join(map(shown, summary.slice_names))}"
    title += f", the worst {len(groups)} of {len(ranked):,}" if len(ranked) > len(groups) else ", worst first"
    return _dots(ax, names, marks, title, printable(about(name).title), (whole, "all rows"))


def differences(
    state: Accumulator,
    after: Accumulator | None = None,
    *,
    metrics: str | Iterable[str] | None = None,
    pos_label: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Differences with their intervals: between a Comparison's models, or from `state` to `after`."""
    if after is None:
        contrast = of_models(_summary(state, "models", pos_label=pos_label))
        assert contrast
    else:
        contrast = Change(state, after, pos_label=pos_label).contrast
    names = contrast.main if metrics is None else [metrics] if isinstance(metrics, str) else list(metrics)
    titles = [
        about(name).title + ("" if about(name).bigger_is_better else ", lower is better") for name in names
    ]
    title = "{1} minus {0}".format(*map(shown, contrast.names))
    return _dots(ax, titles, [contrast[name] for name in names], title, "Difference", (0, "no difference"))


def _dots(
    ax: Axes | None,
    names: list[str],
    marks: Sequence[tuple[float, float, float]],
    title: str,
    x_label: str,
    guide: tuple[float, str],
) -> Axes:
    """A row for each name, with its value and its interval."""
    value, low, high = np.array(marks).T
    ax, rows = _axes(ax, 6 + max(map(len, names)) / 12, 1.6 + 0.3 * len(names)), range(len(names))
    ax.hlines(rows, low, high, color=charts.COLOURS[0], linewidth=5, alpha=0.35)
    ax.plot(value, rows, "o", color=charts.COLOURS[0])
    ax.axvline(guide[0], color="grey", linestyle="--", linewidth=1)
    ax.locator_params("x", nbins=6)
    ax.set_yticks(rows, list(map(_literal, names)))
    for row in np.flatnonzero(~np.isfinite(value)):
        where = {"transform": ax.get_yaxis_transform(), "va": "center"}
        ax.text(0.02, row, "infinite" if value[row] > 0 else "undefined", color="grey", **where)  # type: ignore[arg-type]
    x_label += f"{'' if np.isnan(low).all() else ', with 95% interval'}; dashed: {guide[1]}"
    ax.set(title=_literal(title), xlabel=_literal(x_label), ylim=(len(names) - 0.5, -0.5))
    return _tidy(ax)


def _summary(state: Accumulator, part: str | None = None, **options: Any) -> Summary:
    summary = Summary(state, **options, strict=False)
    for note in summary.notes:
        warn(note)
    if part and not getattr(summary.whole, part):
        raise TypeError(
            f"This plot needs a {_KINDS_WITH[part]}, bare or wrapped, and {quoted(state)} has none."
        )
    if not summary.whole.has_weight:
        raise ValueError("There is nothing to draw; count some rows first.")
    return summary


def _metric(summary: Summary, given: str | None) -> str:
    if not (given or summary.headline):
        raise ValueError("These rows have no metric to draw; name the positive class with pos_label=.")
    name = given or summary.headline[0]
    name = f"{DIFFERENCE}.{name}" if summary.whole.models and "." not in name else name
    summary.whole.value(name)  # Refuses an unknown name, and a binary metric without a positive label.
    return name


def _ranked(summary: Summary, name: str) -> Parts:
    if not summary.slice_names:
        raise TypeError("Nothing here is sliced; count the rows in a Sliced.")
    return places.ranked_slices(summary, name)


def _axes(ax: Axes | None, width: float, height: float) -> Axes:
    return pyplot.subplots(figsize=(width, height), layout="constrained")[1] if ax is None else ax


def _draw(chart: charts.Chart, ax: Axes | None, label: str | None = None) -> Axes:
    ax = _axes(ax, *((8, 4.2) if chart.is_timed else (5.4, 5)))
    earlier = sum(line.get_gid() == "line" for line in ax.lines)
    for line in chart.lines:
        name, colour = line.name, line.colour
        if line.style == "guide" and any(drawn.get_label() == name for drawn in ax.lines):
            name = ""
        if line.style != "guide" and (label or earlier):  # One of several on these axes.
            place = earlier + (charts.COLOURS.index(colour) if line.style == "line" else 0)
            name = f"{shown(label)}: {name}".removesuffix(": ") if label else name
            colour = charts.COLOURS[place % len(charts.COLOURS)]
        look: dict[str, Any] = _LOOKS[line.style] | {"marker": "o" if line.has_dots else "", "color": colour}
        # Matplotlib leaves a name that starts with an underscore out of the legend.
        ax.plot(line.x, line.y, label=_literal(" " * name.startswith("_") + name), gid=line.style, **look)
        if line.band:
            ax.fill_between(line.x, *line.band, color=colour, alpha=0.18, linewidth=0)
    for set_limits, ends in ((ax.set_xlim, chart.x_range), (ax.set_ylim, chart.y_range)):
        if ends:
            room = (ends[1] - ends[0]) / 50
            set_limits(ends[0] - room, ends[1] + room)
    if chart.is_timed:
        zone = UTC if chart.zone == "UTC" else ZoneInfo(chart.zone)
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(zone, maxticks=9))  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))  # type: ignore[no-untyped-call]
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="best", fontsize="small", edgecolor="none")
    ax.set(title=_literal(chart.title), xlabel=chart.x_label, ylabel=_literal(chart.y_label))
    return _tidy(ax)


_LOOKS: dict[str, dict[str, Any]] = {
    "line": {"linewidth": 1.8, "markersize": 4},
    "guide": {"linewidth": 1, "linestyle": "--"},
    "point": {"linestyle": "", "markersize": 8, "markeredgecolor": "white", "zorder": 3},
}


def _tidy(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#e4e7eb")
    ax.set_axisbelow(True)
    return ax


def _literal(text: str) -> str:
    """Between two dollar signs, Matplotlib would read mathematics."""
    return text.replace("$", r"\$")
