from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import stream_metrics as sm
from stream_metrics._inputs.times import as_duration, duration_text

CM = sm.ConfusionMatrix()
NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)
TOKYO = NOON.astimezone(timezone(timedelta(hours=9)))


def hours(template=CM, span="3h"):
    return sm.TimeWindow(template, span=span, step="1h")


@pytest.fixture(scope="module")
def log():
    rng, rows = np.random.default_rng(0), 12_000
    columns = {
        "y": rng.integers(0, 3, rows),
        "p": rng.integers(-1, 3, rows),
        "shop": rng.integers(5, 9, rows),
    }
    at = pd.Timestamp(NOON) + pd.to_timedelta(rng.integers(0, 5 * 3600, rows), "s")
    return pd.DataFrame(columns | {"at": at, "os": rng.choice(["ios", "web", None], rows)})


def test_a_long_batch_equals_its_rows_and_a_recount(log):
    whole, one_by_one = (hours(sm.Sliced(CM, by=("shop", "os"))) for _ in range(2))
    whole.update_many(log.y, log.p, at=log["at"], by=log)
    for row in log.itertuples():
        one_by_one.update(row.y, row.p, at=row.at, by=(row.shop, row.os))
    recent = log[log["at"] >= NOON + timedelta(hours=2)]
    assert whole == one_by_one and (whole.n, whole.expired) == (len(recent), len(log) - len(recent))
    by_os = whole.total().rollup("os")
    assert list(by_os) == ["ios", "web", None]
    for key, rows in [("ios", recent[recent.os == "ios"]), (None, recent[recent.os.isna()])]:
        assert by_os[key].mcc() == pytest.approx(sk.matthews_corrcoef(rows.y, rows.p))


def test_a_long_refused_batch_names_its_row_and_changes_no_slice(log):
    window = hours(sm.Sliced(sm.ConfusionMatrix(labels=[-1, 0, 1, 2]), by="shop"))
    with pytest.raises(ValueError, match=r"Row 7777: .*label 3"):
        window.update_many(log.y.mask(log.index == 7777, 3), log.p, at=log["at"], by=log.shop)
    assert window == window.empty()


@pytest.mark.parametrize(
    "at",
    [
        [TOKYO],
        [NOON.replace(tzinfo=None)],
        [pd.Timestamp(TOKYO)],
        np.array([NOON.timestamp() + 0.5]),
        np.array([NOON.timestamp()], np.uint32),
        np.array(["2024-05-01T12"], "datetime64[h]"),
        np.array(["2024-05-01T12:59:59.999999999"], "datetime64[ns]"),
        pd.Series([TOKYO]),
        pd.DatetimeIndex([TOKYO]),
        pd.Series([TOKYO], dtype=pd.ArrowDtype(pa.timestamp("us", "Asia/Tokyo"))),
        pl.Series([NOON]).dt.convert_time_zone("Asia/Tokyo"),
        pa.array([TOKYO]),
    ],
    ids=lambda at: type(at).__name__,
)
def test_every_form_of_a_time_finds_its_step(at):
    window = hours()
    window.update_many([1], [1], at=at)
    window.update(1, 1, at=at[0])
    window.update_many([1], [1], at=at[0])
    assert {start: cm.n for start, cm in window.buckets().items()} == {NOON: 3}


@pytest.mark.parametrize(
    "at, hint",
    [
        (NOON.timestamp() * 1000, "milliseconds"),
        (date(2999, 1, 1), "future"),
        (np.datetime64("NaT", "s"), "missing"),
        (np.datetime64(2**62, "s"), "far in"),
        (float("nan"), "missing"),
        ("05/01/2024", "datetime"),
    ],
)
def test_a_bad_time_changes_nothing(at, hint):
    window = hours()
    window.update(1, 1, at=NOON)
    before = window.copy()
    for change in (
        lambda: window.update(1, 1, at=at),
        lambda: window.update_many([1], [1], at=np.array([at])),
    ):
        with pytest.raises((TypeError, ValueError), match=hint):
            change()
    assert window == before


def test_only_events_and_advance_move_time():
    window = hours(sm.ConfusionMatrix(missing="skip"))
    window.update_many([1, None], [1, 1], at=NOON)
    window.update(1, 1, at=NOON + timedelta(hours=1))
    window.revert(1, 1, at=NOON + timedelta(hours=1))
    window.update(1, 0, at=NOON - timedelta(hours=2))
    assert (window.n, window.skipped, window.expired) == (2, 1, 0)
    window.advance(NOON + timedelta(hours=2, minutes=59))
    assert (window.total().recall(), window.expired) == (1, 1)
    window.advance()
    window.update(1, 1)
    assert (window.n, window.skipped, window.expired) == (1, 0, 3)


