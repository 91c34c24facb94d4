"""Saved states, merged one at a time."""

import os
import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import stream_metrics as sm

from .._errors import listed, quoted
from .._inputs.labels import Label
from .._logs import spelling
from .._state.mergeable import Mergeable
from .checkpoint import Checkpoint
from .terminal import explained, note

_BACKUP = re.compile(r"(.+?)(\.[0-9]+)?\.bak")


def check_distinct(paths: Sequence[str]) -> None:
    seen: dict[object, str] = {}
    for path in paths:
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
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        raise ValueError(f"{option} is {path}; name a file in a folder that exists.")
    if os.path.exists(path) and any(os.path.exists(log) and os.path.samefile(log, path) for log in logs):
        raise ValueError(f"{option} is {path}, which is the log itself; name another file.")


def check_is_no_log(path: str, logs: Sequence[str]) -> None:
    """In `--save *.csv`, the shell hands the first log to the option."""
    named_alike = os.path.splitext(path)[1] in {os.path.splitext(log)[1] for log in logs if log != "-"}
    if named_alike and os.path.isfile(path) and os.path.getsize(path) and not looks_like_state(path):
        raise ValueError(f"--save would overwrite {path}, which looks like a log; name another file.")


def without_backups(paths: Sequence[str], output: str | None = None) -> list[str]:
    """A pattern such as `*` also finds what `merge` kept of a file that it replaced."""
    present = {os.path.realpath(path) for path in (*paths, output) if path}
    backups = [
        path
        for path in paths
        if (name := _BACKUP.fullmatch(path))
        and present & {os.path.realpath(name[1]), os.path.realpath(path.removesuffix(".bak"))}
    ]
    if backups and len(backups) < len(paths):
        note(f"Left out {listed(backups, 3)}, as merge's backup. To count one, give it another name.")
        return [path for path in paths if path not in backups]
    return list(paths)


def save_sum(state: Any, output: str, inputs: Sequence[str]) -> None:
    """In `-o *.json`, the shell hands the first shard to the option, so what is there is kept."""
    is_other = os.path.isfile(output) and not any(os.path.samefile(output, path) for path in inputs)
    if not is_other or not os.path.getsize(output):
        return sm.save(state, output)
    backup = f"{output}.bak"
    if looks_like_state(output):
        with suppress(ValueError):
            if sm.load(output) == state:
                return None
    if os.path.lexists(backup):
        os.rename(backup, next(name for i in count(1) if not os.path.lexists(name := f"{output}.{i}.bak")))
    shutil.copy2(output, backup)
    sm.save(state, output)
    return note(f"{output} was not among the inputs, so what it held is kept as {backup}.")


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
    _merge(text_path, total, path, with_text_labels(numbers))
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
    state = Checkpoint(path).read()["state"] if is_checkpoint else sm.load(path, missing="skip")
    if not isinstance(state, Mergeable):
        raise ValueError(
            f"{path} holds a saved {type(state).__name__}, which has no counts to show or merge."
        )
    return state


def looks_like_state(path: str) -> bool:
    """By its first bytes, since it may be a log of any size."""
    with open(path, "rb") as file:
        return re.match(rb'\{"kind":"\w+","version":', file.read(100)) is not None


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
