"""The web server of `serve` and `watch --port`."""

import os
import socket
from collections.abc import Callable, Iterable, Sequence
from ipaddress import ip_address
from typing import Annotated, NamedTuple
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from .options import option

AllowHost = Annotated[
    list[str] | None, option("On loopback, answer to this name too, as a proxy's. May be repeated.", "NAME")
]
_IDLE_SECONDS = 5


class Server(NamedTuple):
    address: str
    run: Callable[[], None]  # It never returns.


def listen(app: WSGIApplication, host: str, port: int, allow_host: Sequence[str] | None = None) -> Server:
    from waitress import create_server

    if not 0 <= port <= 65_535:
        raise ValueError(f"Ports go from 0 to 65535, not {port}. Choose another --port.")
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise ValueError(f"Cannot serve on {host}:{port} ({error}). Choose another --port.") from None
    bound, port = listener.getsockname()[:2]
    if ip_address(bound).is_loopback:
        app = _only_for({"localhost", *map(_name_in, [host, *(allow_host or ())])}, app)
    server = create_server(
        app,
        sockets=[listener],
        threads=8,
        # Half of the process's files, so that the store can still be opened.
        connection_limit=min(os.sysconf("SC_OPEN_MAX") // 2, 5000) if hasattr(os, "sysconf") else 250,
        asyncore_use_poll=True,
        channel_timeout=_IDLE_SECONDS,
        cleanup_interval=1,
    )
    return Server(f"http://{f'[{host}]' if ':' in host else host}:{port}", server.run)


def plain(start_response: StartResponse, status: str, text: str) -> Iterable[bytes]:
    headers = [("Content-Type", "text/plain; charset=utf-8"), ("X-Content-Type-Options", "nosniff")]
    start_response(status, headers)
    return [f"{text}\n".encode(errors="backslashreplace")]


def _only_for(names: set[str], app: WSGIApplication) -> WSGIApplication:
    """Any web page can point its own name at loopback, and its browser would then let it read the answer."""

    def checked(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        name = _name_in(environ.get("HTTP_HOST", "localhost"))
        if name and (name in names or _is_loopback(name)):
            return app(environ, start_response)
        return plain(start_response, "403 Forbidden", "To use this host name, give it as --allow-host.")

    return checked


def _name_in(host: str) -> str:
    try:
        return (urlsplit(f"//{host}").hostname or "").removesuffix(".")
    except ValueError:
        return ""


def _is_loopback(name: str) -> bool:
    try:
        return ip_address(name).is_loopback
    except ValueError:
        return False
