import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from html import unescape
from http.client import HTTPConnection
from urllib.error import HTTPError
from urllib.parse import urljoin

import numpy as np
import pytest
from servers import chromium, eventually, fetch, prometheus, started

import stream_metrics as sm
from stream_metrics._cli import site

DAY = 86_400
SERVE = [sys.executable, "-m", "stream_metrics", "serve"]
COUNTRIES = ["FR", "<b>DE", "ES"]
# Runs beside the page, which itself may run no script, and reports how the browser laid it out.
INSPECTOR = """<iframe src="%s.html" width="%d" height="%d" onload="
  const page = this.contentDocument, root = page.documentElement;
  const first = [...page.querySelectorAll('.status, .card, .missing')];
  document.body.append(`[overflow=${root.scrollWidth - root.clientWidth}`
    + ` below=${first.filter(part => part.getBoundingClientRect().bottom > this.height).length}]`)
"></iframe>"""


def make(path, days=10, fall=0.0):
    """Recall is 0.95, less `fall` in FR on the last five days. Today has no labels yet."""
    template = sm.TimeWindow(sm.Sliced(sm.Evaluation(), by="country"), span="30d", step="1d")
    alarms, random = {"recall": sm.Alarm("recall", below=0.9, by="country")}, np.random.default_rng(0)
    with sm.Monitor(path, template, alarms=alarms, mature_after="2d") as monitor:
        for day in range(days):
            ids, true, country = 900 * day + np.arange(900), random.random(900) < 0.4, np.tile(COUNTRIES, 300)
            right = random.random(900) < 0.95 - fall * ((country == "FR") & (day >= days - 5))
            score = np.round(((true == right) + random.random(900)) / 2, 2)
            at = time.time() - (days - 1 - day) * DAY
            monitor.record_predictions(ids, true == right, score=score, at=at, by=country)
            if day < days - 1:
                monitor.record_labels(ids, true)
    return str(path)


@pytest.fixture(scope="module")
def monitors(tmp_path_factory):
    folder, kinds = (
        tmp_path_factory.mktemp("monitors"),
        {"empty": (0, 0), "healthy": (10, 0), "alarmed": (10, 0.35)},
    )
    return {name: make(folder / f"{name}.db", *kind) for name, kind in kinds.items()}


def answer(app, address):
    path, _, query = urljoin("/", address).partition("?")
    environ, statuses = {"PATH_INFO": path, "QUERY_STRING": query, "REQUEST_METHOD": "GET"}, []
    text = b"".join(app(environ, lambda status, _: statuses.append(int(status[:3])))).decode()
    return statuses[0], text


def get(app, address="/"):
    return answer(app, address)[1]


def links(page):
    return {
        unescape(text): unescape(target) for target, text in re.findall('<a href="(.*?)">(.*?)</a>', page)
    }


def test_the_first_screen_says_whether_the_model_is_all_right(monitors, require, tmp_path):
    pages = {name: get(site.Site(path, None, name)) for name, path in monitors.items()}
    assert "No labelled rows" in pages["empty"] and "none has fired" in pages["healthy"]
    since = f"{datetime.now(UTC) - timedelta(days=4):%Y-%m-%d}"
    assert re.search(f"Recall is below 0.9 in <a[^>]*>country FR</a>, since <time>{since}", pages["alarmed"])
    assert "900 of 9,000 predictions (10.0%)" in pages["healthy"]
    order = 'class="cards".*events.*Over time.*worst first.*?>FR<.*provisional.*Volume.*Selection rate.*Drift'
    assert re.search(order, pages["alarmed"], re.S)
    frames = ""
    for name, page in pages.items():
        assert "<b>DE" not in page and 'http-equiv="refresh"' in page
        assert not re.search(r"src=|href=\"[^?]|url\(|@import|<script|<link|https?:", page)
        (tmp_path / f"{name}.html").write_text(page, encoding="utf-8")
        frames += INSPECTOR % (name, 1280, 720) + INSPECTOR % (name, 380, 740)
    (tmp_path / "frames.html").write_text(frames)
    dom = chromium(require(program="chromium"), tmp_path, "--dump-dom", (tmp_path / "frames.html").as_uri())
    assert re.findall(r"\[(overflow=\d+ below=\d+)]", dom) == ["overflow=0 below=0"] * 6


@pytest.mark.parametrize(
    ("template", "predictions", "labels"),
    [
        (sm.ConfusionMatrix(), list("abc"), list("abb")),
        (sm.ScoreHistogram(), [0.1, 0.7, 0.9], [0, 0, 1]),
        (sm.MultilabelConfusion(), [{"a"}, set(), {"b"}], [{"a"}, {"b"}, {"b"}]),
        (sm.MulticlassScores([0, 1, 2]), np.eye(3), [0, 1, 1]),
        (sm.Comparison("a", "b"), {"a": [1, 0, 1], "b": [1, 1, 0]}, [1, 1, 0]),
    ],
    ids=lambda value: getattr(value, "_kind", ""),
)
def test_every_kind_of_monitor_is_served(template, predictions, labels, tmp_path):
    window = sm.TimeWindow(sm.Sliced(template, "k"), span="7d", step="1d")
    with sm.Monitor(tmp_path / "m.db", window) as monitor:
        monitor.record_predictions(range(3), predictions, at=time.time() - np.arange(3) * DAY, by=list("xxy"))
        monitor.record_labels(range(3), labels)
    app = site.Site(str(tmp_path / "m.db"), None, "m")
    assert "Measured on 3 rows" in get(app) and 'stream_metrics_up{model="m"} 1.0' in get(app, "/metrics")


