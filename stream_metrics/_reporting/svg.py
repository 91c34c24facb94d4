"""Where a chart's lines and ticks fall on the page. The template turns this into SVG."""

import math
from typing import Any

import numpy as np

from .charts import Array, Chart, Line
from .sections import time_names

LEFT, TOP, HEIGHT = 52, 10, 250
_MARGIN = 5  # So that the shade of a single step can be seen.


def layout(chart: Chart) -> dict[str, Any]:
    width = 410 if chart.is_timed else 262
    xs = [np.array([t.timestamp() for t in line.x]) if chart.is_timed else line.x for line in chart.lines]
    x_range = chart.x_range or _extent(xs)
    y_range = chart.y_range or _extent([y for line in chart.lines for y in (line.y, *(line.band or ()))])

    def across(x: Any) -> Any:
        return np.round(LEFT + width * _share(x, x_range), 1)

    def up(y: Any) -> Any:
        return np.round(TOP + HEIGHT * (1 - _share(y, y_range)), 1)

    def drawn(line: Line, x: Array) -> dict[str, Any]:
        x, y = across(x), up(line.y)
        shape = {"name": line.name, "style": line.style, "colour": line.colour}
        shape["path"] = "" if line.style == "point" else "".join(_path(x[run], y[run]) for run in _runs(y))
        shape["dots"] = "".join(f"M{a},{b}h0" for a, b in zip(x, y, strict=True) if line.has_dots and b == b)
        if line.band is not None:
            low, high = map(up, line.band)
            outlines = ((np.r_[x[run], x[run][::-1]], np.r_[low[run], high[run][::-1]]) for run in _runs(low))
            shape["band"] = "".join(_path(*outline) + "Z" for outline in outlines)
        return shape

    if chart.is_timed:
        times = sorted({time for line in chart.lines if line.style == "line" for time in line.x})
        places = across(np.array([time.timestamp() for time in times]))
        x_ticks = _spaced(list(zip(places, time_names(times), strict=True)))
    else:
        x_ticks = [(across(tick), f"{tick:.10g}") for tick in _ticks(*x_range)]
    young = chart.provisional and across(chart.provisional.timestamp()) - _MARGIN
    return {
        "young": young,
        "chart": chart,
        "box": (LEFT, TOP, LEFT + width, TOP + HEIGHT),
        "lines": list(map(drawn, chart.lines, xs)),
        "x_ticks": x_ticks,
        "y_ticks": [(up(tick), _short(tick)) for tick in _ticks(*y_range)],
    }


def _share(values: Any, ends: tuple[float, float]) -> Any:
    # In halves, as scores may span more than the largest float.
    return np.clip((values / 2 - ends[0] / 2) / (ends[1] / 2 - ends[0] / 2), 0, 1)


def _extent(arrays: list[Array]) -> tuple[float, float]:
    values = np.concatenate(arrays)
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    room = 0 if high - low > 1e-9 * max(abs(low), 1e-200) else max(1, abs(low) * 1e-6)
    return low - room, high + room


def _ticks(low: float, high: float) -> list[float]:
    """Up to six round values."""
    least = high / 5 - low / 5
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= least * 0.999)
    return [count * step for count in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]


def _short(tick: float) -> str:
    """So that it fits between the axis and its label."""
    size, suffix = next(
        (unit for unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if abs(tick) >= unit[0]), (1, "")
    )
    return f"{tick / size:.10g}{suffix}"


def _spaced(ticks: list[tuple[float, str]]) -> list[tuple[float, str]]:
    kept = ticks[:1]
    for place, name in ticks:
        if place - kept[-1][0] > 7 * len(name) + 20:
            kept.append((place, name))
    return kept


def _runs(values: Array) -> list[Array]:
    """The stretches without NaN: a line breaks where its metric is undefined."""
    defined = np.flatnonzero(~np.isnan(values))
    return np.split(defined, np.flatnonzero(np.diff(defined) > 1) + 1) if len(defined) else []


def _path(x: Array, y: Array) -> str:
    moved = np.r_[True, (np.diff(x) != 0) | (np.diff(y) != 0)]
    return "M" + " ".join(f"{a},{b}" for a, b in zip(x[moved].tolist(), y[moved].tolist(), strict=True))
