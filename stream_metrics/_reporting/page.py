"""The report as one self-contained page, and as tables for a notebook."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from .._state.about import about
from . import charts, contrasts, incident, places, predictions, preface, sections, svg, trends
from .change import Change, of_models
from .grid import grid
from .safe import amount, day, printable, span
from .summary import Summary, leading

MOST_ROWS = 20
MOST_MATRIX_CLASSES = 16


def page(summary: Summary | Change) -> str:
    if isinstance(summary, Summary):
        return render("page.html", **parts(summary, MOST_ROWS), **pictures(summary, leading(summary.whole)))
    return render(
        "change.html",
        verdict=preface.verdict(summary.contrast, of_models=False),
        overview=preface.overview_of_change(summary),
        tables=[contrasts.differences(summary.contrast), contrasts.parts(summary, MOST_ROWS)],
        notes=summary.caveats(),
        has_intervals=True,
    )


def notebook(summary: Summary) -> str:
    return render("notebook.html", **parts(summary, 10))


def parts(summary: Summary, most: int, most_slices: int | None = None) -> dict[str, Any]:
    context, contrast = summary.context, of_models(summary)
    outputs, tables = predictions.Outputs(summary), {}
    if summary.rows:
        is_whole = len(summary.labels) <= MOST_MATRIX_CLASSES
        tables = {
            "differences": contrast and contrasts.of_models(summary, contrast),
            "grid": grid(summary, MOST_MATRIX_CLASSES) if summary.cells else None,
            "metrics": [sections.readings(summary), *sections.metrics(summary)],
            "thresholds": sections.thresholds(summary),
            "classes": sections.classes(summary, most),
            "scored_classes": sections.scored_classes(summary, most),
            "confusions": None if is_whole else sections.confusions(summary, most * 3 // 4),
            "changes": incident.changes(summary, most),
            "slices": places.slices(summary, most_slices or most),
            "steps": places.steps(summary, most),
        }
    status, unknowns = context.verdict.status, list(map(printable, context.verdict.doubts))
    return {
        "overview": preface.overview(summary),
        "verdict": contrast and preface.verdict(contrast, of_models=True),
        "status": status,
        "heading": status and incident.HEADINGS[status],
        "firings": incident.firings(context),
        "unknowns": unknowns,
        "watched": incident.watched(context),
        "falls": incident.falls(summary),
        "events": incident.events(context, most),
        "origin": preface.origin(context),
        "missing": preface.missing(summary),
        "doubts": preface.doubts(summary),
        "tables": tables,
        "outputs": list(filter(None, predictions.tables(outputs, most))),
        "output_trends": list(map(svg.layout, trends.of_outputs(outputs))),
        "notes": unknowns[3:] + summary.caveats(),
        "has_intervals": bool(summary.rows) and not summary.whole.volume,
    }


def pictures(summary: Summary, names: list[str]) -> dict[str, Any]:
    if not summary.rows:
        return {"cards": [], "baseline": "", "curves": [], "trends": []}
    names = [] if summary.whole.models else names
    found = summary.intervals(names)
    return {
        "cards": [(about(name), sections.value(summary, name), span(found.get(name))) for name in names],
        "baseline": sections.baseline(summary),
        "curves": list(map(svg.layout, charts.of_scores(summary))),
        "trends": list(map(svg.layout, trends.of_steps(summary))),
    }


def render(template: str, link: Any = None, **parts: Any) -> str:
    return _environment().get_template(template).render(link=link, **parts)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("stream_metrics._reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(amount=amount, day=day)
    return environment
