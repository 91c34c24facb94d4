"""New whole lines from a growing file, through rotation and truncation, or from a pipe."""

import hashlib
import os
import queue
import re
import sys
import threading
from dataclasses import dataclass
from typing import BinaryIO

from .._logs.blocks import LONGEST_LINE, line_end, whole_rows
from .terminal import note

READ_BYTES = 1 << 20
_SAMPLE = 2048


@dataclass
class Position:
    """How far a file has been counted, and how to know that file again."""

    inode: int = 0
    offset: int = 0
    digest: str = ""
    in_long_line: bool = False


def _digest(file: BinaryIO, offset: int) -> str:
    """Of the first and the last bytes before `offset`."""
    digest, size = hashlib.sha256(), min(offset, _SAMPLE)
    for start in (0, offset - size):
        file.seek(start)
        digest.update(file.read(size))
    return digest.hexdigest()


class Source:
    """`read` gives each line once, and sets `ended` if there are no more for now."""

    def __init__(self, position: Position) -> None:
        self.position, self.ended, self.starts_file = position, False, False
        self.waiting = b""

    def _take(self, chunk: bytes, last: bool) -> bytes:
        data, position = self.waiting + chunk, self.position
        # With more to come, a line end inside quotes is no place to stop. Otherwise it may never be closed.
        end = whole_rows(data) if len(chunk) >= READ_BYTES else line_end(data)
        too_long = not end and (position.in_long_line or len(data) > LONGEST_LINE)
        end = len(data) if last or too_long else end
        lines, self.waiting = data[:end], data[end:]
        if lines:
            self.starts_file = position.offset == 0
            position.offset += end
            lines = lines.partition(b"\n")[2] if position.in_long_line else lines
            position.in_long_line = too_long
        return lines


class Pipe(Source):
    def __init__(self, path: str) -> None:
        super().__init__(Position())
        self._chunks: queue.Queue[bytes] = queue.Queue(maxsize=64)
        self._descriptor = sys.stdin.fileno() if path == "-" else os.open(path, os.O_RDONLY)
        threading.Thread(target=self._pump, daemon=True).start()

    def _pump(self) -> None:
        try:
            while chunk := os.read(self._descriptor, READ_BYTES):
                self._chunks.put(chunk)
        finally:
            self._chunks.put(b"")

    def read(self) -> bytes:
        chunks = [self._chunks.get() for _ in range(self._chunks.qsize())]
        self.ended = b"" in chunks
        return self._take(b"".join(chunks), last=self.ended)


class GrowingFile(Source):
    def __init__(self, path: str, position: Position) -> None:
        super().__init__(position)
        self._path, self._finished = path, dict[int, int]()
        self._open(self._find() if position.inode else path)

    def _open(self, path: str) -> None:
        self._file = open(path, "rb", buffering=0)  # noqa: SIM115
        self.position.inode, self.waiting = os.fstat(self._file.fileno()).st_ino, b""

    def _holds_position(self, path: str) -> bool:
        with open(path, "rb") as file:
            return _digest(file, self.position.offset) == self.position.digest

    def _rotated(self) -> list[str]:
        """Such as log.csv.1, log.1.csv and log-2026-03-01.csv, oldest first."""
        stem, end = map(re.escape, os.path.splitext(os.path.basename(self._path)))
        name = re.compile(rf"{stem}({end}[-._]\d[-\d._T]*|(\.|[-_]\d{{3}})\d[-\d._T]*{end})")
        paths = [path for path in self._neighbours() if name.fullmatch(os.path.basename(path))]
        return sorted(paths, key=os.path.getmtime)

    def _neighbours(self) -> list[str]:
        return [entry.path for entry in os.scandir(os.path.dirname(self._path) or ".") if entry.is_file()]

    def _find(self) -> str:
        """The file that was being read: itself under any name, its rotated copy, or a copy in its place."""
        here = [self._path] if os.path.isfile(self._path) else []
        same = [path for path in here + self._neighbours() if os.stat(path).st_ino == self.position.inode]
        copies = self._rotated()[::-1] if self.position.offset else []  # Any file holds an empty start.
        if found := next(filter(self._holds_position, same + copies + here), None):
            return found
        note(f"{self._path} was replaced or truncated; rows not read by then are not counted.")
        self.position = Position()
        return self._path

    def _next(self) -> str:
        """The file to read after this one, which is not the log itself if that was rotated again."""
        status = os.fstat(self._file.fileno())
        self._finished[status.st_ino] = status.st_mtime_ns
        for path in self._rotated():
            other = os.stat(path)
            read = other.st_ino == status.st_ino or self._finished.get(other.st_ino) == other.st_mtime_ns
            if other.st_mtime_ns >= status.st_mtime_ns and not read:
                return path
        return self._path

    def read(self) -> bytes:
        # Ask before reading: once the writer has moved on, what is read next is all that there will be.
        replaced = self._is_replaced()
        # The unfinished line is read again, since a truncation may have taken it away.
        self._file.seek(self.position.offset)
        self.waiting = self._file.read(len(self.waiting))
        chunk = self._file.read(READ_BYTES)
        if self.position.offset and _digest(self._file, self.position.offset) != self.position.digest:
            self._file.close()
            self._open(self._find())
            return self.read()
        finished = replaced and not chunk
        self.ended = not replaced and len(chunk) < READ_BYTES
        if finished and not self.waiting:
            following, self.position = self._next(), Position()
            self._file.close()
            self._open(following)
            return self.read()
        lines = self._take(chunk, last=finished)
        self.position.digest = _digest(self._file, self.position.offset)
        return lines

    def _is_replaced(self) -> bool:
        try:
            status = os.stat(self._path)
        except FileNotFoundError:
            return False
        if status.st_ino == self.position.inode:
            return False
        return status.st_size > 0 or self._next() != self._path
