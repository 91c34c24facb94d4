"""JSON Lines: where the wanted values lie, and the rows as SQL."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import BinaryIO

from .._errors import quoted
from .named_columns import MOST_COLUMNS, NoColumn, locate, position
from .settings import LABELS, Settings, kind
from .source import (
    LINE_END,
    LONGEST_LINE,
    TOO_LONG,
    Note,
    Refuse,
    Source,
    Text,
    file_sql,
    literal,
    not_text,
    shown,
)
from .spelling import NO_LIST, folded

# An escaped backslash, a whole surrogate pair, or as group 1 half a pair, which a cut emoji leaves behind.
_SURROGATE = re.compile(rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)
_LINE = re.compile(rb"(?!\Z)[^\r\n]*+" + LINE_END)


def is_json(name: str, head: bytes) -> bool:
    named = re.search(r"\.(jsonl?|ndjson)(\.gz)?$", name, re.IGNORECASE)
    return bool(named or re.match(rb'\s*(\[\s*)?\{\s*"', head))


@dataclass(frozen=True)
class JsonLines:
    """`guessed` says that some key has not been seen yet."""

    pointers: dict[str, str]
    settings: Settings
    guessed: bool = False

    @classmethod
    def find(cls, head: bytes, settings: Settings, absent: Note | None = None) -> "JsonLines":
        """With `absent`, a key that `head` lacks is reported to it, and guessed."""
        asked = {folded(name) for name in settings.columns.values()}
        wanted = {name for name in asked if position(name) is None}
        paths: dict[str, str] = {}
        for line in _LINE.finditer(head):
            with suppress(ValueError, RecursionError):
                found = _paths(json.loads(line[0].decode(errors="replace")), asked)
                wanted -= {folded(name) for name in found if name not in paths}
                paths |= found
            if (paths and not wanted) or len(paths) > MOST_COLUMNS:
                break
        if absent is None and (wanted or not paths or head.split(None, 1)[0] == b"{"):
            _check_shape(head, settings, bool(paths))
        guesses = {}
        try:
            places = locate(settings, list(paths))
        except NoColumn as error:
            if absent is None:
                raise
            absent(f"so far {error}")
            places = locate(replace(settings, optional=settings.columns), list(paths))
            guesses = {
                role: "".join(map(_pointer, name.split("."))) for role, name in settings.columns.items()
            }
        pointers = list(paths.values())
        return cls(
            guesses | {role: pointers[place] for role, place in places.items()}, settings, bool(guesses)
        )

    def as_it_is(self, path: str) -> Source:
        return self._source(path, "", None)

    def numbered(self, path: str) -> Source:
        """The copy that `number` wrote."""
        return self._source(path, "/row", "found[-1]::BIGINT")

    def number(self, data: Text, first: int, copy: BinaryIO, bad: Refuse) -> None:
        """Copy each object beside its line's number."""
        for line, found in enumerate(_LINE.finditer(data), first):
            # Files that were joined end to end have a byte-order mark in the middle.
            row = found[0].strip().removeprefix(b"\xef\xbb\xbf")
            if len(row) > LONGEST_LINE:
                bad(line, TOO_LONG)
            elif _is_object(row):
                row = _SURROGATE.sub(lambda half: rb"\ufffd" if half[1] else half[0], row)
                copy.write(b'{"line": %d, "row": %b}\n' % (line, row))
            elif row:
                bad(line, not_text(row) or f"{shown(row)} is not one whole JSON object. Mend or drop it.")

    def _source(self, path: str, root: str, line: str | None) -> Source:
        pointers = ", ".join(literal(root + pointer) for pointer in self.pointers.values())
        cells = {role: f"found[{i}]" for i, role in enumerate(self.pointers, 1)}
        has_no_key = f"true NOT IN json_exists(json, [{pointers}])"
        stray = f"if(coalesce({', '.join(cells.values())}) ISNULL, {has_no_key}, false)"
        if self.settings.has_lists:
            cells |= {role: f"coalesce({cells[role]}, '{NO_LIST}')" for role in cells if kind(role) in LABELS}
        file = f"{file_sql(path)}, compression = 'uncompressed', maximum_object_size = {LONGEST_LINE + 64}"
        table = (
            f"(SELECT json, json_extract_string(json, [{pointers}, '/line']) AS found "
            f"FROM read_ndjson_objects({file}) WHERE if(starts_with(json, '{{'), true, error('no object')))"
        )
        if self.settings.in_order:  # Every line keeps its place.
            return Source(table, cells, line)
        return Source(table, cells, line, stray=stray, why_stray="having none of the keys")


def _is_object(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line.decode()), dict)
    except (RecursionError, ValueError):
        return False


def _check_shape(head: bytes, settings: Settings, has_objects: bool) -> None:
    """Name what a file holds in place of one object a line."""
    lines = 'one object a line, as pandas does with to_json(orient="records", lines=True)'
    text, wanted = head.decode(errors="replace"), re.escape(next(iter(settings.columns.values())))
    if re.match(r'\s*\{\s*"columns"\s*:\s*\[', text):
        raise ValueError(f'it has the columns apart from the data, as orient="split" writes. Save {lines}.')
    if re.search(rf'"{wanted}"\s*:\s*\{{\s*"\d+"\s*:', text):
        raise ValueError(f"it has an object for each column, and not for each row. Save {lines}.")
    if key := re.search(rf'"([^"]{{1,100}})"\s*:\s*\[\s*\{{[^\]]{{0,2000}}?"{wanted}"\s*:', text):
        raise ValueError(
            f"its rows are in a list under the key {quoted(key[1])}. Save one object a line, as "
            f"jq -c '.{key[1]}[]' does."
        )
    if not has_objects:
        raise ValueError(not_text(head) or "no line is a JSON object. JSON Lines has one object a line.")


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
