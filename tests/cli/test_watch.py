"""`watch`, against real files, pipes and processes."""

import gzip
import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

import stream_metrics as sm
from stream_metrics._cli import checkpoint
from stream_metrics._logs import follow, growing
from stream_metrics._state.record import Record

FIXTURES = Path(__file__).parent.parent / "fixtures"
OPTIONS = "--true y --pred p --checkpoint saved.json"


def append(text, name="log.csv"):
    with open(name, "ab") as file:
        file.write(text.encode() if isinstance(text, str) else text)


def saved():
    fields = checkpoint.Checkpoint("saved.json").read()
    return fields["state"], fields["bad_lines"]


def wait_for(rows):
    deadline = time.monotonic() + 60
    while not (os.path.exists("saved.json") and saved()[0].n >= rows):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return saved()[0]


@contextmanager
def watching(options="", log="log.csv"):
    words = f"-m stream_metrics watch {log} {OPTIONS} --interval 0 {options}".split()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, *words], text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def once(run):
    def once(options="", log="log.csv", code=0):
        done = run(f"watch {log} {OPTIONS} --once {options}")
        assert done.code == code, done.err
        return done

    return once


def test_it_counts_as_report_does(once, report):
    options = "--score s --by c --time t --every 1d --pos-label yes"
    log = 'Export\r\ny;p;s;c;t\r\nyes;no;0,4;"F\r\nR";2024-01-01\r\n;;;;\r\nNA;no;0,1;NA;2024-01-02\r\n'
    expected = report(log, f"--true y --pred p {options}").state
    once(options)
    assert saved() == (expected, 0)


def test_a_header_that_moves_the_columns_is_followed(once):
    append("y,p\n1,1\nid,P,y\n7,1,0\n8,1,0\ny,p\n1,0\n")
    assert "line 3: the header has changed" in once().err
    assert saved() == (sm.ConfusionMatrix.from_counts(tp=1, fp=2, fn=1, tn=0), 0)


def test_classes_called_what_the_columns_are_make_no_header(once):
    append("y,p\ny,y\np,p\n")
    once()
    os.rename("log.csv", "log.csv.1")
    append("y,n\n")
    assert "header" not in once().err and saved()[0]["y", "n"] == 1


def test_a_new_file_whose_header_lacks_a_column_is_refused(once):
    append("y,p,x\ncat,cat,1\n")
    once()
    os.rename("log.csv", "log.csv.1")
    append("id,y,pred\n7,cat,cat\n")
    assert "no column 'p'" in once(code=2).err and saved()[0].labels == ["cat"]


def test_a_log_that_was_empty_is_followed_through_rotation(once):
    append("")
    once()
    append("y,p\n0,0\n0,0\n")
    os.rename("log.csv", "log.csv.1")
    append("y,p\n1,0\n")
    once()
    assert saved()[0].n == 3


def test_a_mistyped_column_leaves_no_checkpoint(once):
    append("y,q\n1,1\n")
    assert "no column 'p'" in once(code=2).err and not os.path.exists("saved.json")


def test_a_checkpoint_belongs_to_one_log(once):
    for name in ("log.csv", "other.csv"):
        append("y,p\n1,1\n", name)
    once()
    assert "the log 'log.csv'" in once(log="other.csv", code=2).err


@pytest.mark.parametrize(
    "first, rest", [('{"event": 1}\n', '{"Y": 1, "P": 1}\n'), ("# run 7\n", "y,p\n1,1\n")]
)
def test_the_columns_may_come_after_the_first_line(once, first, rest):
    for text in (first, rest):
        append(text)
        once()
    assert saved()[0].counts() == (1, 0, 0, 0)


def test_half_a_line_waits_for_its_end(once):
    append("y,p\n1,1\n0,1")
    assert "no line end" in once().err and saved()[0].n == 1
    append("0\n")
    once()
    assert saved()[0][0, 10] == 1 and saved()[0].n == 2


