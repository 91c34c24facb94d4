import math
import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import stream_metrics as sm
from stream_metrics._formulas import draws
from stream_metrics._formulas.metric import METRICS, Counts, Metric

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

LIVER = sm.ConfusionMatrix.from_counts(tp=231, fp=32, fn=27, tn=54)  # Altman and Bland, 1994
THREE = sm.ConfusionMatrix.from_matrix([[30, 4, 1], [6, 20, 3], [0, 5, 11]])


def counted(y_true, y_pred, w=None, **settings):
    cm = sm.ConfusionMatrix(**settings)
    cm.update_many(y_true, y_pred, w)
    return cm


def reference(hits, trials, level=0.95, method="wilson"):
    return tuple(stats.binomtest(hits, trials).proportion_ci(level, method))


def every_request():
    yield "kappa", {"weights": "linear"}
    yield "kappa", {"weights": "quadratic"}
    for name, metric in METRICS.items():
        own = {"beta": 2} if metric.needs else {}
        averages = [{"average": average} for average in ("macro", "micro", "weighted")]
        for options in [{"pos_label": 0}, *averages] if metric.per_class else [{}]:
            yield name, own | options


@pytest.mark.parametrize("method", ["wilson", "exact"])
@pytest.mark.parametrize("level", [0.5, 0.95, 0.9999])
@pytest.mark.parametrize(("tp", "fn"), [(0, 7), (7, 0), (1, 29), (231, 27), (10**6, 3)])
def test_proportions_equal_scipys(method, level, tp, fn):
    cm = sm.ConfusionMatrix.from_counts(tp=tp, fp=5, fn=fn, tn=9)
    assert cm.interval("sensitivity", level, method) == approx(reference(tp, tp + fn, level, method))
    assert cm.interval("fnr", level, method) == approx(reference(fn, tp + fn, level, method), abs=1e-11)
    assert cm.interval("accuracy", level, method) == approx(reference(tp + 9, cm.n, level, method))


def test_f1_is_mapped_from_jaccard():
    assert LIVER.interval("f1") == approx([2 * j / (1 + j) for j in reference(231, 290)])


def test_binomial_agrees_with_each_formula():
    counts = Counts(7, 11, 19, 43)
    shares = {name: metric for name, metric in METRICS.items() if metric.binomial}
    assert {"f1", "prevalence", "npv"} <= set(shares) and not {"mcc", "fbeta", "lr_positive"} & set(shares)
    for metric in shares.values():
        hits, misses = metric.binomial.split(counts)
        assert metric.binomial.to_value(hits / (hits + misses)) == approx(metric.value(*counts))
        assert metric.binomial.to_share(metric.value(*counts)) == approx(hits / (hits + misses))


def test_a_new_formula_needs_no_edit(monkeypatch):
    formulas = {
        "sokal": lambda tp, fp, fn, tn: (tp, tp + 2 * fp + 2 * fn),
        "lopsided": lambda tp, fp, fn, tn: (tp, tp + fp + 2 * fn),
    }

    class Extended(sm.ConfusionMatrix):
        _metric_names = tuple(formulas)

    for name, formula in formulas.items():
        monkeypatch.setitem(METRICS, name, Metric(formula, name, "", "", True))
        setattr(Extended, name, lambda self, name=name: METRICS[name].value(*self.counts()))
    cm = Extended.from_counts(tp=231, fp=32, fn=27, tn=54)
    assert cm.interval("sokal") == approx([j / (2 - j) for j in reference(231, 290)])
    assert 0.65 < cm.interval("lopsided").low < cm.lopsided() < cm.interval("lopsided").high < 0.8


def test_micro_averages_have_one_trial_a_row():
    low, high = reference(61, 80)
    assert THREE.interval("micro_f1") == approx((low, high))
    assert THREE.interval("micro_fpr") == approx(((1 - high) / 2, (1 - low) / 2))
    assert THREE.interval("micro_lr_positive") == approx([2 * a / (1 - a) for a in (low, high)])


def test_names_and_options():
    assert THREE.interval("macro_ppv") == THREE.interval("precision", average="macro")
    assert THREE.interval("phi", method="posterior") == THREE.interval("mcc")
    for name in ("recall", "informedness"):
        assert THREE.interval(name, average=None) == {c: THREE.interval(name, pos_label=c) for c in range(3)}


def test_two_classes_give_jeffreys_interval():
    # With one price for every error, the cost is the error rate, whose posterior is a beta distribution.
    expected = stats.beta(59 + 1, 285 + 1).ppf([0.025, 0.975])
    assert LIVER.interval("cost", fp=1, fn=1) == approx(expected, abs=0.002)


