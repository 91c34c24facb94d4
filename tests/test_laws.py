"""The five laws, stated once. An accumulator joins them with a line in CASES."""

import copy
import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from laws import ABSENT, BINARY, NUMBERS, WORDS, Case, every_reading

import stream_metrics as sm

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CM = sm.ConfusionMatrix()
SKIPPING = sm.ConfusionMatrix(missing="skip")
GAPPY = WORDS | st.sampled_from([None, float("nan")])
HOURS = {"span": "3h", "step": "1h"}
SCORES = st.floats(0, 1) | st.sampled_from([-0.0, 0.3, 0.5, 1, 1.00001, 1e-300])
ANY_SCORES = SCORES | st.floats(allow_nan=False, allow_infinity=False)
TRIPLES = st.lists(SCORES, min_size=3, max_size=3) | st.dictionaries(BINARY, SCORES, min_size=1)
COARSE = sm.ScoreHistogram(max_bins=3)
NAN = (1, float("nan"))
TAGGED = sm.MultilabelConfusion(missing="skip")
TAGS = st.lists(WORDS, max_size=4) | st.sets(WORDS) | st.none()
IDS = st.frozensets(NUMBERS, max_size=4)
PAIRS = st.fixed_dictionaries({"b": GAPPY, "a": GAPPY})
TRIAL, BAD_PAIR = sm.Comparison("a", "b", missing="skip"), ("a", {"a": "a", "b": 0.73})
NO_TRUTH, BAD_OUTPUT = st.just(ABSENT), (ABSENT, 0.73)
SCORE_PAIRS = st.fixed_dictionaries({"b": ANY_SCORES, "a": SCORES})
BAD_SCORES = (1, {"a": 0.5, "b": float("inf")})
TAG_SCORES, SOME_TAGS = sm.MultilabelScores([1, 0, 2], missing="skip"), st.frozensets(st.integers(0, 2))

