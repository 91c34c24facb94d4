"""The rule for a cluster's id, and the bucket that it falls in.

Saved states merge by bucket, so the hash must stay as it is, in every process and every release.
"""

import re
from dataclasses import dataclass
from typing import Any
from uuid import UUID
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from .._errors import at_row
from .._kernels.coded import Coded, Rows
from .columns import read_labels
from .labels import as_label, unwrapped
from .readers import Reader

BUCKETS = 32

_MISSING = "The cluster's id is missing; give each row one. A row that stands alone is a cluster of its own."
_WHOLE = re.compile(r"([+-]?[0-9]{1,100})(\.0*)?")
_UUID = re.compile(r"\{?([0-9a-f]{8}(?:-?[0-9a-f]{4}){4}[0-9a-f]{8})\}?")


@dataclass(slots=True)
class BucketColumn:
    """A column of ids as their buckets, with -1 where one is missing."""

    codes: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Rows) -> "BucketColumn":
        return BucketColumn(self.codes[rows])

    def tolist(self) -> list[dict[str, int] | None]:
        return [None if bucket < 0 else {"bucket": bucket} for bucket in self.codes.tolist()]


def bucket_in(cluster: BucketColumn | dict[str, int]) -> Any:
    """A row's bucket as a label, or a batch's as a column of labels."""
    return Coded(cluster.codes) if isinstance(cluster, BucketColumn) else cluster["bucket"]


def _number_of(value: Any, name: str) -> int | None:
    """64 bits that every spelling of an id shares: 7, 7.0 and "7", or a UUID, its text and its bytes.

    Two ids that are taken for one do no harm, since they only share a bucket.
    """
    value = value if type(value) is str else unwrapped(value)
    if isinstance(value, bytes) and len(value) == 16:
        value = UUID(bytes=value)
    label = value.int if isinstance(value, UUID) else as_label(value, name)
    if isinstance(label, str):
        text = label.strip().lower()
        if whole := _WHOLE.fullmatch(text):
            label = int(whole[1])
        elif uuid := _UUID.fullmatch(text):
            label = int(uuid[1].replace("-", ""), 16)
        else:
            return crc32(text.encode(errors="surrogatepass")) if text else None
    return None if label is None else (label + (abs(label) >> 64)) % 2**64


def _bucket(bits: Any) -> Any:
    """SplitMix64's finaliser, so that ids in a series fall as if at random. For an int or a uint64 array."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> shift) * factor & 2**64 - 1
    return bits // (2**64 // BUCKETS)


def _read_one(value: Any, name: str) -> dict[str, int]:
    """A dict, so that a row which is read again is not taken for an id and hashed twice."""
    if type(value) is dict and value.keys() == {"bucket"} and value["bucket"] in range(BUCKETS):
        return {"bucket": int(value["bucket"])}
    if (number := _number_of(value, name)) is None:
        raise ValueError(_MISSING)
    return {"bucket": _bucket(number)}


def _read_many(column: Any, name: str) -> BucketColumn:
    ids = read_labels(column, name, _number_of)
    if ids.values is None:
        return BucketColumn(_bucket(ids.codes.astype(np.int64).view(np.uint64)).view(np.int64))
    buckets = _bucket(np.array([number or 0 for number in ids.values], np.uint64)).view(np.int64)
    buckets[np.array([number is None for number in ids.values], bool)] = -1
    return BucketColumn(buckets[ids.codes])


def _check(column: BucketColumn) -> None:
    if (gaps := column.codes < 0).any():
        raise at_row(gaps.argmax(), ValueError(_MISSING))


CLUSTER = Reader(_read_one, _read_many, check=_check)
