"""The sentences above a report's tables: what was read, what is missing, and what the rows show."""

import math

from .._analysis.difference import HANDFUL
from .._errors import listed
from .._state.about import about, in_sentence, short_title
from .change import Change, Contrast
from .context import Context
from .safe import counted, day, number, printable, shown, span
from .summary import Summary

_MOST_NAMED = 5
# The tallies that mean something is amiss.
_LOSSES = {
    "too_late": "Labels that came after the window had moved on are in no metric: {:,}. Widen the window.",
    "unmatched": "Labels without a prediction: {:,}.",
    "too_old": "Rows too old to be joined: {:,}.",
    "conflicting": "Predictions that came again with another value, where the first stands: {:,}.",
    "refused": "Rows set aside because their labels cannot go with the rest: {:,}.",
    "unwritten": "Rows not yet written to the store: {:,}.",
}


def overview(summary: Summary) -> str:
    parts = [counted(summary.rows, "row") + (" without labels" if summary.whole.volume else "")]
    if summary.skipped:
        parts.append(f"{summary.skipped:,} skipped for a missing or ignored value")
    if summary.labels:
        parts.append(counted(len(summary.labels), "class", "classes"))
    if summary.whole.positive is not None and summary.rows:
        parts.append(f"positive class: {shown(summary.whole.positive)}")
    return ", ".join(parts)


def overview_of_change(change: Change) -> str:
    sources = change.context.sources if len(change.context.sources) == 2 else ("", "")
    sides = zip(("Before", "After"), sources, (change.before, change.after), strict=True)
    sentences = []
    for side, source, summary in sides:
        parts = [printable(source), counted(summary.rows, "row")]
        if summary.skipped:
            parts.append(f"{summary.skipped:,} skipped")
        sentences.append(f"{side}: {', '.join(filter(None, parts))}.")
    return " ".join(sentences)


def origin(context: Context) -> list[str]:
    columns = "; ".join(
        f"{role} {listed(names, _MOST_NAMED, shown)}" for role, names in context.columns.items() if names
    )
    parts = [f"From {listed(context.sources, _MOST_NAMED, printable)}."] if context.sources else []
    parts += [f"Only {context.view}."] if context.view else []
    parts += [f"Columns: {columns}."] if columns else []
    return [" ".join(parts)] if parts else []


def missing(summary: Summary) -> list[str]:
    """How many predictions have no label, how many rows no answer, and which steps are too young."""
    tallies, sentences = summary.context.coverage or {}, []
    labelled, pending, timed_out = (tallies.get(name, 0) for name in ("labelled", "pending", "timed_out"))
    if total := labelled + pending + timed_out:
        unlabelled = pending + timed_out
        share = f"{unlabelled:,} of {counted(total, 'prediction')} ({_percent(unlabelled / total)})"
        rest = f"; {timed_out:,} of them timed out, and the rest still wait" if pending and timed_out else ""
        sentences.append(f"No label for {share}{rest}." if unlabelled else "Every prediction has its label.")
    if excused := summary.context.left_out.excused:
        sentences.append(f"The metrics leave out {counted(excused, 'row')}, as --unanswered skip asked.")
    if (young := summary.scope.provisional) and not summary.scope.all_young:
        sentences.append(f"The steps from {day(young)} are provisional, and not in these figures.")
    return sentences + _answers(summary)


def _answers(summary: Summary) -> list[str]:
    owners = {f" from {shown(name)}": model for name, model in (summary.whole.models or {}).items()}
    sentences = []
    for whose, model in (owners or {"": summary.whole}).items():
        if answers := summary.answers_of(model):
            share, accuracy = answers
            sentences.append(f"{_percent(share)} of the rows got an answer{whose}; the rest count as wrong.")
            if not math.isnan(accuracy):
                sentences[-1] += f" Accuracy among the answered rows is {number(accuracy)}."
    return sentences


def doubts(summary: Summary) -> list[str]:
    """What stands between these figures and a claim about the model."""
    scope, tallies = summary.scope, summary.context.coverage or {}
    sentences = [f"Some values are withheld. {printable(scope.uneven)}"] if summary.withheld else []
    if scope.all_young:
        sentences.append("These figures are provisional: all their steps are younger than mature_after.")
    if uncounted := summary.context.left_out.uncounted:
        sentences.append(
            f"Rows that could not be counted, for want of a time, weight or score: {uncounted:,}."
        )
    losses = [sentence.format(tallies[name]) for name, sentence in _LOSSES.items() if tallies.get(name)]
    if tallies.get("unmatched") and tallies.get("too_old") == 0:  # Only a monitor lets go of ids.
        losses.append("A label finds no prediction if its id differs, or if it comes after max_wait.")
    if losses and summary.context.view:
        losses.append("Those tallies are of all the rows, and not only of those that are shown.")
    return sentences + losses


def verdict(contrast: Contrast, *, of_models: bool) -> str:
    """One sentence on the first metric, decided by its interval."""
    name, (first, second) = contrast.main[0], map(shown, contrast.names)
    (value, low, high), metric = contrast[name], in_sentence(short_title(name))
    is_unclear = not (low > 0 or high < 0) or min(side.leaf.n for side in contrast.sides) <= HANDFUL
    if math.isnan(value) and is_unclear:
        cause = "withheld" if contrast.is_uneven else "undefined"
        return f"These rows cannot tell yet: the difference in {metric} is {cause}."
    order = f"{second} minus {first}"
    if math.isnan(low):
        return f"The difference in {metric} is {number(value)} ({order}), with no interval to judge it by."
    if is_unclear:
        question = f"whether {first} or {second} is better" if of_models else "whether anything changed"
        found = f"{number(value)} ({order}; 95% interval {span((low, high))})"
        return f"These rows cannot tell yet {question}: the difference in {metric} is {found}."
    facts, rose = about(name), low > 0
    is_better = rose == facts.bigger_is_better
    ends = span((low, high) if rose else (-high, -low))
    size = (
        f"by {ends} (95% interval)" if math.isnan(value) else f"by {number(abs(value))} (95% interval {ends})"
    )
    if of_models:
        best, other = (second, first) if is_better else (first, second)
        direction = "higher" if facts.bigger_is_better else "lower"
        return f"{best} is better than {other}: its {metric} is {direction} {size}."
    judged = (
        f"The model got {'better' if is_better else 'worse'}" if facts.has_direction else "The rows changed"
    )
    return f"{judged}: {metric} {'rose' if rose else 'fell'} {size}."


def _percent(share: float) -> str:
    """Never 0% or 100% for a share that is not."""
    if share in (0, 1) or 0.001 <= share <= 0.999:
        return f"{share:.1%}"
    return "over 99.9%" if share > 0.5 else "under 0.1%"
