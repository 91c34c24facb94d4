"""A Monitor behind real servers, on loopback and both stores: every row counts, and a firing comes."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from servers import eventually, fetch

import stream_metrics as sm

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork")

APP = """
import os, pathlib, stream_metrics as sm

def on_alarm(event):
    pathlib.Path("fired").touch()

alarms = {"recall": sm.Alarm("recall", below=0.9)}
options = {"alarms": alarms, "mature_after": "1s", "on_alarm": on_alarm}
monitor = sm.Monitor(os.environ["STORE"], sm.ConfusionMatrix(), **options)
monitor.record_prediction("at the start", 1)

def handle(path):
    _, route, id = path.split("/")
    if route == "predict":
        monitor.record_prediction(int(id), int(id) % 2)
    elif route == "label":
        monitor.record_label(int(id), 1)
    else:
        monitor.flush()
    return str(os.getpid()).encode()

def wsgi(environ, start_response):
    start_response("200 OK", [])
    return [handle(environ["PATH_INFO"])]

async def asgi(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": handle(scope["path"])})
"""

GUNICORN = "-m gunicorn -k gevent -w 2 --no-control-socket -b fd://{} app:wsgi"
UVICORN = "-m uvicorn --lifespan off --no-access-log --fd {} app:asgi"
SERVERS = {
    # It forks new workers all along, from a master that has used the monitor.
    "uwsgi": "--master -p 2 --max-requests 100 --min-worker-lifetime 0 --die-on-term -L --need-app "
    "--http-socket fd://{} --module app:wsgi",
    "gunicorn gevent preload": f"{GUNICORN} --preload",
    "gunicorn gevent": GUNICORN,
    "uvicorn": UVICORN,
    "uvicorn workers": f"{UVICORN} --workers 2",
}


@pytest.mark.parametrize("name", SERVERS)
def test_every_row_counts(name, path, tmp_path, require):
    if name == "uwsgi":
        program = [require(program=str(Path(sys.executable).with_name("uwsgi"))), "--home", sys.prefix]
    else:
        program = [sys.executable]
        for module in {"gunicorn", "gevent", "uvicorn"} & {*name.split()}:
            require(module=module)
    (tmp_path / "app.py").write_text(APP)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = program + SERVERS[name].format(listener.fileno()).split()
        options = {"cwd": tmp_path, "pass_fds": [listener.fileno()], "env": os.environ | {"STORE": str(path)}}
        with (
            subprocess.Popen(command, start_new_session=True, **options) as server,
            ThreadPoolExecutor(6) as pool,
        ):
            try:
                address = f"http://127.0.0.1:{listener.getsockname()[1]}"

                def send(route, ids):
                    return set(pool.map(fetch, [f"{address}/{route}/{id}" for id in ids]))

                workers = 1 if name == "uvicorn" else 2
                eventually(lambda: len(send("flush", range(12))) >= workers)
                send("predict", range(200))
                send("label", range(200))
                eventually((tmp_path / "fired").exists)
                send("label", range(200, 220))
                send("predict", range(200, 220))  # These are still in the queues at the end.
                server.terminate()
                server.wait(25)  # A worker that hung would be killed only after this.
            finally:
                if server.poll() is None:
                    os.killpg(server.pid, signal.SIGKILL)
    monitor = sm.Monitor(path)
    assert monitor.snapshot().counts() == (110, 0, 110, 0) and monitor.coverage() == (220, 1, 0, 0, 0)