def test_many_viewers_cost_one_reading(monitors, monkeypatch):
    read, readings = site.read, []
    monkeypatch.setattr(site, "read", lambda self: readings.append(1) or read(self))
    monkeypatch.setattr(site, "FRESH_SECONDS", 600)
    app = site.Site(monitors["healthy"], None, "m")
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda path: get(app, path), ["/", "/metrics"] * 8))
    assert len(readings) == 1 and len(set(answers)) == 2


def test_a_store_that_is_down_is_said_to_be_and_may_come_back(tmp_path, monkeypatch):
    monkeypatch.setattr(site, "FRESH_SECONDS", -1)
    app = site.Site(str(tmp_path / "m.db"), None, "m")
    assert "is down" in get(app) and 'stream_metrics_up{model="m"} 0.0' in get(app, "/metrics")
    make(tmp_path / "m.db", 2)
    assert "1,800 predictions" in get(app) and 'stream_metrics_up{model="m"} 1.0' in get(app, "/metrics")


def test_labels_that_come_too_late_are_on_the_page_and_in_the_metrics(tmp_path):
    with sm.Monitor(tmp_path / "m.db", sm.TimeWindow(sm.ConfusionMatrix(), span="2d", step="1d")) as monitor:
        monitor.record_predictions(range(4), [1] * 4, at=time.time() - np.array([5, 5, 5, 0]) * DAY)
        monitor.record_label(3, 1)
        monitor.flush()
        monitor.record_labels(range(3), [0] * 3)
    app = site.Site(str(tmp_path / "m.db"), None, "m")
    assert "are in no metric: 3" in get(app) and 'state="too_late"} 3.0' in get(app, "/metrics")


def test_a_reference_gives_drift_and_marked_estimates(monitors):
    reference = sm.Monitor(monitors["healthy"]).snapshot()
    page = get(site.Site(monitors["alarmed"], None, "m", None, reference, "label_shift"))
    assert all(words in page for words in ("Drift from the reference", "label_shift", "not measurements"))
    unsuited = site.Site(monitors["alarmed"], None, "m", None, sm.ConfusionMatrix(), "label_shift")
    with pytest.raises(ValueError, match="reference"):
        unsuited.check()
    assert "no estimates" in get(unsuited) and "Recall is below" in get(unsuited)


def test_a_service_that_has_stopped_does_not_look_well(monitors, tmp_path):
    with sm.Monitor(tmp_path / "m.db", sm.TimeWindow(sm.ConfusionMatrix(), span="7d", step="1h")) as monitor:
        monitor.record_prediction(1, 1, at=time.time() - DAY)
    pages = [get(site.Site(str(path), None, "m")) for path in (tmp_path / "m.db", monitors["healthy"])]
    assert ["Nothing has been counted since" in page for page in pages] == [True, False]


