import json
import math
import re
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from pytest import approx
from sklearn import metrics as sk

import stream_metrics as sm
from stream_metrics._formulas.metric import METRICS
from stream_metrics.prometheus import Collector

RULES = Path(__file__).parents[2] / "examples" / "alerts.yml"
NOON = 1_714_564_800


def exposition(sources, **options):
    registry = CollectorRegistry()
    registry.register(Collector(sources, **options))
    return generate_latest(registry).decode()


def scrape(sources, **options):
    """Values by (name, *label values), the labels in alphabetical order of their names."""
    families = text_string_to_metric_families(exposition(sources, **options))
    samples = [sample for family in families for sample in family.samples]
    values = {
        (s.name.removeprefix("stream_metrics_"), *(v for _, v in sorted(s.labels.items()))): s.value
        for s in samples
    }
    assert len(values) == len(samples)
    return values


def test_every_metric_of_the_catalogue_is_exported_with_its_value():
    matrix = sm.ConfusionMatrix.from_counts(tp=5, fp=2, fn=3, tn=10.5)
    values = scrape({"m": matrix})
    for name, metric in METRICS.items():
        if not metric.needs:
            assert values[(name, "1", "m") if metric.per_class else (name, "m")] == matrix.get(name)
    assert values["true_negatives", "1", "m"] == values["true_positives", "0", "m"] == 10.5


def test_scores_sets_evaluations_monitors_and_alarms_are_exported(tmp_path, require):
    both, tags = sm.Evaluation(sm.ConfusionMatrix(), sm.ScoreHistogram()), sm.MultilabelConfusion()
    many, alarm = sm.MulticlassScores(["a", "b"]), sm.Alarm("recall", below=0.9)
    both.matrix.update_many([0, 1, 1], [0, 1, 0])
    both.scores.update_many([0, 1, 1], [-2.0, 3.0, -2.0])
    tags.update_many([{"a"}, {"b"}], [{"a"}, set()])
    many.update_many(["a", "b"], [[0.9, 0.1], [0.2, 0.8]])
    alarm.update_many([1] * 50, [0] * 50)
    with sm.Monitor(tmp_path / "m.db", sm.ConfusionMatrix()) as monitor:
        monitor.record_predictions([1, 2, 3], [1, 1, 1])
        monitor.record_label(1, 1)
        sources = {"e": both, "t": tags, "c": many, "m": monitor, "a": alarm, "empty": sm.ScoreHistogram()}
        values = scrape(sources)
    assert [values["up", model] for model in sources] == [1] * 6
    assert (values["rows", "e"], values["roc_auc", "e"], values["recall", "1", "e"]) == (3, 0.75, 0.5)
    assert math.isnan(values["log_loss", "e"])
    assert (values["exact_match", "t"], values["roc_auc", "c"], values["alarm_fired", "a"]) == (0.5, 1, 1)
    assert (values["coverage", "m", "pending"], values["true_positives", "1", "m"]) == (2, 1)
    lint = [require(program="promtool"), "check", "metrics"]
    assert subprocess.run(lint, input=exposition(sources), text=True).returncode == 0


def test_each_slice_has_every_class_and_keys_that_read_alike_are_pooled():
    sliced = sm.Sliced(sm.ConfusionMatrix(), by="2nd shop")
    sliced.update_many([0] * 6, [0] * 6, by=[None, "", 1, "1", "\ud800", 'a"}\n\\'])
    values = scrape({"m": sliced})
    found = {key[1]: value for key, value in values.items() if key[0] == "true_negatives" and key[2] == "1"}
    assert found == {"": 2, "1": 2, "\\ud800": 1, 'a"}\n\\': 1} and "_2nd_shop=" in exposition({"m": sliced})


@pytest.mark.parametrize("by", [("a b", "a-b"), "model", "class", ("_a", "__a")])
def test_slice_names_that_collide_are_refused(by):
    with pytest.raises(ValueError, match="would both be the label"):
        Collector({"m": sm.Sliced(sm.ConfusionMatrix(), by=by)})


def test_reading_as_of_now_empties_a_silent_window_without_changing_it():
    sliced = sm.Sliced(sm.TimeWindow(sm.ConfusionMatrix(), span="2h", step="1h"), by="shop")
    sliced.update_many([1, 1], [1, 0], at=[NOON - 3600, NOON], by="a")
    before, values = sliced.copy(), scrape({"m": sliced})
    assert values["recall", "1", "m", "a"] == 0.5
    assert values["newest_step_end_timestamp_seconds", "m"] == NOON + 3600
    assert scrape({"m": sliced}, as_of_now=True) == {
        ("up", "m"): 1,
        ("newest_step_end_timestamp_seconds", "m"): 0,
    }
    assert sliced == before


def test_a_failing_source_shows_as_down_and_spares_the_others(caplog):
    values = scrape({"bad": lambda: 1 / 0, "odd": lambda: 5, "good": sm.ConfusionMatrix})
    assert {key: value for key, value in values.items() if "good" not in key} == {
        ("up", "bad"): 0,
        ("up", "odd"): 0,
    }
    assert values["up", "good"] == 1 and "ZeroDivisionError" in caplog.text


