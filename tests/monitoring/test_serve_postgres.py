import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
from servers import eventually, fetch, started

import stream_metrics as sm
from stream_metrics._cli import site


def test_serve_outlives_its_store_and_never_shows_the_password(server):
    url = server.new_url()
    with sm.Monitor(url, sm.ConfusionMatrix()) as monitor:
        monitor.record_predictions(range(4), [1] * 4)
    with ExitStack() as stack:
        command = sys.executable, "-m", "stream_metrics", "serve", url, "--port", "0"
        process = started(stack, *command, stderr=subprocess.PIPE)
        address = process.stderr.readline().split()[-1].removesuffix("metrics")

        def both(up):
            texts = fetch(address + "metrics"), fetch(address)
            is_so = f"}} {up}.0\n" in texts[0].partition("stream_metrics_up{")[2].splitlines(True)[0]
            return is_so and ("is down" in texts[1]) != up and "".join(texts)

        seen = both(1)
        assert "4 of 4 predictions" in seen
        server.crash()
        try:
            seen += eventually(lambda: both(0))
        finally:
            server.start()
        seen += eventually(lambda: both(1))
        process.kill()
        assert server.password not in seen + process.stderr.read()


def test_serve_leaves_no_connection_open(server, monkeypatch):
    monkeypatch.setattr(site, "FRESH_SECONDS", -1)
    url = server.new_url()
    sm.Monitor(url, sm.ConfusionMatrix()).close()
    apps = [site.Site(url, name, "m") for name in (None, "absent")]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda app: app({"PATH_INFO": "/"}, lambda *_: None), apps * 8))
    others = (
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )
    with psycopg.connect(url, autocommit=True) as connection:
        eventually(lambda: connection.execute(others).fetchone() == (0,))
