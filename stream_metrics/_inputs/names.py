"""The one rule for a data frame whose columns stand for classes: by name or by position, never a guess."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

from .._errors import listed
from .labels import Label, as_label


def labels_of(names: Iterable[Any], declared: Collection[Label], what: str) -> list[Label]:
    """The label that each column stands for. Names that say nothing of the labels go by position."""
    names, labels = list(names), list(declared)
    by_spelling = {str(label): label for label in labels}
    named = [by_spelling[spelling] for spelling in map(_spelling, names) if spelling in by_spelling]
    all_named = len(set(named)) == len(names) == len(labels)
    numbered = [(type(name), name) for name in names] == [(int, place) for place in range(len(names))]
    if not named or named == labels or (numbered and not all_named):
        return labels
    if all_named and not numbered:
        return named
    # Either just some are labels, or pandas's default numbering is the labels in another order.
    raise ValueError(
        f"{what} has the names {listed(names)}; name or order them as {listed(labels)}, or give an array."
    )


def _spelling(name: Any) -> str:
    with suppress(TypeError, ValueError):
        name = as_label(name)
    return str(name)