def test_revert_takes_time_back_as_far_as_the_expired_rows_allow():
    window = hours(span="2h")
    window.update_many([1, 1], [1, 1], at=[10 * 3600, 0])
    before = window.copy()
    for hour, expired in ((11, 1), (15, 2)):
        window.update(1, 1, at=hour * 3600)
        window.revert(1, 1, at=hour * 3600)
        assert (window == before, window.expired) == (hour == 11, expired)
    window.update(1, 1, at=10 * 3600)
    assert (window.n, window.expired) == (0, 3)


def test_late_rows_come_back_into_a_rolling_window_whole():
    rolling = sm.Rolling(hours(sm.Sliced(CM, by="user", max_slices=2)), 3)
    rolling.update(1, 1, at=NOON, by="a")
    with pytest.raises(ValueError, match="mix text and numbers"):
        rolling.update("x", "x", at=0, by="a")
    for user in "abc":
        rolling.update(1, 1, at=0, by=user)
    assert list(rolling.total().total()) == list("abc") and sm.from_dict(rolling.to_dict()) == rolling


def test_a_key_of_several_names_is_a_tuple():
    sliced = sm.Sliced(CM, by=("a", "b"))
    sliced.update(1, 1, by=("F", "R"))
    assert ("F", "R") in sliced and "FR" not in sliced
    with pytest.raises(ValueError, match=r"Row 1: .*mix text and numbers"):
        sliced.update_many([1, "x"], [1, "x"], by={"a": ["F", "G"], "b": "R"})


def test_text_and_numbers_are_refused_across_parts():
    numbers, text = (hours(sm.Sliced(CM, by="k")) for _ in range(2))
    numbers.update(1, 1, at=NOON, by="a")
    later = {"at": NOON + timedelta(hours=1), "by": "b"}
    text.update("x", "x", **later)
    for change in (
        lambda: numbers.update("x", "x", **later),
        lambda: numbers.update_many(["x"], ["x"], **later),
        lambda: numbers.empty().update_many([1, "x"], [1, "x"], at=NOON, by=["a", "b"]),
        lambda: numbers.merge(text),
    ):
        with pytest.raises(ValueError, match="mix text and numbers"):
            change()
    assert numbers.n == 1


def test_the_cap_on_slices_stops_updates_and_merges_but_no_read():
    window = hours(sm.Sliced(CM, by="user", max_slices=2))
    window.update_many([1] * 4, [1] * 4, at=[NOON, NOON, *[NOON + timedelta(hours=1)] * 2], by=list("abcd"))
    first, second = window.buckets().values()
    for change in (lambda: window.update(1, 1, at=NOON, by="e"), lambda: first.merge(second)):
        with pytest.raises(ValueError, match="max_slices=2"):
            change()
    assert list(sm.from_dict(window.total().to_dict())) == list("abcd")


def test_slices_read_like_a_mapping_of_copies():
    template = sm.ConfusionMatrix.from_counts(tp=9, fp=0, fn=0, tn=0)
    sliced = sm.Sliced(sm.Sliced(template, by="inner"), by="outer")
    sliced.update(1, 0, by={"outer": np.int8(1), "inner": "x"})
    sliced[1.0].update(1, 1, by="x")
    assert (sliced[1]["x"].n, 2 in sliced, [] in sliced, len(sliced), template.n) == (1, False, False, 1, 9)


def test_rolling_equals_a_recount_of_the_last_rows(log):
    rolling, weights = sm.Rolling(sm.Sliced(CM, by="shop"), 50), np.linspace(0.1, 2, 300)
    for start in range(0, 300, 30):
        rows, last = slice(start, start + 30), slice(max(0, start - 20), start + 30)
        rolling.update_many(log.y[rows], log.p[rows], weights[rows], by=log.shop[rows])
        expected = sm.Sliced(CM, by="shop")
        expected.update_many(log.y[last], log.p[last], weights[last], by=log.shop[last])
        assert rolling.total() == expected


def test_rolling_reverts_its_newest_match_and_merges_only_as_totals():
    sliced = sm.Sliced(sm.Rolling(CM, 2), by="k")
    sliced.update_many([1, 1, 1, 1], [0, 1, 0, 1], by=list("aaab"))
    sliced.revert(1, 0, by="a")
    assert sliced.total() == sm.ConfusionMatrix.from_counts(tp=2, fp=0, fn=0, tn=0)
    with pytest.raises(TypeError, match=r"total\(\)"):
        sliced + sliced


