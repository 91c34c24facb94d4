"""`report --save`, `merge`, `show` and `demo`."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import stream_metrics as sm


def save_shards(report, shards, options):
    for i, rows in enumerate(shards):
        report("y,p,s,c,t\n" + rows, options)
        os.rename("state.json", f"{i}.json")
    return [f"{i}.json" for i in range(len(shards))]


@pytest.mark.parametrize(
    "options", ["--pred p", "--pred p --score s --pos-label 2 --by c --time t --every 1d --weight s"]
)
def test_shards_merge_to_the_whole_log_though_some_have_only_numbers(report, run, options):
    shards = [
        "2,10,0.9,FR,2024-01-01\n10,10,0.3,7,2024-01-02\n",
        "",
        "X,2,0.1,FR,2024-01-01\n",
        "2,2,1,7,2024-01-03\n",
    ]
    whole = report("y,p,s,c,t\n" + "".join(shards), f"--true y {options}")
    names = save_shards(report, shards, f"--true y {options}")
    for order in (names, names[::-1]):
        assert "taken as the text" in run("merge -o all.json", *order).err
        assert sm.load("all.json") == whole.state
        shown = json.loads(run("show --format json", *order).out)
        assert shown | {key: whole.json[key] for key in ("sources", "columns")} == whole.json


def test_a_lost_spelling_stops_the_merge(report, run):
    names = save_shards(report, ["011,11,,,\n", "X,011,,,\n"], "--true y --pred p")
    done = run("merge -o all.json", *names)
    assert done.code == 2 and "--text-labels" in done.err and not Path("all.json").exists()


def test_states_that_do_not_fit_are_both_named(run):
    sm.save(sm.ConfusionMatrix(), "a.json")
    sm.save(sm.Sliced(sm.ConfusionMatrix(), by="c"), "b.json")
    done = run("show a.json b.json")
    assert done.code == 2 and "a.json" in done.err and "b.json" in done.err


@pytest.mark.parametrize("other", ["a.json", "./a.json", "link.json"])
def test_one_file_named_twice(run, other):
    sm.save(sm.ConfusionMatrix(), "a.json")
    os.link("a.json", "link.json")
    done = run("merge a.json -o all.json", other)
    assert done.code == 2 and "count twice" in done.err


def test_show_takes_the_positive_label_and_costs(report, run):
    report("y,p\n2,2\n2,3\n3,3\n")
    assert json.loads(run("show state.json --format json --pos-label 2").out)["metrics"]["recall"] == 0.5
    assert run("show state.json --pos-label 7").code == 2
    assert "cost" in run("show state.json --pos-label 2 --cost-fp 1 --cost-fn 20").out.lower()


def test_every_kind_of_state_merges_and_shows(run):
    sets, scores = sm.MultilabelConfusion(), sm.MulticlassScores(["a", "b", "c"])
    sets.update({"a", "b"}, {"a"})
    scores.update("a", [0.5, 0.3, 0.2])
    for state in (sets, scores):
        sm.save(state, "a.json")
        sm.save(state, "b.json")
        assert run("merge a.json b.json -o a.json").code == 0 and sm.load("a.json") == state + state
        assert json.loads(run("show a.json --format json").out)["rows"] == 2


def test_other_files_are_no_states(run):
    Path("log.csv").write_text("y,p\n1,1\n")
    sm.save(sm.Alarm("recall", below=0.8), "alarm.json")
    assert "not a state file" in run("show log.csv").err
    assert "no counts" in run("show alarm.json").err


def test_save_never_overwrites_the_log(run):
    Path("log.csv").write_text("y,p\n1,1\n")
    assert run("report log.csv --true y --pred p --save ./log.csv").code == 2
    assert Path("log.csv").read_text() == "y,p\n1,1\n"


@pytest.mark.parametrize(
    ("extension", "text"), [("csv", "y,p\n1,1\n"), ("json", '{"kind":"a","version":1,"y":1,"p":1}\n')]
)
def test_a_pattern_after_save_destroys_no_log(run, extension, text):
    first, second = Path(f"a.{extension}"), Path(f"b.{extension}")
    first.write_text(text)
    second.write_text(text)
    done = run("report --true y --pred p --save", first, second)
    assert done.code == 2 and "no saved counts" in done.err and first.read_text() == text

    sm.save(sm.ConfusionMatrix(), first)
    assert run("report --true y --pred p --save", first, second).code == 0 and sm.load(first).n == 1


@pytest.mark.parametrize("options", ["--pred p", "--score s --pos-label no", "--pred p --by c"])
def test_labels_that_look_alike_across_shards_get_a_note(report, run, options):
    rows = ["Yes,no,0.5,FR,\n", "yes,no,0.5,FR,\n", "Yes,no,0.1,DE,\n"]
    names = save_shards(report, [row + "no,no,0.9,FR,\n" for row in rows], f"--true y {options}")
    assert "look alike" in run("merge -o all.json", names[0], names[1]).err
    assert run("merge -o other.json", names[0], names[2]).err == ""


def test_a_log_without_rows_is_an_error_unless_it_is_a_shard(run):
    Path("log.csv").write_text("y,p\n")
    assert "no rows" in run("report log.csv --true y --pred p").err
    assert run("report log.csv --true y --pred p --save state.json").code == 0


def test_the_demo_counts_every_site(run):
    report = json.loads(run("demo --format json").out)
    assert report["rows"] == 1250 and 0.85 < report["metrics"]["accuracy"] < report["metrics"]["roc_auc"] < 1


def test_report_needs_none_of_the_large_packages():
    Path("log.csv").write_text("y,p,s,t\n1,1,0.5,2024-01-01\n0,1,0.6,2024-01-02\n")
    script = "import sys; sys.modules.update(dict.fromkeys(['pandas', 'pyarrow', 'river', 'scipy.stats']))\n"
    script += "from stream_metrics._cli.main import main; main()"
    options = [
        "report",
        "log.csv",
        "--true",
        "y",
        "--pred",
        "p",
        "--score",
        "s",
        "--time",
        "t",
        "--every",
        "1d",
    ]
    subprocess.run([sys.executable, "-c", script, *options], check=True, capture_output=True)


def shards(*rows):
    for name, n in zip("abc", rows, strict=False):
        sm.save(sm.ConfusionMatrix.from_counts(tp=n, fp=0, fn=0, tn=0), f"{name}.json")


def test_merge_keeps_a_file_that_is_not_among_its_inputs(run):
    shards(1, 10, 100)
    assert "a.json.bak" in run("merge -o a.json b.json c.json").err
    assert run("merge -o a.json b.json c.json").err == ""
    assert run("merge -o a.json c.json").code == 0
    held = {name: sm.load(name).n for name in os.listdir() if name.startswith("a")}
    assert held == {"a.json": 100, "a.json.bak": 110, "a.json.1.bak": 1}


def test_a_pattern_does_not_count_the_backup(run):
    shards(1, 10, 100)
    run("merge -o a.json b.json")
    done = run("show --format json", *os.listdir())
    assert json.loads(done.out)["rows"] == 110 and "a.json.bak" in done.err
    assert json.loads(run("show a.json.bak b.json --format json").out)["rows"] == 11


def rows_shown(run, *names):
    done = run("show --format json", *names)
    assert done.code == 0, done.err
    return json.loads(done.out)["rows"]


def count_days(run, *days):
    """Logs of separate rows with equal counts."""
    for day in days:
        Path(f"{day}.csv").write_text("y,p\n1,1\n0,1\n")
        run(f"report {day}.csv --true y --pred p --save {day}.json")


def test_a_nightly_merge_counts_each_shard_once(run):
    for nights, day in enumerate(["mon", "tue", "wed"], 1):
        count_days(run, day)
        done = run("merge -o total.json", *sorted(Path().glob("*.json")))
        assert ("already in" in done.err) == (nights > 1) and sm.load("total.json").n == 2 * nights
    assert not list(Path().glob("*.bak"))


@pytest.mark.parametrize("options, rows", [("--time t --every 1d", 1), ("", 2)])
def test_a_log_that_is_downloaded_again_is_the_same_run_if_its_rows_have_dates(run, options, rows):
    Path("log.csv").write_text("y,p,t\n1,1,2024-01-01\n")
    for night in (1, 2):
        os.utime("log.csv", (night, night))
        run(f"report log.csv --true y --pred p {options} --save {night}.json")
    assert rows_shown(run, "1.json", "2.json") == rows


def test_a_shard_with_every_label_adds_to_the_coverage(report, run):
    shards = ["1,1,1,a,\n0,1,1,a,\n", ",1,1,a,\n1,0,1,a,\n"]
    done = run("show --format json", *save_shards(report, shards, "--true y --pred p"))
    assert json.loads(done.out)["coverage"] == {"labelled": 3, "pending": 1}


def test_a_retry_and_a_copy_are_the_same_run(run):
    count_days(run, "mon")
    run("report mon.csv --true y --pred p --save retry.json")
    Path("copy.json").write_bytes(Path("mon.json").read_bytes())
    assert rows_shown(run, "mon.json", "retry.json", "copy.json") == 2


def test_a_file_from_python_is_one_run(run):
    shards(1, 1)
    run("merge a.json b.json -o total.json")
    assert rows_shown(run, "a.json", "total.json", "b.json") == 2


def test_totals_that_overlap_in_part_are_refused_unless_a_third_holds_both(run):
    count_days(run, "a", "b", "c")
    for names in ("ab", "bc", "abc"):
        run(f"merge -o {names}.json", *(f"{name}.json" for name in names))
    done = run("show ab.json bc.json")
    assert done.code == 2 and "ab.json and bc.json overlap in part" in done.err
    assert rows_shown(run, "ab.json", "bc.json", "abc.json") == 6


@pytest.mark.parametrize("source", ["live.db", "ck.json"])
def test_a_source_that_grew_is_refused_beside_its_old_total(run, source):
    def grow(id):
        with sm.Monitor("live.db", sm.ConfusionMatrix()) as monitor:
            monitor.record_prediction(id, 1)
            monitor.record_label(id, 1)
        with open("log.csv", "a") as log:
            log.write("y,p\n" * (id == 1) + "1,1\n")
        run("watch log.csv --true y --pred p --once --checkpoint ck.json")

    grow(1)
    run(f"merge {source} -o total.json")
    assert rows_shown(run, source, "total.json") == 1
    grow(2)
    done = run(f"merge {source} total.json -o total.json")
    assert done.code == 2 and "two stages" in done.err and sm.load("total.json").n == 1
    assert run(f"merge {source} -o total.json").err == "" and sm.load("total.json").n == 2


def rows_of_days(*days, each=1):
    return "".join(f"{i % 2},1,2024-01-{day:02},{day}-{i}\n" for day in days for i in range(each))


@pytest.mark.parametrize("labels", ["", "--truth-from labels.csv --id id"])
@pytest.mark.parametrize(("options", "each"), [("--time t --every 1d", 60), ("", 60), ("", 60_000)])
def test_a_log_that_grew_is_refused_beside_its_old_total_and_a_new_one_is_added(run, labels, options, each):
    Path("labels.csv").write_text("y,p,t,id\n" + rows_of_days(1, 2, 3, each=each))
    for name, days in {"first": [1], "grown": [1, 2], "anew": [2, 3]}.items():
        Path("log.csv").write_text("y,p,t,id\n" + rows_of_days(*days, each=each))
        assert run(f"report log.csv --true y --pred p {labels} {options} --save {name}.json").code == 0
    run("merge first.json -o total.json")
    for order in ("total.json grown.json", "grown.json total.json"):
        done = run(f"merge {order} -o total.json")
        assert done.code == 2 and "count twice" in done.err and sm.load("total.json").n == each
    assert rows_shown(run, "total.json", "anew.json") == 3 * each
    assert run("merge grown.json -o total.json").err == ""
    assert "total.json.bak" in run("merge first.json -o total.json").err


@pytest.mark.parametrize("options", ["", "--time t --every 1d"])
def test_a_folder_that_gained_a_log_is_refused_beside_its_old_total(run, options):
    Path("logs").mkdir()
    for day in (1, 2):
        Path(f"logs/{day}.csv").write_text("y,p,t,id\n" + rows_of_days(day))
        run(f"report logs --true y --pred p {options} --save {day}.json")
    done = run("show 1.json 2.json")
    assert done.code == 2 and "count twice" in done.err


def test_logs_that_begin_alike_by_chance_or_have_no_rows_share_none(run):
    for night, rows in enumerate(["", "1,1\n", "1,1\n0,0\n"]):
        Path("log.csv").write_text("y,p\n" + rows)
        run(f"report log.csv --true y --pred p --save {night}.json")
    assert rows_shown(run, "0.json", "1.json", "2.json") == 3
    for night, days in enumerate([([1], []), ([2], []), ([3], [3])]):
        for site, own in zip("ab", days, strict=True):
            Path(f"{site}.csv").write_text("y,p,t,id\n" + rows_of_days(*own))
        run(f"report a.csv b.csv --true y --pred p --time t --every 1d --save {night}.json")
    assert rows_shown(run, "0.json", "1.json", "2.json") == 4


def test_other_columns_of_one_log_are_other_rows(run):
    Path("log.csv").write_text("y,left,right\n1,1,0\n")
    for eye in ("left", "right"):
        run(f"report log.csv --true y --pred {eye} --save {eye}.json")
    assert rows_shown(run, "left.json", "right.json") == 2


@pytest.mark.parametrize("words", ["report log.csv --true y --pred p --save", "merge a.json -o"])
@pytest.mark.parametrize("target", ["ck.json", "alarm.json", "notes.txt"])
def test_only_saved_counts_are_replaced(run, words, target):
    shards(1)
    Path("log.csv").write_text("y,p\n1,1\n")
    Path("notes.txt").write_text("{}")
    run("watch log.csv --true y --pred p --once --checkpoint ck.json")
    sm.save(sm.Alarm("recall", below=0.8), "alarm.json")
    before = Path(target).read_bytes()
    assert run(words, target).code == 2 and Path(target).read_bytes() == before


def test_save_spares_the_reference(run):
    count_days(run, "mon")
    done = run("report mon.csv --pred p --reference mon.json --save mon.json")
    assert done.code == 2 and "this run reads" in done.err


@pytest.mark.parametrize("record", [5, {}, {"left_out": {"ignored": -1}}])
def test_a_damaged_record_is_refused(run, record):
    shards(1)
    Path("b.json").write_text(json.dumps(sm.ConfusionMatrix().to_dict() | {"record": record}))
    done = run("show a.json b.json")
    assert done.code == 2 and "b.json: Its record is damaged" in done.err


def test_a_running_total_needs_no_backup(run):
    shards(1, 10)
    assert run("merge a.json b.json -o ./a.json").err == "" and sorted(os.listdir()) == ["a.json", "b.json"]


def test_a_monitor_is_shown_and_never_overwritten(run):
    with sm.Monitor("live.db", sm.ConfusionMatrix(), name="fraud") as monitor:
        monitor.record_predictions(["a", "b", "c"], [1, 0, 1])
        monitor.record_labels(["a", "b"], [1, 1])
    shown = json.loads(run("show live.db --name fraud --format json").out)
    assert (shown["metrics"]["recall"], shown["coverage"]["pending"]) == (0.5, 1)
    assert run("merge live.db --name fraud -o a.json").code == 0 and sm.load("a.json").n == 2
    assert run("merge a.json -o live.db").code == run("show a.json --name fraud").code == 2


@pytest.mark.parametrize(
    "words",
    [
        "show {}",
        "show a.json {}",
        "merge a.json -o {}",
        "compare a.json {}",
        "report {} --pred p",
        "show a.json --reference {} --reference a.json --require x",
    ],
)
def test_a_password_is_never_shown(run, words):
    shards(1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = run(words.format(f"postgresql://app:hunter2@127.0.0.1:{closed.getsockname()[1]}/db"))
    assert done.code == 2 and "hunter2" not in done.out + done.err


SITES = (
    "y,p,site,t\n"
    + "1,1,a=b,2026-03-01\n1,0,7,2026-03-02\n1,1,7,2026-03-03\n,1,7,2026-03-03\n0,0,,2026-03-03\n"
)


@pytest.mark.parametrize(
    ("words", "labelled", "pending"),
    [
        ("--where site=7", 2, 1),
        ("--where site=a=b --where site=", 2, 0),
        ("--since 2026-03-02 --until 2026-03-03", 1, 0),
        ("--where site=7 --since 2026-03-02T00:00+00:00", 1, 1),
    ],
)
def test_show_narrows_the_rows_with_and_without_a_truth(report, run, words, labelled, pending):
    report(SITES, "--true y --pred p --by site --time t --every 1d --tz Asia/Tokyo")
    shown = json.loads(run(f"show state.json --format json {words}").out)
    assert (shown["rows"], shown["coverage"]) == (labelled, {"labelled": labelled, "pending": pending})


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--where site=8", "No slice"),
        ("--where sight=7", "sliced by 'site'"),
        ("--since 2026-03-01", "no time"),
    ],
)
def test_show_refuses_what_selects_nothing(report, run, words, said):
    report(SITES, "--true y --pred p --by site")
    done = run(f"show state.json {words}")
    assert done.code == 2 and said in done.err


@pytest.mark.parametrize("name", ["join.json", "monitor.json"])
def test_stored_records_open_whole(run, name):
    path = Path(__file__).parents[1] / "fixtures" / "records_v1" / name
    done = run("show --format json --require rows>0", path)
    shown = json.loads(done.out)
    assert (shown["metrics"]["recall"], shown["coverage"]["pending"]) == (0.5, 1)
    assert done.code == 3 and "1 row had a label but no prediction" in done.err
    run("merge -o copy.json", path)
    assert json.loads(Path("copy.json").read_text()) == json.loads(path.read_text())


@pytest.mark.parametrize("other", ["--unanswered skip", "--ignore-label 7"])
def test_one_log_read_with_other_options_is_refused(report, run, other):
    report("y,p\n1,1\n1,\n7,0\n0,?\n")
    assert run(f"report log.csv --true Y --pred p {other} --save other.json").code == 0
    assert "count twice" in run("show state.json other.json").err


def test_a_whole_number_is_one_slice_to_choose_however_it_was_spelt(report, run):
    assert "look alike" in report("y,p,tier\n1,1,1\n1,0,1.0\n1,1,10\n", "--true y --pred p --by tier").err
    assert json.loads(run("show state.json --where tier=1 --format json").out)["metrics"]["recall"] == 0.5


def test_show_names_the_range_that_it_covers(report, run):
    report("y,p,t\n1,1,2024-03-01\n1,0,2024-03-20\n", "--true y --pred p --time t --every 1mo")
    assert "Only before 2024-04-01" in run("show state.json --until 2024-03-02").out


def test_a_slice_of_a_monitor_still_tells_of_lost_rows(run):
    with sm.Monitor("live.db", sm.Sliced(sm.ConfusionMatrix(), by="c")) as monitor:
        monitor.record_prediction(1, 1, by="FR")
        monitor.record_labels([1, 2], [1, 1])
    said = run("show live.db --where c=FR").out
    assert "Labels without a prediction: 1." in said and "of all the rows" in said
