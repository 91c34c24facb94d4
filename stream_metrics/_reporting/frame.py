"""A state as rows for a data frame."""

from collections.abc import Iterable
from typing import Any

from .._errors import listed, warn
from .._formulas.metric import Counts
from .._inputs.labels import positive_label
from .._kernels.fixed_point import Floats
from .._state.about import DIFFERENCE
from .._state.accumulator import Accumulator
from .quiet import warnings_as
from .summary import Summary


def table(
    accumulator: Accumulator,
    metrics: str | Iterable[str] | None = None,
    *,
    pos_label: Any = None,
    intervals: bool = False,
) -> list[dict[str, Any]]:
    """One dict for each slice and step, ready for a data frame: its keys, `start`, `rows` and the metrics.

    Args:
        accumulator: Any accumulator. One without slices or steps gives a single dict.
        metrics: Names, as `get` takes them. By default, all that a report lists. ``tp``, ``fp``,
            ``fn`` and ``tn`` give the positive class's counts.
        pos_label: The positive class, in place of the accumulator's.
        intervals: Add the ends of each 95% interval, as ``recall_low`` and ``recall_high``.

    >>> from stream_metrics import ConfusionMatrix, Sliced
    >>> sliced = Sliced(ConfusionMatrix(), by="country")
    >>> sliced.update_many([1, 1, 1], [1, 0, 1], by=["FR", "FR", "DE"])
    >>> table(sliced, ["recall"])
    [{'country': 'DE', 'rows': 1, 'recall': 1.0}, {'country': 'FR', 'rows': 2, 'recall': 0.5}]
    """
    summary = Summary(accumulator, pos_label, strict=False)
    for note in summary.notes:
        warn(note)
    asked = summary.names if metrics is None else [metrics] if isinstance(metrics, str) else list(metrics)
    whole, parts = summary.whole, summary.groups
    names = [
        spelt for name in asked if name not in Counts._fields for spelt in _for_each_model(summary, name)
    ]
    cells = [name for name in asked if name in Counts._fields]
    whole.values(names)  # What the whole cannot give is refused, even if a slice could guess.
    columns: dict[str, list[Any]] = {"start": parts.starts} if summary.timed else {}
    columns["rows"] = parts.rows.tolist()
    if cells:
        if not whole.classes_in:
            raise ValueError(
                f"{listed(cells)} need one model's true and predicted labels, which these counts lack."
            )
        positive = positive_label(None, summary.labels) if whole.positive is None else whole.positive
        counts = whole.classes_in(parts, [positive]).shown
        columns |= {cell: _amounts(getattr(counts, cell)[0]) for cell in cells}
    with warnings_as([]):
        columns |= {name: values.tolist() for name, values in parts.metrics(names).items()}
        for name, ends in parts.intervals(names if intervals else []).items():
            columns[f"{name}_low"], columns[f"{name}_high"] = ends.tolist()
    columns = {
        f"by_{name}" if name in columns else name: keys for name, keys in parts.columns.items()
    } | columns
    blank = dict.fromkeys(columns)
    rows = [blank.copy() for _ in range(len(parts))]
    for name, column in columns.items():  # Twice as quick as making each dict from its pairs.
        for row, value in zip(rows, column, strict=True):
            row[name] = value
    return rows


def _amounts(weights: Floats) -> list[float]:
    return [int(weight) if weight.is_integer() else weight for weight in weights.tolist()]


def _for_each_model(summary: Summary, name: str) -> list[str]:
    models = summary.whole.models or {}
    is_of_one = models and "." not in name and not summary.whole.offers(name)
    return [f"{owner}.{name}" for owner in (*models, DIFFERENCE)] if is_of_one else [name]
