"""Columns out of lists, NumPy, pandas, Polars, Arrow and PyTorch, none of which is imported for it."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import quoted
from .._kernels.coded import Coded, numbered


def _library(column: object) -> str:
    # The whole ancestry, since subclasses live in other packages.
    homes = {kind.__module__.partition(".")[0] for kind in type(column).__mro__}
    return next((name for name in ("pandas", "polars", "pyarrow", "torch") if name in homes), "")


def is_single(value: Any) -> bool:
    """Whether this is one value for all rows, and no column."""
    return isinstance(value, str) or not (hasattr(value, "__len__") or hasattr(value, "__iter__"))


def has_zone(column: Any) -> bool:
    """Whether a column of times says where they are. As an array, it is then in UTC."""
    if getattr(column, "shape", ())[1:] == (1,) and _library(column) in _NATIVE:
        column = _only_column(column)
    kind = getattr(column, "dtype", getattr(column, "type", None))
    kind = getattr(getattr(kind, "categories", None), "dtype", kind)
    kind = getattr(kind, "pyarrow_dtype", kind)
    kind = getattr(kind, "value_type", kind)
    return bool(getattr(kind, "tz", None) or getattr(kind, "time_zone", None))


def _only_column(frame: Any) -> Any:
    return frame.iloc[:, 0] if hasattr(frame, "iloc") else frame[column_names(frame)[0]]


def column_names(frame: Any) -> list[Any]:
    """Those of a pandas, Polars or Arrow table; anything else has none."""
    return list(getattr(frame, "column_names", getattr(frame, "columns", ())))


def to_array(column: Any, name: str) -> NDArray[Any]:
    """Any container as an array of any shape. Python values stay objects, so that none is converted."""
    if type(column) is np.ndarray:
        return column
    library = _library(column)
    if library == "torch":
        tensor = column.detach().cpu()
        return np.asarray(tensor.double() if tensor.is_floating_point() else tensor)
    if library == "pandas" and getattr(getattr(column, "dtype", None), "tz", None):
        return np.asarray(column, "datetime64[us]")
    if np.ma.isMaskedArray(column):
        return np.array(column.tolist(), object)
    if hasattr(column, "__array__") and not np.isscalar(column):
        return np.asarray(column)
    if isinstance(column, str | bytes | Mapping | set | frozenset) or not isinstance(column, Iterable):
        raise TypeError(f"{name} is {quoted(column)}; give a list or an array, or use update for one row.")
    values = list(column)
    if values and isinstance(values[0], list | tuple):
        return np.array(values, object)
    return np.fromiter(values, object, len(values))


def to_column(column: Any, name: str) -> NDArray[Any]:
    array = to_array(column, name)
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        raise ValueError(
            f"{name} has shape {array.shape}, but needs one value a row; "
            "take argmax(axis=1) of one-hot rows, or flatten it."
        )
    return array


def to_coded(column: Any, name: str) -> Coded:
    """A column of labels, not yet checked. Categories keep their codes, and nulls never make ints floats."""
    if isinstance(column, Coded):
        return column
    native = None if type(column) is np.ndarray else _NATIVE.get(_library(column))
    coded = native(column, name) if native else None
    return _from_array(to_column(column, name)) if coded is None else coded


def _from_array(array: NDArray[Any]) -> Coded:
    if array.dtype.kind in "bi" or (array.dtype.kind == "u" and array.itemsize < 8):
        return Coded(array)
    if array.dtype.kind in "uf" and array.itemsize <= 8:
        wide = np.ascontiguousarray(array, array.dtype.kind + "8")
        codes, bits = numbered([Coded(wide.view(np.int64))])
        return Coded(codes, bits[:, 0].view(wide.dtype).tolist())
    values = list(array) if array.dtype.kind in "mM" else array.tolist()
    try:
        places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    except TypeError:  # Something unhashable: the label rule will name it and its row.
        return Coded(np.arange(len(values)), values)
    return Coded(np.fromiter(map(places.__getitem__, values), np.int32, len(values)), list(places))


def _from_pandas(column: Any, name: str) -> Coded | None:
    if column.ndim == 2:
        return to_coded(column.iloc[:, 0], name) if column.shape[1] == 1 else None
    if isinstance(column.dtype, np.dtype):
        return None
    array = getattr(column, "array", column)
    codes, values = (array.codes, array.categories) if column.dtype == "category" else array.factorize()
    # pandas codes a missing value as -1.
    return Coded(np.add(codes, 1, dtype=np.int32), [None, *values.tolist()])


def _from_polars(column: Any, name: str) -> Coded | None:
    polars = sys.modules["polars"]
    if not isinstance(column, polars.Series):
        return to_coded(column.to_series(), name) if getattr(column, "shape", ())[1:] == (1,) else None
    if column.dtype in (polars.String, polars.Categorical):
        column = column.cast(polars.Enum(column.unique().drop_nulls().cast(polars.String)))
    if column.dtype == polars.Enum:
        values = [*column.dtype.categories.to_list(), None]
        return Coded(column.to_physical().cast(polars.Int32).fill_null(len(values) - 1).to_numpy(), values)
    if column.null_count() or column.dtype == polars.Int128:
        return to_coded(column.to_list(), name)
    return None


def _from_arrow(column: Any, name: str) -> Coded | None:
    arrow = sys.modules["pyarrow"]
    if hasattr(column, "num_columns"):
        return to_coded(column.column(0), name) if column.num_columns == 1 else None
    plain = arrow.types.is_integer(column.type) or arrow.types.is_boolean(column.type)
    if (plain and not column.null_count) or arrow.types.is_nested(column.type):
        return None
    encoded = column.dictionary_encode()
    if isinstance(encoded, arrow.ChunkedArray):
        encoded = encoded.combine_chunks()
    values = [*encoded.dictionary.to_pylist(), None]
    return Coded(encoded.indices.cast("int32").fill_null(len(values) - 1).to_numpy(), values)


_NATIVE = {"pandas": _from_pandas, "polars": _from_polars, "pyarrow": _from_arrow}
