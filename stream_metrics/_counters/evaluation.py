"""The predictions and the scores of the same rows, kept as one state."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any, Generic, Self

from .._errors import Doubt, quoted, warn
from .._formulas.intervals import Interval
from .._formulas.metric import split_name
from .._inputs.labels import Label
from .._inputs.readers import LABEL
from .._kernels.backend import Guard
from .._state import pairs
from .._state.commit import Steps
from .._state.entries import Count, Entry
from .._state.leaf import Leaf
from .._state.mergeable import Checks
from .._state.packing import Packer, Unpacker
from .._state.saved import Missing, State, from_dict
from .._state.store import SKIPPED, WEIGHTLESS, Store
from .class_metrics import ClassMetrics
from .joined_readings import EvaluationReadings
from .matrix import ConfusionMatrix
from .multiclass import MulticlassScores
from .scores import ScoreHistogram

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    S = TypeVar("S", bound=ScoreHistogram | MulticlassScores, default=ScoreHistogram)
else:
    from typing import TypeVar

    S = TypeVar("S")

_HALVES = "matrix", "scores"
# What the joint store calls the tables that the scores have under the same names as the matrix.
_OF_SCORES = {name: f"{name}_scores" for name in (SKIPPED, WEIGHTLESS)}


class Evaluation(Leaf, Generic[S], kind="Evaluation"):
    """A confusion matrix and the scores of the same rows. A row counts in both halves, or in neither.

    Only a row without an answer may lack its score, and it then counts in the matrix alone. The two
    accumulators that are given are held, not copied, as `matrix` and `scores`. Wrappers go around the whole.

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
    _counts_unscored = True
    _uncounted = {name: [Count(name), Count(other)] for name, other in _OF_SCORES.items()}  # noqa: RUF012

    def __init__(self, matrix: ConfusionMatrix | None = None, scores: S | None = None) -> None:
        like = next((half for half in (matrix, scores) if isinstance(half, Leaf)), ConfusionMatrix())
        shared: Any = {name: like._arguments().get(name) for name in ("pos_label", "missing", "ignore")}
        self._join(
            ConfusionMatrix(**shared) if matrix is None else matrix,
            ScoreHistogram(**shared) if scores is None else scores,
        )

    @property
    def matrix(self) -> ConfusionMatrix:
        """The half that counts the predicted labels."""
        return self._halves["matrix"]  # type: ignore[return-value]

    @matrix.setter
    def matrix(self, matrix: ConfusionMatrix) -> None:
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
        return self.matrix.labels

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

    def _join(self, one: Leaf, other: Leaf) -> None:
        if not (isinstance(one, ClassMetrics) and isinstance(other, Leaf) and _are_halves(one, other)):
            raise TypeError(
                f"An Evaluation needs a matrix and scores for the same truth, not {quoted(one)} and "
                f"{quoted(other)}. Wrappers go around the whole, as in Sliced(Evaluation(), by=...)."
            )
        self._halves = {"matrix": one, "scores": other}
        self._inputs = {**one._inputs, "score": other._inputs["score"]}
        self._metric_names = one._metric_names + other._metric_names
        self._missing, self._ignored = one._missing, one._ignored | other._ignored
        self._pos_label, self._positive = one._pos_label, other._positive
        self._is_routable = one._is_routable and other._is_routable
        theirs = {_OF_SCORES.get(name, name): name for name in other._layout.tables}
        self._layout = one._layout._replace(
            tables={
                **one._layout.tables,
                **{name: other._layout.tables[own] for name, own in theirs.items()},
            },
            histograms=other._layout.histograms,
            unweighed=one._layout.unweighed
            | {_OF_SCORES.get(name, name) for name in other._layout.unweighed},
        )
        self._lock = Guard(one._lock, other._lock)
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
        if split_name(name)[0] not in self.scores._metric_names:
            return self.matrix
        is_default = isinstance(self.scores, ScoreHistogram) and self.scores._pos_label is None
        if is_default and self._pos_label not in (None, self._positive):
            cause = f"The matrix's positive label is {quoted(self._pos_label)}, but the scores are read for 1"
            warn(Doubt(cause, "give the ScoreHistogram its pos_label too", "pos_label"))
        return self.scores

    def _entries(self, y_true: Any, y_pred: Any, score: Any = None) -> list[Entry]:
        scored = () if score is None else self.scores._entries(y_true, score)
        return [*self.matrix._entries(y_true, y_pred), *scored]

    def _batch_entries(self, y_true: Any, y_pred: Any, score: Any = None) -> Iterator[Entry]:
        yield from self.matrix._batch_entries(y_true=y_true, y_pred=y_pred)
        if score is not None:
            yield from self.scores._batch_entries(y_true=y_true, score=score)

    def _check_label(self, column: str, label: Label, held: Collection[Label]) -> None:
        for half in self._halves.values():
            if column in half._inputs:
                half._check_label(column, label, held)

    def _any_label(self) -> Label | None:
        return self.scores._any_label() if (label := self.matrix._any_label()) is None else label

    def _plan_merge(self, other: Self, checks: Checks) -> Steps:
        halves = zip(self._halves.values(), other._halves.values(), strict=True)
        return [
            s
            for ours, theirs in halves
            for s in ours._plan_merge(ours.copy() if ours is theirs else theirs, checks)
        ]

    def _plan_reset(self) -> Steps:
        return self.matrix._plan_reset() + self.scores._plan_reset()

    def _settings(self) -> State:
        return {name: half.empty() for name, half in self._halves.items()}

    _arguments = _settings

    @classmethod
    def _from_settings(cls, settings: State, missing: Missing) -> Self:
        return cls(*(from_dict(settings[name], missing).empty() for name in _HALVES))

    @classmethod
    def _from_state(cls, settings: State, counts: State, missing: Missing) -> Any:
        if not any("template" in settings[name]["settings"] for name in _HALVES):
            return super()._from_state(settings, counts, missing)
        matrix, scores = (from_dict(settings[name] | counts[name], missing) for name in _HALVES)
        return pairs.joined(matrix, scores, missing)

    def __setstate__(self, state: State) -> None:
        matrix, scores = (state["arguments"][name] for name in _HALVES)
        if isinstance(matrix, Leaf) and isinstance(scores, Leaf):
            return super().__setstate__(state)
        unpacker = Unpacker(state["counts"])
        for name, half in zip(_HALVES, (matrix, scores), strict=True):
            half._unpack(unpacker.counts[name], unpacker)
        return pairs.become(self, pairs.joined(matrix, scores, matrix._missing))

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


def _are_halves(matrix: Leaf, scores: Leaf) -> bool:
    """Both must take one true label a row, or both a set of them."""
    if list(scores._inputs) != ["y_true", "score"]:
        return False
    return (matrix._inputs["y_true"] is LABEL) == (scores._inputs["y_true"] is LABEL)
