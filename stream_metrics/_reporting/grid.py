"""A confusion matrix small enough to draw."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._inputs.labels import Label
from .safe import answer, shown
from .summary import Summary


@dataclass
class Grid:
    rows: list[str]
    columns: list[str]
    counts: list[list[float]]
    # Each cell's share of its true class, of its predicted class, and of all rows.
    shares: dict[str, list[list[float]]]
    note: str

    @property
    def is_crowded(self) -> bool:
        """Whether the column names need turning."""
        return len(self.columns) * max(map(len, self.columns)) > 48


def grid(summary: Summary, most: int) -> Grid:
    """The whole matrix, or else the classes of the commonest confusions, each beside its partner."""
    labels, note = summary.labels, ""
    if len(labels) > most:
        note = f"The {most} most confused of {len(labels):,} classes."
        labels = _most_confused(summary, most)
    counts: list[list[float]] = [[summary.cells.get((true, pred), 0) for pred in labels] for true in labels]
    names, classes = [shown(label, 24) for label in labels], [summary.counts[label] for label in labels]
    total = sum(classes[0])
    true, predicted = [c.tp + c.fn for c in classes], [c.tp + c.fp for c in classes]
    rest_name = ["(others)"] if note else [answer(None)] if summary.answered else []
    if rest_name:  # So that each row still adds up to its class.
        place = {label: place for place, label in enumerate(labels)}
        others: list[float] = [0] * len(labels)
        for (label, pred), count in summary.cells.items():
            if label in place and pred not in place:
                others[place[label]] += count
        counts = [[*row, rest] for row, rest in zip(counts, others, strict=True)]
        predicted.append(total - sum(predicted))
    square = np.array(counts, float)
    wholes: dict[str, Any] = {
        "true": np.array(true, float)[:, None],
        "pred": np.array(predicted, float),
        "all": float(total),
    }
    shares = {of: (square / np.where(whole, whole, 1)).tolist() for of, whole in wholes.items()}
    return Grid(names, names + rest_name, counts, shares, note)


def _most_confused(summary: Summary, most: int) -> list[Label]:
    errors = sorted((pair for pair in summary.cells if pair[0] != pair[1]), key=lambda p: -summary.cells[p])
    confused = (label for pair in errors for label in pair if label is not None)
    return list(dict.fromkeys([*confused, *summary.labels]))[:most]
