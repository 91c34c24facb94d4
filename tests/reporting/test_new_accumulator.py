"""An accumulator that says only what it counts and names its metrics is shown everywhere."""

import json
import re

import pytest
from matplotlib.figure import Figure
from prometheus_client import CollectorRegistry

import stream_metrics as sm
from stream_metrics import plot, river
from stream_metrics._inputs.readers import LABEL
from stream_metrics._state.entries import Count
from stream_metrics._state.leaf import Leaf
from stream_metrics._state.saved import _KINDS
from stream_metrics._state.store import Layout
from stream_metrics.prometheus import Collector


@pytest.fixture
def state():
    class Grades(Leaf, kind="Grades"):
        _inputs = {"y_true": LABEL, "y_pred": LABEL}  # noqa: RUF012
        _metric_names = ("mean_error", "share_within")

        def __init__(self, missing="raise"):
            super().__init__(Layout({"pairs": ("y_true", "y_pred")}, ("pairs",), {}), missing)

        def _entries(self, y_true, y_pred):
            return [Count("pairs", y_true, y_pred)]

        def mean_error(self):
            cells = self._store.tables["pairs"].table().cells()
            return sum((pred - true) * rows for true, pred, rows, _ in cells) / (self.n or float("nan"))

        def share_within(self, distance):
            raise AssertionError("It needs an argument, so nothing may ask for it unbidden.")

    state = sm.TimeWindow(sm.Sliced(Grades(), "site"), span=None, step="1d")
    state.update_many([1, 1, 9], [4, 6, 7], at=[1e9, 1e9, 1e9 + 86400], by=["A", "A", "B"])
    yield state
    del _KINDS["Grades"]


def test_it_is_in_every_report(state):
    assert json.loads(state.report(format="json"))["metrics"] == {"mean_error": 2}
    assert [row["mean_error"] for row in sm.table(state)] == [4, -2]
    assert re.search(r"Mean error +2.000", state.report()) and "mean_error,-2.0" in state.report(format="csv")
    assert all("Mean error" in page for page in (state.report(format="html"), state._repr_html_()))


def test_it_is_drawn_on_its_own_scale(state):
    ax = plot.over_time(state, ax=Figure().subplots())
    assert ax.lines[0].get_ydata().tolist() == [4, -2] and ax.get_ylim()[0] < -2 and ax.get_ylim()[1] > 4
    assert sorted(plot.slices(state, ax=Figure().subplots()).lines[0].get_xdata()) == [-2, 4]


def test_it_is_exported(state):
    registry = CollectorRegistry()
    registry.register(Collector({"m": state}))
    assert registry.get_sample_value("stream_metrics_mean_error", {"model": "m", "site": "B"}) == -2


def test_river_can_read_it(state):
    metric = river.as_metric(state._leaf.empty(), "mean_error")
    metric.update(1, 4)
    assert metric.get() == 3
