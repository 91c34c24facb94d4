"""A monitor's stored alarms, and how joined rows are given to them."""

import json
import logging
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import Any

from .._errors import quoted
from .._inputs.times import duration_text
from .._state.accumulator import Accumulator
from .._state.saved import State, from_dict
from .alarm import Alarm, matrix_of
from .evidence import Trials
from .pile import kind_of, lenient, pile_of, stray_kinds
from .shape import Shape


def check_alarms(alarms: Mapping[str, Alarm], template: Accumulator, mature_after: int | None) -> None:
    if not isinstance(alarms, Mapping) or not all(
        isinstance(name, str) and isinstance(alarm, Alarm) for name, alarm in alarms.items()
    ):
        raise TypeError(f'alarms is {quoted(alarms)}; give them by name, as in {{"recall": Alarm(...)}}.')
    if alarms and mature_after is None:
        raise ValueError('Alarms need mature_after, the time within which most labels come, such as "3d".')
    for name, alarm in alarms.items():
        alarm._check_can_watch(template)
        if objection := alarm._objection(template._leaf.empty()):
            raise ValueError(f"The alarm {quoted(name)} could never fire. {objection}")


def check_maturity(mature_after: int | None, max_wait: int | None) -> None:
    if mature_after is not None and max_wait is not None and mature_after >= max_wait:
        raise ValueError(
            f"mature_after ({duration_text(mature_after)}) is not shorter than max_wait "
            f"({duration_text(max_wait)}), so ids would be dropped before labels are due; raise max_wait."
        )


def new_alarms(given: Mapping[str, Alarm], stored: Mapping[str, State]) -> dict[str, State]:
    """The states of those that are not stored yet. The others resume, and so must have their settings."""
    for name in given.keys() & stored.keys():
        for setting in given[name]._settings() | stored[name]["settings"]:
            new, old = given[name]._settings().get(setting), stored[name]["settings"].get(setting)
            if new != old:
                raise ValueError(
                    f"The alarm {quoted(name)} is stored with {setting}={quoted(old)}, not {quoted(new)}; "
                    "give the same settings, or give this one a new name."
                )
    return {name: alarm.to_dict() for name, alarm in given.items() if name not in stored}


def fed(
    stored: Mapping[str, State], rows: Sequence[Sequence[Any]], shape: Shape, sizes: Mapping[str, int]
) -> dict[str, Alarm]:
    """The alarms after these rows: a time, and the JSON of the keys, the prediction and the label."""
    alarms: dict[str, Alarm] = {name: from_dict(state) for name, state in stored.items()}
    if rows and (strays := stray_kinds(sizes, shape.template._leaf)):
        rows = [row for row in rows if kind_of(pile_of(0, row[3], row[2])) not in strays]
    in_order = sorted(rows, key=itemgetter(0))
    for name, alarm in alarms.items():
        _feed(name, alarm, in_order, shape)
    return alarms


def _feed(name: str, alarm: Alarm, rows: Sequence[Sequence[Any]], shape: Shape) -> None:
    places = [shape.template._slice_names.index(by) for by in alarm._slice_names]
    blank = matrix_of(lenient(shape.template._leaf))

    @cache
    def key_of(keys: str) -> tuple[Any, ...]:
        return tuple(json.loads(keys)[place] for place in places)

    @cache
    def trial_of(label: str, y_pred: Any) -> tuple[int, int]:
        row = blank.empty()
        try:
            row.update(json.loads(label), y_pred)
            try:
                positive = alarm._admit_matrix(row)
            except (ValueError, Warning):
                # The earlier labels may be the strays, and must not bar all the rest.
                alarm._labels.clear()
                positive = alarm._admit_matrix(row)
            return alarm._split(row, positive)
        except (ValueError, Warning) as error:  # A write must not fail for one row.
            logging.getLogger("stream_metrics").error("The alarm %r passes over some rows: %s", name, error)
            return 0, 0

    for _, block in groupby(rows, itemgetter(0)):
        trials = Trials()
        for _, keys, prediction, label in block:
            trials.add(key_of(keys), *trial_of(label, shape.values(json.loads(prediction))["y_pred"]))
        alarm._evidence.weigh(trials)
