"""The sequential test behind an Alarm: evidence that a share of hits has crossed a limit, slice by slice."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from .._inputs.labels import Label
from .._kernels.fixed_point import Floats
from .._state.accumulator import in_order

Key = tuple[Label | None, ...]

# The changes looked for, in log odds: from 4 down to 0.02. Saved evidence is by these and by `_prior_mass`.
_SHIFTS = 4 * 0.5 ** (np.arange(16) / 2)
# Far more than fires any alarm, and far from overflow.
_LARGEST_LOG_RATIO = 300


class Trials(dict[Key, tuple[int, int]]):
    """One block's hits and misses in each slice."""

    def add(self, key: Key, hits: int, misses: int) -> None:
        earlier_hits, earlier_misses = self.get(key, (0, 0))
        self[key] = earlier_hits + hits, earlier_misses + misses


class Evidence:
    """For each slice and size of change, the likelihood ratio summed over the trials at which it may begin.

    One prior runs over the trials of all slices, and each trial gives its mass to its own slice. So the
    evidence of the healthy slices and the mass still to come start at 1 together, and cannot be expected to
    grow, however many slices turn up. By Ville's inequality they reach 1 / p with a chance of p at most.
    """

    def __init__(self, limits: Sequence[tuple[float, int]], false_alarm: float) -> None:
        """A limit is a share of hits, and the sign of the changes from it that are looked for."""
        shares = np.repeat([share for share, _ in limits], len(_SHIFTS))
        shifts = np.concatenate([sign * _SHIFTS for _, sign in limits])
        # For each change, the log of how much likelier it makes a miss, and a hit, than the limit does.
        self._per_miss = -np.log1p(shares * np.expm1(shifts))
        self._per_hit = self._per_miss + shifts
        self._none, self._enough = np.zeros(len(shifts)), 1 / false_alarm
        self.trials = 0
        self.ratios: dict[Key, Floats] = {}
        self.fired: set[Key] = set()

    def keys(self) -> list[Key]:
        return sorted(self.ratios, key=in_order)

    def weigh(self, block: Mapping[Key, tuple[int, int]]) -> None:
        """Multiply the ratio of every change time so far, and of those in this block, by the block's own."""
        trials = sum(hits + misses for key, (hits, misses) in block.items() if key not in self.fired)
        passed, to_come = _prior_mass(self.trials, trials)
        self.trials += trials
        for key, (hits, misses) in block.items():
            ratios = self.ratios.setdefault(key, self._none)
            if key in self.fired or not hits + misses:
                continue
            prior = passed * ((hits + misses) / trials) / len(ratios)
            logs = np.minimum(
                float(hits) * self._per_hit + float(misses) * self._per_miss, _LARGEST_LOG_RATIO
            )
            ratios = self.ratios[key] = (ratios + prior) * np.exp(logs)
            if ratios.sum() + to_come >= self._enough:
                self.fired.add(key)

    def restore(self, key: Key, ratios: Floats, fired: bool) -> None:
        if ratios.shape != self._none.shape or not np.all((ratios >= 0) & (ratios < math.inf)):
            raise ValueError(f"its evidence is not {len(self._none)} finite numbers from 0 up")
        self.ratios[key] = ratios
        if fired:
            self.fired.add(key)


def _prior_mass(before: int, trials: int) -> tuple[float, float]:
    """The prior chance that the change begins among these trials, and after them.

    Its tail is long, so that an old alarm is only a little slower than a new one.
    """
    left = (1 + before / 1000) ** -0.25
    passed = -left * math.expm1(-0.25 * math.log1p(trials / (1000 + before)))
    return passed, left - passed
