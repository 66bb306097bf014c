"""Errors meant for users: one line that names the place, the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class LiveOCTError(Exception):
    """A fault that the command line shows as one line, with no traceback."""


class InputError(LiveOCTError):
    """A file, setting or pipeline that can't be used as it is."""


class RunError(LiveOCTError):
    """A run that started, but failed or lost data."""


class FrameError(RunError):
    """Raised by a sink that has lost this frame, but can take the next."""


def suggest(name: str, choices: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest choice, else all of them."""
    known = sorted(choices)
    if nearest := get_close_matches(name.lower(), known, n=1, cutoff=0.55):
        return f"did you mean '{nearest[0]}'?"
    return f"choose from {', '.join(known)}" if known else "there are none to choose from"


def one_line(error: BaseException) -> str:
    """An exception as a single line for a user."""
    if isinstance(error, LiveOCTError):
        text = str(error).partition("\nTraceback")[0]
    elif isinstance(error, OSError) and error.filename:
        text = f"{error.filename}: {error.strerror}; check the path and its permissions"
    else:
        text = f"{type(error).__name__}: {error}"
    return " ".join(text.split())
