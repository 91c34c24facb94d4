"""Rows from the log of counts, in the form that an accumulator takes."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from .._inputs.batch import Batch, Row
from .._inputs.columns import read_labels
from .._inputs.readers import Reader
from .._inputs.weights import as_weight, check_weights
from .shape import Shape


class LoggedRows:
    """They are kept by column, for the reason that `Held` gives.

    Args:
        readers: Those of the accumulator that is to count them: the template, or a Predictions.
    """

    def __init__(self, shape: Shape, readers: Mapping[str, Reader]) -> None:
        self._shape, self._readers = shape, readers
        self.at: list[int] = []
        names = ["y_true", *shape.columns] if "y_true" in readers else shape.served_columns
        self._values: dict[str, list[Any]] = {name: [] for name in names}
        self._keys: dict[str, list[Any]] = {name: [] for name in shape.names}
        self._worths: list[float] = []
        self._weights: list[float] = []

    @property
    def has_worths(self) -> bool:
        return self._worths.count(1) < len(self._worths)

    def extend(self, rows: Sequence[Sequence[Any]]) -> None:
        """Each has a time, keys and a prediction; maybe a label; and maybe a worth and a weight."""
        self.at += map(itemgetter(0), rows)
        for place, column in enumerate(self._keys.values()):
            column += [row[1][place] for row in rows]
        for name, column in self._values.items():
            if name == "y_true" or len(self._shape.columns) == 1:
                column += map(itemgetter(3 if name == "y_true" else 2), rows)
            else:
                column += map(itemgetter(self._shape.columns.index(name)), map(itemgetter(2), rows))
        self._worths += [row[4] if len(row) > 4 else 1 for row in rows]
        self._weights += [row[5] if len(row) > 4 else 1 for row in rows]

    def row(self, place: int, with_worth: bool) -> Row:
        values, by = (
            {name: c[place] for name, c in columns.items()} for columns in (self._values, self._keys)
        )
        weight = as_weight(self._weights[place] * (self._worths[place] if with_worth else 1))
        return Row(values, weight, self.at[place] if self._shape.timed else None, by)

    def batch(self, lot: slice, with_worth: bool) -> Batch | None:
        """None where a value holds several labels: a reader might take a list of such for something else."""
        readers, values = self._readers, {name: column[lot] for name, column in self._values.items()}
        if any(readers[name].labels and {list, dict} & set(map(type, values[name])) for name in values):
            return None
        batch = Batch({name: readers[name].many(column, name) for name, column in values.items()})
        weights = np.array(self._weights[lot], float) * (self._worths[lot] if with_worth else 1)
        if (weights != 1).any():
            batch.w, batch.has_zero_weights = weights, check_weights(weights)
        batch.at = np.array(self.at[lot], np.int64) if self._shape.timed else None
        batch.by = {name: read_labels(column[lot], name) for name, column in self._keys.items()}
        return batch
