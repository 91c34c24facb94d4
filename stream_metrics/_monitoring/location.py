"""Where a monitor lives: in a SQLite file or in PostgreSQL. No function here shows a password."""

import os
import re

Location = str | os.PathLike[str]

# Wider than what is accepted, so that a mistyped URL is never taken for a file's name and shown whole.
_SERVER = re.compile(
    r"\s*(\w[\w+]+://|postgres[\w+]*:|.*\bpassword\s*=|(\w+\s*=.*\s)?(host|hostaddr|dbname|service)\s*=)",
    re.IGNORECASE | re.DOTALL,
)
# It parts in one way only: a bare @ or / would cut a password in two. SQLAlchemy adds a driver's name.
_URL = re.compile(r"(postgres(?:ql)?)(?:\+\w+)?://((?:[^@/?]*@)?([^@?]*)(?:\?[^@]*)?)")
_KEYWORD = re.compile(r"\s*(\w+)\s*=\s*('(?:[^'\\]|\\.)*+'|(?!')(?:[^\s\\]|\\.)*+)\s*")


def is_url(location: Location) -> bool:
    """Whether it names a server, by a URL or by libpq's keywords."""
    return bool(_SERVER.match(os.fspath(location)))


def is_monitor(location: Location) -> bool:
    """Whether this is a server or a SQLite file, and so no state file."""
    if is_url(location):
        return True
    if not os.path.isfile(location):  # Reading from a pipe would use it up.
        return False
    with open(location, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def for_libpq(text: str) -> str | None:
    """A server's name as libpq takes it, or None if it is malformed."""
    if url := _URL.fullmatch(text):
        return f"{url[1]}://{url[2]}"
    return None if _KEYWORD.sub("", text) else text


def shown(location: Location, name: str | None = None) -> str:
    """What to call a monitor in a message or on a page."""
    text = os.fspath(location)
    if url := _URL.fullmatch(text):
        text = f"{url[1]}://{url[3]}"
    elif is_url(text):
        settings = _KEYWORD.findall(text) if for_libpq(text) else []
        safe = ("host", "hostaddr", "port", "dbname", "service")
        said = [f"{key}={value}" for key, value in settings if key in safe and "=" not in value]
        text = " ".join(said) or "the monitor's URL"
    return text if name is None else f"{text} ({name})"
