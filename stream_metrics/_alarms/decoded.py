"""A monitor's cells with their keys and labels read, as its template would read them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._inputs.labels import NO_ANSWER, Label
from .._state.accumulator import Accumulator, in_order
from .._state.seam import describe, seam
from .blocks import BlockCells
from .evidence import Ints, Key
from .rule import matrix_of


@dataclass(frozen=True)
class TemplateSettings:
    """What alarms need to know of a monitor's template."""

    slice_names: tuple[str, ...]
    pos_label: Label | None
    declared: Sequence[Label]
    ignored: Sequence[Label]
    unanswered: Label | None
    window_length: int | None

    @classmethod
    def of(cls, template: Accumulator) -> "TemplateSettings":
        saved = matrix_of(seam(template).template()).to_dict()["settings"]
        declared, ignored = (saved.get(name) or () for name in ("labels", "ignore"))
        described = describe(template)
        length = next((window.length for window in described.windows if window.span is not None), None)
        return cls(
            described.slice_names, saved.get("pos_label"), declared, ignored, saved.get("unanswered"), length
        )


class DecodedCells:
    """BlockCells with their keys and labels read. Rows that are skipped for want of a value are left out."""

    def __init__(self, cells: BlockCells, template: TemplateSettings) -> None:
        self.template = template
        self.values: list[Any] = json.loads(f"[{','.join(text or 'null' for text in cells.texts)}]")
        is_missing = np.array([value is None for value in self.values])
        self.cells = cells[
            (cells.rows > 0) & ~is_missing[cells.pred] & (cells.served | ~is_missing[cells.true])
        ]

    def slices(self, names: Sequence[str]) -> tuple[Ints, list[Key]]:
        """Each cell's place among the keys that these names give, and those keys in order."""
        places, used = [self.template.slice_names.index(name) for name in names], present(self.cells.keys)
        own = [tuple(self.values[code][place] for place in places) for code in used]
        keys = sorted(set(own), key=in_order)
        place_of, codes = {key: place for place, key in enumerate(keys)}, np.zeros(len(self.values), np.int64)
        codes[used] = [place_of[key] for key in own]
        return codes[self.cells.keys], keys

    @cached_property
    def truths(self) -> dict[Label, int]:
        """The rows of each true label."""
        rows = np.bincount(self.cells.true, self.cells.rows * ~self.cells.served)
        truths = {self.values[code]: int(rows[code]) for code in np.flatnonzero(rows)}
        return {label: size for label, size in truths.items() if label not in self.template.ignored}

    @cached_property
    def answers(self) -> set[Label]:
        """The predicted labels, but for those that mean no answer."""
        predicted = {self.values[code] for code in present(self.cells.pred)}
        return predicted - {NO_ANSWER, self.template.unanswered}


def present(codes: Ints) -> list[int]:
    return list(np.flatnonzero(np.bincount(codes)).tolist())
