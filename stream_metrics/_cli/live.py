"""The loop of `watch`: read, count, and now and then save and show."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from .._logs.follow import Stream
from .._reporting.text import one_line, renderable
from .checkpoint import Checkpoint
from .server import listen
from .terminal import note
from .watch import Watch

_POLL_SECONDS = 0.05
_DRAWING_SHARE = 0.1  # of the time


def follow(
    watch: Watch, stream: Stream, checkpoint: Checkpoint | None, interval: float, once: bool, now: bool
) -> None:
    """With `once`, stop when the stream has no more. With `now`, the window ends at the clock."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda caught, _: signals.append(caught))
    said: set[str] = set()
    due, unsaved, done, marks = 0.0, True, False, stream.marks.copy()
    with _display(watch) as show:
        while not done:
            started = time.monotonic()
            lines, looking = stream.read(), time.monotonic() - started
            if lines:
                watch.take(lines, stream)
            unsaved |= bool(lines) or stream.marks != marks
            done = bool(signals) or (stream.ended and once)
            # Not before the first lines are taken, or a mistyped column would be saved with the options.
            if done or ((lines or stream.is_idle) and time.monotonic() >= due):
                if now:
                    watch.advance()
                if checkpoint and unsaved:
                    watch.save(checkpoint, stream.marks)
                for text in _news(watch) if unsaved else ():
                    if text not in said:
                        said.add(text)
                        note(text)
                show(done)
                due, unsaved, watch.bad_lines_at_update = time.monotonic() + interval, False, watch.bad_lines
                marks = stream.marks.copy()
            if not lines and not done and stream.is_idle:
                time.sleep(min(max(_POLL_SECONDS, 50 * looking), 1))  # A crowded folder is slow to list.
    for text in watch.notes():
        note(text)
    if stream.waiting.strip():
        note("The last line has no line end yet, so it is not counted.")


def _news(watch: Watch) -> Iterator[str]:
    yield from watch.doubts()
    yield from watch.guard.news() if watch.guard else ()


@contextmanager
def _display(watch: Watch) -> Iterator[Callable[[bool], None]]:
    """A table in place on a terminal; elsewhere, a line whenever it has changed."""

    def status() -> str:
        alarm = [f"alarm={'FIRED' if watch.fired else 'quiet'}"] if watch.guard else []
        return " ".join([f"bad_lines={watch.bad_lines}", *alarm])

    if sys.stdout.isatty():
        from rich.console import Group
        from rich.live import Live
        from rich.text import Text

        drawn, next_draw = None, 0.0

        def draw(last: bool) -> None:
            """The table needs every slice and step, so a large state is drawn less often."""
            nonlocal drawn, next_draw
            figures, started = (status(), one_line(watch.pooled())), time.monotonic()
            if figures != drawn and (last or started >= next_draw):
                live.update(Group(Text(status(), "bold"), renderable(watch.state)), refresh=True)
                drawn, next_draw = figures, started + (time.monotonic() - started) / _DRAWING_SHARE

        with Live(auto_refresh=False) as live:
            yield draw
        return
    last = ""

    def print_line(_: bool) -> None:
        nonlocal last
        if (line := f"{one_line(watch.pooled())} {status()}") != last:
            print(last := line, flush=True)

    yield print_line


def serve(watch: Watch, host: str, port: int, allow_host: Sequence[str] | None, model: str) -> None:
    from ..prometheus import metrics_app

    guard = watch.guard
    alarm = {f"{model}-alarm": lambda: guard.alarm} if guard else {}
    server = listen(metrics_app({model: lambda: watch.record, **alarm}), host, port, allow_host)
    threading.Thread(target=server.run, daemon=True).start()
    note(f"Serving metrics at {server.address}/metrics")
