"""Logs as people save them give the clean file's state, or a message that names the cause."""

import gzip
import json
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stream_metrics as sm
from stream_metrics._cli import counter
from stream_metrics._inputs.labels import NO_ANSWER
from stream_metrics._logs import delimited, grouped, label_kinds, spelling
from stream_metrics._logs.duck import database_for
from stream_metrics._logs.formats import opened
from stream_metrics._logs.settings import Settings

ROWS = [("sí", "sí", 0.9), ("sí", "no", 0.4), ("no", "no", 0.1), ("no", "sí", 0.6), ("no", "no", 0.2)]
CLEAN = "y,p,s\n" + "".join(f"{y},{p},{s}\n" for y, p, s in ROWS)
JSON = "".join(json.dumps({"y": y, "p": p, "s": s}) + "\n" for y, p, s in ROWS)
BOTH = "--true y --pred p --score s --pos-label sí"


def matrix(*pairs):
    made = sm.ConfusionMatrix(missing="skip")
    for pair in pairs:
        made.update(*pair)
    return made


def clean_state():
    state = sm.Evaluation(sm.ConfusionMatrix(pos_label="sí"), sm.ScoreHistogram(pos_label="sí"))
    for y, p, s in ROWS:
        state.update(y, p, score=s)
    return state


FORMS = {
    "plain.csv": CLEAN,
    "excel.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mac.csv": CLEAN.replace("\n", "\r"),
    "doubled-returns.csv": CLEAN.replace("\n", "\r\r\n"),
    "mixed-ends.csv": CLEAN.replace("\n", "\r\n", 2).replace("0.1\n", "0.1\r"),
    "no-last-end.csv": CLEAN.strip(),
    "german.csv": CLEAN.replace(",", ";").replace(".", ","),
    "tabs.txt": CLEAN.replace(",", "\t"),
    "bars.csv": CLEAN.replace(",", "|"),
    "spaces.csv": CLEAN.replace(",", " ,  "),
    "quoted.csv": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "padded-quotes.csv": CLEAN.replace(",sí", ',   "sí"'),
    "header-case.CSV": CLEAN.replace("y,p", "Y , P"),
    "index.csv": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "empty-column.csv": CLEAN.replace("\n", ",\n"),
    "empty-rows.csv": "\n" + CLEAN.replace("0.4\n", '0.4\n\n,,\n   \n"","",""\n') + ",,\n",
    "title.csv": "Weekly export, y and p\n,,\n" + CLEAN,
    "excel-hint.csv": "sep=;\n" + CLEAN.replace(",", ";"),
    "totals.csv": CLEAN + "Total,5,2.2\n,,\n",
    "joined.csv": CLEAN.replace("0.4\n", "0.4\n\ufeffy,p,s\n"),
    "notes.csv": CLEAN.replace("\n", ',"two\nlines, ""quoted"""\n'),
    "inches.csv": CLEAN.replace("\n", ',5" disk\n'),
    "mac-accents.csv": CLEAN.replace("í", "i\u0301", 2),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "l[1]*'?.csv": CLEAN,
    "y=7/log.csv": CLEAN,
    "lines.jsonl": JSON,
    "lines.log": "\ufeff" + JSON.replace("\n", "\r\n\r\n"),
    "key-case.ndjson": JSON.replace('"y"', '"Y"'),
    "quoted-numbers.jsonl": JSON.replace("0.", '"0.').replace("}", '"}'),
    "packed.jsonl.gz": gzip.compress(JSON.encode()),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_clean_state(report, name):
    assert report(FORMS[name], BOTH, name=name).state == clean_state()


@pytest.mark.parametrize(
    "name, said", [("title.csv", "line 3 as the header"), ("totals.csv", "Total,5"), ("joined.csv", "header")]
)
def test_lines_that_are_left_out_are_reported(report, name, said):
    assert said in report(FORMS[name], BOTH).err


def test_a_class_named_total_is_no_totals_row(report):
    assert report("y,p\npartial,total\ntotal,partial\n").state.n == 2
    assert report("kind,y,p\ntotal,1,1\ntotal,1,0\n").state.n == 2


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_named_not_guessed(report, refusal, encoding):
    assert "--encoding" in refusal(CLEAN.encode(encoding), BOTH)
    assert report(CLEAN.encode(encoding), BOTH, "--encoding", encoding).state == clean_state()


def test_another_delimiter(report, refusal):
    assert "--delimiter" in refusal(CLEAN.replace(",", " "), BOTH)
    assert report(CLEAN.replace(",", " "), BOTH, "--delimiter", " ").state == clean_state()


@pytest.mark.parametrize("content", [CLEAN.encode(), gzip.compress(JSON.encode())], ids=["csv", "gzip"])
def test_standard_input(content):
    command = [sys.executable, "-m", "stream_metrics", "report", "-", *BOTH.split(), "--save", "state.json"]
    subprocess.run(command, input=content, check=True, capture_output=True)
    assert sm.load("state.json") == clean_state()


def test_several_logs_in_different_forms(report):
    Path("a.csv").write_text("p;y\n1;0\n")
    Path("empty.csv").write_text("")
    pd.DataFrame({"p": [False], "y": [1.0]}).to_parquet("b[1].parquet")
    done = report(
        '{"y": true, "p": "01"}\n', "--true y --pred p a.csv empty.csv b[1].parquet", name="c.jsonl"
    )
    assert done.state == matrix((0, 1), (1, 0), (1, 1)) and "empty.csv: it is empty" in done.err


def test_nested_keys(report):
    content = '{"event": "start"}\n{"y": 1, "model": {"p/q": 0}}\n'
    done = report(content, "--true y --pred model.p/q", name="log.jsonl")
    assert done.state == matrix((1, 0)) and "1 row left out for having none of the keys" in done.err


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_many_lots_equal_the_library_to_the_bit(report, small_lots, kind):
    rng, n = np.random.default_rng(0), 400
    log = pd.DataFrame({"y": rng.integers(0, 2, n), "p": rng.integers(0, 2, n), "s": rng.random(n)})
    log = log.assign(
        w=rng.lognormal(0, 3, n), c=rng.choice(["FR", "NA", 'a,\n"b'], n), d=rng.choice(["u", "v"], n)
    )
    log["t"] = pd.to_datetime(rng.integers(1_700_000_000, 1_700_300_000, n), unit="s")
    log["y"] = log.y.where(rng.random(n) > 0.1)
    content = {
        "csv": log.to_csv,
        "jsonl": lambda: "".join(json.dumps(row, default=str) + "\n" for row in log.to_dict("records")),
        "parquet": lambda: log.to_parquet(row_group_size=150),
    }[kind]()

    options = "--true y --pred p --score s --by c --by d --time t --every 1d"
    for flag, w in (("", None), (" --weight w", log.w)):
        both = sm.Evaluation(sm.ConfusionMatrix(missing="skip"))
        expected = sm.TimeWindow(sm.Sliced(both, by=("c", "d")), span=None, step="1d")
        expected.update_many(log.y, log.p, w, score=log.s, at=log.t, by=log)
        assert report(content, options + flag, name=f"log.{kind}").state == expected


def test_spellings_of_a_number_are_one_label(report):
    done = report("y,p\n1,1.0\n01,TRUE\n+1,true\nFalse,0.00\n9007199254740993,9007199254740992\n")
    assert done.state == matrix((1, 1), (1, 1), (1, 1), (0, 0), (2**53 + 1, 2**53))
    assert "'01' were read as numbers" in done.err


def test_one_word_far_down_makes_every_label_text(report, small_lots):
    done = report("y,p\n" + "011,11\n" * 300 + "X,11\n")
    assert done.state == matrix(*[("011", "11")] * 300, ("X", "11")) and "'X'" in done.err


def test_text_labels_keeps_codes(report):
    assert report("y,p\n011,250.1\n", "--true y --pred p --text-labels").state == matrix(("011", "250.1"))


def test_missing_labels_are_skipped_and_reported(report):
    done = report("y,p,c\n1,1,NA\nNA,1,FR\n1,,FR\nNone,0,\n,,FR\n", "--true y --pred p --by c")
    assert (done.state.n, done.state.skipped, list(done.state)) == (2, 3, ["FR", "NA", None])
    assert "1 row skipped where 'y' is 'NA'" in done.err


def test_none_is_a_class_among_words_and_missing_can_be_redefined(report):
    assert report("y,p\nNone,Mild\n").state == matrix(("None", "Mild"))
    assert report("y,p\nNA,EU\n?,EU\n", "--true y --pred p --missing ?").state == matrix(
        ("NA", "EU"), (None, 0)
    )


def test_a_prediction_without_its_score_counts_in_the_matrix(report):
    state = report("y,p,s\n1,1,0.9\n0,0,\n0,1,NA\n1,,NaN\n", "--true y --pred p --score s").state
    assert state.matrix == matrix((1, 1), (0, 0), (0, 1), (1, NO_ANSWER)) and state.scores.n == 1


def test_letter_case(report, refusal):
    for log, options in [
        ("y,p\nYes,Yes\nNo,yes\n", "--true y --pred p"),
        ("y,p\nNo,No\nNo,yes\n", "--true y --pred p --pos-label Yes"),
        ("y,p\nNo,No\nNo,yes\n", "--true y --pred p --class Yes --class No"),
        ("y,p\nNo,Yes\nNo,yes\nNo,Yes\n", "--pred p"),
    ]:
        message = refusal(log, options)
        assert "line 3: 'p' is 'yes'" in message and "--ignore-case" in message
    assert report("y,p\nA,a\na,a\n").state == matrix(("A", "a"), ("a", "a"))
    assert report("y,p\nA,a\n", "--true y --pred p --class A --class a").state["A", "a"] == 1
    assert (
        report("y,p\nYes,yes\n", "--true y --pred p --ignore-case --pos-label YES").json["metrics"]["recall"]
        == 1
    )


@pytest.mark.parametrize("other", ["not ok.", "not_ok", "\uff4eot ok"])
def test_labels_that_look_alike_are_pointed_out(report, other):
    assert "look alike" in report(f"y,p\n{other},not ok\n").err


def test_columns_that_share_no_label_are_pointed_out(report):
    assert "No predicted label" in report("y,p\nyes,Y\nno,N\n").err


@pytest.mark.parametrize(
    "line, said",
    [
        ("1,0.73,0.5,1", "'0.73', a fraction"),
        ("1,#DIV/0!,0.5,1", "'#DIV/0!'"),
        ('1,"[1, 2]",0.5,1', "--multilabel"),
        ("1,1,#DIV/0!,1", "'s' is '#DIV/0!'"),
        ("1,1,NaN,1", "'NaN', no finite number"),
        ("1,1,inf,1", "'inf', no finite number"),
        ("1,1,0.5,-2", "-2"),
        ('1,1,0.5,"1,234"', "--decimal"),
        ('1,1,0.5,"1,234.5"', "thousands separators"),
        ("1,1", "2 cells"),
        ("1,1,0,5,1", "5 cells"),
        ('1,1,0.5,"1', "quote"),
        ("p,y,s,w", "another order"),
    ],
)
def test_a_bad_line_far_down_is_named(refusal, line, said):
    sm.save(before := matrix((1, 1)), "state.json")
    good = "1,0,0.5,1\n" * 12_000
    message = refusal(f"y,p,s,w\n\n{good}{line}\n{good}", "--true y --pred p --score s --weight w")
    assert "log.csv, line 12003: " in message and said in message
    assert sm.load("state.json") == before


@pytest.mark.parametrize(
    "line", ['{"y": 1, "p"', "[1, 1]", "null", '{"y": 1, "p": 0.5}', '{"y": [1], "p": 1}']
)
def test_a_bad_json_line_is_named(refusal, line):
    good = '{"y": 1, "p": 1}\n'
    assert "line 3: " in refusal(f"{good}\n{line}\n{good}", name="log.jsonl")


@pytest.mark.parametrize("role", ["--score", "--pred p --weight"])
def test_a_code_for_missing_matches_that_number_however_it_is_spelt(report, role):
    log = "y,p,s\n1,1,0.9\n0,0,0.1\n1,0,999\n0,1,999.0\n-1.0,1,0.5\n"
    done = report(log, f"--true y {role} s --missing 999 --missing -1")
    assert (done.json["rows"], done.json["skipped"]) == (2, 3)


def test_a_slice_called_sum_is_no_totals_row(report):
    log, options = "op,y,p\nmean,1,1\nmax,0,1\nmin,1,0\n", "--true y --pred p --by op"
    assert report(log + "sum,1,0\n", options).json["rows"] == 4
    assert report(log + "sum,2,2\n", options).json["rows"] == 3


@pytest.mark.parametrize(("times", "form"), [((2023, 2024), "%Y"), ((202301, 202401), "%Y%m")])
def test_years_and_months_are_no_seconds(report, refusal, times, form):
    log, options = "y,p,t\n1,1,{}\n0,1,{}\n".format(*times), "--true y --pred p --time t --every 1mo"
    assert f"--time-format '{form}'" in refusal(log, options)
    starts = [group["start"][:10] for group in report(log, f"{options} --time-format {form}").json["groups"]]
    assert starts == ["2023-01-01", "2024-01-01"]


def test_times_in_the_wrong_unit_or_form_are_pointed_out(report, refusal):
    options = "--true y --pred p --time t --every 1d --time-format="
    assert "before 1973" in report("y,p,t\n1,1,1772357400\n", options + "ms").err
    assert "%y" in refusal("y,p,t\n1,1,01/03/26\n", options + "%d/%m/%Y")


def test_remedies_name_the_commands_own_options(refusal):
    assert "--pos-label" in refusal("y,s\n1,0.9\n2,0.1\n", "--true y --score s")


def test_the_delimiter_is_the_one_that_gives_the_columns(report):
    assert report("y;p;note, a, b, c\n1;1;x\n").state == matrix((1, 1))


def test_a_parquet_files_name_and_folder_are_only_its_name(report):
    report(pd.DataFrame({"y": [0], "p": [1]}).to_parquet(), name="y=7/l1.parquet")
    done = report(pd.DataFrame({"y": [1, 0], "p": [1, 0]}).to_parquet(), name="y=7/l[1].parquet")
    assert done.state.to_numpy().tolist() == [[1, 0], [0, 1]]


def test_a_bad_parquet_row_is_named(refusal, small_lots):
    content = pd.DataFrame({"y": 1, "p": [1.0] * 250 + [0.73]}).to_parquet()
    assert "row 251: 'p' is '0.73'" in refusal(content, name="log.parquet")


@pytest.mark.parametrize(
    "content, options, said",
    [
        (CLEAN.replace("y,", "truth,"), "--true truht --pred p", "Did you mean 'truth'?"),
        (JSON, "--true y --pred guess", "no column 'guess'"),
        (CLEAN, "--true y --pred s", "'0.9', a fraction and so no label. Give scores as --score"),
        (CLEAN, "--true y --pred p --pos-label fraud", "'sí'"),
        (CLEAN, "--true y --score s", "--pos-label"),
        (CLEAN, "--true y", "--pred"),
        (CLEAN, "--true y --pred y", "two columns"),
        (CLEAN, "--true y --pred p --cost-fp 1", "--cost-fn"),
        (CLEAN, "--true y --pred p --by s --max-slices 2", "raise --max-slices"),
        (CLEAN, "--true y --pred p --time s", "--every"),
        (CLEAN, "--true y --pred p ./log.csv", "count twice"),
        (CLEAN, "--true y --pred p absent.csv", "absent.csv: No such file"),
        ("y,p,y\n1,1,0\n", "--true y --pred p", "2 columns are named 'y'"),
        (json.dumps([{"y": 1, "p": 1}])[:-1], "--true y --pred p", "no whole JSON array"),
        (gzip.compress(CLEAN.encode())[:-9], "--true y --pred p", "damaged gzip"),
        ("@relation r\n@attribute y {a,b}\n@attribute p {a,b}\n@data\na,b\n", "--true y --pred p", "ARFF"),
        (b"PK\3\4", "--true y --pred p", "Excel"),
        (b"PAR1 cut short", "--true y --pred p", "log.csv"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_slip_gets_its_remedy(refusal, content, options, said):
    assert said in refusal(content, options)


def test_decimal_marks_that_may_group_thousands(report, refusal):
    options = "--true y --pred p --weight w"
    assert report("y;p;w\n1;1;1,250\n", options).state.total_weight == 1.25
    assert report("y,p,w\n1,1,1.250\n", options).state.total_weight == 1.25
    assert "--decimal" in refusal("y;p;w\n1;1;1.250\n", options)
    assert report("y\tp\tw\n1\t1\t1,250\n", options + " --decimal ,").state.total_weight == 1.25


TIMED = "--true y --pred p --time t --every 1h"


@pytest.mark.parametrize(
    "text, form",
    [
        ("2024-03-01 22:30:00", None),
        ("2024-03-01T22:59:59.999999Z", None),
        ("2024-03-02T00:30:00+02:00", None),
        ("2024-03-01 17:30:00 -0500", None),
        ("2024-03-01 22:30:00,123", None),
        ("2024/3/1 22:00 UTC", None),
        ("1709332200.5", None),
        ("1709332200000", "ms"),
        ("45352.9375", "excel"),
        ("1709332200000000000", "ns"),
        ("01/03/2024 10:30 PM", "%d/%m/%Y %I:%M %p"),
        ("01/Mar/2024:23:30:00 +0100", "%d/%b/%Y:%H:%M:%S %z"),
    ],
)
def test_times(report, text, form):
    state = report(f'y,p,t\n1,1,"{text}"\n', TIMED, *(["--time-format", form] if form else [])).state
    assert list(state.buckets()) == [datetime(2024, 3, 1, 22, tzinfo=UTC)]


@pytest.mark.parametrize(
    "text, said",
    [
        ("01/02/2024", "never guessed"),
        ("01-02-24", "never guessed"),
        ("1709332200000", "--time-format ms"),
        ("20240301", "--time-format"),
        ("2024-03-01 10:30:00 PM", "--time-format"),
        ("2024-03-01 10:30:00 IST", "--time-format"),
        ("2024-02-30", "--time-format"),
        ("2999-01-01", "future"),
        ("46082.5", "--time-format excel"),
        ("25/03/2026 09:30:15", "'%d/%m/%Y %H:%M:%S'"),
        ("3/25/26 9:30 PM", "'%m/%d/%y %I:%M %p'"),
    ],
)
def test_doubtful_times_are_refused(refusal, text, said):
    message = refusal(f"y,p,t\n1,1,2024-01-01\n1,1,{text}\n", TIMED)
    assert "line 3" in message and said in message


def test_limits(refusal, monkeypatch):
    for module in (grouped, label_kinds):
        monkeypatch.setattr(module, "MOST_LABELS", 50)
    monkeypatch.setattr(counter, "MOST_GROUPS", 50)
    monkeypatch.setattr(delimited, "LONGEST_LINE", 5000)
    log = "id,y,p,t\n" + "".join(f"{i},1,1,{1_700_000_000 + 3600 * i}\n" for i in range(100))
    assert "'id' has more than 50 classes" in refusal(log, "--true id --pred p")
    assert "line 52: there are more than 50 steps" in refusal(log, TIMED)
    assert "line 2: the line is longer than" in refusal("y,p\n1," + "1" * 3_000_000)


@given(st.text() | st.from_regex(r"[+-]?\d{0,25}[.,]?0{0,3}\d?([eE][+-]?\d{1,4})?", fullmatch=True))
def test_a_cell_is_the_whole_number_it_spells_or_is_refused(text):
    from fractions import Fraction

    try:
        label = label_kinds.Labels(Settings(["y"], ["p"])).read(text, "truth")
    except ValueError:
        return
    assert label == Fraction({"true": "1", "false": "0"}.get(text.lower(), text.replace(",", ".")))


@pytest.fixture(scope="module")
def database():
    with database_for(Settings(["y"], ["p"])) as database:
        yield database


@given(
    st.lists(
        st.sampled_from(["a", "b", ",", ",", '"', " ", "\n", "\n", "\r", "a,b,\n", '"a",']), max_size=12
    ),
    st.sampled_from(["y,p\n", "y,p,x\r\n", "Title\n\nx,y,p,z\n"]),
)
def test_a_file_as_it_is_and_its_numbered_copy_agree(database, pieces, header):
    settings = Settings(["y"], ["p"])

    def read(path, numbered):
        rows = grouped.Table("rows", database, settings)
        try:
            with opened(path, "log", settings, database, print) as log:
                rows.load(log, settings, numbered)
        except ValueError:
            return None
        found = database.ask("SELECT truth, pred, repeats FROM rows")
        return sorted((spelling.clean(y), spelling.clean(p)) for y, p, n in found for _ in range(n))

    with database.scratch(lambda file: file.write((header + "".join(pieces)).encode())) as path:
        assert read(path, False) == read(path, True)


@pytest.mark.parametrize(
    "content, options, remedy",
    [
        ('{"y": 1, "s": [0.1, 0.9]}', "--score s", "COLUMN.1"),
        ('{"y": {"0": 1}, "p": {"0": 1}}', "--pred p", 'orient="records"'),
        ('{"columns": ["y", "p"], "index": [0], "data": [[1, 1]]}', "--pred p", 'orient="split"'),
        ('{"run": "a", "samples": [{"y": 1, "p": 1}]}', "--pred p", "under the key 'samples'"),
        ('{\n"samples": [\n{"y": 1, "p": 1}\n]}', "--pred p", "under the key 'samples'"),
        ('{"y": "3", "p": ["3"]}', "--pred p", "as p.0"),
        ('{"y": ["O", "PER", "O"], "p": ["O", "O", "PER"]}', "--pred p", "token"),
        ('{"y": ["O", "PER", "O"], "p": ["O", "O", "PER"]}', "--pred p --multilabel", "token"),
        ('{"key": 1, "p": 1}', "--pred p --truth-from log.json --id id", "--id @1"),
    ],
)
def test_json_of_another_shape_gets_its_remedy(content, options, remedy, refusal):
    assert remedy in refusal(content, f"--true y {options}", name="log.json")
