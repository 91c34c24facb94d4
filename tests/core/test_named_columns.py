"""A frame with a column for each class is read by name, by position, or not at all."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

import stream_metrics as sm


def auc(labels, probabilities):
    scores = sm.MulticlassScores(labels)
    scores.update_many(labels, probabilities)
    return scores.roc_auc()


def matches(labels, indicators):
    tags = sm.MultilabelConfusion(labels)
    tags.update_many(indicators, [{label} for label in labels])
    return tags.exact_match()


def accuracy(labels, counts):
    return sm.ConfusionMatrix.from_matrix(counts.set_axis(labels), labels).accuracy()


@pytest.mark.parametrize("read", [auc, matches, accuracy])
class TestEveryReader:
    @pytest.mark.parametrize(
        "labels, names",
        [([0, 1], [1, 0]), ([0, 1], [True, False]), ([0, 1], [1.0, 0.0]), ([0, 1], ["1", "0"]), ("ab", "ba")],
    )
    def test_by_name(self, read, labels, names):
        assert read(list(labels), pd.DataFrame(1 - np.eye(2), columns=list(names))) == 1

    @pytest.mark.parametrize("labels, names", [([1, 2], None), (["a", "b"], ["p_a", "p_b"])])
    def test_by_position(self, read, labels, names):
        assert read(labels, pd.DataFrame(np.eye(2), columns=names)) == 1

    @pytest.mark.parametrize(
        "labels, names", [([1, 0], None), (["a", "b"], ["b", "A"]), (["a", "b"], ["a", "a"])]
    )
    def test_refused(self, read, labels, names):
        with pytest.raises(ValueError, match="name or order"):
            read(labels, pd.DataFrame(np.eye(2), columns=names))


def test_named_rows_of_probabilities():
    assert auc([0, 1], [pd.Series({1: 0.1, 0: 0.9}), pd.Series({1: 0.9, 0: 0.1})]) == 1
    assert auc(["cat", "dog"], pl.Series([{"dog": 0.1, "cat": 0.9}, {"dog": 0.9, "cat": 0.1}])) == 1


@pytest.mark.parametrize("labels", [None, ["spam", "ham"]])
def test_a_crosstab(labels):
    cm = sm.ConfusionMatrix.from_matrix(
        pd.crosstab(np.array(["spam", "spam", "ham"]), np.array(["spam", "ham", "ham"])), labels
    )
    assert (cm["spam", "ham"], cm["ham", "spam"]) == (1, 0)


def test_labels_are_never_taken_for_indicators_nor_the_reverse():
    with pytest.raises(ValueError, match="indicators or labels"):
        sm.MultilabelConfusion([0, 1]).update(np.array([1, 0]), np.array([0, 1]))
    with pytest.raises(ValueError, match="declared"):
        sm.Rolling(sm.MultilabelConfusion(["a", "b"]), 5).update({0, 1}, {"b"})


@pytest.mark.parametrize("margins", [False, True])
@pytest.mark.parametrize("pred", ["aabbc", "aabbb", "abcdd", "aabbd"])
def test_a_crosstab_with_margins_or_without_some_class(pred, margins):
    truth, pred, expected = np.array([*"aabbc"]), np.array([*pred]), sm.ConfusionMatrix()
    expected.update_many(truth, pred)
    cm = sm.ConfusionMatrix.from_matrix(pd.crosstab(truth, pred, margins=margins))
    assert cm.labels == expected.labels and cm.to_numpy().tolist() == expected.to_numpy().tolist()


def test_margins_of_another_name_are_warned_of():
    truth = np.array([*"aab"])
    with pytest.warns(UserWarning, match="totals"):
        sm.ConfusionMatrix.from_matrix(pd.crosstab(truth, truth, margins=True, margins_name="Gesamt"))


def test_a_crosstab_of_shifted_numbers_is_not_read_by_position():
    assert sm.ConfusionMatrix.from_matrix(pd.crosstab(np.array([1, 2]), np.array([0, 1]))).accuracy() == 0


def test_totals_on_one_side_and_default_numbers_are_no_classes():
    table = pd.crosstab(np.array([*"aabb"]), np.array([*"abbb"]))
    with pytest.raises(ValueError, match="shape"):
        sm.ConfusionMatrix.from_matrix(table.assign(Total=table.sum(axis=1)))
    numbered = pd.DataFrame([[5, 1], [2, 7]], index=pd.Index([1, 2], name="t")).rename_axis(columns="p")
    assert sm.ConfusionMatrix.from_matrix(numbered).accuracy() == 12 / 15


def pivot(truth, pred):
    rows = pl.DataFrame({"y": truth, "p": pred, "one": 1})
    return rows.group_by("y", "p", maintain_order=True).len().pivot("p", index="y", values="len")


@pytest.mark.parametrize("frame", [lambda f: f, pl.DataFrame.to_arrow, pl.DataFrame.to_pandas])
@pytest.mark.parametrize("spelt", [int, float, "abcd".__getitem__, bool])
@pytest.mark.parametrize(
    "truth, pred", [("11002", "10022"), ("1100", "1111"), ("1100", "3120"), ("11", "00"), ("1100", "0011")]
)
def test_a_pivot_whose_first_column_names_its_rows(truth, pred, spelt, frame):
    truth, pred = ([spelt(int(label)) for label in labels] for labels in (truth, pred))
    cm, expected = sm.ConfusionMatrix.from_matrix(frame(pivot(truth, pred))), sm.ConfusionMatrix()
    expected.update_many(truth, pred)
    assert sorted(cm.labels) == expected.labels and cm.n == expected.n
    assert all(cm[pair] == expected[pair] for pair in zip(truth, pred, strict=True))


def test_labels_that_rename_a_pivots_rows_rename_its_columns_alike():
    cm = sm.ConfusionMatrix.from_matrix(
        pl.DataFrame({"y": [1, 0], "0": [1, 7], "1": [2, 0]}), ["ill", "well"]
    )
    assert (cm.accuracy(), cm["ill", "well"]) == (0.9, 1)


def test_a_pivots_null_predictions_are_no_answers():
    cm = sm.ConfusionMatrix.from_matrix(pivot([1, 1, 0, 0], [1, None, 0, 0]))
    assert (cm.labels, cm.accuracy(), cm.precision()) == ([0, 1], 0.75, 1)


def test_a_crosstab_that_went_through_a_file():
    saved = pd.crosstab(np.array([*"aabb"]), np.array([*"abbb"]), margins=True).to_csv()
    assert sm.ConfusionMatrix.from_matrix(pd.read_csv(io.StringIO(saved))).accuracy() == 0.75
    prefixed = pl.DataFrame({"truth": [1, 0], "pred_0": [1, 7], "pred_1": [2, 0]})
    assert sm.ConfusionMatrix.from_matrix(prefixed).accuracy() == 0.9


def test_a_crosstab_of_0_and_1_that_has_lost_its_rows_names_is_refused():
    table = pd.crosstab(pd.Series([1, 1, 0], name="y"), pd.Series([1, 1, 0], name="p"))
    with pytest.raises(ValueError, match="but not its rows"):
        sm.ConfusionMatrix.from_matrix(table[::-1].reset_index(drop=True))


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
def test_rows_without_names_need_labels(frame):
    counts = frame({"1": [10, 870], "2": [90, 30]})
    with pytest.raises(ValueError, match="not its rows"):
        sm.ConfusionMatrix.from_matrix(counts)
    assert sm.ConfusionMatrix.from_matrix(counts, [2, 1]).accuracy() == 0.96
    assert sm.ConfusionMatrix.from_matrix(frame(np.array([[1, 0], [1, 2]]))).accuracy() == 0.75


@pytest.mark.parametrize("labels", [[0, 1], ["a", "b"]])
def test_pairs_with_their_counts_are_no_matrix(labels):
    with pytest.raises(ValueError):
        sm.ConfusionMatrix.from_matrix(pl.DataFrame({"y": labels, "p": labels, "len": [5, 7]}))
    with pytest.raises(ValueError, match="declared"):
        sm.ConfusionMatrix.from_matrix(pivot(labels, labels[:1] * 2), labels[:1])
