"""The report for people, as titled tables of text: the terminal and the page show the same ones."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from .._inputs.labels import Label
from .reading import Interval, Reading, about, short_title, warnings_as
from .safe import amount, counted, number, shown
from .summary import Group, Summary

_CLASS_METRICS = ["precision", "recall", "specificity", "f1"]


@dataclass
class Section:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    text_columns: int = 1  # The others hold numbers.
    spare: Sequence[int] = ()  # The columns to drop, in this order, where a terminal is too narrow.
    # What only the page has room for, one for each row: a sentence, or a value and its interval to draw.
    meanings: Sequence[str] = ()
    marks: Sequence[tuple[float, float, float]] = ()


def overview(summary: Summary) -> str:
    parts = [counted(summary.rows, "row")]
    parts += [f"{summary.skipped:,} skipped for a missing value"] if summary.skipped else []
    parts += [counted(len(summary.labels), "class", "classes")] if summary.labels else []
    if summary.whole.positive is not None and summary.rows:
        parts.append(f"positive class: {shown(summary.whole.positive)}")
    return ", ".join(parts)


def span(interval: Interval | None) -> str:
    return "" if interval is None else " to ".join(map(number, interval))


def metric_names(summary: Summary) -> dict[str, list[str]]:
    """The metrics to list under each heading."""
    families, positive = summary.whole.families(), summary.whole.positive
    if summary.whole.has("ConfusionMatrix"):
        # With one label a row, every micro average and weighted recall are the accuracy over again.
        is_binary = positive is not None and len(summary.labels) <= 2
        kept = ("macro_f1",) if is_binary else ("macro_", "weighted_precision", "weighted_f1")
        families["averages"] = [name for name in families["averages"] if name.startswith(kept)]
    headings = {
        f"{shown(positive)} against the rest": families["positive"] + ["cost"] * ("cost" in summary.metrics),
        "All classes": families["overall"] + families["averages"],
        "Scores": families["scores"],
    }
    return {heading: names for heading, names in headings.items() if names}


def baseline(summary: Summary) -> str:
    if not (guess := summary.baseline):
        return ""
    verdict = "" if summary.metrics["accuracy"] > guess["accuracy"] else " The model does no better."
    return f"Always guessing {shown(guess['label'])} has an accuracy of {number(guess['accuracy'])}.{verdict}"


def metrics(summary: Summary) -> list[Section]:
    sections = []
    for heading, names in metric_names(summary).items():
        found = summary.intervals(names)
        rows = [[about(name).title, number(summary.metrics[name]), span(found.get(name))] for name in names]
        note = baseline(summary) if "accuracy" in names else ""
        header = ["Metric", "Value", "95% interval" if found else ""]
        sections.append(Section(heading, header, rows, note, meanings=[about(n).meaning for n in names]))
    return sections


def matrix(summary: Summary) -> Section:
    labels = summary.labels
    rows = [
        [shown(true), *(amount(summary.cells.get((true, pred), 0)) for pred in labels)] for true in labels
    ]
    return Section("Confusion matrix", ["True \\ predicted", *map(shown, labels)], rows)


def confusions(summary: Summary, most: int) -> Section:
    errors = [(pair, count) for pair, count in summary.cells.items() if pair[0] != pair[1]]
    rows = [
        [shown(true), shown(pred), amount(count), f"{count / _size(summary, true):.1%}"]
        for (true, pred), count in heapq.nlargest(most, errors, key=lambda error: error[1])
    ]
    note = f"The {most} commonest of {len(errors):,}." if len(errors) > most else ""
    return Section("Commonest confusions", ["True", "Predicted", "Count", "Of the true class"], rows, note, 2)


def classes(summary: Summary, most: int) -> Section:
    if summary.class_scores:
        return _scored_classes(summary.class_scores, most)
    labels, title, note = list(summary.counts), "Classes", ""
    if len(labels) > most:
        title, note = (
            "Worst classes",
            f"The {most} of {len(labels):,} with the lowest F1; JSON and CSV have all.",
        )
        labels = heapq.nsmallest(most, labels, key=lambda label: _class_rank(summary, label))
    rows = [
        [
            shown(label),
            *map(amount, (_size(summary, label), *summary.counts[label][:3])),
            *map(number, summary.class_metrics(label, _CLASS_METRICS).values()),
        ]
        for label in labels
    ]
    header = ["Class", "Size", "TP", "FP", "FN", *map(short_title, _CLASS_METRICS)]
    return Section(title, header, rows, note, spare=(2, 3, 4, 7))


def _scored_classes(scores: dict[Label, dict[str, float]], most: int) -> Section:
    labels, title, note = list(scores), "Classes", ""
    if len(labels) > most:
        title, note = (
            "Worst classes",
            f"The {most} of {len(labels):,} with the lowest AUC; JSON and CSV have all.",
        )
        labels = heapq.nsmallest(most, labels, key=lambda label: _undefined_last(scores[label]["roc_auc"]))
    rows = [[shown(label), *map(number, scores[label].values())] for label in labels]
    return Section(title, ["Class", *map(short_title, scores[labels[0]])], rows, note)


def _undefined_last(value: float) -> float:
    return math.inf if math.isnan(value) else value


def _size(summary: Summary, label: Label) -> float:
    return summary.counts[label].tp + summary.counts[label].fn  # type: ignore[no-any-return]


def _class_rank(summary: Summary, label: Label) -> tuple[float, float]:
    f1 = summary.class_metrics(label, ["f1"])["f1"]
    return _undefined_last(f1), -_size(summary, label)


def cheapest(summary: Summary) -> Section:
    title, header = "Cheapest threshold", ["Mean cost", "TP", "FP", "FN", "TN", "Precision", "Recall"]
    if not (best := summary.cheapest) or not summary.costs:
        return Section(title, header, [])
    counts = [amount(best[cell]) for cell in ("tp", "fp", "fn", "tn")]
    # Every digit of the threshold, since a rounded one would give other counts.
    row = [
        repr(best["threshold"]),
        number(best["cost"]),
        *counts,
        number(best["precision"]),
        number(best["recall"]),
    ]
    note = (
        f"With a false alarm costing {summary.costs['fp']:g} and a miss {summary.costs['fn']:g}, predict "
        f"{shown(summary.whole.positive)} from this score up. New rows may cost more."
    )
    return Section(title, ["Threshold", *header], [row], note, spare=(5, 2, 3, 4))


def _worst_first(groups: Sequence[Group], name: str) -> list[Group]:
    """Ranked by the hopeful end of the interval, so that a few unlucky rows do not come first."""
    sign = 1 if about(name).bigger_is_better else -1

    def at_best(group: Group) -> float:
        value = group.reading.value(name)
        ends = group.reading.intervals([name]).get(name, (value,))
        return math.inf if math.isnan(value) else max(sign * end for end in ends)

    with warnings_as([]):
        return sorted(groups, key=at_best)


def slices(summary: Summary, ranked: Sequence[Group], most: int) -> Section:
    lead = summary.whole.headline()[0]
    note = f"The worst {most} of {len(ranked):,}; JSON and CSV have all. " if len(ranked) > most else ""
    with warnings_as([]):
        if len(ranked) > 1 and ranked[0].reading.intervals([lead]):
            note += "Ranked by the top of the interval, so that a small slice is not worst by bad luck."
    named = [(group.name, group.reading) for group in ranked[:most]]
    return _by_group(summary, "Slices, worst first", ", ".join(map(shown, summary.slice_names)), named, note)


def ranked_slices(summary: Summary, name: str | None = None) -> list[Group]:
    groups = list(summary.groups(steps=False)) if summary.slice_names else []
    return _worst_first(groups, name or summary.whole.headline()[0])


def steps(summary: Summary, groups: Sequence[Group], most: int) -> Section:
    note = f"The last {most} of {len(groups):,} steps; JSON and CSV have all." if len(groups) > most else ""
    starts = time_names([group.start for group in groups[-most:] if group.start])
    named = [(start, group.reading) for start, group in zip(starts, groups[-most:], strict=True)]
    return _by_group(summary, "Over time", "From (UTC)", named, note)


def time_steps(summary: Summary) -> list[Group]:
    return [group for group in summary.groups(slices=False) if group.start] if summary.timed else []


def time_names(moments: Sequence[datetime]) -> list[str]:
    """Each moment, down to the finest unit that any of them needs."""
    texts = [moment.replace(tzinfo=None).isoformat(" ", "microseconds") for moment in moments]
    for zeros in (".000000", ":00", " 00:00"):
        if not all(text.endswith(zeros) for text in texts):
            break
        texts = [text.removesuffix(zeros) for text in texts]
    return texts


def _by_group(summary: Summary, title: str, key: str, named: list[tuple[str, Reading]], note: str) -> Section:
    lead, *others = summary.whole.headline()
    rows, marks = [], []
    with warnings_as([]):
        for name, reading in named:
            value, interval = reading.value(lead), reading.intervals([lead]).get(lead)
            rest = map(number, reading.values(others).values())
            rows.append([name, f"{reading.leaf.n:,}", number(value), span(interval), *rest])
            marks.append((value, *(interval or (value, value))))
    header = [key, "Rows", short_title(lead), "95% interval" if any(row[3] for row in rows) else ""]
    header += map(short_title, others)
    return Section(title, header, rows, note, spare=range(len(header) - 1, 3, -1), marks=marks)
