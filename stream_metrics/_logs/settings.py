"""What the user said about a log, shared by `report` and `watch`."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

from .._groups.calendars import EvenSteps, as_zone, steps_of

LABELS, NUMBERS = ("truth", "pred"), ("score", "weight")
_REPEATABLE = ("true", "pred", "score")


def kind(role: str) -> str:
    """Roles of one kind are numbered: score, score1, score2."""
    return role.rstrip("0123456789")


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
    # No options, but set for one file: the roles that it is not asked for, those that it may lack, and the
    # values that its folders give to columns.
    elsewhere: Collection[str] = _later(())
    optional: Collection[str] = _later(())
    from_folders: Sequence[tuple[str, str]] = _later(())

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> "Settings":
        given = {each.name: options[each.name] for each in fields(cls) if options.get(each.name) is not None}
        for name in ("delimiter", "label_separator"):
            if given.get(name) in ("tab", "\\t"):
                given[name] = "\t"
        for name in given.keys() & _REPEATABLE:
            columns = [given[name]] if isinstance(given[name], str) else given[name]
            given[name] = tuple(columns[:1] if len(set(columns)) == 1 else columns)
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
    def columns(self) -> dict[str, str]:
        """The name of each column to read, by its role."""
        repeated = {"truth": self.true, "pred": self.pred, "score": self.score}
        roles: dict[str, str | None] = {
            f"{role}{i or ''}": name for role, names in repeated.items() for i, name in enumerate(names)
        }
        roles |= {"weight": self.weight, "moment": self.time}
        roles |= {f"by{i}": name for i, name in enumerate(self.by)} | {"id": self.id}
        return {role: name for role, name in roles.items() if name is not None and role not in self.elsewhere}

    def roles(self, *kinds: str) -> list[str]:
        return [role for role in self.columns if kind(role) in kinds]

    @property
    def predicts(self) -> bool:
        """Whether a row has one predicted label, be it read or taken from scores."""
        from_scores = self.threshold is not None or len(self.score) > 1
        return not self.multilabel and (len(self.pred) == 1 or from_scores)

    @cached_property
    def steps(self) -> EvenSteps:
        return steps_of(self.every or "", as_zone(self.tz))

    @property
    def has_lists(self) -> bool:
        return self.multilabel and len(self.true) == 1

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
        if not self.truth_from and (both := set(true) & {*pred, *score}):
            raise ValueError(f"{min(both)!r} is both the truth and the model's output; name two columns.")
        if self.multilabel:
            if score or len(true) != len(pred):
                raise ValueError("--multilabel takes one --pred for each --true, and no --score.")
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
        if self.unanswered == "wrong" and not (self.pred or self.predicts):
            raise ValueError("--unanswered wrong needs predictions; give --pred or --threshold.")
        if not self.true and (self.unanswered == "wrong" or self.ignore_label or self.truth_from):
            raise ValueError("--unanswered, --ignore-label and --truth-from need the truth, as --true.")
        if not self.true and self.classes and self.threshold is None:
            raise ValueError("--class says which predictions are wrong, and so needs the truth, as --true.")
        if (self.id is not None or self.in_order) and not self.truth_from:
            raise ValueError("--id and --in-order pair two logs; name the one with labels as --truth-from.")
        if self.truth_from and (self.id is not None) == self.in_order:
            raise ValueError("Say how --truth-from pairs the rows: either --id COLUMN, or --in-order.")
