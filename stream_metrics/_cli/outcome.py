"""How a command ends: its record is shown, saved and put through the gate."""

import io
import math
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import typer

from .._logs.spelling import positive
from .._reporting.context import Context
from .._state.files import write_state
from .._state.record import Record
from . import gate
from .loading import read_reference
from .saving import check_replaceable
from .terminal import NOT_MET, note
from .text_labels import has_text_labels

if TYPE_CHECKING:
    from .._reporting.change import Change
    from .._reporting.summary import Summary


class Outcome:
    """It is made before any row is read, so that a bad option wastes no work."""

    def __init__(
        self,
        format: str,
        require: Sequence[str] | None = None,
        cost_fp: float | None = None,
        cost_fn: float | None = None,
        reference: str | None = None,
        assume: str | None = None,
        unanswered: str | None = None,
    ) -> None:
        self._format, self._rules, self._costs = format, gate.rules_of(require), _costs(cost_fp, cost_fn)
        self._reference, self._assume = read_reference(reference, assume), assume
        self._kept, self._excuses = [reference] if reference else [], unanswered == "skip"
        self._save: str | None = None

    def save_to(self, path: str | None, logs: Sequence[str]) -> None:
        """`logs` are all the files that the rows will come from."""
        if path is not None:
            check_replaceable("--save", path, [*logs, *self._kept])
        self._save = path

    def context(self, record: Record, **known: Any) -> Context:
        return Context.of(self._excused(record), reference=self._reference, assume=self._assume, **known)

    def conclude(
        self,
        record: Record,
        pos_label: str | None,
        sources: Sequence[str],
        columns: Mapping[str, Sequence[str]] | None = None,
        **known: Any,
    ) -> None:
        """`known` has any other fields of the report's context."""
        from .._reporting.summary import Summary

        sources = ["standard input" if source == "-" else source for source in sources]
        context = self.context(record, sources=sources, columns=columns or {}, **known)
        label = positive(pos_label, has_text_labels(record.state))
        # One slice may well lack the positive class.
        summary = Summary(record.state, label, self._costs, strict=not context.view, context=context)
        failures = gate.failures(self._rules, summary)
        if self._save is not None:
            write_state(self._excused(record).to_dict(), self._save)
        self._end(summary, failures)

    def conclude_change(self, change: "Change") -> None:
        self._end(change, gate.failures(self._rules, change))

    def _excused(self, record: Record) -> Record:
        return replace(record, left_out=record.left_out.excusing()) if self._excuses else record

    def _end(self, report: "Summary | Change", failures: Sequence[str]) -> None:
        write(report, self._format)
        for failure in failures:
            note(f"Requirement failed: {failure}")
        if failures:
            raise typer.Exit(NOT_MET)


def write(report: "Summary | Change", format: str) -> None:
    from .._reporting.output import write_summary

    if isinstance(sys.stdout, io.TextIOWrapper) and format != "text":
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        write_summary(report, format, sys.stdout)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as head, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _costs(fp: float | None, fn: float | None) -> tuple[float, float] | None:
    if fp is None and fn is None:
        return None
    if fp is None or fn is None or not (0 <= fp < math.inf and 0 <= fn < math.inf):
        raise ValueError("Give both --cost-fp and --cost-fn, each a finite number from 0 up.")
    return fp, fn
