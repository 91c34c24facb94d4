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
    true: o.Truth = None,
    pred: o.Pred = None,
    score: o.Score = None,
    pos_label: o.PosLabel = None,
    by: o.By = None,
    checkpoint: Annotated[
        str | None, o.option("Keep the counts and position here, and resume.", "FILE")
    ] = None,
    once: Annotated[bool, o.flag("--once", "Stop at the end of the log.")] = False,
    interval: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Time between updates.")] = 1.0,
    time: o.Time = None,
    every: o.Every = None,
    window: Annotated[
        str | None, o.option("Keep this much time, such as 24h; needs --every.", "DURATION", o.TIME)
    ] = None,
    now: Annotated[bool, o.flag("--now", "End the window at the clock, not the newest row.", o.TIME)] = False,
    tz: o.Zone = None,
    alarm: Annotated[str | None, o.option("The metric to guard, such as recall.", "METRIC", "Alarm")] = None,
    below: Annotated[float | None, o.option("Fire when it is under this.", "LIMIT", "Alarm")] = None,
    above: Annotated[float | None, o.option("Fire when it is over this.", "LIMIT", "Alarm")] = None,
    alarm_by: Annotated[
        list[str] | None, o.option("Guard each slice of this column. May be repeated.", "COLUMN", "Alarm")
    ] = None,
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
    threshold: o.Threshold = None,
    multilabel: o.Multilabel = False,
    label_separator: o.LabelSeparator = None,
    unanswered: o.Unanswered = None,
    classes: o.Classes = None,
    ignore_label: o.IgnoreLabel = None,
    weight: o.Weight = None,
    rotated_in: Annotated[
        list[str] | None,
        o.option("Another folder that holds the rotated files. May be repeated.", "FOLDER", o.READING),
    ] = None,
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
    """Follow a growing log, with a window, slices, an alarm and a port for Prometheus."""
    by = [*(by or ()), *(name for name in dict.fromkeys(alarm_by or ()) if name not in (by or ()))]
    settings = Settings.from_options(locals())
    if (window is None and (now or (every is not None and time is None))) or (
        window is not None and every is None
    ):
        raise ValueError("Give a window its length and its step, as in --window 24h --every 1h.")
    if (alarm is None) != (below is None and above is None) or (alarm_by and alarm is None):
        raise ValueError("Give an alarm its metric and its limit, as in --alarm recall --below 0.8.")
    check_target("--checkpoint", checkpoint, [log])
    for folder in rotated_in or ():
        if not os.path.isdir(folder):
            note(f"--rotated-in is {folder}, which is no folder so far.")
    from .._logs.follow import GrowingFile, Pipe
    from .checkpoint import Checkpoint
    from .live import follow, serve
    from .watch import Watch

    guard: dict[str, object] = {"metric": alarm, "below": below, "above": above, "false_alarm": false_alarm}
    if alarm_by:
        guard["by"] = list(dict.fromkeys(alarm_by))
    watcher = Watch("standard input" if log == "-" else log, settings, guard if alarm else None)
    saved = None if checkpoint is None else Checkpoint(checkpoint)
    marks = watcher.resume(saved) if saved else []
    if port is not None:
        serve(watcher, host, port, model or os.path.basename(watcher.name))
    if os.path.isdir(log):
        raise ValueError(f"{log} is a folder; watch follows one file, and report reads folders.")
    is_pipe = log == "-" or (os.path.exists(log) and not os.path.isfile(log))
    source = Pipe(log, watcher.name, marks) if is_pipe else GrowingFile(log, marks, rotated_in or [], note)
    with closing(source):
        follow(
            watcher, source, saved, interval, once or is_pipe, now or (window is not None and time is None)
        )
    if watcher.fired:
        raise typer.Exit(NOT_MET)
