"""A log and the files that rotation makes of it: where they lie, their order, and what they hold."""

import bz2
import gzip
import hashlib
import lzma
import os
import re
import stat
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property, lru_cache
from typing import Any, BinaryIO

SAMPLE = 2048
_STRETCH = 128
_UNPACKERS: dict[bytes, Callable[[BinaryIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zX": lzma.open,
}
_PACKED = re.compile(r"\.(gz|bz2|xz|zst|zip|lz4|lzo|lzma|lz|br|7z|Z)$")
_STAMP = r"\d(?:[-\d._:TW]*\d)?"


class Moved(Exception):
    """Files were renamed, removed or truncated while they were looked at."""


def digest_of(head: bytes, tail: bytes) -> str:
    return hashlib.sha256(head + tail).hexdigest()


class File:
    """One file's text, unpacked if need be. It is open only while it is read, unless it is held."""

    def __init__(self, folder: str, name: str, status: os.stat_result, is_log: bool) -> None:
        self.name, self.path, self.status, self.is_log = name, os.path.join(folder, name), status, is_log
        self.fault = ""  # Why it cannot be read.
        self.held: BinaryIO | None = None
        self.last_used = 0.0
        self._unpacked: Any = None
        self._last = (0, b"")

    def _open(self) -> BinaryIO:
        try:
            file = open(self.path, "rb", buffering=0)  # noqa: SIM115
        except FileNotFoundError:
            raise Moved from None
        if not os.path.samestat(os.fstat(file.fileno()), self.status):
            file.close()
            raise Moved
        return file

    def hold(self) -> BinaryIO:
        """Keep it open, so that it can be read after it is moved or removed."""
        self.held = self.held or self._open()
        return self.held

    def moved_to(self, other: "File | None") -> None:
        """This held file is now `other`, or else has no name."""
        self.name, self.is_log = (other.name, other.is_log) if other else ("", False)
        self.path, self.status = (other or self).path, os.fstat(self.hold().fileno())

    def close(self) -> None:
        if self.held is not None:
            self.held.close()
        self.held, self._unpacked, self._last = None, None, (0, b"")

    def _stored(self, start: int, size: int) -> bytes:
        with ExitStack() as stack:
            file = self.held or stack.enter_context(self._open())
            file.seek(start)
            return file.read(size)

    @cached_property
    def _unpacker(self) -> Callable[[BinaryIO], Any] | None:
        start = b"" if self.is_log else self._stored(0, 4)
        return next((unpacker for magic, unpacker in _UNPACKERS.items() if start.startswith(magic)), None)

    @cached_property
    def packed(self) -> str:
        """If it is packed, a digest by which to know it without unpacking it."""
        if self.is_log or not (self._unpacker or _PACKED.search(self.name)):
            return ""
        return digest_of(self._stored(0, SAMPLE), self._stored(max(self.status.st_size - SAMPLE, 0), SAMPLE))

    @cached_property
    def _first_head(self) -> bytes:
        return self.read(0, SAMPLE)

    @property
    def head(self) -> bytes:
        return self.read(0, SAMPLE) if self.is_log or (self.held and not self.packed) else self._first_head

    def read(self, start: int, size: int) -> bytes:
        if not self.packed:
            return self._stored(start, size)
        if self._unpacker is None:
            self.fault = "it is not packed with gzip, bzip2 or xz"
            return b""
        # Going back means unpacking from the top, so what was read last is kept.
        last_start, last = self._last
        known = last[start - last_start :] if start >= last_start else b""
        if len(known) < size:
            try:
                if self._unpacked is None:
                    self.hold().seek(0)
                    self._unpacked = self._unpacker(self.hold())
                self._unpacked.seek(start + len(known))
                known += self._unpacked.read(size - len(known))
            except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
                self.fault, self._unpacked = f"it is damaged ({error})", None
            self._last = start, known
        return known[:size]

    def digest(self, offset: int) -> str:
        """Of the first and the last bytes before `offset`."""
        size = min(offset, SAMPLE)
        return digest_of(self.head[:size], self.read(offset - size, size))

    @property
    def length(self) -> int:
        """When it was listed."""
        return self._packed_length if self.packed else self.status.st_size

    @cached_property
    def _packed_length(self) -> int:
        length = 0
        while piece := self.read(length, 1 << 20):
            length += len(piece)
        return length

    def written_since(self, nanoseconds: int) -> bool:
        return self.status.st_mtime_ns >= nanoseconds

    @property
    def is_noise(self) -> bool:
        """Whether it starts with random bytes, as logrotate's shred leaves a file before removing it."""
        head = b"" if self.is_log else self.head.lstrip(b"\0")
        return b"\0" in head and head.decode(errors="replace").count("\ufffd") > SAMPLE // 8

    @property
    def is_distinctive(self) -> bool:
        """Whether its bytes can tell it from another file. Rows that recur, as `1,1` does, cannot."""
        rows = self.head.partition(b"\n")[2]
        return len(rows) >= 2 * _STRETCH and rows[-_STRETCH:] not in rows[:-1]


class Family:
    """The names that a log's rotated files may have. A name is relative to the log's folder."""

    def __init__(self, path: str, folders: Sequence[str]) -> None:
        self.folder, self.log = os.path.split(path)
        self._given = ["", *map(os.path.abspath, folders)]
        # The stamp follows the name, or comes before an extension; there, log-2.csv would be another log.
        forms = [rf"{re.escape(self.log)}(?:[-._]|(?=\d{{6}}))({_STAMP})"]
        for dot in re.finditer(r"(?<=.)\.", self.log):
            stem, end = map(re.escape, (self.log[: dot.start()], self.log[dot.start() :]))
            forms.append(rf"{stem}(?:\.|[-_](?=\d{{4}})|(?=\d{{6}}))({_STAMP}){end}")
        pattern = re.compile(rf"(?:{'|'.join(forms)})(?P<added>\.[^\W\d]\w*)??")
        self._parse = lru_cache(1 << 16)(
            lambda name: pattern.fullmatch(_PACKED.sub("", os.path.basename(name)))
        )

    def is_temporary(self, name: str) -> bool:
        """logrotate's renamecopy gives the log this name until it has been copied."""
        return name == f"{self.log}.tmp"

    def is_member(self, name: str) -> bool:
        return name == self.log or self.is_temporary(name) or self._parse(name) is not None

    def is_usual(self, name: str) -> bool:
        """Whether rotation alone gives such a name. log.1.csv or old/log.csv.1 could be other rows."""
        plain = self._parse(name)
        in_place = os.path.dirname(name) in self._given
        return self.is_temporary(name) or bool(plain and in_place and plain[1] and not plain["added"])

    def has_added_extension(self, name: str) -> bool:
        return bool((found := self._parse(name)) and found["added"])

    def series(self, name: str) -> str:
        """What the names that one rule of rotation gives have in common."""
        return re.sub(r"\d+", "#", _PACKED.sub("", name))

    def order(self, name: str) -> tuple[int, list[int]]:
        """Oldest first: a count goes up with age, and a date down. A late line upsets the files' times."""
        if not (found := self._parse(name)):
            return (3 if name == self.log else 2 if name else -1), []
        numbers = [int(number) for number in re.findall(r"\d+", next(filter(None, found.groups())))]
        return (0, [-numbers[0]]) if len(numbers) == 1 and numbers[0] < 100_000 else (1, numbers)

    def subfolders(self) -> set[str]:
        """Those that logrotate's olddir could name. One with a log of this name holds that log's files."""
        names = {entry.name for entry in self._entries("") if os.path.isdir(entry)}
        return {name for name in names if not os.path.lexists(os.path.join(self.folder, name, self.log))}

    def files(self, folders: Collection[str], inodes: Collection[int]) -> list[File]:
        """Oldest first: the log, its like here and in `folders`, and whatever beside it has these inodes."""
        names = [self.log]
        for folder in dict.fromkeys([*self._given, *sorted(folders)]):
            for entry in self._entries(folder):
                name = os.path.join(folder, entry.name)
                if self.is_member(name) or (not folder and entry.inode() in inodes):
                    names.append(name)
        found: dict[tuple[int, int], File] = {}
        for name in names:
            with suppress(OSError):
                if stat.S_ISREG((status := os.stat(self._path(name))).st_mode):
                    file = File(self.folder, name, status, name == self.log)
                    found.setdefault((status.st_dev, status.st_ino), file)
        rotated = {file.name: file for file in found.values() if self._parse(file.name)}
        for key, file in list(found.items()):
            # log.csv.1.gz may still be being written for as long as log.csv.1 is there.
            whole, added = os.path.splitext(file.name)
            if added[1:2].isalpha() and whole in rotated:
                with suppress(PermissionError):
                    if rotated[whole].is_noise or not rotated[whole].length:
                        continue
                del found[key]
        return sorted(found.values(), key=lambda file: (self.order(file.name), file.status.st_mtime_ns))

    def _path(self, name: str) -> str:
        return os.path.join(self.folder, name) or "."

    def _entries(self, folder: str) -> Iterator[os.DirEntry[str]]:
        with suppress(OSError), os.scandir(self._path(folder)) as entries:
            yield from entries
