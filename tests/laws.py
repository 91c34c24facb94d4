"""What the law suite needs to know of an accumulator, and the rows that it is fed."""

from dataclasses import dataclass, field
from functools import cache
from inspect import signature
from uuid import UUID

from hypothesis import strategies as st

import stream_metrics as sm
from stream_metrics._inputs.readers import ABSENT
from stream_metrics._state.census import Census
from stream_metrics._state.seam import describe

NOON = 1_714_564_800

NUMBERS = st.sampled_from([0, 1, 1, True, False, 1.0, 2, 5, -1, 40, 2**70])
WORDS = st.sampled_from(["a", "b", "b", "", "é", "1"])
BINARY = st.sampled_from([0, 1, True, False])
WEIGHTS = st.one_of(st.just(1.0), st.sampled_from([0, 2, 0.1, 0.3]), st.floats(1e-9, 1e12))
TIMES = st.integers(NOON, NOON + 6 * 3600)
KEYS = st.sampled_from(["FR", "DE", 7, None])
CLUSTERS = st.sampled_from([1, 1.0, "1", -2, "Ann", "Bo", 2**70, UUID(int=5)])


@dataclass
class Case:
    template: sm.Accumulator
    y_true: st.SearchStrategy
    y_pred: st.SearchStrategy
    # A (y_true, y_pred) that the accumulator must refuse.
    bad: tuple = (0.73, 0.73)
    # Revert cannot bring back a window's old rows or a coarse histogram's resolution.
    forgets: bool = False
    merges: bool = True
    # For an accumulator that takes a score beside its predicted label.
    score: st.SearchStrategy | None = None
    context: dict = field(init=False)

    def __post_init__(self):
        shape = describe(self.template)
        self.context = {"at": TIMES} if shape.timed else {}
        if self.score is not None:
            self.context["score"] = self.score
        if "cluster" in shape.columns:
            self.context["cluster"] = CLUSTERS
        if names := shape.slice_names:
            self.context["by"] = st.fixed_dictionaries(dict.fromkeys(names, KEYS))

    def rows(self, **sizes):
        def of(weights):
            row = st.tuples(self.y_true, self.y_pred, weights, st.fixed_dictionaries(self.context))
            return st.lists(row, **{"max_size": 30} | sizes)

        return of(st.just(1.0)) | of(WEIGHTS)

    def one_by_one(self, rows):
        made = self.template.empty()
        for *values, context in rows:
            made.update(*values, **context)
        return made

    def add_batch(self, accumulator, rows):
        y_true, y_pred, weights, contexts = ([row[i] for row in rows] for i in range(4))
        context = {name: [c[name] for c in contexts] for name in self.context if name != "by"}
        if "y_true" not in describe(accumulator).columns:
            y_true = ABSENT
        if models := getattr(innermost(self.template.pooled()), "models", None):
            y_pred = {model: [by_model[model] for by_model in y_pred] for model in models}
        if "by" in self.context:
            context["by"] = {
                name: [c["by"][name] for c in contexts] for name in describe(accumulator).slice_names
            }
        accumulator.update_many(y_true, y_pred, None if set(weights) <= {1} else weights, **context)
        return accumulator

    def batch(self, rows):
        return self.add_batch(self.template.empty(), rows)


def innermost(leaf):
    return leaf.total() if isinstance(leaf, sm.Clustered) else leaf


def every_reading(accumulator):
    """Each metric of each innermost accumulator, as text that shows every bit."""
    readings = [accumulator.n, accumulator.skipped, repr(accumulator)]
    parts = Census(accumulator).split()
    for index, place in enumerate(zip(parts.keys, parts.starts, strict=True)):
        leaf = innermost(parts.reading(index).leaf)
        for name, options in requests(leaf):
            try:
                readings.append((place, name, leaf.get(name, **options)))
            except ValueError as error:
                # Only the rows can be a reason to refuse: no label is the positive one, or they are logits.
                if getattr(error, "argument", None) != "pos_label" and "needs probabilities" not in str(
                    error
                ):
                    raise
                readings.append((place, name, "refused"))
        if not leaf._metric_names:
            readings.append((place, leaf._readings(leaf).values(leaf._readings(leaf).names())))
    return repr(readings)


NEEDS = {"beta": 2, "fp": 1, "fn": 3, "specificity": 0.6, "sensitivity": 0.6}


def requests(leaf):
    """Every metric, with what it needs, and with each average that it takes."""
    halves = [leaf.matrix, leaf.scores] if isinstance(leaf, sm.Evaluation) else [leaf]
    for half in halves:
        for name in half._metric_names:
            takes = parameters_of(type(half), name)
            needs = {key: value for key, value in NEEDS.items() if key in takes}
            yield name, needs
            if "average" in takes:
                yield from ((name, needs | {"average": average}) for average in ("macro", "weighted", None))


@cache
def parameters_of(kind, name):
    return signature(getattr(kind, name)).parameters