def test_too_many_series_show_as_down(caplog):
    assert scrape({"m": sm.ConfusionMatrix(range(30_000))}) == {("up", "m"): 0} and "limit" in caplog.text


def test_only_counts_become_counters_and_never_those_of_a_window():
    text = exposition({"m": sm.ConfusionMatrix.from_counts(tp=1, fp=0, fn=0, tn=0)}, cumulative=True)
    assert "stream_metrics_true_positives_total counter" in text and "stream_metrics_recall gauge" in text
    with pytest.raises(ValueError, match="cumulative"):
        Collector({"m": sm.Sliced(sm.Rolling(sm.ConfusionMatrix(), 5), by="shop")}, cumulative=True)


def test_metrics_are_chosen_by_any_of_their_names():
    matrix = sm.ConfusionMatrix.from_counts(tp=1, fp=1, fn=3, tn=5)
    values = scrape({"m": matrix}, metrics=["tpr", "recall", "macro_ppv", "roc_auc"])
    assert (values["recall", "1", "m"], values["macro_precision", "m"]) == (0.25, (1 / 2 + 5 / 8) / 2)
    assert ("mcc", "m") not in values
    for name in ("recal", "fbeta", "macro_mcc"):
        with pytest.raises(ValueError, match=name):
            Collector({}, metrics=[name])


def test_without_the_client_the_import_names_the_install_command():
    script = "import sys; sys.modules['prometheus_client'] = None; import stream_metrics.prometheus"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[prometheus]"' in done.stderr


def test_the_rules_pass_and_fire_when_they_should(require):
    promtool = require(program="promtool")
    assert subprocess.run([promtool, "check", "rules", RULES]).returncode == 0
    assert (
        subprocess.run([promtool, "test", "rules", Path(__file__).with_name("alerts_test.yml")]).returncode
        == 0
    )


POD = """
import sys
from prometheus_client import CollectorRegistry, start_http_server
import stream_metrics as sm
from stream_metrics.prometheus import Collector
registry = CollectorRegistry()
registry.register(Collector({"fraud": sm.load(sys.argv[1])}))
print(start_http_server(0, "127.0.0.1", registry)[0].server_port, flush=True)
sys.stdin.read()
"""


def eventually(attempt):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := attempt():
                return result
        time.sleep(0.2)
    pytest.fail("Prometheus did not answer")


def test_a_real_prometheus_pools_two_processes_to_the_merged_value(require, tmp_path):
    prometheus, rng = require(program="prometheus"), np.random.default_rng(0)
    truth, country = rng.integers(0, 2, 1000), rng.choice(["DE", 'F"R'], 1000)
    pred = np.where(rng.random(1000) < np.linspace(0.5, 1, 1000), truth, 1 - truth)
    with ExitStack() as stack:

        def start(*command, **pipes):
            process = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
            stack.callback(process.kill)
            return process

        pods, merged = [], 0
        for rows in (slice(100), slice(100, None)):
            pod, file = sm.Sliced(sm.ConfusionMatrix([0, 1]), by="country"), tmp_path / f"{len(pods)}.json"
            pod.update_many(truth[rows], pred[rows], by=country[rows])
            sm.save(pod, file)
            merged += pod
            pods.append(start(sys.executable, "-c", POD, file, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        targets = [f"127.0.0.1:{int(pod.stdout.readline())}" for pod in pods]
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(RULES)],
            "scrape_configs": [{"job_name": "pods", "static_configs": [{"targets": targets}]}],
        }
        (tmp_path / "config.yml").write_text(json.dumps(config))
        options = ["--config.file=config.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"]
        log = tmp_path / "log"
        start(prometheus, *options, cwd=tmp_path, stderr=stack.enter_context(log.open("w")))
        address = eventually(lambda: re.search(r"Listening on.*(127\.0\.0\.1:[1-9]\d*)", log.read_text()))[1]

        def query(promql):
            url = f"http://{address}/api/v1/query?{urlencode({'query': promql})}"
            with build_opener(ProxyHandler({})).open(url, timeout=30) as answer:
                results = json.load(answer)["data"]["result"]
            return {result["metric"].get("country"): float(result["value"][1]) for result in results}

        positives = {name: sum(truth[country == name]) for name in merged}
        eventually(lambda: query('model:stream_metrics_positives:sum{class="1"}') == positives)
        recalls = {name: matrix.recall() for name, matrix in merged.items()}
        eventually(lambda: query('model:stream_metrics_recall:pooled{class="1"}') == recalls)
        tn, fp = (
            f'sum(stream_metrics_{cell}{{class="1"}})' for cell in ("true_negatives", "false_positives")
        )
        specificity = query(f"{tn} / ({tn} + {fp})")[None]
        assert (
            specificity == merged.total().specificity() == approx(sk.recall_score(truth, pred, pos_label=0))
        )
