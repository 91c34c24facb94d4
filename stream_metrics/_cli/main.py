"""The commands. Each imports what it needs when it runs, since start-up is part of the speed."""

import gc
import io
import math
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

import stream_metrics as sm

from .._logs.settings import Settings
from .._logs.spelling import positive
from .._monitoring.location import shown
from . import gate
from . import options as o
from . import states as saved
from .saving import save_sum, without_backups
from .serve import serve
from .terminal import BAD_INPUT, NOT_MET, explained, note
from .watch_command import watch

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
    from .demo import STORY, demo_state

    note(STORY)
    _write(_summary(demo_state()), format)


@command
def report(
    logs: Annotated[
        list[str],
        typer.Argument(metavar="LOG...", help="CSV, JSON, Parquet, Excel or a folder; - is standard input."),
    ],
    true: o.Truth = None,
    pred: o.Pred = None,
    score: o.Score = None,
    pos_label: o.PosLabel = None,
    by: o.By = None,
    format: o.Format = "text",
    save: o.Save = None,
    time: o.Time = None,
    every: o.Every = None,
    tz: o.Zone = None,
    truth_from: o.TruthFrom = None,
    id: o.Id = None,
    in_order: o.InOrder = False,
    threshold: o.Threshold = None,
    multilabel: o.Multilabel = False,
    label_separator: o.LabelSeparator = None,
    unanswered: o.Unanswered = None,
    classes: o.Classes = None,
    ignore_label: o.IgnoreLabel = None,
    weight: o.Weight = None,
    require: o.Require = None,
    cost_fp: o.CostFp = None,
    cost_fn: o.CostFn = None,
    reference: o.Reference = None,
    assume: o.Assume = None,
    no_header: o.NoHeader = False,
    text_labels: o.TextLabels = False,
    ignore_case: o.IgnoreCase = False,
    missing: o.Missing = None,
    time_format: o.TimeFormat = None,
    decimal: o.DecimalMark = None,
    delimiter: o.Delimiter = None,
    encoding: o.Encoding = None,
    max_slices: o.MaxSlices = 10_000,
) -> None:
    """Count the predictions in logs, and print their metrics."""
    settings, costs, rules = Settings.from_options(locals()), _costs(cost_fp, cost_fn), gate.rules_of(require)
    if every is not None and time is None:
        raise ValueError("--every needs the column that holds the times, as --time.")
    if assume and true:
        raise ValueError("--assume estimates the metrics of rows without labels; leave out --true.")
    from .._reporting.context import Context
    from .report import count, files_of

    earlier = saved.read_reference(reference, assume)
    counted = count(*files_of(logs, settings, save), settings)
    if counted.is_empty and not rules and save is None:  # An empty shard is still a shard.
        raise ValueError(f"There are no rows in {', '.join(logs[:3])}{' and the rest' * (len(logs) > 3)}.")
    sources = ["standard input" if log == "-" else log for log in (*logs, *settings.truth_from)]
    context = Context(sources, _columns(settings), counted.coverage, reference=earlier, assume=assume)
    summary = _summary(counted.state, pos_label if multilabel else None, costs, context)
    lacking = gate.lacking_in_logs(summary.rows, counted.without_answer, unanswered)
    failures = gate.failures(rules, summary, lacking)
    _write(summary, format)
    if save is not None:
        sm.save(counted.state, save)
        if not unanswered and counted.without_answer > summary.skipped:
            note(f"{save} keeps no count of the labels without a prediction; --require must be given here.")
    _stop_at(failures)


@command
def show(
    states: o.States,
    pos_label: o.PosLabel = None,
    format: o.Format = "text",
    name: o.Name = None,
    require: o.Require = None,
    unanswered: o.PassSkipped = None,
    cost_fp: o.CostFp = None,
    cost_fn: o.CostFn = None,
    reference: o.Reference = None,
    assume: o.Assume = None,
) -> None:
    """Print the metrics of saved states, merged, or of a monitor."""
    from .._reporting.context import Context, of_monitor

    costs, rules, states = _costs(cost_fp, cost_fn), gate.rules_of(require), without_backups(states)
    known = {"reference": saved.read_reference(reference, assume), "assume": assume}
    if reading := saved.read_monitor(states, name):
        state, context = reading.snapshot, of_monitor(reading, sources=[shown(states[0], name)], **known)
    else:
        state, context = saved.merge_files(states), Context(sources=states, **known)
    summary = _summary(state, pos_label, costs, context)
    failures = gate.failures(rules, summary, gate.lacking_in_state(state, unanswered, context.coverage))
    _write(summary, format)
    _stop_at(failures)


@command
def merge(
    states: o.States,
    output: Annotated[str, typer.Option("--output", "-o", metavar="STATE", help="Where to save the sum.")],
    name: o.Name = None,
) -> None:
    """Merge saved states into one."""
    saved.check_target("--output", output, [])
    states = without_backups(states, output)
    save_sum(saved.counts_in(states, name), output, states)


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
    unanswered: o.PassSkipped = None,
) -> None:
    """Say how the metrics changed between two saved states, and in which slices."""
    from .._reporting.change import Change
    from .._reporting.context import Context

    rules = gate.rules_of(require)
    states = saved.spelt_alike(saved.counts_in([before]), saved.counts_in([after]))
    saved.check_same_rows_count(*states)
    label = positive(pos_label, saved.has_text_labels(states[0]))
    change = Change(*states, metric, label, Context(sources=[shown(before), shown(after)]))
    sides = zip(("BEFORE", "AFTER"), states, strict=True)
    lacking = (
        f"in {side}, {text}" for side, state in sides for text in gate.lacking_in_state(state, unanswered)
    )
    failures = gate.failures(rules, change, lacking)
    _write(change, format)
    _stop_at(failures)


command(watch)
command(serve)


def _costs(fp: float | None, fn: float | None) -> tuple[float, float] | None:
    if fp is None and fn is None:
        return None
    if fp is None or fn is None or not (0 <= fp < math.inf and 0 <= fn < math.inf):
        raise ValueError("Give both --cost-fp and --cost-fn, each a finite number from 0 up.")
    return fp, fn


def _columns(settings: Settings) -> dict[str, Sequence[str]]:
    several = {"truth": settings.true, "prediction": settings.pred, "score": settings.score}
    single = {"weight": settings.weight, "time": settings.time, "id": settings.id}
    columns = several | {role: [name] for role, name in single.items() if name}
    return {role: names for role, names in columns.items() if names}


def _summary(state: Any, pos_label: str | None = None, costs: Any = None, context: Any = None) -> Any:
    from .._reporting.summary import Summary

    return Summary(state, positive(pos_label, saved.has_text_labels(state)), costs, context=context)


def _write(summary: Any, format: str) -> None:
    from .._reporting.output import write_summary

    if isinstance(sys.stdout, io.TextIOWrapper) and format != "text":
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        write_summary(summary, format, sys.stdout)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as head, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _stop_at(failures: Sequence[str]) -> None:
    for failure in failures:
        note(f"Requirement failed: {failure}")
    if failures:
        raise typer.Exit(NOT_MET)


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
