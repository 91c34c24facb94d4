"""What `get(name, **options)` asks of a confusion matrix, in the form that formulas take."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from .._formulas import overall, per_class
from .._formulas.averages import is_of_classes
from .._formulas.measure import Measure
from .._formulas.metric import METRICS, Counts, Metric, split_name
from .._inputs.labels import NO_ANSWER, Label, default_positive, label_list
from .._inputs.weights import as_number

if TYPE_CHECKING:
    from .matrix_metrics import MatrixMetrics

KAPPA_POWERS = {"linear": 1, "quadratic": 2}


def one_number(value: Any) -> float:
    if isinstance(value, dict):
        raise ValueError(
            "average=None gives a value for each class; name one with pos_label=, or an average."
        )
    return float(value)


def of_label(label: Label, options: Mapping[str, Any], has_positive: bool = True) -> dict[str, Any]:
    """The options that give this label's entry in the dict of ``average=None``."""
    own = {name: value for name, value in options.items() if name not in ("average", "labels")}
    return own | ({"pos_label": label} if has_positive else {"labels": [label]})


def fbeta_metric(beta: float) -> Metric:
    return _fbeta(as_number(beta, "beta"))


@lru_cache
def _fbeta(beta: float) -> Metric:
    if not (0 <= beta < 1e100 or beta == math.inf):
        raise ValueError(f"beta is {beta}; give 0 or more: above 1 favours recall, below 1 precision.")
    return per_class.recall if beta == math.inf else per_class.fbeta.given(beta=beta)


def read_prices(**costs: Any) -> Counts:
    prices = {name: as_number(cost, f"the cost {name}") for name, cost in costs.items()}
    for name, price in prices.items():
        if not abs(price) < 1e200:
            raise ValueError(f"The cost {name} is {price}; give a finite number.")
    return Counts(**prices)


def metric_of(name: str, options: Mapping[str, Any]) -> Metric:
    """The formula that has this main name, with its own arguments filled in."""
    if name == "cost":
        return overall.cost_metric(read_prices(**{cell: options.get(cell, 0) for cell in Counts._fields}))
    return fbeta_metric(options["beta"]) if name == "fbeta" else METRICS[name]


def is_class_average(name: str, options: Mapping[str, Any] | None = None) -> bool:
    """Whether `get` gives a mean of the classes' own values, which depends on which classes there are."""
    name, implied = split_name(name)
    return is_of_classes(METRICS.get(name), {**(options or {}), **implied}.get("average"))


def over_classes(name: str, options: Mapping[str, Any], classes: list[Label]) -> dict[str, Any]:
    """The options with which an average covers these classes, if there are any and it has no `labels`."""
    is_free = classes and is_class_average(name, options) and options.get("labels") is None
    return {**options, "labels": classes} if is_free else dict(options)


def measure_of(
    matrix: "MatrixMetrics", places: dict[Label, int], name: str, options: Mapping[str, Any]
) -> Measure:
    """For a request that `get` has accepted, to read this matrix or any parts of it.

    `places` numbers the labels, and gains those that it lacks.
    """

    def placed(labels: Iterable[Label]) -> list[int]:
        return [places.setdefault(label, len(places)) for label in labels]

    name, implied = split_name(name)
    options = {**options, **implied}
    metric, power = metric_of(name, options), KAPPA_POWERS.get(options.get("weights", ""))
    no_answer = placed([NO_ANSWER])[0] if matrix._has_unanswered else None
    average = matrix._average(options.get("average", "default"), options.get("pos_label"))
    if metric.per_class and average == "binary":
        positive = np.array(placed([matrix._positive_label(options.get("pos_label"))]))
        return Measure(metric, positive, no_answer=no_answer)
    given, zero_division = options.get("labels"), options.get("zero_division")
    if given is not None:
        known = classes = label_list(given, "one of labels")
    else:
        known = list(matrix._declared or ([] if matrix._pos_label is None else [matrix._pos_label]))
        classes = [*(matrix.labels if metric.per_class else matrix._columns()), *([] if power else known)]
    covers_declared = bool(matrix._declared) and (zero_division is not None or power is not None)
    paired = [] if given is not None or matrix._declared else [c for c in classes if default_positive([c])]
    return Measure(
        metric,
        np.array(placed(dict.fromkeys(classes)), int),
        average or "binary",
        zero_division,
        power,
        covers_unseen=given is not None or covers_declared,
        no_answer=no_answer,
        known=frozenset(placed(known)),
        paired=frozenset(placed(paired)),
    )
