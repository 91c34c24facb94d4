"""What is particular to a server: restarts, cut connections and passwords."""

import socket
import threading
import time
import traceback
from contextlib import suppress

import pytest
from servers import eventually

import stream_metrics as sm
from stream_metrics._monitoring.location import is_monitor, shown
from stream_metrics._monitoring.monitor import read


def record(monitor, start, stop):
    monitor.record_predictions(range(start, stop), [1] * (stop - start))
    monitor.record_labels(range(start, stop), [1] * (stop - start))


def test_rows_wait_in_the_queue_through_a_crash_of_the_server(server, caplog):
    url = server.new_url()
    with sm.Monitor(url, sm.ConfusionMatrix()) as monitor, sm.Monitor(url, sm.ConfusionMatrix()) as unaware:
        record(monitor, 0, 100)
        record(unaware, 100, 110)
        monitor.flush(), unaware.flush()
        server.crash()
        try:
            record(monitor, 110, 200)
            for call in (monitor.flush, monitor.snapshot, monitor.report, lambda: sm.Monitor(url)):
                with pytest.raises(OSError, match=str(server.port)) as raised:
                    call()
                assert server.password not in "".join(traceback.format_exception(raised.value))
            assert (monitor.health()["labelled"], monitor.health()["unwritten"]) == (100, 180)
        finally:
            server.start()
        record(unaware, 200, 210)  # Its connection is dead, which it finds out only now.
    assert monitor.snapshot().n == 210 and server.password not in caplog.text + repr(monitor)


def test_a_reader_needs_only_the_right_to_select(server):
    import psycopg

    with sm.Monitor(url := server.new_url(), sm.ConfusionMatrix()) as monitor:
        record(monitor, 0, 10)
    with psycopg.connect(url) as db:
        db.execute("CREATE ROLE viewer LOGIN PASSWORD 'hunter2' IN ROLE pg_read_all_data")
    viewer = url.replace("//app:", "//viewer:")
    assert read(sm.Monitor(viewer)).snapshot.n == 10
    with pytest.raises(OSError, match="permission denied"):
        sm.Monitor(viewer, sm.ConfusionMatrix(), name="other")


def test_keywords_and_a_drivers_name_name_the_server(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PGPASSWORD", server.password)
    keywords = f"user=app host = '127.0.0.1' port={server.port} dbname=postgres"
    for place in (keywords, server.url.replace("://", "+psycopg://")):
        with sm.Monitor(place, sm.ConfusionMatrix(), name="keywords") as monitor:
            monitor.record_prediction(place, 1)
    assert monitor.coverage().pending == 2 and not list(tmp_path.iterdir())
    assert shown(keywords) == f"host='127.0.0.1' port={server.port} dbname=postgres"
    assert not any(map(is_monitor, ["day=1/fraud.db", "./host=a/fraud.db"]))


def test_readers_and_writers_follow_a_failover_to_a_replica_that_lagged(server, replica):
    import psycopg

    url = server.new_url()
    standby = url.replace(f":{server.port}/", f":{replica.port}/")
    both = url.replace(f":{server.port}/", f":{server.port},127.0.0.1:{replica.port}/")
    with sm.Monitor(both, sm.ConfusionMatrix()) as monitor:
        record(monitor, 0, 10)
        monitor.flush()
        with psycopg.connect(url) as db:
            [(written,)] = db.execute("SELECT pg_current_wal_lsn()")
        with psycopg.connect(standby, autocommit=True) as db:
            eventually(lambda: db.execute("SELECT pg_last_wal_replay_lsn() >= %s", [written]).fetchone()[0])
            assert sm.Monitor(standby).snapshot().n == 10
            db.execute("ALTER SYSTEM SET primary_conninfo = ''")
            db.execute("SELECT pg_reload_conf()")
            eventually(lambda: not db.execute("SELECT * FROM pg_stat_wal_receiver").fetchall())
        for start in range(10, 60, 10):
            record(monitor, start, start + 10)
            monitor.flush()
        assert (reader := sm.Monitor(both)).snapshot().n == monitor.snapshot().n == 60
        server.crash()
        try:
            replica.promote()
            for start in range(100, 180, 10):  # More writes than were lost, so no serial gives it away.
                monitor.record_predictions(ids := range(start, start + 10), [0] * 10)
                monitor.record_labels(ids, [1] * 10)
                monitor.flush()
            assert reader.snapshot().counts() == monitor.snapshot().counts() == (10, 0, 80, 0)
            record(monitor, 0, 60)
            monitor.close()
            assert reader.snapshot().counts() == (60, 0, 80, 0)
        finally:
            server.start()


def test_the_server_ends_the_write_of_a_frozen_process_which_then_loses_nothing(server, monkeypatch):
    import psycopg

    from stream_metrics._monitoring.postgres import Postgres

    def freeze(*arguments):
        monkeypatch.undo()
        frozen.set()
        thawed.wait(60)

    sm.Monitor(url := server.new_url(), sm.ConfusionMatrix()).close()
    with psycopg.connect(url) as db:
        db.execute("CREATE ROLE clerk LOGIN PASSWORD 'hunter2' IN ROLE pg_read_all_data, pg_write_all_data")
    frozen, thawed = threading.Event(), threading.Event()
    monkeypatch.setattr(Postgres, "hold", freeze)
    with sm.Monitor(url, sm.ConfusionMatrix()) as monitor:
        record(monitor, 0, 10)
        assert frozen.wait(60)
        with sm.Monitor(url.replace("//app:", "//clerk:"), sm.ConfusionMatrix()) as other:
            record(other, 10, 20)
            began = time.monotonic()
        assert other.snapshot().n == 10 and time.monotonic() < began + 45
        thawed.set()
        eventually(lambda: other.coverage().labelled == 20)


def test_no_connection_outlasts_a_failed_opening_a_reading_or_close(server):
    import psycopg

    url = f"{server.new_url()}&application_name=counted"
    with sm.Monitor(url, sm.ConfusionMatrix()) as monitor:
        record(monitor, 0, 10)
    with pytest.raises(ValueError):
        sm.Monitor(url, name="absent")
    assert (reader := sm.Monitor(url)).snapshot() == monitor.snapshot()
    with psycopg.connect(server.url, autocommit=True) as db:
        query = "SELECT * FROM pg_stat_activity WHERE application_name = 'counted'"
        assert eventually(lambda: not db.execute(query).fetchall()) and reader.coverage().labelled == 10


class Proxy:
    """Passes bytes to the server, and at the next COMMIT does one `fault`."""

    def __init__(self, port):
        self.fault, self._target, self._listener = None, port, socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, server = (
                    self._listener.accept()[0],
                    socket.create_connection(("127.0.0.1", self._target)),
                )
                lost = threading.Event()
                for pair in ((client, server), (server, client)):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass, args=(*pair, lost), daemon=True).start()

    def _pass(self, source, target, lost):
        with suppress(OSError), source:
            while (data := source.recv(65536)) and not lost.is_set():
                if data.endswith(b"COMMIT\0") and data[:1] == b"Q" and (fault := self.fault):
                    self.fault = None
                    if fault == "cut before the commit":
                        break
                    if fault == "silence":
                        continue
                    lost.set()
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


