"""The rules for cells. Each row of a lot is counted, left out for a reason, or at fault."""

from collections import Counter
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import quoted
from .._inputs.labels import NO_ANSWER
from .._inputs.times import DAY, SECOND, now, read_times
from .._kernels.coded import Coded
from .._kernels.fixed_point import Floats
from . import spelling, time_text
from .grouped import Lot, coded
from .label_kinds import Labels
from .settings import LABELS, NUMBERS, kind

Mask = NDArray[np.bool_]


def mapped(column: Coded, rule: Callable[[Any], object]) -> Coded:
    """The rule runs once a distinct value."""
    return coded([rule(value) for value in column.values or ()])[column.codes]


def where(column: Coded, test: Callable[[Any], object]) -> Mask:
    return np.array([bool(test(value)) for value in column.values or ()], bool).take(column.codes)


def replaced(column: Coded, rows: Mask, value: object) -> Coded:
    if not rows.any():
        return column
    values = [*(column.values or ()), value]
    return Coded(np.where(rows, values.index(value), column.codes), values)


class Rows:
    """Every mask and column has an element for each row of the lot.

    A row that does not count is in just one of the masks `ignored`, `unlabelled`, `excused` and `uncounted`.
    """

    def __init__(self, lot: Lot, labels: Labels, predicts: bool) -> None:
        """Where the model `predicts` labels, a row without an answer is a miss."""
        self.lot, self.labels = lot, labels
        self.settings = settings = labels.settings
        self.texts = {role: mapped(column, spelling.clean) for role, column in lot.texts.items()}
        self.pending: Mask = lot.values["pending"]
        self.counted, self.fit = np.ones(len(lot), bool), np.ones(len(lot), bool)
        self.garbled = np.zeros(len(lot), bool)  # Those that have a truth, and a model's output at fault.
        self.reasons = np.empty(len(lot), object)
        self.repeats = self._counts() if settings.count else lot.values["repeats"]
        self._remarks: list[tuple[str, Mask]] = []
        self._sort(predicts)
        self.columns = {role: self._labels(role) for role in settings.roles(*LABELS)}
        for role in settings.roles(*NUMBERS):
            self._refuse_cells(role, self._unread(role) & ~self._lacks(role), spelling.why_no_number)
        if settings.cluster:
            self._refuse_cells("cluster", self._lacks("cluster"), lambda _: "but each row needs its cluster.")
        if settings.has_lists:
            self._check_tokens()
        self.micros, self.has_time = self._times()

    def _sort(self, predicts: bool) -> None:
        settings, nothing = self.settings, np.zeros(len(self.lot), bool)
        self.ignored = where(self.texts["truth"], self.labels.is_ignored) if settings.true else nothing
        self._remarks.append(("skipped for --ignore-label", self.ignored))
        self.counted &= ~self.ignored & ~self.pending
        self.unlabelled = self._leave_out(settings.roles("truth"), "skipped") | self.pending
        # The outputs without which the model has not answered.
        outputs = settings.roles("pred", "score")
        answers = settings.roles("pred") if settings.true and settings.pred else outputs
        self.excused = self._leave_out(answers, "skipped") if settings.unanswered == "skip" else nothing
        needed = [] if settings.true and predicts else answers
        self.uncounted = self._leave_out([*settings.roles("weight", "moment"), *needed], "left out")
        for role in outputs:
            self._remark_on(role, "counted as wrong" if role in answers else "left out of the scores")
        self.unscored = self.lacking(*settings.roles("score"))

    def _leave_out(self, roles: list[str], fate: str) -> Mask:
        before = self.counted.copy()
        for role in roles:
            self._remark_on(role, fate)
            self.counted &= ~self._lacks(role)
        return before & ~self.counted

    def _remark_on(self, role: str, fate: str) -> None:
        """For each way in which a row that still counts lacks this value."""

        def says(text: str) -> str:
            if self.labels.is_missing(text) or kind(role) != "pred":
                return self._says(role, text)
            return f"{quoted(self.settings.names[role])} is a word among numbers"

        if (rows := self.counted & self._lacks(role)).any():
            said = mapped(self.texts[role], says)
            self._remarks += [
                (f"{fate} where {way}", rows & said.equals(way)) for way in said[rows].distinct()[1]
            ]

    def remarks(self) -> Counter[str]:
        """What became of the rows that are neither plain nor at fault."""
        remarks: Counter[str] = Counter()
        for remark, rows in self._remarks:
            remarks[remark] += self.total(rows)
        return +remarks

    def total(self, rows: Mask) -> int:
        """How many rows of the log these stand for, but for those at fault."""
        return int(self.repeats[rows & self.fit].sum())

    def numbers(self, role: str) -> Floats:
        """NaN where a cell has no number."""
        return np.where(self._unread(role), np.nan, self.lot.values[f"{role}_value"])

    def lacking(self, *roles: str) -> Mask:
        return reduce(np.logical_or, map(self._lacks, roles), np.zeros(len(self.lot), bool))

    def refuse(self, rows: Mask, reason: object, garbled: bool = False) -> None:
        """`reason` is one for all, or an array with one for each row."""
        rows = rows & self.fit
        self.garbled |= rows & garbled
        self.reasons[rows] = reason[rows] if isinstance(reason, np.ndarray) else reason
        self.fit &= ~rows

    def _refuse_cells(self, role: str, rows: Mask, why: Callable[[str], str]) -> None:
        if (rows := rows & self.counted).any():
            reasons = {
                text: f"{self._says(role, text)}, {why(text)}"
                for text in self.texts[role][rows].distinct()[1]
            }
            said = mapped(self.texts[role], reasons.get)
            self.refuse(rows, np.array(said.values, object)[said.codes], kind(role) in ("pred", "score"))

    def _says(self, role: str, text: str) -> str:
        return f"{quoted(self.settings.names[role])} is {quoted(text) if text else 'missing'}"

    def _unread(self, role: str) -> Mask:
        return where(self.lot.texts[role], lambda text: text is not None)

    def _lacks(self, role: str) -> Mask:
        texts, settings = self.texts[role], self.settings
        if kind(role) in LABELS:
            return where(texts, self.labels.is_no_answer if kind(role) == "pred" else self.labels.is_missing)
        if role == "cluster":
            return where(texts, lambda text: spelling.is_missing(text, settings, True))
        missing = where(texts, lambda text: spelling.is_missing(text, settings, False)) & self._unread(role)
        # A NaN is how a label goes missing, but in a score or a weight it is a failed sum, unless the model
        # gave no label either.
        failed = where(texts, lambda text: text.lower().endswith("nan") and text not in settings.missing)
        if role == "moment" or not failed.any():
            return missing
        return missing & (~failed | self.lacking(*settings.roles("pred")))

    def _counts(self) -> NDArray[np.int64]:
        counts = self.numbers("count")
        self._refuse_cells("count", np.isnan(counts), spelling.why_no_count)
        is_whole = (counts >= 0) & (counts < 2**53) & (counts == np.floor(counts))
        reason = "is no whole number from 0. Give a row's weight as --weight."
        self.refuse(~is_whole, f"{quoted(self.settings.count)} {reason}")
        return np.where(is_whole, counts, 0).astype(np.int64)

    def _labels(self, role: str) -> Coded:
        """Where a cell is missing or cannot be read, a truth is None and a prediction NO_ANSWER."""
        is_predicted, problems = kind(role) == "pred", {}

        def label(text: str) -> object:
            if self.labels.is_no_answer(text) if is_predicted else self.labels.is_missing(text):
                return NO_ANSWER if is_predicted else None
            try:
                return self.labels.read(text, role)
            except ValueError as error:
                problems[text] = str(error)
                return NO_ANSWER if is_predicted else None

        labels = mapped(self.texts[role], label)
        self._refuse_cells(role, where(self.texts[role], problems.get), problems.__getitem__)
        if is_predicted and self.settings.classes:
            fate = "counted as wrong" if self.settings.true else "skipped"
            others = labels.equals(NO_ANSWER) & self.counted & ~self._lacks(role)
            self._remarks.append((f"{fate} where {quoted(self.settings.names[role])} is no --class", others))
        return labels

    def _check_tokens(self) -> None:
        """As sets, the tags of a sentence would match whichever words they were given to."""
        truths, predicted = (
            mapped(self.texts[side], lambda t: tuple(self.labels.members(t))) for side in LABELS
        )
        sizes = [np.array(list(map(len, lists.values or ())))[lists.codes] for lists in (truths, predicted)]
        are_tags = where(truths, lambda tags: len(set(tags)) < len(tags)) & (sizes[0] == sizes[1])
        self._refuse_cells("truth", are_tags, lambda _: spelling.TOKENS)

    def _times(self) -> tuple[NDArray[np.int64], Mask]:
        """Epoch microseconds, and which rows have them. Without --time, they are those of the clock."""
        settings = self.settings
        if not settings.time:
            return np.full(len(self.lot), now()), np.ones(len(self.lot), bool)
        micros, has_time = np.array(self.lot.values["moment_value"]), ~self._unread("moment")
        self._refuse_cells("moment", ~has_time, lambda text: time_text.why_no_time(text, settings))
        if settings.tz:
            local = self.lot.values["moment_is_local"].astype(bool) & has_time
            clocks = micros[local].astype("datetime64[us]")
            micros[local] = read_times(clocks, len(clocks), settings.steps.zone)
        if "%" not in (settings.time_format or ""):
            remark = "dated before 1973: a number is epoch seconds, unless --time-format is, say, '%Y' or ms"
            self._remarks.append((remark, (micros < 10**8 * SECOND) & has_time & self.counted))
        self.refuse(has_time & (micros > now() + DAY), f"{quoted(settings.time)} {time_text.FUTURE}")
        return micros, has_time