def test_large_samples_agree_with_the_textbook():
    cm = sm.ConfusionMatrix.from_counts(tp=2310, fp=320, fn=270, tn=540)
    error = math.sqrt(1 / 2310 + 1 / 320 + 1 / 270 + 1 / 540)  # Woolf's, of the log odds ratio
    for level in (0.8, 0.95, 0.999):
        reach = stats.norm.isf((1 - level) / 2) * error
        ends = np.log(cm.interval("diagnostic_odds_ratio", level)) - math.log(cm.diagnostic_odds_ratio())
        assert ends == approx([-reach, reach], rel=0.1)


def test_a_huge_cell_does_not_round_the_others_away():
    huge, large = (sm.ConfusionMatrix.from_counts(tp=tp, fp=1, fn=1, tn=3) for tp in (10**17, 10**6))
    assert huge.interval("mcc") == approx(large.interval("mcc"), abs=0.02)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), max_size=12), st.booleans())
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_intervals_hold_the_value_and_stay_in_range(rows, declared):
    cm = counted([t for t, _ in rows], [p for _, p in rows], labels=range(5) if declared else None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(draws, "MOST_DRAWS", 200)
        for name, options in every_request():
            value, (low, high) = cm.get(name, **options), cm.interval(name, **options)
            if math.isnan(value):
                assert math.isnan(low) and math.isnan(high)
            else:
                assert METRICS[name].bounds[0] <= low <= value <= high <= METRICS[name].bounds[1]


@pytest.mark.parametrize("classes", [2, 3, 30])
def test_a_perfect_sample_has_width(classes):
    cm = counted(list(range(classes)) * 3, list(range(classes)) * 3)
    for name, options in every_request():
        low, high = cm.interval(name, **options)
        # The mean of the classes' shares is 1 / classes whatever the rows.
        is_fixed = name in ("prevalence", "selection_rate") and options.get("average") in ("macro", "micro")
        assert high - low > 1e-4 or is_fixed


def test_one_class_alone_has_width():
    for name in ("accuracy", "balanced_accuracy", "macro_f1"):
        assert counted([1] * 5, [1] * 5).interval(name).low < 0.7


def test_an_undefined_metric_has_no_interval_whatever_it_reads_as():
    cm = counted([0, 0], [0, 0])
    for name in ("precision", "informedness", "mcc"):
        assert np.isnan(cm.interval(name, zero_division=0)).all()
    for name in ("accuracy", "macro_f1", "micro_f1"):
        assert np.isnan(sm.ConfusionMatrix([0, 1]).interval(name, zero_division=0)).all()


def test_equal_states_give_equal_bits():
    y_true, y_pred = np.random.default_rng(0).integers(0, 6, (2, 200))
    whole = counted(y_true, y_pred)
    sharded = counted(y_true[:70:-1], y_pred[:70:-1]) + counted(y_true[:71], y_pred[:71])
    for name in ("mcc", "macro_f1"):
        assert whole.interval(name) == sharded.interval(name) == sm.from_dict(whole.to_dict()).interval(name)


@pytest.mark.parametrize(("classes", "rows"), [(3, 60), (100, 800)])
def test_coverage(classes, rows, monkeypatch):
    monkeypatch.setattr(draws, "MOST_DRAWS", 300)
    generator, held = np.random.default_rng(1), []
    for _ in range(200):
        y_true, slip = generator.integers(0, classes, rows), generator.integers(1, classes, rows)
        low, high = counted(y_true, (y_true + slip * (generator.random(rows) < 0.25)) % classes).interval(
            "macro_f1"
        )
        held.append(low <= 0.75 <= high)
    assert 0.91 <= np.mean(held) <= 0.99


ANSWERED = [[90_000, 10_000, 0], [10_000, 90_000, 0], [0, 0, 0]]
ONE_ABSTENTION = [[90_000, 9_999, 1], [10_000, 90_000, 0], [0, 0, 0]]


@pytest.mark.parametrize("square", [ANSWERED, ONE_ABSTENTION])
@pytest.mark.parametrize(
    ("name", "options", "share"),
    [
        ("balanced_accuracy", {}, 1),
        ("geometric_mean", {}, 1),
        ("macro_recall", {"zero_division": math.nan}, 1),
        ("weighted_recall", {}, 1),
        ("weighted_f1", {}, 1),
        ("macro_recall", {}, 2 / 3),
        ("macro_precision", {}, 2 / 3),
        ("macro_f1", {}, 2 / 3),
    ],
)
def test_a_class_that_is_never_true_adds_no_width(square, name, options, share):
    ends = sm.ConfusionMatrix.from_matrix(square).interval(name, **options)
    share = share if square is ONE_ABSTENTION else 1  # A declared class without rows is in no average.
    assert ends == approx(share * np.array(reference(180_000, 200_000)), abs=2e-4)


def test_a_class_that_is_never_predicted_keeps_its_undefined_precision():
    cm = sm.ConfusionMatrix.from_matrix(np.transpose(ONE_ABSTENTION))
    expected = np.array(reference(180_000, 200_000))
    assert cm.interval("macro_precision", zero_division=math.nan) == approx(expected, abs=2e-4)
    assert cm.interval("macro_precision", zero_division=1) == approx((2 * expected + 1) / 3, abs=2e-4)
    assert cm.interval("balanced_accuracy").high > 0.75  # Its recall rests on one row.


def test_a_class_left_out_by_name_is_left_out_of_the_interval():
    cm = counted([1] * 40, [1] * 36 + [0] * 4)
    expected = stats.beta(36.5, 4.5).ppf([0.025, 0.975])
    for name in ("balanced_accuracy", "macro_recall"):
        assert cm.interval(name, labels=[1]) == approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("label", "predicted", "settings"),
    [
        (0, 0, {}),
        (True, True, {}),
        ("ok", "fraud", {}),
        ("ok", "ok", {"labels": ["fraud", "ok"]}),
        ("ok", "ok", {"pos_label": "fraud"}),
    ],
)
@pytest.mark.parametrize("rows", [40, 100_000])
def test_a_known_class_without_true_rows_could_have_any_recall(label, predicted, settings, rows):
    cm = counted([label] * rows, [label] * (rows - 4) + [predicted] * 4, **settings)
    hits = cm[label, label]
    low, high = stats.beta(hits + 0.5, rows - hits + 0.5).ppf([0.025, 0.975])
    for name in ("balanced_accuracy", "macro_recall"):
        assert cm.interval(name) == approx((low / 2, max((high + 1) / 2, cm.get(name))), abs=0.01)
    assert cm.interval("macro_f1").low < 0.5 and cm.interval("geometric_mean").low < 0.01
    assert cm._lacks_a_class()


