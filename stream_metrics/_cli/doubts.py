"""What looks like a slip in a log, although it can be counted."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

import stream_metrics as sm

from .._errors import listed, quoted
from .._logs import spelling
from .._logs.settings import Settings
from .models import Taken


def about_labels(truths: set[str], predicted: set[str], settings: Settings, as_text: bool) -> Iterator[str]:
    if settings.text_labels or settings.classes:
        return
    spellings = sorted(truths | predicted)
    if not as_text:
        if padded := [text for text in spellings if len(text) > 1 and text[0] == "0" and text.isdigit()]:
            yield f"Labels like {quoted(padded[0])} were read as numbers. For codes, use --text-labels."
        return
    words = list(filter(spelling.is_text, spellings))
    if words and 2 * len(words) <= len(spellings):
        yield f"All labels were read as text, because of {listed(words)}. See --missing and --class."
    if joined := _joined_labels(spellings):
        remedy = "name the --label-separator" if settings.multilabel else "pass --multilabel"
        yield f"{quoted(joined)} was counted as one label. If it is several, {remedy}."
    labels = sorted({text.lower() for text in spellings}) if settings.ignore_case else spellings
    if remark := spelling.remark_on_alike(labels):
        yield remark
    elif truths and predicted and {*map(str.lower, truths)}.isdisjoint(map(str.lower, predicted)):
        examples = [listed(sorted(labels), 3) for labels in (predicted, truths)]
        yield f"No predicted label ({examples[0]}) is a true one ({examples[1]})."


def _joined_labels(spellings: list[str]) -> str | None:
    """A label of several parts, one of which is also met in another label or as one."""
    seen = set(spellings)
    for text in spellings:
        if len(parts := {part.strip() for part in re.split("[,;|]", text)} - {""}) > 1:
            if parts & seen:
                return text
            seen |= parts
    return None


def about_slices(keys: Mapping[str, set[str]]) -> Iterator[str]:
    for name, texts in keys.items():
        looks: dict[str, str] = {}
        for text in sorted(texts):
            if (other := looks.setdefault(text.casefold().removesuffix("."), text)) != text:
                yield f"Slices of {quoted(name)} that look alike were kept apart: {listed([other, text])}."
                break


class ScoreOrder:
    """Whether the score agrees with the predictions, as a confidence or the other class's score would not."""

    _ENOUGH, _FROM_A_BLOCK = 20_000, 2000
    _LEAST_AGREEMENT = 0.9  # Below 1, since thresholds may differ by slice or be overruled now and then.

    def __init__(self, settings: Settings) -> None:
        self.settings, self._sample = settings, sm.ScoreHistogram()

    def see(self, taken: Taken) -> None:
        settings = self.settings
        if not (settings.pred and len(settings.score) == 1 and self._sample.n < self._ENOUGH):
            return
        rows = np.flatnonzero(~taken.lacks("pred", "score"))
        rows = rows[:: len(rows) // self._FROM_A_BLOCK + 1]
        positive = spelling.named(settings.pos_label or "1", taken.rows.as_text, settings.ignore_case)
        self._sample.update_many(taken.column("pred")[rows].equals(positive), taken.numbers("score")[rows])

    def doubts(self) -> Iterator[str]:
        if len(self._sample.labels) == 2 and self._sample.roc_auc() < self._LEAST_AGREEMENT:
            yield (
                f"The --score {quoted(self.settings.score[0])} often ranks predicted negatives above "
                "predicted positives. It must be the positive class's score: not the other's, nor a "
                "confidence in whichever was predicted."
            )
