"""Several true and several predicted labels a row."""

from collections.abc import Iterable
from typing import Any, Self

from .._errors import listed
from .._formulas.averages import pooled, undefined_value
from .._formulas.intervals import Interval
from .._formulas.metric import Counts, Metric
from .._inputs.batch import Batch
from .._inputs.label_sets import as_label_set, read_label_sets
from .._inputs.labels import Label, required_label
from .._inputs.weights import check_room
from .._kernels.fixed_point import LIMIT, ONE, from_units, to_units
from .._state.leaf import can_lose, check_revertible
from .._state.saved import Missing, State, whole
from .class_metrics import ClassMetrics
from .outcomes import Outcomes, Tally, batch_outcomes, row_outcomes
from .uncertainty import Request

_NOTHING: list[Tally] = [(0, 0)] * 3
_SAVED_OUTCOMES = "tp", "fp", "fn"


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

    def __init__(self, labels: Iterable[Any] | None = None, *, missing: Missing = "raise") -> None:
        super().__init__(labels, missing)

    @property
    def total_weight(self) -> float:
        """The sum of the rows' weights."""
        return from_units(self._total[1])

    def exact_match(self, zero_division: float | None = None) -> float:
        """The share of the rows whose predicted set is the true one (subset accuracy)."""
        with self._lock:
            return _share(self._matches[True][1], self._total[1], zero_division)

    def hamming_loss(self, zero_division: float | None = None) -> float:
        """The share of wrong decisions, one for each row and each of `labels`."""
        counts = pooled(self._classes())
        return _share(counts.fp + counts.fn, sum(counts), zero_division)

    def __repr__(self) -> str:
        return f"MultilabelConfusion(n={self.n:,}, labels=[{listed(self.labels, 5)}])"

    def _clear(self) -> None:
        super()._clear()
        self._total: Tally = 0, 0
        self._matches = _NOTHING[:2]
        self._tallies: dict[Label, list[Tally]] = {}
        # Every label that is not common has at least the spare true negatives, so revert need not visit it.
        self._common: list[Label] = []
        self._spare: Tally = 0, 0

    @property
    def _weighed_rows(self) -> int:
        return self._total[0]

    @property
    def _weighted(self) -> bool:
        with self._lock:
            groups = self._matches, *self._tallies.values()
            return any(units != rows * ONE for tallies in groups for rows, units in tallies)

    def _seen_labels(self) -> Iterable[Label]:
        return self._tallies

    def _against_rest(self, label: Label) -> Counts:
        (_, tp), (_, fp), (_, fn) = self._tallies.get(label, _NOTHING)
        return Counts(tp, fp, fn, self._total[1] - tp - fp - fn)

    def _negatives(self, label: Label) -> Tally:
        rows = self._total[0] - sum(rows for rows, _ in self._tallies.get(label, ()))
        return rows, self._against_rest(label).tn

    def _average_interval(
        self, request: Request, metric: Metric, average: str, zero_division: float | None
    ) -> Interval:
        raise _dependent(f"{average} {request.name}")

    def _whole_interval(self, request: Request, options: dict[str, Any]) -> Interval:
        if request.name != "exact_match":
            raise _dependent(request.name)
        return request.of_share(self.exact_match(), self._matches[True][1], self._matches[False][1], float)

    def _read_row(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        return as_label_set(y_true, "y_true", self._declared), as_label_set(y_pred, "y_pred", self._declared)

    def _read_columns(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        declared = self._declared
        return read_label_sets(y_true, "y_true", declared), read_label_sets(y_pred, "y_pred", declared)

    def _count_row(self, y_true: list[Label], y_pred: list[Label], weight: float, sign: int) -> None:
        units, labels = to_units(weight), y_true + y_pred
        outcomes = row_outcomes(y_true, y_pred, (sign, sign * units))
        if sign < 0:
            losers = [self._tallies.get(label, _NOTHING)[outcome] for label, outcome, _ in outcomes.cells]
            losers += [self._matches[y_true == y_pred], *self._negatives_at_risk(set(labels), units)]
            check_revertible(all(can_lose(*tally, units) for tally in losers), y_true, y_pred, weight)
            self._spare = _plus(self._spare, (-1, -units))
        elif labels:
            admit = self._label_rule(labels[0])
            for label in labels:
                admit(label)
        self._add(outcomes)

    def _negatives_at_risk(self, in_row: set[Label], units: int) -> list[Tally]:
        """The true negatives that could run out with this row. All labels are visited only now and then."""
        if self._spare[0] <= 1 or self._spare[1] <= units:
            self._spare = self._total[0] // 2, self._total[1] // 2
            rows, weight = max(1, self._spare[0]), max(units, self._spare[1])
            negatives = {label: self._negatives(label) for label in self._tallies}
            self._common = [label for label, tn in negatives.items() if tn[0] <= rows or tn[1] <= weight]
        return [self._negatives(label) for label in self._common if label not in in_row]

    def _count_batch(self, batch: Batch) -> None:
        outcomes = batch_outcomes(batch)
        if labels := list(dict.fromkeys(label for label, _, _ in outcomes.cells)):
            batch.check_labels(labels, self._label_rule(labels[0]))
        self._add(outcomes)

    def _check_absorb(self, other: Self) -> None:
        super()._check_absorb(other)
        check_room(*_plus(self._total, other._total))

    def _absorb(self, other: Self) -> None:
        cells = [(label, *cell) for label, tallies in other._tallies.items() for cell in enumerate(tallies)]
        self._add(Outcomes(other._matches, cells))
        super()._absorb(other)

    def _add(self, outcomes: Outcomes) -> None:
        matches = list(map(_plus, self._matches, outcomes.matches))
        check_room(*(total := _plus(*matches)))
        self._matches, self._total = matches, total
        for label, outcome, tally in outcomes.cells:
            tallies = self._tallies.setdefault(label, _NOTHING.copy())
            tallies[outcome] = _plus(tallies[outcome], tally)
            if tallies == _NOTHING:
                del self._tallies[label]

    def _settings(self) -> State:
        return {"labels": self._declared and list(self._declared)}

    def _counts(self) -> State:
        with self._lock:
            labels = sorted(self._tallies)
            columns = {"matches": self._matches}
            for outcome, name in enumerate(_SAVED_OUTCOMES):
                columns[name] = [self._tallies[label][outcome] for label in labels]
            counts, weighted = super()._counts(), self._weighted
        rows = {name: [rows for rows, _ in column] for name, column in columns.items()}
        weight = {name: [f"{units:x}" for _, units in column] for name, column in columns.items()}
        return counts | {"labels": labels, "rows": rows, "weight": weight if weighted else None}

    def _restore(self, counts: State) -> None:
        def column(name: str) -> list[Tally]:
            rows = list(map(whole, counts["rows"][name]))
            if counts["weight"] is None:
                return [(count, count * ONE) for count in rows]
            units = [whole(int(text, 16), 0, LIMIT * ONE) for text in counts["weight"][name]]
            return list(zip(rows, units, strict=True))

        labels = [required_label(label, "a label") for label in counts["labels"]]
        cells = [
            (label, outcome, tally)
            for outcome, name in enumerate(_SAVED_OUTCOMES)
            for label, tally in zip(labels, column(name), strict=True)
        ]
        wrong, right = column("matches")
        self._add(Outcomes([wrong, right], cells))
        for label in labels:
            self._label_rule(labels[0])(label)
        tallies = wrong, right, *(tally for _, _, tally in cells), *map(self._negatives, labels)
        if any(tally != (0, 0) and min(tally) <= 0 for tally in tallies):
            raise ValueError("its counts do not fit its rows")
        super()._restore(counts)


def _plus(one: Tally, other: Tally) -> Tally:
    return one[0] + other[0], one[1] + other[1]


def _share(part: int, total: int, zero_division: float | None) -> float:
    undefined = undefined_value(zero_division)
    return part / total if total else undefined


def _dependent(name: str) -> ValueError:
    return ValueError(
        f"There is no interval for {name}: the labels of a row are not independent, and the counts do not "
        'say how they go together. Ask for each label with average=None or pos_label=, or for "exact_match".'
    )
