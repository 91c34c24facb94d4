"""The rule for what an id is."""

from numbers import Integral
from typing import Any
from uuid import UUID

from .._errors import quoted
from .._inputs.columns import each_row
from .._inputs.containers import to_column
from .._inputs.labels import unwrapped

Id = str | int | bytes

_LONGEST_ID = 1024


def as_id(given: Any) -> Id:
    if type(given) is str and given.isascii() and len(given) <= _LONGEST_ID:
        return given
    if type(given) is int and -(2**63) <= given < 2**63:
        return given
    id = given if isinstance(given, UUID) else unwrapped(given)
    if isinstance(id, UUID):
        return str(id)
    if isinstance(id, str):
        if len(id) > _LONGEST_ID or id.encode(errors="replace").decode() != id:
            raise ValueError(
                f"The id is {quoted(given)}; give valid text of up to {_LONGEST_ID:,} characters."
            )
        return str(id)
    if isinstance(id, bool) or not isinstance(id, Integral):
        error = ValueError if id is None or (isinstance(id, float) and id != id) else TypeError
        raise error(f"The id is {quoted(given)}; give every row a str or an int, or a UUID.")
    # SQLite's integers have 64 bits; a blob can be mistaken for neither them nor text.
    return int(id) if -(2**63) <= int(id) < 2**63 else f"{int(id):x}".encode()


def as_given(id: Id) -> str | int:
    return int(id, 16) if isinstance(id, bytes) else id


def read_ids(ids: Any) -> list[Id]:
    column = to_column(ids, "ids")
    if column.dtype.kind == "i":
        return list(column.tolist())
    return each_row(column.astype(object) if column.dtype.kind in "uU" else column, as_id)
