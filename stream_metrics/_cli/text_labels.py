"""Labels in states that the command reads: numbers, or text."""

from .._inputs.labels import Label
from .._state.accumulator import Accumulator
from .._state.seam import describe, seam


def labels_in(state: Accumulator) -> set[Label]:
    return set(seam(state).readings().labels)


def has_text_labels(state: Accumulator) -> bool:
    label = seam(state).any_label()
    return isinstance(describe(state).pos_label if label is None else label, str)
