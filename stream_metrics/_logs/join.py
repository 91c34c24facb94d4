"""Predictions and labels from different logs, paired in one table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._errors import quoted
from .._reporting.safe import counted
from .duck import Database
from .grouped import Table, fields_of, grouping
from .label_kinds import Labels
from .named_columns import position
from .settings import LABELS, Settings, kind
from .source import Note, Place, literal
from .spelling import NO_LIST, clean

_SORTED_AT_ONCE = 5_000_000
_IN_EITHER_LOG = ("weight", "moment", "by", "cluster")


def served_table(database: Database, settings: Settings) -> Table:
    either = settings.roles(*_IN_EITHER_LOG)
    return Table("served", database, replace(settings, elsewhere=settings.roles("truth"), optional=either))


def labels_table(served: Table, settings: Settings) -> Table:
    """Where both logs have a column, a label's own value is read only to count it without a prediction."""
    taken, names = set(served.roles) - {"id"}, settings.names
    roles = settings.roles(*_IN_EITHER_LOG) if settings.unanswered == "wrong" else []
    both = {role for role in roles if role in taken and position(names[role]) is None}
    blanks = [(names[role], "") for role in both]
    return Table("labels", served.database, replace(settings, elsewhere=taken - both, from_folders=blanks))


class Join(Table):
    """`coverage` counts the predictions that found a label, those that wait for one, and the labels left."""

    def __init__(self, served: Table, labels: Table, settings: Settings, note: Note, numbered: bool) -> None:
        super().__init__("joined", served.database, replace(settings, elsewhere=["id"]))
        self._served, self._labels, self._note = served, labels, note
        self.remarks = served.remarks + labels.remarks
        self._pair(self._in_order() if settings.in_order else self._by_id(), numbered)
        tallies = "log NOTNULL AND label_log NOTNULL", "label_log ISNULL", "log ISNULL"
        sums = ", ".join(f"coalesce(sum(repeats) FILTER ({rows}), 0)" for rows in tallies)
        labelled, pending, unmatched = self.database.ask(f"SELECT {sums} FROM joined")[0]
        self.coverage = {"labelled": labelled, "pending": pending, "unmatched": unmatched}
        if pending and unmatched and not labelled:
            ours, theirs = (self.database.one(f"SELECT min(id) FROM {side}") for side in ("served", "labels"))
            raise ValueError(
                f"No id is among both the predictions and the labels: the first has {quoted(ours or '')}, "
                f"and the second {quoted(theirs or '')}. Check --id and --truth-from; ids are text."
            )
        self.left_out = 0 if settings.unanswered == "wrong" else unmatched
        if self.left_out:
            self.database.ask("DELETE FROM joined WHERE log ISNULL")
        if unmatched and not settings.unanswered:
            note(f"No prediction has the id of {counted(unmatched, 'label')}; see --unanswered.")
        if pending and settings.time and "moment" not in served.roles:
            # They have no time yet, and wait in the newest step.
            self.coverage["undated"] = pending
            newest = "(SELECT max(moment_value) FROM joined WHERE moment ISNULL)"
            self.database.ask(
                f"UPDATE joined SET moment = NULL, moment_value = {newest} WHERE label_log ISNULL"
            )
        self.database.ask("DROP TABLE served; DROP TABLE labels")

    def places(self, spots: Mapping[str, Any]) -> list[Place]:
        sides = (self._served, ""), (self._labels, "label_")
        found = [(side, {name: spots[prefix + name] for name in ("log", "line")}) for side, prefix in sides]
        return [place for side, own in found if own["log"] is not None for place in side.places(own)]

    def _pair(self, tables: str, numbered: bool) -> None:
        spots = {
            "log": "served.log",
            "line": "served.line",
            "label_log": "labels.log",
            "label_line": "labels.line",
        }
        fields = [f"{sql} AS {name}" for name, sql in spots.items()]
        for role in self.roles:
            sides = [side.name for side in (self._served, self._labels) if role in side.roles]
            absent = NO_LIST if self.settings.has_lists and kind(role) in LABELS else ""
            for name in fields_of(role):
                cases = " ".join(f"WHEN {side}.log NOTNULL THEN {side}.{name}" for side in sides)
                fields.append(
                    f"CASE {cases} ELSE {literal(absent) if name == role else 'NULL'} END AS {name}"
                )
        rows = grouping(
            f"SELECT {', '.join(fields)} FROM {tables}", list(spots), self.roles, self.settings, True
        )
        order = "ORDER BY log, line" if numbered else ""
        self.database.ask(f"CREATE OR REPLACE TABLE joined AS {rows} {order}")

    def _in_order(self) -> str:
        if self._served.rows != self._labels.rows:
            raise ValueError(
                f"--in-order needs as many labels as predictions, but there are {self._labels.rows:,} and "
                f"{self._served.rows:,}. Look for a header or empty lines on one side, or pair them by --id."
            )
        return "served POSITIONAL JOIN labels"

    def _by_id(self) -> str:
        self._drop_unlabelled()
        self._drop_repeats("labels", "max", [])
        outputs = [name for role in self.settings.roles("pred", "score") for name in fields_of(role)]
        self._drop_repeats("served", "min", outputs)
        for table, what in (("served", "prediction"), ("labels", "label")):
            if nameless := self.database.one(f"SELECT count(*) FROM {table} WHERE id ISNULL"):
                self._note(f"{counted(nameless, what)} had no id, and so no match.")
        return "served FULL JOIN labels ON served.id = labels.id"

    def _drop_unlabelled(self) -> None:
        """A row with a missing truth is no label, and so corrects none."""
        roles, labels = self.settings.roles("truth"), Labels(self._labels.settings)
        spellings = {role: self._labels.spellings(role) for role in roles}
        labels.meet(spellings)
        texts = {
            text or "" for found in spellings.values() for text in found if labels.is_missing(clean(text))
        }
        lacks = " AND ".join(f"list_contains($1, coalesce({role}, ''))" for role in roles)
        if texts and (rows := self.database.one(f"DELETE FROM labels WHERE {lacks}", list(texts))):
            self._note(f"{counted(rows, 'row')} of --truth-from left out for having no label.")

    def _drop_repeats(self, table: str, keep: str, outputs: Sequence[str]) -> None:
        """Leave each id its first or its last row."""
        ask, said = self.database.ask, f"hash({', '.join(outputs) or 0})"
        if not self._may_repeat(table):
            return
        ask(
            f"CREATE OR REPLACE TABLE repeated AS SELECT id, {keep}(rowid) AS kept, min({said}) != "
            f"max({said}) AS differs FROM {table} WHERE id NOTNULL GROUP BY id HAVING count(*) > 1"
        )
        conflicts, example = ask("SELECT count(*), min(id) FROM repeated WHERE differs")[0]
        if conflicts:
            such = f"such as {quoted(example)}"
            self._note(
                f"{counted(conflicts, 'id')} came with different predictions, {such}. The first stands."
            )
        ask(f"DELETE FROM {table} USING repeated WHERE {table}.id = repeated.id AND {table}.rowid != kept")

    def _may_repeat(self, table: str) -> bool:
        """Ids seldom do, and sorting their hashes is much cheaper than grouping them."""
        parts = self.database.one(f"SELECT count(*) FROM {table}") // _SORTED_AT_ONCE + 1
        query = f"SELECT hash(id) AS mark FROM {table} WHERE id NOTNULL AND mark % {parts} = "
        marks = (np.sort(self.database.arrays(f"{query}{part}")["mark"]) for part in range(parts))
        return any((part[1:] == part[:-1]).any() for part in marks)
