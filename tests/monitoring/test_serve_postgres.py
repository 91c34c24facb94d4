import subprocess
import sys
from contextlib import ExitStack

from servers import eventually, fetch, started

import stream_metrics as sm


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
