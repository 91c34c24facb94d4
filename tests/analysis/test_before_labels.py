import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from scipy.special import expit
from sklearn import metrics as sk
from sklearn.isotonic import IsotonicRegression

import stream_metrics as sm

pytestmark = pytest.mark.filterwarnings("error")


def served(score=None, y_pred=None, w=None, **settings):
    state = sm.Predictions(**settings)
    given = {"y_pred": y_pred, "score": score}
    state.update_many(**{name: column for name, column in given.items() if column is not None}, w=w)
    return state


def labelled(y, score, **settings):
    state = sm.ScoreHistogram(**settings)
    state.update_many(y, score)
    return state


def population(rows, shift=0.0, seed=0):
    generator = np.random.default_rng(seed)
    x = generator.normal(shift, 1, rows)
    return generator.random(rows) < expit(2 * x), expit(x)  # The scores are not calibrated.


REFERENCE = labelled(*population(5000))


def test_predictions_count_labels_scores_or_both():
    both = served([0.9, 0.2, 0.1], ["fraud", "ok", "ok"], [2, 1, 1], pos_label="fraud")
    assert (both.n, both.counts(), both.selection_rate()) == (3, {"fraud": 2, "ok": 2}, 0.5)
    labels = served(y_pred=[0, 1, 2, 2])
    assert labels.selection_rate(pos_label=2) == 0.5 and labels.counts() == {0: 1, 1: 1, 2: 2}
    assert labels.interval("selection_rate", pos_label=2) == approx(
        stats.binomtest(2, 4).proportion_ci(method="wilson")
    )
    scores = served([0.9, 0.2])
    assert (scores.n, scores.counts(), scores.labels) == (2, {}, []) and math.isnan(scores.selection_rate())


def test_an_output_is_left_out_of_all_rows_or_none():
    for state in (served([0.9], [1]), sm.Sliced(sm.Predictions(), by="k")):
        where = {"by": "x"} if isinstance(state, sm.Sliced) else {}
        state.update(y_pred=1, score=0.9, **where)
        before = state.copy()
        for row in ({"y_pred": 1}, {"score": 0.5}, {}):
            with pytest.raises((ValueError, TypeError), match=r"score|y_pred"):
                state.update(**row, **where)
        assert state == before
    with pytest.raises(ValueError, match="all rows or none"):
        served([0.9]) + served(y_pred=[1])


def test_rows_that_lack_an_output_are_refused_or_skipped():
    with pytest.raises(ValueError, match="Row 1"):
        served([0.5, math.nan])
    state = served([0.5, math.nan, None], missing="skip")
    state.update(score=math.nan)
    assert (state.n, state.skipped) == (1, 3)
    assert served([0.5, math.nan, 0.1], [1, 1, None], missing="skip").skipped == 2


def test_demographic_parity_needs_no_labels():
    state = sm.Sliced(sm.Predictions(), by="sex")
    state.update_many(y_pred=[1] * 60 + [0] * 40 + [1] * 30 + [0] * 70, by=["M"] * 100 + ["F"] * 100)
    (row,) = sm.gaps(state, "selection_rate", reference="M")
    assert (row["difference"], row["ratio"]) == approx((-0.3, 0.5)) and row["high"] < 0


def test_ks_of_exact_scores_is_scipys():
    old, new = population(3000)[1], population(1000, 0.1, seed=1)[1]
    found, expected = sm.drift(served(old), labelled(new > 0.3, new)), stats.ks_2samp(old, new)
    assert found.ks == approx(expected.statistic) and found.p == approx(expected.pvalue, rel=0.1)


def test_a_coarse_side_is_no_drift():
    scores = np.random.default_rng(0).beta(1, 9, 3000).clip(0.03)
    exact, coarse = served(scores), served(scores, max_bins=64)
    assert sm.drift(exact, coarse) == sm.drift(coarse, exact) == sm.Drift(0, 0, 1)


