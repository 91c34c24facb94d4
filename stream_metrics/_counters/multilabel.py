"""Several true and several predicted labels a row."""

from collections.abc import Iterable
from functools import partial
from operator import is_
from typing import Any

import numpy as np

from .._errors import listed
from .._formulas.averages import pooled, undefined_value
from .._formulas.intervals import Interval
from .._formulas.metric import Counts
from .._inputs.batch import Row
from .._inputs.label_sets import LabelSets, label_sets_reader
from .._inputs.labels import NO_ANSWER, Label, declared_labels, required_label
from .._inputs.readers import ABSENT
from .._inputs.weights import check_room
from .._kernels.backend import count_known
from .._kernels.coded import Coded
from .._kernels.fixed_point import LIMIT, ONE, from_units, to_units
from .._state.accumulator import in_order
from .._state.commit import Steps
from .._state.entries import Count, Path
from .._state.saved import Missing, State, whole
from .._state.store import Layout, Store, can_lose
from .class_metrics import ClassMetrics
from .uncertainty import Request

Amount = tuple[int, int]  # rows, and units of weight

_MATCHES, _OUTCOMES = ("wrong", "right"), ("tp", "fp", "fn")
_SETS = set, frozenset, list
_NOTHING_ELSE = ABSENT, None, ABSENT, ABSENT  # a row's score, time, keys and cluster
# A row without an answer is a false positive of NO_ANSWER, and its labels are "unanswered" besides "fn".
_BY_LABEL = {"tp": ("y_true",), "fp": ("y_pred",), "fn": ("y_true",), "unanswered": ("y_true",)}
_LAYOUT = Layout({"wrong": (), "right": (), **_BY_LABEL}, _MATCHES)


