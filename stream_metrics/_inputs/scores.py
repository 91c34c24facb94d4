"""The rule for what a score is, for one value and for many."""

import math
from typing import Any

import numpy as np

from .._errors import at_row
from .._kernels.fixed_point import Floats
from .columns import read_numbers
from .weights import as_number


def as_score(value: object, name: str = "the score") -> float:
    score = as_number(value, name)
    if not math.isfinite(score):
        raise ValueError(f"{name} is {score}; it must be a finite number. Correct or drop the row.")
    return score + 0.0  # which makes -0.0 into 0.0


def read_scores(column: Any) -> Floats:
    """A copy, so that what was checked stays as it is. A missing score is NaN until `check_scores`."""
    if len(getattr(column, "shape", ())) == 2 and column.shape[1] > 1:
        raise ValueError(
            f"score has shape {tuple(column.shape)}, but needs one value a row; "
            "give the positive class's column, such as [:, 1], or use MulticlassScores."
        )
    return read_numbers(column, "the score", gaps=True) + 0.0


def check_scores(scores: Floats, name: str = "the score") -> None:
    """`as_score` for a column, or for rows of several scores."""
    if not (finite := np.isfinite(scores)).all():
        place = np.unravel_index(finite.argmin(), scores.shape)
        try:
            as_score(scores[place], name)
        except ValueError as error:
            raise at_row(place[0], error) from None
