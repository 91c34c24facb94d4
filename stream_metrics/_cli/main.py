"""The commands. Each imports what it needs when it runs, since start-up is part of the speed."""

import gc
import io
import math
import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

import typer

import stream_metrics as sm

from .._logs.settings import Settings
from .._logs.spelling import NO_ANSWER, positive
from . import gate
from . import options as o
from . import states as saved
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
    _finish(_summary(demo_state()), format)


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
    from .._logs.files import logs_in
    from .report import count_joined, count_logs

    files, label_files = logs_in(logs, note), logs_in(settings.truth_from, note)
    saved.check_distinct(files)
    saved.check_distinct(label_files)
    saved.check_target("--save", save, files + label_files)
    if save is not None:
        saved.check_is_no_log(save, files + label_files)
    counter, coverage = (
        count_joined(files, label_files, settings) if truth_from else (count_logs(files, settings), None)
    )
    state, waiting = counter.state, coverage and (coverage["pending"] or coverage["unmatched"])
    if not (saved.rows_taken(state) or waiting or rules or save):  # An empty shard is still a shard.
        raise ValueError(f"There are no rows in {', '.join(logs[:3])}{' and the rest' * (len(logs) > 3)}.")
    sources = ["standard input" if log == "-" else log for log in (*logs, *settings.truth_from)]
    summary = _summary(state, None, costs, sources=sources, columns=_columns(settings), coverage=coverage)
    no_answer = 0 if unanswered else counter.skipped_for_no_answer + (coverage or {}).get("unmatched", 0)
    remedy = "Say what such rows mean: --unanswered wrong, or --unanswered skip."
    failures = _failures(
        rules, summary, gate.lacking_data(summary.rows, no_answer, "had a label but no prediction", remedy)
    )
    if save is not None:
        sm.save(state, save)
    _finish(summary, format, failures)


@command
def show(
    states: o.States,
    pos_label: o.PosLabel = None,
    format: o.Format = "text",
    require: o.Require = None,
    unanswered: Annotated[
        Literal["skip"] | None, o.option("Let --require pass although rows were skipped.", "skip", o.DECIDE)
    ] = None,
    cost_fp: o.CostFp = None,
    cost_fn: o.CostFn = None,
) -> None:
    """Merge saved states, and print their metrics."""
    costs, rules, states = _costs(cost_fp, cost_fn), gate.rules_of(require), saved.without_backups(states)
    state = saved.merge_files(states)
    summary = _summary(state, pos_label, costs, sources=states)
    _finish(summary, format, _failures(rules, summary, _lacking_in(state, unanswered)))


@command
def merge(
    states: o.States,
    output: Annotated[str, typer.Option("--output", "-o", metavar="STATE", help="Where to save the sum.")],
) -> None:
    """Merge saved states into one."""
    saved.check_target("--output", output, [])
    states = saved.without_backups(states, output)
    saved.save_sum(saved.merge_files(states), output, states)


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


def _summary(state: Any, pos_label: str | None = None, costs: Any = None, **context: Any) -> Any:
    from .._reporting.context import Context
    from .._reporting.summary import Summary

    return Summary(
        state, positive(pos_label, saved.has_text_labels(state)), costs, context=Context(**context)
    )


def _lacking_in(state: Any, unanswered: str | None) -> Iterable[str]:
    """A state does not keep why a row was skipped, unless it was counted with --unanswered wrong."""
    counts = saved.halves(state)[0]
    is_settled = unanswered or getattr(counts._leaf, "_unanswered", None) == NO_ANSWER
    remedy = "If none should count as a miss, pass --unanswered skip; else report with --unanswered wrong."
    return gate.lacking_data(
        counts.n, 0 if is_settled else counts.skipped, "went uncounted, perhaps for no prediction", remedy
    )


def _failures(rules: Sequence[gate.Rule], summary: Any, lacking: Iterable[str]) -> list[str]:
    from .._reporting.lookup import number_in

    return [*gate.broken(rules, lambda name: number_in(summary, name)), *lacking] if rules else []


def _finish(summary: Any, format: str, failures: Sequence[str] = ()) -> None:
    from .._reporting.output import write_summary

    if isinstance(sys.stdout, io.TextIOWrapper) and format != "text":
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        write_summary(summary, format, sys.stdout)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as head, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    for failure in failures:
        note(f"Requirement failed: {failure}")
    if failures:
        raise typer.Exit(NOT_MET)


def main() -> None:
    # Collecting during the imports finds next to nothing, and slows every short run.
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
