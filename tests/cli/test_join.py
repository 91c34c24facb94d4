"""`--truth-from`: labels from another log, by id or in order."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stream_metrics as sm
from stream_metrics._logs import duck
from stream_metrics._state.record import Record

BY_ID = "--true y --pred p --truth-from labels.csv --id id"
IN_ORDER = "--true @1 --pred @1 --truth-from labels.csv --in-order --no-header"


def labels(text, name="labels.csv"):
    Path(name).write_text(text)


def pairs(done):
    return {(cell["true"], cell["pred"]): cell["count"] for cell in done.json["cells"]}


def write(frame, name):
    {
        "csv": lambda: frame.to_csv(name, index=False),
        "jsonl": lambda: frame.to_json(name, orient="records", lines=True, date_format="iso"),
        "json": lambda: frame.to_json(name, orient="records", date_format="iso"),
        "parquet": lambda: frame.to_parquet(name),
        "xlsx": lambda: frame.to_excel(name, index=False),
    }[name.rpartition(".")[2]]()


@pytest.mark.parametrize(
    "ours, theirs", [("csv", "parquet"), ("parquet", "jsonl"), ("jsonl", "xlsx"), ("json", "csv")]
)
def test_replays_and_corrections_in_any_format_equal_a_join_in_pandas(run, small_lots, ours, theirs):
    rng, n = np.random.default_rng(0), 300
    served = pd.DataFrame(
        {"id": rng.integers(0, 250, n), "p": rng.integers(0, 2, n), "s": rng.integers(0, 8, n) / 8}
    )
    served["t"] = pd.to_datetime(rng.integers(1_700_000_000, 1_700_200_000, n), unit="s")
    late = pd.DataFrame(
        {"id": rng.integers(50, 300, n) * 1.0, "y": rng.integers(0, 2, n), "c": rng.choice(["FR", "DE"], n)}
    )
    write(served, f"served.{ours}")
    write(late, f"late.{theirs}")
    options = "--id id --true y --pred p --score s --by c --time t --every 1d --save state --format json"
    done = run(f"report served.{ours} --truth-from late.{theirs} {options}")

    first, last = served.drop_duplicates("id"), late.drop_duplicates("id", keep="last")
    rows = first.merge(last, on="id")
    expected = sm.TimeWindow(sm.Sliced(sm.Evaluation(), by="c"), span=None, step="1d")
    expected.update_many(rows.y, rows.p, score=rows.s, at=rows.t, by=rows.c)
    assert sm.load("state") == expected
    assert json.loads(done.out)["coverage"] == {
        "labelled": len(rows),
        "pending": len(first) - len(rows),
        "unmatched": len(last) - len(rows),
    }
    assert (
        f"{(served.groupby('id')[['p', 's']].nunique().max(axis=1) > 1).sum()} ids came with different"
        in done.err
    )


def test_the_later_log_corrects_the_earlier_and_an_empty_label_corrects_nothing(report):
    labels("id,y\n1,0\n2,1\n3,NA\n")
    labels("Export\ny;id\n1;1\n\n;2\ny;id\n", "later.csv")
    done = report("id,p\n1,1\n2,1\n3,1\n1,1\n", BY_ID + " --truth-from later.csv")
    assert pairs(done) == {(1, 1): 2} and done.json["coverage"]["pending"] == 1
    assert "different" not in done.err and "2 rows of --truth-from left out" in done.err


def test_ids_are_text_but_for_a_point_and_zeros(report):
    labels("id,y\n7.0,1\n 8 ,1\n09,1\n1.5,1\n,1\nNA,1\n9007199254740993,1\n")
    done = report("id,p\n7,1\n8,1\n9,1\n1.50,1\n,1\nNA,1\n9007199254740992,1\n", BY_ID)
    assert done.json["coverage"] == {"labelled": 2, "pending": 5, "unmatched": 5}


def test_a_column_that_both_logs_have_comes_from_the_predictions(report):
    labels("id,y,p,c,d\n1,1,0,late,u\n")
    done = report("id,p,y,c\n1,1,0,served\n", BY_ID + " --by c --by d")
    assert list(done.state) == [("served", "u")] and pairs(done) == {(1, 1): 1}


def test_no_id_in_common_shows_one_from_each_side(refusal):
    labels("id,y\nreq-1,1\n")
    message = refusal("id,p\n17,1\n", BY_ID)
    assert "'17'" in message and "'req-1'" in message


def test_no_labels_yet(report):
    labels("id,y\n")
    assert report("id,p\n1,1\n", BY_ID).json["coverage"] == {"labelled": 0, "pending": 1, "unmatched": 0}


def test_a_fault_is_placed_in_both_logs(refusal):
    labels('id,y,note\n2,1,"two\nlines"\n1,1,\n')
    assert "log.csv, line 2, with labels.csv, line 4: 'p' is '0.7'" in refusal("id,p\n1,0.7\n2,1\n", BY_ID)
    assert "log.csv, line 3: '2,1,1' has 3 cells" in refusal("id,p\n1,1\n2,1,1\n", BY_ID)


def test_a_word_far_down_makes_the_labels_text(report, small_lots):
    labels("id,y\n" + "".join(f"{i},011\n" for i in range(150)) + "150,X\n")
    done = report("id,p\n" + "".join(f"{i},11\n" for i in range(151)), BY_ID)
    assert pairs(done) == {("011", "11"): 150, ("X", "11"): 1}


def test_a_label_without_a_prediction_is_unanswered(attempt, report):
    labels("id,y\n1,1\n2,1\n")
    log, gated = "id,p\n1,1\n3,0\n", BY_ID + " --require recall>=0.9"
    assert [
        attempt(log, gated + more).code for more in ("", " --unanswered skip", " --unanswered wrong")
    ] == [3, 0, 3]
    assert report(log, BY_ID + " --unanswered wrong").json["metrics"]["recall"] == 0.5


def test_an_unanswered_label_without_a_weight_fails_the_gate(attempt):
    labels("id,y\n1,1\n2,1\n")
    done = attempt("id,p,w\n1,1,2\n", BY_ID + " --unanswered wrong --weight w --require recall>=0.9")
    assert done.code == 3 and "1 row left out where 'w' is missing" in done.err


def test_in_order_an_empty_line_keeps_its_place(report):
    labels("a\n\nb\nc\n\n\n")
    done = report('a\nb\n""\nc\n', IN_ORDER + " --unanswered skip")
    assert pairs(done) == {("a", "a"): 1, ("c", "c"): 1} and done.json["skipped"] == 2


def test_in_order_a_json_line_without_the_key_keeps_its_place(report):
    labels("y\n1\n0\n")
    done = report('{}\n{"p": 0}\n', "--true y --pred p --truth-from labels.csv --in-order", name="log.jsonl")
    assert done.json["metrics"]["accuracy"] == 0.5


def test_in_order_with_unequal_lengths(refusal):
    labels("a\nb\nc\n")
    assert "there are 3 and 2" in refusal("a\nb\n", IN_ORDER)


@pytest.mark.parametrize(
    "options, said",
    [
        ("--true y --pred p --truth-from labels.csv", "--in-order"),
        (BY_ID + " --in-order", "either"),
        ("--true y --pred p --id id", "--truth-from"),
        ("--true y --pred p labels.csv", "--truth-from"),
        (BY_ID + " --by c", "no column 'c'"),
    ],
)
def test_a_slip_gets_its_remedy(refusal, options, said):
    labels("id,y\n1,1\n")
    assert said in refusal("id,p\n1,1\n", options)


def test_a_join_that_outgrows_its_memory_spills(run, monkeypatch):
    monkeypatch.setattr(duck, "MEGABYTES", 32)
    ids = np.char.add("a-request-id-as-long-as-a-uuid-", np.arange(600_000).astype(str))
    pd.DataFrame({"id": ids, "p": 1}).to_parquet("served.parquet")
    pd.DataFrame({"id": ids[:0:-1], "y": 1}).to_parquet("labels.parquet")
    done = run("report served.parquet --truth-from labels.parquet --id id --true y --pred p --format json")
    assert json.loads(done.out)["coverage"] == {"labelled": 599_999, "pending": 1, "unmatched": 0}


def test_the_truth_cannot_pass_for_the_predictions(run, tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "a.csv").write_text("id,label\n1,1\n")
    (tmp_path / "logs" / "b.csv").write_text("id,label\n1,0\n")
    done = run("report logs --truth-from logs/a.csv --id id --true label --pred label")
    assert done.code == 2 and "one file" in done.err


@pytest.mark.parametrize("options", ["", " --time t --every 1d"])
def test_predictions_without_a_label_are_kept_by_their_class(report, options):
    labels("id,y,t\n1,1,2026-03-01\n")
    report("id,p\n1,1\n2,0\n3,0\n4,1\n", BY_ID + options)
    record = Record.from_dict(json.loads(Path("state.json").read_text()))
    assert (record.unlabelled.pooled().counts(), record.state.skipped) == ({0: 2, 1: 1}, 0)


def test_a_label_without_a_prediction_keeps_its_own_slice_time_and_weight(report):
    labels("id,y,site,t,w\n1,1,b,2024-03-09,9\n2,1,a,2024-03-02,5\n")
    options = f"{BY_ID} --by site --time t --every 1d --weight w --unanswered wrong"
    state = report("id,p,site,t,w\n1,1,a,2024-03-01,3\n", options).state
    assert state.select(by={"site": "a"}).pooled().recall() == 3 / 8
    assert state.select(since="2024-03-02").pooled().counts().fn == 5


@pytest.mark.parametrize("other", ["csv", "jsonl", "parquet"])
def test_only_some_logs_of_labels_need_repeat_a_column_of_the_predictions(report, other):
    labels("id,y,site\n1,1,x\n2,1,b\n")
    write(pd.DataFrame({"id": [3, 4], "y": [1, 1]}), f"more.{other}")
    options = f"{BY_ID} --truth-from more.{other} --unanswered wrong --by"
    log = "id,p,site\n1,1,a\n3,1,a\n"
    assert set(report(log, options, "site").state) == {"a", "b", None}
    assert set(report(log, options, "@3").state) == {"a", None}