@pytest.mark.parametrize("fault", ["cut before the commit", "cut before its answer", "silence"])
def test_a_connection_lost_in_mid_commit_loses_no_row_and_repeats_none(fault, server, monkeypatch):
    monkeypatch.setattr("stream_metrics._monitoring.postgres._ANSWER_SECONDS", 1)
    monkeypatch.setattr("stream_metrics._monitoring.writer._FLUSH_SECONDS", 60)
    url, proxy, committed = server.new_url(), Proxy(server.port), fault == "cut before its answer"
    with sm.Monitor(url.replace(f":{server.port}/", f":{proxy.port}/"), sm.ConfusionMatrix()) as monitor:
        record(monitor, 0, 10)
        monitor.record_prediction(0, 0)
        proxy.fault = fault
        with pytest.raises(OSError):
            monitor.flush()
        with sm.Monitor(url, sm.ConfusionMatrix()) as other:
            assert other.snapshot().n == 10 * committed
            other.record_label(1, 0)  # A second try of a write that took place must not undo this.
        record(monitor, 10, 20)
    assert (
        other.snapshot().counts() == (20 - committed, committed, 0, 0) and other.health()["conflicting"] == 1
    )
    proxy.close()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://app:hunter2x@127.0.0.1:{}/postgres",
        "postgres://127.0.0.1:{}/postgres?user=app&password=hunter2x",
        "postgresql://app:hunter2@127.0.0.1:{}/absent",
        "postgresql://app:x@hunter2@127.0.0.1:{}/postgres",
        "postgresql://app:hunter2/x@127.0.0.1:{}/postgres",
        "postgresql://app:hunter2?x@127.0.0.1:{}/postgres",
        "postgresql://app:hunter2%zz@127.0.0.1:{}/postgres",
        "postgresql://127.0.0.1:{}/postgres?password=x&hunter2",
        "postgresql+psycopg://app:hunter2x@127.0.0.1:{}/postgres",
        "postgresql:/app:hunter2@127.0.0.1:{}/postgres",
        "host=127.0.0.1 port={} password=hunter2",
        "host=127.0.0.1 port={} password=x hunter2",
        "host=127.0.0.1 port={} password='x host=hunter2",
        "host=127.0.0.1 port={} password='x host=hunter2'",
        "host=127.0.0.1 port={} dbname= password=hunter2",
    ],
)
def test_no_error_shows_a_password(url, server):
    url = url.format(server.port)
    with pytest.raises((OSError, ValueError)) as raised:
        sm.Monitor(url, sm.ConfusionMatrix())
    assert is_monitor(url) and "hunter2" not in "".join(traceback.format_exception(raised.value)) + shown(url)
