"""Rows that can be counted together, and how logged ones are counted.

Text lies apart from numbers, and 0 apart from -1. A reading takes the largest pile and every other that can
go with it. So a stray label sets aside its own row alone, whether it came first or last.

An era parts the piles further. A new one begins when counts turn out to have been packed under a clock that
ran ahead, so that those cannot hold the window in the future.
"""

from collections.abc import Mapping, Sequence, Sized
from contextlib import suppress
from operator import itemgetter
from typing import Any

import numpy as np

from .._inputs.batch import Batch, Row
from .._inputs.columns import read_labels
from .._state.accumulator import Accumulator
from .._state.leaf import Leaf
from .._state.saved import from_dict
from .ledger import EARLIEST
from .shape import Shape

Logged = Sequence[Any]  # a row's time, its keys, its prediction and, if it is joined, its label

MIGRATED_ERA = -1
_ROWS_AT_ONCE = 50_000
_SAMPLES = {"0": 0, "-1": -1, "numbers": 1, "text": "text"}


def pile_of(era: int, label: str, prediction: str) -> str:
    """From the JSON of a joined row. Version 1 counted all its rows together."""
    if era == MIGRATED_ERA:
        return "migrated"
    if label in ("0", "-1"):
        return f"{era} {label}"
    return pile_of_prediction(era, prediction if label == "[]" else label)


def pile_of_prediction(era: int, text: str) -> str:
    return f"{era} text" if '"' in text else f"{era} empty" if text == "[]" else f"{era} numbers"


def kind_of(pile: str) -> str:
    """Its name without the era."""
    return pile.rpartition(" ")[2]


def resize(sizes: dict[str, int], added: Mapping[str, Sized], removed: Mapping[str, Sized]) -> None:
    for sign, piles in ((1, added), (-1, removed)):
        for pile, rows in piles.items():
            sizes[kind_of(pile)] = sizes.get(kind_of(pile), 0) + sign * len(rows)


def stray_kinds(sizes: Mapping[str, int], leaf: Leaf) -> set[str]:
    """The kinds of pile that a reading would set aside, judged by a label that stands for each."""
    labels = {kind: label for kind, label in _SAMPLES.items() if sizes.get(kind)}
    ranked = _ranked({kind: (type(label), sizes[kind]) for kind, label in labels.items()})
    strays = {kind for kind in ranked if type(labels[kind]) is not type(labels[ranked[0]])}
    if signed := [kind for kind in ranked if kind in ("0", "-1")][1:]:
        try:
            leaf._check_labels({"y_true": {0: None, -1: None}}, {})
        except ValueError:
            strays.update(signed)
    return strays


def lenient(template: Accumulator) -> Any:
    """An empty one that skips missing labels, since the process that recorded them may have allowed them."""
    return from_dict(template.to_dict(), "skip")


class Pile:
    def __init__(self, template: Accumulator, shape: Shape, columns: Sequence[str]) -> None:
        self.counts: Accumulator = lenient(template)
        self.newest, self.refused = EARLIEST, 0
        # Logged rows that are not counted yet: new ones, and those whose time is still to come.
        self.waiting: dict[str, list[Logged]] = {"added": [], "removed": []}
        self._shape, self._columns = shape, columns

    def apply(self, latest: int) -> int:
        """Count the waiting rows up to this time, and give the newest time among them."""
        added, removed = ([row for row in rows if row[0] <= latest] for rows in self.waiting.values())
        self.waiting = {kind: [row for row in rows if row[0] > latest] for kind, rows in self.waiting.items()}
        for start in range(0, len(added), _ROWS_AT_ONCE):
            self._add(added[start : start + _ROWS_AT_ONCE])
        # A correction is in before the row that it replaces is out, so no step or bin is left empty.
        for row in removed:
            try:
                self.counts._remove_row(self._row(row))
            except ValueError:
                self.refused = max(self.refused - 1, 0)
        newest: int = max(map(itemgetter(0), added), default=EARLIEST)
        self.newest = max(self.newest, newest)
        return newest

    def _add(self, rows: Sequence[Logged]) -> None:
        with suppress(ValueError):
            if (batch := self._batch(rows)) is not None:
                return self.counts._add_batch(batch, capped=False)
        for row in rows:
            try:
                self.counts._add_row(self._row(row), capped=False)
            except ValueError:  # Its halves do not go together, as a label "1" and a prediction 1 do not.
                self.refused += 1

    def _row(self, logged: Logged) -> Row:
        at, keys, prediction, *label = logged
        values = dict(zip(["y_true"], label, strict=False)) | self._shape.values(prediction)
        by = dict(zip(self.counts._slice_names, keys, strict=True))
        return Row(
            {name: values[name] for name in self._columns}, 1.0, at if self.counts._timed else None, by
        )

    def _batch(self, rows: Sequence[Logged]) -> Batch | None:
        """None where a value holds several labels: a reader might take a list of such for something else."""
        at, keys, predictions, *labels = (list(map(itemgetter(place), rows)) for place in range(len(rows[0])))
        several, readers = self._shape.columns[1:], self.counts._leaf._inputs
        values = dict(zip(["y_true"], labels, strict=False))
        values |= self._shape.values(list(zip(*predictions, strict=True)) if several else predictions)
        if any(
            readers[name].labels and {list, dict} & set(map(type, values[name])) for name in self._columns
        ):
            return None
        batch = Batch({name: readers[name].many(values[name], name) for name in self._columns})
        batch.at = np.array(at, np.int64) if self.counts._timed else None
        for place, name in enumerate(self.counts._slice_names):
            batch.by[name] = read_labels(list(map(itemgetter(place), keys)), name)
        return batch


def by_precedence(piles: Mapping[str, Pile]) -> list[Pile]:
    held = {name: (type(pile.counts._any_label()), pile.counts._rows) for name, pile in piles.items()}
    return [piles[name] for name in _ranked(held)]


def _ranked(piles: Mapping[str, tuple[type, int]]) -> list[str]:
    """The commoner type of label first, and within it the larger pile. Ties go to numbers, and to 0."""

    def rank(name: str) -> tuple[int, bool, int, bool, str]:
        own, size = piles[name]
        of_its_type = sum(rows for other, rows in piles.values() if other is own)
        return -of_its_type, own is str, -size, name.endswith("-1"), name

    return sorted(piles, key=rank)
