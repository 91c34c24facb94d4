"""Arrays, workbooks, folders, and columns without a name of their own."""

import json
import os
import re
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_metrics._logs import delimited, formats
from stream_metrics._logs import workbook as workbooks

ROWS = [("a", "a"), ("a", "a"), ("b", "b"), ("b", "a")]
OBJECTS = [{"y": y, "p": p} for y, p in ROWS]
PLAIN = "".join(f"{y},{p}\n" for y, p in ROWS)
FROM_R = '"y"\t"p"\n' + "".join(f'"{i}"\t"{y}"\t"{p}"\n' for i, (y, p) in enumerate(ROWS, 1))
YP, PLACES = "--true y --pred p", "--true @1 --pred @2"


def lines(objects):
    return "".join(json.dumps(row) + "\n" for row in objects)


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.create_sheet("Notes")
    book.save("made.xlsx")
    return Path("made.xlsx").read_bytes()


def parquet(*columns):
    names, values = zip(*columns, strict=True)
    pq.write_table(pa.table(list(map(list, values)), list(names)), "made.parquet")
    return Path("made.parquet").read_bytes()


Y, P = zip(*ROWS, strict=True)
FORMS = {
    "array.json": (lambda: "\ufeff" + json.dumps(OBJECTS, indent=2), YP),
    "array.txt": (lambda: json.dumps(OBJECTS), YP),
    "emoji.jsonl": (
        lambda: lines(row | {"cut": "\ud83d", "whole": "\U0001f600 \\ud83d \udc00"} for row in OBJECTS),
        YP,
    ),
    "items.jsonl": (lambda: lines({"y": y, "p": ["x", {"q": p}]} for y, p in ROWS), "--true y --pred p.1.q"),
    "dotted.jsonl": (lambda: lines({"y": y, "p.0": p, "p": ["x"]} for y, p in ROWS), "--true y --pred p.0"),
    "places.jsonl": (lambda: lines(OBJECTS), PLACES),
    "book.xlsx": (lambda: workbook(["Title"], [], ["y", "p", "note"], *ROWS[:3], [*ROWS[3], "a\nb"], []), YP),
    "bare.csv": (lambda: "\n" + PLAIN, PLACES + " --no-header"),
    "bare.tsv": (lambda: PLAIN.replace(",", "\t").replace("\n", "\tx, y, z, w\n"), PLACES + " --no-header"),
    "german.csv": (lambda: PLAIN.replace(",", ";").replace("\n", ";0,5;0,5;0,5\n"), PLACES + " --no-header"),
    "headed.csv": (lambda: "y,y\n" + PLAIN, PLACES),
    "named-so.csv": (lambda: "@2,@1\n" + PLAIN, "--true @2 --pred @1"),
    "pandas.csv": (lambda: "0,1\n" + PLAIN, "--true 0 --pred 1"),
    "from-r.tsv": (lambda: FROM_R, YP),
    "trailing.csv": (lambda: '"y","p"\n' + "".join(f'"{y}","{p}",\n' for y, p in ROWS), YP),
    "cases.parquet": (
        lambda: parquet(("Y", "cccc"), ("s", [{"y": 1}] * 4), ("y", Y), ("y_1", P)),
        "--true y --pred y_1",
    ),
    "items.parquet": (lambda: parquet(("y", Y), ("p", [["x", p] for p in P])), "--true y --pred p.1"),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_clean_counts(report, name):
    content, options = FORMS[name]
    assert report(content(), options, name=name).state.to_numpy().tolist() == [[2, 0], [1, 1]]


def test_the_line_taken_as_the_header_is_shown(report):
    assert "took 'a,a' as the header" in report(PLAIN, PLACES).err


@pytest.mark.parametrize("rows", ["1,1\n0,0\n0,1\n1,1\n0,1\n", "0,1\n1,1\n", "0,1\n0,1\n"])
def test_a_header_that_could_be_a_row(refusal, rows):
    assert "--no-header" in refusal(rows, "--true 0 --pred 1")


@pytest.mark.parametrize("log", [",0,1\n0,0,1\n1,1,1\n", "0,1,2\n0,1,0.5\n1,1,0.75\n"])
def test_a_header_of_numbers_that_could_be_no_row(report, log):
    assert report(log, "--true 0 --pred 1").state.n == 2


def test_a_row_without_its_quoted_name(refusal):
    rows = "".join(f'"r{i}"\t"a"\t"a"\n' for i in range(300))
    assert "line 306" in refusal(FROM_R + rows + "a\ta\ta\n")
    assert "3 cells, not 2" in refusal("y\tp\n1\ta\ta\n")


def test_a_workbooks_cells(report, refusal):
    header, row = ["y", "p", "s", "t"], [True, 1.0, 0.125, datetime(2024, 3, 1, 23, 30)]
    options = "--true y --pred p --score s --time t --every 1d"
    done = report(workbook(header, row), options, name="log.xlsx")
    assert done.json["groups"][0]["start"].startswith("2024-03-01")
    assert done.json["metrics"]["brier"] == 0.875**2
    assert "row 3: 's' is '#DIV/0!'" in refusal(
        workbook(header, row, [1, 1, "#DIV/0!", row[3]]), options, name="log.xlsx"
    )


def test_files_that_are_read_whole_have_a_limit(refusal, monkeypatch):
    monkeypatch.setattr(formats, "LARGEST_ARRAY", 50)
    monkeypatch.setattr(workbooks, "LARGEST", 50)
    assert "JSON Lines" in refusal(json.dumps(OBJECTS), name="log.json")
    assert "save it as CSV" in refusal(workbook(["y", "p"]), name="log.xlsx")


def test_other_arrays_and_zips(refusal):
    with zipfile.ZipFile("made.zip", "w") as packed:
        packed.writestr("log.csv", PLAIN)
    assert "Unpack" in refusal(Path("made.zip").read_bytes())
    assert "item 2: '7'" in refusal('[{"y": 1, "p": 1}, 7]', name="log.json")


def test_a_folder_gives_its_logs_and_the_columns_that_they_lack(run):
    pd.DataFrame({"y": 1, "p": [1, 0], "site": ["A/1", None]}).to_parquet("out", partition_cols=["site"])
    for name, text in {
        "site=B/lacks.csv": "y,p\n1,1\n",
        "site=B/has.jsonl": '{"y": 1, "p": 1, "site": "own"}\n',
        "_SUCCESS": "",
        ".hidden.csv": "y,p\n0,0\n",
        "_temporary/part.csv": "y,p\n0,0\n",
        "README.md": "Hello",
    }.items():
        Path("out", name).parent.mkdir(exist_ok=True)
        Path("out", name).write_text(text)
    done = run(f"report out {YP} --by site --format json")
    groups = json.loads(done.out)["groups"]
    assert [(group["by"]["site"], group["rows"]) for group in groups] == [
        ("A/1", 1),
        ("B", 1),
        ("own", 1),
        (None, 1),
    ]
    assert "README.md" in done.err
    assert "count twice" in run(f"report out out/site=B {YP}").err


def test_a_path_through_a_link_is_the_file_that_the_system_means(run):
    os.makedirs("far/inner")
    os.symlink("far/inner", "link")
    pd.DataFrame({"y": [1], "p": [1]}).to_parquet("far/log.parquet")
    pd.DataFrame({"y": [1], "p": [0]}).to_parquet("log.parquet")
    assert json.loads(run(f"report link/../log.parquet {YP} --format json").out)["metrics"]["accuracy"] == 1


def test_a_wide_file(report, refusal):
    filler = range(delimited.WIDE + 1)
    log = "p," + "".join(f"c{i}," for i in filler) + "y\n"
    log += "".join(f"{p}," + '"x,\ny",' * len(filler) + f"{y}\n\n" for y, p in ROWS)
    assert report(log).state.to_numpy().tolist() == [[2, 0], [1, 1]]
    assert "has 2 cells" in refusal(log + "a,a\n")
    assert "50,000 columns" in refusal("y,p" + ",c" * 50_000 + "\n")


def test_the_first_sheet_that_has_the_columns_is_read(report, refusal):
    with pd.ExcelWriter("made.xlsx") as book:
        pd.DataFrame({"About": ["March"]}).to_excel(book, sheet_name="Notes", index=False)
        for name in ("March", "April"):
            pd.DataFrame(OBJECTS).to_excel(book, sheet_name=name, index=False)
    done = report(content := Path("made.xlsx").read_bytes())
    assert done.state.n == 4 and "'March' alone" in done.err and "'April'" in done.err
    assert "no sheet has the columns" in refusal(content, "--true y --pred q")


@pytest.mark.parametrize("value, is_read", [(b"<v />", False), (b"<v>0</v>", False), (b"<v>1</v>", True)])
def test_formulas_count_only_if_they_were_calculated(attempt, value, is_read):
    workbook(["y", "p"], [1, "=A2"], [1, "=A3"])
    with zipfile.ZipFile("made.xlsx") as made, zipfile.ZipFile("valued.xlsx", "w") as valued:
        for name in made.namelist():
            valued.writestr(name, re.sub(rb"<v ?/>|<v></v>", value, made.read(name)))
    done = attempt(Path("valued.xlsx").read_bytes())
    assert json.loads(done.out)["metrics"]["accuracy"] == 1 if is_read else "never calculated" in done.err


@pytest.mark.parametrize("marker", ["_delta_log/0.json", ".hoodie/x", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("log", ["t/d=1", "t/d=1/a.parquet"])
def test_a_table_that_keeps_old_versions_of_its_rows_is_refused(run, marker, log):
    for name in (marker, "d=1/a.parquet"):
        Path("t", name).parent.mkdir(parents=True)
        pd.DataFrame(OBJECTS).to_parquet(Path("t", name))
    assert "current rows" in run(f"report {log} {YP}").err


def test_the_times_that_spark_writes_are_instants(report):
    at = pa.array([datetime(2026, 3, 2, 2, 30, tzinfo=UTC)], pa.timestamp("us", "UTC"))
    rows = pa.table({"y": [1], "p": [1], "t": at})
    pq.write_table(rows, "made.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    done = report(Path("made.parquet").read_bytes(), f"{YP} --time t --every 1d --tz America/New_York")
    assert done.json["groups"][0]["start"].startswith("2026-03-01")


def test_a_no_break_space_is_a_space(report):
    assert list(report("y,p,k\n1,1,St Ann\n0,1,St\u00a0Ann\n", f"{YP} --by k").state) == ["St Ann"]


def test_a_merged_cell_counts_for_each_of_its_rows(report):
    rows = {"site": ["a", "a", "a", "b"], "y": [1, 1, 0, 1], "p": [1, 0, 0, 1], "row": range(4)}
    pd.DataFrame(rows).set_index(["site", "y", "row"]).to_excel("made.xlsx", startrow=2)
    state = report(Path("made.xlsx").read_bytes(), "--true y --pred p --by site").state
    assert (state["a"].counts(), state["b"].n) == ((1, 0, 1, 1), 1)


@pytest.mark.parametrize("result, code", [(b't="str"', 0), (b"", 2)])
def test_one_formula_without_a_value_is_refused_unless_its_result_is_empty_text(attempt, result, code):
    workbook(["y", "p"], [1, "=1"], [1, "=2"])
    with zipfile.ZipFile("made.xlsx") as made, zipfile.ZipFile("valued.xlsx", "w") as valued:
        for name in made.namelist():
            part = re.sub(rb"<f>1</f><v ?/?>(</v>)?", b"<f>1</f><v>1</v>", made.read(name))
            valued.writestr(name, part.replace(b'<c r="B3"', b'<c r="B3" ' + result))
    done = attempt(Path("valued.xlsx").read_bytes())
    assert done.code == code and ("never calculated" in done.err) == bool(code)


@pytest.mark.parametrize("columns, options", [("AB", ""), ("AC", "--count n")])
def test_merged_cells_that_may_be_one_row_or_two_are_refused(refusal, columns, options):
    workbook(["y", "p", "n", "finding"], [1, 1, 8, "a"], [1, 0, 8, "b"])
    book = openpyxl.load_workbook("made.xlsx")
    for column in columns:
        book.active.merge_cells(f"{column}2:{column}3")
    book.save("made.xlsx")
    assert "line 3 shares merged cells" in refusal(Path("made.xlsx").read_bytes(), f"{YP} {options}")
