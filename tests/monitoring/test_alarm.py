import copy
import json
import pickle
from itertools import product
from math import comb

import numpy as np
import pytest
from pytest import approx

import stream_metrics as sm
from stream_metrics._inputs.labels import NO_ANSWER


def counts(tp=0, fp=0, fn=0, tn=0):
    return sm.ConfusionMatrix.from_counts(tp=tp, fp=fp, fn=fn, tn=tn)


def assert_alike(one, other):
    one, other = one.to_dict(), other.to_dict()
    assert np.array(one.pop("evidence")) == approx(np.array(other.pop("evidence")), rel=1e-9) and one == other


@pytest.mark.parametrize("limits", [{"below": 0.7}, {"above": 0.7}, {"below": 0.7, "above": 0.7}])
def test_the_exact_chance_of_ever_firing_is_within_the_bound(limits):
    """Every course of three blocks of six rows, with recall right at the limit."""

    def chance(alarm, blocks):
        if alarm.fired or not blocks:
            return alarm.fired
        total = 0
        for hits in range(7):
            branch = copy.copy(alarm)
            branch.observe(counts(tp=hits, fn=6 - hits))
            total += comb(6, hits) * 0.7**hits * 0.3 ** (6 - hits) * chance(branch, blocks - 1)
        return total

    assert 0 < chance(sm.Alarm("recall", false_alarm=0.99, **limits), 3) <= 0.99


@pytest.mark.parametrize("metric, limit, share", [("recall", 0.9, 0.9), ("f1", 0.8, 2 / 3)])
def test_at_the_limit_the_expected_evidence_is_the_prior_mass_that_has_passed(metric, limit, share):
    """This is what makes the total a martingale, and so what the bound rests on."""
    expected = 0
    for hits in range(6):
        alarm = sm.Alarm(metric, below=limit, false_alarm=1e-12)
        alarm.observe(counts(tp=hits, fn=5 - hits))
        expected += comb(5, hits) * share**hits * (1 - share) ** (5 - hits) * sum(alarm.to_dict()["evidence"])
    assert expected == approx(1 - 1.005**-0.25, rel=1e-9)


def test_a_drop_from_90_to_80_percent_is_caught_within_450_positives():
    rng, delays = np.random.default_rng(0), []
    for _ in range(40):
        alarm, seen = sm.Alarm("recall", below=0.9), 0
        alarm.observe(counts(tp=18_000, fn=2_000))
        while not alarm.fired:
            alarm.update(1, rng.random() < 0.8)
            seen += 1
        delays.append(seen)
    assert 200 < np.median(delays) <= 450


@pytest.mark.parametrize(
    "metric",
    "accuracy precision ppv recall sensitivity specificity npv f1 jaccard fpr fnr fdr prevalence".split(),  # noqa: SIM905
)
def test_each_metric_fires_on_its_own_side_alone(metric):
    matrix = counts(tp=30_000, fp=10_000, fn=20_000, tn=60_000)
    value = matrix.get(metric)
    for side, shift, fires in [
        ("below", 0.03, True),
        ("below", 0, False),
        ("above", -0.03, True),
        ("above", 0, False),
    ]:
        alarm = sm.Alarm(metric, **{side: value + shift})
        alarm.observe(matrix)
        assert alarm.fired is fires


@pytest.mark.parametrize("metric", ["accuracy", "precision", "specificity", "f1"])
def test_a_row_a_batch_of_one_and_a_matrix_of_one_weigh_the_same(metric):
    by_row, by_batch, by_matrix = (sm.Alarm(metric, below=0.3, pos_label="b") for _ in range(3))
    for true, pred in np.random.default_rng(1).choice(list("abcd"), (60, 2)):
        matrix = sm.ConfusionMatrix()
        matrix.update(true, pred)
        by_row.update(true, pred)
        by_batch.update_many([true], [pred])
        by_matrix.observe(matrix)
    assert by_batch == by_matrix and by_row.to_dict()["trials"]
    assert_alike(by_row, by_batch)