def test_bad_lines_are_counted_and_named(once):
    append("y,p,t\n1,1,1700000000\n")
    once(options := "--time t --every 1h")
    bad = [
        b"1",
        b"1,1,1,1",
        b'1,"1,1700000000',
        b"1,0.5,1700000000",
        b"oops,1,1700000000",
        b"\xff,1,1",
        b"1,1,2999-01-01",
    ]
    append(b"".join(line + b"\n0,0,1700000000\n" for line in bad))
    done = once(options)
    assert (saved()[0].n, saved()[1]) == (8, 7) and "bad_lines=7" in done.out
    assert re.findall(r"line (\d+):", done.err) == ["3", "5", "7", "9", "11", "13", "15"]


def test_json_lines_with_late_keys_and_bad_lines(once):
    append('{"event": "start", "Y": null}\n', "app.log")
    assert "no column 'p'" in once(log="app.log").err
    append('Traceback\n{"Y": "a", "p": "b"}\n{"Y": "a\n{"Y": "b", "p": 1}\n', "app.log")
    once(log="app.log")
    state, bad_lines = saved()
    assert (state.labels, state.n, state.skipped, bad_lines) == (["1", "a", "b"], 2, 1, 2)


def test_a_json_array_is_named_as_the_cause(once):
    append('[{"y": 1, "p": 1}]\n')
    assert "JSON array" in once().err


def test_an_endless_line_is_one_bad_line(once, monkeypatch):
    for module in (follow, growing):
        monkeypatch.setattr(module, "LONGEST_LINE", 1000)
    monkeypatch.setattr(follow, "READ_BYTES", 300)
    append("y,p\n1,1\n" + "x" * 5000)
    once()
    append("xx,1\n0,0\n")
    once()
    assert (saved()[0].n, saved()[1]) == (2, 1)


def test_rotations_while_it_was_stopped(once):
    append("y,p\n1,1\n")
    once()
    append("2,2\n")
    os.rename("log.csv", "log.csv.2")
    append("p,y\n4,3\n", "log.csv.1")
    append("y,p\n9,9\n", "log.csv.3")
    for age, name in enumerate(["log.csv.1", "log.csv.2", "log.csv.3"], 1):
        os.utime(name, (0, time.time() - age))
    append("6,5\n")
    once()
    state = saved()[0]
    assert (state.n, state[2, 2], state[3, 4], state[5, 6]) == (4, 1, 1, 1)


def test_truncation_is_seen_even_when_the_log_has_grown_back(once):
    append("y,p\n1,1\n")
    once()
    Path("log.csv").write_text("y,p\n0,0\n0,0\n0,0\n")
    assert "truncated" in once().err and saved()[0][0, 0] == 3


def test_rotation_and_truncation_while_it_runs():
    append("y,p\n1,1\n")
    with watching() as process, open("log.csv", "a", buffering=1) as writer:
        wait_for(1)
        os.rename("log.csv", "old.csv")
        Path("log.csv").touch()
        time.sleep(0.2)
        writer.write("2,2\n")  # The writer has not reopened its log yet.
        append("y,p\n3,3\n")
        wait_for(3)
        shutil.copy("log.csv", "log.csv.1")
        append("4,4\n", "log.csv.1")  # Written just before the copy, and not yet read.
        Path("log.csv").write_text("5,5\n")
        wait_for(5)
        process.terminate()
        assert process.wait(60) == 0
    assert (saved()[0].labels, saved()[0].n, saved()[1]) == ([1, 2, 3, 4, 5], 5, 0)


def test_kills_lose_no_row_and_count_none_twice(once):
    rng, expected = random.Random(0), sm.ConfusionMatrix()
    pairs = [(rng.randrange(30), rng.randrange(30)) for _ in range(60_000)]
    expected.update_many(*zip(*pairs, strict=True))
    text = "y,p\n" + "".join(f"{y},{p}\n" for y, p in pairs)
    pieces = [text[start : start + 1001] for start in range(0, len(text), 1001)]
    for _ in range(4):
        before = saved()[0].n if os.path.exists("saved.json") else 0
        append(pieces.pop(0))
        with watching():
            wait_for(before + 1)
            for _ in range(rng.randrange(20, 70)):
                append(pieces.pop(0))
                time.sleep(0.002)
    append("".join(pieces))
    once()
    assert saved() == (expected, 0)


