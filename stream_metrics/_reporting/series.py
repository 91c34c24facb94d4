"""A source's counts and metrics as Prometheus series: each a name, its labels and a value."""

import math
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

from .._formulas.metric import METRICS
from .._groups.window import TimeWindow
from .._inputs.labels import Label
from .._inputs.times import SECOND, to_micros
from .._kernels.fixed_point import from_units
from .._monitoring.alarm import Alarm
from .._state.about import DIFFERENCE, about
from .._state.accumulator import Accumulator
from .._state.leaf import Leaf
from .._state.readings import Readings
from .summary import pool

Labels = dict[str, str]
Sample = tuple[str, Labels, float]
Slices = list[tuple[Labels, Leaf]]

_MOST_SERIES = 500_000  # for one model
_CELLS = ("true_positives", "false_positives", "false_negatives", "true_negatives")
COUNTS = {
    "rows": "Rows counted.",
    "skipped_rows": "Rows left out for a missing label.",
    "predictions": "The predictions of a class, with or without a label, by weight.",
    **{cell: f"The {cell.replace('_', ' ')} of a class against the rest, by weight." for cell in _CELLS},
}
HELP = COUNTS | {
    "up": "1 if the model's source could be read, 0 if that failed.",
    "alarm_fired": "1 if the alarm has fired.",
    "alarm_blind": "1 if a monitor's alarm cannot judge its rows, for want of a positive class.",
    "newest_prediction_step_end_timestamp_seconds": "When a monitor's newest step with predictions ends.",
    "newest_step_end_timestamp_seconds": "When the window's newest step with rows ends; 0 if it has none.",
    "coverage": "A Monitor's predictions and labels, by what became of them.",
    "positive_class": "1 for the positive class and 0 for the others; absent where there is none.",
    "difference": "The second candidate's metric minus the first's, on the same rows.",
    "difference_low": "The lower end of the difference's 95% interval.",
    "difference_high": "The upper end of the difference's 95% interval.",
}


def help_for(name: str) -> str:
    return HELP.get(name) or f"{about(name).title}. {about(name).meaning}".strip()


def slices_of(accumulator: Accumulator) -> Slices:
    """Steps are pooled, and so are keys that read alike, such as 1 and "1", or their series would clash."""
    names = label_names(accumulator._slice_names)
    found: dict[tuple[str, ...], list[Leaf]] = {} if names else {(): [accumulator._leaf.empty()]}
    for (by, _), leaf in accumulator._leaves(steps=False):
        found.setdefault(tuple(text(by[name]) for name in accumulator._slice_names), []).append(leaf)
    return [(dict(zip(names, key, strict=True)), pool(leaves)) for key, leaves in found.items()]


def sizes(slices: Slices) -> Iterator[Sample]:
    for labels, leaf in slices:
        yield "rows", labels, leaf.n
        yield "skipped_rows", labels, leaf.skipped


def newest_step_end(accumulator: Accumulator) -> float | None:
    """In seconds since 1970. It is 0 for a window without rows, and None without a window."""
    window = window_of(accumulator)
    starts = [to_micros(start) for (_, start), _ in accumulator._leaves(slices=False) if start]
    return None if window is None else window._step_start(max(starts), later=1) / SECOND if starts else 0


def window_of(accumulator: Accumulator) -> TimeWindow[Any] | None:
    return next((layer for layer in layers(accumulator) if isinstance(layer, TimeWindow)), None)


def layers(accumulator: Accumulator) -> Iterator[Accumulator]:
    """The accumulator and each template within it."""
    yield accumulator
    if (template := accumulator._settings().get("template")) is not None:
        yield from layers(template)


def offered(accumulator: Accumulator, name: str) -> bool:
    whole = accumulator._leaf._readings(accumulator._leaf.empty())
    return any(reading.offers(name) for reading in (whole, *(whole.models or {}).values()))


