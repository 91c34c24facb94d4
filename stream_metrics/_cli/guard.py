"""The alarm of `watch`, which hears a log's rows in their order."""

from collections.abc import Iterator
from typing import Any

import stream_metrics as sm

from .._inputs.labels import Label, default_positive
from .._kernels.coded import Coded
from .._logs.rows import miss_label
from .._logs.settings import Settings
from .._reporting.safe import shown

_NO_CLASS = -(2**62)  # Among numbers, this stands for no answer.


class Guard:
    """`options` are the arguments of an Alarm."""

    def __init__(self, options: dict[str, Any], settings: Settings) -> None:
        if settings.weight or not (settings.true and settings.predicts):
            raise ValueError("--alarm needs --true, one predicted label a row (as --pred), and no --weight.")
        self.options, self.alarm, self._miss = options, sm.Alarm(**options), miss_label(settings)
        self._unheard: list[tuple[Any, ...]] = []

    def hear(self, truth: Coded, pred: Coded, by: dict[str, Coded]) -> None:
        names = self.alarm._slice_names
        if names or not self.alarm.fired:
            columns = (column.tolist() for column in (truth, pred, *(by[name] for name in names)))
            self._unheard += zip(*columns, strict=True)

    def weigh(self, pos_label: Label | None) -> None:
        """Row by row, since an alarm ignores the order within a batch."""
        rows, self._unheard = self._unheard, []
        if rows and not self.alarm._labels:
            # Settled with the first rows, so that a stray third label later leaves the alarm as it is.
            positive = default_positive({row[0] for row in rows}) if pos_label is None else pos_label
            self.alarm = sm.Alarm(**self.options, pos_label=positive)
        for truth, pred, *keys in rows:
            pred = _NO_CLASS if pred == self._miss and not isinstance(truth, str) else pred
            self.alarm.update(truth, pred, **({"by": keys} if keys else {}))

    def news(self) -> Iterator[str]:
        """A line for each slice that has fired."""
        options = self.options
        limits = " or ".join(f"{side} {options[side]}" for side in ("below", "above") if options[side])
        for by, fired in self.alarm._slices():
            if fired:
                where = " and ".join(f"{name} is {shown(key)}" for name, key in by.items())
                yield f"ALARM: {options['metric']} is {limits}{' where ' * bool(by)}{where}."
