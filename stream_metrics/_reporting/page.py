"""The report as one self-contained page, as a monitor's live page, and as tables for a notebook."""

import time
from collections.abc import Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from .._state.about import about
from . import charts, contrasts, places, preface, sections, svg, unlabelled
from .change import Change, last_moves, of_models
from .grid import grid
from .safe import amount, moment, number, shown, span
from .series import newest_step_end
from .summary import Summary, leading

MOST_ROWS = 20
MOST_LIVE_SLICES = 10_000
MOST_MATRIX_CLASSES = 16
_REFRESH_SECONDS = 15
_SILENT_SECONDS = 3600


def page(summary: Summary | Change) -> str:
    if isinstance(summary, Summary):
        return _render(
            "page.html", **_parts(summary, MOST_ROWS), **_pictures(summary, leading(summary.whole))
        )
    return _render(
        "change.html",
        verdict=preface.verdict(summary.contrast, of_models=False),
        overview=preface.overview_of_change(summary),
        tables=[contrasts.differences(summary.contrast), contrasts.parts(summary, MOST_ROWS)],
        notes=summary.caveats(),
        has_intervals=not (summary.before.weighted or summary.after.weighted),
    )


def live_page(name: str, summary: Summary, mature_after: str = "", doubts: Sequence[str] = ()) -> str:
    context = summary.context
    cards = list(dict.fromkeys([*summary.headline, *leading(summary.whole)]))[: max(4, len(summary.headline))]
    parts = _parts(summary, MOST_ROWS, MOST_LIVE_SLICES) | _pictures(summary, cards)
    parts["losses"] += doubts
    # A window ends at its newest row, so a service that has stopped would go on looking well.
    end = newest_step_end(summary.state if context.served is None else context.served)
    if end and time.time() - end > _SILENT_SECONDS:
        parts["losses"].insert(0, f"Nothing has been counted since {moment(end)} or before.")
    watched = [a._condition() for a in context.alarms.values() if not a._objection(summary.whole.leaf)]
    alarms = {"watched": watched, "has_alarms": bool(context.alarms), "mature_after": mature_after}
    has_predictions = context.served is not None and context.served._rows > 0
    return _render("live.html", **_live(name), **parts, **alarms, has_predictions=has_predictions)


def down_page(name: str, error: str) -> str:
    return _render("down.html", **_live(name), error=error, notes=[], has_intervals=False)


def _live(name: str) -> dict[str, Any]:
    return {"name": shown(name, 80), "read_at": moment(time.time()), "refresh": _REFRESH_SECONDS}


def notebook(summary: Summary) -> str:
    return _render("notebook.html", **_parts(summary, 10))


def _parts(summary: Summary, most: int, most_slices: int | None = None) -> dict[str, Any]:
    """With `most_slices`, the slices that changed come first."""
    context, contrast, moves = summary.context, of_models(summary), last_moves(summary)
    outputs, tables = unlabelled.Outputs(summary), {}
    if summary.rows:
        is_whole = len(summary.labels) <= MOST_MATRIX_CLASSES
        tables = {
            "differences": contrast and contrasts.of_models(summary, contrast),
            "grid": grid(summary, MOST_MATRIX_CLASSES) if summary.cells else None,
            "metrics": sections.metrics(summary),
            "cheapest": sections.cheapest(summary),
            "classes": sections.classes(summary, most),
            "scored_classes": sections.scored_classes(summary, most),
            "confusions": None if is_whole else sections.confusions(summary, most * 3 // 4),
            "moves": places.moves(summary, moves, most),
            "slices": places.slices(summary, most_slices or most, moves if most_slices and moves else ()),
            "steps": places.steps(summary, most),
        }
    return {
        "overview": preface.overview(summary),
        "verdict": contrast and preface.verdict(contrast, of_models=True),
        "fired": preface.fired(context.alarms),
        "origin": preface.origin(context),
        "missing": preface.missing(summary),
        "losses": preface.losses(summary),
        "tables": tables,
        "outputs": list(filter(None, unlabelled.tables(outputs, most))),
        "output_trends": list(map(svg.layout, charts.of_outputs(outputs))),
        "notes": summary.caveats(),
        "has_intervals": bool(summary.rows) and not (summary.weighted or summary.whole.volume),
    }


def _pictures(summary: Summary, names: list[str]) -> dict[str, Any]:
    if not summary.rows:
        return {"cards": [], "baseline": "", "curves": [], "trends": []}
    names = [] if summary.whole.models else names
    found, trends = summary.intervals(names), []
    if len(summary.steps) > 1 and summary.headline and not summary.whole.volume:
        trends = [charts.over_time(summary, name, {"": summary.steps}) for name in summary.headline[:3]]
        if len(ranked := places.ranked_slices(summary)) > 1:
            trends.append(
                charts.over_time(summary, summary.headline[0], charts.steps_by_slice(summary, ranked))
            )
    return {
        "cards": [(about(name), number(summary.metrics[name]), span(found.get(name))) for name in names],
        "baseline": sections.baseline(summary),
        "curves": list(map(svg.layout, charts.of_scores(summary))),
        "trends": list(map(svg.layout, trends)),
    }


def _render(template: str, **parts: Any) -> str:
    return _environment().get_template(template).render(**parts)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("stream_metrics._reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["amount"] = amount
    return environment
