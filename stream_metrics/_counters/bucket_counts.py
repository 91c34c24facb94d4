"""How a leaf's tables and histograms are kept twice in one store: whole, and by bucket of clusters."""

from collections.abc import Iterable, Iterator
from typing import Any

from .._inputs.clusters import BUCKETS
from .._kernels.backend import Guard
from .._kernels.coded import Coded
from .._state.commit import commit
from .._state.entries import Count, Delta, Entry, Name, Score
from .._state.store import Layout, Store

BUCKET_BINS = 256  # A bucket's histogram gives only standard errors, for which these are enough.
_BY_BUCKET = "_by_bucket"


def with_buckets(own: Layout) -> Layout:
    tables = {name + _BY_BUCKET: ("cluster", *columns) for name, columns in own.tables.items()}
    histograms = {name + _BY_BUCKET: min(most, BUCKET_BINS) for name, most in own.histograms.items()}
    return own._replace(
        tables={**own.tables, **tables},
        histograms={**own.histograms, **histograms},
        unweighed=own.unweighed | {name + _BY_BUCKET for name in own.unweighed},
    )


def bucketed(entries: Iterable[Entry], bucket: Any) -> Iterator[Entry]:
    """Each entry, and the same by bucket: that of a row, or a column of those of a batch."""
    for entry in entries:
        yield entry
        if isinstance(entry, Count):
            own = bucket if entry.rows is None else bucket[entry.rows]
            yield Count(entry.table + _BY_BUCKET, own, *entry.labels, rows=entry.rows)
            continue
        lines = zip(entry.score, entry.positive, entry.by, strict=True) if isinstance(entry.by, range) else ()
        for line in [Score(entry.histogram, *line) for line in lines] or [entry]:
            name, first = _in_bucket(line.name, 0)
            by = Coded(bucket.codes + first) if isinstance(bucket, Coded) else bucket + first
            yield Score(name, line.score, line.positive, by)


def whole_view(store: Store, own: Layout) -> Store:
    """The whole counts, not copied, as a store of the leaf's `own` layout."""
    view, held = _view(store, own, ""), store.histograms.get((), {})
    view.histograms[()] = {name: bins for name, bins in held.items() if name[0] in own.histograms}
    return view


def bucket_view(store: Store, own: Layout) -> Store:
    """The counts by bucket, not copied, as a wrapper's store that has buckets for paths."""
    view = _view(store, own, _BY_BUCKET)
    for name, bins in store.histograms.get((), {}).items():
        if name[0] not in own.histograms:
            bucket, own_name = _out_of_bucket(name)
            view.histograms.setdefault(bucket, {})[own_name] = bins
    return view


def as_bucket(store: Store, bucket: Any) -> Delta:
    """A leaf's counts as those of one bucket."""
    moved = Store(store.layout, Guard(), grouped=True).taken(store, {(): bucket})
    return Delta(
        {name + _BY_BUCKET: table for name, table in moved.tables.items()},
        [((), _in_bucket(name, bucket), units, add, bins) for _, name, units, add, bins in moved.histograms],
    )


def check_buckets(store: Store, own: Layout) -> None:
    """For a state that was read from a file."""
    view, pooled = bucket_view(store, own), Store(own, Guard())
    buckets: dict[Any, Any] = dict.fromkeys(range(BUCKETS), ())
    used = {bucket for cells in view.tables.values() for bucket in cells.sample(True, -1)}
    commit(pooled.plan(pooled.taken(view, buckets)))
    are_known = buckets.keys() >= used.union(view.histograms)
    if not are_known or _totals(whole_view(store, own)) != _totals(pooled):
        raise ValueError("its buckets do not add up to its rows")


def _view(store: Store, own: Layout, suffix: str) -> Store:
    view = Store(own._replace(tables={}), Guard(), grouped=bool(suffix))
    view.layout, view.tables = own, {name: store.tables[name + suffix] for name in own.tables}
    return view


def _in_bucket(name: Name, bucket: int) -> tuple[str, int]:
    """A histogram has one label, so one number holds both its bucket and its class's place, if it has one."""
    histogram, place = name if len(name) > 1 else (name[0], -1)
    return histogram + _BY_BUCKET, BUCKETS * (place + 1) + bucket


def _out_of_bucket(name: Name) -> tuple[Any, Name]:
    histogram, (place, bucket) = name[0].removesuffix(_BY_BUCKET), divmod(name[1], BUCKETS)
    return bucket, (histogram, place - 1) if place else (histogram,)


def _totals(store: Store) -> tuple[object, object]:
    """The cells of the counted rows, and the amounts in each histogram."""
    layout, histograms = store.layout, store.histograms.get((), {}).items()
    counted = [name for name, columns in layout.tables.items() if columns or name in layout.rows]
    return (
        [set(store.tables[name].table().cells()) for name in counted],
        {name: (bins.units, *bins.table()[1].sum(axis=0)) for name, bins in histograms if bins.rows},
    )
