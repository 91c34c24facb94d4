"""`--require`: rules on a report's numbers, which never pass for want of data."""

import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from .._errors import quoted
from .._reporting.safe import counted
from .terminal import explained

_OPERATORS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
_RULE = re.compile(r"\s*([\w.]+)\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")


class Rule(NamedTuple):
    name: str
    operator: str
    limit: str


def rules_of(texts: Sequence[str] | None) -> list[Rule]:
    rules = []
    for text in texts or ():
        if not (parts := _RULE.fullmatch(text)):
            raise ValueError(
                f"--require is {quoted(text)}; give a name, one of >=, >, <= and <, and a number, all in "
                "quotes for the shell, as in --require 'recall>=0.9'."
            )
        rules.append(Rule(*parts.groups()))
    return rules


def broken(rules: Sequence[Rule], number: Callable[[str], float]) -> Iterator[str]:
    """`number` gives NaN for what is undefined, and refuses a name that it does not know."""
    for rule in rules:
        try:
            value = number(rule.name)
        except ValueError as error:
            raise ValueError(f"--require {''.join(rule)}: {explained(error)}") from None
        if not _OPERATORS[rule.operator](value, float(rule.limit)):
            short = f"{value:.4g}" if value % 1 else f"{value:,.0f}"
            text = repr(value) if float(f"{value:.4g}") == float(rule.limit) else short
            yield f"{''.join(rule)}, since it is {'undefined' if math.isnan(value) else text}."


def lacking_data(rows: int, unanswered: int, what: str, remedy: str) -> Iterator[str]:
    if not rows:
        yield "no rows were counted."
    if unanswered:
        yield f"{counted(unanswered, 'row')} {what}. {remedy}"
