"""Reading many metrics for a report: without a warning for each, and without minutes of simulation."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

from .._formulas.metric import METRICS
from .._state.about import DIFFERENCE

_CATCHING = RLock()  # Warning filters are global, and threads would restore each other's.
_QUICK = ("accuracy", "exact_match", "roc_auc")


def has_quick_interval(name: str) -> bool:
    """Whether the interval comes from a formula, and not from thousands of simulated matrices."""
    owner, _, name = name.rpartition(".")
    return owner == DIFFERENCE or name in _QUICK or (name in METRICS and bool(METRICS[name].binomial))


@contextmanager
def warnings_as(notes: list[str]) -> Iterator[None]:
    """What the library would warn of belongs in the report, once."""
    with _CATCHING, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    notes.extend(text for text in dict.fromkeys(str(w.message) for w in caught) if text not in notes)