CASES = {
    "score comparison": Case(
        sm.ScoreComparison("a", "b", missing="skip"), BINARY | st.none(), SCORE_PAIRS, BAD_SCORES
    ),
    "rolling coarse score comparison": Case(
        sm.Rolling(sm.ScoreComparison("a", "b", max_bins=3), 5),
        BINARY,
        SCORE_PAIRS,
        BAD_SCORES,
        forgets=True,
        merges=False,
    ),
    "sliced multilabel scores": Case(
        sm.Sliced(TAG_SCORES, by="k"), SOME_TAGS | st.none(), TRIPLES, ({7}, [0, 0, 1])
    ),
    "clustered matrix": Case(
        sm.Clustered(sm.ConfusionMatrix(missing="skip", ignore="b", unanswered="é")),
        st.sampled_from(["a", "b", "1", None]),
        GAPPY,
    ),
    "window of clustered evaluations": Case(
        sm.TimeWindow(sm.Sliced(sm.Clustered(sm.Evaluation(scores=COARSE)), by="k"), **HOURS),
        BINARY,
        BINARY,
        forgets=True,
        score=SCORES,
    ),
    "clustered multilabel": Case(sm.Clustered(TAGGED), TAGS, TAGS),
    "clustered multilabel scores": Case(sm.Clustered(TAG_SCORES), SOME_TAGS, TRIPLES, ({7}, [0, 0, 1])),
    "rolling clustered comparison": Case(
        sm.Rolling(sm.Clustered(TRIAL), 5), GAPPY, PAIRS, BAD_PAIR, forgets=True, merges=False
    ),
    "comparison": Case(TRIAL, GAPPY, PAIRS, BAD_PAIR),
    "window of compared slices": Case(
        sm.TimeWindow(sm.Sliced(TRIAL, by="k"), **HOURS), GAPPY, PAIRS, BAD_PAIR, forgets=True
    ),
    "rolling comparison": Case(sm.Rolling(TRIAL, 5), GAPPY, PAIRS, BAD_PAIR, forgets=True, merges=False),
    "predictions": Case(
        sm.Predictions("a", missing="skip"), NO_TRUTH, GAPPY, BAD_OUTPUT, score=ANY_SCORES | st.none()
    ),
    "sliced predicted labels": Case(sm.Sliced(sm.Predictions(), by="k"), NO_TRUTH, NUMBERS, BAD_OUTPUT),
    "rolling predictions": Case(
        sm.Rolling(sm.Predictions(max_bins=3), 5),
        NO_TRUTH,
        BINARY,
        BAD_OUTPUT,
        forgets=True,
        merges=False,
        score=SCORES,
    ),
    "multilabel": Case(TAGGED, TAGS, TAGS),
    "declared multilabel": Case(sm.MultilabelConfusion([5, 0, 1, 2, -1, 40, 2**70, 9]), IDS, IDS, ({0}, {3})),
    "window of multilabel slices": Case(
        sm.TimeWindow(sm.Sliced(TAGGED, by="k"), **HOURS), TAGS, TAGS, forgets=True
    ),
    "rolling multilabel": Case(sm.Rolling(TAGGED, 5), IDS, IDS, forgets=True, merges=False),
    "evaluation": Case(
        sm.Evaluation(sm.ConfusionMatrix(pos_label="a", missing="skip")), GAPPY, GAPPY, score=ANY_SCORES
    ),
    "months of evaluated slices": Case(
        sm.TimeWindow(sm.Sliced(sm.Evaluation(), by="k"), span=None, step="1mo", tz="Pacific/Kiritimati"),
        BINARY,
        BINARY,
        score=SCORES,
    ),
    "rolling evaluation": Case(
        sm.Rolling(sm.Evaluation(scores=sm.MulticlassScores([1, 0, 2])), 5),
        BINARY,
        BINARY,
        forgets=True,
        merges=False,
        score=TRIPLES,
    ),
    "window of rolling": Case(
        sm.TimeWindow(sm.Rolling(CM, 2), **HOURS), BINARY, BINARY, forgets=True, merges=False
    ),
    "padded and unanswered": Case(
        sm.ConfusionMatrix(ignore=[5, -1], unanswered="?"), NUMBERS, NUMBERS | st.just("?"), ("?", 1)
    ),
    "binary": Case(CM, BINARY, BINARY),
    "numbers": Case(CM, NUMBERS, NUMBERS),
    "text with gaps": Case(SKIPPING, GAPPY, GAPPY),
    "declared": Case(
        sm.ConfusionMatrix(["b", "a", "", "é", "1", "z"], pos_label="a"), WORDS, WORDS, ("a", "q")
    ),
    "scores": Case(sm.ScoreHistogram(pos_label="a", missing="skip"), GAPPY, ANY_SCORES, NAN),
    "coarse scores": Case(sm.ScoreHistogram(max_bins=5), BINARY, ANY_SCORES, NAN, forgets=True),
    "window of sliced scores": Case(
        sm.TimeWindow(sm.Sliced(COARSE, by="k"), **HOURS), BINARY, SCORES, NAN, forgets=True
    ),
    "rolling scores": Case(sm.Rolling(COARSE, 5), BINARY, SCORES, NAN, forgets=True, merges=False),
    "multiclass": Case(sm.Sliced(sm.MulticlassScores([1, 0, 2]), by="k"), BINARY, TRIPLES, (1, [0.5, 0.5])),
    "coarse multiclass": Case(
        sm.MulticlassScores([1, 0, 2], max_bins=3), BINARY, TRIPLES, (7, [0, 0, 1]), forgets=True
    ),
    "rolling multiclass": Case(
        sm.Rolling(sm.MulticlassScores([1, 0, 2], max_bins=3), 5), BINARY, TRIPLES, forgets=True, merges=False
    ),
    "slices": Case(sm.Sliced(SKIPPING, by=("country", "device")), GAPPY, GAPPY),
    "endless window": Case(sm.TimeWindow(CM, span=None, step="1h"), NUMBERS, NUMBERS),
    "window of slices": Case(sm.TimeWindow(sm.Sliced(SKIPPING, by="k"), **HOURS), GAPPY, GAPPY, forgets=True),
    "slices of windows": Case(sm.Sliced(sm.TimeWindow(CM, **HOURS), by="k"), BINARY, BINARY, forgets=True),
    "rolling": Case(sm.Rolling(SKIPPING, 5), GAPPY, GAPPY, forgets=True, merges=False),
    "rolling window": Case(
        sm.Rolling(sm.TimeWindow(CM, **HOURS), 5), BINARY, BINARY, forgets=True, merges=False
    ),
    "slices of rolling": Case(
        sm.Sliced(sm.Rolling(CM, 3), by="k"), NUMBERS, NUMBERS, forgets=True, merges=False
    ),
}


