"""What looks like a slip in a log, although it could be counted."""

import math
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from unicodedata import normalize

import numpy as np

import stream_metrics as sm

from .._errors import listed, quoted
from .._inputs.keys import without_zeros
from .._inputs.times import SECOND
from .._logs import spelling
from .._logs.grouped import Table
from .._logs.label_kinds import Labels
from .._logs.rows import Rows
from .._logs.settings import LABELS
from .._logs.totals import names_a_total
from .model import Columns, Model

_CALENDAR_NUMBERS = {"%Y": (1900, 2100), "%Y%m": (190_001, 210_012)}
_COUNT_NAME = re.compile(
    r"n|cnt|len|size|freq(uency)?|(n|num)_?(rows|cases|obs)|(\w+_)?counts?(_star)?(\(.*\))?"
)


def about_labels(labels: Labels) -> Iterator[str]:
    settings, truths, predicted = labels.settings, labels.truths, labels.predicted
    if not (settings.classes or settings.multilabel):
        yield from _about_strays(labels)
    if settings.text_labels or settings.classes:
        return
    spellings = sorted({*truths, *predicted})
    words = list(filter(spelling.calls_for_text, predicted))
    are_apart = truths and predicted and {*map(str.lower, truths)}.isdisjoint(map(str.lower, predicted))
    if are_apart and (labels.as_text or len(words) == len(predicted)):
        examples = [listed(sorted(side), 3) for side in (predicted, truths)]
        yield f"No predicted label ({examples[0]}) is a true one ({examples[1]})."
    if not labels.as_text:
        if padded := [text for text in spellings if len(text) > 1 and text[0] == "0" and text.isdigit()]:
            yield f"Labels like {quoted(padded[0])} were read as numbers. For codes, use --text-labels."
        if words:
            yield f"The labels are numbers, so predictions like {listed(words[:3])} were taken as no answer."
        if settings.has_lists and set(labels.named(truths)) == {0, 1}:
            yield "The lists were read as the labels 0 and 1. If they mark each label, give each its columns."
        return
    words = list(filter(spelling.is_text, spellings))
    if words and 2 * len(words) <= len(spellings):
        yield f"All labels were read as text, because of {listed(words)}. See --missing and --class."
    if joined := _joined_labels(spellings):
        remedy = "name the --label-separator" if settings.multilabel else "pass --multilabel"
        yield f"{quoted(joined)} was counted as one label. If it is several, {remedy}."
    if remark := spelling.remark_on_alike(sorted(set(map(str, labels.named(spellings))))):
        yield remark


def _about_strays(labels: Labels) -> Iterator[str]:
    """Beside two classes, a third is a true negative unless it is known to mean no answer."""
    truths = set(labels.named(labels.truths))
    answers = set(labels.named(text for text in labels.predicted if not labels.is_no_answer(text)))
    if len(truths) == 2 and answers & truths and (strays := sorted(answers - truths, key=str)):
        yield (
            f"No row is truly {listed(strays, 3)}, but such predictions were counted as classes, and so may "
            "be true negatives. If they mean no answer, name the two classes with --class."
        )


def _joined_labels(spellings: list[str]) -> str | None:
    """A label of several parts, one of which is also met in another label or as one."""
    seen = set(spellings)
    for text in spellings:
        if len(parts := {part.strip() for part in re.split("[,;|]", text)} - {""}) > 1:
            if parts & seen:
                return text
            seen |= parts
    return None


def about_slices(names: Sequence[str], keys: Collection[tuple[str | None, ...]]) -> Iterator[str]:
    for place, name in enumerate(names):
        if alike := spelling.look_alikes(sorted({key[place] or "" for key in keys}), _look_of_slice):
            yield f"Slices of {quoted(name)} that look alike were kept apart: {listed(alike)}."


def _look_of_slice(text: str) -> str:
    """Versions such as 1.10 and 11.0 differ only in their marks, so those count."""
    return without_zeros(normalize("NFKC", text).casefold().removesuffix("."))


def about_model(model: Model) -> Iterator[str]:
    if model.settings.multilabel or not model.classes:
        return
    columns = dict(zip(model.classes, model.settings.score, strict=True))
    truths = set(model.labels.named(model.labels.truths))
    if truths and (idle := [name for label, name in columns.items() if label not in truths]):
        yield f"No true label belongs to the --score {listed(idle)}, so no AUC covers that."
    if model.settings.classes and not all(
        str(label).lower() in name.lower() for label, name in columns.items()
    ):
        yield "The names of --score are not those of --class, so they were paired in the order given."


def about_counts(table: Table) -> Iterator[str]:
    """Whether the lines are groups of rows, as GROUP BY gives them."""
    settings = table.settings
    unread = {spelling.folded(name) for name in table.column_names} - set(
        map(spelling.folded, settings.names.values())
    )
    if settings.count or not (names := sorted(filter(_COUNT_NAME.fullmatch, unread))):
        return
    alike = [*settings.roles(*LABELS, "by"), *(f"{role}_value" for role in settings.roles("score", "moment"))]
    repeats = f"SELECT sum(repeats) AS n FROM {table.name} GROUP BY log, {', '.join(alike)}"
    if table.database.one(f"SELECT max(n) FROM ({repeats})") == 1:
        yield f"Each line was counted as one row. If {quoted(names[0])} counts its rows, give it as --count."


