"""Notes and errors, which go to standard error."""

import re
import sys

from .._reporting.safe import printable

BAD_INPUT, NOT_MET = 2, 3  # Exit codes. The second is for a fired alarm or a failed requirement.


def note(text: str) -> None:
    # The library's messages name its arguments; here the same things are options.
    text = re.sub(r"(?<![^ ])(pos_label|max_slices|false_alarm)\b=?", _as_option, text)
    text = re.sub(r", or (raise max_future|cover them with average=.* or None)", "", text)
    print(printable(text), file=sys.stderr, flush=True)


def _as_option(argument: re.Match[str]) -> str:
    value_follows = argument[0].endswith("=") and argument.string[argument.end() :][:1] not in ",.;"
    return "--" + argument[1].replace("_", "-") + " " * value_follows
