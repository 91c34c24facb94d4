"""Where a monitor lives: a SQLite file or a PostgreSQL URL. No function here shows a password."""

import os
import re

Location = str | os.PathLike[str]

# Wider than what is accepted, so that a mistyped URL is never taken for a file's name and shown whole.
_URL = re.compile(r"\s*(\w[\w+]+://|postgres[\w+]*:|.*\bpassword\s*=)", re.IGNORECASE)


def is_url(location: Location) -> bool:
    return bool(_URL.match(os.fspath(location)))


def is_monitor(location: Location) -> bool:
    """Whether this is a URL or a SQLite file, and so no state file."""
    if is_url(location):
        return True
    if not os.path.isfile(location):  # Reading from a pipe would use it up.
        return False
    with open(location, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def is_plain_url(url: str) -> bool:
    """Whether it is PostgreSQL's, and parts in one way only: a bare @ or / would cut a password in two."""
    return bool(re.fullmatch(r"postgres(ql)?://([^@/?]*@)?[^@?]*(\?[^@]*)?", url))


def shown(location: Location, name: str | None = None) -> str:
    """What to call a monitor in a message or on a page."""
    text = os.fspath(location)
    if is_plain_url(text):
        scheme, _, rest = text.partition("://")
        text = f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"
    elif is_url(text):
        text = "the monitor's URL"
    return text if name is None else f"{text} ({name})"
