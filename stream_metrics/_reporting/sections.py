"""The report for people, as titled tables of text: the terminal and the page show the same ones."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from .._formulas.metric import Counts
from .._inputs.labels import Label
from .._state.about import about, short_title
from .._state.census import Parts
from .._state.readings import Ends
from .safe import amount, answer, number, printable, shown, span
from .summary import Summary, leading

_BEST = {"f1": "Best F1", "informedness": "Best Youden's J", "cost": "Cheapest"}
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
    keys: Sequence[Mapping[str, Label | None]] = ()  # Each row's slice, to which a live page links.
    shows_empty: bool = False  # Without rows, its note is the news.

    def __bool__(self) -> bool:
        return bool(self.rows) or self.shows_empty


NO_TABLE = Section("", [], [])


def metric_names(summary: Summary) -> dict[str, list[str]]:
    """The metrics to list under each heading."""
    families, positive = dict(summary.families), summary.whole.positive
    averages = families.pop("averages", [])
    if summary.whole.cells:
        # With one label a row, every micro average and weighted recall are the accuracy over again.
        is_binary = positive is not None and len(summary.labels) <= 2
        kept = ("macro_f1",) if is_binary else ("macro_", "weighted_precision", "weighted_f1")
        averages = [name for name in averages if name.startswith(kept)]
    costs = ["cost"] if "cost" in summary.metrics else []
    headings = {
        f"{shown(positive)} against the rest": families.pop("positive", []) + costs,
        "All classes": families.pop("overall", []) + averages,
        **{family.capitalize(): names for family, names in families.items()},
    }
    return {heading: names for heading, names in headings.items() if names}


def baseline(summary: Summary) -> str:
    if not (guess := summary.baseline):
        return ""
    verdict = "" if summary.metrics["accuracy"] > guess["accuracy"] else " The model does no better."
    return f"Always guessing {shown(guess['label'])} has an accuracy of {number(guess['accuracy'])}.{verdict}"


def value(summary: Summary, name: str) -> str:
    return cell(summary.metrics[name], name in summary.withheld)


def cell(found: float, is_withheld: bool) -> str:
    return "withheld" if is_withheld and math.isnan(found) else number(found)


def readings(summary: Summary) -> Section:
    rows = []
    for name in dict.fromkeys(summary.headline + leading(summary.whole)):
        if name in summary.withheld:
            both = ("unknown" if math.isnan(each) else number(each) for each in summary.withheld[name])
            rows.append([printable(about(name).title), *both])
    note = (
        "Labelled takes the rows with a label as they are. Reweighted scales each predicted class up to "
        "all its rows. Counts cannot say which is right, so an interval covers both."
    )
    return Section("Two readings of the withheld metrics", ["Metric", "Labelled", "Reweighted"], rows, note)


def metrics(summary: Summary) -> list[Section]:
    sections = []
    for heading, names in () if summary.whole.models else metric_names(summary).items():
        found = summary.intervals(names)
        rows = [[about(name).title, value(summary, name), span(found.get(name))] for name in names]
        note = baseline(summary) if "accuracy" in names else ""
        header = ["Metric", "Value", "95% interval" if found else ""]
        sections.append(Section(heading, header, rows, note, meanings=[about(n).meaning for n in names]))
    return sections


def matrix(summary: Summary) -> Section:
    columns = [*summary.labels, None] if summary.answered else [*summary.labels]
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
    labels, note = _worst(list(summary.counts), most, "F1", partial(_class_rank, summary))
    is_uneven = bool(summary.scope.uneven)
    rows = [
        [
            shown(label),
            *map(amount, (_size(summary, label), *summary.counts[label][:3])),
            *(cell(each, is_uneven) for each in summary.class_metrics(label, _CLASS_METRICS).values()),
        ]
        for label in labels
    ]
    header = ["Class", "Size", "TP", "FP", "FN", *map(short_title, _CLASS_METRICS)]
    return Section("Worst classes" if note else "Classes", header, rows, note, spare=(2, 3, 4, 7))


def scored_classes(summary: Summary, most: int) -> Section:
    scores = summary.class_scores
    labels, note = _worst(list(scores), most, "AUC", lambda label: _undefined_last(scores[label]["roc_auc"]))
    title = "Scores of the worst classes" if note else "Scores by class"
    rows = [[shown(label), *map(number, scores[label].values())] for label in labels]
    return Section(title, ["Class", *map(short_title, next(iter(scores.values()), ()))], rows, note)


def _worst(labels: list[Label], most: int, by: str, rank: Callable[[Label], Any]) -> tuple[list[Label], str]:
    """All the classes, or else the worst and a note that says so."""
    if len(labels) <= most:
        return labels, ""
    note = f"The {most} of {len(labels):,} with the lowest {by}; JSON and CSV have all."
    return heapq.nsmallest(most, labels, key=rank), note


def _undefined_last(value: float) -> float:
    return math.inf if math.isnan(value) else value


def _size(summary: Summary, label: Label) -> float:
    return summary.counts[label].tp + summary.counts[label].fn  # type: ignore[no-any-return]


def _class_rank(summary: Summary, label: Label) -> tuple[float, float]:
    f1 = summary.class_metrics(label, ["f1"])["f1"]
    return _undefined_last(f1), -_size(summary, label)


def thresholds(summary: Summary) -> Section:
    points = {_BEST[name]: (at, at["value"]) for name, at in summary.best.items()}
    note = f"Predict {shown(summary.whole.positive)} from this score up. New rows may do worse."
    if summary.cheapest and summary.costs:
        points[_BEST["cost"]] = summary.cheapest, summary.cheapest["cost"]
        fp, fn = summary.costs["fp"], summary.costs["fn"]
        note += f" The cheapest has its mean cost, with a false alarm costing {fp:g} and a miss {fn:g}."
    rows = [
        [
            title,
            repr(at["threshold"]),  # Every digit, since a rounded one would give other counts.
            number(best),
            *(amount(at[name]) for name in Counts._fields),
            *(number(at[name]) for name in _CLASS_METRICS[:3]),
        ]
        for title, (at, best) in points.items()
    ]
    header = [
        "Point",
        "Threshold",
        "Value",
        *map(str.upper, Counts._fields),
        *map(short_title, _CLASS_METRICS[:3]),
    ]
    return Section("Best thresholds", header, rows, note, spare=(6, 3, 4, 5, 9))


def time_names(moments: Sequence[datetime]) -> list[str]:
    """Each moment, down to the finest unit that any of them needs."""
    texts = [moment.replace(tzinfo=None).isoformat(" ", "microseconds") for moment in moments]
    for zeros in (".000000", ":00", " 00:00"):
        if not all(text.endswith(zeros) for text in texts):
            break
        texts = [text.removesuffix(zeros) for text in texts]
    seen = Counter(texts)  # When clocks go back, an hour comes twice.
    return [f"{text} ({at:%z})" if seen[text] > 1 else text for text, at in zip(texts, moments, strict=True)]


def step_names(steps: Parts, provisional: datetime | None = None) -> list[str]:
    starts = [start for start in steps.starts if start]
    named = zip(time_names(starts), starts, strict=True)
    return [f"{name} (provisional)" if provisional and at >= provisional else name for name, at in named]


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
