"""Counts and metrics for Prometheus to scrape."""

import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from inspect import signature
from typing import Any

from ._counters.class_metrics import ClassMetrics
from ._counters.evaluation import Evaluation
from ._errors import quoted
from ._extras import needs_extra
from ._formulas.metric import METRICS, split_name
from ._groups.window import TimeWindow
from ._inputs.labels import Label, default_positive
from ._inputs.times import SECOND, now, to_micros
from ._kernels.fixed_point import from_units
from ._monitoring.alarm import Alarm
from ._monitoring.monitor import Monitor
from ._monitoring.shape import layers
from ._state.accumulator import Accumulator
from ._state.leaf import Leaf
from ._state.saved import _KINDS

with needs_extra("prometheus"):
    from prometheus_client import Metric, registry

__all__ = ["Collector"]

_Source = Accumulator | Evaluation | Monitor[Any] | Alarm
_Labels = dict[str, str]
_Sample = tuple[str, _Labels, float]

_MOST_SERIES = 500_000  # for one model
_CELLS = ("true_positives", "false_positives", "false_negatives", "true_negatives")
_COUNTS = {
    "rows": "Rows counted.",
    "skipped_rows": "Rows left out for a missing label.",
    **{cell: f"The {cell.replace('_', ' ')} of a class against the rest, by weight." for cell in _CELLS},
}
_HELP = _COUNTS | {
    "up": "1 if the model's source could be read, 0 if that failed.",
    "alarm_fired": "1 if the alarm has fired.",
    "newest_step_end_timestamp_seconds": "When the window's newest step with rows ends; 0 if it has none.",
    "coverage": "A Monitor's predictions and labels, by what became of them.",
}


class Collector(registry.Collector):
    """Register it with prometheus_client, and each scrape reads the sources afresh without changing them.

    A source that fails is logged, and exports ``stream_metrics_up 0`` and nothing else.

    Args:
        sources: By model name, an accumulator, an Evaluation, a Monitor, an Alarm, or a function giving one.
        metrics: The names of the metrics to export beside the counts; by default all that need no argument.
        cumulative: Export the counts as counters, for sources whose counts never fall.
        as_of_now: Read each window as if it had been advanced to the time of the scrape.

    >>> from prometheus_client import CollectorRegistry
    >>> from stream_metrics import ConfusionMatrix
    >>> registry = CollectorRegistry()
    >>> registry.register(Collector({"fraud": ConfusionMatrix.from_counts(tp=3, fp=0, fn=1, tn=6)}))
    >>> registry.get_sample_value("stream_metrics_recall", {"model": "fraud", "class": "1"})
    0.75
    """

    def __init__(
        self,
        sources: Mapping[str, _Source | Callable[[], _Source]],
        *,
        metrics: Iterable[str] | None = None,
        cumulative: bool = False,
        as_of_now: bool = False,
    ) -> None:
        if not isinstance(sources, Mapping) or not all(isinstance(model, str) for model in sources):
            raise TypeError(
                f'sources is {quoted(sources)}; give a dict by model name, as in {{"fraud": cm}}.'
            )
        self._sources, self._cumulative, self._as_of_now = dict(sources), cumulative, as_of_now
        metrics = [metrics] if isinstance(metrics, str) else metrics
        self._metrics = None if metrics is None else dict.fromkeys(map(_checked_name, metrics))
        for source in self._sources.values():
            if not callable(source):
                self._check(source)

    def collect(self) -> Iterable[Metric]:
        """What prometheus_client calls at each scrape."""
        families: dict[str, Metric] = {}
        for model, source in self._sources.items():
            try:
                samples = [("up", {}, 1), *self._read(source() if callable(source) else source)]
            except Exception:
                logging.getLogger("stream_metrics").exception("Cannot export the model %r.", model)
                samples = [("up", {}, 0)]
            for name, labels, value in samples:
                is_counter = self._cumulative and name in _COUNTS
                if name not in families:
                    kind = "counter" if is_counter else "gauge"
                    families[name] = Metric(f"stream_metrics_{name}", _help(name), kind)
                series = families[name].name + ("_total" if is_counter else "")
                families[name].add_sample(series, {"model": _text(model), **labels}, value)
        return families.values()

    def _check(self, source: object) -> None:
        for accumulator in _accumulators(source):
            _label_names(accumulator._slice_names)
            if self._cumulative and any(
                layer._settings().get(limit) for layer in layers(accumulator) for limit in ("span", "size")
            ):
                raise ValueError(
                    "Counts fall as rows leave a window, and Prometheus would take each fall for a restart; "
                    "drop cumulative=True."
                )

    def _read(self, source: _Source) -> Iterator[_Sample]:
        self._check(source)
        if isinstance(source, Alarm):
            yield "alarm_fired", {}, source.fired
        if isinstance(source, Monitor):
            for state, rows in source.coverage()._asdict().items():
                yield "coverage", {"state": state}, rows
            source = source.snapshot()
        for place, live in enumerate(_accumulators(source)):
            accumulator = live.copy()
            if self._as_of_now:
                accumulator._advance(now())
            slices = _slices(accumulator)
            if place == 0:  # The halves of an Evaluation hold the same rows.
                yield from _sizes(accumulator, slices)
            yield from self._values(accumulator._pooled(), slices)

    def _values(self, pooled: Leaf, slices: list[tuple[_Labels, Leaf]]) -> Iterator[_Sample]:
        wanted = pooled._metric_names if self._metrics is None else self._metrics
        names = [name for name in wanted if _offers(type(pooled), name)]
        per_class = [METRICS[name] for name in names if name in METRICS and METRICS[name].per_class]
        overall = [name for name in names if METRICS.get(name) not in per_class]
        classes = _classes(pooled)
        if (series := len(slices) * (len(overall) + len(classes) * (4 + len(per_class)))) > _MOST_SERIES:
            raise ValueError(
                f"{series:,} series pass the limit of {_MOST_SERIES:,}; export fewer slices or metrics."
            )
        for labels, leaf in slices:
            for name in overall:
                value = math.nan
                with suppress(ValueError):  # Such as the log loss of scores that are not probabilities.
                    value = leaf.get(name)
                yield name, labels, value
            for label in classes:
                assert isinstance(leaf, ClassMetrics)
                counts, of_class = leaf._against_rest(label), labels | {"class": _text(label)}
                for cell, units in zip(_CELLS, counts, strict=True):
                    yield cell, of_class, from_units(units)
                for metric in per_class:
                    yield metric.name, of_class, metric.value(*counts)


