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


def is_single(value: object) -> bool:
    """Whether this is one value for all rows, and no column."""
    return isinstance(value, str) or not (hasattr(value, "__len__") or hasattr(value, "__iter__"))


def has_zone(column: object) -> bool:
    """Whether a column of times says where they are. As an array, it is then in UTC."""
    if getattr(column, "shape", ())[1:] == (1,) and _library(column) in _AS_CODED:
        (column,) = columns_of(column)
    kind = getattr(column, "dtype", getattr(column, "type", None))
    kind = getattr(getattr(kind, "categories", None), "dtype", kind)
    kind = getattr(kind, "pyarrow_dtype", kind)
    kind = getattr(kind, "value_type", kind)
    return bool(getattr(kind, "tz", None) or getattr(kind, "time_zone", None))


def columns_of(frame: Any) -> list[Any]:
    if hasattr(frame, "iloc"):
        return [column for _, column in frame.items()]
    return list(frame.get_columns() if hasattr(frame, "get_columns") else frame.columns)


def column_names(frame: object) -> list[Any]:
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
    if library and _is_mixed_frame(column, library):
        return np.column_stack([to_array(part, name) for part in columns_of(column)])
    if library and (array := _AS_ARRAY[library](column)) is not None:
        return array
    if np.ma.isMaskedArray(column):
        # As objects, times in nanoseconds would become bare numbers.
        if column.dtype.kind in "mM":
            return np.where(np.ma.getmaskarray(column), np.array("NaT", column.dtype), np.asarray(column))
        return np.array(column.tolist(), object)
    if hasattr(column, "__array__") and not np.isscalar(column):
        return np.asarray(column)
    if isinstance(column, str | bytes | Mapping | set | frozenset) or not isinstance(column, Iterable):
        raise TypeError(f"{name} is {quoted(column)}; give a list or an array, or use update for one row.")
    values = list(column)
    return np.array(values, object) if values and isinstance(values[0], list | tuple) else _objects(values)


def _objects(values: list[Any]) -> NDArray[Any]:
    return np.fromiter(values, object, len(values))


def _is_mixed_frame(frame: Any, library: str) -> bool:
    """Whether it has columns, which are not all NumPy's own."""
    shape: tuple[int, ...] = getattr(frame, "shape", ())
    if len(shape) != 2 or not shape[1]:
        return False
    return library != "pandas" or not all(isinstance(kind, np.dtype) for kind in frame.dtypes)


def _pandas_array(column: object) -> NDArray[Any] | None:
    kind = getattr(column, "dtype", None)
    if hasattr(kind, "pyarrow_dtype"):
        return _arrow_array(sys.modules["pyarrow"].array(column))
    return np.asarray(column, "datetime64[us]") if getattr(kind, "tz", None) else None


def _polars_array(column: Any) -> NDArray[Any] | None:
    """NumPy has no integers of 128 bits, and would make floats of those beside a null."""
    kind = getattr(column, "dtype", None)
    is_whole = kind is not None and kind.is_integer()
    return _objects(column.to_list()) if is_whole and (column.null_count() or "128" in str(kind)) else None


def _arrow_array(column: Any) -> NDArray[Any] | None:
    if not hasattr(column, "null_count"):
        return None
    types = sys.modules["pyarrow"].types
    if types.is_dictionary(column.type):  # NumPy would be given another row's value for each null.
        column = column.cast(column.type.value_type)
    has_own_gap = types.is_floating(column.type) or types.is_temporal(column.type)
    is_plain = types.is_primitive(column.type) and not column.null_count
    is_rows = types.is_nested(column.type) and not types.is_run_end_encoded(column.type)
    return np.asarray(column) if has_own_gap or is_plain or is_rows else _objects(column.to_pylist())


def to_column(column: object, name: str) -> NDArray[Any]:
    array = to_array(column, name)
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        one_hot = ", or take argmax(axis=1) of one-hot rows" * (array.ndim == 2)
        raise ValueError(
            f"{name} has shape {array.shape}, but needs one value a row; "
            f"flatten masks and sequences with ravel(){one_hot}."
        )
    return array


