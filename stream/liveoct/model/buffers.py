"""Frame-sized arrays from a pool. Fresh memory costs a page fault per 4 kB, more than most stages do."""

import math
import mmap
import sys
import time
import weakref
from collections import deque
from contextlib import suppress

import numpy as np
import numpy.typing as npt

MAX_IDLE_S = 20.0
"""Then a block goes back to the system, or memory would stay at the height of the worst stall."""
_MIN_POOLED_BYTES = 1 << 16
_MAX_POOLED_BYTES = 1 << 25
_MAX_IDLE_BYTES_PER_SIZE = 1 << 28
_MIN_HUGE_BYTES = 1 << 22

# By power of two, so that changing frame sizes can't grow the pool. Pages that nobody touches cost nothing.
_idle: dict[int, deque[tuple[np.ndarray, float]]] = {}


class _Block(np.ndarray):
    """Marks the pool's memory."""


def empty(shape: int | tuple[int, ...], dtype: npt.DTypeLike = np.float32) -> np.ndarray:
    """Like `np.empty`. The memory is used again once no view of it, and no message, is left."""
    dtype = np.dtype(dtype)
    count = shape if isinstance(shape, int) else math.prod(shape)
    if not _MIN_POOLED_BYTES <= count * dtype.itemsize <= _MAX_POOLED_BYTES:
        return np.empty(shape, dtype)
    size = 1 << (count * dtype.itemsize - 1).bit_length()
    idle = _idle.setdefault(size, deque(maxlen=_MAX_IDLE_BYTES_PER_SIZE // size))
    try:
        block, _ = idle.pop()
    except IndexError:
        block = _new_block(size)
    # Through a memoryview, so that NumPy makes `owner`, and not `block`, the base of every later view.
    owner = np.frombuffer(block.data, dtype, count)
    weakref.finalize(owner, _give_back, idle, block).atexit = False
    return owner.reshape(shape)


def _new_block(size: int) -> np.ndarray:
    """Whole pages of its own: they can be pinned by themselves, and leave no hole in the heap when they go."""
    pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    if sys.platform == "linux" and size >= _MIN_HUGE_BYTES:
        with suppress(OSError):  # the kernel has no huge pages
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, np.uint8).view(_Block)


def _give_back(idle: deque[tuple[np.ndarray, float]], block: np.ndarray) -> None:
    idle.append((block, now_s := time.perf_counter()))
    with suppress(IndexError):  # another thread has taken the last
        if now_s - idle[0][1] > MAX_IDLE_S:
            idle.popleft()


def block_of(array: np.ndarray) -> np.ndarray | None:
    """The pool's block that holds the array, if it is from the pool."""
    holder: object = array
    while not isinstance(holder, _Block) and isinstance(holder, np.ndarray | memoryview):
        holder = holder.base if isinstance(holder, np.ndarray) else holder.obj
    return holder if isinstance(holder, _Block) else None


def copy_of(array: np.ndarray, dtype: npt.DTypeLike | None = None) -> np.ndarray:
    """A pooled copy, in C order and this machine's byte order."""
    copy = empty(array.shape, np.dtype(dtype or array.dtype).newbyteorder("="))
    np.copyto(copy, array, casting="unsafe")
    return copy
