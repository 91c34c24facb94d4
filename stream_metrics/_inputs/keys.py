"""The keys of a row's slices, and columns of them."""

import re
import sys
from collections.abc import Mapping
from datetime import date
from typing import Any

import numpy as np

from .._errors import Doubt, listed, quoted, warn
from .._kernels.coded import Coded
from .columns import read_labels
from .containers import is_single
from .labels import Label, as_label, unwrapped


def as_key(value: object, name: str = "a key") -> Label | None:
    """A label, or the text of a date, a period or a band."""
    try:
        return as_label(value, name)
    except TypeError:
        key, pandas = unwrapped(value), sys.modules.get("pandas")
        if isinstance(key, np.datetime64):
            return None if np.isnat(key) else as_key(key.astype("datetime64[us]").item(), name)
        if isinstance(key, date):
            # Containers turn dates into naive midnights, which must be the same slice.
            return str(key).removesuffix(" 00:00:00")
        if pandas and isinstance(key, pandas.Period | pandas.Interval):
            return str(key)
        raise


def read_keys(by: object, names: tuple[str, ...]) -> dict[str, Label | None]:
    if isinstance(by, tuple | list) and len(by) == len(names):
        by = dict(zip(names, by, strict=True))
    return {name: as_key(key, f"the key {name!r}") for name, key in _by_name(by, names).items()}


def read_key_columns(by: object, names: tuple[str, ...], size: int) -> dict[str, Coded]:
    if isinstance(by, list) and all(isinstance(key, tuple) and len(key) == len(names) for key in by):
        by = {name: [key[place] for key in by] for place, name in enumerate(names)}
    columns = {}
    for name, keys in _by_name(by, names).items():
        if is_single(keys):
            if isinstance(keys, str) and keys == name:
                cause = f"Every row goes in one slice called {name!r}, which is the name of what is sliced by"
                warn(Doubt(cause, f"give the column itself, as in by=frame[{name!r}]", "by"))
            keys = Coded(np.zeros(size, bool).view(np.uint8), [keys])
        columns[name] = read_labels(keys, f"the key {name!r}", as_key)
    return columns


def _by_name(by: Any, names: tuple[str, ...]) -> dict[str, Any]:
    columns = by if isinstance(by, Mapping) else getattr(by, "column_names", getattr(by, "columns", None))
    if columns is None and len(names) == 1:
        return {names[0]: by}
    if columns is None or any(name not in columns for name in names):
        given = quoted(by) if columns is None else listed(list(columns))
        raise ValueError(f"by has {given}, but needs a dict or a data frame with {listed(names)}.")
    return {name: by[name] for name in names}


def without_zeros(key: str) -> str:
    """A column with gaps writes 1 as 1.0."""
    return re.sub(r"^(-?[0-9]+)\.0+$", r"\1", key)
