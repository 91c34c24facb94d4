"""A log counted as it grows, with its counts and its position saved as one."""

import json
import os
import secrets
from dataclasses import asdict, replace
from typing import Any

import numpy as np

import stream_metrics as sm

from .._errors import quoted
from .._inputs.batch import Batch
from .._inputs.times import now
from .._logs.duck import Database
from .._logs.follow import Stream
from .._logs.growing import GrowingLog
from .._logs.json_lines import JsonLines
from .._logs.marks import Mark
from .._logs.rows import Rows
from .._logs.settings import Settings
from .._logs.spelling import folded
from .._state.accumulator import Accumulator
from .._state.record import LeftOut
from .._state.saved import whole
from .._state.seam import seam
from .checkpoint import Checkpoint, Fields
from .counter import LogCounter
from .guard import Guard
from .model import Columns
from .terminal import explained, note
from .text_labels import has_text_labels, labels_in

_BAD_LINES_SHOWN = 20  # Between two updates.


class Watch(LogCounter):
    """`alarm` holds the arguments of an Alarm, if there is to be one."""

    goes_on = True

    def __init__(
        self, name: str, settings: Settings, alarm: dict[str, Any] | None, database: Database
    ) -> None:
        super().__init__(settings)
        self.log, self.guard = GrowingLog(settings, database, note), Guard(alarm, settings) if alarm else None
        options = settings.saved() | {"alarm": alarm, "log": os.path.basename(name)}
        self.options, self._id = json.loads(json.dumps(options)), secrets.token_hex(16)
        self.bad_lines, self.bad_lines_at_update = 0, 0

    def start(self, states: dict[str, Accumulator]) -> None:
        super().start(states)
        # So that saving and showing need not go through all the counts: what each state has gained since it
        # was saved, if it has been, and the state without its slices and steps.
        self._added: dict[str, Accumulator] = {}
        self._pooled: Accumulator | None = None

    @property
    def fired(self) -> bool:
        return self.guard is not None and self.guard.alarm.fired

    def take(self, data: bytes, stream: Stream) -> None:
        """Count the lines that `stream` has just given."""
        try:
            for table in self.log.tables(data, stream, set(map(folded, self.labels.truths))):
                self.count(table)
        except ValueError as error:
            raise ValueError(f"{stream.name}: {explained(error)}") from None
        for place, reason in sorted(self.log.faults):
            self.bad_lines += 1
            if (new := self.bad_lines - self.bad_lines_at_update) < _BAD_LINES_SHOWN:
                note(f"{place}: {reason}")
            elif new == _BAD_LINES_SHOWN:
                note(f"{place}: {reason} More bad lines are counted but not shown for now.")
        self.log.faults.clear()

    def refuse(self, rows: Rows) -> None:
        self.log.faults += [
            (rows.lot.places(row)[0], rows.reasons[row]) for row in np.flatnonzero(~rows.fit).tolist()
        ]

    def add(self, name: str, batch: Batch) -> None:
        super().add(name, batch)
        if self._added:
            seam(self._added[name]).add_batch(batch, capped=False)
        if name == "state" and self._pooled is not None:
            seam(self._pooled).add_batch(
                replace(batch, at=None, by={}, paths=None, source=None), capped=False
            )

    def hear(self, rows: Rows, columns: Columns) -> None:
        if self.guard:
            self.guard.hear(rows, columns)

    def advance(self) -> None:
        """End the window at the clock."""
        moment = now()
        for state in (*self.states.values(), *self._added.values()):
            seam(state).advance(moment)

    def pooled(self) -> Accumulator:
        """It is pooled anew only when rows have left the window."""
        pooled, state = self._pooled, self.state
        if pooled is None or (pooled.n, pooled.skipped) != (state.n, state.skipped):
            pooled = self._pooled = state.pooled()
        return pooled

    def save(self, checkpoint: Checkpoint, marks: list[Mark]) -> None:
        layout = self.log.layout
        *earlier, position = map(asdict, marks or [Mark()])
        fields = {
            "id": self._id,
            "options": self.options,
            "position": position,
            "earlier": earlier,
            "header": self.log.header,
            "keys": layout.pointers if isinstance(layout, JsonLines) else None,
            "keys_guessed": isinstance(layout, JsonLines) and layout.guessed,
            "two_models": self.model.compares_scores,
            "bad_lines": self.bad_lines,
            "left_out": self.left_out._asdict(),
            "coverage": dict(self.coverage),
            "alarm": self.guard and self.guard.alarm.to_dict(),
        }
        checkpoint.write(fields, self.states, self._added)
        self._added = {name: state.empty() for name, state in self.states.items()}

    def resume(self, checkpoint: Checkpoint) -> list[Mark]:
        if not os.path.exists(path := checkpoint.path):
            return []
        saved = checkpoint.read()
        try:
            before = saved["options"]
            changed = [name for name in self.options | before if before.get(name) != self.options.get(name)]
            if set(changed) <= {"alarm"}:
                self._restore(saved, same_alarm=not changed)
                return _marks_in(saved, path)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged ({error}). Restore it, or name a new checkpoint.") from None
        name = next(name for name in changed if name != "alarm")
        option = {"log": "the log", "classes": "--class"}.get(name, f"--{name.replace('_', '-')}")
        made = f"with {option} {quoted(before[name])}" if name in before else f"without {option}"
        raise ValueError(f"{path} was made {made}. Give the same, or name a new checkpoint.")

    def _restore(self, saved: Fields, same_alarm: bool) -> None:
        self.start(self.states | {name: saved[name] for name in self.states if name in saved})
        self._added = {name: state.empty() for name, state in self.states.items()}
        self._id, self.left_out = saved["id"], LeftOut(**saved["left_out"])
        self.coverage.update(saved["coverage"])
        self.bad_lines = self.bad_lines_at_update = whole(saved["bad_lines"])
        if self.state.n:
            self.labels.resume(labels_in(self.state), has_text_labels(self.state))
            self.model.settle(lambda: not saved.get("two_models"))
        for path in seam(self.state).counts().paths:
            step, *keys = path if self.settings.every else (0, *path)
            self.slices.setdefault(step, set()).add(tuple(keys))
        self.log.header = saved["header"]
        if saved["keys"] is not None:
            pointers = {role: saved["keys"][role] for role in self.settings.columns}
            self.log.layout = JsonLines(pointers, self.settings, saved["keys_guessed"])
        if same_alarm and self.guard:
            self.guard.alarm = sm.from_dict(saved["alarm"])


def _marks_in(saved: Fields, path: str) -> list[Mark]:
    if saved["checkpoint"] == 1:
        added = {"line": saved["line"], "header": saved["header"], "modified": os.stat(path).st_mtime_ns}
        return [Mark.checked(saved["position"] | added)]
    return [Mark.checked(mark) for mark in (*saved["earlier"], saved["position"])]
