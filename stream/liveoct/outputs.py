"""The rule for every file that liveoct writes."""

import itertools
import time
from pathlib import Path
from typing import Any

from liveoct.errors import InputError


def check_output(path: str | Path, force: bool, source: Any = None) -> Path:
    """Refuse an output that can't be written, or would destroy something, before any work is done."""
    path = Path(path)
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist; make it first")
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    reads = isinstance(source, str | Path) and Path(source).exists()
    if reads and path.exists() and (path.samefile(source) or path.parent.samefile(source)):
        raise InputError(f"{path} is also the source; choose another name for the output")
    if path.exists() and not force:
        raise InputError(f"{path} exists; choose another name, or overwrite it with --force")
    return path


def unused_path(folder: Path, suffix: str, stem: str = "") -> Path:
    """For a file that the user hasn't named. The stem is by default the time, and gets a number if it is taken."""
    stem = stem or time.strftime("liveoct-%Y%m%d-%H%M%S")
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(path for name in names if not (path := folder / f"{name}{suffix}").exists())
