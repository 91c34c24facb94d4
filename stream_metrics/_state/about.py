"""What readers need to know of a metric: its title, meaning, bounds and direction."""

import math
from typing import NamedTuple

from .._formulas.metric import METRICS, Metric, split_name

DIFFERENCE = "difference"


class About(NamedTuple):
    title: str
    meaning: str
    bounds: tuple[float, float] = (0.0, 1.0)
    bigger_is_better: bool = True
    # False for a metric that describes the rows, or of which nothing is known: no value of it is worst.
    has_direction: bool = True


TOP_K = {f"top_{k}_accuracy": k for k in (1, 2, 5)}
# The metrics that are no formula of TP, FP, FN and TN. A new accumulator may enter its own.
ABOUT = {
    "roc_auc": About("ROC AUC (c-statistic)", "The chance that a positive row outscores a negative one."),
    "average_precision": About(
        "Average precision (PR AUC)", "Precision averaged over all recalls; guessing scores the prevalence."
    ),
    "sensitivity_at": About("Sensitivity at a specificity", "The most positives found within that limit."),
    "specificity_at": About("Specificity at a sensitivity", "The most negatives passed within that limit."),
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
    "top_k_accuracy": About("Top-k accuracy", "The share of rows whose true class was among the likeliest."),
    **{
        name: About(f"Top-{k} accuracy", f"The share of rows whose true class ranked {k} or better.")
        for name, k in TOP_K.items()
    },
    "exact_match": About("Exact match (subset accuracy)", "The share of rows with every label right."),
    "hamming_loss": About("Hamming loss", "The share of all yes-or-no calls that were wrong.", (0, 1), False),
    "mcnemar": About(
        "McNemar's p-value",
        "How likely so uneven a split is between equally accurate models.",
        has_direction=False,
    ),
    "delong": About(
        "DeLong's p-value", "How likely so wide a gap is between models of equal AUC.", has_direction=False
    ),
    "cost": About("Mean cost", "What the errors cost, per row.", (0, math.inf), False),
}
_AVERAGE_MEANINGS = {
    "macro": "The mean of the classes' {}; a rare class counts as much as a common one.",
    "micro": "The {} of all classes' counts added together.",
    "weighted": "The mean of the classes' {}, each weighted by its size.",
}


def about(name: str) -> About:
    """Of any name that a report uses: ``ppv``, ``macro_f1``, ``v2.f1`` or ``difference.f1``."""
    owner, _, name = name.rpartition(".")
    main, options = split_name(name)
    unknown = About(main.replace("_", " ").capitalize(), "", (-math.inf, math.inf), has_direction=False)
    entry: Metric | About = METRICS.get(main) or ABOUT.get(main) or unknown
    title, meaning, (low, high) = entry.title, entry.meaning, entry.bounds
    if average := options.get("average"):
        title = in_sentence(title)
        title, meaning = f"{average.title()} {title}", _AVERAGE_MEANINGS[average].format(_short(title))
    if owner == DIFFERENCE:
        title, low, high = f"Difference in {in_sentence(short_title(name))}", low - high, high - low
    elif owner:
        title = f"{short_title(name)} of {owner}"
    return About(title, meaning, (low, high), entry.bigger_is_better, entry.has_direction)


def short_title(name: str) -> str:
    return "MCC" if name == "mcc" else about(name).title if "." in name else _short(about(name).title)


def in_sentence(title: str) -> str:
    """With a small first letter, unless it starts an abbreviation or a surname."""
    is_name = title.startswith(
        ("Brier", "Cohen", "DeLong", "Fowlkes", "Hamming", "Jaccard", "Kolmogorov", "Matthews")
    )
    return title[0].lower() + title[1:] if title[1:2].islower() and not is_name else title


def _short(title: str) -> str:
    return title.partition(" (")[0]


def catalogue(*, per_class: bool) -> list[str]:
    """The formulas of a confusion matrix that need no argument."""
    return [name for name, entry in METRICS.items() if entry.per_class == per_class and not entry.needs]