def _accumulators(source: object) -> list[Accumulator]:
    if isinstance(source, Evaluation):
        return [source.matrix, source.scores]
    if isinstance(source, Accumulator):
        return [source]
    if isinstance(source, Monitor):
        return [source._template]
    if isinstance(source, Alarm):
        return []
    raise TypeError(
        f"Cannot export {quoted(source)}; give an accumulator, an Evaluation, a Monitor or an Alarm."
    )


def _slices(accumulator: Accumulator) -> list[tuple[_Labels, Leaf]]:
    """Steps are pooled, and so are keys that read alike, such as 1 and "1", or their series would clash."""
    names = _label_names(accumulator._slice_names)
    slices: dict[tuple[str, ...], Leaf] = {} if names else {(): accumulator._leaf.empty()}
    for (by, _), leaf in accumulator._leaves():
        key = tuple(_text(by[name]) for name in accumulator._slice_names)
        if key not in slices:
            slices[key] = leaf.empty()
        slices[key]._absorb(leaf)
    return [(dict(zip(names, key, strict=True)), leaf) for key, leaf in slices.items()]


def _sizes(accumulator: Accumulator, slices: list[tuple[_Labels, Leaf]]) -> Iterator[_Sample]:
    for labels, leaf in slices:
        yield "rows", labels, leaf.n
        yield "skipped_rows", labels, leaf.skipped
    if window := next((layer for layer in layers(accumulator) if isinstance(layer, TimeWindow)), None):
        ends = (
            window._step_start(to_micros(start), 1) / SECOND
            for (_, start), _ in accumulator._leaves()
            if start
        )
        yield "newest_step_end_timestamp_seconds", {}, max(ends, default=0)


def _classes(pooled: Leaf) -> list[Label]:
    """Every slice exports every class, and the positive one even unseen, so that true negatives add up."""
    if not isinstance(pooled, ClassMetrics):
        return []
    labels = pooled.labels
    positive = default_positive(labels) if pooled._pos_label is None and labels else pooled._pos_label
    return (
        labels if positive is None else list({_text(label): label for label in [positive, *labels]}.values())
    )


def _checked_name(given: str) -> str:
    if not any(_offers(kind, given) for kind in _KINDS.values() if issubclass(kind, Leaf)):
        raise ValueError(
            f'Cannot export {quoted(given)}; name a metric that needs no argument, such as "f1".'
        )
    name, implied = split_name(given)
    return "_".join([*implied.values(), name])


def _offers(kind: type[Leaf], given: str) -> bool:
    """Whether this kind has the metric, and it can be called with no more than its name implies."""
    name, implied = split_name(given)
    if name in kind._metric_names:
        with suppress(TypeError):
            return bool(signature(getattr(kind, name)).bind(None, **implied))
    return False


def _label_names(slice_names: Iterable[str]) -> list[str]:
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


def _text(value: Label | None) -> str:
    # A lone surrogate has no UTF-8 form, and would fail the whole scrape.
    return "" if value is None else str(value).encode(errors="backslashreplace").decode()


def _help(name: str) -> str:
    if name in METRICS:
        return f"{METRICS[name].title}. {METRICS[name].meaning}"
    return _HELP.get(name, f"The metric {name}.")
