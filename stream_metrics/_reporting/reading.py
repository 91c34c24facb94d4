"""The metrics of one set of rows by name, whichever accumulators counted them."""

import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from threading import RLock
from typing import Any, NamedTuple

from .._formulas.averages import AVERAGES, averaged
from .._formulas.metric import METRICS, Counts, Metric, split_name
from .._inputs.labels import Label

Interval = tuple[float, float]
AVERAGED = ("precision", "recall", "f1")
_TOP = {f"top_{k}_accuracy": k for k in (1, 2, 5)}
_CATCHING = RLock()  # Warning filters are global, and threads would restore each other's.
_QUICK = ("accuracy", "exact_match", "roc_auc")


class About(NamedTuple):
    title: str
    meaning: str
    bounds: Interval = (0.0, 1.0)
    bigger_is_better: bool = True


# The metrics that are no formula of TP, FP, FN and TN, and so are not in the catalogue.
_OTHERS = {
    "roc_auc": About("ROC AUC (c-statistic)", "The chance that a positive row outscores a negative one."),
    "average_precision": About(
        "Average precision (PR AUC)", "Precision averaged over all recalls; guessing scores the prevalence."
    ),
    "ks": About("Kolmogorov-Smirnov (KS)", "The widest gap between the two classes' spreads of scores."),
    "log_loss": About(
        "Log loss (cross-entropy)", "A penalty that is heaviest on confident mistakes.", (0, math.inf), False
    ),
    "brier": About("Brier score", "The mean squared error of the probabilities.", (0, 1), False),
    "ece": About(
        "Calibration error (ECE)",
        "The mean gap between a probability and how often it came true.",
        (0, 1),
        False,
    ),
    **{
        name: About(f"Top-{k} accuracy", f"The share of rows whose true class ranked {k} or better.")
        for name, k in _TOP.items()
    },
    "exact_match": About("Exact match (subset accuracy)", "The share of rows with every label right."),
    "hamming_loss": About("Hamming loss", "The share of all yes-or-no calls that were wrong.", (0, 1), False),
    "cost": About("Mean cost", "What the errors cost, per row.", (0, math.inf), False),
}
_AVERAGE_MEANINGS = {
    "macro": "The mean of the classes' {}; a rare class counts as much as a common one.",
    "micro": "The {} of all classes' counts added together.",
    "weighted": "The mean of the classes' {}, each weighted by its size.",
}


def about(name: str) -> About:
    main, options = split_name(name)
    entry: Metric | About = METRICS.get(main) or _OTHERS.get(main) or About(main, "")
    title, meaning = entry.title, entry.meaning
    if average := options.get("average"):
        title = title[0].lower() + title[1:] if title[1].islower() else title
        title, meaning = f"{average.title()} {title}", _AVERAGE_MEANINGS[average].format(_short(title))
    return About(title, meaning, entry.bounds, entry.bigger_is_better)


def short_title(name: str) -> str:
    return "MCC" if name == "mcc" else _short(about(name).title)


def _short(title: str) -> str:
    return title.partition(" (")[0]


def catalogue(*, per_class: bool) -> list[str]:
    return [name for name, entry in METRICS.items() if entry.per_class == per_class and not entry.needs]


def has_quick_interval(name: str) -> bool:
    """Whether the interval comes from a formula, and not from thousands of simulated matrices."""
    return bool(METRICS[name].binomial) if name in METRICS and name != "accuracy" else name in _QUICK


@contextmanager
def warnings_as(notes: list[str]) -> Iterator[None]:
    """What the library would warn of belongs in the report, once."""
    with _CATCHING, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    notes.extend(text for text in dict.fromkeys(str(w.message) for w in caught) if text not in notes)


