"""Which slices and steps `select` keeps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from .._errors import Refusal, listed, quoted
from .._inputs.containers import is_single
from .._inputs.keys import as_key
from .._inputs.labels import Label
from .._inputs.times import as_time
from .description import Axis, Grouping, TimeAxis
from .entries import Path


@dataclass(frozen=True)
class Selection:
    """Times are told by the innermost window, whose steps are those that readers see."""

    axes: Sequence[Axis]
    by: Mapping[str, frozenset[Label | None]]
    window: TimeAxis | None = None
    steps: range = range(0)

    @classmethod
    def read(cls, grouping: Grouping, by: object, since: object, until: object) -> Self:
        if by is not None and not isinstance(by, Mapping):
            raise TypeError(f'by is {quoted(by)}; give a dict from names to keys, as in {{"country": "FR"}}.')
        keys = {}
        for name, given in (by or {}).items():
            if name not in (names := grouping.slice_names):
                remedy = f"choose among {listed(names)}" if names else "count them in a Sliced"
                raise Refusal(f"The rows are not sliced by {quoted(name)}", remedy, "by")
            keys[name] = frozenset(map(as_key, [given] if is_single(given) else given))
        if since is None and until is None:
            return cls(grouping.axes, keys)
        if not (windows := grouping.windows):
            raise Refusal("Nothing here keeps time", "count the rows in a TimeWindow", "since")
        first = -(2**63) if since is None else _first_step_from(windows[-1], since, "since")
        end = 2**63 if until is None else _first_step_from(windows[-1], until, "until")
        if end < first:
            raise reversed_range(since, until)
        return cls(grouping.axes, keys, windows[-1], range(first, end))

    def keeps(self, path: Path) -> bool:
        keys = iter(path)
        return all(
            (axis is not self.window or key in self.steps) and (name not in self.by or key in self.by[name])
            for axis in self.axes
            for name, key in zip(axis.names or ("",), keys, strict=False)
        )


def reversed_range(since: object, until: object) -> Refusal:
    return Refusal(f"until ({until}) is before since ({since})", "swap them", "until")


def _first_step_from(window: TimeAxis, time: object, name: str) -> int:
    return window.first_step_from(as_time(time, name, window.zone))
