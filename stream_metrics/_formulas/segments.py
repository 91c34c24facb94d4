"""Which segments of many slices got worse, and from which step.

`bad` and `good` count each slice's trials, with a column for each step. A segment is everything, or the
slices that share their keys for up to three names. Each slice is held only against its own past, as Mantel
and Haenszel do, so traffic that moves between slices is no change.
"""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .intervals import normal_reach
from .matrices import Array, over

MOST_NAMES = 3
EVERYTHING = 0.25  # its share of the risk
MOST_REJECTED = 20  # candidates in a row that their steps' scatter explains, before the search ends
# Fewer steps than this tell too little of their own scatter, and are made up with steps of the usual one.
LEAST_FREEDOM, USUAL_SCATTER = 10, 0.1  # degrees of freedom; a standard deviation in the log of the odds
OUTAGE = 4.5  # times the median of the steps' deviations, which is three standard deviations
SPARED = 0.2  # If this much of a segment surely did not fall with it, its parts are named in its place.


class Segment(NamedTuple):
    names: tuple[int, ...]  # the columns of the keys that its slices share
    slices: Array  # a mask
    start: int
    log_p: float  # after dividing p by the segment's share of the risk; the lower, the surer


def worsened(keys: Array, bad: Array, good: Array, risk: float) -> list[Segment]:
    """The surest first. Where nothing changed, the chance that there is any is at most `risk`.

    `keys` has a line for each slice and a column of whole numbers for each name.
    """
    if bad.shape[1] < 2:
        return []
    search, found = _Search(keys, bad, good, risk), []
    while segment := search.surest():
        found.append(segment)
        search.remove(segment.slices)
    return sorted(found, key=lambda segment: segment.log_p)


class _Rollup:
    """The slices grouped by some names, and each group's likeliest start."""

    def __init__(self, keys: Array, names: tuple[int, ...]) -> None:
        self.names, self.group = names, np.zeros(len(keys), np.intp)
        for name in names:
            self.group = np.unique(self.group * len(keys) + keys[:, name], return_inverse=True)[1]
        self.size, self.order = int(self.group.max()) + 1, np.argsort(self.group, kind="stable")
        self.share = 1.0  # of the risk, for each group and start
        self.surprise, self.start = np.zeros(self.size), np.zeros(self.size, np.intp)

    def sums(self, terms: Array, slices: Array) -> tuple[Array, Array]:
        """The groups that have any of these slices, and the sums of those slices' terms."""
        chosen = self.order[slices[self.order]]
        groups, firsts = np.unique(self.group[chosen], return_index=True)
        return groups, terms[chosen] if len(groups) == len(chosen) else np.add.reduceat(terms[chosen], firsts)


class _Search:
    def __init__(self, keys: Array, bad: Array, good: Array, risk: float) -> None:
        self._bad, self._trials, self._log_risk = bad, bad + good, math.log(risk)
        self._terms, self._left = _terms(bad, good), np.ones(len(keys), bool)
        self._rollups = list(_rollups(keys, starts=bad.shape[1] - 1))
        self._scan(self._left)

    def remove(self, slices: Array) -> None:
        self._left = self._left & ~slices
        self._scan(slices)

    def surest(self) -> Segment | None:
        """The best candidate that its steps' scatter does not explain, and that is not needlessly wide."""
        wide, rejected = None, 0
        for rollup, group in self._candidates():
            slices, start = rollup.group == group, int(rollup.start[group])
            if wide and (slices & self._left & ~wide.slices).any():
                continue
            scatter, freedom = self._scatter(slices & self._left, start)
            log_p = _log_tail(float(rollup.surprise[group]), scatter, freedom) - math.log(rollup.share)
            if log_p <= self._log_risk:
                segment = Segment(rollup.names, slices, start, log_p)
                if not self._spares_a_part(segment, max(1.0, scatter)):
                    return segment
                wide = wide or segment
            elif (rejected := rejected + 1) == MOST_REJECTED:
                break
        return wide

    def _scan(self, changed: Array) -> None:
        """Work out anew the groups that have any of these slices."""
        for rollup in self._rollups:
            touched = np.zeros(rollup.size, bool)
            touched[rollup.group[changed]] = True
            rollup.surprise[touched] = 0
            groups, sums = rollup.sums(self._terms, touched[rollup.group] & self._left)
            surprise = _surprise(sums, normal_reach(math.exp(self._log_risk) * rollup.share))
            rollup.surprise[groups] = surprise.max(axis=1)
            # Of equal starts the last, which is the first step that has rows.
            rollup.start[groups] = surprise.shape[1] - surprise[:, ::-1].argmax(axis=1)

    def _candidates(self) -> Iterator[tuple[_Rollup, int]]:
        """The groups whose p is within their share of the risk, the best for its share first."""
        from scipy.special import log_ndtr

        found = []
        for place, rollup in enumerate(self._rollups):
            groups = np.flatnonzero(rollup.surprise)
            log_p = log_ndtr(-rollup.surprise[groups]) - math.log(rollup.share)
            found += [(p, place, group) for p, group in zip(log_p.tolist(), groups.tolist(), strict=True)]
        return ((self._rollups[place], group) for _, place, group in sorted(found))

    def _scatter(self, slices: Array, start: int) -> tuple[float, int]:
        """The factor by which the steps vary more than chance, on each side of the start, and its freedom."""
        bad, trials = self._bad[slices], self._trials[slices]
        deviations, variance = _deviations(bad, trials, start)
        # An outage that is long over can feign no fall, and must not hide one.
        is_outage = deviations > OUTAGE * max(1.0, float(np.median(abs(deviations[variance > 0]))))
        is_outage[start:] = False
        if is_outage.any():
            deviations, variance = _deviations(bad * ~is_outage, trials * ~is_outage, start)
        own = max(0, int(np.count_nonzero(variance)) - 2)
        added = max(0, LEAST_FREEDOM - own)
        usual = 1 + USUAL_SCATTER**2 * variance.sum() / (own + 2)
        return float(deviations @ deviations + added * usual) / (own + added), own + added

    def _spares_a_part(self, segment: Segment, scatter: float) -> bool:
        """Whether, split by one more name, much of it fell far less than the whole, and surely less."""
        terms = self._terms[:, :2, segment.start - 1]
        for rollup in self._rollups:
            if len(rollup.names) == len(segment.names) + 1 and set(rollup.names) > set(segment.names):
                excess, variance = rollup.sums(terms, segment.slices & self._left)[1].T
                due = excess.sum() / variance.sum() * variance
                reach = normal_reach(0.001 / len(due)) * np.sqrt(variance * scatter)
                if variance[(excess < due / 4) & (excess < due - reach)].sum() > SPARED * variance.sum():
                    return True
        return False


