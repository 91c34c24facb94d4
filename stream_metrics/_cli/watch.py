"""A log counted as it grows, with its counts and its position saved as one."""

import codecs
import json
import os
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import stream_metrics as sm

from .._accumulators.files import write_atomically
from .._accumulators.saved import whole
from .._counting.errors import quoted
from .._counting.labels import default_positive
from .follow import Position
from .layouts import Csv, JsonLines, count_lines
from .logs import LONGEST_LINE, TOO_LONG, Lines, check_is_text, find_layout, plain_line_ends
from .rows import Rows
from .settings import Settings
from .states import CHECKPOINT_VERSION, halves, has_text_labels, read_checkpoint
from .tally import Tally
from .terminal import note

_BAD_LINES_SHOWN = 20  # Between two updates.


class Watch(Tally):
    """`alarm` holds the arguments of an Alarm, if there is to be one."""

    def __init__(self, name: str, settings: Settings, alarm: dict[str, Any] | None) -> None:
        super().__init__(settings)
        if "\n".encode(settings.encoding or "utf-8").removeprefix(codecs.BOM_UTF8) != b"\n":
            raise ValueError(f"watch cannot follow {settings.encoding}; pipe it through iconv to make UTF-8.")
        if alarm and (settings.weight or not settings.pred):
            raise ValueError("--alarm needs --pred, and rows without --weight.")
        self.name, self.alarm_options = name, alarm
        self.alarm: Any = sm.Alarm(**alarm) if alarm else None
        self.options = json.loads(json.dumps(asdict(settings) | {"alarm": alarm}))
        self.layout: Csv | JsonLines | None = None
        self.line, self.bad_lines, self.bad_lines_at_update = 1, 0, 0
        self._unheard: list[tuple[Any, Any]] = []

    @property
    def fired(self) -> bool:
        return self.alarm is not None and self.alarm.fired

    def refuse(self, message: str) -> None:
        self.bad_lines += 1
        if (new := self.bad_lines - self.bad_lines_at_update) <= _BAD_LINES_SHOWN:
            note(message + " More bad lines are counted but not shown for now." * (new == _BAD_LINES_SHOWN))

    def needs_text(self, rows: Rows) -> bool:
        """Counts cannot be taken back, so the first rows decide: a stray word among numbers is a bad line."""
        if self._spellings["truth"] or halves(self.state)[0]._any_label() is not None:
            return False
        return bool(2 * rows.repeats[rows.with_text()].sum() > rows.repeats[~rows.skipped].sum())

    def counted(self, truth: Any, pred: Any) -> None:
        if self.alarm is not None and not self.fired:
            self._unheard += zip(truth.tolist(), pred.tolist(), strict=True)

    def take(self, data: bytes, starts_file: bool) -> None:
        if starts_file:
            check_is_text(data)
            data, self.line = data.removeprefix(codecs.BOM_UTF8), 1
        if len(data) > LONGEST_LINE and not data.endswith(b"\n"):
            self.refuse(f"{self.name}, line {self.line}: {TOO_LONG}")
            self.line += 1
            return
        if self.settings.encoding:
            data = data.decode(self.settings.encoding, "surrogateescape").encode(errors="surrogatepass")
        data, end = plain_line_ends(data if data.endswith((b"\n", b"\r")) else data + b"\n"), 0
        if self.layout is None and not data.isspace():
            self.layout, end = find_layout(self.name, data, self.settings, note, growing=True)
        elif starts_file and isinstance(self.layout, Csv):
            with suppress(ValueError):  # Many loggers write no header after a rotation.
                self.layout, _, end = Csv.find(data, self.settings, lines=1)
        if self.layout is not None:
            block = Lines(self.name, self.layout, data[end:], self.line + count_lines(data[:end]))
            self.count(
                block, None if self.alarm_options else block.grouped
            )  # An alarm needs the rows in order.
        self.line += count_lines(data)
        self._tell_alarm()

    def _tell_alarm(self) -> None:
        """Row by row, since the alarm ignores the order within a batch."""
        pairs, self._unheard = self._unheard, []
        if pairs and self.alarm_options and not self.alarm._labels:
            # Settled with the first rows, so that a stray third label later leaves the alarm as it is.
            if (positive := halves(self.state)[0]._leaf._pos_label) is None:
                positive = default_positive({truth for truth, _ in pairs})
            self.alarm = sm.Alarm(**self.alarm_options, pos_label=positive)
        for truth, pred in pairs:
            self.alarm.update(truth, pred)

    def save(self, path: str, position: Position) -> None:
        layout = self.layout
        saved = {
            "checkpoint": CHECKPOINT_VERSION,
            "options": self.options,
            "position": asdict(position),
            "header": layout.header.decode(errors="surrogateescape") if isinstance(layout, Csv) else None,
            "keys": layout.pointers if isinstance(layout, JsonLines) else None,
            "line": self.line,
            "bad_lines": self.bad_lines,
            "alarm": None if self.alarm is None else self.alarm.to_dict(),
            "state": self.state.to_dict(),
        }
        write_atomically(path, json.dumps(saved, separators=(",", ":")) + "\n")

    def resume(self, path: str | None) -> Position:
        if path is None or not os.path.exists(path):
            return Position()
        saved = read_checkpoint(path)
        try:
            before, position = saved["options"], Position(**saved["position"])
            changed = [name for name, value in self.options.items() if before.get(name, value) != value]
            if set(changed) <= {"alarm"}:
                self._restore(saved, same_alarm=not changed)
                position.offset = whole(position.offset)
                return position
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged ({error}). Restore it, or name a new checkpoint.") from None
        option = f"--{changed[0].replace('_', '-')} {quoted(before[changed[0]])}"
        raise ValueError(f"{path} was made with {option}. Give the same options, or name a new checkpoint.")

    def _restore(self, saved: dict[str, Any], same_alarm: bool) -> None:
        self.state, self.line, self.bad_lines = (
            saved["state"],
            whole(saved["line"]),
            whole(saved["bad_lines"]),
        )
        self.bad_lines_at_update = self.bad_lines
        self.as_text |= has_text_labels(self.state)
        if saved["header"] is not None:
            self.layout = Csv(saved["header"].encode(errors="surrogateescape"), self.settings)
        elif saved["keys"] is not None:
            self.layout = JsonLines(
                {role: saved["keys"][role] for role in self.settings.columns}, self.settings
            )
        if same_alarm and saved["alarm"]:
            self.alarm = sm.from_dict(saved["alarm"])
