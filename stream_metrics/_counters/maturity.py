"""Which of a monitor's steps are old enough for their labels to have come. Times are microseconds."""

from .._state.census import Census
from .._state.description import TimeAxis


def holds_mature_steps(window: TimeAxis | None, mature_after: int) -> bool:
    """A window's oldest step has ended, at the most, one step less than its span ago."""
    if window is None or window.span is None:
        return window is not None
    return window.step_start(0, window.span - 1) - window.step_start(0) > mature_after


def first_young_step(census: Census, mature_after: int | None, matured: int | None) -> int | None:
    """The first step that has not ended by `matured`. None if no row is that young, or none can be older."""
    window, steps = census.window, census.steps
    if not (window and steps and mature_after and matured and holds_mature_steps(window, mature_after)):
        return None
    return young if (young := window.step_at(matured)) <= steps[-1] else None


def judged_before(census: Census, young: int | None) -> int | None:
    """The step at which a headline's rows end. It is None for all rows, as when none is mature."""
    return young if young is not None and young > census.steps[0] else None
