"""The binary form of counts, for pickles and the monitor: a line of JSON, then the arrays it points to."""

import json
import math
import struct
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._kernels.table import Table

VERSION = 1
Pointer = list[Any] | None  # an array's type, offset and shape


class Packer:
    def __init__(self) -> None:
        self._chunks: list[Any] = []
        self._size = 0

    def put(self, array: NDArray[Any] | None, *more: NDArray[Any]) -> Pointer:
        """One array, or several like it as one."""
        if array is None:
            return None
        pointer: list[Any] = [array.dtype.str, self._size, len(array) + sum(map(len, more)), *array.shape[1:]]
        size = array.itemsize * math.prod(pointer[2:])
        self._chunks += *map(np.ascontiguousarray, (array, *more)), bytes(-size % 8)
        self._size += size + -size % 8
        return pointer

    def put_table(self, table: Table) -> list[object]:
        keys = map(self._put_keys, (table.firsts, table.rests))
        wholes = [self._put_narrowly(column) for column in (table.first, table.rest, table.rows)]
        return [*keys, *wholes, self.put(table.weight)]

    def packed(self, kind: str, counts: object) -> bytes:
        header = json.dumps([VERSION, kind, self._size, counts], separators=(",", ":")).encode()
        return b"".join([header, b" " * (7 - len(header) % 8), b"\n", *self._chunks])

    def _put_narrowly(self, wholes: NDArray[np.integer]) -> Pointer:
        """Numbers from 0 up, in as few bytes as hold the largest."""
        return self.put(wholes.astype(np.min_scalar_type(np.maximum.reduce(wholes, None, initial=0))))

    def _put_keys(self, keys: list[Any]) -> object:
        """Tuples as columns, and those of integers as arrays: each is several times as quick as JSON."""

        def packed(place: int) -> object:
            column = list(map(itemgetter(place), keys))
            try:
                return {"array": self.put(np.frombuffer(struct.pack(f"{len(column)}q", *column), np.int64))}
            except struct.error:
                return column

        return {"columns": list(map(packed, range(len(keys[0]))))} if isinstance(keys[0], tuple) else keys


class Unpacker:
    def __init__(self, data: bytes) -> None:
        self._data, self._start = data, data.index(b"\n") + 1
        self.version, self.kind, size, self.counts = json.loads(data[: self._start])
        if len(data) != self._start + size:
            raise ValueError("it is cut short")

    def get(self, pointer: Pointer, kind: DTypeLike | None = None) -> Any:
        if pointer is None:
            return None
        stored, offset, *shape = pointer
        array = np.frombuffer(self._data, stored, math.prod(shape), self._start + offset)
        return array.astype(kind or array.dtype.newbyteorder("="), copy=False).reshape(shape)

    def table(self, packed: list[Any]) -> Table:
        firsts, rests = map(self._keys, packed[:2])
        first, rest, rows, weight = map(self.get, packed[2:], (np.int32, np.int32, np.int64, np.uint64))
        return Table(firsts, first, rests, rest, rows, weight)

    def _keys(self, packed: Any) -> list[Any]:
        if not isinstance(packed, dict):
            return list(packed)
        columns = [self.get(c["array"]).tolist() if isinstance(c, dict) else c for c in packed["columns"]]
        return list(zip(*columns, strict=True)) or [()]
