"""The binary form of counts, for pickles and the monitor: a line of JSON, then the arrays it points to."""

import json
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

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

    def put_narrowly(self, wholes: NDArray[Any]) -> Pointer:
        """Numbers from 0 up, in as few bytes as hold the largest."""
        return self.put(wholes.astype(np.min_scalar_type(np.maximum.reduce(wholes, None, initial=0))))

    def packed(self, kind: str, counts: Any) -> bytes:
        header = json.dumps([VERSION, kind, self._size, counts], separators=(",", ":")).encode()
        return b"".join([header, b" " * (7 - len(header) % 8), b"\n", *self._chunks])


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
