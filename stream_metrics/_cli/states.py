"""Saved states, merged one at a time."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any

import stream_metrics as sm

from .._errors import listed, quoted
from .._inputs.labels import Label
from .._logs import spelling
from .._monitoring.location import is_monitor, is_url, shown
from .._monitoring.store import Reading
from .._state.mergeable import Mergeable
from .checkpoint import Checkpoint
from .terminal import explained, note

_LOG_NAME = re.compile(r"\.(csv|tsv|jsonl|ndjson|parquet|xlsx)(\.gz)?$", re.IGNORECASE)


def check_distinct(paths: Sequence[str]) -> None:
    seen: dict[object, str] = {}
    for path in paths:
        if is_url(path) and not os.path.exists(path):
            raise ValueError("A log cannot be a URL. Download it into a pipe, and give - as the log.")
        status = os.fstat(0) if path == "-" else os.stat(path)
        if (identity := (status.st_dev, status.st_ino)) in seen:
            raise ValueError(
                f"{seen[identity]} and {path} are one file, which would count twice; name it once."
            )
        seen[identity] = path


def check_target(option: str, path: str | None, logs: list[str]) -> None:
    """Before the work, so that none is wasted."""
    if path is None:
        return
    if is_monitor(path):
        raise ValueError(f"{option} is {shown(path)}, a database; name a file for the state.")
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        raise ValueError(f"{option} is {path}; name a file in a folder that exists.")
    if os.path.exists(path) and any(os.path.exists(log) and os.path.samefile(log, path) for log in logs):
        raise ValueError(f"{option} is {path}, which is the log itself; name another file.")


def read_monitor(paths: Sequence[str], name: str | None) -> Reading | None:
    """None unless the paths are a monitor's file or URL."""
    if not (monitors := list(filter(is_monitor, paths))):
        if name is not None:
            raise ValueError("--name chooses among the monitors of a database; give its file or URL.")
        return None
    if len(paths) > 1:
        raise ValueError(f"{shown(monitors[0])} is a monitor; give it alone, or save its counts with merge.")
    monitor: sm.Monitor[Any] = sm.Monitor(monitors[0], name=name)
    with monitor:
        return monitor._read()


def counts_in(paths: Sequence[str], name: str | None = None) -> Any:
    reading = read_monitor(paths, name)
    return merge_files(paths) if reading is None else reading.snapshot


def read_reference(path: str | None, assume: str | None) -> Any:
    if assume is not None and path is None:
        raise ValueError("--assume estimates from labelled rows; name their saved state as --reference.")
    return None if path is None else counts_in([path])


def spelt_alike(first: Any, second: Any) -> tuple[Any, Any]:
    """Both with text labels, if either has them."""
    if has_text_labels(first) == has_text_labels(second):
        return first, second
    return with_text_labels(first), with_text_labels(second)


def check_same_rows_count(first: Any, second: Any) -> None:
    """Misses in one state that are skipped in the other would pass for a change in the model."""
    lenient = [state for state in (first, second) if miss_label_in(state) != spelling.NO_ANSWER]
    if len(lenient) == 1 and halves(lenient[0])[0].skipped:
        raise ValueError(
            "One state counts rows without an answer as wrong, and the other has skipped rows; count both "
            "with the same --unanswered."
        )


def merge_files(paths: Sequence[str]) -> Any:
    check_distinct(paths)
    total = _sum_of(paths)
    if len(paths) > 1 and has_text_labels(total):
        words = sorted(filter(spelling.is_text, labels_in(total)))  # The codes 25.01 and 250.1 are no slip.
        if remark := spelling.remark_on_alike(words):
            note(remark)
    return total


def _sum_of(paths: Sequence[str]) -> Any:
    """Shards whose labels all looked like numbers join the others as text, as they would in the whole log."""
    totals: dict[bool, tuple[str, Any]] = {}
    for path in paths:
        state = _load(path)
        if (kind := has_text_labels(state)) in totals:
            _merge(*totals[kind], path, state)
        else:
            totals[kind] = path, state
    if len(totals) == 1:
        return totals.popitem()[1][1]
    (text_path, total), (path, numbers) = totals[True], totals[False]
    numeric = labels_in(numbers)
    for text in labels_in(total):
        if (
            spelling.is_whole(text)
            and (n := int(spelling.number_in(text) or 0)) in numeric
            and text != str(n)
        ):
            raise ValueError(
                f"{text_path} and {path} cannot be merged: one has the text {quoted(text)} and the other the "
                f"number {n}, whose spelling is lost. Report each shard with --text-labels."
            )
    try:
        respelt = with_text_labels(numbers)
    except ValueError:
        raise ValueError(
            f"{text_path} has text labels, but {path} took the number 1 as its positive class. Report each "
            "shard with --text-labels and the same --pos-label."
        ) from None
    _merge(text_path, total, path, respelt)
    if numeric:
        note(
            f"{text_path} has text labels, so the numbers of {path} and its like were taken as the text "
            f"{listed([str(n) for n in sorted(numeric)], 3)}. If spelt otherwise, use --text-labels."
        )
    return total


def _load(path: str) -> Any:
    is_checkpoint = False
    if os.path.isfile(path):  # A pipe can be read only once.
        with open(path, "rb") as file:
            is_checkpoint = b'"checkpoint"' in file.read(20)
    try:
        state = Checkpoint(path).read()["state"] if is_checkpoint else sm.load(path, missing="skip")
    except ValueError as error:
        if not _LOG_NAME.search(path):
            raise
        raise ValueError(f"{error} If it is a log, count it first, with report --save.") from None
    if not isinstance(state, Mergeable):
        raise ValueError(
            f"{path} holds a saved {type(state).__name__}, which has no counts to show or merge."
        )
    return state


def _merge(first_path: str, total: Any, path: str, state: Any) -> None:
    try:
        total.merge(state)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} does not fit {first_path}. {explained(error)}") from None


def halves(state: Any) -> list[Any]:
    return [state.matrix, state.scores] if isinstance(state, sm.Evaluation) else [state]


def rows_taken(state: Any) -> int:
    return int(halves(state)[0]._rows)


def labels_in(state: Any) -> set[Any]:
    return {label for half in halves(state) for _, leaf in half._leaves() for label in leaf.labels}


def has_text_labels(state: Any) -> bool:
    half = halves(state)[0]
    label = half._any_label()
    return isinstance(getattr(half._leaf, "_pos_label", None) if label is None else label, str)


def miss_label_in(state: Any) -> Any:
    return halves(state)[0]._leaf._settings().get("unanswered")


def with_text_labels(state: Any) -> Any:
    return relabelled(state, str)


def relabelled(state: Any, rename: Callable[[Any], Label]) -> Any:
    def respelt(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: respelt(inner, name) for name, inner in value.items()}
        if isinstance(value, list):
            return [respelt(inner, key) for inner in value]
        return rename(value) if key in ("labels", "pos_label") and value is not None else value

    # Not through from_dict, which expects the labels in order: as text, 10 comes before 2.
    twin = sm.from_dict(respelt(state.empty().to_dict()), missing="skip")
    twin._restore(respelt(state._counts()))
    return twin
