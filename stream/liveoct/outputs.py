"""The rules for every file that liveoct writes."""

import itertools
import shutil
import time
from pathlib import Path
from typing import Any

from liveoct.errors import InputError


def check_output(path: str | Path, force: bool, source: Any = None) -> Path:
    """Refuse an output that can't be written, or would destroy something, before any work is done."""
    path = Path(path)
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist; make it first")
    if path.is_dir() and not (path.suffix.lower() == ".zarr" and (path / ".zgroup").exists()):
        raise InputError(f"{path} is a folder; name a file")
    reads = isinstance(source, str | Path) and Path(source).exists()
    holds_it = reads and Path(source).resolve().is_relative_to(path.resolve())
    if reads and path.exists() and (path.samefile(source) or path.parent.samefile(source) or holds_it):
        raise InputError(f"{path} is also the source; choose another name for the output")
    if path.exists() and not force:
        raise InputError(f"{path} exists; choose another name, or overwrite it with --force")
    return path


def unused_path(folder: Path, suffix: str, stem: str = "") -> Path:
    """For a file that the user hasn't named. The stem is by default the time, and gets a number if it is taken."""
    stem = stem or time.strftime("liveoct-%Y%m%d-%H%M%S")
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(path for name in names if not (path := folder / f"{name}{suffix}").exists())


def put_in_place(whole: Path, path: Path) -> None:
    """Give a finished file or folder its name. A folder that has it goes only once the new one is there."""
    old = path.rename(whole.with_name(f"{whole.name}.old")) if path.is_dir() else None
    whole.replace(path)
    if old:
        shutil.rmtree(old)


def split_name(path: Path) -> tuple[str, str]:
    """The stem and the suffix, of which .ome is a part."""
    stem = path.stem[: -len(".ome")] if path.stem.lower().endswith(".ome") else path.stem
    return stem, path.name[len(stem) :]


def as_cell(text: str) -> str:
    """For a CSV file: a spreadsheet takes it as text, and not as a formula."""
    return f"'{text}" if text.lstrip()[:1] in tuple("=+-@") or text[:1] in tuple("\t\r") else text
