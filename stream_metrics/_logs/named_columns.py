"""Which of a file's columns the user means."""

import difflib
import re
from collections.abc import Sequence

from .._errors import listed, quoted
from .settings import Settings, kind
from .source import literal
from .spelling import clean, folded

MOST_COLUMNS = 50_000


class NoColumn(ValueError):
    """The file lacks a column, which another log may have."""


def position(name: str) -> int | None:
    """The place that a name such as @3 stands for, from 0."""
    return int(name[1:]) - 1 if re.fullmatch("@[1-9][0-9]{0,8}", name) else None


def find_column(name: str, names: Sequence[str]) -> int:
    """The column of just this name, or the one that differs in case or padding alone, or else @3's."""
    for spelling in (clean, folded):
        wanted = spelling(name)
        found = [i for i, other in enumerate(names) if spelling(other) == wanted]
        if len(found) > 1:
            raise ValueError(
                f"{len(found)} columns are named {quoted(name)}; choose one by its place, as @{found[0] + 1}."
            )
        if found:
            return found[0]
    if (place := position(name)) is not None and place < len(names):
        return place
    nearest = difflib.get_close_matches(name, [other[:200] for other in names], n=1)
    hint = f" Did you mean {quoted(nearest[0])}?" if nearest and place is None else ""
    raise NoColumn(f"there is no column {quoted(name)}.{hint} The columns are {listed(names, 30)}.")


def locate(settings: Settings, names: Sequence[str]) -> dict[str, int]:
    """The place of each role among `names`, but for those that the file lacks and may lack."""
    if len(names) > MOST_COLUMNS:
        raise ValueError(f"there are more than {MOST_COLUMNS:,} columns. A log has one row a line.")
    places = {}
    for role, name in settings.columns.items():
        try:
            places[role] = find_column(name, names)
        except NoColumn:
            if role not in settings.optional and role not in from_folders(settings):
                raise
    truths = {place for role, place in places.items() if kind(role) == "truth"}
    for role, place in places.items():
        if kind(role) in ("pred", "score") and place in truths:
            raise ValueError(
                f"{quoted(names[place])} is both the truth and the model's output; name two columns."
            )
    return places


def from_folders(settings: Settings) -> dict[str, str]:
    """The SQL of each role that a folder such as site=A has a value for."""
    values = {folded(name): literal(value) for name, value in settings.from_folders}
    return {role: values[folded(name)] for role, name in settings.columns.items() if folded(name) in values}
