import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.error import HTTPError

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


def get(app, path="/"):
    return b"".join(app({"PATH_INFO": path, "REQUEST_METHOD": "GET"}, lambda *_: None)).decode()


def test_the_first_screen_says_whether_the_model_is_all_right(monitors, require, tmp_path):
    pages = {name: get(site.Site(path, None, name)) for name, path in monitors.items()}
    assert "No labelled rows" in pages["empty"] and "No alarm has fired" in pages["healthy"]
    assert "has fired: recall below 0.9 in country FR." in pages["alarmed"]
    assert "900 of 9,000 predictions (10.0%)" in pages["healthy"]
    order = 'class="cards".*Over time.*changed first.*?<td>FR<.*Volume.*Selection rate.*Drift'
    assert re.search(order, pages["alarmed"], re.S)
    frames = ""
    for name, page in pages.items():
        assert "<b>DE" not in page and 'http-equiv="refresh"' in page
        assert not re.search(r"src=|href=|url\(|@import|<script|<link|https?:", page)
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
    read, readings = sm.Monitor._read, []
    monkeypatch.setattr(sm.Monitor, "_read", lambda self: readings.append(1) or read(self))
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
    assert "no estimates" in get(unsuited) and "has fired" in get(unsuited)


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


def test_the_page_warns_of_a_blind_alarm_and_of_labels_that_lag(tmp_path):
    path, template = str(tmp_path / "slow.db"), sm.TimeWindow(sm.ConfusionMatrix(), span="7d", step="1d")
    alarms = {"recall": sm.Alarm("recall", below=0.9)}
    with sm.Monitor(path, template, alarms=alarms, mature_after="1d") as monitor:
        monitor.record_predictions([1, 2], ["ok", "ok"], at=[time.time() - 21 * DAY, time.time()])
        monitor.record_label(1, "fraud")
    page = get(site.Site(path, None, "m"))
    assert "cannot judge these rows" in page and "Labels lag far behind" in page and "No alarm" not in page


def test_labels_do_not_lag_for_a_step_having_just_begun(tmp_path):
    path, midnight = str(tmp_path / "brisk.db"), time.time() // DAY * DAY
    with sm.Monitor(path, sm.TimeWindow(sm.ConfusionMatrix(), span="1d", step="1d")) as monitor:
        monitor.record_predictions([1, 2], [1, 1], at=[midnight - 2, midnight])
        monitor.record_label(1, 1)
    assert "Labels lag" not in get(site.Site(path, None, "m"))
