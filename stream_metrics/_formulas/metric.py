"""What a metric is, and the catalogue through which everything else finds one by name."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property, lru_cache, partial
from typing import Any, Literal, NamedTuple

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


def unanswered_negatives(own: Amount, everywhere: Amount, true_classes: Amount) -> Amount:
    """The rows without an answer that are no true negatives of a class, given its own and all of them.

    With two classes a true negative is a hit of the other class, which no answer is. With more, a row is a
    true negative of every class that is neither its truth nor its prediction, right or wrong.
    """
    return (everywhere - own) * (true_classes <= 2)


def answered(counts: Counts, unanswered: Amount) -> Counts:
    """A class's counts, with its unanswered negatives taken out of the true ones."""
    return counts._replace(tn=counts.tn - unanswered)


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


@dataclass(frozen=True, eq=False)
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
    # False where neither more nor less is better, so that no model can win by it.
    has_direction: bool = True
    # Where the formula reads an unanswered negative: as "fp" if it asks whether negatives were found, as
    # "tn" if it only needs the number of all rows, and otherwise nowhere.
    unanswered: Literal["fp", "tn"] | None = None

    def view(self, counts: Counts, unanswered: Amount) -> Counts:
        """The counts to give the formula, from a class's plain ones, whose `tn` holds the `unanswered`."""
        if self.unanswered == "tn":
            return counts
        counts = answered(counts, unanswered)
        return counts._replace(fp=counts.fp + unanswered) if self.unanswered else counts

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


# What the manual also calls the metrics, beside the `aliases` that are methods too.
_OTHER_NAMES = {
    "precision": "positive_predictive_value",
    "recall": "true_positive_rate",
    "specificity": "true_negative_rate",
    "npv": "negative_predictive_value",
    "f1": "dice dice_coefficient f1_score",
    "fbeta": "f_beta",
    "jaccard": "iou threat_score",
    "fowlkes_mallows": "fowlkes_mallows_index",
    "fpr": "false_positive_rate fall_out fallout",
    "fnr": "false_negative_rate miss_rate",
    "fdr": "false_discovery_rate",
    "false_omission_rate": "for",
    "informedness": "youdens_j youden_j youden",
    "markedness": "deltap",
    "lr_positive": "lr+ positive_likelihood_ratio",
    "lr_negative": "lr- negative_likelihood_ratio",
    "diagnostic_odds_ratio": "dor",
    "prevalence": "base_rate",
    "geometric_mean": "g_mean gmean",
    "mcc": "matthews_correlation",
    "kappa": "cohens_kappa cohen_kappa",
    "roc_auc": "auc auroc auc_roc aucroc rocauc c_statistic",
    "average_precision": "ap pr_auc auc_pr aucpr aupr auprc prauc",
    "ks": "kolmogorov_smirnov",
    "log_loss": "cross_entropy",
    "brier": "brier_score",
    "ece": "calibration_error expected_calibration_error",
    "exact_match": "subset_accuracy",
}
_MAIN_NAMES = {other: name for name, others in _OTHER_NAMES.items() for other in others.split()}


def split_name(name: str) -> tuple[str, dict[str, str]]:
    """A metric's main name and implied options: ``Macro PPV`` is ``precision`` with ``average="macro"``."""
    if not isinstance(name, str):
        raise TypeError(f'The metric is {name!r}; give its name, such as "recall".')
    main, average = _split_name(name)
    return main, {"average": average} if average else {}


@lru_cache(1024)
def _split_name(name: str) -> tuple[str, str | None]:
    plain = re.sub(r"[ -]+(?=.)", "_", name.strip().lower().translate(_MARKS))
    average, _, rest = plain.partition("_")
    if average in ("macro", "micro", "weighted") and rest:
        return _split_name(rest)[0], average
    aliased = (entry.name for entry in METRICS.values() if plain in entry.aliases)
    return next(aliased, _MAIN_NAMES.get(plain, plain)), None


_MARKS = str.maketrans({"\N{MINUS SIGN}": "-", "'": None, "\N{RIGHT SINGLE QUOTATION MARK}": None})


def suggestions(name: str, offered: Collection[str]) -> Collection[str]:
    """What a name that is not offered may have meant. A short or a known name is never taken for another."""
    main = split_name(name)[0]
    if len(main) <= 4 or main in METRICS or main in _OTHER_NAMES:
        return offered
    spellings = [*offered, *_MAIN_NAMES, *(alias for entry in METRICS.values() for alias in entry.aliases)]
    nearest = [split_name(spelling)[0] for spelling in get_close_matches(main, spellings, 1, 0.75)]
    return [near for near in nearest if near in offered] or offered
