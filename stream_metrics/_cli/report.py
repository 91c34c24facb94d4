"""Whole logs become a record: into a table, perhaps through a join, and from there into the counts."""

import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace

from .._logs.duck import Database, database_for
from .._logs.formats import folder_values, logs_in, opened
from .._logs.grouped import Table
from .._logs.join import Join, labels_table, served_table
from .._logs.named_columns import NoColumn
from .._logs.settings import LABELS, Settings
from .._logs.spelling import folded
from .._reporting.safe import printable
from .._state.record import Record
from .._state.runs import Origin, is_file, run_of_files
from .counter import LogCounter, Refused
from .saving import check_distinct
from .slips import about_counts, about_totals, check_margins, check_times
from .terminal import note


def files_of(logs: Sequence[str], settings: Settings) -> tuple[list[str], list[str]]:
    """The logs of predictions and those of labels, checked before any work is done."""
    paths, label_paths = logs_in(logs, note), logs_in(settings.truth_from, note)
    check_distinct(paths)
    check_distinct(label_paths)
    if "-" in paths and "-" in label_paths:
        raise ValueError("Standard input can hold the predictions or the labels, but not both.")
    if set(map(folded, settings.true)) & set(map(folded, (*settings.pred, *settings.score))):
        check_distinct(paths + label_paths)  # Or the truth would pass for the predictions.
    return paths, label_paths


def record_of_logs(
    paths: Sequence[str], label_paths: Sequence[str], settings: Settings, is_saved: bool = False
) -> Record:
    """A row at fault is met among groups, so to name it its logs are read again with numbered lines."""
    with database_for(settings) as database, ExitStack() as stack, _status() as status:
        files = {path: _as_file(path, database, stack) for path in (*paths, *label_paths)}
        numbered: set[str] = set()
        while True:
            attempt = _Attempt(settings, database, files, numbered, status, is_saved)
            try:
                record = attempt.count(paths, label_paths)
                break
            except Refused as fault:
                if all(place.line for place in fault.places):
                    raise ValueError(f"{', with '.join(map(str, fault.places))}: {fault.reason}") from None
                numbered.update(place.log for place in fault.places)
    if not is_saved:
        return record
    # Other columns of a log are other rows, whereas other options only read the same rows in another way.
    columns = sorted(folded(settings.columns.get(role)) for role in (*settings.roles(*LABELS, "score"), "tp"))
    origins = [
        Origin.of_log(path, columns, bool(settings.every)) for path in filter(is_file, attempt.with_rows)
    ]
    return replace(record, runs=run_of_files([*paths, *label_paths], record.state, origins))


@dataclass
class _Attempt:
    """Its notes are told only if it counts every row."""

    settings: Settings
    database: Database
    files: dict[str, str]
    numbered: set[str]
    status: Callable[[str], object]
    is_saved: bool
    notes: list[str] = field(default_factory=list)
    with_rows: list[str] = field(default_factory=list)  # Of the logs of predictions, if the record is saved.

    def count(self, paths: Sequence[str], label_paths: Sequence[str]) -> Record:
        settings, counter = self.settings, LogCounter(self.settings)
        if label_paths:
            hint = " A column that the logs name differently can be given by its place, as in --id @1."
            served = self._with_predictions(served_table(self.database, settings), paths, hint)
            self._load(labels := labels_table(served, settings), label_paths, hint)
            table: Table = Join(served, labels, settings, self.notes.append, bool(self.numbered))
        else:
            hint = " If the labels are in a log of their own, name it as --truth-from." if paths[1:] else ""
            table = self._with_predictions(Table("rows", self.database, settings), paths, hint)
        check_times(table)
        self.status("Counting")
        counter.count(table)
        check_margins(table)
        for text in (
            *self.notes,
            *counter.notes(),
            *counter.doubts(),
            *about_counts(table),
            *about_totals(table),
        ):
            note(text)
        if not isinstance(table, Join):
            return counter.record
        left_out = counter.left_out._replace(unmatched=table.left_out)
        return replace(counter.record, left_out=left_out, coverage=table.coverage)

    def _with_predictions(self, table: Table, paths: Sequence[str], hint: str) -> Table:
        loaded = self._load(table, paths, hint)
        if self.is_saved:
            self.with_rows = [loaded[place] for place in table.logs_with_rows()]
        return table

    def _load(self, table: Table, paths: Sequence[str], hint: str) -> list[str]:
        """Gives the path of each of the table's logs."""
        loaded = []
        for path in paths:
            name = "standard input" if path == "-" else path
            settings = replace(
                table.settings, from_folders=(*table.settings.from_folders, *folder_values(path))
            )
            self.status(f"Reading {name}")
            try:
                with opened(self.files[path], name, settings, self.database, self.notes.append) as log:
                    if log:
                        table.load(log, settings, log.name in self.numbered)
                        loaded.append(path)
            except NoColumn as error:
                raise ValueError(f"{error}{hint}") from None
        return loaded


def _as_file(path: str, database: Database, stack: ExitStack) -> str:
    """A pipe can be read only once, so it is copied."""
    if is_file(path):
        return path
    with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as pipe:
        return stack.enter_context(database.scratch(lambda copy: shutil.copyfileobj(pipe, copy)))


@contextmanager
def _status() -> Iterator[Callable[[str], object]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("Reading") as status:
        yield lambda text: status.update(Text(printable(text)))
