"""Steps by a local calendar. The expected starts come from pandas."""

from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import stream_metrics as sm

CM = sm.ConfusionMatrix()
# Lord Howe moves its clocks by half an hour, and Havana at midnight.
ZONES = ["Europe/Paris", "America/Havana", "Asia/Kathmandu", "Australia/Lord_Howe", "UTC"]
YEAR = pd.date_range("2024-01-01", "2025-01-01", freq="37min", tz="UTC")


def counted(at, step, span=None, tz=None):
    window = sm.TimeWindow(CM, span=span, step=step, tz=tz)
    window.update_many([1] * len(at), [1] * len(at), at=at)
    return window


def starts(window):
    return {start.isoformat(): part.n for start, part in window.buckets().items()}


@pytest.mark.parametrize("tz", ZONES)
@pytest.mark.parametrize("step, period", [("1d", "D"), ("1w", "W-SUN"), ("1mo", "M"), ("3mo", "Q")])
def test_days_weeks_and_months_are_those_of_the_zone(tz, step, period):
    window = counted(YEAR, step, tz=tz)
    expected = YEAR.tz_convert(tz).tz_localize(None).to_period(period).value_counts().sort_index()
    assert {start.date(): part.n for start, part in window.buckets().items()} == {
        key.start_time.date(): rows for key, rows in expected.items()
    }
    assert window == counted(YEAR[::2], step, tz=tz) + sm.from_dict(
        counted(YEAR[1::2], step, tz=tz).to_dict()
    )


def test_days_of_23_and_25_hours():
    hours = pd.date_range("2024-03-30", "2024-10-29", freq="h", tz="Europe/Paris")
    days = starts(counted(hours, "1d", tz="Europe/Paris"))
    assert (days["2024-03-31T00:00:00+01:00"], days["2024-10-27T00:00:00+02:00"]) == (23, 25)


def test_the_repeated_hour_is_two_keys_and_a_naive_time_its_first():
    window = counted(pd.to_datetime(["2024-10-27T00:30Z", "2024-10-27T01:30Z"]), "1h", tz="Europe/Paris")
    window.update(1, 1, at=datetime(2024, 10, 27, 2, 30))
    window.update(1, 1, at=datetime(2024, 10, 27, 2, 30, fold=1))
    assert starts(window) == {"2024-10-27T02:00:00+02:00": 2, "2024-10-27T02:00:00+01:00": 2}


def test_hours_start_on_the_local_hour():
    assert starts(counted([0], "1h", tz="Asia/Kolkata")) == {"1970-01-01T05:00:00+05:30": 1}


@pytest.mark.parametrize("container", [list, pd.Series, pd.DataFrame, pl.Series, pa.array])
@pytest.mark.parametrize("zone, day", [(None, "01"), ("UTC", "02")])
def test_only_a_naive_time_is_local(container, zone, day):
    late = [pd.Timestamp("2024-06-01 23:30", tz=zone).to_pydatetime()]
    assert starts(counted(container(late), "1d", tz="Europe/Paris")) == {f"2024-06-{day}T00:00:00+02:00": 1}


def test_a_span_of_months_without_a_zone():
    window = counted(np.array(["2024-01-31T23:59", "2024-02-01", "2024-03-31T23:59"], "M8[m]"), "1mo", "2mo")
    assert (list(starts(window)), window.expired) == (
        ["2024-02-01T00:00:00+00:00", "2024-03-01T00:00:00+00:00"],
        1,
    )
    assert "tz" not in window.to_dict()["settings"]


@pytest.mark.parametrize(
    "call, hint",
    [
        (lambda: counted([], "1d", tz="Paris"), "Europe/Paris"),
        (lambda: counted([], "1mo", "90d"), "no multiple"),
        (lambda: counted([], "1d", "1mo"), "no multiple"),
        (lambda: counted([], "1d") + counted([], "1d", tz="UTC"), "tz='UTC'"),
        (
            lambda: sm.TimeWindow(counted([], "1h"), span=None, step="1d", tz="Asia/Tokyo"),
            "give both the same",
        ),
    ],
)
def test_a_slip_gets_its_remedy(call, hint):
    with pytest.raises(ValueError, match=hint):
        call()


def test_iso_text_is_a_time_in_the_windows_zone():
    window = sm.TimeWindow(sm.ConfusionMatrix(), span=None, step="1d", tz="Asia/Tokyo")
    window.update_many([1, 1], [1, 0], at=["2024-03-01T23:00", "2024-03-01T23:00Z"])
    assert (window.select(until="2024-03-02").pooled().recall(), window.n) == (1, 2)
    with pytest.raises(ValueError, match="write it as in"):
        window.update(1, 1, at="20240301")
