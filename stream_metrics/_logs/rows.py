"""The rules for cells, applied to groups: each group is fit to count, skipped for a reason, or at fault."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import quoted
from .._inputs.labels import Label
from .._inputs.times import SECOND
from .._kernels.coded import Coded
from . import spelling
from .query import Groups
from .settings import Settings

Mask = NDArray[np.bool_]


def _coded(values: list[Any]) -> Coded:
    codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    return Coded(np.fromiter(map(codes.__getitem__, values), np.int32, len(values)), list(codes))


def _mapped(column: Coded, rule: Callable[[Any], Any]) -> Coded:
    """The rule runs once a distinct value."""
    results = _coded([rule(value) for value in column.values or ()])
    return Coded(results.codes[column.codes], results.values)


def _where(column: Coded, test: Callable[[str], object]) -> Mask:
    return np.array([bool(test(text)) for text in column.values or ()], bool).take(column.codes)


class Rows:
    """Arrays and masks here have one element a group."""

    def __init__(self, groups: Groups, settings: Settings, as_text: bool) -> None:
        self.groups, self.settings, self.as_text = groups, settings, as_text
        self.repeats = groups["repeats"]
        self.texts = {
            role: _mapped(_coded(groups[role].tolist()), spelling.clean) for role in settings.columns
        }
        self.label_roles: list[str] = [role for role in ("truth", "pred") if role in self.texts]
        self.skipped, self.fit = np.zeros(len(self.repeats), bool), np.ones(len(self.repeats), bool)
        self.remarks: dict[str, int] = {}
        self.faults: list[tuple[int, str]] = []
        for role in ("truth", "pred", "score", "weight"):
            if role in self.texts:
                self._skip_missing(role)

    def spellings(self, role: str) -> list[str]:
        """The distinct texts of a label column, in the rows that count."""
        return self.texts[role][self.fit & ~self.skipped].distinct()[1]

    def with_text(self) -> Mask:
        """The rows that have a label which is no number."""
        found, blank = np.zeros((2, len(self.repeats)), bool)
        for role in self.label_roles:
            found |= _where(self.texts[role], spelling.calls_for_text)
            blank |= _where(self.texts[role], lambda text: spelling.is_missing(text, self.settings, True))
        return found & ~blank

    def convert(self) -> dict[str, Any]:
        """A column for each role. What cannot be converted goes to `faults`, and is no longer `fit`."""
        columns: dict[str, Any] = {}
        for role, column in self.texts.items():
            if role in self.label_roles:
                columns[role] = self._labels(role)
            elif role in ("score", "weight"):
                self._refuse(role, self._unread(role), spelling.why_no_number)
                columns[role] = self.groups[role + "s"]
            elif role == "moment":
                columns[role] = self._times()
            else:
                columns[role] = _mapped(column, lambda text: text or None)
        return columns

    def _unread(self, role: str) -> Mask:
        return ~np.ma.getmaskarray(self.groups[role])

    def _remark(self, rows: Mask, remark: str) -> None:
        if rows.any():
            self.remarks[remark] = int(self.repeats[rows].sum())

    def _says(self, role: str, text: str) -> str:
        return f"{quoted(self.settings.columns[role])} is {quoted(text) if text else 'missing'}"

    def _skip_missing(self, role: str) -> None:
        is_label = role in self.label_roles
        for text in self.texts[role].values or ():
            # A NaN is how a label goes missing, but in a score or a weight it is a failed sum.
            failed_sum = not is_label and text.lower().endswith("nan") and text not in self.settings.missing
            if spelling.is_missing(text, self.settings, self.as_text and is_label) and not failed_sum:
                rows = self.texts[role].equals(text) & ~self.skipped & (is_label or self._unread(role))
                self._remark(rows, f"skipped where {self._says(role, text)}")
                self.skipped |= rows

    def _refuse(self, role: str, rows: Mask, why: Callable[[str], str]) -> None:
        rows = rows & self.fit & ~self.skipped
        texts = self.texts[role][rows].tolist()
        reasons = {text: f"{self._says(role, text)}, {why(text)}" for text in set(texts)}
        self.faults += zip(self.groups["line"][rows].tolist(), map(reasons.__getitem__, texts), strict=True)
        self.fit &= ~rows

    def _labels(self, role: str) -> Coded:
        problems = dict.fromkeys(self._scores_as_labels() if role == "pred" else (), spelling.FRACTION)

        def label(text: str) -> Label | None:
            try:
                return spelling.as_label(text, self.settings, self.as_text)
            except ValueError as error:
                problems[text] = str(error)
                return None

        labels = _mapped(self.texts[role], label)
        self._refuse(role, _where(self.texts[role], problems.get), problems.__getitem__)
        values = [*(labels.values or ()), None]
        return Coded(np.where(self.skipped, values.index(None), labels.codes), values)

    def _scores_as_labels(self) -> list[str]:
        """Among text labels a fraction may be a code, but not where the predictions alone are mostly such."""
        if not self.as_text or self.settings.text_labels:
            return []
        predicted = self.spellings("pred")
        fractions = list(filter(spelling.is_fraction, predicted))
        if 2 * len(fractions) <= len(predicted) or any(map(spelling.is_fraction, self.spellings("truth"))):
            return []
        return fractions

    def _times(self) -> NDArray[np.datetime64]:
        micros, unread = np.asarray(self.groups["at"]), self._unread("moment")
        self._refuse("moment", unread, lambda text: spelling.why_no_time(text, self.settings))
        self._remark(
            unread & self.skipped, "skipped that have no time either, and so are in no step or total"
        )
        if "%" not in (self.settings.time_format or ""):
            self._remark(
                (micros < 10**8 * SECOND) & ~unread,
                "dated before 1973: a number is epoch seconds, or the unit given as --time-format",
            )
        self.fit &= ~unread
        return micros.astype("datetime64[us]")
