"""Blocks become counts. Every row is counted, skipped with a reason, or refused with its line."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import quoted
from .._logs import spelling
from .._logs.blocks import Block
from .._logs.layouts import Faults
from .._logs.query import Groups
from .._logs.rows import Rows
from .._logs.settings import Settings, kind
from .._reporting.safe import counted
from .doubts import ScoreOrder, about_labels, about_slices
from .kinds import model_for
from .models import Taken
from .states import with_text_labels
from .terminal import explained

MOST_LABELS = 200_000
MOST_GROUPS = 100_000


class FoundText(Exception):
    """A label is no number, so those that were counted as numbers must be read again as text."""


class LogCounter:
    """As `report` counts; `watch` overrides the four methods that follow the constructor."""

    def __init__(self, settings: Settings, as_text: bool = False) -> None:
        self.settings, self.model = settings, model_for(settings)
        self.as_text = as_text or self.model.starts_as_text()
        self.state = self.model.empty(self.as_text)
        self.remarks: Counter[str] = Counter()
        self.skipped_for_no_answer = 0
        self._spellings: dict[str, set[str]] = {"truth": set(), "pred": set()}
        self._keys: dict[str, set[str]] = {role: set() for role in settings.roles("by")}
        self._steps: set[tuple[Any, ...]] = set()
        self._order = ScoreOrder(settings)

    def refuse(self, message: str) -> None:
        raise ValueError(message)

    def needs_text(self, rows: Rows) -> bool:
        """Whether to take the labels as text from here on, asked while they are still numbers."""
        found = rows.with_text().any()
        if found and (any(self._spellings.values()) or self.remarks):
            raise FoundText
        return bool(found)

    def apply(self, add: Callable[[Any], None]) -> None:
        """`add` counts some rows into the state that it is given, all or none."""
        add(self.state)

    def counted(self, taken: Taken) -> None:
        """Called with the rows that were just counted."""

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
        rows = self.model.reader(groups, self.settings, self.as_text)
        if not self.as_text and self.model.may_be_text and self.needs_text(rows):
            self.as_text, self.state = True, with_text_labels(self.state)
            rows = self.model.reader(groups, self.settings, self.as_text)
        columns = rows.convert()
        self.state = self.model.prepared(self.state, rows)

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
                self._update(Taken(rows, columns, chosen))
            except ValueError as error:
                if block is None or len(chosen) == 1:
                    refuse(groups["line"][chosen[0]], explained(error))
                else:
                    pending += reversed(np.array_split(chosen, 2))
        self.remarks.update(rows.remarks)
        self.skipped_for_no_answer += rows.skipped_for_no_answer

    def _update(self, taken: Taken) -> None:
        """Count these groups, all or none."""
        rows, chosen = taken.rows, taken.chosen
        spellings = {role: set(rows.spellings(role, chosen)) for role in rows.label_roles}
        self._check_classes(spellings)
        steps = self._new_steps(rows, chosen)
        self.apply(lambda state: self.model.count(state, taken))
        self._steps |= steps
        for role, texts in spellings.items():
            self._spellings[kind(role)] |= texts
        for role, keys in self._keys.items():
            keys.update(rows.texts[role][chosen].distinct()[1] if len(keys) < MOST_LABELS else ())
        self._order.see(taken)
        self.counted(taken)

    def _check_classes(self, spellings: dict[str, set[str]]) -> None:
        for role, texts in spellings.items():
            known = self._spellings[kind(role)]
            if len(known) + len(texts - known) > MOST_LABELS:
                name = quoted(self.settings.columns[role])
                raise ValueError(f"{name} has more than {MOST_LABELS:,} classes. Is it a column of ids?")

    def _new_steps(self, rows: Rows, chosen: NDArray[np.intp]) -> set[tuple[Any, ...]]:
        """The new pairs of a step and a slice."""
        if not self.settings.time or self.settings.window:
            return set()
        slices = [rows.texts[role][chosen].tolist() for role in self._keys]
        numbers = self.settings.steps.numbers(rows.micros[chosen]).tolist()
        steps = set(zip(numbers, *slices, strict=True)) - self._steps
        if len(self._steps) + len(steps) > MOST_GROUPS:
            raise ValueError(
                f"there are more than {MOST_GROUPS:,} steps times slices; give a longer --every."
            )
        return steps

    def left_out(self) -> list[str]:
        notes = [f"{counted(rows, 'row')} {remark}." for remark, rows in sorted(self.remarks.items())]
        settings = self.settings
        if self.skipped_for_no_answer and not settings.unanswered and (settings.pred or settings.predicts):
            notes.append(
                f"The metrics leave out {counted(self.skipped_for_no_answer, 'row')} that the model did not "
                "answer. To count such rows as misses, pass --unanswered wrong."
            )
        return notes

    def doubts(self) -> Iterator[str]:
        """What looks like a slip, although it can be read."""
        truths, predicted = self._spellings.values()
        yield from about_labels(truths, predicted, self.settings, self.as_text)
        yield from about_slices({self.settings.columns[role]: keys for role, keys in self._keys.items()})
        labels = {spelling.named(text, self.as_text, self.settings.ignore_case) for text in truths}
        yield from self.model.doubts(self.state, labels)
        yield from self._order.doubts()
