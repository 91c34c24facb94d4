"""Each line of a log is read once, however it is rotated. Rotation is by the real logrotate."""

import gzip
import itertools
import json
import os
import shutil
import subprocess
import threading
import time
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import pytest

from stream_metrics._logs import follow, rotated, tracker
from stream_metrics._logs.marks import Mark

HEADER = "id,y,p\n"
DATED = "dateext\ndateformat -%Y%m%d"
MODES = [
    "create",
    "nocreate",
    "copy",
    "copytruncate",
    "renamecopy",
    "compress",
    "compress\ndelaycompress",
    "compress\ncopy",
    "compress\ncopytruncate",
    "compress\nrenamecopy",
    "compress\ncompresscmd /usr/bin/xz",
    "compress\ncompressext .packed",
    "compress\nshred",
    "start 0",
    "start 9",
    "extension .csv",
    "extension .csv\ncompress",
    "addextension .csv",
    "addextension .old",
    "addextension .old\ncopytruncate\ncompress",
    "olddir old\ncreateolddir",
    "olddir old\ncreateolddir\ncompress",
    "olddir old\ncreateolddir\ncopy",
    "olddir old\ncreateolddir\ncopytruncate",
    "olddir ../far\ncreateolddir\nrenamecopy",
    "olddir ../far\ncreateolddir\ncompress\ndelaycompress",
    DATED,
    f"{DATED}\ncompress",
    f"{DATED}\ncopytruncate",
    f"{DATED}\nextension .csv\ndateyesterday",
    "dateext\ndateformat %Y%m%d%H\ndatehourago",
    "dateext\ndateformat .%Y-%m-%d_%s",
    "dateext\ndateformat -%Y-W%V",
]
BASIC = MODES[:7]


class Service:
    """Writes logs/log.csv, and has logrotate turn it over. Rows that are `alike` are all the same bytes."""

    def __init__(self, mode="create", alike=False, keep=9):
        os.mkdir("logs")
        self.mode, self.alike, self.keep, self.rotations = mode, alike, keep, 0
        self.written, self._ids, self.file = Counter(), itertools.count(), None
        self.reopen()

    def reopen(self):
        if self.file:
            self.file.close()
        self.file = open("logs/log.csv", "a", buffering=1)  # noqa: SIM115
        if not self.file.tell():
            self.file.write(HEADER)

    def write(self, rows, file=None):
        lines = [f"{0 if self.alike else next(self._ids) * 7919 % 1000003},1,1\n" for _ in range(rows)]
        self.written.update(lines)
        (file or self.file).write("".join(lines))

    def rotate(self):
        self.rotations += 1
        # A year on at each rotation, since logrotate gives no name twice.
        mode = self.mode.replace("%Y", str(2030 + self.rotations))
        Path("conf").write_text(
            f"{os.path.abspath('logs/log.csv')} {{\nrotate {self.keep}\ncreate\n{mode}\n}}\n"
        )
        os.chmod("conf", 0o644)
        os.chmod("logs", 0o755)
        subprocess.run(["logrotate", "--force", "--state", "status", "conf"], check=True)


class Reader:
    """The follower. Unless it is `running`, each look starts from the marks as a checkpoint keeps them."""

    def __init__(self, running, folders=()):
        self.running, self.folders, self.source = running, folders, None
        self.read, self.notes, self.saved = Counter(), [], "[]"

    def look(self):
        marks = [Mark.checked(mark) for mark in json.loads(self.saved)]
        source = self.source or follow.GrowingFile("logs/log.csv", marks, self.folders, self.notes.append)
        while True:
            if lines := source.read().decode().splitlines(keepends=True):
                source.mark.line += len(lines)
                self.read.update(line for line in lines if line != HEADER)
            if source.ended:
                break
        self.saved = json.dumps(list(map(asdict, source.marks)))
        self.source = source if self.running else source.close()
        return self.read

    def said(self, words):
        return sum(words in note for note in self.notes)


@pytest.fixture
def start(require):
    require(program="logrotate")
    made = []

    def start(running, mode="create", **options):
        made.append((Service(mode, **options), Reader(running, ["far"] * ("far" in mode))))
        return made[-1]

    yield start
    for service, reader in made:
        service.file.close()
        if reader.source:
            reader.source.close()


both_ways = pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])


