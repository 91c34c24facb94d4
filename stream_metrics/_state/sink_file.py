"""Counts in a file beside the last batch of each stream that they hold, so that a replay counts once."""

import json
import os
from pathlib import Path
from typing import Any

from .._errors import quoted, warn
from .accumulator import Accumulator
from .files import write_atomically
from .saved import from_dict, whole

_VERSION = 1


class SinkFile:
    def __init__(self, path: str | os.PathLike[str], template: Accumulator) -> None:
        self._path, self._template = Path(path).absolute(), template
        if "://" in str(path) or not self._path.parent.is_dir():
            raise ValueError(
                f"path is {quoted(str(path))}; name a file in a folder that exists on the driver."
            )
        self.read()  # Another template is refused now, and not at the first batch.

    def read(self) -> tuple[Any, dict[str, int]]:
        """The counts, and the number of the last batch of each stream."""
        if not self._path.exists():
            return self._template.empty(), {}
        try:
            saved = json.loads(self._path.read_bytes())
            if saved["sink"] != _VERSION:
                raise ValueError(f"its version is {quoted(saved['sink'])}, so upgrade stream_metrics")
            batches = {stream: whole(number) for stream, number in saved["batches"].items()}
            counts = from_dict(saved["state"], self._template._missing)
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise ValueError(
                f"{self._path} is no sink's file ({error}). Restore it, or name a new one."
            ) from None
        return self._template.empty().merge(counts), batches

    def add(self, stream: str, number: int, counts: Accumulator) -> None:
        import fcntl  # Windows has none, and `accumulate` needs none.

        # Several streams may share the file, and each replaces it whole.
        with open(self._path.with_name(f".{self._path.name}.lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            total, batches = self.read()
            if number > (last := batches.get(stream, -1)):
                saved = {"sink": _VERSION, "batches": batches | {stream: number}}
                write_atomically(
                    self._path, json.dumps(saved | {"state": total.merge(counts).to_dict()}) + "\n"
                )
            elif number < last:  # Only the last batch is ever replayed, unless the checkpoint went back.
                warn(f"Batch {number} is left out, since {self._path} holds this stream up to batch {last}.")
