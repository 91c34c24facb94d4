"""Every container and byte order gives what a plain list gives, and a gap in any is a missing value."""

from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import stream_metrics as sm


def masked(values, kind):
    return np.ma.array([value or 0 for value in values], kind, mask=[value is None for value in values])


def null_in_the_dictionary(values):
    return pa.chunked_array(
        [pa.array([v], pa.int64()).dictionary_encode(null_encoding="encode") for v in values]
    )


NUMBERS = {
    **{
        f"numpy {kind}": lambda v, kind=kind: np.array(v, float).astype(kind)
        for kind in (">f8", "<f4", ">f2", "g")
    },
    **{f"masked {kind}": lambda v, kind=kind: masked(v, kind) for kind in (">i4", "<u8", ">u2", "?", ">f4")},
    "objects": lambda v: np.array(v, object),
    "decimals": lambda v: [None if n is None else Decimal(n) for n in v],
    **{
        f"pandas {k}": lambda v, k=k: pd.Series(v, dtype=k)
        for k in ("Int8", "UInt64", "Float32", "boolean", "category")
    },
    "pandas sparse": lambda v: pd.Series(v, dtype=float).astype("Sparse[float]"),
    "pandas on arrow": lambda v: pd.Series(v, dtype="int64[pyarrow]"),
    "pandas on a dictionary": lambda v: pd.Series(
        pd.arrays.ArrowExtensionArray(pa.chunked_array([v]).dictionary_encode())
    ),
    "pandas frame": lambda v: pd.DataFrame({"c": pd.Series(v, dtype="Int64")}),
    **{
        f"polars {k}": lambda v, k=k: pl.Series(v).cast(k)
        for k in (pl.Int8, pl.Int128, pl.Boolean, pl.Float32, pl.Decimal(5, 1))
    },
    "polars frame": lambda v: pl.DataFrame({"c": pl.Series(v, dtype=pl.Int128)}),
    **{
        f"arrow {kind}": lambda v, kind=kind: pa.array(v, kind)
        for kind in (pa.uint64(), pa.float32(), pa.decimal32(5, 0), pa.decimal64(9, 2), pa.decimal256(40, 0))
    },
    "arrow bool8": lambda v: pa.ExtensionArray.from_storage(pa.bool8(), pa.array(v, pa.int8())),
    "arrow dictionary": lambda v: pa.array(v).dictionary_encode(),
    "arrow dictionary in chunks": lambda v: pa.chunked_array([v[:1], v[1:]]).dictionary_encode(),
    "arrow null in the dictionary": null_in_the_dictionary,
    "arrow runs": lambda v: pc.run_end_encode(pa.array(v)),
    "arrow table": lambda v: pa.table({"c": pa.chunked_array([v]).dictionary_encode()}),
}
numbers = pytest.mark.parametrize("column", NUMBERS.values(), ids=NUMBERS)


def counted(state, *columns, **named):
    state.update_many(*columns, **named)
    return state


@numbers
@pytest.mark.parametrize("values", [[1, 0, 1], [1, None, 0]])
def test_labels_and_keys(column, values):
    template = sm.Sliced(sm.ConfusionMatrix(missing="skip"), "k")
    got = counted(template.empty(), column(values), [1, 1, 1], by={"k": column(values[::-1])})
    assert got == counted(template, values, [1, 1, 1], by=values[::-1]) and got.skipped == values.count(None)


@numbers
def test_scores_and_weights(column):
    whole, gappy = column([1, 0, 1]), column([1, None, 0])
    assert counted(sm.ScoreHistogram(), [1, 0, 0], whole, whole) == counted(
        sm.ScoreHistogram(), [1, 0, 0], [1, 0, 1], [1, 0, 1]
    )
    for columns in ([gappy], [[0.1, 0.2, 0.3], gappy]):
        with pytest.raises(ValueError, match=r"Row 1: the (score|weight)"):
            counted(sm.ScoreHistogram(missing="skip"), [1, 0, 0], *columns)
    assert counted(sm.ScoreHistogram(missing="skip"), gappy, gappy).roc_auc() == 1


MARCH = datetime(2026, 3, 1, 12)
TIMES = {
    "masked": lambda v: np.ma.array(np.array([t or MARCH for t in v], ">M8[ns]"), mask=[not t for t in v]),
    "big-endian": lambda v: np.array(v, ">M8[s]"),
    "decimal seconds": lambda v: [t and Decimal(t.replace(tzinfo=UTC).timestamp()) for t in v],
    "arrow dictionary": lambda v: pa.chunked_array([v]).dictionary_encode(),
    "arrow dates": lambda v: pa.array([t and t.date() for t in v]),
    "pandas categories": lambda v: pd.Series(v, dtype="category"),
    "pandas frame with a zone": lambda v: pd.DataFrame({"at": pd.to_datetime(v, utc=True)}),
    "polars": pl.Series,
}