def to_coded(column: object, name: str) -> Coded:
    """A column of labels, not yet checked. Categories keep their codes, and nulls never make ints floats."""
    if isinstance(column, Coded):
        return column
    native = None if type(column) is np.ndarray else _AS_CODED.get(_library(column))
    if native and getattr(column, "shape", ())[1:] == (1,):
        (column,) = columns_of(column)
    coded = native(column) if native and len(getattr(column, "shape", ())) < 2 else None
    return _from_array(to_column(column, name)) if coded is None else coded


def _from_array(array: NDArray[Any]) -> Coded:
    if array.dtype.kind in "bi" or (array.dtype.kind == "u" and array.itemsize < 8):
        return Coded(array)
    if array.dtype.kind in "uf" and array.itemsize <= 8:
        wide = np.ascontiguousarray(array, array.dtype.kind + "8")
        codes, bits = numbered([Coded(wide.view(np.int64))])
        return Coded(codes, bits[:, 0].view(wide.dtype).tolist())
    if array.dtype.kind in "mM":
        codes, ticks = numbered([Coded(array.astype(np.int64))])
        return Coded(codes, list(ticks[:, 0].astype(array.dtype.newbyteorder("="))))
    values = array.tolist()
    try:
        places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    except TypeError:  # Something unhashable: the label rule will name it and its row.
        return Coded(np.arange(len(values)), values)
    return Coded(np.fromiter(map(places.__getitem__, values), np.int32, len(values)), list(places))


def _pandas_coded(column: Any) -> Coded | None:
    if isinstance(column.dtype, np.dtype):
        return None
    if hasattr(column.dtype, "pyarrow_dtype"):
        return _arrow_coded(sys.modules["pyarrow"].array(column))
    array = getattr(column, "array", column)
    codes, values = (array.codes, array.categories) if column.dtype == "category" else array.factorize()
    # pandas codes a missing value as -1.
    return Coded(np.add(codes, 1, dtype=np.int32), [None, *values.tolist()])


def _polars_coded(column: Any) -> Coded | None:
    polars, kind = sys.modules["polars"], getattr(column, "dtype", None)
    if kind in (polars.String, polars.Categorical):
        column = column.cast(polars.Enum(column.unique().drop_nulls().cast(polars.String)))
    elif kind != polars.Enum:
        # As an array, a time would lose its zone, and so its text.
        return _from_array(_objects(column.to_list())) if has_zone(column) else None
    values = [*column.dtype.categories.to_list(), None]
    return Coded(column.to_physical().cast(polars.Int32).fill_null(len(values) - 1).to_numpy(), values)


def _arrow_coded(column: Any) -> Coded | None:
    arrow = sys.modules["pyarrow"]
    if not hasattr(column, "null_count"):
        return None
    kind, types = column.type, arrow.types
    if types.is_dictionary(kind):  # Joined, the chunks may have more values than narrow codes can number.
        encoded = column.cast(arrow.dictionary(arrow.int32(), kind.value_type))
    elif types.is_string(kind) or types.is_large_string(kind) or has_zone(column):
        encoded = column.dictionary_encode()
    else:
        return None
    chunks = getattr(encoded, "chunks", [encoded])
    if any(chunk.dictionary.null_count for chunk in chunks):  # Arrow cannot join such dictionaries.
        return None
    encoded = encoded.combine_chunks() if isinstance(encoded, arrow.ChunkedArray) else encoded
    values = [*encoded.dictionary.to_pylist(), None]
    return Coded(encoded.indices.fill_null(len(values) - 1).to_numpy(), values)


_AS_ARRAY = {"pandas": _pandas_array, "polars": _polars_array, "pyarrow": _arrow_array}
_AS_CODED = {"pandas": _pandas_coded, "polars": _polars_coded, "pyarrow": _arrow_coded}
