"""What a monitor needs to know of its template, and which other templates may take its place."""

import json
from typing import Any

from .._alarms.blocks import EARLIEST, LATEST
from .._counters.predictions import Predictions
from .._counters.two_models import TwoModels
from .._errors import Refusal, quoted
from .._inputs.labels import NO_ANSWER
from .._inputs.readers import LABEL, SCORE
from .._inputs.times import DAY
from .._state.accumulator import Accumulator
from .._state.description import TimeAxis
from .._state.saved import from_dict
from .._state.seam import describe, seam
from .ledger import Ledger

_LEAP = 2 * DAY
_USUAL_WAIT = 30 * DAY
_first_value = json.JSONDecoder().raw_decode


class Shape:
    """A prediction is the value of the template's one column besides y_true, or the list of several."""

    def __init__(self, template: Accumulator) -> None:
        self.template, self.description = template, (description := describe(template))
        self.names, self.timed = description.slice_names, description.timed
        self.columns = [name for name in description.columns if name != "y_true"]
        self.max_future = description.max_future if self.timed else DAY
        self.window = next((window for window in description.windows if window.span is not None), None)
        length = None if self.window is None else self.window.length
        self.usual_wait = max(_USUAL_WAIT, length or 0)
        # A clock that is believed at once must not be able to empty a window.
        self.leap = _LEAP if length is None else min(_LEAP, length // 2)
        # What counts every prediction: a Predictions of the columns that one takes, or two models' pairs.
        self.predictions: Accumulator | None = None
        self.served_columns = [name for name in self.columns if description.columns[name] in (LABEL, SCORE)]
        if self.served_columns:
            leaf = Predictions(pos_label=description.pos_label, missing=description.missing)
            self.predictions = seam(template).around(leaf)
        self._compares = isinstance(seam(template).template(), TwoModels)
        self.served = template if self._compares else self.predictions
        spelling = seam(template).counts().store.layout.unanswered
        self._unanswered = NO_ANSWER if spelling is None else spelling
        self._unanswered_json = json.dumps(self._unanswered)
        self._has_y_pred, self._has_several = "y_pred" in self.columns, len(self.columns) > 1

    def values(self, prediction: Any) -> dict[str, Any]:
        """By the names of the columns."""
        return dict(zip(self.columns, prediction if self._has_several else [prediction], strict=True))

    def y_pred(self, prediction: str) -> str:
        """The JSON of the predicted label alone, from that of a prediction."""
        if self._has_several:
            return prediction[1 : _first_value(prediction, 1)[1]]
        return prediction if self._has_y_pred else "null"

    def as_served(self, prediction: str, y_pred: str) -> str:
        """The JSON that `served` counts: a prediction, and for two models any label that fits as a truth."""
        if self._compares and not self._has_y_pred:
            return f"{prediction},{json.dumps(self.description.scored_label)}"
        if self._compares:
            answers = (label for label in (json.loads(y_pred) or {}).values() if label != self._unanswered)
            return f"{prediction},{json.dumps(next(answers, None))}"
        if y_pred == self._unanswered_json:  # A Predictions has no spelling of its own for no answer.
            return prediction.replace(y_pred, json.dumps(NO_ANSWER), 1)
        return prediction

    def latest(self, now: int, ledger: Ledger) -> int:
        """A row with a later time came from a clock that ran ahead, and must not move a window there."""
        return ledger.latest(now, self.max_future) if self.timed else LATEST

    def is_far_ahead(self, newest: int, now: int) -> bool:
        """Whether counts that end at this time would hold a window in the future."""
        return self.timed and newest > now + max(self.max_future, self.leap)

    def oldest_kept(self, newest: int) -> int:
        """The first time inside the window, if its newest row is at this time."""
        oldest = None if self.window is None or newest == EARLIEST else self.window.oldest_kept(newest)
        return EARLIEST if oldest is None else oldest


def check_template(template: object) -> None:
    if not isinstance(template, Accumulator) or (description := describe(template)).keeps_rows:
        raise TypeError(
            f"template is {quoted(template)}; give one that merges, such as ConfusionMatrix(). "
            "Labels come in no order, so use a TimeWindow in place of a Rolling."
        )
    if "y_true" not in description.columns:
        raise TypeError(
            f"A {description.leaf_kind} takes no true labels; give a template that does, such as "
            "Evaluation(), and read monitor.predictions()."
        )
    if "cluster" in description.columns:
        raise TypeError("A monitor keeps no clusters; give the template without Clustered.")


def is_wider(given: Accumulator, stored: Accumulator, shown: str) -> bool:
    """Whether it has a longer span or a higher max_slices. Any other difference is refused."""
    widened = ours = stored.to_dict()
    theirs = given.to_dict()
    for old, new in zip(describe(stored).axes, describe(given).axes, strict=False):
        if ours["kind"] != theirs["kind"]:
            break
        ours, theirs = ours["settings"], theirs["settings"]
        if not isinstance(old, TimeAxis):
            ours["max_slices"] = max(old.most, new.most)
        elif ours["step"] == theirs["step"] and (new.span is None or new.span > (old.span or new.span)):
            ours["span"] = theirs["span"]
        ours, theirs = ours["template"], theirs["template"]
    if widened == given.to_dict():
        return widened != stored.to_dict()
    difference = "Their settings differ"
    try:
        from_dict(widened).merge(given)
    except Refusal as refusal:
        difference = refusal.cause
    raise ValueError(
        f"{shown} was made with another template. {difference}; give the same template, or start a new "
        "monitor. Only span and max_slices may change, by growing."
    )
