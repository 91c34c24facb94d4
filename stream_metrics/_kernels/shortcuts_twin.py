"""What shortcuts.pyx, routes.pyx and program.pyx do. Here each declines, which leaves the general path."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from .._formulas.trace import Trace
from .cells_twin import Cells, Guard

F = TypeVar("F", bound=Callable[..., None])


class Program:
    """Compiled, this runs the steps of a traced formula. The twin runs the formula itself."""

    def __init__(self, trace: Trace, squared: bool) -> None: ...


class Shortcuts:
    """Compiled, this base class serves a matrix's commonest calls itself. The twin takes the general path."""

    _cells: Cells
    _is_plain: bool  # False where a label that is held as a prediction may not count as a truth.

    _bound: dict[str, Any]

    def _bind(self, name: str, program: "Program", labels: list[Any]) -> None:
        """From now on `_quick(name, None)` runs this on these classes, until a label comes or goes."""

    def _quick(self, quick: "bytes | Program | str | None", average: str | None) -> float | None:
        """A value by its terms, its Program or its bound name; None leaves it to the general path."""
        return None

    if TYPE_CHECKING:

        def _change(self, y_true: object, y_pred: object, w: object, sign: int) -> None: ...
        def _update_many(self, y_true: object, y_pred: object, w: object, count: object) -> None: ...

    def update(self, y_true: object, y_pred: object, w: float = 1.0) -> None:
        """Count one prediction, with weight `w`."""
        self._change(y_true, y_pred, w, 1)

    def revert(self, y_true: object, y_pred: object, w: float = 1.0) -> None:
        """Undo the `update` that had these arguments."""
        self._change(y_true, y_pred, w, -1)

    def update_many(self, y_true: object, y_pred: object, w: object = None, *, count: object = None) -> None:
        """Count a batch, whole or not at all. Rows pair by position; `w` holds a weight for each.

        With `count`, each row stands for that many like rows.
        """
        self._update_many(y_true, y_pred, w, count)


def count_known(tables: dict[str, Cells], labels: dict[str, Iterable[Any]], w: object) -> bool:
    """Compiled, this counts a row under these labels of each table, if all have rows there."""
    return False


class Routes:
    """Compiled, this sends a single row to where one like it went before. The twin learns no routes.

    Rows are alike if they have the same labels and keys, and times within one `grain`.
    """

    def __init__(
        self, guard: Guard, absent: object, score_second: bool, grain: int, max_future: int, read_time: object
    ) -> None: ...

    def learn(
        self,
        y_true: object,
        y_pred: object,
        score: object,
        at: int | None,
        by: object,
        entries: list[tuple[Cells, Any, Any, bool]],
        bins: object,
        positive: bool,
        hold: Callable[[Any], None] | None,
        row: object,
    ) -> None:
        """A row given so just went to these cells (weighed or not) and bins, or else to `hold`."""

    def count(
        self, y_true: object, y_pred: object, score: object, w: object, at: object, by: object, sign: int = 1
    ) -> bool:
        """Whether the row had a route, and is now counted (sign 1) or taken back (-1)."""
        return False

    def clear(self) -> None: ...


def routed(update: F) -> F:
    """Compiled, this gives an `update` that tries the accumulator's routes first, without a Python frame."""
    return update
