"""New whole lines from a growing file, through rotation and truncation, or from a pipe."""

import os
import queue
import sys
import threading
import time
from collections.abc import Sequence

from .marks import Mark
from .rotated import SAMPLE, File, Moved, digest_of
from .source import LONGEST_LINE, Note
from .tracker import Tracker

READ_BYTES = 1 << 20
HOLD_SECONDS = 300  # For a writer that is slow to reopen. Any longer would keep a removed file's disk space.


class Stream:
    """`read` gives each line once, and sets `ended` if there are no more for now.

    The lines come from the file `name`, whose `mark` is one of `marks`.
    """

    def __init__(self, name: str, marks: list[Mark]) -> None:
        self.name, self.marks, self.mark = name, marks, marks[-1] if marks else Mark()
        self.ended, self.starts_file, self.waiting = False, False, b""

    def read(self) -> bytes:
        raise NotImplementedError

    @property
    def is_idle(self) -> bool:
        """Whether to wait, after a read that gave nothing."""
        return self.ended

    def close(self) -> None:
        """Let go of the files."""

    def _take(self, data: bytes, end: int) -> bytes:
        lines, mark = data[:end], self.mark
        self.starts_file = mark.offset == 0
        mark.offset += end
        rest_of_long_line, mark.in_long_line = mark.in_long_line, _is_long_line(mark, lines)
        return lines.partition(b"\n")[2] if rest_of_long_line else lines


def line_end(data: bytes) -> int:
    """The length up to the last line end. A last carriage return may be half of one."""
    return data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1


def whole_rows(data: bytes) -> int:
    """The length up to the last line end that lies outside quotes, as far as counting them can tell."""
    last = end = line_end(data)
    odd = b'"' in data and data.count(b'"', 0, end) % 2
    while odd and (quote := data.rfind(b'"', 0, end)) >= 0:
        start = data.rfind(b"\n", 0, quote) + 1
        odd ^= data.count(b'"', start, end) % 2
        end = start
    return end or last


def _is_long_line(mark: Mark, data: bytes) -> bool:
    return (mark.in_long_line or len(data) > LONGEST_LINE) and not line_end(data)


def _end_of_rows(mark: Mark, data: bytes, more: bool) -> int:
    # With more to come, a line end inside quotes is no place to stop. Otherwise it may never be closed.
    return len(data) if _is_long_line(mark, data) else whole_rows(data) if more else line_end(data)


class Pipe(Stream):
    def __init__(self, path: str, name: str, marks: list[Mark]) -> None:
        last = marks[-1] if marks else Mark()
        super().__init__(name, [Mark(line=last.line, header=last.header)])
        self._chunks: queue.Queue[bytes] = queue.Queue(maxsize=64)
        self._descriptor = sys.stdin.fileno() if path == "-" else os.open(path, os.O_RDONLY)
        threading.Thread(target=self._pump, daemon=True).start()

    @property
    def is_idle(self) -> bool:
        return self._chunks.empty()

    def _pump(self) -> None:
        try:
            while chunk := os.read(self._descriptor, READ_BYTES):
                self._chunks.put(chunk)
        finally:
            self._chunks.put(b"")

    def read(self) -> bytes:
        chunks = [self._chunks.get() for _ in range(self._chunks.qsize())]
        self.ended = b"" in chunks
        data = self.waiting + b"".join(chunks)
        end = len(data) if self.ended else _end_of_rows(self.mark, data, len(data) >= READ_BYTES)
        self.waiting = data[end:]
        return self._take(data, end)


class GrowingFile(Stream):
    """Reads in rounds, each file to its end and the oldest first, so that late lines are found too."""

    def __init__(self, path: str, marks: list[Mark], folders: Sequence[str], note: Note) -> None:
        super().__init__(path, marks)
        self._tracker, self._note = Tracker(path, marks, folders, note), note
        self._done: set[Mark] = set()  # in this round

    def close(self) -> None:
        self._tracker.close()

    def read(self) -> bytes:
        self.ended = False
        try:
            if mark := self._next():
                return self._read(mark, self._tracker.followed[mark])
            self._tracker.look()
            if self._next() is None:
                self.ended, self._done = True, set()
        except Moved:
            self._tracker.forget()
        return b""

    def _next(self) -> Mark | None:
        for mark, file in self._tracker.followed.items():
            may_have_more = file.held or file.is_log or file.packed or file.length > mark.offset
            if may_have_more and not mark.packed and mark not in self._done:
                return mark
        return None

    def _read(self, mark: Mark, file: File) -> bytes:
        modified, back = os.fstat(file.hold().fileno()).st_mtime_ns, min(mark.offset, SAMPLE)
        # Ask before reading: once the writer has moved on, what is read next is all that there will be.
        is_left = bool(file.packed) or self._tracker.has_rows_after(mark)
        for size in (READ_BYTES, LONGEST_LINE + 1):
            text = file.read(mark.offset - back, back + size)
            data, more = text[back:], len(text) == back + size
            if not more or line_end(data):
                break
        # After a truncation, a writer that does not append leaves a hole of zeros.
        hole = len(data) - len(data.lstrip(b"\0"))
        end = hole or (len(data) if is_left and not more else _end_of_rows(mark, data, more))
        size = min(mark.offset + end, SAMPLE)
        digest = digest_of(file.head[:size], text[back + end - size : back + end])
        # Look after reading, so that any copy made before these lines were written is known as a copy.
        self._tracker.look()
        if self._tracker.followed.get(mark) is not file:
            return b""
        if not (file.packed or (mark.is_in(file) and file.digest(mark.offset + end) == digest)):
            raise Moved
        self.name, self.mark = file.path, mark
        lines = self._take(data, end)
        mark.digest, mark.finished = digest if end else mark.digest, not (more or hole)
        if mark.finished:
            mark.modified, mark.packed = modified, file.packed
            self.waiting = data[end:] if file.is_log else self.waiting
            self._finish(mark, file, lines)
        return b"" if hole else lines

    def _finish(self, mark: Mark, file: File, lines: bytes) -> None:
        self._done.add(mark)
        if lines.strip() and not lines.endswith((b"\n", b"\r")) and not mark.in_long_line:
            self._note(f"The last line of {file.path} has no line end, and is taken as a whole row.")
        if file.fault:
            self._note(f"Cannot read {file.path} to its end: {file.fault}. Its other rows are not counted.")
        if lines or file.is_log or not file.last_used:
            file.last_used = time.monotonic()
        if file.packed or (not file.is_log and time.monotonic() > file.last_used + HOLD_SECONDS):
            file.close()
            self._tracker.forget()
