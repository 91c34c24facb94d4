"""Rows that come counted, rows that cannot be counted, and the samples that people have."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import metrics as sk

import stream_metrics as sm
from stream_metrics._state.record import LeftOut, Record

YP = "--true y --pred p"
TABLES = "--tp TP --fp FP --fn FN --tn TN"
SITES = "site,TP,FN,FP,TN\nnorth,30,10,5,55\nsouth,40,20,15,25\n"


def saved_record():
    return Record.from_dict(json.loads(Path("state.json").read_text()))


def test_groups_give_the_state_of_their_rows(report):
    rng, options = np.random.default_rng(0), f"{YP} --score s --weight w --by k"
    log = pd.DataFrame({name: rng.integers(0, 2, 200) for name in "ypswk"}).eval("s = s / 2")
    log["p"] = log.p.where(rng.random(200) > 0.1)
    groups = log.groupby(list(log), dropna=False).size().reset_index(name="n")
    assert report(groups.to_csv(), f"{options} --count n").state == report(log.to_csv(), options).state


@pytest.mark.parametrize("count", ["-1", "0.5", "", "many", '"1,234"', "1e300"])
def test_a_count_is_a_whole_number(refusal, count):
    assert "line 3: 'n' is" in refusal(f"y,p,n\n1,1,3\n1,0,{count}\n", f"{YP} --count n")


@pytest.mark.parametrize("name", ["count", "count(1)", "Freq", "n", "row_count"])
def test_a_column_that_looks_like_a_count_gets_a_note(report, name):
    log = f"y,p,{name}\n1,1,80\n1,0,20\n"
    assert "--count" in report(log).err and "--count" not in report(log + "1,1,7\n").err


@pytest.mark.parametrize("last", ["", "Total,70,30,20,80\n", "Overall,70,30,20,80\n"])
def test_a_two_by_two_table_for_each_site(report, last):
    state = report(SITES + last, f"{TABLES} --by site").state
    assert {site: part.counts()._asdict() for site, part in state.items()} == {
        "north": {"tp": 30, "fn": 10, "fp": 5, "tn": 55},
        "south": {"tp": 40, "fn": 20, "fp": 15, "tn": 25},
    }


def test_a_table_needs_its_four_cells(refusal):
    assert "all of --tp" in refusal(SITES, "--tp TP --fp FP")
    assert "line 4" in refusal(SITES + "east,1,,2,3\n", TABLES)


def test_a_word_among_numbers_is_no_answer(report):
    log = "y,p\n1,1.0\n0,0.0\n1,timeout\n0,\n"
    done = report(log)
    assert (done.json["labels"], done.json["metrics"]["accuracy"]) == (
        [0, 1],
        0.5,
    ) and "'timeout'" in done.err
    assert report(log, f"{YP} --unanswered skip").json["metrics"]["accuracy"] == 1
    assert saved_record().left_out == LeftOut(excused=2)
    assert report("y,p\n1,yes\n0,no\n").json["labels"] == [0, 1]


@pytest.mark.parametrize(
    "log, options",
    [
        ("y,p\na,a\n[],NA\n", f"{YP} --multilabel"),
        ("y,p\n1,1\n2,error\n", f"{YP} --multilabel"),
        ("a,b,pa,pb\n1,0,1,0\n0,0,,\n", "--true a --true b --pred pa --pred pb --multilabel"),
    ],
)
def test_no_answer_is_never_an_exact_match(report, log, options):
    assert report(log, options).state.exact_match() == 0.5


@pytest.mark.parametrize(
    "options, gap",
    [
        ("--score s", "1,1,,1,0"),
        ("--pred p --weight w", "1,1,1,,0"),
        ("--pred p --time t --every 1d", "1,1,1,1,"),
    ],
)
def test_a_row_that_cannot_be_counted_fails_the_gate(attempt, options, gap):
    log, words = f"y,p,s,w,t\n1,1,1,1,2026-03-01\n{gap}\n", f"--true y {options} --require rows>=1"
    done = attempt(log, words)
    assert done.code == 3 and "1 row left out" in done.err and saved_record().left_out == LeftOut(uncounted=1)
    assert attempt(log, f"{words} --unanswered skip").code == 0


def test_rows_without_a_truth_are_kept_by_predicted_class(report):
    report("y,p,k\n1,1,a\n,1,a\n,0,b\nNA,0,b\n-100,0,b\n", f"{YP} --by k --ignore-label -100")
    record = saved_record()
    assert {key: part.counts() for key, part in record.unlabelled.items()} == {"a": {1: 1}, "b": {0: 2}}
    assert (record.coverage, record.left_out) == ({"labelled": 1, "pending": 3}, LeftOut(ignored=1))
    assert report("y,p,q\n1,1,0\n,1,\n", f"{YP} --pred q").state.n == saved_record().unlabelled.n == 1


@pytest.fixture
def study():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 200)
    scores = {name: (gain * y + rng.random(200)).round(2) for name, gain in (("old", 0.2), ("new", 0.5))}
    return pd.DataFrame({"y": y, "p": scores["new"] > 0.7, "patient": np.arange(200) // 4, **scores})


def test_clusters_equal_the_library(report, refusal, study):
    expected = sm.Clustered(sm.Evaluation())
    expected.update_many(study.y, study.p, score=study.new, cluster=study.patient)
    assert report(study.to_csv(), f"{YP} --score new --cluster patient").state == expected
    assert "line 3: 'c' is missing" in refusal("y,p,c\n1,1,a\n1,1,\n", f"{YP} --cluster c")


@pytest.mark.parametrize("names", [("old", "new"), ("model1", "model2")])
def test_two_scores_that_name_no_class_are_two_models(report, study, names):
    expected = sm.ScoreComparison(*names)
    expected.update_many(study.y, dict(zip(names, (study.old, study.new), strict=True)))
    log = study.rename(columns=dict(zip(("old", "new"), names, strict=True))).to_csv()
    assert report(log, "--true y --score {} --score {}".format(*names)).state == expected


def test_a_score_for_each_label(report, study):
    log = study.assign(is_a=study.y, is_b=study.p, of_a=study.old, of_b=study.new, hat_a=1, hat_b=0)
    options = "--multilabel --true is_a --true is_b --score of_a --score of_b"
    auc = sk.roc_auc_score(log[["is_a", "is_b"]].astype(int), log[["of_a", "of_b"]])
    for more in ("", " --pred hat_a --pred hat_b"):
        assert report(log.to_csv(), options + more).json["metrics"]["macro_roc_auc"] == approx(auc)


def test_a_score_that_is_surely_the_other_classs_gets_a_note(report, study):
    assert "--pos-label" in report(study.to_csv(), "--true y --score new --pos-label 0").err
    assert "--pos-label" not in report(study[:6].to_csv(), "--true y --score patient --pos-label 0").err


def test_a_total_of_tables_is_left_out_or_pointed_out(report):
    total = "Total (2 sites),70,30,20,80\n"
    assert "sum of all" not in report(SITES, TABLES).err
    assert report(SITES + total, TABLES).json["rows"] == 200
    assert report(SITES.replace("north", f"{total}north"), TABLES).json["rows"] == 200
    assert "sum of all the others" in report(SITES + "both,70,30,20,80\n", TABLES).err


def test_subtotals_among_the_tables_are_left_out(report, refusal):
    header, north, south = SITES.splitlines(keepends=True)
    log = (
        header
        + north
        + north.replace("north", "Subtotal (95% CI)")
        + south
        + south.replace("south", "Subtotal B")
    )
    done = report(log + "Total,70,30,20,80", TABLES)
    assert done.state == report(SITES, TABLES).state and "totals rows 'Subtotal (95% CI)" in done.err
    assert "line 6" in refusal(log + "east,1,,2,3\n", TABLES)
    assert report(header + "All,1,2,3,4\nAll,1,1,1,1\n", TABLES).json["rows"] == 14


def test_one_column_cannot_fill_two_cells(refusal):
    assert "its own column" in refusal(SITES, TABLES.replace("FP", "TP"))


def test_a_shard_in_which_the_model_only_failed_adds_up_to_the_whole(report):
    working, failing = "1,1\n0,0\n0,1\n", "1,error\n0,error\n"
    merged = report(f"y,p\n{working}").state.merge(report(f"y,p\n{failing}").state)
    assert merged == report(f"y,p\n{working}{failing}").state
    assert (merged.accuracy(), merged.recall()) == (2 / 5, 1 / 2)


TABLE = "y,p,n\nyes,yes,8\nyes,no,2\nno,yes,1\nno,no,9\n"


@pytest.mark.parametrize(
    "margins",
    [
        "yes,All,10\nno,All,10\nAll,yes,9\nAll,no,11\nAll,All,20\n",
        "Sum,yes,9\nSum,no,11\n",
        "yes,,10\nno,,10\n,,20\n",
        "yes,,10\nno,,10\n,,20\n,,20\n",
        "yes,,1\nyes,,11\nno,,10\n,,21\n",
        "Overall,yes,9\nOverall,no,11\n",
        "yes Total,,10\nno Total,,10\nGrand Total,,20\n",
    ],
)
def test_margins_are_no_class(refusal, margins):
    for option in ("--count",) if margins.islower() else ("--count", "--weight"):
        assert "totals" in refusal(TABLE + margins, f"--true y --pred p {option} n")


@pytest.mark.parametrize(
    "log, rows",
    [
        (TABLE + "yes,,10\nno,,10\n", 40),
        (TABLE + "all,all,7\n", 27),
        (TABLE + ",yes,900\n,,30\n", 20),
        ("y,p,n\nALL,ALL,5\nAML,AML,5\n", 10),
    ],
)
def test_lines_that_only_look_like_margins_are_counted(report, log, rows):
    assert report(log, "--true y --pred p --count n").state.n == rows


@pytest.mark.parametrize("yes, no, stray", [("spam", "ham", "error"), (1, 0, -1)])
def test_a_third_prediction_beside_two_classes_gets_a_note(report, yes, no, stray):
    log, options = f"y,p\n{yes},{yes}\n{no},{no}\n{no},{stray}\n", f"--true y --pred p --pos-label {yes}"
    assert "--class" in report(log, options).err
    assert report(log, f"{options} --class {yes} --class {no}").json["metrics"]["specificity"] == 0.5


def test_scores_in_another_order_are_refused_whatever_their_letter_case(refusal):
    log, options = "y_Cat,y_Dog,s_dog,s_cat\n1,0,0.1,0.9\n", "--multilabel --true y_Cat --true y_Dog"
    assert "different orders" in refusal(log, f"{options} --score s_dog --score s_cat")
