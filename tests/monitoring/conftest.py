import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest


class Server:
    """PostgreSQL on loopback. It refuses to run as root, so root runs it as the user postgres."""

    password = "hunter2"

    def __init__(self, programs, folder, primary=None):
        self._programs, self._folder = programs, folder
        self._user = "postgres" if os.geteuid() == 0 else None
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]
        Path(folder, "password").write_text(self.password)
        if self._user:
            shutil.chown(folder, self._user)
        if primary:  # A replica, which follows it from now on.
            self._run("pg_basebackup", "-R", "-N", "-c", "fast", "-d", primary.url)
        else:
            self._run("initdb", *"-A password --pwfile password -U app -N -E UTF8 --locale=C".split())  # noqa: SIM905

    @property
    def url(self):
        return f"postgresql://app:{self.password}@127.0.0.1:{self.port}/postgres"

    def promote(self):
        self._run("pg_ctl", "-w", "promote")

    def start(self):
        options = f"-c listen_addresses=127.0.0.1 -p {self.port} -k {self._folder} -c fsync=off"
        self._run("pg_ctl", "-w", "-l", "log", "-o", options, "start")

    def crash(self):
        self._run("pg_ctl", "-w", "-m", "immediate", "stop")

    def new_url(self):
        """With a schema of its own, which is much quicker to make than a database."""
        import psycopg

        url, schema = self.url, secrets.token_hex(8)
        with psycopg.connect(url) as db:
            db.execute(f"CREATE SCHEMA s{schema}")
        return f"{url}?options=-csearch_path%3Ds{schema}"

    def _run(self, program, *words):
        command = [self._programs / program, "-D", f"{self._folder}/data", *words]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)


@pytest.fixture(scope="session")
def programs(require):
    require(module="psycopg")
    # Debian keeps the server's programs off the PATH.
    initdb = max(map(str, Path("/usr/lib/postgresql").glob("*/bin/initdb")), default="initdb")
    return Path(require(program=initdb)).resolve().parent


@pytest.fixture(scope="session")
def server(programs):
    with tempfile.TemporaryDirectory() as folder:
        (server := Server(programs, folder)).start()
        yield server
        server.crash()


@pytest.fixture
def replica(programs, server):
    with tempfile.TemporaryDirectory() as folder:
        (replica := Server(programs, folder, primary=server)).start()
        yield replica
        replica.crash()


@pytest.fixture
def days_later(monkeypatch):
    """Stops the clock at so many days after the test began, and gives that time."""
    start = int(time.time())

    def set_to(days):
        monkeypatch.setattr(time, "time_ns", lambda: (start + round(days * 86_400)) * 10**9)
        return start + round(days * 86_400)

    return set_to


@pytest.fixture
def file(tmp_path):
    return tmp_path / "a monitor?#%41.db"


@pytest.fixture(params=["sqlite", "postgres"])
def path(request, file):
    """Where a new monitor may be made, on each store in turn."""
    return file if request.param == "sqlite" else request.getfixturevalue("server").new_url()
