"""A source's counts and metrics as Prometheus series."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from .._alarms.verdict import Standing, Verdict
from .._formulas.metric import METRICS
from .._inputs.labels import Label
from .._state.about import DIFFERENCE, about
from .._state.census import Census, Parts
from .._state.readings import Readings
from .._state.seam import describe
from .scope import Scope

Labels = dict[str, str]


class Series(NamedTuple):
    """Some series of one name: the labels and the value of each."""

    name: str
    labels: Sequence[Labels]
    values: Iterable[float]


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
    "alarm_blind": "1 if a monitor's alarm cannot judge its rows.",
    "status": "1 for the status that a monitor with alarms has, and 0 for the other two.",
    "doubts": "The reasons why a monitor's alarms may not see a failure. Its report names them.",
    "labels_uneven": "1 if the labels are no fair sample, so that some metrics are withheld as NaN.",
    "provisional": "1 if a monitor has no mature step yet, so that its metrics are of younger rows.",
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


def one(name: str, value: float, **labels: str) -> Series:
    return Series(name, [labels], [value])


def offered(whole: Readings, name: str) -> bool:
    return any(reading.offers(name) for reading in (whole, *(whole.models or {}).values()))


def of_scope(scope: Scope, wanted: Collection[str] | None, cumulative: bool) -> Iterator[Series]:
    """Counters take in the young steps too, or they would fall when the first step matures."""
    whole, slices = scope.judged.whole, _Slices(scope.judged)
    counted = _Slices(scope.everything) if cumulative and scope.everything is not scope.judged else slices
    models, classes = whole.core.models or {"": whole}, _classes(scope.everything.whole)
    model = next(iter(models.values()))
    names = model.plain_names() if wanted is None else list(filter(model.offers, wanted))
    per_class = [name for name in names if model.classes_in and name in METRICS and METRICS[name].per_class]
    overall = [name for name in names if name not in per_class]
    each = (len(overall) + len(classes) * (4 + len(per_class))) * len(models)
    if (count := len(slices.labels) * each) > _MOST_SERIES:
        raise ValueError(
            f"{count:,} series pass the limit of {_MOST_SERIES:,}; export fewer slices or metrics."
        )
    yield Series("rows", counted.labels, counted.parts.rows.tolist())
    yield Series("skipped_rows", counted.labels, counted.parts.skipped.tolist())
    if (end := scope.everything.newest_step_end) is not None:
        yield one("newest_step_end_timestamp_seconds", end)
    for label in classes if model.classes_in and model.positive is not None else ():
        yield one("positive_class", label == model.positive, **{"class": text(label)})
    yield from _volume(counted, classes)
    for owner, reading in models.items():
        prefix, labels = f"{owner}." if owner else "", slices.of(owner)
        for name, values in zip(
            overall, slices.parts.metrics([prefix + n for n in overall]).values(), strict=True
        ):
            yield Series(name, labels, values.tolist())
        if reading.classes_in and classes:
            by_class = _by_class(counted.of(owner), classes)
            for cell, weights in zip(_CELLS, reading.classes_in(counted.parts, classes).shown, strict=True):
                yield Series(cell, by_class, weights.ravel().tolist())
            by_class = by_class if counted is slices else _by_class(labels, classes)
            found = whole.class_values_in(slices.parts, [prefix + name for name in per_class], classes)
            for name, values in zip(per_class, found, strict=True):
                yield Series(name, by_class, values.ravel().tolist())
    if whole.models:
        paired = list(filter(whole.offers, whole.plain_names() if wanted is None else wanted))
        compared = model.headline() if wanted is None else names
        yield from _paired(
            slices, paired, [n for n in compared if n in overall or model.positive is not None]
        )


def of_served(served: Census) -> Iterator[Series]:
    """A monitor's predictions, whose other series would pass for those of its labelled rows."""
    if (end := served.newest_step_end) is not None:
        yield one("newest_prediction_step_end_timestamp_seconds", end)
    yield from _volume(_Slices(served), _classes(served.whole))


def of_verdict(verdict: Verdict) -> Iterator[Series]:
    if verdict.status:
        for status in ("ok", "doubt", "alarm"):
            yield one("status", status == verdict.status, status=status)
        yield one("doubts", len(verdict.doubts))
    for name, standing in verdict.standings.items():
        yield of_alarm(standing, name)
        yield one("alarm_blind", standing.blind, alarm=text(name))


def of_alarm(standing: Standing, name: str | None = None) -> Series:
    names = label_names(standing.slice_names)
    fired: dict[tuple[str, ...], bool] = {}
    for each in standing.slices:
        key = tuple(map(text, each.by.values()))
        fired[key] = fired.get(key, False) or each.fired
    labels = [dict(zip(names, key, strict=True)) for key in fired]
    named = labels if name is None else [_with(own, "alarm", name) for own in labels]
    return Series("alarm_fired", named, fired.values())


class _Slices:
    """Steps are pooled, and so are keys that read alike, such as 1 and "1", or their series would clash."""

    def __init__(self, census: Census) -> None:
        self.parts: Parts = census.split(steps=False).respelt(text)
        names = label_names(census.slice_names)
        self.labels: list[Labels] = [dict(zip(names, map(text, key), strict=True)) for key in self.parts.keys]

    def of(self, model: str) -> list[Labels]:
        return [_with(own, "candidate", model) for own in self.labels] if model else self.labels


def _paired(slices: _Slices, tests: list[str], compared: list[str]) -> Iterator[Series]:
    for name, values in slices.parts.metrics(tests).items():
        yield Series(name, slices.labels, values.tolist())
    slices.parts.intervals([f"{DIFFERENCE}.{name}" for name in compared])  # In one pass over the slices.
    for name in compared:
        labels = [_with(own, "metric", name) for own in slices.labels]
        for end, values in zip(
            ("", "_low", "_high"), slices.parts.with_ends(f"{DIFFERENCE}.{name}"), strict=True
        ):
            yield Series(DIFFERENCE + end, labels, values.tolist())


def _volume(slices: _Slices, classes: list[Label]) -> Iterator[Series]:
    whole = slices.parts.whole
    if whole.volume and whole.predicted_in:
        # Scores alone have no classes.
        weights = whole.predicted_in(slices.parts).weight_by(classes) if classes else slices.parts.rows
        yield Series("predictions", _by_class(slices.labels, classes or [""]), weights.ravel().tolist())


def _by_class(labels: list[Labels], classes: Sequence[Label]) -> list[Labels]:
    return [own | {"class": name} for name in map(text, classes) for own in labels]


def _classes(whole: Readings) -> list[Label]:
    """Every slice exports every class, and the positive one even unseen, so that true negatives add up."""
    if not whole.predicted_in and not whole.classes_in:
        return []
    labels = whole.labels
    # Without rows, the default positive label is a guess: the labels may turn out to be text.
    if whole.positive is not None and (labels or describe(whole.leaf).pos_label is not None):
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
