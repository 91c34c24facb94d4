"""Where saved counts came from, so that a sum can tell when two files hold the same rows."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from .accumulator import Accumulator
from .saved import whole
from .seam import describe

# Shorter starts of two logs may be alike by chance, and their digests would give away rows.
_LEAST_READ = 1024
_MOST_READ = 1 << 20


class Origin(NamedTuple):
    """A log, checkpoint or monitor as a run found it. All but the size are digests."""

    place: str  # Its path, and the columns that were read.
    size: int = 0
    stage: str = ""
    outline: str = ""  # Of ever longer starts of a log, so that it only gets longer as the log grows.

    @classmethod
    def of_log(cls, path: str, columns: Sequence[str], dated: bool) -> Self:
        with open(path, "rb") as log:
            size, start = os.fstat(log.fileno()).st_size, log.read(_MOST_READ)
        stage = _digest([_stamp(path, dated), hashlib.sha256(start).hexdigest()])
        return cls(_digest([os.path.realpath(path), columns]), size, stage, _outline(start))

    def holds(self, other: "Origin") -> bool:
        """Whether it is the other, or the other with more rows added."""
        has_grown = self.size > other.size and bool(other.outline) and self.outline.startswith(other.outline)
        return self == other or (self.place == other.place and has_grown)


# Rows that were counted together are a run, named by a digest. Runs that share an origin share rows.
Runs = Mapping[str, tuple[Origin, ...]]


def run_of_files(paths: Iterable[str], state: Accumulator, origins: Iterable[Origin] = ()) -> Runs:
    """The same for a retry over the same files. A pipe is never the same."""
    stamps = sorted(_stamp(path, describe(state).timed) for path in paths)
    return {_digest([stamps, state.to_dict()]): tuple(origins)}


def run_of_stage(source: str, state: Accumulator) -> Runs:
    """Of a checkpoint or a monitor, which goes on counting."""
    return {_digest([source, state.to_dict()]): (Origin(_digest(source)),)}


def runs_in(saved: Mapping[str, Any]) -> Runs:
    return {
        str(id): tuple(Origin(str(p), whole(size), str(s), str(o)) for p, size, s, o in origins)
        for id, origins in saved.get("record", {}).get("runs", {}).items()
    }


def is_file(path: str) -> bool:
    return path != "-" and os.path.isfile(path)


def _outline(start: bytes) -> str:
    """A short digest at each of some lengths, which lie an eighth apart."""
    running, marks, done, end = hashlib.sha256(), [], 0, _LEAST_READ
    while end <= len(start):
        running.update(start[done:end])
        marks.append(running.hexdigest()[:4])
        done, end = end, end + end // 8
    return "".join(marks)


def _stamp(path: str, dated: bool) -> str:
    """Counts without dates may be the same on two days, so then the file's own time tells them apart."""
    if not is_file(path):
        return secrets.token_hex(16)
    status = os.stat(path)
    return f"{os.path.realpath(path)} {status.st_size} {'' if dated else status.st_mtime_ns}"


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]