@pytest.mark.parametrize(
    "call, hint",
    [
        (lambda: sm.TimeWindow(CM, span="90m", step="1h"), "multiple"),
        (lambda: sm.TimeWindow(CM, span="1000d", step="1s"), "longer step"),
        (lambda: sm.TimeWindow(CM, span=3600, step="1h"), "timedelta"),
        (lambda: sm.TimeWindow(CM, span="1M", step="1h"), "15m"),
        (lambda: sm.Sliced(sm.ConfusionMatrix, by="k"), r"ConfusionMatrix\(\)"),
        (lambda: sm.Sliced(sm.Sliced(CM, by="k"), by="k"), "repeat"),
        (lambda: sm.Sliced(CM, by="k").update(1, 1), "by="),
        (lambda: sm.Sliced(CM, by="k").update(1, 1, by="a", at=NOON), "TimeWindow"),
        (lambda: sm.Sliced(CM, by=("a", "b")).update_many([1], [1], by={"a": [1]}), "'b'"),
        (lambda: sm.Sliced(CM, by="k").update_many([1], [1], by=[1, 2]), "one length"),
        (lambda: sm.Sliced(CM, by="k").rollup("other"), "'k'"),
        (lambda: hours().update(1, 1, by="a"), "Sliced"),
        (lambda: hours() + hours(span="4h"), "'4h'.*'3h'"),
        (lambda: hours() + hours(sm.ConfusionMatrix(pos_label=0)), "pos_label=0.*pos_label=None"),
        (lambda: sm.Rolling(CM, 0), "1 or more"),
        (lambda: sm.Rolling(sm.Rolling(CM, 2), 3), "another"),
    ],
)
def test_a_slip_gets_its_remedy(call, hint):
    with pytest.raises((TypeError, ValueError), match=hint):
        call()


@given(st.integers(0, 999), st.integers(0, 99), st.integers(1, 99), st.sampled_from(["", " "]))
def test_durations_are_read_rightly(days, minutes, seconds, gap):
    expected = timedelta(days=days, minutes=minutes, seconds=seconds + 0.5)
    micros = as_duration(f"{days}d{gap}{minutes}{gap}m{seconds}.5s", "span")
    assert timedelta(microseconds=micros) == expected
    assert as_duration(duration_text(micros), "span") == as_duration(expected, "span") == micros


@given(st.text("0123456789.-,e mhdM", max_size=8))
def test_other_text_is_read_as_pandas_reads_it_or_refused(text):
    try:
        micros = as_duration(text, "span")
    except ValueError as error:
        assert "span" in str(error)
    else:
        assert micros == pytest.approx(pd.Timedelta(text.replace("d", "D")) / pd.Timedelta(microseconds=1))


def test_a_rolling_at_its_cap_takes_the_row_that_frees_a_slice():
    rolling = sm.Rolling(sm.Sliced(CM, by="k", max_slices=2), 3)
    rolling.update_many([1] * 3, [1] * 3, by=list("abb"))
    rolling.update(1, 1, by="c")
    with pytest.raises(ValueError, match="max_slices=2"):
        rolling.update(1, 1, by="d")
    rolling.update_many([1] * 2, [1] * 2, by=list("dd"))
    assert {key: part.n for key, part in rolling.total().items()} == {"c": 1, "d": 2}


def test_slices_may_differ_in_their_negative_label_until_they_are_pooled():
    sliced = sm.Sliced(sm.ScoreHistogram(), by="k")
    sliced.update_many([0, 1, -1, 1], [0.1, 0.9, 0.8, 0.2], by=list("aabb"))
    assert [part.roc_auc() for part in sm.from_dict(sliced.to_dict()).values()] == [1, 0]
    for refused in (sliced.total().roc_auc, lambda: sliced.empty().update_many([0, -1], [0, 0], by="a")):
        with pytest.raises(ValueError, match="neither"):
            refused()


def test_an_evaluations_halves_are_never_wrapped():
    with pytest.raises(TypeError, match="around the whole"):
        sm.Evaluation(sm.Sliced(CM, by="k"), sm.Sliced(sm.ScoreHistogram(), by="k"))


def test_reset_empties_in_place():
    for state, place in [(sm.Evaluation(), {}), (hours(sm.Rolling(sm.Evaluation(), 2)), {"at": NOON})]:
        for _ in range(2):
            state.update_many([1, 0], [1, 1], score=[0.5, 0.25], **place)
            assert state.n == 2
            state.reset()
            assert state == state.empty()
