"""The predictions and the scores of the same rows, kept as one state."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any, Generic, Self

from .._errors import Doubt, quoted, warn
from .._formulas.intervals import Interval
from .._formulas.metric import split_name
from .._inputs.labels import Label
from .._inputs.readers import ABSENT
from .._kernels.backend import Guard
from .._state.accumulator import Accumulator, Place
from .._state.commit import Steps
from .._state.entries import Count, Entry
from .._state.leaf import Leaf
from .._state.mergeable import Checks
from .._state.packing import Packer, Unpacker
from .._state.saved import Missing, State, from_dict
from .._state.store import SKIPPED, WEIGHTLESS, Layout, Store
from .matrix import ConfusionMatrix
from .multiclass import MulticlassScores
from .readings import EvaluationReadings
from .scores import ScoreHistogram

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    M = TypeVar("M", bound=Accumulator, default=ConfusionMatrix)
    S = TypeVar("S", bound=Accumulator, default=ScoreHistogram)
else:
    from typing import TypeVar

    M, S = TypeVar("M"), TypeVar("S")

# What the joint store calls the tables that the scores have under the same names as the matrix.
_OF_SCORES = {name: f"{name}_scores" for name in (SKIPPED, WEIGHTLESS)}


class Evaluation(Leaf, Generic[M, S], kind="Evaluation"):
    """A confusion matrix and the scores of the same rows. A row counts in both halves, or in neither.

    It holds the two accumulators that it is given, not copies, as `matrix` and `scores`. If they are
    wrapped, it is just a pair that merges, saves and reports as one, and each half is updated by itself.

    Args:
        matrix: By default a ConfusionMatrix with the positive label of `scores`.
        scores: A MulticlassScores, or a ScoreHistogram, by default with the matrix's positive label.

    >>> both = Evaluation()
    >>> both.update_many([1, 1, 0], [1, 0, 0], score=[0.9, 0.4, 0.1])
    >>> both.get("recall"), both.get("roc_auc")
    (0.5, 1.0)
    """

    _metric_names = (
        ConfusionMatrix._metric_names + ScoreHistogram._metric_names + MulticlassScores._metric_names
    )
    _readings = EvaluationReadings
    _uncounted = {name: [Count(name), Count(other)] for name, other in _OF_SCORES.items()}  # noqa: RUF012

    def __init__(self, matrix: M | None = None, scores: S | None = None) -> None:
        for half, kinds in ((matrix, (ConfusionMatrix,)), (scores, (ScoreHistogram, MulticlassScores))):
            if half is not None and not (isinstance(half, Accumulator) and isinstance(half._leaf, kinds)):
                wanted = " or a ".join(kind._kind for kind in kinds)
                raise TypeError(
                    f"An Evaluation needs a {wanted}, bare or wrapped, in place of {quoted(half)}."
                )
        like = next((half._leaf for half in (matrix, scores) if half is not None), ConfusionMatrix())
        shared: Any = {name: like._arguments().get(name) for name in ("pos_label", "missing", "ignore")}
        self._join(
            ConfusionMatrix(**shared) if matrix is None else matrix,
            ScoreHistogram(**shared) if scores is None else scores,
        )

    @property
    def matrix(self) -> M:
        """The half that counts the predicted labels."""
        return self._halves["matrix"]  # type: ignore[return-value]

    @matrix.setter
    def matrix(self, matrix: M) -> None:
        self._join(matrix, self.scores)

    @property
    def scores(self) -> S:
        """The half that counts the scores."""
        return self._halves["scores"]  # type: ignore[return-value]

    @scores.setter
    def scores(self, scores: S) -> None:
        self._join(self.matrix, scores)

    @property
    def n(self) -> int:
        """The rows counted."""
        return self.matrix.n

    @property
    def skipped(self) -> int:
        """The rows left out for a missing or an ignored label."""
        return self.matrix.skipped

    @property
    def labels(self) -> list[Label]:
        """The classes of the matrix."""
        return list(self._half_with("accuracy").labels)

    def get(self, name: str, **options: Any) -> Any:
        """A metric of either half, by any of its names."""
        if split_name(name)[0] not in self._metric_names:
            return super().get(name)
        return self._half_with(name).get(name, **options)

    def interval(self, name: str, level: float = 0.95, method: str | None = None, **options: Any) -> Interval:
        """A confidence interval for a metric of either half; see `ConfusionMatrix.interval`."""
        if not hasattr(half := self._half_with(name), "interval"):
            raise ValueError(f"The {half._kind} has no interval for {quoted(name)}; read its value with get.")
        found: Interval = half.interval(name, level, method, **options)
        return found

    def __repr__(self) -> str:
        return f"Evaluation({self.matrix!r}, {self.scores!r})"

    def _join(self, matrix: Accumulator, scores: Accumulator) -> None:
        self._halves = {"matrix": matrix, "scores": scores}
        one, other = matrix._leaf, scores._leaf
        self._is_pair = one is not matrix or other is not scores
        self._slice_names, self._timed, self._zone = matrix._slice_names, matrix._timed, matrix._zone
        self._inputs = {**one._inputs, "score": other._inputs["score"]}
        self._metric_names = one._metric_names + other._metric_names
        self._missing, self._ignored = one._missing, one._ignored | other._ignored
        self._pos_label, self._unanswered = one._settings()["pos_label"], one._unanswered
        self._positive = other._positive
        self._is_routable = other._is_routable and not self._is_pair
        theirs = {_OF_SCORES.get(name, name): name for name in other._layout.tables}
        self._layout = Layout(
            {**one._layout.tables, **{name: other._layout.tables[own] for name, own in theirs.items()}},
            one._layout.rows,
            other._layout.histograms,
            one._layout.unweighed.union(theirs),
        )
        self._lock = Guard(matrix._lock, scores._lock)
        self._routes = self._new_routes()
        # One store over the very tables of both halves, so that a change to both is one change.
        self._store = Store(self._layout._replace(tables={}), self._lock)
        self._store.layout, self._store.histograms = self._layout, other._store.histograms
        self._store.tables = one._store.tables | {
            name: other._store.tables[own] for name, own in theirs.items()
        }

    def _clear(self) -> None:
        self._join(self.matrix.empty(), self.scores.empty())

    def _half_with(self, name: str) -> Any:
        half = self.scores if split_name(name)[0] in self.scores._leaf._metric_names else self.matrix
        is_default = getattr(half._leaf, "_pos_label", ABSENT) is None
        if half is self.scores and is_default and self._pos_label not in (None, self._positive):
            cause = f"The matrix's positive label is {quoted(self._pos_label)}, but the scores are read for 1"
            warn(Doubt(cause, "give the ScoreHistogram its pos_label too", "pos_label"))
        return half if half is half._leaf else half._pooled()

    def _entries(self, y_true: Any, y_pred: Any, score: Any) -> list[Entry]:
        return [*self.matrix._leaf._entries(y_true, y_pred), *self.scores._leaf._entries(y_true, score)]

    def _batch_entries(self, y_true: Any, y_pred: Any, score: Any) -> Iterator[Entry]:
        yield from self.matrix._leaf._entries(y_true, y_pred)
        yield from self.scores._leaf._batch_entries(y_true=y_true, score=score)

    def _check_label(self, column: str, label: Label, held: Collection[Label]) -> None:
        for half in self._halves.values():
            if column in half._leaf._inputs:
                half._leaf._check_label(column, label, held)

    def _check_given(self, at: bool, by: bool) -> None:
        self._check_whole()
        super()._check_given(at, by)

    def _as_template(self) -> Self:
        self._check_whole()
        return self.empty()

    def _members(self) -> list[Accumulator]:
        return list(self._halves.values()) if self._is_pair else [self]

    def _check_whole(self) -> None:
        if self._is_pair:
            raise TypeError(
                "An Evaluation of wrapped halves takes no rows itself; update its matrix and its scores, or "
                "put the wrappers around it, as in Sliced(Evaluation(), by=...)."
            )

    @property
    def _leaf(self) -> Leaf:
        return Evaluation(self.matrix._leaf.empty(), self.scores._leaf.empty()) if self._is_pair else self

    def _leaves(self, *, slices: bool = True, steps: bool = True) -> Iterator[tuple[Place, Leaf]]:
        found: dict[Any, dict[str, Any]] = {}
        for name, half in self._halves.items():
            for (by, start), leaf in half._leaves(slices=slices, steps=steps):
                found.setdefault((tuple(by.items()), start), {})[name] = leaf
        blank = {name: half._leaf for name, half in self._halves.items()}
        for keys, start in found:
            halves = {n: found[keys, start].get(n, blank[n].empty()) for n in blank}
            yield (dict(keys), start), Evaluation(**halves)

    def _pooled(self) -> Leaf:
        with self._lock:
            return Evaluation(self.matrix._pooled(), self.scores._pooled())

    def _any_label(self) -> Label | None:
        return self.scores._any_label() if (label := self.matrix._any_label()) is None else label

    @property
    def _expired(self) -> int:
        return self.matrix._expired

    def _advance(self, micros: int) -> None:
        for half in self._halves.values():
            half._advance(micros)

    def _settled(self) -> Any:
        matrix, scores = self.matrix._settled(), self.scores._settled()
        return self if matrix is self.matrix and scores is self.scores else Evaluation(matrix, scores)

    def _check_mergeable(self) -> None:
        for half in self._halves.values():
            half._check_mergeable()

    def _plan_merge(self, other: Self, checks: Checks) -> Steps:
        pairs = zip(self._halves.values(), other._halves.values(), strict=True)
        return [
            s
            for ours, theirs in pairs
            for s in ours._plan_merge(ours.copy() if ours is theirs else theirs, checks)
        ]

    def _plan_reset(self) -> Steps:
        return self.matrix._plan_reset() + self.scores._plan_reset()

    def _settings(self) -> State:
        return {name: half.empty() for name, half in self._halves.items()}

    _arguments = _settings

    @classmethod
    def _from_settings(cls, settings: State, missing: Missing) -> Self:
        return cls(*(from_dict(settings[name], missing).empty() for name in ("matrix", "scores")))

    def _counts(self) -> State:
        with self._lock:
            return {name: half._counts() for name, half in self._halves.items()}

    def _restore(self, counts: State) -> None:
        for name, half in self._halves.items():
            half._restore(counts[name])

    def _agrees_with(self, counts: State) -> bool:
        return len(counts) == 2 and all(
            half._agrees_with(counts[name]) for name, half in self._halves.items()
        )

    def _pack(self, packer: Packer) -> Any:
        with self._lock:
            return {name: half._pack(packer) for name, half in self._halves.items()}

    def _unpack(self, packed: Any, unpacker: Unpacker) -> None:
        for name, half in self._halves.items():
            half._unpack(packed[name], unpacker)
