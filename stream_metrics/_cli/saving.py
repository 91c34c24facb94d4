"""Writing a record without destroying anything, whatever the shell put after the option."""

import os
import re
import shutil
from collections.abc import Sequence
from itertools import count

from .._monitoring.location import is_monitor, is_url, shown
from .._state.files import read_state, write_state
from .._state.record import Record
from .terminal import note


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


def check_target(option: str, path: str | None, read: Sequence[str]) -> None:
    """That a file can be written there. It is asked before the work, so that none is wasted."""
    if path is None:
        return
    if is_monitor(path):
        raise ValueError(f"{option} is {shown(path)}, a database; name a file for the state.")
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        raise ValueError(f"{option} is {path}; name a file in a folder that exists.")
    if os.path.exists(path) and any(os.path.exists(file) and os.path.samefile(file, path) for file in read):
        raise ValueError(f"{option} is {path}, which this run reads; name another file.")


def check_replaceable(option: str, path: str, read: Sequence[str] = ()) -> None:
    """Only an empty file or an accumulator's saved state may be replaced."""
    check_target(option, path, read)
    if os.path.isfile(path) and os.path.getsize(path) and not _holds_counts(path):
        raise ValueError(f"{option} would overwrite {path}, which holds no saved counts; name another file.")


def save_sum(record: Record, output: str, keep_old: bool) -> None:
    """In `-o *.json`, the shell hands the first shard to the option, so rows that would be lost are kept."""
    if keep_old:
        backup = f"{output}.bak"
        if os.path.lexists(backup):
            older = (f"{output}.{i}.bak" for i in count(1))
            os.rename(backup, next(name for name in older if not os.path.lexists(name)))
        shutil.copy2(output, backup)
        note(f"{output} held rows that are not in the sum, so it is kept as {backup}.")
    write_state(record.to_dict(), output)


def _holds_counts(path: str) -> bool:
    with open(path, "rb") as file:  # A log may be too large to parse.
        if not re.match(rb'\s*\{\s*"kind":\s*"\w+",\s*"version":', file.read(200)):
            return False
    try:
        Record.from_dict(read_state(path))
    except ValueError:
        return False
    return True
