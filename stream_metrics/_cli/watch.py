"""A log counted as it grows, with its counts and its position saved as one."""

import codecs
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import stream_metrics as sm

from .._errors import quoted
from .._inputs.times import now
from .._logs.blocks import LONGEST_LINE, TOO_LONG, Lines, check_is_text, decoder, find_layout, plain_line_ends
from .._logs.follow import Source
from .._logs.json_lines import JsonLines
from .._logs.layouts import Csv, count_lines
from .._logs.marks import Mark
from .._logs.rows import Rows
from .._logs.settings import Settings
from .._logs.spelling import folded
from .._state.saved import whole
from .checkpoint import Checkpoint
from .counter import LogCounter
from .guard import Guard
from .models import Taken
from .states import halves, has_text_labels, labels_in
from .terminal import explained, note

_BAD_LINES_SHOWN = 20  # Between two updates.
_TITLE = re.compile(rb"\s*+[^,;\t|{\n]*+\s*+")  # One line of one cell, which may come before the header does.


class Watch(LogCounter):
    """`alarm` holds the arguments of an Alarm, if there is to be one."""

    def __init__(self, name: str, settings: Settings, alarm: dict[str, Any] | None) -> None:
        super().__init__(settings)
        if "\n".encode(settings.encoding or "utf-8").removeprefix(codecs.BOM_UTF8) != b"\n":
            raise ValueError(f"watch cannot follow {settings.encoding}; pipe it through iconv to make UTF-8.")
        self.name, self.guard = name, Guard(alarm, settings) if alarm else None
        self.options = json.loads(
            json.dumps(settings.saved() | {"alarm": alarm, "log": os.path.basename(name)})
        )
        self.layout: Csv | JsonLines | None = None
        self.line, self.bad_lines, self.bad_lines_at_update = 1, 0, 0
        # What the state has gained since it was saved, and its slices and steps pooled. None: not known.
        self._added: Any = None
        self._pooled: Any = None
        self._tracked = self.state

    @property
    def fired(self) -> bool:
        return self.guard is not None and self.guard.alarm.fired

    def refuse(self, message: str) -> None:
        self.bad_lines += 1
        if (new := self.bad_lines - self.bad_lines_at_update) <= _BAD_LINES_SHOWN:
            note(message + " More bad lines are counted but not shown for now." * (new == _BAD_LINES_SHOWN))

    def needs_text(self, rows: Rows) -> bool:
        """Counts cannot be taken back, so the first rows decide: a stray word among numbers is a bad line."""
        if self._spellings["truth"] or halves(self.state)[0]._any_label() is not None:
            return False
        return bool(2 * rows.repeats[rows.with_text()].sum() > rows.repeats[~rows.skipped].sum())

    def apply(self, add: Callable[[Any], None]) -> None:
        """New rows are counted apart, so that saving and showing need not go through the whole state."""
        if self.state is not self._tracked:  # The first rows have settled what the labels are.
            self._tracked, self._added, self._pooled = self.state, None, None
        add(fresh := self.state.empty())
        self.state.merge(fresh)
        if self._added is not None:
            self._added._absorb(fresh)
        if self._pooled is not None:
            self._pooled._absorb(fresh._pooled())

    def counted(self, taken: Taken) -> None:
        if self.guard:
            self.guard.hear(*self.model.answers(taken))

    def advance(self) -> None:
        """End the window at the clock."""
        moment = now()
        for state in (self.state, self._added):
            if state is not None:
                with state._lock:
                    state._advance(moment)

    def pooled(self) -> Any:
        """The state without its slices and steps. It is pooled anew only when rows have left the window."""
        pooled, state = self._pooled, self.state
        if pooled is None or (pooled.n, pooled.skipped) != (state.n, state.skipped):
            self._pooled = self.state._pooled()
        return self._pooled

    def take(self, data: bytes, source: Source) -> None:
        """Count the lines that `source` has just given. Each file has its own header and line numbers."""
        mark, earlier = source.mark, source.marks[: source.marks.index(source.mark) + 1]
        header = next((other.header for other in reversed(earlier) if other.header), None)
        if header is not None and header != self._header:
            self.layout = Csv(header.encode(errors="surrogateescape"), self.settings)
        self.name, self.line = source.name, mark.line
        try:
            self._take(data, source.starts_file)
        except ValueError as error:
            raise ValueError(f"{self.name}: {explained(error)}") from None
        mark.line, mark.header = self.line, self._header

    @property
    def _header(self) -> str | None:
        return self.layout.header.decode(errors="surrogateescape") if isinstance(self.layout, Csv) else None

    def _take(self, data: bytes, starts_file: bool) -> None:
        if starts_file:
            check_is_text(data)
            self.line = 1
        if len(data) > LONGEST_LINE and not data.endswith(b"\n"):
            self.refuse(f"{self.name}, line {self.line}: {TOO_LONG}")
            self.line += 1
            return
        data = decoder(self.settings)(data, final=True)
        data = plain_line_ends(data if data.endswith((b"\n", b"\r")) else data + b"\n")
        if starts_file and re.match(rb'\s*\[\s*\{\s*"', data):
            note(f"{self.name} starts as a JSON array, which only report reads. Write one object a line.")
        done = self._find_layout(data, starts_file)
        self.line += count_lines(data[:done])
        self._count_under_headers(data[done:], starts_file and not done)
        if self.guard:
            self.guard.weigh(halves(self.state)[0]._leaf._pos_label)

    def _find_layout(self, data: bytes, starts_file: bool) -> int:
        """Returns where the rows start."""
        end, may_be_title = 0, self.line < 9 and not (self.settings.delimiter or self.settings.no_header)
        if isinstance(self.layout, JsonLines) and self.layout.guessed:
            self.layout = JsonLines.find(data, self.settings, lambda _: None)
        elif self.layout is None and may_be_title and _TITLE.fullmatch(data):
            if data.strip():
                note(f"{self.name}: left out {quoted(data.decode(errors='replace').strip())}, as no header.")
            end = len(data)
        elif self.layout is None and not data.isspace():
            self.layout, end = find_layout(self.name, data, self.settings, note, growing=True)
        elif starts_file and isinstance(self.layout, Csv):
            with suppress(ValueError):  # Many loggers write no header after a rotation.
                self.layout, _, end = Csv.find(data, self.settings, lines=1)
        return end

    def _count_under_headers(self, data: bytes, starts_file: bool) -> None:
        """Follow a header that moves the columns. One that starts a file and lacks some is an error."""
        wanted, done = set(map(folded, self.settings.columns.values())), 0
        for record, names in self.layout.lines_naming_columns(data) if isinstance(self.layout, Csv) else ():
            assert isinstance(self.layout, Csv)
            if names != self.layout.folded_names and (
                wanted <= set(names) or (starts_file and not record.start())
            ):
                self._count_lines(data[done : record.start()])
                done = record.start()
                # A class may be called what a column is.
                if wanted.intersection(names) - {folded(str(label)) for label in labels_in(self.state)}:
                    note(f"{self.name}, line {self.line}: the header has changed.")
                    self.layout, self.line, done = Csv(record[0], self.settings), self.line + 1, record.end()
        self._count_lines(data[done:])

    def _count_lines(self, data: bytes) -> None:
        if self.layout is not None and data:
            block = Lines(self.name, self.layout, data, self.line)
            # An alarm needs the rows in order.
            self.count(block, None if self.guard else block.grouped)
        self.line += count_lines(data)

    def save(self, checkpoint: Checkpoint, marks: list[Mark]) -> None:
        layout = self.layout
        *earlier, position = map(asdict, marks or [Mark()])
        saved = {
            "options": self.options,
            "position": position,
            "earlier": earlier,
            "header": self._header,
            "keys": layout.pointers if isinstance(layout, JsonLines) else None,
            "keys_guessed": isinstance(layout, JsonLines) and layout.guessed,
            "bad_lines": self.bad_lines,
            "alarm": self.guard and self.guard.alarm.to_dict(),
        }
        checkpoint.write(saved, self.state, self._added if self.state is self._tracked else None)
        self._added = self.state.empty()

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

    def _restore(self, saved: dict[str, Any], same_alarm: bool) -> None:
        self.state, self.bad_lines = saved["state"], whole(saved["bad_lines"])
        self.bad_lines_at_update, self._tracked, self._added = self.bad_lines, self.state, self.state.empty()
        self.as_text |= has_text_labels(self.state)
        if saved["header"] is not None:
            self.layout = Csv(saved["header"].encode(errors="surrogateescape"), self.settings)
        elif saved["keys"] is not None:
            pointers = {role: saved["keys"][role] for role in self.settings.columns}
            self.layout = JsonLines(pointers, self.settings, saved["keys_guessed"])
        if same_alarm and self.guard:
            self.guard.alarm = sm.from_dict(saved["alarm"])


def _marks_in(saved: dict[str, Any], path: str) -> list[Mark]:
    if saved["checkpoint"] == 1:
        added = {"line": saved["line"], "header": saved["header"], "modified": os.stat(path).st_mtime_ns}
        return [Mark.checked(saved["position"] | added)]
    return [Mark.checked(mark) for mark in (*saved["earlier"], saved["position"])]
