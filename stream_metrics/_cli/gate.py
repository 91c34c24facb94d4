"""`--require`: rules on a report's numbers, which never pass for want of data."""

import math
import operator
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from .._errors import quoted
from .._reporting.safe import counted
from .terminal import explained

if TYPE_CHECKING:
    from .._reporting.change import Change
    from .._reporting.lookup import Found
    from .._reporting.summary import Summary

_OPERATORS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
_RULE = re.compile(r"\s*([^<>=!]*[^<>=!\s])\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")
_LACKING = {
    "unmatched": "had a label but no prediction; in a join, --unanswered wrong counts such rows as misses.",
    "uncounted": "could not be counted, for want of a time, a weight or a score.",
    "unexplained": "went uncounted, perhaps for having no prediction.",
    "refused": "had labels that cannot go with the rest, as when text meets numbers.",
}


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


def failures(rules: Sequence[Rule], report: "Summary | Change") -> list[str]:
    """A name that the report does not know is an error, and no failure."""
    if not rules:
        return []
    from .._reporting.lookup import look_up, sides_of

    found = []
    for rule in rules:
        try:
            reason = _against(rule, look_up(report, rule.name))
        except ValueError as error:
            raise ValueError(f"--require {''.join(rule)}: {explained(error)}") from None
        if reason:
            found.append(f"{''.join(rule)}, since {reason}")
    for side, summary in sides_of(report).items():
        found += [f"in {side.upper()}, {text}" if side else text for text in _lacking(summary)]
    return found


def _against(rule: Rule, found: "Found") -> str:
    limit = float(rule.limit)
    if not all(_OPERATORS[rule.operator](value, limit) for value in found.values):
        texts = list(dict.fromkeys(_shown(value, limit) for value in found.values))
        if len(found.values) > 1 and math.isnan(found.values[0]):
            return "it is undefined, or withheld as the labels are no fair sample."
        return (
            f"it is {texts[0]}."
            if len(texts) == 1
            else "the labels allow anything from {} to {}.".format(*texts)
        )
    if found.lacks_a_class:
        return "it is an average over classes, and the truth has only one."
    if found.unscored:
        return f"{counted(found.unscored, 'row')} had no score; report --unanswered skip judges by the rest."
    return ""


def _shown(value: float, limit: float) -> str:
    """With all its digits, if rounding would hide why it fails."""
    if math.isnan(value):
        return "undefined"
    if value % 1 == 0:
        return f"{value:,.0f}"
    return str(value) if math.isclose(value, limit, rel_tol=1e-3) else f"{value:.4g}"


def _lacking(summary: "Summary") -> Iterator[str]:
    """Why no rule can pass, whatever the metrics are."""
    if not summary.rows:
        yield "no rows were counted."
    if summary.scope.all_young:
        yield "no step is older than mature_after, so its labels may yet change."
    if (status := summary.context.verdict.status) not in ("ok", None):
        yield f'the monitor\'s status is "{status}".'
    for cause, what in _LACKING.items():
        if count := getattr(summary.context.left_out, cause):
            yield f"{counted(count, 'row')} {what} To judge by the rest, pass --unanswered skip."
