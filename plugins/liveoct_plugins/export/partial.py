"""Files that appear under their name only when they are whole."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from liveoct import RunError, check_output, put_in_place


@contextmanager
def whole_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """A name beside `path` for a file or a folder. It is renamed on success, and removed on failure."""
    partial = path.with_name(f".{secrets.token_hex(4)}.partial")
    try:
        with no_room(path):
            yield partial
            put_in_place(partial, check_output(path, overwrite))
    finally:
        shutil.rmtree(partial) if partial.is_dir() else partial.unlink(missing_ok=True)


@contextmanager
def no_room(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(f"{path}: {error.strerror or error}; write to a disk that has room") from error
