"""States in files."""

import json
import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._kernels.backend import NAME
from .saved import Missing, Saved, State, from_dict


def save(accumulator: Saved, path: str | os.PathLike[str]) -> None:
    """Write the state as JSON. A crash or a full disk leaves the file that was there before."""
    if not isinstance(accumulator, Saved):
        raise TypeError(f"Cannot save a {type(accumulator).__name__}; call save(accumulator, path).")
    write_state(accumulator.to_dict(), path)


def write_state(state: State, path: str | os.PathLike[str]) -> None:
    # The twin's changes can be interrupted, and what they leave must not replace a good file.
    if NAME == "numpy":
        from_dict(state)
    write_atomically(path, json.dumps(state, separators=(",", ":"), allow_nan=False) + "\n")


def load(path: str | os.PathLike[str], missing: Missing = "raise") -> Any:
    """Read and check what `save` wrote. The `missing` policy is not saved, so give it again here."""
    state = read_state(path)
    try:
        return from_dict(state, missing)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def read_state(path: str | os.PathLike[str]) -> State:
    try:
        with open(path, "rb") as file:
            return dict(json.load(file))
    except (RecursionError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is damaged, or is not a state file: {error}. Restore a copy, or count the rows again."
        ) from None


def write_atomically(path: str | os.PathLike[str], text: str) -> None:
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is not an ordinary file; name a file to write.")
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "x", encoding="utf-8") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()
