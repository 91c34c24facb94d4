"""What every accumulator offers its users, and the wrappers that hold it."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from .._errors import Refusal, quoted
from .._inputs.batch import Batch, Row, Values
from .._inputs.labels import Label
from .._inputs.readers import ABSENT
from .._inputs.times import as_time
from .._kernels.backend import Routes, routed
from .arguments import named, read_batch, read_row
from .commit import Steps, commit
from .description import Axis, Description, Grouping
from .entries import Path
from .mergeable import Checks, Mergeable
from .selection import Selection
from .store import Store

if TYPE_CHECKING:
    from .leaf import Leaf

Given = tuple[Any, Any, Any, int | None, Any]  # y_true, y_pred and score as they came, the time read, and by


class FlatCounts(NamedTuple):
    """A store whose keys start with these paths. A path has `width` keys for each of the axes."""

    template: "Leaf"
    store: Store
    paths: list[Path]
    axes: tuple[Axis, ...]


class Accumulator(Mergeable):
    """Counts that can be read at any moment, merged and saved. Every kind has these members."""

    _grouping = Grouping()

    @property
    @abstractmethod
    def n(self) -> int:
        """The rows counted."""

    @property
    @abstractmethod
    def skipped(self) -> int:
        """The rows left out for a missing or an ignored label."""

    @routed
    def update(
        self,
        y_true: Any = ABSENT,
        y_pred: Any = ABSENT,
        w: float = 1.0,
        *,
        score: Any = ABSENT,
        at: Any = None,
        by: Any = ABSENT,
        cluster: Any = ABSENT,
    ) -> None:
        """Count one prediction, with weight `w`. Wrappers need its time `at` (by default now) or key `by`."""
        self._change(y_true, y_pred, w, 1, score, at, by, cluster)

    def revert(
        self,
        y_true: Any = ABSENT,
        y_pred: Any = ABSENT,
        w: float = 1.0,
        *,
        score: Any = ABSENT,
        at: Any = None,
        by: Any = ABSENT,
        cluster: Any = ABSENT,
    ) -> None:
        """Undo the `update` that had these arguments. Rows that it pushed out do not come back."""
        if cluster is not ABSENT or not self._routes.count(y_true, y_pred, score, w, at, by, -1):
            self._change(y_true, y_pred, w, -1, score, at, by, cluster)

    def update_many(
        self,
        y_true: Any = ABSENT,
        y_pred: Any = ABSENT,
        w: Any = None,
        *,
        score: Any = ABSENT,
        at: Any = None,
        by: Any = None,
        cluster: Any = None,
        count: Any = None,
    ) -> None:
        """Count a batch, whole or not at all. Rows pair by position; `w` holds a weight for each.

        `at`, `by` and `cluster` hold a value for each row, or one for them all. With several slice names,
        `by` is a data frame, a dict of columns or a list of tuples. With `count`, each row stands for so
        many like rows, as in the result of a ``GROUP BY``, and `w` is the weight of each of them.
        """
        given = [ABSENT if column is None else column for column in (y_pred, score, cluster)]
        self._add_batch(self._batch(self._named(y_true, *given), w, at, by, count))

    def select(self, by: Mapping[str, Any] | None = None, since: Any = None, until: Any = None) -> Self:
        """A copy, in the same wrappers, with just some of the slices and steps.

        Args:
            by: For any of the slice names, the key to keep or a list of them.
            since: Keep the steps that start at this time or later.
            until: Keep the steps that start before this time.
        """
        selection = Selection.read(self._grouping, by, since, until)
        if not selection.by and selection.window is None:
            return self.copy()
        with self._lock:
            return self._under([path for path in self._flat_counts().paths if selection.keeps(path)])

    @abstractmethod
    def pooled(self) -> Any:
        """A new accumulator with the rows of all the slices and steps, and none of the wrappers."""

    @property
    def _description(self) -> Description:
        leaf, grouping = self._leaf, self._grouping
        return Description(
            grouping.axes,
            grouping.keeps_rows,
            kind=self._kind,
            leaf_kind=leaf._kind,
            columns=leaf._inputs,
            metrics=leaf._metric_names,
            missing=leaf._missing,
            ignores=bool(leaf._ignored),
            pos_label=leaf._pos_label,
            scored_label=leaf._positive,
        )

    @property
    @abstractmethod
    def _leaf(self) -> "Leaf":
        """The innermost template, or this accumulator itself if it wraps none."""

    @abstractmethod
    def _plan_row(self, row: Row, sign: int, checks: Checks) -> Steps:
        """Add a row (sign 1) or take it back (-1)."""

    @abstractmethod
    def _plan_batch(self, batch: Batch, checks: Checks) -> Steps:
        """Add one or more rows."""

    @abstractmethod
    def _flat_counts(self) -> FlatCounts: ...

    def _under(self, paths: Collection[Path]) -> Self:
        """A copy with just the rows that have these paths, along all the axes."""
        return self.copy()

    def _with_leaf(self, leaf: "Accumulator") -> "Accumulator":
        return leaf.empty()

    def _reserve(self, rows: Iterable[Row], checks: Checks) -> None:
        """Enter these rows' slices and steps without counting them."""

    @abstractmethod
    def _any_label(self) -> Label | None:
        """One of the labels counted, by which to tell text from numbers."""

    def _learn(self, row: Row, given: Given) -> None:
        """Tell the routes where this row went, which was just counted."""

    def _check_mergeable(self, other: Self) -> None:
        if self._grouping.keeps_rows:
            raise TypeError(
                "A Rolling does not merge, as its rows have no order across workers; merge its total()."
            )
        if (label := self._disputed_label(other)) is not None:
            cause = f"Cannot merge: {quoted(label)} means no answer in one, and is a class in the other"
            raise Refusal(cause, "build every shard from one template with empty()", "template")

    def _disputed_label(self, other: Self) -> Label | None:
        """Two may spell no answer differently, unless one's spelling is a class of the other."""
        for one, two in ((self, other), (other, self)):
            spelling = one._leaf._layout.unanswered
            if spelling not in (None, two._leaf._layout.unanswered) and spelling in two.pooled().labels:
                return spelling
        return None

    def __eq__(self, other: object) -> bool:
        if isinstance(other, type(self)) and self._saved_settings() != other._saved_settings():
            if self._outline() != other._outline() or self._disputed_label(other) is not None:
                return False
            spelt, other = other, self.empty()  # They differ only in how rows spell no answer.
            other._absorb(spelt)
        return super().__eq__(other)

    def _clear(self) -> None:
        super()._clear()
        self._routes = self._new_routes()

    def _new_routes(self) -> Routes:
        grouping, score_second = self._grouping, "y_pred" not in self._leaf._inputs
        read_time = partial(as_time, zone=grouping.zone)
        return Routes(self._lock, ABSENT, score_second, grouping.grain, grouping.max_future, read_time)

    def _named(self, y_true: object, y_pred: object, score: object, cluster: object) -> dict[str, Any]:
        return named(self._leaf._kind, self._leaf._inputs, y_true, y_pred, score, cluster)

    def _row(self, given: Values, w: object, at: object, by: object) -> Row:
        return read_row(self._grouping, self._leaf._read_values(given), w, at, by)

    def _batch(
        self, given: Values, w: object, at: object = None, by: object = None, count: object = None
    ) -> Batch:
        return read_batch(self._grouping, self._leaf._inputs, given, w, at, by, count)

    def _change(
        self,
        y_true: Any,
        y_pred: Any,
        w: Any,
        sign: int,
        score: Any = ABSENT,
        at: Any = None,
        by: Any = ABSENT,
        cluster: Any = ABSENT,
    ) -> None:
        row = self._row(self._named(y_true, y_pred, score, cluster), w, at, by)
        with self._lock:
            commit(self._plan_row(row, sign, "all"))
            if sign > 0 and self._leaf._is_routable:
                self._learn(row, (y_true, y_pred, score, row.at, by))

    def _add_row(self, row: Row, capped: bool = True) -> None:
        """Unless `capped`, neither max_slices nor the clock is asked."""
        self._count_row(row, 1, "all" if capped else "labels")

    def _remove_row(self, row: Row) -> None:
        self._count_row(row, -1, "labels")

    def _count_row(self, row: Row, sign: int, checks: Checks) -> None:
        get, by = row.values.get, tuple(map(row.by.__getitem__, self._grouping.slice_names)) or ABSENT
        y_true, y_pred, score = get("y_true", ABSENT), get("y_pred", ABSENT), get("score", ABSENT)
        if self._grouping.timed or not self._routes.count(y_true, y_pred, score, row.w, None, by, sign):
            with self._lock:
                commit(self._plan_row(row, sign, checks))
                if sign > 0 and self._leaf._is_routable and not self._grouping.timed:
                    self._learn(row, (y_true, y_pred, score, None, by))

    def _add_batch(self, batch: Batch, capped: bool = True) -> None:
        if len(batch):
            with self._lock:
                commit(self._plan_batch(batch, "all" if capped else "labels"))

    @property
    def _expired(self) -> int:
        """The rows that lie outside any window here."""
        return 0

    @property
    def _rows(self) -> int:
        """Every row taken, whether or not it is counted."""
        return self.n + self.skipped + self._expired

    @property
    def _reverts_exactly(self) -> bool:
        """Whether taking a row back would leave just what counting without it gives."""
        return True

    def _advance(self, micros: int) -> None:
        """Move every window inside on to this time."""

    def _settled(self) -> Any:
        """This accumulator with each Rolling inside replaced by its total, so that it can be pooled."""
        return self


def in_order(keys: tuple[Any, ...]) -> list[tuple[bool, bool, Any]]:
    """The order of slices and steps: numbers, then text, then None."""
    return [(key is None, isinstance(key, str), key) for key in keys]
