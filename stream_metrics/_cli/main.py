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
from .states import has_text_labels, looks_like_state, merge_files, rows_taken
from .terminal import note

BAD_INPUT, ALARM_FIRED = 2, 3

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
    _check_target("--save", save, logs)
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
    _check_target("--output", output, [])
    sm.save(merge_files(states), output)


@app.command()
def watch(
    log: Annotated[str, typer.Argument(metavar="LOG", help="CSV, TSV or JSON Lines; - is standard input.")],
    true: o.Truth,
    pred: o.Pred = None,
    score: o.Score = None,
    weight: o.Weight = None,
    by: o.By = None,
    time: o.Time = None,
    every: o.Every = None,
    window: Annotated[
        str | None, o.option("Keep this much time, such as 24h; needs --every.", "DURATION")
    ] = None,
    now: Annotated[
        bool, typer.Option("--now", help="End the window at the clock, not the newest row.")
    ] = False,
    pos_label: o.PosLabel = None,
    checkpoint: Annotated[
        str | None, o.option("Keep the counts and position here, and resume.", "FILE")
    ] = None,
    interval: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Time between updates.")] = 1.0,
    once: Annotated[bool, typer.Option("--once", help="Stop at the end of the log.")] = False,
    max_slices: o.MaxSlices = 10_000,
    alarm: Annotated[str | None, o.option("The metric to guard, such as recall.", "METRIC", "Alarm")] = None,
    below: Annotated[float | None, o.option("Fire when it is under this.", "LIMIT", "Alarm")] = None,
    above: Annotated[float | None, o.option("Fire when it is over this.", "LIMIT", "Alarm")] = None,
    false_alarm: Annotated[
        float, o.option("The chance of ever firing wrongly; by default 0.01.", "P", "Alarm")
    ] = 0.01,
    port: Annotated[
        int | None, o.option("Serve the metrics here; 0 takes a free port.", "N", "Prometheus")
    ] = None,
    host: Annotated[
        str, o.option("The address to serve on; by default loopback.", "ADDRESS", "Prometheus")
    ] = "127.0.0.1",
    model: Annotated[
        str | None, o.option("The model label; by default the log's name.", "NAME", "Prometheus")
    ] = None,
    text_labels: o.TextLabels = False,
    ignore_case: o.IgnoreCase = False,
    missing: o.Missing = None,
    time_format: o.TimeFormat = None,
    decimal: o.DecimalMark = None,
    delimiter: o.Delimiter = None,
    encoding: o.Encoding = None,
) -> None:
    """Follow a growing log, with a window, slices, an alarm and a port for Prometheus."""
    settings = Settings.from_options(locals())
    if (window is None and (now or (every is not None and time is None))) or (
        window is not None and every is None
    ):
        raise ValueError("Give a window its length and its step, as in --window 24h --every 1h.")
    if (alarm is None) != (below is None and above is None):
        raise ValueError("Give an alarm its metric and its limit, as in --alarm recall --below 0.8.")
    _check_target("--checkpoint", checkpoint, [log])
    from .live import follow, serve
    from .watch import Watch

    guard = {"metric": alarm, "below": below, "above": above, "false_alarm": false_alarm}
    watcher = Watch("standard input" if log == "-" else log, settings, guard if alarm else None)
    position = watcher.resume(checkpoint)
    if port is not None:
        serve(watcher, host, port, model or os.path.basename(watcher.name))
    follow(watcher, log, position, checkpoint, interval, once, now or (window is not None and time is None))
    if watcher.fired:
        raise typer.Exit(ALARM_FIRED)


def _costs(fp: float | None, fn: float | None) -> tuple[float, float] | None:
    if fp is None and fn is None:
        return None
    if fp is None or fn is None or not (0 <= fp < math.inf and 0 <= fn < math.inf):
        raise ValueError("Give both --cost-fp and --cost-fn, each a finite number from 0 up.")
    return fp, fn


def _check_target(option: str, path: str | None, logs: list[str]) -> None:
    """Before the work, so that none is wasted."""
    if path is None:
        return
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        raise ValueError(f"{option} is {path}; name a file in a folder that exists.")
    if os.path.exists(path) and any(os.path.exists(log) and os.path.samefile(log, path) for log in logs):
        raise ValueError(f"{option} is {path}, which is the log itself; name another file.")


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
