"""The alarm of `watch`, which hears a log's rows in their order."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import stream_metrics as sm

from .._alarms.alarm import standing
from .._inputs.labels import default_positive
from .._logs.rows import Rows
from .._logs.settings import Settings
from .._reporting.safe import shown
from .model import Columns


class Guard:
    """`options` are the arguments of an Alarm."""

    def __init__(self, options: dict[str, Any], settings: Settings) -> None:
        predicts = len(settings.pred) == 1 or settings.threshold is not None or settings.score[1:]
        if not (settings.true and predicts) or settings.multilabel or settings.count or settings.cluster:
            raise ValueError(
                "--alarm needs --true and one predicted label a row, and no --count or --cluster."
            )
        if bool(settings.weight) != ("max_weight" in options):
            raise ValueError("An --alarm on rows with a --weight needs the heaviest one, as --max-weight.")
        self.options, self.alarm = options, sm.Alarm(**options)

    def hear(self, rows: Rows, columns: Columns) -> None:
        """An output that cannot be read makes a bad line, but is a miss here, or the alarm would sleep."""
        if not (chosen := np.flatnonzero(rows.counted & rows.fit | rows.garbled)).size:
            return
        if "y_pred" not in columns:
            raise ValueError("--alarm needs predicted labels, but the two --score are two models; give one.")
        truth = columns["y_true"][chosen]
        if not standing(self.alarm).trials:
            # Settled with the first rows, so that a stray third label later leaves the alarm as it is.
            given = rows.labels.positive
            positive = default_positive(set(truth.distinct()[1])) if given is None else given
            self.alarm = sm.Alarm(**self.options, pos_label=positive)
        by = {name: columns["by"][name][chosen] for name in self.options.get("by", ())}
        weights = {"w": columns["w"][chosen]} if "w" in columns else {}
        self.alarm.update_many(truth, columns["y_pred"][chosen], **weights, by=by or None)

    def news(self) -> Iterator[str]:
        """A line for each slice that has fired."""
        options = self.options
        limits = " or ".join(f"{side} {options[side]}" for side in ("below", "above") if options[side])
        for one in standing(self.alarm).slices:
            if one.fired:
                where = " and ".join(f"{name} is {shown(key)}" for name, key in one.by.items())
                news = f"ALARM: {options['metric']} is {limits}"
                yield f"{news} where {where}." if where else f"{news}."
