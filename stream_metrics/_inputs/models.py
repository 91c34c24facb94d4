"""The predictions of several models for the same rows, by the models' names."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._errors import listed, quoted
from .._kernels.coded import Coded, Rows
from .batch import check_lengths
from .columns import read_labels
from .containers import column_names
from .labels import Label, as_label
from .readers import Reader


@dataclass(slots=True)
class ByModel:
    """A column of labels for each model. A row that lacks one of them is missing."""

    columns: dict[str, Coded]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, rows: Rows) -> "ByModel":
        return ByModel({model: column[rows] for model, column in self.columns.items()})

    def values(self) -> Collection[Coded]:
        return self.columns.values()

    def tolist(self) -> list[dict[str, Label] | None]:
        rows = zip(*(column.tolist() for column in self.values()), strict=True)
        return [None if None in row else dict(zip(self.columns, row, strict=True)) for row in rows]

    def equals(self, label: object) -> Any:
        return np.logical_or.reduce([column.equals(label) for column in self.values()])

    @property
    def may_be_missing(self) -> bool:
        return any(column.may_be_missing for column in self.values())


def by_model(models: tuple[str, ...]) -> Reader:
    return Reader(partial(_read_row, models), partial(_read_columns, models), dict.values, repeats=True)


def check_model(model: object, models: tuple[str, ...], error: type[Exception] = ValueError) -> None:
    if model not in models:
        raise error(f"There is no model {quoted(model)} here; give one of {listed(models)}.")


def _read_row(models: tuple[str, ...], value: Any, name: str) -> dict[str, Label | None] | None:
    if value is None:
        return None
    if not hasattr(value, "keys"):  # A row of a data frame has them too.
        raise TypeError(
            f"{name} is {quoted(value)}; give a dict with the prediction of each of {listed(models)}."
        )
    for model in (given := dict(value)):
        check_model(model, models)
    row = {model: as_label(given.get(model), f"{name}[{model!r}]") for model in models}
    return None if None in row.values() else row


def _read_columns(models: tuple[str, ...], frame: Any, name: str) -> ByModel:
    for model in frame if isinstance(frame, Mapping) else ():
        check_model(model, models)
    given = list(frame) if isinstance(frame, Mapping) else column_names(frame)
    if lacking := [model for model in models if model not in given]:
        raise ValueError(
            f"{name} has no column {listed(lacking)}; give a dict of columns, or a data frame, with one for "
            "each model."
        )
    columns = {model: read_labels(frame[model], f"{name}[{model!r}]") for model in models}
    check_lengths(columns)
    return ByModel(columns)
