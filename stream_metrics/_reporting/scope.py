"""Which of a state's rows a verdict rests on, and how far their labels can be taken at their word."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._counters.maturity import first_young_step, holds_mature_steps, judged_before
from .._counters.partial import Labelling, outputs_of
from .._counters.partial_readings import PartialReadings
from .._inputs.labels import Label
from .._inputs.times import duration_text
from .._state.accumulator import Accumulator
from .._state.census import Census, Parts
from .._state.still import Histograms
from .context import Context
from .view import View, is_dated


class Scope:
    """Reports, gates and the exporter all read a state through this, and so say the same of it.

    Attributes:
        everything: All the steps, for drawing them.
        judged: The rows that the headline, the slices and the search for changes cover: the mature steps.
        served: A monitor's predictions, whether or not their truth has come. See `outputs_of`.
        provisional: The start of the first step that is not mature, if `mature_after` applies.
        all_young: No step is mature yet, so `judged` is everything, and no verdict may rest on it.
        labelling: Which of the judged rows got a label; None if all did.
        uneven: Why the judged rows have two readings, and what would settle it; empty if they have one.
    """

    def __init__(self, state: Accumulator, pos_label: Label | None, context: Context) -> None:
        self._state, self._context = state, context
        # The states of a monitor's reading never change.
        histograms: Histograms = "copy" if context.predicted is None else "share"
        self.everything = self.judged = Census(state, pos_label, histograms)
        self.served = None if context.served is None else outputs_of(context.served, state, pos_label)
        window, wait = self.everything.window, context.mature_after
        young = first_young_step(self.everything, wait, context.matured)
        self.provisional = window.start_of(young) if window and young is not None else None
        labelling = self.labelling = self._labelling(context)
        if (end := judged_before(self.everything, young)) is not None:
            self.judged, self.labelling = self.everything.before(end), labelling and labelling.before(end)
        self.all_young = young is not None and end is None
        self.uneven = self.labelling.doubt() if self.labelling else ""
        if labelling and self.labelling:
            for census, own in {self.everything: labelling, self.judged: self.labelling}.items():
                census.whole = PartialReadings(census, own, bool(self.uneven))
        self.notes: list[str] = []
        if wait and self.judged.whole.rows and not holds_mature_steps(window, wait):
            self.notes.append(
                f"With {'a window too short' if window else 'no window'} to hold mature steps, these metrics "
                "cover all the rows that have a label, also those younger than mature_after "
                f"({duration_text(wait)})."
            )

    def narrowed(self, view: View) -> "Scope":
        states = {name: getattr(self._context, name) for name in ("labelled", "predicted", "unlabelled")}
        chosen: dict[str, Any] = {name: view.of(state) for name, state in states.items() if state is not None}
        return Scope(view.of(self._state), self.judged.whole.positive, replace(self._context, **chosen))

    def _labelling(self, context: Context) -> Labelling | None:
        labelled, predicted, unlabelled = (
            None if state is None else outputs_of(state, self._state)
            for state in (context.labelled, None if self.served else context.predicted, context.unlabelled)
        )
        found = Labelling.of(labelled or self.everything, self.served or predicted, unlabelled)
        return found and found._replace(is_dated=is_dated(context.coverage))


def withheld_in(parts: Parts, name: str) -> NDArray[np.bool_]:
    """For each part, whether its labelled rows have a value that they do not prove."""
    lacks_value = np.isnan(parts.metrics([name])[name])
    if not (isinstance(parts.whole, PartialReadings) and lacks_value.any()):
        return np.zeros(len(parts), bool)
    return np.asarray(lacks_value & ~np.isnan(parts.whole.inner.values_in(parts, [name])[0]))
