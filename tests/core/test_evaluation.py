"""One Evaluation: its rows without a score, and the pairs of wrapped halves that old files hold."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import stream_metrics as sm
from stream_metrics._state.respelling import with_text_labels

FIXTURES = Path(__file__).parent.parent / "fixtures"
BOTH = sm.Evaluation(sm.ConfusionMatrix(unanswered="?"))


@pytest.mark.parametrize("wrap", [lambda leaf: leaf.empty(), lambda leaf: sm.Rolling(leaf, 9)])
def test_only_a_row_without_an_answer_may_lack_its_score(wrap):
    rows = [(1, 1, 0.9), (1, "?", None), (0, "?", np.nan), (1, "?", 0.7), (1, "?", None), (0, 0, 0.1)]
    by_row, batch = wrap(BOTH), wrap(BOTH)
    for y_true, y_pred, score in rows:
        by_row.update(y_true, y_pred, score=score)
    y_true, y_pred, score = zip(*rows, strict=True)
    batch.update_many(y_true, y_pred, score=score)
    assert by_row == batch == sm.from_dict(batch.to_dict())
    assert (batch.n, batch.pooled().scores.n, batch.pooled().get("recall")) == (6, 3, 0.25)
    with pytest.raises(ValueError, match=r"Row 2.*score"):
        batch.update_many([1, 1, 1], ["?", 1, 0], score=[None, 0.5, None])
    with pytest.raises(ValueError, match="score"):
        batch.update(1, 1, score=None)
    with pytest.raises(ValueError, match="score"):
        batch.update(1, "?", score=np.inf)
    assert by_row == batch
    batch.revert(1, "?", score=None)
    assert (batch.n, batch.pooled().scores.n) == (5, 3)


@pytest.mark.parametrize("form", ["json", "pickle"])
def test_a_stored_pair_loads_as_one_evaluation_or_as_its_halves(form):
    stored = (FIXTURES / f"wrapped_halves_v1.{form}").read_bytes()
    pairs = (
        pickle.loads(stored)
        if form == "pickle"
        else {k: sm.from_dict(v) for k, v in json.loads(stored).items()}
    )
    expected = sm.TimeWindow(sm.Sliced(BOTH, by="k"), span="2h", step="1h")
    expected.update_many([1, 0, 1], [1, 1, 0], score=[0.9, 0.6, 0.3], at=[0, 3600, 7200], by=list("aab"))
    alike, unlike = pairs["alike"], pairs["unlike"]
    assert (alike.n, alike.expired, alike.pooled().scores) == (3, 1, expected.pooled().scores)
    assert (alike + expected).total()["b"].matrix.counts().fn == 2 and alike.total()["c"].scores.n == 0
    assert (unlike["matrix"].pooled(), unlike["scores"].n) == (alike.pooled().matrix, 4)


def test_an_option_that_a_metric_lacks_is_named():
    with pytest.raises(ValueError, match=r"'f1'.*'beta'.*takes 'average'"):
        BOTH.get("f1", beta=2)
    with pytest.raises(ValueError, match=r"'fbeta'.*'beta'"):
        BOTH.get("fbeta")


def test_how_no_answer_is_spelt_makes_no_other_state():
    marked, numbered = sm.Sliced(BOTH, "k"), sm.Sliced(sm.Evaluation(sm.ConfusionMatrix(unanswered=-1)), "k")
    marked.update_many([1, 0], ["?", 0], score=[None, 0.5], by="a")
    numbered.update_many([1, 0], [-1, 0], score=[None, 0.5], by="a")
    total = sm.Sliced(sm.Evaluation(), "k") + marked + numbered
    assert marked == numbered != total and total["a"].matrix.counts().fn == 2 and total["a"].labels == [0, 1]


def test_several_labels_a_row_with_a_score_for_each():
    both = sm.Evaluation(sm.MultilabelConfusion(["a", "b"]), sm.MultilabelScores(["a", "b"]))
    truths, answers, scores = [{"a"}, {"b"}], [{"a"}, {"a"}], [[0.9, 0.1], [0.6, 0.4]]
    both.update_many(truths, answers, score=scores)
    for row in zip(truths, answers, scores, strict=True):
        both.update(*row[:2], score=row[2])
    assert (both.n, both.get("exact_match"), both.get("macro_roc_auc")) == (4, 0.5, 1)


def test_labels_become_text_and_nothing_else_does():
    def counted(label):
        state = sm.Sliced(sm.Clustered(sm.Evaluation(sm.ConfusionMatrix(pos_label=label(2)))), "k")
        labels = [label(2), label(10)]
        state.update_many(labels, labels[::-1], score=[0.5, 0.1], by=[2, 3], cluster=[2, 10])
        return state

    assert with_text_labels(counted(int)) == counted(str)


def test_a_class_in_one_shard_is_not_taken_for_anothers_missing_answer():
    marked, plain = sm.ConfusionMatrix(unanswered="?"), sm.ConfusionMatrix()
    for shard in (marked, plain):
        shard.update("a", "?")
    assert marked != plain
    for one, other in ((marked, plain), (plain, marked)):
        with pytest.raises(ValueError, match="no answer in one"):
            one.merge(other)
