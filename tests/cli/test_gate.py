"""`--require`, `compare`, and options given twice."""

import json
import time
from pathlib import Path

import numpy as np
import pytest

import stream_metrics as sm

YP = "--true y --pred p"
LOG = "y,p\n" + "1,1\n" * 80 + "1,0\n" * 20


@pytest.mark.parametrize(
    "rule, code, said",
    [
        ("recall>=0.8", 0, ""),
        ("recall <= .8", 0, ""),
        ("recall_high>0.85", 0, ""),
        ("recall>0.8", 3, "recall>0.8, since it is 0.8"),
        ("recall<0.8", 3, "recall<0.8"),
        ("recall_low>=0.75", 3, "since it is 0.7"),
        ("rows>=101", 3, "since it is 100."),
        ("specificity>=0", 3, "undefined"),
        ("specificity<=1", 3, "undefined"),
        ("recal>=0.8", 2, "'recall'"),
        ("recall", 2, "quotes"),
        ("recall>=nan", 2, "a number"),
    ],
)
def test_a_rule_on_a_log_and_on_its_state(attempt, run, rule, code, said):
    attempt(LOG)
    for done in (
        run("show state.json --require", rule),
        attempt(LOG, YP + " --require rows>0 --require", rule),
    ):
        assert done.code == code and said in done.err and bool(done.out) == (code != 2)


def test_each_failure_is_named_and_the_state_is_saved(attempt):
    done = attempt(LOG, YP + " --require recall>0.9 --require precision>0.9 --require rows<5")
    assert done.err.count("Requirement failed") == 2 and sm.load("state.json").n == 100


@pytest.mark.parametrize("log", ["", "y,p\n", "y,p\n,1\n"])
def test_no_rows_never_pass(run, log):
    Path("log.csv").write_text(log)
    assert run(f"report log.csv {YP} --require rows<5").code == 3


@pytest.mark.parametrize(
    "log, options, code",
    [
        ("1,,0", "--pred p", 0),
        ("1,,0", "--score p", 3),
        ("1,,0", "--score p --unanswered skip", 0),
        (",1,0", "--score p", 0),
        ("1,1,", "--pred p --time t --every 1d", 3),
        ("1,1,", "--pred p --weight t", 3),
        ("-100,1,0", "--pred p --ignore-label -100", 0),
    ],
)
def test_a_state_gets_the_verdict_of_its_report(attempt, run, log, options, code):
    reported = attempt(f"y,p,t\n1,1,1\n0,0,1\n{log}\n", f"--true y {options} --require rows>0")
    run("merge state.json -o total.json")
    assert [reported.code, run("show total.json --require rows>0").code] == [code] * 2
    assert run("show total.json --require rows>0 --unanswered skip").code == 0


def test_rows_that_python_skipped_need_a_decision(run):
    matrix = sm.ConfusionMatrix(missing="skip")
    matrix.update_many([1, 1], [1, None])
    sm.save(matrix, "state.json")
    gate = "show state.json --require recall>=0.5"
    assert (run(gate).code, run(gate + " --unanswered skip").code) == (3, 0)


@pytest.mark.parametrize("rule", ["balanced_accuracy>=0.9", "macro_recall>=0.9", "macro_f1_high>=0.9"])
def test_an_average_needs_both_classes(attempt, rule):
    done = attempt("y,p\n" + "0,0\n" * 200, f"{YP} --require {rule}")
    assert done.code == 3 and "the truth has only one" in done.err
    assert attempt("y,p\n1,1\n" + "0,0\n" * 200, f"{YP} --require {rule}").code == 0


def test_a_rule_must_hold_for_both_readings_wherever_the_rows_are_kept(attempt, run):
    """Recall is 90 / 95 among the labelled rows, and 90 / 140 if the unflagged stand for ten each."""
    rows = [(1, 1)] * 90 + [(0, 1)] * 10 + [(1, 0)] * 5 + [(0, 0)] * 95 + [("", 0)] * 900
    attempt("y,p\n" + "".join(f"{y},{p}\n" for y, p in rows))
    with sm.Monitor("live.db", sm.ConfusionMatrix()) as monitor:
        monitor.record_predictions(range(1100), [p for _, p in rows])
        monitor.record_labels(range(200), [y for y, _ in rows[:200]])
    run("merge live.db -o saved.json")
    for source in ("state.json", "live.db", "saved.json"):
        done = run(f"show {source} --require recall>=0.9")
        assert done.code == 3 and "from 0.6429 to 0.9474" in done.err and "withheld" in done.out
        assert run(f"show {source} --require recall<=0.9").code == 3
        assert run(f"show {source} --require recall>=0.6 --require precision>=0.9").code == 0
    assert "would hide" in run("show state.json saved.json").err


