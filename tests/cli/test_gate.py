"""`--require`, `compare`, and options given twice."""

import json
from pathlib import Path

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


@pytest.mark.parametrize("outputs", ["--pred p", "--score p", "--score p --threshold 1"])
def test_rows_without_an_answer_need_a_decision(attempt, outputs):
    log, options = "y,p\n1,1\n0,0\n1,\n", f"--true y {outputs} --require rows>0"
    assert (attempt(log, options).code, attempt(log, options + " --unanswered skip").code) == (3, 0)
    assert attempt("y,p\n1,1\n,1\n", options).code == 0


def test_a_state_with_skipped_rows_needs_that_decision_too(attempt, run):
    log, gate = "y,p\n1,1\n1,\n,1\n", "show state.json --require recall>=0.5"
    attempt(log)
    assert (run(gate).code, run(gate + " --unanswered skip").code) == (3, 0)
    attempt(log, YP + " --unanswered wrong")
    assert (run(gate).code, run(gate + "1").code) == (0, 3)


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
    run(f"report log.csv {YP} --save skipped.json")
    run(f"report log.csv {YP} --save wrong.json --unanswered wrong")
    for words, said in [
        ("wrong.json skipped.json", "same --unanswered"),
        ("wrong.json wrong.json --metric fbeta", "needs an argument"),
        ("log.csv log.csv", "report --save"),
    ]:
        done = run(f"compare {words}")
        assert done.code == 2 and said in done.err
    assert "1 row, 1 skipped" in run("compare skipped.json skipped.json").out


def test_two_models_show_who_did_not_answer(run):
    Path("log.csv").write_text("y,p,q\n1,1,1\n0,0,\n")
    said = " ".join(run(f"report log.csv {YP} --pred q --unanswered wrong").out.split())
    assert "50.0% of the rows got an answer from q" in said and "true negative in specificity" in said


def test_a_handful_of_rows_names_no_better_model(run):
    Path("log.csv").write_text("y,p,q\n" + "1,0,1\n0,1,0\n" * 2 + "1,0,1\n")
    assert "cannot tell yet" in " ".join(run(f"report log.csv {YP} --pred q").out.split())
