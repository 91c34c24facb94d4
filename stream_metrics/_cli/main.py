"""The commands. Each imports what it needs when it runs, since start-up is part of the speed."""

import gc
import io
import sys
import warnings
from typing import Annotated, Literal

import typer

from .._logs.spelling import positive
from .._monitoring.location import is_monitor, shown
from .._reporting.context import Context
from .._reporting.view import View
from .._state.respelling import with_text_labels
from . import loading
from . import options as o
from .outcome import Outcome, write
from .report_command import report
from .saving import check_replaceable, save_sum
from .serve import serve
from .terminal import BAD_INPUT, explained, note
from .text_labels import has_text_labels
from .watch_command import watch

PassSkipped = Annotated[
    Literal["skip"] | None, o.option("Let --require pass although rows were left out.", "skip", o.DECIDE)
]
States = Annotated[
    list[str],
    typer.Argument(
        metavar="STATE...", help="Saved states, checkpoints of watch, or a monitor's file or URL."
    ),
]

app = typer.Typer(
    help="Classification metrics from prediction logs, in counts that merge.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
command = app.command(cls=o.Command)


@command
def demo(format: o.Format = "text") -> None:
    """Count a real classifier's predictions in shards, merge them, and report."""
    from .._reporting.summary import Summary
    from .demo import STORY, demo_state

    note(STORY)
    write(Summary(demo_state()), format)


command(report)


@command
def show(
    states: States,
    pos_label: o.PosLabel = None,
    format: o.Format = "text",
    name: o.Name = None,
    where: Annotated[
        list[str] | None, o.option("Only this slice. May be repeated.", "NAME=VALUE", o.ROWS)
    ] = None,
    since: Annotated[str | None, o.option("Only the steps that start from then.", "DATE", o.ROWS)] = None,
    until: Annotated[str | None, o.option("Only the steps that start before then.", "DATE", o.ROWS)] = None,
    require: o.Require = None,
    unanswered: PassSkipped = None,
    cost_fp: o.CostFp = None,
    cost_fn: o.CostFn = None,
    reference: o.Reference = None,
    assume: o.Assume = None,
) -> None:
    """Print the metrics of saved states, merged, or of a monitor."""
    outcome = Outcome(format, require, cost_fp, cost_fn, reference, assume, unanswered)
    record, verdict = loading.read(states, name)
    view = View.parse(record, where or (), since, until).with_twins(record)
    sources = [shown(path, name if is_monitor(path) else None) for path in states]
    outcome.conclude(view.narrowed(record), pos_label, sources, view=view, verdict=verdict)


@command
def merge(
    states: States,
    output: Annotated[str, typer.Option("--output", "-o", metavar="STATE", help="Where to save the sum.")],
    name: o.Name = None,
) -> None:
    """Merge saved states into one."""
    check_replaceable("--output", output)
    total = loading.read(states, name)[0]
    save_sum(total, output, keep_old=not loading.is_within(output, total))


@command
def compare(
    before: Annotated[str, typer.Argument(metavar="BEFORE", help="The earlier state, such as last week's.")],
    after: Annotated[str, typer.Argument(metavar="AFTER", help="The later one, of other rows.")],
    metric: Annotated[
        str | None, o.option("The metric to judge by, and to explain.", "NAME", None, "--metric")
    ] = None,
    pos_label: o.PosLabel = None,
    format: o.Format = "text",
    require: Annotated[
        list[str] | None,
        o.option("Exit with 3 unless this holds: 'difference.f1_low>=-0.01'.", "RULE", o.DECIDE),
    ] = None,
    unanswered: PassSkipped = None,
) -> None:
    """Say how the metrics changed between two saved states, and in which slices."""
    from .._reporting.change import Change

    outcome = Outcome(format, require, unanswered=unanswered)
    (first, old), (second, new) = (loading.read([path]) for path in (before, after))
    if has_text_labels(first.state) != has_text_labels(second.state):
        first, second = first.mapped(with_text_labels), second.mapped(with_text_labels)
    context = Context(sources=[shown(before), shown(after)])
    sides = outcome.context(first, verdict=old), outcome.context(second, verdict=new)
    change = Change(
        first.state, second.state, metric, positive(pos_label, has_text_labels(first.state)), context, sides
    )
    for strict, lenient in ((change.before, second.left_out), (change.after, first.left_out)):
        if strict.answered is not None and (lenient.excused or lenient.unexplained):
            raise ValueError(
                "One state counts rows without an answer as wrong, and the other has skipped rows, which "
                "would pass for a change in the model; count both with the same --unanswered."
            )
    outcome.conclude_change(change)


command(watch)
command(serve)


def main() -> None:
    # Collecting what the imports made finds next to nothing, and slows every short run. DuckDB is imported
    # later, since 2.0.0 reports its frozen objects as leaks.
    gc.freeze()
    gc.set_threshold(200_000)
    warnings.showwarning = lambda message, *_, **__: note(explained(message))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="stream-metrics")
    except OSError as error:
        note(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
    except (ImportError, MemoryError, ValueError) as error:
        note(f"Error: {explained(error) or 'out of memory.'}")
    sys.exit(BAD_INPUT)
