"""The last so many rows."""

from collections import deque
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Self

from .._inputs.batch import Batch, Row
from .._inputs.labels import Label, check_same_kind
from .._inputs.readers import ABSENT
from .._inputs.times import to_datetime
from .._inputs.weights import as_size
from .._kernels.backend import Guard
from .._state.accumulator import FlatCounts, Given
from .._state.commit import Steps, commit
from .._state.entries import Path
from .._state.leaf import Leaf, check_revertible
from .._state.mergeable import Checks
from .._state.saved import State, from_dict, whole
from .._state.store import Labels, Store
from .wrapper import A, Wrapper


class Rolling(Wrapper[A], kind="Rolling"):
    """The last `size` rows, skipped ones too. Workers share no order, so it does not merge; its total does.

    >>> from stream_metrics import ConfusionMatrix
    >>> rolling = Rolling(ConfusionMatrix(), size=2)
    >>> rolling.update_many([1, 1, 1], [0, 1, 1])
    >>> rolling.total().recall(), rolling.n
    (1.0, 2)
    """

    def __init__(self, template: A, size: int) -> None:
        super().__init__(template)
        if template._grouping.keeps_rows:
            raise ValueError("One Rolling cannot hold another; keep the one with the smaller size.")
        self._size, self._grouping = as_size(size, "size"), replace(self._grouping, keeps_rows=True)
        # Rows once skipped stay held under any policy, so the running count must take them.
        self._skipping: A = from_dict(self._template.to_dict(), "skip")
        self._clear()

    @property
    def n(self) -> int:
        """The rows counted."""
        with self._lock:
            return self._settled().n

    @property
    def skipped(self) -> int:
        """The rows left out for a missing or an ignored label."""
        with self._lock:
            return self._settled().skipped

    def total(self) -> A:
        """A new accumulator with just the rows held."""
        with self._lock:
            total = self._template.empty()
            total._absorb(self._settled())
            return total

    def pooled(self) -> Any:
        """A new accumulator with the rows of all the slices and steps, and none of the wrappers."""
        with self._lock:
            return self._template._leaf.empty().merge(self._settled().pooled())

    def __repr__(self) -> str:
        return f"Rolling({self._template._kind}, size={self._size:,}, n={self.n:,})"

    def _clear(self) -> None:
        super()._clear()
        # The rows are the state. Those that came by a route wait as `_fresh` until the next read.
        self._counted: deque[Row] = deque(maxlen=self._size)
        self._fresh: deque[Row] = deque(maxlen=self._size)
        # The count of `_counted`. It is None while it changes, so that an interruption cannot leave it torn.
        self._running: A | None = None
        self._gave_back = False
        # A window inside does not know the labels of its late rows, which are held here all the same.
        self._late_label: Label | None = None
        self._routed_labels: Labels = {}

    def _held(self) -> list[Row]:
        with self._lock:
            return [*self._counted, *self._fresh][-self._size :]

    @property
    def _rows(self) -> int:
        return min(len(self._counted) + len(self._fresh), self._size)

    @property
    def _expired(self) -> int:
        return self._settled()._expired

    def _caught_up(self) -> A:
        """The running count of the rows held, which may remember more of those that it gave back."""
        running = self._running
        if running is None or 2 * len(self._fresh) > self._size:
            self._running, running = None, self._skipping.empty()
            commit([partial(self._counted.extend, self._fresh), self._fresh.clear])
            for row in self._counted:
                running._add_row(row, capped=False)
            self._gave_back = False
        while self._fresh:
            self._running = None
            if len(self._counted) == self._size:
                self._gave_back = True
                running._remove_row(self._counted[0])
            running._add_row(self._fresh[0], capped=False)
            commit([partial(self._counted.append, self._fresh[0]), self._fresh.popleft])
        self._running = running
        return running

    def _settled(self) -> A:
        with self._lock:
            running = self._caught_up()
            # A coarse histogram or a window remembers rows that it gave back, so it is counted afresh.
            if self._gave_back and not running._reverts_exactly:
                self._running = None
                running = self._caught_up()
            return running if self._counted else self._template.empty()

    def _any_label(self) -> Label | None:
        with self._lock:
            return self._caught_up()._any_label() if self._late_label is None else self._late_label

    def _flat_counts(self) -> FlatCounts:
        return self._settled()._flat_counts()

    def _under(self, paths: Collection[Path]) -> Self:
        part, kept = self.empty(), set(paths)
        part._counted.extend(row for row in self._held() if self._grouping.path_of(row) in kept)
        return part

    def _plan_row(self, row: Row, sign: int, checks: Checks) -> Steps:
        row = self._own(row)
        if sign < 0:
            return self._plan_revert(row)
        if self._grouping.timed:
            check_same_kind(label := self._leaf._label_in(row), self._any_label())
        else:
            label = None
            self._leaf._is_skipped(row.values)  # Refuses a missing label, unless the policy is to skip.
        return self._plan_rows([row], label, lambda running: running._add_row(row, checks == "all"))

    def _plan_batch(self, batch: Batch, checks: Checks) -> Steps:
        batch.paths = None
        label = check_kind(self._leaf, batch, self._any_label())  # Rows that go at once are checked too.
        last = batch[-self._size :]
        last.at, last.by = (
            last.at if self._grouping.timed else None,
            {name: last.by[name] for name in self._grouping.slice_names},
        )
        rows = list(map(self._own, last.rows()))
        return self._plan_rows(rows, label, lambda running: running._add_batch(last, checks == "all"))

    def _own(self, row: Row) -> Row:
        """Without the time and the keys that only wrappers outside this one use, or a score that is none."""
        values = row.values
        if not _is_plain(values.get("score")):
            values = {**values, "score": None}
        return Row(
            values,
            row.w,
            row.at if self._grouping.timed else None,
            {n: row.by[n] for n in self._grouping.slice_names},
        )

    def _plan_rows(self, rows: list[Row], label: Label | None, add: Callable[[A], None]) -> Steps:
        """The oldest rows leave first, so that a slice of theirs makes room for a new one."""
        before = running = self._caught_up()
        leaving = list(islice(self._counted, max(0, len(self._counted) + len(rows) - self._size)))
        self._running = None
        if len(leaving) == len(self._counted):
            running, leaving = self._skipping.empty(), []
        for row in leaving:
            self._gave_back = True
            running._remove_row(row)
        try:
            add(running)
        except ValueError:
            for row in leaving:
                running._add_row(row, capped=False)
            self._running = before
            raise
        if self._routed_labels and self._routed_labels != running._leaf._store.sample():
            self._routes.clear()  # Labels that went with those held then may not go with these.
            self._routed_labels = {}
        late_label = label if self._grouping.timed and label is not None else self._late_label
        return [partial(self._counted.extend, rows), self._setting(_running=running, _late_label=late_label)]

    def _plan_revert(self, row: Row) -> Steps:
        running = self._caught_up()
        age = next((age for age, held in enumerate(reversed(self._counted)) if held == row), -1)
        check_revertible(age >= 0, row)
        self._running, self._gave_back = None, True
        running._remove_row(row)
        late_label = self._late_label if len(self._counted) > 1 else None
        return [
            partial(self._counted.__delitem__, -1 - age),
            self._setting(_running=running, _late_label=late_label),
        ]

    def _learn(self, row: Row, given: Given) -> None:
        if self._template is self._leaf and self._leaf._label_in(row) is not None:
            self._routed_labels = self._caught_up()._leaf._store.sample()
            self._routes.learn(*given, [], None, False, self._fresh.append, self._own(row)._replace(w=1.0))

    def _plan_merge(self, other: Self, checks: Checks) -> Steps:
        """Only ever into an empty one, as its copy."""
        running = other._caught_up().copy()
        fields = self._setting(_running=running, _gave_back=other._gave_back, _late_label=other._late_label)
        return [partial(self._counted.extend, other._counted), fields]

    def _plan_reset(self) -> Steps:
        emptied = self._counted.clear, self._fresh.clear, self._routes.clear
        return [*emptied, self._setting(_running=None, _late_label=None)]

    def _setting(self, **fields: Any) -> Callable[[], None]:
        return partial(vars(self).update, fields)

    def _settings(self) -> State:
        return super()._settings() | {"size": self._size}

    def _counts(self) -> State:
        def columns(row: Row) -> list[Any]:
            values = {name: list(v) if isinstance(v, list) else v for name, v in row.values.items()}
            return list(values.values()) if len(values) == len(self._leaf._inputs) else [values]

        return {"rows": [[*columns(row), row.w, row.at, list(row.by.values())] for row in self._held()]}

    def _restore(self, counts: State) -> None:
        leaf = self._skipping._leaf
        if len(counts["rows"]) > self._size:
            raise ValueError("it holds more rows than its size")
        for *values, w, at, keys in counts["rows"]:
            named = values[0] if isinstance(values[0], dict) else dict(zip(leaf._inputs, values, strict=True))
            time = to_datetime(whole(at, least=-(2**63))) if self._grouping.timed else None
            self._counted.append(row := self._skipping._row(named, w, time, keys or ABSENT))
            if self._grouping.timed and (label := leaf._label_in(row)) is not None:
                check_same_kind(label, self._late_label)
                self._late_label = label
        self._caught_up()


def check_kind(leaf: Leaf, batch: Batch, held: Label | None) -> Label | None:
    """Check a whole batch, whose labels must be of the kind held, and give one of them."""
    store = Store(leaf._layout, Guard(), grouped=batch.paths is not None)
    commit(leaf._plan_batch_in(store, batch))
    if (label := leaf._label_among(store.sample())) is not None:
        try:
            check_same_kind(label, held)
        except ValueError as error:
            raise batch.refusal_of(label, error) from None
    return label


def _is_plain(value: Any) -> bool:
    """False for the NaN that a skipped row of a batch may have for its scores."""
    return (
        all(map(_is_plain, value)) if type(value) is list else type(value) is not float or value - value == 0
    )
