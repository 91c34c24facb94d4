"""One number of a report by name, for a gate."""

import math

from .reading import warnings_as
from .summary import Summary


def number_in(summary: Summary, name: str) -> float:
    """``rows``, a metric, or an end of its 95% interval, as ``recall_low``. NaN if it is undefined.

    A name that these rows cannot give, however many they are, raises a ValueError.
    """
    name = name.lower()
    if name in ("rows", "skipped"):
        return float(getattr(summary, name))
    metric, _, end = name.rpartition("_")
    if end not in ("low", "high"):
        metric, end = name, ""
    with warnings_as([]):
        if metric == "cost" and summary.costs:
            return math.nan if end else summary.metrics["cost"]
        try:
            value = summary.whole.value(metric)
        except TypeError:
            raise ValueError(f"{metric} needs an argument of its own; name another metric.") from None
        return summary.whole.estimate(metric)[1 + (end == "high")] if end else value
