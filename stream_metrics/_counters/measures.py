"""What `get(name, **options)` asks of a confusion matrix, in the form that formulas take."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._formulas.measure import Measure, cost_metric, whole_measure
from .._formulas.metric import METRICS, split_name
from .._formulas.posterior import Array
from .._inputs.labels import Label, label_list
from .class_metrics import fbeta_metric
from .matrix import ConfusionMatrix
from .matrix_metrics import _KAPPA_POWERS, read_prices


def one_number(value: Any) -> float:
    if isinstance(value, dict):
        raise ValueError(
            "average=None gives a value for each class; name one with pos_label=, or an average."
        )
    return float(value)


def measure_of(
    matrix: ConfusionMatrix, places: dict[Label, int], name: str, options: Mapping[str, Any]
) -> Measure:
    """For a request that `get` has accepted. `places` numbers the labels, and gains those that it lacks."""

    def placed(labels: list[Label]) -> Array:
        return np.array([places.setdefault(label, len(places)) for label in labels], int)

    name, implied = split_name(name)
    options = {**options, **implied}
    if name == "cost":
        metric = cost_metric(read_prices(**{cell: options.get(cell, 0) for cell in ("tp", "fp", "fn", "tn")}))
    else:
        metric = fbeta_metric(options["beta"]) if name == "fbeta" else METRICS[name]
    if not metric.per_class:
        table = matrix._table()
        power = _KAPPA_POWERS.get(options.get("weights", ""))
        return whole_measure(metric, placed(table.labels), placed(table.labels)[table.true], power)
    average = matrix._average(options.get("average", "default"), options.get("pos_label"))
    if average in ("binary", None):
        return Measure(metric, placed([matrix._positive_label(options.get("pos_label"))]))
    given = options.get("labels")
    classes = matrix.labels if given is None else label_list(given, "one of labels")
    return Measure(metric, placed(classes), str(average), options.get("zero_division"))
