"""Formulas in the forms that the compiled shortcuts take, each worked out from the formula itself."""

from collections.abc import Sequence
from functools import lru_cache

from .._formulas.metric import Counts, Metric
from .._formulas.trace import trace
from .._kernels.backend import Program

Quick = bytes | Program | None

_ANY_COUNTS = Counts(3, 5, 7, 11)


@lru_cache(256)
def per_class_quick(metric: Metric) -> Quick:
    if metric.terms is not None:
        return metric.terms
    steps = None if metric.needs else trace(lambda classes: metric.formula(*classes[0]), [_ANY_COUNTS])
    return steps and Program(steps, metric.squared)


def whole_program(metric: Metric, classes: Sequence[Counts]) -> Program | None:
    """For as many classes as these, with the branches that these take."""
    steps = trace(lambda traced: metric.formula([Counts(*counts) for counts in traced]), classes)
    return steps and Program(steps, metric.squared)
