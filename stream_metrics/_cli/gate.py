"""`--require`: rules on a report's numbers, which never pass for want of data."""

import math
import operator
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._errors import quoted
from .._logs.spelling import NO_ANSWER
from .._reporting.safe import counted
from .states import halves, miss_label_in
from .terminal import explained

_OPERATORS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
_RULE = re.compile(r"\s*([^<>=!]*[^<>=!\s])\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")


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


def failures(rules: Sequence[Rule], report: Any, lacking: Iterable[str]) -> list[str]:
    """A name that the report does not know is an error, and no failure."""
    from .._reporting.lookup import number_in, rows_lacking

    found = []
    for rule in rules:
        try:
            value = number_in(report, rule.name)
        except ValueError as error:
            raise ValueError(f"--require {''.join(rule)}: {explained(error)}") from None
        if not _OPERATORS[rule.operator](value, float(rule.limit)):
            found.append(f"{''.join(rule)}, since it is {_shown(value, float(rule.limit))}.")
        elif unscored := rows_lacking(report, rule.name):
            found.append(
                f"{''.join(rule)}, since {counted(unscored, 'row')} had no score. To judge by the rest, "
                "count with --unanswered skip."
            )
    return [*found, *lacking] if rules else []


def _shown(value: float, limit: float) -> str:
    """With all its digits, if rounding would hide why it fails."""
    if math.isnan(value):
        return "undefined"
    return (
        f"{value:,.0f}"
        if value % 1 == 0
        else str(value)
        if math.isclose(value, limit, rel_tol=1e-3)
        else f"{value:.4g}"
    )


def lacking_in_logs(rows: int, without_answer: int, unanswered: str | None) -> Iterator[str]:
    if not rows:
        yield "no rows were counted."
    if without_answer and not unanswered:
        yield (
            f"{counted(without_answer, 'row')} had a label but no prediction. Say what that means: "
            "--unanswered wrong, or --unanswered skip."
        )


def lacking_in_state(
    state: Any, unanswered: str | None, coverage: Mapping[str, int] | None = None
) -> Iterator[str]:
    """A state does not keep why a row was skipped, but with --unanswered wrong it was not for its answer."""
    counts = halves(state)[0]
    yield from lacking_in_logs(counts.n, 0, unanswered)
    doubtful = 0 if miss_label_in(state) == NO_ANSWER else counts.skipped
    if not unanswered and (doubtful := doubtful + (coverage or {}).get("unmatched", 0)):
        yield (
            f"{counted(doubtful, 'row')} went uncounted, perhaps for having no prediction. To judge by the "
            "rest, pass --unanswered skip."
        )