@both_ways
@pytest.mark.parametrize("mode, alike", [(mode, False) for mode in MODES] + [(mode, True) for mode in BASIC])
def test_every_line_once(start, mode, running, alike):
    service, reader = start(running, mode, alike=alike)
    service.write(900)
    service.rotate()
    service.reopen()
    if mode.split()[-1] != "copy":  # What was rotated before the first look is not the log's.
        service.written.clear()
    # Fewer rows each time: the same bytes, and more of them, could be a log that was only copied.
    for rows, looks in [(800, True), (700, True), (600, False), (500, False), (400, True), (0, True)]:
        service.write(rows // 2)
        assert not looks or reader.look() == service.written
        service.write(rows // 2)
        service.rotate()
        service.reopen()
    assert reader.look() == service.written
    assert not reader.said("not counted")


@both_ways
@pytest.mark.parametrize("mode", [*BASIC, "olddir old\ncreateolddir", "extension .csv", DATED])
def test_a_writer_that_is_slow_to_reopen(start, mode, running):
    service, reader = start(running, mode)
    for _ in range(3):
        service.write(50)
        reader.look()
        with open("logs/log.csv", "a", buffering=1) as slow:
            service.rotate()
            service.reopen()
            service.write(50)
            reader.look()
            # Once the file is removed, its late lines are there only for those who hold it open.
            if running or os.fstat(slow.fileno()).st_nlink:
                service.write(3, slow)
    assert reader.look() == service.written


@pytest.mark.parametrize("mode", ["compress", "copy", "renamecopy", "copytruncate\ncompress"])
@both_ways
def test_looks_in_the_midst_of_rotations(start, mode, running):
    service, reader = start(running, mode, keep=99)
    service.write(100)
    reader.look()

    def serve():
        for _ in range(6):
            service.write(3000)
            service.rotate()
            service.reopen()

    (thread := threading.Thread(target=serve)).start()
    while thread.is_alive():
        reader.look()
    assert reader.look() == service.written


@pytest.mark.parametrize("counted", [0, 100, 300], ids=["nothing", "less", "more"])
def test_a_look_between_the_copy_and_the_truncation(start, counted, monkeypatch):
    """The follower may by then have counted nothing, less than the copy holds, or more."""
    service, reader = start(False)
    service.write(min(counted, 100))
    reader.look()
    service.write(200 - min(counted, 100))
    shutil.copy("logs/log.csv", "logs/log.csv.1")
    if counted > 200:
        service.write(100)
        reader.look()
    else:
        marks = [Mark.checked(mark) for mark in json.loads(reader.saved)]
        tracker.Tracker("logs/log.csv", marks, [], print).look()
        reader.saved = json.dumps(list(map(asdict, marks)))
    os.truncate("logs/log.csv", 0)
    service.reopen()
    service.write(400)
    assert reader.look() == service.written


def test_rows_that_cannot_be_told_from_a_copy_are_reported(start):
    service, reader = start(False, "copytruncate", alike=True)
    service.write(10)
    reader.look()
    service.rotate()
    service.reopen()
    service.write(20)
    assert reader.look().total() == 20 and reader.said("taken for a copy") == 1


def test_copies_and_then_a_truncation(start):
    service, reader = start(False, "copy")
    for rows in (100, 100, 100):
        service.write(rows)
        if not service.rotations:
            reader.look()
        service.rotate()
    os.truncate("logs/log.csv", 0)
    service.write(5)
    assert reader.look() == service.written


@both_ways
def test_a_writer_that_does_not_append_leaves_a_hole(start, running):
    service, reader = start(running, "copytruncate")
    with open("logs/log.csv", "r+", buffering=1) as writer:
        writer.seek(0, os.SEEK_END)
        for _ in range(3):
            service.write(500, writer)
            assert reader.look() == service.written
            service.rotate()


@pytest.mark.parametrize("mode", ["create", "compress", "copytruncate"])
def test_files_that_were_rotated_away_are_reported(start, mode):
    service, reader = start(False, mode, keep=1)
    service.write(10)
    reader.look()
    for _ in range(3):
        service.write(100)
        service.rotate()
        service.reopen()
    assert reader.look().total() == 110 and reader.said("not counted") == 1


@both_ways
def test_a_folder_that_is_not_searched_is_reported(start, running):
    service, reader = start(running, "olddir ../elsewhere\ncreateolddir")
    service.write(10)
    reader.look()
    service.write(10)
    service.rotate()
    assert reader.look().total() == (20 if running else 10) and reader.said("--rotated-in") == 1


@pytest.mark.parametrize(
    "name, pack, said",
    [
        ("log.csv.1.gz", lambda data: gzip.compress(data)[:-20], "it is damaged"),
        ("log.csv.1.zst", lambda data: b"\x28\xb5\x2f\xfd" + data[::-1], "not packed with gzip"),
    ],
)
def test_a_file_that_cannot_be_unpacked_is_reported_once(start, name, pack, said):
    service, reader = start(False)
    service.write(10)
    reader.look()
    os.rename("logs/log.csv", "logs/log.csv.2")
    Path("logs", name).write_bytes(pack((HEADER + "1,1,1\n" * 100).encode()))
    service.reopen()
    service.write(10)
    reader.look()
    assert reader.look() == service.written and reader.said(said) == 1


def test_a_file_that_may_not_be_read_is_reported(start, monkeypatch):
    _, reader = start(True)
    reader.look()
    Path("logs/log.csv.1").write_text("1,1,1\n")
    monkeypatch.setattr(os, "access", lambda path, _: not path.endswith(".1"))  # Root may read anything.
    assert not reader.look() and reader.said("log.csv.1 may not be read") == 1


@both_ways
def test_neighbours_are_not_the_log(start, running):
    service, reader = start(running)
    service.write(10)
    reader.look()
    os.makedirs("logs/staging")
    others = [
        "log-2.csv",
        "log.csv.bak",
        "log.2.csv",
        "log-2026-03-01.csv",
        "staging/log.csv",
        "staging/log.csv.1",
    ]
    for name in others:
        Path("logs", name).write_text(f"{HEADER}{name},0,0\n")
    reader.look()
    service.rotate()
    Path("logs/log.csv.1.md5").write_text("0" * 32 + "\n")
    assert reader.look() == service.written and reader.said("not counted") == 2


def test_a_late_line_from_before_the_first_look_is_reported(start):
    service, reader = start(False)
    service.write(10)
    service.rotate()
    reader.look()
    service.write(1)
    reader.look()
    assert not reader.look() and reader.said("has grown") == 1


def test_a_neighbour_that_vanishes_ends_nothing(start, monkeypatch):
    service, reader = start(True)
    service.write(10)
    reader.look()
    service.write(10)
    service.rotate()
    Path("logs/log.csv.7").write_text("gone\n")
    os.symlink("nowhere", "logs/log.csv.8")
    listed = rotated.Family.files

    def files(*arguments):
        found = listed(*arguments)
        if next(calls) == vanishes_at:
            Path("logs/log.csv.7").unlink()
        return found

    monkeypatch.setattr(rotated.Family, "files", files)
    for vanishes_at in range(3):  # noqa: B007
        Path("logs/log.csv.7").write_text("gone\n")
        calls = itertools.count()
        assert reader.look() == service.written


def test_a_removed_file_is_let_go(start, monkeypatch):
    service, reader = start(True, "compress")
    service.write(100)
    reader.look()
    service.rotate()
    service.reopen()
    reader.look()
    held = [file.held for file in reader.source._tracker.followed.values()]
    monkeypatch.setattr(follow, "HOLD_SECONDS", 0)
    assert reader.look() == service.written and [file.closed for file in held] == [True, False]


def test_a_folder_that_was_copied_elsewhere_resumes(start):
    service, reader = start(False, "compress\ndelaycompress")
    for _ in range(3):
        service.write(100)
        reader.look()
        service.rotate()
        service.reopen()
    os.rename("logs", "before")
    time.sleep(0.01)
    shutil.copytree("before", "logs", copy_function=shutil.copy)
    assert reader.look() == service.written and not reader.said("not counted")


@both_ways
def test_a_log_that_is_a_link_to_the_file_of_the_day(start, running):
    service, reader = start(running)
    os.rename("logs/log.csv", "logs/log-2026-03-01.csv")
    os.symlink("log-2026-03-01.csv", "logs/log.csv")
    service.write(100)
    with open("logs/log-2026-03-02.csv", "a", buffering=1) as next_day:
        service.write(100, next_day)
        reader.look()
        service.write(100)
        os.remove("logs/log.csv")
        os.symlink("log-2026-03-02.csv", "logs/log.csv")
        reader.look()
        service.write(100, next_day)
    assert reader.look() == service.written


def test_a_packed_file_longer_than_one_read(start, monkeypatch):
    monkeypatch.setattr(follow, "READ_BYTES", 3000)
    service, reader = start(False, "compress")
    service.write(1000)
    reader.look()
    service.write(5000)
    service.rotate()
    assert reader.look() == service.written
