"""A formula written down as the steps that it takes, so that compiled code can run it and hold no formula."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

# The operations, as program.pyx numbers them. The last two check that a branch goes the way that it went.
GIVEN, ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, ABSOLUTE, IS_ZERO, IS_NOT_ZERO = range(9)


class Step(NamedTuple):
    """An operation on the results of earlier steps, or a number that is given."""

    operation: int
    left: int = 0
    right: int = 0
    number: float = 0.0
    # Python would go on with this integer, so a float serves only if it holds every digit.
    exact: bool = False


class Trace(NamedTuple):
    """The first steps stand for the counts, four for each class. Two of the results make the ratio."""

    classes: int
    steps: list[Step]
    above: int
    below: int


def _binary(code: int, function: Callable[[Any, Any], Any], swapped: bool = False) -> Any:
    def method(self: "_Traced", other: object) -> "_Traced":
        if code == ADD and type(other) is int and not other:  # What a sum starts from.
            return self
        left, right = (self.given(other), self) if swapped else (self, self.given(other))
        if type(left.value) is int and type(right.value) is int:
            for operand in (left, right):
                self.steps[operand.place] = self.steps[operand.place]._replace(exact=True)
        return _Traced(self.steps, Step(code, left.place, right.place), function(left.value, right.value))

    return method


class _Traced:
    """A number that notes what is done with it."""

    def __init__(self, steps: list[Step], step: Step, value: float) -> None:
        self.steps, self.place, self.value = steps, len(steps), value
        steps.append(step)

    def given(self, other: Any) -> "_Traced":
        if isinstance(other, _Traced):
            return other
        if type(other) not in (int, float) or float(other) != other:
            raise TypeError(f"{other!r} is no number that a float holds")
        return _Traced(self.steps, Step(GIVEN, number=other), other)

    __add__, __radd__ = _binary(ADD, operator.add), _binary(ADD, operator.add, True)
    __sub__, __rsub__ = _binary(SUBTRACT, operator.sub), _binary(SUBTRACT, operator.sub, True)
    __mul__, __rmul__ = _binary(MULTIPLY, operator.mul), _binary(MULTIPLY, operator.mul, True)
    __truediv__, __rtruediv__ = _binary(DIVIDE, operator.truediv), _binary(DIVIDE, operator.truediv, True)

    def __pow__(self, power: float) -> "_Traced":
        if type(power) is not float:
            raise TypeError("only a root is traced")
        return _Traced(self.steps, Step(POWER, self.place, self.given(power).place), self.value**power)

    def __abs__(self) -> "_Traced":
        self.steps[self.place] = self.steps[self.place]._replace(exact=type(self.value) is int)
        return _Traced(self.steps, Step(ABSOLUTE, self.place), abs(self.value))

    def __bool__(self) -> bool:
        self.steps.append(Step(IS_NOT_ZERO if self.value else IS_ZERO, self.place))
        return bool(self.value)

    def __eq__(self, other: object) -> bool:
        return not self - other


def trace(
    formula: Callable[[list[list[Any]]], tuple[Any, Any]], classes: Sequence[Sequence[int]]
) -> Trace | None:
    """The steps that the formula takes on these counts; None if it does more than arithmetic."""
    steps: list[Step] = []
    counts = [[_Traced(steps, Step(GIVEN), count) for count in each] for each in classes]
    try:
        above, below = map(counts[0][0].given, formula(counts))
    except (AttributeError, TypeError):
        return None
    return Trace(len(classes), steps, above.place, below.place)