def test_psi_is_taken_on_pooled_deciles():
    old, new = population(2000)[1], population(2000, 0.5, seed=1)[1]
    edges = np.quantile(np.append(old, new), np.linspace(0, 1, 11))
    one, other = (np.histogram(side, edges)[0] / 2000 for side in (old, new))
    assert sm.drift(served(old), served(new)).psi == approx(
        sum((other - one) * np.log(other / one)), rel=0.01
    )
    rare, common = served([0.1] * 2 + [0.9] * 98), served([0.1] * 10 + [0.9] * 90)
    assert sm.drift(rare, common).psi == approx(0.08 * math.log(5) + 0.08 * math.log(98 / 90))


@pytest.mark.parametrize("table", [[[900, 100], [170, 30]], [[500, 300, 200], [80, 70, 50]]])
def test_without_scores_the_predicted_classes_are_compared(table):
    old, new = (np.repeat(np.arange(len(counts)), counts) for counts in table)
    matrix = sm.ConfusionMatrix()
    matrix.update_many(old[::-1], old)
    found = sm.drift(matrix, served(np.linspace(0, 1, len(new)), new))
    assert found.p == approx(stats.chi2_contingency(table).pvalue) and math.isnan(found.ks) and found.psi > 0


def test_rare_classes_raise_no_false_alarms():
    generator = np.random.default_rng(0)
    reference = served(y_pred=generator.geometric(0.3, 20_000))
    assert (
        sum(sm.drift(reference, served(y_pred=generator.geometric(0.3, 100))).p < 0.05 for _ in range(300))
        < 24
    )
    assert sm.drift(served(y_pred=[0] * 500), served(y_pred=[0] * 80 + [1] * 20)).p < 1e-6


def test_drift_of_weighted_empty_and_unlike_states():
    old, new = population(500)[1], population(500, 1, seed=1)[1]
    plain, weighted = sm.drift(served(old), served(new)), sm.drift(served(old), served(new, w=[0.01] * 500))
    assert (weighted.psi, weighted.ks) == approx((plain.psi, plain.ks)) and math.isnan(weighted.p)
    assert math.isnan(sm.drift(served(old), sm.Predictions()).p)
    with pytest.raises(ValueError, match="only scores"):
        sm.drift(served(old), served(y_pred=[1]))
    with pytest.raises(ValueError, match="positive label"):
        sm.drift(served(old, pos_label="cat"), served(new, pos_label="dog"))
    with pytest.raises(TypeError, match="MultilabelConfusion"):
        sm.drift(sm.MultilabelConfusion(), served(old))


def test_an_estimate_is_near_calibrating_the_raw_rows():
    y, score = population(60_000)
    new = population(20_000, 0.5, seed=1)[1]
    chance, flagged = IsotonicRegression(out_of_bounds="clip").fit(score, y).predict(new), new >= 0.6
    truth, weight = np.repeat([1, 0], len(new)), np.append(chance, 1 - chance)
    for name, expected in {
        "f1": sk.f1_score(truth, np.tile(flagged, 2), sample_weight=weight),
        "mcc": sk.matthews_corrcoef(truth, np.tile(flagged, 2), sample_weight=weight),
        "roc_auc": sk.roc_auc_score(truth, np.tile(new, 2), sample_weight=weight),
    }.items():
        found = sm.estimate(labelled(y, score), served(new, flagged), name, assume="covariate_shift")
        assert found.value == approx(expected, abs=0.002) and found.low < found.value < found.high
        assert found.assume == "covariate_shift"


@pytest.mark.parametrize("assume", ["covariate_shift", "label_shift"])
def test_the_references_own_rows_get_their_own_metrics(assume):
    y, score = population(2000)
    names = np.array(["ok", "fraud"])
    reference = labelled(names[y * 1], score, pos_label="fraud")
    same = served(score, names[(score >= 0.7) * 1], pos_label="fraud")
    assert sm.estimate(reference, same, "roc_auc", assume=assume).value == approx(reference.roc_auc())
    for name, options in [("recall", {}), ("f1", {"pos_label": "ok"}), ("cost", {"fp": 1, "fn": 9})]:
        expected = reference.at_threshold(0.7).get(name, **options)
        assert sm.estimate(reference, same, name, assume=assume, **options).value == approx(expected)


