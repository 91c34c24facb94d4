"""Counts and metrics for Prometheus to scrape."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from wsgiref.types import WSGIApplication

from prometheus_client import Metric, registry
from prometheus_client.samples import Sample

from ._alarms.alarm import Alarm, standing
from ._errors import listed, quoted, warn
from ._formulas.metric import split_name
from ._inputs.times import now
from ._monitoring.monitor import Monitor, read, template_of
from ._monitoring.reading import Reading
from ._reporting import exposition
from ._reporting.context import Context, record_of
from ._reporting.exposition import Labels, Series
from ._reporting.scope import Scope
from ._reporting.scrape import answering
from ._state.accumulator import Accumulator
from ._state.readings import known_metrics, offered_anywhere
from ._state.record import Record
from ._state.seam import describe, seam

__all__ = ["Collector"]

_Source = Accumulator | Monitor[Any] | Reading | Record | Alarm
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
        metrics = self._metrics or known_metrics()
        return [self._family(name) for name in dict.fromkeys([*exposition.HELP, *metrics])]

    def collect(self) -> Iterable[Metric]:
        """What prometheus_client calls at each scrape."""
        families: dict[str, Metric] = {}
        for of_model, (name, labels, values) in self._series():
            family = families.get(name) or families.setdefault(name, self._family(name))
            full_name = f"{family.name}_total" if family.type == "counter" else family.name
            pairs = zip(labels, values, strict=True)
            family.samples += [Sample(full_name, of_model | own, value) for own, value in pairs]
        return families.values()

    def _series(self) -> Iterator[tuple[Labels, Series]]:
        for model, source in self._sources.items():
            try:
                found = [
                    exposition.one("up", 1),
                    *self._read(model, source() if callable(source) else source),
                ]
            except Exception as error:
                is_fault = not isinstance(error, OSError)  # A store that is down needs no traceback.
                message = "Cannot export the model %r: %s"
                logging.getLogger("stream_metrics").error(message, model, error, exc_info=is_fault)
                found = [exposition.one("up", 0)]
            yield from (({"model": exposition.text(model)}, series) for series in found if series.labels)

    def _family(self, name: str) -> Metric:
        kind = "counter" if self._cumulative and name in exposition.COUNTS else "gauge"
        return Metric(f"stream_metrics_{name}", exposition.help_for(name), kind)

    def _check(self, model: str, source: object) -> None:
        if isinstance(source, Alarm):
            return self._check_names(model, standing(source).slice_names)
        state = _state_of(source)
        description, blank = describe(state), seam(seam(state).template()).readings()
        self._check_names(model, description.slice_names)
        if self._cumulative and (description.keeps_rows or any(axis.span for axis in description.axes)):
            raise ValueError(
                "Counts fall as rows leave a window, and Prometheus would take each fall for a restart; "
                "drop cumulative=True."
            )
        if lacking := [name for name in self._metrics or () if not exposition.offered(blank, name)]:
            self._warn_once(f"The model {model!r} has no {listed(lacking)}, so it exports no such series.")

    def _check_names(self, model: str, slice_names: Iterable[str]) -> None:
        for name in exposition.label_names(slice_names):
            if name in _TARGET_LABELS:
                self._warn_once(
                    f"Prometheus gives every target the label {name!r}, so it will store that slice of "
                    f"{model!r} as 'exported_{name}'; use that name in queries, or rename the slice."
                )

    def _warn_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            warn(message)

    def _read(self, model: str, source: _Source) -> Iterator[Series]:
        self._check(model, source)
        if isinstance(source, Alarm):
            yield exposition.of_alarm(standing(source))
            return
        if isinstance(source, Monitor):
            source = read(source)
        if isinstance(source, Reading):
            yield Series("coverage", [{"state": state} for state in source.health], source.health.values())
            yield from exposition.of_verdict(source.verdict)
            source = record_of(source)
        record = source if isinstance(source, Record) else Record(source)
        record = record.mapped(_as_of_now) if self._as_of_now else record
        scope = Scope(record.state, None, Context.of(record))
        if record.monitored:
            yield exposition.one("provisional", scope.all_young)
        if record.monitored or record.unlabelled is not None:
            yield exposition.one("labels_uneven", bool(scope.uneven))
        if scope.served:
            yield from exposition.of_served(scope.served)
        yield from exposition.of_scope(scope, self._metrics, self._cumulative)


def metrics_app(sources: Mapping[str, Callable[[], _Source]]) -> WSGIApplication:
    """What the command serves at /metrics."""
    return answering(Collector(sources)._series)


def _as_of_now(state: Accumulator) -> Accumulator:
    seam(moved := state.copy()).advance(now())
    return moved


def _state_of(source: object) -> Accumulator:
    match source:
        case Accumulator():
            return source
        case Monitor():
            return template_of(source)
        case Reading(snapshot=state) | Record(state=state):
            return state
    raise TypeError(f"Cannot export {quoted(source)}; give an accumulator, a Monitor or an Alarm.")


def _checked_name(given: str) -> str:
    if not offered_anywhere(given):
        raise ValueError(
            f'Cannot export {quoted(given)}; name a metric that needs no argument, such as "f1".'
        )
    name, implied = split_name(given)
    return "_".join([*implied.values(), name])