def _rollups(keys: Array, starts: int) -> Iterator[_Rollup]:
    """What everything leaves of the risk is shared equally by depth, then by roll-up, group and start."""
    names = np.flatnonzero((keys != keys[0]).any(axis=0)).tolist()  # One with a single key tells nothing.
    deepest = min(MOST_NAMES, len(names))
    for depth in range(deepest + 1):
        share = (1 - EVERYTHING) / deepest if depth else EVERYTHING if names else 1.0
        for chosen in combinations(names, depth):
            rollup = _Rollup(keys, chosen)
            rollup.share = share / math.comb(len(names), depth) / rollup.size / starts
            yield rollup


def _terms(bad: Array, good: Array) -> Array:
    """What adds up over slices, by slice, term and start.

    The terms are the bad trials since the start beyond those expected, their variance, and the trials that
    are expected to be bad and good since the start, and then good and bad before it.
    """
    (earlier, trials), (bad_earlier, all_bad) = (
        np.split(each.cumsum(axis=1), [-1], axis=1) for each in (bad + good, bad)
    )
    later, rate = trials - earlier, np.minimum(over(all_bad, trials), 1)
    variance = earlier * later * rate * (1 - rate) / np.maximum(trials - 1, 1)
    terms = np.empty((len(bad), 6, earlier.shape[1]))
    terms[:, 0], terms[:, 1] = earlier * rate - bad_earlier, variance
    terms[:, 2], terms[:, 3] = later * rate, later * (1 - rate)
    terms[:, 4], terms[:, 5] = earlier * (1 - rate), earlier * rate
    terms *= (variance > 0)[:, None]
    return terms


def _deviations(bad: Array, trials: Array, start: int) -> tuple[Array, Array]:
    """How far each step's bad trials lie from the rate on its side of the start, and their variance.

    The first is in standard deviations.
    """
    rate = np.minimum(over(bad.sum(axis=1), trials.sum(axis=1)), 1)
    variance, residual = rate * (1 - rate) @ trials, bad.sum(axis=0)
    for side in (slice(start), slice(start, None)):
        residual[side] -= over(bad[:, side].sum(axis=1), trials[:, side].sum(axis=1)) @ trials[:, side]
    return over(residual, np.sqrt(variance)), variance


def _surprise(sums: Array, least: float) -> Array:
    """For each group and start, the normal deviate that is as unlikely as its excess; 0 if below `least`.

    It comes from the likelihood ratio of the 2 by 2 table, scaled to the variance, since the normal tail
    would make much of a few bad trials where hardly any were expected.
    """
    from scipy.special import rel_entr

    surprise, excess = np.zeros_like(sums[:, 0]), sums[:, 0] - 0.5  # for continuity
    # The ratio never doubles the normal deviate, so most need no logarithm.
    likely = (excess > 0) & (excess * excess > sums[:, 1] * least * least / 4)
    _, variance, *expected = sums.swapaxes(0, 1)[:, likely]
    signed = np.outer([1, -1, 1, -1], excess[likely])
    deviance = 2 * rel_entr(np.maximum(expected + signed, 0), expected).sum(axis=0)
    surprise[likely] = np.sqrt(np.maximum(deviance, 0) / variance / np.reciprocal(expected).sum(axis=0))
    return surprise * (surprise >= least)


def _log_tail(deviate: float, scatter: float, freedom: int) -> float:
    """The log of the larger p: by chance alone, or by the steps' own scatter and Student's t."""
    from scipy.special import log_ndtr, stdtr

    by_scatter = float(stdtr(freedom, -deviate / math.sqrt(scatter))) if scatter else 0.0
    return max(float(log_ndtr(-deviate)), math.log(by_scatter) if by_scatter else -math.inf)
