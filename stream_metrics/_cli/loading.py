"""Saved states, checkpoints and monitors as records, added so that each run counts once."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import stream_metrics as sm

from .._alarms.verdict import Verdict
from .._counters.partial import uneven
from .._errors import listed, quoted
from .._logs import spelling
from .._monitoring.location import is_monitor, is_url, shown
from .._monitoring.monitor import read as read_monitor
from .._monitoring.transactions import PATIENCE
from .._reporting.context import record_of
from .._state.accumulator import Accumulator
from .._state.files import read_state
from .._state.record import Record
from .._state.respelling import with_text_labels
from .._state.runs import Origin, run_of_files, run_of_stage, runs_in
from .checkpoint import Checkpoint
from .saving import check_distinct
from .terminal import explained, note
from .text_labels import has_text_labels, labels_in

_BACKUP = re.compile(r"(.+?)(\.[0-9]+)?\.bak")
_LOG_NAME = re.compile(r"\.(csv|tsv|jsonl|ndjson|parquet|xlsx)(\.gz)?$", re.IGNORECASE)


def read(paths: Sequence[str], name: str | None = None) -> tuple[Record, Verdict | None]:
    """The sum of the files and, if they are one monitor, what its alarms say."""
    if name is not None and not any(map(is_monitor, paths)):
        raise ValueError("--name chooses among the monitors of a database; give its file or URL.")
    if len(paths) == 1:
        return _load(paths[0], name)
    check_distinct([path for path in paths if not is_url(path)])
    total = _sum_of(_each_once(_without_backups(paths), name))
    if has_text_labels(total.state):
        words = sorted(filter(spelling.is_text, map(str, labels_in(total.state))))  # 25.01, 250.1: no slip
        if remark := spelling.remark_on_alike(words):
            note(remark)
    return total, None


def read_reference(path: str | None, assume: str | None) -> Accumulator | None:
    if assume is not None and path is None:
        raise ValueError("--assume estimates from labelled rows; name their saved state as --reference.")
    return None if path is None else _load(path)[0].state


def is_within(path: str, total: Record) -> bool:
    """Whether replacing this file by the total would lose no rows."""
    if not os.path.isfile(path) or not os.path.getsize(path):
        return True
    record = _load(path)[0]
    held = [origin for origins in total.runs.values() for origin in origins]
    others = (origins for run, origins in record.runs.items() if run not in total.runs)
    return record == total or all(
        origins and all(any(later.holds(origin) for later in held) for origin in origins)
        for origins in others
    )


def _load(path: str, name: str | None = None) -> tuple[Record, Verdict | None]:
    if is_monitor(path):
        monitor: sm.Monitor[Any] = sm.Monitor(path, name=name)
        with monitor:
            reading = read_monitor(monitor, PATIENCE)
        record, source = record_of(reading), shown(path if is_url(path) else os.path.realpath(path), name)
        return replace(record, runs=run_of_stage(source, record.state)), reading.verdict
    if _is_checkpoint(path):
        return Checkpoint(path).record(), None
    try:
        saved = read_state(path)
        try:
            record = Record.from_dict(saved)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
    except ValueError as error:
        hint = " If it is a log, count it first, with report --save." if _LOG_NAME.search(path) else ""
        raise ValueError(f"{error}{hint}") from None
    return replace(record, runs=record.runs or run_of_files([path], record.state)), None


def _is_checkpoint(path: str) -> bool:
    if not os.path.isfile(path):  # A pipe can be read only once.
        return False
    with open(path, "rb") as file:
        return b'"checkpoint"' in file.read(20)


def _without_backups(paths: Sequence[str]) -> list[str]:
    """A backup may hold an earlier count of the same rows, which its runs cannot tell."""
    named = set(paths)
    if backups := [path for path in paths if (found := _BACKUP.fullmatch(path)) and found[1] in named]:
        note(f"Left out {listed(backups, 3)}, as merge's backup. To count one, give it another name.")
    return [path for path in paths if path not in backups]


def _each_once(paths: Sequence[str], name: str | None) -> Iterator[tuple[str, Record]]:
    """One at a time, and the fullest first, so that a total is met before the shards that it holds."""
    holders: dict[str, str] = {}
    places: dict[str, list[tuple[Origin, str]]] = defaultdict(list)
    inside: list[str] = []
    for path in sorted(paths, key=_fullness, reverse=True):
        record, title = _load(path, name)[0], shown(path)
        met = [holders[run] for run in record.runs if run in holders]
        if len(met) == len(record.runs):
            inside.append(title)
            continue
        if met:
            raise ValueError(
                f"{met[0]} and {title} overlap in part, so rows would count twice. Leave out one of them, "
                "and name the shards that only it holds."
            )
        origins = [origin for origins in record.runs.values() for origin in origins]
        for origin in origins:
            _check_apart(origin, title, places[origin.place])
        for origin in origins:
            places[origin.place].append((origin, title))
        holders |= dict.fromkeys(record.runs, title)
        yield title, record
    if inside:
        note(f"Left out {listed(inside, 3)}, whose rows are already in another of these files.")


def _check_apart(origin: Origin, title: str, earlier: Sequence[tuple[Origin, str]]) -> None:
    for other, holder in earlier:
        if origin.holds(other) or other.holds(origin):
            raise ValueError(
                f"{holder} and {title} both hold rows of one log, checkpoint or monitor, perhaps at two "
                "stages of its growth, so those would count twice. Leave out the older file. If that is a "
                "total, merge its sources afresh."
            )


def _fullness(path: str) -> int:
    """How many runs a file names. One that names none comes last, and loading it will say what it is."""
    try:
        return len(runs_in(read_state(path))) if os.path.isfile(path) and not is_monitor(path) else 0
    except (AttributeError, TypeError, ValueError):
        return 0


def _sum_of(records: Iterator[tuple[str, Record]]) -> Record:
    """Shards whose labels all looked like numbers join the others as text, as they would in the whole log."""
    totals: dict[bool, tuple[str, Record]] = {}
    for path, record in records:
        if (is_text := has_text_labels(record.state)) in totals:
            path, record = totals[is_text][0], _added(*totals[is_text], path, record)
        totals[is_text] = path, record
    if len(totals) == 1:
        return totals.popitem()[1][1]
    (text_path, total), (path, numbers) = totals[True], totals[False]
    numeric = labels_in(numbers.state)
    for text in filter(spelling.is_whole, map(str, labels_in(total.state))):
        if (n := int(spelling.number_in(text) or 0)) in numeric and text != str(n):
            raise ValueError(
                f"{text_path} and {path} cannot be merged: one has the text {quoted(text)} and the other the "
                f"number {n}, whose spelling is lost. Report each shard with --text-labels."
            )
    try:
        respelt = numbers.mapped(with_text_labels)
    except ValueError:
        raise ValueError(
            f"{text_path} has text labels, but {path} took the number 1 as its positive class. Report each "
            "shard with --text-labels and the same --pos-label."
        ) from None
    total = _added(text_path, total, path, respelt)
    if numeric:
        note(
            f"{text_path} has text labels, so the numbers of {path} and its like were taken as the text "
            f"{listed([str(n) for n in sorted(numeric)], 3)}. If spelt otherwise, use --text-labels."
        )
    return total


def _added(first_path: str, total: Record, path: str, record: Record) -> Record:
    try:
        if bool(total.monitored) != bool(record.monitored):
            _check_fair(total if total.monitored else record)
        return total.absorb(record)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} does not fit {first_path}. {explained(error)}") from None


def _check_fair(record: Record) -> None:
    """Beside other counts, a monitor's predictions can no longer show that its labels are no fair sample."""
    seen = record.monitored
    if seen is None or seen.predicted is None:
        return
    if doubt := uneven(record.state if seen.labelled is None else seen.labelled, seen.predicted):
        raise ValueError(f"Only one comes from a monitor, and the sum would hide this of it: {doubt}")
