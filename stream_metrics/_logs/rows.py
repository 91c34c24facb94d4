"""The rules for cells, applied to groups: each group is fit to count, skipped for a reason, or at fault."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import quoted
from .._inputs.labels import Label
from .._inputs.times import SECOND, read_times
from .._kernels.coded import Coded
from . import spelling, times
from .query import Groups
from .settings import LABELS, NUMBERS, Settings, kind
from .spelling import NO_ANSWER, NO_CLASS

Mask = NDArray[np.bool_]


def miss_label(settings: Settings) -> str | None:
    return NO_ANSWER if settings.unanswered == "wrong" else NO_CLASS if settings.classes else None


def _coded(values: list[Any]) -> Coded:
    codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    return Coded(np.fromiter(map(codes.__getitem__, values), np.int32, len(values)), list(codes))


def mapped(column: Coded, rule: Callable[[Any], Any]) -> Coded:
    """The rule runs once a distinct value."""
    results = _coded([rule(value) for value in column.values or ()])
    return Coded(results.codes[column.codes], results.values)


def where(column: Coded, test: Callable[[str], object]) -> Mask:
    return np.array([bool(test(text)) for text in column.values or ()], bool).take(column.codes)


class Rows:
    """Arrays and masks here have one element a group."""

    def __init__(self, groups: Groups, settings: Settings, as_text: bool) -> None:
        self.groups, self.settings, self.as_text = groups, settings, as_text
        self.repeats = groups["repeats"]
        roles = [role for role in settings.columns if role != "id"]
        self.texts = {role: mapped(_coded(groups[role].tolist()), spelling.clean) for role in roles}
        self.label_roles = settings.roles(*LABELS)
        self.classes = [spelling.named(text, as_text, settings.ignore_case) for text in settings.classes]
        self.skipped, self.fit = np.zeros(len(self.repeats), bool), np.ones(len(self.repeats), bool)
        self.remarks: dict[str, int] = {}
        self.faults: list[tuple[int, str]] = []
        # Under --unanswered wrong, the rows that count although they lack this output of the model.
        self.lacking: dict[str, Mask] = {}
        self.ignored = self.skipped.copy()
        if settings.ignore_label:
            self.ignored = where(
                self.texts["truth"], lambda text: spelling.is_ignored(text, settings, as_text)
            )
            self._remark(self.ignored, "skipped for --ignore-label")
            self.skipped |= self.ignored
        self._skip_missing("truth")
        self.skipped_for_no_answer = self._skip_missing("pred", "score") if settings.true else 0
        self._skip_missing("weight", *([] if settings.true else ["pred", "score"]))

    def words(self, text: str) -> list[str]:
        """The labels in a cell."""
        return [text]

    def spellings(self, role: str, chosen: Any = None) -> list[str]:
        """A column's distinct labels as they are spelt, in the rows that count, or the `chosen` of them."""
        counts = self.fit & ~self.skipped & ~self.lacking.get(role, np.False_)
        texts = self.texts[role][counts if chosen is None else chosen[counts[chosen]]].distinct()[1]
        return [word for text in texts for word in self.words(text)]

    def with_text(self) -> Mask:
        """The rows that have a label which is no number."""
        found, blank = np.zeros(len(self.repeats), bool), self.ignored.copy()
        for role in self.label_roles:
            missing = where(self.texts[role], lambda text: spelling.is_missing(text, self.settings, True))
            found |= ~missing & where(
                self.texts[role], lambda text: any(map(spelling.calls_for_text, self.words(text)))
            )
            if role not in self.lacking:
                blank |= missing
        return found & ~blank

    def convert(self) -> dict[str, Any]:
        """A column for each role. What cannot be converted goes to `faults`, and is no longer `fit`."""
        columns: dict[str, Any] = {}
        for role, column in self.texts.items():
            if kind(role) in LABELS:
                columns[role] = self._labels(role)
            elif kind(role) in NUMBERS:
                self.refuse(role, self._unread(role), spelling.why_no_number)
                columns[role] = self.groups[f"{role}_values"]
            elif role == "moment":
                columns[role] = self._times()
            else:
                columns[role] = mapped(column, lambda text: text or None)
        return columns

    def refuse(self, role: str, rows: Mask, why: Callable[[str], str]) -> None:
        rows = rows & self.fit & ~self.skipped & ~self.lacking.get(role, np.False_)
        texts = self.texts[role][rows].tolist()
        reasons = {text: f"{self._says(role, text)}, {why(text)}" for text in set(texts)}
        self.faults += zip(self.groups["line"][rows].tolist(), map(reasons.__getitem__, texts), strict=True)
        self.fit &= ~rows

    def _unread(self, role: str) -> Mask:
        return ~np.ma.getmaskarray(self.groups[role])

    def _remark(self, rows: Mask, remark: str) -> None:
        if rows.any():
            self.remarks[remark] = int(self.repeats[rows].sum())

    def _says(self, role: str, text: str) -> str:
        return f"{quoted(self.settings.columns[role])} is {quoted(text) if text else 'missing'}"

    def _skip_missing(self, *kinds: str) -> int:
        """Returns the number of rows that this skips."""
        before = self.repeats[self.skipped].sum()
        for role in self.settings.roles(*kinds):
            is_label = kind(role) in LABELS
            counts = self.settings.unanswered == "wrong" and kind(role) in ("pred", "score")
            marked = self.lacking.setdefault(role, np.zeros_like(self.skipped)) if counts else self.skipped
            is_answer = is_label or not self.settings.pred
            fate = "skipped" if not counts else "counted as wrong" if is_answer else "left out of the scores"
            for text in self.texts[role].values or ():
                # A NaN is how a label goes missing, but in a score or a weight it is a failed sum.
                failed_sum = (
                    not is_label and text.lower().endswith("nan") and text not in self.settings.missing
                )
                if spelling.is_missing(text, self.settings, self.as_text and is_label) and not failed_sum:
                    rows = self.texts[role].equals(text) & ~self.skipped & (is_label or self._unread(role))
                    self._remark(rows, f"{fate} where {self._says(role, text)}")
                    marked |= rows
        return int(self.repeats[self.skipped].sum() - before)

    def _label(self, text: str, role: str) -> Any:
        """A refusal's message follows the words "the column is this text,"."""
        if not self.classes:
            return spelling.as_label(text, self.settings, self.as_text)
        label = spelling.named(text, self.as_text, self.settings.ignore_case)
        if label in self.classes:
            return label
        if kind(role) == "pred" and not self.settings.multilabel:
            return miss_label(self.settings)
        raise ValueError("which is no --class. Add it, or skip such rows with --ignore-label or --missing.")

    def _miss(self) -> object:
        return miss_label(self.settings)

    def _labels(self, role: str) -> Coded:
        problems = dict.fromkeys(
            self._scores_as_labels(role) if kind(role) == "pred" else (), spelling.FRACTION
        )

        def label(text: str) -> Any:
            try:
                return self._label(text, role)
            except ValueError as error:
                problems[text] = str(error)
                return None

        labels = mapped(self.texts[role], label)
        self.refuse(role, where(self.texts[role], problems.get), problems.__getitem__)
        lacking = self.lacking.get(role, np.False_)
        if self.classes:
            other = labels.equals(self._miss()) & ~self.skipped & ~lacking & (not self.settings.multilabel)
            self._remark(other, f"counted as wrong where {quoted(self.settings.columns[role])} is no --class")
        values = [*(labels.values or ()), *([self._miss()] if lacking.any() else []), None]
        codes = np.where(lacking, len(values) - 2, labels.codes)
        return Coded(np.where(self.skipped, values.index(None), codes), values)

    def _scores_as_labels(self, role: str) -> list[str]:
        """Among text labels a fraction may be a code, but not where the predictions alone are mostly such."""
        if not self.as_text or self.settings.text_labels or self.settings.classes or not self.settings.true:
            return []
        predicted = self.spellings(role)
        fractions = list(filter(spelling.is_fraction, predicted))
        if 2 * len(fractions) <= len(predicted) or any(map(spelling.is_fraction, self.spellings("truth"))):
            return []
        return fractions

    def _times(self) -> NDArray[np.float64]:
        """Epoch seconds, which no zone can change."""
        micros, unread = np.array(self.groups["at"]), self._unread("moment")
        self.refuse("moment", unread, lambda text: times.why_no_time(text, self.settings))
        self._remark(
            unread & self.skipped, "skipped that have no time either, and so are in no step or total"
        )
        if "%" not in (self.settings.time_format or ""):
            self._remark(
                (micros < 10**8 * SECOND) & ~unread,
                "dated before 1973: a number is epoch seconds, or the unit given as --time-format",
            )
        self.fit &= ~unread
        if self.settings.tz:
            local = np.ma.filled(self.groups["moment_is_local"], False) & ~unread
            clocks = micros[local].astype("datetime64[us]")
            micros[local] = read_times(clocks, len(clocks), self.settings.steps.zone)
        self.micros = micros
        return np.asarray(micros / SECOND)


class ListRows(Rows):
    """Each cell holds a set of labels."""

    def words(self, text: str) -> list[str]:
        try:
            return spelling.members(text, self.settings)
        except ValueError:
            return []

    def _label(self, text: str, role: str) -> frozenset[Label]:
        words = spelling.members(text, self.settings)
        if any(not word or spelling.is_missing(word, self.settings, self.as_text) for word in words):
            raise ValueError("in which a label is missing. Take it out, or redefine that with --missing.")
        labels = [Rows._label(self, word, role) for word in words]
        if len(set(labels)) < len(labels) and set(map(str, labels)) <= {"0", "1"}:
            raise ValueError(
                "which looks like a mark for each label. List the labels, or give each its columns."
            )
        return frozenset(labels)

    def _miss(self) -> frozenset[Label]:
        return frozenset()


class MarkRows(Rows):
    """Each cell says whether the row has the label of its column."""

    def _label(self, text: str, role: str) -> int:
        if (mark := spelling.number_in(text)) is None or mark not in (0, 1):
            raise ValueError(
                "but with a column for each label, --multilabel takes 0 and 1, or false and true."
            )
        return int(mark)

    def _miss(self) -> int:
        return 0
