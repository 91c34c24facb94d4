"""A model behind Gunicorn, whose workers all record into one monitor.

    gunicorn --workers 3 --preload 'gunicorn_service:create_app()'

Run as a script, it starts that on loopback in a scratch folder, sends requests, and checks the counts.
"""

import json
import logging
import socket
import subprocess
import sys
import tempfile
from http.client import HTTPConnection
from pathlib import Path

import stream_metrics as sm


def create_app():
    # It may be opened before the fork (--preload) or after. A worker writes its last rows as it exits.
    monitor = sm.Monitor("service.db", sm.Sliced(sm.ConfusionMatrix(), by="country"))

    def app(environ, start_response):
        request, answer = json.load(environ["wsgi.input"]), {}
        try:
            if environ["PATH_INFO"] == "/predict":
                answer = {"fraud": request["amount"] > 900}
                monitor.record_prediction(request["id"], answer["fraud"], by=request["country"])
            else:
                monitor.record_label(request["id"], request["fraud"])
        except (OSError, TypeError, ValueError):  # A full queue or a bad value: the answer still goes out.
            logging.exception("The row was not recorded")
        start_response("200 OK", [("Content-Type", "application/json")])
        return [json.dumps(answer).encode()]

    return app


def post(port, route, **request):
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("POST", route, json.dumps(request))
    connection.getresponse().read()
    connection.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        # Each worker is replaced after 100 requests, to show that no row goes with it.
        options = f"--workers 3 --preload --max-requests 100 --bind fd://{listener.fileno()}".split()
        options += [
            "--no-control-socket",
            "--log-level",
            "warning",
            "--pythonpath",
            Path(__file__).resolve().parent,
        ]
        command = [sys.executable, "-m", "gunicorn", *options, "gunicorn_service:create_app()"]
        with subprocess.Popen(command, cwd=folder, pass_fds=[listener.fileno()]) as server:
            try:
                port = listener.getsockname()[1]
                for id in range(300):
                    post(port, "/predict", id=id, amount=id % 10 * 110, country=["DE", "FR"][id % 2])
                    post(port, "/verdict", id=id, fraud=id % 10 >= 8)
            finally:
                server.terminate()
        monitor = sm.Monitor(Path(folder, "service.db"))
        print(monitor.coverage(), monitor.snapshot().total().counts())
        assert monitor.snapshot().total().counts() == (30, 0, 30, 240)
