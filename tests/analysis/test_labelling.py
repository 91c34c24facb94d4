"""The formulas for rows of which only some have a label."""

import json

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import stream_metrics as sm
from stream_metrics._formulas import overall, per_class
from stream_metrics._formulas.estimation import intervals
from stream_metrics._formulas.labelling import guesses, reconciled, shares_differ
from stream_metrics._formulas.matrices import Matrices
from stream_metrics._formulas.measure import Measure
from stream_metrics._formulas.metric import Counts

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

MEASURES = [
    Measure.of_positive(per_class.recall),
    Measure.of_positive(per_class.precision),
    Measure(overall.accuracy, np.arange(2)),
]


def differ(served, labelled, squares=None):
    return shares_differ(*(side and np.array(side)[:, None] for side in (served, labelled, squares))).item()


def read(served, **counts):
    """`served` has the flagged rows first."""
    labelled = [[counts["tp"] + counts["fp"]], [counts["fn"] + counts["tn"]]]
    matrices = Matrices.two_by_two(Counts(**counts))
    guessed = guesses(MEASURES, matrices, np.array(served)[:, None], np.array(labelled))
    return reconciled(with_ends(matrices), np.array(list(map(with_ends, guessed))))


def with_ends(matrices):
    values = [measure(matrices) for measure in MEASURES]
    return np.array([values, *intervals(MEASURES, matrices, values).swapaxes(0, 1)])[..., 0]


@pytest.mark.parametrize(
    ("served", "labelled", "squares", "expected"),
    [
        ([1000, 19_000], [1000, 380], None, True),
        ([1000, 19_000], [1000, 19_000], [1000, 950_000], False),  # The same audit with its weights,
        ([1000, 19_000], [1000, 7600], [1000, 152_000], True),  # and with wrong ones.
        ([30, 10_000], [30, 0], None, True),
        ([10, 10_000], [9, 10_000], None, False),
        ([10**6, 10**6], [970_000, 10**6], None, False),
        ([10**6, 10**6], [950_000, 10**6], None, True),
        ([10**6, 10**6, 100], [490_000, 500_000, 44], None, False),
        ([50, 50], [0, 0], None, False),
        ([50, 0], [20, 0], None, False),
        ([0, 0], [0, 0], None, False),
    ],
)
def test_shares_differ_where_it_is_sure_and_matters(served, labelled, squares, expected):
    assert differ(served, labelled, squares) == expected


def test_the_test_is_scipys_likelihood_ratio():
    for labels in range(100, 200):
        table = [[labels, 500 - labels], [600, 2400]]
        p = stats.chi2_contingency(table, lambda_="log-likelihood").pvalue
        assert differ([500, 3000], [labels, 600]) == (p < 0.001)


@pytest.mark.parametrize(
    ("served", "chances", "weights"),
    [
        ([40, 2000], [0.1, 0.1], [1, 1]),
        ([40, 2000], [0.99, 0.99], [1, 1]),
        ([100, 1000], [1, 0.02], [1, 50]),
        ([300, 20_000], [0.5, 0.01], [1, 50]),
        (list(range(1, 400, 10)), [0.3] * 40, [1] * 40),
    ],
)
def test_fair_labels_seldom_differ(served, chances, weights):
    served, chances, weights = (np.array(each)[:, None] for each in (served, chances, weights))
    labels = np.random.default_rng(0).binomial(served, chances, (len(served), 10_000))
    assert shares_differ(served + 0 * labels, labels * weights, labels * weights**2).mean() <= 0.002


def test_an_audit_has_two_readings_of_recall_and_one_of_precision():
    found = read([1000, 20_000], tp=800, fp=200, fn=4, tn=396)
    assert found.labelled[:2] == approx([800 / 804, 0.8]) and found.reweighted[:2] == approx([0.8, 0.8])
    assert found.value == approx([np.nan, 0.8, np.nan], nan_ok=True)
    assert found.low[0] < 0.7 and 800 / 804 < found.high[0] < 1
    assert (found.least[0], found.most[0]) == approx((0.8, 800 / 804))


def test_a_class_without_any_label_could_be_anything():
    found = read([1000, 20_000], tp=800, fp=200, fn=0, tn=0)
    assert found.value == approx([np.nan, 0.8, np.nan], nan_ok=True) == found.reweighted
    assert (found.least[0], found.most[0]) == approx((800 / 20_800, 1))
    assert (found.low[1], found.high[1]) == approx(stats.binomtest(800, 1000).proportion_ci(), abs=0.003)


def test_a_label_of_none_is_no_label(tmp_path):
    ids, flagged = np.arange(2000), np.arange(2000) < 1000
    labels = [1] * 1000 + [1] * 5 + [0] * 95 + [None] * 900
    with sm.Monitor(tmp_path / "m.db", sm.ConfusionMatrix(missing="skip")) as monitor:
        monitor.record_predictions(ids, flagged)
        monitor.record_labels(ids, labels)
        report = json.loads(monitor.report(format="json"))
    assert report["metrics"]["recall"] is None
    assert report["readings"]["recall"] == approx({"labelled": 1000 / 1005, "reweighted": 1000 / 1050})
