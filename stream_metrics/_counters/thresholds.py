"""Choosing a threshold, with the very formulas and integers that its confusion matrix would use."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._errors import listed, quoted
from .._formulas.averages import AVERAGES, averaged
from .._formulas.metric import METRICS, Counts, split_name
from .._inputs.weights import as_number
from .._kernels.fixed_point import Floats
from .measures import fbeta_metric, metric_of


def best_place(sweep: Counts, name: str, options: dict[str, Any]) -> int | None:
    """Where in a sweep a metric is best within the limits among `options`; None if it is never defined."""
    matrices = list(map(Counts, *(side.tolist() for side in sweep)))
    limits = {key: as_number(value, key) for key, value in options.items() if key[:4] in ("min_", "max_")}
    unused = options.keys() - limits.keys()

    def take(key: str, default: Any = None) -> Any:
        unused.discard(key)
        return options.get(key, default)

    readers = {each: _reader(each, take) for each in (name, *(key[4:] for key in limits))}
    if unused:
        raise TypeError(
            f"{listed(sorted(unused))} is of no use here; a limit is written like min_recall=0.9."
        )
    values: dict[str, Floats] = {each: np.array(list(map(read, matrices))) for each, read in readers.items()}
    allowed = np.ones(len(matrices), bool)
    for place, (key, limit) in enumerate(limits.items()):
        sign = 1 if key.startswith("min_") else -1
        signed = np.where(allowed, sign * values[key[4:]], np.nan)
        # Sums of weights are rounded before they are divided, so a value at the very limit may fall short.
        if not (allowed := (signed >= sign * limit) | np.isclose(signed, sign * limit, 1e-15, 0)).any():
            others = "".join(f" with {other}={limits[other]}" for other in list(limits)[:place])
            best = sign * np.fmax.reduce(signed)
            raise ValueError(f"No threshold meets {key}={limit}{others}: the best is {best}. Loosen a limit.")
    main = split_name(name)[0]
    merit = values[name] if main != "cost" and METRICS[main].bigger_is_better else -values[name]
    tied = np.flatnonzero(allowed & (merit == np.fmax.reduce(merit[allowed])))
    # Of equals, the one with the fewest false alarms, and of those the one that finds most.
    return int(tied[sweep.fp[tied] == sweep.fp[tied[0]]][-1]) if len(tied) else None


def _reader(name: str, take: Callable[..., Any]) -> Callable[[Counts], float]:
    """The function that gives this metric from the positive class's counts. `take` gives its options."""
    if not isinstance(name, str):
        raise TypeError(f'The metric is {quoted(name)}; give its name, such as "f1".')
    if name == "cost":
        if take("fp") is None or take("fn") is None:
            raise TypeError("The cost needs a price for each kind of error, such as fp=1, fn=20.")
        cost = metric_of(name, {cell: take(cell, 0) for cell in Counts._fields})
        return lambda counts: cost.value(*counts)
    main, implied = split_name(name)
    if main not in METRICS or (implied and not METRICS[main].per_class):
        raise ValueError(f"There is no metric {quoted(name)}; try {listed(['cost', *METRICS], 40)}.")
    metric = fbeta_metric(take("beta")) if main == "fbeta" else METRICS[main]
    if not metric.per_class:
        return lambda counts: metric.value(_classes(counts))
    average = implied.get("average") or take("average", "binary")
    if average in AVERAGES:
        return lambda counts: averaged(metric, _classes(counts), average, None)
    if average != "binary":
        raise ValueError(f"average is {quoted(average)}; give one of {listed(('binary', *AVERAGES))}.")
    return lambda counts: metric.value(*counts)


def _classes(counts: Counts) -> list[Counts]:
    """The classes that a matrix with these counts would have seen."""
    return [each for each in (Counts(*counts[::-1]), counts) if any(each[:3])]
