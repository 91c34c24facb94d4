import gzip
import math
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from pytest import approx
from servers import RULES, eventually, prometheus, started
from sklearn import metrics as sk

import stream_metrics as sm
from stream_metrics._formulas.metric import METRICS
from stream_metrics.prometheus import Collector, metrics_app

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
    values = scrape({"m": matrix}, metrics=["tpr", "recall", "macro_ppv"])
    assert (values["recall", "1", "m"], values["macro_precision", "m"]) == (0.25, (1 / 2 + 5 / 8) / 2)
    assert ("mcc", "m") not in values
    for name in ("recal", "fbeta", "macro_mcc"):
        with pytest.raises(ValueError, match=name):
            Collector({}, metrics=[name])


def test_a_metric_that_a_source_lacks_is_warned_of_once():
    with pytest.warns(UserWarning, match="'s' has no 'recall'") as said:
        collector = Collector({"s": sm.ScoreHistogram, "e": sm.Evaluation()}, metrics=["recall", "roc_auc"])
        collector.collect(), collector.collect()
    assert len(said) == 1


@pytest.mark.parametrize("name", ["job", "instance"])
def test_a_slice_that_prometheus_will_rename_is_warned_of(name):
    for source in (sm.Sliced(sm.ConfusionMatrix(), by=name), sm.Alarm("recall", below=0.9, by=name)):
        with pytest.warns(UserWarning, match=f"exported_{name}"):
            Collector({"m": source})


@pytest.mark.parametrize("options", [{}, {"cumulative": True}, {"metrics": ["macro_f1", "tpr"]}])
def test_every_series_can_be_asked_for_by_name_even_if_it_came_later(options):
    sliced, registry = sm.Sliced(sm.Evaluation(), by="k"), CollectorRegistry()
    registry.register(Collector({"m": lambda: sliced}, **options))
    sliced.update(1, 1, score=0.5, by="a")
    names = {sample.name for family in registry.collect() for sample in family.samples}
    assert "stream_metrics_recall" in names
    for name in names:
        assert {s.name for f in registry.restricted_registry([name]).collect() for s in f.samples} == {name}


def test_the_positive_class_is_marked_where_there_is_one():
    binary, pets = sm.ConfusionMatrix.from_counts(tp=1, fp=1, fn=1, tn=1), sm.ConfusionMatrix(list("abc"))
    marks = {k[1:]: v for k, v in scrape({"b": binary, "p": pets}).items() if k[0] == "positive_class"}
    assert marks == {("1", "b"): 1, ("0", "b"): 0}


def test_two_models_and_unlabelled_rows_are_exported(require):
    trial, served = sm.Sliced(sm.Comparison("old", "new"), by="metric"), sm.Predictions()
    trial.update_many([1] * 4, {"old": [1, 0, 0, 0], "new": [1, 1, 1, 0]}, by="k")
    served.update_many(y_pred=[1, 0, 0, 0])
    values = scrape(sources := {"t": trial, "s": served})
    assert (values["recall", "old", "1", "k", "t"], values["true_positives", "new", "1", "k", "t"]) == (
        0.25,
        3,
    )
    found = [values[f"difference{end}", "k", "recall", "t"] for end in ("", "_low", "_high")]
    assert found == list(trial["k"].difference("recall")) and found[0] == 0.5
    assert (values["predictions", "0", "s"], values["selection_rate", "s"]) == (3, 0.25)
    lint = [require(program="promtool"), "check", "metrics"]
    assert subprocess.run(lint, input=exposition(sources), text=True).returncode == 0


def test_an_alarm_has_a_series_for_each_slice():
    alarm = sm.Alarm("recall", below=0.9, by="shop")
    alarm.update_many([1] * 150, [0] * 50 + [1] * 100, by=[1] * 50 + ["1"] * 50 + ["b"] * 50)
    assert scrape({"a": alarm}) == {
        ("up", "a"): 1,
        ("alarm_fired", "a", "1"): 1,
        ("alarm_fired", "a", "b"): 0,
    }


def test_a_month_ends_by_its_own_calendar():
    window = sm.TimeWindow(sm.ConfusionMatrix(), span=None, step="1mo", tz="Europe/Paris")
    window.update(1, 1, at=datetime(2025, 3, 5))
    end = datetime.fromisoformat("2025-04-01T00:00+02:00").timestamp()
    assert scrape({"m": window})["newest_step_end_timestamp_seconds", "m"] == end


def test_the_commands_own_answer_is_the_clients(require):
    sliced = sm.Sliced(sm.ConfusionMatrix(), by="shop")
    sliced.update_many(
        [0, 1, 1, 0], [0, 1, 0, 0], [1e-7, 1, 1e17, 2.5], by=[None, 'é"}\n\\', "\ud800", 'é"}\n\\']
    )
    sources = {"a": lambda: sliced, 'b"': sm.ConfusionMatrix, "c": sliced.total}

    def samples(text):
        return repr(
            [(f.name, f.type, f.documentation, f.samples) for f in text_string_to_metric_families(text)]
        )

    def answer(**environ):
        return b"".join(metrics_app(sources)(environ, lambda status, headers: None))

    assert samples(answer().decode()) == samples(exposition(sources))
    assert gzip.decompress(answer(HTTP_ACCEPT_ENCODING="gzip")) == answer()
    assert answer(QUERY_STRING="name[]=stream_metrics_up").count(b"\n") == 5
    assert subprocess.run([require(program="promtool"), "check", "metrics"], input=answer()).returncode == 0


def test_a_monitor_with_alarms_has_a_status(tmp_path):
    alarms = {"r": sm.Alarm("recall", below=0.9)}
    with sm.Monitor(tmp_path / "m.db", sm.ConfusionMatrix(), alarms=alarms, mature_after="1h") as monitor:
        monitor.record_prediction(0, 1)
        young = scrape({"m": monitor})
        monitor.record_predictions(range(1, 200), [0] * 199, at=time.time() - 7200)
        monitor.record_labels(range(200), [1] * 200)
        failed = scrape({"m": monitor})
    assert [young["status", "m", status] for status in ("ok", "doubt", "alarm")] == [0, 1, 0]
    assert young["doubts", "m"] == failed["status", "m", "alarm"] == failed["alarm_fired", "r", "m"] == 1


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


def test_a_real_prometheus_pools_two_processes_to_the_merged_value(require, tmp_path):
    rng = np.random.default_rng(0)
    truth, country = rng.integers(0, 2, 1000), rng.choice(["DE", 'F"R'], 1000)
    pred = np.where(rng.random(1000) < np.linspace(0.5, 1, 1000), truth, 1 - truth)
    pred[(truth == 0) & (rng.random(1000) < 0.5)] = 1
    with ExitStack() as stack:
        pods, merged = [], 0
        for rows in (slice(100), slice(100, None)):
            pod, file = sm.Sliced(sm.ConfusionMatrix([0, 1]), by="country"), tmp_path / f"{len(pods)}.json"
            pod.update_many(truth[rows], pred[rows], by=country[rows])
            sm.save(pod, file)
            merged += pod
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            pods.append(started(stack, sys.executable, "-c", POD, file, **pipes))
        targets = [f"127.0.0.1:{int(pod.stdout.readline())}" for pod in pods]
        ask = prometheus(stack, require(program="prometheus"), tmp_path, targets)

        def query(promql):
            return {labels.get("country"): value for labels, value in ask(promql)}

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
        assert specificity < 0.5 and max(recalls.values()) < 0.8
        low = eventually(lambda: ask('ALERTS{alertname="ModelRecallLow"}'))
        assert {labels["class"] for labels, _ in low} == {"1"}