@pytest.mark.parametrize(
    "age, hits, alarm, said", [(5, 1, True, ""), (5, 0, True, '"alarm"'), (0, 1, False, "mature_after")]
)
def test_a_monitor_passes_only_when_it_is_mature_and_ok(run, age, hits, alarm, said):
    window = sm.TimeWindow(sm.ConfusionMatrix(), span="30d", step="1d")
    alarms = {"r": sm.Alarm("recall", below=0.9)} if alarm else None
    with sm.Monitor("live.db", window, alarms=alarms, mature_after="2d") as monitor:
        monitor.record_predictions(
            range(600), [hits] * 600, at=time.time() - np.linspace(age, 0, 600) * 86_400
        )
        monitor.record_labels(range(600), [1] * 600)
        printed = monitor.report()
    done = run("show live.db --require rows>0")
    assert done.code == (3 if said else 0) and said in done.err and done.out == printed + "\n"

    run("merge live.db -o copy.json")
    sm.save(window, "other.json")
    for states in ("copy.json", "copy.json other.json", "live.db other.json") if alarm else ():
        done = run(f"show {states} --require rows>0")
        assert (done.code, "had fired" in done.out) == ((3, True) if said else (0, False))


def test_a_gate_on_two_models(attempt):
    log = "y,a,b\n" + "1,1,1\n0,0,0\n" * 200 + "1,0,1\n" * 30
    rule = " --require difference.f1_low>=-0.01"
    assert [attempt(log, f"--true y --pred {x} --pred {y}{rule}").code for x, y in ("ab", "ba")] == [0, 3]


def test_compare(run):
    for name, hits in (("before", 90), ("after", 60)):
        state = sm.Sliced(sm.ConfusionMatrix(), by="c")
        state.update_many(
            [1] * 200, [1] * hits + [0] * (100 - hits) + [1] * 100, by=["FR"] * 100 + ["DE"] * 100
        )
        sm.save(state, name)
    got = json.loads(run("compare before after --metric recall --format json").out)
    assert got["differences"]["recall"]["value"] == pytest.approx(-0.15) and got["slices"][0]["c"] == "FR"
    rule = "--require difference.recall_low>=-0.01"
    assert (run(f"compare before after {rule}").code, run(f"compare after before {rule}").code) == (3, 0)
    assert run("compare before after --metric recal").code == 2


@pytest.mark.parametrize("option", ["--true", "--weight", "--time", "--id"])
def test_a_column_option_given_twice_is_refused(refusal, option):
    assert option in refusal(LOG, f"{YP} {option} a {option}=b")


def test_other_options_keep_the_last_with_a_note(report):
    done = report(LOG, YP + " --pos-label 0 --pos-label 1 --pred p --ignore-case --ignore-case")
    assert done.json["pos_label"] == 1
    assert done.err == "--pos-label is given more than once; the last, '1', is used.\n"


def test_a_remedy_names_an_option_and_leaves_the_users_words_alone(run, refusal):
    assert "pos_label.csv" in run(f"report pos_label.csv {YP}").err
    message = refusal("y,p\nmax_slices,pos_label\n", YP + " --pos-label other")
    assert "'max_slices', 'pos_label'" in message and "--pos-label" in message


CLASSES = "y,a,b,c\na,1,0,0\nb,0,.2,.8\nc,0,.8,.2\n"
UNSCORED = "y,p,s\n1,1,.9\n0,0,.1\n1,,\n"


@pytest.mark.parametrize(
    "log, options, rule, code, said",
    [
        (CLASSES, "--pos-label b", "roc_auc>0.6", 3, "it is 0.5"),
        (CLASSES, "--pos-label b", "macro_roc_auc>0.6", 0, ""),
        (CLASSES, "--pos-label a", "roc_auc>0.9", 0, ""),
        ("y,p\na;b,a\na,a\n", "--multilabel --label-separator ; --pos-label b", "recall>0.4", 3, "is 0."),
        (UNSCORED, "--score s --unanswered wrong", "roc_auc>0.9", 3, "1 row had no score"),
        (UNSCORED, "--score s --unanswered wrong", "recall>0.4", 0, ""),
        ("y,p,gpt-4o\n1,0,1\n", "--pred gpt-4o", "gpt-4o.recall>0.9", 0, ""),
    ],
)
def test_a_rule_judges_the_class_and_the_rows_that_are_meant(log, options, rule, code, said, attempt):
    columns = "--true y --score a --score b --score c" if log == CLASSES else YP
    done = attempt(log, f"{columns} {options}", "--require", rule)
    assert done.code == code and said in done.err


