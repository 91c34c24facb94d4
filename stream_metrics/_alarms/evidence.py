"""The sequential test behind an Alarm: evidence that a share of hits has crossed a limit, slice by slice."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._inputs.labels import Label
from .._kernels.fixed_point import Floats
from .._state.accumulator import in_order

Key = tuple[Label | None, ...]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

HIT, NO_TRIAL, MISS = 1, 0, -1

# The changes looked for, in log odds: from 4 down to 0.02. Saved evidence is by these and by `_prior_mass`.
_SHIFTS = 4 * 0.5 ** (np.arange(16) / 2)
# Far more than fires any alarm, and far from overflow.
_LARGEST_LOG_RATIO = 300
_TRIALS_AT_ONCE = 50_000


class Limit(NamedTuple):
    """A share of hits, and the sign of the changes from it that are looked for."""

    share: float
    sign: int


class Trials(NamedTuple):
    """Like trials, in the order of their blocks. The order within a block is not known."""

    slice: Ints
    block: Ints
    hit: Mask
    weight: Floats
    """As a share of the largest that a row may have."""
    rows: Ints

    @classmethod
    def among(cls, slices: Ints, blocks: Ints, outcome: Ints, weight: Floats, rows: Ints) -> "Trials":
        """Those of these rows that are hits or misses, and weigh anything."""
        chosen = (outcome != NO_TRIAL) & (weight > 0)
        return cls._make(column[chosen] for column in (slices, blocks, outcome == HIT, weight, rows))

    def lots(self) -> Iterator["Trials"]:
        """Whole blocks, few enough at a time that their evidence takes little memory."""
        starts = np.unique(self.block.searchsorted(self.block[::_TRIALS_AT_ONCE]))
        return map(Trials._make, zip(*(np.split(column, starts[1:]) for column in self), strict=True))


@dataclass(frozen=True)
class Course:
    """One slice's blocks, in order."""

    block: Ints
    gains: Floats
    """For each block and size of change, the log of how much likelier that change makes it than the limit."""
    prior: Floats
    """The chance that the change begins in this block of this slice."""
    to_come: Floats
    """The chance that it begins after this block, in any slice."""

    def __getitem__(self, blocks: slice) -> "Course":
        return Course(self.block[blocks], self.gains[blocks], self.prior[blocks], self.to_come[blocks])

    def log_ratios(self, before: Floats) -> Floats:
        """After each block. The recursion ``ratios = (ratios + prior) * exp(gains)``, for all at once."""
        total, begun = self._by_start()
        with np.errstate(divide="ignore"):
            begun[0] = np.logaddexp(begun[0], np.log(before))
        return total + np.logaddexp.accumulate(begun)

    def likeliest_start(self) -> int:
        """The block at which a change that lasts to the end is likeliest to have begun."""
        total, begun = self._by_start()
        return int(self.block[np.logaddexp.reduce(begun + total[-1], axis=1).argmax()])

    def _by_start(self) -> tuple[Floats, Floats]:
        total = self.gains.cumsum(axis=0)
        return total, np.log(self.prior)[:, None] - (total - self.gains)


