"""The command `serve`: a monitor's live page and its metrics."""

import os
from typing import Annotated

import typer

from . import options as o
from .server import AllowHost, listen
from .terminal import note


def serve(
    monitor: Annotated[
        str, typer.Argument(metavar="MONITOR", help="A monitor's file, or its postgresql:// URL.")
    ],
    port: Annotated[int, o.option("By default 8000; 0 takes a free port.", "N")] = 8000,
    host: Annotated[str, o.option("The address to serve on; by default loopback.", "ADDRESS")] = "127.0.0.1",
    allow_host: AllowHost = None,
    name: o.Name = None,
    model: Annotated[
        str | None, o.option("The page's title and the model label; by default the monitor's name.", "NAME")
    ] = None,
    pos_label: o.PosLabel = None,
    reference: o.Reference = None,
    assume: o.Assume = None,
) -> None:
    """Serve a monitor's report as a live page, and its metrics for Prometheus. There is no login."""
    from .._monitoring import location
    from .loading import read_reference
    from .site import Site

    if not location.is_monitor(monitor):
        raise ValueError(
            f"There is no monitor at {location.shown(monitor)}; give the file that sm.Monitor made."
        )
    model = (
        model or name or (os.path.basename(monitor) if os.path.isfile(monitor) else location.shown(monitor))
    )
    site = Site(monitor, name, model, pos_label, read_reference(reference, assume), assume)
    site.check()
    server = listen(site, host, port, allow_host)
    note(f"Serving the page at {server.address}/ and the metrics at {server.address}/metrics")
    server.run()
