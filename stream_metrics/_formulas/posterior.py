"""Intervals for any functions of a confusion matrix, from plausible matrices drawn around its counts."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from . import overall
from .averages import OF_CLASSES
from .draws import FOLDS, in_mean_weights, plausible, seeded, typical_weights, without_each_fold
from .intervals import Interval, normal_reach
from .matrices import Array, Matrices
from .measure import NAMELESS, Measure
from .metric import Metric

Statistic = Callable[[Matrices], Array]
Classes = tuple[int, ...]


def of_two_by_two(metrics: Sequence[Metric], seen: Matrices, tail: float) -> list[Interval]:
    """Jeffreys' intervals for per-class metrics of one `Matrices.two_by_two`."""
    (drawn,) = plausible(in_mean_weights(seen), np.full((4, 1), 0.5), seeded())
    return [_ends(metric.values(*drawn.amounts), tail) for metric in metrics]


def of_matrix(
    measures: Sequence[Measure], values: Sequence[float], seen: Matrices, tail: float
) -> list[Interval]:
    """Intervals for these measures of one matrix. Those that need the same prior share their draws.

    With more than two classes, each one's few rows make the posterior too narrow and bias an average by more
    than its spread, so the jackknife sets the centre and the least width.
    """
    sample = _Sample(seen)
    found: list[list[Interval]] = [[] for _ in measures]
    waiting: dict[_Prior, dict[int, Statistic]] = defaultdict(dict)
    for place, (measure, value) in enumerate(zip(measures, values, strict=True)):
        statistic, priors = sample.plan(measure, value)
        for prior in priors:
            waiting[prior][place] = statistic
    for prior, statistics in waiting.items():
        generator, matrix = seeded(), sample.numbered(prior.order)
        draws = _read(statistics, plausible(*prior.added_to(matrix), generator))
        trust = 0.0 if prior.unseen else 1 - 2 / len(prior.present)
        folds = _read(statistics, without_each_fold(matrix, generator)) if trust else {}
        for place, drawn in draws.items():
            jackknife, (least, most) = None, measures[place].metric.bounds
            if trust and least < values[place] < most:
                value = float(statistics[place](matrix)[0])  # rounded as the folds' are
                jackknife = _Jackknife(value, folds[place] - value, trust)
            found[place].append(_ends(drawn, tail, jackknife))
    return [
        Interval(min(lows for lows, _ in ends), max(highs for _, highs in ends))
        if ends
        else Interval(*measure.metric.bounds)
        for measure, ends in zip(measures, found, strict=True)
    ]


class _Prior(NamedTuple):
    """One more hit and one more miss in all, shared among classes, so that many cannot swamp the data."""

    order: Classes  # every class that is read; the other fields give places in it
    present: Classes
    hit: float
    # These have no true row, and so could have any recall: they get only hits, or else only misses.
    unseen: Classes = ()
    unseen_hit: bool = False

    def added_to(self, seen: Matrices) -> tuple[Matrices, Array]:
        """The matrix with room for the prior's rows, and how many of them each cell gets."""
        hits = [c for c in self.present if self.unseen_hit or c not in self.unseen]
        wrong = zip(self.present, self._mistaken_for(seen), strict=True)
        misses = [(true, pred) for true, pred in wrong if not (self.unseen_hit and true in self.unseen)]
        added = [true * seen.classes + pred for true, pred in (*zip(hits, hits, strict=True), *misses)]
        cells, places = np.unique(np.append(seen.true * seen.classes + seen.pred, added), return_inverse=True)
        own, size = len(seen.true), len(cells)
        sides = (np.bincount(places[:own], side[:, 0], size)[:, None] for side in seen.sides)
        prior = np.bincount(
            places[own:], [self.hit] * len(hits) + [1 / len(self.present)] * len(misses), size
        )
        return Matrices(seen.classes, *np.divmod(cells, seen.classes), *sides), prior[:, None]

    def _mistaken_for(self, seen: Matrices) -> Classes:
        """Each class's next, or the one whose predictions weigh most, as an audit sees least of it."""
        if seen.squares is None:
            return self.present[1:] + self.present[:1]
        weights = typical_weights(seen, seen.pred)[:, 0]
        *_, second, first = sorted(self.present, key=weights.__getitem__)
        return tuple(second if true == first else first for true in self.present)


