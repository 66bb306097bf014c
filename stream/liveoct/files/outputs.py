"""The rules for every file that liveoct writes."""

import errno
import itertools
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from liveoct.files.file_use import FileUse
from liveoct.files.locks import is_being_written, is_held_open
from liveoct.model.errors import InputError, LiveOCTError, RunError

BEING_WRITTEN = "{} is being written, by this or another run; choose another name, or wait until that has ended"

_REMEDIES = {
    errno.ENOSPC: "make room, or write to another disk",
    errno.EDQUOT: "make room, or write to another disk",
    errno.EFBIG: "write to a disk that takes larger files",
    errno.ENOENT: "write a new file, in a folder that exists",
    errno.EROFS: "the disk is read-only, so write to another",
    errno.EACCES: "it is read-only to you, so choose a place that you may write to",
    errno.EPERM: "it is read-only to you, so choose a place that you may write to",
    errno.ENAMETOOLONG: "choose a shorter name",
}


def check_output(path: str | Path, force: bool) -> Path:
    """Refuse an output that can't be written, or would destroy something, before any work is done."""
    path = Path(path)
    FileUse(FileUse.current()).writes([path])
    check_not_being_written(path)
    check_replaceable(path, force)
    return path


def check_not_being_written(path: Path) -> None:
    if is_being_written(path):
        raise InputError(BEING_WRITTEN.format(path))


def check_replaceable(path: Path, force: bool) -> None:
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist; make it first")
    if not path.exists():
        return
    if path.is_dir() and not is_zarr(path):
        raise InputError(f"{path} is a folder; name a file")
    if not (path.is_dir() or path.is_file() or is_device(path)):
        raise InputError(f"{path} is a pipe, a socket or a disk; name a file")
    if is_held_open(path):
        raise InputError(BEING_WRITTEN.format(path))
    if not force:
        raise InputError(f"{path} exists; choose another name, or overwrite it with --force")
    if not os.access(path, os.W_OK) or not path.stat().st_mode & 0o222:
        raise InputError(f"{path} is read-only; choose another name, or allow writing to it")


def is_device(path: Path) -> bool:
    """Such as /dev/null or /dev/stdout, which is written as it is. A named pipe might wait for a reader for ever."""
    return path.is_char_device() or (path.is_fifo() and path.is_relative_to("/dev"))


def is_zarr(path: Path) -> bool:
    """The one kind of folder that an output replaces."""
    return path.suffix.lower() == ".zarr" and (path / ".zgroup").exists()


def remedy_for(error: OSError) -> str:
    """What to do about a write that has failed."""
    return _REMEDIES.get(error.errno or 0, "check the disk, or write to another")


@contextmanager
def disk_errors(path: Path, kind: type[LiveOCTError] = RunError) -> Iterator[None]:
    """Within this block, a failure to write becomes an error that names the output and the remedy."""
    try:
        yield
    except OSError as error:
        raise kind(f"{path}: {error.strerror or error}; {remedy_for(error)}") from error


def unused_path(folder: Path, suffix: str, stem: str = "") -> Path:
    """Find a free name for a file that the user hasn't named.

    The stem is by default the time, and gets a number if it is taken.
    """
    stem = stem or time.strftime("liveoct-%Y%m%d-%H%M%S")
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(path for name in names if not (path := folder / f"{name}{suffix}").exists())


def unfinished_beside(path: Path) -> Path:
    """For a run's frames, while or because they don't replace the older file."""
    stem, suffix = split_name(path)
    return unused_path(path.parent, suffix, f"{stem}.unfinished")


def put_in_place(whole: Path, path: Path, aside: Path | None = None) -> None:
    """Give a finished file or folder its name. A folder that has it waits in `aside` until the new one is there."""
    if not path.is_dir():
        whole.replace(path)
        return
    aside = aside or whole.with_name(f"{whole.name}.old")
    aside.mkdir()
    path.rename(aside / path.name)
    whole.replace(path)
    shutil.rmtree(aside)


def split_name(path: Path) -> tuple[str, str]:
    """The stem and the suffix, of which .ome is a part."""
    stem = path.stem[: -len(".ome")] if path.stem.lower().endswith(".ome") else path.stem
    return stem, path.name[len(stem) :]


def as_cell(text: str) -> str:
    """Guard text for a CSV file, so that a spreadsheet doesn't take it for a formula."""
    return f"'{text}" if text.lstrip()[:1] in tuple("=+-@") or text[:1] in tuple("\t\r") else text
