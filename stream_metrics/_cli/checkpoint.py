"""The checkpoint of `watch`: a line of JSON with the whole state, then a line for what each update added."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any

import stream_metrics as sm

from .._errors import quoted
from .._state.accumulator import Accumulator
from .._state.files import write_atomically
from .._state.record import LeftOut, Record
from .._state.runs import run_of_stage
from .._state.saved import whole
from .._state.seam import seam

VERSION = 3
SMALL = 1 << 16  # Up to this size, the file is written whole and stays one JSON document.
MOST_UPDATES = 500  # They are read one by one when the file is opened.

# Where an update has what each state gained.
_ADDED = {"state": "added", "unlabelled": "added_unlabelled"}

Fields = dict[str, Any]
States = Mapping[str, Accumulator]


def record_of(states: States, left_out: LeftOut, coverage: Mapping[str, int]) -> Record:
    """Where every row has its truth, there is nothing to say about coverage."""
    if not coverage.get("pending"):
        return Record(states["state"], left_out)
    return Record(states["state"], left_out, states.get("unlabelled"), dict(coverage))


class Checkpoint:
    """It is written anew once the updates outweigh the first line, so that the cost follows what changed."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._fields: Fields = {}
        self._whole_size, self._updates = 0, 0
        self._left_as: tuple[int, int, int] | None = None

    def read(self) -> Fields:
        """The fields as of the last update that is whole, with the accumulators "state" and "unlabelled"."""
        with open(self.path, "rb") as file:
            status, data = os.fstat(file.fileno()), file.read()
        try:
            first, end = json.JSONDecoder().raw_decode(text := data.decode())
            fields = dict(first)
            if fields["checkpoint"] not in range(1, VERSION + 1):
                raise ValueError(f"its version is {quoted(fields['checkpoint'])}; upgrade stream_metrics")
            states = {name: sm.from_dict(fields.pop(name), "skip") for name in _ADDED if name in fields}
            self._whole_size = size = text.find("\n", end) + 1 or len(text)
            # What follows the last line end was cut off by a crash, together with its position in the log.
            for line in takewhile(str.strip, text[size:].split("\n")[:-1]):
                update = dict(json.loads(line))
                if update.pop("at") != size:  # Two processes added the same rows at once.
                    break
                for name, state in states.items():
                    seam(state).absorb(sm.from_dict(update.pop(_ADDED[name]), "skip"))
                fields, size, self._updates = fields | update, size + len(line) + 1, self._updates + 1
            # Versions 1 and 2 kept no reason for skipping a row.
            lacking = {
                "id": os.path.realpath(self.path),
                "left_out": {"unexplained": states["state"].skipped},
            }
            fields = lacking | {"coverage": {}} | fields
            for tally in (*LeftOut(**fields["left_out"]), *fields["coverage"].values()):
                whole(tally)
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise ValueError(
                f"{self.path} cannot be read as a checkpoint ({error}). Restore it, or name a new one."
            ) from None
        if fields["checkpoint"] == VERSION and size == status.st_size:
            self._fields, self._left_as = fields, _stamp(status)
        return fields | states

    def record(self) -> Record:
        saved = self.read()
        record = record_of(saved, LeftOut(**saved["left_out"]), saved["coverage"])
        return replace(record, runs=run_of_stage(saved["id"], record.state))

    def write(self, fields: Fields, states: States, added: States) -> None:
        """`added` is what each state has gained since it was last read or written, or empty if not known."""
        if not (added and self._append(fields, added)):
            counts = {name: state.to_dict() for name, state in states.items()}
            text = _line({"checkpoint": VERSION, **fields, **counts})
            write_atomically(self.path, text)
            status = os.stat(self.path)
            self._whole_size, self._updates = len(text), 0
            self._left_as = _stamp(status) if status.st_size == len(text) else None
        self._fields = fields

    def _append(self, fields: Fields, added: States) -> bool:
        if self._left_as is None or self._whole_size <= SMALL or self._updates >= MOST_UPDATES:
            return False
        if (size := self._left_as[0]) > 2 * self._whole_size:
            return False
        changed = {name: value for name, value in fields.items() if self._fields.get(name) != value}
        counts = {_ADDED[name]: state.to_dict() for name, state in added.items()}
        line = _line({"at": size, **changed, **counts}).encode()
        # After a failure the file is written anew, and a lasting fault is reported then.
        with suppress(OSError), open(os.open(self.path, os.O_WRONLY | os.O_APPEND), "ab") as file:
            if _stamp(os.fstat(file.fileno())) == self._left_as:
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
                self._left_as = (size + len(line), *_stamp(os.fstat(file.fileno()))[1:])
                self._updates += 1
                return True
        return False


def _line(fields: Fields) -> str:
    return json.dumps(fields, separators=(",", ":")) + "\n"


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    """By which to see that another process has written the file."""
    return status.st_size, status.st_ino, status.st_mtime_ns