class Evidence:
    """For each slice and size of change, the likelihood ratio summed over the trials at which it may begin.

    One prior runs over the trials of all slices, and each trial gives its mass to its own slice. So the
    evidence of the healthy slices and the mass still to come start at 1 together, and cannot be expected to
    grow, however many slices turn up. By Ville's inequality they reach 1 / p with a chance of p at most.
    """

    def __init__(self, limits: Sequence[Limit], false_alarm: float, trials: int = 0) -> None:
        self.limits, self.false_alarm, self.trials = limits, false_alarm, trials
        self.ratios: dict[Key, Floats] = {}
        self.fired: set[Key] = set()
        shares = np.repeat([limit.share for limit in limits], len(_SHIFTS))
        shifts = np.concatenate([limit.sign * _SHIFTS for limit in limits])
        per_miss = -np.log1p(shares * np.expm1(shifts))
        # What a miss, and a hit, of the largest weight wins of the stake. A lighter row wins in proportion.
        self._returns = np.expm1([per_miss, per_miss + shifts])
        self.none = np.zeros(len(shifts))

    def ordered_keys(self) -> list[Key]:
        return sorted(self.ratios, key=in_order)

    def weigh_one(self, key: Key, hit: bool, weight: float) -> None:
        """What `weigh` does with a single trial, several times as fast."""
        passed, to_come = _prior_mass(float(self.trials), 1)
        self.trials += 1
        before = self.ratios.get(key, self.none) + passed / len(self.none)
        self.ratios[key] = before * (1 + weight * self._returns[int(hit)])
        if self._is_enough(self.ratios[key], to_come):
            self.fired.add(key)

    def weigh(self, keys: Sequence[Key], trials: Trials) -> None:
        """A slice's evidence stops changing at the block that fires it."""
        for key, course in self.courses(keys, trials):
            ratios = capped(course.log_ratios(self.ratios.get(key, self.none)))
            crossed = self._is_enough(ratios, course.to_come)
            self.ratios[key] = ratios[crossed.argmax() if crossed.any() else -1].copy()
            if crossed.any():
                self.fired.add(key)

    def peak(self, logs: Floats, course: Course) -> tuple[int, Limit] | None:
        """Where in the course the evidence is greatest, and against which limit, if it is enough."""
        if not (crossed := self._is_enough(capped(logs), course.to_come)).any():
            return None
        place, change = divmod(int(np.where(crossed[:, None], logs, -np.inf).argmax()), logs.shape[1])
        return place, self.limits[change // len(_SHIFTS)]

    def courses(self, keys: Sequence[Key], trials: Trials) -> Iterator[tuple[Key, Course]]:
        """Count these trials, and give the course of each slice that has not fired."""
        if not len(trials.rows):
            return
        starts, place = runs(trials.block)
        sizes = np.add.reduceat(trials.rows, starts).astype(float)
        passed, to_come = _prior_mass(float(self.trials) + sizes.cumsum() - sizes, sizes)
        prior = (passed / sizes / len(self.none))[place] * trials.rows
        self.trials += int(trials.rows.sum())
        for code, own in grouped(trials.slice):
            if keys[code] not in self.fired:
                gains = self._gains(trials.hit[own], trials.weight[own]) * trials.rows[own, None]
                firsts, _ = runs(place[own])
                if len(firsts) < len(own):
                    gains = np.add.reduceat(gains, firsts)
                gains = gains.clip(-_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)
                blocks, mass = own[firsts], np.add.reduceat(prior[own], firsts)
                yield keys[code], Course(trials.block[blocks], gains, mass, to_come[place[blocks]])

    def restore(self, key: Key, ratios: Floats, fired: bool) -> None:
        if ratios.shape != self.none.shape or not np.all((ratios >= 0) & (ratios < math.inf)):
            raise ValueError(f"its evidence is not {len(self.none)} finite numbers from 0 up")
        self.ratios[key] = ratios
        if fired:
            self.fired.add(key)

    def _gains(self, hit: Mask, weight: Floats) -> Floats:
        weights, codes = np.unique(weight, return_inverse=True)
        gains: Floats = np.log1p(weights[:, None, None] * self._returns)[codes, hit.astype(int)]
        return gains

    def _is_enough(self, ratios: Floats, to_come: Floats) -> Mask:
        enough: Mask = ratios.sum(axis=-1) + to_come >= 1 / self.false_alarm
        return enough


def capped(logs: Floats) -> Floats:
    """The ratios whose logs these are, short of overflow."""
    ratios: Floats = np.exp(np.minimum(logs, _LARGEST_LOG_RATIO))
    return ratios


def runs(*columns: NDArray[Any]) -> tuple[Ints, Ints]:
    """Where each run of equal rows starts, and each row's run."""
    is_first = np.ones(len(columns[0]), bool)
    is_first[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return np.flatnonzero(is_first), is_first.cumsum() - 1


def grouped(codes: Ints) -> Iterator[tuple[int, Ints]]:
    """Each code with the places that hold it, in order."""
    order = codes.argsort(kind="stable")
    starts, _ = runs(codes[order])
    return zip(codes[order[starts]].tolist(), np.split(order, starts)[1:], strict=True)


def _prior_mass(before: Any, trials: Any) -> tuple[Floats, Floats]:
    """The prior chance that the change begins among so many trials, and after them.

    Its tail is long, so that an old alarm is only a little slower than a new one.
    """
    left = (1 + before / 1000) ** -0.25
    passed = -left * np.expm1(-0.25 * np.log1p(trials / (1000 + before)))
    return passed, left - passed
