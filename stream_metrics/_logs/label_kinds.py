"""What the labels of a run are, numbers or text, as decided once from their distinct spellings."""

from collections import Counter
from collections.abc import Iterable, Mapping

from .._errors import quoted
from .._inputs.labels import NO_ANSWER, Label
from . import spelling
from .grouped import MOST_LABELS
from .settings import Settings, kind

Spellings = Mapping[str, Mapping[str | None, int]]  # The rows that have each cell, by role.


class Labels:
    """A refusal's message follows the words "the column is this text,"."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        given = settings.classes or [settings.pos_label or "0"]
        self.as_text = not settings.has_marks and (
            settings.text_labels or not all(map(spelling.is_whole, given))
        )
        # Among text labels a single score needs a positive class, so without one a word is refused.
        self._lacks_positive = len(settings.score) == 1 and settings.true and settings.pos_label is None
        self.is_settled = bool(self.as_text or settings.classes or settings.has_marks or self._lacks_positive)
        self.truths: Counter[str] = Counter()
        self.predicted: Counter[str] = Counter()
        self._other_case: dict[str, str] = {}
        self._are_scores = False

    def meet(self, spellings: Spellings, goes_on: bool = False) -> None:
        """With `goes_on`, as in `watch`, the labels are text only if most of the first truths are."""
        if not self.is_settled:
            # The truths decide, so that a shard in which the model only failed is read like the others.
            first = self._words(spellings, "truth", False) or self._words(spellings, "pred", False)
            texts = sum(rows for text, rows in first.items() if spelling.calls_for_text(text))
            self.as_text = texts > (first.total() / 2 if goes_on else 0)
            self.is_settled = bool(first)
        for known, side in ((self.truths, "truth"), (self.predicted, "pred")):
            words = self._words(spellings, side, self.as_text)
            if len(known.keys() | words.keys()) < MOST_LABELS:
                known.update(words)
            elif not (self.settings.classes or goes_on):
                name = quoted(self.settings.names[side])
                raise ValueError(
                    f"{name} has more than {MOST_LABELS:,} classes. Is it a column of ids or scores?"
                )
        if self.as_text:
            self._compare_spellings()

    def resume(self, labels: Iterable[Label], as_text: bool) -> None:
        """Go on from a state that has these."""
        self.as_text, self.is_settled = as_text and not self.settings.has_marks, True
        self.truths.update(str(label) for label in labels if label != NO_ANSWER)

    def _words(self, spellings: Spellings, side: str, as_text: bool) -> Counter[str]:
        """The labels in the cells of one side, but for those that are missing or ignored."""
        words: Counter[str] = Counter()
        for role in (role for role in spellings if kind(role) == side):
            for cell, rows in spellings[role].items():
                text = spelling.clean(cell)
                if not (self.is_missing(text, as_text) or (side == "truth" and self.is_ignored(text))):
                    words.update(dict.fromkeys(self.members(text), rows))
        return words

    def members(self, text: str) -> list[str]:
        try:
            return spelling.members(text, self.settings) if self.settings.has_lists else [text]
        except ValueError:
            return []

    def _compare_spellings(self) -> None:
        settings = self.settings
        # A fraction may be a code, but not where the predictions alone are mostly such.
        are_fractions = 2 * sum(map(spelling.is_fraction, self.predicted)) > len(self.predicted)
        may_be_codes = settings.text_labels or settings.classes or any(map(spelling.is_fraction, self.truths))
        self._are_scores = bool(are_fractions and self.truths and not may_be_codes)
        # A prediction must be spelt as the first of these that it resembles, unless it is itself known.
        known = dict.fromkeys(map(spelling.clean, settings.classes or self.truths))
        first: dict[str, str] = {}
        for text in (*known, spelling.clean(settings.pos_label), *dict(self.predicted.most_common())):
            first.setdefault(text.lower(), text)
        others = () if settings.ignore_case else self.predicted.keys() - known.keys()
        self._other_case = {text: first[text.lower()] for text in others if first[text.lower()] != text}

    def named(self, texts: Iterable[str]) -> list[Label]:
        """The labels that options or the names of columns stand for."""
        return [spelling.named(text, self.as_text, self.settings.ignore_case) for text in texts]

    @property
    def classes(self) -> list[Label]:
        return self.named(self.settings.classes)

    @property
    def positive(self) -> Label | None:
        label = spelling.positive(self.settings.pos_label, self.as_text, self.settings.ignore_case)
        if self.settings.classes and label not in (None, *self.classes):
            raise ValueError(
                f"--pos-label {quoted(self.settings.pos_label)} is no --class; name one of them."
            )
        return label

    def is_missing(self, text: str, as_text: bool | None = None) -> bool:
        if self.settings.has_lists and text in ("", spelling.NO_LIST):
            return bool(text)
        as_text = self.as_text if as_text is None else as_text
        return text not in self.settings.classes and spelling.is_missing(text, self.settings, as_text)

    def is_ignored(self, text: str) -> bool:
        ignored, number = self.settings.ignore_label, None if self.as_text else spelling.number_in(text)
        same_number = number is not None and number in map(spelling.number_in, ignored)
        return same_number or (bool(ignored) and self.named([text])[0] in self.named(ignored))

    def is_no_answer(self, text: str) -> bool:
        """Whether a predicted cell is missing, or has a word among numbers."""
        if self.is_missing(text):
            return True
        among_numbers = self.truths and self.settings.true and not (self.as_text or self.settings.classes)
        words = (word for word in self.members(text) if not self.is_missing(word))
        return bool(among_numbers) and any(map(spelling.calls_for_text, words))

    def read(self, text: str, role: str) -> Label | frozenset[Label]:
        """What a cell holds that is not missing."""
        if self.settings.has_marks:
            if (mark := spelling.number_in(text)) is None or mark not in (0, 1):
                raise ValueError("but each label's column takes 0 and 1, or false and true.")
            return int(mark)
        if not self.settings.has_lists:
            return self._label(text, role)
        words = spelling.members(text, self.settings)
        if any(not word or self.is_missing(word) for word in words):
            raise ValueError("in which a label is missing. Take it out, or redefine that with --missing.")
        labels = [self._label(word, role) for word in words]
        if len(set(labels)) < len(labels) and set(map(str, labels)) <= {"0", "1"}:
            raise ValueError(
                "which looks like a mark for each label or token. List the labels, give each its columns, or "
                "give each token a row."
            )
        return frozenset(labels)

    def _label(self, text: str, role: str) -> Label:
        settings, is_predicted = self.settings, kind(role) == "pred"
        if is_predicted and text in self._other_case:
            raise ValueError(
                f"which differs from {quoted(self._other_case[text])} only in letter case. Pass "
                "--ignore-case, or name each class with --class."
            )
        if settings.classes:
            if (label := self.named([text])[0]) in self.classes:
                return label
            if is_predicted and not settings.multilabel:
                return NO_ANSWER
            raise ValueError(
                "which is no --class. Add it, or skip such rows with --ignore-label or --missing."
            )
        if is_predicted and self._are_scores and spelling.is_fraction(text):
            raise ValueError(spelling.FRACTION)
        spelling.check_is_one_label(text, settings.names[role], settings)
        if not self.as_text:
            self._check_is_whole(text)
        return self.named([text])[0]

    def _check_is_whole(self, text: str) -> None:
        if spelling.is_text(text) and self._lacks_positive:
            raise ValueError(
                "and among text labels --score needs the positive class; name it as --pos-label."
            )
        if spelling.is_text(text):
            raise ValueError("text among labels that are numbers. If it is a class, pass --text-labels.")
        if spelling.is_fraction(text):
            raise ValueError(spelling.FRACTION)
