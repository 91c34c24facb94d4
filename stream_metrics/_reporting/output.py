"""A state in each format. Rich and Jinja load only for the formats that use them."""

import io
from typing import Any, TextIO

from .._errors import quoted
from .records import write_csv, write_json
from .summary import Summary


def write(
    state: Any, format: str, file: TextIO, *, pos_label: Any = None, costs: tuple[float, float] | None = None
) -> None:
    """`costs` are those of a false positive and of a false negative."""
    summary = Summary(state, pos_label, costs)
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


def as_text(state: Any, *, pos_label: Any = None) -> str:
    file = io.StringIO()
    write(state, "text", file, pos_label=pos_label)
    return file.getvalue().rstrip("\n")


def as_notebook_html(state: Any) -> str:
    from .page import notebook

    return notebook(Summary(state, strict=False))
