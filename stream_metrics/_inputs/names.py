"""The one rule for a data frame whose columns stand for classes: by name or by position, never a guess."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import product, takewhile

from .._errors import listed
from .labels import Label, as_label

# What libraries call columns that nobody has named: column_0, _c0, V1, Unnamed: 0.
_DEFAULT_NAME = re.compile(r"(column|col|field|unnamed:|_?c|[fvx_])[_ ]?[0-9]+", re.IGNORECASE)


def labels_of(names: Iterable[object], declared: Collection[Label], what: str) -> list[Label]:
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


def are_default(names: Sequence[object]) -> bool:
    """Whether nobody has named these columns."""
    return names == list(range(len(names))) or all(_DEFAULT_NAME.fullmatch(str(name)) for name in names)


def labels_within(names: Iterable[object], labels: Collection[Label]) -> list[Label] | None:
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


def classes_of(names: Sequence[object], some: Collection[Label], what: str) -> list[Label | None]:
    """The class of each column, where just `some` classes are known. None where a name can be no class."""
    texts, are_text = list(map(_spelling, names)), any(isinstance(label, str) for label in some)

    def read(cut: list[str]) -> list[Label | None]:
        return [*cut] if are_text else list(map(whole_number, cut))

    plain = read(texts)
    if not (texts and some) or any(label in some for label in plain):
        return plain
    is_default = all(map(_DEFAULT_NAME.fullmatch, texts))
    cut = stems(texts)[0] if len(texts) > 1 and not is_default else texts
    # What the names share must be a word, as in proba_A: A+ and B+ are other classes than A and B.
    if any(map(str.isalpha, texts[0].replace(cut[0], "", 1))):
        by_folded = {str(label).casefold(): label for label in some}
        within = [
            label if label in some else by_folded.get(str(label).casefold(), label) for label in read(cut)
        ]
        if any(label in some for label in within):
            return within
    # A model gives no column to a class that it has not met, but its columns still name classes.
    if are_text:
        is_numbered = all(isinstance(name, int) for name in names)
        is_nameless = is_numbered or (is_default and not any(_DEFAULT_NAME.fullmatch(str(c)) for c in some))
    else:
        is_nameless = all(label is None for label in plain)
    if is_nameless:
        raise ValueError(f"{what} has the names {listed(names)}; name them as the classes ({listed(some)}).")
    return plain


def stems(names: Sequence[str]) -> list[list[str]]:
    """The names past each prefix and suffix that they share: first the shortest that split no word."""
    prefix, suffix = _shared_start(names), _shared_start([name[::-1] for name in names])
    splits_word = re.compile(r"[^\W\d_]{2}|\d{2}").fullmatch
    found = []
    for start, end in product(range(prefix + 1), range(suffix + 1)):
        cut = [name[start : len(name) - end] for name in names]
        edges = (name[at - 1 : at + 1] for name in names for at in (start, len(name) - end) if at)
        if all(cut):
            found.append((any(map(splits_word, edges)), -start - end, cut))
    return [cut for *_, cut in sorted(found)] or [list(names)]


def _shared_start(names: Sequence[str]) -> int:
    return sum(1 for _ in takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False)))


def whole_number(text: str) -> int | None:
    if digits := re.fullmatch(r"(-?[0-9]{1,18})(\.0)?", text):
        return int(digits[1])
    return {"false": 0, "true": 1}.get(text.lower())


def _spellings_of(label: Label) -> list[str]:
    if isinstance(label, str):
        return [label]
    as_numbers = [str(label), f"{label}.0"]
    return [*as_numbers, str(bool(label))] if label in (0, 1) else as_numbers


def _spelling(name: object) -> str:
    with suppress(TypeError, ValueError):
        name = as_label(name)
    return str(name)
