"""The report as one self-contained page, and as tables for a notebook."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from . import charts, sections, svg
from .grid import grid
from .reading import about
from .safe import amount, number
from .summary import Summary

MOST_ROWS = 20
MOST_MATRIX_CLASSES = 16


def page(summary: Summary) -> str:
    if not summary.rows:
        return _render("page.html", summary, cards=[], tables={})
    ranked, steps = sections.ranked_slices(summary), sections.time_steps(summary)
    tables = _tables(summary, ranked, steps, MOST_ROWS)
    headline = summary.whole.headline()
    trends = [charts.over_time(summary, name, {"": steps}) for name in headline[:3]] if len(steps) > 1 else []
    if trends and len(ranked) > 1:
        trends.append(charts.over_time(summary, headline[0], charts.steps_by_slice(summary, ranked)))
    names = summary.whole.cards()
    found = summary.intervals(names)
    return _render(
        "page.html",
        summary,
        cards=[
            (about(name), number(summary.metrics[name]), sections.span(found.get(name))) for name in names
        ],
        baseline=sections.baseline(summary),
        tables=tables,
        curves=list(map(svg.layout, charts.of_scores(summary))),
        trends=list(map(svg.layout, trends)),
    )


def notebook(summary: Summary) -> str:
    ranked, steps = sections.ranked_slices(summary), sections.time_steps(summary)
    return _render(
        "notebook.html", summary, tables=_tables(summary, ranked, steps, 10) if summary.rows else {}
    )


def _tables(summary: Summary, ranked: list[Any], steps: list[Any], most: int) -> dict[str, Any]:
    is_whole = len(summary.labels) <= MOST_MATRIX_CLASSES
    return {
        "grid": grid(summary, MOST_MATRIX_CLASSES) if summary.cells else None,
        "metrics": sections.metrics(summary),
        "cheapest": sections.cheapest(summary),
        "classes": sections.classes(summary, most),
        "confusions": None if is_whole else sections.confusions(summary, most * 3 // 4),
        "slices": sections.slices(summary, ranked, most),
        "steps": sections.steps(summary, steps, most),
    }


def _render(template: str, summary: Summary, **parts: Any) -> str:
    common = {
        "overview": sections.overview(summary),
        "notes": summary.caveats(),
        "weighted": summary.weighted,
    }
    return _environment().get_template(template).render(**common, **parts)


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