def test_a_pipe_and_the_port():
    with watching("--port 0 --model fraud --by c --window 1h --every 1m", log="-") as process:
        address = re.search(r"http://127\.0\.0\.1:\S+", process.stderr.readline())[0]
        print("y,p,c\n1,1,FR\n1,0,FR", file=process.stdin, flush=True)
        wait_for(2)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        page = opener.open(address).read().decode()
        assert re.search(r'recall.*c="FR".* 0\.5\n', page) and 'model="fraud"' in page
        with pytest.raises(urllib.error.HTTPError, match="403") as refused:
            opener.open(urllib.request.Request(address, headers={"Host": "metrics.example"}))
        refused.value.close()
        process.stdin.write("0,0,DE")
        process.stdin.close()
        assert process.wait(60) == 0 and saved()[0].n == 3


def test_the_window_ends_at_the_newest_row_or_at_the_clock(once):
    append("y,p,t\n1,0,2024-01-01\n1,1,2024-01-02\n")
    once(options := "--time t --window 2h --every 1h")
    assert (saved()[0].n, saved()[0].expired) == (1, 1)
    once(options + " --now")
    assert (saved()[0].n, saved()[0].expired) == (0, 2)


def test_the_alarm_sees_a_late_drop_and_stays_fired(once):
    append("y,p\n" + ("1,1\n" * 19 + "1,0\n") * 200)
    assert "alarm=quiet" in once(options := "--alarm recall --below 0.9").out
    append("7,7\n" + "1,1\n" * 4000 + "1,1\n1,0\n" * 100)
    assert "ALARM: recall is below 0.9" in once(options, code=3).err
    assert "alarm=FIRED" in once(options, code=3).out
    assert "alarm=quiet" in once("--alarm recall --below 0.4").out


@pytest.mark.parametrize(
    "options, said",
    [
        ("--by p", "was made with --by []"),
        ("--window 90m --every 1h", "no multiple"),
        ("--window 1h", "--every"),
        ("--below 0.5", "--alarm"),
        ("--alarm mcc --below 0.5", "mcc"),
        ("--port 99999", "another --port"),
        ("--encoding utf-16", "iconv"),
    ],
)
def test_bad_options_leave_the_checkpoint(once, options, said):
    append("y,p\n1,1\n")
    once()
    before = Path("saved.json").read_text()
    assert said in once(options, code=2).err and Path("saved.json").read_text() == before


def test_a_version_1_checkpoint_resumes_and_shows(once, run):
    shutil.copy(FIXTURES / "watch_checkpoint_v1.json", "saved.json")
    assert json.loads(run("show saved.json --format json").out)["rows"] == 2
    append("y,p,c\n1,1,FR\n1,0,DE\nbad\n0,0,FR\n")
    once("--by c --alarm recall --below 0.8")
    assert (saved()[0].n, saved()[1]) == (3, 1)


@pytest.mark.parametrize("change", [{"checkpoint": 4}, {"position": {"offset": "x"}}, {"earlier": None}])
def test_a_newer_or_damaged_checkpoint_is_refused(once, change):
    append("y,p\n1,1\n")
    once()
    Path("saved.json").write_text(json.dumps(json.loads(Path("saved.json").read_text()) | change))
    assert "saved.json" in once(code=2).err


def test_a_version_1_checkpoint_leaves_out_the_files_that_were_rotated_before_it(once):
    append("y,p,c\n1,1,FR\n" * 3, "log.csv.2")
    shutil.copy(FIXTURES / "watch_checkpoint_v1.json", "saved.json")
    append("0,1,FR\n", "log.csv.2")
    append(gzip.compress(b"y,p,c\n1,1,FR\n1,0,DE\nbad\n0,0,FR\n"), "log.csv.1.gz")
    append("y,p,c\n0,0,DE\n")
    assert "log.csv.2 is named like a rotated log" in once("--by c --alarm recall --below 0.8").err
    assert saved()[0].total().counts() == sm.ConfusionMatrix.from_counts(tp=1, fn=1, fp=0, tn=2).counts()


def test_a_late_line_is_read_under_its_own_file_s_header(once):
    append("y,p\n1,1\n")
    once()
    os.rename("log.csv", "log.csv.1")
    append("p,y\n1,1\n")
    once()
    append("2,3\nbad\n", "log.csv.1")
    append("5,4\n")
    assert "log.csv.1, line 4" in once().err
    assert (saved()[0][2, 3], saved()[0][4, 5], saved()[0].n) == (1, 1, 4)


