"""The options of `watch`, and what it starts."""

import os
from contextlib import closing
from typing import Annotated

import typer

from .._logs.settings import Settings
from . import options as o
from .states import check_target
from .terminal import NOT_MET, note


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
    rotated_in: Annotated[
        list[str] | None, o.option("Another folder that holds its rotated files. May be repeated.", "FOLDER")
    ] = None,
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
    check_target("--checkpoint", checkpoint, [log])
    for folder in rotated_in or ():
        if not os.path.isdir(folder):
            note(f"--rotated-in is {folder}, which is no folder so far.")
    from .._logs.follow import GrowingFile, Pipe
    from .checkpoint import Checkpoint
    from .live import follow, serve
    from .watch import Watch

    guard = {"metric": alarm, "below": below, "above": above, "false_alarm": false_alarm}
    watcher = Watch("standard input" if log == "-" else log, settings, guard if alarm else None)
    saved = None if checkpoint is None else Checkpoint(checkpoint)
    marks = watcher.resume(saved) if saved else []
    if port is not None:
        serve(watcher, host, port, model or os.path.basename(watcher.name))
    is_pipe = log == "-" or (os.path.exists(log) and not os.path.isfile(log))
    source = Pipe(log, watcher.name, marks) if is_pipe else GrowingFile(log, marks, rotated_in or [], note)
    with closing(source):
        follow(
            watcher, source, saved, interval, once or is_pipe, now or (window is not None and time is None)
        )
    if watcher.fired:
        raise typer.Exit(NOT_MET)