def over(keep=lambda case: True):
    return pytest.mark.parametrize("case", [pytest.param(c, id=name) for name, c in CASES.items() if keep(c)])


def cut(rows, data):
    ends = sorted(data.draw(st.lists(st.integers(0, len(rows)), max_size=4)))
    return [rows[start:end] for start, end in zip([0, *ends], [*ends, len(rows)], strict=True)]


def assert_same(*accumulators):
    first, *others = accumulators
    for other in others:
        assert other == first
        assert json.dumps(other.to_dict()) == json.dumps(first.to_dict())
        assert every_reading(other) == every_reading(first)


@over()
@given(data=st.data())
def test_1_rows_batches_and_saved_states_agree(case, data):
    rows = data.draw(case.rows())
    whole, batched = case.one_by_one(rows), case.template.empty()
    for part in cut(rows, data):
        case.add_batch(batched, part)
    loaded = sm.from_dict(json.loads(json.dumps(whole.to_dict())))
    assert_same(whole, batched, loaded)
    assert pickle.loads(pickle.dumps(whole)) == whole.copy() == copy.deepcopy(whole) == whole
    assert (whole == case.template) == (not rows)


@over(lambda case: case.merges)
@given(data=st.data())
def test_1_any_order_and_any_sharding_agree(case, data):
    rows = data.draw(case.rows())
    shards = [case.batch(part) for part in cut(data.draw(st.permutations(rows)), data)]
    before = [shard.to_dict() for shard in shards]
    tree = shards[-1] + sum(reversed(shards[:-1]), case.template)
    assert_same(case.one_by_one(rows), sum(shards), tree)
    assert tree.copy().merge(tree) == tree.merge(tree) == case.batch(rows + rows)
    assert [shard.to_dict() for shard in shards] == before


@over(lambda case: not case.forgets)
@given(data=st.data())
def test_2_revert_leaves_no_residue(case, data):
    kept, extra = data.draw(case.rows()), data.draw(case.rows(min_size=1))
    accumulator = case.batch(data.draw(st.permutations(kept + extra)))
    for *values, context in extra:
        accumulator.revert(*values, **context)
    assert_same(case.one_by_one(kept), accumulator)
    assert case.add_batch(accumulator, extra) == case.batch(kept + extra)


@over()
@given(data=st.data())
def test_3_a_call_that_raises_changes_nothing(case, data):
    held, rows = data.draw(case.rows()), data.draw(case.rows(min_size=1))
    accumulator, place = case.batch(held), data.draw(st.integers(0, len(rows) - 1))
    *values, _, context = rows[place]
    bad_weight = data.draw(st.sampled_from([-1, float("nan"), float("inf"), "2", 1e-30, 1e30]))
    for bad in ((*case.bad, 1.0, context), (*values, bad_weight, context)):
        with pytest.raises((TypeError, ValueError), match=f"Row {place}: "):
            case.add_batch(accumulator, [*rows[:place], bad, *rows[place:]])
        for change in (accumulator.update, accumulator.revert):
            with pytest.raises((TypeError, ValueError)):
                change(*bad[:3], **context)
    with pytest.raises(ValueError, match="revert"):
        case.template.empty().revert(*rows[place][:3], **context)
    with pytest.raises(ValueError, match="Cannot merge"):
        accumulator.merge(sm.ConfusionMatrix(labels=["other"]))
    assert_same(case.batch(held), accumulator)


@over()
@given(data=st.data())
def test_4_reading_changes_nothing(case, data):
    rows, read = data.draw(case.rows(max_size=6)), case.template.empty()
    for *values, context in rows:
        read.update(*values, **context)
        every_reading(read)
        getattr(read, "total", read.to_dict)()
    assert_same(case.one_by_one(rows), read)


@over()
@settings(max_examples=3)
@given(data=st.data())
def test_5_threads_lose_nothing(case, data):
    rows, shared = data.draw(case.rows(min_size=10)), case.template.empty()
    # Threads have no order, so where order matters they all bring the same row.
    rows = rows if case.merges else rows[:1] * 10

    def work(_):
        for _ in range(5):
            case.add_batch(shared, rows)
            for *values, context in rows:
                shared.update(*values, **context)
            sm.from_dict(shared.to_dict())  # Loading refuses a torn state.
        every_reading(shared)

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(usual)
    assert shared == case.batch(rows * 40)
