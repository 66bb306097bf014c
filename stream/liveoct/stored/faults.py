"""Files that can't be read, as errors for users."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from liveoct.model.errors import InputError, LiveOCTError, one_line


def check_regular(path: Path) -> None:
    """Opening a pipe waits for its writer, and a device may have no end."""
    try:
        mode = path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{path}: no such file; check the path") from None
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"{path!s:.200}: {cause}; check the path") from None
    if stat.S_ISDIR(mode):
        raise InputError(f"{path} is a folder; name a file")
    if not stat.S_ISREG(mode):
        raise InputError(f"{path} is a pipe, a socket or a device, and no file; save its data in a file, and give that")


@contextmanager
def reported_as_damage(path: Path) -> Iterator[None]:
    """Around the decoding of a file. No library keeps to a list of exceptions when its input is damaged."""
    try:
        yield
    except LiveOCTError:
        raise
    except PermissionError as error:
        raise InputError(one_line(error)) from None
    except Exception as error:
        raise InputError(f"{path} is cut or damaged ({one_line(error):.200}); copy or save it again") from error
