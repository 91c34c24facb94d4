"""How far each file of a log has been counted, and which file that is after a rotation.

Names move, inodes are used again and a late line changes a file's time, so a file is known by what it holds.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

from .._state.saved import whole
from .rotated import Family, File


@dataclass(eq=False)
class Mark:
    """The last of a log's marks is that of the log itself. One from checkpoint version 1 has no name."""

    inode: int = 0
    offset: int = 0
    digest: str = ""
    in_long_line: bool = False
    name: str = ""
    modified: int = 0  # The file's time when it was last read to its end.
    # The rows of a "passed" file are left out. A "copy" holds rows that are counted from another file, and is
    # "ahead" while the log has not been read that far.
    role: Literal["counted", "passed", "copy", "ahead"] = "counted"
    packed: str = ""  # `File.packed`, once there is no more to read.
    finished: bool = False
    glimpsed: int = 0  # Until a line is counted, the digest is of this many bytes.
    line: int = 1
    header: str | None = None

    @classmethod
    def checked(cls, saved: dict[str, Any]) -> "Mark":
        mark, blank = cls(**saved), cls(header=saved["header"] and "")
        if any(type(value) is not type(getattr(blank, name)) for name, value in saved.items()):
            raise ValueError("a position in the log has a field of the wrong type")
        whole(mark.offset)
        return mark

    @property
    def is_copy(self) -> bool:
        return self.role in ("copy", "ahead")

    @property
    def known(self) -> int:
        """How many bytes the digest stands for."""
        return self.offset or self.glimpsed

    def is_in(self, file: File) -> bool:
        if self.packed and (file.packed or not self.digest):
            return file.packed == self.packed
        differs = file.digest(self.known) != self.digest if self.known else file.is_noise
        if differs:
            return False
        # A copy that grew is judged again, and so is a file that was passed over before it had rows.
        may_grow = self.role == "counted" or (self.role == "passed" and self.line > 2)
        return may_grow or not file.read(self.offset, 1)


