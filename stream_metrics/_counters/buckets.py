"""The buckets of a Clustered as leaves: each by itself, all but each, and what a metric rests on in each."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from .._formulas.metric import METRICS, Counts, split_name
from .._inputs.clusters import BUCKETS
from .._inputs.labels import Label
from .._kernels.fixed_point import Floats
from .._state.about import TOP_K
from .._state.leaf import Leaf
from .._state.readings import Readings

# Means over all the rows. Any other metric that is no proportion is taken to rest on the rarer classes.
_OF_ALL_ROWS = {"accuracy", "exact_match", "hamming_loss", "top_k_accuracy", *TOP_K}


class Buckets:
    """`part_of` makes a leaf of the rows in some buckets, which must not change meanwhile."""

    def __init__(self, part_of: Callable[[Iterable[Any]], Leaf]) -> None:
        self._part_of = part_of
        self.each = [part_of([bucket]) for bucket in range(BUCKETS)]

    def without_each(self) -> list[Leaf]:
        """All in the same bins, so that they differ by their rows alone."""
        everything = self._part_of(range(BUCKETS))
        parts = [
            self._part_of(other for other in range(BUCKETS) if other != bucket) if leaf.n else everything
            for bucket, leaf in enumerate(self.each)
        ]
        for name, bins in everything._store.histograms.get((), {}).items():
            for part in parts:
                part._store.bins(name).coarsen(bins.level)
        return parts

    def sizes(self, name: str, options: Mapping[str, Any], positive: Label | None) -> Floats:
        """Each bucket's rows in a metric's denominator. Weights are scaled to 1 a row."""
        main, implied = split_name(name)
        average, rows, classes = {**options, **implied}.get("average"), self._rows, self._classes
        positive = positive if options.get("pos_label") is None else options["pos_label"]
        if main in _OF_ALL_ROWS or average in ("micro", "weighted") or not classes:
            return rows
        if average == "macro" or positive is None:
            chosen = [classes[c] for c in options.get("labels") or classes if c in classes] or [rows]
            # Every class counts alike, and the sizes add up to as many rows as would give that variance.
            shares = sum(own / own.sum() for own in chosen)
            return np.asarray(shares * len(chosen) / sum(1 / own.sum() for own in chosen))
        if main in METRICS and (share := METRICS[main].binomial):
            counts = np.array([m.against_rest(positive) for m in self._models if m.against_rest], float).T
            return np.asarray(sum(share.split(Counts(*counts))) * rows.sum() / counts.sum())
        own = classes.get(positive, 0 * rows)
        return min(own, np.maximum(rows - own, 0), key=np.sum)

    @cached_property
    def _models(self) -> list[Readings]:
        """Of each bucket; where there are two models, the first's."""
        return [leaf._readings(leaf).first_model for leaf in self.each]

    @cached_property
    def _rows(self) -> Floats:
        return self._summed(self.each[0]._layout.rows, width=0).get((), np.zeros(BUCKETS))

    @cached_property
    def _classes(self) -> dict[Label, Floats]:
        """The rows that truly have each label."""
        layout = self.each[0]._layout
        tables = [name for name, columns in layout.tables.items() if columns[:1] == ("y_true",)]
        found = self._summed([name for name in tables if name in layout.rows] or tables, width=1)
        return {label: sizes for (label,), sizes in found.items()}

    def _summed(self, tables: Iterable[str], width: int) -> dict[tuple[Label, ...], Floats]:
        """The weight in these tables, by the first `width` labels of their cells."""
        found: dict[tuple[Label, ...], Floats] = defaultdict(lambda: np.zeros(BUCKETS))
        rows = 0
        for bucket, leaf in enumerate(self.each):
            for labels, count, weight in (cell for table in tables for cell in leaf._cells_of(table)):
                found[labels[:width]][bucket] += weight
                rows += count
        total = sum(sizes.sum() for sizes in found.values())
        return {labels: sizes * (rows / total) for labels, sizes in found.items()}
