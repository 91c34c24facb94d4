"""Where the wanted values lie in JSON Lines, and how a run of whole lines is read."""

import json
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

from .columns import MOST_COLUMNS, locate, position
from .layouts import Faults, not_text, shown
from .query import Groups, Reader, Source, as_file, group
from .settings import LABELS, Settings, kind
from .spelling import NO_LIST, folded, literal

# An escaped backslash, a whole surrogate pair, or as group 1 half a pair, which a cut emoji leaves behind.
_SURROGATE = re.compile(rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)


class JsonLines:
    def __init__(self, pointers: dict[str, str], settings: Settings, guessed: bool = False) -> None:
        self.pointers, self.settings, self.guessed = pointers, settings, guessed

    @classmethod
    def find(cls, data: bytes, settings: Settings, absent: Callable[[str], None] | None) -> "JsonLines":
        """With `absent`, a key that `data` lacks is reported to it, and the layout is `guessed`."""
        asked = {folded(name) for name in settings.columns.values()}
        wanted = {name for name in asked if position(name) is None}
        paths: dict[str, str] = {}
        for line in re.finditer(rb".+", data):
            with suppress(ValueError, RecursionError):
                found = _paths(json.loads(line[0].decode(errors="replace")), asked)
                wanted -= {folded(name) for name in found if name not in paths}
                paths |= found
            if (paths and not wanted) or len(paths) > MOST_COLUMNS:
                break
        if not paths and absent is None:
            raise ValueError(not_text(data) or "no line is a JSON object. JSON Lines has one object a line.")
        guesses = {}
        try:
            places = locate(settings, list(paths))
        except ValueError as error:
            if absent is None:
                raise
            absent(f"So far {error}")
            places = locate(replace(settings, optional=settings.columns), list(paths))
            guesses = {
                role: "".join(map(_pointer, name.split("."))) for role, name in settings.columns.items()
            }
        pointers = list(paths.values())
        return cls(
            guesses | {role: pointers[place] for role, place in places.items()}, settings, bool(guesses)
        )

    def grouped(self, data: bytes, into: Reader = group) -> Groups:
        return self._read(data, into, numbered=False)

    def numbered(self, data: bytes, line: int, into: Reader = group) -> tuple[Groups, Faults, list[int]]:
        # Files that were joined end to end have a byte-order mark in the middle.
        lines = (row.strip(b"\xef\xbb\xbf \t") for row in data.split(b"\n"))
        rows = {number: row for number, row in enumerate(lines, line) if row.strip()}
        wrapped = (b'{"line": %d, "row": %b}\n' % (n, row) for n, row in rows.items() if row.startswith(b"{"))
        groups = self._read(b"".join(wrapped), into, numbered=True)
        lost = rows.keys() - set(groups["line"].tolist())
        reason = "is not one whole JSON object. Mend or drop it."
        return groups, [(n, not_text(rows[n]) or f"{shown(rows[n])} {reason}") for n in lost], []

    def _read(self, data: bytes, into: Reader, numbered: bool) -> Groups:
        if b"\\" in data and re.search(rb"\\u[dD]", data):
            data = _SURROGATE.sub(lambda found: rb"\ufffd" if found[1] else found[0], data)
        pointers = [literal("/row" * numbered + pointer) for pointer in self.pointers.values()] + ["'/line'"]
        cells = {role: f"found[{i}]" for i, role in enumerate(self.pointers, 1)}
        if self.settings.has_lists:
            cells |= {
                role: f"coalesce({sql}, '{NO_LIST}')" for role, sql in cells.items() if kind(role) in LABELS
            }
        line = "found[-1]::BIGINT" if numbered else "if(starts_with(json, '{'), 0, error('no object'))"
        found = f"json, json_extract_string(json, [{', '.join(pointers)}]) AS found"
        options = f"ignore_errors = {numbered}, maximum_object_size = {len(data) + 64}"
        with as_file(data) as file:
            objects = f"(SELECT {found} FROM read_ndjson_objects({file}, {options}) WHERE json IS NOT NULL)"
            return into(Source(objects, line, cells, self.settings))


def _pointer(key: str) -> str:
    return "/" + key.replace("~", "~0").replace("/", "~1")


def _paths(value: object, asked: Collection[str], prefix: str = "") -> dict[str, str]:
    """The JSON pointer of each value, by its name with dots between the levels.

    An array's items are listed only where a name that is `asked` for leads into it.
    """
    if isinstance(value, list) and prefix and any(name.startswith(folded(prefix)) for name in asked):
        value = {str(place): item for place, item in enumerate(value)}
    if not isinstance(value, dict):
        return {}
    paths: dict[str, str] = {}
    for key, inner in value.items():
        below = _paths(inner, asked, f"{prefix}{key}.") if isinstance(inner, dict | list) else {}
        if not below or isinstance(inner, list):
            paths[prefix + key] = _pointer(key)
        # A key that has the dot in its own name wins.
        paths |= {name: _pointer(key) + pointer for name, pointer in below.items() if name not in paths}
    return paths
