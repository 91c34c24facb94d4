"""The tables by slice and by step."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from .._analysis.difference import HANDFUL
from .._inputs.labels import Label
from .._state.about import about, short_title
from .._state.census import Parts
from .quiet import warnings_as
from .safe import in_full, shown, span
from .scope import withheld_in
from .sections import NO_TABLE, Section, cell, scale_of, step_names
from .summary import Summary


def slice_names(parts: Parts, spelt: Callable[[Label | None], str] = shown) -> list[str]:
    return [", ".join(map(spelt, key)) for key in parts.keys]


def ranked_slices(summary: Summary, name: str | None = None, by: Sequence[str] | None = None) -> Parts:
    """Worst first by the hopeful end of the interval, so that a few unlucky rows do not come first."""
    parts, lead = summary.slices(by), name or _ranking_metric(summary)
    if not summary.slice_names:
        return parts[[]]
    if lead is None:
        return parts[np.argsort(-parts.rows, kind="stable")]
    with warnings_as([]):
        at_best = np.fmax.reduce(parts.with_ends(lead) * (1 if about(lead).bigger_is_better else -1))
    return parts[np.argsort(at_best, kind="stable")]


def _ranking_metric(summary: Summary) -> str | None:
    return next((name for name in summary.headline[:1] if about(name).has_direction), None)


def slices(summary: Summary, most: int) -> list[Section]:
    """Each slice name by itself and then, if there are several, their crossings."""
    names = [name for name in summary.slice_names if name not in summary.context.view.slice]
    tables = [slices_by(summary, [name], most) for name in names]
    return [*tables, slices_by(summary, names, most)] if len(names) > 1 else tables


def slices_by(summary: Summary, by: Sequence[str], most: int) -> Section:
    ranked, lead = ranked_slices(summary, by=by), _ranking_metric(summary)
    order = "worst" if lead else "largest"
    order += f" for {shown(list(summary.whole.models)[1])}" if summary.whole.models else ""
    note = f"The first {most} of {len(ranked):,}; JSON and CSV have all. " if len(ranked) > most else ""
    if len(ranked) > 1 and lead and not math.isnan(ranked.with_ends(lead)[1, 0]):
        note += "Ranked by the top of the interval, so that a small slice is not worst by bad luck."
    key, first = ", ".join(map(shown, by)), ranked[range(min(most, len(ranked)))]
    title = f"Slices by {key}" if len(summary.slice_names) > 1 else "Slices"
    section = _by_part(summary, f"{title}, {order} first", key, slice_names(first, in_full), first, note)
    section.keys = [summary.context.view.slice | first.by(place) for place in range(len(first))]
    if summary.whole.models and lead:
        models = list(summary.whole.models)
        _name_the_better(section, models if about(lead).bigger_is_better else models[::-1], first)
    return section


def _name_the_better(section: Section, models: list[str], parts: Parts) -> None:
    """The second of `models` is the better where the difference is surely above 0."""
    section.header.append("Better")
    for row, (_, low, high), rows in zip(section.rows, section.marks, parts.rows.tolist(), strict=True):
        row.append(shown(models[low > 0]) if (low > 0 or high < 0) and rows > HANDFUL else "cannot tell")
    section.note += " Each slice is judged by itself, so one in 20 may name a better model by chance."


def steps(summary: Summary, most: int) -> Section:
    if summary.whole.volume:  # Predictions have a table with drift.
        return NO_TABLE
    count = len(summary.steps)
    note = f"The last {most} of {count:,} steps; JSON and CSV have all." if count > most else ""
    last = summary.steps[range(count)[-most:]]
    names = step_names(last, summary.scope.provisional)
    return _by_part(summary, "Each step", f"From ({summary.zone})", names, last, note)


def _by_part(summary: Summary, title: str, key: str, names: list[str], parts: Parts, note: str) -> Section:
    rows = [[name, f"{size:,}"] for name, size in zip(names, parts.rows.tolist(), strict=True)]
    if not summary.headline:
        return Section(title, [key, "Rows"], rows, note)
    lead, *others = summary.headline
    with warnings_as([]):
        values, marks = parts.metrics(summary.headline), list(map(tuple, parts.with_ends(lead).T.tolist()))
        withheld = {name: withheld_in(parts, name) for name in summary.headline}
    for place, (row, (_, low, high)) in enumerate(zip(rows, marks, strict=True)):
        first, *rest = (cell(values[name][place].item(), withheld[name][place]) for name in summary.headline)
        row += [first, span((low, high)), *rest]
    if not summary.scope.uneven and any(places.any() for places in withheld.values()):
        note += " Where a value is withheld, some predictions got a label more often than others."
    header = [key, "Rows", short_title(lead), "95% interval" if any(row[3] for row in rows) else ""]
    header += [shown(short_title(name)) for name in others]
    scale = scale_of(short_title(lead), about(lead).bounds, marks)
    return Section(
        title, header, rows, note.strip(), spare=range(len(header) - 1, 3, -1), marks=marks, scale=scale
    )
