"""How writers know of each other. The system lifts these locks when a process dies, and readers never meet them."""

import hashlib
import os
import sys
from contextlib import suppress
from pathlib import Path

WORK_FOLDERS = ".*.liveoct.partial"
_MAX_NAME_BYTES = 200


def work_folder_of(path: Path) -> Path:
    """Where the output is made, and its lock lies. Every way to one name gives the same folder."""
    real = Path(os.path.realpath(path))
    name = real.name
    if len(os.fsencode(name)) > _MAX_NAME_BYTES:
        name = hashlib.sha256(os.fsencode(name)).hexdigest()
    return real.parent / WORK_FOLDERS.replace("*", name)


class FolderLock:
    """Whoever holds it owns the work folder. Any thread may release it."""

    def __init__(self, folder: Path) -> None:
        from filelock import FileLock  # slow to import, and most processes write nothing

        self._path = folder / "lock"
        self._lock = FileLock(self._path, thread_local=False)

    def acquire(self, wait_s: float = 0.0) -> bool:
        """Whether it was free, or became so. The folder is made if it is missing."""
        from filelock import Timeout

        for _ in range(5):
            self._path.parent.mkdir(exist_ok=True)
            try:
                self._lock.acquire(timeout=wait_s)
            except Timeout:
                return False
            except FileNotFoundError:  # its last owner has just removed the folder
                continue
            if self._path.exists():
                return True
            self._lock.release()
        return False

    def release(self) -> None:
        self._lock.release()


def hold_open_file(descriptor: int) -> None:
    """Until it is closed, under whatever names it has or gets. Windows itself lets nobody replace an open file."""
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):  # on a disk with no such locks, that of its name remains
            fcntl.flock(descriptor, fcntl.LOCK_EX)


def is_held_open(path: Path) -> bool:
    """Whether a writer holds this file, or any in this folder."""
    if path.is_dir():
        return any(map(_is_owned, path.rglob(WORK_FOLDERS)))
    if not path.is_file():
        return False
    if sys.platform == "win32":
        try:
            path.rename(path)
        except PermissionError:
            return True
    else:
        import fcntl

        with suppress(OSError), path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
    return False


def is_being_written(path: Path) -> bool:
    return _is_owned(work_folder_of(path)) or is_held_open(path)


def _is_owned(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    lock = FolderLock(folder)
    try:
        return not lock.acquire()
    except OSError:  # it is another user's
        return True
    finally:
        lock.release()
