"""The commands. Each imports what it needs when it runs, since start-up is part of the speed."""

import atexit
import gc
import io
import math
import os
import sys
import warnings
from typing import Annotated, Any

import typer

import stream_metrics as sm

from .._logs.settings import Settings
from . import options as o
from .states import check_target, has_text_labels, looks_like_state, merge_files, rows_taken
from .terminal import BAD_INPUT, note
from .watch_command import watch

app = typer.Typer(
    help="Classification metrics from prediction logs, in counts that merge.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@app.command()
def demo(format: o.Format = "text") -> None:
    """Count a real classifier's predictions in shards, merge them, and report."""
    from .demo import STORY, demo_state

    note(STORY)
    _write(demo_state(), format)


@app.command()
def report(
    logs: Annotated[
        list[str],
        typer.Argument(metavar="LOG...", help="CSV, TSV, JSON Lines or Parquet; - is standard input."),
    ],
    true: o.Truth,
    pred: o.Pred = None,
    score: o.Score = None,
    weight: o.Weight = None,
    by: o.By = None,
    time: o.Time = None,
    every: o.Every = None,
    pos_label: o.PosLabel = None,
    cost_fp: o.CostFp = None,
    cost_fn: o.CostFn = None,
    format: o.Format = "text",
    save: Annotated[str | None, o.option("Save the counts here, for show and merge.", "STATE")] = None,
    max_slices: o.MaxSlices = 10_000,
    text_labels: o.TextLabels = False,
    ignore_case: o.IgnoreCase = False,
    missing: o.Missing = None,
    time_format: o.TimeFormat = None,
    decimal: o.DecimalMark = None,
    delimiter: o.Delimiter = None,
    encoding: o.Encoding = None,
) -> None:
    """Count the predictions in logs, and print their metrics."""
    settings, costs = Settings.from_options(locals()), _costs(cost_fp, cost_fn)
    if every is not None and time is None:
        raise ValueError("--every needs the column that holds the times, as --time.")
    check_target("--save", save, logs)
    if save is not None and _is_another_log(save, logs):
        raise ValueError(f"--save would overwrite {save}, which looks like a log; name another file.")
    from .report import count_logs

    state = count_logs(logs, settings)
    if save is None and not rows_taken(state):  # An empty shard is still a shard.
        raise ValueError(f"There are no rows in {', '.join(logs[:3])}{' and the rest' * (len(logs) > 3)}.")
    _write(state, format, costs=costs)
    if save is not None:
        sm.save(state, save)


@app.command()
def show(
    states: o.States,
    pos_label: o.PosLabel = None,
    cost_fp: o.CostFp = None,
    cost_fn: o.CostFn = None,
    format: o.Format = "text",
) -> None:
    """Merge saved states, and print their metrics."""
    from .._logs.spelling import positive

    costs, state = _costs(cost_fp, cost_fn), merge_files(states)
    _write(state, format, pos_label=positive(pos_label, has_text_labels(state)), costs=costs)


@app.command()
def merge(
    states: o.States,
    output: Annotated[str, typer.Option("--output", "-o", metavar="STATE", help="Where to save the sum.")],
) -> None:
    """Merge saved states into one."""
    check_target("--output", output, [])
    sm.save(merge_files(states), output)


app.command()(watch)


def _costs(fp: float | None, fn: float | None) -> tuple[float, float] | None:
    if fp is None and fn is None:
        return None
    if fp is None or fn is None or not (0 <= fp < math.inf and 0 <= fn < math.inf):
        raise ValueError("Give both --cost-fp and --cost-fn, each a finite number from 0 up.")
    return fp, fn


def _is_another_log(path: str, logs: list[str]) -> bool:
    """In `--save *.csv`, the shell hands the first log to the option."""
    named_alike = os.path.splitext(path)[1] in {os.path.splitext(log)[1] for log in logs if log != "-"}
    return named_alike and os.path.isfile(path) and os.path.getsize(path) > 0 and not looks_like_state(path)


def _write(state: Any, format: str, **options: Any) -> None:
    from .._reporting.output import write

    if isinstance(sys.stdout, io.TextIOWrapper) and format != "text":
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        write(state, format, sys.stdout, **options)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as head, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main() -> None:
    # Collecting during the imports and again at exit finds next to nothing, and slows every short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    warnings.showwarning = lambda message, *_, **__: note(str(message))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="stream-metrics")
    except OSError as error:
        note(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
    except (ImportError, MemoryError, ValueError) as error:
        note(f"Error: {str(error) or 'out of memory.'}")
    sys.exit(BAD_INPUT)
