"""Real threads, and a last chance to write, whichever server runs the program.

gevent turns Python's threads into greenlets, in which a wait for the store would hold up every request.
"""

import _thread
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

T = TypeVar("T")

_TURN_SECONDS = 0.001


def _unpatched(module: Any, name: str) -> Any:
    monkey = sys.modules.get("gevent.monkey")
    return getattr(module, name) if monkey is None else monkey.get_original(module.__name__, name)


if TYPE_CHECKING:
    from queue import SimpleQueue as SimpleQueue
    from threading import Lock as Lock
    from threading import RLock as RLock
    from time import sleep as sleep
else:
    SimpleQueue, sleep = _unpatched(queue, "SimpleQueue"), _unpatched(time, "sleep")
    Lock, RLock = _unpatched(_thread, "allocate_lock"), _thread.RLock


class _Thread(threading.Thread):
    """Told apart from the program's own threads, since it must not wait for itself to end."""


def start_thread(target: Callable[[], object], name: str, daemon: bool = True) -> None:
    """Under gevent, nothing waits for it at the end, `daemon` or not."""
    start = _unpatched(_thread, "start_new_thread")
    if start is _thread.start_new_thread:
        _Thread(target=target, name=name, daemon=daemon).start()
    else:
        start(target, ())


def paced(items: Iterable[T]) -> Iterator[T]:
    """For long work beside requests. Python would make each of them wait 5 ms and more for its turn."""
    pause_at = time.monotonic() + _TURN_SECONDS
    for item in items:
        yield item
        if time.monotonic() > pause_at:
            sleep(1e-6)
            pause_at = time.monotonic() + _TURN_SECONDS


def program_is_ending() -> bool:
    if threading.main_thread().is_alive():
        return False
    return not any(
        not t.daemon and t.is_alive() and not isinstance(t, _Thread) for t in threading.enumerate()
    )


def before_uvicorn_ends(action: Callable[[], None]) -> None:
    """Once it has shut down on SIGTERM, it dies of that signal, and waits for no thread or atexit handler."""
    server: Any = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    uvicorn = sys.modules.get("uvicorn")
    if uvicorn is not None and issubclass(type(server), uvicorn.Server) and "shutdown" not in vars(server):
        shut_down = server.shutdown

        async def shutdown(*arguments: object, **options: object) -> None:
            try:
                await shut_down(*arguments, **options)
            finally:
                action()

        server.shutdown = shutdown


def may_start_threads() -> bool:
    """uWSGI's master forks without telling Python, so a worker would inherit a thread's locks for ever."""
    uwsgi = sys.modules.get("uwsgi")
    is_master = uwsgi is not None and not (uwsgi.worker_id() or uwsgi.mule_id())
    return not (is_master or program_is_ending())
