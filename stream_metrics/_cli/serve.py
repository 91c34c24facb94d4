"""The command `serve`: a monitor's live page and its metrics."""

import os
import socket
from typing import Annotated

import typer

from . import options as o
from .terminal import note


def serve(
    monitor: Annotated[
        str, typer.Argument(metavar="MONITOR", help="A monitor's file, or its postgresql:// URL.")
    ],
    port: Annotated[int, o.option("By default 8000; 0 takes a free port.", "N")] = 8000,
    host: Annotated[str, o.option("The address to serve on; by default loopback.", "ADDRESS")] = "127.0.0.1",
    name: o.Name = None,
    model: Annotated[
        str | None, o.option("The page's title and the model label; by default the monitor's name.", "NAME")
    ] = None,
    pos_label: o.PosLabel = None,
    reference: o.Reference = None,
    assume: o.Assume = None,
) -> None:
    """Serve a monitor's report as a live page, and its metrics for Prometheus. There is no login."""
    from waitress import create_server

    from .._monitoring import location
    from .site import Site
    from .states import read_reference

    if not location.is_monitor(monitor):
        raise ValueError(
            f"There is no monitor at {location.shown(monitor)}; give the file that sm.Monitor made."
        )
    model = (
        model or name or (os.path.basename(monitor) if os.path.isfile(monitor) else location.shown(monitor))
    )
    site = Site(monitor, name, model, pos_label, read_reference(reference, assume), assume)
    site.check()
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise ValueError(f"Cannot serve on {host}:{port} ({error}). Choose another --port.") from None
    address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    note(f"Serving the page at {address}/ and the metrics at {address}/metrics")
    create_server(site, sockets=[listener], threads=8).run()
