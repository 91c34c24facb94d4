"""Notes and errors, which go to standard error."""

import sys

from .._errors import Advised, BadRow
from .._reporting.safe import printable

BAD_INPUT, NOT_MET = 2, 3  # Exit codes. The second is for a fired alarm or a failed requirement.

# The library's remedies speak of its arguments. These are the command's, by argument.
_REMEDIES = {
    "pos_label": "name the positive class with --pos-label",
    "max_slices": "slice by something coarser, or raise --max-slices",
    "max_future": "check the clock, the --tz and the --time-format (numbers are epoch seconds)",
    "tz": "give --tz a name such as Europe/Paris or UTC",
    "template": "report every shard with the same options",
    "labels": "correct it, or add it as a --class",
    "max_weight": "give the heaviest --weight as --max-weight",
    "false_alarm": "give --false-alarm a number between 0 and 1",
}


def explained(error: BaseException | str) -> str:
    """An error or a warning in the command's terms. A bad row's place is for the caller to give."""
    if isinstance(error, BadRow):
        return explained(error.error or error.reason)
    if isinstance(error, Advised) and error.argument in _REMEDIES:
        return f"{error.cause}; {_REMEDIES[error.argument]}."
    return str(error)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
