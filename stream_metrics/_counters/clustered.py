"""Any leaf's counts by bucket of clusters, for rows that are not independent of each other."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import Any, Generic, Self, TypeVar

from .._errors import quoted
from .._formulas.intervals import Difference, Interval, tail_of
from .._formulas.metric import split_name
from .._inputs.batch import Batch, Row
from .._inputs.clusters import BUCKETS, CLUSTER, bucket_in
from .._inputs.labels import Label, label_list
from .._state.about import DIFFERENCE
from .._state.commit import commit
from .._state.entries import Entry, Path
from .._state.leaf import Leaf
from .._state.readings import Confidence
from .._state.saved import Missing, State, from_dict
from .._state.store import Store
from .bucket_counts import as_bucket, bucket_view, bucketed, check_buckets, whole_view, with_buckets
from .cluster_readings import PAIRED_TESTS, ClusteredReadings
from .measures import of_label

L = TypeVar("L", bound=Leaf)


class Clustered(Leaf, Generic[L], kind="Clustered"):
    """An accumulator for rows that come in clusters, such as several lesions a patient.

    Each row brings its cluster's id as ``cluster=``: an integer, text or a UUID. Metrics are those of the
    rows, and intervals allow for the clusters. No id is kept, and a cluster's rows may be in several shards.

    Args:
        template: The accumulator to count in, whose own counts are not used. Wrappers go outside.

    >>> from stream_metrics import ConfusionMatrix
    >>> study = Clustered(ConfusionMatrix())
    >>> study.update_many([1, 1, 1, 0], [1, 1, 0, 0], cluster=["Ann", "Ann", "Bo", "Cy"])
    >>> study.get("accuracy"), study.total()
    (0.75, ConfusionMatrix(n=4, labels=[0, 1]))
    """

    _readings = ClusteredReadings

    def __init__(self, template: L) -> None:
        if not isinstance(template, Leaf) or "cluster" in template._inputs:
            raise TypeError(
                f"template is {quoted(template)}; give an accumulator that wraps no other. Wrappers go "
                "outside, as in Sliced(Clustered(ConfusionMatrix()), by=...)."
            )
        self._template = inner = template.empty()
        self._inputs = {**inner._inputs, "cluster": CLUSTER}
        self._metric_names, self._uncounted = inner._metric_names, inner._uncounted
        self._pos_label, self._positive = inner._pos_label, inner._positive
        self._counts_unscored = inner._counts_unscored
        super().__init__(with_buckets(inner._layout), inner._missing, inner._ignored or None)

    @property
    def labels(self) -> list[Label]:
        """Those of `total()`."""
        return list(getattr(self.total(), "labels", ()))

    def total(self) -> L:
        """A new accumulator with all the rows, and without their clusters."""
        whole = self._template.empty()
        with self._lock:
            commit(whole._store.plan(whole._store.taken(whole_view(self._store, whole._layout))))
        return whole

    def get(self, name: str, **options: Any) -> Any:
        """A metric of `total()`, by any of its names. A comparison's p-value allows for the clusters."""
        if split_name(name)[0] in PAIRED_TESTS.keys() & self._metric_names:
            return ClusteredReadings(self.copy()).value(name, **options)
        return self.total().get(name, **options)

    def interval(self, name: str, level: float = 0.95, method: str | None = None, **options: Any) -> Any:
        """A confidence interval for any ``get(name, **options)``; a dict with ``average=None``.

        It takes the clusters as an independent sample, looked at once. It is never narrower than the
        interval of `total()`, which `method` chooses.
        """
        confidence, readings = Confidence(level, method), ClusteredReadings(self.copy())
        options = _checked(level, options)
        whole = readings.inner.leaf
        value = whole.get(name, **options)
        if method or readings.is_weighted:  # These need the leaf's own interval, so its refusal stands.
            if not hasattr(whole, "interval"):
                raise ValueError(f"A {whole._kind} has intervals only for unweighted rows, with no method.")
            whole.interval(name, level, method, **options)
        if not isinstance(value, dict):
            return Interval(*readings.interval(name, confidence, **options))
        has_positive = readings.holder(name).against_rest is not None
        return {
            label: Interval(*readings.interval(name, confidence, **of_label(label, options, has_positive)))
            for label in value
        }

    def difference(self, metric: str, level: float = 0.95, **options: Any) -> Any:
        """For a Comparison or a ScoreComparison: its `difference`, allowing for the clusters."""
        if not hasattr(self._template, "difference"):
            raise TypeError(
                f"A {self._template._kind} has one model; count two in a Comparison or a ScoreComparison."
            )
        confidence, readings = Confidence(level), ClusteredReadings(self.copy())
        options = _checked(level, options)
        found = readings.inner.leaf.difference(metric, level, **options)

        def widened(plain: Difference, options: State) -> Difference:
            return Difference(
                plain.value, *readings.interval(f"{DIFFERENCE}.{metric}", confidence, **options)
            )

        if not isinstance(found, dict):
            return widened(found, options)
        return {label: widened(plain, of_label(label, options)) for label, plain in found.items()}

    def __getitem__(self, key: Any) -> "Clustered[Any]":
        """One model of a comparison, or one label of MultilabelScores, with its clusters."""
        if not isinstance(self._template, Iterable):
            raise TypeError(f"A {self._template._kind} has no models or labels to choose from; read total().")
        held: Any = self.copy()
        chosen = Clustered(whole := held.total()[key])
        part_of, steps = held._bucket_reader(), chosen._store.plan(whole._store.taken(whole._store))
        for bucket in range(BUCKETS):
            steps += chosen._store.plan(as_bucket(part_of([bucket])[key]._store, bucket))
        commit(steps)
        return chosen

    __iter__ = None  # Without this, Python would take `__getitem__` for a sequence's.

    def __repr__(self) -> str:
        return f"Clustered({self.total()!r})"

    def _entries(self, cluster: Any, **values: Any) -> list[Entry]:
        return list(bucketed(self._template._entries(**values), bucket_in(cluster)))

    def _batch_entries(self, cluster: Any, **columns: Any) -> Iterator[Entry]:
        return bucketed(self._template._batch_entries(**columns), bucket_in(cluster))

    def _skipped_rows(self, batch: Batch) -> Any:
        return self._template._skipped_rows(batch)

    def _check_label(self, column: str, label: Label, held: Collection[Label]) -> None:
        self._template._check_label(column, label, held)

    def _check_tables(self, names: set[str]) -> None:
        self._template._check_tables(names)

    def _could_give_back(self, store: Store, path: Path, row: Row) -> bool:
        if type(self._template)._could_give_back is Leaf._could_give_back:
            return True
        held, values = self._part_of(store, [path]) if store.grouped else self, dict(row.values)
        own = held._bucket_reader()([bucket_in(values.pop("cluster"))])
        return own._could_give_back(own._store, (), row._replace(values=values))

    def _bucket_reader(self) -> Callable[[Iterable[Any]], L]:
        """The function that makes a leaf of the rows in some buckets."""
        return partial(self._template._part_of, bucket_view(self._store, self._template._layout))

    def _settings(self) -> State:
        return {"template": self._template}

    _arguments = _settings

    @classmethod
    def _from_settings(cls, settings: State, missing: Missing) -> Self:
        return cls(from_dict(settings["template"], missing))

    def _restore_own(self, counts: State) -> None:
        super()._restore_own(counts)
        from_dict(self.total().to_dict())  # for the template's own checks
        check_buckets(self._store, self._template._layout)


def _checked(level: float, options: State) -> State:
    """Readings refuse nothing, and read the options once for each bucket."""
    tail_of(level)
    labels = options.get("labels")
    return options if labels is None else options | {"labels": label_list(labels, "one of labels")}
