"""Files that appear under their name only when they are whole."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from liveoct import RunError, check_output


@contextmanager
def whole_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """A name to write to, beside `path`. It is renamed on success, and removed on failure."""
    partial = path.with_name(f".{secrets.token_hex(4)}.partial")
    try:
        yield partial
        partial.replace(check_output(path, overwrite))
    except OSError as error:
        raise RunError(f"{path}: {error.strerror}; write to a disk that has room") from error
    finally:
        partial.unlink(missing_ok=True)
