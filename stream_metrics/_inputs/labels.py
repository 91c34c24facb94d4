"""The one rule for what a label is, and for which label is the positive one."""

from collections.abc import Collection, Iterable, Mapping, Set, Sized
from decimal import Decimal
from enum import Enum
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._errors import Doubt, Refusal, listed, quoted, warn
from .._kernels.table import NO_ANSWER as NO_ANSWER

Label = int | str
LARGEST_WHOLE_FLOAT = 2**53


def unwrapped(value: Any) -> Any:
    """The plain Python value inside an Enum member, an Arrow scalar, or an array or tensor of one element."""
    if isinstance(value, Enum):
        return unwrapped(value.value)
    if value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "as_py"):
        return value.as_py()
    if getattr(value, "shape", None) in ((), (1,)) and getattr(value.dtype, "kind", "") not in ("m", "M"):
        return value.item()
    return value


def as_label(value: object, name: str = "a label") -> Label | None:
    """The one spelling of a label, or None if it is missing."""
    if type(value) is str or type(value) is int or value is None:
        return value
    if type(value) is bool:
        return int(value)
    value = unwrapped(value)
    if value is None:
        return None
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Integral) and not isinstance(value, np.timedelta64):
        return int(value)
    if not isinstance(value, Real | Decimal) or isinstance(value, np.timedelta64):
        is_column = isinstance(value, Sized) and not isinstance(value, bytes | Mapping | Set)
        remedy = "give one bool, int or str; a batch goes to update_many, with one label a row"
        raise TypeError(
            f"{name} is {quoted(value)}, a {type(value).__name__}; "
            f"{remedy if is_column else 'convert it to a bool, an int or a str'}."
        )
    if value != value:
        return None
    if isinstance(value, float | np.floating | Decimal) and abs(value) == float("inf"):
        raise ValueError(f"{name} is {value}; give a whole number or text.")
    if value != (whole := int(value)):  # type: ignore[arg-type]
        remedy = "convert it to text if it is one; count scores with ScoreHistogram"
        raise ValueError(f"{name} is {quoted(value)}, a fraction and so no label; {remedy}.")
    if isinstance(value, float | np.floating) and abs(whole) > LARGEST_WHOLE_FLOAT:
        raise ValueError(f"{name} is {quoted(value)}, too large for a float to keep its digits; give an int.")
    return whole


def required_label(value: object, name: str) -> Label:
    label = as_label(value, name)
    if label is None:
        raise ValueError(f"{name} is {quoted(value)}, a missing value; give a bool, an int or a str.")
    return label


def check_same_kind(label: Label | None, other: Label | None) -> None:
    if label is not None and other is not None and type(label) is not type(other):
        raise ValueError(
            f"The labels mix text and numbers ({quoted(label)} and {quoted(other)}), "
            "which never match; convert them all to one type."
        )


def declared_labels(labels: Iterable[object]) -> tuple[Label, ...]:
    if isinstance(labels, str | bytes | set | frozenset):
        raise TypeError(f"labels is {quoted(labels)}; give the classes in order, as a list.")
    declared = tuple(required_label(label, "one of labels") for label in labels)
    if not declared or len(set(declared)) < len(declared):
        raise ValueError(f"labels must name one or more classes, each once, but is [{listed(declared)}].")
    for label in declared:
        check_same_kind(label, declared[0])
    return declared


def label_list(given: Any, name: str) -> list[Label]:
    """One label, or several."""
    many = (
        isinstance(given, Iterable) and not isinstance(given, str | bytes) and getattr(given, "ndim", 1) > 0
    )
    return list(dict.fromkeys(required_label(label, name) for label in (given if many else [given])))


def check_declared(label: Label, declared: Collection[Label]) -> None:
    if label not in declared:
        raise ValueError(
            f"The label {quoted(label)} is not among the declared labels ({listed(declared)}); "
            "correct it, or add it to labels."
        )


def default_positive(labels: Collection[Label]) -> Label | None:
    """1 where the labels lie within {0, 1} or {-1, 1}; otherwise there is none. Never a guess from order."""
    return 1 if len(labels) <= 2 and (set(labels) <= {0, 1} or set(labels) <= {-1, 1}) else None


def positive_label(pos_label: Label | None, labels: Collection[Label]) -> Label:
    if pos_label is None:
        if (default := default_positive(labels)) is None:
            raise Refusal(
                f"None of the labels ({listed(labels)}) is known to be the positive one",
                'name it with pos_label=, or cover them with average="macro", "micro", "weighted" or None',
                "pos_label",
            )
        return default
    if len(labels) >= 2 and pos_label not in labels:
        cause = f"The positive label {quoted(pos_label)} is not among the labels seen ({listed(labels)})"
        warn(Doubt(cause, "check pos_label for a typo", "pos_label"))
    return pos_label