@pytest.mark.parametrize("column", TIMES.values(), ids=TIMES)
def test_times(column):
    days = sm.TimeWindow(sm.ConfusionMatrix(), span=None, step="1d")
    with pytest.raises(ValueError, match="Row 1: at is missing"):
        days.update_many([1, 1], [1, 1], at=column([MARCH, None]))
    assert [start.date() for start in counted(days, [1], [1], at=column([MARCH])).buckets()] == [MARCH.date()]


def test_dictionary_chunks_with_narrow_codes():
    kind = pa.dictionary(pa.int8(), pa.string())
    labels = pa.chunked_array([pa.array([f"{chunk}-{i}" for i in range(100)], kind) for chunk in range(3)])
    assert counted(sm.ConfusionMatrix(), labels, labels.to_pylist()).accuracy() == 1


def test_a_null_among_columns_of_probabilities():
    frame = pa.table({"a": pa.chunked_array([[0.25, None]]).dictionary_encode(), "b": [0.75, 0.5]})
    with pytest.raises(ValueError, match="Row 1: a probability"):
        counted(sm.MulticlassScores(["a", "b"]), ["a", "b"], frame)
    assert counted(sm.MulticlassScores(["a", "b"], missing="skip"), ["a", None], frame).skipped == 1


def test_a_row_without_a_label_needs_no_score():
    for state, score in [
        (sm.ScoreHistogram(missing="skip"), None),
        (sm.Rolling(sm.ScoreHistogram(missing="skip"), 5), np.nan),
        (sm.Rolling(sm.MulticlassScores([0, 1], missing="skip"), 5), [np.nan, 0.5]),
    ]:
        state.update(None, score)
        assert sm.from_dict(counted(state, [None], [score]).to_dict()).skipped == 2


@pytest.mark.parametrize(
    "labels, names, by_name",
    [
        (["cat", "dog"], ["proba_dog", "proba_cat"], True),
        (["cat", "cow"], ["proba_cow", "proba_cat"], True),
        (["cat", "dog"], ["P(Dog)", "P(Cat)"], True),
        (["not fraud", "fraud"], ["fraud_score", "not fraud_score"], True),
        ([0, 1], ["p1", "p0"], True),
        ([0, 1], ["prob_True", "prob_False"], True),
        ([1, 11], ["class_11", "class_1"], True),
        ([1, 0], ["column_0", "column_1"], False),
        ([2, 1], ["V1", "V2"], False),
        (["cat", "dog"], ["proba_dog", "proba_fox"], False),
        (["cat", "dog"], ["proba_dog", "score_cat"], False),
    ],
)
def test_columns_named_past_a_prefix_or_suffix(labels, names, by_name):
    frame = pd.DataFrame([[0.1, 0.9], [0.8, 0.2]], columns=names)
    assert counted(sm.MulticlassScores(labels), labels, frame).roc_auc() == by_name


@pytest.mark.parametrize(
    "keys, text",
    [
        ([date(2026, 3, 1)], "2026-03-01"),
        (pd.Series(pd.to_datetime(["2026-03-01"])), "2026-03-01"),
        (pl.Series([date(2026, 3, 1)]), "2026-03-01"),
        (pa.array([date(2026, 3, 1)]), "2026-03-01"),
        (pl.Series([MARCH]).dt.replace_time_zone("Asia/Tokyo"), "2026-03-01 12:00:00+09:00"),
        (pd.Series([MARCH]).dt.tz_localize("Asia/Tokyo"), "2026-03-01 12:00:00+09:00"),
        (pd.Series([MARCH]).dt.to_period("M"), "2026-03"),
        (pd.cut(pd.Series([20]), [0, 40, 99]), "(0, 40]"),
    ],
)
def test_dates_periods_and_bands_are_keys_by_their_text(keys, text):
    sliced = counted(sm.Sliced(sm.ConfusionMatrix(), "k"), [1], [1], by=keys)
    sliced.update(1, 1, by=keys[0])
    assert list(sliced) == [text] and sliced[keys[0]].n == 2


def test_slips_point_to_their_remedy():
    with pytest.raises(TypeError, match="update_many"):
        sm.ConfusionMatrix().update(np.array([1, 0]), np.array([1, 1]))
    with pytest.raises(ValueError, match=r"ravel\(\)\.$"):
        counted(sm.ConfusionMatrix(), *np.zeros((2, 2, 4, 4), int))
    with pytest.warns(UserWarning, match=r"by=frame\['sex'\]"):
        counted(sm.Sliced(sm.ConfusionMatrix(), "sex"), [1], [1], by="sex")
