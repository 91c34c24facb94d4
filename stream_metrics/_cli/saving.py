"""Writing a state without destroying a file that the shell put after the option."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import stream_metrics as sm

from .._errors import listed
from .terminal import note

_BACKUP = re.compile(r"(.+?)(\.[0-9]+)?\.bak")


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
    is_other = os.path.isfile(output) and not any(
        os.path.samefile(output, path) for path in filter(os.path.exists, inputs)
    )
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


def looks_like_state(path: str) -> bool:
    """By its first bytes, since it may be a log of any size."""
    with open(path, "rb") as file:
        return re.match(rb'\{"kind":"\w+","version":', file.read(100)) is not None
