import subprocess
import sys

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from pytest import approx
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import stream_metrics as sm
from stream_metrics import plot

pyplot.switch_backend("agg")


@pytest.fixture
def ax():
    yield Figure().subplots()
    pyplot.close("all")


def names(texts):
    return [text.get_text() for text in texts]


@pytest.mark.parametrize("normalize", [None, "true", "pred", "all"])
def test_the_matrix_is_scikit_learns(log, ax, normalize):
    assert plot.confusion_matrix(log.state, normalize=normalize, ax=ax) is ax
    expected = sk.confusion_matrix(log.true, log.pred, normalize=normalize)
    assert ax.images[0].get_array().data == approx(expected)


def test_a_large_matrix_shows_the_most_confused_classes(many_classes, ax):
    plot.confusion_matrix(many_classes, max_classes=2, ax=ax)
    assert names(ax.get_xticklabels()) == ["500", "7", "(others)"] and "of 1,000" in ax.get_title()
    assert ax.images[0].get_array().tolist() == [[0, 9, 1], [0, 10, 0]]


@pytest.mark.parametrize(
    ("draw", "area"), [(plot.roc_curve, sk.roc_auc_score), (plot.pr_curve, sk.average_precision_score)]
)
def test_a_curve_encloses_its_metric(log, ax, draw, area):
    x, y = draw(log.state, ax=ax).lines[0].get_data()
    assert np.trapezoid(y, x) == approx(area(log.true, log.score))


def test_calibration_is_scikit_learns(log, ax):
    scores = sm.ScoreHistogram()
    scores.update_many(log.true, off_the_edges := log.score * 0.9997)
    observed, predicted = calibration_curve(log.true, off_the_edges, n_bins=10, strategy="uniform")
    x, y = plot.calibration_curve(scores, ax=ax).lines[0].get_data()
    assert x == approx(predicted) and y == approx(observed)


def test_values_against_the_threshold_hold_between_scores(log, ax):
    flagged = log.score >= 0.4005
    mcc = plot.thresholds(log.state, "mcc", ax=ax).lines[0].get_xydata()[::-1].T
    assert np.interp(0.4005, *mcc) == approx(sk.matthews_corrcoef(log.true, flagged))
    cost, cheapest = (line.get_xydata()[::-1].T for line in plot.cost(log.state, fp=1, fn=5).lines)
    _, fp, fn, _ = sk.confusion_matrix(log.true, flagged).ravel()
    assert np.interp(0.4005, *cost) == approx((fp + 5 * fn) / 900) and cheapest[1] == approx(cost[1].min())


def test_time_pools_the_slices_and_slices_pool_the_time(log, ax):
    def recall(rows):
        return sk.recall_score(log.true[rows], log.pred[rows])

    plot.over_time(log.state, "recall", ax=ax)
    assert ax.lines[0].get_ydata() == approx([recall(log.day == day) for day in range(3)]) and ax.collections
    apart = plot.slices(log.state, "recall")
    assert names(apart.get_yticklabels())[0] == f"C ({(log.site == 'C').sum()} rows)"
    (low, _), (high, _) = apart.collections[0].get_segments()[0]
    assert low < apart.lines[0].get_xdata()[0] == approx(recall(log.site == "C")) and high > low
    assert plot.slices(log.state, "fnr").get_yticklabels()[0].get_text().startswith("C")


def test_models_on_one_axes_differ_in_colour_and_name(log, ax):
    for label in ("old", "new"):
        plot.roc_curve(log.state.pooled().scores, label=label, ax=ax)
    assert [name.split(":")[0] for name in names(ax.get_legend().texts)] == ["old", "Guessing", "new"]
    assert ax.lines[0].get_color() != ax.lines[2].get_color()


@pytest.mark.parametrize("draw", [plot.confusion_matrix, plot.slices, plot.over_time])
def test_dollars_are_no_mathematics(ax, draw):
    text = r"_$\oops{$"
    window = sm.TimeWindow(sm.Sliced(sm.ConfusionMatrix(), text), span=None, step="1d")
    window.update_many([text, "b"], [text, text], at=[1e9, 1e9 + 86400], by=[text] * 2)
    draw(window, ax=ax, **({"by_slice": True} if draw is plot.over_time else {}))
    ax.figure.draw_without_rendering()  # As mathematics, the text would not parse.
    legend = ax.get_legend()
    assert any("oops" in name for name in names(legend.texts if legend else ax.get_yticklabels()))


def test_a_plot_names_what_it_lacks(log):
    matrix = sm.ConfusionMatrix.from_counts(tp=1, fp=2, fn=3, tn=4)
    for draw, lacking in (
        (plot.roc_curve, "ScoreHistogram"),
        (plot.slices, "Sliced"),
        (plot.over_time, "TimeWindow"),
    ):
        with pytest.raises(TypeError, match=lacking):
            draw(matrix)
    with pytest.raises(ValueError, match="nothing to draw"):
        plot.confusion_matrix(matrix.empty())
    with pytest.raises(ValueError, match="recall"):
        plot.thresholds(log.state, "recal")


def test_without_matplotlib_the_error_names_the_install_command():
    script = "import sys; sys.modules['matplotlib'] = None; import stream_metrics.plot"
    assert (
        'pip install ".[plot]"'
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )
