"""The report for people, as titled tables of text: the terminal and the page show the same ones."""

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from .._inputs.labels import Label
from .._state.about import about, short_title
from .._state.readings import Ends
from .safe import amount, answer, number, shown, span
from .summary import Group, Summary

_CLASS_METRICS = ["precision", "recall", "specificity", "f1"]


class Scale(NamedTuple):
    title: str
    low: float
    high: float

    def place(self, value: float) -> str:
        return f"{min(max((value - self.low) / (self.high - self.low), 0), 1):.1%}"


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
    scale: Scale | None = None
    shows_empty: bool = False  # Without rows, its note is the news.

    def __bool__(self) -> bool:
        return bool(self.rows) or self.shows_empty


def metric_names(summary: Summary) -> dict[str, list[str]]:
    """The metrics to list under each heading."""
    families, positive = dict(summary.families), summary.whole.positive
    averages = families.pop("averages", [])
    if summary.whole.cells:
        # With one label a row, every micro average and weighted recall are the accuracy over again.
        is_binary = positive is not None and len(summary.labels) <= 2
        kept = ("macro_f1",) if is_binary else ("macro_", "weighted_precision", "weighted_f1")
        averages = [name for name in averages if name.startswith(kept)]
    headings = {
        f"{shown(positive)} against the rest": families.pop("positive", [])
        + ["cost"] * ("cost" in summary.metrics),
        "All classes": families.pop("overall", []) + averages,
        **{family.capitalize(): names for family, names in families.items()},
    }
    return {heading: names for heading, names in headings.items() if names}


def baseline(summary: Summary) -> str:
    if not (guess := summary.baseline):
        return ""
    verdict = "" if summary.metrics["accuracy"] > guess["accuracy"] else " The model does no better."
    return f"Always guessing {shown(guess['label'])} has an accuracy of {number(guess['accuracy'])}.{verdict}"


def metrics(summary: Summary) -> list[Section]:
    sections = []
    for heading, names in () if summary.whole.models else metric_names(summary).items():
        found = summary.intervals(names)
        rows = [[about(name).title, number(summary.metrics[name]), span(found.get(name))] for name in names]
        note = baseline(summary) if "accuracy" in names else ""
        header = ["Metric", "Value", "95% interval" if found else ""]
        sections.append(Section(heading, header, rows, note, meanings=[about(n).meaning for n in names]))
    return sections


def matrix(summary: Summary) -> Section:
    columns = [*summary.labels, *[None] * (summary.answered is not None)]
    rows = [
        [shown(true), *(amount(summary.cells.get((true, pred), 0)) for pred in columns)]
        for true in summary.labels
    ]
    return Section("Confusion matrix", ["True \\ predicted", *map(answer, columns)], rows)


def confusions(summary: Summary, most: int) -> Section:
    errors = [(pair, count) for pair, count in summary.cells.items() if pair[0] != pair[1]]
    rows = [
        [shown(true), answer(pred), amount(count), f"{count / _size(summary, true):.1%}"]
        for (true, pred), count in heapq.nlargest(most, errors, key=lambda error: error[1])
    ]
    note = f"The {most} commonest of {len(errors):,}." if len(errors) > most else ""
    return Section("Commonest confusions", ["True", "Predicted", "Count", "Of the true class"], rows, note, 2)


def classes(summary: Summary, most: int) -> Section:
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


def scored_classes(summary: Summary, most: int) -> Section:
    scores = summary.class_scores
    labels, title, note = list(scores), "Scores by class", ""
    if len(labels) > most:
        title, note = (
            "Scores of the worst classes",
            f"The {most} of {len(labels):,} with the lowest AUC; JSON and CSV have all.",
        )
        labels = heapq.nsmallest(most, labels, key=lambda label: _undefined_last(scores[label]["roc_auc"]))
    rows = [[shown(label), *map(number, scores[label].values())] for label in labels]
    return Section(title, ["Class", *map(short_title, next(iter(scores.values()), ()))], rows, note)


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


def time_names(moments: Sequence[datetime]) -> list[str]:
    """Each moment, down to the finest unit that any of them needs."""
    texts = [moment.replace(tzinfo=None).isoformat(" ", "microseconds") for moment in moments]
    for zeros in (".000000", ":00", " 00:00"):
        if not all(text.endswith(zeros) for text in texts):
            break
        texts = [text.removesuffix(zeros) for text in texts]
    seen = Counter(texts)  # When clocks go back, an hour comes twice.
    return [f"{text} ({at:%z})" if seen[text] > 1 else text for text, at in zip(texts, moments, strict=True)]


def step_names(groups: Sequence[Group]) -> list[str]:
    return time_names([group.start for group in groups if group.start])


def scale_of(title: str, bounds: Ends, marks: Sequence[tuple[float, float, float]]) -> Scale | None:
    """From 0 to 1, or evenly around 0 for a metric with a sign. An unbounded one is not drawn."""
    if bounds == (0, 1):
        return Scale(title if len(title) <= 8 else "", 0, 1)  # A longer one does not fit between the ends.
    if bounds[0] != -bounds[1] or math.isinf(bounds[1]):
        return None
    reach = max((abs(end) for mark in marks for end in mark if math.isfinite(end)), default=0) or 1
    unit = 10.0 ** math.floor(math.log10(reach))
    reach = math.ceil(reach / unit) * unit
    return Scale("0", -reach, reach)