class _Sample:
    """One matrix, read the same whatever empty cells and classes it shared with other matrices."""

    def __init__(self, seen: Matrices) -> None:
        self._seen = in_mean_weights(seen.cells(np.flatnonzero(seen.amounts)))
        self._true = set(self._seen.true.tolist())
        self._occurring = self._true.union(self._seen.pred.tolist())
        self._numbered: dict[Classes, Matrices] = {}

    def numbered(self, order: Classes) -> Matrices:
        if order not in self._numbered:
            self._numbered[order] = self._seen.renumbered(order)
        return self._numbered[order]

    def plan(self, measure: Measure, value: float) -> tuple[Statistic, list[_Prior]]:
        """What to read from the draws, and their priors. With no prior, the value could be anything."""
        unseen, present = measure.lacking(self._true, self._occurring), measure.classes & self._occurring
        if unseen:
            covered = present = present | unseen
        elif measure.metric in overall.OF_RECALLS:
            covered = present = present & self._true
        else:
            covered = measure.classes if measure.covers_unseen else present
            if measure.is_class_average and present - self._true and measure.settled(self._seen)[0]:
                present &= self._true
        present -= {measure.no_answer}
        # One class alone can show no error, so it gets a partner that is not read.
        present |= {NAMELESS + extra for extra in range(2 - len(present))}
        order = [*sorted(self._occurring), *sorted((covered | present) - self._occurring)]
        places = {c: place for place, c in enumerate(sorted(order) if measure.power else order)}

        def placed(classes: frozenset[int]) -> Classes:
            return tuple(sorted(map(places.__getitem__, classes)))

        no_answer = None if measure.no_answer is None else places.get(measure.no_answer)
        own = replace(
            measure,
            chosen=np.array(placed(covered), int),
            covers_unseen=True,
            no_answer=no_answer,
            true_classes=len(self._true),
        )
        # One empty cell pins a geometric mean to 0; each class then needs a hit of its own to show its reach.
        share, is_worst = 1 / len(present), value == own.metric.bounds[not own.metric.bigger_is_better]
        prior = _Prior(tuple(places), placed(present), 1 - share if is_worst else share, placed(unseen))
        if unseen:
            return own, [prior, prior._replace(unseen_hit=True)]
        if len(present) > 2 and math.isinf(value):  # One class's empty cell hides all the others.
            return own, []
        seen = self.numbered(prior.order)
        if own.average not in OF_CLASSES or all(count.all() for count in own.counts_in(seen)):
            return own, [prior]
        if np.isnan(own.metric.values(*own.counts_in(seen))).all():
            return own, []
        kept = own.kept(seen)
        return own if kept is None else partial(_keeping, own, kept), [prior]


def _keeping(measure: Measure, kept: Array, drawn: Matrices) -> Array:
    return measure.values(measure.totals(drawn) * kept)


def _read(statistics: dict[int, Statistic], lots: Iterator[Matrices]) -> dict[int, Array]:
    by_lot = [[statistic(lot) for statistic in statistics.values()] for lot in lots]
    return dict(zip(statistics, map(np.concatenate, zip(*by_lot, strict=True)), strict=True))


class _Jackknife(NamedTuple):
    value: float
    changes: Array  # in the value, from leaving out each fold
    trust: float


def _ends(draws: Array, tail: float, jackknife: _Jackknife | None = None) -> Interval:
    # Too few draws lie in a far tail to place it, so a nearer quantile is stretched out to it.
    near = max(tail, 10 / len(draws))
    draws.sort()
    places = [int(share * len(draws)) for share in (near, 0.05, 0.5, 0.95, 1 - near)]
    low, lower, median, upper, high = draws[places].tolist()
    centre, scale = median, normal_reach(tail) / normal_reach(near) if near > tail else 1.0
    if jackknife and upper > lower:
        value, changes, trust = jackknife
        bias, deviation = float((FOLDS - 1) * changes.mean()), math.sqrt((FOLDS - 1) * changes.var())
        centre += trust * (value - bias - median)
        scale *= 1 + trust * max(0, 2 * normal_reach(0.05) * deviation / (upper - lower) - 1)
    return Interval(centre + scale * (low - median), centre + scale * (high - median))