def values(whole: Readings, slices: Slices, wanted: Collection[str] | None) -> Iterator[Sample]:
    model, classes = next(iter(whole.models.values())) if whole.models else whole, _classes(whole)
    names = model.plain_names() if wanted is None else list(filter(model.offers, wanted))
    per_class = [name for name in names if model.against_rest and name in METRICS and METRICS[name].per_class]
    overall = [name for name in names if name not in per_class]
    each = (len(overall) + len(classes) * (4 + len(per_class))) * len(whole.models or [whole])
    if (count := len(slices) * each) > _MOST_SERIES:
        raise ValueError(
            f"{count:,} series pass the limit of {_MOST_SERIES:,}; export fewer slices or metrics."
        )
    for label in classes if model.against_rest and model.positive is not None else ():
        yield "positive_class", {"class": text(label)}, label == model.positive
    for labels, leaf in slices:
        part = whole.of_part(leaf)
        yield from volume(part, labels, classes)
        if not part.models:
            yield from _of_model(part, labels, classes, overall, per_class)
            continue
        for name in filter(whole.offers, whole.plain_names() if wanted is None else wanted):
            yield name, labels, part.value(name)
        for name, reading in part.models.items():
            yield from _of_model(reading, _with(labels, "candidate", name), classes, overall, per_class)
        for name in model.headline() if wanted is None else names:
            if name in overall or model.positive is not None:
                for end, value in zip(
                    ("", "_low", "_high"), part.with_ends(f"{DIFFERENCE}.{name}"), strict=True
                ):
                    yield DIFFERENCE + end, _with(labels, "metric", name), value


def _of_model(
    reading: Readings, labels: Labels, classes: list[Label], overall: list[str], per_class: list[str]
) -> Iterator[Sample]:
    for name in overall:
        value = math.nan
        with suppress(ValueError):  # Such as the log loss of scores that are not probabilities.
            value = reading.value(name)
        yield name, labels, value
    if against_rest := reading.against_rest:
        for label in classes:
            counts, of_class = against_rest(label), labels | {"class": text(label)}
            for cell, units in zip(_CELLS, counts, strict=True):
                yield cell, of_class, from_units(units)
            for name in per_class:
                yield name, of_class, METRICS[name].value(*counts)


def volume(reading: Readings, labels: Labels, classes: list[Label]) -> Iterator[Sample]:
    if reading.volume:
        counts = reading.volume()
        for label in classes:
            yield "predictions", labels | {"class": text(label)}, counts.get(label, 0)
        if not classes:  # Scores alone.
            yield "predictions", labels | {"class": ""}, reading.leaf.n


def of_served(served: Accumulator) -> Iterator[Sample]:
    """A monitor's predictions, whose other series would pass for those of its labelled rows."""
    pooled = served._pooled()
    whole = pooled._readings(pooled)
    classes = _classes(whole)
    if (end := newest_step_end(served)) is not None:
        yield "newest_prediction_step_end_timestamp_seconds", {}, end
    for labels, leaf in slices_of(served):
        yield from volume(whole.of_part(leaf), labels, classes)


def of_alarm(alarm: Alarm, name: str | None = None) -> Iterator[Sample]:
    names = label_names(alarm._slice_names)
    fired: dict[tuple[str, ...], bool] = {}
    for by, has_fired in alarm._slices():
        key = tuple(map(text, by.values()))
        fired[key] = fired.get(key, False) or has_fired
    for key, has_fired in fired.items():
        labels = dict(zip(names, key, strict=True))
        yield "alarm_fired", labels if name is None else _with(labels, "alarm", name), has_fired


def _classes(whole: Readings) -> list[Label]:
    """Every slice exports every class, and the positive one even unseen, so that true negatives add up."""
    if not (whole.against_rest or whole.models or whole.volume):
        return []
    labels = whole.labels
    # Without rows, the default positive label is a guess: the labels may turn out to be text.
    if whole.positive is not None and (labels or whole.leaf._pos_label is not None):
        labels = [whole.positive, *labels]
    return list({text(label): label for label in labels}.values())


def _with(labels: Labels, name: str, value: str) -> Labels:
    """A slice that has this name makes way."""
    return {f"by_{key}" if key == name else key: held for key, held in labels.items()} | {name: text(value)}


def label_names(slice_names: Iterable[str]) -> list[str]:
    taken = {"model": "the model's name", "class": "the class"}
    for name in slice_names:
        # Label names start with no digit, and those that start with two underscores are Prometheus's own.
        valid = re.sub(r"^(_+|(?=[0-9])|$)", "_", re.sub(r"[^a-zA-Z0-9_]", "_", name))
        if valid in taken:
            raise ValueError(
                f"The slice name {name!r} and {taken[valid]} would both be the label {valid!r}; rename it."
            )
        taken[valid] = repr(name)
    return list(taken)[2:]


def text(value: Label | None) -> str:
    # A lone surrogate has no UTF-8 form, and would fail the whole scrape.
    return "" if value is None else str(value).encode(errors="backslashreplace").decode()
