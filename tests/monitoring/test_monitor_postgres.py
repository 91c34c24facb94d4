"""What is particular to a server: restarts, cut connections and passwords."""

import socket
import threading
import traceback
from contextlib import suppress

import pytest

import stream_metrics as sm
from stream_metrics._monitoring.location import is_monitor, shown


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
            for call in (monitor.flush, monitor.snapshot, monitor._read, lambda: sm.Monitor(url)):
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
    assert sm.Monitor(viewer)._read().snapshot.n == 10
    with pytest.raises(OSError, match="permission denied"):
        sm.Monitor(viewer, sm.ConfusionMatrix(), name="other")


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
        "postgresql+psycopg://app:hunter2@127.0.0.1:{}/postgres",
        "postgresql:/app:hunter2@127.0.0.1:{}/postgres",
        "host=127.0.0.1 port={} password=hunter2",
    ],
)
def test_no_error_shows_a_password(url, server):
    url = url.format(server.port)
    with pytest.raises((OSError, ValueError)) as raised:
        sm.Monitor(url, sm.ConfusionMatrix())
    assert is_monitor(url) and "hunter2" not in "".join(traceback.format_exception(raised.value)) + shown(url)
