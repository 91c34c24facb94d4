"""The sentences above a report's tables: what was read, what is missing, and what the rows show."""

import math
from collections.abc import Mapping

from .._analysis.difference import HANDFUL
from .._errors import quoted
from .._inputs.times import SECOND
from .._monitoring.alarm import Alarm
from .._state.about import about, in_sentence, short_title
from .change import Change, Contrast
from .context import Context
from .safe import counted, moment, number, printable, shown, span
from .series import newest_step_end, window_of
from .summary import Summary, answered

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
    parts = [counted(summary.rows, "row") + " without labels" * bool(summary.whole.volume)]
    parts += [f"{summary.skipped:,} skipped for a missing or ignored value"] if summary.skipped else []
    parts += [counted(len(summary.labels), "class", "classes")] if summary.labels else []
    if summary.whole.positive is not None and summary.rows:
        parts.append(f"positive class: {shown(summary.whole.positive)}")
    return ", ".join(parts)


def overview_of_change(change: Change) -> str:
    sources = change.context.sources if len(change.context.sources) == 2 else ("", "")
    sides = zip(("Before", "After"), sources, (change.before, change.after), strict=True)
    return " ".join(
        f"{side}: {printable(source)}{', ' * bool(source)}{counted(summary.rows, 'row')}"
        + (f", {summary.skipped:,} skipped." if summary.skipped else ".")
        for side, source, summary in sides
    )


def origin(context: Context) -> list[str]:
    columns = "; ".join(
        f"{role} {_some(list(map(shown, names)))}" for role, names in context.columns.items() if names
    )
    parts = [f"From {_some(list(map(printable, context.sources)))}."] if context.sources else []
    parts += [f"Columns: {columns}."] if columns else []
    return [" ".join(parts)] if parts else []


def missing(summary: Summary) -> list[str]:
    """How many predictions have no label, and how many rows no answer."""
    tallies, sentences = summary.context.coverage or {}, []
    labelled, pending, timed_out = (tallies.get(name, 0) for name in ("labelled", "pending", "timed_out"))
    if total := labelled + pending + timed_out:
        unlabelled = pending + timed_out
        share = f"{unlabelled:,} of {counted(total, 'prediction')} ({_percent(unlabelled / total)})"
        rest = f"; {timed_out:,} of them timed out, and the rest still wait" if pending and timed_out else ""
        sentences.append(f"No label for {share}{rest}." if unlabelled else "Every prediction has its label.")
    return sentences + _answers(summary)


def _answers(summary: Summary) -> list[str]:
    owners = {f" from {shown(name)}": model for name, model in (summary.whole.models or {}).items()}
    return [
        f"{_percent(share)} of the rows got an answer{whose}; the rest count as wrong."
        for whose, model in (owners or {"": summary.whole}).items()
        if (share := answered(model)) is not None
    ]


def _lag(summary: Summary) -> list[str]:
    """A window ends at its newest labelled row, however slowly the labels come."""
    served, window = summary.context.served, window_of(summary.state)
    if served is None or window is None or window._length is None:
        return []
    measured, newest = newest_step_end(summary.state), newest_step_end(served)
    if not (measured and newest):
        return []
    if window._step_start(int(newest * SECOND) - 1) - measured * SECOND <= window._length / 2:
        return []
    return [f"Labels lag far behind: the metrics are of predictions made before {moment(measured)}."]


def losses(summary: Summary) -> list[str]:
    tallies = summary.context.coverage or {}
    lost = [sentence.format(tallies[name]) for name, sentence in _LOSSES.items() if tallies.get(name)]
    return _blind(summary) + _lag(summary) + lost


def _blind(summary: Summary) -> list[str]:
    """The alarms whose silence says nothing."""
    return [
        f"The alarm {quoted(shown(name))} cannot judge these rows. {printable(objection)}"
        for name, alarm in summary.context.alarms.items()
        if (objection := alarm._objection(summary.whole.leaf))
    ]


def fired(alarms: Mapping[str, Alarm]) -> list[str]:
    sentences = []
    for name, alarm in alarms.items():
        if alarm.fired:
            keys = [
                ", ".join(map(shown, by.values())) for by, has_fired in alarm._slices() if has_fired and by
            ]
            where = f" in {', '.join(map(shown, alarm._slice_names))} {_some(keys, '; ')}" if keys else ""
            sentences.append(f"The alarm {quoted(shown(name))} has fired: {alarm._condition()}{where}.")
    return sentences


def verdict(contrast: Contrast, *, of_models: bool) -> str:
    """One sentence on the first metric, decided by its interval."""
    name, (first, second) = contrast.main[0], map(shown, contrast.names)
    (value, low, high), metric = contrast[name], in_sentence(short_title(name))
    if math.isnan(value):
        return f"These rows cannot tell yet: {metric} is undefined on at least one side."
    order = f"{second} minus {first}"
    if math.isnan(low):
        return f"The difference in {metric} is {number(value)} ({order}), with no interval to judge it by."
    if low <= 0 <= high or min(side.leaf.n for side in contrast.sides) <= HANDFUL:
        question = f"whether {first} or {second} is better" if of_models else "whether anything changed"
        found = f"{number(value)} ({order}; 95% interval {span((low, high))})"
        return f"These rows cannot tell yet {question}: the difference in {metric} is {found}."
    facts, rose = about(name), low > 0
    is_better = rose == facts.bigger_is_better
    size = f"by {number(abs(value))} (95% interval {span((low, high) if rose else (-high, -low))})"
    if of_models:
        best, other = (second, first) if is_better else (first, second)
        direction = "higher" if facts.bigger_is_better else "lower"
        return f"{best} is better than {other}: its {metric} is {direction} {size}."
    judged = (
        f"The model got {'better' if is_better else 'worse'}" if facts.has_direction else "The rows changed"
    )
    return f"{judged}: {metric} {'rose' if rose else 'fell'} {size}."


def _some(names: list[str], separator: str = ", ") -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return separator.join(names[:_MOST_NAMED]) + more


def _percent(share: float) -> str:
    """Never 0% or 100% for a share that is not."""
    return (
        f"{share:.1%}"
        if share in (0, 1) or 0.001 <= share <= 0.999
        else "over 99.9%"
        if share > 0.5
        else "under 0.1%"
    )