@dataclass
class Reading:
    """`predictions` counted labels and `scores` counted scores; either may be None."""

    predictions: Any
    scores: Any
    positive: Label | None
    weighted: bool = False

    @property
    def leaf(self) -> Any:
        return self.scores if self.predictions is None else self.predictions

    def has(self, kind: str) -> bool:
        return any(leaf is not None and leaf._kind == kind for leaf in (self.predictions, self.scores))

    def families(self) -> dict[str, list[str]]:
        """The names of the metrics that these rows can give, by what they describe."""
        names: dict[str, list[str]] = {"positive": [], "overall": [], "averages": [], "scores": []}
        if self.predictions is not None:
            names["positive"] = catalogue(per_class=True) if self.positive is not None else []
            names["averages"] = [f"{average}_{name}" for average in AVERAGES for name in AVERAGED]
            is_matrix = self.has("ConfusionMatrix")
            names["overall"] = catalogue(per_class=False) if is_matrix else ["exact_match", "hamming_loss"]
        if self.has("MulticlassScores"):
            names["scores"] = ["macro_roc_auc", "weighted_roc_auc", "macro_average_precision"]
            names["scores"] += [name for name, k in _TOP.items() if k < len(self.scores.labels)]
            names["scores"] += ["log_loss"] if self.has_probabilities else []
        elif self.scores is not None:
            names["scores"] = ["roc_auc", "average_precision", "ks"]
            names["scores"] += ["log_loss", "brier", "ece"] if self.has_probabilities else []
        return names

    def names(self) -> list[str]:
        return [name for family in self.families().values() for name in family]

    def headline(self) -> list[str]:
        """The few metrics to show where there is little room. The first is the one to rank by."""
        if self.predictions is None:
            return [
                name
                for name in self.families()["scores"]
                if name not in ("ks", "ece", "weighted_roc_auc", "top_2_accuracy")
            ]
        if self.positive is not None:
            return ["f1", "precision", "recall", "specificity"] + ["roc_auc"] * (self.scores is not None)
        if self.has("ConfusionMatrix"):
            return ["accuracy", "macro_f1", "mcc"] + ["roc_auc"] * (self.scores is not None)
        return ["exact_match", "micro_f1", "macro_f1", "hamming_loss"]

    def cards(self) -> list[str]:
        """The metrics that the page leads with: two rows of four, where there are as many."""
        wanted = ["recall", "specificity", "precision", "npv", "f1", "accuracy", "mcc", "roc_auc", "kappa"]
        wanted += ["exact_match", "hamming_loss", "macro_f1", "macro_precision", "macro_recall"]
        names = self.names()
        wanted = [name for name in wanted if name in names] + self.families()["scores"] + self.headline()
        return list(dict.fromkeys(wanted))[:8]

    @cached_property
    def has_probabilities(self) -> bool:
        try:
            with warnings_as([]):
                self.scores.log_loss()
        except ValueError:
            return False
        return True

    def value(self, name: str) -> float:
        if name in _TOP and self.has("MulticlassScores"):
            return float(self.scores.top_k_accuracy(_TOP[name]))
        main, implied = split_name(name)
        metric = METRICS.get(main)
        if metric and not metric.needs and self.predictions is not None:
            # Straight from the formulas, so that the classes are counted once for all the metrics.
            if metric.per_class and implied:
                return averaged(metric, self._classes, implied["average"], None)
            if metric.per_class and self.positive is not None:
                return metric.value(*self.predictions._against_rest(self.positive))
            if not (metric.per_class or implied) and self.has("ConfusionMatrix"):
                return metric.value(self._classes)
        leaf, options = self._source(name)
        return float(leaf.get(name, **options))

    @cached_property
    def _classes(self) -> list[Counts]:
        return list(self.predictions._classes())

    def values(self, names: Iterable[str]) -> dict[str, float]:
        return {name: self.value(name) for name in names}

    def intervals(self, names: Iterable[str]) -> dict[str, Interval]:
        """The 95% intervals of those of the metrics that have one."""
        found = {}
        for name in names:
            leaf, options = self._source(name)
            if hasattr(leaf, "interval") and not self.weighted:
                try:
                    low, high = leaf.interval(name, **options)
                except ValueError:  # The metric has none, or the counts are too many for its method.
                    continue
                if not (math.isnan(low) or math.isnan(high)):
                    found[name] = (float(low), float(high))
        return found

    def estimate(self, name: str) -> tuple[float, float, float]:
        """The value and the ends of its interval, which are NaN if it has none."""
        return self.value(name), *self.intervals([name]).get(name, (math.nan, math.nan))

    def _source(self, name: str) -> tuple[Any, dict[str, Any]]:
        main, implied = split_name(name)
        if self.predictions is None or (self.scores is not None and main in self.scores._metric_names):
            return self.scores, {}
        binary = not implied and main in METRICS and METRICS[main].per_class and self.positive is not None
        return self.predictions, {"pos_label": self.positive} if binary else {}
