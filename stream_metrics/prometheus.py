"""Counts and metrics for Prometheus to scrape."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from prometheus_client import Metric, registry

from ._errors import listed, quoted, warn
from ._formulas.metric import split_name
from ._inputs.times import now
from ._monitoring.alarm import Alarm
from ._monitoring.monitor import Monitor
from ._monitoring.store import Reading
from ._reporting import series
from ._reporting.series import Sample
from ._state.accumulator import Accumulator
from ._state.leaf import Leaf
from ._state.readings import offers
from ._state.saved import _KINDS

__all__ = ["Collector"]

_Source = Accumulator | Monitor[Any] | Reading | Alarm
_TARGET_LABELS = ("job", "instance")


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
        self._said: set[str] = set()
        for model, source in self._sources.items():
            if not callable(source):
                self._check(model, source)

    def describe(self) -> Iterable[Metric]:
        """Every name that a scrape may give, by which a registry answers ``?name[]=``."""
        metrics = self._metrics or [name for kind in _leaf_kinds() for name in kind._metric_names]
        return [self._family(name) for name in dict.fromkeys([*series.HELP, *metrics])]

    def collect(self) -> Iterable[Metric]:
        """What prometheus_client calls at each scrape."""
        families: dict[str, Metric] = {}
        for model, source in self._sources.items():
            try:
                samples = [("up", {}, 1), *self._read(model, source() if callable(source) else source)]
            except Exception as error:
                is_fault = not isinstance(error, OSError)  # A store that is down needs no traceback.
                message = "Cannot export the model %r: %s"
                logging.getLogger("stream_metrics").error(message, model, error, exc_info=is_fault)
                samples = [("up", {}, 0)]
            for name, labels, value in samples:
                family = families.get(name) or families.setdefault(name, self._family(name))
                full_name = family.name + "_total" * (family.type == "counter")
                family.add_sample(full_name, {"model": series.text(model), **labels}, value)
        return families.values()

    def _family(self, name: str) -> Metric:
        kind = "counter" if self._cumulative and name in series.COUNTS else "gauge"
        return Metric(f"stream_metrics_{name}", series.help_for(name), kind)

    def _check(self, model: str, source: object) -> None:
        states = _states(source)
        sliced: list[Accumulator | Alarm] = [source] if isinstance(source, Alarm) else [*states]
        for name in (name for each in sliced for name in series.label_names(each._slice_names)):
            if name in _TARGET_LABELS:
                self._warn_once(
                    f"Prometheus gives every target the label {name!r}, so it will store that slice of "
                    f"{model!r} as 'exported_{name}'; use that name in queries, or rename the slice."
                )
        layers = [layer._settings() for state in states for layer in series.layers(state)]
        if self._cumulative and any(layer.get("span") or layer.get("size") for layer in layers):
            raise ValueError(
                "Counts fall as rows leave a window, and Prometheus would take each fall for a restart; "
                "drop cumulative=True."
            )
        lacking = [name for name in self._metrics or () if not any(series.offered(s, name) for s in states)]
        if lacking and states:
            self._warn_once(f"The model {model!r} has no {listed(lacking)}, so it exports no such series.")

    def _warn_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            warn(message)

    def _read(self, model: str, source: _Source) -> Iterator[Sample]:
        self._check(model, source)
        if isinstance(source, Alarm):
            yield from series.of_alarm(source)
        if isinstance(source, Monitor):
            source = source._read()
        if isinstance(source, Reading):
            for state, rows in source.health.items():
                yield "coverage", {"state": state}, rows
            joined = source.snapshot._pooled() if source.alarms else source.snapshot
            for name, alarm in source.alarms.items():
                yield from series.of_alarm(alarm, name)
                yield "alarm_blind", {"alarm": series.text(name)}, bool(alarm._objection(joined))
            if source.predictions is not None:
                yield from series.of_served(self._current(source.predictions))
        for place, counts in enumerate(map(self._current, _states(source))):
            slices, pooled = series.slices_of(counts), counts._pooled()
            if place == 0:  # The halves of a pair hold the same rows.
                yield from series.sizes(slices)
                if (end := series.newest_step_end(counts)) is not None:
                    yield "newest_step_end_timestamp_seconds", {}, end
            yield from series.values(pooled._readings(pooled), slices, self._metrics)

    def _current(self, live: Accumulator) -> Accumulator:
        counts = live.copy()
        if self._as_of_now:
            counts._advance(now())
        return counts


def _states(source: object) -> list[Accumulator]:
    if isinstance(source, Accumulator):
        return source._members()
    if isinstance(source, Monitor):
        return [source._template]
    if isinstance(source, Reading):
        return [source.snapshot]
    if isinstance(source, Alarm):
        return []
    raise TypeError(f"Cannot export {quoted(source)}; give an accumulator, a Monitor or an Alarm.")


def _leaf_kinds() -> list[type[Leaf]]:
    return [kind for kind in _KINDS.values() if issubclass(kind, Leaf)]


def _checked_name(given: str) -> str:
    if not any(offers(kind, given) for kind in _leaf_kinds()):
        raise ValueError(
            f'Cannot export {quoted(given)}; name a metric that needs no argument, such as "f1".'
        )
    name, implied = split_name(given)
    return "_".join([*implied.values(), name])
