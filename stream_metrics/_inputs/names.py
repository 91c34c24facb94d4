"""The one rule for a data frame whose columns stand for classes: by name or by position, never a guess."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

from .._errors import listed
from .labels import Label, as_label

# What libraries call columns that nobody has named: column_0, _c0, V1, Unnamed: 0.
_DEFAULT_NAME = re.compile(r"(column|col|field|unnamed:|_?c|[fvx_])[_ ]?[0-9]+", re.IGNORECASE)


def labels_of(names: Iterable[Any], declared: Collection[Label], what: str) -> list[Label]:
    """The label that each column stands for. Names that say nothing of the labels go by position."""
    names, labels = list(names), list(declared)
    by_spelling = {str(label): label for label in labels}
    named = [by_spelling[spelling] for spelling in map(_spelling, names) if spelling in by_spelling]
    all_named = len(set(named)) == len(names) == len(labels)
    numbered = [(type(name), name) for name in names] == [(int, place) for place in range(len(names))]
    if not named:
        return labels_within(names, labels) or labels
    if named == labels or (numbered and not all_named):
        return labels
    if all_named and not numbered:
        return named
    # Either just some are labels, or pandas's default numbering is the labels in another order.
    raise ValueError(
        f"{what} has the names {listed(names)}; name or order them as {listed(labels)}, or give an array."
    )


def labels_within(names: Iterable[Any], labels: Collection[Label]) -> list[Label] | None:
    """The label in each name, past a prefix and a suffix that all share, if they match one to one."""
    texts = list(map(_spelling, names))
    is_default = all(map(_DEFAULT_NAME.fullmatch, texts)) and set(texts) != set(map(str, labels))
    if len(texts) != len(labels) or is_default:
        return None
    for spelt in (str, str.casefold):
        by_spelling = {spelt(text): label for label in labels for text in _spellings_of(label)}
        first, *_ = spelt_texts = list(map(spelt, texts))
        found = set()
        for spelling in by_spelling:
            for place in re.finditer(f"(?={re.escape(spelling)})", first):
                prefix, suffix = first[: place.start()], first[place.start() + len(spelling) :]
                if all(
                    text.startswith(prefix) and text[len(prefix) :].endswith(suffix) for text in spelt_texts
                ):
                    cores = (text[len(prefix) : len(text) - len(suffix)] for text in spelt_texts)
                    found.add(tuple(by_spelling[core] for core in cores if core in by_spelling))
        if len(matches := [match for match in found if len(set(match)) == len(labels)]) == 1:
            return list(matches[0])
    return None


def _spellings_of(label: Label) -> list[str]:
    if isinstance(label, str):
        return [label]
    return [str(label), f"{label}.0", *[str(bool(label))] * (label in (0, 1))]


def _spelling(name: Any) -> str:
    with suppress(TypeError, ValueError):
        name = as_label(name)
    return str(name)