class MultilabelConfusion(ClassMetrics, kind="MultilabelConfusion"):
    """Each label's counts against the rest, where a row has a set of true and a set of predicted labels.

    A batch is a sequence of sets or lists, or a 2-D indicator array with its columns in `labels` order.

    Args:
        labels: The labels, in order; any other is then refused. By default they are discovered.
        missing: "raise", or "skip" to leave out rows with a missing value. An empty set is not missing.

    >>> tags = MultilabelConfusion()
    >>> tags.update({"cat", "dog"}, {"cat"})
    >>> tags.update_many([{"dog"}, set()], [{"dog"}, set()])
    >>> tags.recall(average=None), tags.f1(average="micro")
    ({'cat': 1.0, 'dog': 0.5}, 0.8)
    """

    _metric_names = (*ClassMetrics._metric_names, "exact_match", "hamming_loss")
    _default_average = "macro"

    def __init__(self, labels: Iterable[object] | None = None, *, missing: Missing = "raise") -> None:
        labels = None if labels is None else declared_labels(labels)
        self._inputs = dict.fromkeys(
            ["y_true", "y_pred"], label_sets_reader(labels and dict.fromkeys(labels))
        )
        super().__init__(_LAYOUT, labels, missing)

    @property
    def total_weight(self) -> float:
        """The sum of the rows' weights."""
        with self._lock:
            return from_units(self._total()[1])

    def exact_match(self, zero_division: float | None = None) -> float:
        """The share of the rows whose predicted set is the true one (subset accuracy)."""
        with self._lock:
            return _share(self._store.tables["right"].units, self._total()[1], zero_division)

    def hamming_loss(self, zero_division: float | None = None) -> float:
        """The share of wrong decisions, one for each row and each of `labels`. No answer is wrong."""
        with self._lock:
            counts, unanswered = pooled(self._classes()), sum(map(self._unanswered_negatives, self.labels))
        return _share(counts.fp + counts.fn + unanswered, sum(counts), zero_division)

    def __repr__(self) -> str:
        return f"MultilabelConfusion(n={self.n:,}, labels=[{listed(self.labels, 5)}])"

    def _change(self, y_true: Any, y_pred: Any, w: object, sign: int, *others: Any) -> None:
        """Whole sets seldom come again, so a row has no route; but one without a new label needs no plan."""
        if sign > 0 and type(y_true) is type(y_pred) and all(map(is_, others, _NOTHING_ELSE)):
            true, pred, read = y_true, y_pred, self._inputs["y_true"].one
            if isinstance(true, (list, tuple)):  # which may hold indicators
                true, pred = read(true, "y_true"), read(pred, "y_pred")
            is_plain = isinstance(true, _SETS) and isinstance(pred, _SETS)
            if is_plain and count_known(self._store.tables, _cells_for(true, pred), w):
                return
        super()._change(y_true, y_pred, w, sign, *others)

    def _entries(self, y_true: list[Label], y_pred: list[Label]) -> list[Count]:
        cells = _cells_for(y_true, y_pred).items()
        return [Count(name) if name in _MATCHES else Count(name, c) for name, labels in cells for c in labels]

    def _batch_entries(self, y_true: LabelSets, y_pred: LabelSets) -> list[Count]:
        places: dict[Label, int] = {}
        keys, size = [], len(y_true)
        for rows, members in (y_true.entries(), y_pred.entries()):
            codes, labels = members.distinct()
            shared = np.array([places.setdefault(label, len(places)) for label in labels], np.int64)
            keys.append(shared[codes] * size + rows)
        true, pred = keys
        found, invented = np.isin(true, pred, assume_unique=True), ~np.isin(pred, true, assume_unique=True)
        entries, right = [], np.ones(size, bool)
        for name, chosen in zip(_OUTCOMES, (true[found], pred[invented], true[~found]), strict=True):
            label_codes, rows = np.divmod(chosen, size)
            entries.append(Count(name, Coded(label_codes, list(places)), rows=rows))
            right[rows] &= name == "tp"
        if NO_ANSWER in places:
            label_codes, rows = np.divmod(true[y_pred.equals(NO_ANSWER)[true % size]], size)
            entries.append(Count("unanswered", Coded(label_codes, list(places)), rows=rows))
        return [*entries, Count("wrong", rows=~right), Count("right", rows=right)]

    def _clear(self) -> None:
        super()._clear()
        # Every label that is not common has at least the spare true negatives, so revert need not visit it.
        self._common: list[Label] = []
        self._spare: Amount = 0, 0

    def _plan_reset(self) -> Steps:
        return [*super()._plan_reset(), partial(vars(self).update, _spare=(0, 0))]

    def _total(self) -> Amount:
        wrong, right = (self._store.tables[name] for name in _MATCHES)
        return wrong.rows + right.rows, wrong.units + right.units

    def _outcomes(self, label: Label) -> list[Amount]:
        """A label's tp, fp, fn and tn."""
        seen = [self._store.tables[name].cell(label, ()) for name in _OUTCOMES]
        rows, units = self._total()
        return [*seen, (rows - sum([each[0] for each in seen]), units - sum([each[1] for each in seen]))]

    def _keys(self) -> set[Label]:
        return {label for name in _OUTCOMES for label in self._store.tables[name].sample(True, -1)}

    def _seen_labels(self) -> Iterable[Label]:
        return self._keys() - {NO_ANSWER}

    def _against_rest(self, label: Label) -> Counts:
        return Counts(*[units for _, units in self._outcomes(label)])

    def _unanswered_negatives(self, label: Label) -> int:
        tables = self._store.tables
        return tables["fp"].cell(NO_ANSWER, ())[1] - tables["unanswered"].cell(label, ())[1]

    def _whole_interval(self, request: Request, options: dict[str, Any]) -> Interval:
        if request.name != "exact_match":
            average = options.get("average", "macro") if request.name != "hamming_loss" else "the"
            raise ValueError(
                f"There is no interval for {average} {request.name}: the labels of a row are not "
                "independent, and the counts do not say how they go together. Ask for each label with "
                'average=None or pos_label=, or for "exact_match".'
            )
        wrong, right = (self._store.tables[name].units for name in _MATCHES)
        return request.of_share(self.exact_match(), right, wrong)

    def _could_give_back(self, store: Store, path: Path, row: Row) -> bool:
        """The row is also a true negative of every label that it lacks. All are visited only now and then."""
        held, units = self if store is self._store else self._part_of(store, [path]), to_units(row.w)
        if held._spare[0] <= 1 or held._spare[1] <= units:
            spare = held._total()[0] // 2, held._total()[1] // 2
            rows, weight = max(1, spare[0]), max(units, spare[1])
            negatives = {label: held._outcomes(label)[3] for label in held._keys()}
            held._common = [label for label, tn in negatives.items() if tn[0] <= rows or tn[1] <= weight]
            held._spare = spare
        held._spare = held._spare[0] - 1, held._spare[1] - units
        others = set(held._common).difference(*row.values.values())
        return all(can_lose(*held._outcomes(label)[3], units) for label in others)

    def _own_settings(self) -> State:
        return {"labels": self._declared and list(self._declared)}

    def _own_counts(self) -> State:
        labels, tables = sorted(self._keys(), key=lambda c: in_order((c,))), self._store.tables
        columns = {"matches": [tables[name].cell((), ()) for name in _MATCHES]}
        columns |= {
            name: [tables[name].cell(label, ()) for label in labels] for name in _saved_tables(labels)
        }
        rows = {name: [rows for rows, _ in column] for name, column in columns.items()}
        weight = {name: [f"{units:x}" for _, units in column] for name, column in columns.items()}
        return {"labels": labels, "rows": rows, "weight": weight if self._weighted else None}

    def _restore_own(self, counts: State) -> None:
        def column(name: str) -> list[Amount]:
            rows = list(map(whole, counts["rows"][name]))
            if counts["weight"] is None:
                return [(count, count * ONE) for count in rows]
            units = [whole(int(text, 16), 0, LIMIT * ONE) for text in counts["weight"][name]]
            return list(zip(rows, units, strict=True))

        labels = [required_label(label, "a label") for label in counts["labels"]]
        self._check_labels({"y_pred": dict.fromkeys(labels)}, {})
        cells: list[tuple[str, Any, Amount]] = [
            (n, (), a) for n, a in zip(_MATCHES, column("matches"), strict=True)
        ]
        check_room(*map(sum, zip(*column("matches"), strict=True)))
        cells += [
            (name, *cell) for name in _saved_tables(labels) for cell in zip(labels, column(name), strict=True)
        ]
        for name, key, amount in cells:
            if min(amount) > 0:
                self._store.tables[name].add(key, (), *amount)
        amounts = [*(amount for _, _, amount in cells), *(self._outcomes(label)[3] for label in labels)]
        if any(amount != (0, 0) and min(amount) <= 0 for amount in amounts):
            raise ValueError("its counts do not fit its rows")


def _share(part: int, total: int, zero_division: float | None) -> float:
    undefined = undefined_value(zero_division)
    return part / total if total else undefined


def _cells_for(y_true: Iterable[Label], y_pred: Iterable[Label]) -> dict[str, Iterable[Any]]:
    """The labels under which a row counts in each table."""
    true, pred = set(y_true), set(y_pred)
    cells: dict[str, Iterable[Any]] = {"tp": true & pred, "fp": pred - true, "fn": true - pred}
    cells[_MATCHES[true == pred]] = [()]
    return cells | {"unanswered": true} if NO_ANSWER in pred else cells


def _saved_tables(labels: list[Label]) -> Iterable[str]:
    return _BY_LABEL if NO_ANSWER in labels else _OUTCOMES
