"""What a metric is, and the catalogue through which everything else finds one by name."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

# Formulas use arithmetic alone, so they take exact integers or arrays of many matrices at once.
Amount = Any
Ratio = tuple[Amount, Amount]
Formula = Callable[..., Ratio]


class Counts(NamedTuple):
    """One class against the rest: true and false positives, false and true negatives."""

    tp: Amount
    fp: Amount
    fn: Amount
    tn: Amount


class Binomial(NamedTuple):
    """A metric as a rising function of one proportion, hits / (hits + misses)."""

    # Places in `Counts`.
    hits: tuple[int, ...]
    misses: tuple[int, ...]
    # How many misses a hit weighs in the formula: 2 in F1, and 1 where the metric is the proportion itself.
    hit_weight: float

    def split(self, counts: Counts) -> tuple[Amount, Amount]:
        """The hits and the misses among these counts."""
        return sum(counts[cell] for cell in self.hits), sum(counts[cell] for cell in self.misses)

    def to_value(self, share: Amount) -> Amount:
        return self.hit_weight * share / (1 + (self.hit_weight - 1) * share)

    def to_share(self, value: Amount) -> Amount:
        return value / (self.hit_weight - (self.hit_weight - 1) * value)


@dataclass(frozen=True)
class Metric:
    """A formula that returns a numerator and a denominator, and what readers need to know of it.

    A per-class formula takes ``tp, fp, fn, tn``; any other takes the `Counts` of every class.
    """

    formula: Formula
    name: str
    title: str
    meaning: str
    per_class: bool
    aliases: tuple[str, ...] = ()
    bounds: tuple[float, float] = (0.0, 1.0)
    bigger_is_better: bool = True
    # The formula gives the value's signed square, so that the root is taken after the division.
    squared: bool = False
    # The formula has an argument of its own, so no report can list it unasked.
    needs: str | None = None

    def given(self, **arguments: Any) -> "Metric":
        """This metric with the formula's own arguments filled in."""
        return replace(self, formula=partial(self.formula, **arguments), needs=None)

    def value(self, *counts: Any, undefined: float = math.nan) -> float:
        """The metric of one matrix: `undefined` for 0/0, and infinite for any other number over 0."""
        numerator, denominator = self.formula(*counts)
        if not denominator:
            return math.inf if numerator else undefined
        # Rounding each side first is what the compiled shortcut does too, so both give the same bits.
        quotient = float(numerator) / float(denominator)
        return math.copysign(math.sqrt(abs(quotient)), quotient) if self.squared else quotient

    def values(self, *counts: Any) -> Any:
        """The metric of many matrices given as arrays, with NaN for 0/0."""
        with np.errstate(divide="ignore", invalid="ignore"):
            quotient = np.true_divide(*self.formula(*counts))
        return np.copysign(np.sqrt(abs(quotient)), quotient) if self.squared else quotient

    @cached_property
    def terms(self) -> bytes | None:
        """The factors of tp, fp, fn and tn above the line, then below it, if both sides are plain sums.

        They are read off the formula, so that fast paths, intervals and alarms need no second copy.
        """
        if not self.per_class or self.squared or self.needs:
            return None
        alone = [self.formula(*(int(cell == one) for cell in range(4))) for one in range(4)]
        above, below = zip(*alone, strict=True)
        probe = (10007, 100003, 1000003, 10000019)
        sums = tuple(sum(f * count for f, count in zip(side, probe, strict=True)) for side in (above, below))
        if sums != self.formula(*probe) or not all(a in (0, b) and b in (0, 1, 2) for a, b in alone):
            return None
        return bytes(map(int, above + below))

    @cached_property
    def binomial(self) -> Binomial | None:
        """The proportion behind a per-class metric, if one is. (Accuracy is recall of the pooled classes.)"""
        if self.terms is None:
            return None
        above, below = self.terms[:4], self.terms[4:]
        hits = tuple(cell for cell in range(4) if above[cell])
        misses = tuple(cell for cell in range(4) if below[cell] and not above[cell])
        if any(len({below[cell] for cell in side}) != 1 for side in (hits, misses)):
            return None
        return Binomial(hits, misses, below[hits[0]] / below[misses[0]])


METRICS: dict[str, Metric] = {}


def metric(title: str, *aliases: str, per_class: bool = True, **traits: Any) -> Callable[[Formula], Metric]:
    """Enter a formula in the catalogue. Its docstring's first line is what reports say it means."""

    def enter(formula: Formula) -> Metric:
        meaning = (formula.__doc__ or "").partition("\n")[0]
        entry = Metric(formula, formula.__name__, title, meaning, per_class, aliases, **traits)
        METRICS[entry.name] = entry
        return entry

    return enter


def split_name(name: str) -> tuple[str, dict[str, str]]:
    """A metric's main name and implied options: ``macro_ppv`` is ``precision`` with ``average="macro"``."""
    average, _, rest = name.partition("_")
    if average in ("macro", "micro", "weighted") and rest:
        return split_name(rest)[0], {"average": average}
    return next((entry.name for entry in METRICS.values() if name in entry.aliases), name), {}
