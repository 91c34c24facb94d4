"""What `serve` answers, as a WSGI application. However many ask, the monitor is read once in a while."""

import math
import time
from collections.abc import Callable, Iterable
from threading import Lock
from typing import Any, Generic, TypeVar
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app

from .._inputs.times import duration_text
from .._logs.spelling import positive
from .._monitoring.monitor import Monitor
from .._monitoring.store import Reading
from .._reporting.context import of_monitor
from .._reporting.page import down_page, live_page
from .._reporting.summary import Summary
from .._state.accumulator import Accumulator
from ..prometheus import Collector
from .states import has_text_labels
from .terminal import explained, note

FRESH_SECONDS = 2.0
_T = TypeVar("_T")


class _Recent(Generic[_T]):
    """A function's result, or its error. Those who ask while it is worked out, or soon after, share it."""

    def __init__(self, make: Callable[[], _T]) -> None:
        self._make, self._lock, self._made = make, Lock(), -math.inf

    def __call__(self) -> _T:
        with self._lock:
            if time.monotonic() - self._made > FRESH_SECONDS:
                try:
                    self._result: _T | Exception = self._make()
                except (OSError, ValueError) as error:
                    self._result = error
                self._made = time.monotonic()
            if isinstance(self._result, Exception):
                raise self._result.with_traceback(None)
            return self._result


class Site:
    def __init__(
        self,
        location: str,
        name: str | None,
        model: str,
        pos_label: str | None = None,
        reference: Accumulator | None = None,
        assume: str | None = None,
    ) -> None:
        self._open: Callable[[], Monitor[Any]] = lambda: Monitor(location, name=name)
        self._monitor: Monitor[Any] | None = None
        self._model, self._pos_label = model, pos_label
        self._known = {"reference": reference, "assume": assume}
        self._reading, self._page = _Recent(self._read), _Recent(self._render)
        registry = CollectorRegistry()
        registry.register(Collector({model: self._reading}))
        self._metrics = make_wsgi_app(registry)

    def check(self) -> None:
        """Refuse at the start what waiting cannot mend. A store that is down may come back."""
        try:
            self._drawn(self._known)
        except OSError as error:
            note(f"The store is down for now: {error}")

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path, kind = environ.get("PATH_INFO"), "text/plain"
        if path == "/metrics":
            return self._metrics(environ, start_response)  # type: ignore[no-any-return]
        if path != "/":
            status, text = "404 Not Found", "The page is at / and the metrics are at /metrics.\n"
        else:
            # 200 with the store down too, or a proxy might put in its own page, which would not refresh.
            status, kind = "200 OK", "text/html"
            try:
                text = self._page()
            except (OSError, ValueError) as error:
                text = down_page(self._model, explained(error))
        start_response(status, [("Content-Type", f"{kind}; charset=utf-8"), ("Cache-Control", "no-store")])
        return [text.encode(errors="backslashreplace")]

    def _read(self) -> Reading:
        self._monitor = self._monitor or self._open()
        return self._monitor._read()

    def _render(self) -> str:
        try:
            return self._drawn(self._known)
        except ValueError as error:
            # The reference may stop suiting the rows, and the measurements are then needed all the more.
            return self._drawn({}, f"No drift from the reference, and no estimates: {explained(error)}")

    def _drawn(self, known: dict[str, Any], *doubts: str) -> str:
        reading = self._reading()
        counted = reading.snapshot if reading.predictions is None else reading.predictions
        label = positive(self._pos_label, has_text_labels(counted))
        summary = Summary(reading.snapshot, label, strict=False, context=of_monitor(reading, **known))
        return live_page(self._model, summary, duration_text(reading.mature_after or 0), doubts)
