"""The rules for numbers, sizes and weights."""

from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._errors import at_row, quoted
from .._kernels.backend import weight_range
from .._kernels.fixed_point import LIMIT, ONE, Floats, to_units
from .labels import unwrapped

SMALLEST = 1e-12  # below this, the unit would leave a weight fewer than seven digits


def as_number(value: object, name: str) -> float:
    if type(value) is float:
        return value
    number = unwrapped(value)
    if not isinstance(number, Real | Decimal) or isinstance(number, np.timedelta64):
        error = ValueError if number is None else TypeError
        raise error(f"{name} is {quoted(value)}; give a number.")
    try:
        return float(number)
    except OverflowError:
        raise ValueError(f"{name} is {quoted(value)}; give a number that fits a float.") from None


def as_size(value: Any, name: str, least: int = 1, most: int = LIMIT - 1) -> int:
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not whole or not least <= value <= most:
        bounds = f"{least} or more" if most == LIMIT - 1 else f"from {least:,} to {most:,}"
        raise (ValueError if whole else TypeError)(f"{name} is {quoted(value)}; give an int, {bounds}.")
    return int(value)


def _in_range(weight: Any) -> Any:
    return (weight == 0) | ((weight >= SMALLEST) & (weight < LIMIT))


def as_weight(value: object, name: str = "the weight") -> float:
    weight = as_number(value, name)
    if _in_range(weight):
        return weight
    if 0 < weight < np.inf:
        remedy = "scale all the weights by one factor, which changes no metric, or round tiny ones to 0"
        raise ValueError(f"{name} is {weight!r}, outside the range {SMALLEST} to {LIMIT:.1e}; {remedy}.")
    raise ValueError(f"{name} is {weight!r}; it must be finite and not negative. Correct or drop the row.")


def check_weights(weights: Floats) -> bool:
    """Apply `as_weight` to a column, and say whether any weight is 0."""
    least, most, zeros = weight_range(weights)
    if not (least >= SMALLEST and 0 <= most < LIMIT):
        row = np.argmin(_in_range(weights))
        try:
            as_weight(weights[row])
        except ValueError as error:
            raise at_row(row, error) from None
    if most * len(weights) >= LIMIT:
        check_room(0, to_units(weights.sum()))
    return zeros > 0


def as_count(value: object) -> int:
    number = unwrapped(value)
    if isinstance(number, bool) or not isinstance(number, Real | Decimal):
        raise (ValueError if number is None else TypeError)(f"count is {quoted(value)}; give a whole number.")
    if number != number or not 0 <= float(number) < 2.0 * LIMIT or number != (whole := int(number)):  # type: ignore[arg-type]
        remedy = "it must be a whole number from 0. Give a row's weight as w"
        raise ValueError(f"count is {quoted(value)}; {remedy}.")
    check_room(whole, 0)
    return whole


def check_room(rows: int, units: int) -> None:
    if rows >= LIMIT or units >= LIMIT * ONE:
        raise ValueError(
            f"The rows or their total weight would pass {LIMIT:.1e}, the most that one accumulator holds; "
            "scale all the weights down by one factor, which changes no metric."
        )