def test_a_class_that_nothing_names_widens_nothing():
    cm = counted(["ok"] * 200, ["ok"] * 200)
    assert cm.interval("balanced_accuracy").low > 0.98 and not cm._lacks_a_class()


def test_a_geometric_mean_of_zero_still_reaches_the_likely_values():
    square = np.diag([8] * 20) + np.roll(np.diag([2] * 20), 1, axis=1)
    square[0, 0] = 0
    low, high = sm.ConfusionMatrix.from_matrix(square).interval("geometric_mean")
    assert low == 0 and 0.75 < high < 0.9


def test_many_classes_are_drawn_in_lots(monkeypatch):
    y_true = np.arange(20_000) % 2000
    cm = counted(y_true, np.where(np.arange(20_000) % 7, y_true, (y_true + 1) % 2000))
    at_once = cm.interval("macro_f1")
    monkeypatch.setattr(draws, "AMOUNTS_AT_ONCE", 60_000)
    tracemalloc.start()
    in_lots, peak = cm.interval("macro_f1"), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert in_lots == approx(at_once, abs=0.002) and peak < 6e6


def audit(tp, fp, fn, tn, **settings):
    """Every flagged row has a label, and one in 50 of the rest."""
    columns = [1, 0, 1, 0], [1, 1, 0, 0], [1, 1, 50, 50]
    return counted(*(np.repeat(column, [tp, fp, fn, tn]) for column in columns), **settings)


def test_an_audit_that_found_no_miss_claims_no_high_recall():
    # One miss in the 95 would stand for 50, and as many as three are plausible.
    assert 0.3 < audit(80, 150, 0, 95).interval("recall").low < 0.5
    assert audit(80, 150, 0, 95).interval("precision") == approx(reference(80, 230), abs=0.01)


def test_an_audit_of_one_class_in_three_claims_no_high_mean_recall():
    labels = np.repeat([0, 1, 2], [95, 80, 80])
    assert counted(labels, labels, np.where(labels, 1, 50)).interval("balanced_accuracy").low < 0.8


def test_a_large_audit_agrees_with_the_delta_method():
    found, missed = 8000, 50 * 400
    error = math.sqrt(missed**2 * 8000 + found**2 * 50**2 * 400) / (found + missed) ** 2
    ends = np.array(audit(8000, 1000, 400, 9000).interval("recall")) - found / (found + missed)
    assert ends == approx([-1.96 * error, 1.96 * error], rel=0.1)


@pytest.mark.parametrize("weight", [1e-9, 2, 1e9])
def test_equal_weights_are_as_none(weight):
    y_true, y_pred = np.random.default_rng(0).integers(0, 3, (2, 900))
    plain, weighted = counted(y_true, y_pred), counted(y_true, y_pred, np.full(900, weight))
    for name, options in [("accuracy", {}), ("macro_f1", {}), ("mcc", {}), ("npv", {"pos_label": 2})]:
        assert weighted.interval(name, **options) == approx(plain.interval(name, **options), abs=0.005)
    assert weighted.interval("f1", average=None)[1] == weighted.interval("f1", pos_label=1)


