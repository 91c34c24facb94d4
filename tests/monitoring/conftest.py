import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest


class Server:
    """PostgreSQL on loopback. It refuses to run as root, so root runs it as the user postgres."""

    password = "hunter2"

    def __init__(self, programs, folder):
        self._programs, self._folder = programs, folder
        self._user = "postgres" if os.geteuid() == 0 else None
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]
        Path(folder, "password").write_text(self.password)
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", *"-A password --pwfile password -U app -N -E UTF8 --locale=C".split())  # noqa: SIM905

    def start(self):
        options = f"-c listen_addresses=127.0.0.1 -p {self.port} -k {self._folder} -c fsync=off"
        self._run("pg_ctl", "-w", "-l", "log", "-o", options, "start")

    def crash(self):
        self._run("pg_ctl", "-w", "-m", "immediate", "stop")

    def new_url(self):
        """With a schema of its own, which is much quicker to make than a database."""
        import psycopg

        url, schema = f"postgresql://app:{self.password}@127.0.0.1:{self.port}/postgres", secrets.token_hex(8)
        with psycopg.connect(url) as db:
            db.execute(f"CREATE SCHEMA s{schema}")
        return f"{url}?options=-csearch_path%3Ds{schema}"

    def _run(self, program, *words):
        command = [self._programs / program, "-D", f"{self._folder}/data", *words]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)


@pytest.fixture(scope="session")
def server(require):
    require(module="psycopg")
    # Debian keeps the server's programs off the PATH.
    initdb = max(map(str, Path("/usr/lib/postgresql").glob("*/bin/initdb")), default="initdb")
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(require(program=initdb)).resolve().parent, folder)
        server.start()
        yield server
        server.crash()


@pytest.fixture
def file(tmp_path):
    return tmp_path / "a monitor?#%41.db"


@pytest.fixture(params=["sqlite", "postgres"])
def path(request, file):
    """Where a new monitor may be made, on each store in turn."""
    return file if request.param == "sqlite" else request.getfixturevalue("server").new_url()
