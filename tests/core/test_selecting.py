"""`select`, `pooled` and counted rows, however the wrappers nest, and slices as of the newest step."""

import pickle
from datetime import datetime
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import stream_metrics as sm

DAY = 86_400
SIZES = {"y": 2, "p": 2, "shop": 3, "till": 3, "day": 9}
rng = np.random.default_rng(0)
LOG = pd.DataFrame({name: rng.integers(0, most, 300) for name, most in SIZES.items()})
LOG = LOG.assign(s=rng.integers(0, 9, 300) / 8, w=rng.integers(0, 3, 300) / 3).sort_values("day")
LOG = LOG[(LOG.shop != 2) | (LOG.day < 4)]  # One shop has closed.
WRAPPERS = {
    "shop": lambda inner: sm.Sliced(inner, by="shop"),
    "till": lambda inner: sm.Sliced(inner, by="till"),
    "week": lambda inner: sm.TimeWindow(inner, span="7d", step="1d"),
    "rolling": lambda inner: sm.Rolling(inner, 1000),
}
ORDERS = [*permutations(["shop", "till", "week"]), *permutations(["shop", "rolling", "week"])]


def counted(order, log, **more):
    state = sm.Evaluation()
    for name in reversed(order):
        state = WRAPPERS[name](state)
    place = {"at": log.day * DAY, "by": log[["shop", "till"]]} if order else {}
    state.update_many(log.y, log.p, log.w, score=log.s, **place, **more)
    return state


@pytest.mark.parametrize("order", ORDERS, ids="-".join)
def test_a_selection_holds_just_its_rows(order):
    state, week = counted(order, LOG), LOG[LOG.day >= 2]
    choices = {
        "day >= 0": {},
        "shop == 2": {"by": {"shop": 2}},
        "shop != 1 and day >= 4": {"by": {"shop": [0, 2, 7]}, "since": 3.5 * DAY},
        "3 <= day < 5": {"since": datetime(1970, 1, 4), "until": 5 * DAY},
        "day < 0": {"by": {"shop": []}},
    }
    for query, choice in choices.items():
        part = state.select(**choice)
        assert part.empty() == state.empty() and part == sm.from_dict(part.to_dict())
        assert part.pooled() == counted((), week.query(query)) and part.n == len(week.query(query))
    assert state.select() == state == counted(order, LOG)


@pytest.mark.parametrize(
    ("state", "choice", "message"),
    [
        (counted(ORDERS[0], LOG), {"by": {"shops": 1}}, "not sliced by 'shops'.*'shop', 'till'"),
        (counted(ORDERS[0], LOG), {"by": "shop"}, "give a dict"),
        (counted(ORDERS[0], LOG), {"since": 5 * DAY, "until": DAY}, "swap"),
        (sm.ConfusionMatrix(), {"since": 0}, "TimeWindow"),
        (sm.ConfusionMatrix(), {"by": {"shop": 1}}, "Sliced"),
    ],
)
def test_a_choice_that_cannot_be_meant_is_refused(state, choice, message):
    with pytest.raises((TypeError, ValueError), match=message):
        state.select(**choice)


def test_every_reader_sees_a_silent_slice_as_of_the_newest_step():
    state = sm.Sliced(sm.TimeWindow(sm.ConfusionMatrix(), span="7d", step="1d"), by="shop")
    state.update_many([1] * 90, [1] * 90, at=0, by="closed")
    assert state.n == 90
    state.update_many([1] * 10, [1, 0] * 5, at=90 * DAY, by="open")
    for copy in (state, pickle.loads(pickle.dumps(state)), sm.from_dict(state.to_dict())):
        assert (copy.n, copy["closed"].n, copy["closed"].expired, copy.pooled().recall()) == (10, 0, 90, 0.5)
        assert [row["rows"] for row in sm.table(copy)] == [10]
        assert copy.rollup("shop").n == 10 and copy.select(by={"shop": "closed"}).n == 0
    for y_pred in [1, 0] * 5:  # Reading dropped nothing.
        state.revert(1, y_pred, at=90 * DAY, by="open")
    assert state.n == state["closed"].n == 90


@pytest.mark.parametrize("order", [(), *ORDERS[:6]], ids="-".join)
def test_counted_rows_give_the_state_of_the_rows(order):
    groups = LOG.groupby(list(LOG)).size().reset_index(name="n")
    absent = groups[:3].assign(n=0, shop=9, day=99, y=7)
    table = pd.concat([absent, groups])
    assert counted(order, table, count=table.n) == counted(order, LOG)


def test_counts_that_cannot_be_taken():
    state = counted(ORDERS[0], LOG)
    for count, message in [([1, -1], "Row 1"), ([0.5, 1], "Row 0"), ([1], "count has 1")]:
        with pytest.raises(ValueError, match=message):
            state.update_many([1, 1], [1, 1], score=[0, 0], at=0, by=[(1, 1)] * 2, count=count)
    with pytest.raises(ValueError, match="Row 2"):  # Rows keep their numbers beside one that stands for none.
        state.update_many([1, 1, 1], [1, 1, 1], score=[0, 0, np.nan], at=0, by=[(1, 1)] * 3, count=[0, 1, 1])
    assert state == counted(ORDERS[0], LOG)
    with pytest.raises(TypeError, match="Rolling"):
        counted(("shop", "rolling", "week"), LOG, count=LOG.y)
