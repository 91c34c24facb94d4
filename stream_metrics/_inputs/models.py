"""The predictions of several models for the same rows, by the models' names."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import listed, quoted
from .._kernels.coded import Coded, Rows
from .batch import check_lengths
from .containers import column_names
from .labels import Label
from .readers import LABEL, Reader


@dataclass(slots=True)
class ByModel:
    """A column of labels, or of scores, for each model. A row that lacks one of its labels is missing."""

    columns: dict[str, Any]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, rows: Rows) -> "ByModel":
        return ByModel({model: column[rows] for model, column in self.columns.items()})

    def values(self) -> Collection[Any]:
        return self.columns.values()

    def tolist(self) -> list[dict[str, Label | float] | None]:
        rows = zip(*(column.tolist() for column in self.values()), strict=True)
        return [None if None in row else dict(zip(self.columns, row, strict=True)) for row in rows]

    def equals(self, label: object) -> NDArray[np.bool_]:
        masks = (column.equals(label) for column in self.values() if isinstance(column, Coded))
        return reduce(np.logical_or, masks, np.zeros(len(self), bool))

    @property
    def may_be_missing(self) -> bool:
        return any(isinstance(column, Coded) and column.may_be_missing for column in self.values())


def two_models(first: object, second: object) -> tuple[str, str]:
    if not (isinstance(first, str) and isinstance(second, str)) or first == second:
        raise ValueError(f"The models are {listed([first, second])}; give two different names, as text.")
    return str(first), str(second)


def by_model(models: tuple[str, ...], each: Reader = LABEL) -> Reader:
    one, many = partial(_read_row, models, each), partial(_read_columns, models, each)
    return Reader(one, many, each.labels and dict.values, each.check and partial(_check_columns, each.check))


def _check_columns(check: Callable[[Any], None], columns: ByModel) -> None:
    for column in columns.values():
        check(column)


def check_model(model: object, models: tuple[str, ...], error: type[Exception] = ValueError) -> None:
    if model not in models:
        raise error(f"There is no model {quoted(model)} here; give one of {listed(models)}.")


def _read_row(
    models: tuple[str, ...], each: Reader, value: Any, name: str
) -> dict[str, Label | float] | None:
    if value is None and each.labels:
        return None
    if not hasattr(value, "keys"):  # A row of a data frame has them too.
        raise TypeError(
            f"{name} is {quoted(value)}; give a dict with the prediction of each of {listed(models)}."
        )
    for model in (given := dict(value)):
        check_model(model, models)
    row = {model: each.one(given.get(model), f"{name}[{model!r}]") for model in models}
    return None if None in row.values() else row


def _read_columns(models: tuple[str, ...], each: Reader, frame: Any, name: str) -> ByModel:
    for model in frame if isinstance(frame, Mapping) else ():
        check_model(model, models)
    given = list(frame) if isinstance(frame, Mapping) else column_names(frame)
    if lacking := [model for model in models if model not in given]:
        raise ValueError(
            f"{name} has no column {listed(lacking)}; give a dict of columns, or a data frame, with one for "
            "each model."
        )
    columns = {model: each.many(frame[model], f"{name}[{model!r}]") for model in models}
    check_lengths(columns)
    return ByModel(columns)