class Survey:
    """Gives each of `files`, which come oldest first, a mark: the one that it had, or a new one.

    `held` are the marks whose files were kept open. The marks that are given are left as they are.
    """

    def __init__(self, family: Family, files: list[File], marks: list[Mark], held: set[Mark]) -> None:
        self._family, self._held, self._free = family, held, list(files)
        self._live = marks[-1] if marks else None
        self.found: dict[Mark, File] = {}
        self.notes: list[str] = []
        self.grown: list[File] = []  # Those whose rows do not count.
        self.noise: list[File] = []
        self._match(marks)
        # Nothing shows which file an empty one has become, when it is packed.
        self._unread = [m for m in marks[:-1] if m not in self.found and m.role == "counted" and not m.known]
        self._series = {family.series(mark.name) for mark in marks if mark.role != "passed"}
        self._series |= {family.series(f.name) for mark, f in self.found.items() if mark.role != "passed"}
        self._series |= {family.series(file.name) for file in self._free if self._may_go_on(file)}
        self._report_losses(marks)
        self._pass_again()
        for file in reversed(self._free):
            if family.is_member(file.name) and file.is_noise:
                self.noise.append(file)
            elif family.is_member(file.name):
                self.found[self._judge(file)] = file
        self.heads = {m: file.head for m, file in self.found.items() if m.role == "counted" and not m.known}
        self.found = dict(sorted(self.found.items(), key=lambda pair: files.index(pair[1])))

    def _is_rotated(self, file: File) -> bool:
        return self._family.is_usual(file.name) or self._family.series(file.name) in self._series

    def _pair(self, marks: Iterable[Mark], may_be: Callable[[Mark, File], bool]) -> None:
        for mark in marks:
            # Of several copies of the log, the newest is the longest.
            for file in () if mark in self.found else self._free[:: -1 if mark is self._live else 1]:
                if (mark.role == "counted" or not file.is_log) and may_be(mark, file) and mark.is_in(file):
                    self.found[mark] = file
                    self._free.remove(file)
                    break

    def _match(self, marks: list[Mark]) -> None:
        """One mark to one file, so that files which start with the same rows are still each counted."""
        family, live = self._family, self._live

        def has_inode(mark: Mark, file: File) -> bool:
            if file.status.st_ino != mark.inode:
                return False
            if file.is_log:
                return mark is live or mark in self._held or file.is_distinctive
            return mark in self._held or family.is_member(file.name) or mark.line > 2

        def has_aged(mark: Mark, file: File) -> bool:
            older = mark is live or family.order(file.name) <= family.order(mark.name)
            return family.is_member(file.name) and mark.known > 0 and (older or file.is_distinctive)

        originals = sorted((mark for mark in marks if not mark.is_copy), key=lambda mark: -mark.known)
        self._pair(originals, has_inode)
        self._pair(marks, lambda mark, file: bool(mark.packed and file.packed) and not mark.is_copy)
        self._pair(originals, has_aged)
        copies = [m for m in marks if m.role == "copy" or (m.is_copy and live and m.offset <= live.offset)]
        self._pair(copies, has_inode)
        self._pair(copies, has_aged)

    def _report_losses(self, marks: list[Mark]) -> None:
        older_is_there = any(self._is_rotated(file) for file in self.found.values() if not file.is_log)
        for mark in marks:
            if mark in self.found or mark.role != "counted" or (mark.finished and mark is not self._live):
                continue
            # An empty file cannot be known again. But rotation removes the oldest first, so none is missing.
            if not mark.known and (not mark.inode or older_is_there):
                continue
            self.notes.append(
                f"{mark.name or self._family.log} was replaced or truncated, and no file holds what it held; "
                "rows not read by then are not counted. If it is rotated to another folder, name that with "
                "--rotated-in."
            )

    def _pass_again(self) -> None:
        for mark, file in list(self.found.items()):
            if mark.role == "passed" and not mark.packed and (file.packed or file.length > mark.offset):
                self.found[_at_end(mark, file)] = self.found.pop(mark)
                if file.length > mark.offset:
                    self.grown.append(file)

    def _judge(self, file: File) -> Mark:
        """The mark for a file that has none."""
        mark = Mark(file.status.st_ino, name=file.name, modified=file.status.st_mtime_ns)
        if file.is_log:
            return mark
        if original := self._original(file):
            copy = replace(mark, offset=file.length, digest=file.digest(file.length), packed=file.packed)
            return replace(copy, role="ahead" if original.is_log else "copy")
        if self._live is None:
            return _at_end(mark, file)
        has_rows = bool(file.head or file.fault)
        if self._is_newer(file, self._live):
            self.notes += [f"Reading {file.path}, which was rotated since the last look."] * has_rows
            return mark
        if has_rows and (self._live.name or file.written_since(self._live.modified)):
            self.notes.append(
                f"{file.path} is named like a rotated log, but does not follow what was read; its rows are "
                "not counted. To add them, use report --save and show."
            )
        return _at_end(mark, file)

    def _original(self, file: File) -> File | None:
        """Another file that starts with all of this one, if that makes this one a copy."""
        for mark, other in self.found.items():
            if mark.is_copy or not (self._live or other.is_log):
                continue
            if not other.head.startswith(file.head) or file.fault:
                continue
            # A file that goes away is copied first, and a log that stays in place can only have been copied.
            leaves = self._family.is_temporary(other.name) or _was_made_from(other, file)
            stays = other.is_log and self._live in (mark, None)
            may_be_copy = leaves or stays or file.is_distinctive
            if may_be_copy and other.digest(file.length) == file.digest(file.length):
                is_sure = leaves or (stays and file.is_distinctive) or file.head.count(b"\n") < 2
                if self._live and not is_sure:
                    self.notes.append(
                        f"{file.path} holds only what {other.path} starts with, so it is taken for a copy, "
                        "and those rows count once."
                    )
                return other
        return None

    def _may_go_on(self, file: File) -> bool:
        """Whether it may be the log as it went on from its mark, which may be no further than a header."""
        live = self._live
        if live is None or not self._family.is_member(file.name) or not file.written_since(live.modified):
            return False
        if live in self.found and live.known:
            return live.is_in(file)
        return self._is_rotated(file) or not self._family.has_added_extension(file.name)

    def _is_newer(self, file: File, live: Mark) -> bool:
        """Whether its rows were written to the log after the last that was counted."""
        family, holder = self._family, self.found.get(live)
        if not self._is_rotated(file):
            return False
        if holder is not None and family.order(file.name) > family.order(holder.name):
            return True
        if self._may_go_on(file) or any(file.written_since(mark.modified) for mark in self._unread):
            return True
        # Some loggers number their files the other way.
        was_rotated = holder is None or (not holder.is_log and bool(live.name))
        return was_rotated and file.written_since(live.modified)


def _was_made_from(removed: File, file: File) -> bool:
    """Whether `file` was written before the other was removed, and is as long but for later lines."""
    written, status = file.status.st_mtime_ns, removed.status
    if removed.name or written > status.st_ctime_ns:
        return False
    return written <= status.st_mtime_ns or file.length == removed.length


def _at_end(mark: Mark, file: File) -> Mark:
    if file.packed:
        return replace(mark, role="passed", packed=file.packed, offset=0, glimpsed=0, digest="")
    line = 1 + file.head.count(b"\n")
    return replace(mark, role="passed", offset=file.length, digest=file.digest(file.length), line=line)
