"""The held rows behind a figure."""

import json
from collections.abc import Mapping
from datetime import UTC
from typing import Any

from .._alarms.blocks import EARLIEST, LATEST
from .._errors import Refusal, quoted
from .._inputs.readers import ABSENT
from .._inputs.times import to_datetime
from .._inputs.weights import as_size
from .._state.selection import Selection, reversed_range
from .database import Database
from .ids import Id, as_given
from .intake import Intake
from .join import Held
from .shape import Shape

_MOST_KEYS_IN_SQL = 100


class Search:
    """Checked at the call, and run on the store's thread."""

    def __init__(
        self, shape: Shape, y_true: Any, y_pred: Any, by: Mapping[str, Any] | None, times: Any, limit: int
    ) -> None:
        intake, (since, until) = Intake(shape), times
        if y_pred is not ABSENT and "y_pred" not in shape.columns:
            raise TypeError(f"y_pred is given, but the {shape.description.leaf_kind} counts only scores.")
        self._shape, self._limit = shape, as_size(limit, "limit")
        self._label = None if y_true is ABSENT else intake.one("y_true", y_true)
        self._y_pred = None if y_pred is ABSENT else intake.one("y_pred", y_pred)
        self._by = Selection.read(shape.description, by, None, None).by
        self._since = EARLIEST if since is None else intake.time(since, "since")
        self._until = LATEST if until is None else intake.time(until, "until")
        if self._until < self._since:
            raise reversed_range(since, until)

    def run(self, db: Database, horizon: int) -> list[dict[str, Any]]:
        where, values = self._narrowed()
        query = f"WHERE at >= ? AND at < ? AND prediction IS NOT NULL {where} ORDER BY at DESC LIMIT ?"
        most = self._limit
        while True:
            rows = db.with_ids(query, max(self._since, horizon), self._until, *values, most)
            found = [self._as_dict(id, row) for id, row in rows if self._matches(row)]
            if len(found) >= self._limit or len(rows) < most:
                break
            most *= 8
        if self._label and not found:
            _check_kind(json.loads(self._label), db)
        return found[: self._limit]

    def _narrowed(self) -> tuple[str, list[str]]:
        """SQL that passes over most of the rows that do not match, and no row that does."""
        tests, values = [], []
        if self._label is not None:
            tests.append("label = ?")
            values.append(self._label)
        if self._y_pred is not None:
            start = f"[{self._y_pred}," if len(self._shape.columns) > 1 else self._y_pred
            tests.append(f"substr(prediction, 1, {len(start)}) = ?")
            values.append(start)
        for keys in self._by.values():
            if 0 < len(keys) <= _MOST_KEYS_IN_SQL:
                tests.append(" OR ".join(["replace(keys, ?, '') != keys"] * len(keys)))
                values += map(json.dumps, keys)
        return " ".join(f"AND ({test})" for test in tests), values

    def _matches(self, row: Held) -> bool:
        by = self._named(row[1])
        is_in_slice = all(by[name] in keys for name, keys in self._by.items())
        return is_in_slice and self._y_pred in (None, self._shape.y_pred(row[2]))

    def _named(self, keys: str) -> dict[str, Any]:
        return dict(zip(self._shape.names, json.loads(keys), strict=True))

    def _as_dict(self, id: Id | None, row: Held) -> dict[str, Any]:
        at, keys, prediction, label, _, worth, weight = row
        return {
            "id": None if id is None else as_given(id),
            "at": to_datetime(at).astimezone(self._shape.description.zone or UTC),
            "by": self._named(keys),
            "y_true": json.loads(label or "null"),
            **self._shape.values(json.loads(prediction)),
            "w": float(worth or 1) * float(weight or 1),
        }


def _check_kind(asked: object, db: Database) -> None:
    """No row has a label of the other type, which must not read as that there are no misses."""
    held = json.loads(db.one("SELECT max(label) FROM (SELECT label FROM {p}ids LIMIT 1000) AS few") or "null")
    if {type(asked), type(held)} == {int, str}:
        raise Refusal(
            f"The labels are like {quoted(held)}, not {quoted(asked)}", "give one of them", "y_true"
        )
