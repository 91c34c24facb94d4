"""A state in each format. Rich and Jinja load only for the formats that use them."""

import io
from html import escape
from typing import Any, TextIO

from .._errors import quoted
from .._monitoring.reading import Reading
from .change import Change
from .context import Context, record_of
from .json_report import write_json
from .spreadsheet import write_csv
from .summary import Summary


def write(
    state: Any,
    format: str,
    file: TextIO,
    *,
    pos_label: Any = None,
    costs: tuple[float, float] | None = None,
    context: Context | None = None,
) -> None:
    """`costs` are those of a false positive and of a false negative."""
    write_summary(Summary(state, pos_label, costs, context=context), format, file)


def write_summary(summary: Summary | Change, format: str, file: TextIO) -> None:
    if format == "json":
        write_json(summary, file)
    elif format == "csv":
        write_csv(summary, file)
    elif format == "text":
        from .text import write_text

        write_text(summary, file)
    elif format == "html":
        from .page import page

        file.write(page(summary))
    else:
        raise ValueError(f"The format is {quoted(format)}; give text, json, csv or html.")


class Report(str):
    """Text that a notebook or a prompt shows as it is, without quotes and escapes."""

    def __repr__(self) -> str:
        return str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)  # This class is private, so no pickle may name it.


class Page(Report):
    def _repr_html_(self) -> str:
        # In a frame, or the page's styles would restyle the notebook.
        return f'<iframe sandbox srcdoc="{escape(self)}" style="width:100%;height:80vh;border:0"></iframe>'


def as_text(
    state: Any, *, pos_label: Any = None, format: str = "text", context: Context | None = None
) -> str:
    file = io.StringIO()
    write(state, format, file, pos_label=pos_label, context=context)
    return (Page if format == "html" else Report)(file.getvalue().rstrip("\n"))


def monitor_report(reading: Reading, source: str, pos_label: Any = None, format: str = "text") -> str:
    """What `show` prints of a monitor."""
    context = Context.of(record_of(reading), verdict=reading.verdict, sources=[source])
    return as_text(reading.snapshot, pos_label=pos_label, format=format, context=context)


def as_notebook_html(state: Any) -> str:
    from .page import notebook

    return notebook(Summary(state, strict=False))