def test_each_assumption_holds_under_its_own_shift_alone():
    y, score = population(30_000, seed=1)
    kept = ~y | (np.arange(len(y)) % 4 == 0)
    rows, truth = served(score[kept], score[kept] >= 0.5), sk.precision_score(y[kept], score[kept] >= 0.5)
    right, wrong = (
        sm.estimate(REFERENCE, rows, "precision", assume=a) for a in ("label_shift", "covariate_shift")
    )
    assert right.low < truth < right.high < wrong.low


def test_the_interval_covers_the_calibrations_own_error():
    held = 0
    for seed in range(60):
        y, score = population(20_000, 0.5, seed=100 + seed)
        reference = labelled(*population(2000, seed=seed))
        found = sm.estimate(reference, served(score, score >= 0.5), "accuracy", assume="covariate_shift")
        held += found.low <= np.mean(y == (score >= 0.5)) <= found.high < found.low + 0.06
    assert held >= 52


def test_an_estimate_is_the_same_on_any_sharding():
    score = population(9000, 0.3, seed=1)[1]
    sliced = sm.Sliced(sm.Predictions(), by="k")
    sliced.update_many(y_pred=score >= 0.5, score=score, by=np.arange(9000) % 7)
    one, other = (
        sm.estimate(REFERENCE, s, "f1", assume="label_shift") for s in (sliced, served(score, score >= 0.5))
    )
    assert one == other


def test_scores_outside_the_reference_get_no_confident_number():
    score = population(2000, seed=1)[1]
    with pytest.raises(ValueError, match="outside the reference"):
        sm.estimate(REFERENCE, served(100 * score, score >= 0.5), "f1", assume="covariate_shift")
    score[:400] = 50
    with pytest.warns(UserWarning, match=r"20\.\d% .* outside"):
        found = sm.estimate(REFERENCE, served(score, score >= 0.5), "accuracy", assume="covariate_shift")
    assert found.high - found.low > 0.18


def test_what_cannot_be_estimated():
    score = population(200)[1]
    rows = served(score, score >= 0.5)
    for reference, current, name, words in [
        (labelled([1, 1], [0.2, 0.9]), rows, "f1", "lacks positive or negative"),
        (labelled([0, 1], [0.5, 0.5]), rows, "f1", "one score"),
        (rows, rows, "f1", "true labels"),
        (REFERENCE, served(y_pred=[1]), "f1", "scores"),
        (REFERENCE, served(score), "f1", "predicted labels"),
        (REFERENCE, served([0.2, 0.5, 0.9], [0, 1, 2]), "f1", "two classes"),
        (REFERENCE, served(score, score >= 0.5, pos_label=0), "f1", "positive label"),
        (REFERENCE, rows, "recal", "recall"),
    ]:
        with pytest.raises(ValueError, match=words):
            sm.estimate(reference, current, name, assume="covariate_shift")
    with pytest.raises(ValueError, match=r"covariate_shift.*label_shift"):
        sm.estimate(REFERENCE, rows, "f1", assume="drift")
    assert math.isnan(sm.estimate(REFERENCE, sm.Predictions(), "macro_f1", assume="label_shift").value)
    weighted = sm.estimate(REFERENCE, served(score, score >= 0.5, [0.5] * 200), "f1", assume="label_shift")
    assert weighted.value == approx(sm.estimate(REFERENCE, rows, "f1", assume="label_shift").value)
    assert math.isnan(weighted.low)


def test_a_step_without_weight_or_a_missing_score_breaks_nothing():
    window = sm.TimeWindow(sm.Predictions(missing="skip"), span=None, step="1d")
    window.update(y_pred=1, score=0.5, at=0)
    window.update(y_pred=1, score=pd.NA, at=0)
    window.update(y_pred=1, score=0.5, w=0, at=1e6)
    assert "2 rows without labels, 1 skipped" in window.report()
    assert math.isnan(sm.drift(*window.buckets().values()).psi)
