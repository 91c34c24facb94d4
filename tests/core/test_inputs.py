"""Labels, weights and containers: one rule, whichever way a row comes."""

import enum
import subprocess
import sys
from collections import Counter
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import stream_metrics as sm

BIG = 2**62 + 1


class Verdict(enum.StrEnum):
    YES = "yes"


class Level(enum.Enum):
    HIGH = 3


def batch(y_true, y_pred, w=None, **settings):
    cm = sm.ConfusionMatrix(**settings)
    cm.update_many(y_true, y_pred, w)
    return cm


def rows(y_true, y_pred, w=None, **settings):
    cm = sm.ConfusionMatrix(**settings)
    for row in zip(y_true, y_pred, [1] * len(y_true) if w is None else w, strict=True):
        cm.update(*row)
    return cm


both_ways = pytest.mark.parametrize("count", [batch, rows])

COLUMNS = [
    ([1, 0, 1], np.array([True, False, True])),
    ([1, 0, 1], np.array([255, 0, 2], np.uint8).view(bool)),
    ([1, 0, 1], np.array([1, -0.0, 1], np.float16)),
    ([1, 0, 1], np.array([1, 0, 1], ">i4")),
    ([1, 0, 1], [[1], [0], [1]]),
    ([1, 0, 1], [np.True_, Decimal(0), np.float32(1)]),
    ([1, 0, 1], pd.DataFrame({"y": [1, 0, 1]})),
    ([1, 0, 1], pd.Series([1, 0, 1], index=[2, 1, 0])),
    ([1, 0, 1], pd.Categorical([1, 0, 1], categories=[0.5, 1, 0])),
    ([1, 0, 1], pl.DataFrame({"y": [1, 0, 1]})),
    ([1, 0, 1], pa.table({"y": [True, False, True]})),
    ([-1, 127, -128], np.array([-1, 127, -128], np.int8)),
    ([2**64 - 1, 0, 5], np.array([2**64 - 1, 0, 5], np.uint64)),
    ([BIG, None, BIG + 1], [BIG, float("nan"), BIG + 1]),
    ([BIG, None, BIG + 1], pd.Series([BIG, None, BIG + 1], dtype="Int64")),
    ([BIG, None, BIG + 1], pd.Series([BIG, None, BIG + 1], dtype="int64[pyarrow]")),
    ([BIG, None, BIG + 1], pl.Series([BIG, None, BIG + 1])),
    ([BIG, None, BIG + 1], pa.chunked_array([[BIG, None], [BIG + 1]])),
    ([1, None, 0], pd.Series([True, pd.NA, False], dtype="boolean")),
    ([1, None, 0], np.ma.array([1, 7, 0], mask=[0, 1, 0])),
    ([1, None, 0], np.array([1, np.nan, 0])),
    ([1, None, 0], pl.Series([True, None, False])),
    ([None] * 3, pa.nulls(3)),
    ([None] * 3, pl.Series([None] * 3, dtype=pl.String)),
    (["a", "b", "a"], np.array(["a", "b", "a"])),
    (["a", None, "b"], np.array(["a", None, "b"], np.dtypes.StringDType(na_object=None))),
    (["a", None, "b"], pd.Series(["a", None, "b"])),
    (["a", None, "b"], pd.Series(["a", pd.NA, "b"], dtype=object)),
    (["a", None, "b"], pd.Series(["a", None, "b"], dtype="category")),
    (["a", None, "b"], pd.Index(["a", None, "b"])),
    (["a", None, "b"], pl.Series(["a", None, "b"])),
    (["a", None, "b"], pl.Series(["a", None, "b"], dtype=pl.Categorical)),
    (["a", None, "b"], pl.Series(["a", None, "b"], dtype=pl.Enum(["z", "b", "a"]))),
    (["a", None, "b"], pa.array(["a", None, "b"], pa.string_view())),
    (["a", None, "b"], pa.chunked_array([pa.array(c).dictionary_encode() for c in (["a", None], ["b"])])),
    (["yes", "yes", "no"], [Verdict.YES, "yes", np.str_("no")]),
    ([3, 3, 1], [Level.HIGH, 3, pa.scalar(1)]),
]


@pytest.mark.parametrize("labels, column", COLUMNS, ids=lambda value: type(value).__name__)
def test_every_container_gives_the_same_state(labels, column):
    expected = rows(labels, labels[::-1], missing="skip").to_dict()
    assert repr(batch(column, labels[::-1], missing="skip").to_dict()) == repr(expected)


@pytest.mark.parametrize("column", [np.array([255, 0, 2] * 400, np.uint8).view(bool), iter([1, 0, 1] * 400)])
def test_long_odd_columns(column):
    assert batch(column, [True] * 1200).to_numpy().tolist() == [[0, 400], [0, 800]]


