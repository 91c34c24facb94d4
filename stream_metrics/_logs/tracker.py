"""Keeps each mark with its file, while a rotation may be going on."""

import errno
import os
from collections.abc import Callable, Sequence
from contextlib import suppress

from .marks import Mark, Survey
from .rotated import Family, File, Moved, digest_of


class Tracker:
    """`followed` has the files whose rows count, oldest first. `marks` is changed in place."""

    def __init__(
        self, path: str, marks: list[Mark], folders: Sequence[str], note: Callable[[str], None]
    ) -> None:
        self._family, self._marks, self._note = Family(path, folders), marks, note
        self._files: dict[Mark, File] = {}
        self._said: set[tuple[int, str]] = set()
        self.forget()
        with suppress(FileNotFoundError), open(path, "rb"):  # One that may not be read is an error.
            return
        while self._seen is None:
            with suppress(Moved):
                self.look()
        if not self.followed:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)

    def forget(self) -> None:
        """Follow nothing until the next look has found every file anew."""
        self.followed: dict[Mark, File] = {}
        self._seen: object = None

    def close(self) -> None:
        for file in self._files.values():
            file.close()

    def has_rows_after(self, mark: Mark) -> bool:
        newer = self._marks[self._marks.index(mark) + 1 :]
        return any(
            self.followed[other].head for other in newer if other in self.followed and not other.packed
        )

    def look(self) -> None:
        """Find each mark's file again, unless only the log's end has changed. May raise Moved."""
        folders = {os.path.dirname(mark.name) for mark in self._marks}
        seen = [
            (file.name, file.status.st_ino, file.is_log or (file.status.st_size, file.status.st_ctime_ns))
            for file in self._list(folders)
        ]
        log = self._files.get(self._marks[-1]) if self._marks else None
        ahead = (mark for mark in self._marks if mark.role == "ahead")
        if seen != self._seen or not all(log and log.digest(mark.offset) == mark.digest for mark in ahead):
            self._survey(folders | self._family.subfolders())
            self._seen = seen

    def _list(self, folders: set[str]) -> list[File]:
        return self._family.files(folders, {mark.inode for mark in self._marks})

    def _survey(self, folders: set[str]) -> None:
        """Nothing is kept of a survey during which a file was renamed or removed, or the log truncated."""
        held = {mark: file for mark, file in self._files.items() if file.held}
        logs = [file for file in self._list(set()) if file.is_log and os.access(file.path, os.R_OK)]
        starts = [(file, file.digest(file.length)) for file in logs]
        listed = self._list(folders)
        barred = [file for file in listed if not os.access(file.path, os.R_OK)]
        files = [file for file in listed if file not in barred]
        for file in held.values():
            place = next((i for i, f in enumerate(files) if os.path.samestat(f.status, file.status)), None)
            file.moved_to(None if place is None else files.pop(place))
            files.insert(place or 0, file)
        try:
            survey = Survey(self._family, files, self._marks, set(held))
        finally:
            for file in set(files) - set(held.values()):
                file.close()
        was_truncated = any(log.digest(log.length) != then for log, then in starts)
        if was_truncated or _places(listed) != _places(self._list(folders)):
            raise Moved
        for file in set(held.values()) - {file for mark, file in survey.found.items() if not mark.is_copy}:
            file.close()
        self._report([file for file in barred if self._family.is_member(file.name)], survey)
        self._keep(survey)

    def _report(self, barred: list[File], survey: Survey) -> None:
        """Each trouble once."""
        moved = [file for file in survey.found.values() if not file.name and file.status.st_nlink]
        troubles = {
            (file.status.st_ino, trouble): f"{file.path} {trouble}"
            for files, trouble in (
                (barred, "may not be read, so its rows are not counted."),
                (moved, "was moved to a folder that is not searched; name that with --rotated-in."),
                (survey.noise, "holds no text, and is not read."),
                (survey.grown, "has grown, but was passed over before; its rows are not counted."),
            )
            for file in files
        }
        for text in [*survey.notes, *(troubles[key] for key in troubles if key not in self._said)]:
            self._note(text)
        self._said.update(troubles)

    def _keep(self, survey: Survey) -> None:
        for mark, head in survey.heads.items():
            mark.glimpsed, mark.digest = len(head), digest_of(head, head)
        for mark, file in survey.found.items():
            mark.inode, mark.name = file.status.st_ino, file.name or mark.name
            mark.role = "copy" if mark.is_copy and mark in self._marks else mark.role
        marks = list(survey.found)
        if not any(file.is_log for file in survey.found.values()):
            marks.append(Mark(name=self._family.log, modified=self._marks[-1].modified if self._marks else 0))
        self._marks[:], self._files = marks, survey.found
        self.followed = {mark: file for mark, file in survey.found.items() if mark.role == "counted"}


def _places(files: list[File]) -> dict[str, int]:
    return {file.name: file.status.st_ino for file in files}