def test_compare_refuses_what_would_mislead_or_cannot_be_read(run):
    Path("log.csv").write_text("y,p\n1,1\n1,\n")
    run(f"report log.csv {YP} --save skipped.json --unanswered skip")
    run(f"report log.csv {YP} --save wrong.json --unanswered wrong")
    for words, said in [
        ("wrong.json skipped.json", "same --unanswered"),
        ("wrong.json wrong.json --metric fbeta", "needs an argument"),
        ("log.csv log.csv", "report --save"),
    ]:
        done = run(f"compare {words}")
        assert done.code == 2 and said in done.err
    assert run("compare skipped.json skipped.json --require after.rows>0").code == 0


def test_two_models_show_who_did_not_answer(run):
    Path("log.csv").write_text("y,p,q\n1,1,1\n0,0,\n")
    said = " ".join(run(f"report log.csv {YP} --pred q --unanswered wrong").out.split())
    assert "50.0% of the rows got an answer from q" in said and "among the answered rows is 1.000" in said


def test_a_handful_of_rows_names_no_better_model(run):
    Path("log.csv").write_text("y,p,q\n" + "1,0,1\n0,1,0\n" * 2 + "1,0,1\n")
    assert "cannot tell yet" in " ".join(run(f"report log.csv {YP} --pred q").out.split())


def test_an_average_needs_a_class_that_was_named_or_lies_in_another_slice(report, attempt, run):
    assert attempt("y,p\nham,ham\n", "--true y --pred p --pos-label spam --require macro_f1>0.9").code == 3
    report("y,p,site\nham,ham,a\nspam,spam,b\nham,ham,b\n", "--true y --pred p --by site")
    for site, code in (("a", 3), ("b", 0)):
        assert run(f"show state.json --where site={site} --require balanced_accuracy>0.9").code == code


def test_rows_that_a_monitor_sets_aside_need_a_decision(run):
    with sm.Monitor("live.db", sm.ConfusionMatrix()) as monitor:
        for id in range(10):
            monitor.record_prediction(id, 1 if id < 6 else "error")
        monitor.record_labels(range(10), [1] * 10)
    done = run("show live.db --require rows>0")
    assert done.code == 3 and "4 rows had labels that cannot go with the rest" in done.err
    assert run("show live.db --require rows>0 --unanswered skip").code == 0


def test_clusters_widen_the_reweighted_reading_too(report):
    """Each patient has ten like rows, so the interval must be about that of one row each."""
    patients = [(1, 1)] * 180 + [(0, 1)] * 20 + [(1, 0)] * 12 + [(0, 0)] * 188 + [("", 0)] * 1800
    lines = [f"{y},{p},{id}\n" for id, (y, p) in enumerate(patients)]
    once, clustered, plain = (
        report("y,p,id\n" + "".join(lines * times), f"--true y --pred p {more}").json["intervals"]["recall"][
            0
        ]
        for times, more in ((1, ""), (10, "--cluster id"), (10, ""))
    )
    assert clustered < once + 0.02 < plain - 0.03


@pytest.mark.parametrize("pred, label", [(1, "1"), ("error", 1), ("yes", "yes")])
@pytest.mark.parametrize("age, code", [(2, 3), (20, 0)])
def test_a_row_set_aside_fails_the_gate_only_inside_the_window(run, monkeypatch, pred, label, age, code):
    monkeypatch.setattr("stream_metrics._monitoring.count_log._FEWEST_ROWS_TO_PACK", 0)
    with sm.Monitor("live.db", sm.TimeWindow(sm.ConfusionMatrix(), span="7d", step="1d")) as monitor:
        monitor.record_prediction("stray", pred, at=time.time() - age * 86_400)
        monitor.record_label("stray", label)
        monitor.record_predictions(range(10), [1] * 10)
        monitor.record_labels(range(10), [1] * 10)
    assert run("show live.db --require rows>0").code == code


@pytest.mark.parametrize("pred, code", [(1, 0), (None, 3)])
def test_a_monitors_ignored_labels_fail_no_gate(run, pred, code):
    with sm.Monitor("live.db", sm.Sliced(sm.ConfusionMatrix(ignore=-1, missing="skip"), by="c")) as monitor:
        monitor.record_predictions(range(4), [1, 1, 1, pred], by="FR")
        monitor.record_labels(range(4), [1, -1, -1, 1])
    for where in ("", "--where c=FR"):
        done = run(f"show live.db --require rows>0 {where}")
        assert done.code == code and "No label for" not in done.out