def test_weights_whose_mean_is_one_are_noticed():
    uneven = counted([1] * 200, [1, 1, 0, 0] * 50, [0.125, 1.875] * 100).interval("recall")
    assert uneven.high - uneven.low > 1.25 * np.ptp(reference(100, 200))
    assert counted([0, 1, 1], [0, 1, 0], [1, 1, 0]).interval("accuracy") == approx(reference(2, 2))


def test_a_matrix_made_from_weights_that_average_one_is_still_weighted():
    y, w, scores = [1, 1, 0, 0], [0.5, 1.5, 0.25, 1.75], sm.ScoreHistogram()
    scores.update_many(y, [0.9, 0.8, 0.1, 0.2], w)
    (matrix := sm.ConfusionMatrix()).update_many(y, y, w)
    for made in (scores.at_threshold(0.5), matrix.at_prevalence(0.5)):
        assert made.counts() == (2, 0, 0, 2)
        with pytest.raises(ValueError, match="weighted"):
            sm.from_dict(made.to_dict()).interval("recall")


def test_weights_whose_squares_are_unknown_are_refused():
    tags = sm.MultilabelConfusion()
    tags.update({1}, {1}, 2)
    for state in (LIVER.at_prevalence(0.1), sm.ConfusionMatrix.from_counts(tp=1.5, fp=1, fn=1, tn=1), tags):
        with pytest.raises(ValueError, match="how much their weights vary"):
            state.interval("recall", pos_label=1)
    with pytest.raises(ValueError, match="unweighted"):
        audit(80, 150, 0, 95).interval("recall", method="exact")


def test_an_unanswered_negative_is_a_miss_of_specificity():
    cm = counted([1] * 30 + [0] * 70, [1] * 30 + [0] * 40 + [1] * 10 + [9] * 20, unanswered=9)
    wrong = sm.ConfusionMatrix.from_counts(tp=30, fp=30, fn=0, tn=40)
    for name in ("specificity", "fpr", "informedness", "lr_positive", "lr_negative", "prevalence"):
        assert cm.interval(name) == wrong.interval(name)
    assert cm.interval("precision") == approx(reference(30, 40))
    assert cm.interval("npv") == approx(reference(40, 40))
    assert cm.interval("selection_rate") == approx(reference(40, 100))
    assert cm.interval("macro_specificity") == approx(cm.interval("balanced_accuracy"), abs=0.01)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [2, 4])
def test_a_table_gives_each_slices_own_intervals(classes, weighted):
    generator, state = np.random.default_rng(classes), sm.Sliced(sm.ConfusionMatrix(pos_label=1), by="k")
    for key, rows in enumerate([1, 2, 3, 5, 8, 40, 900]):
        weights = generator.choice([1, 1, 1, 7], rows) if weighted else None
        state.update_many(*generator.integers(0, classes, (2, rows)), weights, by=key)
    names = "recall", "lr_positive", "accuracy", "mcc", "balanced_accuracy", "macro_f1", "micro_f1"
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for row in sm.table(state, names, intervals=True):
            for name in names:
                ends = np.array([row[f"{name}_low"], row[f"{name}_high"]], float)
                own = state[row["k"]].interval(name)
                # Sums of fractions may round another way, and an end may be stretched to the value.
                is_exact = not weighted and row[name] not in own
                assert ends == approx(tuple(own), rel=0 if is_exact else 1e-12, abs=0, nan_ok=True)


@pytest.mark.parametrize(
    ("name", "options", "error", "words"),
    [
        ("f1", {"level": 95}, ValueError, "0.95"),
        ("f1", {"level": math.nan}, ValueError, "level"),
        ("f1", {"level": "95%"}, TypeError, "level"),
        ("f1", {"method": "wald"}, ValueError, "wilson"),
        ("f1", {"method": "posterior"}, ValueError, "proportion"),
        ("mcc", {"method": "exact"}, ValueError, "proportions"),
        ("mcc", {"average": "macro"}, TypeError, "average"),
        ("f1", {"average": "mean"}, ValueError, "macro"),
        ("recal", {}, ValueError, "recall"),
    ],
)
def test_bad_requests(name, options, error, words):
    with pytest.raises(error, match=words):
        LIVER.interval(name, **options)


def test_default_methods_do_not_load_scipy():
    script = (
        "import sys, stream_metrics as sm; cm = sm.ConfusionMatrix.from_counts(tp=5, fp=1, fn=2, tn=9);"
        "cm.interval('f1'), cm.interval('mcc'); assert 'scipy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
