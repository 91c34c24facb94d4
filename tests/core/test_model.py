"""Any sequence of operations leaves what a plain list of rows, summed in exact fractions, says."""

import tempfile
from collections import Counter
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import stream_metrics as sm

LABEL = st.integers(-1, 3) | st.integers(30, 34)
# From 2**-12 up, a float is a whole number of the fixed-point unit, so the model can be exact.
ROW = st.tuples(LABEL, LABEL, st.sampled_from([1.0, 1.0, 0.0, 0.1]) | st.floats(2**-12, 1e12))
ROWS = st.lists(ROW, min_size=1, max_size=25)


class Model(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.cm, self.rows = sm.ConfusionMatrix(), []

    @rule(row=ROW)
    def update(self, row):
        self.cm.update(*row)
        self.rows.append(row)

    @rule(rows=ROWS, apart=st.booleans())
    def batch_or_merge(self, rows, apart):
        target = self.cm.empty() if apart else self.cm
        target.update_many(*zip(*rows, strict=True))
        if apart:
            self.cm += target
        self.rows += rows

    @precondition(lambda self: self.rows)
    @rule(data=st.data())
    def revert(self, data):
        for _ in range(data.draw(st.integers(1, len(self.rows)))):
            self.cm.revert(*self.rows.pop(data.draw(st.integers(0, len(self.rows) - 1))))

    @rule(row=ROW)
    def revert_what_was_never_counted(self, row):
        if row[2] and not any(held[:2] == row[:2] and held[2] for held in self.rows):
            with pytest.raises(ValueError, match="below zero"):
                self.cm.revert(*row)

    @rule()
    def save_and_load(self):
        with tempfile.TemporaryDirectory() as folder:
            sm.save(self.cm, Path(folder, "state.json"))
            self.cm = sm.load(Path(folder, "state.json"))

    @invariant()
    def agrees(self):
        cells = Counter()
        for true, pred, weight in self.rows:
            cells[true, pred] += Fraction(weight)
        labels, total = sorted({label for pair in +cells for label in pair}), cells.total()
        assert (self.cm.n, self.cm.labels, self.cm.total_weight) == (len(self.rows), labels, float(total))
        assert self.cm.to_numpy().tolist() == [[float(cells[t, p]) for p in labels] for t in labels]
        if total:
            f1 = [2 * cells[c, c] / sum(cells[c, o] + cells[o, c] for o in labels) for c in labels]
            assert self.cm.f1(average="macro") == pytest.approx(float(sum(f1) / len(f1)), rel=1e-14)
            assert self.cm.accuracy() == pytest.approx(
                float(sum(cells[c, c] for c in labels) / total), rel=1e-14
            )


TestModel = Model.TestCase
