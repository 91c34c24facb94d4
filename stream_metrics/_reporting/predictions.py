"""What a report says of predictions that need no labels: volume, drift and estimates."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, TypeVar

from .._analysis.drift import Drift, drift
from .._analysis.estimate import ASSUMPTIONS, CAVEAT, Estimate, estimates
from .._state.about import about
from .._state.seam import seam
from .context import Context
from .incident import changes
from .quiet import warnings_as
from .safe import amount, chance, number, shown, span
from .sections import NO_TABLE, Section, step_names
from .summary import Summary

_T = TypeVar("_T")
_ESTIMATED = ("recall", "specificity", "precision", "npv", "f1", "accuracy", "mcc", "roc_auc")


class Outputs:
    """The model's outputs in a report: a monitor's predictions, or else the reported rows themselves."""

    def __init__(self, summary: Summary) -> None:
        self.context, self._notes = summary.context, summary.notes
        served, context = self.context.served, Context(view=self.context.view, is_live=self.context.is_live)
        self.summary = (
            summary if served is None else Summary(served, summary.pos_label, strict=False, context=context)
        )

    @cached_property
    def drift(self) -> Drift | None:
        return None if self.context.reference is None else self._call(drift)

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        if not self.context.assume or not self.summary.rows:
            return {}
        names = _ESTIMATED if self.summary.labels else ["roc_auc"]  # Scores alone fill no matrix.
        return self._call(partial(estimates, metrics=names, assume=self.context.assume))

    @property
    def caveat(self) -> str:
        assume = self.context.assume or ""
        return f"The assumption is {assume}: that {ASSUMPTIONS[assume]}. {CAVEAT}"

    @cached_property
    def drift_by_step(self) -> list[Drift]:
        """From the reference or, without one, from all the steps before."""
        found, past = [], self.summary.whole.leaf.empty()
        reference: Any = self.context.reference
        reference = past if reference is None else reference.pooled()
        with warnings_as([]):
            for place in range(len(self.summary.steps)):
                leaf = self.summary.steps.reading(place).leaf
                found.append(drift(reference, leaf) if reference.n and leaf.n else Drift(*[math.nan] * 3))
                seam(past).absorb(leaf, checked=False)
        return found

    def _call(self, function: Callable[[Any, Any], _T]) -> _T:
        try:
            with warnings_as(self._notes):
                return function(self.context.reference, self.summary.whole.leaf)
        except TypeError as error:  # The states came from files, so their kinds are input.
            raise ValueError(str(error)) from None


def tables(outputs: Outputs, most: int) -> list[Section]:
    # Where the reported rows are the predictions, their changes are among their slices.
    moved = [] if outputs.context.served is None else [changes(outputs.summary, most)]
    return [*moved, _volume(outputs, most), _drift(outputs), _estimates(outputs), _steps(outputs, most)]


def _volume(outputs: Outputs, most: int) -> Section:
    count = outputs.summary.whole.volume
    counts = sorted(count().items(), key=lambda pair: -pair[1]) if count else []
    total = sum(weight for _, weight in counts)
    rows = [[shown(label), amount(weight), f"{weight / total:.1%}"] for label, weight in counts[:most]]
    note = f"The {most} commonest of {len(counts):,}." if len(counts) > most else ""
    return Section("Predicted classes", ["Class", "Count", "Share"], rows, note)


def _drift(outputs: Outputs) -> Section:
    if not (found := outputs.drift):
        return NO_TABLE
    if math.isnan(found.p):
        note = "Only unweighted rows on both sides can tell whether the outputs have moved beyond chance."
    elif found.p < 0.05:
        note = "The outputs have moved by more than chance; that alone does not say that the model is worse."
    else:
        note = "These rows show no move in the outputs beyond chance."
    rows = [["Population stability index (PSI)", number(found.psi)]]
    if not math.isnan(found.ks):
        rows.append(["Widest gap between the scores (KS)", number(found.ks)])
    rows.append(["p-value", chance(found.p)])
    return Section("Drift from the reference", ["Measure", "Value"], rows, note)


def _estimates(outputs: Outputs) -> Section:
    rows = [
        [about(name).title, number(found.value), span((found.low, found.high))]
        for name, found in outputs.estimates.items()
    ]
    header = ["Metric", "Estimate", "95% interval"]
    return Section("Estimated, not measured", header, rows, outputs.caveat if rows else "")


def _steps(outputs: Outputs, most: int) -> Section:
    summary = outputs.summary
    if not (summary.whole.volume and summary.steps):
        return NO_TABLE
    steps = summary.steps[range(len(summary.steps))[-most:]]
    values, rows = steps.metrics(summary.headline).values(), []
    for place, (name, moved) in enumerate(zip(step_names(steps), outputs.drift_by_step[-most:], strict=True)):
        row = [name, f"{steps.rows[place]:,}", *(number(column[place].item()) for column in values)]
        rows.append(row + (["", ""] if math.isnan(moved.psi) else [number(moved.psi), chance(moved.p)]))
    header = [f"From ({summary.zone})", "Predictions", *(about(name).title for name in summary.headline)]
    past = "all the steps before it" if outputs.context.reference is None else "the reference"
    note = f"The last {most} of {len(summary.steps):,} steps. " if len(summary.steps) > most else ""
    note += f"Drift sets each step against {past}. Judge by p, which is under 0.05 in one quiet step of 20."
    return Section("Predictions over time", [*header, "Drift (PSI)", "p-value"], rows, note)
