"""Outputs on their way: each is made in a hidden folder beside its place, and gets its name only when it is whole."""

import logging
import os
import shutil
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from liveoct.files.file_use import FileUse
from liveoct.files.locks import WORK_FOLDERS, FolderLock, work_folder_of
from liveoct.files.outputs import (
    BEING_WRITTEN,
    check_replaceable,
    disk_errors,
    is_device,
    put_in_place,
    unfinished_beside,
)
from liveoct.model.errors import InputError

log = logging.getLogger("liveoct")

_CLEARING_S = 0.2
"""Long enough for another run, which only looks for leftovers, to let go."""


class Draft:
    """The sole right to write `target`, until `close`. Write a file or a folder at `path`, then `commit` it.

    With `wait_s`, it waits so long for another writer to finish. `tidy` also clears what killed runs have left of
    other outputs in that folder.
    """

    def __init__(self, target: str | Path, overwrite: bool, *, wait_s: float = _CLEARING_S, tidy: bool = True) -> None:
        self.target, self._overwrite = Path(target), overwrite
        self.place = Path(os.path.realpath(target))
        """The target, or what it is a link to."""
        with ExitStack() as undo:
            if use := FileUse.current():
                use.writes([self.target])
                undo.callback(use.outputs.remove, self.target)
            check_replaceable(self.target, overwrite)
            self.is_device = is_device(self.target)
            if self.is_device:
                self.path = self.target
            else:
                self.path = self._claim(wait_s, undo)
                if tidy:
                    clear_leftovers(self.place.parent)
            self._resources = undo.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def commit(self, made_at: Path | None = None) -> None:
        """`made_at` is a file in the target's folder, to take in place of `path`."""
        self.path = made_at or self.path
        commit_all([self])

    def spare_older_file(self, made_at: Path | None = None) -> None:
        """For a run that has failed: if the target exists, `commit` gives this another name.

        `made_at` is a file beside the target that has the frames, and so keeps its name and needs no `commit`.
        """
        if self.place.exists() and not self.is_device:
            self.place = made_at or unfinished_beside(self.place)
            log.warning("%s stays as it was, and this run's frames are in %s", self.target, self.place.name)

    def close(self) -> None:
        """What has not been committed is thrown away."""
        self._resources.close()

    def write_text(self, text: str) -> None:
        """Write the whole draft, as UTF-8."""
        with disk_errors(self.target):
            self.path.write_text(text, encoding="utf-8")

    def _claim(self, wait_s: float, undo: ExitStack) -> Path:
        work = work_folder_of(self.place)
        lock = FolderLock(work)
        with disk_errors(self.target, InputError):
            if not lock.acquire(wait_s):
                raise InputError(BEING_WRITTEN.format(self.target))
            undo.callback(_remove, work, lock)
            _empty(work)
            (work / "new").mkdir()
        check_replaceable(self.target, self._overwrite)  # the last owner may have left or restored it just now
        return work / "new" / self.place.name

    def _make_ready(self) -> None:
        check_replaceable(self.target, self._overwrite)
        if not self.path.is_file():
            return
        with self.path.open("r+b") as file:  # or a power cut may leave an empty file in the old one's place
            os.fsync(file.fileno())
        if self.place.is_file() and sys.platform != "win32":
            with suppress(OSError):  # nobody gains the right to read it, where the disk knows of rights
                self.path.chmod(self.path.stat().st_mode & (self.place.stat().st_mode | stat.S_IRWXU))

    def _put_in_place(self) -> None:
        put_in_place(self.path, self.place, aside=work_folder_of(self.place) / "old")


def commit_all(drafts: Sequence[Draft]) -> None:
    """Commit drafts that belong together. None gets its name unless all can, and the first gets it last."""
    files = [draft for draft in drafts if not draft.is_device]
    for draft in files:
        with disk_errors(draft.target):
            draft._make_ready()
    for draft in reversed(files):
        with disk_errors(draft.target):
            draft._put_in_place()


@contextmanager
def whole_files(targets: Sequence[str | Path], overwrite: bool) -> Iterator[list[Draft]]:
    """Yield a draft for each target. They get their names together at the end of the block, unless it raises."""
    with ExitStack() as files:
        drafts = [files.enter_context(Draft(target, overwrite)) for target in targets]
        yield drafts
        commit_all(drafts)


def clear_leftovers(folder: Path) -> None:
    """Those of runs that are dead. One that is alive holds its lock."""
    for work in folder.glob(WORK_FOLDERS):
        lock = FolderLock(work)
        with suppress(OSError):
            if not work.is_symlink() and lock.acquire():
                _remove(work, lock)


def _empty(work: Path) -> None:
    """A kill may have come between the old folder's going and the new one's coming. The old one then returns."""
    for old in (work / "old").glob("*"):
        if not (place := work.with_name(old.name)).exists():
            old.rename(place)
    for name in ("old", "new"):
        shutil.rmtree(work / name, ignore_errors=True)


def _remove(work: Path, lock: FolderLock) -> None:
    with suppress(OSError):
        try:
            _empty(work)
            shutil.rmtree(work, ignore_errors=True)  # while it is ours. On Windows, the lock goes only on release
        finally:
            lock.release()
        work.rmdir()