def about_totals(table: Table) -> Iterator[str]:
    """Whether one of three or more 2 by 2 tables is, cell by cell, the sum of the others."""
    if table.settings.tp:
        is_sum = "count(*) > 2 AND 2 * max(count_value) = sum(count_value)"
        cells = f"SELECT {is_sum} AS is_sum FROM {table.name} GROUP BY truth, pred"
        if table.database.one(f"SELECT bool_and(is_sum) FROM ({cells})"):
            yield "One table is the sum of all the others. If it is their total, take it out."


def check_margins(table: Table) -> None:
    """Counted lines may come with their sums: by a word from a pivot table, or by nulls from SQL's ROLLUP."""
    settings = table.settings
    amount = "count" if settings.count else "weight" if settings.weight else None
    if not (amount and settings.true and settings.pred) or settings.tp or settings.classes:
        return
    lines = table.database.ask(f"SELECT truth, pred, sum({amount}_value) FROM {table.name} GROUP BY ALL")

    def sums(is_marked: Callable[[str], bool]) -> tuple[float, dict[tuple[bool, ...], float]]:
        """Of the lines with no marked label, if there are several, and of the others by their marks."""
        mark, found = cache(lambda label: is_marked(spelling.clean(label))), defaultdict(list)
        for *labels, total in lines:
            found[tuple(map(mark, labels))].append(total or 0)
        plain = found.pop((False, False), [])
        return sum(plain) * (len(plain) > 1), {marks: sum(own) for marks, own in found.items()}

    rows, named = sums(names_a_total)
    times = [total / rows for total in named.values() if rows]
    has_words = times and all(each > 0.5 and math.isclose(each, round(each)) for each in times)
    rows, nulls = sums(lambda text: spelling.is_missing(text, settings, True)) if settings.count else (0, {})
    # The grand total has no label at all, and no other margin is much larger.
    grand = nulls.get((True, True), 0)
    if has_words or (grand and all(0 < rows <= total < 2 * grand for total in nulls.values())):
        raise ValueError(
            f"The lines {'with a label such as All or Sum' if has_words else 'without a label'} add up to "
            "the rest, so they are totals; take them out. If they are not, give each --class."
        )


def check_times(table: Table) -> None:
    """Read as epoch seconds, years or months would all fall into one step of 1970."""
    if (settings := table.settings).time and not settings.time_format:
        seconds = f"moment_value / {SECOND}"
        ends = table.database.ask(
            f"SELECT min({seconds}), max({seconds}) FROM {table.name} WHERE moment ISNULL"
        )
        for form, (first, last) in _CALENDAR_NUMBERS.items():
            if all(end is not None and first <= end <= last for end in ends[0]):
                raise ValueError(
                    f"{quoted(settings.time)} has numbers such as {ends[0][1]:.0f}, which as epoch seconds "
                    f"lie in 1970. Pass --time-format '{form}' if that is their form, or s for seconds."
                )


class ScoreDoubts:
    """Whether a score agrees with the labels, as a confidence or another class's score would not."""

    _ENOUGH, _FROM_A_LOT = 100_000, 10_000
    _LEAST_AGREEMENT = 0.9  # Below 1, since thresholds may differ by slice or be overruled now and then.

    def __init__(self, model: Model) -> None:
        self._model, settings = model, model.settings
        roles = [] if settings.multilabel or len(settings.score) > 2 else settings.roles("score")
        self._truth = {role: sm.ScoreHistogram() for role in roles if settings.true}
        self._pred = {role: sm.ScoreHistogram() for role in roles if settings.pred and len(roles) == 1}
        self._seen = 0

    def see(self, rows: Rows, columns: Columns) -> None:
        chosen = np.flatnonzero(rows.counted & rows.fit & ~rows.unscored)
        chosen = chosen[:: len(chosen) // self._FROM_A_LOT + 1][: max(self._ENOUGH - self._seen, 0)]
        self._seen += len(chosen)
        for name, samples in (("y_true", self._truth), ("y_pred", self._pred)):
            for place, (role, sample) in enumerate(samples.items() if len(chosen) else ()):
                positive = self._model.classes[place] if self._model.classes else self._model.positive
                is_positive = columns[name][chosen].equals(positive)
                sample.update_many(is_positive, rows.numbers(role)[chosen], count=rows.repeats[chosen])

    def doubts(self) -> Iterator[str]:
        names = self._model.settings.names
        for role, sample in self._truth.items():
            if _is_surely_inverted(sample):
                yield (
                    f"The --score {quoted(names[role])} has an AUC surely below 0.5, so it is probably the "
                    "other class's. Give the positive class's column as --score, or change the --pos-label."
                )
                return
        for role, sample in self._pred.items():
            if len(sample.labels) == 2 and sample.roc_auc() < self._LEAST_AGREEMENT:
                yield (
                    f"The --score {quoted(names[role])} often ranks predicted negatives above predicted "
                    "positives. It must be the positive class's score: not the other's, nor a confidence in "
                    "whichever was predicted."
                )


def _is_surely_inverted(scores: sm.ScoreHistogram) -> bool:
    with warnings.catch_warnings(action="ignore"):  # They would speak of a sample, and not of the report.
        return len(scores.labels) == 2 and scores.roc_auc() < 0.5 and scores.interval("roc_auc").high < 0.5