def test_a_batch_counts_in_its_order_and_a_matrix_as_one_block():
    batch, block = sm.Alarm("recall", below=0.9), sm.Alarm("recall", below=0.9)
    batch.update_many([1] * 1000, [1] * 900 + [0] * 100)
    block.observe(counts(tp=900, fn=100))
    assert batch.fired and not block.fired


@pytest.mark.parametrize("size", [7, 600])
def test_batches_of_any_size_weigh_as_their_rows_do(size, monkeypatch):
    monkeypatch.setattr("stream_metrics._alarms.evidence._TRIALS_AT_ONCE", 100)
    rng = np.random.default_rng(4)
    true, pred, w, by = (
        rng.random(600) < 0.7,
        rng.random(600) < 0.8,
        rng.integers(4, size=600),
        rng.integers(3, size=600),
    )
    by_row, by_batch = (sm.Alarm("f1", below=0.7, above=0.8, by="shop", max_weight=3) for _ in range(2))
    for *row, key in zip(true, pred, w, by, strict=True):
        by_row.update(*row, by=key)
    for rows in np.array_split(np.arange(600), 600 // size):
        by_batch.update_many(true[rows], pred[rows], w[rows], by=by[rows])
    assert_alike(by_row, by_batch)


def test_an_audit_at_the_limit_expects_no_more_evidence_than_the_prior_gives():
    """Every hit is seen, and one miss in five, with the weight 5. So 45 of 46 rows seen are hits."""
    expected = 0
    for hits in product([0, 1], repeat=3):
        alarm = sm.Alarm("recall", below=0.9, max_weight=5, false_alarm=1e-12)
        alarm.update_many([1] * 3, hits, w=[1 if hit else 5 for hit in hits])
        expected += 45 ** sum(hits) / 46**3 * sum(alarm.to_dict()["evidence"])
    assert expected == approx(1 - 1.003**-0.25, rel=1e-9)


def test_weights_show_a_fall_that_the_audited_rows_hide():
    rng = np.random.default_rng(5)
    hit = rng.random(5000) < 0.5
    seen = hit[hit | (rng.random(5000) < 0.02)]
    plain, weighted = sm.Alarm("recall", below=0.9), sm.Alarm("recall", below=0.9, max_weight=50)
    plain.update_many([1] * len(seen), seen)
    weighted.update_many([1] * len(seen), seen, w=np.where(seen, 1, 50))
    assert weighted.fired and not plain.fired and sm.from_dict(weighted.to_dict()) == weighted


@pytest.mark.parametrize(
    "metric, limit, fires",
    [
        ("recall", {"below": 0.9}, True),
        ("accuracy", {"below": 0.9}, True),
        ("specificity", {"below": 0.9}, True),
        ("fpr", {"above": 0.1}, True),
        ("precision", {"below": 0.9}, False),
        ("selection_rate", {"above": 0.3}, False),
    ],
)
def test_no_answer_is_a_miss_for_either_class_and_flags_nothing(metric, limit, fires):
    true, matrix = [0, 0, 1, 1] * 100, sm.ConfusionMatrix(unanswered="?")
    matrix.update_many(true, [0, "?", 1, "?"] * 100)
    batch, block = sm.Alarm(metric, **limit), sm.Alarm(metric, **limit)
    batch.update_many(true, [0, NO_ANSWER, 1, NO_ANSWER] * 100)
    block.observe(matrix)
    assert batch.fired == block.fired == fires


def test_among_three_classes_an_unanswered_negative_is_a_true_one_as_in_the_matrix():
    matrix, alarm = sm.ConfusionMatrix(unanswered="?"), sm.Alarm("specificity", below=0.9, pos_label="a")
    matrix.update_many(["a", "b", "c"] * 100, ["a", "?", "c"] * 100)
    alarm.observe(matrix)
    assert matrix.specificity(pos_label="a") == 1 and not alarm.fired


def test_it_stays_fired_until_reset_and_takes_any_size():
    alarm = sm.Alarm("recall", below=0.9)
    alarm.observe(counts(fn=10**17))
    alarm.observe(counts(tp=10**17))
    assert alarm.fired and sm.from_dict(json.loads(json.dumps(alarm.to_dict(), allow_nan=False))).fired
    alarm.reset()
    assert alarm == sm.Alarm("recall", below=0.9)


def test_a_saved_alarm_goes_on_as_if_it_had_never_stopped(tmp_path):
    alarm = sm.Alarm("f1", below=0.9, above=0.99, pos_label="fraud")
    alarm.update_many(["fraud"] * 10, ["fraud"] * 8 + ["ok"] * 2)
    sm.save(alarm, tmp_path / "alarm.json")
    twins = [sm.load(tmp_path / "alarm.json"), pickle.loads(pickle.dumps(alarm))]
    for each in [alarm, *twins]:
        each.update("ok", "fraud")
    assert twins == [alarm, alarm]


@pytest.mark.parametrize(
    "damage",
    [{"evidence": [1.0]}, {"evidence": [-1.0] * 16}, {"trials": -1}, {"fired": "no"}, {"labels": [None]}],
)
def test_a_damaged_state_is_refused(damage):
    with pytest.raises(ValueError, match="damaged"):
        sm.from_dict(sm.Alarm("recall", below=0.9).to_dict() | damage)


@pytest.mark.parametrize(
    "metric, options, message",
    [
        ("mcc", {"below": 0.5}, "cannot watch"),
        ("macro_f1", {"below": 0.5}, "cannot watch"),
        ("recall", {}, "needs a limit"),
        ("recall", {"below": 90}, "between 0 and 1"),
        ("recall", {"below": float("nan")}, "between 0 and 1"),
        ("recall", {"below": 0.9, "above": 0.1}, "no healthy value"),
        ("recall", {"below": 0.9, "false_alarm": 0}, "false_alarm"),
        ("recall", {"below": 0.9, "max_weight": 0}, "max_weight"),
    ],
)
def test_bad_settings_are_refused(metric, options, message):
    with pytest.raises(ValueError, match=message):
        sm.Alarm(metric, **options)


def test_bad_rows_are_refused_and_change_nothing():
    alarm, weighted = sm.Alarm("recall", below=0.9), sm.ConfusionMatrix()
    alarm.update_many([1, 0], [0, 0])
    weighted.update(1, 1, 2.0)
    before = alarm.to_dict()
    for call, message in [
        (lambda: alarm.observe(weighted), "Weighted"),
        (lambda: alarm.update(1, 1, w=2), "max_weight"),
        (lambda: alarm.update_many([1, 1], [1, 1], w=[1, 2]), "Row 1.*max_weight"),
        (lambda: alarm.update_many([1, 1], [1, 1], w=[1, -1]), "Row 1.*negative"),
        (lambda: alarm.update_many([1, 1], [1]), "one length"),
        (lambda: alarm.update("1", "1"), "text and numbers"),
        (lambda: alarm.update(1, 2), "positive one"),
        (lambda: alarm.update(-1, 1), "positive one"),
        (lambda: alarm.update(1, 0.7), "fraction"),
        (lambda: alarm.update(None, 1), "missing"),
        (lambda: alarm.update_many([1, None], [1, 1]), "Row 1.*missing.*drop the row\\.$"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert alarm.to_dict() == before


def test_a_positive_label_that_cannot_occur_does_not_pass_in_silence():
    with pytest.warns(UserWarning, match="typo"):
        sm.Alarm("recall", below=0.9, pos_label="Fraud").update("fraud", "ok")
    with pytest.raises(ValueError, match="text and numbers"):
        sm.Alarm("recall", below=0.9, pos_label="1").update(1, 1)


def test_the_state_does_not_grow_with_the_classes():
    alarm = sm.Alarm("recall", below=0.9, pos_label=500)
    alarm.update_many(range(1000), range(1000))
    assert alarm.to_dict()["labels"] == [0, 1, 500]


def sliced(**slices):
    """Each slice's hits and misses of recall."""
    block = sm.Sliced(sm.ConfusionMatrix(), by="shop")
    for key, (hits, misses) in slices.items():
        block.update_many([1] * (hits + misses), [1] * hits + [0] * misses, by=key)
    return block


def test_slices_share_one_prior_so_their_expected_evidence_is_that_of_one_alarm():
    """Whatever the slices, the total is then a martingale, and one bound holds for them all."""
    expected = 0
    for a, b, c in product(range(3), range(4), range(2)):
        alarm = sm.Alarm("recall", below=0.9, by="shop", false_alarm=1e-12)
        alarm.observe(sliced(a=(a, 2 - a), b=(b, 3 - b)))
        alarm.observe(sliced(c=(c, 1 - c)))
        chance = comb(2, a) * comb(3, b) * 0.9 ** (a + b + c) * 0.1 ** (6 - a - b - c)
        expected += chance * np.sum(alarm.to_dict()["evidence"])
    assert expected == approx(1 - 1.006**-0.25, rel=1e-9)


def test_one_slice_has_the_evidence_of_an_alarm_without_slices():
    plain, one = sm.Alarm("recall", below=0.9), sm.Alarm("recall", below=0.9, by="shop")
    for hit in np.random.default_rng(2).random(50) < 0.85:
        plain.update(1, hit)
        one.update(1, hit, by=None)
    assert (
        one.to_dict()["evidence"] == [plain.to_dict()["evidence"]] and "by" not in plain.to_dict()["settings"]
    )


def test_each_slice_fires_by_itself_and_goes_on_after_saving():
    alarm = sm.Alarm("recall", below=0.9, by="shop")
    alarm.observe(sliced(big=(99_000, 1000), small=(50, 50), young=(8, 2)))
    alarm = sm.from_dict(json.loads(json.dumps(alarm.to_dict())))
    assert alarm.fired and alarm.fired_in == ["small"]
    alarm.update_many([1] * 100, [0] * 100, by=[None, 7] * 50)
    assert alarm.fired_in == [7, "small", None] and pickle.loads(pickle.dumps(alarm)) == alarm
    alarm.reset()
    assert not alarm.fired and alarm.fired_in == []


def test_several_names_make_tuples_and_names_that_the_alarm_lacks_are_pooled():
    block = sm.Sliced(sm.ConfusionMatrix(), by=("shop", "till"))
    block.update_many([1] * 60, [0] * 60, by={"shop": "a", "till": [1, 2] * 30})
    both, shops, plain = (sm.Alarm("recall", below=0.9, by=by) for by in (("till", "shop"), "shop", None))
    for alarm in (both, shops, plain):
        alarm.observe(block)
    assert (both.fired_in, shops.fired_in, plain.fired_in) == ([(1, "a"), (2, "a")], ["a"], [])
    assert plain.fired and shops.to_dict()["trials"] == 60


def test_keys_and_counts_that_do_not_fit_the_alarm_are_refused():
    alarm, plain = sm.Alarm("recall", below=0.9, by="country"), sm.Alarm("recall", below=0.9)
    for call, message in [
        (lambda: alarm.update(1, 1), "by="),
        (lambda: alarm.update_many([1], [1]), "by="),
        (lambda: alarm.observe(sliced(a=(1, 1))), "sliced by 'country'"),
        (lambda: plain.update(1, 1, by="FR"), "no slices"),
        (lambda: plain.observe(sm.ScoreHistogram()), "predicted label"),
        (lambda: plain.observe(sm.TimeWindow(counts(), span="1d", step="1d")), "new rows"),
    ]:
        with pytest.raises(TypeError, match=message):
            call()
