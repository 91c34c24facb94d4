"""The options of `watch`, and what it starts."""

import os
from contextlib import closing
from typing import Annotated, Any

import typer

from .._logs.settings import Settings
from . import options as o
from .saving import check_target
from .server import AllowHost
from .terminal import NOT_MET, note


@o.reads_logs
def watch(
    log: Annotated[str, typer.Argument(metavar="LOG", help="CSV, TSV or JSON Lines; - is standard input.")],
    checkpoint: Annotated[o.Text, o.option("Keep the counts and position here, and resume.", "FILE")] = None,
    once: Annotated[bool, o.flag("--once", "Stop at the end of the log.")] = False,
    interval: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Time between updates.")] = 1.0,
    window: Annotated[
        o.Text, o.option("Keep this much time, such as 24h; needs --every.", "DURATION", o.TIME)
    ] = None,
    now: Annotated[bool, o.flag("--now", "End the window at the clock, not the newest row.", o.TIME)] = False,
    alarm: Annotated[o.Text, o.option("The metric to guard, such as recall.", "METRIC", "Alarm")] = None,
    below: Annotated[float | None, o.option("Fire when it is under this.", "LIMIT", "Alarm")] = None,
    above: Annotated[float | None, o.option("Fire when it is over this.", "LIMIT", "Alarm")] = None,
    alarm_by: Annotated[
        o.Texts, o.option("Guard each slice of this column. May be repeated.", "COLUMN", "Alarm")
    ] = None,
    false_alarm: Annotated[
        float, o.option("The chance of ever firing wrongly; by default 0.01.", "P", "Alarm")
    ] = 0.01,
    max_weight: Annotated[
        float | None, o.option("The heaviest --weight that a row may have.", "W", "Alarm")
    ] = None,
    port: Annotated[
        int | None, o.option("Serve the metrics here; 0 takes a free port.", "N", "Prometheus")
    ] = None,
    host: Annotated[
        str, o.option("The address to serve on; by default loopback.", "ADDRESS", "Prometheus")
    ] = "127.0.0.1",
    allow_host: AllowHost = None,
    model: Annotated[
        o.Text, o.option("The model label; by default the log's name.", "NAME", "Prometheus")
    ] = None,
    rotated_in: Annotated[
        o.Texts,
        o.option("Another folder that holds the rotated files. May be repeated.", "FOLDER", o.READING),
    ] = None,
    **shared: Any,
) -> None:
    """Follow a growing log, with a window, slices, an alarm and a port for Prometheus."""
    alarm_by = list(dict.fromkeys(alarm_by or ()))
    shared["by"] = list(dict.fromkeys([*(shared["by"] or ()), *alarm_by]))
    settings = Settings.from_options(**shared, window=window)
    has_steps = settings.every is not None
    at_the_clock = now or (has_steps and settings.time is None)
    if (at_the_clock and window is None) or (window is not None and not has_steps):
        raise ValueError("Give a window its length and its step, as in --window 24h --every 1h.")
    if (alarm is None) != (below is None and above is None) or ((alarm_by or max_weight) and alarm is None):
        raise ValueError("Give an alarm its metric and its limit, as in --alarm recall --below 0.8.")
    check_target("--checkpoint", checkpoint, [log])
    for folder in rotated_in or ():
        if not os.path.isdir(folder):
            note(f"--rotated-in is {folder}, which is no folder so far.")
    if os.path.isdir(log):
        raise ValueError(f"{log} is a folder; watch follows one file, and report reads folders.")
    from .._logs.duck import database_for
    from .._logs.follow import GrowingFile, Pipe
    from .checkpoint import Checkpoint
    from .live import follow, serve
    from .watch import Watch

    guard: dict[str, object] = {"metric": alarm, "below": below, "above": above, "false_alarm": false_alarm}
    if alarm_by:
        guard["by"] = alarm_by
    if max_weight is not None:
        guard["max_weight"] = max_weight
    name = "standard input" if log == "-" else log
    is_pipe = log == "-" or (os.path.exists(log) and not os.path.isfile(log))
    with database_for(settings) as database:
        watcher = Watch(name, settings, guard if alarm else None, database)
        saved = None if checkpoint is None else Checkpoint(checkpoint)
        marks = watcher.resume(saved) if saved else []
        if port is not None:
            serve(watcher, host, port, allow_host, model or os.path.basename(name))
        with closing(
            Pipe(log, name, marks) if is_pipe else GrowingFile(log, marks, rotated_in or [], note)
        ) as stream:
            follow(watcher, stream, saved, interval, once or is_pipe, at_the_clock)
    if watcher.fired:
        raise typer.Exit(NOT_MET)