def test_a_path_without_a_monitor_is_refused_and_none_is_made(tmp_path):
    done = subprocess.run([*SERVE, tmp_path / "typo.db"], capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and "no monitor at" in done.stderr and not list(tmp_path.iterdir())


def test_a_real_prometheus_fires_on_a_slices_alarm(monitors, require, tmp_path):
    with ExitStack() as stack:
        server = started(stack, *SERVE, monitors["alarmed"], "--port", "0", stderr=subprocess.PIPE)
        address = re.search(r"127\.0\.0\.1:\d+", server.stderr.readline())[0]
        ask = prometheus(stack, require(program="prometheus"), tmp_path, [address])
        assert "&lt;b&gt;DE" in fetch(f"http://{address}/")
        only = fetch(f"http://{address}/metrics?name[]=stream_metrics_up").splitlines()
        assert only[2:] == ['stream_metrics_up{model="alarmed.db"} 1.0']
        with pytest.raises(HTTPError, match="404") as missing:
            fetch(f"http://{address}/other")
        missing.value.close()
        ((labels, _),) = eventually(lambda: ask('ALERTS{alertname="ModelAlarmFired",alertstate="firing"}'))
        assert (labels["country"], labels["alarm"], labels["model"]) == ("FR", "recall", "alarmed.db")


def test_a_stray_prediction_leaves_the_page_and_the_positive_class(tmp_path):
    path = make(tmp_path / "stray.db", days=3)
    with sm.Monitor(path, sm.Monitor(path).snapshot()) as monitor:
        monitor.record_prediction("stray", -1, score=0.5, by="FR")
        monitor.record_label("stray", 1)
    app = site.Site(path, None, "m")
    assert re.search("positive class: 1.*Selection rate", get(app), re.S)
    assert 'positive_class{class="1",model="m"} 1.0' in get(app, "/metrics")


def test_a_blind_alarm_is_a_doubt(tmp_path):
    path, template = str(tmp_path / "slow.db"), sm.TimeWindow(sm.ConfusionMatrix(), span="7d", step="1d")
    alarms = {"recall": sm.Alarm("recall", below=0.9)}
    with sm.Monitor(path, template, alarms=alarms, mature_after="1d") as monitor:
        monitor.record_predictions([1, 2], ["ok", "ok"], at=[time.time() - 3 * DAY, time.time()])
        monitor.record_label(1, "fraud")
    page = get(site.Site(path, None, "m"))
    assert "<title>DOUBT: m" in page and "none has fired" not in page


def test_a_slices_page_has_its_fall_and_its_last_steps(tmp_path):
    app = site.Site(make(tmp_path / "m.db", 17, 0.35), None, "m")
    page = get(app, links(get(app))["country FR"])
    parts = [
        "Measured on 4,200 rows",
        "limit, 0.9",
        "Change began",
        "7 mature steps against",
        "Confusion matrix",
    ]
    assert [part for part in parts if part not in page] == []
    starts = re.findall(r"since=[-0-9]+T([0-9]+%3A[0-9]+)", page)
    assert set(starts) == {"00%3A00"}  # Or a link would leave out the step in which the fall began.
    assert re.search(r"fell from \S+ to \S+ in <a [^>]*since[^>]*>country FR<", page)
    assert "Measured on 1,200 rows" in get(app, links(page)["The last 7 steps"])


def test_a_slices_page_lists_the_slices_within_it_once(tmp_path):
    with sm.Monitor(tmp_path / "m.db", sm.Sliced(sm.ConfusionMatrix(), by=["country", "os"])) as monitor:
        monitor.record_predictions([1, 2, 3], [1, 1, 0], by=[("FR", "ios"), ("FR", "web"), ("DE", "ios")])
        monitor.record_labels([1, 2, 3], [1, 0, 0])
    app = site.Site(str(tmp_path / "m.db"), None, "m")
    page = get(app, "/?where=country=FR")
    assert re.findall("Slices by (.*?), worst", page) == ["os"]
    assert "Measured on 1 row," in get(app, links(page)["ios"])


def test_each_link_leads_to_its_own_slice(tmp_path):
    keys = [
        None,
        "",
        '""',
        "(missing)",
        1,
        "1",
        "a&b=c#?",
        "<i>",
        "%41+ é",
        "x" * 50 + "a" + "x" * 50,
        "x" * 101,
    ]
    with sm.Monitor(tmp_path / "m.db", sm.Sliced(sm.ConfusionMatrix(), by="k=v")) as monitor:
        for place, key in enumerate(keys):
            ids = [f"secret{place}/{i}" for i in range(place + 2)]
            monitor.record_predictions(ids, [1] * len(ids), by=[key] * len(ids))
            monitor.record_labels(ids, [1] * len(ids))
    app = site.Site(str(tmp_path / "m.db"), None, "m")
    pages = [get(app, unescape(target)) for target in re.findall('<a href="(.*?)"', get(app))]
    assert sorted(int(re.search(r"Measured on (\d+)", page)[1]) for page in pages) == [*range(2, 13)]
    assert not re.search("secret|<i></", "".join(pages))


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("where=country=XX", 404),
        ("where=planet=FR", 400),
        ("where=FR", 400),
        ("country=FR", 400),
        ("where", 400),
        ("where=%ff", 400),
        ("since=monday", 400),
        ("since=0001-01-01", 400),
        ("since=2026-01-02&until=2026-01-01", 400),
        ("since=2026-01-01&since=2026-01-02", 400),
        ("since=&until=", 200),
        ("until=2001-01-01", 200),
    ],
)
def test_a_query_that_cannot_be_shown_says_why(monitors, query, status):
    found, text = answer(site.Site(monitors["healthy"], None, "m"), f"?{query}")
    assert found == status and "is down" not in text and text.startswith("<!doctype") == (status == 200)


def test_on_loopback_it_answers_only_to_its_own_names_whoever_sits_idle(monitors):
    with ExitStack() as stack:
        words = monitors["empty"], "--port", "0", "--allow-host", "Proxy.example"
        server = started(stack, *SERVE, *words, stderr=subprocess.PIPE)
        port = int(re.search(r"127\.0\.0\.1:(\d+)", server.stderr.readline())[1])
        for _ in range(150):
            stack.enter_context(socket.create_connection(("127.0.0.1", port)))

        def status(path, host):
            with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                connection.request("GET", path, headers={"Host": host})
                return connection.getresponse().status

        known = ["localhost", f"LOCALHOST:{port}", "[::1]:9", "127.0.0.1", "proxy.example:443"]
        other = ["other.example", "localhost.example", "127.0.0.1.example", "[", ""]
        for path in ("/", "/metrics"):
            assert [status(path, host) for host in known + other] == [200] * 5 + [403] * 5
