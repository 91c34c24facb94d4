"""What the user said about a log, shared by `report` and `watch`."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

from .._groups.calendars import EvenSteps, as_zone, steps_of

LABELS, NUMBERS = ("truth", "pred"), ("score", "weight", "count")
# The true and the predicted label of each cell of a two by two table.
TABLE_CELLS = {"tp": (1, 1), "fp": (0, 1), "fn": (1, 0), "tn": (0, 0)}
_REPEATABLE = ("true", "pred", "score")
_NOT_FOR_TABLES = (*_REPEATABLE, "count", "weight", "pos_label", "classes", "multilabel", "truth_from")


def kind(role: str) -> str:
    """Roles of one kind are numbered: score, score1, score2."""
    return role.rstrip("0123456789")


def _as_typed(option: Any) -> Any:
    """Where the locale is ASCII, Python leaves an argument's bytes undecoded."""
    if isinstance(option, list):
        return list(map(_as_typed, option))
    return (
        option.encode(errors="surrogateescape").decode(errors="replace")
        if isinstance(option, str)
        else option
    )


def _later(default: Any = None) -> Any:
    """An option that checkpoints of version 1 lack, and so is saved only when it is used."""
    return field(default=default, metadata={"saved": "if used"})


@dataclass(frozen=True)
class Settings:
    true: Sequence[str] = ()
    pred: Sequence[str] = ()
    score: Sequence[str] = ()
    weight: str | None = None
    pos_label: str | None = None
    by: Sequence[str] = ()
    time: str | None = None
    every: str | None = None
    window: str | None = None
    max_slices: int = 10_000
    text_labels: bool = False
    ignore_case: bool = False
    missing: Sequence[str] = ()
    time_format: str | None = None
    decimal: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    no_header: bool = _later(False)
    tz: str | None = _later()
    threshold: float | None = _later()
    multilabel: bool = _later(False)
    label_separator: str | None = _later()
    unanswered: str | None = _later()
    classes: Sequence[str] = _later(())
    ignore_label: Sequence[str] = _later(())
    truth_from: Sequence[str] = _later(())
    id: str | None = _later()
    in_order: bool = _later(False)
    count: str | None = _later()
    cluster: str | None = _later()
    tp: str | None = _later()
    fp: str | None = _later()
    fn: str | None = _later()
    tn: str | None = _later()
    # No options, but set for one file: the roles that it is not asked for, those that it may lack, and the
    # values of the columns that it lacks, such as its folders give.
    elsewhere: Collection[str] = _later(())
    optional: Collection[str] = _later(())
    from_folders: Sequence[tuple[str, str]] = _later(())

    @classmethod
    def from_options(cls, truth_from: Sequence[str] | None = None, **options: Any) -> "Settings":
        given = {name: _as_typed(value) for name, value in options.items() if value is not None}
        if truth_from:
            given["truth_from"] = truth_from
        for name in ("delimiter", "label_separator"):
            if given.get(name) in ("tab", "\\t"):
                given[name] = "\t"
        for name in given.keys() & _REPEATABLE:
            given[name] = tuple(given[name][:1] if len(set(given[name])) == 1 else given[name])
        if given.keys() & TABLE_CELLS:
            columns = {given[cell] for cell in given.keys() & TABLE_CELLS}
            if len(columns) < len(TABLE_CELLS) or any(map(given.get, _NOT_FOR_TABLES)):
                raise ValueError(
                    "A two by two table takes all of --tp, --fp, --fn and --tn, each with its own column, "
                    "and no option about labels, scores, weights or another log."
                )
            count = "{tp}, {fp}, {fn} or {tn}".format(**given)
            given |= {"true": ("truth",), "pred": ("prediction",), "count": count}
        return cls(**given)

    def saved(self) -> dict[str, Any]:
        """The options as JSON values, for a checkpoint."""
        saved = {}
        for each in fields(self):
            value = getattr(self, each.name)
            value = list(value) if isinstance(value, tuple) else value
            if each.name in _REPEATABLE and len(value) < 2:
                value = value[0] if value else None
            if not each.metadata or value not in (each.default, []):
                saved[each.name] = value
        return saved

    @cached_property
    def names(self) -> dict[str, str]:
        """The name of each of a row's values, by its role."""
        repeated = {"truth": self.true, "pred": self.pred, "score": self.score, "by": self.by}
        roles: dict[str, str | None] = {
            f"{role}{'' if i == 0 and role != 'by' else i}": name
            for role, names in repeated.items()
            for i, name in enumerate(names)
        }
        roles |= {"weight": self.weight, "count": self.count, "cluster": self.cluster}
        return {
            role: name
            for role, name in (roles | {"moment": self.time, "id": self.id}).items()
            if name is not None
        }

    @cached_property
    def columns(self) -> dict[str, str]:
        """The name of each column to read from a file, by its role."""
        cells = {role: getattr(self, role) for role in TABLE_CELLS if self.tp}
        unread = (*LABELS, "count") if cells else self.elsewhere
        return cells | {role: name for role, name in self.names.items() if role not in unread}

    def roles(self, *kinds: str) -> list[str]:
        return [role for role in self.names if kind(role) in kinds]

    @cached_property
    def steps(self) -> EvenSteps:
        return steps_of(self.every or "", as_zone(self.tz))

    @property
    def has_lists(self) -> bool:
        """Whether a cell lists several labels."""
        return self.multilabel and len(self.true) == 1 and not self.score

    @property
    def has_marks(self) -> bool:
        """Whether each of several labels has columns of its own."""
        return self.multilabel and not self.has_lists

    def __post_init__(self) -> None:
        self._check_model()
        self._check_labels()
        if self.time is not None and self.every is None:
            raise ValueError("--time needs the length of a step, as in --every 1d.")
        if self.tz is not None and self.every is None:
            raise ValueError("--tz is the zone of the steps of time; give them, as in --time at --every 1d.")
        for option, duration in (("--every", self.every), ("--window", self.window)):
            if duration is not None:
                steps_of(duration, as_zone(self.tz), option)
        if self.max_slices < 1:
            raise ValueError(f"--max-slices is {self.max_slices}; give 1 or more.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal is {self.decimal!r}; give a point or a comma.")
        if self.delimiter is not None and (len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n'):
            raise ValueError(f"--delimiter is {self.delimiter!r}; give one ASCII character, or tab.")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"--encoding {self.encoding!r} is unknown; try cp1252 or utf-16.") from None

    def _check_model(self) -> None:
        true, pred, score = self.true, self.pred, self.score
        if not pred and not score:
            raise ValueError("Name the model's output: --pred for labels, --score for scores, or both.")
        if self.multilabel:
            if {len(pred), len(score)} - {0, len(true)} or self.threshold is not None:
                raise ValueError(
                    "--multilabel takes a --pred or a --score for each --true, and no --threshold."
                )
        elif len(true) > 1:
            raise ValueError("--true is given twice; give one, or add --multilabel for a column a label.")
        elif len(pred) > 2:
            raise ValueError(f"--pred is given {len(pred)} times; compare two models at a time.")
        elif len(pred) == 2 and score:
            raise ValueError("Two --pred are compared by their labels alone; leave out --score.")
        elif not true and max(len(pred), len(score)) > 1:
            raise ValueError("Several --pred or --score need the truth; name its column as --true.")
        if self.threshold is not None and (len(score) != 1 or pred or not math.isfinite(self.threshold)):
            raise ValueError("--threshold is a number at which to cut one --score, in place of --pred.")

    def _check_labels(self) -> None:
        if self.label_separator is not None and not (self.has_lists and self.label_separator):
            raise ValueError("--label-separator is the text between the labels in a cell of --multilabel.")
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("One --class is given twice; give each once.")
        if self.multilabel and self.ignore_label:
            raise ValueError("--ignore-label is for one true label a row; leave it out with --multilabel.")
        if self.multilabel and self.classes and not self.has_lists:
            raise ValueError("The columns of --true are the classes here; leave out --class.")
        if self.unanswered == "wrong" and not (self.pred or self.threshold is not None or self.score[1:]):
            raise ValueError("--unanswered wrong needs predictions; give --pred or --threshold.")
        if not self.true and (self.unanswered == "wrong" or self.ignore_label or self.truth_from):
            raise ValueError("--unanswered, --ignore-label and --truth-from need the truth, as --true.")
        if self.count and self.truth_from:
            raise ValueError(
                "--count is for rows that were grouped with their labels; leave out --truth-from."
            )
        if self.cluster and not self.true:
            raise ValueError("--cluster widens the intervals of labelled rows; name the truth, as --true.")
        if (self.id is not None or self.in_order) and not self.truth_from:
            raise ValueError("--id and --in-order pair two logs; name the one with labels as --truth-from.")
        if self.truth_from and (self.id is not None) == self.in_order:
            raise ValueError("Say how --truth-from pairs the rows: either --id COLUMN, or --in-order.")
