"""What runs change in the process around them. They share each setting, and the last to end puts it back."""

import gc
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController

# Kernels need the GIL briefly but often, and by default wait 5 ms for it. Windows takes under 1 ms for no wait at all.
SWITCH_INTERVAL_S = 0.001 if sys.platform == "win32" else 0.0002


class _SharedSetting(ABC):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            self._apply(is_first=self._users == 0)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._restore()

    @abstractmethod
    def _apply(self, is_first: bool) -> None: ...

    @abstractmethod
    def _restore(self) -> None: ...


class _ShortSwitchInterval(_SharedSetting):
    def _apply(self, is_first: bool) -> None:
        if is_first:
            self._found_s = sys.getswitchinterval()
        sys.setswitchinterval(SWITCH_INTERVAL_S)

    def _restore(self) -> None:
        # Python keeps whole microseconds and rounds down, so without the half it may lose one.
        sys.setswitchinterval(self._found_s + 0.5e-6)


class _SingleThreadedPools(_SharedSetting):
    """Copies of a worker spend the cores. Each run looks anew, since a library may have been loaded meanwhile."""

    def __init__(self, user_api: str) -> None:
        super().__init__()
        self._user_api = user_api
        self._found: dict[str, tuple[Any, int]] = {}
        """By its file: a library, and its number of threads."""

    def _apply(self, is_first: bool) -> None:
        for library in ThreadpoolController().select(user_api=self._user_api).lib_controllers:
            self._found.setdefault(library.filepath, (library, library.num_threads))
            _set_threads(library, 1)

    def _restore(self) -> None:
        for library, threads in self._found.values():
            _set_threads(library, threads)
        self._found.clear()


def _set_threads(library: Any, threads: int) -> None:
    # Outside such a block, threadpoolctl would leave OpenBLAS to this thread for good, and the last run may end in
    # another. The block limits no library, so it puts nothing back.
    with ThreadpoolController().select(filepath=[]).limit():
        library.set_num_threads(threads)


class _FrozenCollector(_SharedSetting):
    """A full collection over everything imported would stall all threads for 0.1 s."""

    def freeze_more(self) -> None:
        """While it is held. Garbage that is frozen stays until the last run ends, so this is for live runs only."""
        if self._is_ours:
            gc.freeze()

    def _apply(self, is_first: bool) -> None:
        if is_first:
            self._is_ours = not _is_frozen()  # what the user has frozen could not be told from ours afterwards
            self.freeze_more()

    def _restore(self) -> None:
        if self._is_ours:
            gc.unfreeze()


def _is_frozen() -> bool:
    """The count alone doesn't tell: it takes in the immortal objects of Python 3.12."""
    return gc.get_freeze_count() > 0 and not any(item is sys.modules for item in gc.get_objects())


class _OfThisThread(threading.local):
    """OpenMP has a limit for each thread."""

    def __init__(self) -> None:
        self.openmp = _SingleThreadedPools("openmp")


short_switch_interval = _ShortSwitchInterval()
frozen_collector = _FrozenCollector()
_blas, _this_thread = _SingleThreadedPools("blas"), _OfThisThread()


@contextmanager
def single_threaded_libraries() -> Iterator[None]:
    with _blas.held(), _this_thread.openmp.held():
        yield
