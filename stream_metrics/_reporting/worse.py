"""What a report names as having got worse: the findings of `diagnose` for a few metrics at once."""

import math
from datetime import datetime
from typing import NamedTuple

from .._analysis.diagnose import Finding, can_diagnose, findings
from .._state.readings import Readings
from .._state.seam import describe
from .context import Context
from .scope import Scope
from .view import Key, View

RISK = 0.05  # of naming anything where nothing changed


class Fall(NamedTuple):
    by: dict[str, Key]
    metric: str
    since: datetime
    before: float
    after: float
    rows: int


class Search(NamedTuple):
    metrics: list[str]  # those that were searched
    falls: list[Fall]  # each segment once, by its surest metric, the surest first


def search(scope: Scope, context: Context) -> Search:
    census = scope.judged
    # Rows of one cluster fail together, which would pass for a change.
    if len(census.steps) < 2 or scope.all_young or "cluster" in describe(census.whole.leaf).columns:
        return Search([], [])
    searched = {
        f"{owner}.{metric}" if owner else metric: (model, metric)
        for owner, model in (census.whole.models or {"": census.whole}).items()
        for metric in _metrics(model, context)
    }
    # A withheld metric moves with who gets a label.
    searched = {name: each for name, each in searched.items() if not math.isnan(census.whole.value(name))}
    if not searched:
        return Search([], [])
    parts, risk = census.split(), RISK / len(searched)
    if context.is_live and census.window:
        risk /= census.window.span or len(census.steps)
    try:
        found = [(name, each) for name, asked in searched.items() for each in findings(parts, *asked, risk)]
    except ValueError:  # Weighted scores, or weights from an earlier release.
        return Search([], [])
    surest: dict[frozenset[tuple[str, Key]], Fall] = {}
    for name, each in sorted(found, key=lambda pair: pair[1].log_p):
        segment, by = frozenset(each.by.items()), context.view.slice | each.by
        if segment not in surest and _holds_by_both_readings(scope, name, each):
            surest[segment] = Fall(by, name, each.since, each.before, each.after, each.rows)
    return Search(list(searched), list(surest.values()))


def _holds_by_both_readings(scope: Scope, name: str, finding: Finding) -> bool:
    """A change in who gets a label, as when the flagged rows are reviewed first, is none in the model."""
    if not (scope.labelling and scope.labelling.can_place(list(finding.by), timed=True)):
        return True
    segment = View().at(finding.by).by
    sides = scope.narrowed(View(segment, until=finding.since)), scope.narrowed(View(segment, finding.since))
    if not any(side.uneven for side in sides):
        return True
    (old_low, old_high), (new_low, new_high) = (side.judged.whole.interval(name) for side in sides)
    return new_high < old_low or new_low > old_high


def _metrics(model: Readings, context: Context) -> list[str]:
    """Those that the alarms watch, and a few of which one must fall if the model gets worse."""
    if model.volume:
        names = model.plain_names()
    elif not model.outcomes_in:
        names = ["roc_auc"]
    elif model.positive is None:
        names = ["accuracy"]
    else:
        watched = [standing.metric for standing in context.verdict.standings.values()]
        names = [*watched, "recall", "precision", "specificity"]
    return [name for name in dict.fromkeys(names) if model.offers(name) and can_diagnose(model, name)]
