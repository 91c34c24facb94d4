"""The report in a terminal. Everything reaches Rich as `Text`, so that a label is never read as markup."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, TextIO

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

from .._state.about import about
from . import contrasts, incident, places, predictions, preface, sections
from .change import Change, of_models
from .quiet import has_quick_interval, warnings_as
from .safe import number, printable, span
from .sections import NO_TABLE, Section
from .summary import Summary

MOST_ROWS = 20
MOST_MATRIX_CLASSES = 12
_PLAIN_WIDTH = 110  # Off a terminal, so that the same state always gives the same text.


def write_text(summary: Summary | Change, file: TextIO) -> None:
    if file.isatty():
        console = Console(file=file)
        console.print(_report(summary, console.width))
        return
    console = Console(file=file, width=_PLAIN_WIDTH, force_jupyter=False, legacy_windows=False)
    lines = console.render_lines(_report(summary, _PLAIN_WIDTH), pad=False)
    file.writelines("".join(segment.text for segment in line).rstrip() + "\n" for line in lines)


def renderable(state: Any, *, pos_label: Any = None) -> RenderableType:
    """The main metrics, the worst slices and the latest steps, to fit one screen."""
    summary = Summary(state, pos_label, strict=False)
    names = _brief_names(summary)
    with warnings_as([]):
        found = summary.whole.intervals(filter(has_quick_interval, names))
        rows = [
            [printable(about(n).title), number(summary.whole.value(n)), span(found.get(n))] for n in names
        ]
    tables = [
        Section("", ["Metric", "Value", "95% interval" if found else ""], rows),
        places.slices_by(summary, summary.slice_names, 5),
        places.steps(summary, 3),
    ]
    return _stacked([preface.overview(summary)], [replace(t, title="", note="") for t in tables], [])


def one_line(state: Any, *, pos_label: Any = None) -> str:
    summary = Summary(state, pos_label, strict=False)
    with warnings_as([]):
        values = summary.whole.values(_brief_names(summary))
    pairs = [f"{printable(name)}={number(value).replace(',', '')}" for name, value in values.items()]
    return " ".join([f"rows={summary.rows}", f"skipped={summary.skipped}", *pairs])


def _brief_names(summary: Summary) -> list[str]:
    first = ["accuracy"] if "accuracy" in summary.names else []
    return list(dict.fromkeys(first + summary.headline))


def _report(summary: Summary | Change, width: int) -> RenderableType:
    if isinstance(summary, Change):
        head = [preface.verdict(summary.contrast, of_models=False), preface.overview_of_change(summary)]
        tables = [contrasts.differences(summary.contrast), contrasts.parts(summary, MOST_ROWS)]
        return _stacked(head, tables, summary.caveats())
    context, contrast, outputs = summary.context, of_models(summary), predictions.Outputs(summary)
    head = [preface.verdict(contrast, of_models=True)] if contrast else []
    head += [*incident.sentences(context, 5), preface.overview(summary), *preface.origin(context)]
    head += map(str, incident.falls(summary)[:3])
    head += [*preface.missing(summary), *preface.doubts(summary)]
    tables = [incident.events(context, MOST_ROWS)]
    if summary.rows and contrast:
        tables.append(contrasts.of_models(summary, contrast))
    if summary.rows:
        tables += _measured(summary, width)
    return _stacked(head, [*tables, *predictions.tables(outputs, MOST_ROWS)], summary.caveats())


def _measured(summary: Summary, width: int) -> list[Section]:
    is_small = summary.cells and len(summary.labels) <= MOST_MATRIX_CLASSES
    square = sections.matrix(summary) if is_small else NO_TABLE
    fits = square and sum(_widths(square)) <= width
    return [
        square if fits else NO_TABLE,
        sections.readings(summary),
        *sections.metrics(summary),
        sections.thresholds(summary),
        sections.classes(summary, MOST_ROWS),
        sections.scored_classes(summary, MOST_ROWS),
        NO_TABLE if fits else sections.confusions(summary, MOST_ROWS // 2),
        incident.changes(summary, MOST_ROWS),
        *places.slices(summary, MOST_ROWS),
        places.steps(summary, MOST_ROWS),
    ]


def _stacked(head: list[str], tables: Iterable[Section], notes: list[str]) -> RenderableType:
    parts: list[RenderableType] = [Text(head[0], "bold"), *map(Text, head[1:])]
    for section in filter(None, tables):
        parts += [Text(), *([Text(section.title, "bold cyan")] if section.title else [])]
        parts += [_Fitted(section)] if section.rows else []
        parts += [Text(section.note.strip(), "italic")] if section.note else []
    return Group(*parts, *([Text()] if notes else []), *(Text(printable(note), "italic") for note in notes))


@dataclass
class _Fitted:
    """A table that gives up its spare columns and folds its labels, rather than break a number."""

    section: Section

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        section, widths = self.section, _widths(self.section)
        kept = [column for column, heading in enumerate(section.header) if heading]
        for spare in section.spare:
            if min(widths[0], 24) + sum(widths[column] for column in kept[1:]) > options.max_width:
                kept.remove(spare)
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for column in kept:
            if column < section.text_columns:
                table.add_column(Text(section.header[column]), overflow="fold")
            else:
                table.add_column(Text(section.header[column]), justify="right", no_wrap=True)
        for row in section.rows:
            table.add_row(*(Text(row[column]) for column in kept))
        yield table


def _widths(section: Section) -> list[int]:
    """Of each column, with the gap beside it."""
    return [max(map(cell_len, column)) + 2 for column in zip(section.header, *section.rows, strict=True)]
