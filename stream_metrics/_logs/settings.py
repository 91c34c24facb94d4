"""What the user said about a log, shared by `report` and `watch`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from .._inputs.times import as_duration


@dataclass(frozen=True)
class Settings:
    true: str
    pred: str | None = None
    score: str | None = None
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

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> "Settings":
        given = {field.name: options.get(field.name) for field in fields(cls)}
        if given["delimiter"] in ("tab", "\\t"):
            given["delimiter"] = "\t"
        return cls(**{name: value for name, value in given.items() if value is not None})

    def __post_init__(self) -> None:
        if self.pred is None and self.score is None:
            raise ValueError("Name the model's output: --pred for labels, --score for scores, or both.")
        if self.true in (self.pred, self.score):
            raise ValueError(f"{self.true!r} is both the truth and the model's output; name two columns.")
        if self.time is not None and self.every is None:
            raise ValueError("--time needs the length of a step, as in --every 1d.")
        for option, duration in (("--every", self.every), ("--window", self.window)):
            if duration is not None:
                as_duration(duration, option)
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal is {self.decimal!r}; give a point or a comma.")
        if self.delimiter is not None and (len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n'):
            raise ValueError(f"--delimiter is {self.delimiter!r}; give one ASCII character, or tab.")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"--encoding {self.encoding!r} is unknown; try cp1252 or utf-16.") from None

    @property
    def columns(self) -> dict[str, str]:
        """The name of each column to read, by its role."""
        roles = {"truth": self.true, "pred": self.pred, "score": self.score, "weight": self.weight}
        roles |= {"moment": self.time} | {f"by{i}": name for i, name in enumerate(self.by)}
        return {role: name for role, name in roles.items() if name is not None}