def test_a_log_that_is_not_there_is_an_error_unless_it_was_rotated(once):
    assert "log.csv: No such file" in once(code=2).err
    append("y,p\n1,1\n")
    once()
    append("0,0\n")
    os.rename("log.csv", "log.csv.1")
    assert "rows=2" in once().out


@pytest.mark.parametrize(
    "options, log",
    [
        ("--true y --score s --threshold 0.5", "y,s\n1,0.9\n1,0.2\n0,0.5\n0,0.1\n"),
        ("--true y --score p_dog --score p_cat", "y,p_dog,p_cat\ncat,.2,.8\ndog,.4,.6\ndog,.9,.1\n"),
        ("--true y --pred p --multilabel --label-separator |", "y,p\na|b,a\nb,\n,a|b\n"),
        ("--true ya --true yb --pred pa --pred pb --multilabel", "ya,yb,pa,pb\n1,0,1,1\n0,1,0,0\n"),
        ("--true y --pred p --unanswered wrong", "y,p\n1,1\n1,\n0,NA\n0,0\n"),
        ("--true y --pred p --class a --class b", "y,p\na,a\nb,maybe\nb,b\n"),
        ("--true y --pred p --ignore-label -100", "y,p\n-100,1\n1,1\n0,1\n"),
        ("--true @2 --pred @1 --no-header", "1,0\n1,1\n0,0\n"),
        (
            "--true y --pred p --time t --every 1mo --tz Asia/Tokyo",
            "y,p,t\n1,1,2024-01-31T20:00Z\n0,1,2024-01-05\n",
        ),
        ("--true y --pred p --pred q", "y,p,q\n1,1,0\n0,1,0\n"),
        ("--true y --score old --score new", "y,old,new\n1,0.9,0.8\n0,0.25,0.75\n"),
        ("--true y --pred p --count n --cluster c", "y,p,n,c\n1,1,3,a\n0,1,2,b\n"),
        ("--pred p --score s --by c", "p,s,c\n1,0.9,FR\n0,0.2,DE\n"),
        ("--true y --pred p --encoding cp1252", "y,p\nné,né\nné,mort\n"),
    ],
)
def test_each_kind_of_log_counts_as_in_report_when_it_comes_line_by_line(run, report, options, log):
    log = log.encode("cp1252")
    expected = report(log, options, name="whole.csv").state
    for line in log.splitlines(keepends=True):
        append(line)
        done = run(f"watch log.csv {options} --once --checkpoint saved.json")
        assert done.code == 0, done.err
    assert saved() == (expected, 0)


def test_a_checkpoint_keeps_the_options_that_are_saved_only_when_used(once):
    append("y,p\n1,1\n")
    once()
    assert "made without --ignore-label" in once("--ignore-label 7", code=2).err
    os.remove("saved.json")
    once("--ignore-label 7")
    assert "made with --ignore-label ['7']" in once(code=2).err


def test_an_alarm_by_slice_names_each_slice_that_fires(once):
    append("y,p,c\n" + "1,1,FR\n" * 2000 + "1,1,DE\n1,0,DE\n" * 50)
    options = "--alarm recall --below 0.9"
    said = once(options := f"{options} --alarm-by c", code=3).err
    assert re.findall("ALARM.*", said) == ["ALARM: recall is below 0.9 where c is DE."]
    assert saved()[0].total().recall() > 0.97
    append("1,0,IT\n" * 50)
    assert re.findall(r"where c is (\w+)", once(options, code=3).err) == ["DE", "IT"]


def test_an_alarm_by_slice_is_exported_by_slice():
    with watching("--port 0 --by d --by c --alarm recall --below 0.9 --alarm-by c", log="-") as process:
        address = re.search(r"http://127\.0\.0\.1:\S+", process.stderr.readline())[0]
        print("y,p,c,d\n1,1,FR,x\n" + "1,0,DE,x\n" * 50, file=process.stdin, flush=True)
        wait_for(51)
        page = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address).read().decode()
    assert re.findall(r'alarm_fired\{.*\bc="(\w+)".* (\d)\.0\n', page) == [("DE", "1"), ("FR", "0")]


