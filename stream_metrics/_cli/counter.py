"""Blocks become counts. Every row is counted, skipped with a reason, or refused with its line."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

import stream_metrics as sm

from .._errors import BadRow, listed, quoted
from .._logs import spelling
from .._logs.blocks import Block
from .._logs.layouts import Faults
from .._logs.query import Groups
from .._logs.rows import Rows
from .._logs.settings import Settings
from .._reporting.safe import counted
from .states import halves, with_text_labels

MOST_LABELS = 200_000
MOST_GROUPS = 100_000
_SCORES_ADVICE = re.compile(r"ScoreHistogram\(pos_label=.*")


class FoundText(Exception):
    """A label is no number, so those that were counted as numbers must be read again as text."""


def _empty_state(settings: Settings, as_text: bool) -> Any:
    made = []
    for column, kind in ((settings.pred, sm.ConfusionMatrix), (settings.score, sm.ScoreHistogram)):
        if column is not None:
            half: Any = kind(
                pos_label=spelling.positive(settings.pos_label, as_text, settings.ignore_case), missing="skip"
            )
            if settings.by:
                by = settings.by[0] if len(settings.by) == 1 else tuple(settings.by)
                half = sm.Sliced(half, by=by, max_slices=settings.max_slices)
            if settings.every:
                half = sm.TimeWindow(half, span=settings.window, step=settings.every)
            made.append(half)
    return sm.Evaluation(*made) if len(made) == 2 else made[0]


class LogCounter:
    """As `report` counts; `watch` overrides the three methods that follow the constructor."""

    def __init__(self, settings: Settings, as_text: bool = False) -> None:
        self.settings = settings
        self.as_text = as_text or settings.text_labels or not spelling.is_whole(settings.pos_label or "0")
        self.state = _empty_state(settings, self.as_text)
        self.remarks: Counter[str] = Counter()
        self._spellings: dict[str, set[str]] = {"truth": set(), "pred": set()}
        self._steps: set[tuple[Any, ...]] = set()

    def refuse(self, message: str) -> None:
        raise ValueError(message)

    def needs_text(self, rows: Rows) -> bool:
        """Whether to take the labels as text from here on, asked while they are still numbers."""
        found = rows.with_text().any()
        if found and (self._spellings["truth"] or self.remarks):
            raise FoundText
        return bool(found)

    def counted(self, truth: Any, pred: Any) -> None:
        """Called with the labels of the groups that were just counted."""

    def count(self, block: Block, grouped: Callable[[], Groups] | None) -> None:
        """Count the block's groups at once; failing that, close in on the lines that are at fault."""
        if grouped is not None:
            with suppress(ValueError):
                return self._add(grouped(), None, [])
        if parts := block.halves():
            for half in parts:
                self.count(half, None if grouped is None else half.grouped)
            return
        groups, faults, headers = block.numbered()
        self._add(groups, block, faults)
        self.remarks += Counter({"left out for repeating the header": len(headers)})

    def _add(self, groups: Groups, block: Block | None, faults: Faults) -> None:
        """Without a block in which to place it, a fault raises ValueError and nothing is counted."""
        rows = Rows(groups, self.settings, self.as_text)
        may_be_text = self.settings.pos_label is not None or not self.settings.score
        if not self.as_text and may_be_text and self.needs_text(rows):
            self.as_text, self.state = True, with_text_labels(self.state)
            rows = Rows(groups, self.settings, self.as_text)
        columns = rows.convert()

        def refuse(line: int, reason: str) -> None:
            if block is None:
                raise ValueError(reason)
            self.refuse(f"{block.place(line)}: {reason}")

        for fault in sorted(faults + rows.faults):
            refuse(*fault)
        pending = [np.flatnonzero(rows.fit)] if rows.fit.any() else []
        while pending:
            chosen = pending.pop()
            try:
                self._update(rows, {role: column[chosen] for role, column in columns.items()}, chosen)
            except ValueError as error:
                if block is None or len(chosen) == 1:
                    reason = error.reason if isinstance(error, BadRow) else str(error)
                    refuse(groups["line"][chosen[0]], _SCORES_ADVICE.sub("--pos-label.", reason))
                else:
                    pending += reversed(np.array_split(chosen, 2))
        self.remarks.update(rows.remarks)

    def _update(self, rows: Rows, columns: dict[str, Any], chosen: NDArray[np.intp]) -> None:
        """Count these groups, all or none."""
        settings, repeats, skipped = self.settings, rows.repeats[chosen], rows.skipped[chosen]
        spellings = {role: set(rows.texts[role][chosen[~skipped]].distinct()[1]) for role in rows.label_roles}
        steps = self._check_limits(rows, spellings, chosen)

        def keys(each: Any) -> dict[str, Any]:
            by = {name: columns[f"by{i}"][each] for i, name in enumerate(settings.by)}
            return ({"by": by} if by else {}) | ({"at": columns["moment"][each]} if settings.time else {})

        if settings.score or settings.weight:
            each = np.repeat(np.arange(len(chosen), dtype=np.int32), repeats)
            truth, stand_in = columns["truth"][each], skipped[each]
            scores, weights = (
                np.where(stand_in, 1.0, np.concatenate(columns[role])) if role in columns else None
                for role in ("score", "weight")
            )
            # Scores go first: the matrix refuses no row that they take, so both count it or neither does.
            if settings.score:
                halves(self.state)[-1].update_many(truth, scores, weights, **keys(each))
        if settings.pred and settings.weight:
            halves(self.state)[0].update_many(truth, columns["pred"][each], weights, **keys(each))
        elif settings.pred:
            halves(self.state)[0]._add_repeated(
                columns["truth"], columns["pred"], repeats, **keys(slice(None))
            )
        self._steps |= steps
        for role, texts in spellings.items():
            self._spellings[role] |= texts
        if settings.pred:
            self.counted(columns["truth"][~skipped], columns["pred"][~skipped])

    def _check_limits(self, rows: Rows, spellings: dict[str, set[str]], chosen: Any) -> set[tuple[Any, ...]]:
        """Returns the new pairs of a step and a slice."""
        for role, texts in spellings.items():
            if len(self._spellings[role]) + len(texts - self._spellings[role]) > MOST_LABELS:
                name = quoted(self.settings.columns[role])
                raise ValueError(f"{name} has more than {MOST_LABELS:,} classes. Is it a column of ids?")
        if not self.settings.time or self.settings.window:
            return set()
        slices = [rows.texts[f"by{i}"][chosen].tolist() for i in range(len(self.settings.by))]
        steps = set(zip(rows.groups["step"][chosen].tolist(), *slices, strict=True)) - self._steps
        if len(self._steps) + len(steps) > MOST_GROUPS:
            raise ValueError(
                f"there are more than {MOST_GROUPS:,} steps times slices; give a longer --every."
            )
        return steps

    def left_out(self) -> list[str]:
        return [f"{counted(rows, 'row')} {remark}." for remark, rows in sorted(self.remarks.items())]

    def doubts(self) -> Iterator[str]:
        """What looks like a slip, although it can be read."""
        truths, predicted = self._spellings.values()
        if self.settings.text_labels:
            return
        spellings = sorted(truths | predicted)
        if not self.as_text:
            if padded := [text for text in spellings if len(text) > 1 and text[0] == "0" and text.isdigit()]:
                yield f"Labels like {quoted(padded[0])} were read as numbers. For codes, use --text-labels."
            return
        words = list(filter(spelling.is_text, spellings))
        if words and 2 * len(words) <= len(spellings):
            yield f"All labels were read as text, because of {listed(words)}. --missing skips such rows."
        labels = sorted({text.lower() for text in spellings}) if self.settings.ignore_case else spellings
        if remark := spelling.remark_on_alike(labels):
            yield remark
        elif predicted and {*map(str.lower, truths)}.isdisjoint(map(str.lower, predicted)):
            examples = [listed(sorted(labels), 3) for labels in (predicted, truths)]
            yield f"No predicted label ({examples[0]}) is a true one ({examples[1]})."
