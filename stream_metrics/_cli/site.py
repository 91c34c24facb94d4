"""What `serve` answers, as a WSGI application. However many ask, the monitor is read once in a while."""

import math
import time
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from threading import Lock
from typing import Any, Generic, TypeVar
from wsgiref.types import StartResponse, WSGIEnvironment

from .._logs.spelling import positive
from .._monitoring.monitor import Monitor, read
from .._monitoring.reading import Reading
from .._reporting.context import Context, record_of
from .._reporting.live_page import down_page, live_page
from .._reporting.predictions import Outputs
from .._reporting.safe import printable
from .._reporting.summary import Summary
from .._reporting.view import BadView, NoSuchSlice, View
from .._state.accumulator import Accumulator
from .._state.record import Record
from ..prometheus import metrics_app
from .server import plain
from .terminal import explained, note
from .text_labels import has_text_labels

FRESH_SECONDS = 2.0
_MOST_PAGES = 8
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
        self._reading, self._drawing = _Recent(self._read), Lock()
        self._pages = lru_cache(_MOST_PAGES)(lambda query: _Recent(partial(self._render, query)))
        self._metrics = metrics_app({model: self._reading})

    def check(self) -> None:
        """Refuse at the start what waiting cannot mend. A store that is down may come back."""
        try:
            record = record_of(self._reading())
        except OSError as error:
            return note(f"The store is down for now: {error}")
        outputs = Outputs(self._summary(record, **self._known))
        _ = outputs.drift, outputs.estimates

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path = environ.get("PATH_INFO")
        if path == "/metrics":
            return self._metrics(environ, start_response)
        if path != "/":
            return plain(start_response, "404 Not Found", "The page is at / and the metrics are at /metrics.")
        try:
            text = self._pages(environ.get("QUERY_STRING", ""))()
        except BadView as error:
            status = "404 Not Found" if isinstance(error, NoSuchSlice) else "400 Bad Request"
            return plain(start_response, status, printable(str(error)))
        except (OSError, ValueError) as error:
            # With 200, or a proxy might put in its own page, which would not refresh.
            text = down_page(self._model, explained(error))
        start_response(
            "200 OK", [("Content-Type", "text/html; charset=utf-8"), ("Cache-Control", "no-store")]
        )
        return [text.encode(errors="backslashreplace")]

    def _read(self) -> Reading:
        self._monitor = self._monitor or self._open()
        return read(self._monitor)

    def _render(self, query: str) -> str:
        with self._drawing:  # One at a time, as each takes memory.
            reading = self._reading()
            view = View.of_link(whole := record_of(reading), query)
            record, known = view.narrowed(whole), {"view": view, "verdict": reading.verdict}
            try:
                return live_page(self._model, record, self._summary(record, **known, **self._known))
            except ValueError as error:
                # The reference may stop suiting the rows, and the measurements are then needed all the more.
                doubt = f"No drift from the reference, and no estimates: {explained(error)}"
                return live_page(self._model, record, self._summary(record, **known), [doubt])

    def _summary(self, record: Record, **known: Any) -> Summary:
        context = Context.of(record, is_live=True, **known)
        label = positive(
            self._pos_label, has_text_labels(record.state if context.served is None else context.served)
        )
        return Summary(record.state, label, strict=False, context=context)