@pytest.mark.parametrize("metric", ["recall", "accuracy"])
def test_an_alarm_takes_no_answer_for_a_miss(once, metric):
    append("y,p\n1,1\n0,0\n" + "1,\n" * 50)
    once(f"--alarm {metric} --below 0.9", code=3)


def test_a_folder_is_refused(run):
    done = run("watch . --true y --pred p --once")
    assert done.code == 2 and "folder" in done.err


@pytest.mark.parametrize("answer", ["error", "0.5", '"{""error"": 503}"'])
def test_an_alarm_fires_when_predictions_turn_into_errors(once, answer):
    append("y,p\n" + "1,1\n" * 200)
    once(options := "--alarm recall --below 0.9")
    append(f"1,{answer}\n" * 200)
    assert "ALARM" in once(options, code=3).err


@pytest.mark.parametrize("score", ["error", "NaN", "inf"])
@pytest.mark.parametrize("truth, metric", [(1, "recall"), (0, "specificity")])
def test_an_alarm_fires_when_scores_turn_into_errors(run, score, truth, metric):
    append("y,s\n" + "1,0.9\n0,0.1\n" * 100 + f"{truth},{score}\n" * 200)
    done = run(f"watch log.csv --true y --score s --threshold 0.5 --once --alarm {metric} --below 0.9")
    assert done.code == 3 and "ALARM" in done.err


def test_an_alarm_fires_when_two_chances_stop_adding_up(run):
    append("y,cat,dog\n" + "cat,0.9,0.1\ndog,0.1,0.9\n" * 100 + "cat,0,0\n" * 200)
    options = "--true y --score cat --score dog --class cat --class dog --pos-label cat"
    assert run(f"watch log.csv {options} --once --alarm recall --below 0.9").code == 3


def test_an_alarm_takes_weights_up_to_the_heaviest(once):
    append("y,p,w\n" + "1,1,1\n" * 200 + "1,0,20\n" * 100)
    options = "--alarm recall --below 0.9 --weight w"
    assert "--max-weight" in once(options, code=2).err
    assert "--max-weight" in once(f"{options} --max-weight 5", code=2).err
    once(f"{options} --max-weight 20", code=3)


def test_rows_past_the_slices_limit_are_bad_lines(once):
    append("y,p,c\n1,1,a\n1,1,b\n")
    once(options := "--by c --max-slices 3")
    append("".join(f"1,1,{i}\n1,0,a\n" for i in range(5000)))
    assert "line 6: slicing by 'c'" in once(options).err
    assert (list(saved()[0]), saved()[0].n, saved()[1]) == (["0", "a", "b"], 5003, 4999)


def test_a_checkpoint_gives_the_record_that_report_does(once, report):
    log = "y,p,w\n1,1,1\n,0,1\n-100,1,1\n1,0,\n,1,1\n"
    report(log, f"--true y --pred p {(options := '--weight w --ignore-label -100')}", name="whole.csv")
    for line in log.splitlines(keepends=True):
        append(line)
        once(options)
    expected = Record.from_dict(json.loads(Path("state.json").read_text()))
    assert checkpoint.Checkpoint("saved.json").record() == expected and expected.unlabelled.n == 2


@pytest.mark.parametrize("gap", ["", "\n", ",,\n", "y,p,note\n", '1,1,"two\nlines"\n'])
def test_a_bad_row_is_named_by_its_line_whatever_lies_above(once, gap):
    append("y,p,note\n1,1,a\n")
    once()
    append(f"0,0,b\n{gap}1,0.5,c\n")
    assert f"line {4 + len(gap.splitlines())}: 'p' is '0.5'" in once().err


def test_a_header_is_followed_that_puts_new_names_in_the_old_places(once):
    append("y,p,a,b\n1,1,0,0\nc,d,y,p\n0,0,1,0\n")
    once()
    assert (saved()[0].n, saved()[0].recall(), saved()[1]) == (2, 1 / 2, 0)


def test_none_is_a_class_though_most_of_the_first_truths_are_none(once):
    append("y,p\nNone,None\nNone,Mild\nMild,Mild\n")
    once()
    assert (saved()[0].labels, saved()[0].n, saved()[1]) == (["Mild", "None"], 3, 0)