def test_tensors(require):
    require(module="torch")
    import torch

    y, w = torch.tensor([1, 0, 1]), torch.tensor([0.5, 1, 2], dtype=torch.bfloat16, requires_grad=True)
    expected = rows([1, 0, 1], [1, 0, 1], [0.5, 1, 2])
    assert batch(y.bool(), y[:, None].float(), w) == rows(y, y, w) == batch(list(y), y, list(w)) == expected


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "low, high, kind",
    [
        (0, 2, bool),
        (0, 3, np.uint8),
        (0, 300, np.int16),
        (-1, 2, np.int64),
        (0, 40, np.uint32),
        (0, 10**6, int),
    ],
)
def test_long_batches_equal_a_plain_count(low, high, kind, weighted):
    rng = np.random.default_rng(0)
    # Sorted, so that the largest codes turn up late; and one hot cell, so that narrow counters carry.
    y = np.sort(np.r_[rng.integers(low, high, 70_001), np.ones(999, int)]).astype(kind)
    p = np.where(rng.random(len(y)) < 0.8, y, rng.permutation(y))
    w = 10 ** rng.uniform(-12, 12, len(y)) if weighted else None
    cm = batch(y, p, w)
    assert cm == rows(y.tolist(), p.tolist(), w)
    if not weighted:
        assert all(
            cm[pair] == count for pair, count in Counter(zip(y.tolist(), p.tolist(), strict=True)).items()
        )


@pytest.mark.parametrize("weight", [2**20 - 2**-33, 2**-12 + 2**-23 - 2**-64, 2**-12 + 2**-23, 2.0**20])
def test_millions_of_weights_in_one_cell_add_exactly(weight):
    ones, one = np.ones(2**22 + 1, bool), rows([1], [1], [weight])
    total = batch(ones, ones, np.full(len(ones), weight)).to_dict()["total_weight"]
    assert int(total, 16) == int(one.to_dict()["total_weight"], 16) * len(ones)


def test_long_polars_text_is_counted_and_refused_like_a_list():
    y, p = ["a", "b", "c"] * 5000, ["a"] * 14_999 + [None]
    assert batch(pl.Series(y), pl.Series(p), missing="skip") == batch(y, p, missing="skip")
    with pytest.raises(ValueError, match="Row 14999: y_pred is missing"):
        batch(pl.Series(y), pl.Series(p))


@both_ways
@pytest.mark.parametrize(
    "y_true, w, error, hint",
    [
        ([1, 0.73], None, ValueError, r"0\.73.*ScoreHistogram"),
        ([1, "1"], None, ValueError, "mix text and numbers"),
        ([1, None], None, ValueError, 'missing="skip"'),
        ([1, float("inf")], None, ValueError, "inf"),
        ([1, 1e17], None, ValueError, "digits"),
        ([1, b"x"], None, TypeError, "bytes"),
        ([1, {}], None, TypeError, "dict"),
        ([1, np.datetime64(1, "ns")], None, TypeError, "datetime64"),
        ([1, 1], [1, -0.5], ValueError, r"-0\.5.*negative"),
        ([1, 1], [1, None], ValueError, "number"),
        ([1, 1], [1, "2"], TypeError, "'2'"),
        ([1, 1], [1, 1e-13], ValueError, "scale"),
        ([1, 1], [1, 10**400], ValueError, "float"),
    ],
)
def test_a_bad_value_is_named_with_its_row(count, y_true, w, error, hint):
    with pytest.raises(error, match=hint) as caught:
        count(y_true, [1, 1], w)
    assert str(caught.value).startswith("Row 1: ") == (count is batch)


def test_row_numbers_count_skipped_and_weightless_rows():
    with pytest.raises(ValueError, match=r"Row 3: .*'z'.*declared"):
        batch([None, "a", "a", "a"], ["a", "a", "a", "z"], [1, 0, 1, 1], labels=["a"], missing="skip")


@pytest.mark.parametrize("column", ["ab", {1, 2}, {0: 1, 1: 1}, 1, np.eye(2), np.int64(1), [1, 1, 1]])
def test_what_is_no_column_of_the_right_length_is_refused(column):
    with pytest.raises((TypeError, ValueError), match="y_true"):
        batch(column, [1, 1])


@both_ways
def test_a_weight_of_zero_counts_a_row_and_no_class(count):
    cm = count(["a", "b"], ["a", "b"], [1, -0.0])
    assert (cm.n, cm.labels, cm.total_weight) == (2, ["a"], 1)


def test_revert_needs_the_weight_that_was_counted():
    cm = rows([1, 0, 0], [1, 0, 0], [2, 1, 1])
    for row in [(1, 1, 1), (1, 1, 3), (0, 0, 2), (0, 0, 0)]:
        with pytest.raises(ValueError, match="revert"):
            cm.revert(*row)


def test_the_limit_on_total_weight_is_refused_every_way():
    cm = rows([1], [1], [9e18])
    for change in (lambda: cm.update(1, 1, 9e17), lambda: cm.update_many([1] * 99, [1] * 99, [9e18] * 99)):
        with pytest.raises(ValueError, match="scale"):
            change()
    with pytest.raises(ValueError, match="scale"):
        cm.merge(cm)
    assert cm == rows([1], [1], [9e18])


def run(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def test_importing_loads_numpy_and_nothing_else_that_is_large():
    loaded = set(run("import sys, stream_metrics; print(*sys.modules)").split())
    assert "numpy" in loaded
    assert not loaded & {"scipy", "pandas", "polars", "pyarrow", "duckdb", "rich", "river", "jinja2", "typer"}


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_memory_follows_the_cells_seen():
    code = """
import numpy as np, stream_metrics as sm
cm, y = sm.ConfusionMatrix(), np.arange(100_000)
cm.update_many(y, y); cm.update_many(y, np.roll(y, 1))
print(cm.f1(average="macro"), open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""
    f1, kilobytes = run(code).split()
    most = 150_000 if sm.backend == "compiled" else 200_000  # The twin's cells are Python objects.
    assert float(f1) == 0.5 and int(kilobytes) < most
