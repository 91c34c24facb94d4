"""The compiled loops where they were built, and otherwise their NumPy twin."""

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING

_wanted = os.environ.get("STREAM_METRICS_BACKEND", "")
if _wanted not in ("", "compiled", "numpy"):
    raise ValueError(f'STREAM_METRICS_BACKEND is {_wanted!r}; set it to "compiled" or "numpy", or unset it.')

_MODULES = ("bins", "cells", "program", "routes", "scans", "shortcuts")
NAME = _wanted or ("compiled" if all(find_spec(f"{__package__}.{name}") for name in _MODULES) else "numpy")

if TYPE_CHECKING or NAME == "numpy":
    from .bins_twin import Bins, lower_edges
    from .cells_twin import Cells, Guard
    from .scans_twin import decoded_rows, distinct_rows, partition, sum_by, tally, weight_range
    from .shortcuts_twin import Program, Routes, Shortcuts, count_known, routed
else:
    from .bins import Bins, lower_edges
    from .cells import Cells, Guard
    from .program import Program
    from .routes import Routes, routed
    from .scans import decoded_rows, distinct_rows, partition, sum_by, tally, weight_range
    from .shortcuts import Shortcuts, count_known

__all__ = [
    "NAME",
    "Bins",
    "Cells",
    "Guard",
    "Program",
    "Routes",
    "Shortcuts",
    "count_known",
    "decoded_rows",
    "distinct_rows",
    "lower_edges",
    "partition",
    "routed",
    "sum_by",
    "tally",
    "weight_range",
]
