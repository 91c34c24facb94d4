"""Every kind of model, missing answers and local calendars, against scikit-learn and pandas."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import metrics as sk

import stream_metrics as sm
from stream_metrics._inputs.labels import NO_ANSWER

YP = "--true y --pred p"


def pairs(done):
    return {(cell["true"], cell["pred"]): cell["count"] for cell in done.json["cells"]}


def scores_of(*names):
    return "--true y " + " ".join(f"--score {name}" for name in names)


@pytest.mark.parametrize(
    "classes, form",
    [(["cat", "cow", "cod"], "proba_{}"), ([10, 11, 12], "p{}"), (["C1", "C2", "C3"], "{}_score")],
)
def test_a_column_for_each_class_is_matched_by_name(report, classes, form):
    rng = np.random.default_rng(0)
    chances, y = rng.dirichlet([1, 1, 1], 60), rng.choice(classes, 60)
    names = [form.format(label) for label in classes]
    log = pd.DataFrame(chances, columns=names).assign(y=y, p=classes[0]).to_csv()
    got = report(log, scores_of(*names[::-1])).json["metrics"]
    aucs = [sk.roc_auc_score(y == label, chances[:, i]) for i, label in enumerate(classes)]
    assert got["macro_roc_auc"] == approx(np.mean(aucs))
    assert got["accuracy"] == approx(np.mean(np.array(classes)[chances.argmax(axis=1)] == y))
    assert report(log, scores_of(*names) + " --pred p").json["metrics"]["accuracy"] == np.mean(
        y == classes[0]
    )


def test_classes_are_settled_by_the_first_labelled_rows(report, small_lots):
    done = report("y,pcat,pdog\n" + ",0.5,0.5\n" * 200 + "dog,0.25,0.75\n", scores_of("pcat", "pdog"))
    assert pairs(done) == {("dog", "dog"): 1} and done.state.scores.skipped == 200
    assert "--score 'pcat'" in done.err


def test_class_pairs_unnamed_scores_in_order(report):
    log = '{"y": "dog", "s": [0.25, 0.75]}\n'
    done = report(log, scores_of("s.0", "s.1") + " --class cat --class dog", name="log.jsonl")
    assert pairs(done) == {("dog", "dog"): 1} and "order given" in done.err


@pytest.mark.parametrize(
    "log, names, said",
    [
        ("y,a,b\na,0.5,0.5\nc,0.5,0.5\n", "a b", "line 3: the true label 'c' has no column"),
        ("y,p1,p01,p2\n1,0.2,0.3,0.5\n", "p1 p01 p2", "two columns"),
        ("y,m0,m1\n1,0.9,0.8\n", "m0 m1", "do not add up to 1"),
    ],
)
def test_columns_that_are_no_classes(refusal, log, names, said):
    assert said in refusal(log, scores_of(*names.split()))


@pytest.mark.parametrize(
    "yes, no, more", [(1, 0, ""), (1, -1, ""), (2, 7, " --pos-label 2"), ("ill", "well", " --pos-label ill")]
)
def test_a_threshold(report, yes, no, more):
    done = report(
        f"y,s\n{yes},0.5\n{yes},0.4\n{no},0.9\n{no},0\n{no},0\n", "--true y --score s --threshold 0.5" + more
    )
    assert pairs(done) == {(yes, yes): 1, (yes, no): 1, (no, yes): 1, (no, no): 2}


def test_a_threshold_never_guesses_the_other_class(report, refusal, small_lots):
    options = "--true y --score s --threshold 0.5"
    assert "--class" in refusal("y,s\nill,0.1\n", options + " --pos-label ill")
    late = "y,s\n" + "1,0.1\n" * 300 + "-1,0.1\n"
    assert pairs(report(late, options)) == {(1, -1): 300, (-1, -1): 1}
    assert "line 303: there is a third true label" in refusal(late + "0,0.1\n" + "-1,0.1\n", options)


SETS = [({"joy", "big love"}, {"joy"}), ({"joy"}, set()), (set(), set()), (set(), {"fear", "joy"})]


def tags(rows):
    made = sm.MultilabelConfusion()
    made.update_many(*zip(*rows, strict=True))
    return made


@pytest.mark.parametrize(
    "spell, more",
    [
        (lambda labels: json.dumps(list(labels)), ""),
        (lambda labels: str(list(labels)), ""),
        (lambda labels: str(tuple(labels)), ""),
        (lambda labels: str(np.array(list(labels))), ""),
        (lambda labels: f"[{', '.join(labels)}]", ""),
        (str, ""),
        (", ".join, ""),
        ("|".join, " --label-separator |"),
    ],
)
def test_lists_of_labels_as_they_are_spelt(report, spell, more):
    log = pd.DataFrame([map(spell, row) for row in SETS], columns=["y", "p"]).to_csv(index=False)
    assert report(log, YP + " --multilabel" + more).state == tags(SETS)


@pytest.mark.parametrize("form", ["parquet", "jsonl"])
def test_real_lists_where_a_null_is_missing(report, form):
    log = pd.DataFrame({"y": [[3, 7], [], [3]], "p": [[3], [], None]})
    content = log.to_parquet() if form == "parquet" else log.to_json(orient="records", lines=True)
    state = report(content, YP + " --multilabel --unanswered skip", name=f"log.{form}").state
    assert (state.n, state.skipped, state.recall(average=None)) == (2, 1, {3: 1, 7: 0})
    state = report(content, YP + " --multilabel", name=f"log.{form}").state
    assert state.recall(average=None) == {3: 0.5, 7: 0}


def test_a_pair_of_columns_for_each_label(report, refusal):
    log = "is_b,is_a,hat_a,hat_b\n1,1,0,1\n0,TRUE,1.0,1\n1,,0,0\n"
    state = report(log, "--multilabel --true is_a --true is_b --pred hat_a --pred hat_b").state
    assert (state.recall(average=None), state.precision(average=None)) == (
        {"a": 0.5, "b": 1},
        {"a": 1, "b": 0.5},
    )
    assert state.skipped == 1
    assert "different orders" in refusal(
        log, "--multilabel --true is_a --true is_b --pred hat_b --pred hat_a"
    )
    assert "0 and 1" in refusal(
        log + "1,1,0.7,1\n", "--multilabel --true is_a --true is_b --pred hat_a --pred hat_b"
    )


@pytest.mark.parametrize(
    "cell, said",
    [("[0, 1, 0]", "a mark for each"), ("[[1], [2]]", "no plain list"), ("[1, null]", "is missing")],
)
def test_lists_that_are_no_labels(refusal, cell, said):
    assert said in refusal(f'y,p\n[1],"{cell}"\n', YP + " --multilabel")


ANSWERS = "y,p\na,a\nb,b\na,\nb,NA\nb,Sorry\n,a\n"


def test_no_answer_is_a_miss_and_no_class(report):
    assert report(ANSWERS).json["metrics"]["accuracy"] == 0.4
    assert report(ANSWERS, YP + " --unanswered skip").json["rows"] == 3
    got = report(ANSWERS, YP + " --class a --class b").json
    expected = sk.f1_score(list("ababb"), list("ab???"), labels=["a", "b"], average="macro")
    assert (got["labels"], got["skipped"], got["metrics"]["macro_f1"]) == (["a", "b"], 1, approx(expected))
    assert report(ANSWERS, YP + " --class a --class b --unanswered skip").json["metrics"][
        "accuracy"
    ] == approx(2 / 3)


def test_classes_decide_between_numbers_and_text(report, refusal):
    options = YP + " --class 0 --class 1"
    assert report("y,p\n1,1.0\n0,false\n1,timeout\n1,0.5\n", options).json["metrics"]["accuracy"] == 0.5
    assert "line 2: 'y' is '2', which is no --class" in refusal("y,p\n2,1\n", options)
    assert report("y,p\nNA,NA\n", YP + " --class NA --class EU").state.n == 1


def test_an_unanswered_row_needs_no_score(report):
    log = "y,p,s\n1,1,0.9\n0,0,0.1\n1,,\n"
    for options in ("--pred p", "--threshold 0.5"):
        got = report(log, f"--true y --score s --unanswered wrong {options}").json["metrics"]
        assert (got["recall"], got["roc_auc"]) == (0.5, 1)


def test_an_ignored_label_touches_only_the_truth(report):
    done = report("y,p\n1,1\n-100.0,pad\nvoid,\n1,-100\n", YP + " --ignore-label -100 --ignore-label void")
    assert pairs(done) == {(1, 1): 1, (1, -100): 1} and done.json["skipped"] == 2
    assert "--unanswered" not in done.err


KINDS = [
    "--pred p --unanswered wrong",
    "--pred p --class a --class b --class c",
    "--score a --score b --score c --weight a",
    "--score a --threshold 0.3 --class a --class b --pos-label a --ignore-label c",
    "--pred p --multilabel",
    "--pred p --pred q --unanswered wrong",
]


@pytest.mark.parametrize("options", KINDS)
def test_every_kind_merges_and_shows_in_slices_and_steps(report, run, options):
    rng = np.random.default_rng(1)
    log = pd.DataFrame(rng.dirichlet([1, 1, 1], 30), columns=list("abc"))
    log = log.assign(y=rng.choice(list("abc"), 30), p=rng.choice(["a", "b", "c", ""], 30), q="a")
    log = log.assign(k=rng.choice(["u", "v"], 30), t=rng.choice(["2024-01-31", "2024-02-01"], 30))
    options = f"--true y {options} --by k --time t --every 1mo --tz Asia/Tokyo"
    for name, part in (("first", log[:10]), ("second", log[10:])):
        report(part.to_csv(), options)
        os.rename("state.json", name)
    whole = report(log.to_csv(), options)
    assert run("merge first second -o both").code == 0 and sm.load("both") == whole.state
    assert json.loads(run("show both --format json").out)["groups"] == whole.json["groups"]
    assert len(whole.json["groups"]) == 4
    assert [run(f"show both --format {format}").code for format in ("text", "csv", "html")] == [0, 0, 0]


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Kathmandu", "Australia/Lord_Howe"])
@pytest.mark.parametrize("every, period", [("1d", "D"), ("1w", "W"), ("1mo", "M")])
def test_local_calendars(report, zone, every, period):
    moments = pd.Series(pd.date_range("2024-02-27", "2024-04-10", freq="37min", tz="UTC"))
    clocks = moments.dt.tz_convert(zone).dt.tz_localize(None)
    expected = clocks.dt.to_period(period).dt.start_time.value_counts().to_dict()
    log = pd.DataFrame(
        {"y": 1, "p": 1, "t": moments.astype(str).where(moments.index % 2 == 0, clocks.astype(str))}
    )
    state = report(log.to_csv(), f"{YP} --time t --every {every} --tz {zone}").state
    assert {start.replace(tzinfo=None): step.n for start, step in state.buckets().items()} == expected


def test_the_repeated_hour(report):
    log = "y,p,t\n1,1,2024-11-03T05:30Z\n1,1,1730615400\n1,1,2024-11-03 01:45\n"
    state = report(log, f"{YP} --time t --every 1h --tz America/New_York").state
    assert {start.isoformat(): step.n for start, step in state.buckets().items()} == {
        "2024-11-03T01:00:00-04:00": 2,
        "2024-11-03T01:00:00-05:00": 1,
    }


def test_zone_abbreviations(report, refusal):
    options = f"{YP} --time t --every 1h --time-format"
    for zone in ("BST", "ist", "CST"):
        assert f"{zone} can mean several" in refusal(
            f"y,p,t\n1,1,2024-07-01 12 {zone}\n", options, "%Y-%m-%d %H %Z"
        )
    for zone, form in (("UTC", "%Z"), ("BST", "BST")):
        done = report(
            f"y,p,t\n1,1,2024-07-01 12 {zone}\n", f"--tz Europe/London {options}", f"%Y-%m-%d %H {form}"
        )
        assert [start.hour for start in done.state.buckets()] == [13 if zone == "UTC" else 12]
    assert "--tz" in refusal("y,p,t\n", f"{YP} --time t --every 1d --tz Mars/Olympus")


@pytest.mark.parametrize(
    "log, options, said",
    [
        ('y,p\n"joy,love",joy\n', YP, "--multilabel"),
        ("y,p\njoy;love,joy\n", YP + " --multilabel", "--label-separator"),
        ('y,p\n"[0, 1]","[1, 0]"\n', YP + " --multilabel", "labels 0 and 1"),
        ("y,p\na,a\nb,a\n", "--true @1 --pred @2 --no-header", "counted 'y,p' as a row"),
        ("y,p,c\n1,1,Peru\n1,1,PERU.\n", YP + " --by c", "'PERU.', 'Peru'"),
        ("y,p,c\n1,1,Peru\n1,1,\uff30eru\n", YP + " --by c", "look alike"),
        ("y,p,s\n1,1,0.7\n0,0,0.9\n", YP + " --score s", "ranks predicted negatives above"),
    ],
)
def test_a_likely_slip_gets_a_note(report, log, options, said):
    assert said in report(log, options).err


def test_what_is_no_slip_gets_no_note(report):
    log = 'y,p,s,c\n"tench, Tinca",cat,0.1,1.5\ncat,"tench, Tinca",0.9,15\n'
    assert report(log, YP + " --score s --by c --pos-label", "tench, Tinca").err == ""


def test_two_models_equal_the_library(report, refusal):
    expected = sm.Comparison("old", "new", missing="skip")
    expected.update_many([1, 1, 0, 1], {"old": [1, 0, 0, NO_ANSWER], "new": [1, 1, 1, 1]})
    log = "y,old,new\n1,1,1\n1,0,1\n0,0,1\n1,,1\n"
    assert report(log, "--true y --pred old --pred new").state == expected
    assert "two models at a time" in refusal(log, "--true y --pred old --pred new --pred third")


@pytest.mark.parametrize(
    "outputs", ["--pred p --score s", "--score s --threshold 0.5", "--pred p", "--score s"]
)
def test_a_log_without_labels_equals_the_library(report, outputs):
    given = {"y_pred": [1, 0]} if outputs != "--score s" else {}
    expected = sm.Sliced(sm.Predictions(), by="c")
    expected.update_many(**given, **({"score": [0.75, 0.25]} if "--score" in outputs else {}), by=["u", "v"])
    assert report("p,s,c\n1,0.75,u\n0,0.25,v\n", outputs + " --by c").state == expected
    done = report("p,s\n1,0.75\n,\nNA,NA\n", outputs)
    assert (done.json["rows"], done.json["skipped"]) == (1, 1)


def test_drift_and_estimates_come_from_the_reference(report, refusal):
    rng = np.random.default_rng(0)
    score = rng.random(2000).round(2)
    log = pd.DataFrame({"y": rng.random(2000) < score, "p": score >= 0.5, "s": score})
    reference = report(log.to_csv(), YP + " --score s").state
    Path("state.json").rename("reference")
    options = "--pred p --score s --assume covariate_shift"
    done = report(log[log.s > 0.2].to_csv(), options + " --reference reference")
    expected = sm.estimate(reference, done.state, "recall", assume="covariate_shift")
    assert done.json["estimates"]["recall"]["value"] == expected.value
    assert done.json["drift"]["ks"] == sm.drift(reference, done.state).ks > 0.15
    assert "--reference" in refusal(log.to_csv(), options)


def test_a_float32_score_reaches_the_threshold_that_it_spells(run):
    pd.DataFrame({"y": [1, 1, 0], "s": np.float32([0.7, 0.9, 0.1])}).to_parquet("log.parquet")
    assert run("report log.parquet --true y --score s --threshold 0.7 --save state.json").code == 0
    assert sm.load("state.json").matrix.recall() == 1


def test_pairs_of_label_columns_that_are_out_of_step_are_refused(refusal):
    options = "--multilabel --true true_a --pred pred_b --true true_b --pred pred_c"
    assert "different orders" in refusal("true_a,true_b,pred_b,pred_c\n1,0,0,1\n", options)
